"""The probability that most of K correlated Gaussian fields are positive, and averages of it.

These are the functions in the free entropy of a committee machine with K hidden units. This module
holds their symbolic side: derivatives, exact values and printing. Their numerical values come from
`majority_values` and `majority_unequal`.

A unit's *vote* is the sign of its field, and K is odd. As for any `Special`, the first `indices`
arguments are whole numbers, and `transition_argument` tells the quadrature where the value turns.
"""

import math
from collections.abc import Callable
from functools import cache
from typing import ClassVar

import sympy as sp
from numpy import ndarray
from sympy.polys.ring_series import rs_mul
from sympy.polys.rings import PolyElement
from sympy.printing.latex import LatexPrinter

from replica.errors import OutOfReachError
from replica.symbolic.display.printers import latex
from replica.symbolic.functions import H, Special

# The relative errors to which the grids of `UnequalVotes` are refined, for three units and for
# five.
_ERROR_OF_THREE, _ERROR_OF_FIVE = 2e-13, 2e-8


_Z = sp.Symbol("Z")


class Vote(Special):
    """Vote(K, 0, μ, v) is the probability that most of K fields are positive, when each has the
    mean μ and the variance 1 + v, and any two have the covariance v > -1/K.

    Vote(K, n, μ, v) is its n-th derivative in μ. A covariance shared by all fields acts as
    diffusion in their mean, so the derivative in v is half the second one in μ.

    For K = oo, μ and v stand for √K·μ and K·v.
    """

    nargs = 4
    indices = 2
    letter = "Z"
    legend = (
        r"$Z_K(\mu, v)$ is the probability that most of $K$ Gaussian fields are positive, when "
        r"each has the mean $\mu$ and the variance $1 + v$, and any two have the covariance $v$. "
        r"$Z_K^{(n)}$ is its $n$-th derivative in $\mu$."
    )

    @classmethod
    def eval(cls, K: sp.Expr, n: sp.Expr, mu: sp.Expr, v: sp.Expr) -> sp.Expr | None:
        if K in (1, sp.oo):
            # The median field decides. That of many is Gaussian, with the variance π/2K.
            x, variance = sp.Dummy(), 1 if K == 1 else sp.pi / 2
            return H(-x / sp.sqrt(variance + v)).diff((x, n)).xreplace({x: mu})
        # By symmetry the vote less 1/2 is odd in μ.
        if mu == 0 and n.is_even:
            return sp.S.Half if n == 0 else sp.S.Zero
        if mu == 0 and v == 0:
            return _odd_derivative(K, int(n))
        if mu == 0 and K == 3:
            # One field is at zero, and the two others differ in sign.
            x = sp.Dummy()
            slope = 3 * sp.acos(x / (1 + 2 * x)) / (sp.pi * sp.sqrt(2 * sp.pi * (1 + x)))
            # Two more derivatives in μ are twice one in v.
            return 2 ** (n // 2) * slope.diff((x, n // 2)).xreplace({x: v})
        return None

    def fdiff(self, argindex: int = 3) -> sp.Expr:
        K, n, mu, v = self.args
        if argindex < 3:
            raise sp.core.function.ArgumentIndexError(self, argindex)
        return Vote(K, n + 1, mu, v) if argindex == 3 else Vote(K, n + 2, mu, v) / 2

    def transition_argument(self) -> sp.Expr:
        K, _, mu, v = self.args
        # The vote turns over when the median field does, whose variance is about 1.3/K + v.
        return mu / sp.sqrt(sp.Rational(13, 10) / K + v)

    @classmethod
    def on_floats(cls, K: int, n: int, mu: ndarray, v: ndarray) -> tuple[ndarray, ndarray]:
        from replica.numerics.special.majority_values import on_floats

        return on_floats(K, n, mu, v)

    @classmethod
    def measured_error(cls, K: int, n: int, mu: ndarray, v: ndarray) -> tuple[ndarray, ndarray]:
        from replica.numerics.special.majority_values import float_errors

        return float_errors(K, n, mu, v)

    @classmethod
    def on_balls(cls, K: int, n: int, mu: ndarray, v: ndarray) -> ndarray:
        from replica.numerics.special.majority_values import on_balls

        return on_balls(K, n, mu, v)

    def _plain(self, show: Callable[[sp.Basic], str]) -> str:
        K, n, mu, v = map(show, self.args)
        return f"Z_{K}{f'^({n})' if self.args[1] else ''}({mu}, {v})"

    def _latex(self, printer: LatexPrinter, exp: str | None = None) -> str:
        return self._typeset(printer, self.args[0], self.args[1:2], exp)


def contrast(K: sp.Expr, mu: sp.Expr, v: sp.Expr) -> sp.Expr:
    """The second derivative of the vote along a unit vector of means whose sum is zero.

    Scaling all fields changes no vote, which gives the Laplacian in the K means; the part along
    their sum is then taken away.
    """
    return -(mu * Vote(K, 1, mu, v) + (v + 1 / K) * Vote(K, 2, mu, v)) / (K - 1)


def pivotal(K: sp.Expr) -> sp.Expr:
    """The probability that the other K - 1 votes tie, so that one vote decides."""
    return sp.binomial(K - 1, (K - 1) / 2) / 2 ** (K - 1)


@cache
def _odd_derivative(K: sp.Expr, n: int) -> sp.Expr:
    """The n-th derivative of the vote in μ, for odd n, at μ = v = 0.

    For independent fields, the slope in μ is the density of a deciding vote:
    K·pivotal·(1 - e²)^((K-1)/2)·φ(μ), where e = 2Φ(μ) - 1 is the mean of one vote.
    """
    ring, x, c, half = sp.ring("x, c, half", sp.QQ)
    gaussian: PolyElement = sum((-(x**2) / 2) ** k / math.factorial(k) for k in range(n // 2 + 1))
    # e = √c·∫exp(-x²/2), with c = 2/π.
    area: PolyElement = sum(
        value * x ** (monomial[0] + 1) / (monomial[0] + 1) for monomial, value in gaussian.items()
    )
    # The binomial series of (1 - e²)^half, with `half` a symbol, so that K may be one too.
    square, term, total = rs_mul(c * area, area, x, n), ring(1), ring(1)
    for k in range(1, n // 2 + 1):
        term = rs_mul(-term * (half - k + 1) / k, square, x, n)
        total += term
    coefficient = (total * gaussian).coeff_wrt(0, n - 1).as_expr(sp.S.One, 2 / sp.pi, (K - 1) / 2)
    return K * pivotal(K) * sp.factorial(n - 1) * coefficient / sp.sqrt(2 * sp.pi)


class UnequalVotes(Special):
    """The mean of `integrand`(Z), where Z is the vote of `units` fields whose means are Gaussian.

    The arguments are (i, j, k, across, along, v). The means have the variance `along` in the
    direction (1, …, 1), and `across` in the others; v is as for `Vote`. The whole numbers
    count derivatives in these three.
    """

    nargs = 6
    indices = 3
    float_error = _ERROR_OF_THREE
    units: ClassVar[int] = 3
    most_digits: ClassVar[int] = 10
    integrand: ClassVar[sp.Lambda]
    """The function of Z to average. It is even under Z → 1 - Z, and zero at both ends."""

    @property
    def legend(self) -> str:  # type: ignore[override]
        return (
            rf"${self.letter}_K(a, b, v)$ is the mean of ${latex(self.integrand.expr)}$, where "
            r"$Z$ is the probability that most of $K$ Gaussian fields are positive. Each has "
            r"the variance $1 + v$, and any two the covariance $v$. Their means are Gaussian "
            r"about zero, with the variance $b$ along $(1, \dots, 1)$ and $a$ across it. Upper "
            r"indices count derivatives in $a$, $b$ and $v$."
        )

    def _latex(self, printer: LatexPrinter, exp: str | None = None) -> str:
        return self._typeset(printer, self.units, self.args[:3], exp)

    def fdiff(self, argindex: int = 4) -> sp.Expr:
        if argindex < 4:
            raise sp.core.function.ArgumentIndexError(self, argindex)
        counts = (count + int(k == argindex) for k, count in enumerate(self.args[:3], start=4))
        return self.func(*counts, *self.args[3:])

    @classmethod
    def on_floats(cls, i: int, j: int, k: int, *args: ndarray) -> tuple[ndarray, ndarray]:
        from replica.numerics.special.majority_unequal import on_floats

        return on_floats(cls.units, cls.integrand, cls.float_error, i, j, k, *args)

    @classmethod
    def on_balls(cls, *args: object) -> ndarray:
        raise OutOfReachError(
            f"The specialized committee of {cls.units} is computed on a grid that gives at most "
            f"{cls.most_digits} digits, and fewer near a spinodal or at large alpha",
            "move alpha away from those",
        )


class LabelEntropy(UnequalVotes):
    """The mean entropy of a label, in nats, given the means of the fields."""

    letter = r"\mathcal{E}"
    integrand = sp.Lambda(_Z, -_Z * sp.log(_Z) - (1 - _Z) * sp.log(1 - _Z))


class Disagreement(UnequalVotes):
    """The probability that two machines whose fields have these means give different labels."""

    letter = r"\mathcal{D}"
    integrand = sp.Lambda(_Z, 2 * _Z * (1 - _Z))


class LabelEntropyOfFive(LabelEntropy):
    """`LabelEntropy` for five units, whose larger grid gives fewer digits."""

    units, most_digits, float_error = 5, 5, _ERROR_OF_FIVE


class DisagreementOfFive(Disagreement):
    """`Disagreement` for five units, whose larger grid gives fewer digits."""

    units, most_digits, float_error = 5, 5, _ERROR_OF_FIVE


UNEQUAL_VOTES = {3: (LabelEntropy, Disagreement), 5: (LabelEntropyOfFive, DisagreementOfFive)}


def walsh(K: int | sp.Expr, degree: int, parity: bool = False) -> sp.Expr:
    """The mean product of the majority of K signs, or of their parity, with `degree` of those
    signs.

    These Walsh coefficients expand the answer as a polynomial in the signs. A parity is the single
    product of all K. A majority is odd, and so has only odd degrees.
    """
    K = sp.S(K)
    if parity or degree % 2 == 0 or (K.is_Integer and degree > K):
        return sp.S(int(parity and degree == K))
    return sp.Mul(*(-k / (K - 1 - k) for k in range(1, degree, 2))) * pivotal(K)


def against_sum(K: sp.Expr) -> sp.Expr:
    """The probability that the majority of K independent fields and their sum differ in sign."""
    if K in (1, sp.oo):
        return sp.S.Zero if K == 1 else sp.acos(sp.sqrt(2 / sp.pi)) / sp.pi
    # The sign of the sum is a Fourier integral, under which the fields factorize.
    w = sp.Symbol("omega")
    signed = sp.erfi(w / sp.sqrt(2))
    terms = (sp.binomial(K, d) * abs(walsh(int(K), d)) * signed**d for d in range(K + 1))
    return (
        sp.S.Half - sp.Integral(sp.Add(*terms) * sp.exp(-K * w**2 / 2) / w, (w, 0, sp.oo)) / sp.pi
    )
