"""Divides a box of coordinates until bounds show, of each cell, that it has no root or just one.

This is interval branch and prune. A cell is discarded if the range of an equation excludes zero, or
by the test of Krawczyk (1969), and is otherwise cut across the coordinate that widens the bounds
most. With one more coordinate than equations, such as a control, a cell has one arc of a branch
instead of one root.

An array of boxes is indexed by the box, by its lower or upper corner, and by the coordinate. The
bounds are not rounded outwards, so the result guides a search and is no proof.
"""

from typing import NamedTuple

import numpy as np

from replica.numerics.arithmetic.arrays import Flags, Reals
from replica.numerics.arithmetic.intervals import Interval, Intervals
from replica.numerics.arithmetic.limits import TINY
from replica.numerics.kernels.kernel import Kernel
from replica.numerics.quadrature.driver import Rule
from replica.numerics.solvers.problem import Known, RootProblem, as_floats
from replica.runtime.progress import advance

# Newton's method from a cell has found a simple root if its last step is shorter than this.
SHARP_TOLERANCE = 1e-10
# The cells that may be bounded at a budget of 1, for each coordinate after the first.
_CELLS = 8_000
# The cells that are bounded at once.
_BATCH = 1_200
# While there are no more cells than this, each is cut several times in a round.
_FEW = 150
# The most cuts of a cell in one round.
_MOST_CUTS = 4
# In one round of so many, cells are cut across their widest coordinate.
_WIDEST_EVERY = 4
# The relative width below which a cell is not divided.
_SMALLEST = 1e-10
# Near zero, that width is relative to this instead.
_LEAST_SCALE = 1e-3
# This is added to the diagonal of the normal equations, so that they are never singular.
_RIDGE = 1e-14
# A cell is empty if the Newton step leaves it by this factor, which allows for rounding.
_EXCLUSION_MARGIN = 1.01
# The equations are all but linear in a cell if Krawczyk's operator contracts by this factor.
_CONTRACTION = 0.7
# The Jacobian has full rank if the trace of its projector is within this of the equations' number.
_RANK_SLACK = 0.1


REACH = 24.0
"""How far each coordinate is covered: to within 4e-11 of an end of its domain."""

# Off centre, so that no symmetric root lies on a cut.
_CUT = 0.4871


class Cover(NamedTuple):
    """The places in a box where bounds have not ruled out a root."""

    sure: Reals
    """For each cell in which the equations are all but linear, their root."""
    doubtful: Reals
    """The middle of each cell that is left, the most promising first."""
    cells: int
    is_whole: bool
    """Whether the budget sufficed to decide every cell that is wider than rounding."""


def cover(problem: RootProblem, known: Known, lower: Reals, upper: Reals, budget: float) -> Cover:
    """Where roots may lie between `lower` and `upper`. The equations must have no integrals."""
    boxes, spent, rounds = np.array([[lower, upper]], dtype=float), 0, 0
    sure, tiny = [boxes[:0, 0]], [boxes[:0, 0]]
    allowed = _CELLS * max(len(lower) - 1, 1) * budget
    with np.errstate(all="ignore"):
        while len(boxes) and spent < allowed:
            advance("bounding the equations")
            order = _by_promise(boxes)
            batch, waiting = boxes[order[:_BATCH]], boxes[order[_BATCH:]]
            empty, linear, roots, smear = _judged(problem, known, batch)
            sure.append(roots[linear & ~empty])
            middle, width = batch.mean(axis=1), batch[:, 1] - batch[:, 0]
            divisible = width > _SMALLEST * np.maximum(np.abs(middle), _LEAST_SCALE)
            left, going = ~empty & ~linear, divisible.any(axis=1)
            tiny.append(middle[left & ~going])
            # By the bounds alone, a coordinate that matters little would never be cut.
            rounds, spent = rounds + 1, spent + len(batch)
            merit = width if rounds % _WIDEST_EVERY == 0 else smear
            parts = _divided(batch[left & going], np.where(divisible, merit, -1)[left & going])
            boxes = np.concatenate([waiting, parts])
        left = boxes[_by_promise(boxes)].mean(axis=1)
    return Cover(np.concatenate(sure), np.concatenate([*tiny, left]), spent, not len(left))


def _by_promise(boxes: Reals) -> np.ndarray:
    """The order in which to bound the cells.

    Large cells and central ones take turns, so that neither a far ridge nor a near one can use up
    the budget.
    """
    width, distance = boxes[:, 1] - boxes[:, 0], np.abs(boxes.mean(axis=1))
    # The volume is discounted far out, where a wide cell is a sliver of the domain.
    volume = np.log(width / (1 + distance) ** 2).sum(axis=1)
    ranks = (np.argsort(np.argsort(key)) for key in (-volume, distance.sum(axis=1)))
    return np.argsort(np.minimum(*ranks), kind="stable")


def _divided(boxes: Reals, merit: Reals) -> Reals:
    """The cells cut across their coordinate of most merit; while they are few, more than once."""
    for _ in range(_MOST_CUTS if len(boxes) else 0):
        rows, axis = np.arange(len(boxes)), merit.argmax(axis=1)
        cut = boxes[rows, 0, axis] + _CUT * (boxes[rows, 1, axis] - boxes[rows, 0, axis])
        below, above = boxes.copy(), boxes.copy()
        below[rows, 1, axis] = above[rows, 0, axis] = cut
        merit[rows, axis] /= 2
        boxes, merit = np.concatenate([below, above]), np.concatenate([merit, merit])
        if len(boxes) > _FEW:
            break
    return boxes


def _ranges(kernel: Kernel, problem: RootProblem, known: Known, boxes: Reals) -> Reals:
    """The lower bounds, the upper bounds and where there is no value: a row for each box."""
    inputs = {name: Interval(value, value) for name, value in as_floats(known).items()}
    inputs |= {name: Interval(*boxes[:, :, k].T) for k, name in enumerate(problem.unknowns)}
    table = np.empty((3, len(boxes), kernel.size))
    for k, value in enumerate(kernel(inputs, Rule(Intervals, 13))):
        table[0, :, k], table[1, :, k], table[2, :, k] = value.lower, value.upper, value.void
    return table


def _judged(problem: RootProblem, known: Known, boxes: Reals) -> tuple[Flags, Flags, Reals, Reals]:
    """Applies the test of Krawczyk (1969) to each cell.

    Returns which cells are empty, which are all but linear, the root of each linear one, and how
    much each coordinate widens the bounds.

    Coordinates are scaled so that a cell is [-1, 1] in each, and equations by their largest slope.
    The Jacobian then lies in `mean` ± `spread`. With Y the pseudo-inverse of `mean`, a root at the
    offset d satisfies Y·F(middle) = -Y·J·d. So there is none if a component of the Newton step Y·F
    exceeds the most that Y·J·d can be.
    """
    count, middle, half = len(problem.residuals), boxes.mean(axis=1), np.diff(boxes, axis=1) / 2
    least, most, void = _ranges(problem.linearisation, problem, known, boxes)
    low, high = least[:, :count], most[:, :count]
    # What has underflowed to zero all over a cell has no root that doubles could find.
    empty = ((low > 0) | (high < 0) | (void[:, :count] > 0) | (low == high)).any(axis=1)
    slopes = [bound[:, count:].reshape(len(boxes), count, -1) * half for bound in (least, most)]
    sizes = np.maximum(-slopes[0], slopes[1])
    scale = sizes.max(axis=2, keepdims=True)
    mean, spread = (slopes[1] + slopes[0]) / (2 * scale), (slopes[1] - slopes[0]) / (2 * scale)
    value, _, nowhere = _ranges(problem.residual, problem, known, middle[:, None].repeat(2, axis=1))
    value = value[:, :, None] / scale
    sound = np.isfinite(mean + spread + value).all(axis=(1, 2)) & ~nowhere.any(axis=1)
    mean[~sound] = spread[~sound] = value[~sound] = 0
    normal = mean @ mean.swapaxes(1, 2) + _RIDGE * np.eye(count)
    inverse = np.linalg.solve(normal, mean).swapaxes(1, 2)
    step, projector, slack = (inverse @ value)[:, :, 0], inverse @ mean, np.abs(inverse) @ spread
    empty |= sound & (
        np.abs(step) > _EXCLUSION_MARGIN * (np.abs(projector) + slack).sum(axis=2)
    ).any(axis=1)
    # Y·J then varies so little that Newton's map contracts, and the rank is full.
    linear = (slack.sum(axis=2).max(axis=1) < _CONTRACTION) & (
        projector.trace(0, 1, 2) > count - _RANK_SLACK
    )
    # A coordinate is worth cutting if the equations change much along it, or their slopes do.
    bends = slack.sum(axis=1)
    shares = (sizes / scale).sum(axis=1) + bends / (bends.max(axis=1, keepdims=True) + TINY)
    smear = np.where(sound[:, None], shares, half[:, 0])
    return empty, sound & linear, middle - step * half[:, 0], smear
