"""The experiment that runs approximate message passing on a single-layer `Problem`."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import sympy as sp

from replica.algorithms.dynamics import denoisers
from replica.algorithms.dynamics.message_passing import FieldDenoiser, WeightDenoiser, estimates
from replica.errors import UnsupportedError
from replica.problem.compiled import compiled, is_convex
from replica.problem.parts import FIELD, LABELS, W, Y, Z
from replica.problem.priors import Flat, Penalty
from replica.problem.problem import Problem
from replica.problem.teachers import Teacher
from replica.simulation.experiment import (
    Iteration,
    OneField,
    Setup,
    Trial,
    draw_count,
    mean_examples,
)
from replica.simulation.experiments.generalization import on_new_examples

MAX_WEIGHTS, _USUAL_SIZE = 10_000, 500

_CERTAIN_VARIANCE = 1e-12
"""A posterior of real weights that is narrower has found the teacher."""
_CERTAIN_WEIGHTS = 0.5
"""So has one of discrete weights, once their variances add up to less."""
_LARGEST_OVERLAP = 1e20
"""Beyond it the iteration counts as diverged."""
_DIVERGED = "message passing diverged: raise size, or take fewer steps"
_PROBES = np.linspace(-6, 6.001, 200)
"""Where a Boltzmann weight is held against the teacher's likelihood, and a penalty must bend up."""
_ROUNDING = 1e-9
"""The second differences of a straight penalty at those probes are less."""


def experiment(
    problem: Problem, is_bayes: bool, alpha: sp.Expr, setup: Setup, steps: int
) -> "MessagePassing":
    """The experiment for a problem whose controls are all numbers."""
    setup.refuse("sweeps", "start")
    source = problem.source
    if problem.inputs or problem.bias or not isinstance(source, Teacher):
        raise UnsupportedError("Message passing is run with a teacher, white inputs and no bias.")
    is_posterior = is_bayes or _is_posterior(problem, source)
    if not is_posterior and problem.temperature == 0 and problem.prior.penalty is None:
        # All that is left of a density is its walls.
        walls = problem.prior.at_zero_temperature
        problem = (
            replace(problem, prior=Penalty(walls.energy)) if isinstance(walls, Flat) else problem
        )
    if not (is_posterior or _is_convex(problem)):
        raise UnsupportedError(
            "Message passing is run for students from the teacher's posterior, or for a convex "
            "loss and penalty at T = 0: use loss='bayes', or such a loss with weights='gaussian'."
        )
    if not is_posterior and problem.prior.penalty == 0 and problem.prior.support == (-sp.oo, sp.oo):
        raise UnsupportedError("Message passing is not run without a penalty: give a small decay.")
    size = setup.checked_size(2, MAX_WEIGHTS, default=_USUAL_SIZE)
    answer = problem.answer if source.classifies else FIELD
    convex = None if is_posterior else problem
    found = MessagePassing(size, "amp", steps, mean_examples(alpha, size), source, answer, convex)
    found.denoisers()  # A teacher that has none is refused before any set is run.
    return found


def _is_posterior(problem: Problem, source: Teacher) -> bool:
    """Whether the prior is the teacher's, and the Boltzmann weight a multiple of its likelihood."""
    if problem.prior != source.weights or not source.classifies:
        return False
    costs = compiled(problem.loss, Y, FIELD)(np.array(LABELS, dtype=float)[:, None], _PROBES)
    excess, temperature = costs - costs.min(), float(problem.temperature)
    weights = np.exp(-excess / temperature) if temperature else excess == 0
    chances = np.array([compiled(source.likelihood(label), Z)(_PROBES) for label in LABELS])
    return bool(np.allclose(weights, chances / chances.max()))


def _is_convex(problem: Problem) -> bool:
    penalty, loss = problem.prior.penalty, problem.loss
    if problem.temperature != 0 or penalty is None or loss.has(sp.oo):
        return False
    lower, upper = map(float, problem.prior.support)
    inside = _PROBES[(lower < _PROBES) & (upper > _PROBES)]
    bends = np.diff(compiled(penalty, W)(inside), 2)
    return is_convex(loss, FIELD) and bool((bends > -_ROUNDING).all())


@dataclass(frozen=True)
class MessagePassing(Iteration, OneField):
    size: int
    method: str
    steps: int
    examples: float
    source: Teacher
    answer: sp.Expr
    convex: Problem | None
    """The problem whose energy is minimized; None for the teacher's posterior."""

    def denoisers(self) -> tuple[WeightDenoiser, FieldDenoiser]:
        if self.convex is None:
            return denoisers.prior_mean(self.source.weights), denoisers.likelihood_mean(self.source)
        problem = self.convex
        return denoisers.penalty_minimum(problem.prior), denoisers.loss_minimum(problem.loss)

    def iterate(self, rng: np.random.Generator) -> Iterator[Trial]:
        size, source = self.size, self.source
        teacher = source.weights.draw((size,), rng)
        inputs = source.inputs.draw(draw_count(self.examples, rng), size, rng)
        labels = source.draw(inputs @ teacher, rng)
        iteration = estimates(inputs, labels, *self.denoisers(), self._certain, self._from_zero)
        while True:
            with np.errstate(all="ignore"):
                weights, variance = next(iteration)
                vectors = np.array([weights, teacher])
                overlaps = vectors @ vectors.T / size
            if not np.abs(overlaps).max() + abs(variance) < _LARGEST_OVERLAP:
                yield Trial(failure=_DIVERGED)
                continue
            values = {"q": overlaps[0, 0], "R": overlaps[0, 1]}
            if self.convex is None:
                # A student from the posterior is its mean, plus noise of its variance.
                overlaps[0, 0] += variance
            else:
                values["chi"] = variance
            yield Trial(on_new_examples(self, source, self.answer, overlaps, values, rng))

    @property
    def _from_zero(self) -> bool:
        """Whether it starts from zero weights, as `evolve` does unless the penalty is quadratic."""
        if self.convex is None:
            return False
        prior = self.convex.prior
        return prior.support != (-sp.oo, sp.oo) or bool(sp.expand(prior.penalty / W**2).has(W))

    @property
    def _certain(self) -> float | None:
        if self.convex is not None:
            return None
        is_discrete = self.source.weights.marginal.is_discrete
        return _CERTAIN_WEIGHTS / self.size if is_discrete else _CERTAIN_VARIANCE
