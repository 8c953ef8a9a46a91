"""The transitions of a model in an interval, each solved as an equation of its own.

The events of each statement are located in doubles. Those that coincide are merged, and the rest
are refined to the digits asked for, which also exposes any that rounding made up.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import sympy as sp

from replica.controls import Values
from replica.errors import NoSolutionError, PrecisionError, ReplicaError
from replica.numerics.proofs.enclosing import unproved
from replica.numerics.solvers.estimates import FalseRootError
from replica.numerics.solvers.system import System
from replica.options import Options
from replica.phases.branches.event import LEAST_SCALE, ROUNDING, Event
from replica.phases.branches.event_location import EventLocator
from replica.phases.branches.scaling import rescaled
from replica.phases.faces import phases
from replica.phases.phase import is_singular
from replica.phases.proving import PROVED_TRANSITIONS, with_enclosures, zeros_of
from replica.phases.search.record import Search
from replica.phases.states import State, point
from replica.phases.sweep import Searchable, Sweep
from replica.results.criteria import Kind
from replica.results.transition import Transition, Transitions
from replica.results.value import Value
from replica.symbolic.statement import Statement

# Without averages, an end of the control's domain is first searched to this coordinate: 1e-9.
_CLOSED_FORM_DEPTH = 21.0
# The search goes this much deeper each time that a solution still moves inwards there.
_FURTHER = 14.0
# It never goes past this coordinate.
_DEEPEST = 70.0
# An event is false if refining moves it by more than this share of its value, plus the next.
_RELATIVE_DRIFT = 0.1
# The part of that allowance which remains for a value near zero.
_ABSOLUTE_DRIFT = 1e-3


# Of two events at one value, such as a spinodal and the replicon's zero, the first is reported.
_PRECEDENCE = (
    (Kind.FIRST_ORDER, False),
    (Kind.SPINODAL, False),
    (Kind.CAPACITY, False),
    (Kind.CONTINUOUS, False),
    (Kind.SPINODAL, True),
    (Kind.RSB, False),
)
"""Each kind, and whether it is a spinodal at an edge of the domain."""


def transitions(sweep: Sweep, detailed: bool = True) -> Transitions:
    """The transitions across a sweep. With `detailed`, each has the point at which it lies."""
    search = Search(sweep.budget)
    return reported(found_events(sweep, search, detailed), sweep, search, detailed=detailed)


def found_events(sweep: Sweep, search: Search, detailed: bool = True) -> list[Event]:
    """The events of all the sweep's statements in doubles, each where its statement is in force."""
    events: list[Event] = []
    covered: list[tuple[float, float]] = []
    traced: list[bool] = []
    for statement in rescaled(sweep):
        if statement.breaks is not None:
            search.doubt("The broken solution is not followed", "ask the model for `transitions`")
        elif statement.plain and len(sweep.statements) > 1:
            continue
        elif covered and statement.conditions.get("replicon") == -sp.oo:
            # What follows a capacity is unstable throughout, so none of its transitions is real.
            continue
        elif sweep.moves(statement) and (
            statement.domains or (statement.conditions and not statement.provisional)
        ):
            locator = _locator(statement, sweep, search, detailed)
            # A later theory is in force only where no earlier one has a solution.
            found = locator.events(earlier=events)
            events += [e for e in found if not any(a < e.value < b for a, b in covered)]
            covered += locator.dominance.coverage()
            traced.append(bool(locator.branches))
    if search.failure is not None and not covered:
        raise search.failure
    if traced and not any(traced) and all(s.domains for s in sweep.statements):
        search.doubt(
            "No solution was found to follow across this interval",
            "see `solve` at its ends; where states are degenerate, give a small T or some noise",
        )
    return events


def reported(
    events: list[Event],
    sweep: Sweep,
    search: Search,
    notes: Sequence[str] = (),
    more: Sequence[Transition] = (),
    detailed: bool = True,
) -> Transitions:
    """The events to the digits asked for, along with `more` that already have them."""
    digits = sweep.options.digits
    if more and sweep.options.prove:
        raise unproved("a limit of infinitely many steps")
    found = [transition for transition in more if _inside(sweep, transition.value)]
    for event in distinct(events):
        try:
            estimates = event.place.estimates(digits)
            state, value = (
                State(event.phase, np.zeros(0), estimates=estimates),
                estimates[sweep.name].value,
            )
            if (
                abs(float(value) - event.value)
                > _RELATIVE_DRIFT * abs(event.value) + _ABSOLUTE_DRIFT
            ):
                raise FalseRootError
        except FalseRootError:
            if any(other is not event and _coincide(event, other) for other in events):
                # Where the control stands still, rounding makes a fold that hides the true event.
                rest = [other for other in events if other is not event]
                return reported(rest, sweep, search, notes, more, detailed)
            raise PrecisionError(
                f"What looks like a transition near {sweep.name} = {event.value:.4g} is none at "
                "more digits, as under a very weak field: set that to 0, or search beside it."
            ) from None
        if _inside(sweep, value) and not (
            event.is_edge and any(_are_one(value, t.value, digits) for t in found)
        ):
            where = point(state, event.status, digits, sweep.origin) if detailed else None
            if where is not None and (others := set(event.violated_by_other) - {*where.violated}):
                where = replace(
                    where,
                    violated=(*where.violated, *sorted(others)),
                    notes=(*where.notes, f"The other state violates {', '.join(sorted(others))}."),
                )
            if sweep.options.prove and where is not None:
                where = with_enclosures(where, event.enclosures(digits, zeros_of(where)))
            found.append(
                Transition(str(event.kind), str(event.criterion), sweep.name, value, where)
            )
    found.sort(key=lambda transition: transition.value)
    notes = list(dict.fromkeys([*notes, *search.doubts]))
    notes += [PROVED_TRANSITIONS] if any(t.enclosure for t in found) else []
    return Transitions(sweep.origin, sweep.name, digits, tuple(found), tuple(notes), search.summary)


def _locator(statement: Statement, sweep: Sweep, search: Search, detailed: bool) -> EventLocator:
    """The locator of a statement's events, with its branches traced far enough.

    An end of the control's domain is neared until the solutions move away from the middle.
    """
    if System.of(statement).is_closed_form:
        sweep = replace(sweep, depths=(_CLOSED_FORM_DEPTH, _CLOSED_FORM_DEPTH))
    while True:
        locator = EventLocator(statement, sweep, search, detailed)
        if not locator.branches and (special := _with_values(statement, sweep)) is not statement:
            return _locator(special, sweep, search, detailed)
        first, last = (
            d + _FURTHER * locator.is_moving_inwards(k) for k, d in enumerate(sweep.depths)
        )
        deeper = replace(sweep, depths=(first, last))
        if max(first, last) > _DEEPEST or deeper.coordinates(statement) == sweep.coordinates(
            statement
        ):
            return locator
        sweep = deeper


def _with_values(statement: Statement, sweep: Sweep) -> Statement:
    """The statement with the other controls written in, if that gives it more faces.

    Special values of the controls can have a symmetry, and with it a state on a face.
    """
    special = statement.at(sweep.fixed) if statement.faces else statement
    gains = not is_singular(special) and len(phases(special)) > len(phases(statement))
    return special if gains else statement


def _are_one(a: Value, b: Value, digits: int) -> bool:
    """Whether two refined values agree, as when two branches reach an edge at one control."""
    return abs(float(a) - float(b)) <= 10.0 ** -min(digits - 1, 13) * abs(float(a))


def _inside(sweep: Sweep, value: Value) -> bool:
    """Whether a value lies in the sweep's interval, up to rounding."""
    lowest, highest = map(float, sweep.span)
    return bool(
        lowest - ROUNDING * abs(lowest) <= float(value) <= highest + ROUNDING * abs(highest)
    )


def distinct(events: list[Event]) -> list[Event]:
    """The events, with only the one of highest precedence among any that coincide."""
    kept: list[Event] = []
    ranks: dict[tuple[str, bool], int] = {kind: rank for rank, kind in enumerate(_PRECEDENCE)}

    def rank(event: Event) -> int:
        """An event's place in the precedence. A spinodal at an edge comes late, since an unstable
        branch can end at the very corner that a stable one leaves.
        """
        is_aside = event.is_edge and event.kind == Kind.SPINODAL
        return ranks.get((event.kind, is_aside), ranks[Kind.CAPACITY, False])

    # Of two theories that end at one edge, the one with the cheaper equations is refined.
    for event in sorted(
        events, key=lambda e: (rank(e), e.is_edge and not e.phase.system.effort.affords_arb)
    ):
        # The folds on either side of a jump are events of their own, however near it they lie.
        flanks = any(event.shares_a_cusp(e) and e.value != event.value for e in events)
        others = (other for other in kept if not (flanks and other.kind == Kind.FIRST_ORDER))
        if not any(_coincide(event, other) for other in others):
            kept.append(event)
    return kept


def _coincide(event: Event, other: Event) -> bool:
    """Whether two events have one value within their slack, and are not the folds of a cusp."""
    if event.shares_a_cusp(other):
        return False
    scale = max(abs(event.value), LEAST_SCALE)
    return abs(event.value - other.value) <= max(event.slack, other.slack) * scale


def with_capacity(error: NoSolutionError, model: Searchable, values: Values) -> NoSolutionError:
    """The error that no solution exists, saying where the last one ended if that can be found."""
    try:
        control = next(iter(model.controls.values()))
        value, fixed = values[control.name], dict(values)
        del fixed[control.name]
        closes = Kind.CAPACITY in model._statements(values)[0].kinds.values()
        if not closes or control.lower != 0 or not 0 < value < sp.oo:
            return error
        found = transitions(
            Sweep(model, control, (min(value, sp.S.One) / 100, value), fixed, Options(6)), False
        )
    except (ReplicaError, StopIteration):
        return error
    ends = [transition.value for transition in found if transition.kind == Kind.CAPACITY]
    if not ends:
        return error
    return NoSolutionError(
        f"{str(error).rstrip('.')}; the version space closed at {control.name} = {ends[0]}."
    )
