"""The minimum of the mean error and the moments about it, numerically, with measured errors.

A descent in doubles finds the minimum. Newton's method in Arb then takes one step on each of a
sequence of finer grids, until two successive results agree.
"""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import sympy as sp
from flint import arb, arb_mat

from replica.algorithms.fits.derivatives import Moments, Weights, integrands
from replica.algorithms.fits.descent import descend, lowest, require_minimum
from replica.algorithms.trial import Array
from replica.errors import NoSolutionError, PrecisionError
from replica.numerics.arithmetic.balls import Balls, precision
from replica.numerics.arithmetic.limits import E_FOLDS_PER_DIGIT
from replica.numerics.quadrature.products import TooManyNodesError
from replica.numerics.solvers.acceptance import accepted
from replica.numerics.solvers.estimates import Estimate
from replica.numerics.solvers.problem import as_ball
from replica.problem.examples import Examples
from replica.results.value import Value
from replica.runtime.progress import advance
from replica.theories.smooth.cubature import Cubature

# The steps of the grids that are tried in doubles, from coarse to fine.
_STEPS = (0.4, 0.27, 0.18, 0.12, 0.08, 0.05)
# Those grids reach weights of exp(-this).
_SEARCH_DEPTH = 24.0
# The minimum stays in place if a finer grid moves it by this share of its length, plus the next.
_RELATIVE_REST = 1e-5
# The part of that allowance which remains for a minimum at the origin.
_ABSOLUTE_REST = 1e-12
# The step of the grids that only test whether the tails converge.
_TAIL_STEP = 0.8
# The depths of those grids.
_TAIL_DEPTHS = (20.0, 45.0, 100.0)
# A tail diverges if its gain does not fall, and exceeds this share of the largest mean.
_TAIL_SHARE = 1e-3
# The first grid in Arb has at most this many times the longest step that misses nothing.
_FIRST_STEP_RATIO = 1.25
# Each further grid has a step shorter by this factor.
_FINER = 1.3
# Its depth is greater by this factor.
_DEEPER = 1.1
# The most grids in Arb.
_MOST_GRIDS = 22
# The bits of precision for each unit of depth: a little over log₂ e.
_BITS_PER_DEPTH = 1.6


Means = Callable[..., Array]
"""`Cubature.__call__`, or `Cubature.nested`."""


class Landscape:
    """The mean error as a function of the weights."""

    def __init__(self, examples: Examples, weights: Weights) -> None:
        self._names = [weight.name for weight in weights]
        self._cubature = Cubature(integrands(examples.error, weights), examples, weights)

    def search(self, starts: Sequence[Array]) -> Array:
        """The minimum to a few digits, on grids that are refined until it stays in place."""
        means, coarsest = self._means_at(starts[0])
        try:
            point = lowest(partial(_rough, means, coarsest), starts, self._names)
        except NoSolutionError:
            self.require_convergence(starts[0])
            raise
        means, coarsest = self._means_at(point)
        for step in (step for step in _STEPS[1:] if step <= coarsest):
            try:
                before, (point, *_) = point, descend(partial(_rough, means, step), point)
            except TooManyNodesError:
                break
            if (
                np.linalg.norm(point - before)
                <= _RELATIVE_REST * np.linalg.norm(point) + _ABSOLUTE_REST
            ):
                break
        return point

    def require_convergence(self, point: Array) -> None:
        """Insists that rarer and rarer examples add less and less to every mean."""
        if (means := self._means_at(point)[0]) != self._cubature:
            # Nested integrals follow the tails out. Only Arb can tell a pole from a cusp.
            if not np.isfinite(means(point, _TAIL_STEP, _SEARCH_DEPTH)).all():
                with precision(128):
                    means(Balls.lift(point), _TAIL_STEP, _SEARCH_DEPTH, Balls)
            return
        try:
            near, middle, far = (means(point, _TAIL_STEP, depth) for depth in _TAIL_DEPTHS)
        except TooManyNodesError:
            return
        with np.errstate(invalid="ignore"):
            gain = np.abs(far - middle)
            growing = (gain >= np.abs(middle - near)) & (gain > _TAIL_SHARE * np.abs(far).max())
        if growing.any() or np.isinf(far).any():
            raise NoSolutionError(
                "The average over examples diverges, or rests on inputs rarer than 1e-20: use "
                "lighter tails or an error that grows more slowly."
            )

    def refine(
        self, point: Sequence[float | sp.Expr | arb], digits: int, fixed: bool
    ) -> list[Estimate]:
        """The weights, eps_min, the trace, and the upper triangles of U and V.

        Each grid is finer and reaches further than the last, and gets one step of Newton's
        method unless the point is `fixed`. So the change from one to the next measures the errors
        of spacing, of tails and of the minimum together.
        """
        self.require_convergence(np.array(point, dtype=float))
        means, coarsest = self._means_at(np.array(point, dtype=float))
        depth = E_FOLDS_PER_DIGIT * (digits + 5) + 6
        step, before = min(_FIRST_STEP_RATIO * coarsest, np.pi * np.sqrt(2 / depth)), None
        for _ in range(_MOST_GRIDS):
            advance(f"refining to {digits} digits")
            with precision(int(_BITS_PER_DEPTH * depth) + 64):
                weights = np.array([as_ball(entry) for entry in point], dtype=object)
                outputs = self._outputs(means(weights, step, depth, Balls), weights)
                found = before and _settled(outputs, before, digits)
                point = point if fixed else [entry.mid() for entry in outputs[: len(point)]]
            if found and (
                means != self._cubature or self._cubature.is_resolved(weights.astype(float), step)
            ):
                return found
            step, depth, before = step / _FINER, depth * _DEEPER, outputs
        raise PrecisionError(
            "The minimum and its averages do not settle: check that no average diverges and that "
            "the minimum is not degenerate."
        )

    def _means_at(self, point: Array) -> tuple[Means, float]:
        """The product grid and the longest step that misses nothing, or else nested integrals."""
        cubature = self._cubature
        step = next((step for step in _STEPS if cubature.is_resolved(point, step)), None)
        return (cubature.nested, _STEPS[0]) if step is None else (cubature, step)

    def _outputs(self, means: Array, weights: Array) -> list[arb]:
        """The values that `refine` reports, from the means on one grid, after one Newton step."""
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


def _rough(means: Means, step: float, point: Array) -> Moments:
    """The moments at a point, on a grid of this step in doubles."""
    advance("seeking the minimum")
    return Moments.of(means(point, step, _SEARCH_DEPTH), len(point))


def _settled(now: Sequence[arb], before: Sequence[arb], digits: int) -> list[Estimate] | None:
    """The estimates that two successive grids give, or None if any does not yet agree."""
    unit, scale = arb(10) ** -digits / 10, max(abs(value.mid()) for value in now)
    estimates = []
    for value, old in zip(now, before, strict=True):
        error = (value - old).abs_upper()
        vanishes = abs(value.mid()) <= 2 * error and error <= unit * scale
        if (found := accepted(value, error, digits, 3 * error if vanishes else None)) is None:
            return None
        estimates.append(found)
    return estimates


def as_expression(value: Value) -> sp.Expr:
    """A value for a SymPy expression, with its own number of digits."""
    return sp.Float(str(value), value.digits) if value else sp.S.Zero
