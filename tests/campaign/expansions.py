"""Series of random theories, against a solve so close to the centre that every term shows."""

import random
from typing import NamedTuple

import sympy as sp
from sympy import Abs, Heaviside, Max, atan, cos, cosh, erf, exp, log, sqrt, tanh

from campaign.judging import mp
from replica import Average, H, ReplicaError, Theory
from replica.symbolic.functions import phi

q, t, x, alpha = sp.symbols("q t x alpha")
SHAPES = [
    *(H(x), phi(x), tanh(x), erf(x), atan(x), cos(x), tanh(x) ** 2, x * H(x), 1 / (1 + x**2)),
    *(log(2 * cosh(x)), log(H(x)), H(x) * log(H(x)), phi(x) / H(x), log(1 + exp(x))),
    *(sqrt(1 + x**2), Abs(x), Max(0, x) ** 2, Heaviside(x), exp(-Abs(x))),
]
DISTANCE, DIGITS = sp.Rational(1, 10**16), 65
# The first omitted coefficient may be large, but a wrong one that is shown costs 1e16 times more.
LARGEST_COEFFICIENT = 10**9


class Draw(NamedTuple):
    equation: sp.Expr
    observable: sp.Expr
    at: sp.Expr
    order: int


def draw(seed):
    rng = random.Random(seed)

    def number():
        return sp.Rational(rng.randint(1, 5), rng.randint(1, 3)) * rng.choice([1, -1])

    def average(*widths):
        shift = number() * rng.choice([0, 0, 1, q, sqrt(q)])
        argument = number() * rng.choice(widths) * t + shift
        return Average(
            rng.choice(SHAPES).xreplace({x: argument}) * t ** rng.choice([0, 0, 1, 2]), t
        )

    at, widths = rng.choice([0, 0, sp.oo]), [sqrt(q), sqrt(q / (1 + q)), q, 1]
    # It is bounded, so that the only solution near the centre is the small one.
    response = 1 + 1 / (2 + rng.choice([average(*widths), q]) ** 2)
    equation = q - response * (alpha if at == 0 else 1 / alpha)
    return Draw(equation, average(*widths, 1 / sqrt(q)), at, rng.randint(1, 3))


def outcome(seed):
    equation, observable, at, order = draw(seed)
    theory = Theory(
        equations=[equation],
        order_parameters={q: (0, sp.oo)},
        controls={alpha: (0, sp.oo)},
        observables={"mean": observable},
    )
    near = DISTANCE if at == 0 else 1 / DISTANCE
    try:
        series = theory.series("mean", order=order, at=at, digits=DIGITS)
    except ReplicaError as error:
        return "refused", str(error)
    try:
        truth = mp.mpf(str(theory.solve(alpha=near, digits=DIGITS)["mean"]))
    except ReplicaError as error:
        return "unchecked", str(error)
    value, omitted = (
        mp.mpf(str(part.subs(alpha, near).evalf(DIGITS + 10)))
        for part in (series.removeO(), series.getO().expr)
    )
    if abs(value - truth) <= LARGEST_COEFFICIENT * omitted + abs(truth) / 10 ** (DIGITS - 2):
        return "right", ""
    return "WRONG", f"{sp.N(series, 4)} is off by {mp.nstr(value - truth, 3)}"
