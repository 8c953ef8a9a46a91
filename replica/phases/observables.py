"""A user's own observables: formulas in the values that a model reports.

A point's numbers carry their errors, so a formula is evaluated from those in ball arithmetic, for
any model. Where it cancels, the point is solved again to more digits. A series or an optimum needs
the formula itself, and has it put into the model's statements.
"""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from itertools import product
from typing import NamedTuple, TypeVar

import mpmath
import sympy as sp

from replica.controls import Values
from replica.errors import InputError, PrecisionError, ReplicaError, unknown_name
from replica.inputs import exact
from replica.numerics.arithmetic.balls import log10, precision
from replica.numerics.solvers.acceptance import accepted, lacking
from replica.numerics.solvers.estimates import Estimate, split
from replica.numerics.solvers.evaluate import evaluate
from replica.numerics.solvers.problem import as_ball
from replica.problem import named
from replica.problem.parts import FIELD, Y
from replica.results.point import Point
from replica.results.value import Value
from replica.symbolic.statement import Statement

Result = TypeVar("Result")
Formulas = Mapping[str, sp.Expr]
Observe = Callable[[Point, Values], Point]

_SPARE_DIGITS = 4
"""A formula is evaluated to so many digits more, and a point that is solved again gains as many."""
_ROUNDS = 3
_BITS_PER_DIGIT = 4


class Observables(NamedTuple):
    """Those of one model, by name."""

    of_values: Formulas = {}
    """Formulas in named values and controls."""
    of_examples: Formulas = {}
    """Formulas in the label Y and the student's FIELD, whose mean on a new example is meant."""

    @classmethod
    def read(cls, given: object) -> "Observables":
        if not isinstance(given, Mapping | None):
            raise InputError('Give observables by name, as in {"angle": acos(Symbol("R"))}.')
        of_values, of_examples = {}, {}
        for name, entry in (given or {}).items():
            role = f"observable {name}"
            if callable(entry) and not isinstance(entry, sp.Expr) or isinstance(entry, sp.Lambda):
                of_examples[str(name)] = named.called(entry, role, "(y, h)", Y, FIELD)
            elif isinstance(entry, str):
                raise InputError(f"The {role} must be a SymPy expression, or a function of (y, h).")
            else:
                of_values[str(name)] = exact(entry, f"The {role}")
        return cls(of_values, of_examples)

    def of_examples_at(self, values: Values) -> Formulas:
        """The functions of an example with these values of all the controls put in."""
        require_known(self.of_examples, [*values, Y.name, FIELD.name])
        return at_controls(self.of_examples, values)

    def asked(self, observable: object) -> tuple[str, Formulas]:
        """The name of what a call asks for, and the formulas that define it, in order."""
        if isinstance(observable, sp.Expr) and not observable.is_Symbol:
            formula = exact(observable, "The observable")
            return str(formula), {**self.of_values, str(formula): formula}
        name = str(getattr(observable, "name", observable))
        return name, self.of_values if name in self.of_values else {}


def stated(statement: Statement, formulas: Formulas) -> Statement:
    """A statement, and its rival states, with those of the formulas whose values they have."""
    if not formulas:
        return statement

    def derived() -> Statement:
        known, own = {**statement.outputs, **{c.name: c for c in statement.controls}}, {}
        for name, formula in formulas.items():
            if all(symbol.name in known for symbol in formula.free_symbols):
                rule = {symbol: known[symbol.name] for symbol in formula.free_symbols}
                known[name] = own[name] = formula.xreplace(rule)
        rivals = {name: stated(state, formulas) for name, state in statement.boundary.items()}
        return replace(statement, observables={**statement.observables, **own}, boundary=rivals)

    return statement.remembered((stated, tuple(formulas.items())), derived)


def at_controls(formulas: Formulas, values: Values) -> Formulas:
    """The formulas with the values of controls put in. A statement lacks one that is at rest."""

    def put(formula: sp.Expr) -> sp.Expr:
        return formula.xreplace(
            {s: values[s.name] for s in formula.free_symbols if s.name in values}
        )

    return {name: put(formula) for name, formula in formulas.items()}


def require_known(formulas: Formulas, names: Iterable[str]) -> None:
    """Insists that the formulas hold only these names, and that they take none of them."""
    known = dict.fromkeys(names)
    for name, formula in formulas.items():
        if name in known:
            raise InputError(f"The model reports a value {name} already: choose another name.")
        for symbol in sp.ordered(s for s in formula.free_symbols if s.name not in known):
            raise unknown_name(f"value in the observable {name},", symbol.name, known)
        known[name] = None


class _LackingError(Exception):
    """A formula cancels by so many digits."""


def observed(
    compute: Callable[[int], Result],
    extended: Callable[[Result, Observe], Result],
    formulas: Formulas,
    digits: int,
) -> Result:
    """The result of `compute` at `digits`, with the formulas' values in each of its points.

    `extended` applies a function to each point of a result, and the controls there.
    """
    more, name = 0, ""
    for attempt in range(_ROUNDS):
        try:
            found = compute(digits + more)
        except PrecisionError as error:
            if not more:
                raise
            raise PrecisionError(
                f"The observable {name} cancels by {more - _SPARE_DIGITS} digits, which the model "
                "cannot add: ask for as many fewer."
            ) from error

        def observe(point: Point, values: Values, may_vanish: bool = attempt > 0) -> Point:
            return _with_values(point, at_controls(formulas, values), digits, may_vanish)

        try:
            return extended(found, observe)
        except _LackingError as lack:
            name, more = lack.args[0], more + lack.args[1] + _SPARE_DIGITS
    raise PrecisionError(f"The observable {name} is singular here: move the controls slightly.")


def _with_values(point: Point, formulas: Formulas, digits: int, may_vanish: bool) -> Point:
    """A point at `digits`, with each formula whose values it has, and which is real there."""
    known = {n: Estimate(value, point.errors[n]) for n, value in point.numbers.items()}
    for name, formula in formulas.items():
        has_values = all(symbol.name in known for symbol in formula.free_symbols)
        if has_values and (
            found := _estimate(name, formula, known, point.digits, digits, may_vanish)
        ):
            known[name] = found
        elif has_values:
            point = replace(
                point, notes=(*point.notes, f"The observable {name} has no value here.")
            )
    numbers, errors = split(known)
    rounded = {name: Value(value, digits) for name, value in numbers.items()}
    return replace(point, numbers=rounded, errors=errors, digits=digits)


def _estimate(
    name: str,
    formula: sp.Expr,
    known: Mapping[str, Estimate],
    held: int,
    digits: int,
    may_vanish: bool,
) -> Estimate | None:
    """A formula's value. Its error is the sum of its changes, as each value moves by its own."""
    centre = {s: exact(known[s.name].value) for s in formula.free_symbols}

    def at(rule: dict[sp.Symbol, sp.Expr]) -> sp.Expr | None:
        try:
            there = formula.xreplace(centre | rule)
            if there in (sp.oo, -sp.oo):
                return there
            is_plain = not there.has(sp.nan, sp.zoo, sp.I, sp.AccumBounds)
            return exact(evaluate([there], held + _SPARE_DIGITS)[0].value) if is_plain else None
        except (ReplicaError, TypeError):
            return None

    if (value := at({})) is None or value.is_infinite:
        return value and Estimate.infinite(value, digits)
    changes: dict[sp.Symbol, sp.Expr] = {}
    for (symbol, middle), side in product(centre.items(), (-1, 1)):
        error = known[symbol.name].error
        moved = (
            at({symbol: middle + side * exact(error)}) if error and mpmath.isfinite(error) else None
        )
        changes[symbol] = max(
            changes.get(symbol, sp.S.Zero), abs((value if moved is None else moved) - value)
        )
    spread = sum(changes.values(), abs(value) / 10 ** (held + _SPARE_DIGITS - 1))
    with precision(_BITS_PER_DIGIT * (held + _SPARE_DIGITS) + 64):
        ball, radius = as_ball(value), as_ball(spread)
        is_zero = not spread or (may_vanish and abs(value) <= spread < sp.Rational(1, 10**digits))
        if (found := accepted(ball, radius, digits, 2 * radius if is_zero else None)) is not None:
            return found
        raise _LackingError(
            name, math.ceil(min(lacking(log10(ball), log10(radius), digits), digits))
        )
