"""Finds the features that an inner integral inherits from its ends and its kinks.

By Leibniz's rule, the derivative of an inner integral in an outer variable holds the integrand's
values on each *edge*: a finite end, or either side of a kink. So the integral changes quickly
wherever the restriction of its integrand to an edge does. A switch in such a restriction marks a
*corner*, where two edges meet, and there the inner integral has a kink of its own.

For example, the integral of f(s, t) over s from 0 to t has the restrictions f(0, t) and f(t, t). A
switch is the graph's node "select", with a test and two arms. An edge here has nothing to do with
the edge of a domain, at which a branch of solutions ends.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from replica.numerics.graph.calculus import ARMS, Polynomials, kinks, on_arm
from replica.numerics.graph.nodes import Graph, Node, dependants
from replica.numerics.graph.patterns import factors


class Corners(NamedTuple):
    """Where the edges of inner integrals meet, as values of an outer variable."""

    points: list[Node]
    """The places that have formulas."""
    curved: list[Node]
    """The factors of tests that are not linear, whose zeros must be scanned for."""


def inner_integrals(bodies: Sequence[Node], variable: int) -> list[Node]:
    """The integrals within `bodies` that depend on `variable`, in the order of the graph."""
    found = (node for node in dependants(bodies, variable) if node.op == "integral")
    return sorted(found, key=lambda node: node.order)


def edge_restrictions(graph: Graph, bodies: Sequence[Node], variable: int) -> list[Node]:
    """The integrands of the inner integrals on their edges, as far as they hold `variable`."""
    found = (
        restriction
        for node in inner_integrals(bodies, variable)
        for restriction in _restrictions_of(graph, node)
    )
    return [restriction for restriction in dict.fromkeys(found) if variable in restriction.free]


def _restrictions_of(graph: Graph, integral: Node) -> Iterator[Node]:
    """The integrand of one integral at each of its ends and corners, and beside each kink."""
    (body, *ends), s = integral.args, integral.data.variable
    # The corners of still deeper integrals are kinks of this integrand. Curved ones are left out,
    # since they have no formula to substitute.
    deeper = corners(graph, edge_restrictions(graph, [body], s), s).points
    sides = [(body, edge) for edge in (*ends, *deeper)]
    for test, point in kinks(graph, body, s).items():
        sides += [(on_arm(graph, body, s, test, arm), point) for arm in ARMS]
    # A "hold" is the identity, but stops the graph from folding constants. Without it s·g(t) would
    # become 0 on the edge s = 0, and the features of g would be lost.
    return (graph.at(side, s, graph.node("hold", edge)) for side, edge in sides)


def corners(graph: Graph, restrictions: Sequence[Node], variable: int) -> Corners:
    """The values of `variable` at which the switches in these restrictions change arms.

    A test changes its sign where one of its factors does.
    """
    polynomials, points, curved = Polynomials(graph, variable), [], []
    switches = (node for node in dependants(restrictions, variable) if node.op == "select")
    for test in sorted({node.args[0] for node in switches}, key=lambda node: node.order):
        # A test without `variable` does not change. One that holds a deeper variable is a kink of
        # the integral over that, and has no single place in this one.
        if max(test.free, default=-1) != variable:
            continue
        for factor in factors(test, variable):
            if polynomials.degree(factor) != 1:
                curved.append(factor)
            elif (slope := polynomials.slope(factor)) is not graph.zero:
                # At some parameters the slope is 0: the edges are parallel, and never meet. The
                # point is then put at 0, where a needless break does no harm.
                moving = graph.call("abs", slope)
                points.append(graph.select(moving, polynomials.zero(factor), graph.zero))
    return Corners(points, curved)
