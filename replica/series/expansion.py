"""The expansion of an observable about a control's zero or infinity, as a SymPy expression."""

import math
from collections.abc import Mapping, Sequence
from fractions import Fraction

import numpy as np
import sympy as sp

from replica.controls import Values
from replica.errors import InputError, ReplicaError, unknown_name
from replica.numerics.solvers.evaluate import evaluate
from replica.phases.search.census import Search
from replica.phases.search.roots import root_from
from replica.phases.solutions import states
from replica.phases.states import best
from replica.series.branch import Branch, Equations, Leading
from replica.series.expander import LOG, NoSeriesError
from replica.series.field import Element, Field, OutOfGeneratorsError
from replica.series.power_series import UNIT, Series
from replica.series.remainder import Approach, is_costly
from replica.symbolic.average import in_primitives
from replica.symbolic.binding import Binding
from replica.symbolic.statement import Statement

Hints = dict[sp.Symbol, tuple[Fraction, float]]

_FIELD_SIZES = (16, 48, 160)
# Values of s at which the solver is asked how the order parameters scale.
_PROBES = (sp.Rational(1, 10**4), sp.Rational(1, 10**5))
_SHORT_ENOUGH_TO_FACTOR = 200


def expansion(
    statements: Sequence[Statement],
    observable: str,
    values: Values,
    control: str,
    centre: sp.Expr,
    order: sp.Rational,
    digits: int | None,
) -> sp.Expr:
    names = {name: None for statement in statements for name in statement.outputs}
    if names and observable not in names:
        raise unknown_name("observable", observable, names)
    failure = NoSeriesError("the theory has no single solution near that point")
    for general in statements:
        problem = _Problem(general.at(values), values[control], centre)
        if problem.locate():
            return problem.expanded(observable, order, digits)
    raise failure


class _Problem:
    def __init__(self, statement: Statement, variable: sp.Symbol, centre: sp.Expr) -> None:
        lower, upper = statement.controls.get(variable, (-sp.oo, sp.oo))
        if not (lower <= 0 < upper if centre == 0 else upper == sp.oo):
            raise InputError(f"{variable} cannot approach {centre}: it is from {lower} to {upper}.")
        self.statement, self.variable, self.centre = statement, variable, centre
        self._whole = statement
        self.exponent = 1 if centre == 0 else -1
        stated = [*statement.outputs.values(), *statement.given_equations]
        free = set().union(*(expr.free_symbols for expr in stated)) - {variable, *statement.domains}
        domains = {s: statement.controls.get(s, (sp.S.One, sp.oo)) for s in sorted(free, key=str)}
        self.sample = {s: _typical(s, statement, k) for k, s in enumerate(domains)}
        self.unsigned = {symbol for symbol, (lowest, _) in domains.items() if lowest < 0}
        self.equations = Equations(statement, variable, self.exponent)
        self.leading: Leading | None = None
        self.hints: Hints = {}

    def locate(self) -> bool:
        """Finds where the solution goes. False if this statement has none there."""
        if not self.statement.domains and not self.statement.boundary:
            self.leading = Leading({}, {}, [], [], {})
            return True
        if self.statement.domains:
            self.leading = self.equations.regular(self.sample)
        return self.leading is not None or self._probe()

    def _probe(self) -> bool:
        sample = {symbol.name: value for symbol, value in self.sample.items()}
        near, nearer = ({**sample, self.variable.name: s**self.exponent} for s in _PROBES)
        leaders = best(states(self.statement, near, Search(persistent=True)))
        if len(leaders) != 1:
            return False
        (state,), system = leaders, leaders[0].phase.system
        self.statement = state.phase.statement
        self.equations = Equations(self.statement, self.variable, self.exponent)
        if not system.names:
            return self.locate()
        deeper = root_from(system, nearer, state.x)
        for symbol, *pair in (
            zip(system.symbols, state.x, deeper[0], strict=True) if len(deeper) else ()
        ):
            self.hints[symbol] = _hint(np.array(pair), self.statement.domains[symbol])
        return bool(self.hints)

    def expanded(self, observable: str, order: sp.Rational, digits: int | None) -> sp.Expr:
        if observable not in self.statement.outputs:
            raise unknown_name("observable there,", observable, self.statement.outputs)
        expr = in_primitives(self.statement.outputs[observable])
        # Where a layer can form, the first omitted coefficient must be seen to converge too.
        beyond = 1 + _may_have_layer(expr, [self.variable, *self.statement.domains])
        for size in _FIELD_SIZES:

            def make_field(more: Mapping[sp.Symbol, sp.Expr], size: int = size) -> Field:
                return Field(size, {**self.sample, **more, LOG: -sp.Integer(20)}, self.unsigned)

            try:
                leading = self.leading or self.equations.singular(make_field, self.hints)
                branch = Branch(self.equations, leading, make_field({}))
                series = branch.expanded(expr, UNIT * (math.floor(order) + beyond))
                return self._written(series, observable, order, digits)
            except OutOfGeneratorsError:
                continue
            except ZeroDivisionError:
                raise NoSeriesError("a denominator is smaller than any power") from None
        raise NoSeriesError("its coefficients hold too many different constants")

    def _written(
        self, series: Series, observable: str, order: sp.Rational, digits: int | None
    ) -> sp.Expr:
        field, x = series.field, self.variable
        shown = {k: c for k, c in series.terms.items() if k <= order * UNIT}
        first_omitted = next((k for k in series.terms if k not in shown), series.order)
        for k, element in series.terms.items():
            if k <= first_omitted:
                _require_convergence(field, element)
        if field.has_integrated or not is_costly(self._whole):
            terms = {Fraction(k, UNIT): field.expression(c) for k, c in shown.items()}
            approach = Approach(self._whole, self.sample, self.variable, self.exponent)
            approach.hold(observable, terms, Fraction(first_omitted, UNIT))
        written, logarithm = [], self.exponent * sp.log(x)
        for k, element in shown.items():
            for power, part in field.powers(element, LOG) or [(0, element)]:
                small = len(part.numerator) < _SHORT_ENOUGH_TO_FACTOR
                coefficient = field.factored(part) if small and part else field.expression(part)
                coefficient = coefficient.xreplace({LOG: logarithm})
                if digits is not None:
                    coefficient = evaluated(coefficient, digits)
                written.append(
                    coefficient * logarithm**power * x ** sp.Rational(self.exponent * k, UNIT)
                )
        rest = x ** sp.Rational(self.exponent * first_omitted, UNIT)
        return sp.Add(*written) + sp.Order(rest, (x, self.centre))


def _require_convergence(field: Field, coefficient: Element) -> None:
    """An integrand was expanded at each point, which fails if the terms are not integrable."""
    for integral in field.integrals(coefficient):
        try:
            field.typical(integral)
        except ReplicaError:
            raise NoSeriesError(f"a coefficient would hold {integral}, which diverges") from None


def _typical(symbol: sp.Symbol, statement: Statement, index: int) -> sp.Expr:
    """A value with nothing special about it. A symbol that is no control counts something."""
    if symbol not in statement.controls:
        return sp.Integer(2 * index + 3)
    lower, upper = statement.controls[symbol]
    share = sp.Rational(7 + 4 * index, 11 + 2 * index)
    if upper.is_infinite:
        return (0 if lower.is_infinite else lower) + share
    return upper - share if lower.is_infinite else lower + (upper - lower) * share / (4 + share)


def _may_have_layer(expr: sp.Expr, small: Sequence[sp.Symbol]) -> bool:
    """Whether an integrand takes a root, a logarithm or the inverse of a sum such as t² + a."""
    return any(
        base.is_Add and base.has(part.variable) and base.has(*small) and not base.has(sp.Function)
        for part in expr.atoms(Binding)
        for call in part.body.atoms(sp.Pow, sp.log)
        if not (call.is_Pow and call.exp.is_Integer and call.exp > 0)
        for base in call.args[:1]
    )


def _hint(x: np.ndarray, domain: tuple[sp.Expr, sp.Expr]) -> tuple[Fraction, float]:
    """The exponent and coefficient of a power of s, from the coordinates at the two probes."""
    sign = 1.0
    if domain[0].is_infinite and domain[1].is_infinite:
        if abs(x[1]) < 1e-13:
            return Fraction(0), 0.0
        sign, x = np.sign(x[1]), np.log(np.abs(np.sinh(x)))
    logs = np.log([float(probe) for probe in _PROBES])
    exponent = Fraction((x[1] - x[0]) / (logs[1] - logs[0])).limit_denominator(4)
    return exponent, float(sign * np.exp(x[1] - float(exponent) * logs[1]))


def evaluated(coefficient: sp.Expr, digits: int) -> sp.Expr:
    """With the number in front of each combination of symbols evaluated."""
    symbols, numbers = coefficient.free_symbols, {}  # type: ignore[var-annotated]
    for term in sp.Add.make_args(sp.expand(coefficient, deep=False) if symbols else coefficient):
        number, rest = term.as_independent(*symbols, as_Add=False) if symbols else (term, sp.S.One)
        numbers[rest] = numbers.get(rest, 0) + number
    estimates = evaluate(list(numbers.values()), digits)
    floats = (
        number if number.is_Integer else sp.Float(str(e.value), digits) if e.value else sp.S.Zero
        for number, e in zip(numbers.values(), estimates, strict=True)
    )
    return sp.Add(*(number * rest for number, rest in zip(floats, numbers, strict=True)))
