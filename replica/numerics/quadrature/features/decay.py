"""Estimates from an integrand's factors how much faster than the Gaussian measure it decays.

As q → 1 an integrand such as φ(x)²/H(x) narrows without end. A grid that narrows with it needs the
same few nodes at every q. Each node of the graph is given a range of rates k with which it may go
as exp(-k·x²/2): H and φ have known rates, a product adds them, and a sum takes the slowest.

The x is the argument of an H or a φ. Each such argument is treated in turn, and in both directions.
A negative rate means growth, and a rate that is not known is the range from -∞ to ∞.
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

# The rates of what goes as a power of x; of what may also fall faster; and of anything else.
_POWER_LAW, _AT_MOST_POWER_LAW, _UNKNOWN = (0, 0), (0, inf), (-inf, inf)
# The rate that stands for the growth of cosh x. It is negative, but so small that any Gaussian
# outweighs it. As a power of two it cancels exactly in a quotient such as sinh x/cosh x.
_EXPONENTIAL = -(2.0**-30)
_HYPERBOLIC = ("cosh", "sinh")
_BOUNDED = ("tanh", "erf", "atan", "sin", "cos")


def envelope_width(
    graph: Graph, bodies: Sequence[Node], variable: int, features: Sequence[Feature[Node]]
) -> Node:
    """The width of a Gaussian about zero that bounds each body times the measure.

    The features must all lie at zero, so that each argument is x = slope·t. A factor exp(-k·x²/2)
    then adds k·slope² to the measure's inverse variance, which is 1.

    The result is the node 1, the width of the measure alone, if nothing narrows the integrand. It
    is also 1 if there is no estimate: where an argument is not linear, or a body may grow.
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
    # Without tails the rates do not depend on x, but must still be found once: any node will do.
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
        """+1 if the tail's argument goes to +∞, -1 if to -∞, and 0 if it is not ±x."""
        (argument,) = tail.args
        return 0 if unsigned(argument) is not x else side if argument is x else -side

    def of_call(node: Node) -> Rates:
        """The rates of a function, from its kind and its argument."""
        inner = node.args[0]
        if node.data in ("H", "phi"):
            # H falls on one side and tends to 1 on the other. φ falls on both.
            falls = heading(node) > 0 if node.data == "H" else heading(node) != 0
            return (1, 1) if falls else _POWER_LAW
        # One rate stands for every exponential, so in cosh a/cosh b two would cancel falsely.
        if node.data in _HYPERBOLIC and len(hyperbolic_arguments) == 1:
            # Unlike cosh, sinh has a zero, so its reciprocal gets no bound.
            return _EXPONENTIAL, (_EXPONENTIAL if node.data == "cosh" else inf)
        if node.data == "log" and inner.op == "call" and inner.data == "H":
            # Where H nears 1, its logarithm is as small as the other tail.
            return (int(heading(inner) < 0), inf)
        # The logarithm of what goes as a Gaussian, or more slowly, grows as x² at most.
        if node.data == "log" and rates(inner)[0] > -inf or node.data in _BOUNDED:
            return _AT_MOST_POWER_LAW
        return rates(inner) if node.data == "abs" else _UNKNOWN

    @cache
    def rates(node: Node) -> Rates:
        if variable not in node.free or node.op == "variable":
            return _POWER_LAW
        if node.op == "call":
            return of_call(node)
        if node.op == "neg":
            return rates(node.args[0])
        if node.op == "power":
            return _raised(rates(node.args[0]), float(node.data))
        if node.op in ("mul", "div"):
            a, b = rates(node.args[0]), _raised(rates(node.args[1]), 1 if node.op == "mul" else -1)
            return a[0] + b[0], a[1] + b[1]
        if node.op in ("add", "sub"):
            # Terms may cancel, so a sum may fall at any greater rate, and 1/sum has no bound.
            return min(rates(arg)[0] for arg in node.args), inf
        return _UNKNOWN

    return min(rates(body)[0] for body in bodies)


def _raised(rates: Rates, exponent: float) -> Rates:
    """The rates of a power, from those of its base."""
    least, greatest = sorted(rate * exponent for rate in rates)
    return least, greatest
