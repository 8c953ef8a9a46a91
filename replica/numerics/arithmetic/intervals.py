"""Interval arithmetic on arrays of doubles: the range of a formula over a box of its inputs.

It is the natural interval extension of Moore (1966), with each function bounded through its
monotone pieces. It guides a search for roots and proves nothing, so it does not round outwards.
"""

from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction

import numpy as np
from scipy import special

from replica.numerics.arithmetic.arrays import Flags, Reals
from replica.numerics.arithmetic.floats import Floats
from replica.numerics.arithmetic.limits import DOUBLE_BITS, HUGE


@dataclass
class Interval:
    """The lower and upper bounds of a value, on each of an array of boxes."""

    lower: Reals
    upper: Reals
    void: Flags | bool = False
    """True where the formula has no real value anywhere in the box."""

    def __post_init__(self) -> None:
        # What overflowed is at least huge, and what has no bound is anything.
        self.lower = np.minimum(np.fmax(self.lower, -np.inf), HUGE)
        self.upper = np.maximum(np.fmin(self.upper, np.inf), -HUGE)

    def __neg__(self) -> "Interval":
        return Interval(-self.upper, -self.lower, self.void)

    def __add__(self, other: "Interval") -> "Interval":
        return Interval(self.lower + other.lower, self.upper + other.upper, self.void | other.void)

    def __sub__(self, other: "Interval") -> "Interval":
        return Interval(self.lower - other.upper, self.upper - other.lower, self.void | other.void)

    def __mul__(self, other: "Interval") -> "Interval":
        a, b = self.lower * other.lower, self.lower * other.upper
        c, d = self.upper * other.lower, self.upper * other.upper
        # fmin and fmax pass over the NaN of 0·∞.
        least, most = (pick(pick(a, b), pick(c, d)) for pick in (np.fmin, np.fmax))
        return Interval(least, most, self.void | other.void)

    def __truediv__(self, other: "Interval") -> "Interval":
        return self * _reciprocal(other)


def _reciprocal(x: Interval) -> Interval:
    """The interval of 1/x, which is unbounded if x may be zero."""
    pole = (x.lower < 0) & (x.upper > 0)
    lower = np.where(pole | (x.upper == 0), -np.inf, 1 / x.upper)
    return Interval(lower, np.where(pole | (x.lower == 0), np.inf, 1 / x.lower), x.void)


def _size(x: Interval) -> Interval:
    """The interval of |x|."""
    least = np.maximum(np.maximum(x.lower, -x.upper), 0)
    return Interval(least, np.maximum(-x.lower, x.upper), x.void)


def _rising(
    function: Callable[[Reals], Reals], start: float = -np.inf, stop: float = np.inf
) -> Callable[[Interval], Interval]:
    """The interval extension of a function that increases on its domain, from `start` to `stop`.

    An interval is clipped to the domain, and is void only if it lies wholly outside.
    """

    def apply(x: Interval) -> Interval:
        lower, upper = (function(np.clip(end, start, stop)) for end in (x.lower, x.upper))
        return Interval(lower, upper, x.void | (x.upper < start) | (x.lower > stop))

    return apply


def _wave(function: Callable[[Reals], Reals], crest: float) -> Callable[[Interval], Interval]:
    """The interval extension of a sine or a cosine, which has a maximum at `crest`."""

    def apply(x: Interval) -> Interval:
        def passes(phase: float) -> Flags:
            """Whether the interval holds `phase`, or a point whole periods away from it."""
            first, last = (np.floor((end - phase) / (2 * np.pi)) for end in (x.lower, x.upper))
            return np.asarray(first != last)

        a, b = function(x.lower), function(x.upper)
        lower = np.where(passes(crest + np.pi), -1, np.minimum(a, b))
        return Interval(lower, np.where(passes(crest), 1, np.maximum(a, b)), x.void)

    return apply


# A function that falls, or that is even, is an increasing one of -x or of ±|x|.
FUNCTIONS: dict[str, Callable[[Interval], Interval]] = {
    **{f.__name__: _rising(f) for f in (np.exp, np.sinh, np.tanh, special.erf, np.floor)},
    "abs": _size,
    "log": _rising(np.log, 0),
    "asinh": _rising(np.arcsinh),
    "atan": _rising(np.arctan),
    "asin": _rising(np.arcsin, -1, 1),
    "atanh": _rising(np.arctanh, -1, 1),
    "erfinv": _rising(special.erfinv, -1, 1),
    "acosh": _rising(np.arccosh, 1),
    "acos": lambda x: _rising(lambda y: np.arccos(-y), -1, 1)(-x),
    "cosh": lambda x: _rising(np.cosh)(_size(x)),
    "H": lambda x: _rising(special.ndtr)(-x),
    "phi": lambda x: _rising(lambda y: np.exp(-y * y / 2) / np.sqrt(2 * np.pi))(-_size(x)),
    "sin": _wave(np.sin, np.pi / 2),
    "cos": _wave(np.cos, 0),
}


def anything(*arguments: Interval) -> Interval:
    """The whole real line, which is the interval of a function that has no extension here."""
    return Interval(np.array(-np.inf), np.array(np.inf))


class Intervals:
    """The arithmetic of intervals, with those methods of `Balls` that need no integral."""

    @staticmethod
    def bits() -> int:
        return DOUBLE_BITS

    @staticmethod
    def number(value: Fraction) -> Interval:
        double = np.array(float(value) if abs(value) < HUGE else HUGE if value > 0 else -HUGE)
        return Interval(double, double)

    @staticmethod
    def constant(name: str) -> Interval:
        return Interval(Floats.constant(name), Floats.constant(name))

    @staticmethod
    def function(name: str) -> Callable[[Interval], Interval]:
        return FUNCTIONS.get(name, anything)

    @staticmethod
    def foreign(kind: type) -> Callable[..., Interval]:
        return anything

    @staticmethod
    def power(exponent: Fraction) -> Callable[[Interval], Interval]:
        """An even power is taken of |x|, so that x² is never negative, as x·x could be. A
        fractional one has no value below 0.
        """
        size, whole = float(abs(exponent)), exponent.denominator == 1
        raised = _rising(lambda x: np.copysign(np.abs(x) ** size, x), -np.inf if whole else 0)

        def apply(x: Interval) -> Interval:
            found = raised(_size(x) if exponent % 2 == 0 else x)
            return found if exponent > 0 else _reciprocal(found)

        return apply

    @staticmethod
    def select(test: Interval, above: Interval, below: Interval) -> Interval:
        """The hull of the arms of a switch that its test allows, and that have a value."""
        may_rise, may_fall = (test.upper > 0) & ~np.asarray(above.void), test.lower <= 0
        may_fall &= ~np.asarray(below.void)
        arms = (may_rise, above), (may_fall, below)
        lower = np.minimum(*(np.where(taken, arm.lower, np.inf) for taken, arm in arms))
        upper = np.maximum(*(np.where(taken, arm.upper, -np.inf) for taken, arm in arms))
        return Interval(lower, upper, test.void | ~(may_rise | may_fall))
