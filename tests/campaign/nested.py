"""Double integrals of two narrow ridges that cross, against the product of their cross-sections.

A ridge may be smooth, kinked or a box, and a box may be written as the inner integral's ends.
"""

import random
from typing import NamedTuple

import sympy as sp
from sympy import Abs, Heaviside, Max, cosh, exp

from campaign.judging import decades, is_right, mp
from replica import Average, H, ReplicaError
from replica.numerics.solvers.evaluate import evaluate
from replica.symbolic.functions import phi

s, t, x = sp.symbols("s t x")

BOX = Heaviside(x) * Heaviside(1 - x)
UNIT_AREA = [
    *(BOX, BOX, BOX, phi(x), cosh(x) ** -2 / 2, H(x) - H(x + 1), exp(x) / (1 + exp(x)) ** 2),
    *(exp(-Abs(x)) / 2, Max(0, 1 - Abs(x)), 2 * Heaviside(x) * phi(x)),
    *((1 + x**2) ** -4 * 16 / (5 * sp.pi), exp(-(x**4)) / (2 * sp.gamma(sp.Rational(5, 4)))),
]


class Draw(NamedTuple):
    two: sp.Expr
    digits: int


def draw(seed):
    rng = random.Random(seed)

    def number(lowest, highest, signs=(1, -1)):
        return rng.choice(signs) * sp.Rational(decades(rng, lowest, highest))

    tilts = rng.sample([number(-0.5, 0.5, (1,)), number(-0.5, 0.5, (-1, 0))], 2)
    rates = [number(1, 4, (1,)) for _ in tilts]
    height, place = number(-1, 0.5), number(-1, 0.5)
    lines = [height + tilt * (t - place) for tilt in tilts]
    shapes = [rng.choice(UNIT_AREA) for _ in tilts]
    first, second = (
        f.subs(x, b * (s - line)) for f, b, line in zip(shapes, rates, lines, strict=True)
    )
    if shapes[0] == BOX and rng.random() < 0.7:
        inner = sp.Integral(second, (s, lines[0], lines[0] + 1 / rates[0]))
    else:
        inner = Average(first * second / phi(s), s)
    scale = rates[0] * rates[1] * abs(tilts[0] - tilts[1])
    return Draw(Average(1 + scale * inner / phi(t), t), rng.randint(4, 9))


def outcome(seed):
    two, digits = draw(seed)
    try:
        ((value, _),) = evaluate([two], digits)
    except ReplicaError as refusal:
        return "refused", str(refusal)
    return ("right", "") if is_right(value, mp.mpf(2), digits) else ("WRONG", f"{value}, not 2")
