"""Recognises forms in the graph: products, sums of exponentials, and sums of Gaussian tails.

The quadrature finds an integrand's singularities among the zeros of factors, and its sharp turns
where one term of a sum overtakes another. Each function here looks at one bound variable, and
treats all that does not depend on it as constant.
"""

from collections.abc import Iterable, Iterator
from fractions import Fraction
from itertools import combinations

from replica.numerics.graph.nodes import Graph, Node

# A power above this changes as abruptly as an exponential.
_HIGH_POWER = 20
# Two coefficients within this ratio shift a crossover by too little to matter.
_ALIKE_RATIO = 8


def varying(node: Node, variable: int) -> list[Node]:
    """The arguments of `node` that depend on `variable`."""
    return [arg for arg in node.args if variable in arg.free]


def factors(node: Node, variable: int) -> Iterator[Node]:
    """The factors of a product or a quotient that depend on `variable`, without their powers.

    Those of a denominator are included.
    """
    if node.op in ("mul", "div", "neg", "power", "hold"):
        for arg in varying(node, variable):
            yield from factors(arg, variable)
    elif variable in node.free:
        yield node


def denominators(nodes: Iterable[Node]) -> Iterator[Node]:
    """The divisor of each quotient among `nodes`, and the base of each negative power."""
    return (n.args[-1] for n in nodes if n.op == "div" or (n.op == "power" and n.data < 0))


def is_tail(node: Node) -> bool:
    """Whether `node` is a Gaussian tail H(x) or a Gaussian density φ(x)."""
    return node.op == "call" and node.data in ("phi", "H")


def unsigned(x: Node) -> Node:
    """The node `x` without a leading minus sign."""
    return x.args[0] if x.op == "neg" else x


def tail_edges(total: Node, variable: int) -> list[Node]:
    """The x, without its sign, of each H(x) or φ(x) in a sum of single tails.

    Products of tails have none: their crossovers lie elsewhere than between two edges.
    """

    def edges(node: Node) -> list[Node] | None:
        """The arguments of the tails in `node`, or None if it multiplies two tails."""
        if is_tail(node):
            return [unsigned(node.args[0])]
        if node.op not in ("add", "sub", "neg", "mul", "select"):
            return []
        parts = [edges(arg) for arg in varying(node, variable)]
        if None in parts or (node.op == "mul" and sum(map(bool, parts)) > 1):
            return None
        return [x for part in parts for x in part or ()]

    return edges(total) or []


def log_size(graph: Graph, node: Node) -> Node:
    """The node for ln|`node`|."""
    return graph.call("log", graph.call("abs", node))


def exponent(graph: Graph, node: Node) -> Node | None:
    """The x for which `node` is about exp(x), if it changes as abruptly as that.

    That is so for exp itself, for φ, and for a power above `_HIGH_POWER`.
    """
    if node.op == "power" and abs(node.data) > _HIGH_POWER:
        return graph.mul(graph.number(node.data), log_size(graph, node.args[0]))
    if node.op == "call" and node.data == "phi":
        return graph.mul(graph.number(Fraction(-1, 2)), node.args[0], node.args[0])
    return node.args[0] if node.op == "call" and node.data == "exp" else None


def crossovers(graph: Graph, total: Node, variable: int) -> Iterator[Node]:
    """For each pair of terms c·exp(x) and d·exp(y) in a sum, the node ln|c/d| + x - y.

    One term overtakes the other at its zero.
    """
    # A constant counts, as c·exp(0). Terms that are no exponentials are passed over.
    terms = [_as_exponential(graph, term, variable) for term in _terms(total, variable)]
    for (c, x), (d, y) in combinations(filter(None, terms), 2):
        gap = graph.sub(x, y)
        if variable in gap.free:
            alike = (
                c.op == d.op == "number"
                and 1 / _ALIKE_RATIO <= abs(c.data / d.data) <= _ALIKE_RATIO
            )
            yield gap if alike else graph.add(gap, log_size(graph, graph.div(c, d)))


def _terms(node: Node, variable: int) -> list[Node]:
    """The terms of a sum, without their signs."""
    if node.op in ("add", "sub", "neg") and variable in node.free:
        return [term for arg in node.args for term in _terms(arg, variable)]
    return [node]


def _as_exponential(graph: Graph, node: Node, variable: int) -> tuple[Node, Node] | None:
    """The constant c and the exponent x for which `node` is about c·exp(x), if there are any."""
    if variable not in node.free:
        return node, graph.zero
    if node.op == "mul":
        first, second = (_as_exponential(graph, arg, variable) for arg in node.args)
        return first and second and (graph.mul(first[0], second[0]), graph.add(first[1], second[1]))
    x = exponent(graph, node)
    return None if x is None else (graph.one, x)
