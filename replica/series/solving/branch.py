"""The order parameters as series, from the saddle-point equations themselves.

The leading terms solve the leading equations. Each pass of Newton's method, with the leading
Jacobian, then gives one more term.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import sympy as sp

from replica.runtime.progress import advance
from replica.series.algebra.constants import roots
from replica.series.algebra.field import Element, Field, readable
from replica.series.algebra.power_series import EXACT, UNIT, Series, TooShortError, combination
from replica.series.algebra.regions import IntegralExpander
from replica.series.algebra.setting import LOG, NoSeriesError
from replica.series.solving.approach import Centre
from replica.symbolic.statement import Statement

# An expansion is given up if cancellation costs it more orders than this.
MOST_LOST = 12 * UNIT


S = sp.Dummy("s", positive=True)
"""The small quantity."""

_LETTERS = "cdgkuvbef"


@dataclass(frozen=True)
class Leading:
    """The solution of the equations at leading order: the `limits` to which the unknowns tend.

    Each of the `rows` of the full equations, divided by the power of s that it names, tends to one
    of `equations`, which have this `jacobian` at the limits.
    """

    limits: Mapping[sp.Symbol, sp.Expr] = field(default_factory=dict)
    rows: Mapping[int, int] = field(default_factory=dict)
    equations: tuple[sp.Expr, ...] = ()
    jacobian: sp.ImmutableMatrix = sp.ImmutableMatrix([])
    inner: "Leading | None" = None
    """Unknowns that other rows give in terms of these, where together they would be singular."""
    inward: Mapping[sp.Symbol, int] = field(default_factory=dict)
    """The side on which an unknown stays in its domain."""
    lattice: int = 1
    """A common divisor of all exponents in the equations, and so in their solution."""

    def at(self, rule: Mapping[sp.Symbol, sp.Expr]) -> "Leading":
        """The same leading solution, where the unknowns outside it have these limits."""
        return replace(
            self,
            limits={x: limit.xreplace(rule) for x, limit in self.limits.items()},
            jacobian=self.jacobian.xreplace(rule),
            inner=self.inner and self.inner.at(rule),
        )


@dataclass(frozen=True)
class Equations:
    """A statement's equations, with its control and parameters written in s and some unknowns."""

    statement: Statement
    centre: Centre
    formulas: Mapping[sp.Symbol, sp.Expr] = field(default_factory=dict)
    named: dict[sp.Expr, sp.Expr] = field(default_factory=dict)
    """The constants that stand for long formulas."""
    valuations: Mapping[int, int] = field(default_factory=dict)
    """The exponent with which each equation begins for arbitrary unknowns. An error in those shows
    no sooner, however many orders its formula loses on the way."""
    _latest: dict[int, "Branch"] = field(default_factory=dict, init=False, compare=False)
    """The inner unknowns as they were last solved, by the number of those outside them."""

    def short(self, element: Element, name: str = "") -> Element:
        """The element, or a named constant if it is long, since later terms take its powers."""
        field = element.field
        if not field.is_unwieldy(element) or field.setting.is_trial(long := readable(element)):
            return element
        if long.has(LOG):
            parts = list(field.powers(element, LOG) or ())
            logs = [(self.short(part), field.element(LOG**power)) for power, part in parts]
            return field.dot(logs) if parts else element
        if long not in self.named:
            symbol = sp.Symbol(name or f"w_{len(self.named) + 1}")
            self.named[long] = roots([symbol - long], {symbol: sp.S.Zero}, field.setting)[symbol]
        return field.element(self.named[long])

    @cached_property
    def lattice(self) -> int:
        """The greatest common divisor of the exponents of s in the formulas, in 1/UNIT."""
        powers = sp.Tuple(*self.formulas.values()).atoms(sp.Pow)
        return math.gcd(UNIT, *(int(p.exp * UNIT) for p in powers if p.base == S))

    def letters(self) -> Iterator[str]:
        """Names for unknown coefficients, which the theory does not use itself."""
        taken = {symbol.name.partition("_")[0] for symbol in self.statement.stated.atoms(sp.Symbol)}
        names = (letter * (k + 1) for k in range(100) for letter in _LETTERS)
        return (name for name in names if name not in taken)

    def expander(
        self,
        field: Field,
        unknowns: Mapping[sp.Symbol, Series],
        inner: Leading | None,
        reach: int,
        needed: int = EXACT,
    ) -> IntegralExpander:
        """An expander that knows the series of the control and of every order parameter.

        If the `inner` unknowns are `needed` only below some exponent, they are taken to end there.
        """
        order = min([reach, *(series.order for series in unknowns.values())])
        while inner is not None:
            branch = Branch(self, inner, field, unknowns)
            if (earlier := self._latest.get(len(unknowns))) is not None:
                branch.resume(earlier)
            self._latest[len(unknowns)] = branch
            branch.lengthen(min(order, needed))
            terms = {**branch.outer, **branch.terms}
            unknowns, inner = {x: Series(field, t, order) for x, t in terms.items()}, inner.inner
        known = {S: Series(field, {UNIT: field.one}), **unknowns}
        stated = {c: value for c, (_, value) in self.statement.explicit.items()}
        control = {self.centre.variable: self.centre.at(S)}
        for symbol, formula in {**control, **self.formulas, **stated}.items():
            known[symbol] = IntegralExpander(field, known, reach)(formula)
        shifts = {p: f for p, f in self.formulas.items() if f.is_Add and f.has(*unknowns)}
        return IntegralExpander(field, known, reach, shifts)


class Branch:
    """The series of the unknowns of a `Leading`, lengthened on demand, given the `outer` ones."""

    def __init__(
        self,
        equations: Equations,
        leading: Leading,
        field: Field,
        outer: Mapping[sp.Symbol, Series] | None = None,
    ) -> None:
        self.equations, self.leading, self.field = equations, leading, field
        self.outer = {x: series.terms for x, series in (outer or {}).items()}
        here = leading.at(
            {x: field.expression(t.get(0, field.zero)) for x, t in self.outer.items()}
        )
        for equation in () if outer else leading.equations:
            field.relate(equation.xreplace(here.limits))
        self.inverse = self._inverted(here.jacobian)
        self.terms = {x: {0: self._short(field.element(value))} for x, value in here.limits.items()}
        given = (k for terms in self.outer.values() for k in terms)
        self.lattice = math.gcd(leading.lattice if leading.limits else 0, *given, equations.lattice)
        self.order = self.lattice if self.terms else EXACT
        self.lost = 0
        """How many orders the equations lose by dividing by small quantities."""

    def resume(self, earlier: "Branch") -> None:
        """Takes over the terms of an earlier solution, below those where the outer ones differ."""
        if earlier.leading is not self.leading or earlier.field is not self.field:
            return
        zero, pairs = self.field.zero, [(t, earlier.outer[x]) for x, t in self.outer.items()]
        changed = (k for a, b in pairs for k in {*a, *b} if a.get(k, zero) - b.get(k, zero))
        if order := min([earlier.order, *changed]):
            self.terms = {
                x: {k: c for k, c in t.items() if k < order} for x, t in earlier.terms.items()
            }
            self.order, self.lost = self.lattice * math.ceil(order / self.lattice), earlier.lost

    def _short(self, element: Element, name: str = "") -> Element:
        return self.equations.short(element, "" if self.outer else name)

    def _inverted(self, matrix: sp.ImmutableMatrix) -> list[list[Element]]:
        """The inverse of a matrix, by Gauss–Jordan elimination in the field."""
        field, size = self.field, matrix.rows
        whole = matrix.row_join(sp.eye(size)).tolist()
        rows = [[self._short(field.element(entry)) for entry in row] for row in whole]
        for column in range(size):
            sound = (k for k in range(column, size) if not field.vanishes(rows[k][column]))
            if (pivot := next(sound, None)) is None:
                raise NoSeriesError("the leading equations do not determine the solution")
            scale = rows[pivot][column].inverse()
            rows[pivot], rows[column] = rows[column], rows[pivot]
            rows[column] = top = [self._short(entry * scale) for entry in rows[column]]
            for k, row in enumerate(rows):
                if k != column:
                    pairs = zip(row, top, strict=True)
                    rows[k] = [self._short(a - row[column] * b) for a, b in pairs]
        return [row[size:] for row in rows]

    def unknowns(self, order: int) -> dict[sp.Symbol, Series]:
        """The series of all the unknowns, up to the exponent `order`."""
        self.lengthen(order)
        return {x: Series(self.field, t, order) for x, t in {**self.outer, **self.terms}.items()}

    def expanded(self, expr: sp.Expr, order: int) -> Series:
        """The series of `expr` up to, and without, the exponent `order`."""
        reach = max(order, UNIT)
        # Each term costs a solution for the inner unknowns, and `expr` may need only the first.
        known = self.lattice if self.leading.inner else reach
        while known <= max(order, UNIT) + MOST_LOST:
            unknowns, reach = self.unknowns(known), max(reach, known)
            try:
                expand = self.equations.expander(self.field, unknowns, self.leading.inner, reach)
                if (series := expand(expr)).order >= order:
                    return series.cut(order)
                known += max(order - series.order, UNIT // 2 if known == reach else 1)
            except TooShortError:
                known += UNIT
        raise NoSeriesError("a denominator vanishes at every order that was tried")

    def lengthen(self, order: int) -> None:
        """Adds terms to the unknowns, one exponent at a time, until they reach `order`."""
        order = order if self.leading.inner or self.outer else max(order, UNIT)
        while self.order < order:
            advance(f"at the term of order {math.ceil(self.order / UNIT)}")
            front = UNIT * math.ceil(self.order / UNIT)
            lattice = self.lattice
            last = (order - 1) // lattice * lattice
            front = front if self.leading.inward else min(front, last)
            steps = [self._fresh(step) for step in self._steps(front)]
            lowest = min(step.valuation for step in steps)
            if lowest < self.order:
                raise NoSeriesError("the solution is not a power series about this point")
            place = len({k for terms in self.terms.values() for k in terms})
            for (x, terms), step in zip(self.terms.items(), steps, strict=True):
                if lowest in step.terms:
                    terms[lowest] = self._short(-step.terms[lowest], coefficient_name(x, place))
            self.order = lattice * math.ceil((lowest + any(s.terms for s in steps)) / lattice)

    def _fresh(self, step: Series) -> Series:
        """A Newton step without its terms at the orders that are solved already.

        Those vanish, though with integrals in them their form need not show it.
        """
        field = self.field
        kept = {k: c for k, c in step.terms.items() if k >= self.order or not field.is_opaque(c)}
        return Series(field, kept, step.order)

    def _steps(self, front: int) -> list[Series]:
        """Newton's step, through the exponent `front`.

        An unknown that still sits at its limit gets a trial term there, which the step takes
        back. That keeps q away from the 0/0 in R/√q.
        """
        field, leading = self.field, self.leading
        moved = {x for x, terms in self.terms.items() if any(c for k, c in terms.items() if k)}
        trial = {x: field.number(0 if x in moved else leading.inward.get(x, 0)) for x in self.terms}
        tried = {**self.outer, **{x: {**t, front: trial[x]} for x, t in self.terms.items()}}
        generic = self.equations.valuations
        needed = front + 1 + max(low - generic.get(k, low) for k, low in leading.rows.items())
        while self.lost <= MOST_LOST:
            reach = front + 1 + self.lost
            unknowns = {x: Series(field, terms, reach) for x, terms in tried.items()}
            try:
                expand = self.equations.expander(field, unknowns, leading.inner, reach, needed)
                implicit = self.equations.statement.implicit
                residuals = [
                    expand.untrimmed(implicit[k]).shifted(-low) for k, low in leading.rows.items()
                ]
                short = front + 1 - min(residual.order for residual in residuals)
            except TooShortError:
                short = UNIT
            if short <= 0:
                self.lost = max(self.lost + short, 0)
                return [
                    combination(field, list(zip(row, residuals, strict=True)), front + 1)
                    - Series(field, {front: trial[x]})
                    for x, row in zip(self.terms, self.inverse, strict=True)
                ]
            self.lost += max(short, UNIT // 2)
        raise NoSeriesError("the equations are singular at every order that was tried")


def coefficient_name(unknown: sp.Symbol, count: int) -> str:
    """The name of an unknown's coefficient with this index, such as c_2 for c_0."""
    return f"{unknown.name.removesuffix('_0')}_{count}"
