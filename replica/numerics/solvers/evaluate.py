"""The value of closed expressions, to the digits asked for.

An expression is a root problem without unknowns, so `certify` measures its error. Numbers that are
only defined implicitly are replaced by ever closer rationals, until two results agree.

Such an *implicit number* is a `symbolic.binding.Implicit`, and the rational is its *stand-in*.
"""

from collections.abc import Mapping, Sequence

import sympy as sp
from flint import arb, fmpq

from replica.errors import PrecisionError
from replica.numerics.arithmetic.balls import from_raw, precision
from replica.numerics.graph.lowering import Lowering
from replica.numerics.graph.nodes import Graph
from replica.numerics.solvers.acceptance import accepted
from replica.numerics.solvers.certify import certified
from replica.numerics.solvers.estimates import Estimate
from replica.numerics.solvers.problem import RootProblem
from replica.runtime.internals import raw_of
from replica.symbolic.binding import Binding, Implicit

# The extra digits of the rationals that stand for implicit numbers, in successive rounds.
_GUARDS = (3, 6, 16, 40)
# A value that falls by this factor from one round to the next is taken for zero.
_VANISHING_RATIO = 1000


def evaluate(
    exprs: Sequence[sp.Expr], digits: int, names: Sequence[str] | None = None
) -> list[Estimate]:
    """One estimate for each expression, which may hold averages and integrals but no symbol.

    Errors call the expressions by their `names`.
    """
    if names is None:
        names = ["The value"] if len(exprs) == 1 else [f"Value {k + 1}" for k in range(len(exprs))]
    if sp.Tuple(*exprs).has(Implicit):
        return _closing_in(exprs, digits, names)
    if all(sp.S(expr).is_Rational for expr in exprs):
        with precision(4 * digits + 64):
            # Rationals need no graph. Four bits to a digit, and a word more, leave their rounding
            # unseen.
            balls = [arb(fmpq(int(expr.p), int(expr.q))) for expr in map(sp.S, exprs)]
            return [Estimate.of(ball.mid(), ball.rad(), digits) for ball in balls]
    problem = valuation(dict(zip(names, exprs, strict=True)))
    return list(certified(problem, {}, [], digits).estimates.values())


def approximately(expr: sp.Expr, digits: int) -> sp.Rational:
    """The value of an expression, with no account of the errors of its implicit numbers."""
    return sp.Rational(str(evaluate([explicitly(expr, digits + 2)], digits)[0].value))


def explicitly(expr: sp.Expr, digits: int) -> sp.Expr:
    """The expression with each implicit number replaced by an approximation to `digits`."""
    # An implicit number may hold others, which are then free of symbols in the next round.
    while parts := [part for part in expr.atoms(Implicit) if not part.free_symbols]:
        # An integral first: it is quicker to expand with names in it than with long numbers.
        parts = [part for part in parts if isinstance(part, Binding)] or parts
        expr = expr.xreplace({part: part.approximated(digits) for part in parts})
    return expr


def _closing_in(exprs: Sequence[sp.Expr], digits: int, names: Sequence[str]) -> list[Estimate]:
    """The estimates of expressions with implicit numbers, from ever closer stand-ins for those."""
    before: list[Estimate] = []
    for guard in _GUARDS:
        now = evaluate([explicitly(expr, digits + guard) for expr in exprs], digits + 2, names)
        with precision(4 * digits + 64):
            # The first round has nothing to compare with. Only from the third may a value count as
            # 0.
            pairs = zip(now, before, strict=False)
            found = [_settled(new, old, digits, guard > _GUARDS[1]) for new, old in pairs]
        if found and all(found):
            return [estimate for estimate in found if estimate]
        before = now
    raise PrecisionError(
        f"{names[found.index(None)]} does not settle to {digits} digits, as where terms cancel "
        "almost entirely: give the controls less extreme values."
    )


def _settled(new: Estimate, old: Estimate, digits: int, may_vanish: bool) -> Estimate | None:
    """The estimate that two successive rounds give, or None if they do not yet agree.

    Its error is their difference. If `may_vanish`, a value that keeps falling may be given as 0.
    """
    value, error, before = (from_raw(raw_of(number)) for number in (*new, old.value))
    # What is zero shrinks with the errors of the stand-ins.
    vanishes = may_vanish and _VANISHING_RATIO * abs(value) <= abs(before)
    zero_bound = abs(before) + error if vanishes else None
    return accepted(value, abs(value - before) + error, digits, zero_bound)


def valuation(exprs: Mapping[str, sp.Expr], positive: Sequence[sp.Symbol] = ()) -> RootProblem:
    """A problem without unknowns, whose inputs are the `positive` symbols, by their names."""
    graph = Graph()
    inputs = {symbol: graph.input(symbol.name) for symbol in positive}
    lower = Lowering(graph, inputs, positive=frozenset(positive))
    return RootProblem(graph, [], [], {name: lower(expr) for name, expr in exprs.items()})
