"""What could mislead a grid, though no linear argument shows where: cusps, and curved arguments."""

from collections.abc import Iterator, Sequence
from enum import Enum, auto
from typing import NamedTuple

from replica.errors import UnsupportedError
from replica.numerics.calculus import Polynomials
from replica.numerics.graph import BINDING, Graph, Node, dependants

_STEEP = ("H", "phi", "erf", "exp", "cosh", "sinh", "tanh", "atan", "asinh")
_BRANCHING_AT_ONE = ("acos", "asin", "acosh", "atanh", "erfinv")
_HIGH_POWER = 20
_NEVER_ZERO = ("H", "phi", "exp", "cosh")


class Use(Enum):
    """What is done with an argument."""

    STEEP = auto()
    """A function that changes where the argument does by 1."""
    EXPONENT = auto()
    """The same for the logarithm of a high power, which may also fall without bound."""
    POLE = auto()
    BRANCH = auto()

    @property
    def is_singular(self) -> bool:
        return self in (Use.POLE, Use.BRANCH)


class Probe(NamedTuple):
    argument: Node
    use: Use


class Hazards(NamedTuple):
    probes: list[Probe]
    """The arguments whose zeros and extrema must be sought numerically, innermost first."""
    cusps: list[Node]
    """Where a logarithm or a root of zero may be taken."""


def hazards(graph: Graph, bodies: Sequence[Node], variable: int, edges: Sequence[Node]) -> Hazards:
    """`edges` are the integral's kinks and finite ends."""
    polynomials, probes, cusps = Polynomials(graph, variable), [], list[Node]()
    for node in sorted(dependants(bodies, variable), key=lambda node: node.order):
        if node.op == "power" and abs(node.data) > _HIGH_POWER and _is_elementary(node, variable):
            size = graph.call("log", graph.call("abs", node.args[0]))
            probes.append(Probe(graph.mul(graph.number(node.data), size), Use.EXPONENT))
        use = _use(node)
        x = node.args[-1] if use else node
        if use is None or variable not in x.free:
            continue
        if use == Use.STEEP:
            curved = (polynomials.degree(x) or 3) > (2 if node.data == "exp" else 1)
            if curved and not _has_landmarks(x, variable):
                # An inner average can only spread the feature about where its variable is zero.
                for inner in (depth for depth in x.free if depth > variable):
                    x = graph.at(x, inner, graph.zero)
                probes += [Probe(x, use)] if variable in x.free else []
        elif not _is_elementary(x, variable):
            continue
        elif node.data in _BRANCHING_AT_ONE:
            cusps += edges
        else:
            for factor in _vanishing_factors(x, variable):
                degree = polynomials.degree(factor)
                if degree is None or degree > 2:
                    probes.append(Probe(factor, use))
                if use == Use.BRANCH and not _has_floor(factor, variable):
                    # A quadratic may be a square that was multiplied out.
                    linear = polynomials.slope(factor) if degree == 2 else factor
                    cusps += [*edges, polynomials.zero(linear)] if degree in (1, 2) else edges
    return Hazards(list(dict.fromkeys(probes)), list(dict.fromkeys(cusps)))


def _use(node: Node) -> Use | None:
    if node.op == "call" and node.data in ("floor", "ceiling"):
        raise UnsupportedError(
            f"An integrand holds a {node.data} of its variable, whose steps are not located: "
            "write it as a sum of Heaviside steps."
        )
    if node.op == "call" and node.data in ("log", *_BRANCHING_AT_ONE):
        return Use.BRANCH
    if node.op == "power" and node.data.denominator > 1:
        return Use.BRANCH
    if node.op == "div" or (node.op == "power" and node.data < 0):
        return Use.POLE
    return Use.STEEP if node.op == "foreign" or node.op == "call" and node.data in _STEEP else None


def _is_elementary(x: Node, variable: int) -> bool:
    inside = dependants([x], variable)
    return max(x.free) == variable and all(n.op not in (*BINDING, "special") for n in inside)


def _varying(node: Node, variable: int) -> list[Node]:
    return [arg for arg in node.args if variable in arg.free]


def _has_landmarks(x: Node, variable: int) -> bool:
    """As have a minimizer, a special function, a kink under an inner average, and Z in Z^m."""
    inside = list(dependants([x], variable))
    marked = ("root", "special", "select") if max(x.free) > variable else ("root", "special")
    if any(node.op in marked for node in inside):
        return True
    while x.op in ("mul", "neg"):
        x = x.args[-1]
    if x.data != "log" or any(node.data == "cosh" for node in inside):
        return False
    return x.args[0].op == "integral" or _is_tame(x.args[0], variable)


def _vanishing_factors(x: Node, variable: int) -> Iterator[Node]:
    if x.op in ("mul", "div", "neg", "power"):
        for factor in _varying(x, variable):
            yield from _vanishing_factors(factor, variable)
    elif not _is_tame(x, variable):
        yield x


def _is_tame(x: Node, variable: int) -> bool:
    """Whether this is made of tails and exponentials, as the partition function of a field is."""
    if x.op == "power":
        return x.args[0].op not in ("add", "sub") and _is_tame(x.args[0], variable)
    if x.op in ("add", "sub", "mul", "div", "neg"):
        return all(_is_tame(arg, variable) for arg in _varying(x, variable))
    return x.op == "call" and x.data in _NEVER_ZERO


def _has_floor(x: Node, variable: int) -> bool:
    """Whether this is a constant plus something that is never negative, as 1 + t² is."""
    return x.op == "add" and x.nonnegative and len(_varying(x, variable)) == 1
