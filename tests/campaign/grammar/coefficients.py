"""The expansion of a formula at 0⁺, from its values alone: a fit at each of two distances."""

from fractions import Fraction
from functools import cache

from flint import acb, arb, arb_mat, ctx

from campaign.grammar.balls import Unsettled, ball, compiled, parse

EXPONENTS = [Fraction(n, 2) for n in range(-8, 11)]
HIGHEST = Fraction(7, 2)
"""Higher terms are fitted only to keep them out of the lower ones."""
TERMS = [(exponent, logarithms) for exponent in EXPONENTS for logarithms in (0, 1)]
PLACES = range(1, len(TERMS) + 1)
DISTANCES, BITS = (70, 100), 4200


@cache
def inverse():
    rows = [[arb(u) ** ball(p) * arb(u).log() ** n for p, n in TERMS] for u in PLACES]
    return arb_mat(rows).inv()


def fit(f, distance):
    values = [f(acb(distance * u), False) for u in PLACES]
    if not all(v.is_finite() and v.imag.contains(0) for v in values):
        raise Unsettled
    found = dict(
        zip(TERMS, (inverse() * arb_mat([[v.real] for v in values])).entries(), strict=True)
    )
    for p in EXPONENTS:
        found[p, 0] -= found[p, 1] * distance.log()
    return {(p, n): c / distance ** ball(p) for (p, n), c in found.items() if p <= HIGHEST}


def coefficients(text):
    """A ball for each term a**p * log(a)**n, and the radius within which any other is zero."""
    with ctx.workprec(BITS):
        f = compiled(parse(text))
        far, near = (fit(f, arb(10) ** -decades) for decades in DISTANCES)
        spread = {term: (10 * abs(far[term] - near[term])).upper() for term in near}
        noise = max(spread.values())
        if not noise <= max(abs(c).lower() for c in near.values()) * arb(10) ** -45:
            raise Unsettled
        return {term: c + arb(0, 1) * spread[term] for term, c in near.items()}, noise
