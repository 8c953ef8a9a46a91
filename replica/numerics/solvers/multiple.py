"""Refines a multiple root, such as that of (x - 1)² = 0, to which Newton's map does not contract.

Newton's steps then shrink by a constant ratio, which the extrapolation of Aitken (1926) removes. A
root is believed once they have shrunk far past the digits asked for: those of (x - 1)² + 10⁻³⁰
never do.

At a root of multiplicity m the ratio is r = 1 - 1/m, so the steps that remain sum to step/(1 - r).
That leap is taken in each coordinate, and kept if the step after it is shorter. Lengths are decimal
logarithms throughout, and a step is subtracted.
"""

from collections.abc import Callable

from flint import arb

from replica.numerics.arithmetic.balls import log10
from replica.numerics.solvers.estimates import FalseRootError

# After this many steps without progress, there is no root.
_PATIENCE = 12
# A Newton step makes progress if it is shorter than before by this many decades.
LEAST_PROGRESS = 0.02
# A step of length 10⁻ⁿ is computed to this many times n digits, as the next may be its square.
_DIGITS_PER_DECADE = 2.5
# Steps that shrink to less than this share converge fast enough without extrapolation.
_LEAST_RATIO = 0.2
# Steps that keep more than this share cannot be extrapolated safely.
_LARGEST_RATIO = 0.98
# This sets the direction in which a root is left for the last test, so that it is no special one.
_GENERIC_OFFSET = 1.37
# The digits to which a step is computed, beyond those that its length calls for.
_GUARD_DIGITS = 10
# The last step lies this many decades below the error that is allowed.
_SPARE_DECADES = 2
# A step back to the root is 1/m of the distance: at most so many decades shorter, or longer.
_MOST_SHORTER, _MOST_LONGER = 3, 1


Step = Callable[[list[arb], float], list[arb]]
"""Newton's step at a point, as balls, computed to this many digits."""


def multiple_root(step_at: Step, x: list[arb], depth: float) -> list[arb]:
    """A point within 10^-`depth` of the root. Call it at a precision that holds that."""

    def size(step: list[arb]) -> float:
        # With the radius, or a step that is lost in rounding would pass for none.
        return max(map(log10, step))

    def ahead(point: list[arb], step: list[arb]) -> list[arb]:
        return [(a - s).mid() for a, s in zip(point, step, strict=True)]

    step, least, stalls = step_at(x, _GUARD_DIGITS), 0.0, 0
    while (length := size(step)) > -depth - _SPARE_DECADES:
        stalls, least = (0, length) if length < least - LEAST_PROGRESS else (stalls + 1, least)
        # A step longer than 1 has left the root's neighbourhood.
        if stalls > _PATIENCE or length > 0:
            raise FalseRootError
        digits = min(max(-_DIGITS_PER_DECADE * length, 0), depth) + _GUARD_DIGITS
        x = ahead(x, step)
        before, step = step, step_at(x, digits)
        ratios = [(s.mid() / b.mid()).mid() for s, b in zip(step, before, strict=True)]
        if any(_LEAST_RATIO < ratio < _LARGEST_RATIO for ratio in ratios):
            leaps = [
                s / (1 - r) if 0 < r < _LARGEST_RATIO else s
                for s, r in zip(step, ratios, strict=True)
            ]
            there = step_at(trial := ahead(x, leaps), digits)
            if size(there) < size(step):
                x, step = trial, there
    # Steps are also tiny for exp(-10³⁰⁰·x), or where all cancels. Beside a root they lead back.
    # Leaving by no more than the error that is claimed puts that claim to the test too.
    beside = [(a + arb(10) ** -depth / (k + _GENERIC_OFFSET)).mid() for k, a in enumerate(x)]
    back = size(step_at(beside, depth + _GUARD_DIGITS))
    if not -depth - _MOST_SHORTER < back < -depth + _MOST_LONGER:
        raise FalseRootError
    return x
