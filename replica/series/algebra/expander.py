"""Evaluates a SymPy expression on series, by recursion over its tree.

A smooth function is composed with its Taylor series about the limit of its argument. Where an
argument diverges, the function's asymptotic expansion is used: Mills' for H, Stirling's for Γ and
Hankel's for Bessel functions (Abramowitz and Stegun 1964). Exponentially large and small factors
are carried apart, so that they can cancel, and what is smaller than every power is dropped.
"""

import math
from collections.abc import Callable, Hashable, Mapping
from fractions import Fraction
from functools import lru_cache
from typing import Self

import sympy as sp

from replica.series.algebra.field import Element, Field
from replica.series.algebra.power_series import UNIT, Series, TooShortError, combination, constant
from replica.series.algebra.setting import LOG, NoSeriesError
from replica.symbolic.average import Average, Integrated
from replica.symbolic.binding import Binding, free_in, outermost
from replica.symbolic.functions import H, Special, phi
from replica.symbolic.minimum import Minimizer, Minimum, Prox
from replica.symbolic.passes.derivative import derivative
from replica.symbolic.switch import Switch

# A sum of fewer operations than this is multiplied out after `shifts` are put into it.
_SHORT = 16


_GROWING = (sp.cosh, sp.sinh, sp.gamma, sp.factorial, sp.binomial)
_ARGUMENTS = sp.symbols("x:12", cls=sp.Dummy)


class _ExponentialError(NoSeriesError):
    def __init__(self) -> None:
        super().__init__("a term grows exponentially")


class _Mills(sp.Function):
    """H(1/y)/φ(1/y), which has a series in y."""


class _Stirling(sp.Function):
    """What Stirling's formula lacks of ln Γ(1/y), which has a series in y too."""


class _Bose(sp.Function):
    """_Bose(s, μ) is the part of Li_s(exp μ) that is analytic at μ = 0."""


class _Hankel(sp.Function):
    """_Hankel(ν, y) is K_ν(1/y) over its leading form, and with -y that of I_ν."""


class Expander:
    """Expands expressions, given the series of some symbols in `known`.

    Nothing is expanded more than `reach` past its leading exponent. `shifts` has formulas such as q
    = 1 - c·s², which are put into sums before those are expanded, so that 1 - q loses no orders.
    Integrals are left to a subclass.
    """

    def __init__(
        self,
        field: Field,
        known: Mapping[sp.Expr, Series],
        reach: int,
        shifts: Mapping[sp.Symbol, sp.Expr] | None = None,
    ) -> None:
        self.field, self.reach, self.shifts = field, reach, shifts or {}
        self.symbols = {symbol for symbol in known if symbol.is_Symbol}
        self._series = dict(known)
        self._powers: dict[sp.Expr, list[Series]] = {}
        self._children: dict[Hashable, Self] = {}

    def __call__(self, expr: sp.Expr) -> Series:
        if expr not in self._series:
            series = self.untrimmed(expr)
            self._series[expr] = series if expr.is_Mul or expr.is_Pow else series.trimmed()
        return self._series[expr]

    def untrimmed(self, expr: sp.Expr) -> Series:
        """The series of `expr`, whose first terms may be zeros that their form does not show."""
        try:
            return self._series[expr] if expr in self._series else self._new(expr)
        except (ZeroDivisionError, _ExponentialError):
            if not (expr.is_Mul or expr.is_Pow or expr.is_Add or isinstance(expr, sp.log)):
                raise
            return self._beyond_powers(expr)

    def given(self, variable: sp.Symbol, series: Series) -> Self:
        """An expander like this one, in which `variable` has this series.

        It is kept, since the integrals of one equation share their regions and most subexpressions.
        """
        key = variable, series.fingerprint
        if key not in self._children:
            kept = {e: s for e, s in self._series.items() if not e.has(variable)}
            known = {**kept, variable: series}
            self._children[key] = type(self)(self.field, known, self.reach, self.shifts)
        return self._children[key]

    def _integral(self, integral: Integrated) -> Series:
        raise NoSeriesError("the tail of an integrand holds another integral")

    def _new(self, expr: sp.Expr) -> Series:
        field = self.field
        if self.symbols.isdisjoint(free_in(expr)):
            odd = (a for a in outermost(expr, Average) if cancels(a.body, a.variable))
            return constant(field.element(expr.xreplace(dict.fromkeys(odd, sp.S.Zero))))
        if expr.is_Add:
            terms = sp.Add.make_args(_shifted(expr, tuple(self.shifts.items())))
            return combination(field, [(field.one, self(term)) for term in terms])
        if expr.is_Mul:
            factors = sorted(map(self, expr.args), key=lambda series: len(series.terms))
            return math.prod(factors[1:], start=factors[0])
        if expr.is_Pow:
            if not expr.exp.is_Rational:
                return self._exponential(self(expr.exp) * self(sp.log(expr.base)))
            return self.finite(self(expr.base)) ** Fraction(expr.exp.p, expr.exp.q)
        if isinstance(expr, Integrated):
            return self._integral(expr)
        if isinstance(expr, Minimum | Minimizer):
            return self._minimum(expr)
        if not isinstance(expr, sp.Function):
            raise NoSeriesError(f"{expr} is known only by its definition")
        if isinstance(expr, Switch):
            return self(expr.args[1 if self.sign(self(expr.args[0])) > 0 else 2])
        if isinstance(expr, sp.exp):
            return self._exponential(self(expr.args[0]))
        if isinstance(expr, sp.log):
            return self.logarithm(self(expr.args[0]))
        return self._function(expr)

    def logarithm(self, series: Series) -> Series:
        """The series of a logarithm, in which `LOG` stands for ln s."""
        field, series = self.field, self.finite(series)
        lead = sp.expand_log(sp.log(field.expression(series.leading)))
        head = field.element(lead + LOG * sp.Rational(series.valuation, UNIT))
        return constant(head) + series.relative().log1p()

    def _beyond_powers(self, expr: sp.Expr) -> Series:
        """The series of an expression with exponentially large or small parts, as in φ(x)/H(x)."""
        if isinstance(expr, sp.log):
            exponent, rest = self._scaled(expr.args[0])
            return self(exponent) + self.logarithm(self(rest))
        exponent, rest = self._scaled(expr)
        if rest == expr:
            raise ZeroDivisionError
        scale = self._exponential(self(exponent))
        return scale * self(rest) if scale.terms else scale

    def _scaled(self, expr: sp.Expr) -> tuple[sp.Expr, sp.Expr]:
        """The E and S for which expr = exp(E)·S to every power, where S has a series."""
        if self.symbols.isdisjoint(free_in(expr)):
            return sp.S.Zero, expr
        if expr.is_Mul:
            exponents, rests = zip(*map(self._scaled, expr.args), strict=True)
            return sp.Add(*exponents), sp.Mul(*rests)
        if expr.is_Pow and expr.exp.is_Rational:
            exponent, rest = self._scaled(expr.base)
            return exponent * expr.exp, rest**expr.exp
        if expr.is_Add:
            (top, total), *others = map(self._scaled, expr.args)
            for exponent, rest in others:
                if not (side := self._divergence_sign(sp.expand(exponent - top))):
                    total += sp.exp(sp.expand(exponent - top)) * rest
                elif side > 0:
                    top, total = exponent, rest
            return top, total
        if expr.is_Pow:
            expr = sp.exp(expr.exp * sp.log(expr.base), evaluate=False)
        if isinstance(expr, sp.binomial | sp.factorial):
            return self._scaled(expr.rewrite(sp.gamma))
        if isinstance(expr, sp.gamma) and self._divergence_sign(x := expr.args[0]) > 0:
            return (x - sp.S.Half) * sp.log(x) - x + _Stirling(1 / x), sp.sqrt(2 * sp.pi)
        if (
            isinstance(expr, sp.besseli | sp.besselk)
            and self._divergence_sign(x := expr.args[1]) > 0
        ):
            way = 1 if isinstance(expr, sp.besselk) else -1
            return -way * x, sp.sqrt(sp.pi**way / (2 * x)) * _Hankel(expr.args[0], way / x)
        if isinstance(expr, sp.erfc):
            return self._scaled(2 * H(sp.sqrt(2) * expr.args[0]))
        if isinstance(expr, sp.exp | sp.cosh | sp.sinh | phi | H):
            x = expr.args[0]
            if (side := self._divergence_sign(x)) and isinstance(expr, sp.exp):
                return x, sp.S.One
            if side and isinstance(expr, sp.cosh | sp.sinh):
                return side * x, sp.S.Half * (side if isinstance(expr, sp.sinh) else 1)
            if side and isinstance(expr, phi):
                return -(x**2) / 2, phi(0)
            if side > 0:
                return -(x**2) / 2, phi(0) * _Mills(1 / x)
        return sp.S.Zero, expr

    def _divergence_sign(self, expr: sp.Expr) -> int:
        """The sign of the infinity that `expr` runs to as a power, or 0."""
        series = self(expr)
        return self.sign(series) if series.terms and series.valuation < 0 else 0

    def finite(self, series: Series) -> Series:
        """The series cut at `reach` past its leading term, so that its functions are finite."""
        return series.cut(series.valuation + self.reach) if len(series.terms) > 1 else series

    def sign(self, series: Series) -> int:
        """The sign of a series for small s. It raises if that depends on the open symbols."""
        sign = self.field.sign(series.leading)
        if sign is None:
            lead = self.field.expression(series.leading)
            raise NoSeriesError(f"it depends on the sign of {lead}")
        return sign

    def _split(self, series: Series) -> tuple[sp.Expr, Series]:
        """The limit of a bounded series, and the rest."""
        if series.order <= 0:
            raise TooShortError
        head = series.terms.get(0, self.field.zero)
        rest = series - constant(head)
        return self.field.expression(head), rest.cut(self.reach) if rest.terms else rest

    def _exponential(self, series: Series) -> Series:
        """The series of an exponential, which is zero if the exponent runs to -∞ as a power."""
        if series.terms and series.valuation < 0:
            if self.sign(series) > 0:
                raise _ExponentialError
            return Series(self.field, {})
        head, rest = self._split(series)
        power = sp.expand(head).coeff(LOG)
        if not (power * UNIT).is_Integer:
            raise NoSeriesError(f"it has the exponent {power}")
        scale = constant(self.field.element(sp.exp(sp.expand(head - power * LOG))))
        return (scale * rest.exp()).shifted(int(power * UNIT))

    def _function(self, expr: sp.Function) -> Series:
        """The series of a function call, by the rule for where its argument tends."""
        x, argument = expr.args[-1], self(expr.args[-1])
        if (law := _known_series(expr)) is not None:
            powers = self._powers_of(x)
            moments = (self.field.element(sp.S(law(k))) for k in range(len(powers)))
            order = self._split(argument)[1].order
            return combination(self.field, list(zip(moments, powers, strict=True)), order)
        if argument.terms and argument.valuation < 0:
            sign = self.sign(argument)
            if isinstance(expr, sp.atan):
                return self(sign * sp.pi / 2 - sp.atan(1 / x))
            if isinstance(expr, H | phi | sp.tanh | sp.erf | sp.erfc):
                # The rest is smaller than any power.
                return self(expr.func(sign * sp.oo))
            if isinstance(expr, sp.asinh | sp.acosh):
                size = sign * x + sp.sqrt(x**2 + (1 if isinstance(expr, sp.asinh) else -1))
                return self(sign * sp.log(size))
            if isinstance(expr, sp.floor | sp.ceiling):
                raise NoSeriesError("it has ever more steps")
            if isinstance(expr, sp.loggamma):
                return self._beyond_powers(sp.log(sp.gamma(x)))
            if isinstance(expr, (*_GROWING, sp.besseli, sp.besselk)):
                raise _ExponentialError
        if any(self(a).terms and self(a).valuation < 0 for a in expr.args):
            raise NoSeriesError(f"the argument of {expr.func} grows without bound")
        if isinstance(expr, sp.floor | sp.ceiling):
            head, rest = self._split(argument)
            nudge = self.sign(rest) * sp.S.Half if head.is_Integer else 0
            return constant(self.field.element(expr.func(head + nudge)))
        if isinstance(expr, sp.polylog) and self._split(argument)[0] == 1:
            index, distance = expr.args[0], -sp.log(x)
            cusp = sp.gamma(1 - index) * distance ** (index - 1)
            if index.is_Integer:
                cusp = (sp.harmonic(index - 1) - sp.log(distance)) * (-distance) ** (index - 1)
                cusp /= sp.factorial(index - 1)
            return self(cusp + _Bose(index, -distance))
        if isinstance(expr, sp.atanh) and self._split(argument)[0] in (1, -1):
            return self((sp.log(1 + x) - sp.log(1 - x)) / 2)
        if isinstance(expr, sp.acos | sp.asin) and (end := self._split(argument)[0]) in (1, -1):
            gap = 2 * sp.asin(sp.sqrt((1 - end * x) / 2))
            rest = self(gap)
            sign = -end if isinstance(expr, sp.asin) else end
            return self(expr.func(end)) + (rest if sign > 0 else -rest)
        if len(expr.args) == 1 and not (slope := expr.func(_ARGUMENTS[0]).fdiff()).has(
            sp.Function, sp.Derivative
        ):
            return self._from_slope(expr, slope)
        varying = [k for k, a in enumerate(expr.args) if a.free_symbols & self.symbols]
        is_special = isinstance(expr, Special) and not expr.indices
        if is_special and not any(expr.fdiff(k + 1).has(Special) for k in varying):
            return self._by_chain_rule(expr, varying)
        template = expr.func(
            *(_ARGUMENTS[k] if k in varying else a for k, a in enumerate(expr.args))
        )
        heads = {_ARGUMENTS[k]: self._split(self(expr.args[k]))[0] for k in varying}
        order = min(self._split(self(expr.args[k]))[1].order for k in varying)
        return self._taylor(
            template, [(_ARGUMENTS[k], expr.args[k]) for k in varying], heads, order
        )

    def _from_slope(self, call: sp.Function, slope: sp.Expr) -> Series:
        """The series of an inverse function, by integrating that of its algebraic derivative."""
        field, (head, rest) = self.field, self._split(self(call.args[0]))
        powers = self._powers_of(call.args[0])
        moved = Series(field, {0: field.element(head), UNIT: field.one})
        rates = Expander(field, {_ARGUMENTS[0]: moved}, len(powers) * UNIT)(slope)
        if any(k < 0 or k % UNIT for k in rates.terms):
            raise NoSeriesError("a function is not smooth where it is needed")
        parts = [(self._value(call.func(head), {}), powers[0])] + [
            (rates.terms.get((k - 1) * UNIT, field.zero) * Fraction(1, k), power)
            for k, power in list(enumerate(powers))[1:]
        ]
        return combination(field, parts, rest.order)

    def _by_chain_rule(self, call: sp.Function, varying: list[int]) -> Series:
        """The series of a function with elementary partial derivatives, from its derivative in s.

        That is far shorter work than a Taylor series in several arguments.
        """
        field, heads, rate = self.field, list(call.args), Series(self.field, {})
        for k in varying:
            heads[k], rest = self._split(self(call.args[k]))
            moved = {n: c * n for n, c in rest.terms.items()}
            rate += self(call.fdiff(k + 1)) * Series(field, moved, rest.order)
        if rate.order <= 0:
            raise TooShortError
        if rate.valuation <= 0 or any(field.holds(c, LOG) for c in rate.terms.values()):
            raise NoSeriesError("a function is not smooth where it is needed")
        terms = {n: c * Fraction(1, n) for n, c in rate.terms.items()}
        return Series(field, {0: self._value(call.func(*heads), {}), **terms}, rate.order)

    def _taylor(
        self, f: sp.Expr, arguments: list[tuple[sp.Symbol, sp.Expr]], heads: dict, order: int
    ) -> Series:
        """The Taylor series of f about `heads`, composed with each of its arguments in turn."""
        (symbol, argument), *others = reversed(arguments)
        parts, total = [], Series(self.field, {}, order)
        for k, power in enumerate(self._powers_of(argument)):
            if power.valuation >= order:
                break
            rate = _derivative(f, symbol, k) / math.factorial(k)
            if len(heads) == 1 and _is_singular(rate, heads):
                rate = _coefficient(f, symbol, heads[symbol], k)
            if others:
                total += self._taylor(rate, others[::-1], heads, order - power.valuation) * power
            else:
                parts.append((self._value(rate, heads), power))
        return total + combination(self.field, parts, order)

    def _value(self, f: sp.Expr, heads: dict) -> Element:
        if _is_singular(f, heads):
            raise NoSeriesError("a function is not smooth where it is needed")
        return self.field.element(f.xreplace(heads))

    def _powers_of(self, argument: sp.Expr) -> list[Series]:
        """The powers of the argument's distance from its limit, as far as they are known."""
        if argument not in self._powers:
            rest, powers = self._split(self(argument))[1], [constant(self.field.one)]
            while rest.terms and powers[-1].valuation < rest.order:
                powers.append((powers[-1] * rest).cut(rest.order))
            self._powers[argument] = powers
        return self._powers[argument]

    def _minimum(self, expr: Minimum | Minimizer) -> Series:
        """The series of a minimum or a minimizer.

        It is found by Newton's method on the slope, from the minimizer of the leading term. Each
        step doubles the order.
        """
        h, field = expr.variable, self.field
        if isinstance(expr, Minimum):
            return self.given(h, self(Minimizer(*expr.args)))(expr.body)
        centre = Prox(*expr.args).centre
        if centre is not sp.nan and self._divergence_sign(centre):
            return self(centre) + self(Minimizer(expr.body.xreplace({h: centre + h}), h))
        slope, level = derivative(expr.body, h), constant(field.element(h))
        whole = self.given(h, level)(slope)
        leading, shift = field.expression(whole.leading), -whole.valuation
        curvature = derivative(leading, h)
        if curvature == 0:
            raise NoSeriesError("a minimizer grows without bound")
        if not curvature.has(h):
            head = -leading.xreplace({h: sp.S.Zero}) / curvature
        else:
            stated = field.expression(self.given(h, level)(expr.body).terms[-shift])
            head = Minimizer(sp.expand_mul(stated).as_independent(h, as_Add=True)[1], h)
            field.relate(leading.xreplace({h: head}))
        lead = field.element(curvature.xreplace({h: head}))
        found, done = constant(field.element(head)).cut(self.reach), 0
        while True:
            residual = self.given(h, found)(slope).shifted(shift)
            fresh = next((k for k in residual.terms if k > done), None)
            if fresh is None:
                return found.cut(residual.order)
            # The terms at the solved orders vanish, though their form need not show it.
            left = {k: c for k, c in residual.terms.items() if k >= fresh}
            rate = self.given(h, found.cut(fresh))(derivative(slope, h)).shifted(shift)
            later = {k: c for k, c in rate.terms.items() if k > 0}
            rate = Series(field, {0: lead, **later}, max(min(rate.order, fresh), 1))
            step = Series(field, left, residual.order) * rate ** Fraction(-1)
            found, done = found - Series(field, step.terms), step.order - 1


@lru_cache(maxsize=4096)
def _shifted(total: sp.Expr, shifts: tuple[tuple[sp.Symbol, sp.Expr], ...]) -> sp.Expr:
    """A short polynomial sum with the `shifts` put in and multiplied out; any other as it is."""
    if shifts and not total.has(sp.Function, Binding) and sp.count_ops(total) < _SHORT:
        for symbol, formula in reversed(shifts):
            if total.has(symbol) and total.is_polynomial(symbol):
                total = sp.expand(total.xreplace({symbol: formula}))
    return total


@lru_cache(maxsize=4096)
def _derivative(f: sp.Expr, symbol: sp.Symbol, count: int) -> sp.Expr:
    return (
        sp.expand(_derivative(f, symbol, count - 1).diff(symbol), log=False, power_exp=False)
        if count
        else f
    )


def _is_singular(f: sp.Expr, heads: dict) -> bool:
    return bool(f.has(sp.Derivative, sp.Subs) or f.xreplace(heads).has(sp.nan, sp.zoo))


@lru_cache(maxsize=256)
def _coefficient(f: sp.Expr, x: sp.Symbol, head: sp.Expr, count: int) -> sp.Expr:
    """A Taylor coefficient by SymPy's own series, for where the derivative is 0/0.

    That of LambertW is so at zero.
    """
    try:
        polynomial = f.xreplace({x: head + x}).series(x, 0, count + 1).removeO()
    except (NotImplementedError, ValueError, sp.PoleError):
        return sp.nan
    return polynomial.coeff(x, count) if polynomial.is_polynomial(x) else sp.nan


def _known_series(call: sp.Function) -> Callable[[int], sp.Expr | int] | None:
    """The formula for the k-th coefficient in the last argument, if `call` has one here."""
    index = call.args[0]
    laws: dict[type, Callable[[int], sp.Expr | int]] = {
        _Mills: lambda k: (-1) ** (k // 2) * sp.factorial2(k - 2) if k % 2 else 0,
        _Stirling: lambda k: sp.bernoulli(k + 1) / (k * (k + 1)) if k % 2 else 0,
        _Bose: lambda k: 0 if index - k == 1 else sp.zeta(index - k) / sp.factorial(k),
        _Hankel: lambda k: sp.prod(
            (4 * index**2 - (2 * j - 1) ** 2) / (8 * j) for j in range(1, k + 1)
        ),
    }
    return laws.get(type(call))


def cancels(f: sp.Expr, t: sp.Symbol) -> bool:
    """Whether f is odd, and has no pole that would make its mean diverge instead."""
    real = sp.Dummy(real=True)
    regular = sp.denom(f).xreplace({t: real}).is_positive
    return bool(regular) and sp.factor_terms(f.xreplace({t: -t})) == -sp.factor_terms(f)
