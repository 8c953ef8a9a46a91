"""The states that coexist at one setting of the controls, ranked and turned into points.

The search gives roots in doubles. They are ranked by their potential, and each is refined to the
digits asked for only when its point is wanted. Potentials that doubles cannot tell apart are
compared again at higher precision, and count as tied only if their error bounds overlap.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np
import sympy as sp
from mpmath.libmp import finf, fninf

from replica.controls import Values, substitute
from replica.errors import PrecisionError
from replica.numerics.arithmetic.arrays import Reals
from replica.numerics.graph.lowering import MINUS_INFINITY
from replica.numerics.solvers.acceptance import MARGIN
from replica.numerics.solvers.certify import certified, completed
from replica.numerics.solvers.estimates import Estimate, FalseRootError, Root, split
from replica.phases import phase as stability
from replica.phases.formulas import formula_values
from replica.phases.phase import Phase, is_evidently_nonzero
from replica.results.criteria import Kind
from replica.results.point import DOMINANT, METASTABLE, UNRANKED, UNSTABLE, Point
from replica.results.record import Origin
from replica.results.value import Value
from replica.runtime.internals import raw_of
from replica.symbolic.statement import Statement

# Roots whose coordinates and relative values differ by less than this are one root found twice.
_SAME = 1e-9
# Binary exponents are raised to this, so that an exact fraction stays of a manageable size.
_LEAST_EXPONENT = -100_000


CLOSE = 1e-7
"""Potentials closer than this, relative to their size, are compared at higher precision."""


@dataclass(eq=False)
class State:
    """A root as the search found it. Its digits are computed when they are first wanted."""

    phase: Phase
    x: Reals
    potential: float = 0.0
    stability: int = stability.STABLE
    strand: int = 0
    """Along a curve, which unbroken piece of a branch the state is on."""
    estimates: dict[str, Estimate] | None = None
    exact: Mapping[str, sp.Expr] = field(default_factory=dict)
    is_undecided: bool = False
    """True for a degenerate stationary point whose stability could not be told."""
    in_doubles: Root | None = None
    """The outputs that doubles gave, if those were tried and did not give all."""

    def certify(self, values: Values, digits: int) -> dict[str, Estimate]:
        """Refines the root to `digits`, and stores and returns the estimates of its outputs.

        Raises FalseRootError if the root fails the tests of acceptance, or lies on a face across
        which a force acts at these controls.
        """
        statement = self.phase.statement
        if any(is_evidently_nonzero(substitute(force, values)) for force in self.phase.unproved):
            raise FalseRootError
        if not statement.domains:
            self.estimates, self.exact = formula_values(statement, values, digits)
        else:
            problem, known = self.phase.system.saddle, statement.known(values)
            if self.in_doubles is None:
                root = certified(problem, known, self.x, digits)
            else:
                root, self.in_doubles = (
                    completed(problem, known, self.x, digits, self.in_doubles),
                    None,
                )
            self.x, self.estimates = root.floats, root.estimates
            if root.is_multiple and self.phase.whole.extremum:
                self.stability = self.phase.degenerate_stability(self.x, known)
                self.is_undecided = self.stability == stability.UNKNOWN
        return self.estimates

    @property
    def is_bound(self) -> bool:
        """Whether this is no solution, but a potential that the dominant solution must reach."""
        provisional = self.phase.is_boundary and self.phase.statement.provisional
        return provisional or self.stability == stability.BEYOND

    @property
    def is_solution(self) -> bool:
        """Whether the state counts as a solution: one held by a wall does only while stable."""
        return not self.phase.pressed or self.stability in (stability.STABLE, stability.UNKNOWN)

    @property
    def merit(self) -> float:
        """The potential, with the sign that makes the dominant state's the largest."""
        return direction(self.phase.whole) * self.potential


def direction(statement: Statement) -> int:
    """The sign of the merit: -1 if the potential is minimized in every parameter, else 1."""
    return -1 if set(statement.extremum.values()) == {"min"} else 1


def best(states: list[State], close: float = CLOSE) -> list[State]:
    """The stable states that double precision cannot tell from the dominant one."""
    stable = [state for state in states if state.stability != stability.UNSTABLE]
    if len(stable) < 2 or not np.isfinite([state.merit for state in stable]).all():
        return stable
    stable = [s for s in stable if not any(_undercuts(other, s, close) for other in stable)]
    top = max(stable, key=lambda state: state.merit)
    leaders = [state for state in stable if are_close(state, top, close)]
    return [state for state in leaders if not state.is_bound] or leaders


def _undercuts(state: State, other: State, close: float) -> bool:
    """Whether two states differ only in parameters that are minimized, and the first is lower.

    The potential is the maximum over some parameters of the minimum over the others, so the second
    state is then not even a candidate.
    """
    raised = [p for p, kind in state.phase.whole.extremum.items() if kind == "max"]
    if not raised or state.potential >= other.potential or are_close(state, other, close):
        return False
    own, theirs = (
        {**dict(zip(s.phase.system.symbols, s.x, strict=True)), **s.phase.pinned}
        for s in (state, other)
    )
    return all(abs(own.get(p, np.nan) - theirs.get(p, np.nan)) < close for p in raised)


def are_close(a: State, b: State, close: float) -> bool:
    """Whether the merits of two states agree to the relative tolerance `close`."""
    return abs(a.merit - b.merit) <= close * max(1, abs(a.merit))


def ranked(
    states: list[State], values: Values, digits: int, origin: Origin
) -> Iterator[tuple[State, Point]]:
    """Yields the states with their points, best first, refining each when it is asked for.

    False roots and duplicates are dropped. Nothing is yielded if the statement is provisional and
    does not hold here, so that the caller can go on to the next.
    """
    states = [state for state in states if state.is_solution or state.is_bound]
    real = [state for state in states if not _is_unreal(state)]
    states = real if real or any(state.phase.whole.admissible for state in states) else states
    if all(state.phase.is_boundary and state.phase.whole.yields for state in states):
        return
    if states and has_given_way(states[0].phase.whole, values):
        return
    winners: list[State] = []
    ranks = _can_rank(states[0].phase.whole)
    while not winners and (leaders := best(states) if ranks else states):
        if leaders[0].is_bound:
            raise PrecisionError(
                f"The dominant state is too close to {leaders[0].phase.statement.branch} to be "
                "resolved: move the controls away from it, as by a higher temperature."
            )
        roots = [state for state in leaders if _confirmed(state, values, digits)]
        winners = [s for s in roots if not ranks or s.stability != stability.UNSTABLE]
        states = [s for s in states if s not in leaders or (s in roots and s not in winners)]
    winners = _distinct(winners)
    if len({state.phase for state in winners}) == 1:
        # Of mirror images, the one with positive values comes first.
        winners.sort(key=lambda state: -state.x.sum())
    if ranks and len(winners) > 1:
        tied = _truly_tied(winners, values, digits)
        states, winners = [*(state for state in winners if state not in tied), *states], tied
    for state in winners:
        status = DOMINANT if ranks or len(winners) == 1 else UNRANKED
        found = point(state, status, digits, origin)
        if found.violated and state.phase.whole.provisional:
            return
        yield state, found
    shown = list(winners)
    for state in sorted(states, key=lambda s: (s.stability == stability.UNSTABLE, -s.merit)):
        if (
            not state.is_bound
            and _confirmed(state, values, digits)
            and state in _distinct([*shown, state])
        ):
            shown.append(state)
            status = UNSTABLE if state.stability == stability.UNSTABLE else METASTABLE
            yield state, point(state, status, digits, origin)


def has_given_way(whole: Statement, values: Values) -> bool:
    """Whether a provisional statement has ceded to the next: its `outlives` is negative."""
    if not (whole.provisional and whole.outlives):
        return False
    return bool(substitute(whole.conditions[whole.outlives], values) < 0)


def _is_unreal(state: State) -> bool:
    """Whether the state solves the equations at a point where the potential is not real."""
    return bool(np.isnan(state.potential)) and state.stability == stability.UNSTABLE


def _can_rank(statement: Statement) -> bool:
    """Whether the statement has a potential, and says which of its extrema is physical."""
    declared = statement.extremum or statement.unique or not statement.domains
    return bool(declared) and statement.potential is not None


def _confirmed(state: State, values: Values, digits: int) -> bool:
    """Whether the state is a true root. It is refined to `digits` if it has not been yet."""
    try:
        return bool(state.estimates or state.certify(values, digits))
    except FalseRootError:
        return False


def _distinct(states: list[State]) -> list[State]:
    """The states, with only the first of any that are the same root of one phase."""
    kept: list[State] = []
    for state in states:
        kin = (other for other in kept if other.phase is state.phase)
        if not any(_are_duplicates(state, other) for other in kin):
            kept.append(state)
    return kept


def _are_duplicates(a: State, b: State) -> bool:
    """Whether two states agree both in their coordinates and in their refined values.

    Near zero, coordinates that are close can still belong to values that are not.
    """
    if np.abs(a.x - b.x).max(initial=0) > _SAME:
        return False
    pairs = [[(s.estimates or {}).get(p.name) for s in (a, b)] for p in a.phase.system.symbols]
    return all(
        abs(float(x.value) - float(y.value))
        <= _SAME * abs(float(x.value)) + MARGIN * (float(x.error) + float(y.error))
        for x, y in pairs
        if x and y
    )


def _truly_tied(states: list[State], values: Values, digits: int) -> list[State]:
    """The states whose potential may be the best, given its error at higher precision."""
    whole = states[0].phase.whole
    name, sign = ("free_entropy", 1) if whole.energy is None else ("energy", -1)
    finer = max(digits, min(state.phase.system.effort.tie_digits for state in states))
    ranges = []
    for state in states:
        ends = bounds(*State(state.phase, state.x).certify(values, finer)[name])
        ranges.append(sorted(sign * direction(whole) * end for end in ends))
    floor = max(lowest for lowest, _ in ranges)
    return [state for state, (_, highest) in zip(states, ranges, strict=True) if highest >= floor]


def bounds(value: Value, error: Value) -> tuple[sp.Rational, sp.Rational]:
    """The ends of the interval value ± error, as exact rationals."""
    middle, slack = (sp.Rational(*_ratio(number)) for number in (value, error))
    return middle - slack, middle + slack


def _ratio(number: Value) -> tuple[int, int]:
    """The numerator and denominator of a binary floating-point number."""
    sign, mantissa, exponent, _ = raw_of(number)
    exponent = max(exponent, _LEAST_EXPONENT)
    return (-1) ** sign * int(mantissa) << max(exponent, 0), 1 << max(-exponent, 0)


def _infinite(output: sp.Expr, estimates: Mapping[str, Estimate], digits: int) -> Estimate:
    """The value of ±oo, or of oo times an unknown. An unknown that vanishes leaves it at zero."""
    for symbol in output.free_symbols:
        if not (own := estimates[symbol.name]).value:
            return own
        output = output.xreplace({symbol: sp.S(1 if own.value > 0 else -1)})
    return Estimate.infinite(output, digits)


def point(
    state: State, status: str, digits: int, origin: Origin, notes: tuple[str, ...] = ()
) -> Point:
    """The `Point` of a refined state, with `status` lowered if it violates a condition."""
    statement, whole = state.phase.statement, state.phase.whole
    assert state.estimates is not None
    stated = {n: e for n, e in statement.outputs.items() if n not in state.estimates}
    estimates = {n: _infinite(e, state.estimates, digits) for n, e in stated.items()}
    estimates |= state.estimates
    for name in (name for name, e in statement.conditions.items() if e.has(-sp.oo)):
        if estimates[name].value < MINUS_INFINITY / 2:
            estimates[name] = Estimate.infinite(-sp.oo, digits)
    numbers, errors = split({name: estimates[name] for name in [*statement.outputs, *estimates]})
    diverging = [name for name, value in numbers.items() if raw_of(value) in (finf, fninf)]
    if diverging:
        notes += (f"Diverges here: {', '.join(diverging)}.",)
    violated = tuple(name for name in statement.conditions if numbers[name] < 0)
    if whole.outlives in violated:
        violated = tuple(name for name in violated if name != whole.outlives)
        status = METASTABLE if status == DOMINANT else status
    if state.is_undecided:
        status = UNRANKED
    if any(statement.kinds.get(name) in (Kind.SPINODAL, Kind.INSTABILITY) for name in violated):
        status = UNSTABLE
    return Point(
        origin=origin,
        numbers=numbers,
        errors=errors,
        digits=digits,
        branch=statement.branch if whole.domains or whole.boundary else "",
        status=UNRANKED if status == DOMINANT and not whole.exhaustive else status,
        violated=violated,
        checked=tuple(statement.conditions),
        approximation=statement.approximation,
        notes=(*statement.notes, *notes),
        exact=state.exact,
    )
