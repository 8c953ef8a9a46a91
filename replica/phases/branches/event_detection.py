"""Adds points to a branch until no change of sign of a test function can hide between them.

A test function vanishes at an event (Kuznetsov 2004): it is det J, a condition of the statement,
the force on a face, or the slope of an observable. A branch's own steps follow only its shape, so
they are divided wherever a test function dips, turns sharply or changes its sign.

An *event* is a special point, such as a fold. J is the Jacobian in the unknowns alone. A *step*
joins two neighbouring points, and a *share* is a fraction of one. A *dip* is a local minimum of a
size, without a change of sign. A *cusp* is where two folds merge. Steps near an edge of the domain
are not divided, since rounding blurs them.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import sympy as sp

from replica.numerics.arithmetic.arrays import Flags, Reals
from replica.numerics.graph.nodes import Node
from replica.numerics.kernels.kernel import Kernel
from replica.numerics.solvers.newton import DEEP, Evaluator, newton
from replica.numerics.solvers.problem import RootProblem, derivative_along
from replica.phases.branches.branch import (
    SAME_CONTROL,
    Branch,
    directions,
    onto_branch,
    swept_problem,
)
from replica.phases.branches.tracing import NEAR_EDGE, SLOW
from replica.phases.search.cells import REACH, SHARP_TOLERANCE, cover
from replica.phases.sweep import Sweep

# The most points of a branch, at a budget of 1.
_MOST_POINTS = 3000
# The most rounds of adding points.
_ROUNDS = 14
# A step shorter than this is not divided for being rough.
_SHORTEST = 1e-4
# A step is divided at this share: off centre, so that no symmetric zero lies on the new point.
_SHARE = 0.47
# The default number of times that a step over a change of sign is divided.
_HALVINGS = 10
# The same for a change of sign of det J.
_FEW_HALVINGS = 4
# The coordinate at which the force on a face is evaluated.
_FORCE_DEPTH = 12.0
# The points that are added about a peak, as shares of its step.
_AROUND = np.append(0, np.outer([-1, 1], 4.0 ** -np.arange(1, 6)))
# A test function, or a component of a tangent, that is smaller than this is rounding.
_NOISE = 1e-9
# A rate of the control along a branch that is smaller than this is rounding.
_STANDSTILL = 1e-14
# The box in which bounds seek zeros reaches this far beyond the branch.
_BOX_MARGIN = 0.1
# A new point is on another branch if the corrector moves it by this share of its step.
_LARGEST_CORRECTION = 0.1
# So it is if the cosine between its tangent and the step is below this.
_LEAST_COSINE = 0.9
# A turn may hide a zero if it bends a test function by more than this share of its size.
_LARGEST_SAG = 0.3
# Among many zeros, a step may be at most this many times as long as a neighbour.
_LONGEST_RATIO = 2.5
# More changes of sign than this are many.
_FEW_ZEROS = 3


TestFunction = Callable[[Branch], Reals]
"""A row of values at each point of a branch."""

_SHALLOW_DIP = 3
"""A dip is resolved once its neighbours stand less than this many times as high."""


def crossings(branch: Branch, table: Reals) -> tuple[np.ndarray, np.ndarray, Reals]:
    """The steps over which a column changes sign, which column, and about where."""
    steps, columns = np.nonzero(np.sign(table[:-1]) * np.sign(table[1:]) < 0)
    before, after = table[steps, columns], table[steps + 1, columns]
    with np.errstate(invalid="ignore"):
        return steps, columns, branch.between(steps, np.nan_to_num(before / (before - after)))


class Monitor:
    """Evaluates test functions along one branch, and replaces `branch` by ever finer ones."""

    def __init__(self, branch: Branch, sweep: Sweep, budget: float) -> None:
        self.branch, self.sweep, self.budget, self.phase = branch, sweep, budget, branch.phase
        self.problem = swept_problem(self.phase.statement, sweep.name)
        self.known = sweep.known(self.phase.statement, sp.S.Zero)
        digits = self.problem.effort.monitor_digits
        self.evaluate = Evaluator(self.known, digits, careful_beyond=DEEP, densest=4)
        self.is_resolved = True
        self.near_cusps: list[float] = []
        """The control's coordinates at which it stands still to rounding, and yet does not turn."""

    def forces(self, branch: Branch) -> Reals:
        """The forces on a face's parameters along a branch. Their signs tell if it attracts."""
        at = self.sweep.at_coordinate(self.phase.whole, branch.path[:, -1])
        known = self.sweep.known(self.phase.whole, at)
        return self.phase.forces(branch.path[:, :-1], known, [_FORCE_DEPTH])[0]

    def of(self, nodes: Sequence[Node]) -> TestFunction:
        """The test function whose columns are the values of these nodes."""
        kernel = self.phase.statement.remembered(
            (Monitor, *nodes), lambda: Kernel(self.problem.graph, nodes)
        )
        at = self.sweep.remembered(kernel, partial(self.evaluate, kernel, self.problem.unknowns))
        return lambda branch: at(branch.path)

    def separate(self, marks: Reals) -> None:
        """Puts a point between any two of these coordinates of the control that share a step."""
        marks, u = np.unique(marks), self.branch.path[:, -1]
        apart = np.diff(marks) > SAME_CONTROL
        first, second = marks[:-1][apart], marks[1:][apart]
        low, high = np.minimum(u[:-1], u[1:])[:, None], np.maximum(u[:-1], u[1:])[:, None]
        steps, pairs = np.nonzero((low <= first) & (second <= high))
        middles = (first + second)[pairs] / 2
        self._insert(steps, (middles - u[steps]) / (u[steps + 1] - u[steps]), middles)

    def narrow_losses(self) -> None:
        """Shortens each step over which the stability changes.

        A long one may hold two such changes, or lead Newton's method to another.
        """

        def stability(branch: Branch) -> Reals:
            # ±1/2, so that a change of stability is a change of sign.
            return self.sweep.is_stable(self.phase, branch.path)[:, None] - np.float64(0.5)

        self.narrow(stability, self.phase.system.effort.narrowest_loss)

    def narrow(
        self, test_function: TestFunction, least: float = 0.0, halvings: int = _HALVINGS
    ) -> Branch:
        """Halves each step over a change of sign, so that the zero in it is the nearest."""
        for _ in range(halvings):
            path, signs = self.branch.path, np.sign(test_function(self.branch))
            shallow = self.branch.clear_steps
            long = np.linalg.norm(np.diff(path, axis=0), axis=1) > least
            steps = np.flatnonzero((signs[:-1] * signs[1:] < 0).any(axis=1) & shallow & long)
            if not self._insert(steps, np.full(len(steps), _SHARE)):
                break
        return self.branch

    def with_every_singularity(self) -> Branch:
        """The branch with det J resolved, if its state does not move with the control.

        The steps of such a symmetric state are long, and two changes of det J can share one.
        """
        if np.abs(self.branch.tangents[:, :-1]).max() > _NOISE:
            return self.branch

        def determinant(branch: Branch) -> Reals:
            square = self.evaluate.linearised(self.problem, branch.path)[1][:, :, :-1]
            with np.errstate(all="ignore"):
                found = np.linalg.det(square)[:, None]
                # Scaled to a typical size of 1, since `_NOISE` is absolute.
                return np.asarray(found / np.median(np.abs(found)))

        self.resolved(determinant)
        return self.narrow(determinant, halvings=_FEW_HALVINGS)

    def with_close_folds(self) -> Branch:
        """The branch with points between any two folds that share a step.

        Beside a cusp the control turns twice within a step, and its rate shows only a dip. Each dip
        is followed to its bottom, by parabolas, until it is seen to clear zero or not to.
        """
        for _ in range(_ROUNDS):
            path, rates = self.branch.path, self.branch.tangents[:, -1]
            lengths, size = np.linalg.norm(np.diff(path, axis=0), axis=1), np.abs(rates)
            dips = [k for k in _dips(rates) if np.abs(path[k, :-1]).max() < NEAR_EDGE]
            self.near_cusps = [path[k, -1] for k in dips if size[k] < _STANDSTILL]
            # A place ahead of the dip lies in step k, and one behind it in step k - 1.
            places = [
                (k, place / lengths[k]) if place > 0 else (k - 1, 1 + place / lengths[k - 1])
                for k in dips
                if size[k] >= _STANDSTILL
                for place in _about_the_bottom(size[k - 1 : k + 2], *lengths[k - 1 : k + 1])
            ]
            steps, shares = np.reshape([p for p in places if 0 < p[1] < 1], (-1, 2)).T
            if not self._insert(steps.astype(int), shares):
                break
        return self.branch

    def slopes(self, nodes: Sequence[Node], relative: bool = False) -> TestFunction:
        """The rate at which each node, or its logarithm, changes along the branch."""
        graph = self.problem.graph
        columns = [derivative_along(graph, name) for name in self.problem.unknowns]
        gradients = self.of(
            [graph.div(d(n), n if relative else graph.one) for n in nodes for d in columns]
        )

        def slopes(branch: Branch) -> Reals:
            table = gradients(branch).reshape(len(branch.path), len(nodes), -1)
            return np.einsum("pnk,pk->pn", table, branch.tangents)

        return slopes

    def visit_peaks(self, node: Node) -> None:
        """Adds points about each peak of a term of `node`.

        A narrow peak shows from afar in the logarithm of its term, however small that is.
        """
        terms = [term for term in _terms(node) if term.args and not term.height]
        slopes = self.slopes(terms, relative=True)
        for _ in range(_HALVINGS if terms else 0):
            lengths = np.linalg.norm(np.diff(self.branch.path, axis=0), axis=1)[:, None]
            before, after = (table := slopes(self.branch))[:-1], table[1:]
            with np.errstate(all="ignore"):
                # The logarithm rises and then falls, so fast that the peak is narrower than the
                # step. Its slope is linear for a Gaussian, so the secant's zero is the top.
                steep = (before > 0) & (after < 0) & ((before - after) * lengths > 2)
                steps = np.nonzero(steep := steep & (lengths > _SHORTEST / 100))[0]
                shares = np.nan_to_num(before / (before - after))[steep, None] + _AROUND
            inside = (shares > 0) & (shares < 1)
            if not self._insert(steps[np.nonzero(inside)[0]], shares[inside]):
                break

    def zeros(self, problem: RootProblem) -> Reals:
        """The control's coordinate at each root of an event's equations that bounds find nearby."""
        reach, u = np.full(len(problem.unknowns) - 1, REACH), self.branch.path[:, -1]
        lower = np.append(
            np.maximum(self.branch.path[:, :-1].min(axis=0) - _BOX_MARGIN, -reach), u.min()
        )
        upper = np.append(
            np.minimum(self.branch.path[:, :-1].max(axis=0) + _BOX_MARGIN, reach), u.max()
        )
        covered = cover(problem, self.known, lower, upper, self.budget)
        starts = np.concatenate([covered.sure, covered.doubtful[:_MOST_POINTS]])
        reached = newton(problem, starts, Evaluator(self.known), SHARP_TOLERANCE, 16, farthest=70)
        return reached.x[reached.error < SHARP_TOLERANCE, -1]

    def resolved(self, test_function: TestFunction) -> Branch:
        """The branch with its steps divided until the test function is smooth across them."""
        for _ in range(_ROUNDS):
            path = self.branch.path
            lengths = np.linalg.norm(np.diff(path, axis=0), axis=1)
            shallow = self.branch.clear_steps
            rough = _is_rough(test_function(self.branch), lengths) & shallow & (lengths > _SHORTEST)
            if len(path) > math.ceil(_MOST_POINTS * self.budget):
                self.is_resolved = not rough.any()
                break
            if not self._insert(np.flatnonzero(rough), np.full(rough.sum(), _SHARE)):
                break
        return self.branch

    def _insert(self, steps: np.ndarray, shares: Reals, at: Reals | None = None) -> bool:
        """Adds a point at each share of these steps, and returns whether any was kept.

        `at` gives the control's coordinates of the points, in place of interpolated ones.
        """
        old, count = self.branch, len(self.problem.residuals)
        if not len(steps):
            return False
        points = old.between(steps, shares)
        points[:, -1] = points[:, -1] if at is None else at
        chords = old.path[steps + 1] - old.path[steps]
        tangents, signs, good = np.sign(chords), np.ones(len(steps)), np.ones(len(steps), bool)
        # A phase without unknowns has no equations, and its points need no correction.
        if count:
            tolerance = self.problem.effort.path_tolerance
            reached = onto_branch(self.problem, points, self.evaluate, tolerance)
            moved = np.linalg.norm(reached.x - points, axis=1) / np.linalg.norm(chords, axis=1)
            jacobians = self.evaluate.linearised(self.problem, points := reached.x)[1]
            tangents = directions(jacobians)
            heading = (tangents * chords).sum(axis=1) / np.linalg.norm(chords, axis=1)
            tangents *= np.sign(heading)[:, None]
            signs = np.linalg.slogdet(np.nan_to_num(jacobians[:, :, :-1]))[0]
            good = (
                reached.converged
                & (moved < _LARGEST_CORRECTION)
                & (np.abs(heading) > _LEAST_COSINE)
                & (signs != 0)
            )
        order = np.argsort(np.append(np.arange(len(old.path)), (steps + shares)[good]))
        parts = zip(
            (old.path, old.tangents, old.determinants), (points, tangents, signs), strict=True
        )
        self.branch = Branch(self.phase, *(np.concatenate([a, b[good]])[order] for a, b in parts))
        return bool(good.any())


def _dips(rates: Reals) -> np.ndarray:
    """The points at which a rate that keeps its sign is small, and far below a neighbour's."""
    before, here, after = rates[:-2], rates[1:-1], rates[2:]
    lower, higher = np.sort(np.abs([before, after]), axis=0)
    is_deep = (np.abs(here) <= np.minimum(lower, SLOW)) & (higher > _SHALLOW_DIP * np.abs(here))
    return 1 + np.flatnonzero(is_deep & (before * here > 0) & (here * after > 0))


def _about_the_bottom(heights: Reals, behind: float, ahead: float) -> Reals:
    """Three places about the vertex of the parabola through a dip, measured from its middle."""
    falling, rising = np.diff(heights) / [behind, ahead]
    curvature = (rising - falling) / (behind + ahead)
    vertex = -(falling / curvature + behind) / 2
    # Half the distance over which the parabola doubles, or more if the vertex is far, and so
    # unsure.
    width = max(np.sqrt(heights[1] / curvature) / 2, abs(vertex) / 4)
    return np.asarray(vertex + width * np.array([-1, 0, 1]))


def _terms(node: Node) -> list[Node]:
    """The terms of a node that is a sum or a difference, whatever their signs."""
    adds = node.op in ("add", "sub", "neg")
    return [term for arg in node.args for term in _terms(arg)] if adds else [node]


def _is_rough(table: Reals, lengths: Reals) -> Flags:
    """The steps beside a turn that is sharp enough to hide a zero, or that dwarf such a step.

    A turn is a change of sign of the slope. Its *sag* is the second difference times the square of
    the longer step: about how far the function may stray from its chords. It is sharp if that is a
    fair share of the function's own distance from zero.
    """
    with np.errstate(all="ignore"):
        slopes = np.diff(table, axis=0) / lengths[:, None]
        spans, sizes = (lengths[:-1] + lengths[1:])[:, None], np.abs(table[1:-1])
        sag = np.abs(np.diff(slopes, axis=0)) * np.maximum(lengths[:-1], lengths[1:])[:, None] ** 2
        scale = np.abs(np.array([table[:-2], table[1:-1], table[2:]])).max(axis=0)
        turns = (
            (slopes[:-1] * slopes[1:] < 0) & (scale > _NOISE) & (sag > _LARGEST_SAG * sizes * spans)
        )
    sharp = np.pad(turns.any(axis=1), 1)
    rough = sharp[:-1] | sharp[1:]
    changes = np.pad((table[:-1] * table[1:] < 0).any(axis=1), 2)
    # Among many zeros, a long step may span whole periods and look smooth.
    if changes.sum() > _FEW_ZEROS:
        rough |= lengths > _LONGEST_RATIO * np.minimum(np.roll(lengths, 1), np.roll(lengths, -1))
    return rough
