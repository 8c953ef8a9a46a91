"""Infinitely many modes of variance k^-a, for the scaling law that they lead to."""

from itertools import count, takewhile

import sympy as sp

from replica.errors import InputError, UnsupportedError
from replica.problem.structure import POWER, VARIANCE, Structure


class Endless(Structure):
    """Sums over k, so that `alpha` counts the examples. Each is its expansion for many learned
    modes: the integral over k, and values of the zeta function at arguments above `lowest`."""

    approximation = "a continuum of modes, which holds to leading order in many examples"

    _lowest = sp.S.One
    """Also for a pickled series that holds none."""

    def __init__(self, exponent: sp.Expr, power: sp.Expr, lowest: sp.Expr = sp.S.One) -> None:
        if not (exponent.is_Rational and exponent > 1):
            raise InputError(f"With size=oo the exponent must be a number above 1, not {exponent}.")
        self._exponent, self._power, self._lowest = exponent, power, lowest

    def to_order(self, order: sp.Expr) -> "Endless":
        # Each further zeta value is smaller by the examples to the power of the exponent.
        return Endless(self._exponent, self._power, -order - 2 * self._exponent)

    def over_modes(self, f: sp.Expr) -> sp.Expr:
        above, below = sp.together(f.xreplace({POWER: self._power})).as_numer_denom()
        scale, varying = sp.factor(below).as_independent(VARIANCE, as_Add=False)
        base, order = varying.as_base_exp() if varying != 1 else (VARIANCE, sp.S.Zero)
        terms = [term.as_coeff_exponent(VARIANCE) for term in sp.Add.make_args(sp.expand(above))]
        if any(e.has(VARIANCE) for e in (base.diff(VARIANCE), *(c for c, _ in terms))):
            raise UnsupportedError(
                "size=oo takes weights='gaussian' at T = 0, and a teacher_power that is a power "
                "of the eigenvalue: otherwise give a finite size."
            )
        ends = base.xreplace({VARIANCE: sp.S.Zero}), base.diff(VARIANCE)
        return sp.Add(*(c / scale * self._sum(j, order, *ends) for c, j in terms if c != 0))

    def _sum(self, j: sp.Expr, i: sp.Expr, u: sp.Expr, v: sp.Expr) -> sp.Expr:
        """Of λ^j/(u + vλ)^i, from the poles of its Mellin transform."""
        a = self._exponent
        if u == 0:
            j, i, u, v = j - i, sp.S.Zero, sp.S.One, v**i
            total = sp.zeta(a * j) / v if a * j > 1 else sp.zoo
        else:
            orders = takewhile(lambda n: a * (j - i - n) > self._lowest, count())
            total = sp.Add(
                *(
                    sp.binomial(-i, n) * u**n / v ** (i + n) * sp.zeta(a * (j - i - n))
                    for n in orders
                )
            )
            beta = sp.gammasimp(sp.gamma(j - 1 / a) * sp.gamma(i - j + 1 / a) / sp.gamma(i))
            total += beta / a * u ** (j - i - 1 / a) * v ** (1 / a - j) if a * j > 1 else sp.zoo
        if total.has(sp.zoo, sp.nan):
            raise UnsupportedError("A sum over all modes diverges or has a logarithm: give a size.")
        return total

    def teacher_norm(self, mean_square: sp.Expr) -> sp.Expr:
        return mean_square * self.over_modes(VARIANCE * POWER)

    @property
    def _key(self) -> tuple[object, ...]:
        return self._exponent, self._power, self._lowest

    def __repr__(self) -> str:
        power = "" if self._power == 1 else f", teacher_power={self._power}"
        return f"Spectrum.power_law({self._exponent}, oo{power})"
