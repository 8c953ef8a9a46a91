"""Integrals and minimizers on arrays. An exported module holds a copy of this file."""

from collections.abc import Callable, Sequence

import numpy
from numpy.typing import ArrayLike, NDArray
from scipy.special import log_ndtr, ndtr

Array = NDArray[numpy.float64]
Function = Callable[[Array], Array]

NODES, WEIGHTS = numpy.polynomial.legendre.leggauss(16)
LADDER = [0.0, *(side * 2.0**k for side in (-1, 1) for k in range(11))]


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
    outer: Sequence[ArrayLike],
) -> Array:
    """By Gauss–Legendre panels between the cuts. `outer` holds the arrays that f depends on."""
    far = [side * 2.0**k for side in (-1, 1) for k in range(11, 50)] * bool(
        numpy.isinf([numpy.min(lower), numpy.max(upper)]).any()
    )
    lower, upper, *edges = numpy.broadcast_arrays(
        lower, upper, lower, upper, *LADDER, *far, *cuts, *outer
    )
    low, high = (
        numpy.clip(end(lower, upper), -(2.0**50), 2.0**50) for end in (numpy.minimum, numpy.maximum)
    )
    ends = numpy.sort(numpy.clip(edges[: len(edges) - len(outer)], low, high), axis=0)
    half = numpy.diff(ends, axis=0) / 2
    used = half.reshape(len(half), -1).any(axis=1)
    nodes, weights = (rule.reshape(-1, *[1] * half.ndim) for rule in (NODES, WEIGHTS))
    with numpy.errstate(all="ignore"):
        terms = f(ends[:-1][used] + half[used] * (1 + nodes)) * half[used] * weights
    # Far out, a product can be 0·∞ where its true value is negligible.
    lost = numpy.isnan(terms) & ((half[used] == 0) | (abs(ends[:-1][used]) > 500))
    return numpy.where(lost, 0, terms).sum(axis=(0, 1)) * numpy.sign(upper - lower)


def gaussian_average(f: Function, cuts: Sequence[ArrayLike], outer: Sequence[ArrayLike]) -> Array:
    """The mean over a standard Gaussian, out to 14 standard deviations."""
    return panel_integral(lambda t: f(t) * phi(t), -14, 14, [*cuts, -10, -6, 6, 10], outer)


def convex_argmin(slope: Function) -> Array:
    """Where the rising slope of a convex function vanishes, by bisection."""
    low, high = numpy.array(-40.0), numpy.array(40.0)
    with numpy.errstate(all="ignore"):
        for _ in range(60):
            middle = (low + high) / 2
            rises = numpy.nan_to_num(slope(numpy.sinh(middle)), nan=numpy.sign(middle)) > 0
            low, high = numpy.where(rises, low, middle), numpy.where(rises, middle, high)
    return numpy.sinh((low + high) / 2)
