"""Transitions, curves and points of a random Landau theory, against the roots of its polynomials.

The couplings come close to a critical and a tricritical point, where branches crowd together.
"""

import random
from itertools import pairwise
from typing import NamedTuple

import sympy as sp
from flint import fmpq, fmpq_poly
from mpmath.libmp import to_rational

from campaign.judging import decades, is_right, mp
from replica import ReplicaError, Theory
from replica.numerics.arithmetic.balls import precision, raw

m, x, cubic, quartic, h = sp.symbols("m x cubic quartic h")
FREE_ENTROPY = (x - 1) * m**2 / 2 - cubic * m**3 / 3 - quartic * m**4 / 4 - m**6 / 6 + h * m
THEORY = Theory(FREE_ENTROPY, [m], [x, cubic, quartic, h], extremum={m: "max"})
FREE_ENTROPY_AT = sp.lambdify((m, x, cubic, quartic, h), FREE_ENTROPY, [{"mpf": mp.mpf}, "mpmath"])


class Draw(NamedTuple):
    couplings: dict
    interval: tuple
    digits: int


def draw(seed):
    rng = random.Random(seed)

    def signed(lowest, highest):
        return rng.choice(["", "-"]) + decades(rng, lowest, highest)

    couplings = {
        "cubic": rng.choice(["0", signed(-2, 0.3), signed(-2, 0.3)]),
        "quartic": signed(-1.5, 0.4),
        "h": rng.choice(["0", signed(-6, -0.5), signed(-3, -0.5)]),
    }
    interval = round(rng.uniform(-3, 0.5), 2), round(rng.uniform(1.2, 4), 2)
    return Draw(couplings, interval, rng.choice([5, 8, 12, 20, 30]))


def real_roots(*ascending):
    exact = fmpq_poly([fmpq(*map(int, to_rational(mp.mpf(c)._mpf_))) for c in ascending])
    with precision(200):
        return sorted(mp.make_mpf(raw(z.real)) for z, _ in exact.complex_roots() if z.imag == 0)


class Exact:
    def __init__(self, couplings):
        self.couplings = self.cubic, self.quartic, self.h = list(map(mp.mpf, couplings.values()))
        self.symmetric = not (self.cubic or self.h)

    def states(self, x):
        """The free entropy and m of each, in the order of m, which only a fold changes."""
        roots = real_roots(self.h, x - 1, -self.cubic, -self.quartic, 0, -1)
        kept = (m for m in roots if m >= 0 or not self.symmetric)
        return [(FREE_ENTROPY_AT(m, x, *self.couplings), m) for m in kept]

    def leader(self, x):
        states = self.states(x)
        return states.index(max(states))

    def singular_points(self):
        folds = real_roots(self.h, 0, self.cubic, 2 * self.quartic, 0, 4)
        places = {1 + self.cubic * m + self.quartic * m**2 + m**4 - self.h / m for m in folds if m}
        found = {mp.mpf(mp.nstr(place, 50)): "spinodal" for place in places}
        if not self.h:
            found[mp.one] = "continuous" if self.symmetric and self.quartic > 0 else "spinodal"
        return found

    def jumps(self, lower, upper):
        """Those between two singular points."""
        shares = [1e-20, *(k / 12 for k in range(1, 12)), 1 - mp.mpf(1e-20)]
        samples = [lower + (upper - lower) * share for share in shares]
        for (a, old), (b, new) in pairwise((x, self.leader(x)) for x in samples):
            if old != new:

                def gap(x, old=old, new=new):
                    states = self.states(x)
                    return states[old][0] - states[new][0]

                yield mp.findroot(
                    gap, (a, b), solver="pegasus", tol=1e-50, verify=False, maxsteps=80
                )

    def transitions(self, lower, upper):
        found = {x: kind for x, kind in self.singular_points().items() if lower < x < upper}
        for ends in list(pairwise([lower, *sorted(found), upper])):
            found |= dict.fromkeys(self.jumps(*ends), "first-order")
        return found


def outcome(seed):
    couplings, interval, digits = draw(seed)
    with mp.workdps(70):
        exact = Exact(couplings)
        truths = exact.transitions(*map(mp.mpf, interval))
        places = [f"{float(x) + gap:.7f}" for x in (1, *truths) for gap in (-1e-4, 1e-4, 0.03)]
        try:
            found = THEORY.transitions({"x": interval, **couplings}, digits=digits)
            points = [THEORY.solve({"x": place, **couplings}, digits=8) for place in places]
            points += THEORY.curve({"x": places, **couplings}, digits=8).points
        except ReplicaError as error:
            return "refused", str(error)
        for place, point in zip(places * 2, points, strict=True):
            truth = max(exact.states(mp.mpf(place)))[1]
            truth *= -1 if exact.symmetric and point["m"] < 0 else 1
            if not is_right(point["m"], truth, 8, point.errors["m"]):
                return "WRONG", f"m = {point['m']} at x = {place}, not {mp.nstr(truth, 10)}"
        for transition in found:
            kin = (x for x, kind in truths.items() if kind == transition.kind)
            if not any(is_right(transition.value, x, digits) for x in kin):
                return "WRONG", f"there is no {transition.kind} transition at {transition.value}"
        if len(found) < len(truths):
            return "incomplete", ", ".join(
                f"{k} {mp.nstr(x, 8)}" for x, k in sorted(truths.items())
            )
    return "right", ""
