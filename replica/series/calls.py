"""Reads a call of `series`, `expand` or `line`, and finds the transition that it means."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import product
from typing import NamedTuple, Protocol

import sympy as sp

from replica.controls import Control, Given, Request, Values
from replica.errors import InputError, NoSolutionError, ReplicaError, UnsupportedError, unknown_name
from replica.inputs import MAX_ORDER, as_text, exact
from replica.numerics.solvers.system import from_coordinate
from replica.options import Options
from replica.phases.observables import Formulas, stated
from replica.results.criteria import Kind
from replica.results.transition import Transition, Transitions
from replica.series import lines
from replica.series.algebra.setting import Setting, typical
from replica.series.derivation import Derivation, Place, derivation, setting_of
from replica.symbolic.statement import Statement

_SIDES = {"above": 1, "below": -1, None: None}
# Values of a control are moderate within this coordinate: from 1/20 to 20, if it is positive.
_MODERATE = 3.0
_DIGITS = 12
_SEARCHED = (Kind.FIRST_ORDER, Kind.SPINODAL, Kind.CONTINUOUS, Kind.CAPACITY)


class Expandable(Protocol):
    _settings: dict[str, sp.Expr]

    @property
    def controls(self) -> Mapping[str, Control]: ...

    def _request(self, controls: Given | None, keywords: Given) -> Request: ...

    def _statements(self, values: Values) -> Sequence[Statement]: ...

    def _transitions(self, request: Request, options: Options) -> Transitions: ...


class Asked(NamedTuple):
    observable: str
    variable: sp.Symbol
    values: Values
    """Of every control; that of the variable is its symbol."""
    place: Place
    order: sp.Rational
    formulas: Formulas = {}
    """Those that define the observable, if it is a user's own."""

    def given(self, statements: Sequence[Statement]) -> list[Statement]:
        """The statements at the values of the controls."""
        opened = [statement.at(self.values) for statement in statements]
        return [stated(statement, self.formulas) for statement in opened]

    def of(self, statements: Sequence[Statement]) -> Derivation:
        given = self.given(statements)
        return derivation(given, self.variable, self.place, self.observable, self.order)


def checked_order(order: object) -> sp.Rational:
    reach = exact(order, "order")
    if not (reach.is_Rational and 0 <= reach <= MAX_ORDER):
        raise InputError(f"order must be from 0 to {MAX_ORDER}, not {as_text(reach)}.")
    return reach


def checked_place(at: object, side: object) -> Place:
    if not isinstance(side, str | None) or side not in _SIDES:
        raise InputError(f"side must be 'above' or 'below', not {side!r}.")
    if isinstance(at, Transitions):
        raise InputError("at takes one transition: choose it by its index, as in found[0].")
    point = sp.S.Zero if isinstance(at, Transition) else exact(at, "at")
    if point.free_symbols:
        raise InputError(f"at must be a number, oo or a transition, not {point}.")
    return Place(point, _SIDES[side])


def asked(
    model: Expandable,
    observable: str | sp.Symbol,
    given: dict[str, object],
    order: object,
    at: object,
    control: str | sp.Symbol | None,
    side: object,
) -> Asked:
    if "side" in model.controls and side is not None:
        given, side = {**given, "side": side}, None
    reach, place = checked_order(order), checked_place(at, side)
    if not model.controls:
        raise UnsupportedError("This theory has no control to expand in.")
    usual = at.control if isinstance(at, Transition) else next(iter(model.controls))
    name = getattr(control, "name", control) or usual
    if name in given:
        raise InputError(f"{name} is the variable of the series: leave it out.")
    if isinstance(at, Transition):
        if name != usual:
            raise InputError(f"That transition is at a value of {usual}: leave out `control`.")
        given = {**_where_found(model, at), **given}
    variable, values = _values(model, "series", name, given)
    if isinstance(at, Transition):
        place = _at_transition(model, variable, values, at, place.side)
    return Asked(getattr(observable, "name", observable), variable, values, place, reach)


def _values(model: Expandable, call: str, name: str, given: Given) -> tuple[sp.Symbol, Values]:
    symbol = model.controls[name].symbol if name in model.controls else sp.Symbol(name)
    return symbol, model._request(given, {name: symbol}).unswept(call)


def _where_found(model: Expandable, found: Transition) -> dict[str, sp.Expr]:
    """The other controls, as far as its point records them as plain numbers."""
    values = {}
    for name, text in found.point.origin.parameters.items() if found.point else ():
        with suppress(InputError):
            if name in model.controls.keys() - model._settings.keys() - {found.control}:
                values[name] = exact(text, name)
    return values


def _at_transition(
    model: Expandable, variable: sp.Symbol, values: Values, found: Transition, side: int | None
) -> Place:
    """It is found again, which shows that it is this model's, and gives it enough digits."""
    fixed = {name: value for name, value in values.items() if name != variable.name}
    for name in (name for name, value in fixed.items() if value.free_symbols):
        raise InputError(f"A series at a transition needs a number for {name}, as in {name}=1.")
    value, control = sp.Rational(str(found.value)), model.controls[variable.name]
    slack = abs(value) * sp.Rational(2, 10 ** (min(found.value.digits, _DIGITS) - 1)) + sp.Rational(
        1, 10**30
    )
    if found.point is None or found.value.digits < _DIGITS:
        reach = abs(value) / 5 + slack * 3 if value else sp.S.One
        span = max(value - reach, control.lower), min(value + reach, control.upper)
        again = model._transitions(Request(fixed, {}, {variable.name: span}), Options(_DIGITS))
        same = [t for t in again if abs(sp.Rational(str(t.value)) - value) <= slack]
        found = same[0] if same else found
    foreign = InputError(
        f"This model has no {found.kind} transition at {variable} = {found.value}: give one of its "
        "own `transitions`, at the same controls."
    )
    if found.point is None:
        raise foreign
    statements = [statement.at(values) for statement in model._statements(values)]
    try:
        line = lines.through(statements, variable, Setting(), found)
        known = lines.constants(line, {*values, *found.point.numbers})
    except (NoSolutionError, KeyError):
        raise foreign from None
    if abs(Setting().value(point := known.pop(variable), _DIGITS) - value) > 3 * slack:
        raise foreign
    ending = found.point if found.kind == Kind.SPINODAL else None
    return Place(point, side, tuple(known.values()), ending)


def open_values(model: Expandable, given: Given) -> tuple[dict[str, object], dict[str, sp.Expr]]:
    """`given`, with symbols for the controls that have a default inside their domain, and those
    defaults. One at an end, such as T = 0, chooses the theory."""
    unset = (c for n, c in model.controls.items() if n not in given and n not in model._settings)
    inside = [c for c in unset if c.default is not None and c.default not in (c.lower, c.upper)]
    defaults = {c.name: c.default for c in inside if c.default is not None and c.default.is_number}
    return {**given, **{name: model.controls[name].symbol for name in defaults}}, defaults


def line(model: Expandable, kind: str, name: str, given: Given) -> lines.Line:
    if name not in model.controls:
        raise unknown_name("control", name, model.controls)
    if name in given:
        raise InputError(f"{name} is an unknown of the line: leave it out.")
    control, values = _values(model, "line", name, given)
    statements = [statement.at(values) for statement in model._statements(values)]
    kinds = [*_SEARCHED, *(s.kind_of(n) for s in statements for n in (*s.conditions, *s.kinds))]
    if kind not in kinds:
        raise unknown_name("kind of transition", kind, dict.fromkeys(kinds))
    setting = setting_of(statements[0], control)
    found = lines.of_condition(statements, control, kind)
    domain = model.controls[name].lower, model.controls[name].upper
    moderate = [sp.Rational(f"{from_coordinate(k * _MODERATE, domain):.3g}") for k in (-1, 1)]
    # Extreme values are searched last, since they are slow and may be out of reach.
    for span, trial in () if found else product((tuple(moderate), domain), _trials(setting)):
        numbers = {n: v.xreplace(trial.sample) for n, v in values.items() if n != name}
        with suppress(NoSolutionError if span == domain else ReplicaError):
            seen = model._transitions(Request(numbers, {}, {name: span}), Options(_DIGITS))
            if (first := next((t for t in seen if t.kind == kind), None)) is not None:
                found = lines.through(statements, control, trial, first)
                break
    if found is None:
        shown = ", ".join(f"{s} = {float(v):.2g}" for s, v in setting.sample.items())
        raise NoSolutionError(
            f"No {kind} transition in {name} was found{' near ' * bool(shown)}{shown}: give values "
            "to the controls that must have one, such as a field of 0, and see `transitions`."
        )
    return found._replace(statement=lines.one_of_two_signs(found.statement, control, setting))


def _trials(setting: Setting) -> list[Setting]:
    """The sample, and then values nearer to either end of each domain."""
    found = [setting]
    for share in (sp.Rational(1, 7), sp.Integer(4), sp.Rational(-1, 1)) if setting.ranges else ():
        moved = {}
        for symbol, (lower, upper) in setting.ranges.items():
            base = 0 if lower.is_infinite else lower
            value = base + share * (setting.sample[symbol] - base)
            moved[symbol] = value if lower < value < upper else typical((lower, upper), 9)
        found.append(setting.near(moved))
    return found
