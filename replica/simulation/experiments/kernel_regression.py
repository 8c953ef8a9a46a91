"""Kernel ridge regression on a random subset of a table's rows."""

from dataclasses import dataclass, field

import numpy as np
import sympy as sp
from numpy.typing import NDArray
from scipy import linalg

from replica.errors import InputError
from replica.problem.kernels import Kernel, graded_qr
from replica.simulation.experiment import Array, Experiment, Setup, Trial, draw_count

MAX_EXAMPLES = 10**6
_TINY_DECAY = 1e-14
"""Stands for zero, relative to the smallest eigenvalue, and so picks the fit of least norm."""


def experiment(
    kernel: Kernel, targets: Array, digest: str, count: sp.Expr, decay: sp.Expr, setup: Setup
) -> Experiment:
    setup.refuse("size", "sweeps", "start")
    if not 1 <= count <= MAX_EXAMPLES:
        raise InputError(f"P must be from 1 to {MAX_EXAMPLES} in an experiment, not {count}.")
    return Subsets(
        None, setup.chosen_method(["training"]), digest, float(count), float(decay), kernel, targets
    )


@dataclass(frozen=True)
class Subsets(Experiment):
    size: None
    method: str
    digest: str
    count: float
    decay: float
    kernel: Kernel = field(repr=False, compare=False)
    targets: Array = field(repr=False, compare=False)

    def run(self, rng: np.random.Generator) -> Trial:
        """Two independent students, since their difference shows the variance."""
        (first, trained), (second, _) = self._student(rng), self._student(rng)
        errors = first - self.targets, second - self.targets
        loss = np.mean(errors[0] ** 2 + errors[1] ** 2) / 4
        bias = np.mean(errors[0] * errors[1]) / 2
        return Trial({"loss_g": loss, "loss_t": trained, "bias": bias, "variance": loss - bias})

    def _student(self, rng: np.random.Generator) -> tuple[Array, float]:
        """Its answers on all rows, and its training loss. A row drawn twice counts twice."""
        drawn = rng.integers(len(self.targets), size=draw_count(self.count, rng))
        rows, copies = np.unique(drawn, return_counts=True)
        learn = self._by_features if self.kernel.gram is None else self._by_gram
        answers = learn(rows, np.sqrt(copies))
        return answers, float(np.mean((answers - self.targets)[drawn] ** 2) / 2)

    def _by_gram(self, rows: NDArray[np.intp], scale: Array) -> Array:
        gram = self.kernel.gram
        assert gram is not None
        values, vectors = linalg.eigh(gram[np.ix_(rows, rows)] * np.outer(scale, scale))
        live = values > len(rows) * np.finfo(float).eps * values[-1]
        along = vectors[:, live].T @ (scale * self.targets[rows]) / (values[live] + self.decay)
        return (scale * (vectors[:, live] @ along)) @ gram[rows]

    def _by_features(self, rows: NDArray[np.intp], scale: Array) -> Array:
        """Least squares on the columns themselves, which keeps a small one beside a large one."""
        features = self.kernel.features
        assert features is not None
        root = np.sqrt(self.decay or _TINY_DECAY * self.kernel.eigenvalues[0])
        stacked = np.vstack([scale[:, None] * features[rows], root * np.eye(features.shape[1])])
        q, r, order = graded_qr(stacked)
        weights = linalg.solve_triangular(r, (scale * self.targets[rows]) @ q[: len(rows)])
        return features[:, order] @ weights
