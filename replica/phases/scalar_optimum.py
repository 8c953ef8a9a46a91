"""The optimum of a value that has no statement, such as that of a flow at a finite time.

The interval is sampled, and the best sample's neighbours bracket a zero of a central difference,
which Brent's method locates. The digits are confirmed by that difference's change of sign.
"""

from dataclasses import replace

import numpy as np
import sympy as sp

from replica.errors import InputError, NoSolutionError, PrecisionError
from replica.inputs import exact
from replica.phases.sweep import Sweep
from replica.results.point import ERROR_DIGITS, Point
from replica.results.value import Value

# The evenly spaced values of the control that are compared, ends included.
_SAMPLES = 13
# The digits of each, which need only pick the best.
_ROUGH_DIGITS = 4


def scalar_optimum(sweep: Sweep, observable: str, maximize: bool) -> Point:
    """The point of a sweep at which the observable is least, or with `maximize` greatest."""
    from scipy.optimize import brentq

    lower, upper = sorted(sweep.span)
    digits, sign = sweep.options.digits, -1 if maximize else 1
    if not (lower.is_finite and upper.is_finite):
        raise InputError(f"Give a finite interval of {sweep.name}.")

    def solved(at: sp.Expr, digits: int) -> Point:
        return sweep.model._solve(sweep.values(at), sweep.options.at(digits))

    def cost(at: sp.Expr) -> float:
        """The observable, signed so that less is better; infinite where there is no solution."""
        try:
            return sign * float(solved(at, _ROUGH_DIGITS)[observable])
        except NoSolutionError:
            return np.inf

    def slope(at: float) -> float:
        """The cost's central difference, up to a positive factor.

        A relative step of 10^(-digits/2) leaves a truncation error of 10^-digits. The values need
        half as many digits again, for their rounding to be as small after the division.
        """
        step = exact(min(abs(at) * 10.0 ** -(digits / 2 + 1) or np.inf, inset / 2))
        ends = (
            solved(exact(at) + side * step, digits * 3 // 2 + 2)[observable] for side in (1, -1)
        )
        return sign * float((exact(next(ends)) - exact(next(ends))) / step)

    grid = [lower + (upper - lower) * sp.Rational(k, _SAMPLES - 1) for k in range(_SAMPLES)]
    best, slack = int(np.argmin(list(map(cost, grid)))), 10.0**-digits / 4
    # The bracket stays a little inside the interval, since a difference reaches to either side.
    inset = float(upper - lower) / _SAMPLES**3
    left, right = (
        float(grid[max(best - 1, 0)]) + inset,
        float(grid[min(best + 1, _SAMPLES - 1)]) - inset,
    )
    if slope(left) < 0 < slope(right):
        place = exact(root := brentq(slope, left, right, rtol=max(slack / 4, 1e-15)))
        if not slope(root - abs(root) * slack) < 0 < slope(root + abs(root) * slack):
            raise PrecisionError(f"The optimum is too flat for {digits} digits: ask for fewer.")
    # No zero of the slope is bracketed, and the best sample is an end: that is the optimum.
    elif best in (0, _SAMPLES - 1):
        place, slack = grid[best], 0.0
    else:
        raise PrecisionError(
            f"The best {observable} is near {sweep.name} = {float(grid[best]):.4g}: narrow "
            "the interval."
        )
    point = solved(place, digits)
    own = {sweep.name: Value(str(sp.Float(place, digits + 5)), digits)}
    error = {sweep.name: Value(abs(float(place)) * slack, ERROR_DIGITS)}
    return replace(
        point,
        origin=sweep.origin,
        numbers={**point.numbers, **own},
        errors={**point.errors, **error},
        searched=f"{sweep.name} at {_SAMPLES} values from {float(lower):g} to {float(upper):g}",
    )
