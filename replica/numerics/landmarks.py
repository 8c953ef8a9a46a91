"""Where an integrand changes quickly, read from the arguments of its functions.

A quadrature rule that is not told misses a narrow peak, and reports a tiny error.
"""

from fractions import Fraction
from typing import NamedTuple

import sympy as sp

from replica.numerics.calculus import Derivative, kinks
from replica.numerics.graph import BINDING, Graph, Node, dependants
from replica.numerics.lowering import Lowering

# How far from the real axis a function of x usually stays smooth: ln H is singular at 2.8i and
# tanh at πi/2. These only choose the first grid; convergence is measured.
_STRIPS = {"H": 2.4, "phi": 2.4, "erf": 1.7, "exp": 2.4, "cosh": 1.5, "sinh": 1.5, "tanh": 1.5}
_OTHER_STRIP = 1.0


class Feature(NamedTuple):
    """A change over the distance strip/|slope| about the point where offset + slope·t is zero."""

    offset: Node
    slope: Node
    strip: float
    argument: Node | None = None
    """The node whose value is offset + slope·t, if there is one."""


class Landmarks(NamedTuple):
    features: tuple[Feature, ...]
    kinks: tuple[Node, ...]
    centred: bool
    """Whether there is no kink, and every feature lies at zero."""


def landmarks(graph: Graph, bodies: list[Node], variable: int) -> Landmarks:
    finder = _Finder(graph, variable)
    found: dict[tuple[Node, Node], Feature] = {}
    for node in sorted(dependants(bodies, variable), key=lambda node: node.order):
        for feature in finder.features(node):
            key = feature.offset, feature.slope
            if key not in found or feature.strip < found[key].strip:
                found[key] = feature
    points = {point: None for body in bodies for point in kinks(graph, body, variable).values()}
    centred = not points and all(offset is graph.zero for offset, _ in found)
    return Landmarks(tuple(found.values()), tuple(points), centred)


class _Finder:
    def __init__(self, graph: Graph, variable: int) -> None:
        self.graph, self.variable = graph, variable
        self.slope = Derivative(graph, {graph.variable(variable): graph.one})
        self._degrees: dict[Node, int | None] = {}

    def features(self, node: Node) -> list[Feature]:
        if node.op == "call" and node.data != "abs":
            strip = _STRIPS.get(node.data, _OTHER_STRIP)
            return self._of_argument(node.args[0], strip, singular=node.data == "log")
        if node.op == "power" and (node.data < 0 or node.data.denominator > 1):
            return self._of_argument(node.args[0], _OTHER_STRIP, singular=True)
        if node.op == "div":
            return self._of_argument(node.args[1], _OTHER_STRIP, singular=True)
        if node.op == "select" and max(node.args[0].free, default=-1) > self.variable:
            return self._of_argument(node.args[0], _STRIPS["H"])
        if node.op == "root":
            body, stiffness = (
                self.graph.at(a, node.data.variable, self.graph.zero) for a in node.args
            )
            return self._of_argument(self.graph.div(body, stiffness), _OTHER_STRIP)
        if node.op == "special":
            kind, indices = node.data
            symbols = [sp.Dummy() for _ in node.args]
            argument = kind(*indices, *symbols).transition_argument()
            lower = Lowering(self.graph, dict(zip(symbols, node.args, strict=True)))
            return [] if argument is None else self._of_argument(lower(argument), 2.0)
        if node.op == "foreign":
            return [f for arg in node.args for f in self._of_argument(arg, _OTHER_STRIP)]
        return []

    def _of_argument(self, x: Node, strip: float, singular: bool = False) -> list[Feature]:
        graph = self.graph
        x = x.args[0] if x.op == "neg" else x
        degree, inner = self._degree(x), [depth for depth in x.free if depth > self.variable]
        if degree not in (1, 2) or (singular and degree == 1):
            return []
        whole = x
        for depth in inner:
            x = graph.at(x, depth, graph.zero)
        value, slope = (graph.at(n, self.variable, graph.zero) for n in (x, self.slope(x)))
        if degree == 1:
            if slope is graph.zero:
                return []
            if not inner:
                return [Feature(value, slope, strip, x)]
            # An inner average smooths the feature by the spread of its own variable.
            blur = self._blur(whole, inner)
            return [Feature(graph.div(value, blur), graph.div(slope, blur), strip)]
        curvature = self.slope(self.slope(x))
        if curvature is graph.zero:
            return []
        vertex = graph.div(slope, curvature)
        if singular:
            # The distance of the zeros from the vertex.
            squared = graph.sub(
                graph.div(graph.add(value, value), curvature), graph.mul(vertex, vertex)
            )
            rate = graph.power(graph.call("abs", squared), Fraction(-1, 2))
        else:
            rate = graph.power(graph.call("abs", curvature), Fraction(1, 2))
        return [Feature(graph.mul(vertex, rate), rate, strip)]

    def _blur(self, x: Node, inner: list[int]) -> Node:
        graph, squares = self.graph, []
        for depth in inner:
            slope = Derivative(graph, {graph.variable(depth): graph.one})(x)
            for other in (*inner, self.variable):
                slope = graph.at(slope, other, graph.zero)
            squares.append(graph.mul(graph.number(Fraction(1, 4)), slope, slope))
        return graph.power(graph.add(graph.one, *squares), Fraction(1, 2))

    def _degree(self, node: Node) -> int | None:
        """The degree of `node` as a polynomial in the variable, if it is one."""
        if self.variable not in node.free:
            return 0
        if node not in self._degrees:
            self._degrees[node] = self._new_degree(node)
        return self._degrees[node]

    def _new_degree(self, node: Node) -> int | None:
        if node.op == "variable":
            return 1
        if node.op in BINDING:
            return None
        degrees = [d for d in map(self._degree, node.args) if d is not None]
        if len(degrees) < len(node.args):
            return None
        if node.op in ("add", "sub", "neg", "hold"):
            return max(degrees)
        if node.op == "mul" or (node.op == "div" and not degrees[1]):
            return sum(degrees)
        if node.op == "power" and node.data > 0 and node.data.denominator == 1:
            return degrees[0] * int(node.data)
        return None
