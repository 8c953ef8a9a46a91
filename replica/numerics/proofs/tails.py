"""A proved bound on an integral from some point to infinity, from the form of the integrand.

With s ≥ 0 the distance from that point, each node gets quadratics in s that bound its value, or the
logarithm of its size. Their coefficients are compared one by one, which is enough for s ≥ 0. If the
integrand's logarithm is below a - b·s with b > 0, the integral is below exp(a)/b.

For φ(t) beyond t = 5, for example, the logarithm is below -25/2 - 5·s. A `Quadratic` is its three
coefficients, from the constant up, and a `Pair` is a lower and an upper bound. A missing bound is
None, so `a and f(a)` is f(a) where there is one.
"""

from collections.abc import Callable
from typing import NamedTuple

from flint import arb

from replica.numerics.graph.nodes import Node

Quadratic = tuple[arb, arb, arb]
Pair = tuple[Quadratic, Quadratic]


class UnboundedError(Exception):
    """The form of an integrand shows no bound from this point on."""


class Growth(NamedTuple):
    """The quadratics in s that are known to bound a node. Each may be missing."""

    value: Pair | None = None
    """A lower and an upper bound on the value."""
    most: Quadratic | None = None
    least: Quadratic | None = None
    """`most` and `least` are an upper and a lower bound on ln|value|."""
    sign: int = 0
    """The sign of the value, or 0 if it is not known."""


def _constant(c: arb | float) -> Quadratic:
    return arb(c), arb(0), arb(0)


def _sum(a: Quadratic, b: Quadratic) -> Quadratic:
    return a[0] + b[0], a[1] + b[1], a[2] + b[2]


def _times(a: Quadratic, c: arb | float) -> Quadratic:
    return a[0] * c, a[1] * c, a[2] * c


def _above(a: Quadratic, b: Quadratic) -> Quadratic:
    """A quadratic that is at least as large as both, for s ≥ 0."""
    return a[0].max(b[0]), a[1].max(b[1]), a[2].max(b[2])


def _size(value: Pair) -> Quadratic:
    """An upper bound on the size of a value, from its lower and upper bounds."""
    return _above(value[1], _times(value[0], -1))


def _floor(value: Pair) -> tuple[int, Quadratic]:
    """The sign of a value, and a lower bound on its size; both 0 if the sign is not known."""
    for sign, end in ((1, value[0]), (-1, _times(value[1], -1))):
        if end[0] > 0 and end[1] >= 0 and end[2] >= 0:
            return sign, end
    return 0, _constant(0)


def _square(a: Quadratic) -> Quadratic | None:
    """The square of a polynomial, if that is linear."""
    return (a[0] * a[0], 2 * a[0] * a[1], a[1] * a[1]) if a[2].is_zero() else None


def _logarithm(size: Quadratic) -> Quadratic:
    """A linear upper bound on ln(size), by 1 + x + x² ≤ exp(2x)."""
    a, b, c = (arb(entry.abs_upper()) for entry in size)
    # Raising the constant keeps the bound, and keeps the slope below 3, for a Gaussian to outweigh.
    # The tiny term keeps the logarithm finite.
    a = a + arb(2) ** -400 if b.is_zero() and c.is_zero() else a + b + c + arb(2) ** -400
    return a.log(), b / a + 2 * (c / a).sqrt(), arb(0)


def _of_value(value: Pair) -> Growth:
    """The growth of a value that lies between two quadratics."""
    sign, floor = _floor(value)
    return Growth(
        value, _logarithm(_size(value)), _constant(floor[0].log()) if sign else None, sign
    )


def _exactly(a: Quadratic) -> Growth:
    """The growth of a value that equals this quadratic."""
    return _of_value((a, a))


def _negated(a: Growth) -> Growth:
    value = a.value and (_times(a.value[1], -1), _times(a.value[0], -1))
    return Growth(value, a.most, a.least, -a.sign)


def _values(a: Growth) -> Pair | None:
    """The bounds on a value that are known, or that follow if its size does not grow."""
    if a.value is None and a.most and a.most[1] <= 0 and a.most[2] <= 0:
        top = a.most[0].exp()
        return _constant(0 if a.sign > 0 else -top), _constant(0 if a.sign < 0 else top)
    return a.value


def _added(a: Growth, b: Growth) -> Growth:
    """The growth of a sum. Its size has a lower bound if the signs agree, or one term dominates."""
    x, y, two = _values(a), _values(b), _constant(arb(2).log())
    value = x and y and (_sum(x[0], y[0]), _sum(x[1], y[1]))
    # Bounds on the value are preferred if they show its sign. But for terms of one sign, a bound
    # that `_values` made from a size would lose their rate of decay.
    if value and (a.value and b.value or not a.sign * b.sign > 0) and _floor(value)[0]:
        return _of_value(value)
    # |a + b| is at most twice the larger.
    most = a.most and b.most and _sum(_above(a.most, b.most), two)
    floors = [part.least for part in (a, b) if part.least]
    if a.sign * b.sign > 0:
        # Nothing cancels, so either lower bound holds. That which is larger far out is taken.
        least = max(floors, key=lambda q: [float(c) for c in q[::-1]], default=None)
        return Growth(value, most, least, a.sign)
    # If one term is at least twice the other, the sum keeps its sign and half its size.
    for lead, rest in ((a, b), (b, a)):
        halved = lead.least and _sum(lead.least, _times(two, -1))
        if halved and rest.most and all(p >= q for p, q in zip(halved, rest.most, strict=True)):
            return Growth(value, most, halved, lead.sign)
    return Growth(value, most)


def _vanishes(a: Growth) -> bool:
    """Whether the value is exactly zero."""
    return a.value is not None and all(c.is_zero() for end in a.value for c in end)


def _multiplied(a: Growth, b: Growth) -> Growth:
    """The growth of a product."""
    if (_vanishes(a) and b.most) or (_vanishes(b) and a.most):
        return _exactly(_constant(0))
    value, (x, y) = None, (_values(a), _values(b))
    # The value stays between quadratics if one factor lies between constants, or if both are
    # linear.
    for scale, other in ((x, y), (y, x)):
        if scale and other and all(c.is_zero() for end in scale for c in end[1:]):
            factor = scale[0][0].union(scale[1][0])
            first, second = (_times(end, factor) for end in other)
            value = _times(_above(_times(first, -1), _times(second, -1)), -1), _above(first, second)
    if value is None and x and y and all(end[2].is_zero() for end in (*x, *y)):
        p, q = ([lo.union(hi) for lo, hi in zip(*pair, strict=True)] for pair in (x, y))
        product = p[0] * q[0], p[0] * q[1] + p[1] * q[0], p[1] * q[1]
        value = product, product
    most, least = (u and v and _sum(u, v) for u, v in ((a.most, b.most), (a.least, b.least)))
    return Growth(value, most, least, a.sign * b.sign)


def _raised(a: Growth, exponent: arb, is_odd: bool) -> Growth:
    """The growth of a power."""
    most, least = (bound and _times(bound, exponent) for bound in (a.most, a.least))
    bounds = (most, least) if exponent > 0 else (least, most)
    return Growth(None, *bounds, a.sign if is_odd else abs(a.sign))


def _called(name: str, a: Growth) -> Growth:
    """The growth of the function of this name, from that of its argument."""
    x, log_peak = _values(a), _constant(-(2 * arb.pi()).log() / 2)
    if name == "abs":
        return _negated(a) if a.sign < 0 else a if a.sign else Growth(None, a.most, a.least)
    if name == "log":
        return _of_value((a.least, a.most)) if a.sign > 0 and a.least and a.most else Growth()
    if name in ("tanh", "erf", "sin", "cos", "atan"):
        # Any bound will do, and π/2 is below 2.
        top = 2 if name == "atan" else 1
        return _of_value((_constant(-top), _constant(top)))
    if x is None:
        # These lie between 0 and 1 whatever the argument's size is.
        is_bounded = name in ("H", "phi") or (name == "exp" and a.sign < 0)
        return Growth(None, _constant(0), None, 1) if is_bounded else Growth()
    # These have poles, so they are bounded only where the argument stays between constants.
    if name in ("gamma", "tan") and all(c.is_zero() for end in x for c in end[1:]):
        image = getattr(x[0][0].union(x[1][0]), name)()
        return _exactly(_constant(image)) if image.is_finite() else Growth()
    size, (sign, floor) = _size(x), _floor(x)
    if name == "exp":
        return Growth(None, x[1], x[0], 1)
    if name in ("cosh", "sinh"):
        # exp|x|/2 ≤ cosh x ≤ exp|x|. Only the upper bound is used for sinh, which has a zero.
        least = _sum(floor, _constant(-arb(2).log()))
        return Growth(None, size, least, 1) if name == "cosh" else Growth(None, size)
    # -x²/2 at the least and at the greatest |x|, where those are linear in s.
    near, far = (square and _times(square, -0.5) for square in map(_square, (floor, size)))
    if name == "phi":
        return Growth(None, _sum(near or _constant(0), log_peak), far and _sum(far, log_peak), 1)
    if name != "H":
        return Growth()
    if sign < 0:
        return Growth((_constant(0.5), _constant(1)), _constant(0), _constant(-arb(2).log()), 1)
    # φ(x)/(1 + x) ≤ H(x) ≤ exp(-x²/2), for x ≥ 0.
    slack = _times(_logarithm(_sum(size, _constant(1))), -1)
    return Growth(None, near or _constant(0), far and _sum(_sum(far, log_peak), slack), 1)


class _Growths(dict[Node, Growth]):
    """The growth of each node in s, given that of the variable, with the arguments of `tail`."""

    def __init__(
        self, variable: int, own: Growth, known: Callable[[Node], arb], arm: Callable[[Node], Node]
    ) -> None:
        self._variable, self._own, self._known, self._arm = variable, own, known, arm

    def __missing__(self, node: Node) -> Growth:
        return self.setdefault(node, self._new(node))

    def _new(self, node: Node) -> Growth:
        if self._variable not in node.free:
            return _exactly(_constant(self._known(node)))
        if node.op == "variable":
            return self._own
        if node.op in ("select", "hold"):
            return self[self._arm(node) if node.op == "select" else node.args[0]]
        a, *rest = (self[arg] for arg in node.args)
        if node.op in ("add", "sub"):
            return _added(a, rest[0] if node.op == "add" else _negated(rest[0]))
        if node.op in ("mul", "div"):
            return _multiplied(a, rest[0] if node.op == "mul" else _raised(rest[0], arb(-1), True))
        if node.op == "power" and node.data == 2:
            return _multiplied(a, a)
        if node.op == "power":
            whole = node.data.denominator == 1
            exponent = arb(node.data.numerator) / node.data.denominator
            return (
                _raised(a, exponent, whole and node.data % 2 == 1)
                if whole or a.sign > 0
                else Growth()
            )
        return _negated(a) if node.op == "neg" else _called(node.data, a)


def tail(
    body: Node,
    variable: int,
    start: arb,
    side: int,
    gaussian: bool,
    known: Callable[[Node], arb],
    arm: Callable[[Node], Node],
) -> arb:
    """An upper bound on the integral of |body| from `start` to infinity on this `side`.

    No kink may lie there. `known` gives the ball of a node that is constant, and `arm` the arm that
    a switch takes. It raises `UnboundedError` if no bound follows.
    """

    own = _exactly((start, arb(side), arb(0)))
    found = _Growths(variable, own, known, arm)[body]
    if gaussian:
        found = _multiplied(found, _called("phi", own))
    if _vanishes(found):
        return arb(0)
    # A term in s² that is not positive can be dropped, which leaves a - b·s.
    if found.most is None or not (found.most[1] < 0 and found.most[2] <= 0):
        raise UnboundedError
    return found.most[0].exp() / -found.most[1]
