"""The states at many values of a control at once, without a search at each.

Starts are interpolated along the branches, or between a few solutions if there is only one state.
Newton's method then corrects them all as one batch.
"""

import numpy as np

from replica.numerics.arithmetic.arrays import Reals
from replica.numerics.solvers.newton import DEEP, FARTHEST, Evaluator, newton
from replica.numerics.solvers.system import to_coordinate
from replica.phases.branches.branch import Branch, along
from replica.phases.phase import Phase
from replica.phases.solutions import assessed
from replica.phases.states import State
from replica.phases.sweep import Sweep
from replica.symbolic.statement import Statement

# The last Newton step for a state that was read off a branch, unless potentials are coarser than
# its square.
_TOLERANCE = 1e-5
# A state that Newton's method moves further than this has left its branch.
_LARGEST_CORRECTION = 0.3
# The values that are solved first, for a statement with one solution.
_FIRST_VALUES = 9
# The last Newton step for such a statement, whose states are refined afterwards.
_ROUGH_TOLERANCE = 3e-2


# With one solution, a long step cannot land on the wrong one.
_WIDE_RADIUS = 5.0


def states_on_branches(
    statement: Statement, traced: list[Branch], sweep: Sweep, at: Reals, first_strand: int = 0
) -> list[list[State]]:
    """The states on these branches at each value of the control, in doubles.

    Their strands are numbered from `first_strand`.
    """
    u = to_coordinate(at, sweep.domain(statement))
    found: list[list[State]] = [[] for _ in at]
    strands = [(branch.phase, strand) for branch in traced for strand in branch.strands]
    for number, (phase, strand) in enumerate(strands, first_strand):
        rows, x = along(strand, u)
        digits = phase.system.effort.state_digits
        tolerance = max(_TOLERANCE, phase.system.effort.resolution**0.5)
        if len(rows) and x.shape[1]:
            near = np.zeros(len(rows), dtype=bool)
            for careful_beyond, shallowest in ((np.inf, -1), (DEEP, DEEP)):
                left = np.flatnonzero(~near & (np.abs(x).max(axis=1) > shallowest))
                evaluate = Evaluator(
                    sweep.known(statement, at[rows[left]]), digits, careful_beyond, 4
                )
                reached = newton(phase.system.saddle, x[left], evaluate, tolerance, most_steps=10)
                good = reached.converged & (
                    np.abs(reached.x - x[left]).max(axis=1, initial=0) < _LARGEST_CORRECTION
                )
                near[left[good]], x[left[good]] = True, reached.x[good]
            rows, x = rows[near], x[near]
        states = assessed(phase, x, sweep.known(statement, at[rows]), digits)
        for row, state in zip(rows, states, strict=True):
            state.strand = number
            found[row].append(state)
    return found


def unique_states(phase: Phase, sweep: Sweep, at: Reals, strand: int) -> list[list[State]]:
    """The state at each ascending value in `at`, for a statement with only one solution.

    That needs no branch. Where extreme values are costly, a few are solved from afar, and the rest
    start between them.
    """
    problem, x = phase.system.balanced, np.zeros((len(at), len(phase.system.names)))
    reached, farthest = (
        np.zeros(len(at), dtype=bool),
        FARTHEST if problem.effort.affords_arb else DEEP,
    )

    def solve(rows: np.ndarray) -> None:
        evaluate = Evaluator(sweep.known(phase.statement, at[rows]), 4, densest=2)
        outcome = newton(
            problem,
            x[rows],
            evaluate,
            _ROUGH_TOLERANCE,
            farthest=farthest,
            first_radius=_WIDE_RADIUS,
        )
        x[rows], reached[rows] = outcome.x, outcome.converged

    first_rows = np.unique(
        np.round((len(at) - 1) * np.linspace(0, 1, _FIRST_VALUES) ** 2).astype(int)
    )
    solve(np.arange(len(at)) if problem.linearisation.even else first_rows)
    if reached.any() and not reached.all():
        u, rest = to_coordinate(at, sweep.domain(phase.statement)), np.flatnonzero(~reached)
        x[rest] = np.column_stack([np.interp(u[rest], u[reached], c) for c in x[reached].T])
        solve(rest)
    pairs = zip(x, reached.tolist(), strict=True)
    return [[State(phase, row, strand=strand)] if good else [] for row, good in pairs]
