"""Holds a series against the solver: what it leaves must fall at the order that it states.

Expanding term by term misses a layer, as in ⟨ln(t² + a)⟩, and follows a root out of its domain.
"""

import math
from collections.abc import Mapping
from fractions import Fraction

import sympy as sp
from flint import arb

from replica.errors import ReplicaError
from replica.numerics.arithmetic.balls import from_raw, log10, precision
from replica.numerics.solvers.estimates import Estimate
from replica.numerics.solvers.evaluate import evaluate
from replica.numerics.solvers.problem import RootProblem
from replica.numerics.solvers.refinement import Refinement
from replica.phases.formulas import substituted
from replica.phases.search.census import Search
from replica.phases.search.roots import root_from
from replica.phases.solutions import states
from replica.phases.states import State, best
from replica.runtime.internals import raw_of
from replica.runtime.progress import advance
from replica.series.expander import LOG, NoSeriesError
from replica.symbolic.binding import Binding
from replica.symbolic.functions import Special
from replica.symbolic.statement import Statement
from replica.symbolic.switch import Switch

Terms = Mapping[Fraction, sp.Expr]
"""The coefficient of each power of the small quantity s."""

# Depths are decades of s below the radius that the coefficients suggest.
_SEARCH_DEPTH, _DEEPEST, _SHALLOWEST = 4, 32, 2
_DIGITS, _AVERAGED_DIGITS, _CUSPED_DIGITS, _COSTLY_DIGITS, _SPARE_DIGITS = 600, 60, 12, 4, 6
# Logarithms in the first omitted term may make it grow by this many decades.
_SLACK = 1.2


def is_costly(statement: Statement) -> bool:
    """Whether the solver gives few digits, and takes long over them."""
    exprs = sp.Tuple(*statement.outputs.values(), *statement.given_equations)
    return exprs.has(Special) or any(part.body.has(Binding) for part in exprs.atoms(Binding))


def _affordable_digits(statement: Statement) -> int:
    parts = sp.Tuple(*statement.outputs.values()).atoms(Binding)
    if is_costly(statement):
        return _COSTLY_DIGITS
    if not parts:
        return _DIGITS
    # Every digit takes more panels at a cusp, and more nodes in each.
    powers = (p for part in parts for p in part.body.atoms(sp.Pow) if p.base.has(part.variable))
    cusped = any(not power.exp.is_integer and power.base.has(sp.Abs, Switch) for power in powers)
    return _CUSPED_DIGITS if cusped else _AVERAGED_DIGITS


class Approach:
    """A statement as `variable` = s^`exponent` nears the centre, with the rest at `sample`."""

    def __init__(
        self,
        statement: Statement,
        sample: Mapping[sp.Symbol, sp.Expr],
        variable: sp.Symbol,
        exponent: int,
    ) -> None:
        counts = {s: value for s, value in sample.items() if s not in statement.controls}
        self._statement = statement.substituted(counts) if counts else statement
        self._sample, self._variable, self._exponent = dict(sample), variable, exponent

    def hold(self, observable: str, terms: Terms, omitted: Fraction) -> None:
        """Raises unless the remainder of these terms is of the order s^`omitted`."""
        advance("checking against the solver")
        terms = {power: c.xreplace(self._sample) for power, c in terms.items()}
        radius, span = _radius(terms), float(omitted - min(terms, default=omitted))
        budget = _affordable_digits(self._statement)
        depth = max(min(_DEEPEST, int(budget / max(span, 1))), _SHALLOWEST)
        failure = "no solution was found near that point"
        while depth >= _SHALLOWEST:
            digits = min(math.ceil(depth * span), 2 * budget) + _SPARE_DIGITS
            depths = (radius + depth // 2, radius + depth)
            try:
                solved = self._solved(observable, radius, depths, digits)
                if any(_falls(pair, terms, omitted, depths, digits) for pair in solved):
                    return
            except ReplicaError as error:
                failure = f"it cannot be checked ({str(error).partition(':')[0]})"
                depth //= 2
                continue
            if solved:
                failure = "the solver differs from it by more than its first omitted term"
            break
        raise NoSeriesError(failure)

    def _values(self, depth: int) -> dict[str, sp.Expr]:
        values = {symbol.name: value for symbol, value in self._sample.items()}
        return {**values, self._variable.name: sp.Integer(10) ** (-depth * self._exponent)}

    def _solved(
        self, observable: str, radius: int, depths: tuple[int, int], digits: int
    ) -> list[list[Estimate]]:
        """The observable at both depths, for each state that may be the dominant one."""
        first = min(radius + _SEARCH_DEPTH, depths[0])
        leaders = best(states(self._statement, self._values(first), Search(persistent=True)))
        reporting = (s for s in leaders if observable in s.phase.statement.outputs)
        return [self._followed(state, observable, first, depths, digits) for state in reporting]

    def _followed(
        self, state: State, observable: str, first: int, depths: tuple[int, int], digits: int
    ) -> list[Estimate]:
        statement = state.phase.statement
        if not statement.domains:
            points = ({self._variable: self._values(d)[self._variable.name]} for d in depths)
            rules = (self._sample | point for point in points)
            expr = statement.outputs[observable]
            return [evaluate([substituted(expr, rule)], digits)[0] for rule in rules]
        system = state.phase.system
        wanted = {observable: system.outputs[observable]}
        problem = RootProblem(system.graph, system.names, system.residuals, wanted)
        nearer = root_from(system, statement.known(self._values(first - 1)), state.x)
        path = [(first - 1, nearer[0] if len(nearer) else state.x), (first, state.x)]
        found = []
        for depth in depths:
            # Coordinates run straight in the depth, or come to rest.
            (far, before), (near, last) = path[-2:]
            slope = (last - before) / (near - far or 1)
            start = last + slope * (abs(slope) > 0.2) * (depth - near)
            known = statement.known(self._values(depth))
            root = Refinement(problem, known, start, digits).at_depth(2.31 * depth).root()
            path.append((depth, root.floats))
            found.append(root.estimates[observable])
        return found


def _radius(terms: Terms) -> int:
    """How many decades below 1 the terms begin to fall."""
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


def _falls(
    solved: list[Estimate], terms: Terms, omitted: Fraction, depths: tuple[int, int], digits: int
) -> bool:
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
    return hidden or near <= far + _SLACK
