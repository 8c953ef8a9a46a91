"""Trains a smooth network on fresh examples, and tests it on others."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import sympy as sp

from replica.algorithms.fits.data import Sample
from replica.algorithms.fits.derivatives import Weights
from replica.algorithms.fits.descent import lowest, require_minimum
from replica.algorithms.samplers.mixing import scale_reduction
from replica.algorithms.samplers.training import Ensemble
from replica.errors import InputError, NoSolutionError
from replica.numerics.kernels.program import program
from replica.problem.examples import Examples
from replica.simulation.experiment import Array, Experiment, Setup, Trial, draw_count

MAX_EXAMPLES = 200_000

_TESTS_PER_EXAMPLE = 20
_CHAINS, _SWEEPS = 4, 32
_TAIL = 10
"""The degrees of freedom of the proposals, whose tails must be heavier than the posterior's."""


def training(
    examples: Examples,
    weights: Weights,
    centre: Sequence[float | sp.Expr],
    P: sp.Expr,
    T: sp.Expr,
    setup: Setup,
) -> Experiment:
    """`centre` is W*: training starts there, and the excess errors are measured against it."""
    setup.refuse("size", "method", "start", *(["sweeps"] if T == 0 else []))
    if not len(weights) < P <= MAX_EXAMPLES:
        raise InputError(f"P must be from {len(weights) + 1} to the limit of {MAX_EXAMPLES}.")
    method = "metropolis" if T else "minimization"
    place, sweeps = tuple(map(float, centre)), setup.sweeps or _SWEEPS
    return Training(None, method, examples, weights, place, float(P), float(T), sweeps)


@dataclass(frozen=True)
class Training(Experiment):
    size: None
    method: str
    examples: Examples
    weights: Weights
    centre: tuple[float, ...]
    P: float
    T: float
    sweeps: int

    def run(self, rng: np.random.Generator) -> Trial:
        names = [weight.name for weight in self.weights]
        rows = self.examples.draw((draw_count(self.P, rng),), rng)
        sample = Sample(self.examples.error, self.weights, self.examples.variables, rows)
        try:
            best = lowest(sample.moments, [np.array(self.centre)], names)
            require_minimum(curvature := sample.moments(best).U, names)
        except NoSolutionError:
            return Trial(failure="the training error has no isolated minimum: raise P")
        if self.T:
            students = self._thermal(best, curvature, rows, rng)
            ensemble = Ensemble(students, mixing=scale_reduction(students))
        else:
            ensemble = Ensemble(best[None, None])
        return ensemble.trial(lambda found: self._measure(found, rows, rng))

    def _error(self, students: Array, rows: Sequence[Array]) -> Array:
        """The mean error of students[..., weight] over the last axis of the rows."""
        function = program((self.examples.error,), (*self.weights, *self.examples.variables))
        return function([*np.moveaxis(students[..., None], -2, 0), *rows])[0].mean(axis=-1)

    def _thermal(
        self, best: Array, curvature: Array, rows: Sequence[Array], rng: np.random.Generator
    ) -> Array:
        """Metropolis chains under a flat prior, whose proposals are drawn about the minimum."""
        shape, beta = (self.sweeps * 3 // 2, _CHAINS), len(rows[0]) / self.T
        draws = rng.standard_normal((*shape, len(best)))
        draws /= np.sqrt(rng.chisquare(_TAIL, (*shape, 1)) / _TAIL)
        offers = best + draws @ np.linalg.inv(np.linalg.cholesky(beta * curvature))
        rarity = (_TAIL + len(best)) / 2 * np.log1p(np.sum(draws**2, axis=-1) / _TAIL)
        costs = beta * np.array([self._error(step, rows) for step in offers]) - rarity
        costs = np.nan_to_num(costs, nan=1e300, posinf=1e300)
        for time in range(1, len(offers)):
            refused = costs[time] - costs[time - 1] > rng.exponential(size=_CHAINS)
            offers[time, refused] = offers[time - 1, refused]
            costs[time, refused] = costs[time - 1, refused]
        return offers[-self.sweeps :][:: -(-self.sweeps // 64)]

    def _measure(
        self, students: Array, rows: Sequence[Array], rng: np.random.Generator
    ) -> dict[str, Array | float]:
        """An error varies as 1/√P, but its excess over that of W* on the same rows only as 1/P."""
        share = int(_TESTS_PER_EXAMPLE * self.P / students[..., 0].size) + 1
        fresh, centre = self.examples.draw((*students.shape[:2], share), rng), np.array(self.centre)
        eps_g = self._error(students, fresh)
        eps_t = np.array([self._error(step, rows) for step in students])
        return {
            "eps_g": eps_g,
            "eps_t": eps_t,
            "excess_g": eps_g - self._error(centre, fresh),
            "excess_t": eps_t - self._error(centre, rows),
        }
