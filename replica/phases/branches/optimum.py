"""The value of a control at which an observable is best.

The observable's slope is a test function along each branch. Every local optimum of a dominant state
is solved as an equation, and compared with the others and with the ends of the interval. Samples
across the interval show a better value at a kink or a jump, which is refused.

A *test function* is one whose zeros along a branch are sought. The *cost* is the observable, signed
so that less is better, and `u` is the control's coordinate.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import sympy as sp

from replica.errors import NoSolutionError, PrecisionError, unknown_name
from replica.inputs import as_text
from replica.numerics.arithmetic.arrays import Reals
from replica.numerics.solvers.certify import certified
from replica.numerics.solvers.evaluate import evaluate
from replica.numerics.solvers.newton import Evaluator, newton
from replica.numerics.solvers.problem import RootProblem
from replica.phases.branches.branch import Branch
from replica.phases.branches.continuation import branches
from replica.phases.branches.event_detection import Monitor, crossings
from replica.phases.branches.event_equations import Events
from replica.phases.branches.first_order_crossings import Dominance
from replica.phases.branches.interpolation import states_on_branches
from replica.phases.branches.scaling import rescaled
from replica.phases.phase import Phase
from replica.phases.search.record import Search
from replica.phases.states import CLOSE, State, best, bounds, point
from replica.phases.sweep import Sweep
from replica.results.point import DOMINANT, Point
from replica.symbolic.statement import Statement

# The values of the control at which the dominant state is sampled.
_SAMPLES = 97
# Costs that differ by less than this are tied in doubles, however small they are.
_NOISE = 1e-13
# The first trust radius for a local optimum, so that Newton's method stays in its basin.
_FIRST_RADIUS = 0.2


class _Candidate(NamedTuple):
    """The bottom of a basin, or a sample. Its cost is the observable, or minus that."""

    cost: float
    statement: Statement
    state: State
    u: float
    end: int | None = None
    """0 or 1 at an end of the interval."""
    is_stationary: bool = False


def optimum(sweep: Sweep, observable: str, maximize: bool) -> Point:
    """The point of a sweep at which the observable is least, or with `maximize` greatest."""
    names = {n: None for s in filter(sweep.moves, sweep.statements) for n in s.outputs}
    if names and observable not in names:
        raise unknown_name("observable", observable, names)
    objective, digits = _Objective(sweep, observable, -1 if maximize else 1), sweep.options.digits
    found = objective.candidates()
    if not found:
        raise NoSolutionError(
            f"{observable} has no value that depends on {sweep.name} in this interval."
        )
    lowest = min(found, key=lambda candidate: candidate.cost)
    close = [c for c in found if c.cost <= lowest.cost + CLOSE * abs(lowest.cost) + _NOISE]
    # Only a zero of the slope or an end can be refined. A mere sample that beats them shows a kink.
    finalists = [c for c in close if c.is_stationary or c.end is not None]
    if not finalists:
        where = sweep.at_coordinate(lowest.statement, lowest.u)
        raise PrecisionError(
            f"The best {observable} is near {sweep.name} = {where:.4g}, at a kink or a jump "
            "where no derivative vanishes: see `transitions` or `curve` there."
        )
    winner, *tied = finalists if len(finalists) == 1 else objective.leaders(finalists, digits)
    result = objective.point(winner, digits)
    if winner.end is not None and (end := sweep.span[winner.end]).is_infinite:
        raise NoSolutionError(
            f"It keeps improving as {sweep.name} → {end}: give a finite interval."
        )
    others = ", ".join(f"{sweep.at_coordinate(c.statement, c.u):.6g}" for c in tied)
    notes = (f"It is as good at {sweep.name} = {others}.",) * bool(tied)
    return objective.search.noted(replace(result, notes=(*result.notes, *notes)))


class _Objective:
    """An observable along a sweep, times the `sign` that makes it a cost to minimize."""

    def __init__(self, sweep: Sweep, observable: str, sign: int) -> None:
        self.sweep, self.observable, self.sign = sweep, observable, sign
        self.search = Search(sweep.budget)

    def candidates(self) -> list[_Candidate]:
        """The local minima of all the model's statements, in order, and then the samples."""
        samples: dict[int, _Candidate] = {}
        basins: list[_Candidate] = []
        covered: list[tuple[float, float]] = []
        for statement in filter(self.sweep.moves, rescaled(self.sweep)):
            traced = branches(statement, self.sweep, self.search)
            # Where two theories have a sample, that of the earlier one stands.
            samples = self._samples(statement, traced) | samples
            dominance = Dominance(statement, traced, self.sweep)
            for found in (c for branch in traced for c in self._basins(branch, dominance)):
                at = self.sweep.at_coordinate(statement, found.u)
                # A later theory is in force only where no earlier one has a solution.
                basins += [found] * (not any(a < at < b for a, b in covered))
            covered += dominance.coverage()
        return [*sorted(basins, key=lambda basin: basin.u), *samples.values()]

    def _costs(self, branch: Branch, points: Reals) -> Reals:
        """The cost at these points of a branch's phase."""
        node = Events.of(branch.phase.statement, self.sweep.name, True).outputs[self.observable]
        return self.sign * self._monitor(branch).of([node])(replace(branch, path=points))[:, 0]

    def _samples(self, statement: Statement, traced: list[Branch]) -> dict[int, _Candidate]:
        """The dominant state across the interval: its ends, and a check on kinks and jumps."""
        u, found = np.linspace(*self.sweep.coordinates(statement), _SAMPLES), {}
        at = self.sweep.at_coordinate(statement, u)
        leaders = [
            next(iter(best(s)), None) for s in states_on_branches(statement, traced, self.sweep, at)
        ]
        # One branch for each phase, which serves only to evaluate that phase's cost.
        for branch in {b.phase: b for b in traced}.values():
            own = {k: s for k, s in enumerate(leaders) if s and s.phase is branch.phase}
            if own and self.observable in branch.phase.system.outputs:
                costs = self._costs(branch, np.array([[*s.x, u[k]] for k, s in own.items()]))
                for (k, state), cost in zip(own.items(), costs, strict=True):
                    end = {0: 0, _SAMPLES - 1: 1}.get(k)
                    if np.isfinite(cost):
                        found[k] = _Candidate(cost, statement, state, u[k], end)
        return found

    def _basins(self, branch: Branch, dominance: Dominance) -> Iterator[_Candidate]:
        """Yields each local minimum of the cost along a branch at which its state is dominant."""
        phase, sweep = branch.phase, self.sweep
        if self.observable not in phase.system.outputs:
            return
        events, monitor = Events.of(phase.statement, sweep.name, True), self._monitor(branch)
        node = events.outputs[self.observable]
        slope = monitor.slopes([node if self.sign > 0 else events.graph.neg(node)])
        # Points are added until no zero of the slope can hide: at narrow peaks, between the zeros
        # that interval bounds find if there is no integral, and wherever the slope is rough.
        monitor.visit_peaks(node)
        if phase.system.is_closed_form and not node.height:
            monitor.separate(
                monitor.zeros(self._stationary(phase, branch.path[len(branch.path) // 2]))
            )
        monitor.resolved(slope)
        branch = monitor.narrow(slope, halvings=phase.system.effort.halvings)
        if not monitor.is_resolved:
            self.search.doubt(f"{self.observable} has more basins than were followed")
        steps, _, starts = crossings(branch, slopes := slope(branch))
        lowest, highest = sweep.coordinates(phase.whole)
        for k, start in zip(steps, starts, strict=True):
            # A slope that changes from positive to negative is a maximum.
            if not slopes[k, 0] < 0:
                continue
            problem, evaluate = self._stationary(phase, start), Evaluator(monitor.known)
            for y in newton(
                problem, start[None], evaluate, most_steps=80, first_radius=_FIRST_RADIUS
            ).roots:
                # A root further away than the step is long belongs to another basin.
                near = np.linalg.norm(y - start) <= np.linalg.norm(
                    np.diff(branch.path[k : k + 2], axis=0)
                )
                (cost,) = self._costs(branch, y[None])
                sound = near and lowest <= y[-1] <= highest and np.isfinite(cost)
                if sound and dominance.is_dominant(phase, y):
                    yield _Candidate(cost, phase.whole, State(phase, y[:-1]), y[-1], None, True)

    def _stationary(self, phase: Phase, y: Reals) -> RootProblem:
        """The equations of a stationary cost, with their pivots chosen at the point y."""
        events = Events.of(phase.statement, self.sweep.name, True)
        evaluate = Evaluator(self.sweep.known(phase.statement, sp.S.Zero), 6)
        jacobians = (
            evaluate.linearised(events.swept, y[None])[1] if len(y) > 1 else np.zeros((1, 0, 1))
        )
        return events.stationary(self.observable, jacobians[0])

    def _monitor(self, branch: Branch) -> Monitor:
        return Monitor(branch, self.sweep, self.search.budget)

    def leaders(self, finalists: list[_Candidate], digits: int) -> list[_Candidate]:
        """The finalists that cannot be told from the best, at `digits` or, where cheap, more."""
        least = min(c.state.phase.system.effort.tie_digits for c in finalists)
        ranges = []
        for candidate in finalists:
            found = self.point(candidate, max(2 * digits, least) if least else digits)
            value, error = found[self.observable], found.errors[self.observable]
            ranges.append(sorted(self.sign * end for end in bounds(value, error)))
        # A finalist stays if its range of error reaches below the lowest upper end.
        ceiling = min(highest for _, highest in ranges)
        return [c for c, (least, _) in zip(finalists, ranges, strict=True) if least <= ceiling]

    def point(self, candidate: _Candidate, digits: int) -> Point:
        """The point of a candidate, refined to `digits`."""
        sweep, state = self.sweep, candidate.state
        if candidate.end is not None:
            return self._at_end(sweep.span[candidate.end], digits)
        problem = self._stationary(state.phase, np.append(state.x, candidate.u))
        known = sweep.known(state.phase.statement, sp.S.Zero)
        state.estimates = certified(problem, known, [*state.x, candidate.u], digits).estimates
        note = (
            f"{self.observable} is {'least' if self.sign > 0 else 'greatest'} at this {sweep.name}."
        )
        return point(state, DOMINANT, digits, sweep.origin, (note,))

    def _at_end(self, end: sp.Expr, digits: int) -> Point:
        """The point at an end of the interval, with a note that it is the best."""
        sweep = self.sweep
        found = sweep.model._solve(sweep.values(end), sweep.options.at(digits))
        if end.is_infinite:
            return found
        ((value, error),) = evaluate([end], digits)
        note = f"The best {sweep.name} is an end of the interval, {as_text(end)}."
        return replace(
            found,
            numbers={sweep.name: value, **found.numbers},
            errors={sweep.name: error, **found.errors},
            notes=(*found.notes, note),
        )
