"""The minimum and the moments about it, numerically, with measured errors."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import sympy as sp
from flint import arb, arb_mat

from replica.errors import NoSolutionError, PrecisionError
from replica.numerics.balls import Balls, precision
from replica.numerics.estimates import Estimate
from replica.numerics.problem import as_ball
from replica.results.value import Value
from replica.simulation.experiment import Array
from replica.smooth.cubature import Cubature
from replica.smooth.derivatives import Moments, Weights, integrands
from replica.smooth.descent import descend, lowest, require_minimum
from replica.smooth.examples import Examples
from replica.smooth.grids import TooManyNodesError

_MOST_GRIDS = 22
_FINER, _DEEPER = 1.3, 1.1
_SEARCH_DEPTH = 24.0


class Landscape:
    """The mean error as a function of the weights."""

    def __init__(self, examples: Examples, weights: Weights) -> None:
        self._names = [weight.name for weight in weights]
        self._means = Cubature(integrands(examples.error, weights), examples, weights)

    def search(self, starts: Sequence[Array]) -> Array:
        """The minimum to a few digits, on grids that are refined until it stays in place."""
        try:
            point = lowest(partial(self._rough, 0.4), starts, self._names)
        except NoSolutionError:
            self.require_convergence(starts[0])
            raise
        for step in (0.27, 0.18, 0.12, 0.08, 0.05):
            try:
                before, (point, *_) = point, descend(partial(self._rough, step), point)
            except TooManyNodesError:
                break
            if np.linalg.norm(point - before) <= 1e-5 * np.linalg.norm(point) + 1e-12:
                break
        return point

    def require_convergence(self, point: Array) -> None:
        """Insists that rarer and rarer examples add less and less to every mean."""
        try:
            near, middle, far = (self._means(point, 0.8, depth) for depth in (20.0, 45.0, 100.0))
        except TooManyNodesError:
            return
        with np.errstate(invalid="ignore"):
            gain = np.abs(far - middle)
            growing = (gain >= np.abs(middle - near)) & (gain > 1e-3 * np.abs(far).max())
        if growing.any() or np.isinf(far).any():
            raise NoSolutionError(
                "The average over examples diverges, or rests on inputs rarer than 1e-20: use "
                "lighter tails or an error that grows more slowly."
            )

    def refine(self, point: Sequence[Any], digits: int, fixed: bool) -> list[Estimate]:
        """The weights, eps_min, the trace, and the upper triangles of U and V.

        Each grid is finer and reaches further than the last, and gets one step of Newton's
        method unless the point is `fixed`. So the change from one to the next measures the errors
        of spacing, of tails and of the minimum together.
        """
        self.require_convergence(np.array(point, dtype=float))
        depth = 2.31 * (digits + 5) + 6
        step, before = min(0.5, np.pi * np.sqrt(2 / depth)), None
        for _ in range(_MOST_GRIDS):
            with precision(int(1.6 * depth) + 64):
                weights = np.array([as_ball(entry) for entry in point], dtype=object)
                outputs = self._outputs(weights, step, depth)
                if before is not None and (found := _settled(outputs, before, digits)):
                    return found
                point = point if fixed else [entry.mid() for entry in outputs[: len(point)]]
            step, depth, before = step / _FINER, depth * _DEEPER, outputs
        raise PrecisionError(
            "The minimum and its averages do not settle: check that no average diverges and that "
            "the minimum is not degenerate, or ask for fewer digits."
        )

    def _rough(self, step: float, point: Array) -> Moments:
        return Moments.of(self._means(point, step, _SEARCH_DEPTH), len(point))

    def _outputs(self, weights: Any, step: float, depth: float) -> list[arb]:
        means = self._means(weights, step, depth, Balls)
        if not all(mean.is_finite() for mean in means):
            raise NoSolutionError(
                "The error or a derivative has no finite value for some inputs, so the average "
                "diverges or is undefined: check its logarithms, roots and denominators."
            )
        value, gradient, U, V = Moments.of(means, len(weights), object)
        require_minimum(U.astype(float), self._names)
        inverse = np.array(arb_mat(U.tolist()).inv().tolist(), dtype=object)
        upper = np.triu_indices(len(weights))
        return [*(weights - inverse @ gradient), value, np.sum(V * inverse), *U[upper], *V[upper]]


def _settled(now: Sequence[arb], before: Sequence[arb], digits: int) -> list[Estimate] | None:
    unit, scale = arb(10) ** -digits / 10, max(abs(value.mid()) for value in now)
    estimates = []
    for value, old in zip(now, before, strict=True):
        error = (value - old).abs_upper()
        if not error <= unit * abs(value.mid()):
            if not (abs(value.mid()) <= 2 * error and error <= unit * scale):
                return None
            value, error = arb(0), 3 * error
        estimates.append(Estimate.of(value, error, digits))
    return estimates


def as_expression(value: Value) -> sp.Expr:
    """A value for a SymPy expression, with its own number of digits."""
    return sp.Float(str(value), value.digits) if value else sp.S.Zero
