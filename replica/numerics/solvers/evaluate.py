"""The value of closed expressions, to the digits asked for."""

from collections.abc import Mapping, Sequence

import sympy as sp

from replica.numerics.graph.lowering import Lowering
from replica.numerics.graph.nodes import Graph
from replica.numerics.solvers.certify import certified
from replica.numerics.solvers.estimates import Estimate
from replica.numerics.solvers.problem import RootProblem


def evaluate(
    exprs: Sequence[sp.Expr], digits: int, names: Sequence[str] | None = None
) -> list[Estimate]:
    """One estimate for each expression, which may hold averages and integrals but no symbol.

    Errors call the expressions by their `names`.
    """
    if names is None:
        names = ["The value"] if len(exprs) == 1 else [f"Value {k + 1}" for k in range(len(exprs))]
    problem = valuation(dict(zip(names, exprs, strict=True)))
    return list(certified(problem, {}, [], digits).estimates.values())


def valuation(exprs: Mapping[str, sp.Expr], positive: Sequence[sp.Symbol] = ()) -> RootProblem:
    """A problem without unknowns, whose inputs are the `positive` symbols, by their names."""
    graph = Graph()
    inputs = {symbol: graph.input(symbol.name) for symbol in positive}
    lower = Lowering(graph, inputs, positive=frozenset(positive))
    return RootProblem(graph, [], [], {name: lower(expr) for name, expr in exprs.items()})
