"""Seeks isolas, the branches that touch neither end of an interval, where there are averages.

Averages rule out interval bounds. So the equations are solved at many values of the control at
once, from coarse to fine, until every value has had its turn or the budget of arithmetic is spent.
Results and the manual call these branches islands.

A solution that is found is a *seed*, from which `continuation` traces a branch if it is new.
"""

from collections.abc import Iterator

import numpy as np

from replica.numerics.arithmetic.arrays import Reals
from replica.numerics.solvers.newton import DEEP, Evaluator, newton
from replica.phases.phase import Phase
from replica.phases.search.record import Search
from replica.phases.search.starts import SCAN, cube
from replica.phases.sweep import Sweep
from replica.symbolic.passes.derivative import derivative

# The values that are spread evenly across an interval. A curve's own points are taken instead.
_VALUES = 128
# The values in the first batch. Each batch is twice the last, so that the cost shows early.
_FIRST_BATCH = 8
# The most values in a batch.
_LARGEST_BATCH = 64
# The operations on doubles that may be spent, which take about a second.
_WORK = 2e8
# The share of that work which is spent if the control enters linearly.
_LINEAR_SHARE = 0.05
# The starts at each value, for each of several unknowns.
_STARTS_PER_UNKNOWN = 6
# The largest coordinate of the scan: further out, a grid that all rows share would cost the most.
_REACH = 5.0
# The scan of one unknown advances by this share of a cell of the usual scan.
_SCAN_STEP = 0.5
# The first trust radius for a start from that scan, which is already close.
_BRACKET_RADIUS = 0.1
# The digits of the quadrature: a solution is only a seed.
_DIGITS = 5
# The last Newton step for a seed.
_TOLERANCE = 1e-3
# The most Newton steps for a seed.
_STEPS = 12


def _share_of_work(phase: Phase, sweep: Sweep) -> float:
    """The share of the usual work that a phase gets.

    It is little or none where the control enters linearly, as the number of examples does. With one
    unknown the control is then a function of it, whose graph cannot close on itself.
    """
    statement, symbol = phase.statement, sweep.control.symbol
    stated = statement.implicit if statement.potential is None else [statement.potential]
    if any(derivative(expr, symbol).has(symbol) for expr in stated):
        return 1.0
    return _LINEAR_SHARE if len(phase.system.names) > 1 else 0.0


def solutions_across(phase: Phase, sweep: Sweep, search: Search) -> Iterator[Reals]:
    """Yields batches of solutions, each a row of the phase's coordinates and then the control's."""
    values, work, size = _coarse_to_fine(_values(phase, sweep, search)), 0.0, _FIRST_BATCH
    allowed = _WORK * search.budget * _share_of_work(phase, sweep)
    # Costly equations go one value at a time, and not at all if the control enters linearly.
    if not phase.system.effort.thorough:
        allowed, size = allowed - _WORK * _LINEAR_SHARE, 1
    while len(values) and work < allowed:
        batch, values, size = values[:size], values[size:], min(2 * size, _LARGEST_BATCH)
        found, spent = _solved(phase, sweep, batch)
        search.values += len(batch)
        work += spent
        yield found


def _values(phase: Phase, sweep: Sweep, search: Search) -> Reals:
    """The coordinates of the control at which isolas are sought."""
    count = round(_VALUES * search.budget)
    if len(sweep.span) > 2:
        return np.unique(sweep.to_coordinate(phase.whole, np.array(sweep.span, dtype=float)))
    by_coordinate = np.linspace(*sweep.shallow.coordinates(phase.whole), count)
    if not all(end.is_finite for end in sweep.span):
        return by_coordinate
    # Even in the control itself, with a few that are even in its coordinate, for the small values.
    evenly = sweep.evenly(phase.whole, (np.arange(count) + 0.5) / count)
    return np.sort(np.append(evenly, by_coordinate[1:-1:8]))


def _coarse_to_fine(values: Reals) -> Reals:
    """The values in an order in which every beginning is spread over the whole."""
    places = np.arange(1, len(values) + 1)
    # n & -n is the largest power of two that divides n. So the order is that of repeated bisection.
    return values[np.argsort(-(places & -places), kind="stable")]


def _solved(phase: Phase, sweep: Sweep, u: Reals) -> tuple[Reals, float]:
    """The roots at these coordinates of the control, and the work that they took.

    One unknown is scanned, and Newton's method starts in each change of sign and beside each dip.
    Several get starts that fill a cube, different ones at each value.
    """
    system, count, work = phase.system, len(phase.system.names), 0.0

    def at(rows: Reals) -> Evaluator:
        known = sweep.known(phase.statement, sweep.at_coordinate(phase.whole, rows))
        return Evaluator(known, _DIGITS, densest=2)

    if count == 1:
        grid = np.interp(np.arange(0, len(SCAN) - 1, _SCAN_STEP), np.arange(len(SCAN)), SCAN)
        grid = grid[np.abs(grid) < _REACH]
        evaluate = at(np.repeat(u, len(grid)))
        table = evaluate(system.saddle.residual, system.names, np.tile(grid, len(u))[:, None])
        table, work = table.reshape(len(u), -1), evaluate.rule.work
        # A dip may hide two roots, one on either side of it.
        size, keeps_sign = np.abs(table), table[:, :-1] * table[:, 1:] > 0
        dips = np.pad(size[:, 1:-1] < np.minimum(size[:, :-2], size[:, 2:]), ((0, 0), (1, 1)))
        dips[:, 1:-1] &= keeps_sign[:, :-1] & keeps_sign[:, 1:]
        rows, cells = np.nonzero((table[:, :-1] * table[:, 1:] < 0) | dips[:, :-1] | dips[:, 1:])
        u, starts = u[rows], (grid[cells] + grid[cells + 1])[:, None] / 2
    else:
        u = np.repeat(u, _STARTS_PER_UNKNOWN * count)
        starts = _REACH / 2 * (2 * cube(count, len(u)) - 1)
    evaluate, radius = at(u), _BRACKET_RADIUS if count == 1 else 1.0
    reached = newton(
        system.saddle, starts, evaluate, _TOLERANCE, _STEPS, farthest=DEEP / 2, first_radius=radius
    )
    return np.column_stack([reached.x, u])[reached.converged], work + evaluate.rule.work
