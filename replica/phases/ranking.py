"""Whether the state at a transition dominates, which the equations of a line cannot tell.

The whole theory is searched at the controls of the line's point, and its best state is compared
with the line's own.

A *line* is a statement whose solution is a transition, such as a spinodal: one control is among its
unknowns. It knows only its own state, which may be metastable in the `parent` theory.
"""

from dataclasses import replace

import sympy as sp

from replica.controls import Values
from replica.errors import ReplicaError
from replica.phases.search.breaking import Found
from replica.phases.search.record import Search
from replica.phases.solutions import states
from replica.phases.states import CLOSE, State, best, direction
from replica.results.point import DOMINANT, METASTABLE, UNRANKED, Point
from replica.symbolic.statement import Statement

_SAME_STATE = 0.05
"""At a singular point, a search finds the state's own parameters no more closely."""


def ranked_in(parent: Statement, point: Point, values: Values) -> Point:
    """A point of a line, with the status that its state has among those of the whole theory.

    `values` are the line's controls. The one that the line fixes is among the point's own values.
    """
    # Nothing is to be decided if the point has lost already, or if it can have no rival.
    if point.status not in (DOMINANT, UNRANKED) or (parent.unique and not parent.boundary):
        return point
    own = {c.name: sp.Rational(str(point[c.name])) for c in parent.controls if c.name in point}
    # States can be ranked only if the kind of saddle is declared, and the search finds them all.
    if not (parent.extremum and parent.exhaustive):
        return replace(point, status=UNRANKED)
    try:
        found = states(parent, known := parent.known({**values, **own}), Search())
    except ReplicaError:
        return replace(point, status=UNRANKED)
    leaders = best([state for state in found if state.is_solution and not state.is_bound])
    is_ahead = not leaders or any(_is_no_better(state, point, known) for state in leaders)
    return replace(point, status=DOMINANT if is_ahead else METASTABLE)


def _is_no_better(leader: State, point: Point, known: Values) -> bool:
    """Whether the whole theory's best state is no better than the line's point.

    The potentials decide; where the line has none, the two must be the same state.
    """
    whole = leader.phase.whole
    name, sign = ("free_entropy", 1) if whole.energy is None else ("energy", -1)
    if name in point:
        # The point's last two digits are not relied on. The merit is the potential, signed so that
        # more is better.
        slack = max(CLOSE, 10.0 ** (2 - point.digits)) * max(abs(leader.merit), 1)
        return leader.merit <= direction(whole) * sign * float(point[name]) + slack
    outputs = leader.phase.statement.outputs
    shared = {p.name: outputs[p.name] for p in whole.domains if p.name in point.keys() & outputs}
    there = Found(leader.phase, leader.x, known).evaluated(shared)
    return all(abs(value - float(point[name])) < _SAME_STATE for name, value in there.items())
