"""The experiment for `OnlineLearning`: one pass through alpha·N examples."""

from dataclasses import dataclass
from itertools import combinations_with_replacement

import numpy as np
import sympy as sp

from replica.algorithms.dynamics import online
from replica.errors import InputError
from replica.problem.channel import Channel
from replica.problem.compiled import compiled
from replica.problem.network import Units
from replica.problem.parts import FIELD, SIGN, Y
from replica.simulation.experiment import Array, OneField, Setup, Trial, draw_count
from replica.simulation.experiments.generalization import new_fields, on_new_examples
from replica.symbolic.passes.derivative import derivative
from replica.symbolic.switch import switched

MAX_WEIGHTS, MAX_EXAMPLES = 100_000, 10_000_000
"""No example is kept, so these bound the time and not the memory."""

_LARGEST_OVERLAP = 1e100
"""Beyond it the weights count as diverged: the variance of a measurement would overflow."""
_DIVERGED = "the weights diverged: lower the rate or alpha"


@dataclass(frozen=True)
class SingleUnit:
    """A perceptron with a rule in Y and FIELD, and the source of its labels."""

    rule: sp.Expr
    source: Channel
    activation: sp.Expr
    queries: bool

    def learn(
        self, vectors: Array, rate: online.Schedule, count: int, rng: np.random.Generator
    ) -> Array:
        """The student's weights, from a start in the first row. The teacher is in the second."""
        learn = online.learn_from_queries if self.queries else online.learn_from_examples
        rule = compiled(self.rule, Y, FIELD)
        return learn(
            vectors[:1], rule, lambda x: self.source.draw(x @ vectors[1], rng), rate, count, rng
        )

    @property
    def answer(self) -> sp.Expr:
        return SIGN if self.source.classifies else self.activation


@dataclass(frozen=True)
class TwoLayers:
    """Networks that output Σ g(h)/√K, and gradient descent on half the squared residual."""

    student: Units
    teacher: Units
    noise: float

    def learn(
        self, vectors: Array, rate: online.Schedule, count: int, rng: np.random.Generator
    ) -> Array:
        """The student's weights, from a start in the first rows. The teacher is in the rest."""
        start, teacher = np.split(vectors, [int(self.student.K)])
        share = switched(self.student.activation) / sp.sqrt(self.student.K)
        output, slope = compiled(share, FIELD), compiled(derivative(share, FIELD), FIELD)

        def rule(label: float, fields: Array) -> Array:
            return np.asarray((label - output(fields).sum()) * slope(fields))

        def label(inputs: Array) -> Array:
            noise = rng.normal(0, np.sqrt(self.noise), len(inputs))
            return _output(self.teacher, teacher @ inputs.T) + noise

        return online.learn_from_examples(start, rule, label, rate, count, rng)

    def error(self, overlaps: Array, rng: np.random.Generator) -> float:
        own, theirs = np.split(new_fields(overlaps, rng), [int(self.student.K)])
        return float(np.mean((_output(self.student, own) - _output(self.teacher, theirs)) ** 2) / 2)


def _output(units: Units, fields: Array) -> Array:
    return np.asarray(compiled(units.activation, FIELD)(fields).sum(axis=0) / np.sqrt(len(fields)))


@dataclass(frozen=True)
class Online(OneField):
    size: int
    method: str
    examples: float
    learner: SingleUnit | TwoLayers
    rate: sp.Lambda
    """A function of alpha."""
    start: tuple[float, ...]
    """The overlaps at alpha = 0: R by rows, and then the upper triangle of Q."""
    names: tuple[str, ...]
    """Those of the overlaps, in the same order."""

    def run(self, rng: np.random.Generator) -> Trial:
        K, M, among = _layout(self.learner)
        pairs = [(a, b) for a in range(K) for b in range(K, K + M)]
        rows, columns = np.array([*pairs, *combinations_with_replacement(range(K), 2)]).T
        covariance = among + (1 - among) * np.eye(K + M)
        covariance[rows, columns] = covariance[columns, rows] = self.start
        vectors = online.with_overlaps(covariance, self.size, rng)
        rate = compiled(self.rate.expr, *self.rate.variables)
        with np.errstate(over="ignore", invalid="ignore"):
            vectors[:K] = self.learner.learn(vectors, rate, draw_count(self.examples, rng), rng)
            found = vectors @ vectors.T / self.size
        if not (np.abs(found) < _LARGEST_OVERLAP).all():
            return Trial(failure=_DIVERGED)
        overlaps = dict(zip(self.names, found[rows, columns], strict=True))
        if isinstance(unit := self.learner, SingleUnit):
            return Trial(on_new_examples(self, unit.source, unit.answer, found, overlaps, rng))
        return Trial({**overlaps, "eps_g": unit.error(found, rng)})


def experiment(
    learner: SingleUnit | TwoLayers,
    rate: sp.Lambda,
    start: dict[str, float],
    alpha: sp.Expr,
    setup: Setup,
) -> Online:
    """The experiment for a learner whose controls are all numbers."""
    setup.refuse("sweeps", "start")
    K, M, _ = _layout(learner)
    size, method = setup.checked_size(K + M, MAX_WEIGHTS), setup.chosen_method(["online"])
    if alpha * size > MAX_EXAMPLES:
        raise InputError(
            f"alpha = {alpha} at size {size} is past the limit of {MAX_EXAMPLES} examples: lower "
            "alpha or size."
        )
    examples = float(alpha * size)
    return Online(size, method, examples, learner, rate, tuple(start.values()), tuple(start))


def _layout(learner: SingleUnit | TwoLayers) -> tuple[int, int, float]:
    """The numbers of the student's and the teacher's units, and the overlap among the latter."""
    if isinstance(learner, SingleUnit):
        return 1, 1, 0.0
    return int(learner.student.K), int(learner.teacher.K), float(learner.teacher.overlap)
