"""Maxima of plain functions, by a dense scan and Newton's method in mpmath."""

from itertools import product

import mpmath
import numpy as np
import sympy as sp
from scipy.optimize import brentq

from campaign.grammar.balls import Unsettled
from campaign.searches.plants import UNKNOWNS, State, a, x

mp = mpmath.MPContext()
mp.dps = 70
NOISE = mp.mpf(10) ** -40
FUNCTIONS = {
    name: getattr(mp, name) for name in ("mpf", "exp", "log", "sqrt", "cosh", "sinh", "tanh")
}
# A plain theory has its states within this reach, and no feature near the spacing of the scan.
REACH, SAMPLES = 40, 80_000


def number(value):
    if isinstance(value, sp.Basic):
        return mp.mpf(str(value.evalf(mp.dps)).replace("oo", "inf"))
    return mp.mpf(value)


def function(symbols, f):
    return sp.lambdify(symbols, f, [FUNCTIONS, "mpmath"])


def root(f, lower, upper):
    """The one between two points where f has opposite signs."""
    near = mp.mpf(brentq(lambda u: float(f(mp.mpf(u))), float(lower), float(upper)))
    return mp.findroot(f, (near, near * (1 + 1e-10)))


def stationary(f, unknowns):
    """From a start and the control to a stationary point and its number of rising directions."""
    symbols = (*unknowns, a)
    slopes = [f.diff(u) for u in unknowns]
    gradient = function(symbols, slopes)
    hessian = function(symbols, [[slope.diff(u) for u in unknowns] for slope in slopes])

    def reached(start, control):
        place = mp.matrix(list(start))
        for _ in range(40):
            curvature = mp.matrix(hessian(*place, control))
            try:
                step = mp.lu_solve(curvature, gradient(*place, control))
            except ZeroDivisionError:
                break
            place -= step
            if mp.norm(step) < NOISE / 10**10:
                return tuple(place), sum(e > 0 for e in mp.eigsy(curvature, eigvals_only=True))
        raise Unsettled

    return reached


def maxima(f, domain):
    """From the control to every local maximum of f(x, a), those at a finite end included."""
    height, reached = function((x, a), f), stationary(f, [x])
    slope = sp.lambdify((x, a), f.diff(x), "numpy")
    lower, upper = domain
    grid = np.linspace(float(max(lower, -REACH)) + 1e-7, float(min(upper, REACH)) - 1e-7, SAMPLES)

    def states(control):
        with np.errstate(under="ignore"):
            slopes = slope(grid, float(control))
        control, tops = number(control), np.flatnonzero((slopes[:-1] > 0) & (slopes[1:] <= 0))
        places = [reached([grid[k]], control)[0][0] for k in tops if slopes[k + 1] < 0]
        for end, outward in (lower, -slopes[0]), (upper, slopes[-1]):
            if outward > 0:
                if end.is_infinite:
                    raise Unsettled
                places.append(number(end))
        return [State(height(place, control), (place,)) for place in places]

    return states


def separable(terms, domains):
    """The sum of functions of x, each in an unknown of its own, and its states."""
    factors = list(map(maxima, terms, domains))

    def states(control):
        return [
            State(sum(s.free_entropy for s in chosen), tuple(s.place[0] for s in chosen))
            for chosen in product(*(factor(control) for factor in factors))
        ]

    return sum(term.subs(x, u) for term, u in zip(terms, UNKNOWNS, strict=False)), states


def gaussian_mean(f):
    """The trapezoid rule, good to 30 digits if f has no pole within 0.7 of the real line."""
    return mp.fsum(f(t) * mp.npdf(t) for t in mp.linspace(-13, 13, 417)) / 16
