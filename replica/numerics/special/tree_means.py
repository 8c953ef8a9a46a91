"""Averages over one example of a tree, whose K units have independent fields and vote by sign.

The answer is the majority or the parity of the votes. Its mean M is a polynomial in the mean votes
e = erf(m/√2), with the Walsh coefficients of the answer (O'Donnell 2014, chapters 1 and 5). About
the origin that gives exact Taylor coefficients for any K, even a symbol. Values come from
`tree_grid`.

A unit's *vote* is the sign of its field, whose mean is m. The *origin* is A = u = 0, where all
those means vanish. The student says +1 with the chance Z = (1 + M)/2. So ln(odds + Z) is ln(odds +
1/2) + ln(1 + τ·M), with τ = 1/(2·odds + 1), and its series needs only the means of the powers of M.
"""

import math
from collections.abc import Callable, Sequence
from functools import cache, lru_cache
from itertools import combinations, product
from typing import Any

import numpy as np
import sympy as sp
from flint import arb, ctx, fmpq
from numpy import ndarray
from sympy.polys.ring_series import rs_mul, rs_pow, rs_trunc
from sympy.polys.rings import PolyElement
from sympy.printing.latex import LatexPrinter

from replica.errors import OutOfReachError
from replica.numerics.special.majority import walsh
from replica.symbolic.functions import Special

MOST_UNITS = 3
"""`TreeMean` has values for up to so many units."""
MOST_DIGITS = 10
"""The most digits that the grid gives."""
_NEAR_ORIGIN, _TAYLOR_ORDER, _SAFETY = 2e-3, 7, 10
"""Up to this A a parity's series is summed, to this order in A and u². Each order is taken to be
less than _SAFETY·A times the one before."""
_MOST_BITS = 200
"""A solver that asks for more than these is after digits which the grid cannot give."""
LOGARITHM, CURVATURE = 0, 1
"""The two integrands of `TreeMean`."""


class TreeMean(Special):
    """TreeMean(i, j, k, integrand, taught, parity, K, A, u, odds), differentiated i times in A,
    j times in u and k times in odds.

    The student's fields have unit variance about means m, which are Gaussian with the variance A
    and have the covariance u with the teacher's fields. Z is the chance that the student says +1.
    The integrand is ln(odds + Z), or the sum of the squares of that's second derivatives in the m.
    If `taught`, it is multiplied by the teacher's answer.
    """

    nargs = 10
    indices = 7
    letter = "G"

    @property
    def legend(self) -> str:  # type: ignore[override]
        *_, parity, _ = self.args[: self.indices]
        return (
            r"$G_{L,K}(x, u, c)$ is the mean of $\ln (c + Z)$, where $Z$ is the probability that "
            rf"{'an even number' if parity else 'a minority'} of $K$ independent Gaussian fields "
            r"of variance 1 are negative. Their means $m_k$ are independent Gaussians about zero, "
            r"of variance $x$. $G_{S,K}$ is the mean of $\sum_{k,l} (\partial^2 \ln (c + Z) / "
            r"\partial m_k \partial m_l)^2$. In $G_{LT,K}$ and $G_{ST,K}$ these are multiplied by "
            r"the answer $\pm 1$ of the teacher, whose $k$-th field is a standard Gaussian with "
            r"the covariance $u$ with $m_k$. Upper indices count derivatives in $x$, $u$ and $c$."
        )

    @classmethod
    def eval(cls, *args: sp.Expr) -> sp.Expr | None:
        i, j, k, integrand, taught, parity, K, A, u, odds = args
        # Reversing the teacher's fields reverses u and its answer, so the mean is odd in u. An even
        # parity keeps its answer.
        if taught and u == 0 and j % 2 == 0 and not (parity and K % 2 == 0):
            return sp.S.Zero
        if A != 0 or u != 0 or (integrand == CURVATURE and i + j):
            return None
        x, order = sp.Dummy(), (int(i), int(j))
        if integrand == CURVATURE:
            found = sp.S.Zero if taught else _curvature_at_origin(K, bool(parity), x)
        else:
            powers = _power_means(K, bool(parity), bool(taught), *order)
            found = sp.Add(*(-c * (-1 / (2 * x + 1)) ** p / p for p, c in powers.items()))
            found += sp.log(x + sp.S.Half) if not (taught or i + j) else 0
        return found.diff((x, k)).xreplace({x: odds})

    def fdiff(self, argindex: int = 8) -> sp.Expr:
        if argindex <= self.indices:
            raise sp.core.function.ArgumentIndexError(self, argindex)
        counts = (n + int(k == argindex) for k, n in enumerate(self.args[:3], self.indices + 1))
        return self.func(*counts, *self.args[3:])

    @classmethod
    def on_floats(cls, *args: Any) -> tuple[ndarray, ndarray]:
        values = _in_floats(*args)[0]
        return values, 0 * values

    @classmethod
    def measured_error(cls, *args: Any) -> tuple[ndarray, ndarray]:
        errors = _in_floats(*args)[1]
        return errors, 0 * errors

    @classmethod
    def on_balls(cls, *args: Any) -> ndarray:
        """Beside the origin, where a continuous transition lies, these are better than floats."""
        indices = args[: cls.indices]

        def value(A: arb, u: arb, odds: arb) -> arb:
            if _has_series(indices, A):
                return _near_origin(indices, A, u, odds)
            found, error = _in_floats(*args[:-3], *(np.array(float(x)) for x in (A, u, odds)))
            if ctx.prec > _MOST_BITS and not A < _NEAR_ORIGIN:
                raise OutOfReachError(
                    "A tree with noise, temperature or random labels is computed on a grid that "
                    f"gives at most {MOST_DIGITS} digits, and fewer as q nears 1",
                    "lower alpha",
                )
            return arb(float(found), float(error))

        balls: ndarray = np.frompyfunc(value, 3, 1)(*args[-3:])
        return balls

    def _shown(self, show: Callable[[sp.Basic], str]) -> tuple[str, str, str]:
        """The subscript, the orders of the derivatives and the arguments, as `show` prints them."""
        *orders, integrand, taught, _, K = self.args[: self.indices]
        name = ("L", "S")[integrand] + "T" * int(taught)
        marks = f"({', '.join(map(str, orders))})" if any(orders) else ""
        return f"{name},{show(K)}", marks, ", ".join(map(show, self.args[self.indices :]))

    def _plain(self, show: Callable[[sp.Basic], str]) -> str:
        name, marks, arguments = self._shown(show)
        return f"G_{name.replace(',', '_')}{'^' * bool(marks)}{marks}({arguments})"

    def _latex(self, printer: LatexPrinter, exp: str | None = None) -> str:
        call = r"G_{{{}}}^{{{}}}\left({}\right)".format(*self._shown(printer._print))
        return call if exp is None else rf"\left[{call}\right]^{{{exp}}}"


def truncated(expr: sp.Expr, order: int) -> sp.Expr:
    """With each `TreeMean` and `Agreement` as its Taylor polynomial about the origin."""

    def polynomial(call: Special) -> sp.Expr:
        # The positions of the small arguments: A and u, or the x of `Agreement`.
        places = (7, 8) if isinstance(call, TreeMean) else (2,)
        small = {k: sp.Dummy() for k in places}
        template = call.func(*(small.get(k, argument) for k, argument in enumerate(call.args)))
        terms = []
        for powers in (p for p in product(range(order + 1), repeat=len(small)) if sum(p) <= order):
            slope = template.diff(*zip(small.values(), powers, strict=True))
            factors = (
                call.args[k] ** p / math.factorial(p) for k, p in zip(places, powers, strict=True)
            )
            terms.append(
                slope.xreplace(dict.fromkeys(small.values(), sp.S.Zero)) * sp.Mul(*factors)
            )
        return sp.Add(*terms)

    return expr.xreplace({call: polynomial(call) for call in expr.atoms(TreeMean, Agreement)})


def _in_floats(*args: Any) -> tuple[ndarray, ndarray]:
    """The values of `TreeMean` and their errors. They are NaN where they are out of reach."""
    from replica.numerics.special.tree_grid import on_grid

    indices = args[: TreeMean.indices]

    def value(A: float, u: float, odds: float) -> tuple[float, float]:
        if not _has_series(indices, A):
            return on_grid(*indices, A, u, odds)
        ball = _near_origin(indices, arb(A), arb(u), arb(odds))
        return float(ball), float(ball.rad())

    values, errors = np.vectorize(value, otypes=[float, float])(*args[-3:])
    return values, errors


def _has_series(indices: Sequence[int], A: float | arb) -> bool:
    """Whether `_near_origin` serves. Only a parity has a transition there."""
    *_, integrand, _, parity, _ = indices
    return bool(parity and integrand == LOGARITHM and 0 <= A < _NEAR_ORIGIN)


def _near_origin(indices: Sequence[int], A: arb, u: arb, odds: arb) -> arb:
    """`TreeMean` by Taylor's series."""
    i, j, k, _, taught, _, K = indices
    tau, total = 1 / (2 * odds + 1), arb(0)
    if not (taught or i + j):
        total = -math.factorial(k - 1) * (-2 * tau) ** k if k else (odds + 0.5).log()
    for (a, b, p), coefficient in _coefficients(K, bool(taught), i, j, ctx.prec).items():
        slope = (-tau) ** (p + k) * (2**k * math.perm(p + k - 1, k)) / -p
        # A power of a ball about zero would be NaN.
        total += coefficient * slope * A**a * math.prod([u] * b)
    # The first order that is left out bounds the rest. Each derivative in A, or two in u, cost one.
    return total + (_SAFETY * A) ** (_TAYLOR_ORDER + 1 - i - j // 2 - j % 2) * arb(0, 1)


@lru_cache(maxsize=256)
def _coefficients(K: int, taught: bool, i: int, j: int, bits: int) -> dict[tuple[int, ...], arb]:
    """Those of Aᵃ·uᵇ in a derivative of the mean of a parity's p-th power, by (a, b, p)."""
    found: dict[tuple[int, ...], arb] = {}
    for p in range(1 + (not taught), 2 * _TAYLOR_ORDER + 1, 2):
        for (_, a, b, c, _), coefficient in _of_a_parity(K, p).items():
            if a >= i and b >= j and 2 * a + b <= 2 * _TAYLOR_ORDER:
                count = fmpq(int(coefficient.numerator), int(coefficient.denominator))
                own = count * math.perm(a, i) * math.perm(b, j)
                found[a - i, b - j, p] = arb(own) * (2 / arb.pi()) ** c
    return found


@cache
def _of_a_parity(K: int, power: int) -> PolyElement:
    """The series of the mean of a power of M for a parity, which is a product over the units."""
    own = _of_one_unit(power, _TAYLOR_ORDER)
    return rs_pow(own, K, _X, 2 * _TAYLOR_ORDER + 1)


class Agreement(Special):
    """Agreement(K, 0, x) is the mean product of two majorities of K votes, where each pair of votes
    has the mean product x. Agreement(K, n, x) is its n-th derivative. K is a symbol."""

    nargs = 3
    indices = 2
    letter = r"\mathcal{A}"
    legend = (
        r"$\mathcal{A}_K(x)$ is the mean product of the majorities of two sets of $K$ random "
        r"signs, which come in independent pairs with the mean product $x$. $\mathcal{A}_K^{(n)}$ "
        r"is its $n$-th derivative."
    )

    def _latex(self, printer: LatexPrinter, exp: str | None = None) -> str:
        return self._typeset(printer, self.args[0], self.args[1:2], exp)

    @classmethod
    def eval(cls, K: sp.Expr, n: sp.Expr, x: sp.Expr) -> sp.Expr | None:
        if K.is_Integer:
            y = sp.Dummy()
            return agreement(K, (False, False), y).diff((y, n)).xreplace({y: x})
        return sp.expand_func(sp.ff(K, n)) * walsh(K, int(n)) ** 2 if x == 0 else None

    def fdiff(self, argindex: int = 3) -> sp.Expr:
        K, n, x = self.args
        return Agreement(K, n + 1, x)


def agreement(K: sp.Expr, parities: tuple[bool, bool], x: sp.Expr) -> sp.Expr:
    """The mean product of two answers, given that of each pair of votes."""
    if not K.is_Integer:
        return Agreement(K, 0, x)
    own = ((math.prod(walsh(K, d, parity) for parity in parities), d) for d in range(K + 1))
    return sp.Add(*(sp.binomial(K, d) * weight * x**d for weight, d in own))


def _curvature_at_origin(K: sp.Expr, parity: bool, odds: sp.Expr) -> sp.Expr:
    """The sum of the squared second derivatives of ln(odds + Z), where all means are 0.

    There are K equal ones on the diagonal, and K·(K - 1) off it.
    """
    slopes, mixed = (walsh(K, d, parity) / (odds + sp.S.Half) for d in (1, 2))
    return (K * slopes**4 + K * (K - 1) * (2 * mixed - slopes**2) ** 2) / (2 * sp.pi) ** 2


# Taylor coefficients. x counts the order: 1 for A, and 1 for u.

_RING, _X, _A, _U, _C, _K = sp.ring("x, A, u, c, K", sp.QQ)


@cache
def _power_means(K: sp.Expr, parity: bool, taught: bool, i: int, j: int) -> dict[int, sp.Expr]:
    """A derivative at the origin of the mean of Mᵖ, times the teacher's answer if `taught`.

    The result is by the power p. For a majority, M is written in the power sums Σₖ eₖʳ of the
    votes, whose means are polynomials in K. That is why K may be a symbol.
    """
    order = i + j
    if parity:
        # The answer is a product, and so is its mean.
        powers = range(1 + (not taught), 2 * order + 1, 2)
        means = {p: rs_pow(_of_one_unit(p, order), int(K), _X, order + 1) for p in powers}
        return {p: _derivative(mean, i, j, K) for p, mean in means.items()}
    degrees = [d for d in range(1, 2 * order + 1) if walsh(K, d, parity) != 0]
    ring, *gens = sp.ring(f"p1:{2 * order + 2}, w1:{2 * order + 2}", sp.QQ)
    sums, weights = gens[: 2 * order + 1], gens[2 * order + 1 :]

    def degree(monomial: tuple[int, ...]) -> int:
        """The degree in the votes, of which the r-th power sum has r."""
        return sum(r * count for r, count in enumerate(monomial[: len(sums)], start=1))

    # Newton's identities give the symmetric polynomials in the power sums of the votes.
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
            own = sp.Mul(
                *(walsh(K, d, parity) ** n for d, n in enumerate(monomial[len(sums) :], 1))
            )
            # The teacher's answer is a sum over the sets of `marked` units, which are all alike.
            for marked in degrees if taught else [0]:
                value = _derivative(_mean_of_sums(factors, marked, marked, order), i, j, K)
                sets = sp.expand_func(sp.binomial(K, marked)) * walsh(K, marked, parity)
                terms.append(ring.domain.to_sympy(count) * own * value * (sets if taught else 1))
        found[p] = sp.factor(sp.Add(*terms))
    return found


def _derivative(mean: PolyElement, i: int, j: int, K: sp.Expr) -> sp.Expr:
    """The derivative at the origin of a series, i times in A and j times in u."""
    coefficient = mean.coeff_wrt(_A, i).coeff_wrt(_U, j).as_expr(sp.S.One, 0, 0, 2 / sp.pi, K)
    return coefficient * math.factorial(i) * math.factorial(j)


@cache
def _mean_of_sums(factors: tuple[int, ...], marked: int, used: int, order: int) -> PolyElement:
    """The mean of a product of power sums, times the teacher's votes of `marked` units.

    The first sum picks a unit: one of those, or one of the K - `used` others. Any of the other
    sums may pick the same.
    """
    if not factors:
        return _RING(int(not marked))
    (first, *rest), total = factors, _RING(0)
    for size in range(len(rest) + 1):
        for same in combinations(range(len(rest)), size):
            power = first + sum(rest[k] for k in same)
            others = tuple(r for k, r in enumerate(rest) if k not in same)
            # An even power has a mean on a unit without the teacher's vote, and an odd one only
            # with it.
            if power % 2 == 0:
                after = (_K - used) * _mean_of_sums(others, marked, used + 1, order)
            else:
                after = marked * _mean_of_sums(others, marked - 1, used, order) if marked else 0
            total += rs_mul(_of_one_unit(power, order), _RING(after), _X, order + 1)
    return total


@cache
def _of_one_unit(power: int, order: int) -> PolyElement:
    """The mean of a power of e, times the teacher's vote if that power is odd."""
    ring, m = sp.ring("m", sp.QQ)
    area = sum(m * (-(m**2) / 2) ** k / (math.factorial(k) * (2 * k + 1)) for k in range(order))
    total = _RING(0)
    for (n,), coefficient in rs_trunc(ring(area) ** power, m, 2 * order + 1).items():
        # m = u·z + noise, where z is the teacher's field.
        for k in range(1, n + 1, 2) if power % 2 else [0]:
            # The mean of zᵏ·sign(z) for odd k, without its factor √(2/π), which `_C` supplies.
            of_z = 2 ** (k // 2) * math.factorial(k // 2)
            noise = (_X * _A - power % 2 * (_X * _U) ** 2) ** ((n - k) // 2)
            count = math.comb(n, k) * of_z * int(sp.factorial2(n - k - 1))
            total += coefficient * count * (_X * _U) ** k * noise
    return total * _C ** ((power + 1) // 2)
