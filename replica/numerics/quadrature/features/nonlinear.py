"""Lists what could mislead a grid though it has no place in closed form: nonlinear arguments.

One pass over the graph finds each function that is steep or singular somewhere, and whose argument
`closed_form` cannot solve. Those arguments become targets for the numerical search in `scanning`.
In tanh(b·(t³ - a)), for example, the target is b·(t³ - a). The same pass lists the *cusps*: the
points at which a radical or a logarithm of zero may be taken, towards which a grid is graded.

A node is one of the graph here, and an *edge* is a kink or a finite end of an integral. The rules
are heuristics. What they pass over is left to `quadrature.verification`, which checks the grid.
"""

from collections.abc import Iterator, Sequence
from enum import Enum, auto
from typing import NamedTuple

from replica.errors import UnsupportedError
from replica.numerics.graph.calculus import Polynomials
from replica.numerics.graph.nodes import BINDING, Graph, Node, dependants
from replica.numerics.graph.patterns import crossovers, exponent, factors, varying
from replica.numerics.quadrature.features.closed_form import closed_form_features, separations
from replica.numerics.quadrature.features.edges import corners, edge_restrictions, inner_integrals

# Functions that turn, peak or grow within a distance of about 1 in their argument.
_STEEP = ("H", "phi", "erf", "exp", "cosh", "sinh", "tanh", "atan", "asinh")
# Functions with a branch point at ±1, past which they have no real value.
_BRANCHING_AT_ONE = ("acos", "asin", "acosh", "atanh", "erfinv")
_NEVER_ZERO = ("H", "phi", "exp", "cosh")


class Role(Enum):
    """How an argument enters the integrand, which decides what a scan looks for in it."""

    STEEP = auto()
    """The argument of a function that changes appreciably where the argument changes by 1."""
    EXPONENT = auto()
    """The logarithm of a high power. It acts as `STEEP` does, but falls without bound at a zero of
    the base. So a scan that finds no width there is no error."""
    GAP = auto()
    """The distance between two features. It acts as `STEEP` does, but its formula holds a switch
    and may jump. So a scan that finds no width there is no error."""
    POLE = auto()
    """A denominator that may vanish. Its zero may cancel, and so need not have a width."""
    BRANCH = auto()
    """The argument of a radical or a logarithm. A dip too narrow to measure is an error."""

    @property
    def is_singular(self) -> bool:
        """Whether the integrand is singular where the argument is zero."""
        return self in (Role.POLE, Role.BRANCH)


class ScanTarget(NamedTuple):
    """An argument whose zeros and extrema must be sought numerically, with its role."""

    argument: Node
    role: Role


class Cusp(NamedTuple):
    """A place at which a logarithm or a radical of zero may be taken."""

    place: Node
    factor: Node | None = None
    """What would have to vanish there, if its values must tell whether it does."""


class NonlinearArguments(NamedTuple):
    """The arguments to scan in some integrands, and their possible singularities."""

    targets: list[ScanTarget]
    """The arguments whose zeros and extrema must be sought numerically, innermost first."""
    cusps: list[Cusp]
    """A needless one only costs work."""
    divides: bool
    """Whether a denominator may be zero, as in tanh(t)/t. The grid then avoids round numbers."""


def nonlinear_arguments(
    graph: Graph, bodies: Sequence[Node], variable: int, edges: Sequence[Node]
) -> NonlinearArguments:
    """The scan targets and cusps of `bodies`, with those that inner integrals bring.

    `edges` are the integral's kinks and finite ends, at each of which a cusp may lie.
    """
    own = _of_bodies(graph, bodies, variable, edges)
    # An inner integral changes quickly wherever its integrand does on one of its edges.
    restrictions = edge_restrictions(graph, bodies, variable)
    targets = [*own.targets, *_targets_without_zeros(graph, restrictions, variable)]
    # It has a kink where two edges meet, which is scanned for if it has no formula.
    curved = corners(graph, restrictions, variable).curved
    targets += [ScanTarget(test, Role.BRANCH) for test in curved]
    for integral in inner_integrals(bodies, variable):
        targets += _feature_gaps(graph, integral, variable)
    return own._replace(targets=list(dict.fromkeys(targets)))


def needs_outer_refinement(targets: Sequence[ScanTarget], variable: int) -> list[bool]:
    """For each target of an inner integrand, whether an outer grid may have to resolve it.

    In an integral over s of φ(b·(s³ - t))·φ(b·(s³ + t)), two narrow peaks move with the outer
    variable t. The integral is itself a narrow peak in t, where they meet. No formula gives that
    place, so `locator` refuses an integrand in which two of the flagged targets prove narrow.

    All targets are flagged if any one moves with an outer variable, since it may meet a fixed one.
    The exception is a target that holds a switch, at whose kink the grid is split already.
    """
    moving = any(len(target.argument.free) > 1 for target in targets)
    parts = (dependants([target.argument], variable) for target in targets)
    return [moving and all(node.op != "select" for node in nodes) for nodes in parts]


def _targets_without_zeros(graph: Graph, bodies: Sequence[Node], variable: int) -> list[ScanTarget]:
    """The scan targets of `bodies`, less the singular ones that may reach zero.

    The argument of a radical may vanish all along an edge, as that of √(s - t) does on s = t. A
    scan would see nothing but rounding there.
    """
    targets = _of_bodies(graph, bodies, variable, []).targets
    return [
        p for p in targets if not p.role.is_singular or _is_bounded_from_zero(p.argument, variable)
    ]


def _feature_gaps(graph: Graph, integral: Node, variable: int) -> Iterator[ScanTarget]:
    """Targets for the outer variable, at whose zeros two features of an inner integrand meet.

    Gaps that close linearly are left out, since `closed_form` solves those.
    """
    body, inner = integral.args[0], integral.data.variable
    # Two features with formulas meet where the distance between them vanishes. A gap that holds a
    # deeper variable is left to the integral over that.
    for gap, _ in separations(graph, integral):
        if max(gap.free, default=-1) == variable and Polynomials(graph, variable).degree(gap) != 1:
            switches = (node.op == "select" for node in dependants([gap], variable))
            yield ScanTarget(gap, Role.GAP if any(switches) else Role.STEEP)
    # A scanned feature has no formula for its place. But it meets a feature that has one where its
    # argument, taken at the centre of that other feature, passes zero.
    for argument, role in _targets_without_zeros(graph, [body], inner):
        for feature in closed_form_features(graph, [body], inner).features:
            restriction = graph.at(
                argument, inner, graph.neg(graph.div(feature.offset, feature.slope))
            )
            if max(restriction.free, default=-1) == variable:
                yield ScanTarget(restriction, role)


def _of_bodies(
    graph: Graph, bodies: Sequence[Node], variable: int, edges: Sequence[Node]
) -> NonlinearArguments:
    """The scan targets and cusps that the operations in `bodies` themselves cause."""
    polynomials, targets, cusps = Polynomials(graph, variable), [], list[Cusp]()
    divides = False
    for node in sorted(dependants(bodies, variable), key=lambda node: node.order):
        targets += _of_high_power(graph, node, variable)
        role = _role_of(node)
        if role is None or variable not in (x := node.args[-1]).free:
            continue
        if role == Role.STEEP:
            targets += _of_steep_function(node, polynomials)
        elif not _is_elementary(x, variable):
            # An inner integral locates the zeros in its own variable. Those of an integral, a
            # minimizer or a special function are left to the verifier.
            continue
        elif node.data in _BRANCHING_AT_ONE:
            # The integrand is real, so the argument cannot cross ±1 except where the range or an
            # arm of a switch ends. A point at which it only touches ±1 is not sought.
            cusps += map(Cusp, edges)
        else:
            for factor in factors(x, variable):
                found = _of_singular_factor(factor, role, polynomials, edges)
                targets += found.targets
                cusps += found.cusps
                divides |= found.divides
    return NonlinearArguments(targets, list(dict.fromkeys(cusps)), divides)


def _of_high_power(graph: Graph, node: Node, variable: int) -> list[ScanTarget]:
    """The target n·ln|x| if `node` is xⁿ, with |n| above `patterns._HIGH_POWER`, which is 20.

    Such a power peaks as sharply as an exponential does, however smooth its base is.
    """
    if node.op == "power" and _is_elementary(node, variable) and (x := exponent(graph, node)):
        return [ScanTarget(x, Role.EXPONENT)]
    return []


def _of_steep_function(call: Node, polynomials: Polynomials) -> list[ScanTarget]:
    """The argument of a steep function as a target, unless formulas place all its features.

    They do for a linear argument. For a quadratic they give only the vertex, which suffices for
    exp, whose one peak lies there. Any other function also turns at the quadratic's zeros.
    """
    graph, variable, x = polynomials.graph, polynomials.variable, call.args[-1]
    degree, highest_solved = polynomials.degree(x), 2 if call.data == "exp" else 1
    if (degree is not None and degree <= highest_solved) or _has_closed_form_features(
        graph, x, variable
    ):
        return []
    # An inner average can only spread the feature about where its variable is zero.
    for inner in [depth for depth in x.free if depth > variable]:
        x = graph.at(x, inner, graph.zero)
    return [ScanTarget(x, Role.STEEP)] if variable in x.free else []


def _of_singular_factor(
    factor: Node, role: Role, polynomials: Polynomials, edges: Sequence[Node]
) -> NonlinearArguments:
    """The targets and cusps of one factor of a denominator, a radicand or a logarithm's argument.

    Zeros are sought factor by factor, since each is simpler than the product.
    """
    targets = list(_nonlinear_crossovers(factor, polynomials))
    if _is_exponential_sum(polynomials.graph, factor, polynomials.variable):
        # It turns only at its crossovers, and at the features of its own terms.
        return NonlinearArguments(targets, [], False)
    degree = polynomials.degree(factor)
    may_vanish = not _is_bounded_from_zero(factor, polynomials.variable)
    if degree is None or degree > 2:
        # Without a zero that could cancel, a dip too narrow to see is real. A scan reports that as
        # an error for a `BRANCH`, and ignores it for a `POLE`.
        targets.append(ScanTarget(factor, role if may_vanish else Role.BRANCH))
    has_cusps = role == Role.BRANCH and may_vanish
    cusps = _possible_cusps(factor, degree, polynomials, edges) if has_cusps else []
    return NonlinearArguments(targets, cusps, role == Role.POLE and may_vanish)


def _possible_cusps(
    factor: Node, degree: int | None, polynomials: Polynomials, edges: Sequence[Node]
) -> list[Cusp]:
    """The points at which a factor under a radical or a logarithm may vanish.

    It may do so at any edge, as 1 - t² does at the ends of (-1, 1). A linear factor has its own
    zero too. A quadratic may be a square that was multiplied out, whose double zero is its vertex.
    """
    at_edges = [Cusp(edge, factor) for edge in edges]
    if degree not in (1, 2):
        return at_edges
    linear = polynomials.slope(factor) if degree == 2 else factor
    return [*at_edges, Cusp(polynomials.zero(linear))]


def _role_of(node: Node) -> Role | None:
    """The role of this node's last argument, or None if the operation causes no feature.

    The last argument is the divisor of a quotient, and the only one of a power or a primitive. A
    `foreign` function, of which nothing is known, is taken to be steep.
    """
    if node.op == "call" and node.data in ("floor", "ceiling"):
        raise UnsupportedError(
            f"An integrand holds a {node.data} of its variable, whose steps are not located: "
            "write it as a sum of Heaviside steps."
        )
    if node.op == "call" and node.data in ("log", *_BRANCHING_AT_ONE):
        return Role.BRANCH
    if node.op == "power" and node.data.denominator > 1:
        return Role.BRANCH
    if node.op == "div" or (node.op == "power" and node.data < 0):
        return Role.POLE
    return Role.STEEP if node.op == "foreign" or node.op == "call" and node.data in _STEEP else None


def _is_elementary(x: Node, variable: int) -> bool:
    """Whether `x` holds no inner variable, integral, minimizer or special function."""
    inside = dependants([x], variable)
    return max(x.free) == variable and all(n.op not in (*BINDING, "special") for n in inside)


def _has_closed_form_features(graph: Graph, x: Node, variable: int) -> bool:
    """Whether `closed_form` already places the features of a function of `x`.

    It does for a minimizer, a special function, a convolution, a kink under an inner average, and
    the logarithm of a partition function Z, as in Z^m.
    """
    inside = list(dependants([x], variable))
    # A "root" node is a minimizer. An inner average smooths a kink into a feature like that of H.
    marked = ("root", "special", "select") if max(x.free) > variable else ("root", "special")
    if any(node.op in marked for node in inside):
        return True
    # The graph puts a product's constant factors first, so this strips the m from m·ln Z.
    while x.op in ("mul", "neg"):
        x = x.args[-1]
    if any(node.op == "smoothed" for node in inside):
        return True
    # Unlike exp and H, cosh has a minimum. A high power of it, such as cosh(t - 1)^-10⁶, peaks
    # there far more narrowly than the feature of cosh itself, and so is scanned.
    if x.data != "log" or any(node.data == "cosh" for node in inside):
        return False
    return x.args[0].op == "integral" or _is_exponential_sum(graph, x.args[0], variable)


def _nonlinear_crossovers(total: Node, polynomials: Polynomials) -> Iterator[ScanTarget]:
    """Targets for the points where one term of a sum overtakes another, if not linearly.

    In 1 + exp(b·(t² - a)) that happens abruptly, far from the exponent's own extremum.
    """
    for gap in crossovers(polynomials.graph, total, polynomials.variable):
        if polynomials.degree(gap) != 1:
            # The gap of a high power holds a logarithm, which is infinite at each zero of the base.
            unbounded = any(node.data == "log" for node in dependants([gap], polynomials.variable))
            yield ScanTarget(gap, Role.EXPONENT if unbounded else Role.STEEP)


def _is_exponential_sum(graph: Graph, x: Node, variable: int) -> bool:
    """Whether `x` is made of Gaussian tails and exponentials, as a partition function is.

    A power of a sum does not count.
    """
    if x.op == "power":
        return x.args[0].op not in ("add", "sub") and _is_exponential_sum(
            graph, x.args[0], variable
        )
    if x.op in ("add", "sub", "mul", "div", "neg"):
        return all(_is_exponential_sum(graph, arg, variable) for arg in varying(x, variable))
    if x.op == "select" and x.args[0] in graph.equal_arms:
        return _is_exponential_sum(graph, x.args[1], variable)
    return x.op == "call" and x.data in _NEVER_ZERO


def _is_bounded_from_zero(x: Node, variable: int) -> bool:
    """Whether `x` is a constant plus something that is never negative, as 1 + t² is."""
    return x.op == "add" and x.nonnegative and len(varying(x, variable)) == 1
