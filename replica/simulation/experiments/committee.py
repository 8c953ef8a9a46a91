"""Experiments on committee machines: students from the version space of a teacher committee."""

from abc import abstractmethod
from dataclasses import dataclass, replace

import numpy as np
import sympy as sp

from replica.algorithms.samplers.learner import MAX_CHAIN_WEIGHTS, TEMPERING, Learner
from replica.algorithms.samplers.training import TrainingSet, answers, missed, mutual_overlap
from replica.errors import InputError, UnsupportedError
from replica.problem.compiled import Wall, compiled
from replica.problem.named import BINARY
from replica.problem.parts import FIELD, Y
from replica.problem.priors import Sphere
from replica.simulation.experiment import Array, Experiment, Setup, Trial, draw_count, mean_examples
from replica.simulation.experiments.single_layer import TEST_EXAMPLES

_STEP = sp.Heaviside(-Y * FIELD)


def fully_connected(K: sp.Expr, Kp: sp.Expr, alpha: sp.Expr, setup: Setup) -> Experiment:
    """Kp units learn from K orthonormal ones. `size` is the number of inputs, which all share."""
    K, Kp = _units(K, "K"), _units(Kp, "Kp")
    size = setup.checked_size(max(K, 2), MAX_CHAIN_WEIGHTS, default=max(40, K))
    examples = mean_examples(alpha, size, size * max(K, Kp))
    learner = Learner(Sphere(), _STEP, sp.S.Zero, Wall(0.0, 1.0), (Kp, size))
    # Tempering gives the entropy too, by which the sizes of student are compared.
    setup = replace(setup, method=setup.method or TEMPERING)
    learner = learner.configured(setup, examples, teacher_fits=Kp == K)
    return FullyConnected(size, learner.method, examples, learner, K)


def tree(K: sp.Expr, weights: str, alpha: sp.Expr, setup: Setup) -> Experiment:
    """K units that each see their own share of the `size` inputs."""
    K, binary = _units(K, "K"), weights == "binary"
    size = setup.checked_size(2 * K, MAX_CHAIN_WEIGHTS, default=K * (5 if binary else 20))
    if size % K:
        raise InputError(f"size must be a multiple of K = {K}, such as {size - size % K}.")
    examples = mean_examples(alpha, size)
    prior = BINARY if binary else Sphere()
    learner = Learner(prior, _STEP, sp.S.Zero, Wall(0.0, 1.0), (K, size // K))
    learner = learner.configured(setup, examples, teacher_fits=True)
    return Tree(size, learner.method, examples, learner)


def _units(count: sp.Expr, name: str) -> int:
    if not sp.S(count).is_Integer:
        raise UnsupportedError(f"An experiment needs a finite number for {name}, as in {name}=3.")
    return int(count)


@dataclass(frozen=True)
class _Committee(Experiment):
    size: int
    method: str
    examples: float
    learner: Learner

    @abstractmethod
    def _measure(
        self, students: Array, teacher: Array, rng: np.random.Generator
    ) -> dict[str, Array | float]: ...

    def _learn(self, teacher: Array, inputs: Array, rng: np.random.Generator) -> Trial:
        """`inputs[unit, example, weight]` has a single unit if all see the same."""
        labels = np.sign(np.sign(np.vecdot(inputs, teacher[:, None])).sum(axis=0))
        units, width = self.learner.shape
        seen = np.broadcast_to(inputs / np.sqrt(width), (units, *inputs.shape[1:]))
        examples = TrainingSet(seen, labels, compiled(_STEP, Y, FIELD))
        ensemble = self.learner.learn(examples, teacher, rng, per=self.size)
        return ensemble.trial(lambda students: self._measure(students, teacher, rng))


@dataclass(frozen=True)
class FullyConnected(_Committee):
    K: int

    def run(self, rng: np.random.Generator) -> Trial:
        frame, _ = np.linalg.qr(rng.standard_normal((self.size, self.K)))
        inputs = rng.standard_normal((1, draw_count(self.examples, rng), self.size))
        return self._learn(np.sqrt(self.size) * frame.T, inputs, rng)

    def _measure(
        self, students: Array, teacher: Array, rng: np.random.Generator
    ) -> dict[str, Array | float]:
        units = students.shape[2]
        R, gram = students @ teacher.T / self.size, students @ students.mT / self.size
        values = {"R": R.mean(axis=(2, 3)), "D": mutual_overlap(students.mean(axis=2))}
        if units > 1:
            values["C"] = (gram.sum(axis=(2, 3)) - units) / (units * (units - 1))
        # Given the teacher's fields, the student's are Gaussian with the covariance that is left.
        variances, directions = np.linalg.eigh(gram - R @ R.mT)
        root = directions * np.sqrt(np.maximum(variances, 0))[:, :, None]
        z = _test_fields(students, self.K, rng)
        fields = R @ z + root @ _test_fields(students, units, rng)
        return values | {"eps_g": missed(np.sign(answers(z)), answers(fields))}


@dataclass(frozen=True)
class Tree(_Committee):
    def run(self, rng: np.random.Generator) -> Trial:
        units, width = self.learner.shape
        teacher = self.learner.prior.draw((units, width), rng)
        inputs = rng.standard_normal((units, draw_count(self.examples, rng), width))
        return self._learn(teacher, inputs, rng)

    def _measure(
        self, students: Array, teacher: Array, rng: np.random.Generator
    ) -> dict[str, Array | float]:
        R = np.mean(students * teacher, axis=-1, keepdims=True)
        z, noise = (_test_fields(students, len(teacher), rng) for _ in range(2))
        fields = R * z + np.sqrt(np.maximum(1 - R**2, 0)) * noise
        errors = missed(np.sign(answers(z)), answers(fields))
        return {"R": R.mean(axis=(2, 3)), "q": mutual_overlap(students), "eps_g": errors}


def _test_fields(students: Array, units: int, rng: np.random.Generator) -> Array:
    """Independent standard fields[time, chain, unit, new example]."""
    times, chains = students.shape[:2]
    return rng.standard_normal((times, chains, units, TEST_EXAMPLES // (times * chains)))
