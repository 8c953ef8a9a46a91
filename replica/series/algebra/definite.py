"""Closed forms of the finite parts of integrals over (0, 1) or (0, ∞), which boundary layers leave.

An integrand is split into products x^p·g(x). Integration by parts reduces each to one of a few
classical families: Gaussian moments, Euler's beta integral, and the integrals of Fermi and Bose
statistics. SymPy's `integrate` is not used, since it knows no finite parts.
"""

import math
from functools import lru_cache, reduce

import sympy as sp
from flint import fmpq, fmpq_mat

from replica.series.algebra.constants import ends
from replica.series.algebra.setting import Setting
from replica.symbolic.functions import H, phi
from replica.symbolic.passes.derivative import derivative
from replica.symbolic.signs import root

_LOGISTIC = (sp.tanh, sp.cosh, sp.sinh, sp.exp)


class _NoClosedFormError(Exception):
    """The integral has no closed form that is known here."""


def closed_part(f: sp.Expr, x: sp.Symbol, upper: sp.Expr, setting: Setting) -> sp.Expr | None:
    """The finite part of ∫ f dx from 0 to `upper`, or None if no closed form is known here."""
    try:
        return _Parts(x, upper, setting)(f)
    except _NoClosedFormError:
        return None


class _Parts:
    """Integrates sums of products over one range, and remembers the results in the setting."""

    def __init__(self, x: sp.Symbol, upper: sp.Expr, setting: Setting) -> None:
        self.x, self.upper, self.setting = x, upper, setting

    def __call__(self, f: sp.Expr) -> sp.Expr:
        if f.is_Add:
            return sp.Add(*map(self, f.args))
        scale, f = f.as_independent(self.x, as_Add=False)
        key = ("closed", f, self.upper)
        if scale != 0 and key not in self.setting.memory:
            self.setting.memory[key] = self._product(f)
        return scale and scale * self.setting.memory[key]

    def _product(self, f: sp.Expr) -> sp.Expr:
        """The finite part for one product, by the rule of the family that it belongs to."""
        x, factors = self.x, f.as_powers_dict()
        p = sp.S(factors.get(x, 0))
        g = sp.Mul(*(factor for factor in sp.Mul.make_args(f) if factor.as_base_exp()[0] != x))
        if g == 1:
            return sp.S.Zero if self.upper == sp.oo or p == -1 else 1 / (p + 1)
        if (wide := sp.expand_mul(f, deep=False)).is_Add:
            return self(wide)
        gaussians = [h for h in sp.Mul.make_args(g) if isinstance(h.as_base_exp()[0], phi)]
        gaussians += [h for h in sp.Mul.make_args(g) if isinstance(h, sp.exp)]
        rest = sp.Mul(*(factor for factor in sp.Mul.make_args(g) if factor not in gaussians))
        tails = all(isinstance(b, H | sp.erf | sp.erfc) and e > 0 for b, e in _powers(rest))
        if gaussians and rest.as_base_exp()[0] == sp.log(x) and p > -1:
            # Each logarithm is a derivative in the exponent.
            power = sp.Dummy(positive=True)
            plain = self._gaussian(power - 1, sp.Mul(*gaussians), sp.S.One)
            return sp.expand(plain.diff(power, rest.as_base_exp()[1]).subs(power, p + 1))
        if gaussians and tails:
            return self._gaussian(p, sp.Mul(*gaussians), rest)
        if (tails or isinstance(g, sp.log | sp.atan)) and p != -1:
            whole = x ** (p + 1) / (p + 1)
            return self._boundary_terms(whole * g) - self(whole * derivative(g, x))
        if self.upper == sp.oo and g.has(*_LOGISTIC) and p.is_Integer and p >= 0:
            return _logistic(int(p), g, x)
        return self._beta(p, g)

    def _boundary_terms(self, antiderivative: sp.Expr) -> sp.Expr:
        """The finite part of an antiderivative at the upper end, less that at zero."""
        first, last = (
            end.tail(antiderivative, self.x, 0, self.setting).get((sp.S.Zero, 0), 0)
            for end in ends(sp.S.Zero, self.upper)
        )
        return sp.S(last - first)

    def _gaussian(self, p: sp.Rational, gaussian: sp.Expr, tails: sp.Expr) -> sp.Expr:
        """The integral of x^p·gaussian·tails, where ln `gaussian` is at most quadratic.

        `tails` is a product of Gaussian tails or error functions.
        """
        x, at_zero = self.x, {self.x: sp.S.Zero}
        slope = sp.expand(derivative(gaussian, x) / gaussian)
        drift, curvature = slope.xreplace(at_zero), -derivative(slope, x)
        if curvature.has(x) or not slope.is_polynomial(x):
            raise _NoClosedFormError
        if tails == 1 and self.upper == sp.oo and 0 in (drift, curvature):
            rate, degree = (curvature / 2, 2) if drift == 0 else (-drift, 1)
            if self.setting.sign(rate, True) != 1:
                raise _NoClosedFormError
            return gaussian.xreplace(at_zero) * _gamma((p + 1) / degree, rate) / degree
        if not p.is_Integer or p < 0 or curvature == 0 or self.setting.sign(curvature, True) != 1:
            raise _NoClosedFormError
        if p > 0:
            lower = x ** (p - 1) * tails
            inside = self(drift * lower * gaussian) + self(
                sp.expand_mul(derivative(lower, x) * gaussian)
            )
            return (inside - self._boundary_terms(lower * gaussian)) / curvature
        width, mean = 1 / root(curvature), drift / curvature
        area = sp.powsimp(gaussian.rewrite(sp.exp).xreplace({x: mean})).expand() * width / phi(0)
        if tails == 1:
            return area * (
                H(-mean / width) - H(sp.oo if self.upper == sp.oo else (1 - mean) / width)
            )
        if not isinstance(tails, H) or drift != 0 or self.upper != sp.oo:
            raise _NoClosedFormError
        if (steepness := sp.cancel(tails.args[0] / x)).has(x):
            raise _NoClosedFormError
        return area * (sp.S.One / 4 - sp.atan(steepness * width) / (2 * sp.pi))

    def _beta(self, p: sp.Rational, g: sp.Expr) -> sp.Expr:
        """The integral of x^p·(a + b·xⁿ)^r over (0, ∞), which is Euler's beta function."""
        (base, r), x = g.as_base_exp(), self.x
        a, term = base.as_independent(x, as_Add=True)
        b, n = term.as_coeff_exponent(x)
        if self.upper != sp.oo or not r.is_Rational or n <= 0 or b.has(x):
            raise _NoClosedFormError
        if any(c == 0 or self.setting.sign(c, True) != 1 for c in (a, b)):
            raise _NoClosedFormError
        m = (p + 1) / n
        # At a pole of either Γ, the finite part is the constant term.
        factors = []
        for z, other, way in ((m, -r - m, 1), (-r - m, m, -1)):
            is_pole = z.is_Integer and z <= 0
            factors.append((-1) ** -z / sp.factorial(-z) if is_pole else sp.gamma(z))
            if is_pole:
                factors.append(sp.digamma(1 - z) - sp.digamma(other) + way * sp.log(a / b))
        return a**r * (a / b) ** m * sp.Mul(*factors) / (n * sp.gamma(-r))


@lru_cache(maxsize=1024)
def _logistic(p: int, g: sp.Expr, x: sp.Symbol) -> sp.Expr:
    """The integral of x^p·g over (0, ∞), as in Sommerfeld's expansion.

    g is a series in u = exp(-rate·x), whose coefficients are polynomials in their index with
    signs that alternate. So the integral is a sum of values of Dirichlet's eta and beta
    functions.
    """
    u = sp.Dummy(positive=True)
    slopes = {call: call.args[0] / x for call in g.atoms(*_LOGISTIC) if call.has(x)}
    if not slopes or not all(slope.is_Rational for slope in slopes.values()):
        raise _NoClosedFormError
    rate = abs(reduce(sp.gcd, slopes.values()))
    written = g.rewrite(*_LOGISTIC, sp.exp).xreplace({x: -sp.log(u) / rate})
    if written.free_symbols != {u} or not written.is_rational_function(u):
        raise _NoClosedFormError
    top, bottom = (sp.Poly(part, u) for part in sp.fraction(sp.cancel(written)))
    if top.degree() <= bottom.degree() == 1 and bottom.eval(1) == 0 and p > 0:
        # Bose's integral, of u/(1 - u).
        return -top.eval(1) / bottom.LC() * math.factorial(p) * sp.zeta(p + 1) / rate ** (p + 1)
    period = 1 if bottom.eval(-1) == 0 else 2
    poles = bottom.degree() // period
    if not (bottom.monic() - (1 + u**period) ** poles).is_zero or not all(
        c.is_Rational for c in top.coeffs()
    ):
        raise _NoClosedFormError
    whole, top = sp.div(top, bottom)
    count = period * max(poles, 1)
    head = (top * sp.invert(bottom, sp.Poly(u**count, u))).rem(sp.Poly(u**count, u))
    total = sp.Add(*(c / sp.S(k) ** (p + 1) for (k,), c in whole.terms() if k))
    for first in range(period if poles else 0):
        points = [(k, (-1) ** (k // period) * head.nth(k)) for k in range(first, count, period)]
        for power, c in _interpolated(points).items():
            s = p + 1 - power
            total += c * (_dirichlet_beta(s) if first else -_eta(s) / sp.S(period) ** s)
    return math.factorial(p) * total / rate ** (p + 1)


def _interpolated(points: list[tuple[int, sp.Rational]]) -> dict[int, sp.Rational]:
    """The coefficients, by power, of the polynomial through these points. Zeros are left out."""
    vandermonde = fmpq_mat([[k**power for power in range(len(points))] for k, _ in points])
    found = vandermonde.solve(fmpq_mat([[fmpq(v.p, v.q)] for _, v in points])).entries()
    return {power: sp.Rational(int(c.p), int(c.q)) for power, c in enumerate(found) if c}


def _powers(product: sp.Expr) -> list[tuple[sp.Expr, sp.Expr]]:
    return [factor.as_base_exp() for factor in sp.Mul.make_args(product) if factor != 1]


def _gamma(m: sp.Rational, rate: sp.Expr) -> sp.Expr:
    """The finite part of ∫ v^(m - 1) exp(-rate·v) dv."""
    if m.is_Integer and m <= 0:
        return (-rate) ** -m * (sp.digamma(1 - m) - sp.log(rate)) / sp.factorial(-m)
    return sp.gamma(m) / rate**m


def _eta(s: int) -> sp.Expr:
    """Dirichlet's eta function, the alternating sum of n^-s."""
    return sp.log(2) if s == 1 else (1 - sp.S(2) ** (1 - s)) * sp.zeta(s)


def _dirichlet_beta(s: int) -> sp.Expr:
    """Dirichlet's beta function, the alternating sum of (2n + 1)^-s, where it has a closed form."""
    if s <= 0:
        return sp.euler(-s) / sp.S(2)
    if s % 2:
        return abs(sp.euler(s - 1)) * (sp.pi / 2) ** s / (2 * sp.factorial(s - 1))
    if s == 2:
        return sp.Catalan
    raise _NoClosedFormError
