"""Bounds on a formula over a real interval of any width, where a ball would lose its sign."""

import operator
from fractions import Fraction

from flint import acb, arb

from campaign.grammar.balls import FUNCTIONS, ball

EVEN = ("cosh", "sech", "logcosh", "Abs")
INF = arb("inf")
# Each function of the grammar is monotonic, in its argument or in its modulus, between these.
ENDS = {
    **dict.fromkeys(("exp", "softplus"), (0, INF)),
    **dict.fromkeys(("cosh", "logcosh", "Abs", "log"), (None, INF)),
    **dict.fromkeys(("H", "fermi", "sech"), (1, 0)),
    **{"tanh": (-1, 1), "Heaviside": (0, 1), "logH": (0, -INF)},
}
FAR = 10**6


class Unbounded(Exception):
    """No bound was found on this interval."""


def hull(*values):
    if not all(v.rad().is_finite() and not v.is_nan() for v in values):
        raise Unbounded
    return min(v.lower() for v in values), max(v.upper() for v in values)


def magnitudes(low, high):
    if low < 0 < high:
        return arb(0), max(-low, high)
    return hull(abs(low), abs(high))


def enclosing(name, x):
    """Values that enclose the function's at x, also where x is too large for Arb."""
    found = FUNCTIONS[name](acb(x), False).real
    if found.is_finite():
        return [found]
    end = ENDS[name][x > 0]
    if end is None or not abs(x) > FAR:
        raise Unbounded
    return [FUNCTIONS[name](acb(FAR if x > 0 else -FAR), False).real, arb(end)]


def raised(x, exponent):
    if x.is_finite():
        return x ** (int(exponent) if exponent.denominator == 1 else ball(exponent))
    return arb(0) if exponent < 0 else x if exponent % 2 else INF


def combined(op, x, y):
    if op is operator.mul and (x.is_zero() or y.is_zero()):
        return arb(0)
    if not (x.is_finite() and y.is_finite()):
        vanishes = op is operator.truediv and x.is_finite()
        return arb(0) if vanishes else INF if (x > 0) == (y > 0) else -INF
    return op(x, y)


def bounds(tree, low, high):
    match tree:
        case Fraction():
            return hull(ball(tree))
        case str():
            return low, high
        case ("pow", base, exponent):
            ends = bounds(base, low, high)
            if exponent < 0 and not (ends[0] > 0 or ends[1] < 0):
                raise Unbounded
            if exponent % 2 == 0:
                ends = magnitudes(*ends)
            return hull(*(raised(end, exponent) for end in ends))
        case (op, left, right):
            first, second = bounds(left, low, high), bounds(right, low, high)
            if op in ("Max", "Min"):
                return tuple(map(max if op == "Max" else min, first, second))
            if op is operator.truediv and not (second[0] > 0 or second[1] < 0):
                raise Unbounded
            if op in (operator.add, operator.sub):
                return hull(*map(op, first, second[:: op(0, 1)]))
            return hull(*(combined(op, x, y) for x in first for y in second))
    name, operand = tree
    ends = bounds(operand, low, high)
    if name in EVEN:
        ends = magnitudes(*ends)
    return hull(*enclosing(name, ends[0]), *enclosing(name, ends[1]))
