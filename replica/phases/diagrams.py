"""Phase diagrams: the transitions in one control, at each value of a second.

Each value gives one cut of the diagram. Where a search is costly only some cuts are searched in
full, and the transitions are carried from one to the next by Newton's method.
"""

from collections.abc import Iterator, Sequence
from concurrent.futures import Executor
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from itertools import pairwise

import sympy as sp

from replica.controls import Request
from replica.errors import ReplicaError
from replica.inputs import as_text
from replica.numerics.solvers.system import System
from replica.options import Options
from replica.phases.branches.event import Event
from replica.phases.branches.transitions import distinct, found_events, reported
from replica.phases.search.record import Search
from replica.phases.sweep import Searchable, Sweep
from replica.results.diagram import FOLLOWED, PhaseDiagram
from replica.results.transition import Transitions
from replica.runtime.executors import checked_executor, submitted
from replica.runtime.progress import progress

# Where a search is costly, one cut in this many is searched in full, at a budget of 1.
_STRIDE = 7
# A diagram with no more cuts than this has them all searched.
_FEW = 8


def phase_diagram(
    model: Searchable, request: Request, options: Options, executor: Executor | None
) -> PhaseDiagram:
    """The diagram across the request's interval and grid. A cut that fails is listed as missing."""
    executor = checked_executor(executor)
    ((across, interval),) = request.intervals.items()
    ((name, grid),) = request.grids.items()
    outer = Sweep(model, model.controls[name], grid, request.fixed, options)
    inner = Sweep(model, model.controls[across], interval, {}, options)
    sweeps = [replace(inner, fixed=outer.values(value)) for value in grid]
    done: dict[int, Transitions | ReplicaError] = {}
    try:
        if executor is None and len(grid) > _FEW and _is_costly(sweeps[-1]):
            for k, outcome in _traced(sweeps, grid):
                done[k] = outcome
        else:
            tasks = [partial(_cut, sweep) for sweep in sweeps]
            with ExitStack() as stack:
                futures = stack.enter_context(submitted(executor, tasks)) if executor else []
                for k in progress(range(len(grid)), "phase diagram"):
                    done[k] = futures[k].result() if futures else tasks[k]()
    # The cuts that are finished make a diagram, with the rest listed as missing.
    except KeyboardInterrupt:
        if not done:
            raise
    outcomes = [done.get(k, ReplicaError("Interrupted.")) for k in range(len(grid))]
    pairs = list(zip(grid, outcomes, strict=True))
    cuts = tuple((value, cut) for value, cut in pairs if isinstance(cut, Transitions))
    missing = tuple((as_text(v), str(cut)) for v, cut in pairs if isinstance(cut, ReplicaError))
    if not cuts and isinstance(outcomes[0], ReplicaError):
        raise outcomes[0]
    return PhaseDiagram(outer.origin, across, name, options.digits, cuts, missing)


def _cut(sweep: Sweep) -> Transitions | ReplicaError:
    """The transitions of one cut, or the error that prevented them."""
    try:
        return sweep.model._along(sweep, False)
    except ReplicaError as error:
        return error


def _is_costly(sweep: Sweep) -> bool:
    """Whether a search needs averages, and is the usual one.

    With broken symmetry it is another, which `_traced` does not make.
    """
    try:
        statements = sweep.statements
    except ReplicaError:
        return False
    if any(statement.breaks for statement in statements):
        return False
    return any(s.domains and not System.of(s).is_closed_form for s in statements)


def _traced(
    sweeps: Sequence[Sweep], grid: Sequence[sp.Expr]
) -> Iterator[tuple[int, Transitions | ReplicaError]]:
    """Yields the index and the outcome of each cut, of which only some are searched in full.

    Between two searched cuts whose transitions lead into each other, those are followed. Between
    any others the middle is searched too.
    """
    order = sorted(range(len(grid)), key=grid.__getitem__)
    stride = max(1, int(_STRIDE / sweeps[0].budget))
    anchors = sorted({*range(1, len(order), stride), 0, len(order) - 1})
    events: dict[int, list[Event] | None] = {}

    def searched(place: int) -> tuple[int, Transitions | ReplicaError]:
        """Searches the cut at this place in the order, and keeps its events to be followed."""
        sweep, search, events[place] = sweeps[order[place]], Search(sweeps[0].budget), None
        try:
            found = distinct(found_events(sweep, search, False))
            cut = reported(found, sweep, search, detailed=False)
        except ReplicaError as error:
            return order[place], error
        # A search that may have missed a transition is no ground for following.
        events[place] = None if search.doubts else found
        return order[place], cut

    yield from map(searched, progress(anchors, "phase diagram"))
    gaps = [(a, b) for a, b in pairwise(anchors) if b > a + 1]
    while gaps:
        a, b = gaps.pop()
        between = [sweeps[k] for k in order[a : b + 1]]
        if (cuts := _followed(events[a], events[b], between)) is not None:
            yield from zip(order[a + 1 : b], cuts, strict=True)
        else:
            yield searched(middle := (a + b) // 2)
            gaps += [(c, d) for c, d in ((a, middle), (middle, b)) if d > c + 1]


def _followed(
    first: list[Event] | None, last: list[Event] | None, sweeps: Sequence[Sweep]
) -> list[Transitions] | None:
    """The cuts between two others, if the first one's transitions become the last one's.

    The result is None wherever the diagram may change its shape between the two: if the theory
    changes, if a transition is lost, if two change places, or if those carried to the last cut are
    not those found there. Without any transition to follow, nothing shows that none appears.
    """
    if not first or not last or any(s.statements != sweeps[0].statements for s in sweeps):
        return None
    rows = [sorted(first, key=lambda event: event.value)]
    for sweep in sweeps[1:]:
        moved = [event.carried(sweep) for event in rows[-1]]
        if len(found := list(filter(None, moved))) < len(moved):
            return None
        if any(a.value >= b.value for a, b in pairwise(found)):
            return None
        rows.append(found)
    ends = sorted(last, key=lambda event: event.value)
    if len(ends) != len(rows[-1]) or not all(map(Event.is_like, ends, rows[-1])):
        return None
    search = Search(span=FOLLOWED)
    pairs = zip(rows[1:-1], sweeps[1:-1], strict=True)
    try:
        return [reported(row, sweep, search, detailed=False) for row, sweep in pairs]
    except ReplicaError:
        return None
