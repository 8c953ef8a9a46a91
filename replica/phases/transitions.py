"""The transitions of a model in an interval, each solved as an equation of its own."""

from typing import Any

import numpy as np
import sympy as sp

from replica.controls import Values
from replica.errors import NoSolutionError, PrecisionError, ReplicaError
from replica.numerics.estimates import FalseRootError
from replica.phases.finder import Event, Finder
from replica.phases.states import State, point
from replica.phases.sweep import Sweep
from replica.results.transition import Transition, Transitions

# Of two events at one value, such as a spinodal and the replicon's zero, the first is reported.
_PRECEDENCE = ("first-order", "spinodal", "capacity", "continuous", "rsb")


def transitions(sweep: Sweep, digits: int, detailed: bool = True) -> Transitions:
    events: list[Event] = []
    notes: list[str] = []
    covered: list[tuple[float, float]] = []
    for statement in sweep.statements:
        if statement.breaks is not None:
            notes.append("These are the symmetric solution's: the broken one is not searched.")
        elif sweep.moves(statement) and statement.domains:
            finder = Finder(statement, sweep, detailed)
            # A later theory is in force only where no earlier one has a solution.
            events += [e for e in finder.events() if not any(a < e.value < b for a, b in covered)]
            covered += finder.coverage()
            notes += finder.notes
    found = []
    for event in _distinct(events):
        try:
            state = State(event.phase, np.zeros(0), estimates=event.solve(digits))
        except FalseRootError:
            raise PrecisionError(
                f"What looks like a transition near {sweep.name} = {event.value:.4g} is none at "
                "more digits, as under a very weak field: set that to 0, or search beside it."
            ) from None
        assert state.estimates is not None
        value = state.estimates[sweep.name].value
        if _inside(sweep, value):
            where = point(state, event.status, digits, sweep.origin) if detailed else None
            found.append(Transition(event.kind, event.condition, sweep.name, value, where))
    found.sort(key=lambda transition: transition.value)
    return Transitions(sweep.origin, sweep.name, digits, tuple(found), tuple(dict.fromkeys(notes)))


def _inside(sweep: Sweep, value: Any) -> bool:
    lowest, highest = map(float, sweep.span)
    return bool(lowest - 1e-14 * abs(lowest) <= float(value) <= highest + 1e-14 * abs(highest))


def _distinct(events: list[Event]) -> list[Event]:
    kept: list[Event] = []
    for event in sorted(events, key=lambda event: _PRECEDENCE.index(event.kind)):
        scale = max(abs(event.value), 1e-6)
        if all(abs(event.value - k.value) > max(event.slack, k.slack) * scale for k in kept):
            kept.append(event)
    return kept


def with_capacity(error: NoSolutionError, model: Any, values: Values) -> NoSolutionError:
    """The error that no solution exists, saying where the last one ended if that can be found."""
    try:
        control = next(iter(model.controls.values()))
        value, fixed = values[control.name], dict(values)
        del fixed[control.name]
        closes = "capacity" in model._statements(values)[0].kinds.values()
        if not closes or control.lower != 0 or not 0 < value < sp.oo:
            return error
        found = transitions(
            Sweep(model, control, (min(value, sp.S.One) / 100, value), fixed), 6, False
        )
    except (ReplicaError, StopIteration):
        return error
    ends = [transition.value for transition in found if transition.kind == "capacity"]
    if not ends:
        return error
    return NoSolutionError(
        f"{str(error).rstrip('.')}; the version space closed at {control.name} = {ends[0]}."
    )
