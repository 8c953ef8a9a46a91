"""The experiment for any single-layer `Problem`."""

from dataclasses import dataclass, replace

import numpy as np
import sympy as sp

from replica.algorithms.samplers.learner import MAX_MINIMIZED_WEIGHTS, Learner
from replica.algorithms.samplers.training import TrainingSet, missed, mutual_overlap
from replica.errors import InputError, UnsupportedError
from replica.problem.channel import Channel
from replica.problem.compiled import compiled, threshold_of, wall_of
from replica.problem.parts import FIELD, SIGN, Y
from replica.problem.priors import Sphere
from replica.problem.problem import Problem
from replica.simulation.experiment import (
    Array,
    Experiment,
    OneField,
    Setup,
    Trial,
    draw_count,
    mean_examples,
)
from replica.simulation.experiments.structured import Structured
from replica.symbolic.passes.breakpoints import joined, pieces

TEST_EXAMPLES = 16_384
"""For each training set, shared out among its students."""


def experiment(problem: Problem, alpha: sp.Expr, setup: Setup) -> Experiment:
    """The experiment for a problem whose controls are all numbers."""
    prior, source = problem.prior, problem.source
    discrete = prior.marginal.is_discrete
    given = problem.inputs and problem.inputs.size
    size = setup.checked_size(2, MAX_MINIMIZED_WEIGHTS, default=given or (15 if discrete else 100))
    if given and size != given:
        raise InputError(f"These covariances have {given} features: leave out size.")
    if problem.bias and (prior.penalty is None or problem.temperature != 0):
        raise UnsupportedError("A bias is simulated at T = 0, with a penalty on the weights.")
    examples = mean_examples(alpha, size)
    loss, temperature = _finite(problem.loss, problem.temperature)
    wall = wall_of(loss, raised=temperature != 0) if source.classifies else None
    teacher_fits = source.is_taught and (prior.penalty is not None or source.teacher == prior)
    stepped = temperature == 0 and wall is None and source.classifies
    threshold = threshold_of(loss) if stepped else None
    learner = Learner(prior, loss, temperature, wall, (1, size + problem.bias), threshold=threshold)
    is_plain = problem.inputs is None or problem.inputs.is_plain
    learner = learner.configured(setup, examples, teacher_fits and is_plain)
    if problem.inputs or problem.bias:
        return Structured(size, learner.method, examples, problem, learner)
    return SingleLayer(size, learner.method, examples, source, learner, _plain(problem.answer))


def _plain(answer: sp.Expr) -> sp.Expr:
    """One form for each answer, however it was written."""
    parts = pieces(answer, FIELD)
    if parts == pieces(SIGN, FIELD):
        return SIGN
    return answer if parts is None else joined(parts, FIELD)


def _finite(loss: sp.Expr, temperature: sp.Expr) -> tuple[sp.Expr, sp.Expr]:
    """A loss that is either zero or infinite is a step at T = 0."""
    if not loss.has(sp.oo, sp.zoo):
        return loss, temperature
    step = loss.xreplace({sp.oo: sp.S.One, sp.zoo: sp.S.One})
    if (wall := wall_of(step)) is None or wall.height != 1:
        raise UnsupportedError("An experiment needs a finite loss: give the teacher some noise.")
    return step, sp.S.Zero


@dataclass(frozen=True, repr=False)
class SingleLayer(OneField):
    size: int
    method: str
    examples: float
    source: Channel
    learner: Learner
    answer: sp.Expr = SIGN

    def __repr__(self) -> str:
        # The usual answer is left out, as it is in the checkpoints of release 0.1.0.
        shown = {**vars(self), "answer": None if self.answer == SIGN else self.answer}
        del shown["observed"]
        listed = ", ".join(f"{n}={value!r}" for n, value in shown.items() if value is not None)
        return f"SingleLayer({listed})"

    def superseded(self) -> list[Experiment]:
        return [] if self.answer == SIGN else [replace(self, answer=SIGN)]

    def run(self, rng: np.random.Generator) -> Trial:
        size, source = self.size, self.source
        # A teacher along an axis would slow down any chain that moves one weight at a time.
        teacher = (source.teacher or Sphere()).draw((size,), rng)
        inputs = source.inputs.draw(draw_count(self.examples, rng), size, rng)
        labels = source.draw(inputs @ teacher, rng)
        inputs += np.outer(source.inputs.shift(labels), teacher / size)
        examples = TrainingSet(inputs[None], labels, compiled(self.learner.loss, Y, FIELD))
        ensemble = self.learner.learn(examples, teacher[None], rng, per=size)
        return ensemble.trial(lambda found: self._measure(found[:, :, 0], teacher, examples, rng))

    def _measure(
        self, students: Array, teacher: Array, examples: TrainingSet, rng: np.random.Generator
    ) -> dict[str, Array | float]:
        source, values = self.source, dict[str, Array | float]()
        overlaps, squares = students @ teacher / self.size, np.mean(students**2, axis=-1)
        if source.teacher is not None:
            values["R"] = overlaps
        values["q"] = mutual_overlap(students)
        if not self.learner.prior.is_sphere and not np.allclose(squares, 1, rtol=1e-12):
            values["Q"] = squares
        z, labels, seen = self._new_examples(overlaps, squares, float(np.mean(teacher**2)), rng)
        if source.teacher is not None:
            values["eps_g"] = self._error(source.truth(z, labels), seen)
            values["loss_g"] = examples.loss(labels, seen).mean(axis=-1)
        if len(examples.labels):
            fields = students @ examples.inputs[0].T
            if source.classifies:
                values["eps_t"] = self._missed(examples.labels, fields)
            values["loss_t"] = examples.loss(examples.labels, fields).mean(axis=-1)
        return self.with_means(values, labels, seen)

    def _error(self, truths: Array, fields: Array) -> Array:
        if self.source.classifies:
            return self._missed(truths, fields)
        return np.asarray(np.mean((fields - truths) ** 2, axis=-1) / 2)

    def _missed(self, labels: Array, fields: Array) -> Array:
        return missed(labels, compiled(self.answer, FIELD)(fields))

    def _new_examples(
        self, overlaps: Array, squares: Array, teacher_square: float, rng: np.random.Generator
    ) -> tuple[Array, Array, Array]:
        """The teacher's fields, the labels and the students' fields on new examples.

        Only the plane of student and teacher is drawn.
        """
        source = self.source
        along, across = rng.standard_normal((2, *overlaps.shape, TEST_EXAMPLES // overlaps.size))
        labels = source.draw(z := np.sqrt(teacher_square) * along, rng)
        z = z + source.inputs.shift(labels)
        slopes = overlaps / (teacher_square or 1)
        rest = np.sqrt(np.maximum(squares - slopes * overlaps, 0))
        return z, labels, slopes[..., None] * z + rest[..., None] * across
