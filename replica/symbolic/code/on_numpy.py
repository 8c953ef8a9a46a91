"""Integrals and minimizers on arrays. An exported module holds a copy of this file.

An integral is a sum over Gauss–Legendre panels, which start at the kinks and steep places that the
formula shows. A panel is halved until the last Legendre coefficients of the integrand on it are
negligible. An integral that does not settle in this way raises RuntimeError.
"""

from collections.abc import Callable, Sequence
from contextvars import ContextVar

import numpy
from numpy.polynomial import legendre
from numpy.typing import ArrayLike, NDArray
from scipy.special import log_ndtr, ndtr

Array = NDArray[numpy.float64]
Function = Callable[[Array], Array]
Arguments = Callable[[Array], Sequence[Array]]
"""The nonlinear arguments of the functions in an integrand, which may hide a narrow peak."""

NODES, WEIGHTS = legendre.leggauss(16)
LAST_COEFFICIENTS = (legendre.legvander(NODES, 15)[:, -2:] * WEIGHTS[:, None] * [14.5, 15.5]).T
LADDER = [0.0, *(side * 2.0**k for side in (-1, 1) for k in range(11))]
FAR_LADDER = [side * 2.0**k for side in (-1, 1) for k in range(12, 161, 4)]

# The error allowed on a panel, as a share of the integral of |f|. On a smooth integrand the true
# error is about its square.
TOLERANCE = 1e-9
# Below this, doubles have lost their digits to underflow.
UNDERFLOW = 1e-290
# An argument that moves by more between two nodes may pass through a whole peak or step.
LARGEST_JUMP = 8.0
# Enough to follow an inverse square root into its end.
MOST_HALVINGS = 120
# Of the integrand, in one round of halving: this bounds the memory.
MOST_VALUES = 2e7
# In standard deviations: the usual reach of a Gaussian average, and where its density underflows.
REACHES = (14.0, 37.0)

IS_INNER = ContextVar("is_inner", default=False)


def H(x: Array) -> Array:
    return ndtr(-x)


def log_H(x: Array) -> Array:
    return log_ndtr(-x)


def log_phi(x: Array) -> Array:
    return -x * x / 2 - numpy.log(2 * numpy.pi) / 2


def phi(x: Array) -> Array:
    return numpy.exp(log_phi(x))


def cuts_around(offset: Array, slope: Array) -> list[Array]:
    """The values of t between which a function of offset + slope·t is smooth on its own scale."""
    with numpy.errstate(all="ignore"):
        return [numpy.nan_to_num(numpy.divide(value - offset, slope)) for value in LADDER]


def panel_integral(
    f: Function,
    lower: ArrayLike,
    upper: ArrayLike,
    cuts: Sequence[ArrayLike],
    arguments: Arguments | None,
    outer: Sequence[ArrayLike],
) -> Array:
    """The integral of f, split at the cuts. `outer` holds the arrays that f depends on."""
    is_endless = bool(numpy.isinf(lower).any() or numpy.isinf(upper).any())
    low, high = (
        numpy.clip(end(lower, upper), -FAR_LADDER[-1], FAR_LADDER[-1])
        for end in (numpy.minimum, numpy.maximum)
    )
    ends = panel_ends(low, high, [*cuts, *FAR_LADDER * is_endless], outer)
    value, has_tail = refined(f, ends, arguments, LADDER[-1] / 2 if is_endless else numpy.inf)
    return checked(numpy.where(has_tail, numpy.nan, value)) * numpy.sign(
        numpy.subtract(upper, lower)
    )


def gaussian_average(
    f: Function, cuts: Sequence[ArrayLike], arguments: Arguments | None, outer: Sequence[ArrayLike]
) -> Array:
    """The mean of f over a standard Gaussian."""
    for reach in REACHES:
        ends = panel_ends(-reach, reach, [*cuts, -10, -6, 6, 10], outer)
        value, has_tail = refined(lambda t: f(t) * phi(t), ends, arguments, 10)
        if not has_tail.any() and value.any():
            break
    return checked(numpy.where(has_tail, numpy.nan, value))


def checked(value: Array) -> Array:
    """An inner integral may be NaN where the outer one gives it no weight. No other may."""
    if not IS_INNER.get() and not numpy.isfinite(value).all():
        raise RuntimeError(
            "An average does not converge in doubles: it diverges, is undefined or is too "
            "singular at these values. Try the module for mpmath."
        )
    return value


def panel_ends(
    low: ArrayLike, high: ArrayLike, cuts: Sequence[ArrayLike], outer: Sequence[ArrayLike]
) -> Array:
    """The ends of the first panels, in order along a new first axis."""
    edges = numpy.broadcast_arrays(low, high, *LADDER, *cuts, *outer)
    return numpy.sort(numpy.clip(edges[: len(edges) - len(outer)], low, high), axis=0)


def refined(
    f: Function, ends: Array, arguments: Arguments | None, far: float
) -> tuple[Array, NDArray[numpy.bool_]]:
    """The integral, or NaN if it does not settle; and whether f still matters at its far ends.

    Beyond `far`, a value that is not finite is taken for 0·∞ in a tail that has died already.
    """
    start, half = ends[:-1], numpy.diff(ends, axis=0) / 2
    value = size = numpy.zeros(ends.shape[1:])
    nodes, chosen = NODES.reshape(-1, *[1] * half.ndim), for_any_member(half > 0)
    token = IS_INNER.set(True)
    try:
        with numpy.errstate(all="ignore"):
            for halvings in range(MOST_HALVINGS + 1):
                start, half = start[chosen], half[chosen]
                t = start + half * (1 + nodes)
                heights = f(t) + numpy.zeros_like(t)
                if not halvings:
                    tail = outermost_mass(t, heights, far)
                lost = ~numpy.isfinite(heights) & ((half == 0) | (abs(t) > far))
                terms = numpy.where(lost, 0, heights) * half
                sums, sizes = (numpy.tensordot(WEIGHTS, x, 1) for x in (terms, abs(terms)))
                allowed = TOLERANCE * (size + sizes.sum(axis=0)) + UNDERFLOW
                is_rough = abs(numpy.tensordot(LAST_COEFFICIENTS, terms, 1)).sum(axis=0) > allowed
                # A singular argument jumps however narrow the panel is.
                if arguments and halvings < MOST_HALVINGS // 2:
                    is_rough |= may_hide_peak(arguments(t), t.shape) & (half > 1e-15 * abs(start))
                again = for_any_member(is_rough)
                if halvings == MOST_HALVINGS or 2 * t[:, again].size > MOST_VALUES:
                    sums, again = numpy.where(is_rough, numpy.nan, sums), numpy.zeros_like(again)
                value, size = value + sums[~again].sum(axis=0), size + sizes[~again].sum(axis=0)
                if not again.any():
                    break
                start, half = numpy.r_[start, start + half], numpy.r_[half, half] / 2
                chosen = numpy.r_[again, again]
    finally:
        IS_INNER.reset(token)
    return value, tail > TOLERANCE * size + UNDERFLOW


def for_any_member(flags: NDArray[numpy.bool_]) -> NDArray[numpy.bool_]:
    """For each panel, whether it is flagged at any of the outer values."""
    return numpy.asarray(flags.any(axis=tuple(range(1, flags.ndim))))


def outermost_mass(t: Array, heights: Array, far: float) -> Array:
    """|t·f| at the last finite value on each side that lies beyond `far`, summed."""
    t, heights = (x.reshape(t.shape[0] * t.shape[1], *t.shape[2:]) for x in (t, heights))
    total = numpy.zeros(t.shape[1:])
    for side in (-1, 1) if len(t) else ():
        last = numpy.where(numpy.isfinite(heights), side * t, -numpy.inf).argmax(axis=0)
        mass = numpy.take_along_axis(abs(t * heights), numpy.expand_dims(last, 0), axis=0)[0]
        total += numpy.where((side * t).max(axis=0) > far, mass, 0)
    return total


def may_hide_peak(values: Sequence[Array], shape: tuple[int, ...]) -> NDArray[numpy.bool_]:
    """For each panel, whether an argument takes a leap between two nodes that could reach zero."""
    found = numpy.zeros(shape[1:], dtype=bool)
    for u in (numpy.broadcast_to(value, shape) for value in values):
        nearest = numpy.minimum(abs(u[1:]), abs(u[:-1]))
        jumps = abs(numpy.diff(u, axis=0))
        found |= ((jumps > numpy.maximum(nearest, LARGEST_JUMP)) & (jumps < numpy.inf)).any(axis=0)
    return found


def convex_argmin(slope: Function) -> Array:
    """Where the rising slope of a convex function vanishes, by bisection."""
    low, high = numpy.array(-40.0), numpy.array(40.0)
    with numpy.errstate(all="ignore"):
        for _ in range(60):
            middle = (low + high) / 2
            rises = numpy.nan_to_num(slope(numpy.sinh(middle)), nan=numpy.sign(middle)) > 0
            low, high = numpy.where(rises, low, middle), numpy.where(rises, middle, high)
    return numpy.sinh((low + high) / 2)
