"""Evaluates a graph on balls that are sure to hold the true values, integrals included.

An integral is split at its kinks, so that its integrand is analytic on each piece. Each piece is
integrated by Arb's rigorous Gauss–Legendre method, which bounds the error from the integrand's size
in the complex plane (Petras 2002; Johansson 2018). An infinite range is cut off where `tails` can
bound the rest. Whatever this does not cover is refused.

A *ball* is a midpoint with a radius. A *switch* is a node "select", which has a test and two arms.
Between two kinks each switch keeps one arm, which is then put in its place.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from fractions import Fraction
from functools import partial
from itertools import pairwise

import sympy as sp
from flint import acb, arb

from replica.errors import PrecisionError, UnsupportedError
from replica.numerics.arithmetic.balls import Balls
from replica.numerics.graph.calculus import kinks
from replica.numerics.graph.nodes import BINDING, Graph, Node, dependants
from replica.numerics.proofs.holomorphic import (
    FUNCTIONS,
    OPERATORS,
    Scaled,
    gaussian_density,
    plainly,
    scaled,
)
from replica.numerics.proofs.tails import UnboundedError, tail
from replica.numerics.quadrature.rows import every_row
from replica.runtime.progress import advance
from replica.symbolic.constants import enclosure
from replica.symbolic.data import WHOLE_NUMBERS

# A cut-off is sought up to this distance beyond twice the last kink.
_FARTHEST = 2**12
# The evaluations of an integrand that Arb may spend on one piece.
_MOST_CALLS = 60_000
# An integral below this may be done again, with a tolerance relative to its own size.
_SMALL = 2.0**-6
# A ball narrower than this share of its piece is a node of the rule, and needs no `Scaled`.
_THIN = 2.0**-40
# The bits of the rough pass, and those that a small integral may lack before it is done again.
_ROUGH_BITS, _SLACK_BITS = 8, 8
# The search for a cut-off begins past this distance, which grows by a quarter at each try.
_NEAREST = 4


A_LIMIT = "a value that is a limit"
# The operations that no proof covers, as a refusal names them.
_UNKNOWN = {
    "smoothed": "a nested average",
    "root": "a minimizer without a closed form",
    "companion": "a list of teacher_power under this prior",
}

Arm = Callable[[arb, arb, Node], Node]
"""Gives the arm of a switch that holds between two points."""
Steps = dict[Node, Sequence[Node]]
"""The nodes of an integrand in the order of their evaluation, each with its arguments."""


class CloseKinksError(UnsupportedError):
    """Two kinks lie too close together for this precision to tell their order."""


def unproved(what: str) -> UnsupportedError:
    """The error that refuses to prove `what`, and says how to do without a proof."""
    return UnsupportedError(
        f"No proof covers {what}, only single averages of the functions that Arb knows: leave out "
        "`prove`, and the digits are measured instead."
    )


class Enclosing:
    """Encloses any node for all inputs in these balls. Integrals aim at `bits` bits."""

    def __init__(self, graph: Graph, inputs: Mapping[str, arb], bits: int) -> None:
        self._graph, self._inputs, self._bits = graph, inputs, bits
        self._known: dict[Node, arb] = {}
        # The values of integrands' nodes at each point that Arb has asked for.
        self._points: dict[tuple[object, ...], dict[Node, acb | Scaled]] = {}

    def __call__(self, node: Node) -> arb:
        if node not in self._known:
            self._known[node] = self._new(node)
        return self._known[node]

    def _new(self, node: Node) -> arb:
        """The ball of one node, from those of its arguments."""
        _check(node)
        if node.op in ("input", "number", "constant"):
            return (
                self._inputs[node.data]
                if node.op == "input"
                else getattr(Balls, node.op)(node.data)
            )
        if node.op == "select":
            return self(self._arm(node))
        if node.op == "integral":
            return self._integral(node)
        if node.op == "sum":
            return self._sum(node)
        args = list(map(self, node.args))
        if node.op == "power":
            # `Balls` takes the root of a ball around zero, which may be that of a negative number.
            is_real = node.data.denominator == 1 or args[0] >= 0
            return Balls.power(node.data)(args[0]) if is_real else arb("nan")
        return (OPERATORS.get(node.op) or Balls.function(node.data))(*args)

    def _arm(self, switch: Node) -> Node:
        """The arm that a switch takes for all the inputs. It raises if that is not decided."""
        test = self(switch.args[0])
        # A tie is refused too: derived switches, such as that on a slope, have no case for it.
        if not (test > 0 or test < 0):
            raise PrecisionError(
                "The solution lies on a kink or a step of its equations, where no proof holds: "
                "move the controls slightly."
            )
        return switch.args[1 if test > 0 else 2]

    def _has_equal_arms(self, test: Node) -> bool:
        """Whether the arms of this test are two formulas for one value, so that either is right."""
        return test in self._graph.equal_arms and test not in self._graph.curved

    def _sum(self, node: Node) -> arb:
        """The ball of an average over all the rows of a table."""
        body, rows, total = node.args[0], node.data.rows, arb(0)
        if rows == WHOLE_NUMBERS:
            raise unproved("a sum of infinitely many terms")
        for column in filter(None, (rows.values, rows.weights)):
            if column.doubt:
                raise unproved("eigenvalues that were computed in doubles")
            require_known(sp.Tuple(*(column.entries or ()), column.power or 0))
        values, (weights,) = every_row(rows.values, (rows.weights,), Balls, False)
        t = self._graph.variable(node.data.variable)
        inside = set(dependants([body], t.data))
        if any(part.op in BINDING for part in inside):
            raise unproved(_UNKNOWN["smoothed"])
        for given in (arg for part in inside for arg in part.args if not arg.free):
            # Before the loop, since another sum that it holds has the same variable.
            self(given)
        for value, weight in zip(values, weights, strict=True):
            self._known[t] = value
            total += weight * self(body)
            for part in inside:
                # What depends on the row is forgotten before the next.
                self._known.pop(part, None)
        return total

    def _integral(self, node: Node) -> arb:
        """The ball of an integral, with a tolerance relative to its own size.

        Where that is far below 1, a rough pass finds it first.
        """
        (body, *ends), binder = node.args, node.data
        t, given = binder.variable, iter(map(self, ends))
        inside = sorted(dependants([body], t), key=lambda part: part.order)
        for part in inside:
            _check(part, inside=True)
        lower, upper = (next(given) if finite else None for finite in binder.ends)
        points = {test: self(point) for test, point in kinks(self._graph, body, t).items()}
        tests = {p.args[0] for p in inside if p.op == "select" and t in p.args[0].free}
        if not all(map(self._has_equal_arms, tests - points.keys())):
            raise unproved("a step whose place is found numerically")
        if not all(point.is_finite() for point in points.values()):
            raise unproved("a step that has gone to infinity")
        limits = [end for end in (lower, upper) if end is not None]
        breaks, sign = _in_order([*points.values(), *limits]), 1
        if len(limits) == 2 and limits[0] > limits[1]:
            lower, upper, sign = upper, lower, -1
        # Kinks outside the range do not divide it.
        breaks = [c for c in breaks if lower is None or not c < lower]
        breaks = [c for c in breaks if upper is None or not c > upper]
        sides = [side for side, end in ((-1, lower), (1, upper)) if end is None]

        def arm(a: arb, b: arb, switch: Node) -> Node:
            """The arm of a switch that holds from a to b, between which no kink lies."""
            test = switch.args[0]
            if test in points:
                # Any two break points are one ball or lie apart, so this is decided.
                is_above = points[test] < b
            elif test in tests:
                # Either arm is right; this one cancels less.
                is_above = self._at(test, t, float(a + b) / 2) > 0
            else:
                return self._arm(switch)
            return switch.args[1 if is_above else 2]

        def whole(bits: int, tolerance: arb, far: arb) -> tuple[arb, arb]:
            """The integral up to the cut-offs, and a ball for the tails, each below `far`."""
            total, beyond, edges = arb(0), arb(0), list(breaks)
            for side in sides:
                edge, bound = self._tail(node, breaks, side, arm, far)
                edges = [*edges, edge] if side > 0 else [edge, *edges]
                beyond += bound * arb(0, 1)
            for a, b in pairwise(edges):
                advance("proving")
                total += self._piece(node, a, b, arm, bits, tolerance)
            return sign * total, beyond

        unit = arb(2) ** -self._bits
        found = sum(whole(self._bits, unit, unit), arb(0))
        if abs(found) < _SMALL and found.rel_accuracy_bits() < self._bits - _SLACK_BITS:
            rough = whole(_ROUGH_BITS, arb(0), unit)[0] if found.contains(0) else found
            size = rough.abs_lower()
            if size > 0:
                return sum(whole(self._bits, size * unit, size * unit), arb(0))
        return found

    def _at(self, node: Node, variable: int, value: float) -> arb:
        """The ball of a node with its bound variable set to `value`."""
        return self(self._graph.at(node, variable, self._graph.number(Fraction(value))))

    def _tail(
        self, node: Node, breaks: list[arb], side: int, arm: Arm, tolerance: arb
    ) -> tuple[arb, arb]:
        """A point beyond which the integral is negligible, and a bound on what lies there."""
        edge, binder = _NEAREST, node.data
        start = max([0.0, *(side * float(cut) for cut in breaks)])
        while (edge := edge + edge // 4) < _FARTHEST + 2 * start:
            if all(side * cut < edge for cut in breaks):
                with suppress(UnboundedError):
                    at = arb(side * edge)
                    beyond = partial(arm, at, 2 * at)
                    bound = tail(
                        node.args[0], binder.variable, at, side, binder.gaussian, self, beyond
                    )
                    if bound < tolerance:
                        return at, bound
        raise unproved("an integrand whose form shows no exponential bound on its tails")

    def _piece(self, node: Node, a: arb, b: arb, arm: Arm, bits: int, tolerance: arb) -> arb:
        """The ball of an integral from a to b, between which no kink lies.

        Arb calls the integrand at the nodes of its rule, which are thin balls, and on wide complex
        balls to bound the error. It sets `analytic` where the integrand must be holomorphic. Only
        the wide balls need the costlier `Scaled` numbers.
        """
        t, body = node.data.variable, node.args[0]
        steps = _planned(body, t, partial(arm, a, b), {})
        constants = {part: acb(self(part)) for part in steps if t not in part.free}
        lifted = constants, {part: Scaled(value) for part, value in constants.items()}
        moving = [(part, given) for part, given in steps.items() if given]
        variable, piece, thin = self._graph.variable(t), (t, *_exactly(a, b)), _THIN * (b - a)

        def run(x: acb, analytic: bool, is_wide: bool) -> acb:
            # Integrals over one piece meet at many of their points.
            lift, operate = (Scaled, scaled) if is_wide else (acb, plainly)
            values = self._points.setdefault(
                (piece, analytic, is_wide, *_exactly(x.real, x.imag)), {variable: lift(x)}
            )
            values.update(lifted[is_wide])
            for part, given in moving:
                if part not in values:
                    values[part] = operate(part, [values[g] for g in given], analytic)
            found = values[body]
            found = found.value if is_wide else found
            return found * gaussian_density(x) if node.data.gaussian else found

        def integrand(x: acb, analytic: bool) -> acb:
            if not analytic and x.rad() < thin and (found := run(x, False, False)).is_finite():
                return found
            return run(x, analytic, True)

        return _arb_integral(integrand, a, b, arb(2) ** -bits, tolerance)


def _planned(node: Node, t: int, arm: Callable[[Node], Node], steps: Steps) -> Steps:
    """`steps` with `node` listed after its arguments. Of a switch, only the arm that holds."""
    if node not in steps:
        given = () if t not in node.free else (arm(node),) if node.op == "select" else node.args
        for part in given:
            _planned(part, t, arm, steps)
        steps[node] = given
    return steps


def _exactly(*balls: arb) -> Iterator[object]:
    """A key that tells balls apart, however close they are."""
    return (part.man_exp() for ball in balls for part in (ball.mid(), ball.rad()))


def require_known(formulas: sp.Basic) -> None:
    """Refuses a constant that only SymPy can evaluate, on which a comparison may have rested."""
    for call in formulas.atoms(sp.Function):
        if call.is_number and enclosure(call, 2) is None:
            raise unproved(f"the constant {call}")


def _arb_integral(
    integrand: Callable[[acb, bool], acb], a: arb, b: arb, relative: arb, absolute: arb
) -> arb:
    """Arb's rigorous integral, with any exception from the integrand raised afterwards.

    Arb goes on calling after an exception, such as an interrupt, so zeros are returned to end it
    soon.
    """
    raised: list[BaseException] = []

    def guarded(x: acb, analytic: bool) -> acb:
        try:
            return acb(0) if raised else integrand(x, analytic)
        except BaseException as error:
            raised.append(error)
            return acb(0)

    found = acb.integral(
        guarded, a, b, rel_tol=relative, abs_tol=absolute, eval_limit=_MOST_CALLS, use_heap=True
    )
    if raised:
        raise raised[0]
    # An imaginary part shows that the integrand is not real, as the root of a negative number.
    return found.real if found.imag.contains(0) else arb("nan")


def _check(node: Node, inside: bool = False) -> None:
    """Refuses a node that no proof covers. `inside` tells whether it lies in an integrand."""
    if node.op in _UNKNOWN or (inside and node.op in ("integral", "sum")):
        raise unproved(_UNKNOWN.get(node.op, _UNKNOWN["smoothed"]))
    if node.op in ("special", "foreign"):
        raise unproved(f"the function {node.data[0].__name__}")
    if node.op == "constant" and node.data is sp.nan:
        raise unproved(A_LIMIT)
    if node.op == "constant" and enclosure(node.data, 2) is None:
        raise unproved(f"the constant {node.data}")
    if node.op == "call" and node.data in ("floor", "ceiling"):
        raise unproved(f"the function {node.data}")
    if inside and node.op == "call" and node.data not in FUNCTIONS:
        raise unproved(f"{node.data} inside an average")


def _in_order(points: list[arb]) -> list[arb]:
    """The distinct points in ascending order. It raises if two overlap without being equal."""
    found: list[arb] = []
    for point in sorted(points, key=arb.mid):
        if not found or found[-1] < point:
            found.append(point)
        elif not (found[-1] is point or found[-1] == point):
            raise CloseKinksError(*unproved("two kinks that may coincide").args)
    return found
