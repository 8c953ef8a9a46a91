"""Equations with a planted root, or with none. Every root that is returned must be a true one."""

from fractions import Fraction
from typing import NamedTuple

from flint import acb, arb, ctx

from campaign.grammar.balls import Unsettled, ball, compiled, parse, value
from campaign.grammar.closed import closed_form
from campaign.grammar.formulas import (
    CONTINUOUS,
    INCREASING,
    POSITIVE,
    expression,
    modest,
    put,
    signed,
    size,
    with_controls,
)
from campaign.grammar.integrals import average, centres
from campaign.grammar.problems import (
    DIGITS,
    REFUSED,
    RIGHT,
    RIGHTLY_REFUSED,
    UNCHECKED,
    WRONG,
    Problem,
    claim,
    is_near,
)


class Equation(NamedTuple):
    text: str
    roots: tuple[str, ...]
    """The planted roots, as formulas."""
    residual: str | None = None
    """A continuous formula without averages that has the same roots, if there may be others."""


def sign(residual, x, bits):
    with ctx.workprec(bits):
        found = compiled(parse(residual))(acb(x), False).real
    return 1 if found > 0 else -1 if found < 0 else 0 if found.is_zero() else None


def crossing(residual, root):
    """The residual, once it is seen to change its sign at the root."""
    with ctx.workprec(400):
        sides = [value(root, 60).mid() * (1 + side * arb(10) ** -33) for side in (-1, 1)]
    if {sign(residual, x.mid(), 400) for x in sides} != {-1, 1}:
        raise Unsettled
    return residual


def positive(rng, at):
    f = expression(rng, "x", POSITIVE, rng.choice([1, 1, 2, 3]), size)
    value(put(f, "x", at), 6)
    return f


def level(rng, r):
    g = expression(rng, "x", CONTINUOUS, rng.choice([1, 2, 2, 3]))
    value(put(g, "x", r), 6)
    f = f"{g} - ({put(g, 'x', r)})"
    return Equation(f, (r,), crossing(f, r))


def factor(rng, r):
    zero = rng.choice(["(x - {0})", "(x - {0})", "tanh({1}*(x - {0}))", "(x**3 - {0}**3)"])
    return Equation(f"{zero.format(r, size(rng))}*({positive(rng, r)})", (r,))


def double(rng, r):
    zero = rng.choice(
        [
            *("(x - {0})**2", "(x**2 - 2*{0}*x + {0}**2)", "(x - {0})**3"),
            *("(cosh(x - {0}) - 1)", "log(1 + (x - {0})**2)", "Abs(x - {0})"),
        ]
    )
    return Equation(f"{zero.format(r)}*({rng.choice(['1', positive(rng, r)])})", (r,))


def pair(rng, r):
    """Two roots that may lie close together."""
    gap = size(rng, 1, -6, -1)
    f = f"((x - {r})**2 - ({gap}*{r})**2)*({rng.choice(['1', positive(rng, r)])})"
    return Equation(f, (f"{r}*(1 + {gap})", f"{r}*(1 - {gap})"))


def rootless(rng, r):
    k, gap = size(rng), f"{size(rng, 1, -6, 0)}**{rng.randint(1, 6)}"
    texts = [
        *(positive(rng, r) for _ in range(3)),
        *(f"(x - {r})**2 + {gap}", f"cosh({k}*(x - {r})) - 1 + {gap}", f"Abs(x - {r}) + {gap}"),
        *(f"((x - {r})**2 + {gap})*({positive(rng, r)})", f"1 - tanh({k}*x)", f"1/(x - {r})"),
        f"Average({rng.choice(POSITIVE).format(f'{k}*x + {modest(rng)}*t')}, t)",
    ]
    return Equation(rng.choice(texts), ())


def monotonic(rng, r):
    """The average of an increasing function of x + s t increases strictly."""
    g = rng.choice(INCREASING).format(f"{size(rng)}*x + {signed(rng)}*t + {signed(rng, 0.2)}")
    here, beside = (average(put(g, "x", at), 9) for at in (r, f"1.1*{r}"))
    if here.overlaps(beside):
        raise Unsettled
    return Equation(f"Average({g}, t) - Average({put(g, 'x', r)}, t)", (r,))


def closed(rng, r):
    """The unknown is the shift or the width of an average whose closed form the oracle has."""
    shift, width = rng.choice(
        [(f"{signed(rng)}*x", size(rng)), (signed(rng), f"{size(rng)}*sqrt(1 + x**2)")]
    )
    g, mean = closed_form(rng, shift, width)
    slope = rng.choice(["0", signed(rng)])
    value(put(mean, "x", r), 6)
    rest = f"{slope}*(x - {r})"
    residual = crossing(f"{mean} - {put(mean, 'x', r)} + {rest}", r)
    return Equation(f"Average({g}, t) - Average({put(g, 'x', r)}, t) + {rest}", (r,), residual)


FAMILIES = {level: 36, factor: 22, double: 8, pair: 5, rootless: 15, monotonic: 7, closed: 7}


def has_root(residual, centre, reach):
    """Whether the residual vanishes or changes sign within reach, or None if Arb cannot tell."""
    steps = [Fraction(n, 16) for n in (-16, 16, *range(-15, 16))]
    places = [centre + reach * ball(step) for step in steps]
    places += [x for x in map(ball, centres(parse(residual))) if abs(x - centre) < reach]
    for bits in (400, 4000):
        signs = set()
        for x in places:
            signs.add(sign(residual, x.mid(), bits))
            if 0 in signs or {-1, 1} <= signs:
                return True
        if None not in signs:
            return dips_through_zero(residual, centre, reach)
    return None


def dips_through_zero(residual, centre, reach, bits=8000):
    """Two roots can lie on the sides of a kink, far closer than any digits asked for."""
    with ctx.workprec(bits):
        f = compiled(parse(residual))
        for _ in range(bits // 3):
            places = [(centre + reach * n / 8).mid() for n in range(-8, 9)]
            values = [f(acb(x), False).real for x in places]
            if not (all(v > 0 for v in values) or all(v < 0 for v in values)):
                return True if all(v > 0 or v < 0 for v in values) else None
            least = min(range(len(places)), key=lambda k: abs(values[k]).mid())
            if least in (0, len(places) - 1) or abs(values[least]) > 0.9 * abs(values[0]):
                return False
            centre, reach = places[least], reach / 8
    return None


def judge_roots(equation, ends, digits):
    def judge(points):
        with ctx.workprec(400):
            return verdict(points)

    def verdict(points):
        planted = [value(root, 60) for root in equation.roots]
        missing = set(range(len(planted)))
        for point in points:
            x, reach = claim(point, "x", digits)
            near = {n for n, root in enumerate(planted) if is_near(x, reach, root)}
            missing -= near
            if near:
                continue
            inside = x.is_finite() and not (x + reach < arb(ends[0]) or x - reach > arb(ends[1]))
            found = inside and bool(equation.residual) and has_root(equation.residual, x, reach)
            if not found:
                seen = f"x = {point['x']} (error {point.errors['x']})"
                return (UNCHECKED, seen) if found is None else (WRONG, f"{seen} is no root")
        if missing:
            return REFUSED, f"misses x = {planted[min(missing)].str(8, radius=False)}"
        return (RIGHT if planted else RIGHTLY_REFUSED), ""

    return judge


def draw(rng, family):
    digits, whole = rng.choice(DIGITS), rng.random() < 0.4
    r = signed(rng) if whole else size(rng)
    equation = family(rng, r)
    if rng.random() < 0.25:
        k = size(rng, 1, -3, 3)
        equation = Equation(
            put(equation.text, "x", f"{k}*x"),
            tuple(f"{root}/{k}" for root in equation.roots),
            equation.residual and put(equation.residual, "x", f"{k}*x"),
        )
    ends = ("-inf" if whole else "0", "inf")
    if not whole and equation.roots and rng.random() < 0.3:
        ends = ("0", str(int(1.5 * float(value(equation.roots[0], 6))) + 1))
    text = f"{signed(rng, 1)}*({equation.text})" if rng.random() < 0.25 else equation.text
    text, domains, values = with_controls(rng, text)
    domain = ", ".join(ends).replace("inf", "oo")
    theory = f"Theory(equations=[F({text!r})], order_parameters={{x: ({domain})}}"
    call = f"{theory}, controls={{{domains}}}).solutions({values}digits={digits})"
    return Problem(call, judge_roots(equation, ends, digits), bool(equation.roots))
