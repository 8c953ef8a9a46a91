"""Families whose transitions are all known."""

import sympy as sp

from campaign.searches.oracle import gaussian_mean, maxima, mp, number, root, separable
from campaign.searches.plants import (
    CONTINUOUS,
    FIRST_ORDER,
    HALF_LINE,
    LINE,
    SPINODAL,
    UNIT,
    UNKNOWNS,
    Plant,
    State,
    a,
    between,
    decimal,
    sign,
    t,
    x,
)
from replica import Average


def around(rng, transitions):
    values = [float(value) for value, _ in transitions]
    return decimal(min(values) * rng.uniform(0.3, 0.8)), decimal(
        max(values) * rng.uniform(1.2, 2.5)
    )


def single(rng, f, domain, transitions, **rest):
    return Plant(f, (domain,), maxima(f, domain), around(rng, transitions), transitions, **rest)


def pitchfork(rng):
    c, k, b = (between(rng, 0.4, 3) for _ in range(3))
    domain, transitions = rng.choice([LINE, LINE, HALF_LINE, UNIT]), [(c, CONTINUOUS)]
    if domain == UNIT:
        transitions.append((c + b / k, CONTINUOUS))
    return single(rng, k * (a - c) * x**2 / 2 - b * x**4 / 4, domain, transitions)


def curie_weiss(rng):
    coupling = between(rng, 0.3, 3)
    if rng.random() < 0.5:
        f = -coupling * a * x**2 / 2 + sp.log(2 * sp.cosh(coupling * a * x))
        domain = rng.choice([LINE, HALF_LINE, (-sp.S.One, sp.S.One), UNIT])
    else:
        f = coupling * a * x**2 / 2 - sum(p * sp.log(p) for p in ((1 + x) / 2, (1 - x) / 2))
        domain = rng.choice([(-sp.S.One, sp.S.One), UNIT])
    return single(rng, f, domain, [(1 / coupling, CONTINUOUS)], control=HALF_LINE)


def sextic(rng):
    c, b, d = (between(rng, 0.5, 3) for _ in range(3))
    f = (a - c) * x**2 / 2 + b * x**4 / 4 - d * x**6 / 6
    transitions = [(c - b**2 / (4 * d), SPINODAL), (c - 3 * b**2 / (16 * d), FIRST_ORDER)]
    return single(rng, f, rng.choice([LINE, HALF_LINE]), [*transitions, (c, SPINODAL)])


def reentrant(rng):
    """An ordered phase that begins and ends."""
    c, k = between(rng, 0.5, 3), between(rng, 0.5, 3)
    width = decimal(c * between(rng, 0.01, 0.6))
    inside = 1 - ((a - c) / width) ** 2
    gain = rng.choice([inside * width**2, inside / (2 - inside), sp.exp(inside) - 1])
    transitions = [(c - width, CONTINUOUS), (c + width, CONTINUOUS)]
    return single(rng, k * gain * x**2 / 2 - x**4 / 4, rng.choice([LINE, HALF_LINE]), transitions)


def island_heights(centre, width):
    """The heights at which a bump beside the well -x²/2 first holds a state, and ties."""
    c, w = number(centre), number(width)

    def bump(m):
        return mp.exp(-((m - c) ** 2) / (2 * w**2))

    def holding(m):
        return m * w**2 / ((c - m) * bump(m))

    def lead(far):
        height = holding(far)
        near = mp.findroot(lambda m: height * bump(m) * (c - m) / w**2 - m, (0, w / 100))
        return (near**2 - far**2) / 2 + height * (bump(far) - bump(near))

    fold = root(lambda m: m * (c - m) ** 2 - c * w**2, c / 2, c)
    return holding(fold), holding(root(lead, fold, c - w**2 / c))


def island(rng):
    """A branch that touches no other. The bump is round, so every state is on the axis of x."""
    centre, middle = between(rng, 1, 4), between(rng, 1, 4)
    # Five widths away, the bump is far too low to swallow the well.
    width, duration = (
        decimal(centre / rng.uniform(5, 10)),
        decimal(middle * between(rng, 0.03, 0.3)),
    )
    fold, level = island_heights(centre, width)
    low = fold + (level - fold) * rng.uniform(0.2, 0.8)
    height = decimal(rng.choice([low, level * rng.uniform(1.1, 3)]))
    transitions = [
        (number(middle) + side * number(duration) * mp.sqrt(2 * mp.log(number(height) / h)), kind)
        for h, kind in ((fold, SPINODAL), (level, FIRST_ORDER))
        for side in (-1, 1)
        if h < number(height)
    ]
    others = UNKNOWNS[1 : rng.choice([1, 1, 2, 3])]
    aside = sum(u**2 for u in others)
    distance = ((x - centre) ** 2 + aside) / width**2 + (a - middle) ** 2 / duration**2
    f = -(x**2 + aside) / 2 + height * sp.exp(-distance / 2)
    on_axis, zeros = maxima(f.subs(dict.fromkeys(others, 0)), LINE), (mp.zero,) * len(others)

    def states(control):
        return [State(value, place + zeros) for value, place in on_axis(control)]

    return Plant(f, (LINE,) * (1 + len(others)), states, around(rng, transitions), transitions)


def pressed(rng):
    """Maxima against the ends and corners of the domain."""
    if rng.random() < 0.25:
        # Convex, so that the two ends compete.
        c, b = between(rng, 1, 4), between(rng, 0.2, 0.9)
        transitions = [(c - b, SPINODAL), (c - b / 2, FIRST_ORDER), (c, SPINODAL)]
        return single(rng, (a - c) * x + b * x**2 / 2, UNIT, transitions)
    terms, domains, transitions = [], [], []
    for _ in range(rng.choice([1, 1, 2, 2, 3])):
        c, b, k = between(rng, 1, 4), between(rng, 0.3, 2), sign(rng) * between(rng, 0.7, 2)
        terms.append(k * (a - c) * x - b * x**2 / 2)
        domains.append(rng.choice([UNIT, HALF_LINE]))
        transitions += [(c + end * b / k, CONTINUOUS) for end in domains[-1] if end.is_finite]
    f, states = separable(terms, domains)
    return Plant(f, tuple(domains), states, around(rng, transitions), transitions)


def conditions(rng):
    """One state, x = k a, along which a condition changes its sign."""
    k, c = between(rng, 0.4, 2), between(rng, 0.5, 3)
    if rng.random() < 0.4:
        zeros = [between(rng, 0.4, 5) for _ in range(rng.randint(2, 5))]
        condition = sp.prod(zero - x for zero in zeros)
    else:
        width = decimal(c * between(rng, 0.006, 0.1))
        zeros, outside = [c - width, c + width], ((x - c) / width) ** 2 - 1
        condition = rng.choice([outside * width**2, outside / (2 + outside), 1 - sp.exp(-outside)])
    name, kind = rng.choice([("replicon", "rsb"), ("margin", "capacity")])
    f, transitions = k * a * x - x**2 / 2, [(zero / k, kind) for zero in zeros]
    return single(rng, f, LINE, transitions, conditions={name: condition})


def averaged(rng):
    """The SK model, or a spiked matrix with a binary prior. Both order at k a = 1."""
    k, spiked = between(rng, 0.3, 3), rng.random() < 0.5
    noise = rng.choice([sp.sqrt(k * a * x), sp.sqrt(k * a) * sp.sqrt(x)]) * t
    if spiked:
        f = -k * a * (x**2 + 2 * x) / 4 + Average(sp.log(sp.cosh(k * a * x + noise)), t)
    else:
        f = k * a * (1 - x) ** 2 / 4 + Average(sp.log(sp.cosh(noise)), t)

    def states(control):
        s = number(k * control)

        def mean(g, m):
            return gaussian_mean(lambda t: g(spiked * s * m + mp.sqrt(s * m) * t))

        def excess(m):
            return mean(lambda field: mp.tanh(field) ** 2, m) / m - 1

        m = root(excess, 1e-4, 1) if s > 1 else mp.zero
        plain = -s * (m**2 + 2 * m) / 4 if spiked else s * (1 - m) ** 2 / 4
        return [State(plain + mean(lambda field: mp.log(mp.cosh(field)), m), (m,))]

    transitions, kinds = [(1 / k, CONTINUOUS)], ("max" if spiked else "min",)
    return Plant(f, (UNIT,), states, around(rng, transitions), transitions, HALF_LINE, kinds)


def curves(rng):
    family = rng.choice([pitchfork, curie_weiss, reentrant, pressed, *2 * [sextic, island]])
    return family(rng)
