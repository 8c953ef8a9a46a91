"""Bounds on the rounding error of a graph in double precision, as more nodes of the same graph.

This is a running error analysis (Wilkinson 1963; Higham 2002). Each operation adds its own
rounding, and passes on the errors of its arguments times the sizes of its partial derivatives. The
bound of an integral is the integral of its integrand's bound. Where an argument has lost most of
its digits the first order is not enough, and the bound becomes huge.
"""

from collections.abc import Iterable
from fractions import Fraction
from functools import cache
from typing import NamedTuple

from replica.numerics.arithmetic.floats import PLAIN_BITS
from replica.numerics.arithmetic.limits import GAUSSIAN_UNDERFLOW, UNIT_ROUNDOFF
from replica.numerics.graph.calculus import convolution_partials, partials
from replica.numerics.graph.nodes import Graph, Node
from replica.numerics.quadrature.features.closed_form import closed_form_features
from replica.symbolic.functions import Special

# SciPy documents a few units in the last place for its special functions; sums are pairwise or
# short enough for the same allowance.
_LIBRARY_ROUNDING = 4 * UNIT_ROUNDOFF
# The bound on a value of which nothing is known. It is finite, so that zero times it is zero.
_UNKNOWN = 10**250
# An argument is lost once this many times its error exceeds the room in which it may move.
_LOST_FACTOR = 4


class _Bound(NamedTuple):
    """A bound on an error, in the form share·|value| + rest.

    The relative part is kept as a number, so that a product only adds shares, which costs no nodes.
    """

    share: float
    rest: Node


class RoundingError:
    """Builds the node that bounds the rounding error of any other node.

    Inputs that are not `exact` are taken to be rounded once. `discrete` names the bound variables
    that run over the rows of a table.
    """

    def __init__(
        self, graph: Graph, exact: Iterable[Node], discrete: frozenset[int] = frozenset()
    ) -> None:
        self.graph, self.exact, self._discrete = graph, list(exact), discrete
        self._bounds = dict.fromkeys(self.exact, _Bound(0, graph.zero))

    def __call__(self, node: Node, further_share: float = 0) -> Node:
        """The bound on the absolute error of `node`, with any further relative error added."""
        share, rest = self._bound(node)
        part = self.graph.number(Fraction(share + further_share))
        return self.graph.add(self.graph.mul(part, self._size(node)), rest)

    def _size(self, node: Node) -> Node:
        """The node for the absolute value of `node`."""
        if node.op == "number":
            return self.graph.number(abs(node.data))
        if node.op == "neg":
            return self._size(node.args[0])
        return node if node.nonnegative else self.graph.call("abs", node)

    def _bound(self, node: Node) -> _Bound:
        if node not in self._bounds:
            self._bounds[node] = self._new_bound(node)
        return self._bounds[node]

    def _new_bound(self, node: Node) -> _Bound:
        """The bound for one operation, from the bounds of its arguments."""
        graph, args = self.graph, node.args
        if node.op == "number":
            return _Bound(_share_of_number(node.data), graph.zero)
        if node.op in ("neg", "hold"):
            return self._bound(args[0])
        if node.op == "select":
            above, below = map(self._bound, args[1:])
            rest = graph.select(args[0], above.rest, below.rest)
            if args[0].free <= self._discrete:
                # If the test's error exceeds its size, the wrong arm may have been chosen. Inside
                # an integral that only moves a kink: see `_of_kinks`.
                doubt = graph.sub(self(args[0]), self._size(args[0]))
                gap = self._size(graph.sub(*args[1:]))
                rest = graph.add(rest, graph.select(doubt, gap, graph.zero))
            return _Bound(max(above.share, below.share), rest)
        if node.op == "call" and node.data in ("floor", "ceiling"):
            # The value is exact, unless a step lies within the argument's error.
            error = self(args[0], 2 * UNIT_ROUNDOFF)
            ends = (graph.call(node.data, f(args[0], error)) for f in (graph.add, graph.sub))
            return _Bound(0, graph.sub(*ends))
        if node.op == "integral":
            spread, binder = self(args[0], _LIBRARY_ROUNDING), node.data._replace(controlled=False)
            spread = graph.add(spread, graph.mul(self._size(args[0]), self._of_kinks(node)))
            return _Bound(0, graph.call("abs", graph.integral(spread, args[1:], binder)))
        if node.op == "companion":
            # An entry of a table, which is rounded once.
            return _Bound(UNIT_ROUNDOFF, graph.zero)
        if node.op == "sum":
            inside = RoundingError(graph, self.exact, self._discrete | {node.data.variable})
            spread = inside(args[0], 2 * _LIBRARY_ROUNDING)
            return _Bound(
                0, graph.call("abs", graph.sum(spread, node.data._replace(controlled=False)))
            )
        if node.op == "smoothed":
            # The body's bound under the weight's size, and then the errors of centre and deviation.
            sizes = node.data._replace(order=-1 - node.data.order)
            own = graph.smoothed(
                self(args[0], 2 * _LIBRARY_ROUNDING), args[1], args[2], args[3], sizes
            )
            slopes = convolution_partials(graph, node)
            return _Bound(
                0, graph.add(own, *(graph.mul(self._size(p), self(a)) for a, p in slopes))
            )
        if node.op == "root":
            # The variable's own error is that of the root, so it is left out here.
            (body, slope), variable = args, node.data.variable
            inside = RoundingError(graph, [*self.exact, graph.variable(variable)])
            shift = graph.at(graph.div(inside(body), slope), variable, node)
            return _Bound(_LIBRARY_ROUNDING, shift)
        share = _LIBRARY_ROUNDING if node.op in ("call", "power", "foreign") else UNIT_ROUNDOFF
        own = graph.zero
        if node.op == "special":
            kind, indices = node.data
            # A special function declares a relative error, and may measure a further one.
            share = kind.float_error
            if kind.measured_error is not None:
                own = graph.node("special", *args, data=(_error_of(kind), indices))
        if node.op in ("mul", "div", "power"):
            # Relative errors add in a product or a quotient, and a power multiplies them.
            factor = abs(float(node.data)) if node.op == "power" else 1.0
            share += factor * sum(self._bound(arg).share for arg in args)
            errors = {arg: self._bound(arg).rest for arg in args}
        else:
            errors = {arg: self(arg) for arg in args}
        if all(error is graph.zero for error in errors.values()):
            return _Bound(share, own)
        inherited = (graph.mul(self._size(p), errors[arg]) for arg, p in partials(graph, node))
        return _Bound(share, graph.add(own, *inherited, self._beyond_first_order(node)))

    def _of_kinks(self, integral: Node) -> Node:
        """The relative change of a Gaussian average that the rounding of its kinks may cause.

        A Gaussian tail that begins at a kink c changes by a share of about δ·(1 + |c|) if that
        moves by δ. A kink so far out that the density underflows changes nothing.
        """
        graph, shares = self.graph, []
        for kink in closed_form_features(graph, [integral.args[0]], integral.data.variable).kinks:
            if integral.data.gaussian and not kink.free:
                moved = graph.mul(self(kink), graph.add(graph.one, self._size(kink)))
                near = graph.sub(graph.number(Fraction(GAUSSIAN_UNDERFLOW)), self._size(kink))
                shares.append(graph.select(near, moved, graph.zero))
        return graph.add(*shares)

    def _beyond_first_order(self, node: Node) -> Node:
        """The part of an operation's error that its first derivatives do not account for.

        It matters where terms have cancelled to nothing, so that the slope at what is left says
        nothing.
        """
        graph, rests = self.graph, [self._bound(arg).rest for arg in node.args]
        if node.op == "mul":
            return graph.mul(*rests)
        if node.op in ("add", "sub") or node.data == "abs" or rests[-1] is graph.zero:
            return graph.zero
        if node.op == "power" and node.data > 0:
            return graph.power(rests[0], node.data) if node.data > 1 else graph.zero
        # A reciprocal or a logarithm is singular at 0, so its argument has its own size as room.
        # Any other function gets 1 more, and a second derivative as large as its value.
        room, curvature = self._size(node.args[-1]), graph.zero
        if node.op not in ("div", "power") and node.data != "log":
            room = graph.add(room, graph.one)
            curvature = graph.mul(self._size(node), rests[-1], rests[-1])
        lost = graph.sub(graph.mul(graph.number(_LOST_FACTOR), rests[-1]), room)
        return graph.select(lost, graph.number(_UNKNOWN), curvature)


@cache
def _error_of(kind: type[Special]) -> type[Special]:
    """The measured error of a special function, as a function with the same features."""
    return type(f"{kind.__name__}Error", (kind,), {"on_floats": kind.measured_error})


def _share_of_number(value: Fraction) -> float:
    """The relative error with which a rational number is held in floats."""
    twos = abs(value.numerator.bit_length() - value.denominator.bit_length())
    if twos >= PLAIN_BITS:
        # It is held by its logarithm.
        return twos * _LIBRARY_ROUNDING
    return 0 if value == float(value) else UNIT_ROUNDOFF
