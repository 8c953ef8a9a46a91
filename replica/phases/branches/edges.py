"""The event at which a branch leaves the domain at a finite control, as q → 1 at a capacity.

There an order parameter's coordinate runs to infinity while the control comes to rest. If a state
that lies on that face of the domain takes over, the event is a continuous transition or a spinodal.
Otherwise the solutions end, and the event has the kind that the statement declares for the
parameter.
"""

from collections.abc import Mapping

import numpy as np
import sympy as sp

from replica.numerics.arithmetic.arrays import Flags, Reals
from replica.numerics.arithmetic.limits import TINY
from replica.phases.branches.branch import Branch
from replica.phases.branches.event import LEAST_SCALE, EdgeLimit, Event
from replica.phases.branches.event_equations import Events
from replica.phases.branches.first_order_crossings import Dominance
from replica.phases.branches.tracing import EDGE, NEAR_EDGE, escaping_coordinate, is_at_edge
from replica.phases.faces import phases
from replica.phases.search.record import Search
from replica.results.criteria import Criterion, Form, Kind
from replica.results.point import DOMINANT, METASTABLE

# The control at an edge is known to this relative tolerance at worst, and to the next at best.
SAME_EDGE = 5e-3
_SHARPEST_EDGE = 1e-4
# The tolerance is this many times the way that the control has left to go after the last step.
_SAFETY = 10
# A branch that only nears its face is followed this far past `EDGE`, where others have ended.
_OVERRUN = 5
# The coordinate at which the approach to a face is measured, short of where rounding stalls it.
_CLEAN_DEPTH = 18.0
# The approach is as exp(-control) if the control's rate times that coordinate lies between these.
_EXPONENTIAL_RATES = (0.5, 2)
# The range of powers of the distance to an edge with which the control is taken to settle.
_EDGE_POWERS = (0.25, 4)


def edge_event(
    branch: Branch,
    end: int,
    stable: Flags,
    conditions: Mapping[str, Reals],
    dominance: Dominance,
    events: Events,
    search: Search,
) -> Event | None:
    """The event at one end of a branch, 0 or -1, if the branch leaves the domain there.

    `stable` and `conditions` have an entry for each point of the branch. A stable branch that just
    stops is recorded in `search` as a doubt.
    """
    statement, sweep, phase = dominance.statement, dominance.sweep, branch.phase
    y, (lowest, highest) = branch.path[end], sweep.coordinates(statement)
    index = escaping_coordinate(y, branch.tangents[end])
    symbol, side = phase.system.symbols[index], int(np.sign(y[index]))
    # At an instability, the state that is joined has a condition whose zero is the event.
    if not lowest < y[-1] < highest or statement.kind_of(symbol.name) == Kind.INSTABILITY:
        return None
    # Rounding blurs stability near the edge, so it is read at the last point that is well inside.
    inside = np.flatnonzero(np.abs(branch.path[:, index]) < NEAR_EDGE)
    last = inside[end] if len(inside) else end
    if not is_at_edge(y, branch.tangents[end]):
        is_closed = (branch.path[0] == branch.path[-1]).all()
        if not is_closed and stable[last] and abs(y[index]) < NEAR_EDGE:
            where = f"{sweep.name} = {sweep.at_coordinate(statement, y[-1]):.4g}"
            remedy = "search from there on as an interval of its own"
            search.doubt(f"A branch could not be followed past {where}", remedy)
        return None
    faces = (f for f in phases(statement) if f.pinned.items() >= phase.pinned.items())
    joined = [face for face in faces if symbol in face.ends and face.pinned[symbol] * side > 0]
    if joined and _only_nears_its_face(branch, end, index):
        return None
    # Past a capacity that a condition marks, such as zero entropy, the branch holds no students.
    capacities = (v for name, v in conditions.items() if statement.kind_of(name) == Kind.CAPACITY)
    if not joined and any(values[last] < 0 for values in capacities):
        return None
    beside = y[-1] + SAME_EDGE * np.outer([-1, 1], [1, min(abs(y[-1]), 1)]).ravel()
    if not (stable[last] or dominance.has_stable(joined, beside)):
        return None
    status = METASTABLE if joined and not dominance.is_dominant(phase, y) else DOMINANT
    kind = statement.kind_of(symbol.name)
    if joined:
        kind = Kind.CONTINUOUS if stable[last] and status == DOMINANT else Kind.SPINODAL
    value, stopped = map(
        float, sweep.at_coordinate(statement, np.array([_rest(branch, end), y[-1]]))
    )
    slack = min(SAME_EDGE, _SHARPEST_EDGE + _SAFETY * abs(stopped / (value or LEAST_SCALE) - 1))
    problem, name = events.pinned(index)
    path = [(abs(row[index]), list(np.delete(row, index))) for row in branch.path[_last_step(end)]]
    place = EdgeLimit(problem, sweep.known(statement, sp.S.Zero), name, side, path)
    criterion = Criterion(Form.EDGE, symbol.name, str(phase.statement.domains[symbol][side > 0]))
    return Event(kind, criterion, phase, value, place, status, slack)


def _last_step(end: int) -> list[int]:
    """The indices of the point before this end of a branch, and of the end."""
    return [1 if end == 0 else -2, end]


def _only_nears_its_face(branch: Branch, end: int, index: int) -> bool:
    """Whether the branch seems to reach a face only because rounding hides its distance from it.

    That is so for the state on the face itself, which rounding has lifted off it, and for a state
    whose distance falls as exp(-control).
    """
    depths = np.abs(branch.path[:, index])
    rate = abs(branch.tangents[np.abs(depths - _CLEAN_DEPTH).argmin(), -1]) * _CLEAN_DEPTH
    is_exponential = _EXPONENTIAL_RATES[0] < rate < _EXPONENTIAL_RATES[1]
    return bool(depths.min() > 2 * EDGE or (depths[end] > EDGE + _OVERRUN and is_exponential))


def _rest(branch: Branch, end: int) -> float:
    """The coordinate at which the control comes to rest beyond this end of a branch.

    It settles as a power of the distance to the edge, so its slope along the branch falls
    exponentially, and the last two slopes tell how far it has left to go.
    """
    (before, y), tangents = branch.path[_last_step(end)], branch.tangents[_last_step(end)]
    slopes = np.abs(tangents[:, -1]) + TINY
    rate = np.clip(np.log(slopes[0] / slopes[1]) / np.linalg.norm(y - before), *_EDGE_POWERS)
    return float(y[-1] + np.sign(y[-1] - before[-1]) * slopes[1] / rate)
