"""Averages, against Arb's integrator and closed forms, and some that do not exist."""

from flint import arb, ctx

from campaign.grammar.balls import Unsettled, is_settled, value
from campaign.grammar.closed import closed_form
from campaign.grammar.formulas import (
    ANY,
    POSITIVE,
    expression,
    modest,
    put,
    signed,
    size,
    with_controls,
)
from campaign.grammar.integrals import average
from campaign.grammar.problems import DIGITS, Problem, judge_value


def free(rng, digits):
    f = expression(rng, "t", ANY, rng.choice([1, 2, 2, 3, 3, 4]))
    return f, average(f, digits)


def closed(rng, digits):
    terms = [closed_form(rng, signed(rng), size(rng)) for _ in range(rng.choice([1, 1, 2, 3]))]
    weights = [signed(rng) for _ in terms]
    f, mean = (
        " + ".join(f"{weight}*{text}" for weight, text in zip(weights, texts, strict=True))
        for texts in zip(*terms, strict=True)
    )
    return f, value(mean, digits)


def lobe(rng, digits):
    """A formula carried to t = b by a tilt, which keeps its average."""
    f, b = expression(rng, "t", ANY, rng.choice([1, 1, 2])), signed(rng, 1, 0, rng.choice([2, 6]))
    return f"exp({b}*t - {b}**2/2)*({put(f, 't', f't - {b}')})", average(f, digits)


def lobes(rng, digits):
    """Mass near and far. The weights make each lobe show in the digits."""
    parts = [rng.choice([free, lobe])(rng, digits), lobe(rng, digits)]
    return mixture(rng, parts, digits)


def bump(rng, digits):
    """A narrow bump or window, on a background that would hide it from a grid."""
    shape = rng.choice(
        [
            *("exp(-({0})**2)", "exp(-({0})**4)", "cosh({0})**-2", "exp(-Abs({0}))"),
            *("Max(0, 1 - ({0})**2)", "Heaviside(1 - Abs({0}))", "(H({0}) - H({0} + 1))"),
            *("(tanh({0} + 1) - tanh({0}))", "1/(1 + ({0})**6)", "H({0})*H(-({0}))"),
        ]
    )
    curve = rng.choice(["t", "t", "t**3", "tanh(t)", "exp(t)", "cosh(t)", "(t + tanh(t))"])
    f = shape.format(f"{size(rng, 1, 1, 6)}*({curve} - {signed(rng, 0.3, -2, 1)})")
    background = expression(rng, "t", ANY, 1)
    return mixture(rng, [(g, average(g, digits)) for g in (background, f)], digits)


def mixture(rng, parts, digits):
    (first, base), (second, added) = parts
    if base.is_zero() or added.is_zero():
        raise Unsettled
    ratio = float(abs(base / added).log() / arb(10).log())
    if abs(ratio) > 12:
        raise Unsettled
    weight = f"{10 ** min(6, max(-6, ratio + rng.uniform(-3, 1))):.2e}"
    with ctx.workprec(400):
        total = base + arb(weight) * added
    if not is_settled(total, digits):
        raise Unsettled
    return f"{first} + {weight}*{second}", total


def cancelling(rng, digits):
    """An odd part, which averages to nothing, and at times a small rest."""
    f, _ = free(rng, 6)
    odd = f"{f} - ({put(f, 't', '-t')})"
    if rng.random() < 0.3:
        return odd, arb(0)
    rest, mean = closed_form(rng, signed(rng, 0), modest(rng))
    weight = size(rng, 1, -6, 0)
    return f"{odd} + {weight}*{rest}", value(f"{weight}*{mean}", digits)


def divergent(rng, digits):
    k, c = size(rng), signed(rng, 0.5, -6, rng.choice([2, 6]))
    bad = rng.choice(
        [
            *(f"exp({signed(rng)}*t**3)", f"exp(exp({signed(rng)}*t))", f"cosh({k}*t**4)"),
            *(f"exp((1/2 + {k})*t**2)", f"exp(t**2/2 + {c}*t)", f"exp({k}*Abs(t)**2.5)"),
            *("exp(t**2/2)/(1 + Abs(t))", f"1/H({k}*t + t)", f"exp({k}*t**2*log(1 + t**2))"),
            *(f"1/(t - {c})", f"1/(t - {c})**2", f"1/Abs(t - {c})", f"1/tanh({k}*(t - {c}))"),
            *(f"1/(exp(t) - {k})", f"1/(t**2 - {k})", f"1/(cosh(t) - 1 - {k})**2"),
            *(f"1/log(1 + (t - {c})**2)", f"Heaviside(t - {c})/Abs(t - {c})**1.5"),
        ]
    )
    # The addend's own average exists, so that it cancels nothing.
    beside = expression(rng, "t", POSITIVE, 1)
    average(beside, 6)
    return rng.choice([bad, f"{beside} + {size(rng)}*{bad}", f"{bad}*(2 + tanh({k}*t))"]), None


FAMILIES = {free: 42, closed: 14, lobe: 8, lobes: 10, bump: 12, cancelling: 4, divergent: 10}


def draw(rng, family):
    digits = rng.choice(DIGITS)
    f, truth = family(rng, digits)
    if rng.random() < 0.25:
        f = put(f, "t", "-t")
    f, domains, values = with_controls(rng, f)
    integrand = rng.choice(3 * ["F({!r})"] + ["respelled(F({!r}))"]).format(f)
    theory = f"Theory(observables={{'v': Average({integrand}, t)}}, controls={{{domains}}})"
    call = f"{theory}.solve({values}digits={digits})"
    return Problem(call, judge_value("v", truth, digits), truth is not None)
