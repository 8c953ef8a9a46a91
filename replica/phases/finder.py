"""Finds, in floats, where something happens along the branches of one statement."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import sympy as sp

from replica.errors import PrecisionError
from replica.numerics.certify import certified
from replica.numerics.estimates import Estimate, FalseRootError
from replica.numerics.kernel import Kernel
from replica.numerics.limits import limit
from replica.numerics.newton import DEEP, Evaluator, newton
from replica.numerics.problem import RootProblem
from replica.numerics.system import to_coordinate
from replica.phases.continuation import Branch, branches
from replica.phases.events import UNFOLDING, Events
from replica.phases.phase import UNSTABLE, Phase, phases
from replica.phases.rivalry import Rivalry, Tie
from replica.phases.sweep import Sweep
from replica.phases.tracing import NEAR_EDGE
from replica.results.point import DOMINANT, METASTABLE
from replica.symbolic.statement import Statement

Array = Any

_SAME_VALUE = 1e-6
# Edges are located by the last step of a branch, less sharply than roots are.
_SAME_EDGE = 5e-3
_SAME_STATE = 1e-3


@dataclass
class Event:
    kind: str
    condition: str
    phase: Phase
    value: float
    solve: Callable[[int], dict[str, Estimate]]
    status: str = DOMINANT
    slack: float = _SAME_VALUE


class Finder:
    def __init__(self, statement: Statement, sweep: Sweep, detailed: bool) -> None:
        self.statement, self.sweep, self.detailed = statement, sweep, detailed
        self.branches = branches(statement, sweep)
        self.rivalry = Rivalry(statement, self.branches, sweep)
        self.lowest, self.highest = sweep.coordinates(statement)
        self.known = sweep.known(statement, sp.S.Zero)
        self.notes: list[str] = []

    def events(self) -> Iterator[Event]:
        yield from map(self._jump, self.rivalry.jumps())
        for branch in self.branches:
            at = self._value(branch.path[:, -1])
            known = self.sweep.known(self.statement, at)
            stable = branch.phase.ranking(branch.path[:, :-1], known, 10)[1] != UNSTABLE
            conditions = self._conditions(branch, Evaluator(known, 10, DEEP, 4))
            yield from self._singular_points(branch, stable)
            yield from self._failing_conditions(branch, stable, conditions)
            for end in (0, -1) if branch.phase.system.names else ():
                yield from self._edge(branch, end, stable, conditions)

    def coverage(self) -> list[tuple[float, float]]:
        """The ranges of the control over which this statement has solutions."""
        spans = [self._value(b.path[:, -1]) for b in self.branches if not b.phase.is_boundary]
        return [(span.min(), span.max()) for span in spans]

    def _value(self, u: Array) -> Array:
        return self.sweep.at_coordinate(self.statement, u)

    def _events(self, phase: Phase) -> Events:
        return Events.of(phase.statement, self.sweep.name, self.detailed)

    def _located(
        self,
        kind: str,
        condition: str,
        phase: Phase,
        problem: RootProblem,
        start: Array,
        twins: bool = False,
    ) -> Event | None:
        """The event near `start`, or None if Newton's method finds none.

        With `twins` the unknowns hold two states of one phase, which tie trivially if they are one.
        """
        evaluate = Evaluator(self.known, 8 if problem.costly else 12, DEEP)
        reached = newton(problem, start[None], evaluate, 1e-5 if problem.costly else 1e-7, 25)
        count = len(phase.system.names)
        if not reached.converged[0] or abs(reached.x[0, count] - start[count]) > 1:
            return None
        x = reached.x[0]
        if twins and np.abs(x[:count] - x[count + 1 :]).max(initial=0) < _SAME_STATE:
            return None

        def solve(digits: int) -> dict[str, Estimate]:
            estimates = certified(problem, self.known, x, digits).estimates
            if UNFOLDING in estimates and estimates.pop(UNFOLDING).value != 0:
                raise FalseRootError
            return estimates

        event = Event(kind, condition, phase, float(self._value(x[count])), solve)
        if kind != "first-order" and not self.rivalry.is_dominant(phase, x[: count + 1]):
            event.status = METASTABLE
        return event

    def _required(self, event: Event | None, kind: str, u: float) -> Event:
        if event is None:
            raise PrecisionError(
                f"A {kind} transition near {self.sweep.name} = {self._value(u):.4g} could not be "
                "located, as happens where two meet: search an interval beside it."
            )
        return event

    def _singular_points(self, branch: Branch, stable: Array) -> Iterator[Event]:
        events, turning = self._events(branch.phase), branch.tangents[:, -1]
        for k in branch.singular_steps:
            middle = branch.path[k : k + 2].mean(axis=0)
            if not stable[k : k + 2].any() or self._is_noise(branch, k):
                continue
            if turning[k] * turning[k + 1] < 0:
                event = self._located("spinodal", "det J = 0", branch.phase, events.fold(), middle)
                yield self._required(event, "spinodal", middle[-1])
                continue
            problem, start = events.bifurcation(middle, Evaluator(self.known))
            event = self._located("continuous", "det J = 0", branch.phase, problem, start)
            event = self._required(event, "continuous", middle[-1])
            event.kind = "continuous" if event.status == DOMINANT else "spinodal"
            yield event

    def _is_noise(self, branch: Branch, k: Any) -> bool:
        """Near an edge the control stands still, and rounding decides which way it seems to go."""
        still = np.abs(branch.tangents[k : k + 2, -1]).max() < 1e-3
        return bool(still and np.abs(branch.path[k, :-1]).max() > NEAR_EDGE)

    def _conditions(self, branch: Branch, evaluate: Evaluator) -> dict[str, Array]:
        system = branch.phase.system
        names = [name for name in system.statement.conditions if name in system.outputs]
        kernel = system.statement.remembered(
            "conditions", lambda: Kernel(system.graph, [system.outputs[name] for name in names])
        )
        return dict(zip(names, evaluate(kernel, system.names, branch.path[:, :-1]).T, strict=True))

    def _kind(self, condition: str) -> str:
        return self.statement.kinds.get(condition, "rsb" if condition == "replicon" else "capacity")

    def _failing_conditions(
        self, branch: Branch, stable: Array, conditions: dict[str, Array]
    ) -> Iterator[Event]:
        for name, values in conditions.items():
            for k in np.flatnonzero((values[:-1] * values[1:] < 0) & stable[:-1] & stable[1:]):
                if self._is_noise(branch, k) or np.abs(values[k : k + 2]).max() < 1e-9:
                    continue
                share = values[k] / (values[k] - values[k + 1])
                start = branch.path[k] + share * (branch.path[k + 1] - branch.path[k])
                kind, problem = self._kind(name), self._events(branch.phase).zero_of(name)
                event = self._located(kind, f"{name} = 0", branch.phase, problem, start)
                event = self._required(event, kind, start[-1])
                if event.status == DOMINANT or kind == "spinodal":
                    yield event

    def _edge(
        self, branch: Branch, end: int, stable: Array, conditions: dict[str, Array]
    ) -> Iterator[Event]:
        """A branch that leaves the domain at a finite value of the control."""
        y, before = branch.path[end], branch.path[1 if end == 0 else -2]
        if not self.lowest < y[-1] < self.highest:
            return
        index = int(np.abs(y[:-1]).argmax())
        settled = np.flatnonzero(np.abs(branch.path[:, index]) < NEAR_EDGE)
        inner = settled[end] if len(settled) else end
        if abs(y[index]) < NEAR_EDGE or abs(branch.tangents[end, -1]) > 0.1:
            closed = np.linalg.norm(branch.path[0] - branch.path[-1]) < 0.5
            if not closed and stable[inner] and abs(y[index]) < NEAR_EDGE:
                where = f"{self.sweep.name} = {self._value(y[-1]):.4g}"
                self.notes.append(f"A branch could not be followed past {where}.")
            return
        symbol, side = branch.phase.system.symbols[index], int(np.sign(y[index]))
        joins = any(phase.pinned.get(symbol, 0) * side > 0 for phase in phases(self.statement))
        emptied = any(self._kind(n) == "capacity" and v[inner] < 0 for n, v in conditions.items())
        if not joins and (emptied or not stable[inner]):
            return
        problem, given = self._events(branch.phase).pinned(index)
        path = [(abs(row[index]), list(np.delete(row, index))) for row in (before, y)]

        def solve(digits: int) -> dict[str, Estimate]:
            return limit(
                problem, lambda d: {**self.known, given: sp.Integer(side * d)}, path, digits
            )

        usual = self.statement.kinds.get(symbol.name, "capacity")
        kind = usual if not joins else "continuous" if stable[inner] else "spinodal"
        condition = f"{symbol} → {branch.phase.statement.domains[symbol][side > 0]}"
        yield Event(
            kind, condition, branch.phase, float(self._value(y[-1])), solve, slack=_SAME_EDGE
        )

    def _jump(self, ties: list[Tie]) -> Event:
        potential = "free entropies" if self.statement.energy is None else "energies"
        for u, old, new, spacing in ties:
            if bounds := [state.phase.statement.branch for state in (old, new) if state.is_bound]:
                raise PrecisionError(
                    f"The jump near {self.sweep.name} = {self._value(u):.2g} is to a state "
                    f"too close to {bounds[0]} to follow: compare `solutions` there."
                )
            first, second = sorted((old, new), key=lambda state: -len(state.x))
            problem = self._events(first.phase).crossing(second.phase.statement)
            start, twins = np.array([*first.x, u, *second.x]), first.phase is second.phase
            event = self._located(
                "first-order", f"equal {potential}", first.phase, problem, start, twins
            )
            domain = self.sweep.domain(self.statement)
            if event and abs(to_coordinate(event.value, domain) - u) <= 2 * spacing:
                return event
        return self._required(None, "first-order", ties[0].u)
