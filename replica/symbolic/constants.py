"""Exact constants, such as 1 - cos(10⁻¹⁶), as balls that are sure to hold them.

SymPy's `evalf` rounds the argument of most functions without keeping track, so a constant whose
terms cancel can come out with the wrong digits, or the wrong sign. Arb (Johansson 2017) bounds
every rounding, and is run here at rising precision until the digits that are wanted are certain.
"""

import operator
import sys
from collections import defaultdict
from collections.abc import Callable
from functools import lru_cache, reduce

import sympy as sp
from flint import arb, ctx, fmpq
from sympy.utilities.iterables import sift

from replica.runtime.isolation import TURN
from replica.symbolic.functions import H, phi

_SPARE_BITS = (32, 512, 8192)
"""How much may cancel. The last allows products of a dozen of the smallest inputs, 10⁻²⁰⁰."""
_DOUBLE_BITS = 53

_SAME_IN_ARB = (
    *(sp.exp, sp.log, sp.erf, sp.erfc, sp.erfinv, sp.gamma),
    *(sp.cos, sp.sin, sp.tan, sp.cot, sp.sec, sp.csc, sp.acos, sp.asin, sp.atan),
    *(sp.cosh, sp.sinh, sp.tanh, sp.coth, sp.sech, sp.csch, sp.acosh, sp.asinh, sp.atanh),
)
_OPERATIONS: dict[type, Callable[..., arb]] = {
    **{kind: getattr(arb, kind.__name__) for kind in _SAME_IN_ARB},
    sp.Add: lambda *terms: reduce(operator.add, terms),
    sp.Mul: lambda *factors: reduce(operator.mul, factors),
    sp.Pow: operator.pow,
    sp.Abs: abs,
    H: lambda x: (x / arb(2).sqrt()).erfc() / 2,
    phi: lambda x: (-x * x / 2).exp() / (2 * arb.pi()).sqrt(),
    type(sp.pi): arb.pi,
    type(sp.E): arb.const_e,
}


def enclosure(constant: sp.Expr, bits: int) -> arb | None:
    """A ball about `constant` with this relative accuracy, unless the constant is all but zero.

    None if Arb does not know one of its functions, or finds no real value.
    """
    for spare in _SPARE_BITS:
        with TURN, ctx.workprec(bits + spare):
            ball = _ball(constant)
        if ball is None or ball.rel_accuracy_bits() >= bits:
            break
    return ball if ball is not None and ball.is_finite() else None


def _ball(constant: sp.Expr) -> arb | None:
    if constant.is_Rational:
        return arb(fmpq(int(constant.p), int(constant.q)))
    if (operation := _OPERATIONS.get(type(constant))) is None:
        return None
    arguments = [_ball(argument) for argument in constant.args]
    return None if any(a is None for a in arguments) else operation(*arguments)


@lru_cache(maxsize=4096)
def sign_of_constant(constant: sp.Expr) -> int | None:
    """+1, 0 or -1; None if the constant is not real, or cannot be told from zero."""
    if constant.is_Rational:
        return int(constant.p > 0) - int(constant.p < 0)
    if (ball := enclosure(constant, 2)) is None:
        sign = sp.sign(constant)
        return int(sign) if sign.is_Integer else None
    return 1 if ball > 0 else -1 if ball < 0 else 0 if constant.is_zero else None


@lru_cache(maxsize=4096)
def nearest_double(constant: sp.Expr) -> float:
    ball = None if constant.is_Atom else enclosure(constant, _DOUBLE_BITS)
    return float(constant) if ball is None else 0.0 if ball.contains(0) else float(ball)


def cancels(constant: sp.Expr) -> bool:
    """Whether doubles would lose most digits of a value that they could hold."""
    with TURN, ctx.workprec(_DOUBLE_BITS):
        rough = _ball(constant)
    if rough is None or rough.rel_accuracy_bits() > _DOUBLE_BITS // 2:
        return False
    return sys.float_info.min < abs(nearest_double(constant)) < sys.float_info.max


def gathered(total: sp.Add) -> sp.Expr:
    """This sum, with like terms joined where their constant factors cancel."""
    factors: dict[sp.Expr, list[sp.Expr]] = defaultdict(list)
    for term in total.args:
        constant, rest = sift(sp.Mul.make_args(term), lambda f: f.is_number, binary=True)
        factors[sp.Mul(*rest)].append(sp.Mul(*constant))
    for rest, constants in factors.items():
        if len(constants) > 1 and cancels(joined := sp.Add(*constants)):
            total += sp.UnevaluatedExpr(joined) * rest - sp.Add(*(c * rest for c in constants))
    return total
