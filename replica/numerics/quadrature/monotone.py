"""Finds the zero of an increasing function at all nodes of a grid at once.

An integrand may hold the minimizer of a convex function, which is the zero of its derivative. The
method is Newton's, safeguarded by bisection within a bracket, as in `rtsafe` of Press et al.
(2007).
"""

from collections.abc import Callable
from fractions import Fraction

import numpy as np

from replica.numerics.arithmetic.arrays import Flags, Indices
from replica.numerics.quadrature.grids import Arithmetic, Array, Evaluate

# The limit on iterations is this, and more at a higher precision: enough to cover 95 decades.
_LEAST_ITERATIONS = 350
# Until the root is bracketed, a step that fails to halve is made this many times the last.
_LENGTHENING = 3

Restriction = Callable[[Indices], Evaluate]
"""Gives the function at some members of a flat batch, from their indices."""


def monotone_root(
    function_at: Restriction, start: Array, arithmetic: Arithmetic, is_increasing: bool = True
) -> Array:
    """The zero of a monotonic function for each entry of the flat array `start`.

    The function returns its values and its slopes. Unless it `is_increasing`, it may run either
    way, but must not be level. In Arb a root is widened by twice the Newton step that remains.
    """
    midpoints = arithmetic.midpoints
    active: Indices = np.arange(len(start))
    function = whole = function_at(active)

    def newton(x: Array) -> Array:
        value, slope = function(x)
        step = np.broadcast_to(midpoints(-value / slope), x.shape)
        if not is_increasing or (rises := _holds(midpoints(slope) > 0)).all():
            return step
        # Where an increasing function is level, any step towards its zero will do.
        return np.where(rises, step, midpoints(-value))

    tolerance = arithmetic.number(Fraction(1, 2 ** (arithmetic.bits() * 3 // 5)))
    roots, x, step = start.copy(), start, newton(start)
    # Once a step has passed the root, that lies between x and `opposite`.
    opposite, is_bracketed, previous = x, np.zeros(len(x), dtype=bool), midpoints(abs(step) * 4)
    for _ in range(_LEAST_ITERATIONS + arithmetic.bits() // 4):
        close = abs(x) * tolerance
        going = _holds(midpoints(abs(step) - close) > 0)
        # Rounding may keep the steps from shrinking, but not the bracket.
        if is_bracketed.any():
            going &= ~is_bracketed | _holds(midpoints(abs(opposite - x) - close) > 0)
        if not going.any():
            break
        if 2 * np.count_nonzero(going) < len(x):
            # Most have settled, and need not wait for the rest.
            roots[active] = x + step
            active, is_bracketed = active[going], is_bracketed[going]
            x, step, opposite, previous = (a[going] for a in (x, step, opposite, previous))
            going = going[going]
            function = function_at(active)
        size, room, move = abs(step), midpoints(opposite - x), step
        is_quick = _holds(size * 2 <= previous) & (~is_bracketed | _holds(size <= abs(room)))
        if (is_slow := going & ~is_quick).any():
            longer = np.maximum(size, midpoints(previous * _LENGTHENING))
            outwards = np.where(_holds(step > 0), longer, -longer)
            move = np.where(is_slow, np.where(is_bracketed, room / 2, outwards), step)
        following = midpoints(x + move)
        step = newton(following)
        has_passed = _holds(step > 0) != _holds(move > 0)
        opposite, is_bracketed = np.where(has_passed, x, opposite), is_bracketed | has_passed
        x, previous = following, midpoints(abs(move))
    roots[active] = x + step
    if not arithmetic.tabulates:
        return roots
    value, slope = whole(roots := midpoints(roots))
    return arithmetic.widened(roots, value / slope)


def _holds(comparison: Array) -> Flags:
    """The truth values of a comparison in either arithmetic."""
    return np.asarray(comparison, dtype=bool)
