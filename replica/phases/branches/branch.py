"""A branch of solutions as one control varies, stored as a path with its tangents.

Between its points a branch is a cubic Hermite interpolant. Such a point is put back on the branch
by the Gauss–Newton corrector, which takes the shortest steps (Allgower and Georg 1990).

All is in coordinates, which map each domain onto the whole line. So a *deep* point, with a large
coordinate, is near an *edge* of the domain. A *step* joins two neighbouring rows of the path, and a
*strand* is a piece between folds, on which the state is a function of the control.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy

from replica.numerics.arithmetic.arrays import Flags, Reals
from replica.numerics.arithmetic.limits import TINY
from replica.numerics.solvers.newton import Evaluator, Outcome, newton, shortest
from replica.numerics.solvers.problem import RootProblem
from replica.numerics.solvers.system import System, coordinate_name
from replica.phases.branches.tracing import EDGE, NEAR_EDGE, STILL
from replica.phases.phase import Phase
from replica.symbolic.statement import Statement

# The interpolated points in each step of a branch.
_SUBDIVISIONS = 12
# The nearest of those that are looked at, to find the closest point of a branch.
_NEIGHBOURS = 12
# Where the control's rate along a branch exceeds this, a deep point is not near an edge.
_MOVING = 0.1
# Near an edge, a change of the control's coordinate below this may be rounding.
_STILL_AT_EDGE = 1e-4
# A solution this close to the interpolant lies on the branch.
_ON_BRANCH = 1e-6
# A solution this far from it does not. In between, the corrector decides.
_OFF_BRANCH = 0.1
# Coordinates of the control that are closer than this are the same.
SAME_CONTROL = 1e-9
# The default last step of the corrector.
_TOLERANCE = 1e-9


@dataclass(eq=False)
class Branch:
    """A path of solutions of one phase. Each row holds its coordinates and, last, the control's."""

    phase: Phase
    path: Reals
    tangents: Reals
    determinants: Reals
    """The sign of the Jacobian's determinant, which changes at a fold or a bifurcation."""

    @property
    def singular_steps(self) -> np.ndarray:
        """The rows after which the determinant changes sign."""
        return np.flatnonzero(self.determinants[:-1] * self.determinants[1:] < 0)

    @property
    def clear_steps(self) -> Flags:
        """Which steps are not lost to rounding near an edge; a merely large value is not."""
        depths = np.abs(self.path[:-1, :-1]).max(axis=1, initial=0)
        moving = (np.abs(self.tangents[:-1, -1]) > _MOVING) & self.phase.system.is_closed_form
        return np.asarray(depths < np.where(moving, EDGE, NEAR_EDGE))

    def between(self, steps: np.ndarray, shares: Reals) -> Reals:
        """Points part of the way along these steps, by cubic Hermite interpolation."""
        a, b, s = self.path[steps], self.path[steps + 1], shares[:, None]
        length = np.linalg.norm(b - a, axis=1, keepdims=True)
        da, db = self.tangents[steps] * length, self.tangents[steps + 1] * length
        return a + s * (da + s * (3 * (b - a) - 2 * da - db + s * (2 * (a - b) + da + db)))

    @cached_property
    def fine(self) -> Reals:
        """The path with interpolated points in each step."""
        steps, parts = np.divmod(np.arange((len(self.path) - 1) * _SUBDIVISIONS), _SUBDIVISIONS)
        return np.concatenate([self.between(steps, parts / _SUBDIVISIONS), self.path[-1:]])

    @cached_property
    def strands(self) -> list[Reals]:
        """The pieces between folds, each in ascending order of the control."""
        rising = np.diff(self.fine[:, -1]) > 0
        # With one solution at each value of the control, a turn can only be rounding.
        turns = (rising[1:] != rising[:-1]) & (not self.phase.whole.unique)
        cuts = [0, *(np.flatnonzero(turns) + 1), len(rising)]
        pieces = [self.fine[a : b + 1] for a, b in zip(cuts, cuts[1:], strict=False) if b > a]
        # Where the control stands still, as it does near an edge, rounding makes it seem to turn.
        pieces = [
            p
            for p in pieces
            if np.ptp(p[:, -1])
            > (STILL if np.abs(p[:, :-1]).max(initial=0) < NEAR_EDGE else _STILL_AT_EDGE)
        ]
        return [piece if piece[-1, -1] > piece[0, -1] else piece[::-1] for piece in pieces]

    def holds(self, points: Reals, problem: RootProblem, evaluate: Evaluator) -> Flags:
        """Which of these solutions lie on the branch: its nearest point then settles on them.

        The nearest point is found on the chords about the closest vertices. If it is neither very
        near nor far, it is corrected onto the branch. It then closes most of the gap if that was
        only the error of interpolation, and does not if the solution is on another branch.
        """
        # Where a branch turns back sharply, the nearest vertex can be on its other side.
        line = self.fine
        k = np.minimum(scipy.spatial.KDTree(line).query(points, _NEIGHBOURS)[1], len(line) - 1)
        chords = line[np.minimum(k + 1, len(line) - 1)] - line[np.maximum(k - 1, 0)]
        offsets = points[:, None] - line[k]
        shares = (offsets * chords).sum(axis=2) / ((chords**2).sum(axis=2) + TINY)
        misses = offsets - np.clip(shares, -1, 1)[:, :, None] * chords
        miss = misses[np.arange(len(k)), np.linalg.norm(misses, axis=2).argmin(axis=1)]
        nearest, gaps = points - miss, np.linalg.norm(miss, axis=1)
        held, doubtful = (
            gaps < _ON_BRANCH,
            np.flatnonzero((gaps >= _ON_BRANCH) & (gaps < _OFF_BRANCH)),
        )
        settled = onto_branch(problem, nearest[doubtful], evaluate).x
        held[doubtful] = np.linalg.norm(settled - points[doubtful], axis=1) < gaps[doubtful] / 2
        return held


def along(strand: Reals, u: Reals) -> tuple[np.ndarray, Reals]:
    """Which of these coordinates of the control a strand reaches, and its estimates there."""
    rows = np.flatnonzero(
        (strand[0, -1] - SAME_CONTROL <= u) & (u <= strand[-1, -1] + SAME_CONTROL)
    )
    columns = [np.interp(u[rows], strand[:, -1], column) for column in strand.T[:-1]]
    return rows, np.array(columns).T.reshape(len(rows), strand.shape[1] - 1)


def swept_problem(statement: Statement, name: str) -> RootProblem:
    """The saddle-point equations with the control's coordinate as one more unknown."""

    def build() -> RootProblem:
        system = System.of(statement, name)
        return RootProblem(system.graph, [*system.names, coordinate_name(name)], system.residuals)

    return statement.remembered((swept_problem, name), build)


def directions(jacobians: Reals) -> Reals:
    """A unit tangent for each Jacobian of the swept equations, of either sense.

    It is the null vector: the last right singular vector, once each equation is scaled to size 1.
    """
    with np.errstate(all="ignore"):
        scaled = np.nan_to_num(jacobians / np.abs(jacobians).max(axis=2, keepdims=True))
    return np.asarray(np.linalg.svd(scaled)[2][:, -1])


def onto_branch(
    problem: RootProblem, points: Reals, evaluate: Evaluator, tolerance: float = _TOLERANCE
) -> Outcome:
    """Corrects points onto a branch by Newton's shortest steps, since one unknown is to spare."""
    return newton(problem, points, evaluate, tolerance, 16, steer=shortest, farthest=70)
