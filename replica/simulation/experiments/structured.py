"""The experiment for a single layer with structured inputs, or with a bias."""

from dataclasses import dataclass

import numpy as np

from replica.algorithms.samplers.learner import Learner
from replica.algorithms.samplers.training import TrainingSet, missed, mutual_overlap
from replica.problem.compiled import compiled
from replica.problem.parts import FIELD, Y
from replica.problem.priors import Sphere
from replica.problem.problem import Problem
from replica.problem.spectrum import Spectrum
from replica.simulation.experiment import Array, OneField, Trial, draw_count

_TEST_EXAMPLES, _MOST_TIMES = 4096, 16


@dataclass(frozen=True)
class Structured(OneField):
    """Every value but those of the training set is measured on new examples, drawn in full."""

    size: int
    method: str
    examples: float
    problem: Problem
    learner: Learner

    def run(self, rng: np.random.Generator) -> Trial:
        problem, source = self.problem, self.problem.source
        design = (problem.inputs or Spectrum([1])).design(
            self.size, source.teacher or Sphere(), rng
        )
        direction = np.zeros(self.size) if design.teacher is None else design.teacher

        def drawn(count: int) -> tuple[Array, Array, Array, Array]:
            """The inputs without their cluster's centre and with it, the fields and the labels."""
            noise, z = design.examples(count, rng)
            labels = source.draw(z, rng)
            inputs = noise + np.outer(source.inputs.shift(labels), direction / self.size)
            return noise, np.hstack([inputs, np.ones((count, int(problem.bias)))]), z, labels

        _, inputs, _, labels = drawn(draw_count(self.examples, rng))
        loss = compiled(self.learner.loss, Y, FIELD)
        examples = TrainingSet(inputs[None], labels, loss, int(problem.bias))
        ensemble = self.learner.learn(examples, direction[None], rng, per=self.size)
        noise, tests, z, answers = drawn(_TEST_EXAMPLES)

        def measure(found: Array) -> dict[str, Array | float]:
            students = found[:: -(-len(found) // _MOST_TIMES), :, 0]
            weights, fields = students[..., : self.size], students @ tests.T
            centred, trained = weights @ noise.T, students @ inputs.T
            values: dict[str, Array | float] = {"q": mutual_overlap(centred)}
            values |= {"bias": students[..., -1]} if problem.bias else {}
            values |= {"Q": np.mean(centred**2, axis=-1)} if len(found) > 1 else {}
            if source.teacher is not None:
                along = (
                    centred @ z / len(z) if source.is_taught else weights @ direction / self.size
                )
                truth = source.truth(z, answers)
                wrong = (
                    self._missed(truth, fields)
                    if source.classifies
                    else np.mean((fields - truth) ** 2, axis=-1) / 2
                )
                values |= {
                    "R": along,
                    "eps_g": wrong,
                    "loss_g": loss(answers, fields).mean(axis=-1),
                }
            if len(labels):
                values |= {"eps_t": self._missed(labels, trained)} if source.classifies else {}
                values["loss_t"] = loss(labels, trained).mean(axis=-1)
            return self.with_means(values, answers, fields)

        return ensemble.trial(measure)

    def _missed(self, labels: Array, fields: Array) -> Array:
        return missed(labels, compiled(self.problem.answer, FIELD)(fields))
