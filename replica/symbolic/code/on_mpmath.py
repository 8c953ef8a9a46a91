"""Integrals and minimizers at mpmath's precision. An exported module holds a copy of this file."""

from collections.abc import Callable, Sequence

import mpmath
from mpmath import mpf

Function = Callable[[mpf], mpf]


def H(x: mpf) -> mpf:
    return mpmath.ncdf(-x)


def phi(x: mpf) -> mpf:
    return mpmath.npdf(x)


def log_H(x: mpf) -> mpf:
    return mpmath.log(H(x))


def log_phi(x: mpf) -> mpf:
    return mpmath.log(phi(x))


def log_sum(a: mpf, b: mpf) -> mpf:
    return mpmath.log(mpmath.exp(a) + mpmath.exp(b))


def cuts_around(offset: mpf, slope: mpf) -> list[mpf]:
    """The values of t between which a function of offset + slope·t is smooth on its own scale."""
    return [(value - offset) / slope for value in (-32, -6, 0, 6, 32)] if abs(slope) > 2 else []


def panel_integral(
    f: Function, lower: mpf, upper: mpf, cuts: Sequence[mpf], method: str = "tanh-sinh"
) -> mpf:
    inside = {cut for cut in (0, *cuts) if min(lower, upper) < cut < max(lower, upper)}
    return mpmath.quad(f, [lower, *sorted(inside, reverse=lower > upper), upper], method=method)


def gaussian_average(f: Function, cuts: Sequence[mpf]) -> mpf:
    """The mean over a standard Gaussian."""
    reach = 4 + mpmath.sqrt(5 * mpmath.mp.dps)
    return panel_integral(lambda t: f(t) * phi(t), -reach, reach, [*cuts, -3, 3], "gauss-legendre")


def convex_argmin(slope: Function) -> mpf:
    """Where the rising slope of a convex function vanishes."""
    reach = mpf(1)
    while slope(-reach) > 0 or slope(reach) < 0:
        reach *= 4
    ends = (-reach, reach)
    return mpmath.findroot(slope, ends, solver="anderson", tol=mpmath.eps * reach, verify=False)
