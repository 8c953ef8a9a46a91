"""A problem as one line of a user's Python, and what counts as a right answer to it."""

import re
from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

import sympy as sp
from flint import arb, ctx

from replica import Average, H, Theory

RIGHT, RIGHTLY_REFUSED, REFUSED = "right", "refused-rightly", "refused"
UNCHECKED, WRONG, CRASHED, SLOW = "unchecked", "WRONG", "CRASHED", "OVER-60-S"
# Something that was planted is not in the answer: with a warning, or in silence.
WARNED, MISSED = "warned", "MISSED"
DIGITS = (6, 6, 8, 10, 10, 12, 15, 15, 15, 20, 25, 30)


class Problem(NamedTuple):
    call: str
    """An expression in `NAMES`."""
    judge: Callable[[Any], tuple[str, str]]
    """The verdict on what the call returns, and what was seen."""
    has_answer: bool = True


@lru_cache(maxsize=8)
def formula(text):
    return sp.sympify(text, locals=dict(NAMES), rational=True)


def respelled(f):
    f = f.replace(sp.cosh, lambda u: (sp.exp(u) + sp.exp(-u)) / 2)
    f = f.replace(sp.tanh, lambda u: 1 - 2 / (1 + sp.exp(2 * u)))
    f = f.replace(sp.Heaviside, lambda u, h: sp.Piecewise((1, u > 0), (0, u < 0), (h, True)))
    return f.replace(H, lambda u: sp.erfc(u / sp.sqrt(2)) / 2)


def state(branch, points):
    return next((point for point in points if point.branch == branch), {})


NAMES = {
    **{name: sp.Symbol(name) for name in "abcpqtxyzT"},
    **{"Average": Average, "H": H, "Theory": Theory, "oo": sp.oo},
    **{"F": formula, "respelled": respelled, "state": state},
}


def build_formulas(call):
    """SymPy alone can take minutes to construct one, which is not the engine's time."""
    for text in re.findall(r"F\('(.*?)'\)", call):
        formula(text)


def ask(call):
    return eval(call, dict(NAMES))


def last_unit(number, digits):
    exponent = (abs(number).log() / arb(10).log() + arb(10) ** -50).mid().floor()
    return arb(10) ** (exponent - digits + 1)


def claim(point, name, digits):
    """The printed value, and how far it may be from the truth."""
    printed = arb(str(point[name]))
    if printed.is_zero():
        # The bound is itself printed to a few digits.
        return printed, arb(str(point.errors[name])) * 1.1
    return printed, last_unit(printed, digits)


def is_near(printed, reach, truth):
    return printed.is_finite() and not abs(printed - truth) > reach


def judge_value(name, truth, digits):
    """The judge of a point. A truth of None does not exist."""

    def judge(point):
        if name not in point:
            return (RIGHTLY_REFUSED if truth is None else REFUSED), f"{name} is left out"
        if truth is None:
            return WRONG, f"{point[name]}, where there is no value"
        with ctx.workprec(400):
            if is_near(*claim(point, name, digits), truth):
                return RIGHT, ""
        seen = f"{point[name]} (error {point.errors[name]})"
        return WRONG, f"{seen}, not {truth.str(digits + 2, radius=False)}"

    return judge
