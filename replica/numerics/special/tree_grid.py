"""Values of `TreeMean`, for two or three units.

The integrand is a table over the means of the student's fields, which depends on neither A nor u.
Those enter through the weights of single units, since the teacher's answer is linear in each of its
votes. The nodes are those of the trapezoid rule in asinh(m), which converges geometrically
(Trefethen and Weideman 2014). The error is the difference from a coarser grid.

The arguments are those of `TreeMean`: A is the variance of the means m, u is their covariance with
the teacher's fields, and i, j and k count derivatives in A, u and the odds. Z is the chance that
the student answers +1, and a unit's *vote* is the sign of its field. The grid is m = core·sinh(s)
at even steps of s, and a *length* is a range of s. A *jet* holds Taylor coefficients in A and u.
"""

import math
from collections.abc import Callable, Sequence
from functools import cache, lru_cache
from itertools import combinations_with_replacement, product

import numpy as np
import sympy as sp
from scipy.special import ndtr

from replica.numerics.arithmetic.arrays import Reals
from replica.numerics.arithmetic.limits import UNIT_ROUNDOFF
from replica.numerics.special.majority import walsh
from replica.numerics.special.tree_means import LOGARITHM

_STEPS = {2: (0.026, 0.021), 3: (0.056, 0.048)}
"""Those of the coarse and the fine grid, for each number of units."""
_DEVIATIONS = 8.2
"""The grid reaches so many standard deviations of the means."""
_WIDEST_CORE = 3.0
"""Within about this mean the nodes are evenly spaced. A narrow weight has a narrower core."""
_CERTAIN = 9.0
"""Beyond this mean a vote is certain, as far as odds of 1 can tell."""
_LARGEST_VARIANCE = 40.0
"""Without odds, the chance of two tails underflows at a larger variance of the means."""
_LONGEST = (5.0, 3.5)
"""A table reaches at most this far in asinh(m), or with ridges this far, to bound its memory."""
_COLD, _SMOOTH_LENGTH, _FINER = 1e-4, 2.0, 0.6
"""Below these odds, two units that are equally wrong make a ridge, which narrows as their means
grow. A grid that reaches beyond this length then has steps that are shorter by this factor."""
# The roundings that are allowed for in each term of a sum.
_ROUNDINGS = 8

Votes = Sequence[tuple[Reals, Reals]]
"""For each unit, the chances of its two votes, or their derivatives."""


@lru_cache(maxsize=4096)
def on_grid(
    i: int,
    j: int,
    k: int,
    integrand: int,
    taught: int,
    parity: int,
    K: int,
    A: float,
    u: float,
    odds: float,
) -> tuple[float, float]:
    """The value of `TreeMean` and its error. Both are NaN where no grid serves."""
    if not (u * u < A < (np.inf if odds else _LARGEST_VARIANCE) and 0 <= odds < np.inf):
        return np.nan, np.nan
    # The teacher's vote turns over within this range of the student's mean.
    turn = math.sqrt(A * (A - u * u)) / abs(u) if u else np.inf
    # The core is rounded to a power of 3, and lengths to halves, so that nearby arguments share a
    # table.
    core = _WIDEST_CORE / 3 ** max(math.ceil(-math.log(min(2 * math.sqrt(A), 4 * turn, 1), 3)), 0)
    length = math.ceil(2 * math.asinh(_DEVIATIONS * math.sqrt(A) / core)) / 2
    # Beyond this mean a tail is negligible beside the odds, so the integrand no longer changes.
    flat = math.hypot(_CERTAIN, math.sqrt(2 * max(-math.log(odds), 0))) if odds else np.inf
    tabulated = min(length, math.ceil(2 * math.asinh(flat / core)) / 2 if odds else np.inf)
    if tabulated > _LONGEST[odds < _COLD]:
        return np.nan, np.nan
    found = []
    has_ridges = odds < _COLD and length >= _SMOOTH_LENGTH
    for step in np.multiply(_STEPS[K], _FINER if has_ridges else 1):
        count = math.ceil(tabulated / step)
        means, lengths = _nodes(core, step, math.ceil(length / step))
        # One node stands for all those at which the vote is certain.
        even, odd = (
            np.add.reduceat(lengths * _weights(vote, i, j)(means, A, u), range(count), axis=-1)
            for vote in (False, True)
        )
        centre, tables = _tables(integrand, k, bool(parity), K, odds, core, step, count)
        # The constant that the tables leave out has no derivative, and no mean against the teacher.
        total = size = centre * (not (taught or i or j))
        # The teacher's answer is a sum of products of d votes. The weight of each of those d units
        # is odd in its mean, and that of any other is even.
        for d in range(K + 1) if taught else [0]:
            if coefficient := float(walsh(K, d, bool(parity))) * math.comb(K, d) if taught else 1:
                factors = [odd] * d + [even] * (K - d)
                total += coefficient * _contracted(tables[d], factors)
                size = abs(size) + _contracted(abs(tables[d]), [abs(f) for f in factors])
        found.append(total * math.factorial(i) * math.factorial(j))
    rounding = _ROUNDINGS * UNIT_ROUNDOFF * size * math.factorial(i) * math.factorial(j)
    return found[1], abs(found[1] - found[0]) + rounding


def _nodes(core: float, step: float, count: int) -> tuple[Reals, Reals]:
    """The positive means of a grid, and the length that each stands for."""
    places = step * (np.arange(count) + 0.5)
    return core * np.sinh(places), core * step * np.cosh(places)


@cache
def _weights(vote: bool, i: int, j: int) -> Callable[[Reals, float, float], Reals]:
    """The Taylor coefficients in A and u of a mean's density, times the teacher's mean `vote`."""
    m, A, u = sp.symbols("m A u")
    weight = sp.exp(-(m**2) / (2 * A)) / sp.sqrt(2 * sp.pi * A)
    weight *= sp.erf(u * m / sp.sqrt(2 * A * (A - u**2))) if vote else 1
    orders = list(product(range(i + 1), range(j + 1)))
    jets = [
        weight.diff((A, a), (u, b)) / (math.factorial(a) * math.factorial(b)) for a, b in orders
    ]
    compiled = sp.lambdify((m, A, u), jets, ["scipy", "numpy"], cse=True)
    return lambda *args: np.reshape(np.broadcast_arrays(*compiled(*args)), (i + 1, j + 1, -1))


def _contracted(table: Reals, factors: Sequence[Reals]) -> float:
    """The highest Taylor coefficient of a table's sum against one weight for each unit."""
    rows, columns, _ = factors[0].shape
    jets = np.tensordot(factors[0], table, 1)
    for factor in factors[1:]:
        both = np.moveaxis(np.tensordot(factor, jets, (2, 2)), (2, 3), (0, 1))
        jets = np.zeros_like(both[0, 0])
        for a, b in product(range(rows), range(columns)):
            jets[a:, b:] += both[a, b, : rows - a, : columns - b]
    return float(jets[-1, -1])


@lru_cache(maxsize=16)
def _tables(
    integrand: int, k: int, parity: bool, K: int, odds: float, core: float, step: float, count: int
) -> tuple[float, list[Reals]]:
    """The integrand at the origin, and the tables of its excess over that.

    Table d is summed over the signs of the means, with the product of the first d as a factor.
    """
    positive = _nodes(core, step, count)[0]
    centre = _integrand(integrand, k, parity, odds, [np.zeros(1)] * K)[0]
    axes = [positive.reshape(-1, *[1] * (K - 1 - unit)) for unit in range(K)]
    # The integrand is symmetric, so one table serves all choices of so many negative means.
    by_count = [
        _integrand(integrand, k, parity, odds, [-m if n < c else m for n, m in enumerate(axes)])
        - centre
        for c in range(K + 1)
    ]
    tables = [np.zeros((count,) * K) for _ in range(K + 1)]
    for signs in product((-1, 1), repeat=K):
        own = by_count[signs.count(-1)].transpose(np.argsort(np.argsort(signs, kind="stable")))
        for d, table in enumerate(tables):
            table += math.prod(signs[:d]) * own
    return centre, tables


def _integrand(integrand: int, k: int, parity: bool, odds: float, means: Sequence[Reals]) -> Reals:
    """Its k-th derivative in the odds, in which each term is a power of x = 1/(odds + Z)."""
    votes = [(ndtr(m), ndtr(-m)) for m in means]
    x = 1 / np.maximum(odds + _chance(votes, parity), np.finfo(float).tiny)
    if integrand == LOGARITHM:
        return np.asarray(-math.factorial(k - 1) * (-x) ** k if k else -np.log(x))

    def slope(*units: int) -> Reals:
        densities = {n: np.exp(-(means[n] ** 2) / 2) / math.sqrt(2 * math.pi) for n in units}
        moved = [(densities[n], -densities[n]) if n in units else v for n, v in enumerate(votes)]
        return x * _chance(moved, parity)

    slopes, total = [slope(n) for n in range(len(means))], np.zeros(())
    second, third, fourth = (math.perm(degree + k - 1, k) for degree in (2, 3, 4))
    for n, other in combinations_with_replacement(range(len(means)), 2):
        # The second derivative of ln(odds + Z) in two means is a - b, with a ∝ x and b ∝ x². So its
        # square has terms in x², x³ and x⁴.
        a, b = -means[n] * slopes[n] if n == other else slope(n, other), slopes[n] * slopes[other]
        square = second * a * a - 2 * third * a * b + fourth * b * b if k else (a - b) ** 2
        total = total + (1 + (n != other)) * square
    return np.asarray(total * (-x) ** k if k else total)


def _chance(votes: Votes, parity: bool) -> Reals:
    """That of the answer +1, as a sum in which nothing cancels.

    `against[n]` is the chance that n of the units so far vote -1.
    """
    *first, (yes, no) = votes
    against: list[Reals | float] = [1.0]
    for agrees, differs in first:
        pairs = zip([*against, 0.0], [0.0, *against], strict=True)
        against = [same * agrees + one_more * differs for same, one_more in pairs]

    def carried(more: int) -> Reals | float:
        """The chance of the answer +1, if the last unit adds `more` votes against."""
        counts = ((n + more, chance) for n, chance in enumerate(against))
        return sum(p for n, p in counts if (n % 2 == 0 if parity else 2 * n < len(votes)))

    return yes * carried(0) + no * carried(1)
