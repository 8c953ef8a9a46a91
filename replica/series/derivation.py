"""Derives the terms of an observable about a centre, and keeps the steps that lead to them.

The state that goes to the centre is located, and the leading terms of its order parameters are
settled. Their series are then lengthened until the observable has the order asked for. No result is
returned until it has been checked against the numerical solver.
"""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import partial
from itertools import product

import sympy as sp

from replica.errors import InputError, NoSolutionError, ReplicaError, unknown_name
from replica.numerics.solvers.estimates import FalseRootError
from replica.numerics.solvers.evaluate import evaluate
from replica.phases.search.record import Search
from replica.phases.solutions import are_exclusive
from replica.phases.states import State
from replica.results.point import Point
from replica.series.algebra.field import Element, Field, readable, with_room
from replica.series.algebra.power_series import UNIT
from replica.series.algebra.setting import LOG, NoSeriesError, Setting, typical
from replica.series.solving.approach import MOST_EXCESS, SEARCH_DEPTH, Approach, Centre, Terms
from replica.series.solving.branch import Branch, Equations, Leading
from replica.series.solving.leading import Ansatz, UnsettledError, regular
from replica.symbolic.average import Average, in_primitives
from replica.symbolic.binding import Binding, Implicit, outermost
from replica.symbolic.functions import H, phi
from replica.symbolic.passes.breakpoints import pieces
from replica.symbolic.passes.derivative import derivative
from replica.symbolic.passes.gaussian import closed_mean
from replica.symbolic.statement import Statement, is_infinite_output
from replica.symbolic.switch import Switch

# A broken solution is also sought so many decades further from the centre, and followed in.
_ONSET_DECADES = (2, 3)
# A remainder that outgrows its power by more decades than this is searched for a logarithm.
_LOGARITHMIC_EXCESS = 0.1


@dataclass(frozen=True)
class Derivation:
    """The terms of a series about its centre, and the exponent of the first that is `omitted`."""

    centre: Centre
    terms: Terms
    omitted: Fraction
    branch: Branch | None = None
    """How the order parameters were found."""
    omitted_logs: int = 0
    """The power of ln s that stands with the first omitted term."""


@dataclass(frozen=True)
class Place:
    """A point of a control, and what is known of the solution there."""

    point: sp.Expr
    side: int | None = None
    constants: Sequence[sp.Expr] = ()
    ending: Point | None = None
    """The state that ends here, if that and not the dominant one is meant."""


def derivation(
    statements: Sequence[Statement],
    variable: sp.Symbol,
    place: Place,
    observable: str,
    order: sp.Rational,
) -> Derivation:
    """The series of an observable in `variable` about a place, through this order.

    If the place can be approached from both sides, they must have the same series.
    """
    names = {name: None for statement in statements for name in statement.outputs}
    if names and observable not in names:
        raise unknown_name("observable", observable, names)
    centres = [
        Centre(variable, place.point, side) for side in _sides(statements[0], variable, place)
    ]
    is_two_sided = len(centres) > 1
    located = (p for centre in centres if (p := _located(statements, centre, place, is_two_sided)))
    if (problem := next(located, None)) is None:
        raise NoSeriesError("the search found no solution very near that point")
    other = next(located, None)
    found = problem.derived(observable, order)
    if other is not None and not other.continues(found, observable):
        raise InputError(
            f"{observable} has one series above that point and another below: give "
            "side='above' or side='below'."
        )
    logarithm = found.centre.logarithm * (-1 if place.point.is_infinite else 1)
    return replace(found, terms={p: c.xreplace({LOG: logarithm}) for p, c in found.terms.items()})


def _sides(statement: Statement, variable: sp.Symbol, place: Place) -> list[int]:
    """The sides, as ±1, from which the variable is to approach the place."""
    lower, upper = statement.controls.get(variable, (-sp.oo, sp.oo))
    point = place.point
    value = point if point.is_infinite else setting_of(statement, variable, point).value(point, 15)
    point = point if point in (lower, upper) else value
    sides = [1] * bool(lower <= point < upper) + [-1] * bool(lower < point <= upper)
    wanted = [side for side in sides if place.side in (None, side)]
    if not wanted:
        way = {None: "", 1: " from above", -1: " from below"}[place.side]
        raise InputError(
            f"{variable} cannot approach {place.point}{way}: it is from {lower} to {upper}."
        )
    # Zero is neared from above unless it is said otherwise.
    return wanted[:1] if point == 0 else wanted


def setting_of(statement: Statement, variable: sp.Symbol, *more: sp.Expr) -> Setting:
    """The sample values and the ranges of the symbols that stay open.

    A symbol that is no control is taken to count something, and gets an odd whole number.
    """
    stated = sp.Tuple(*statement.stated, *more)
    free = {*stated.free_symbols, *statement.controls} - {variable, *statement.domains}
    ranges = {s: statement.controls.get(s, (sp.S.One, sp.oo)) for s in sorted(free, key=str)}
    sample = {
        s: typical(ranges[s], k) if s in statement.controls else sp.Integer(2 * k + 3)
        for k, s in enumerate(ranges)
    }
    return Setting(sample, {s: ends for s, ends in ranges.items() if s in statement.controls})


def _located(
    statements: Sequence[Statement], centre: Centre, place: Place, is_two_sided: bool
) -> "_Problem | None":
    """The problem for the first statement with a solution near the centre, as in `solve`."""
    problems = [_Problem(_with_closed_kinks(statement), centre, place) for statement in statements]
    passes = [(False, True)] * are_exclusive(statements) + [(False, False), (True, False)]
    for (persistent, brief), problem in product(passes, problems):
        if problem.locate(Search(persistent=persistent, brief=brief), is_two_sided):
            return problem
    return None


def _with_closed_kinks(statement: Statement) -> Statement:
    """The statement with each average of a polynomial between several kinks in closed form.

    Kinks that close in on each other would otherwise make a boundary layer, which is far more work.
    """

    def closed(average: Average) -> sp.Expr:
        t, positive = average.variable, statement.positive
        parts = pieces(average.body, t, positive) or []
        if len(parts) < 3 or not all(smooth.is_polynomial(t) for *_, smooth in parts):
            return average
        return closed_mean(average.body, t, sp.S.Zero, sp.S.One, positive)

    def derived() -> Statement:
        kinked = (a for a in outermost(statement.stated, Average) if a.body.has(Switch))
        rule = {a: found for a in kinked if (found := closed(a)) is not a}
        return statement.substituted(rule) if rule else statement

    return statement.remembered(_with_closed_kinks, derived)


@contextmanager
def _explained() -> Iterator[None]:
    """Turns the failures of the algebra and of the solver into reasons that there is no series."""
    try:
        yield
    except FalseRootError:
        raise NoSeriesError("the solver loses the state on its way there") from None
    except ZeroDivisionError:
        raise NoSeriesError("a denominator is smaller than any power") from None


class _Problem:
    """The expansion of one statement about one centre."""

    def __init__(self, statement: Statement, centre: Centre, place: Place) -> None:
        is_wary = not (centre.point.is_Rational or centre.point in (sp.oo, -sp.oo))
        self.setting = replace(
            setting_of(statement, centre.variable, centre.point), is_wary=is_wary
        )
        self.equations, self.constants = Equations(statement, centre), place.constants
        self.approach = Approach(statement, self.setting, centre, place.ending)
        self.depth = self.approach.offset + SEARCH_DEPTH
        if statement.premises:
            statement.require_premises(self.approach.values(self.depth))
        self.state: State | None = None
        self.leading: Leading | None = None
        self.is_tried = False

    def locate(self, search: Search, must_exist: bool) -> bool:
        """Finds which state goes to the centre. False if this statement has none."""
        statement = self.equations.statement
        if not self.is_tried and not must_exist:
            self.is_tried = True
            if self._is_explicit():
                return True
            self.leading = regular(self.equations, self.setting) if statement.domains else None
            if self.leading is not None:
                return True
        # Beside its onset, what a broken solution gains is too small for doubles to find.
        further_out = _ONSET_DECADES if statement.breaks is not None else ()
        leaders = (self.approach.leader(self.depth - k, search) for k in (0, *further_out))
        if (state := next(filter(None, leaders), None)) is None:
            return False
        if not statement.domains and not statement.boundary:
            try:
                self.approach.solved(state, statement.outputs, self.depth, 3)
            except NoSolutionError:
                return False
        if state.phase.statement is not self.approach.statement:
            self.equations = replace(self.equations, statement=state.phase.statement)
        self.state = state
        return True

    def _is_explicit(self) -> bool:
        """Whether there is nothing to solve, or one equation that is linear."""
        statement = self.equations.statement
        if len(statement.unknowns) > 1 or statement.boundary or statement.explicit:
            return False
        formulas = {}
        for unknown, residual in zip(statement.unknowns, statement.implicit, strict=True):
            buried = any(part.has(unknown) for part in residual.atoms(sp.Function, Binding))
            if buried or (slope := derivative(residual, unknown)).has(unknown) or slope == 0:
                return False
            formulas[unknown] = -residual.xreplace({unknown: sp.S.Zero}) / slope
        if formulas and (statement.walls or self.approach.leader(self.depth) is None):
            return False
        self.equations, self.leading = replace(self.equations, formulas=formulas), Leading()
        return True

    def _settle(self) -> Leading:
        """The leading solution, from an ansatz fitted ever nearer the centre until it holds."""
        assert self.state is not None
        if not self.equations.statement.domains:
            return Leading()
        # A conjugate's formula would put integrals inside integrals, so it is an unknown here.
        stated = self.equations.statement
        whole = replace(stated, given_equations=list(stated.residuals.values()))
        equations = replace(self.equations, statement=whole if stated.explicit else stated)
        for deeper in self.approach.effort.exponent_decades:
            with suppress(UnsettledError):
                ansatz = Ansatz(equations, self.approach, self.state, self.depth + deeper)
                leading = ansatz.leading(self.constants)
                self.equations = ansatz.equations
                return leading
        raise UnsettledError

    def derived(self, observable: str, order: sp.Rational) -> Derivation:
        """The series of an observable through this order, checked against the solver."""
        outputs = self.equations.statement.outputs
        if observable not in outputs:
            raise unknown_name("observable there,", observable, outputs)
        if is_infinite_output(outputs[observable]):
            raise NoSeriesError(f"{observable} is infinite there")
        with _explained():
            leading = self.leading or self._settle()
            found = self._expanded(leading, outputs[observable], order, None)
        if (
            not (excess := self.approach.excess(observable, found.terms, found.omitted))
            <= MOST_EXCESS
        ):
            raise NoSeriesError("the solver differs from it by more than its first omitted term")
        if excess > _LOGARITHMIC_EXCESS and not found.omitted_logs:
            with _explained():
                return self._expanded(leading, outputs[observable], order, found.omitted)
        return found

    def _expanded(
        self, leading: Leading, stated: sp.Expr, order: sp.Rational, through: Fraction | None
    ) -> Derivation:
        """The series of a formula through `order`. A term at `through` shows in its remainder."""
        try:
            return with_room(self.setting, partial(self._terms, leading, stated, order, through))
        except NoSeriesError:
            # An average may have a series though its integrand has none that is uniform.
            if (closed := stated.replace(Average, lambda *a: Average(*a).doit())) == stated:
                raise
            return with_room(self.setting, partial(self._terms, leading, closed, order, through))

    def continues(self, found: Derivation, observable: str) -> bool:
        """Whether the series from the other side holds on this one."""
        if any(power.denominator > 1 or c.has(LOG) for power, c in found.terms.items()):
            return False
        mirrored = {power: c * (-1) ** int(power % 2) for power, c in found.terms.items()}
        return self.approach.excess(observable, mirrored, found.omitted) <= MOST_EXCESS

    def _terms(
        self,
        leading: Leading,
        stated: sp.Expr,
        order: sp.Rational,
        through: Fraction | None,
        field: Field,
    ) -> Derivation:
        """The series of the formula `stated`, computed in this field."""
        branch = Branch(self.equations, leading, field)
        # With constants that have no closed form, or singular equations, each further term costs
        # several times as much.
        is_dear = sp.Tuple(self.equations.centre.point, *leading.limits.values()).has(Implicit)
        is_dear |= leading.inner is not None
        reach = math.floor(order * UNIT) + 1 if is_dear else UNIT * (math.floor(order) + 1)
        reach = reach if through is None else int(through * UNIT) + 1
        series = branch.expanded(in_primitives(stated), reach)
        lattice = math.gcd(field.lattice, branch.lattice)
        terms = {k: c for k, c in series.terms.items() if not field.vanishes(c)}
        omitted = next((k for k in terms if k > order * UNIT), lattice * math.ceil(reach / lattice))
        for k in (k for k in terms if k <= omitted):
            _require_convergence(field, terms[k])
        shown = {Fraction(k, UNIT): _written(c) for k, c in terms.items() if k < omitted}
        in_logs = field.powers(terms[omitted], LOG) if omitted in terms else None
        logs = max((n for n, c in in_logs or () if not field.vanishes(c)), default=0)
        return Derivation(self.equations.centre, shown, Fraction(omitted, UNIT), branch, logs)


def _written(element: Element) -> sp.Expr:
    """A coefficient as a polynomial in the logarithm of s, for a reader."""
    field = element.field
    parts = field.powers(element, LOG) or [(0, element)]
    return sp.Add(*(readable(part) * LOG**power for power, part in parts if part))


def _require_convergence(field: Field, coefficient: Element) -> None:
    """Raises if a coefficient holds a divergent integral.

    That is how the expansion of an integrand fails if it is not uniform.
    """
    for integral in field.integrals(coefficient):
        try:
            field.setting.value(integral)
        except ReplicaError:
            raise NoSeriesError(f"a coefficient would hold {integral}, which diverges") from None


def to_digits(found: Derivation, digits: int | None) -> Derivation:
    """The derivation with its numbers evaluated to these digits, or as it is for None."""
    if digits is None:
        return found
    point, x = found.centre.point, found.centre.variable
    *coefficients, number = evaluated(
        [*found.terms.values(), sp.S.Zero if point.is_infinite else point], digits
    )
    is_long = point.has(Binding, Implicit, H, phi)
    centre = found.centre._replace(point=number) if is_long else found.centre
    rule = {found.centre.s: centre.s} if not point.is_infinite and point != 0 else {}
    pairs = zip(found.terms, coefficients, strict=True)
    terms = {power: c.xreplace(rule) if c.has(x) else c for power, c in pairs if c != 0}
    return replace(found, centre=centre, terms=terms)


def evaluated(coefficients: Sequence[sp.Expr], digits: int) -> list[sp.Expr]:
    """The coefficients, with the number in front of each combination of symbols evaluated."""
    numbers: dict[tuple[int, sp.Expr], sp.Expr] = {}
    for k, coefficient in enumerate(coefficients):
        symbols = coefficient.free_symbols
        for term in sp.Add.make_args(
            sp.expand(coefficient, deep=False) if symbols else coefficient
        ):
            number, rest = term.as_independent(*symbols, as_Add=False) if symbols else (term, 1)
            numbers[k, rest] = numbers.get((k, rest), sp.S.Zero) + number
    found = [sp.S.Zero] * len(coefficients)
    estimates = evaluate(list(numbers.values()), digits)
    for ((k, rest), number), (value, _) in zip(numbers.items(), estimates, strict=True):
        found[k] += rest * (number if number.is_Integer else value and sp.Float(str(value), digits))
    return found


def in_sympy(centre: Centre, terms: Terms, omitted: Fraction, logs: int = 0) -> sp.Expr:
    """The series as a SymPy expression: the sum of its terms, and their order symbol.

    That has `logs` factors of a logarithm.
    """
    x, point, side = centre

    def power(exponent: Fraction) -> sp.Expr:
        return (-side * x) ** -sp.S(exponent) if point.is_infinite else centre.s ** sp.S(exponent)

    written = [
        part * power(exponent)
        for exponent, c in terms.items()
        for part in (sp.Add.make_args(c) if c.has(x) else [c])
    ]
    size = power(omitted) * centre.logarithm**logs
    if point == sp.oo or (point, side) == (0, 1):
        return sp.Add(*written) + sp.Order(size, (x, point))
    # SymPy's own constructor would take limits from above, and its sum would absorb terms.
    rest = sp.Expr.__new__(sp.Order, size, sp.Tuple(x, point))
    return sp.Add(*sp.Add.make_args(sp.Add(*written)), rest, evaluate=False) if written else rest
