"""The special functions in which the examples enter the free entropy of a tree.

A tree has K units with independent fields. Each votes with the sign of its field, and the answer is
the majority or the parity of the votes. Under replica symmetry a student's field, in units of
√(1 - q), has the variance 1 about a mean m. From example to example, m is Gaussian with the
variance A = q/(1 - q), and has the covariance u = R/√(1 - q) with the teacher's field.

Let Z be the chance that the student gives an example's label, and w = exp(-1/T) the Boltzmann
weight of an error. The example adds ln(w + (1 - w)·Z) to the free entropy. Up to a constant that is
ln(odds + Z), with odds = w/(1 - w). `TreeMean` is its average over the K means m. The replicon
needs the average of its squared Hessian in the m, which `TreeMean` gives too. `Agreement` gives the
generalization error.

Values come from the grid of `tree_grid`. Series come from `tree_moments`: with M = 2Z - 1 and
τ = 1/(2·odds + 1), ln(odds + Z) is ln(odds + 1/2) + ln(1 + τ·M), whose series needs only the
moments of M. The *origin*, about which they are taken, is A = u = 0.
"""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import product
from typing import Any

import numpy as np
import sympy as sp
from flint import arb, ctx, fmpq
from numpy import ndarray
from sympy.printing.latex import LatexPrinter

from replica.errors import OutOfReachError
from replica.numerics.special.majority import walsh
from replica.numerics.special.tree_moments import moments, parity_series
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
"""The integrands of `TreeMean`: that of the free entropy, and that of the replicon."""


class TreeMean(Special):
    """TreeMean(i, j, k, integrand, taught, parity, K, A, u, odds), differentiated i times in A,
    j times in u and k times in odds.

    Z is the chance that the student says +1. The integrand is ln(odds + Z), or the sum of the
    squared entries of that logarithm's Hessian in the means m.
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
            powers = moments(K, bool(parity), bool(taught), *order)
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
        # The values cannot underflow, so their exponents are zero.
        return values, 0 * values

    @classmethod
    def measured_error(cls, *args: Any) -> tuple[ndarray, ndarray]:
        errors = _in_floats(*args)[1]
        return errors, 0 * errors

    @classmethod
    def on_balls(cls, *args: Any) -> ndarray:
        """The grid's values, or near the origin the series, which keeps more digits than floats.

        A parity's continuous transition lies there, and its equations cancel.
        """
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
    # The radius is an estimate from the first order that is left out, and no rigorous bound. Each
    # derivative in A, or two in u, cost one order.
    return total + (_SAFETY * A) ** (_TAYLOR_ORDER + 1 - i - j // 2 - j % 2) * arb(0, 1)


@lru_cache(maxsize=256)
def _coefficients(K: int, taught: bool, i: int, j: int, bits: int) -> dict[tuple[int, ...], arb]:
    """The Taylor coefficients of a parity's moments, differentiated i times in A and j in u.

    The key (a, b, p) stands for Aᵃ·uᵇ in the mean of Mᵖ. `bits` serves only to key the cache.
    """
    found: dict[tuple[int, ...], arb] = {}
    for p in range(1 + (not taught), 2 * _TAYLOR_ORDER + 1, 2):
        for (a, b, c), coefficient in parity_series(K, p, _TAYLOR_ORDER).items():
            if a >= i and b >= j:
                slope = fmpq(coefficient.p, coefficient.q) * math.perm(a, i) * math.perm(b, j)
                found[a - i, b - j, p] = arb(slope) * (2 / arb.pi()) ** c
    return found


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
