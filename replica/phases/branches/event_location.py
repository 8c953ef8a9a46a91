"""Locates, in doubles, the special points along the branches of one statement.

A change of sign of a test function between two points of a branch shows an event (Kuznetsov 2004).
Newton's method then solves that event's equations, which `event_equations` writes. There are four
sources:

- det J changes sign at a fold, which is a spinodal, or at a branch point;
- a condition of the statement changes sign, as the entropy does at a capacity;
- the potentials of two stable states cross, at a first-order transition;
- a branch leaves the domain, which `edges` deals with.

A point of a branch is a row that holds the state's coordinates and, last, the control's, called u.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np
import sympy as sp

from replica.errors import PrecisionError
from replica.numerics.arithmetic.arrays import Flags, Reals
from replica.numerics.arithmetic.balls import Array
from replica.numerics.graph.nodes import Node
from replica.numerics.solvers.newton import DEEP, Evaluator, newton
from replica.numerics.solvers.problem import RootProblem
from replica.numerics.solvers.system import System, to_coordinate
from replica.phases.branches.branch import Branch, onto_branch
from replica.phases.branches.continuation import branches
from replica.phases.branches.edges import SAME_EDGE, edge_event
from replica.phases.branches.event import ROUNDING, Event, Root
from replica.phases.branches.event_detection import Monitor
from replica.phases.branches.event_equations import Events, reversals
from replica.phases.branches.first_order_crossings import Dominance, Tie
from replica.phases.branches.tracing import NEAR_EDGE, SLOW
from replica.phases.phase import Phase
from replica.phases.search.record import Search
from replica.phases.sweep import Sweep
from replica.results.criteria import SINGULAR, Criterion, Form, Kind, zero_of
from replica.results.point import DOMINANT, METASTABLE
from replica.symbolic.statement import Statement

# States closer than this, in coordinates, are one.
_SAME_STATE = 1e-3
# Near an edge, a rate of the control below this has no reliable sign.
_STILL_RATE = 1e-3
# A condition whose median size along a branch is below this vanishes identically.
_VANISHING_CONDITION = 1e-11
# A condition has failed beyond doubt if doubles put it this far below zero.
_CLEAR_FAILURE = 1e-6
# A change of sign between values smaller than this is rounding.
_CONDITION_NOISE = 1e-9


class EventLocator:
    """Traces the branches of one statement across a sweep, and locates their events.

    With `detailed`, an event reports all the outputs of a point, and not just the control.
    """

    def __init__(self, statement: Statement, sweep: Sweep, search: Search, detailed: bool) -> None:
        self.statement, self.sweep, self.search, self.detailed = statement, sweep, search, detailed
        self.lowest, self.highest = sweep.coordinates(statement)
        self.known = sweep.known(statement, sp.S.Zero)
        traced = branches(statement, sweep, search)
        ends = np.unique([strand[k, -1] for b in traced for strand in b.strands for k in (0, -1)])
        self._ends = ends[np.append(True, np.diff(ends) > _SAME_STATE)[: len(ends)]]
        self.branches = [self._resolved(branch) for branch in traced]
        self.dominance = Dominance(statement, self.branches, sweep)

    def events(self, earlier: Sequence[Event] = ()) -> list[Event]:
        """All the events. A loss of stability that none explains is recorded as a doubt.

        The `earlier` events, of the model's other theories, may explain one as well.
        """
        found, losses = list(map(self._jump, self.dominance.jumps())), list[Reals]()
        for branch in self.branches:
            stable = self.sweep.is_stable(branch.phase, branch.path)
            conditions = self._conditions(branch)
            found += self._singular_points(branch, stable)
            found += self._failing_conditions(branch, stable, conditions)
            for end in (0, -1) if branch.phase.system.names else ():
                equations = self._events(branch.phase)
                edge = edge_event(
                    branch, end, stable, conditions, self.dominance, equations, self.search
                )
                found += [edge] if edge else []
            losses += self._losses_of_stability(branch, stable)
        found += self._jumps_beside_cusps(found) if self.statement.extremum else []
        self._doubt_unexplained(losses, [*found, *earlier])
        return found

    def _losses_of_stability(self, branch: Branch, stable: Flags) -> list[Reals]:
        """The values of the control on either side of each step over which stability changes.

        Steps near an edge are left out, and so is a state that a wall holds only while it is
        stable.
        """
        at = self._value(branch.path[:, -1])
        shallow = np.abs(branch.path[:-1, :-1]).max(axis=1, initial=0) < NEAR_EDGE
        steps = () if branch.phase.pressed else np.flatnonzero(np.diff(stable) & shallow)
        return [at[k : k + 2] for k in steps]

    def _doubt_unexplained(self, losses: Sequence[Reals], events: Sequence[Event]) -> None:
        """Records a doubt for each loss of stability that has no event near it."""
        for lower, upper in map(sorted, losses):
            slack = upper - lower + SAME_EDGE * abs(upper)
            if not any(lower - slack <= event.value <= upper + slack for event in events):
                self.search.doubt(
                    f"A state loses its stability near {self.sweep.name} = "
                    f"{(lower + upper) / 2:.4g}, where no transition was located",
                    "search a short interval around it, or compare `solutions` on its two sides",
                )

    def _jumps_beside_cusps(self, found: Sequence[Event]) -> list[Event]:
        """The first-order transitions between pairs of close folds.

        There the potentials differ too little for a comparison to show it, so the start is taken
        from the normal form of a cusp.
        """
        jumps = []
        for a, b in (pair for pair in combinations(found, 2) if Event.shares_a_cusp(*pair)):
            lower, upper = sorted((a.value, b.value))
            is_known = any(e.kind == Kind.FIRST_ORDER and lower <= e.value <= upper for e in found)
            is_known |= upper - lower <= ROUNDING * abs(upper)
            if is_known or DOMINANT not in (a.status, b.status):
                continue
            assert isinstance(a.place, Root) and isinstance(b.place, Root)
            # On a cubic, the states that tie are √3 times as far apart as the folds.
            middle, reach = (a.place.x + b.place.x) / 2, np.sqrt(3) * (a.place.x - b.place.x) / 2
            start = np.array([*(middle + reach)[:-1], middle[-1], *(middle - reach)[:-1]])
            problem = self._events(a.phase).crossing(a.phase.statement)
            event = self._located(
                Kind.FIRST_ORDER, self._tie, a.phase, problem, start, same_phase=True
            )
            if event is not None and lower < event.value < upper:
                jumps.append(event)
            # At a tricritical point a branch is so flat that rounding gives it false folds.
            elif not any(
                e.kind == Kind.CONTINUOUS and abs(e.value - lower) <= e.slack * abs(lower)
                for e in found
            ):
                self.search.doubt(
                    f"A jump between the folds at {self.sweep.name} = {lower:.4g} was not located",
                    "rescale the order parameter",
                )
        return jumps

    @property
    def _tie(self) -> Criterion:
        """The criterion of a first-order transition, as results print it."""
        potentials = "free entropies" if self.statement.energy is None else "energies"
        return Criterion(Form.OTHER, f"equal {potentials}")

    def inner_events(self, provided: str) -> Iterator[Event]:
        """Yields the events short of the edges, where the condition `provided` may hold."""
        for branch in self.branches:
            conditions = self._conditions(branch)
            clear = np.abs(branch.path[:, :-1]).max(axis=1) < NEAR_EDGE
            holds = conditions.pop(provided) > 0
            clear &= np.convolve(holds, [1, 1, 1])[1:-1] > 0
            yield from self._singular_points(branch, clear & holds)
            yield from self._failing_conditions(branch, clear, conditions)

    def is_moving_inwards(self, side: int) -> bool:
        """Whether a state still moves towards the middle of its domain where the search stops.

        `side` is 0 for the lower end of the control, and 1 for the upper. More may happen beyond.
        """
        for branch in self.branches:
            for y, tangent in ((branch.path[k], branch.tangents[k]) for k in (0, -1)):
                outside = y[-1] >= self.highest if side else y[-1] <= self.lowest
                rates = tangent[:-1] * np.sign(y[:-1] * tangent[-1]) * (1 if side else -1)
                if outside and (rates[np.abs(y[:-1]) > 2] < -SLOW).any():
                    return True
        return False

    def _condition_nodes(self, branch: Branch) -> dict[str, Node]:
        """The node of each of the statement's conditions, as a function of a branch's points."""
        outputs = System.of(branch.phase.statement, self.sweep.name).outputs
        return {
            name: outputs[name] for name in branch.phase.statement.conditions if name in outputs
        }

    def _resolved(self, branch: Branch) -> Branch:
        """The branch with a point added between any two places where something happens."""
        monitor, nodes = (
            Monitor(branch, self.sweep, self.search.budget),
            self._condition_nodes(branch),
        )
        monitor.separate(self._ends)
        # With one unknown, a loss of stability is a change of det J, which the steps already show.
        least = 1 if branch.phase.system.effort.thorough else 2
        is_ranked = self.statement.extremum and not self.statement.unique
        if len(branch.phase.system.names) >= least and is_ranked:
            monitor.narrow_losses()
        for name, node in nodes.items():
            if branch.phase.system.is_closed_form and not node.height:
                monitor.visit_peaks(node)
                monitor.separate(monitor.zeros(self._events(branch.phase).zero_of(name)))
        if nodes:
            monitor.resolved(test_function := monitor.of(list(nodes.values())))
            monitor.narrow(test_function, halvings=branch.phase.system.effort.halvings)
        if not monitor.is_resolved:
            self.search.doubt("A condition changes its sign more often than was followed")
        return monitor.branch

    def _value(self, u: Reals | float) -> Array:
        """The value of the control that has the coordinate u."""
        return self.sweep.at_coordinate(self.statement, u)

    def _events(self, phase: Phase) -> Events:
        """The equations of each kind of event in this phase."""
        return Events.of(phase.statement, self.sweep.name, self.detailed)

    def _located(
        self,
        kind: str,
        criterion: Criterion,
        phase: Phase,
        problem: RootProblem,
        start: Reals,
        same_phase: bool = False,
        reach: float = 1.0,
    ) -> Event | None:
        """The event near `start`, or None if Newton's method finds none within `reach`.

        With `same_phase` the unknowns hold two states of one phase, which tie trivially if they are
        one.
        """
        evaluate = Evaluator(self.known, problem.effort.state_digits, DEEP)
        tolerance = problem.effort.event_tolerance
        reached = newton(problem, start[None], evaluate, tolerance, 25, first_radius=2 * reach)
        count = len(phase.system.names)
        if not reached.converged[0] or abs(reached.x[0, count] - start[count]) > reach:
            return None
        x = reached.x[0]
        if same_phase and np.abs(x[:count] - x[count + 1 :]).max(initial=0) < _SAME_STATE:
            return None
        event = Event(
            kind, criterion, phase, float(self._value(x[count])), Root(problem, self.known, x)
        )
        if kind != Kind.FIRST_ORDER and not self.dominance.is_dominant(phase, x[: count + 1]):
            event.status = METASTABLE
        return event

    def _required(self, event: Event | None, kind: str, u: float) -> Event:
        """The event itself. Raises PrecisionError if one that was detected was not located."""
        if event is None:
            raise PrecisionError(
                f"A {kind} transition near {self.sweep.name} = {self._value(u):.4g} could not be "
                "located, as happens where two meet: search an interval beside it."
            )
        return event

    def _singular_points(self, branch: Branch, stable: Flags) -> Iterator[Event]:
        """Yields the folds and the branch points at which a stable state begins or ends."""
        events, turning = self._events(branch.phase), branch.tangents[:, -1]
        # Two eigenvalues that vanish together leave the sign of det J, and show only in stability.
        losses = np.flatnonzero(np.diff(stable) & (len(branch.phase.system.names) > 1))
        for k in np.union1d(branch.singular_steps, losses):
            middle = branch.path[k : k + 2].mean(axis=0)
            if not stable[k : k + 2].any() or self._is_noise(branch, k):
                continue
            jacobians = Evaluator(self.known, 10).linearised(events.swept, branch.path[k : k + 2])[
                1
            ]
            before, after = jacobians[:, :, :-1]
            if k not in branch.singular_steps and reversals(before, after) < 2:
                continue
            # At a fold the control turns back. Where it runs on, another branch crosses.
            if turning[k] * turning[k + 1] < 0:
                if self.statement.unique:
                    # Only rounding turns the branch of a solution that has no second one to meet.
                    continue
                event = self._located(
                    Kind.SPINODAL,
                    SINGULAR,
                    branch.phase,
                    events.fold(before, after),
                    middle,
                )
                if event is not None or self._turns_in_arb(branch, k):
                    yield self._required(event, Kind.SPINODAL, middle[-1])
                continue
            problem, start = events.bifurcation(middle, before, after)
            reach = float(np.linalg.norm(branch.path[k + 1] - branch.path[k])) + _SAME_STATE
            event = self._located(
                Kind.CONTINUOUS, SINGULAR, branch.phase, problem, start, reach=reach
            )
            event = self._required(event, Kind.CONTINUOUS, middle[-1])
            event.kind = Kind.CONTINUOUS if event.status == DOMINANT else Kind.SPINODAL
            yield event

    def _turns_in_arb(self, branch: Branch, k: np.intp) -> bool:
        """Whether step k still holds a fold when it is evaluated in Arb.

        Doubles also make a branch waver where a formula nears 0/0, as sinh(m)/m does.
        """
        problem, careful = self._events(branch.phase).swept, Evaluator(self.known, 12, -1)
        if not branch.phase.system.is_closed_form:
            return True
        reached = onto_branch(problem, branch.path[k : k + 2], careful)
        signs = np.sign(np.linalg.det(careful.linearised(problem, reached.x)[1][:, :, :-1]))
        return not (reached.converged.all() and signs[0] == signs[1])

    def _is_noise(self, branch: Branch, k: np.intp) -> bool:
        """Whether step k is so near an edge that rounding decides which way the control moves."""
        still = np.abs(branch.tangents[k : k + 2, -1]).max() < _STILL_RATE
        return bool(still and np.abs(branch.path[k, :-1]).max() > NEAR_EDGE)

    def _conditions(self, branch: Branch) -> dict[str, Reals]:
        """The values of each of the statement's conditions at the points of a branch."""
        nodes = self._condition_nodes(branch)
        test_function = Monitor(branch, self.sweep, self.search.budget).of(list(nodes.values()))
        return dict(zip(nodes, test_function(branch).T, strict=True)) if nodes else {}

    def _failing_conditions(
        self, branch: Branch, stable: Flags, conditions: dict[str, Reals]
    ) -> Iterator[Event]:
        """Yields an event wherever a condition changes its sign on a stable part of a branch."""
        for name, values in conditions.items():
            # What vanishes all along a branch has only rounding for a sign.
            if (
                np.median(np.abs(np.nan_to_num(values, nan=1))) < _VANISHING_CONDITION
                and self.statement.unique
            ):
                continue
            is_instability = self.statement.kind_of(name) == Kind.INSTABILITY
            held = stable[:-1] | stable[1:] if is_instability else stable[:-1] & stable[1:]
            for k in np.flatnonzero((values[:-1] * values[1:] < 0) & held):
                if self._is_noise(branch, k) or np.abs(values[k : k + 2]).max() < _CONDITION_NOISE:
                    continue
                share = values[k] / (values[k] - values[k + 1])
                start = branch.between(np.array([k]), np.array([share]))[0]
                kind, problem = (
                    self.statement.kind_of(name),
                    self._events(branch.phase).zero_of(name),
                )
                reach = float(np.linalg.norm(branch.path[k + 1] - branch.path[k]))
                event = self._located(
                    kind, zero_of(name), branch.phase, problem, start, reach=reach
                )
                event = self._required(event, kind, start[-1])
                if kind == Kind.INSTABILITY:
                    event.kind = kind = (
                        Kind.CONTINUOUS if event.status == DOMINANT else Kind.SPINODAL
                    )
                if event.status == DOMINANT or kind == Kind.SPINODAL:
                    yield event

    def _jump(self, ties: list[Tie]) -> Event:
        """The first-order transition near these ties, which are tried in turn as starts."""
        for u, old, new, spacing in ties:
            if bounds := [state.phase.statement.branch for state in (old, new) if state.is_bound]:
                raise PrecisionError(
                    f"The jump near {self.sweep.name} = {self._value(u):.2g} is to a state "
                    f"too close to {bounds[0]} to follow: compare `solutions` there."
                )
            first, second = sorted((old, new), key=lambda state: -len(state.x))
            problem = self._events(first.phase).crossing(second.phase.statement)
            start, same_phase = np.array([*first.x, u, *second.x]), first.phase is second.phase
            event = self._located(
                Kind.FIRST_ORDER, self._tie, first.phase, problem, start, same_phase
            )
            domain = self.sweep.domain(self.statement)
            if event and abs(to_coordinate(event.value, domain) - u) <= 2 * spacing:
                return replace(event, violated_by_other=self._violated(event, second.phase))
        return self._required(None, Kind.FIRST_ORDER, ties[0].u)

    def _violated(self, jump: Event, other: Phase) -> tuple[str, ...]:
        """The conditions that fail in the second state of a jump, whose unknowns come last."""
        assert isinstance(jump.place, Root)
        count = len(jump.phase.system.names)
        y = np.append(jump.place.x[count + 1 :], jump.place.x[count])[None]
        conditions = self._conditions(Branch(other, y, np.ones_like(y), np.ones(1)))
        failing = (name for name, (value,) in conditions.items() if value < -_CLEAR_FAILURE)
        return tuple(name for name in failing if name != self.statement.outlives)
