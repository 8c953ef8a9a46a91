"""Where symmetry breaks, where one step loses its stability, and where a version space closes.

The symmetric solution, and one step at m = 1, are followed by continuation. Other broken solutions
cost too much for that, so they are solved on a coarse grid. A change of sign of a condition is
narrowed by regula falsi, and then solved by Newton's method along with the saddle-point equations.

An *event* is a transition as it is found in doubles, before it is refined. The conditions are the
replicons, which are negative where a further step is needed; the "complexity" of the states at m =
1; and the "room" of a version space, which vanishes at the capacity.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import sympy as sp

from replica.errors import PrecisionError
from replica.numerics.solvers.newton import MOST_FLOAT_DIGITS, Evaluator, newton
from replica.numerics.solvers.system import to_coordinate
from replica.phases.branches.event import Event, Root
from replica.phases.branches.event_equations import Events
from replica.phases.branches.event_location import EventLocator
from replica.phases.branches.transitions import found_events, reported
from replica.phases.breaking.hierarchy import Hierarchy, in_force
from replica.phases.breaking.limit import (
    MOST_FINITE_STEPS,
    SHALLOWEST,
    Measured,
    extrapolated,
    not_converged,
    require_reachable_digits,
)
from replica.phases.search.breaking import Found
from replica.phases.search.record import Search
from replica.phases.sweep import Sweep
from replica.results.criteria import Form, Kind, zero_of
from replica.results.parisi import block_names, depth_of
from replica.results.transition import Transition, Transitions
from replica.symbolic.statement import Statement

# The values of the control at which one step is solved, at a budget of 1.
_VALUES = 7
# The steps of regula falsi that precede Newton's method.
_SECANT_STEPS = 3
# Such a step stays between these shares of its bracket, so that the bracket shrinks.
_INNER_SHARES = (0.02, 0.98)
# The relative distance from an onset, or from an end of the domain, at which a solution is sought.
_BESIDE = 0.02
# The most steps at which a capacity is located.
_DEEPEST = 12
# The first trust radius, in coordinates: the start is already close.
_FIRST_RADIUS = 0.5
# The last Newton step that locates a transition.
_TOLERANCE = 1e-7
# The last Newton step for a capacity that is to be extrapolated.
_FINE_TOLERANCE = 1e-9


_DEEPER = "Transitions between solutions of two or more steps are not searched."

Solve = Callable[[float], Found | None]


class _Sample(NamedTuple):
    """The solution at one value of the control, and a condition there, or NaN if it has none."""

    value: float
    found: Found | None
    condition: float


def broken_transitions(hierarchy: Hierarchy, depth: int | None, sweep: Sweep) -> Transitions:
    """The transitions in a sweep with `depth` steps of breaking, or full breaking if None."""
    statements = hierarchy.statements(1)
    if all(statement.breaks is None for statement in statements):
        return _frozen_transitions(statements, sweep)
    search, one_step = Search(sweep.budget), _solver(statements, sweep)
    symmetric = sweep.stating([s.unlabelled for s in statements if s.breaks is None])
    events = [e for e in found_events(symmetric, search) if _is_beside_symmetry(e, one_step, sweep)]
    events += _of_threshold(hierarchy.threshold(), sweep)
    grid = _grid(sweep, [])
    # A capacity is first located with at most two steps, and then carried to the depth asked for.
    closings = list(
        _zeros(_solver(hierarchy.jammed(min(depth or 2, 2)), sweep), grid, sweep, "room")
    )
    # One step may be stable only in a short range beside an onset, which the even grid would miss.
    onsets = [event.value for event in (*events, *closings)]
    for name in ("replicon", "replicon_0"):
        losses = _zeros(one_step, _grid(sweep, onsets), sweep, name)
        events += [event for event in losses if _is_the_first_to_fail(event)]
    limits: list[Transition] = []
    for event in closings:
        deeper = list(_capacities_by_depth(hierarchy, event, sweep, depth))
        limits += [found for found in deeper if isinstance(found, Transition)]
        # The extrapolated capacity replaces those of finite depth. Otherwise the deepest counts.
        events += [] if limits else [found for found in deeper if isinstance(found, Event)][-1:]
    search.places.append(f"one step at {len(grid)} values and beside each onset")
    notes = [_DEEPER] * (
        depth != 1 and any(event.kind in (Kind.GARDNER, Kind.RSB) for event in events)
    )
    return reported(events, sweep, search, notes, limits)


def _frozen_transitions(statements: Sequence[Statement], sweep: Sweep) -> Transitions:
    """The transitions of a problem whose only broken solution is frozen.

    That sets in where the symmetric entropy vanishes, which is an ordinary root.
    """
    search = Search(sweep.budget)
    events = found_events(sweep.stating(statements), search)
    if onsets := [event for event in events if _is_edge_of_blocks(event)]:
        # An onset at the end of the blocks' domain is replaced by that zero of the entropy.
        symmetric = found_events(sweep.stating(statements[1:]), search)
        events = [event for event in events if all(event is not onset for onset in onsets)]
        events += [event for event in symmetric if event.criterion == zero_of("entropy")]
    return reported(events, sweep, search)


def _is_edge_of_blocks(event: Event) -> bool:
    """Whether the size of the blocks of one step reaches an end of its domain."""
    form, name, _ = event.criterion
    return form is Form.EDGE and name in block_names(1, event.phase.statement.outputs)


def _solver(statements: Sequence[Statement], sweep: Sweep) -> Solve:
    """The function that gives the solution in force at a value of the swept control."""
    return lambda value: in_force(statements, sweep.values(sp.Rational(value)))


def _grid(sweep: Sweep, onsets: Sequence[float]) -> list[float]:
    """The values at which broken solutions are sought: evenly spaced, and beside each onset."""
    lower, upper = sweep.control.lower, sweep.control.upper
    first, last = (float(end) for end in sorted(sweep.span))
    if not np.isfinite(last - first):
        raise PrecisionError("Broken solutions are searched on a finite interval: give its ends.")
    inset = _BESIDE * (last - first)
    # An end of the control's own domain may be singular, so the grid stays clear of it.
    first, last = first + inset * (first == lower), last - inset * (last == upper)
    beside = (value + side * _step(value, sweep) for value in onsets for side in (-1, 1))
    values = [*np.linspace(first, last, round(_VALUES * sweep.budget)), *beside]
    return sorted(float(value) for value in values if first <= value <= last)


def _step(value: float, sweep: Sweep) -> float:
    """The distance from `value` at which a point counts as beside it."""
    return _BESIDE * min(abs(value) or 1.0, abs(float(sweep.span[1] - sweep.span[0])))


def _is_beside_symmetry(event: Event, solve: Solve, sweep: Sweep) -> bool:
    """Whether the symmetric solution is in force on a side of its event, so that it counts."""
    beside = (solve(event.value + side * _step(event.value, sweep) / 10) for side in (-1, 1))
    return any(found is not None and not found.depth for found in beside)


def _of_threshold(statement: Statement | None, sweep: Sweep) -> Iterator[Event]:
    """Yields the events where the states at m = 1 appear, and where their complexity vanishes."""
    if statement is None:
        return
    grid = _grid(sweep, [])
    own = replace(sweep, span=[sp.Rational(grid[0]), sp.Rational(grid[-1])]).stating([statement])
    # Its branches end where the symmetric solution is unstable, and nothing is owed of those ends.
    locator = EventLocator(own.statements[0], own, Search(sweep.budget), True)
    for event in locator.inner_events("replicon_0"):
        kind = Kind.DYNAMICAL if event.kind == Kind.SPINODAL else None
        kind = Kind.RSB if event.criterion == zero_of("complexity") else kind
        # States that are themselves unstable mark no transition.
        if kind and _conditions_at(event)["replicon_0"] > 0:
            yield replace(event, kind=kind)


def _conditions_at(event: Event) -> dict[str, float]:
    """The value of each of the statement's conditions at an event."""
    assert isinstance(event.place, Root)
    problem, known, x = event.place
    row = Evaluator(known, 9)(problem.report, problem.unknowns, x[None])[0]
    values = dict(zip(problem.outputs, row, strict=True)) | event.phase.system.infinite
    return {name: float(values[name]) for name in event.phase.statement.conditions}


def _is_the_first_to_fail(event: Event) -> bool:
    """Whether no other condition is already violated where this one vanishes."""
    return min(_conditions_at(event).values()) >= 0


def _zeros(solve: Solve, grid: Sequence[float], sweep: Sweep, name: str) -> Iterator[Event]:
    """Yields an event wherever the condition `name` changes its sign between two grid values."""

    def sampled(value: float) -> _Sample:
        found = solve(value)
        is_defined = found is not None and (found.depth > 0 or name == "room")
        return _Sample(value, found, found.conditions[name] if found and is_defined else np.nan)

    samples = list(map(sampled, grid))
    for before, after in zip(samples, samples[1:], strict=False):
        if not -np.inf < before.condition * after.condition < 0:
            continue
        for _ in range(_SECANT_STEPS):
            share = np.clip(before.condition / (before.condition - after.condition), *_INNER_SHARES)
            middle = sampled(before.value + share * (after.value - before.value))
            if not np.isnan(middle.condition):
                is_before = middle.condition * before.condition > 0
                before, after = (middle, after) if is_before else (before, middle)
        value, found, _ = min(before, after, key=lambda sample: abs(sample.condition))
        if found is not None and found.depth:
            yield _located(found, value, sweep, name)


def _located(found: Found, value: float, sweep: Sweep, name: str) -> Event:
    """The event at which the condition `name` vanishes, by Newton's method from `found`."""
    statement = found.phase.statement
    problem = Events.of(statement, sweep.name, True).zero_of(name)
    known = sweep.known(statement, sp.S.Zero)
    start = np.append(found.x, to_coordinate(sp.Rational(value), sweep.domain(statement)))
    reached = newton(
        problem, start[None], Evaluator(known), _TOLERANCE, 15, first_radius=_FIRST_RADIUS
    )
    if not reached.converged[0]:
        raise PrecisionError(
            f"A {statement.kind_of(name)} transition near {sweep.name} = {value:.4g} could not be "
            "located, as happens where two meet: search an interval beside it."
        )
    at = float(sweep.at_coordinate(statement, reached.x[0, -1]))
    place = Root(problem, known, reached.x[0])
    return Event(statement.kind_of(name), zero_of(name), found.phase, at, place)


def _capacities_by_depth(
    hierarchy: Hierarchy, event: Event, sweep: Sweep, depth: int | None
) -> Iterator[Event | Transition]:
    """Yields the capacity at each depth that moves it and, under full breaking, their limit."""
    measured: list[Measured] = []
    limit, located, digits = None, event, sweep.options.digits
    for k in range(1, (depth or _DEEPEST) + 1):
        deepest = [s for s in hierarchy.jammed(k) if depth_of(s.outputs) == k]
        if (found := _solver(deepest, sweep)(event.value)) is None:
            break
        located = _located(found, event.value, sweep, "room")
        yield located
        if depth is None and isinstance(located.place, Root):
            if k > MOST_FINITE_STEPS:
                require_reachable_digits(digits)
            problem, known, x = located.place
            plain = Events.of(found.phase.statement, sweep.name, False).zero_of("room")
            # The root is found again on finer grids, and its shift is this depth's error.
            second = Evaluator(known, MOST_FLOAT_DIGITS)
            finer = newton(plain, x[None], second, _FINE_TOLERANCE, 2).x[0, -1]
            at = float(sweep.at_coordinate(found.phase.statement, finer))
            measured.append({sweep.name: (at, abs(at - located.value))})
            limit = extrapolated(measured, digits) if k >= SHALLOWEST else None
            if limit and limit.held >= digits:
                yield Transition(
                    Kind.CAPACITY.value,
                    str(located.criterion),
                    sweep.name,
                    limit.estimates[sweep.name].value,
                )
                return
    # The depths ran out, and the last capacity is still unstable, so it is not the answer.
    if (depth is None or found is None) and not _is_the_first_to_fail(located):
        raise not_converged(limit, k - (found is None))
