"""Families with several basins: of the free entropy at a fixed control, or of an observable."""

import math
from itertools import combinations

import sympy as sp

from campaign.grammar.balls import Unsettled
from campaign.searches.oracle import function, maxima, number, separable, stationary
from campaign.searches.plants import LINE, UNKNOWNS, Plant, State, a, between, decimal, sign, x

NEAR_ONE = sp.Rational(4, 5), sp.Rational(5, 4)


def double_wells(rng):
    terms = []
    for _ in range(rng.randint(1, 3)):
        b, r, shift = between(rng, 0.3, 3), between(rng, 0.5, 2), decimal(rng.uniform(-3, 3))
        # One well ends at a tilt of 0.385 b r³.
        tilt = sign(rng) * decimal(b * r**3 * between(rng, 0.003, 0.25))
        u = x - rng.choice([0, shift])
        terms.append(tilt * a * u - b * (u**2 - r**2) ** 2 / 4)
    domains = (LINE,) * len(terms)
    f, states = separable(terms, domains)
    return Plant(f, domains, states, NEAR_ONE)


def bumps(rng):
    unknowns, k = UNKNOWNS[: rng.randint(1, 3)], between(rng, 0.05, 0.3)
    centres = [[decimal(rng.uniform(-5, 5)) for _ in unknowns] for _ in range(rng.randint(2, 4))]
    starts = [[0] * len(unknowns), *centres]
    gap = min(math.dist(*pair) for pair in combinations(starts, 2))
    if gap < 1.5:
        raise Unsettled
    f = -k * sum(u**2 for u in unknowns) / 2
    for centre in centres:
        width = decimal(min(gap, 4) / rng.uniform(6, 10))
        height = decimal(k * sum(c**2 for c in centre) / 2 + between(rng, 0.2, 2))
        distance = sum((u - c) ** 2 for u, c in zip(unknowns, centre, strict=True))
        f += a * height * sp.exp(-distance / (2 * width**2))
    value, reached = function((*unknowns, a), f), stationary(f, unknowns)

    def states(control):
        control, found = number(control), []
        for start in starts:
            place, rising = reached(map(number, start), control)
            if rising or math.dist(place, start) > gap / 4:
                raise Unsettled
            found.append(State(value(*place, control), place))
        return found

    return Plant(f, (LINE,) * len(unknowns), states, NEAR_ONE, has_every_state=False)


def optima(rng):
    """One state, x = k a, along which a cost has nearly equal minima."""
    k, centres = between(rng, 0.4, 2), [between(rng, 0.5, 1.5)]
    for _ in range(rng.randint(1, 3)):
        centres.append(centres[-1] + between(rng, 0.6, 2))
    lead = between(rng, 1e-4, 3e-2)
    if rng.random() < 0.4:
        cost = 1 + sp.prod((x - c) ** 2 for c in centres) + sign(rng) * lead * x
    else:
        depths = [1 + lead * n for n in rng.sample(range(len(centres)), len(centres))]
        cost = 2 - sum(
            depth / (1 + u) if rng.random() < 0.3 else depth * sp.exp(-u)
            for depth, c in zip(depths, centres, strict=True)
            for u in [((x - c) / between(rng, 0.03, 0.2)) ** 2]
        )
    ends = centres[0] / 2, centres[-1] + 1
    best, *others = sorted(maxima(-cost, ends)(0), reverse=True)
    if not others or best.free_entropy - others[0].free_entropy < 1e-5:
        raise Unsettled
    f, span = k * a * x - x**2 / 2, tuple(decimal(end / k) for end in ends)
    optimum = best.place[0] / number(k), -best.free_entropy
    return Plant(f, (LINE,), maxima(f, LINE), span, observables={"cost": cost}, optimum=optimum)
