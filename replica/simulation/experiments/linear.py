"""Trains a linear perceptron on explicit inputs: random, queried, or a tight frame."""

from dataclasses import dataclass

import numpy as np

from replica.algorithms.queries.linear import LinearPosterior
from replica.algorithms.queries.spectrum import tight_frame
from replica.controls import Values
from replica.queries.strategies import Construct, learn
from replica.simulation.experiment import OneField, Setup, Trial, draw_count, mean_examples
from replica.simulation.experiments.generalization import new_fields

MAX_SIZE = 2000

_EXAMPLES_TRIED = 20


@dataclass(frozen=True)
class Regression(OneField):
    size: int
    method: str
    examples: float
    noise: float
    decay: float
    T: float

    def run(self, rng: np.random.Generator) -> Trial:
        known = LinearPosterior(self.size, noise=self.noise, decay=self.decay, T=self.T)
        teacher, count = rng.standard_normal(self.size), draw_count(self.examples, rng)
        if self.method == "queries":
            known = learn(known, Construct("entropy"), count, teacher=teacher, seed=rng)
        else:
            if self.method == "global":
                inputs = tight_frame(self.size, count) * self.size**0.5
            else:
                inputs = known.draw_inputs(count, rng)
            known = known.observe_all(inputs, [known.answer(teacher, x, rng) for x in inputs])
        student = known.student_mean
        values = {"R": float(np.mean(student * teacher)), "q": float(np.mean(student**2))}
        values["eps_g"] = known.error(teacher)
        if self.method == "isolated":
            pool = [Construct("entropy")(known, rng), *known.draw_inputs(_EXAMPLES_TRIED, rng)]
            gains = self.size * known.gains(pool, "error")
            values |= {"gain": gains[0], "gain_random": gains[1:].mean()}
        if not self.observed:
            return Trial(values)
        # The error is the squared distance from the teacher, with the students' thermal spread.
        R, teacher_square = values["R"], float(np.mean(teacher**2))
        square = values["eps_g"] + 2 * R - teacher_square
        fields, z = new_fields(np.array([[square, R], [R, teacher_square]]), rng)
        found = self.with_means(values, rng.normal(z, self.noise**0.5), fields)
        return Trial({name: float(value) for name, value in found.items()})


def experiment(inputs: str, values: Values, setup: Setup) -> Regression:
    setup.refuse("method", "sweeps", "start")
    size = setup.checked_size(1, MAX_SIZE)
    noise, decay, T = (float(values[name]) for name in ("noise", "decay", "T"))
    return Regression(size, inputs, mean_examples(values["alpha"], size), noise, decay, T)
