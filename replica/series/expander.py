"""Evaluates a SymPy expression on series."""

import math
from collections.abc import Callable, Mapping
from fractions import Fraction
from functools import lru_cache

import sympy as sp

from replica.errors import ReplicaError, UnsupportedError
from replica.series.field import Element, Field
from replica.series.power_series import UNIT, Series, TooShortError, combination, constant
from replica.symbolic.average import Area, Average
from replica.symbolic.binding import Binding, outermost
from replica.symbolic.functions import H, phi
from replica.symbolic.minimum import Minimizer, Minimum
from replica.symbolic.passes.breakpoints import at_breakpoints, on_side
from replica.symbolic.passes.gaussian import closed_mean
from replica.symbolic.switch import Switch

LOG = sp.Dummy("log")
"""Stands for the logarithm of the small quantity."""

_ARGUMENTS = sp.symbols("x:8", cls=sp.Dummy)


class NoSeriesError(UnsupportedError):
    def __init__(self, cause: str) -> None:
        super().__init__(
            f"No expansion was found, as {cause}: solve at a small or large value instead."
        )


class _ExponentialError(NoSeriesError):
    def __init__(self) -> None:
        super().__init__("a term grows exponentially")


class _Mills(sp.Function):
    """H(1/y)/φ(1/y), which has a series in y."""


class Expander:
    """`known` gives the series of some symbols. Nothing is expanded past `reach` relative terms."""

    def __init__(self, field: Field, known: Mapping[sp.Expr, Series], reach: int) -> None:
        self.field, self.reach = field, reach
        self.symbols = {symbol for symbol in known if symbol.is_Symbol}
        self._series = dict(known)
        self._powers: dict[sp.Expr, list[Series]] = {}

    def __call__(self, expr: sp.Expr) -> Series:
        if expr not in self._series:
            try:
                self._series[expr] = self._new(expr)
            except (ZeroDivisionError, _ExponentialError):
                if expr.is_Mul or expr.is_Pow or expr.is_Add or isinstance(expr, sp.log):
                    self._series[expr] = self._beyond_powers(expr)
                else:
                    raise
        return self._series[expr]

    def _with(self, variable: sp.Symbol, series: Series) -> "Expander":
        kept = {e: s for e, s in self._series.items() if variable not in e.free_symbols}
        return Expander(self.field, {**kept, variable: series}, self.reach)

    def _new(self, expr: sp.Expr) -> Series:
        field = self.field
        if not expr.free_symbols & self.symbols:
            odd = (a for a in outermost(expr, Average) if _cancels(a.body, a.variable))
            return constant(field.element(expr.xreplace(dict.fromkeys(odd, sp.S.Zero))))
        if expr.is_Add:
            return combination(field, [(field.one, self(term)) for term in expr.args])
        if expr.is_Mul:
            factors = sorted(map(self, expr.args), key=lambda series: len(series.terms))
            return math.prod(factors[1:], start=factors[0])
        if expr.is_Pow:
            if not expr.exp.is_Rational:
                return self._exponential(self(expr.exp) * self(sp.log(expr.base)))
            return self._finite(self(expr.base)) ** Fraction(expr.exp.p, expr.exp.q)
        if isinstance(expr, Average):
            return self._average(expr)
        if isinstance(expr, Binding):
            return self._binding(expr)
        if isinstance(expr, Switch):
            return self(expr.args[1 if self._sign(self(expr.args[0])) > 0 else 2])
        if isinstance(expr, sp.exp):
            return self._exponential(self(expr.args[0]))
        if isinstance(expr, sp.log):
            return self._logarithm(self(expr.args[0]))
        return self._function(expr)

    def _logarithm(self, series: Series) -> Series:
        field, series = self.field, self._finite(series)
        lead = sp.expand_log(sp.log(field.expression(series.leading)))
        head = field.element(lead + LOG * sp.Rational(series.valuation, UNIT))
        return constant(head) + series.relative().log1p()

    def _beyond_powers(self, expr: sp.Expr) -> Series:
        """For parts that are exponentially large or small, as in ln H(x) and φ(x)/H(x)."""
        if isinstance(expr, sp.log):
            exponent, rest = self._scaled(expr.args[0])
            return self(exponent) + self._logarithm(self(rest))
        exponent, rest = self._scaled(expr)
        if rest == expr:
            raise ZeroDivisionError
        scale = self._exponential(self(exponent))
        return scale * self(rest) if scale.terms else scale

    def _scaled(self, expr: sp.Expr) -> tuple[sp.Expr, sp.Expr]:
        """E and S with expr = exp(E)·S to every power, where S has a series."""
        if expr.is_Mul:
            exponents, rests = zip(*map(self._scaled, expr.args), strict=True)
            return sp.Add(*exponents), sp.Mul(*rests)
        if expr.is_Pow and expr.exp.is_Rational:
            exponent, rest = self._scaled(expr.base)
            return exponent * expr.exp, rest**expr.exp
        if expr.is_Add:
            (top, total), *others = map(self._scaled, expr.args)
            for exponent, rest in others:
                if not (side := self._heading(sp.expand(exponent - top))):
                    total += sp.exp(sp.expand(exponent - top)) * rest
                elif side > 0:
                    top, total = exponent, rest
            return top, total
        if expr.is_Pow:
            expr = sp.exp(expr.exp * sp.log(expr.base), evaluate=False)
        if isinstance(expr, sp.erfc):
            return self._scaled(2 * H(sp.sqrt(2) * expr.args[0]))
        if isinstance(expr, sp.exp | sp.cosh | sp.sinh | phi | H):
            x = expr.args[0]
            if (side := self._heading(x)) and isinstance(expr, sp.exp):
                return x, sp.S.One
            if side and isinstance(expr, sp.cosh | sp.sinh):
                return side * x, sp.S.Half * (side if isinstance(expr, sp.sinh) else 1)
            if side and isinstance(expr, phi):
                return -(x**2) / 2, phi(0)
            if side > 0:
                return -(x**2) / 2, phi(0) * _Mills(1 / x)
        return sp.S.Zero, expr

    def _heading(self, expr: sp.Expr) -> int:
        """The sign of the infinity that `expr` runs to as a power, or 0."""
        series = self(expr)
        return self._sign(series) if series.terms and series.valuation < 0 else 0

    def _finite(self, series: Series) -> Series:
        return series.cut(series.valuation + self.reach) if len(series.terms) > 1 else series

    def _sign(self, series: Series) -> int:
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
        if series.terms and series.valuation < 0:
            if self._sign(series) > 0:
                raise _ExponentialError
            return Series(self.field, {})
        head, rest = self._split(series)
        power = sp.expand(head).coeff(LOG)
        if not (power * UNIT).is_Integer:
            raise NoSeriesError(f"it has the exponent {power}")
        scale = constant(self.field.element(sp.exp(sp.expand(head - power * LOG))))
        return (scale * rest.exp()).shifted(int(power * UNIT))

    def _function(self, expr: sp.Function) -> Series:
        x, argument = expr.args[-1], self(expr.args[-1])
        if isinstance(expr, _Mills):
            powers = self._powers_of(x)
            moments = (self.field.number(_mills_coefficient(k)) for k in range(len(powers)))
            order = self._split(argument)[1].order
            return combination(self.field, list(zip(moments, powers, strict=True)), order)
        if argument.terms and argument.valuation < 0:
            sign = self._sign(argument)
            if isinstance(expr, sp.atan):
                return self(sign * sp.pi / 2 - sp.atan(1 / x))
            if isinstance(expr, H | phi | sp.tanh | sp.erf | sp.erfc):
                # The rest is smaller than any power.
                return self(expr.func(sign * sp.oo))
            if isinstance(expr, sp.cosh | sp.sinh):
                raise _ExponentialError
        if any(self(a).terms and self(a).valuation < 0 for a in expr.args):
            raise NoSeriesError(f"the argument of {expr.func} grows without bound")
        if isinstance(expr, sp.acos | sp.asin) and (end := self._split(argument)[0]) in (1, -1):
            gap = 2 * sp.asin(sp.sqrt((1 - end * x) / 2))
            rest = self(gap)
            sign = -end if isinstance(expr, sp.asin) else end
            return self(expr.func(end)) + (rest if sign > 0 else -rest)
        varying = [k for k, a in enumerate(expr.args) if a.free_symbols & self.symbols]
        template = expr.func(
            *(_ARGUMENTS[k] if k in varying else a for k, a in enumerate(expr.args))
        )
        heads = {_ARGUMENTS[k]: self._split(self(expr.args[k]))[0] for k in varying}
        order = min(self._split(self(expr.args[k]))[1].order for k in varying)
        return self._taylor(
            template, [(_ARGUMENTS[k], expr.args[k]) for k in varying], heads, order
        )

    def _taylor(
        self, f: sp.Expr, arguments: list[tuple[sp.Symbol, sp.Expr]], heads: dict, order: int
    ) -> Series:
        (symbol, argument), *others = reversed(arguments)
        parts, total = [], Series(self.field, {}, order)
        for k, power in enumerate(self._powers_of(argument)):
            if power.valuation >= order:
                break
            derivative = _derivative(f, symbol, k) / math.factorial(k)
            if len(heads) == 1 and _is_singular(derivative, heads):
                derivative = _coefficient(f, symbol, heads[symbol], k)
            if others:
                total += (
                    self._taylor(derivative, others[::-1], heads, order - power.valuation) * power
                )
            else:
                parts.append((self._value(derivative, heads), power))
        return total + combination(self.field, parts, order)

    def _value(self, f: sp.Expr, heads: dict) -> Element:
        if _is_singular(f, heads):
            raise NoSeriesError("a function is not smooth where it is needed")
        return self.field.element(f.xreplace(heads))

    def _powers_of(self, argument: sp.Expr) -> list[Series]:
        if argument not in self._powers:
            rest, powers = self._split(self(argument))[1], [constant(self.field.one)]
            while rest.terms and powers[-1].valuation < rest.order:
                powers.append((powers[-1] * rest).cut(rest.order))
            self._powers[argument] = powers
        return self._powers[argument]

    # Bound variables

    def _binding(self, expr: Binding) -> Series:
        x = expr.variable
        if isinstance(expr, Minimum | Minimizer):
            raise NoSeriesError("its leading coefficients solve transcendental equations")
        if isinstance(expr, Area) and not sp.Tuple(*expr.args[2:]).free_symbols & self.symbols:
            inside = self._with(x, constant(self.field.element(x)))(expr.body)
            return self._integrated(inside, x, expr.with_body)
        raise NoSeriesError("the ends of an integral move")

    def _integrated(
        self, series: Series, t: sp.Symbol, integral: Callable[[sp.Expr], sp.Expr]
    ) -> Series:
        field = self.field
        field.has_integrated = True

        def term(element: Element) -> Element:
            parts = field.separated(element, t)
            return field.dot([(c, field.element(integral(f))) for c, f in parts])

        return series.mapped(term)

    def _average(self, average: Average) -> Series:
        t, field = average.variable, self.field
        body, points = at_breakpoints(average.body, t)
        far = {
            p: self._sign(self(p)) < 0 for p in points if self(p).terms and self(p).valuation < 0
        }
        near = [point for point in points if point not in far]
        body = on_side(body, t, far)
        if not near:
            rates = [(self(c), power) for c, power in _monomials(body, t)]
            rate, power = min(rates, key=lambda r: r[0].valuation / r[1], default=(None, 1))
            if rate is not None and rate.terms and rate.valuation < 0:
                return self._narrow(body, t, rate, power)
            return self._moments(self._with(t, constant(field.element(t)))(body), t, 0)
        if len(near) > 1:
            raise NoSeriesError("an integrand has several kinks")
        # Measured from the kink, the two sides are fixed half-lines.
        (c,) = near
        inside = self._with(t, constant(field.element(t)))
        sides = ((side, on_side(body, t, {c: side > 0}).xreplace({t: t + c})) for side in (1, -1))
        above, below = (
            self._moments(inside(f * sp.exp(-c * t - c**2 / 2)), t, side) for side, f in sides
        )
        return above + below

    def _moments(self, series: Series, t: sp.Symbol, side: int) -> Series:
        """The Gaussian integral over the half-line on this `side`, or over the whole line."""
        field = self.field

        def integral(f: sp.Expr) -> sp.Expr:
            if not side and _cancels(f, t):
                return sp.S.Zero
            return Average(Switch(side * t, f, 0) if side else f, t).doit()

        def term(element: Element) -> Element:
            powers = field.powers(element, t)
            if powers is None:
                return self._integrated(constant(element), t, integral).terms.get(0, field.zero)
            return field.dot([(c, field.element(_moment(k, side))) for k, c in powers if c])

        return series.mapped(term)

    def _narrow(self, body: sp.Expr, t: sp.Symbol, rate: Series, power: int) -> Series:
        """An integrand that lives where rate·t^power is of order one, and sees a flat Gaussian."""
        x = sp.Symbol("x") if t.name != "x" else t
        width = self._finite(rate if self._sign(rate) > 0 else -rate) ** Fraction(-1, power)
        inside = self._with(t, constant(self.field.element(x)) * width)

        def integral(f: sp.Expr) -> sp.Expr:
            average = Average(f / phi(x), x)
            try:
                self.field.typical(average)
            except ReplicaError:
                raise NoSeriesError(
                    "an integrand is narrow in one place but has wide tails"
                ) from None
            closed = closed_mean(average.body, x, sp.S.Zero, sp.S.One) if power > 1 else None
            return average if closed is None else closed

        return self._integrated(inside(body * phi(t)), x, integral) * width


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
    """By SymPy's own series, where its derivative is 0/0, as that of LambertW is at zero."""
    try:
        polynomial = f.xreplace({x: head + x}).series(x, 0, count + 1).removeO()
    except (NotImplementedError, ValueError, sp.PoleError):
        return sp.nan
    return polynomial.coeff(x, count) if polynomial.is_polynomial(x) else sp.nan


def _mills_coefficient(power: int) -> int:
    return (-1) ** (power // 2) * int(sp.factorial2(power - 2)) if power % 2 else 0


def _moment(power: int, side: int) -> sp.Expr:
    half = 2 ** sp.Rational(power, 2) * sp.gamma(sp.Rational(power + 1, 2)) / (2 * sp.sqrt(sp.pi))
    return half * (side**power if side else 1 + (-1) ** power)


def _cancels(f: sp.Expr, t: sp.Symbol) -> bool:
    """Whether f is odd, and has no pole that would make its mean diverge instead."""
    real = sp.Dummy(real=True)
    regular = sp.denom(f).xreplace({t: real}).is_positive
    return bool(regular) and sp.factor_terms(f.xreplace({t: -t})) == -sp.factor_terms(f)


def _monomials(body: sp.Expr, t: sp.Symbol) -> list[tuple[sp.Expr, int]]:
    """The terms c·tᵏ of the functions' polynomial arguments, as pairs (c, k)."""
    arguments = {a for call in body.atoms(sp.Function) for a in call.args if t in a.free_symbols}
    found, free = [], body.free_symbols
    for argument in sp.ordered(arguments):
        if argument.free_symbols <= free and argument.is_polynomial(t):
            slope, power = argument.diff(t), 1
            while slope != 0:
                found.append((slope.xreplace({t: sp.S.Zero}), power))
                slope, power = slope.diff(t) / (power + 1), power + 1
    return found
