"""Finds a solution with broken replica symmetry from the one that has a step less.

In the scheme of Parisi (1980), k steps are a staircase x(q). Starts for k + 1 steps refine that
staircase, or insert an overlap where a small weight lowers the potential most. From each, Newton's
method heads for the declared kind of saddle, and a root counts if it is no worse than the shallower
solution.

Two orders are at work, as always when n → 0. Within one state, such as the ferromagnet, a further
step lowers the potential, and the lowest value is right. Between different states, the highest
potential dominates. So each symmetric state is broken by itself, and the results are compared.

The *depth* is the number of steps, and a statement's `breaks` is the statement with one fewer. Its
*conditions*, such as the replicon, are negative where it is unstable. A *mean* is a maximized
parameter such as the magnetization. A state's *rank* is its place among the symmetric solutions,
from 0 for the best. *Cold* means T = 0.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache, partial
from itertools import chain, islice
from typing import NamedTuple

import numpy as np
import sympy as sp

from replica.errors import InputError
from replica.numerics.arithmetic.arrays import Reals
from replica.numerics.kernels.kernel import Kernel
from replica.numerics.solvers.newton import ArbEvaluator, Evaluator, newton
from replica.numerics.solvers.problem import Known
from replica.numerics.solvers.system import System
from replica.phases.faces import interior, phases
from replica.phases.phase import Phase
from replica.phases.search.saddle_newton import SaddleNewton
from replica.phases.search.staircase import Staircase
from replica.phases.search.starts import guessed
from replica.phases.states import State, best
from replica.results.parisi import block_names, conjugate_name, depth_of, overlap_names
from replica.runtime.progress import advance
from replica.symbolic.statement import Statement, is_infinite_output

# Newton's method gives up this far beyond the largest coordinate of the shallower solution.
_FARTHEST_BEYOND = 9.0
# The largest overlap alone may go on to this coordinate, where its gap is lost to rounding.
_NARROWEST = 34.0
# The weight of a trial overlap: small, so that the potential changes linearly with it.
_PROBE_WEIGHT = 1e-3
# The weight of a new overlap in a start: large enough to leave the shallower solution.
_START_WEIGHT = 0.15
# The number of starts that are tried at one depth.
_MOST_TRIES = 5
# A relative change of the potential below this is taken for rounding.
_NOISE = 1e-12
# If a condition fails by less than this, doubles may miss the gain of a step, and Arb is tried.
_WEAK_INSTABILITY = 3e-3
# The first trust radius. With many steps a start is close, and the potential nearly level.
_FAR_RADIUS, _NEAR_RADIUS = 2.0, 0.3
# The last Newton step on coarse grids, and the largest error of a root that is kept.
_ROUGH_TOLERANCE = 1e-3
# The last Newton step on fine grids.
_FINE_TOLERANCE = 1e-5
# A mean that is zero starts at this share of the root of the least overlap.
_NUDGE = 0.3
# A lowest overlap of zero, or its conjugate, starts at the next one divided by this.
_BELOW_NEXT = 5
# The places across each gap at which a new overlap is tried: below two steps, and from there on.
_MANY_PLACES, _FEW_PLACES = 14, 5


Roots = Callable[[System, Known], Reals]
Controls = tuple[tuple[str, sp.Expr], ...]

_ALWAYS_UNSTABLE = 3
"""From this depth on, a further step is sought without first asking whether one is needed."""


class Found(NamedTuple):
    """A solution in doubles: its phase, its coordinates, and the values of the controls."""

    phase: Phase
    x: Reals
    known: Known

    @property
    def depth(self) -> int:
        return depth_of(self.phase.statement.outputs)

    def evaluated(
        self, exprs: dict[str, sp.Expr], evaluate: Evaluator | None = None
    ) -> dict[str, float]:
        """The values of some named expressions at this solution."""
        system = self.phase.system
        finite = {name: expr for name, expr in exprs.items() if not is_infinite_output(expr)}
        row = values_at(system, finite.values(), self.x[None], evaluate or Evaluator(self.known))[0]
        infinite = {name: float(expr) for name, expr in exprs.items() if name not in finite}
        return {**dict(zip(finite, map(float, row), strict=True)), **infinite}

    @property
    def potential(self) -> float:
        return self.evaluated({"": self.phase.system.statement.potential})[""]

    @property
    def conditions(self) -> dict[str, float]:
        return self.evaluated(dict(self.phase.statement.conditions), Evaluator(self.known, 10))

    @property
    def staircase(self) -> Staircase:
        """The solution's overlaps and block sizes, as the step function x(q)."""
        statement = self.phase.statement
        overlaps = overlap_names(self.depth)
        domains = self.phase.whole.domains
        stated = {
            n: e for n, e in statement.outputs.items() if n in (*overlaps, *map(str, domains))
        }
        ends = {p.name: upper for p, (_, upper) in domains.items()}
        values, on_face = self.evaluated(stated), {p: stated.get(p.name, p) for p in domains}
        # The norm is the parameter Q if there is one, and else the upper end of the last overlap.
        norm = values.get("Q") or self.evaluated({"": ends.get(overlaps[-1], sp.S.One)})[""]
        parts = {str(k): e.xreplace(on_face) for k, e in enumerate(self.phase.whole.projections)}
        floor = max(self.evaluated(parts).values()) if parts else 0.0
        return Staircase.of(values, norm, statement.free_entropy is None, floor)


def values_at(system: System, exprs: Iterable[sp.Expr], x: Reals, evaluate: Evaluator) -> Reals:
    """The values of expressions at each row of coordinates. Their kernel is compiled once."""
    key = tuple(exprs)
    kernel = system.statement.remembered(
        (values_at, system, key), lambda: Kernel(system.graph, list(map(system.lower, key)))
    )
    return evaluate(kernel, system.names, x)


def solution(statement: Statement | None, known: Known, roots: Roots) -> Found | None:
    """The dominant solution of a statement, or of the fallback of the same depth that it names.

    Breaking lowers the potential of the dominant symmetric state, so that another can overtake it.
    That one may need fewer steps than the statement has.
    """
    leader = _descendant(statement, known, roots, 0)
    if leader is None or leader.phase.whole.breaks is None:
        return leader
    # The statements from the symmetric one up to the leader's depth.
    ladder = [leader.phase.whole]
    while ladder[0].breaks is not None:
        ladder.insert(0, ladder[0].breaks)
    # Without a maximized parameter there are no different states to compete.
    if "max" not in ladder[0].extremum.values():
        return leader
    for rank in range(1, len(_solutions(ladder[0], _own(ladder[0], known), roots))):
        rival = None
        for rung in (*ladder[:-1], statement):
            # A further step only lowers a rival, so one that has fallen behind is not broken
            # further.
            if rival is None or rival.potential > leader.potential:
                rival = _descendant(rung, known, roots, rank) or rival
        leader = rival if rival is not None and rival.potential > leader.potential else leader
    return leader


def _own(statement: Statement, known: Known) -> Controls:
    """The values of a statement's own controls, in a form that can be the key of a cache."""
    return tuple((control.name, sp.S(known[control.name])) for control in statement.controls)


def _descendant(statement: Statement | None, known: Known, roots: Roots, rank: int) -> Found | None:
    """The solution of a statement that the symmetric solution of this rank leads to.

    Where the statement has none, its fallback `otherwise` is tried.
    """
    while statement is not None:
        if statement.breaks is None:
            found = _solutions(statement, _own(statement, known), roots)
            return found[rank] if rank < len(found) else None
        if (broken := _broken(statement, _own(statement, known), roots, rank)) is not None:
            return broken
        statement = statement.otherwise
    return None


@lru_cache(maxsize=512)
def _broken(statement: Statement, controls: Controls, roots: Roots, rank: int) -> Found | None:
    """A solution with some steps. It is cached, as each depth starts from the last."""
    advance(f"breaking symmetry in {depth_of(statement.outputs)} steps")
    shallower = _descendant(statement.breaks, known := dict(controls), roots, rank)
    if shallower is None:
        # With nothing to start from, the statement's guesses are tried, for the first rank alone.
        return None if rank else _deeper(interior(statement), known, None)
    means = _means(shallower)
    # This statement lacks one of the state's means, and so cannot describe it.
    if means.keys() - {p.name for p in statement.domains}:
        return None
    earlier = _descendant(shallower.phase.whole.breaks, known, roots, rank)
    found = _deeper(interior(statement), known, shallower, earlier)
    # A stable state that loses a mean has not broken: the search has fallen into another state.
    is_another = (
        found and means.keys() - _means(found).keys() and min(shallower.conditions.values()) >= 0
    )
    return None if is_another else found


def _means(found: Found) -> dict[str, float]:
    """The parameters that are maximized and not zero, apart from the norm."""
    whole, stairs = found.phase.whole, found.staircase
    raised = (p.name for p, kind in whole.extremum.items() if kind == "max")
    values = {
        name: stairs.values[name]
        for name in raised
        if name not in ("Q", *overlap_names(found.depth))
    }
    return {name: value for name, value in values.items() if abs(value) > _FINE_TOLERANCE}


@lru_cache(maxsize=512)
def _solutions(statement: Statement, controls: Controls, roots: Roots) -> list[Found]:
    """The stable symmetric solutions, the best first, and of mirror images only one."""
    known, states = dict(controls), list[State]()
    for phase in (phase for phase in phases(statement) if not phase.is_boundary):
        rows = roots(phase.system, known)
        if len(rows) and statement.domains:
            states += [
                State(phase, *row)
                for row in zip(rows, *phase.ranking(rows, known, 12), strict=True)
            ]
        else:
            states += [State(phase, x) for x in rows]
    ranked = []
    while leaders := best(states):
        ranked.append(max(leaders, key=lambda state: state.merit))
        # A root of higher potential that is not dominant belongs to the same state: drop it.
        states = [s for s in states if s not in leaders and s.merit < ranked[-1].merit]
    return [Found(state.phase, state.x, known) for state in ranked]


def _deeper(
    phase: Phase, known: Known, shallower: Found | None, earlier: Found | None = None
) -> Found | None:
    """A solution with one step more than `shallower` and no higher potential, if any is found.

    `earlier` is the solution that `shallower` came from.
    """
    system = phase.system
    depth = depth_of(system.statement.outputs)
    if shallower is None:
        starts, bound, farthest = iter(guessed(system, known)), np.inf, 2 * _FARTHEST_BEYOND
    else:
        starts, bound = _starts(system, known, shallower), shallower.potential
        farthest = _FARTHEST_BEYOND + np.abs(shallower.x).max(initial=0)
        starts = chain(_extrapolated(system, known, shallower, earlier), starts)

    overlaps = [k for k, p in enumerate(system.symbols) if p.name in overlap_names(depth)]
    largest = max(overlaps, default=0)
    radius = _NEAR_RADIUS if depth > _ALWAYS_UNSTABLE else _FAR_RADIUS

    def reached(start: Reals, rough: Evaluator, sharp: Evaluator) -> Found | None:
        """The root from one start, if its potential is no higher than `bound`.

        Steered steps on rough grids find it, and a few plain ones on sharp grids confirm it.
        """
        steer = SaddleNewton(system, rough, _eliminated(system))
        steered = partial(
            newton, system.saddle, evaluate=rough, tolerance=_ROUGH_TOLERANCE, steer=steer
        )
        near = steered(start[None], most_steps=50, farthest=farthest, first_radius=radius)
        if (top := near.x[0, largest]) > farthest and top == np.abs(near.x).max():
            # With many spins in a coupling, the largest overlap is exponentially near the norm.
            near = steered(near.x, most_steps=60, farthest=_NARROWEST)
        there = newton(system.saddle, near.roots, sharp, _FINE_TOLERANCE, 6)
        found = (Found(phase, x, known) for x in there.x[there.error < _ROUGH_TOLERANCE])
        return next((f for f in found if f.potential < bound + _NOISE * (1 + abs(bound))), None)

    for start in islice(starts, _MOST_TRIES):
        rough, sharp = (
            Evaluator(known, digits, densest=4) for digits in (13 if depth > 1 else 10, 14)
        )
        if found := reached(start, rough, sharp):
            return found
    # Right beside a continuous transition, what a step gains is lost in the rounding of doubles.
    if shallower and depth <= 2 and -_WEAK_INSTABILITY < min(shallower.conditions.values()) < 0:
        careful = ArbEvaluator(known, 26, densest=2)
        stairs = shallower.staircase
        first = _coordinates(system, known, next(stairs.refinements()), stairs)
        return reached(first, careful, careful)
    return None


def _eliminated(system: System) -> dict[sp.Symbol, Reals]:
    """The conjugates and the norm, at whose stationary values a staircase has its potential.

    The norm is set by rescaling the weights, which keeps the ratios of the overlaps.
    """
    statement, axes = system.statement, np.eye(len(system.symbols))
    depth, is_cold = depth_of(statement.outputs), statement.free_entropy is None
    found = {p: axes[k] for k, p in enumerate(system.symbols) if p in statement.conjugates}
    # How each coordinate moves under a rescaling. At T = 0 the blocks shrink as the overlaps grow.
    powers = dict.fromkeys([*overlap_names(depth), "Q", "chi"], 1)
    powers |= dict.fromkeys(block_names(depth, [p.name for p in system.symbols]), -is_cold)
    rescaling = np.array([powers.get(p.name, 0) for p in system.symbols], dtype=float)
    norm = overlap_names(depth)[-1] if is_cold else "Q"
    if not found:
        return {}
    return found | {p: rescaling for p in system.symbols if p.name == norm}


def _extrapolated(
    system: System, known: Known, shallower: Found, earlier: Found | None
) -> list[Reals]:
    """A start that makes up for the error which resampling made one depth before, or none."""
    if not (earlier and _ALWAYS_UNSTABLE <= shallower.depth == earlier.depth + 1):
        return []
    last, before = shallower.staircase, earlier.staircase
    once = _coordinates(system, known, next(last.refinements()), last)
    twice = _coordinates(system, known, next(next(before.refinements()).refinements()), before)
    return [2 * once - twice] if np.isfinite(once + twice).all() else []


def _starts(system: System, known: Known, shallower: Found) -> Iterator[Reals]:
    """Yields starts for one step more, the most promising first.

    There are none if nothing shows that a further step would help.
    """
    stairs, evaluate = shallower.staircase, Evaluator(known, 12, densest=3)
    unstable = stairs.depth >= _ALWAYS_UNSTABLE or min(shallower.conditions.values()) < 0

    def rated(staircases: Iterable[Staircase]) -> tuple[Reals, Reals]:
        """The coordinates of each staircase, and its potential, which is inf if it has none."""
        x = np.array([_coordinates(system, known, finer, stairs) for finer in staircases])
        sound, potentials = np.isfinite(x).all(axis=1), np.full(len(x), np.inf)
        if eliminated := _eliminated(system):
            settled = SaddleNewton(system, evaluate, eliminated).settled(x[sound])
            x[sound], sound[sound] = settled.x, settled.converged
        potentials[sound] = values_at(system, [system.statement.potential], x[sound], evaluate)[
            :, 0
        ]
        return x, np.nan_to_num(potentials, nan=np.inf, posinf=np.inf)

    def in_order(x: Reals, potentials: Reals) -> Reals:
        """The rows that have a potential, from the lowest, which is the most promising."""
        return x[[k for k in np.argsort(potentials) if np.isfinite(potentials[k])]]

    refined = in_order(*rated(stairs.refinements())) if unstable else np.zeros(0)
    # A resampled staircase is tried before any insertion is rated.
    yield from refined[:1] if stairs.depth else []
    # A probe of small weight shows where an overlap would help. Each local minimum of its gain
    # across a gap gives a start, in which the overlap has a larger weight.
    count = _MANY_PLACES if stairs.depth < 2 else _FEW_PLACES
    bound, places = shallower.potential, []
    rows = zip(
        stairs.insertions(_PROBE_WEIGHT, count),
        stairs.insertions(_START_WEIGHT, count),
        strict=True,
    )
    for probes, candidates in rows:
        gains = rated(probes)[1] - bound
        padded = np.concatenate([[np.inf], gains, [np.inf]])
        lowest = (gains < padded[:-2]) & (gains <= padded[2:])
        # The gain vanishes at an overlap that is already there, so a dip at an end is none.
        lowest[[0, -1]] &= gains[[0, -1]] < -_NOISE * (1 + abs(bound))
        places += [candidates[k] for k in np.flatnonzero(lowest)]
    inserted = in_order(*rated(places)) if places else np.zeros(0)
    # For the first step, the best split and the best insertion go in the order of their potentials.
    first = [] if stairs.depth else list(refined[:1])
    if first and len(inserted):
        both = np.array([first[0], inserted[0]])
        first = list(
            in_order(both, values_at(system, [system.statement.potential], both, evaluate)[:, 0])
        )
        inserted = inserted[1:]
    yield from [*first, *inserted[:2], *refined[1:]]


def _coordinates(system: System, known: Known, staircase: Staircase, below: Staircase) -> Reals:
    """The coordinates of a staircase made from `below`; NaN if it lies outside the domain."""
    named = staircase.named | staircase.conjugates(below)
    if staircase.depth == 1:
        named["m_1"] = named["m"] = staircase.blocks[0]
    # A mean that a symmetry has kept at zero may leave it once there is a step more.
    raised = (p.name for p, kind in system.statement.extremum.items() if kind == "max")
    named |= {
        name: _NUDGE * np.sqrt(named["q_0"]) for name in raised if abs(named.get(name, 1)) < _NOISE
    }
    # A state of zero overlap is left behind, unless the statement holds it there.
    named["q_0"] = named["q_0"] or named["q_1"] / _BELOW_NEXT
    if (lowest := conjugate_name("q_0")) in named and conjugate_name("q_1") in named:
        named[lowest] = named[lowest] or named[conjugate_name("q_1")] / _BELOW_NEXT
    values = {p.name: sp.Rational(named[p.name]) for p in system.symbols if p.name in named}
    try:
        return system.coordinates(values, known)
    except InputError:
        return np.full(len(system.names), np.nan)
