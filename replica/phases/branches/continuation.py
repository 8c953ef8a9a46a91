"""The branches of solutions that a statement has across a span of one control.

Each root of an independent search that lies on no known branch is the seed of a new one, which
`tracing` follows. Those searches are made on a grid that is both linear and logarithmic, and beside
each branch point, which takes the place of branch switching. Isolas (islands) are found by bounds
over the unknowns and the control together, or with averages by a search at many values at once.

A point holds the unknowns' coordinates and then the control's, `u`. A *junction* is a branch point,
or a place where a branch leaves a face. A `unique` statement has at most one solution at each value
of the control, so most of these searches are spared for it.
"""

import math
from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import scipy
import sympy as sp

from replica.numerics.arithmetic.arrays import Reals
from replica.numerics.arithmetic.limits import TINY
from replica.numerics.solvers.newton import FARTHEST, Evaluator, newton
from replica.numerics.solvers.problem import Known
from replica.numerics.solvers.system import System, to_coordinate
from replica.phases.branches.branch import (
    SAME_CONTROL,
    Branch,
    along,
    directions,
    onto_branch,
    swept_problem,
)
from replica.phases.branches.event_detection import Monitor, crossings
from replica.phases.branches.isolas import solutions_across
from replica.phases.branches.tracing import EDGE, NEAR_EDGE, SLOW, Tracer
from replica.phases.faces import interior
from replica.phases.phase import Phase
from replica.phases.search.cells import REACH, cover
from replica.phases.search.record import Search
from replica.phases.search.roots import roots
from replica.phases.search.starts import exponent_maxima, exponents
from replica.phases.solutions import are_exclusive, listed
from replica.phases.sweep import Sweep
from replica.symbolic.statement import Statement

# A wide interval is also searched at these shares of it, measured in the control itself.
_LINEAR_SHARES = (1 / 3, 2 / 3)
# The most branches of one phase that are traced, at a budget of 1.
_MOST_BRANCHES = 40
# The most cells left undecided by bounds from which seeds are sought.
_DOUBTFUL_CELLS = 1500
# The distance, in coordinates, from a branch point or a known branch at which others are sought.
_BESIDE = 0.02
# Branch points whose controls have coordinates closer than this are one.
_SAME_JUNCTION = 1e-7
# The last Newton step that makes a seed, and the distance below which two seeds are one.
_SEED_TOLERANCE = 1e-6
# A root this close to a known branch, in coordinates, lies on it.
_SAME_ROOT = 1e-3
# Two paths are one branch if more than this share of the shorter lies on the longer.
_SHARED_POINTS = 0.7


# From deeper points, floats could not tell which way a branch runs.
_DEEPEST_SEED = 12.0
# The points of the branch of a phase without unknowns, at a budget of 1.
_LEVEL_POINTS = 25
# An interval is wide if its coordinates span more than this: a factor of 30 in a positive control.
_WIDE = math.log(30)


def branches(statement: Statement, sweep: Sweep, search: Search) -> list[Branch]:
    """All the branches that are found in the phases of a statement, across a sweep's span."""
    lowest, highest = sweep.coordinates(statement)
    ends = (f"{sweep.at_coordinate(statement, u):.3g}" for u in (lowest, highest))
    search.span = "{} from {} to {}".format(sweep.name, *ends)
    alone = statement.unique and not statement.boundary
    kinds = [interior(statement)] if alone else listed(statement, search)
    branch_sets = [_BranchSet(phase, sweep, search) for phase in kinds]
    for branch_set in branch_sets:
        branch_set.start_at(branch_set.grid(), brief=are_exclusive(sweep.statements))
        if not branch_set.branches:
            # A brief search may have missed it, so the two ends are searched in full.
            branch_set.start_at(branch_set.grid()[:2])
        if branch_set.phase.system.is_closed_form and not statement.unique:
            branch_set.start_within_bounds()
        elif not statement.unique and statement.searched and branch_set.phase.system.names:
            branch_set.start_on_isolas()
    junctions = [u for branch_set in branch_sets for u in branch_set.junctions()]
    for u in junctions:
        # Both sides are searched, short of the next junction, unless the other branch is known.
        gap = min([_BESIDE, *(abs(v - u) / 2 for v in junctions if abs(v - u) > _SAME_JUNCTION)])
        beside = np.clip([u - gap, u + gap], lowest, highest)
        if not any(branch_set.ends_near(u, gap / 4) for branch_set in branch_sets):
            for branch_set in branch_sets:
                branch_set.start_at(beside)
    return [branch for branch_set in branch_sets for branch in branch_set.branches]


class _BranchSet:
    """The branches of one phase that are known so far, and the ways to find more."""

    def __init__(self, phase: Phase, sweep: Sweep, search: Search) -> None:
        self.phase, self.sweep, self.search = phase, sweep, search
        self.lowest, self.highest = sweep.coordinates(phase.whole)
        self.known = sweep.known(phase.statement, sp.S.Zero)
        self.branches: list[Branch] = []
        self._attempts = 0
        # Without unknowns, the branch is the interval itself.
        if not phase.system.names:
            level = np.linspace(
                self.lowest, self.highest, math.ceil(_LEVEL_POINTS * search.budget)
            )[:, None]
            self.branches.append(Branch(phase, level, np.ones_like(level), np.ones(len(level))))

    def grid(self) -> list[float]:
        """The coordinates of the control to search: the ends first, and then ever closer values."""
        count = math.ceil(self.phase.system.effort.seed_values * self.search.budget)
        # The gcd is the largest power of two in k, which gives the order of repeated bisection.
        shares = sorted(range(count), key=lambda k: (0 < k < count - 1, -math.gcd(k, 1024)))
        # With averages, extreme controls are reached only by following a branch there.
        sweep = self.sweep if self.phase.system.is_closed_form else self.sweep.shallow
        lowest, highest = sweep.coordinates(self.phase.whole)
        u = [lowest + k / (count - 1) * (highest - lowest) for k in shares]
        if highest - lowest > _WIDE and all(end.is_finite for end in sweep.span):
            u += list(sweep.evenly(self.phase.whole, np.array(_LINEAR_SHARES)))
        return u

    def start_at(self, values: Iterable[float], brief: bool = False) -> None:
        """Searches at these coordinates of the control, and traces a branch from each new root."""
        statement, system = self.phase.whole, self.phase.system
        deepest = self.search.farthest = FARTHEST if system.is_closed_form else 3 * EDGE
        for u in values if system.names else ():
            if statement.unique and len(self._reaching(u)):
                continue
            at = sp.Rational(self.sweep.at_coordinate(statement, u))
            known = self.sweep.known(statement, at)
            # Such a search is not kept in `seen`, which holds only full ones.
            stops_early = (
                statement.unique and (brief or bool(self.branches)) and self.search.budget <= 1
            )
            if stops_early:
                found = roots(system, known, replace(self.search, brief=True))
            elif (system, u) in self.search.seen:
                found = self.search.seen[system, u]
            else:
                found = self.search.seen[system, u] = roots(system, known, self.search, False)
            for x in found:
                if np.abs(x).max() < deepest and not self._has(x, u, known):
                    self._trace(np.append(x, u))

    def start_within_bounds(self) -> None:
        """Traces the new branches through the cells that interval bounds cannot rule out."""
        if not (self.phase.system.names and self.phase.whole.searched):
            return
        self._trace_from(scattered_on_branches(self.phase, self.sweep, self.search))

    def start_on_isolas(self) -> None:
        """Traces the new branches through the solutions at many values of the control."""
        problem, evaluate = (
            swept_problem(self.phase.statement, self.sweep.name),
            Evaluator(self.known),
        )
        for rough in solutions_across(self.phase, self.sweep, self.search):
            for line in (branch.fine for branch in self.branches):
                rough = rough[scipy.spatial.KDTree(line).query(rough)[0] > _BESIDE]
            self._trace_from(onto_branch(problem, rough, evaluate, _SEED_TOLERANCE).roots)

    def _trace_from(self, seeds: Reals) -> None:
        """Traces a branch through each of these solutions that lies on no known one."""
        problem = swept_problem(self.phase.statement, self.sweep.name)
        evaluate, checked = Evaluator(self.known), 0
        while len(seeds):
            for branch in self.branches[checked:]:
                seeds = seeds[~branch.holds(seeds, problem, evaluate)] if len(seeds) else seeds
            checked = len(self.branches)
            if len(seeds) and not self._trace(seeds[0]):
                break
            # The seed just used goes, with its copies, even if no branch came of it.
            seeds = seeds[np.abs(seeds - seeds[:1]).max(axis=1, initial=0) > _SEED_TOLERANCE]

    def _trace(self, y: Reals) -> bool:
        """Adds the branch through the solution y, and returns whether the budget allows more."""
        self._attempts += 1
        if self._attempts > _MOST_BRANCHES * self.search.budget:
            self.search.doubt("Some branches were not followed")
            return False
        problem = swept_problem(self.phase.statement, self.sweep.name)
        tracer = Tracer(problem, self.known, self.lowest, self.highest, self.search.budget)
        new = Branch(self.phase, *tracer.through(y))
        if len(new.path) < 2:
            return True
        # A seed beyond the end of a known branch leads back onto it.
        for old in list(self.branches) if self.phase.system.is_closed_form else ():
            short, long = sorted((old, new), key=lambda branch: len(branch.path))
            held = long.holds(short.path, problem, Evaluator(self.known))
            # At a junction a path can turn onto another branch, and then share only a part of it.
            astray = ~held & (np.abs(short.path[:, :-1]).max(axis=1) < NEAR_EDGE)
            astray &= (self.lowest < short.path[:, -1]) & (short.path[:, -1] < self.highest)
            if held.mean() > _SHARED_POINTS and astray.sum() < 2:
                self.branches.remove(old)
                new = long
        self.branches.append(new)
        return True

    def _reaching(self, u: float) -> Reals:
        """The interpolated states of the known branches at this coordinate of the control."""
        strands = (strand for branch in self.branches for strand in branch.strands)
        return np.array([x for strand in strands for x in along(strand, np.array([u]))[1]])

    def _has(self, x: Reals, u: float, known: Known) -> bool:
        """Whether the root x, at the control's coordinate u, lies on a known branch."""
        if not len(starts := self._reaching(u)):
            return False
        if np.abs(starts - x).max(axis=1).min() < _SAME_ROOT:
            return True
        # The interpolant may be too rough to tell, so its states are corrected first.
        beyond = EDGE if self.phase.system.is_closed_form else np.inf
        careful = Evaluator(known, 10, careful_beyond=beyond)
        reached = newton(self.phase.system.saddle, starts, careful, most_steps=8)
        return bool((np.abs(reached.x - x).max(axis=1) < _SAME_ROOT).any())

    def junctions(self) -> Iterable[float]:
        """Yields the coordinates of the control at which another branch must meet one of these.

        Points are first added to each branch, until no such place can hide between them.
        """
        marks = gaussian_marks(self.phase.whole, self.sweep)
        for k, branch in enumerate(self.branches):
            if len(marks):
                (monitor := Monitor(branch, self.sweep, self.search.budget)).separate(marks)
                self.branches[k] = branch = monitor.branch
            if self.phase.pinned:
                monitor = Monitor(branch, self.sweep, self.search.budget)
                self.branches[k] = branch = monitor.resolved(monitor.forces)
                if not len(found := crossings(branch, monitor.forces(branch))[2]):
                    # Where the free parameters give way, only the stability shows it.
                    stable = self.sweep.is_stable(branch.phase, branch.path)
                    found = crossings(branch, np.where(stable, 0.5, -0.5)[:, None])[2]
                yield from found[:, -1]
            if self.phase.system.names and self.phase.system.is_closed_form:
                monitor = Monitor(branch, self.sweep, self.search.budget)
                self.branches[k] = branch = monitor.with_every_singularity()
            if self.phase.system.names and not self.phase.whole.unique:
                monitor = Monitor(branch, self.sweep, self.search.budget)
                self.branches[k] = branch = monitor.with_close_folds()
                for at in self.sweep.at_coordinate(self.phase.whole, np.array(monitor.near_cusps)):
                    self.search.doubt(
                        f"Two folds may lie too close to tell near {self.sweep.name} = {at:.4g}",
                        "compare `solutions` there, or rescale the order parameter",
                    )
            # Where det J changes its sign and the control does not turn, it is no fold but a branch
            # point.
            turning = branch.tangents[:, -1]
            for step in branch.singular_steps:
                if turning[step] * turning[step + 1] > 0 and branch.clear_steps[step]:
                    yield branch.path[step : step + 2, -1].mean()

    def ends_near(self, u: float, reach: float) -> bool:
        """Whether a branch ends or folds within `reach` of this coordinate of the control."""
        ends = (strand[k, -1] for b in self.branches for strand in b.strands for k in (0, -1))
        return any(abs(end - u) < reach for end in ends)


def scattered_on_branches(phase: Phase, sweep: Sweep, search: Search) -> Reals:
    """Solutions in every cell that bounds cannot rule out, the most central first."""
    problem, known = swept_problem(phase.statement, sweep.name), sweep.known(phase.statement, 0)
    lowest, highest = sweep.coordinates(phase.whole)
    reach = np.full(len(phase.system.names), REACH)
    covered = cover(
        problem, known, np.append(-reach, lowest), np.append(reach, highest), search.budget
    )
    search.cells += covered.cells
    search.is_bounded &= covered.is_whole
    doubtful = covered.doubtful[: math.ceil(_DOUBTFUL_CELLS * search.budget)]
    starts = [covered.sure, doubtful]
    # The bounds may have left a narrow bump undecided, which its exponent shows.
    if not covered.is_whole:
        starts.append(
            exponent_maxima(System.of(phase.statement, sweep.name), problem.unknowns, known)
        )
        starts[-1][:, -1] = np.clip(
            starts[-1][:, -1], lowest + SAME_CONTROL, highest - SAME_CONTROL
        )
    seeds = onto_branch(problem, np.concatenate(starts), Evaluator(known)).roots
    seeds = seeds[(lowest < seeds[:, -1]) & (seeds[:, -1] < highest)]
    jacobians = Evaluator(known).linearised(problem, seeds)[1]
    depth, rates = np.abs(seeds[:, :-1]).max(axis=1), np.abs(directions(jacobians)[:, -1])
    # Where the control stands still, a branch is at a junction or has all but reached an edge.
    useful = depth < np.where(rates > SLOW, _DEEPEST_SEED, NEAR_EDGE)
    return seeds[useful][np.argsort((depth - np.log(rates + TINY))[useful])]


def gaussian_marks(whole: Statement, sweep: Sweep) -> Reals:
    """Coordinates of the control across each Gaussian factor that depends on it alone.

    Such a factor may move only one state, so that the steps of the other branches pass over it.
    """
    known = sweep.known(whole, sp.S.Zero)
    control = next(c for c in whole.controls if c.name == sweep.name)
    fixed = {c: known.get(c.name, c) for c in whole.controls if c != control}
    marks = []
    for exponent in exponents(whole):
        if exponent.free_symbols <= whole.controls.keys() and exponent.is_polynomial(control):
            bell = sp.Poly(exponent.xreplace(fixed), control)
            if bell.degree() == 2 and (a := bell.nth(2)).is_negative:
                centre, width = float(-bell.nth(1) / (2 * a)), float(-a) ** -0.5
                # Every half width, out to three widths on either side.
                marks += [centre + k * width / 2 for k in range(-6, 7)]
    with np.errstate(invalid="ignore"):
        u = to_coordinate(np.array(marks), sweep.domain(whole))
    return np.asarray(u[np.isfinite(u)])
