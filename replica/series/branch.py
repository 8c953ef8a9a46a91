"""The order parameters as series, from the saddle-point equations themselves.

The leading terms solve the leading equations. Each pass of Newton's method, with the leading
Jacobian, then gives one more term.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from fractions import Fraction

import sympy as sp

from replica.runtime.progress import advance
from replica.series.expander import Expander, NoSeriesError
from replica.series.field import Element, Field, masked_exponentials
from replica.series.power_series import EXACT, UNIT, Series, TooShortError, combination, constant
from replica.symbolic.binding import Binding, outermost
from replica.symbolic.statement import Statement

_MOST_LOST = 12 * UNIT


@dataclass(frozen=True)
class Leading:
    """Each parameter as a formula in an unknown, which tends to a limit as the series' variable
    s goes to zero. The equations, divided by s^`valuations`, then have this Jacobian."""

    formulas: Mapping[sp.Symbol, sp.Expr]
    limits: Mapping[sp.Symbol, sp.Expr]
    valuations: list[int]
    jacobian: list[list[sp.Expr]]
    inward: Mapping[sp.Symbol, int]
    """The side on which an unknown stays in its domain."""


class Equations:
    """A statement's equations with its control written as a power of s."""

    def __init__(self, statement: Statement, control: sp.Symbol, exponent: int) -> None:
        self.statement, self.control, self.exponent = statement, control, exponent
        self.residuals, self.parameters = statement.implicit, statement.unknowns
        self.s = sp.Dummy("s", positive=True)

    def expander(
        self,
        field: Field,
        formulas: Mapping[sp.Symbol, sp.Expr],
        unknowns: Mapping[sp.Symbol, Series],
        reach: int,
    ) -> Expander:
        known = {
            self.s: Series(field, {UNIT: field.one}),
            self.control: Series(field, {self.exponent * UNIT: field.one}),
            **unknowns,
        }
        stated = {c: value for c, (_, value) in self.statement.explicit.items()}
        for symbol, formula in {**formulas, **stated}.items():
            known[symbol] = Expander(field, known, reach)(formula)
        return Expander(field, known, reach)

    def regular(self, sample: Mapping[sp.Symbol, sp.Expr]) -> Leading | None:
        """If the equations at control = 0 are algebraic, with one simple root in the domain."""
        at_zero = {self.control: sp.S.Zero}
        stated = {c: value.xreplace(at_zero) for c, (_, value) in self.statement.explicit.items()}
        residuals = [e.xreplace(at_zero).xreplace(stated) for e in self.residuals]
        if self.exponent < 0 or any(e.has(sp.nan, sp.zoo) for e in residuals):
            return None
        if not all(e.is_rational_function(*self.parameters) for e in residuals):
            return None
        roots = [r for r in _solutions(residuals, self.parameters) if self._is_inside(r, sample)]
        if len(roots) != 1:
            return None
        (root,) = roots
        jacobian = sp.Matrix(residuals).jacobian(self.parameters).xreplace(root)
        if jacobian.has(sp.nan, sp.zoo) or jacobian.xreplace(sample).det() == 0:
            return None
        uppers = {p: self.statement.domains[p][1].xreplace(root) for p in self.parameters}
        inward = {p: -1 if root[p] == upper else 1 for p, upper in uppers.items()}
        return Leading({}, root, [0] * len(residuals), jacobian.tolist(), inward)

    def _is_inside(
        self, root: Mapping[sp.Symbol, sp.Expr], sample: Mapping[sp.Symbol, sp.Expr]
    ) -> bool:
        for parameter in self.parameters:
            ends = [
                e.xreplace(root).xreplace(sample)
                for e in (*self.statement.domains[parameter], parameter)
            ]
            if not all(e.is_extended_real for e in ends) or not ends[0] <= ends[2] <= ends[1]:
                return False
        return True

    def singular(
        self,
        make_field: Callable[[Mapping[sp.Symbol, sp.Expr]], Field],
        hints: Mapping[sp.Symbol, tuple[Fraction, float]],
    ) -> Leading:
        """From hints (e, c) that a parameter's distance to its domain's end goes as c·s^e.

        The hints only choose the ansatz and the root: the leading equations are solved exactly,
        and wrong exponents leave them without a solution.
        """
        unknowns = {
            p: sp.Dummy(f"c_{p}", positive=hints[p][1] > 0 or None) for p in self.parameters
        }
        formulas = {p: self._placed(p, c * self.s ** hints[p][0]) for p, c in unknowns.items()}
        near = {c: sp.Rational(hints[p][1]) for p, c in unknowns.items()}
        field = make_field(near)
        trial = {c: constant(field.element(c)) for c in unknowns.values()}
        for reach in (2 * UNIT, 5 * UNIT, _MOST_LOST):
            try:
                series = list(map(self.expander(field, formulas, trial, reach), self.residuals))
                leading = [field.expression(entry.leading) for entry in series]
                break
            except TooShortError:
                continue
        else:
            raise NoSeriesError("the equations vanish at every order that was tried")
        symbols = list(unknowns.values())
        if any(f.has(*symbols) for e in leading for f in e.atoms(sp.Function, Binding)):
            raise NoSeriesError("its leading coefficients solve transcendental equations")

        def distance(root: Mapping[sp.Symbol, sp.Expr]) -> float:
            values = ((root[c].xreplace(field.sample).evalf(), near[c]) for c in symbols)
            return max(float(abs(v - hint) / (abs(hint) or 1)) for v, hint in values)

        root = min(_solutions(leading, symbols), key=distance, default=None)
        if root is None or distance(root) > 0.2:
            raise NoSeriesError("the solution does not go as a power of the control")
        jacobian = sp.Matrix(leading).jacobian(symbols).xreplace(root).tolist()
        return Leading(formulas, root, [entry.valuation for entry in series], jacobian, {})

    def _placed(self, parameter: sp.Symbol, odds: sp.Expr) -> sp.Expr:
        lower, upper = self.statement.domains[parameter]
        if lower.is_infinite:
            return odds if upper.is_infinite else upper - 1 / odds
        return lower + (odds if upper.is_infinite else (upper - lower) * odds / (1 + odds))


def _solutions(
    equations: list[sp.Expr], unknowns: list[sp.Symbol]
) -> list[dict[sp.Symbol, sp.Expr]]:
    masks = {b: sp.Dummy() for equation in equations for b in outermost(equation, Binding)}
    masks |= masked_exponentials(sp.Tuple(*equations))
    restore = {dummy: part for part, dummy in masks.items()}
    try:
        found = sp.solve(
            [e.xreplace(masks) for e in equations], unknowns, dict=True, simplify=False
        )
    except NotImplementedError:
        return []
    whole = (root for root in found if len(root) == len(unknowns))
    return [{x: sp.factor(root[x]).xreplace(restore) for x in unknowns} for root in whole]


class Branch:
    """The unknowns of a `Leading`, lengthened on demand."""

    def __init__(self, equations: Equations, leading: Leading, field: Field) -> None:
        self.equations, self.leading, self.field = equations, leading, field
        self.inverse = _inverse(
            [[field.element(e) for e in row] for row in leading.jacobian], field
        )
        self.terms = {x: {0: field.element(value)} for x, value in leading.limits.items()}
        self.order = 1 if self.terms else EXACT
        self.lost = 0
        """How many orders the equations lose by dividing by small quantities."""

    def expanded(self, expr: sp.Expr, order: int) -> Series:
        """The series of `expr` up to, and without, the exponent `order`."""
        extra = 0
        while extra <= _MOST_LOST:
            self._lengthen(order + extra)
            known = min(self.order, max(order + extra, UNIT))
            unknowns = {x: Series(self.field, terms, known) for x, terms in self.terms.items()}
            try:
                series = self.equations.expander(
                    self.field, self.leading.formulas, unknowns, known
                )(expr)
                if series.order >= order:
                    return series.cut(order)
                extra += max(order - series.order, UNIT // 2)
            except TooShortError:
                extra += UNIT
        raise NoSeriesError("a denominator vanishes at every order that was tried")

    def _lengthen(self, order: int) -> None:
        while self.order < max(order, UNIT):
            advance(f"at the term of order {math.ceil(self.order / UNIT)}")
            steps = self._steps(UNIT * math.ceil(self.order / UNIT))
            lowest = min(step.valuation for step in steps)
            if lowest < self.order:
                raise NoSeriesError("the solution is not a power series about this point")
            for terms, step in zip(self.terms.values(), steps, strict=True):
                if lowest in step.terms:
                    terms[lowest] = terms.get(lowest, self.field.zero) - step.terms[lowest]
            self.order = lowest + 1 if any(step.terms for step in steps) else lowest

    def _steps(self, front: int) -> list[Series]:
        """Newton's step, through the exponent `front`.

        An unknown that still sits at its limit gets a trial term there, which the step takes
        back. That keeps q away from the 0/0 in R/√q.
        """
        field, leading = self.field, self.leading
        moved = {x for x, terms in self.terms.items() if any(c for k, c in terms.items() if k)}
        trial = {x: field.number(0 if x in moved else leading.inward.get(x, 0)) for x in self.terms}
        while self.lost <= _MOST_LOST:
            reach = front + 1 + self.lost
            unknowns = {
                x: Series(field, {**t, front: trial[x]}, reach) for x, t in self.terms.items()
            }
            expand = self.equations.expander(field, leading.formulas, unknowns, reach)
            try:
                pairs = zip(self.equations.residuals, leading.valuations, strict=True)
                residuals = [expand(residual).shifted(-valuation) for residual, valuation in pairs]
                short = front + 1 - min(residual.order for residual in residuals)
            except TooShortError:
                short = UNIT
            if short <= 0:
                return [
                    combination(field, list(zip(row, residuals, strict=True)), front + 1)
                    - Series(field, {front: trial[x]})
                    for x, row in zip(self.terms, self.inverse, strict=True)
                ]
            self.lost += max(short, UNIT // 2)
        raise NoSeriesError("the equations are singular at every order that was tried")


def _inverse(matrix: list[list[Element]], field: Field) -> list[list[Element]]:
    """By Gauss–Jordan elimination."""
    size = len(matrix)
    rows = [
        [*row, *(field.number(int(i == j)) for j in range(size))] for i, row in enumerate(matrix)
    ]
    for column in range(size):
        pivot = next((k for k in range(column, size) if rows[k][column]), None)
        if pivot is None:
            raise NoSeriesError("the leading equations do not determine the solution")
        scale = rows[pivot][column].inverse()
        rows[pivot], rows[column] = rows[column], rows[pivot]
        rows[column] = [entry * scale for entry in rows[column]]
        for k, row in enumerate(rows):
            if k != column:
                rows[k] = [a - row[column] * b for a, b in zip(row, rows[column], strict=True)]
    return [row[size:] for row in rows]
