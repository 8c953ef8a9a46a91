"""The moments of a tree's mean answer, as exact Taylor series.

From them `tree_means` takes the series of a tree's free entropy at small overlaps, and so at small
α. It also relates A and u below to the overlaps. The teacher is a tree of the same shape.

Each of K units votes with the sign of a Gaussian field of variance 1 and mean m, so its mean vote
is e = erf(m/√2). The tree answers with the majority or the parity of the votes. Its mean answer M
is a polynomial in the e, with the Walsh coefficients of the answer (O'Donnell 2014, chapters 1 and
5). The means m are themselves Gaussian, with the variance A and the covariance u with the teacher's
fields. Wanted is the average of Mᵖ, alone or times the teacher's answer, in powers of A and u.

1. For one unit, a power of e is expanded in m, and averaged term by term (`_of_one_unit`).
2. A parity's M is the product of the e, so its moments are K-th powers of those of one unit.
3. A majority's M is symmetric in the e, so Newton's identities write it in the power sums Σₖ eₖʳ.
   The average of a product of power sums depends only on which of its indices coincide. Counting
   those cases gives a polynomial in K (`_mean_of_sums`), which is why K may be a symbol.
"""

import math
from functools import cache
from itertools import combinations

import sympy as sp
from sympy.polys.ring_series import rs_mul, rs_pow, rs_trunc
from sympy.polys.rings import PolyElement

from replica.numerics.special.majority import walsh

# The series are polynomials with rational coefficients. The power of _ORDER is the total degree in
# A and u, at which they are truncated, and 2/π is held as a variable.
_RING, _ORDER, _A, _U, _TWO_OVER_PI, _K = sp.ring("order, A, u, two_over_pi, K", sp.QQ)


@cache
def moments(K: sp.Expr, parity: bool, taught: bool, i: int, j: int) -> dict[int, sp.Expr]:
    """The mean of Mᵖ for each p, differentiated i times in A and j times in u, at A = u = 0.

    If `taught`, Mᵖ is multiplied by the teacher's answer. Powers that are left out give zero.
    """
    order = i + j
    if parity:
        powers = range(1 + (not taught), 2 * order + 1, 2)
        means = {p: rs_pow(_of_one_unit(p, order), int(K), _ORDER, order + 1) for p in powers}
        return {p: _derivative(mean, i, j, K) for p, mean in means.items()}
    degrees = [d for d in range(1, 2 * order + 1) if walsh(K, d, parity) != 0]
    # The variables are the power sums, and the Walsh coefficient of each degree.
    ring, *gens = sp.ring(f"p1:{2 * order + 2}, w1:{2 * order + 2}", sp.QQ)
    sums, weights = gens[: 2 * order + 1], gens[2 * order + 1 :]

    def degree(monomial: tuple[int, ...]) -> int:
        """The degree in the votes, of which the r-th power sum has r."""
        return sum(r * count for r, count in enumerate(monomial[: len(sums)], start=1))

    # Newton's identities give the elementary symmetric polynomials in the power sums.
    symmetric = [ring(1)]
    for d in range(1, 2 * order + 1):
        parts = ((-1) ** (r - 1) * symmetric[d - r] * sums[r - 1] for r in range(1, d + 1))
        symmetric.append(sum(parts, ring(0)) / d)
    answer, power = sum((weights[d - 1] * symmetric[d] for d in degrees), ring(0)), ring(1)
    found = {}
    for p in range(1, 2 * order + 1):
        power = ring({m: c for m, c in (power * answer).items() if degree(m) <= 2 * order})
        terms = []
        for monomial, count in power.items():
            factors = tuple(r for r, n in enumerate(monomial[: len(sums)], 1) for _ in range(n))
            weight = sp.Mul(
                *(walsh(K, d, parity) ** n for d, n in enumerate(monomial[len(sums) :], 1))
            )
            # The teacher's answer is a sum of products of d of its votes, which all average alike.
            for d in degrees if taught else [0]:
                value = _derivative(_mean_of_sums(factors, d, d, order), i, j, K)
                sets = sp.expand_func(sp.binomial(K, d)) * walsh(K, d, parity) if taught else 1
                terms.append(ring.domain.to_sympy(count) * weight * value * sets)
        found[p] = sp.factor(sp.Add(*terms))
    return found


@cache
def parity_series(K: int, power: int, order: int) -> dict[tuple[int, int, int], sp.Rational]:
    """The coefficients of Aᵃ·uᵇ·(2/π)ᶜ in the mean of a power of a parity's M, by (a, b, c).

    An odd power is multiplied by the teacher's answer. The terms have 2a + b ≤ 2·`order`.
    """
    series = rs_pow(_of_one_unit(power, order), K, _ORDER, 2 * order + 1)
    return {
        (a, b, c): sp.QQ.to_sympy(coefficient)
        for (_, a, b, c, _), coefficient in series.items()
        if 2 * a + b <= 2 * order
    }


def _derivative(mean: PolyElement, i: int, j: int, K: sp.Expr) -> sp.Expr:
    """The derivative of a series at A = u = 0, i times in A and j times in u."""
    coefficient = mean.coeff_wrt(_A, i).coeff_wrt(_U, j).as_expr(sp.S.One, 0, 0, 2 / sp.pi, K)
    return coefficient * math.factorial(i) * math.factorial(j)


@cache
def _mean_of_sums(factors: tuple[int, ...], waiting: int, taken: int, order: int) -> PolyElement:
    """The mean product of the power sums Σₖ eₖʳ, for r in `factors`, and of some teacher's votes.

    The units are assigned by recursion. The first sum's index falls on some unit, and a subset of
    the other sums' indices fall on the same one. The remaining sums must avoid that unit.
    `waiting` counts the units that carry a teacher's vote and have no index yet. `taken` counts
    those that carry a vote or have an index, so that K - `taken` are free.
    """
    if not factors:
        # A teacher's vote that stands alone has the mean zero.
        return _RING(int(not waiting))
    (first, *rest), total = factors, _RING(0)
    for size in range(len(rest) + 1):
        for same in combinations(range(len(rest)), size):
            power = first + sum(rest[k] for k in same)
            others = tuple(r for k, r in enumerate(rest) if k not in same)
            # By symmetry an even power needs a free unit, and an odd one a teacher's vote.
            if power % 2 == 0:
                after = (_K - taken) * _mean_of_sums(others, waiting, taken + 1, order)
            else:
                after = waiting * _mean_of_sums(others, waiting - 1, taken, order) if waiting else 0
            total += rs_mul(_of_one_unit(power, order), _RING(after), _ORDER, order + 1)
    return total


@cache
def _of_one_unit(power: int, order: int) -> PolyElement:
    """The mean of a power of e, times the teacher's vote if that power is odd."""
    ring, m = sp.ring("m", sp.QQ)
    # The series of e, without its factor √(2/π).
    vote = sum(m * (-(m**2) / 2) ** k / (math.factorial(k) * (2 * k + 1)) for k in range(order))
    total = _RING(0)
    for (n,), coefficient in rs_trunc(ring(vote) ** power, m, 2 * order + 1).items():
        # m = u·z + noise, where z is the teacher's field, and mⁿ is expanded binomially.
        for k in range(1, n + 1, 2) if power % 2 else [0]:
            # The mean of zᵏ·sign(z) for odd k, again without its factor √(2/π).
            of_z = 2 ** (k // 2) * math.factorial(k // 2)
            noise = (_ORDER * _A - power % 2 * (_ORDER * _U) ** 2) ** ((n - k) // 2)
            count = math.comb(n, k) * of_z * int(sp.factorial2(n - k - 1))
            total += coefficient * count * (_ORDER * _U) ** k * noise
    return total * _TWO_OVER_PI ** ((power + 1) // 2)
