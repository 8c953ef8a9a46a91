"""Estimates from an integrand's factors how much faster than the Gaussian measure it decays.

As q → 1 an integrand such as φ(x)²/H(x) narrows without end. A grid that narrows with it needs the
same few nodes at every q. Each node of the graph is given a range of rates k with which it may go
as exp(-k·x²/2): H and φ have known rates, a product adds them, and a sum takes the slowest.
"""

from collections.abc import Sequence
from fractions import Fraction
from functools import cache
from math import inf

from replica.numerics.graph.nodes import Graph, Node, dependants
from replica.numerics.graph.patterns import is_tail, unsigned
from replica.numerics.quadrature.grids import Feature

Rates = tuple[float, float]
"""The least and the greatest k with which a value may go as exp(-k·x²/2), powers of x aside."""

_POWER_LAW, _AT_MOST_POWER_LAW, _UNKNOWN = (0, 0), (0, inf), (-inf, inf)
# The rate that stands for the growth of cosh x, which is slower than any Gaussian's.
_EXPONENTIAL = -(2.0**-30)
_HYPERBOLIC = ("cosh", "sinh")
_BOUNDED = ("tanh", "erf", "atan", "sin", "cos")


def envelope_width(
    graph: Graph, bodies: Sequence[Node], variable: int, features: Sequence[Feature[Node]]
) -> Node:
    """The width of a Gaussian about zero that bounds each body times the measure.

    The features must all lie at zero.
    """
    slopes = {feature.argument: feature.slope for feature in features}
    stiffness = [graph.one]
    for x in _tail_arguments(bodies, variable):
        rate = min(_slowest(bodies, variable, x, side) for side in (1, -1))
        if x not in slopes or rate < 0:
            return graph.one
        stiffness.append(graph.mul(graph.number(Fraction(rate)), slopes[x], slopes[x]))
    total = graph.add(*stiffness)
    return total if total is graph.one else graph.power(total, Fraction(-1, 2))


def grows_as_a_power(bodies: Sequence[Node], variable: int) -> bool:
    """Whether no body grows faster than a power, if its functions have linear arguments."""
    arguments = _tail_arguments(bodies, variable) or bodies[:1]
    return all(_slowest(bodies, variable, x, side) >= 0 for x in arguments for side in (1, -1))


def _tail_arguments(bodies: Sequence[Node], variable: int) -> list[Node]:
    """The x, without its sign and each once, of every H(x) and φ(x) that holds the variable."""
    tails = filter(is_tail, dependants(bodies, variable))
    return list(dict.fromkeys(unsigned(tail.args[0]) for tail in tails))


def _slowest(bodies: Sequence[Node], variable: int, x: Node, side: int) -> float:
    """The least rate of decay of any body as x → side·∞.

    Gaussian tails of other arguments are taken as powers here, since each argument is treated in
    turn.
    """
    calls = (node for node in dependants(bodies, variable) if node.data in _HYPERBOLIC)
    hyperbolic_arguments = {unsigned(call.args[0]) for call in calls}

    def heading(tail: Node) -> int:
        (argument,) = tail.args
        return 0 if unsigned(argument) is not x else side if argument is x else -side

    def of_call(node: Node) -> Rates:
        inner = node.args[0]
        if node.data in ("H", "phi"):
            falls = heading(node) > 0 if node.data == "H" else heading(node) != 0
            return (1, 1) if falls else _POWER_LAW
        if node.data in _HYPERBOLIC and len(hyperbolic_arguments) == 1:
            return _EXPONENTIAL, _EXPONENTIAL if node.data == "cosh" else inf
        if node.data == "log" and inner.op == "call" and inner.data == "H":
            # Where H nears 1, its logarithm is as small as the other tail.
            return (int(heading(inner) < 0), inf)
        if node.data == "log" and rates(inner)[0] > -inf or node.data in _BOUNDED:
            return _AT_MOST_POWER_LAW
        return rates(inner) if node.data == "abs" else _UNKNOWN

    @cache
    def rates(node: Node) -> Rates:
        if variable not in node.free or node.op == "variable":
            return _POWER_LAW
        if node.op == "call":
            return of_call(node)
        if node.op in ("neg", "power"):
            return _raised(rates(node.args[0]), float(node.data or 1))
        if node.op in ("mul", "div"):
            a, b = rates(node.args[0]), _raised(rates(node.args[1]), 1 if node.op == "mul" else -1)
            return a[0] + b[0], a[1] + b[1]
        if node.op in ("add", "sub"):
            # Terms may cancel, so nothing may be divided by a sum.
            return min(rates(arg)[0] for arg in node.args), inf
        return _UNKNOWN

    return min(rates(body)[0] for body in bodies)


def _raised(rates: Rates, exponent: float) -> Rates:
    """The rates of a power, from those of its base."""
    least, greatest = sorted(rate * exponent for rate in rates)
    return least, greatest
