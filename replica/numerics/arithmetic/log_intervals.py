"""Interval arithmetic on logarithms, which also bounds how far a value is from being smooth.

It serves to verify quadrature grids. For each cell of the variable, a `LogInterval` holds bounds on
a value (Moore 1966), some samples of it, and its *roughness*: a bound on its distance from a
function that changes only on the scale of the cell, and that the samples therefore show in full.

Smoothness is passed up a graph by induction: a function of a smooth argument is smooth if the
argument's range is *resolved*, that is, short beside the distance over which the function turns.
Whatever is not known to be smooth is bounded instead. Steep values such as exp(10⁶·t) are smooth in
their logarithm, so that is followed too. The samples of a smooth value narrow its bounds, which
counters the dependency problem of interval arithmetic.

Numbers are held as a sign and the logarithm of their size. That cannot overflow, and keeps what a
value such as cosh(10⁻²⁰) or tanh(100) differs from 1 by.
"""

from collections.abc import Callable
from fractions import Fraction
from functools import cached_property

import numpy as np
from scipy import special

from replica.numerics.arithmetic.arrays import Flags, Indices, Reals
from replica.numerics.arithmetic.limits import FEW_ROUNDINGS, HUGE

# The evenly spaced samples in a cell, both ends included.
SAMPLES = 9
# Stands for any logarithm that is larger still.
SATURATED = HUGE
# A logarithm above this may be a saturated one that a power has scaled down.
_NEARLY_SATURATED = SATURATED / 1e3
# Over such a range of its argument, or such a ratio far from zero, no function here turns abruptly.
_RESOLVED_WIDTH, _RESOLVED_RATIO = 3.5, np.log(4.2)
# That ratio as a width over the distance from zero, and the widest range that is ever resolved.
_RESOLVED_MULTIPLE, _WIDEST = 3.2, 60.0
# Beyond this, doubles are too coarse to say that a range is narrow.
_FARTHEST_RESOLVED = 1e14
# A value with a smooth logarithm is smooth itself if that logarithm ranges over less than this.
_RESOLVED_LOGARITHM = 8.0
# A whole power of a smooth value is smooth up to this exponent.
_RESOLVED_POWER = 8
# At this many e-folds, a function is replaced by its leading term.
_ASYMPTOTIC = 30
# Below this logarithm, a number added to 1 is lost in a double.
_LOG_OF_EPSILON = -36
# A sum of huge logarithms that is within this of their rounding is taken to have cancelled.
_CANCELLED_LOG = 200
# Samples that differ by less than this share are not used to narrow the bounds.
_LEAST_SPREAD = 1e-9


Signed = tuple[Reals, Reals]
"""Signs, which are NaN outside a function's domain, and the logarithms of the sizes."""


_PARTS = ("sign", "log", "rough", "rough_log")
_SWAPPED = np.array([-1, *range(1, SAMPLES + 1), 0])


class LogInterval:
    """The bounds, the samples and the roughness of one value on each of an array of cells.

    `sign` and `log` have a column for each cell. Their rows are a lower bound, the samples, and an
    upper bound.
    """

    def __init__(self, sign: Reals, log: Reals, rough: Reals, rough_log: Reals) -> None:
        self.sign, self.log = sign, log
        self.rough = rough
        """The logarithm of a bound on the value's distance from a smooth function."""
        self.rough_log = rough_log
        """The logarithm of a bound on the distance of ln|value| from a smooth function."""
        self.log_log: Reals | float = -np.inf
        """Where `log` is saturated, the logarithm of its true size."""

    @cached_property
    def definite(self) -> Flags:
        """Whether the value keeps one sign, and stays away from zero."""
        return self.sign[0] * self.sign[-1] > 0

    @cached_property
    def top(self) -> Reals:
        """The logarithm of the upper bound on the value's size."""
        return np.maximum(self.log[0], self.log[-1])

    @cached_property
    def bottom(self) -> Reals:
        """The logarithm of the lower bound on the value's size."""
        return np.where(self.definite, np.minimum(self.log[0], self.log[-1]), -np.inf)

    @cached_property
    def values(self) -> Reals:
        """The bounds and the samples as plain doubles, which stop at `SATURATED`."""
        return self.sign * np.exp(np.minimum(self.log, np.log(SATURATED)))

    @cached_property
    def is_resolved(self) -> Flags:
        """Whether the range is short enough for any of the functions here to be smooth on it."""
        return _is_resolved(self.values[0], self.values[-1])


def smooth(sign: Reals, log: Reals) -> LogInterval:
    """The interval of a smooth value, such as the variable, whose first and last rows bound it."""
    none = np.full(log.shape[1], -np.inf)
    return _tightened(sign, log, none, -none)


def constant(sign: Reals, log: Reals) -> LogInterval:
    """The interval of a value that does not depend on the variable."""
    rows, none = (SAMPLES + 2, len(log)), np.full(len(log), -np.inf)
    return LogInterval(
        np.broadcast_to(sign, rows), np.broadcast_to(log, rows), none, np.where(sign, none, np.inf)
    )


def sampled(sign: Reals, log: Reals) -> LogInterval:
    """The interval of an opaque function, which is taken to be as its samples show it."""
    edge = np.ones((1, log.shape[1]))
    none, even = -np.inf * edge[0], np.abs(sign.sum(axis=0)) == SAMPLES
    sign, log = np.vstack([-edge, sign, edge]), np.vstack([np.inf * edge, log, np.inf * edge])
    return _tightened(sign, log, none, np.where(even, none, np.inf), tighten=True)


def signed(x: Reals) -> Signed:
    """Doubles as their signs and the logarithms of their sizes."""
    return np.sign(x), np.log(np.abs(x))


def negative(x: LogInterval) -> LogInterval:
    """The interval of -x."""
    return _with_log_log(LogInterval(-x.sign[_SWAPPED], x.log[_SWAPPED], x.rough, x.rough_log), x)


def size(x: LogInterval) -> LogInterval:
    """The interval of |x|. It ignores the kink, since it serves for bounds on errors."""
    sign, log = np.abs(x.sign), x.log.copy()
    sign[0], sign[-1], log[0], log[-1] = x.definite, x.top > -np.inf, x.bottom, x.top
    return _with_log_log(LogInterval(sign, log, x.rough, x.rough_log), x)


def add(a: LogInterval, b: LogInterval, linear: bool = False) -> LogInterval:
    """The interval of a + b.

    A sum that is `linear` in the variable is bounded by its end samples, and is made to vanish at a
    sample if it does so to rounding.
    """
    sign, log = _sum((a.sign, a.log), (b.sign, b.log))
    if linear:
        larger = np.maximum(a.log, b.log)
        lost = log < larger + np.log(4 * FEW_ROUNDINGS * (1 + np.abs(larger)))
        sign[lost], log[lost] = 0, -np.inf
        # Its ends bound it, however much the terms' slopes cancel.
        falls, known = _below((sign[-2], log[-2]), (sign[1], log[1])), np.isfinite(larger[1:-1])
        for part in (sign, log):
            ends = np.where(falls, part[[-2, 1]], part[[1, -2]])
            part[[0, -1]] = np.where(known.all(axis=0), ends, part[[0, -1]])
        return smooth(sign, log)
    # ln|a + b| is ln|a| plus a function of ln|b/a| that turns, or is singular, where that is zero.
    both = np.logaddexp(a.rough_log, b.rough_log)
    lower, upper = _hull(a.log[1:-1] - b.log[1:-1], np.exp(both))
    lead, alike = np.maximum(np.maximum(lower, -upper), 0), a.sign[0] == b.sign[0]
    is_resolved = _is_resolved(lower, upper) & (alike | (upper - lower < 3 * lead))
    # At a crossover, the logarithm strays from either term's by the other's excess.
    stray = np.log1p(np.maximum(np.minimum(-lower, upper), 0)) - lead
    rough_log = np.logaddexp(both, np.where(is_resolved, -np.inf, stray))
    rough_log -= np.where(alike, 0, np.log(-np.expm1(-lead)))
    for large, small in ((a, b), (b, a)):
        share = small.top - large.bottom
        beside = np.logaddexp(large.rough_log, share + 1)
        rough_log = np.fmin(rough_log, np.where(share < -1, beside, np.inf))
    rough = np.logaddexp(a.rough, b.rough)
    return _with_log_log(_tightened(sign, log, rough, rough_log, tighten=True), a, b)


def multiply(
    a: LogInterval, b: LogInterval, tighten: bool = True, noisy: bool = False
) -> LogInterval:
    """The interval of a·b.

    `tighten` narrows the bounds by the samples, which helps only if both factors vary. A product
    that is all rounding is marked as unknown, unless the caller allows for that by `noisy`.
    """
    sign, log = a.sign * b.sign, a.log + b.log
    log[sign == 0] = -np.inf
    (a_up, a_down), (b_up, b_down) = _extents(a), _extents(b)
    up, down = np.fmax(a_up + b_up, a_down + b_down), np.fmax(a_up + b_down, a_down + b_up)
    least = a.bottom + b.bottom
    for row, side, reach in ((0, -1, down), (-1, 1, up)):
        reaches = reach > -np.inf
        log[row] = np.where(reaches, reach, np.fmax(least, -np.inf))
        sign[row] = np.where(reaches, side, -side * (least > -np.inf))
    rough = np.logaddexp(np.fmax(a.rough + b.top, -np.inf), np.fmax(b.rough + a.top, -np.inf))
    rough_log = np.logaddexp(a.rough_log, b.rough_log)
    if tighten and not noisy and (lost := _is_lost(a, b, log[1:-1])).any():
        sign[:, lost], log[:, lost] = 1, np.nan
    return _with_log_log(_tightened(sign, log, rough, rough_log, tighten), a, b)


def scaled(x: LogInterval, factor: LogInterval) -> LogInterval:
    """The interval of x times a `factor` that does not depend on the variable."""
    sign, log = factor.sign[0], factor.log[0]
    if not np.isfinite(log + sign).all() or x.log.shape[1] < len(log):
        return multiply(x, factor, tighten=False)
    if (sign < 0).any():
        x = negative(x) if (sign < 0).all() else either(sign < 0, negative(x), x)
    return _with_log_log(LogInterval(x.sign, x.log + log, x.rough + log, x.rough_log), x)


def _is_lost(a: LogInterval, b: LogInterval, samples: Reals) -> Flags:
    """The cells in which the huge logarithms of two factors cancel, and leave only rounding."""
    sizes = np.abs(np.stack(np.broadcast_arrays(a.top, b.top)))
    largest = np.where((sizes < SATURATED).all(axis=0) & (a.top * b.top < 0), sizes.max(axis=0), 0)
    noise = FEW_ROUNDINGS * largest * (4 + np.log1p(largest))
    cancelled = (np.abs(samples) < noise + _CANCELLED_LOG) | (samples == -np.inf)
    return (noise > 1) & (sizes.min(axis=0) > noise) & (cancelled.sum(axis=0) > SAMPLES // 2)


def power(x: LogInterval, exponent: Fraction) -> LogInterval:
    """The interval of x raised to a rational power."""
    p = float(exponent)
    if exponent.denominator > 1:
        x = _within_domain(x)
    elif exponent % 2 == 0:
        x = size(x)
    sign, log = x.sign.copy(), x.log * p
    if p < 0:
        lower, upper = x.sign[0], x.sign[-1]
        sign, log = np.where(sign == 0, 1, sign)[_SWAPPED], log[_SWAPPED]
        for row, side, pole in ((0, -1, (lower < 0) & (upper >= 0)), (-1, 1, ~x.definite)):
            sign[row, pole], log[row, pole] = side, np.inf
    whole = exponent.denominator == 1 and 0 < p <= _RESOLVED_POWER
    rough = x.rough + (p - 1) * x.top + np.log(p) if whole else np.full_like(x.rough, np.inf)
    return _with_log_log(_tightened(sign, log, rough, x.rough_log + np.log(abs(p))), x)


def select(
    test: LogInterval, above: LogInterval, below: LogInterval, equal_arms: bool = False
) -> LogInterval:
    """The interval of a switch, which is rough on each cell where its test may change sign.

    With `equal_arms`, which are two forms of one function, it is no rougher than those.
    """
    upper, lower = (test.sign[0] >= 0) & (test.sign[-1] > 0), test.sign[-1] <= 0
    shape = np.broadcast_shapes(test.log.shape, above.log.shape, below.log.shape)
    chosen = np.broadcast_to(upper | ((test.sign > 0) & ~lower), shape).copy()
    chosen[0] = upper | (~lower & _is_less(above, below, 0))
    chosen[-1] = upper | (~lower & _is_less(below, above, -1))
    sign, log = np.where(chosen, above.sign, below.sign), np.where(chosen, above.log, below.log)
    sign[1:-1] += 0 * test.sign[1:-1]
    rough, rough_log = (
        np.where(upper, a, np.where(lower, b, np.maximum(a, b) if equal_arms else np.inf))
        for a, b in ((above.rough, below.rough), (above.rough_log, below.rough_log))
    )
    return _with_log_log(_tightened(sign, log, rough, rough_log), above, below)


def either(chosen: Flags, first: LogInterval, second: LogInterval) -> LogInterval:
    """The interval that is `first` on the chosen cells, and `second` on the rest."""
    found = LogInterval(*(np.where(chosen, getattr(first, p), getattr(second, p)) for p in _PARTS))
    return _with_log_log(found, first, second)


def on_cells(x: LogInterval, cells: Indices) -> LogInterval:
    """The interval on some of its cells. One that is the same on all is returned as it is."""
    if x.log.shape[1] == 1:
        return x
    found = LogInterval(*(getattr(x, part)[..., cells] for part in _PARTS))
    if isinstance(x.log_log, np.ndarray):
        found.log_log = np.broadcast_to(x.log_log, x.log.shape)[:, cells]
    return found


def replaced(x: LogInterval, cells: Indices, new: LogInterval) -> LogInterval:
    """The interval x, with `new` in its place on these cells."""
    found = LogInterval(*(getattr(x, part).copy() for part in _PARTS))
    for part in _PARTS:
        getattr(found, part)[..., cells] = getattr(new, part)
    if isinstance(x.log_log, np.ndarray) or isinstance(new.log_log, np.ndarray):
        found.log_log = np.broadcast_to(x.log_log, x.log.shape).copy()
        found.log_log[:, cells] = np.fmax(found.log_log[:, cells], new.log_log)
    return found


def _exp(x: LogInterval) -> LogInterval:
    return _exponential(x, x.values, x.rough, x.log)


def _phi(x: LogInterval) -> LogInterval:
    return scaled(_exp(scaled(power(x, Fraction(2)), MINUS_HALF)), _PEAK)


def _cosh(x: LogInterval) -> LogInterval:
    y = size(x)
    near = np.log1p(2 * np.sinh(y.values / 2) ** 2)
    rough_log = np.logaddexp(x.rough, _turn(x))
    return _exponential(
        x, np.where(y.values < _ASYMPTOTIC, near, y.values - np.log(2)), rough_log, y.log
    )


def _tail(x: LogInterval) -> LogInterval:
    """The interval of the Gaussian tail H(x)."""
    y = negative(x)
    # Where it falls, ln H is -x²/2, which is smooth on every scale, less about ln(1 + x).
    falls, ratio = x.sign[0] > 0, x.top - x.bottom
    turn = np.where(falls, np.log(1 + np.maximum(x.top, 0) - np.maximum(x.bottom, 0)), np.inf)
    turn[x.is_resolved | (falls & (ratio < _RESOLVED_RATIO))] = -np.inf
    rough_log = np.logaddexp(x.rough + np.maximum(x.top, 0) + 1, turn)
    return _exponential(x, special.log_ndtr(y.values), rough_log, 2 * y.log)


def inverse_mills_ratio(x: LogInterval) -> LogInterval:
    """The interval of φ(x)/H(x), which is modest even where the logarithms of both are huge."""
    above = np.log(2 / np.pi) / 2 - np.log(special.erfcx(np.abs(x.values) / np.sqrt(2)))
    below = -(x.values**2) / 2 - np.log(2 * np.pi) / 2 - special.log_ndtr(np.abs(x.values))
    log = np.where(x.sign > 0, np.where(x.log > _ASYMPTOTIC, x.log, above), below)
    even = x.definite & (x.top - x.bottom < _RESOLVED_RATIO)
    turn = np.where(x.is_resolved | even, -np.inf, np.inf)
    return _exponential(x, log, np.logaddexp(x.rough + np.maximum(x.top, 0) + 1, turn), 2 * x.log)


def _exponential(x: LogInterval, log: Reals, rough_log: Reals, log_log: Reals) -> LogInterval:
    """The interval of a positive function of x, from its logarithm and that one's roughness."""
    log, unbounded = np.clip(log, -SATURATED, SATURATED), x.top == np.inf
    log[-1] = np.where(unbounded & (log[-1] == SATURATED), np.inf, log[-1])
    interval = _tightened(1 + 0 * x.sign, log, np.full_like(rough_log, np.inf), rough_log)
    interval.log_log = log_log
    return interval


def _log(x: LogInterval) -> LogInterval:
    inside = _within_domain(x)
    sign, log = signed(inside.log)
    saturated = (np.abs(inside.log) >= _NEARLY_SATURATED) & np.isfinite(inside.log)
    if saturated.any():
        log_log = np.broadcast_to(x.log_log, log.shape).copy()
        log_log[[0, -1]] = np.where(inside.log[[0, -1]] * [[-1], [1]] > 0, log_log.max(axis=0), 0)
        log = np.where(saturated, np.fmax(log, log_log), log)
    return _tightened(sign + 0 * inside.sign, log, x.rough_log, np.full_like(x.rough, np.inf))


def log_near_one(whole: LogInterval, excess: LogInterval) -> LogInterval:
    """The interval of ln(`whole`), where `whole` = 1 + `excess`, however small the excess is."""
    usual, tiny = _log(whole), excess.top < _LOG_OF_EPSILON
    # Sample by sample too: zeros in their place would pass for terms that have cancelled.
    faint = np.broadcast_to(tiny, usual.log.shape).copy()
    faint[1:-1] |= excess.log[1:-1] < _LOG_OF_EPSILON
    choices = {"sign": faint, "log": faint, "rough": tiny, "rough_log": tiny}
    return LogInterval(
        *(np.where(c, getattr(excess, n), getattr(usual, n)) for n, c in choices.items())
    )


def _odd(
    log_of: Callable[[Reals], Reals], slope: float = 1.0
) -> Callable[[LogInterval], LogInterval]:
    """The interval extension of an odd, increasing function that turns only near zero.

    `log_of` gives ln f(x) for x > 0, and `slope` is f′(0).
    """

    def apply(x: LogInterval) -> LogInterval:
        log = np.where(x.log < -_ASYMPTOTIC, x.log + np.log(slope), log_of(np.abs(x.values)))
        steepest = np.maximum(np.maximum(log[0], log[-1]), 0) + 1
        rough = np.where(x.is_resolved, x.rough + steepest, np.inf)
        small = np.where(x.top < 0, np.logaddexp(x.rough_log, 2 * x.top), np.inf)
        large = np.where(x.bottom > 0, np.logaddexp(x.rough + 1, _turn(x)), np.inf)
        return _tightened(x.sign.copy(), log, rough, np.fmin(small, large))

    return apply


def _asinh(x: LogInterval) -> LogInterval:
    root = power(add(power(x, Fraction(2)), _ONE), Fraction(1, 2))
    return select(x, _log(add(root, x)), negative(_log(add(root, negative(x)))))


def _atan(x: LogInterval) -> LogInterval:
    sign, log = signed(np.arctan(x.values))
    rough = np.fmin(np.where(x.is_resolved, x.rough, np.inf), _far_ratio(x))
    return _tightened(sign, log, rough, np.full_like(rough, np.inf))


def _wave(function: Callable[[Reals], Reals]) -> Callable[[LogInterval], LogInterval]:
    """The interval extension of the sine or the cosine."""

    def apply(x: LogInterval) -> LogInterval:
        values = function(x.values)
        # The slope is at most 1, which bounds the function even where its samples are one double.
        reach = x.values[-1] - x.values[0] + FEW_ROUNDINGS * (1 + np.abs(x.values[1]))
        values[0], values[-1] = np.fmax(values[1] - reach, -1), np.fmin(values[1] + reach, 1)
        rough = np.where(x.values[-1] - x.values[0] < _RESOLVED_WIDTH, x.rough, np.inf)
        rough[x.top > _ASYMPTOTIC] = np.inf
        return _tightened(*signed(values), rough, np.full_like(rough, np.inf), tighten=True)

    return apply


def _log_tanh(x: Reals) -> Reals:
    return np.where(x < 1, np.log(np.tanh(x)), np.log1p(-2 * special.expit(-2 * x)))


FUNCTIONS: dict[str, Callable[[LogInterval], LogInterval]] = {
    "exp": _exp,
    "log": _log,
    "phi": _phi,
    "H": _tail,
    "cosh": _cosh,
    "abs": size,
    "sinh": _odd(lambda x: x + np.log(-np.expm1(-2 * x) / 2)),
    "tanh": _odd(_log_tanh),
    "erf": _odd(
        lambda x: np.where(x < 1, np.log(special.erf(x)), np.log1p(-special.erfc(x))),
        2 / np.sqrt(np.pi),
    ),
    "asinh": _asinh,
    "atan": _atan,
    "sin": _wave(np.sin),
    "cos": _wave(np.cos),
    "tan": lambda x: multiply(FUNCTIONS["sin"](x), power(FUNCTIONS["cos"](x), Fraction(-1))),
}


def _is_resolved(lower: Reals, upper: Reals) -> Flags:
    """Whether a function that turns only near zero is smooth from `lower` to `upper`."""
    nearest = np.maximum(np.maximum(lower, -upper), 0)
    return (upper - lower < np.clip(_RESOLVED_MULTIPLE * nearest, _RESOLVED_WIDTH, _WIDEST)) & (
        nearest < _FARTHEST_RESOLVED
    )


def _turn(x: LogInterval) -> Reals:
    """The roughness of a term that falls at least as exp(-|x|) away from zero."""
    return np.where(x.is_resolved, -np.inf, np.where(x.definite, 1 - np.exp(x.bottom), np.inf))


def _far_ratio(x: LogInterval) -> Reals:
    """The roughness of a term that falls as 1/x."""
    return np.where(
        x.top - x.bottom < _RESOLVED_RATIO, x.rough_log - np.maximum(x.bottom, 0), np.inf
    )


def _within_domain(x: LogInterval) -> LogInterval:
    """`x` as the argument of a root or a logarithm: negative samples are NaN, and bounds 0."""
    sign, log = np.where(x.sign < 0, np.nan, x.sign), x.log.copy()
    for row in (0, -1):
        outside = x.sign[row] < 0
        sign[row, outside], log[row, outside] = 0, -np.inf
    return _with_log_log(LogInterval(sign, log, x.rough, x.rough_log), x)


def _with_log_log(interval: LogInterval, *parents: LogInterval) -> LogInterval:
    """`interval`, with the largest `log_log` of the intervals from which it was computed."""
    for parent in parents:
        if isinstance(parent.log_log, np.ndarray):
            interval.log_log = np.fmax(interval.log_log, parent.log_log)
    return interval


def _extents(x: LogInterval) -> tuple[Reals, Reals]:
    """The logarithms of how far x may lie above zero, and below."""
    return np.where(x.sign[-1] > 0, x.log[-1], -np.inf), np.where(x.sign[0] < 0, x.log[0], -np.inf)


def _is_less(a: LogInterval, b: LogInterval, row: int) -> Flags:
    """Whether one row of `a` is less than that row of `b`."""
    return _below((a.sign[row], a.log[row]), (b.sign[row], b.log[row]))


def _below(a: Signed, b: Signed) -> Flags:
    """Whether a < b, for numbers held as signs and logarithms."""
    return (a[0] < b[0]) | ((a[0] == b[0]) & (a[0] * (a[1] - b[1]) < 0))


def _sum(a: Signed, b: Signed) -> Signed:
    """The sum of two numbers held as signs and logarithms."""
    gap = np.fmin(-np.abs(a[1] - b[1]), 0)
    share, opposite = np.exp(gap), a[0] * b[0] < 0
    change = np.log1p(np.where(opposite, -share, share))
    if (close := opposite & (gap > -0.5)).any():
        change[close] = np.log(-np.expm1(gap[close]))
    log = np.maximum(a[1], b[1]) + change
    return np.where(a[1] >= b[1], a[0], b[0]) * (log != -np.inf) + 0 * (a[0] + b[0]), log


def _hull(samples: Reals, rough: Reals) -> tuple[Reals, Reals]:
    """The range of a function that is smooth but for `rough`, from its samples.

    It can pass beyond them only where their differences show that it may turn.
    """
    steps = samples[1:] - samples[:-1]
    bend = np.abs(steps[1:] - steps[:-1]).max(axis=0)
    margin = np.maximum(bend - np.abs(steps).min(axis=0), 0) / 2 + 4 * rough
    return samples.min(axis=0) - margin, samples.max(axis=0) + margin


def _narrow(sign: Reals, log: Reals, lower: Signed, upper: Signed, sound: Flags) -> None:
    """Replaces the bounds in place by `lower` and `upper`, where those are `sound` and tighter."""
    for row, bound, better in (
        (0, lower, _below((sign[0], log[0]), lower)),
        (-1, upper, _below(upper, (sign[-1], log[-1]))),
    ):
        better &= sound
        np.copyto(sign[row], bound[0], where=better)
        np.copyto(log[row], bound[1], where=better)


def _tightened(
    sign: Reals, log: Reals, rough: Reals, rough_log: Reals, tighten: bool = False
) -> LogInterval:
    """An interval whose two measures of roughness are each reduced to what the rest implies.

    With `tighten`, its bounds are also narrowed to what its samples and its smoothness allow.
    Interval arithmetic alone forgets that the x in φ(x)/H(x) is one x.
    """
    if (lost := np.isnan(sign[0] + sign[-1]) | np.isnan(log[0]) | np.isnan(log[-1])).any():
        sign[0, lost], sign[-1, lost], log[0, lost], log[-1, lost] = -1, 1, np.inf, np.inf
    rough, rough_log = np.fmin(rough, np.inf), np.fmin(rough_log, np.inf)
    if tighten:
        side, (least, most) = sign[1], _hull(log[1:-1], np.exp(rough_log))
        sound = (np.abs(sign[1:-1].sum(axis=0)) == SAMPLES) & (most - least < np.inf)
        ends = np.where(side > 0, least, most), np.where(side > 0, most, least)
        _narrow(sign, log, (side, ends[0]), (side, ends[1]), sound)
        scale = log[1:-1].max(axis=0)
        least, most = _hull(sign[1:-1] * np.exp(log[1:-1] - scale), np.exp(rough - scale))
        # A value close to 1 is known better than its samples can say here.
        sound = (most - least < np.inf) & (most - least > _LEAST_SPREAD)
        lower, upper = ((s, size + scale) for s, size in map(signed, (least, most)))
        _narrow(sign, log, lower, upper, sound)
    interval = LogInterval(sign, log, rough, rough_log)
    top, spread = interval.top, np.fmin(interval.top - interval.bottom, np.inf)
    width = top + np.log(np.where(interval.definite, -np.expm1(-spread), 2))
    from_log = np.where(
        (spread < _RESOLVED_LOGARITHM) & (rough_log < 0), rough_log + top + 1, np.inf
    )
    from_value = np.where(spread < _RESOLVED_RATIO, rough - interval.bottom, np.inf)
    interval.rough = np.fmin(np.fmin(rough, width), from_log)
    interval.rough_log = np.where(
        interval.definite, np.fmin(np.fmin(rough_log, np.log(spread)), from_value), np.inf
    )
    return interval


_ONE, MINUS_HALF, _PEAK = (
    constant(*signed(np.array([value]))) for value in (1.0, -0.5, (2 * np.pi) ** -0.5)
)
