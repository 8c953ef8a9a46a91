"""The series of an integral whose integrand has boundary layers, region by region.

The range is cut at every kink, and at the centre of every function that sharpens. Beside a cut,
each length on which something changes gets a region with a variable of its own, and there the
integrand is expanded term by term. Regions are joined by dropping the powers of the cut-offs
between them, which cancel in the sum. So each term is a finite part, and a 1/x leaves a logarithm.

This is the splitting of a range in matched asymptotics (Hinch 1991), known in field theory as the
expansion by regions (Beneke and Smirnov 1998). The lengths are read off Newton polygons.
"""

import math
from collections.abc import Iterator
from contextlib import suppress
from fractions import Fraction
from functools import cache, cmp_to_key, lru_cache
from itertools import filterfalse, pairwise
from typing import NamedTuple

import sympy as sp

from replica.series.algebra.constants import FinitePart, ends
from replica.series.algebra.definite import closed_part
from replica.series.algebra.expander import Expander, cancels
from replica.series.algebra.field import Element
from replica.series.algebra.power_series import (
    EXACT,
    UNIT,
    Series,
    TooShortError,
    combination,
    constant,
)
from replica.series.algebra.setting import LOG, NoSeriesError, Running
from replica.symbolic.average import Area, Average, Integrated, fresh
from replica.symbolic.binding import Binding
from replica.symbolic.functions import H, phi
from replica.symbolic.minimum import Minimizer, Minimum, Prox
from replica.symbolic.passes.breakpoints import at_breakpoints, on_side
from replica.symbolic.passes.derivative import derivative
from replica.symbolic.switch import Switch

# An argument of a higher degree is not treated as a polynomial.
_HIGHEST_DEGREE = 8


Polynomial = tuple[sp.Expr, ...]
"""The coefficients, from that of the constant upwards."""


class _Region(NamedTuple):
    """A part of the range, in which the variable is origin + direction·scale·x.

    The local variable x runs from `lower` to `upper`.
    """

    body: sp.Expr
    origin: sp.Expr
    direction: int
    scale: Series
    lower: sp.Expr = sp.S.Zero
    upper: sp.Expr = sp.oo
    falls: bool = False
    """Whether the Gaussian measure makes the integrand fall at the region's infinite end."""


class IntegralExpander(Expander):
    """An `Expander` that also expands averages and integrals."""

    def _integral(self, integral: Integrated) -> Series:
        return _Integral(self, integral).series()


class _Integral:
    """The expansion of one integral."""

    def __init__(self, expand: Expander, integral: Integrated) -> None:
        self.expand, self.field, self.integral = expand, expand.field, integral
        self.t, self.is_gaussian = integral.variable, isinstance(integral, Average)
        self.one = constant(self.field.one)

    def series(self) -> Series:
        """The series of the integral, as the sum over its regions."""
        integral, t = self.integral, self.t
        lower, upper = integral.lower, integral.upper
        if not (lower.is_infinite or upper.is_infinite) and self._order(lower, upper) > 0:
            return -self.expand(Area(integral.body, t, upper, lower))
        body, kinks = at_breakpoints(integral.body, t)
        regions: list[_Region] = []
        for a, b in pairwise(self._between(lower, upper, kinks)):
            smooth = on_side(body, t, {kink: self._order(kink, a) <= 0 for kink in kinks})
            smooth = self._decided(smooth)
            cuts = self._between(a, b, list(self._centres(smooth)))
            if cuts == [-sp.oo, sp.oo]:
                if self.is_gaussian or not self._scales(smooth, sp.S.Zero).keys() - {0}:
                    return self._over_the_line(smooth)
                cuts.insert(1, sp.S.Zero)
            for start, stop in pairwise(cuts if smooth != 0 else []):
                regions += self._regions(smooth, start, stop)
        self.field.has_integrated = True
        expanded = [(region, *self._expanded(region)) for region in _joined(regions)]
        order = min((series.order for *_, series in expanded), default=EXACT)
        parts = [self._integrated(region, x, series.cut(order)) for region, x, series in expanded]
        return combination(self.field, [(self.field.one, part) for part in parts], order)

    def _decided(self, body: sp.Expr) -> sp.Expr:
        """`body` with each switch that does not hold the variable replaced by its arm."""
        free = self.integral.free_symbols
        return body.replace(
            lambda part: isinstance(part, Switch) and part.args[0].free_symbols <= free,
            lambda part: part.args[1 if self.expand.sign(self.expand(part.args[0])) > 0 else 2],
        )

    # Where to cut

    def _order(self, a: sp.Expr, b: sp.Expr) -> int:
        """The sign of a - b for small s. In an average, a point that diverges is infinite."""
        ranks = [self._infinity(point) for point in (a, b)]
        if any(ranks) or a == b:
            return (ranks[0] > ranks[1]) - (ranks[0] < ranks[1])
        gap = self.expand(a - b)
        if not gap.terms and (gap.order == EXACT or sp.cancel(a - b) == 0):
            return 0
        return self.expand.sign(gap)

    def _infinity(self, point: sp.Expr) -> int:
        """The sign of the infinity at which a point counts as lying, or 0."""
        if point.is_infinite:
            return int(sp.sign(point))
        series = self.expand(point)
        if not series.terms and series.order < 0:
            raise TooShortError
        return self.expand.sign(series) if self.is_gaussian and series.valuation < 0 else 0

    def _between(self, lower: sp.Expr, upper: sp.Expr, points: list[sp.Expr]) -> list[sp.Expr]:
        """The two ends, with the distinct points that lie between them, in ascending order."""
        found = [lower]
        inside = [p for p in points if self._order(lower, p) < 0 and self._order(p, upper) < 0]
        for point in sorted(inside, key=cmp_to_key(self._order)):
            found += [point] * (self._order(found[-1], point) < 0)
        return [*found, upper]

    def _centres(self, body: sp.Expr) -> Iterator[sp.Expr]:
        """The points about which a function in `body` sharpens as s → 0."""
        for group in filterfalse(self._stays_bounded, self._arguments(body)):
            for polynomial in group:
                for point in self._zeros(polynomial):
                    ambient = min(self.expand(point).valuation, 0)
                    if any(k > ambient for k, _ in self._balances(group, point)):
                        yield point

    def _stays_bounded(self, group: tuple[Polynomial, ...]) -> bool:
        """Whether an average's argument is a polynomial with bounded coefficients, and so is wide.

        That is known even of a coefficient that has no term yet, whose zero could not be placed.
        """
        if not self.is_gaussian or len(group) != 2 or group[1] != (sp.S.One,):
            return False
        return all(self.expand(coefficient).valuation >= 0 for coefficient in group[0])

    def _zeros(self, polynomial: Polynomial) -> list[sp.Expr]:
        """The points at which a polynomial is much smaller than elsewhere."""
        degree, field = len(polynomial) - 1, self.field
        if degree < 2:
            return [-polynomial[0] / polynomial[1]] if degree else []
        terms = list(map(self.expand, polynomial))
        lowest = min(series.valuation for series in terms)
        leading = [series.terms.get(lowest, field.zero) for series in terms]
        if leading[-1]:
            # SymPy is slow to see that a polynomial with long coefficients is a power.
            shift = leading[-2] * leading[-1].inverse() * Fraction(1, degree)
            powers = (shift ** (degree - k) * math.comb(degree, k) for k in range(degree - 1))
            if not any(c - leading[-1] * power for c, power in zip(leading, powers, strict=False)):
                return [-polynomial[-2] / (degree * polynomial[-1])]
        stated = sp.Poly(list(map(field.expression, leading[::-1])), sp.Dummy())
        found = sp.roots(stated, cubics=False, quartics=False)
        sample = field.setting.sample
        return [x for x in sp.ordered(found) if not x.has(sp.I) and x.xreplace(sample).is_real]

    def _arguments(self, body: sp.Expr) -> list[tuple[Polynomial, ...]]:
        free = self.integral.free_symbols | {self.t}
        return [group for part, group in _arguments(body, self.t) if part.free_symbols <= free]

    def _tangents(self, body: sp.Expr, point: sp.Expr) -> Iterator[tuple[Polynomial]]:
        """The Taylor polynomial of each transcendental sum that nearly vanishes at this point.

        An example is exp(x + μ) - 1 at x = 0.
        """
        t, free = self.t, self.integral.free_symbols | {self.t}
        for call in () if self.is_gaussian else sp.ordered(body.atoms(sp.Pow, sp.log)):
            base = call.args[0]
            if (
                base.is_Add
                and base.has(t)
                and base.free_symbols <= free
                and not base.is_rational_function(t)
            ):
                slope = derivative(base, t)
                taylor = [f.xreplace({t: point}) for f in (base, slope, derivative(slope, t) / 2)]
                with suppress(ZeroDivisionError, NoSeriesError):
                    if 0 < self.expand(taylor[0]).valuation < EXACT:
                        yield (_about(tuple(taylor), -point),)

    def _scales(self, body: sp.Expr, point: sp.Expr) -> dict[int, Series]:
        """The lengths beside this point on which something changes, by their exponents."""
        found: dict[int, Series] = {}
        for group in [*self._arguments(body), *self._tangents(body, point)]:
            for exponent, (lower, higher, degree) in self._balances(group, point):
                if exponent in found:
                    continue
                ratio = lower * self.expand.finite(higher) ** Fraction(-1)
                if sign := self.field.sign(ratio.leading):
                    size = self.expand.finite(ratio if sign > 0 else -ratio)
                    found[exponent] = size ** Fraction(1, degree)
                else:
                    found[exponent] = self.one.shifted(exponent)
        return found

    def _balances(
        self, group: tuple[Polynomial, ...], point: sp.Expr
    ) -> Iterator[tuple[int, tuple[Series, Series, int]]]:
        """The distances from `point` at which two leading terms balance, by Newton's polygon.

        Each is given as its exponent, with the two coefficients and the difference of their
        degrees.
        """
        shifted = [list(map(self.expand, _about(polynomial, point))) for polynomial in group]
        for polygon in [shifted, *([part] for part in shifted if len(shifted) > 1)]:
            corners: dict[int, Series] = {}
            for k, series in (pair for part in polygon for pair in enumerate(part)):
                if series.valuation < (corners[k].valuation if k in corners else EXACT):
                    corners[k] = series
            if len(polygon) < len(shifted) and len(shifted[-1]) == 1:
                continue
            j = min(corners, default=0)
            while steps := [k for k in corners if k > j]:
                slopes = {
                    k: Fraction(corners[j].valuation - corners[k].valuation, k - j) for k in steps
                }
                k = max(steps, key=lambda k: (slopes[k], k))
                if slopes[k].denominator > 1:
                    raise NoSeriesError(f"a layer has an exponent finer than 1/{UNIT}")
                if not (corners[j].terms and corners[k].terms):
                    raise TooShortError
                yield int(slopes[k]), (corners[j], corners[k], k - j)
                j = k

    def _regions(self, body: sp.Expr, a: sp.Expr, b: sp.Expr) -> Iterator[_Region]:
        """The regions that cover the interval from a to b, in ascending order of the variable."""
        weighted = body * phi(self.t) if self.is_gaussian else body
        sides = [(end, way) for end, way in ((a, 1), (b, -1)) if not end.is_infinite]
        scales = [self._scales(body, end) for end, _ in sides]
        if len(sides) == 2:
            widest = _Region(weighted, a, 1, self.expand(b - a), upper=sp.S.One)
        elif self.is_gaussian or not scales[0]:
            widest = _Region(weighted, *sides[0], self.one, falls=self.is_gaussian)
        else:
            widest = _Region(weighted, *sides[0], scales[0][min(scales[0])])
        narrow = {
            way: [
                _Region(weighted, end, way, found[k])
                for k in sorted(found)
                if k > widest.scale.valuation
            ]
            for (end, way), found in zip(sides, scales, strict=True)
        }
        yield from [*narrow.get(1, [])[::-1], widest, *narrow.get(-1, [])]

    # One region

    def _expanded(self, region: _Region) -> tuple[sp.Symbol, Series]:
        """A region's local variable, and the series of the integrand in it, times the scale."""
        x = _variable(region.lower, region.upper, self.integral)
        step = region.scale * constant(self.field.element(region.direction * x))
        # The origin is subtracted in SymPy, where it cancels to all orders.
        offset = _offset(self.t)
        body = _moved(region.body, self.t, region.origin, offset)
        return x, self.expand.given(offset, step)(body) * region.scale

    def _integrated(self, region: _Region, x: sp.Symbol, series: Series) -> Series:
        """The series of a region's integral, from the finite part of each term."""
        field, logs = self.field, dict[int, dict[int, Element]]()
        terms = {}
        for k, term in series.terms.items():
            parts = []
            for share, f in field.separated(term, x, apart=True):
                value, residues = self._finite_part(f, x, region)
                parts.append((share, field.element(value)))
                for j, residue in residues.items():
                    entry = logs.setdefault(j, {})
                    entry[k] = entry.get(k, field.zero) + share * field.element(residue)
            terms[k] = field.dot(parts)
        total = Series(field, terms, series.order)
        for j, residues_by_order in logs.items():
            power = self.expand.logarithm(region.scale) ** Fraction(j + 1)
            total += Series(field, residues_by_order, series.order) * power
        return total

    def _finite_part(
        self, f: sp.Expr, x: sp.Symbol, region: _Region
    ) -> tuple[sp.Expr, dict[int, sp.Expr]]:
        """The finite part of ∫ f dx, and for each j its coefficient of ln(scale)^(j + 1)."""
        setting, limits = self.field.setting, (region.lower, region.upper)
        key = ("part", f, x, region.falls)
        if key not in setting.memory:
            if f.has(LOG):
                raise NoSeriesError("an integrand is no polynomial in a logarithm")
            residues: dict[int, sp.Expr] = {}
            is_proper = True
            for end in ends(*limits):
                far = end.place.is_infinite
                if far and region.falls:
                    continue
                for (power, j), c in end.tail(f, x, 6 if far else -1, setting).items():
                    is_proper &= bool(far and power > 1 and not f.has(H, sp.erfc))
                    if power == (1 if far else -1):
                        residues[j] = residues.get(j, 0) - c * (1 if far else (-1) ** (j + 1)) / (
                            j + 1
                        )
            setting.memory[key] = self._value(f, x, *limits, is_proper), residues
        return setting.memory[key]  # type: ignore[return-value]

    def _value(
        self, f: sp.Expr, x: sp.Symbol, lower: sp.Expr, upper: sp.Expr, is_proper: bool
    ) -> sp.Expr:
        """The finite part of ∫ f dx in closed form, or else as an unevaluated integral."""
        half, setting = _variable(sp.S.Zero, upper, self.integral), self.field.setting
        mirrors = [f.xreplace({x: way * half}) for way in ((1, -1) if lower else (1,))]
        if lower and sp.factor_terms(mirrors[0]) == -sp.factor_terms(mirrors[1]):
            return sp.S.Zero
        closed = [closed_part(g, half, upper, setting) for g in mirrors]
        if None not in closed:
            return sp.Add(*closed)
        shown = fresh("x", f.xreplace({x: _offset(x)}))
        f = f.xreplace({x: shown})
        if not is_proper:
            return FinitePart(f, shown, lower, upper)
        if lower and f.as_powers_dict().get(phi(shown), 0) > 0:
            return Average(f / phi(shown), shown)
        return Area(f, shown, lower, upper)

    # The whole line as one region

    def _over_the_line(self, body: sp.Expr) -> Series:
        """The series of an integral over the whole line that has no layer, term by term."""
        field, t = self.field, self.t

        def whole(f: sp.Expr) -> sp.Expr:
            if not self.is_gaussian:
                return self.integral.with_body(f)
            mean = _mean(f, t)
            if (
                mean.has(Average)
                and f.has(H)
                and not (sp.denom(f).has(t) or f.has(sp.log, Binding))
            ):
                half = _variable(sp.S.Zero, sp.oo, self.integral)
                sides = (phi(half) * f.xreplace({t: way * half}) for way in (1, -1))
                closed = [closed_part(side, half, sp.oo, field.setting) for side in sides]
                return mean if None in closed else sp.Add(*closed)
            return mean

        def term(element: Element) -> Element:
            powers = field.powers(element, t) if self.is_gaussian else None
            if powers is not None:
                return field.dot([(c, field.number(_moment(k))) for k, c in powers if c])
            field.has_integrated = True
            parts = list(field.separated(element, t))
            # Single products may be fewer, and each converges if nothing below them vanishes.
            if self.is_gaussian and len(parts) > 3 and _is_regular(parts[0][1], t):
                parts = min(parts, list(field.separated(element, t, apart=True)), key=len)
            return field.dot([(c, field.element(whole(f))) for c, f in parts])

        return self.expand.given(t, constant(field.element(t)))(body).mapped(term)


def _joined(regions: list[_Region]) -> Iterator[_Region]:
    """The regions, with the two halves of each smooth layer joined into one."""
    while regions:
        first, *regions = regions
        if regions and first.direction < 0 and first.upper == sp.oo:
            second = regions[0]
            alike = (first.body, first.origin, first.upper) == (
                second.body,
                second.origin,
                second.upper,
            )
            if alike and first.scale.valuation == second.scale.valuation and not first.falls:
                first, regions = second._replace(lower=-sp.oo), regions[1:]
        yield first


def _is_regular(f: sp.Expr, t: sp.Symbol) -> bool:
    """Whether the denominator of f evidently vanishes for no real t."""
    below = sp.denom(f).replace(H, lambda _: sp.S.One).xreplace({t: sp.Dummy(real=True)})
    return not below.free_symbols or bool(below.is_positive)


@lru_cache(maxsize=4096)
def _mean(f: sp.Expr, t: sp.Symbol) -> sp.Expr:
    """The Gaussian mean of f, in closed form where one is likely to exist."""
    if cancels(f, t):
        return sp.S.Zero
    is_open = any(c.has(t) for c in f.atoms(sp.tanh, sp.log, Binding)) or sp.denom(f).has(H)
    return Average(f, t) if is_open else Average(f, t).doit()


def _moment(power: int) -> int:
    """A moment of the standard Gaussian."""
    return 0 if power % 2 else math.prod(range(power - 1, 0, -2))


def _variable(lower: sp.Expr, upper: sp.Expr, integral: Integrated) -> sp.Symbol:
    """The local variable for a range.

    It is shared by all integrals of one depth, since every function of a new symbol takes a
    generator.
    """
    return _running(lower, upper, _height(integral))


def _height(integral: Binding) -> int:
    """How many integrals nest in this one, itself included."""
    return 1 + max(map(_height, integral.body.atoms(Binding)), default=0)


@cache
def _running(lower: sp.Expr, upper: sp.Expr, height: int) -> sp.Symbol:
    return sp.Dummy("x") if lower else Running("x" if upper == sp.oo else "y", positive=True)


@cache
def _offset(t: sp.Symbol) -> sp.Symbol:
    return sp.Dummy("offset")


@lru_cache(maxsize=1024)
def _moved(body: sp.Expr, t: sp.Symbol, origin: sp.Expr, offset: sp.Symbol) -> sp.Expr:
    """`body` at t = origin + offset, with each polynomial written in powers of the offset."""
    if t not in body.free_symbols:
        return body
    if isinstance(body, Minimizer | Minimum):
        return body.xreplace({t: origin + offset})
    if not isinstance(body, Binding) and (polynomial := _coefficients(body, t)):
        return sp.Add(*(c * offset**k for k, c in enumerate(_about(polynomial, origin))))
    return body.func(*(_moved(part, t, origin, offset) for part in body.args))


@lru_cache(maxsize=4096)
def _coefficients(expr: sp.Expr, t: sp.Symbol) -> Polynomial | None:
    """The coefficients of `expr` as a polynomial in t, or None if it is none of low degree."""
    if any(part.has(t) for part in expr.atoms(sp.Function, Binding)) or not expr.is_polynomial(t):
        return None
    found: list[sp.Expr] = []
    while expr != 0 and len(found) <= _HIGHEST_DEGREE:
        found.append(expr.xreplace({t: sp.S.Zero}))
        expr = derivative(expr, t) / len(found)
    return tuple(found) if expr == 0 else None


@lru_cache(maxsize=4096)
def _about(polynomial: Polynomial, point: sp.Expr) -> Polynomial:
    """The coefficients of a polynomial in the distance from this point."""
    sums = (
        sp.Add(
            *(math.comb(j, k) * c * point ** (j - k) for j, c in enumerate(polynomial) if j >= k)
        )
        for k in range(len(polynomial))
    )
    return tuple(sp.S.Zero if c.is_Add and point != 0 and sp.cancel(c) == 0 else c for c in sums)


@lru_cache(maxsize=1024)
def _arguments(body: sp.Expr, t: sp.Symbol) -> list[tuple[sp.Expr, tuple[Polynomial, ...]]]:
    """Each rational argument in t of a function or a root, with its competing polynomials.

    A function changes where its argument is of order one, that is, where its numerator meets its
    denominator.
    """
    found: list[tuple[sp.Expr, tuple[Polynomial, ...]]] = []
    # A loss changes where the centre of its proximal operator is of order one.
    centres = (Prox(*least.args).centre for least in body.atoms(Minimizer, Minimum))
    calls = {*body.atoms(sp.Function, sp.Pow), *(H(c) for c in centres if c is not sp.nan)}
    for call in sp.ordered(calls):
        if call.is_Pow and call.exp.is_Integer and call.exp > 0:
            continue
        for k, part in enumerate(call.args):
            if t not in part.free_symbols:
                continue
            is_base = k == 0 and (call.is_Pow or isinstance(call, sp.log))
            sides = (part, sp.S.One) if part.is_polynomial(t) else sp.fraction(sp.together(part))
            top, bottom = (_coefficients(side, t) for side in sides)
            if top and bottom:
                groups = [(top,), (bottom,)] if is_base else [(top, bottom)]
                found += [(part, group) for group in groups]
    return found
