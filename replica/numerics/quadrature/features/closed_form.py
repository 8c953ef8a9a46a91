"""Places the features and kinks of an integrand by formulas, from the arguments of its functions.

A function such as H or tanh changes where its argument is near zero, over a distance that is set by
its nearest singularity in the complex plane. If the argument is linear or quadratic in the
variable, the place and the width follow in closed form. So do those of a *crossover*, where one
term of a sum overtakes another, and the logarithm or reciprocal of the sum turns sharply.

The results are nodes of the graph, so they are derived once and evaluated for any parameters.

A `Feature` lies where offset + slope·t is zero, and its *strip* is the distance to the nearest
singularity, in the same units. Where a feature exists only for some parameters, a switch gives it
the slope 0 for the others, and the grid then ignores it.
"""

from collections.abc import Iterator
from fractions import Fraction
from functools import cache
from itertools import combinations, product
from typing import NamedTuple

import sympy as sp

from replica.numerics.graph.calculus import Derivative, Polynomials, kinks
from replica.numerics.graph.lowering import Lowering
from replica.numerics.graph.nodes import Graph, Node, dependants
from replica.numerics.graph.patterns import crossovers, factors, tail_edges, unsigned, varying
from replica.numerics.quadrature.features.edges import corners, edge_restrictions
from replica.numerics.quadrature.grids import Feature

# How far from the real axis a function of x usually stays analytic: ln H is singular at 2.8i and
# tanh at πi/2. These only choose the first grid; convergence is measured.
_STRIPS = {"H": 2.55, "phi": 2.55, "erf": 1.7, "exp": 2.4, "cosh": 1.5, "sinh": 1.5, "tanh": 1.5}
# The strips assumed for a `Special` function in its transition argument, and for any other.
_SPECIAL_STRIP, _OTHER_STRIP = 2.0, 1.0
# The strip of ln(ε + H(x)) in x₀·(x - x₀), a little short of its zero at πi.
_CONSTANT_PLUS_TAIL_STRIP = 2.8
# A convolution widens a strip s to the root of s² + this many variances.
_WIDENING = 3
# Until ε lies this many e-folds below 1, the grid for H(x) resolves ε + H(x) as well.
_SMALL_CONSTANT = 8
# A term this many e-folds below another is past any digits that are asked for.
_HIDDEN_E_FOLDS = 5000
# 4π as a whole number, in the asymptotic inverse of H.
_ABOUT_FOUR_PI = 13
# The slope of a root's function is compared at 0 and this far out. If it falls by fewer e-folds
# than the second number, the root has no corner.
_FAR_ROOT, _LEAST_FALL = 40, 1


class FeaturesAndKinks(NamedTuple):
    """The features of some integrands and the places of their kinks, as nodes of the graph."""

    features: tuple[Feature[Node], ...]
    kinks: tuple[Node, ...]


def closed_form_features(graph: Graph, bodies: list[Node], variable: int) -> FeaturesAndKinks:
    """The features and kinks of `bodies` in `variable` whose places have formulas.

    Of several features with one argument, that with the narrowest strip is kept.
    """
    if (key := (variable, *bodies)) not in graph.features:
        graph.features[key] = _collected(graph, bodies, variable)
    return graph.features[key]


def _collected(graph: Graph, bodies: list[Node], variable: int) -> FeaturesAndKinks:
    """The work of `closed_form_features`, which keeps its results."""
    if variable not in graph.features:
        graph.features[variable] = cache(_FeatureReader(graph, variable).features)
    features = graph.features[variable]
    found: dict[tuple[Node, Node], Feature[Node]] = {}
    restrictions = edge_restrictions(graph, bodies, variable)
    for node in sorted(dependants([*bodies, *restrictions], variable), key=lambda node: node.order):
        for feature in features(node):
            key = feature.offset, feature.slope
            if key not in found or feature.strip < found[key].strip:
                found[key] = feature
    points = [point for body in bodies for point in kinks(graph, body, variable).values()]
    points += corners(graph, restrictions, variable).points
    return FeaturesAndKinks(tuple(found.values()), tuple(dict.fromkeys(points)))


def convolution_features(graph: Graph, primals: list[Node], variable: int) -> FeaturesAndKinks:
    """The features and kinks of the functions that a convolution tabulates."""
    found = [closed_form_features(graph, [primal], variable) for primal in primals]
    # Offset, slope and strip. A convolution's grid has no use for the `argument`.
    features = {f[:3]: Feature(*f[:3]) for each in found for f in each.features}
    points = (point for each in found for point in each.kinks)
    return FeaturesAndKinks(tuple(features.values()), tuple(dict.fromkeys(points)))


def separations(graph: Graph, integral: Node) -> Iterator[tuple[Node, float]]:
    """The distance between each two features of an inner integrand, and their narrower strip.

    The distance is in units of their joint width. The integral changes quickly where it passes
    zero.
    """
    features = closed_form_features(graph, [integral.args[0]], integral.data.variable).features
    for a, b in combinations(features, 2):
        gap = graph.sub(graph.mul(a.offset, b.slope), graph.mul(b.offset, a.slope))
        squares = graph.add(graph.mul(a.slope, a.slope), graph.mul(b.slope, b.slope))
        yield graph.mul(gap, graph.power(squares, Fraction(-1, 2))), min(a.strip, b.strip)


class _FeatureReader(Polynomials):
    """Reads the features in one variable off single nodes of the graph."""

    def __init__(self, graph: Graph, variable: int) -> None:
        super().__init__(graph, variable)
        self._convolved: dict[tuple[Node, ...], list[Feature[Node]]] = {}

    def features(self, node: Node) -> list[Feature[Node]]:
        """The features that this node's own operation causes, apart from those of its arguments."""
        if node.op in ("add", "sub"):
            return [*self._of_constant_plus_tail(node), *self._of_crossovers(node)]
        if node.op == "div" or node.op == "call" and node.data == "log":
            return self._of_zeros(node.args[-1])
        if node.op == "power" and (node.data < 0 or node.data.denominator > 1):
            return self._of_zeros(node.args[0])
        if node.op == "call" and node.data != "abs":
            return self._of_argument(node.args[0], _STRIPS.get(node.data, _OTHER_STRIP))
        # An inner average smooths this kink into a feature like that of H.
        if node.op == "select" and max(node.args[0].free, default=-1) > self.variable:
            return self._of_argument(node.args[0], _STRIPS["H"])
        if node.op == "integral":
            return [f for gap in separations(self.graph, node) for f in self._of_argument(*gap)]
        if node.op == "smoothed":
            return self._of_convolution(node)
        if node.op == "root":
            return self._of_root(node)
        if node.op == "special":
            kind, indices = node.data
            # A special function names the arguments at whose zeros it turns: none, one or several.
            symbols = [sp.Dummy() for _ in node.args]
            argument = kind(*indices, *symbols).transition_argument()
            lower = Lowering(self.graph, dict(zip(symbols, node.args, strict=True)))
            found = argument if isinstance(argument, sp.Tuple) else filter(None, [argument])
            return [f for x in found for f in self._of_argument(lower(x), _SPECIAL_STRIP)]
        if node.op == "foreign":
            return [f for arg in node.args for f in self._of_argument(arg, _OTHER_STRIP)]
        return []

    def _of_root(self, root: Node) -> list[Feature[Node]]:
        """The features of the zero of an increasing function: where it passes 0, and its corners.

        The function's slope may fall by a large factor on either side of 0, as that of a proximal
        problem does if its loss becomes linear. The zero turns a corner where the fall ends, and
        for a slope that falls as exp(-|h|), that is at the logarithm of the factor.
        """
        graph, depth = self.graph, root.data.variable

        def passing(h: Node, is_present: Node = graph.one) -> list[Feature[Node]]:
            """The feature where the zero passes h, whose distance from it is a Newton step."""
            value, slope = (graph.at(part, depth, h) for part in root.args)
            step = graph.select(is_present, graph.one, graph.zero)
            return self._of_argument(graph.mul(step, graph.div(value, slope)), _OTHER_STRIP)

        found, slope = passing(graph.zero), root.args[1]
        # Only if the slope holds no other variable and no integral, so that its fall is a constant.
        if slope.free == {depth} and not slope.height:
            for side in (1, -1):
                near, far = (graph.at(slope, depth, graph.number(side * h)) for h in (0, _FAR_ROOT))
                fall = graph.call("log", graph.div(near, far))
                corner = graph.mul(graph.number(side), graph.add(fall, graph.one))
                found += passing(corner, graph.sub(fall, graph.number(_LEAST_FALL)))
        return found

    def _of_convolution(self, node: Node) -> list[Feature[Node]]:
        """The features of a convolution: those of its primal, each widened by the Gaussian."""
        graph, (_, centre, deviation, primal) = self.graph, node.args
        if (key := (centre, deviation, primal)) not in self._convolved:
            features, points = convolution_features(graph, [primal], node.data.variable)
            # A kink becomes a feature like that of H, one deviation wide.
            places = [(graph.div(graph.sub(centre, p), deviation), _STRIPS["H"]) for p in points]
            for offset, slope, strip, _ in features:
                spread = graph.mul(graph.number(_WIDENING / Fraction(strip) ** 2), slope, slope)
                square = graph.add(graph.one, graph.mul(spread, deviation, deviation))
                rate = graph.power(square, Fraction(-1, 2))
                places.append((graph.mul(rate, graph.add(offset, graph.mul(slope, centre))), strip))
            found = (f for place in places for f in self._of_argument(*place))
            self._convolved[key] = [feature._replace(argument=None) for feature in found]
        return self._convolved[key]

    def _of_zeros(self, x: Node) -> list[Feature[Node]]:
        """The features where `x`, under a logarithm, a root or a division, comes near to zero.

        They are found for the factors of `x` that are quadratic, or sums of Gaussian tails.
        """
        found = []
        for factor in factors(x, self.variable):
            if self.degree(factor) == 2:
                found += self._of_argument(factor, _OTHER_STRIP, singular=True)
            elif tail_edges(factor, self.variable):
                parts = sorted(dependants([factor], self.variable), key=lambda node: node.order)
                # Between densities alone the verifier finds the crossover, at half the cost.
                if any(part.data == "H" for part in parts):
                    found += [f for part in parts for f in self._of_tail_crossovers(part, factor)]
        return found

    def _of_crossovers(self, total: Node) -> list[Feature[Node]]:
        """The features where one exponential in a sum overtakes another, at a linear rate."""
        gaps = (
            gap for gap in crossovers(self.graph, total, self.variable) if self.degree(gap) == 1
        )
        return [f for gap in gaps for f in self._of_argument(gap, _STRIPS["exp"])]

    def _of_tail_crossovers(self, total: Node, whole: Node) -> list[Feature[Node]]:
        """The feature of H(x) + H(y) between the two edges, where one tail overtakes the other.

        The smaller both tails are there, the narrower it is.

        An edge is the zero of a tail's argument. With x = a + b·t and y = c + d·t, the tails are
        equal where |x| = |y|, which is at t = -shift. Their logarithms -x²/2 and -y²/2 part there
        at the rate |a·d - b·c|. There is no feature if another tail of the `whole` sum is far
        larger there.
        """
        graph, found = self.graph, []
        if total.op != "add" or max(total.free) > self.variable:
            return []
        sides = (dict.fromkeys(tail_edges(part, self.variable)) for part in total.args)
        for x, y in product(*sides):
            both = dict.fromkeys((x, y))
            # Only a linear feature has an `argument`. Its strip is not used.
            edges = [f for z in both for f in self._of_argument(z, 0) if f.argument]
            if len(edges) == 2:
                (a, b, *_), (c, d, *_) = edges
                rate = graph.call("abs", graph.sub(graph.mul(a, d), graph.mul(b, c)))
                offsets = (graph.select(s, o, graph.neg(o)) for o, s, *_ in edges)
                slopes = graph.add(graph.call("abs", b), graph.call("abs", d))
                shift = graph.div(graph.add(*offsets), slopes)
                own = self._square_at(x, graph.neg(shift))
                for z in dict.fromkeys(tail_edges(whole, self.variable)):
                    if z not in both and self.degree(z) == 1:
                        lead = graph.sub(own, self._square_at(z, graph.neg(shift)))
                        hidden = graph.sub(lead, graph.number(2 * _HIDDEN_E_FOLDS))
                        rate = graph.select(hidden, graph.zero, rate)
                found.append(Feature(graph.mul(rate, shift), rate, _STRIPS["exp"]))
        return found

    def _square_at(self, x: Node, place: Node) -> Node:
        """The square of `x` at this value of the variable."""
        value = self.graph.at(x, self.variable, place)
        return self.graph.mul(value, value)

    def _of_constant_plus_tail(self, total: Node) -> list[Feature[Node]]:
        """The feature of ε + H(x) at the x₀ where the tail falls below the constant.

        The sum has a complex zero at the distance π/x₀ from there.
        """
        graph, tail = self.graph, self._only_tail(total)
        if tail is None or max(total.free) > self.variable:
            return []
        x = unsigned(tail.args[0])

        def far_value(side: Node) -> Node:
            """The size of the sum as `side`, which is x or -x, goes to +∞."""

            def vanishing(node: Node) -> Node | None:
                return graph.number(node.args[0] is not side) if node.data == "H" else None

            return graph.call("abs", graph.rewritten(total, self.variable, vanishing))

        fall = graph.call("log", graph.div(far_value(graph.neg(x)), far_value(x)))
        depth = graph.call("abs", fall)
        # ln H(x₀) = -depth, solved to well within the feature's width. As H(x) ≈ φ(x)/x, that is
        # x₀² ≈ 2·depth - ln(4π·depth).
        spread = graph.call("log", graph.mul(graph.number(_ABOUT_FOUR_PI), depth))
        square = graph.sub(graph.add(depth, depth), spread)
        steep = graph.sub(depth, graph.number(_SMALL_CONSTANT))
        rate = graph.select(steep, graph.power(square, Fraction(1, 2)), graph.zero)
        # The sign of `fall` tells on which side the sum is small.
        place = graph.select(fall, rate, graph.neg(rate))
        return [
            Feature(
                graph.mul(rate, graph.sub(f.offset, place)),
                graph.mul(rate, f.slope),
                _CONSTANT_PLUS_TAIL_STRIP,
            )
            for f in self._of_argument(x, 0)
            if f.argument is not None
        ]

    def _only_tail(self, node: Node) -> Node | None:
        """The node H(±x), if `node` is a constant plus multiples of H(x) and H(-x) alone."""
        if node.op == "call" and node.data == "H":
            return node
        parts = varying(node, self.variable)
        if node.op not in ("add", "sub", "neg") and (node.op, len(parts)) != ("mul", 1):
            return None
        first, *others = map(self._only_tail, parts)
        kin = first and (first.args[0], self.graph.neg(first.args[0]))
        return first if kin and all(o and o.args[0] in kin for o in others) else None

    def _of_argument(self, x: Node, strip: float, singular: bool = False) -> list[Feature[Node]]:
        """The feature of a function of `x` that has this `strip`, if `x` is linear or quadratic.

        That of a quadratic lies at its vertex. If the function is `singular` at zero, the width is
        the distance from the vertex to the zeros.
        """
        graph, x = self.graph, unsigned(x)
        degree, inner = self.degree(x), [depth for depth in x.free if depth > self.variable]
        if degree not in (1, 2):
            return []
        # Inner variables are set to 0, the centre of their Gaussian measure.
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
            blur = self._inner_spread(whole, inner)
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

    def _inner_spread(self, x: Node, inner: list[int]) -> Node:
        """The factor by which averaging over the `inner` variables widens a feature in `x`.

        It is √(1 + Σ slope²/4), with the slope of `x` in each of them: widths add in quadrature.
        """
        graph, squares = self.graph, []
        for depth in inner:
            slope = Derivative(graph, {graph.variable(depth): graph.one})(x)
            for other in (*inner, self.variable):
                slope = graph.at(slope, other, graph.zero)
            squares.append(graph.mul(graph.number(Fraction(1, 4)), slope, slope))
        return graph.power(graph.add(graph.one, *squares), Fraction(1, 2))
