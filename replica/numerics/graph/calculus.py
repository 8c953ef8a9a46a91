"""Derivatives of a graph, as more nodes of the same graph.

This is the forward mode of algorithmic differentiation (Griewank and Walther 2008). An integral is
differentiated by Leibniz's rule, with a term for each end and each step that moves, and a root by
the implicit function theorem. A convolution's derivatives in its centre and its deviation are
convolutions with Hermite polynomials as weights.

A switch is a node "select", whose arguments are a test and two *arms*. The module also reads the
places of kinks and the degrees of polynomials, since both follow from derivatives.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from fractions import Fraction

import sympy as sp

from replica.errors import UnsupportedError
from replica.numerics.arithmetic.functions import PRIMITIVES
from replica.numerics.graph.lowering import Lowering
from replica.numerics.graph.nodes import BINDING, Binder, Graph, Node, dependants
from replica.symbolic.smoothed import hermite

ABOVE, BELOW = ARMS = 1, 2
"""The places among a switch's arguments of its arms: for a positive test, and for any other."""


def partials(graph: Graph, node: Node) -> Iterator[tuple[Node, Node]]:
    """Each argument of a smooth operation, with the derivative in it."""
    one, args = graph.one, node.args
    if node.op in ("add", "sub", "hold"):
        yield from zip(args, (one, graph.neg(one) if node.op == "sub" else one), strict=False)
    elif node.op == "neg":
        yield args[0], graph.neg(one)
    elif node.op == "mul":
        yield from zip(args, reversed(args), strict=True)
    elif node.op == "div":
        yield args[0], graph.power(args[1], Fraction(-1))
        yield args[1], graph.neg(graph.div(node, args[1]))
    elif node.op == "power":
        yield args[0], graph.mul(graph.number(node.data), graph.power(args[0], node.data - 1))
    elif node.op == "call" and node.data in ("floor", "ceiling"):
        yield args[0], graph.zero
    elif node.op == "call" and node.data == "abs":
        yield args[0], graph.select(args[0], one, graph.neg(one))
    elif args:
        yield from _partials_by_sympy(graph, node)


# Stand-ins for a function's arguments, while SymPy differentiates it.
_SYMBOLS = sp.symbols("x:8", cls=sp.Dummy)


def _partials_by_sympy(graph: Graph, node: Node) -> Iterator[tuple[Node, Node]]:
    """Each argument of a function, with the derivative in it that SymPy's `fdiff` gives."""
    kind, indices = (PRIMITIVES[node.data], ()) if node.op == "call" else node.data
    symbols = _SYMBOLS[: len(node.args)]
    call = kind(*indices, *symbols)
    lower = Lowering(graph, dict(zip(symbols, node.args, strict=True)))
    for position, arg in enumerate(node.args, start=len(indices) + 1):
        # The rounding of a number counts too, but an order such as polygamma's has no slope.
        if arg.op == "number" and (node.op != "call" or arg.data.denominator == 1):
            continue
        try:
            # 1 - tanh² would cancel.
            slope = sp.cosh(symbols[0]) ** -2 if kind is sp.tanh else call.fdiff(position)
        except sp.core.function.ArgumentIndexError:
            slope = sp.Derivative(call, symbols[0])
        if slope.has(sp.Derivative):
            raise UnsupportedError(f"SymPy knows no derivative of {kind}: give it an fdiff.")
        yield arg, lower(slope)


def kinks(graph: Graph, body: Node, variable: int) -> dict[Node, Node]:
    """The tests of the form t - c among the switches in `body`, each with its break point c.

    `Lowering` has put every test that it could solve in that form, with the slope exactly 1. A test
    that holds a deeper variable is a kink of the integral over that, and is left out.
    """
    tests = {n.args[0] for n in dependants([body], variable) if n.op == "select"}
    if not tests:
        return {}
    slope = Derivative(graph, {graph.variable(variable): graph.one})
    return {
        test: graph.neg(graph.at(test, variable, graph.zero))
        for test in sorted(tests, key=lambda node: node.order)
        if max(test.free, default=-1) == variable and slope(test) is graph.one
    }


def curved_tests(graph: Graph, body: Node, variable: int) -> list[Node]:
    """The switches in `body` that change arms at values of `variable` which have no formula."""
    return [
        n for n in dependants([body], variable) if n.op == "select" and n.args[0] in graph.curved
    ]


class Derivative:
    """A directional derivative: gives the rate of change of any node, from the `rates` of some."""

    def __init__(self, graph: Graph, rates: Mapping[Node, Node]) -> None:
        self.graph, self.rates = graph, dict(rates)
        self._variables = frozenset(n.data for n in rates if n.op == "variable")

    def __call__(self, node: Node) -> Node:
        if node not in self.rates:
            # A leaf without a given rate is constant. So is, in a derivative in bound variables,
            # whatever holds none of them.
            constant = not node.args or (self._variables and not self._variables & node.free)
            self.rates[node] = self.graph.zero if constant else self._rate(node)
        return self.rates[node]

    def _rate(self, node: Node) -> Node:
        """The derivative of one node, by the chain rule."""
        graph = self.graph
        if node.op == "select":
            return graph.select(node.args[0], self(node.args[1]), self(node.args[2]))
        if node.op == "integral":
            return self._of_integral(node)
        if node.op == "sum":
            return graph.sum(self(node.args[0]), node.data._replace(controlled=False))
        if node.op == "smoothed":
            return self._of_convolution(node)
        if node.op == "root":
            # The implicit function theorem: -(∂body)/slope, with the variable at the root itself.
            body, slope = node.args
            return graph.neg(graph.at(graph.div(self(body), slope), node.data.variable, node))
        if all(self(arg) is graph.zero for arg in node.args):
            return graph.zero
        return graph.add(*(_chained(graph, p, self(arg)) for arg, p in partials(graph, node)))

    def _of_integral(self, node: Node) -> Node:
        """The derivative of an integral, by Leibniz's rule."""
        graph, (body, *ends), binder = self.graph, node.args, node.data
        t = binder.variable
        # A derivative has its integrand's features, so it shares that grid and does not control it.
        terms = [graph.integral(self(body), ends, binder._replace(controlled=False))]
        signs = [sign for sign, finite in zip((-1, 1), binder.ends, strict=True) if finite]
        # Finite ends occur only without the Gaussian measure, so these terms need no density.
        for sign, end in zip(signs, ends, strict=True):
            terms.append(graph.mul(graph.number(sign), self(end), graph.at(body, t, end)))
        # A moving kink adds no term, but a moving step does, and that needs a formula for its
        # place.
        for switch in curved_tests(graph, body, t):
            if switch not in graph.continuous and self(switch.args[0]) is not graph.zero:
                raise UnsupportedError(
                    "A step in an integrand moves with the unknowns, and its place cannot be "
                    "solved for: write its condition in linear or quadratic factors."
                )
        for point, jump in self._jumps(body, t):
            if ends:
                jump = _between(graph, binder.ends, ends, point, jump)
            terms.append(graph.mul(jump, graph.call("phi", point)) if binder.gaussian else jump)
        return graph.add(*terms)

    def _jumps(self, body: Node, t: int) -> Iterator[tuple[Node, Node]]:
        """The place of each kink that moves, and its term in the derivative of an integral.

        As a step moves up by dc, the lower arm replaces the upper one on a length dc.
        """
        graph = self.graph
        for test, point in kinks(graph, body, t).items():
            if self(point) is not graph.zero:
                above, below = (graph.at(on_arm(graph, body, t, test, k), t, point) for k in ARMS)
                yield point, graph.mul(graph.sub(below, above), self(point))

    def _of_convolution(self, node: Node) -> Node:
        """The derivative of a convolution, through its centre, deviation, body and moving steps."""
        graph, (body, centre, deviation, primal), binder = self.graph, node.args, node.data
        terms = [graph.mul(slope, self(arg)) for arg, slope in _moved(graph, node, self)]
        if (rate := self(body)) is not graph.zero:
            terms.append(graph.smoothed(rate, centre, deviation, primal, binder))
        for point, jump in self._jumps(body, binder.variable):
            z = graph.div(graph.sub(point, centre), deviation)
            weight = graph.mul(_weight(graph, z, deviation, binder.order), graph.call("phi", z))
            terms.append(graph.mul(jump, graph.div(weight, deviation)))
        return graph.add(*terms)


def _moved(graph: Graph, node: Node, rate: Callable[[Node], Node]) -> Iterator[tuple[Node, Node]]:
    """A convolution's centre and deviation, if they have a rate, with its derivative in each.

    By the heat equation, that in the deviation is the deviation times the second in the centre.
    """
    for arg, step, factor in ((node.args[1], 1, graph.one), (node.args[2], 2, node.args[2])):
        if rate(arg) is not graph.zero:
            higher = node.data._replace(order=node.data.order + step)
            yield arg, graph.mul(factor, graph.node(node.op, *node.args, data=higher))


def convolution_partials(graph: Graph, node: Node) -> Iterator[tuple[Node, Node]]:
    """A convolution's centre and deviation, each with the derivative in it."""
    return _moved(graph, node, lambda arg: graph.one)


def _weight(graph: Graph, z: Node, deviation: Node, order: int) -> Node:
    """The Hermite polynomial by which a derivative in the centre multiplies the Gaussian."""
    # A negative order stands for the sizes of the terms: see `Binder.order`.
    n = max(order, -1 - order)
    powers = (
        graph.mul(graph.number(c), graph.power(z, Fraction(k))) for k, c in enumerate(hermite(n))
    )
    weight = graph.mul(graph.add(*powers), graph.power(deviation, Fraction(-n)))
    return weight if order >= -1 else graph.call("abs", weight)


def as_average(
    graph: Graph, node: Node, centre: Node, deviation: Node, imports: Mapping[Node, Node]
) -> Node:
    """A convolution as an ordinary Gaussian average, about this `centre` with this `deviation`.

    `imports` maps the nodes that the convolution takes from outside to those that replace them.

    The variable h of the convolution becomes centre + deviation·z, with z a standard Gaussian.
    """
    (body, _, _, primal), t = node.args, node.data.variable
    z, done = graph.variable(t), dict(imports)
    done[z] = graph.add(centre, graph.mul(deviation, z))
    tests: dict[Node, Node] = {}

    def put(part: Node) -> Node:
        if part not in done:
            args = list(map(put, part.args))
            # A kink's test keeps the form z - c, and may be the variable that an arm holds too.
            args[:1] = [tests.get(part.args[0], args[0])] if part.op == "select" else args[:1]
            done[part] = graph.rebuilt(part, args) if args else part
        return done[part]

    for test, point in kinks(graph, body, t).items():
        tests[test] = graph.sub(z, graph.div(graph.sub(put(point), centre), deviation))
    integrand = graph.mul(_weight(graph, z, deviation, node.data.order), put(body))
    return graph.integral(
        integrand, [], Binder(t, controlled=body is primal and not node.data.order)
    )


def _between(
    graph: Graph, finite: tuple[bool, bool], ends: list[Node], point: Node, value: Node
) -> Node:
    """The node that is `value` if `point` lies between the ends, and else 0.

    It is -`value` if the ends descend.
    """

    def past(end: Node, above: Node, below: Node) -> Node:
        return graph.select(graph.sub(point, end), above, below)

    zero, lower, upper = graph.zero, ends[0], ends[-1]
    if all(finite):
        return past(lower, past(upper, zero, value), past(upper, graph.neg(value), zero))
    return past(lower, value, zero) if finite[0] else past(upper, zero, value)


def _chained(graph: Graph, partial: Node, rate: Node) -> Node:
    """The product partial·rate, with scalar factors in front, for an integral to take out."""
    scalars: list[Node] = []
    arrays: list[Node] = []
    for factor in (partial, rate):
        if factor.op == "neg":
            scalars.append(graph.number(-1))
            factor = factor.args[0]
        if factor.op == "mul" and factor.free and not factor.args[0].free:
            scalars.append(factor.args[0])
            factor = factor.args[1]
        (arrays if factor.free else scalars).append(factor)
    return graph.mul(graph.mul(*scalars), graph.mul(*arrays))


def on_arm(graph: Graph, body: Node, variable: int, test: Node, arm: int) -> Node:
    """`body` as it is where `test` is positive (`ABOVE`), or where it is not (`BELOW`)."""

    def chosen(node: Node) -> Node | None:
        if node.op == "power" and node.data.denominator > 1 and not node.args[0].nonnegative:
            # At the kink itself, rounding may push the base of a root below zero.
            return graph.power(graph.call("abs", node.args[0]), node.data)
        return node.args[arm] if node.op == "select" and node.args[0] is test else None

    return graph.rewritten(body, variable, chosen)


class Polynomials:
    """Reads nodes as polynomials in one bound variable. `slope` differentiates in it."""

    def __init__(self, graph: Graph, variable: int) -> None:
        self.graph, self.variable = graph, variable
        self.slope = Derivative(graph, {graph.variable(variable): graph.one})
        self._degrees: dict[Node, int | None] = {}

    def zero(self, linear: Node) -> Node:
        """The value of the variable at which a linear node vanishes."""
        graph = self.graph
        return graph.neg(graph.div(graph.at(linear, self.variable, graph.zero), self.slope(linear)))

    def degree(self, node: Node) -> int | None:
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
        degrees = [d for d in map(self.degree, node.args) if d is not None]
        if len(degrees) < len(node.args):
            return None
        if node.op in ("add", "sub", "neg", "hold"):
            return max(degrees)
        if node.op == "mul" or (node.op == "div" and not degrees[1]):
            return sum(degrees)
        if node.op == "power" and node.data > 0 and node.data.denominator == 1:
            return degrees[0] * int(node.data)
        return None


def last_pivot(graph: Graph, rows: list[list[Node]], pivots: Sequence[tuple[int, int]]) -> Node:
    """The entry that Gaussian elimination with these `pivots` leaves of a square matrix.

    Up to its sign, it is the determinant divided by the other pivots.

    So it vanishes where the determinant does, and takes far fewer operations than its expansion.
    """
    left = {(i, j): entry for i, row in enumerate(rows) for j, entry in enumerate(row)}
    for p, q in pivots:
        left = {
            (i, j): graph.sub(entry, graph.mul(graph.div(left[i, q], left[p, q]), left[p, j]))
            for (i, j), entry in left.items()
            if i != p and j != q
        }
    (entry,) = left.values()
    return entry
