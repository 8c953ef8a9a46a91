"""Follows the numerical solution towards an expansion's centre, and checks a series against it.

Distances from the centre are given as a *depth*, -log₁₀ s. A state is found by the search at a
moderate depth, and continued from there at high precision, with each start extrapolated from the
last three. A series holds if its difference from the solution falls, between two depths, as fast as
its first omitted term.
"""

import math
from collections.abc import Mapping
from contextlib import suppress
from fractions import Fraction
from typing import NamedTuple

import numpy as np
import sympy as sp
from flint import arb

from replica.errors import ReplicaError
from replica.numerics.arithmetic.balls import from_raw, log10, precision
from replica.numerics.arithmetic.limits import E_FOLDS_PER_DIGIT, TINY
from replica.numerics.solvers.certify import certified
from replica.numerics.solvers.effort import CLOSED_FORM, effort_of
from replica.numerics.solvers.estimates import Estimate, FalseRootError
from replica.numerics.solvers.evaluate import approximately, evaluate
from replica.numerics.solvers.extrapolation import richardson_weights
from replica.numerics.solvers.problem import RootProblem
from replica.numerics.solvers.refinement import Refinement
from replica.phases.phase import UNSTABLE
from replica.phases.search.record import Search
from replica.phases.solutions import states
from replica.phases.states import State, best, ranked
from replica.results.point import DOMINANT, UNRANKED, Point
from replica.results.record import Origin
from replica.runtime.internals import raw_of
from replica.runtime.progress import advance
from replica.series.algebra.setting import LOG, NoSeriesError, Setting
from replica.symbolic.binding import Binding, Implicit
from replica.symbolic.statement import Statement
from replica.symbolic.switch import Switch

# The search looks so many decades of s below the radius that the coefficients suggest.
SEARCH_DEPTH = 4
# The decades below that radius at which a series is checked: at most, with averages, and at least.
_DEEPEST, _DEEPEST_AVERAGED, _SHALLOWEST = 32, 12, 2
# The most digits of a check, if an integrand has a cusp.
_CUSPED_DIGITS = 12
# The digits of a check beyond those that the omitted term needs.
_SPARE_DIGITS = 6
# The first two steps in depth. The first is tiny, since it has no slope to extrapolate by.
_FIRST_STRIDES = (2.0**-12, 1)
# A polynomial is put through at most so many points of a path, within so many decades.
_MOST_CLOSE, _CLOSE = 7, 2.0
# Continuation gives up when its steps have been shortened to this share.
_LEAST_SHORTENING = 0.003
# A parameter whose unbounded coordinate is larger than this is near an end of its domain.
_NEAR_END = 3.0
# A state resembles a point if its parameters are within this relative plus this absolute distance.
_LIKE_SHARE, _LIKE_DISTANCE = 0.1, 0.03
# A coordinate that moves by more than this in a decade is taken to run linearly in the depth.
_LEAST_DRIFT = 0.2
# Logarithms in the first omitted term may make it grow by this many decades.
MOST_EXCESS = 1.2


Terms = Mapping[Fraction, sp.Expr]
"""The coefficient of each power of the small quantity s."""

EXPONENTS = sorted({Fraction(k, n) for n in (8, 12) for k in range(6 * n)})


class Centre(NamedTuple):
    """The point about which a series is taken, and the side from which it is approached.

    The small positive quantity s is the distance from it or, at infinity, the inverse of the
    variable.
    """

    variable: sp.Symbol
    point: sp.Expr
    side: int
    """+1 from above, and -1 from below."""

    def at(self, s: sp.Expr) -> sp.Expr:
        """The value of the variable for this s."""
        return -self.side / s if self.point.is_infinite else self.point + self.side * s

    @property
    def s(self) -> sp.Expr:
        """The small quantity, as a formula in the variable."""
        if self.point.is_infinite:
            return -self.side / self.variable
        return self.side * (self.variable - self.point)

    @property
    def logarithm(self) -> sp.Expr:
        """The logarithm of the distance or, at infinity, of the variable's size."""
        return sp.log(1 / self.s if self.point.is_infinite else self.s)


def _has_cusp(stated: sp.Tuple) -> bool:
    """Whether an integrand has a cusp, at which every digit takes more panels, and more nodes."""
    parts = stated.atoms(Binding)
    powers = (p for part in parts for p in part.body.atoms(sp.Pow) if p.base.has(part.variable))
    return any(not power.exp.is_integer and power.base.has(sp.Abs, Switch) for power in powers)


class Approach:
    """A statement as its control nears the centre, with the other symbols at their samples.

    It follows the dominant state, or with `ending` the one that ends at that point.
    """

    def __init__(
        self, statement: Statement, setting: Setting, centre: Centre, ending: Point | None = None
    ) -> None:
        counts = {s: value for s, value in setting.sample.items() if s not in statement.controls}
        self.statement = statement.substituted(counts) if counts else statement
        self.setting, self.centre, self._ending = setting, centre, ending
        self.effort = effort_of(statement.stated)
        most = self.effort.check_digits
        self.budget = min(most, _CUSPED_DIGITS) if _has_cusp(statement.stated) else most
        """The digits to which these formulas can be solved in reasonable time."""
        size = 0 if centre.point.is_infinite else setting.value(centre.point, 3)
        self.offset = -round(math.log10(abs(size))) if size else 0
        """The depth at which s is as large as the centre itself."""
        self.is_delicate = False
        """Whether another root lies so near that this one must be followed in short steps."""
        self._leaders: dict[int, list[State]] = {}
        self._paths: dict[State, list[tuple[float, list[arb]]]] = {}

    def values(self, depth: float) -> dict[str, sp.Expr]:
        """The values of the control and of the other symbols at this depth, by name."""
        point = self.centre.point.xreplace(self.setting.sample)
        if point.has(Binding, Implicit):
            point = approximately(point, 2 * min(self.budget, 40) + 4)
        s = sp.Integer(10) ** -math.floor(depth) * sp.Rational(f"{10 ** -(depth % 1):.15g}")
        control = self.centre._replace(point=point).at(s)
        values = {symbol.name: value for symbol, value in self.setting.sample.items()}
        return {**values, self.centre.variable.name: control}

    def leader(self, depth: int, search: Search | None = None) -> State | None:
        """The state that is followed, as the search finds it at this depth, or None."""
        if len(found := self._leading(depth, search)) > 1:
            raise NoSeriesError(
                "several solutions coexist there, and no `extremum` or domain chooses among them"
            )
        return next(iter(found), None)

    def runaway(self, name: str, depth: int) -> State | None:
        """The state, stable or not, in which this parameter is nearest to an end of its domain."""
        found = states(self.statement, self.values(depth), Search(persistent=True))
        sizes = {
            state: abs(x)
            for state in found
            for symbol, x in zip(state.phase.system.symbols, state.x, strict=True)
            if symbol.name == name and abs(x) > _NEAR_END
        }
        if (state := max(sizes, key=sizes.__getitem__, default=None)) is not None:
            self._paths[state] = [(depth, list(map(arb, state.x)))]
        return state

    def _leading(self, depth: int, search: Search | None = None) -> list[State]:
        """The states that `_chosen` picks at this depth, each of which begins a path."""
        if not self._leaders.get(depth):
            values = self.values(depth)
            found = states(self.statement, values, search or Search(persistent=True))
            if not (chosen := self._chosen(found, values)):
                return []
            self._leaders[depth] = chosen
            self._paths |= {state: [(depth, list(map(arb, state.x)))] for state in chosen}
        return self._leaders[depth]

    def _chosen(self, found: list[State], values: dict[str, sp.Expr]) -> list[State]:
        """The states to follow among those found: several only if they cannot be ranked."""
        whole = self.statement
        if self._ending is not None:
            stable = [s for s in found if s.stability != UNSTABLE]
            return [s for s in stable if _resembles(s, values, self._ending)][:1]
        if len(leaders := best(found)) < 2 and not (whole.provisional or whole.yields):
            return leaders
        tied = []
        for state, point in ranked(found, values, 6, Origin("")) if found else ():
            if point.status == DOMINANT:
                return [state]
            if point.status != UNRANKED:
                break
            tied.append(([float(point[p.name]) for p in whole.order_parameters], state))
        # Of mirror images, the positive one.
        tied.sort(key=lambda entry: entry[0])
        return list(
            {tuple(f"{abs(v):.5g}" for v in place): state for place, state in tied}.values()
        )

    def solved(
        self, state: State, wanted: Mapping[str, sp.Expr], depth: int, digits: int
    ) -> dict[str, Estimate]:
        """The values of the `wanted` formulas at this depth, by continuation from the state."""
        statement = state.phase.statement
        system, path = state.phase.system, self._paths[state]
        problem = statement.remembered(
            (Approach, *wanted.items()),
            lambda: RootProblem(
                system.graph,
                system.names,
                system.residuals,
                {name: system.lower(expr) for name, expr in wanted.items()},
            ),
        )
        if not system.names:
            known = statement.known(self.values(depth))
            return (
                Refinement(problem, known, [], digits)
                .at_depth(E_FOLDS_PER_DIGIT * abs(depth))
                .root()
                .estimates
            )
        shortening = 1.0
        while True:
            last = min((at for at, _ in path), key=lambda at: abs(at - depth))
            gap = abs(depth - last)
            stride = max((last - self.offset) // 3, 1) if self.is_delicate else gap
            stride = (_FIRST_STRIDES[len(path) - 1] if len(path) < 3 else stride) * shortening
            # Away from the centre a root is easier to find, so the first try goes all the way.
            is_direct = stride >= gap or (depth < last and shortening == 1)
            here = depth if is_direct else last + math.copysign(stride, depth - last)
            with precision(64 + 8 * int(abs(here) + digits)):
                start = _continued(path, here)
            asked = digits if here == depth else min(digits, 12 + int(abs(here)))
            known, e_folds = statement.known(self.values(here)), E_FOLDS_PER_DIGIT * abs(here)
            try:
                root = certified(problem, known, start, asked, e_folds, not self.effort.affords_arb)
            except FalseRootError:
                if here == last or (shortening := shortening / 4) < _LEAST_SHORTENING:
                    raise
                continue
            path[:] = sorted({**dict(path), here: list(map(arb, root.x))}.items())
            if here == depth:
                return root.estimates
            shortening = min(2 * shortening, 1)

    def excess(self, observable: str, terms: Terms, omitted: Fraction) -> float:
        """The decades by which the solution's difference from these terms outgrows s^`omitted`.

        That is measured between two depths. A series holds if it is at most `MOST_EXCESS`.
        """
        advance("checking against the solver")
        terms = {power: c.xreplace(self.setting.sample) for power, c in terms.items()}
        radius = max(_radius(terms), self.offset)
        span = float(omitted - min(terms, default=omitted))
        depth = max(min(_DEEPEST, int(self.budget / max(span, 1))), _SHALLOWEST)
        if self.effort is not CLOSED_FORM or self.centre.point.has(Binding, Implicit):
            depth = min(depth, _DEEPEST_AVERAGED // (1 + self.is_delicate))
        failure = NoSeriesError("no solution was found near that point")
        while depth >= _SHALLOWEST:
            digits = min(math.ceil(depth * span), 2 * self.budget) + _SPARE_DIGITS
            depths = (radius + depth // 2, radius + depth)
            try:
                if not (found := self._first(radius, depths[0])):
                    break
                least = math.inf
                for state in (s for s in found if observable in s.phase.statement.outputs):
                    wanted = {observable: state.phase.statement.outputs[observable]}
                    solved = [self.solved(state, wanted, d, digits)[observable] for d in depths]
                    if (least := _growth(solved, terms, omitted, depths, digits)) <= MOST_EXCESS:
                        break
                return least
            except ReplicaError as error:
                failure = NoSeriesError(f"it cannot be checked ({str(error).partition(':')[0]})")
                depth //= 2
        raise failure

    def _first(self, radius: int, latest: int) -> list[State]:
        """The states from which a check sets out.

        Beside a transition, doubles cannot search deeper than they already have.
        """
        if self._leaders and (self.is_delicate or radius + SEARCH_DEPTH <= max(self._leaders)):
            return self._leaders[max(self._leaders)]
        return self._leading(min(radius + SEARCH_DEPTH, latest))


def _resembles(state: State, values: dict[str, sp.Expr], point: Point) -> bool:
    """Whether a state's order parameters are close to those of a point."""
    with suppress(ReplicaError, KeyError):
        estimates = state.certify(values, 4)
        pairs = [
            (estimates[p.name].value, point[p.name]) for p in state.phase.whole.order_parameters
        ]
        return all(
            abs(float(a) - float(b)) < _LIKE_SHARE * abs(float(b)) + _LIKE_DISTANCE
            for a, b in pairs
        )
    return False


def _continued(path: list[tuple[float, list[arb]]], depth: float) -> list[arb]:
    """The coordinates at this depth, extrapolated from the nearest points of the path.

    Where steps have had to be short, a polynomial through the last few predicts best. Otherwise
    each coordinate either runs linearly in the depth, or comes to rest as a power of s.
    """
    by_distance = sorted(path, key=lambda entry: abs(entry[0] - depth))
    close = [entry for entry in by_distance[:_MOST_CLOSE] if abs(entry[0] - depth) < _CLOSE]
    if len(close) > 3 and close[0][0] != depth:
        weights = richardson_weights([arb(at) - depth for at, _ in close])
        return list(np.array(weights) @ np.array([x for _, x in close]))
    nearest = sorted(by_distance[:3])
    depths, columns = [d for d, _ in nearest], zip(*(x for _, x in nearest), strict=True)

    def law(exponent: Fraction, d: float) -> float:
        return 10.0 ** max(-float(exponent) * (d - depths[0]), -300) if exponent else d

    def ratio(exponent: Fraction, *places: float) -> float:
        a, b, c = (law(exponent, d) for d in places)
        return (c - b) / (b - a or 1)

    def continued(x: tuple[arb, ...]) -> arb:
        if len(x) == 1 or depth in depths:
            return x[depths.index(depth) if depth in depths else 0]
        step = x[-1] - x[-2]
        if len(x) == 2:
            exponent = Fraction(0 if abs(step) > _LEAST_DRIFT * (depths[1] - depths[0]) else 1)
        elif 0 < (seen := float((step / (x[1] - x[0])).mid())) < math.inf:
            exponent = min(EXPONENTS, key=lambda e: abs(math.log(ratio(e, *depths) / seen + TINY)))
        else:
            return x[-1]
        return x[-1] + step * ratio(exponent, *depths[-2:], depth)

    return list(map(continued, columns))


def _radius(terms: Terms) -> int:
    """The depth, in whole decades, below which the terms of a series decrease."""
    try:
        numbers = [c.xreplace({LOG: -sp.Integer(20)}) for c in terms.values()]
        sizes = [log10(_ball(estimate)) for estimate in evaluate(numbers, 2)]
    except ReplicaError:
        raise NoSeriesError("a coefficient has no finite real value") from None
    pairs = [(float(p), size) for p, size in zip(terms, sizes, strict=True) if size > -math.inf]
    decades = ((size - pairs[0][1]) / (power - pairs[0][0]) for power, size in pairs[1:])
    return min(max(math.ceil(max(decades, default=0)), 0), 200)


def _ball(estimate: Estimate) -> arb:
    return from_raw(raw_of(estimate.value))


def _growth(
    solved: list[Estimate], terms: Terms, omitted: Fraction, depths: tuple[int, int], digits: int
) -> float:
    """The decades by which the remainder over s^`omitted` grows; 0 if it is lost in the errors."""
    scaled = []
    for estimate, depth in zip(solved, depths, strict=True):
        s = sp.Rational(1, 10**depth)
        total = sp.Add(*(c.xreplace({LOG: sp.log(s)}) * s ** sp.S(p) for p, c in terms.items()))
        (truncated,) = evaluate([total], digits)
        with precision(4 * digits + 64):
            gap = abs(_ball(estimate) - _ball(truncated))
            noise = sum(from_raw(raw_of(e.error)) for e in (estimate, truncated))
            noise += abs(_ball(estimate)) * arb(10) ** -digits
            scaled.append((log10(gap + noise) + depth * omitted, bool(gap <= 4 * noise)))
    (far, _), (near, hidden) = scaled
    return 0.0 if hidden else float(near - far)
