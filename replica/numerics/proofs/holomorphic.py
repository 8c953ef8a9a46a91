"""An integrand's operations on complex balls, as Arb's integrator needs them (Johansson 2018).

With `analytic`, a result is finite only if the operation is holomorphic all over its arguments. On
a wide ball an exponential surrounds zero, and so has no reciprocal or logarithm. There it is kept
apart as a `Scaled`, in which equal exponents cancel exactly, as they do in φ/H.
"""

import operator
from collections.abc import Hashable, Mapping
from fractions import Fraction
from functools import cache
from typing import NamedTuple

from flint import acb, arb, ctx, fmpq

from replica.numerics.arithmetic.balls import Balls
from replica.numerics.graph.nodes import Node

OPERATORS = {name: getattr(operator, name) for name in ("add", "sub", "mul", "neg")}
OPERATORS |= {"div": operator.truediv, "hold": lambda x: x}
# Away from their poles, which Arb reports, these have no cut.
_MEROMORPHIC = ("erf", "exp", "gamma", "cosh", "sinh", "tanh", "cos", "sin", "tan")
FUNCTIONS = (*_MEROMORPHIC, "H", "phi", "log", "abs", "atan")

Exponent = Mapping[Hashable, tuple[fmpq, acb]]
"""A sum of multiples of functions that are real on the real line, each under a name."""


def plainly(node: Node, args: list[acb], analytic: bool) -> acb:
    """The operation of `node` on complex balls. A switch is given only the arm that holds."""
    if node.op in OPERATORS or node.op == "select":
        return OPERATORS.get(node.op, OPERATORS["hold"])(*args)
    (x,) = args
    if node.op == "power":
        return _power(x, node.data, analytic)
    if node.data in ("log", "abs"):
        return x.log(analytic=analytic) if node.data == "log" else x.real_abs(analytic=analytic)
    if node.data == "atan":
        # The cuts of atan run along the imaginary axis, outwards from ±i.
        return x.atan() if abs(x.imag) < 1 or not x.real.contains(0) else acb("nan")
    if node.data in ("H", "phi"):
        return (
            gaussian_density(x)
            if node.data == "phi"
            else (x * _constants(ctx.prec)[1]).erfc() * 0.5
        )
    return getattr(x, node.data)()


def gaussian_density(x: acb) -> acb:
    """The Gaussian density φ on a complex ball."""
    return (x * x * -0.5).exp() * _constants(ctx.prec)[0]


@cache
def _constants(bits: int) -> tuple[arb, arb]:
    """The numbers 1/√(2π) and 1/√2 at the precision in force; `bits` is the cache's key."""
    return (2 * arb.pi()).rsqrt(), arb(2).rsqrt()


def _power(x: acb, exponent: Fraction, analytic: bool) -> acb:
    """A rational power of a complex ball, on the principal branch."""
    if exponent.denominator == 1:
        return x ** int(exponent) if exponent > 0 else (1 / x) ** int(-exponent)
    return x.pow(Balls.number(exponent), analytic=analytic)


class Scaled(NamedTuple):
    """The number mantissa·exp(exponent), whose exponent is kept as a symbolic sum.

    Its terms are keyed by the graph's nodes. So exp(x)/exp(x) cancels by name, however wide the
    ball of x is, where the difference of the two balls would only be wider.
    """

    mantissa: acb
    exponent: Exponent = {}

    @property
    def logarithm(self) -> acb:
        """The value of the exponent."""
        return sum((x * c for c, x in self.exponent.values()), acb(0))

    @property
    def value(self) -> acb:
        """The number as a single complex ball."""
        return self.mantissa * self.logarithm.exp() if self.exponent else self.mantissa


def scaled(node: Node, args: list[Scaled], analytic: bool) -> Scaled:
    """The operation of `node` on `Scaled` numbers, which keeps exponentials apart where it can."""
    a, b = args[0], args[-1]
    if node.op in ("hold", "select", "neg"):
        return Scaled(-a.mantissa, a.exponent) if node.op == "neg" else a
    if node.op in ("mul", "div"):
        exponent = _combined(a.exponent, b.exponent, 1 if node.op == "mul" else -1)
        return Scaled(OPERATORS[node.op](a.mantissa, b.mantissa), exponent)
    if node.op in ("add", "sub"):
        return _sum(a, b if node.op == "add" else Scaled(-b.mantissa, b.exponent))
    if node.op == "power":
        times = fmpq(node.data.numerator, node.data.denominator)
        return Scaled(_power(a.mantissa, node.data, analytic), _combined({}, a.exponent, times))
    if node.data == "log":
        return Scaled(a.mantissa.log(analytic=analytic) + a.logarithm)
    # The key is the argument without its sign, so that exp(x) and exp(-x) cancel.
    x, inner = a.value, node.args[0]
    sign, inner = (-1, inner.args[0]) if inner.op == "neg" else (1, inner)
    # Well to one side of 0, cosh and H are an exponential times a factor that varies slowly.
    side = 1 if x.real > 1 else -1 if x.real < -1 else 0
    if node.data == "exp":
        return Scaled(acb(1), {inner: (fmpq(sign), sign * x)})
    if node.data == "cosh" and side:
        return Scaled((1 + (-2 * side * x).exp()) / 2, {inner: (fmpq(side * sign), sign * x)})
    if node.data == "phi" or (node.data == "H" and side):
        # The key (inner, 2) stands for x². H is φ times Mills' ratio, and on the left 1 - H(-x).
        density = acb(_constants(ctx.prec)[0]) * (1 if node.data == "phi" else _mills(side * x))
        found = Scaled(density, {(inner, 2): (fmpq(-1, 2), x * x)})
        return Scaled(1 - found.value) if node.data == "H" and side < 0 else found
    return Scaled(plainly(node, [x], analytic))


def _mills(x: acb) -> acb:
    """Mills' ratio H(x)/φ(x), for Re x > 0.

    It is ∫exp(-x s - s²/2) ds over s > 0, so its slope is below 1/(Re x)².
    """
    centre = x.mid()
    slack = arb(0, x.rad() / x.real.lower() ** 2)
    # The ratio is U(1/2, 1/2, x²/2)/√2, taken at the midpoint. The slope bounds the rest.
    ratio = (centre * centre / 2).hypgeom_u(0.5, 0.5) * _constants(ctx.prec)[1]
    return ratio + acb(slack, slack)


def _combined(a: Exponent, b: Exponent, times: int | fmpq) -> Exponent:
    """The exponent a + times·b, without the terms that cancel."""
    if not b:
        return a
    found = dict(a)
    for name, (count, x) in b.items():
        if total := found.pop(name, (0, x))[0] + times * count:
            found[name] = total, x
    return found


def _sum(a: Scaled, b: Scaled) -> Scaled:
    """The sum of two `Scaled` numbers, with the exponent of the larger.

    The other term is then multiplied by a small exponential, whose wide ball does little harm.
    """
    if not (gap := _combined(b.exponent, a.exponent, -1)):
        return Scaled(a.mantissa + b.mantissa, a.exponent)
    logarithm = Scaled(acb(1), gap).logarithm
    if b.mantissa.abs_upper() * logarithm.real.mid().exp() > a.mantissa.abs_upper():
        return Scaled(a.mantissa * (-logarithm).exp() + b.mantissa, b.exponent)
    return Scaled(a.mantissa + b.mantissa * logarithm.exp(), a.exponent)
