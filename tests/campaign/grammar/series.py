"""Series at 0 and at infinity, term by term against coefficients that are fitted to values."""

from fractions import Fraction

import sympy as sp
from flint import arb, ctx

from campaign.grammar.balls import Unsettled
from campaign.grammar.closed import closed_form
from campaign.grammar.coefficients import HIGHEST, coefficients
from campaign.grammar.formulas import ANALYTIC, ANY, mentions, put, signed, size
from campaign.grammar.problems import (
    DIGITS,
    REFUSED,
    RIGHT,
    UNCHECKED,
    WRONG,
    Problem,
    is_near,
    last_unit,
)

# A rule with the Gaussian's moments through the seventh: for a width √a, exact through a**3.5.
RULE = {0: "7/18", 1: "1/4", 2: "1/20", 3: "1/180"}


def power(rng):
    return rng.choice(["a", "a", "a", "sqrt(a)", "a**2", "(1/a)", "(1/sqrt(a))"])


def leaf(rng, wild):
    shift = rng.choice(["0", signed(rng, wild, -6, 2)])
    return rng.choice(ANY).format(f"{signed(rng)}*{power(rng)} + {shift}")


def plain(rng):
    # An inner shift is modest, or the series would hold only nearer than any distance tried.
    composed = rng.choice(ANY).format(f"{signed(rng, 0.3)}*({leaf(rng, 0)})")
    first, second = leaf(rng, 0.4), leaf(rng, 0.4)
    f = rng.choice(
        [first, composed, f"{first} + {signed(rng)}*{second}", f"({first})*({second})/{power(rng)}"]
    )
    return f, f


def closed(rng):
    outer = rng.choice(["{0}", "{0}", "{0}/a", "log(1 + {0}**2)", "1/(a + {0})"])
    wild = 0.3 if outer.startswith("{0}") else 0
    shift = rng.choice([signed(rng, wild, -6, 2), f"{signed(rng, wild)}*{power(rng)}"])
    width = rng.choice([size(rng, wild, -2, 6), *(2 * [f"{size(rng, wild)}*{power(rng)}"])])
    f, mean = closed_form(rng, shift, width)
    if not mentions(f, "a"):
        raise Unsettled
    return outer.format(f"Average({f}, t)"), outer.format(mean)


def narrow(rng):
    """A smooth function of a Gaussian whose width vanishes."""
    width, shift = rng.choice(["sqrt(a)", "a"]), rng.choice(["0", signed(rng, 0.3, -6, 2)])
    f = rng.choice(ANALYTIC).format(f"{signed(rng)}*{width}*t + {shift}")
    mean = " + ".join(f"{RULE[abs(node)]}*({put(f, 't', node)})" for node in range(-3, 4))
    return f"Average({f}, t)", mean


FAMILIES = {plain: 50, closed: 35, narrow: 15}


def monomials(expr, at):
    """The coefficient of each a**p * log(a)**n as a → 0⁺, or None if there are other terms."""
    small, logarithm, found = sp.Dummy(positive=True), sp.Dummy(), {}
    expr = expr.xreplace(dict.fromkeys(expr.free_symbols, small if at == "0" else 1 / small))
    expr = expr.replace(lambda e: isinstance(e, sp.log) and e.has(small), sp.expand_log)
    expr = expr.xreplace({sp.log(small): logarithm})
    for term in filter(None, sp.Add.make_args(sp.expand_mul(expr))):
        coefficient, rest = term.as_independent(small, logarithm, as_Add=False)
        powers = {} if rest == 1 else rest.as_powers_dict()
        p, n = (sp.S(powers.pop(symbol, 0)) for symbol in (small, logarithm))
        if powers or not (p.is_Rational and n.is_Integer):
            return None
        key = Fraction(p.p, p.q), int(n)
        found[key] = found.get(key, 0) + coefficient
    return found


def judge_series(truth, noise, at, order, digits):
    def judge(series):
        terms = monomials(series.removeO(), at)
        omitted = monomials(series.getO().expr, at) if series.getO() else {(HIGHEST + 1, 0): 1}
        if terms is None or omitted is None:
            return UNCHECKED, str(series)
        cut = min(p for p, _ in omitted)
        for p, n in sorted({*truth, *terms}):
            if p > HIGHEST or (p >= cut and (p, n) not in terms):
                continue
            right, shown = truth.get((p, n), arb(0, 1) * noise), sp.N(terms.get((p, n), 0), 40)
            with ctx.workprec(400):
                printed = arb(str(shown)) if shown.is_Number else arb("nan")
                reach = last_unit(printed, digits) if shown != 0 else 0
                if not is_near(printed, reach, right):
                    term = f"the term of exponent {p} with {n} logarithms"
                    return WRONG, f"{term} is {right.str(digits + 2, radius=False)}: {series}"
        return (RIGHT, "") if cut > order else (REFUSED, f"stops short: {series}")

    return judge


def draw(rng, family):
    digits, order, at = rng.choice(DIGITS), rng.randint(1, 3), rng.choice(["0", "oo"])
    f, same = family(rng)
    truth, noise = coefficients(same)
    if not all(c.contains(0) or abs(abs(c).log()) < 1e13 for c in truth.values()):
        raise Unsettled
    f = f if at == "0" else put(f, "a", "1/a")
    stated, name = rng.choice(
        [
            *(3 * [(f"observables={{'v': F({f!r})}}", "v")]),
            (f"equations=[F({f'(1 + a)*x - (1 + a)*({f})'!r})], order_parameters=[x]", "x"),
        ]
    )
    theory = f"Theory({stated}, controls={{a: (0, oo)}})"
    call = f"{theory}.series({name!r}, order={order}, at={at}, digits={digits})"
    return Problem(call, judge_series(truth, noise, at, order, digits))
