"""Follows one branch through its folds and branch points, by pseudo-arclength continuation.

Each step predicts along the tangent, and corrects by Newton's method in the plane across it (Keller
1977). A step is shortened if the corrector fails, if the tangent turns too far, or if the control
may turn within it. The determinant of the Jacobian bordered by the tangent changes its sign where
branches cross (Allgower and Georg 1990), and such a step is retaken in short ones.

A point y holds the coordinates of the unknowns and, last, the control's. J is the Jacobian in the
unknowns alone. A *rate* is a component of the unit tangent. The *depth* is the size of a
coordinate, which is large near an *edge* of the domain. A *junction* is a branch point.
"""

import math
from typing import NamedTuple

import numpy as np

from replica.numerics.arithmetic.arrays import Reals
from replica.numerics.solvers.newton import DEEP, FARTHEST, Evaluator, solved
from replica.numerics.solvers.problem import Known, RootProblem
from replica.runtime.progress import advance

# The most steps in one direction, at a budget of 1.
_MOST_STEPS = 600
# The longest step near the middle of the domain, in coordinates.
_LONGEST_STEP = 0.4
# A branch with averages ends where its step falls below this.
_SHORTEST_STEP = 1e-6
# Where the control moves more slowly than this along a branch, a fold may be near.
_STEEP = 0.2
# The longest step there.
_STEEP_STEP = 0.1
# A step this short is not shortened further on suspicion of a fold.
_FOLD_STEP = 0.01
# Once a step shorter than this fails, deep points are evaluated in Arb.
_CAREFUL_STEP = 0.2
# Once a step shorter than this fails on the way out to an edge, the branch ends.
_EDGE_STEP = 0.02
# The step grows if the unit tangent has changed by less than this.
_STRAIGHT = 0.08
# The factor by which it then grows.
_GROWTH = 1.7
# A step fails if the corrector moves it by more than this share of its length.
_LARGEST_CORRECTION = 0.2
# A step fails if the cosine between the tangents at its ends is below this.
_LEAST_COSINE = 0.95
# The last step of the corrector; it is smaller in proportion for a step below 0.1.
_TOLERANCE = 1e-4
# The same where a fold may be near, and the sign of det J must be right.
_SHARP_TOLERANCE = 1e-9
# A correction below this share of the step that no longer shrinks is rounding.
_STALLED = 2e-3
# Branches that pass closer than this are followed as if they crossed.
_NARROWEST_GAP = 1e-5
# The distance from a branch point at which det J has a reliable sign.
_CLEARANCE = 1e-3
# A branch ends at a finite control if the control's rate times the depth is below this.
_EDGE_RATE = 0.2
# It is followed until the control's rate is below this, relative to the size of the span.
_STILL_AT_EDGE = 2e-4
# That size is taken to be at least this.
_LEAST_SPAN = 1e-3
# A branch has closed if a step passes its origin within this share of the step's length.
_CLOSING_DISTANCE = 0.1
# The cosine between their tangents must also exceed this.
_CLOSING_COSINE = 0.8
# It cannot close before it has more points than this, since its first steps touch the origin.
_FEWEST_CLOSING = 9
# A branch ends after this many failed steps.
_MOST_FAILURES = 60
# The mean rate over a step lies within this share of the range of the rates at its ends.
_RATE_SLACK = 0.1
# The most iterations of the corrector.
_CORRECTIONS = 7
# A coordinate counts as moving if its rate is within this factor of the largest.
_MOVING_RATIO = 8


EDGE = 21.0
"""A coordinate this large is within 1e-9 of an end of its domain, as near as floats resolve."""

NEAR_EDGE = 7.0
"""Past this coordinate, within 1e-3 of an end, rounding begins to blur a branch's fine detail."""

SLOW = 0.05
"""A coordinate whose rate along a branch is below this all but stands still."""

STILL = 1e-11
"""A change of the control that may be rounding."""


class _Step(NamedTuple):
    """A point of a branch, with its unit tangent and the sign of det J there."""

    y: Reals
    tangent: Reals
    determinant: float
    orientation: float
    """The sign of det J with the tangent as a last row. It changes only where branches cross."""

    @classmethod
    def at(cls, y: Reals, tangent: Reals, jacobian: Reals) -> "_Step":
        square, bordered = jacobian[:, :-1], np.vstack([jacobian, tangent])
        return cls(y, tangent, np.sign(np.linalg.det(square)), np.sign(np.linalg.det(bordered)))


def is_at_edge(y: Reals, tangent: Reals) -> bool:
    """Whether a branch leaves the domain at a finite control.

    It does not if it only nears the edge as exp(-control) does.

    The control's rate times the depth estimates how far the control has yet to move.
    """
    depth = abs(y[escaping_coordinate(y, tangent)])
    return bool(NEAR_EDGE < depth < 5 * EDGE and abs(tangent[-1]) * depth < _EDGE_RATE)


def escaping_coordinate(y: Reals, tangent: Reals) -> int:
    """The index of the deepest of the coordinates that are moving along a branch."""
    rates = np.abs(tangent[:-1])
    return int(np.where(rates > rates.max() / _MOVING_RATIO, np.abs(y[:-1]), -1).argmax())


def _passes(origin: _Step, start: _Step, end: _Step) -> bool:
    """Whether a step runs through the origin of its branch, and not just beside it."""
    chord, offset = end.y - start.y, origin.y - start.y
    share = offset @ chord / (chord @ chord)
    aside = np.linalg.norm(offset - share * chord) / np.linalg.norm(chord)
    return bool(
        0 < share <= 1
        and aside < _CLOSING_DISTANCE
        and end.tangent @ origin.tangent > _CLOSING_COSINE
    )


def _belies_its_tangents(start: _Step, end: _Step) -> bool:
    """Whether the control moves over a step at a mean rate far outside those at its two ends.

    Near an edge, the derivatives in doubles are lost to rounding well before the equations are.
    """
    mean = (end.y[-1] - start.y[-1]) / np.linalg.norm(end.y - start.y)
    lowest, highest = sorted((start.tangent[-1], end.tangent[-1]))
    return bool(max(lowest - mean, mean - highest) > _RATE_SLACK * abs(mean) + STILL)


class Tracer:
    """Traces branches of a problem whose last unknown is the control's coordinate.

    That coordinate stays from `lowest` to `highest`.
    """

    def __init__(
        self, problem: RootProblem, known: Known, lowest: float, highest: float, budget: float
    ) -> None:
        self.problem, self.lowest, self.highest, self.budget = problem, lowest, highest, budget
        # A control that may change sign is not measured by its logarithm, and can be small.
        self.still = _STILL_AT_EDGE * min(max(abs(lowest), abs(highest), _LEAST_SPAN), 1)
        # Without averages, Arb is cheap enough at any depth.
        has_averages = any(residual.height for residual in problem.residuals)
        self.farthest = 3 * EDGE if has_averages else FARTHEST
        self.shortest = _SHORTEST_STEP if has_averages else _SHORTEST_STEP / 1000
        digits = problem.effort.trace_digits
        # `careful` turns to Arb at deep points. With averages that waits until a step has failed.
        self.careful = Evaluator(known, digits, careful_beyond=DEEP, densest=4)
        self.quick = Evaluator(known, digits, densest=4) if has_averages else self.careful

    def through(self, y: Reals) -> tuple[Reals, Reals, Reals]:
        """The path through a solution, its tangents, and the sign of det J along it."""
        advance("following branches")
        self.evaluate = self.quick
        jacobian = self._linearised(y)[1]
        if not np.isfinite(jacobian).all():
            return np.zeros(0), np.zeros(0), np.zeros(0)
        tangent = np.linalg.svd(jacobian)[2][-1]
        ahead, closed = self._march(_Step.at(y, tangent, jacobian))
        # The other direction, reversed and without the origin.
        behind = [] if closed else self._march(_Step.at(y, -tangent, jacobian))[0][:0:-1]
        steps = [*(step._replace(tangent=-step.tangent) for step in behind), *ahead]
        path, tangents, determinants, _ = map(np.array, zip(*steps, strict=True))
        return path, tangents, determinants

    def _is_sharp(self, y: Reals, within: float = NEAR_EDGE) -> bool:
        """Whether evaluations here are cheap and accurate enough to resolve fine detail."""
        return self.problem.effort.affords_arb and bool(np.abs(y[:-1]).max() < within)

    def _is_too_long(self, start: _Step, end: _Step) -> bool:
        """Whether a step is long, though the control turns or may turn and turn back within it."""
        first, last, length = start.tangent[-1], end.tangent[-1], np.linalg.norm(end.y - start.y)
        if length < _FOLD_STEP or abs(first) < STILL or not self._is_sharp(start.y):
            return False
        slowest, mean = min(abs(first), abs(last)), (end.y[-1] - start.y[-1]) / length
        if slowest < _STEEP and length > _STEEP_STEP and self._is_sharp(start.y, NEAR_EDGE / 3):
            return True
        # The slope of the cubic through both ends.
        s = np.linspace(0, 1, 9)
        slopes = first + (last - first) * s + 3 * (2 * mean - first - last) * s * (1 - s)
        # If it falls well below both ends' slopes, two folds may lie between them.
        return bool((slopes * np.sign(first)).min() < slowest / 2)

    def _linearised(self, y: Reals) -> tuple[Reals, Reals]:
        """The residuals and the Jacobian at y, with each equation scaled by its largest slope."""
        residual, jacobian = self.evaluate.linearised(self.problem, y[None])
        with np.errstate(all="ignore"):
            scale = np.abs(jacobian[0]).max(axis=1)
            return residual[0] / scale, jacobian[0] / scale[:, None]

    def _march(self, origin: _Step) -> tuple[list[_Step], bool]:
        """The steps to the end of the span or of the domain, and whether they came full circle."""
        steps, length, failures = [origin], _LONGEST_STEP / 2, 0
        self.evaluate = self.quick
        while (
            len(steps) < _MOST_STEPS * self.budget
            and length > self.shortest
            and failures < _MOST_FAILURES
        ):
            y, tangent = steps[-1][:2]
            depth = abs(y[index := escaping_coordinate(y, tangent)])
            leaving = y[-1] <= self.lowest if tangent[-1] < 0 else y[-1] >= self.highest
            outward = tangent[index] * y[index] > 0
            # Once the control stands still, further steps would only follow rounding noise.
            still = is_at_edge(y, tangent) and (depth > EDGE or abs(tangent[-1]) < self.still)
            if leaving or (outward and (still or depth > self.farthest)):
                break
            step = self._step(steps[-1], length)
            is_rough = depth > NEAR_EDGE and self.evaluate is not self.careful
            if step is not None and is_rough and _belies_its_tangents(steps[-1], step):
                self.evaluate = self.careful
                continue
            if step is None:
                if length < _CAREFUL_STEP:
                    self.evaluate = self.careful
                if depth > NEAR_EDGE and outward and length < _EDGE_STEP:
                    break
                length, failures = length / 3, failures + 1
                continue
            # A change of orientation is a crossing, or a jump onto a branch that passes close by.
            crossed = step.orientation != steps[-1].orientation and self._is_sharp(y)
            if crossed and (shorter := self._through_junction(steps[-1], length)):
                steps += shorter
                length = float(np.linalg.norm(steps[-1].y - steps[-2].y)) / 2
            elif not crossed and self._is_too_long(steps[-1], step):
                length /= 3
                continue
            else:
                steps.append(step)
            y, bend = steps[-1].y, np.linalg.norm(steps[-1].tangent - tangent)
            if len(steps) > _FEWEST_CLOSING and _passes(origin, *steps[-2:]):
                return [*steps[:-1], origin], True
            # Far out, branches are straight lines in these coordinates.
            longest = _LONGEST_STEP * max(1, np.abs(y).max() / 4)
            length = min(length * (_GROWTH if bend < _STRAIGHT else 1), longest)
        return steps, False

    def _through_junction(self, start: _Step, distance: float) -> list[_Step]:
        """Short steps in place of one that seemed to cross another branch; none if they fail.

        Under a weak field the branches do not meet, but turn away from each other. Where they do
        meet, a fold may lie close by, and one long step over both would see neither.

        So steps that keep the orientation are tried first. If they cover the distance, the branches
        did not meet. If they shrink to nothing, the junction is real, and is stepped over.
        """
        steps, length = [start], distance / 3
        while length > _NARROWEST_GAP and len(steps) < _MOST_STEPS // 4:
            if np.linalg.norm(steps[-1].y - start.y) >= distance:
                return steps[1:]
            step = self._step(steps[-1], length)
            upright = step is not None and step.orientation == start.orientation
            if step is not None and upright and not self._is_too_long(steps[-1], step):
                steps.append(step)
                length = min(length * _GROWTH, distance / 3)
            else:
                length /= 3
        # At the junction itself rounding decides the sign of det J, so stand back and step over it.
        gaps = [float(np.linalg.norm(step.y - steps[-1].y)) for step in steps]
        last = max(sum(gap > _CLEARANCE for gap in gaps) - 1, 0)
        steps, gap = steps[: last + 1], gaps[last]
        # From further back, the gap is halved step by step.
        if gap > 3 * _CLEARANCE:
            for _ in range(math.floor(math.log2(gap / _CLEARANCE))):
                if (step := self._step(steps[-1], gap := gap / 2)) is None:
                    return []
                steps.append(step)
        over = self._step(steps[-1], gap + max(gap, _CLEARANCE))
        return [] if over is None else [*steps[1:], over]

    def _step(self, start: _Step, length: float) -> _Step | None:
        """The next point, predicted along the tangent and corrected across it; None on failure."""
        y, tangent = start[:2]
        guess = trial = y + length * tangent
        previous = np.inf
        for _ in range(_CORRECTIONS):
            residual, jacobian = self._linearised(trial)
            bordered = np.vstack([jacobian, tangent])[None]
            correction = solved(bordered, np.append(residual, 0)[None])[0]
            size = np.abs(correction).max()
            trial = trial - correction
            if (
                not size < length
                or np.linalg.norm(trial - guess) > _LARGEST_CORRECTION * length + 10 * self.shortest
            ):
                return None
            # A correction that is small, but no longer halves, has reached the rounding.
            stalled, previous = previous / 2 < size < _STALLED * length, size
            if stalled or size < _TOLERANCE * min(length * 10, 1):
                # The new tangent: a null vector of the Jacobian, in the sense of the old one.
                ahead = solved(bordered, np.eye(len(y))[-1:])[0]
                ahead /= np.linalg.norm(ahead)
                # Near a fold or a junction det J is small, and its sign needs a closer point.
                if (
                    stalled
                    or size < _SHARP_TOLERANCE
                    or abs(ahead[-1]) > _STEEP
                    or not self._is_sharp(y)
                ):
                    return (
                        _Step.at(trial, ahead, jacobian)
                        if ahead @ tangent > _LEAST_COSINE
                        else None
                    )
        return None
