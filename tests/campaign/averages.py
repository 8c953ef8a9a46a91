"""Averages of random integrands, against a plain adaptive rule that is told where the features are.

Half of them hide a narrow peak of order-one mass, often inside a curved argument.
"""

import math
import random
from typing import NamedTuple

import sympy as sp
from flint import arb, fmpq
from sympy import Abs, Heaviside, Max, Min, asinh, atan, cos, cosh, erf, exp, log, sin, sqrt, tanh

from campaign.judging import decades, is_right, mp
from replica import Average, H, ReplicaError
from replica.numerics.arithmetic.balls import precision, raw
from replica.numerics.solvers.evaluate import evaluate
from replica.symbolic.functions import phi

REACH = 45
t, x, c = sp.symbols("t x c")

SHAPES = [
    *(H(x), phi(x), tanh(x), erf(x), atan(x), asinh(x), x, x**2, tanh(x) ** 2, 1 - tanh(x)),
    *(1 / (1 + x**2), log(1 + x**2), sqrt(1 + x**2), 1 / (1 + x**4), cosh(x) ** -2),
    *(log(2 * cosh(x)), log(1 + exp(x)), 1 / (1 + exp(x)), log(1 + exp(x) + c * exp(2 * x))),
    *(log(H(x)), H(x) * log(H(x)), phi(x) / H(x), H(x) ** sp.Rational(1, 7), exp(-H(x) / sqrt(c))),
    *(log(c + H(x)), 1 / (c + H(x)), sp.cbrt(c + H(x)), log(c + H(x) - H(x + 1)), log(c + phi(x))),
    *(1 / (c + tanh(x) ** 2), 1 / (c + exp(-(x**2))), log(1 + c + tanh(x)), 1 / (1 + c + erf(x))),
    *(Abs(x), Max(0, x), Heaviside(x), exp(-Abs(x)), Min(1, Abs(x))),
]
GENTLE = [sin(x), cos(x), exp(x / 10), cosh(x / 10)]
PEAKS = [
    *(phi(x), cosh(x) ** -2, H(x) * H(-x), H(x) - H(x + 1), H(x**2), exp(-(x**4))),
    *(1 - tanh(x) ** 2, 1 - erf(x) ** 2, exp(-sqrt(1 + x**2)), log(1 + phi(x) / c)),
    *((1 + x**2) ** -6, (1 + x**2) ** -3 * (2 + x**2) ** -2, (1 + x**2) ** -(sp.pi**2)),
    *(exp(x) / (1 + exp(x)) ** 2, 1 / (2 + exp(x) + exp(-x)), 1 / (1 + c * cosh(x))),
    *(phi(x) / (c + H(x)), phi(x) / (c + phi(x)), 1 / (1 + c * exp(x**2)), 1 / (1 + x**8)),
]
CURVES = [t**2, t**3 + t, tanh(t / 3), sqrt(1 + t**2), exp(t / 2), log(cosh(t)), asinh(t)]

IN_ARB = {
    **{f: getattr(arb, f.__name__) for f in (exp, log, tanh, cosh, sin, cos, atan, asinh, erf)},
    H: lambda x: (x / arb(2).sqrt()).erfc() / 2,
    phi: lambda x: (-x * x / 2).exp() / (2 * arb.pi()).sqrt(),
    Abs: abs,
    Max: max,
    Min: min,
    Heaviside: lambda x, _: arb(int(x > 0)),
    sp.Add: lambda *terms: sum(terms),
    sp.Mul: lambda *factors: math.prod(factors),
    sp.Pow: pow,
}


class Draw(NamedTuple):
    body: sp.Expr
    features: list
    """The centre and the steepness of each."""
    digits: int


def draw(seed):
    rng, features = random.Random(seed), []

    def number(lowest, highest, signs=(1,)):
        return rng.choice(signs) * sp.Rational(decades(rng, lowest, highest))

    def factor():
        gentle = rng.random() < 0.1
        slope = number(-1.5, 1.5 if gentle else rng.choice([1, 2, 4]), (1, -1))
        centre = number(-2, 1, (0, 1, -1, 1, -1))
        features.append((centre, slope))
        shape = rng.choice(GENTLE if gentle else SHAPES)
        return shape.xreplace({x: slope * (t - centre), c: number(-8, 0)})

    def peak():
        curve, shift = rng.choice([t, rng.choice(CURVES)]), number(-1, 0.5, (0, 1, -1))
        place, rate = number(-3, 0.6, (1, -1)), number(0, 7, (1, -1))
        slope = sp.Rational(str((rate * curve.diff(t).subs(t, place)).evalf(3)))
        features.extend((shift + side * place, slope) for side in (1, -1))
        argument = rate * (curve.subs(t, t - shift) - curve.subs(t, place))
        floor = number(-rng.choice([2, 8, 30]), 0)
        return abs(slope) * rng.choice(PEAKS).xreplace({x: argument, c: floor})

    def product(*counts):
        return sp.Mul(*(factor() for _ in range(rng.choice(counts))))

    if rng.random() < 0.5:
        body = product(0, 1, 1, 2) + peak() * product(0, 0, 1)
    else:
        body = product(1, 2, 2, 3) + number(-6, 0, (0, 1, -1)) * product(1, 2)
    return Draw(body, features, round(5 * 6 ** rng.random()))


def compiled(expr):
    if expr == t:
        return lambda point: point
    if expr.is_number:
        value = arb(fmpq(expr.p, expr.q)) if expr.is_Rational else arb(str(expr.evalf(150)))
        return lambda _: value
    function, args = IN_ARB[type(expr)], [compiled(arg) for arg in expr.args]
    return lambda point: function(*(arg(point) for arg in args))


def by_bisection(body, features, digits):
    """A ball that should hold the average: Gauss–Legendre panels, halved until they agree."""
    ladder = [
        side * k for side in (1, -1) for k in (0, 1, 3, 6, 12, 24, *(4**k for k in range(3, 12)))
    ]
    marks = {centre + k / slope for centre, slope in features for k in ladder}
    marks |= set(map(sp.Integer, range(-REACH, REACH + 1, 5)))
    ends = [arb(fmpq(mark.p, mark.q)) for mark in sorted(marks) if abs(mark) <= REACH]
    count, integrand = digits // 2 + 8, compiled(body * phi(t))
    rule = [arb.legendre_p_root(count, k, weight=True) for k in range(count)]

    def panel(lower, upper):
        half = (upper - lower) / 2
        return (
            lower,
            upper,
            half * sum(w * integrand((lower + half * (1 + u)).mid()) for u, w in rule),
        )

    pending, total = list(map(panel, ends, ends[1:])), arb(0)
    sums = [value for *_, value in pending]
    size = (abs(sum(sums)) + sum(map(abs, sums)) / 10**12).mid()
    while pending:
        lower, upper, whole = pending.pop()
        halves = panel(lower, (lower + upper) / 2), panel((lower + upper) / 2, upper)
        finer = halves[0][2] + halves[1][2]
        if abs(finer - whole) > size / 10 ** (digits + 8):
            pending += halves
        else:
            total += finer + arb(0, (finer - whole).abs_upper())
    return total


def outcome(seed):
    body, features, digits = draw(seed)
    try:
        ((value, error),) = evaluate([Average(body, t)], digits)
    except ReplicaError as refusal:
        return "refused", str(refusal)
    with precision(4 * digits + 200):
        ball = by_bisection(body, features, digits)
    if ball.is_finite() and abs(ball) > 1e-300 and ball.rel_accuracy_bits() > 3.33 * (digits + 1):
        truth = mp.make_mpf(raw(ball))
    else:
        # It cancels, or its mass lies farther out than the plain rule looks.
        try:
            truth = mp.mpf(str(evaluate([Average(body, t)], 2 * digits)[0].value))
        except ReplicaError as refusal:
            return "unchecked", str(refusal)
    if is_right(value, truth, digits, error):
        return "right", ""
    return "WRONG", f"{value}, not {mp.nstr(truth, digits + 3)}"
