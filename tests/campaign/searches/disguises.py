"""Changes that make a plant harder to search, and carry its truth along."""

import sympy as sp

from campaign.grammar.problems import respelled
from campaign.searches.oracle import function, number
from campaign.searches.plants import HALF_LINE, LINE, UNKNOWNS, State, a, between, decimal, sign, x

TRIPLES = (3, 4, 5), (4, 3, 5), (5, 12, 13), (15, 8, 17), (20, 21, 29), (24, 7, 25)
LONGEST_FORMULA = 1500


def moved(plant, move):
    """With `move` applied to the place of each state."""

    def states(control):
        return [State(value, tuple(move(*place))) for value, place in plant.states(control)]

    return plant._replace(states=states)


def rewritten(plant, rewrite):
    return plant._replace(
        f=rewrite(plant.f),
        conditions={name: rewrite(f) for name, f in plant.conditions.items()},
        observables={name: rewrite(f) for name, f in plant.observables.items()},
    )


def with_well(rng, plant):
    """One more unknown, which rests at a function of x and adds nothing there."""
    count, c = len(plant.domains), sign(rng) * between(rng, 0.3, 2)
    rest = rng.choice([sp.S.Zero, c, c * x, c * x, c * x**2, c * sp.tanh(x)])
    # Minima are taken first, so a sheared maximum would change the stability of a minimum in x.
    kind = "min" if plant.kinds[0] == "min" or rng.random() < 0.25 else "max"
    well = between(rng, 0.3, 3) * (UNKNOWNS[count] - rest) ** 2 / 2
    at = function([x], rest)
    return moved(plant, lambda *place: (*place, number(at(place[0]))))._replace(
        f=plant.f + (well if kind == "min" else -well),
        domains=(*plant.domains, LINE),
        kinds=(*plant.kinds[:count], kind),
    )


def mapped(plant, matrix):
    """In the unknowns `matrix` times the old ones."""
    old = sp.Matrix(plant.unknowns)
    substitution = dict(zip(old, matrix.inv() * old, strict=True))
    plant = moved(plant, function(plant.unknowns, list(matrix * old)))
    return rewritten(plant, lambda f: f.xreplace(substitution))


def rotated(rng, plant):
    free = [n for n, ends in enumerate(plant.domains) if ends == LINE]
    pairs = [(i, j) for i in free for j in free if i < j and plant.kinds[i] == plant.kinds[j]]
    if not pairs:
        return plant
    (i, j), (p, q, r), matrix = rng.choice(pairs), rng.choice(TRIPLES), sp.eye(len(plant.domains))
    matrix[i, i] = matrix[j, j] = sp.Rational(p, r)
    matrix[i, j], matrix[j, i] = sp.Rational(q, r), -sp.Rational(q, r)
    return mapped(plant, matrix)


def factor(rng):
    size = sp.Integer(10) ** rng.randint(-3, 3) if rng.random() < 0.5 else sp.S.One
    return -size if rng.random() < 0.2 else size


def stretched(ends, by):
    return tuple(sorted(end * by for end in ends))


def with_scaled_unknowns(rng, plant):
    factors = [factor(rng) for _ in plant.domains]
    domains = tuple(map(stretched, plant.domains, factors))
    return mapped(plant, sp.diag(*factors))._replace(domains=domains)


def with_scaled_control(plant, by):
    return rewritten(plant, lambda f: f.xreplace({a: a / by}))._replace(
        states=lambda control: plant.states(control / by),
        span=stretched(plant.span, by),
        control=stretched(plant.control, by),
        transitions=[(number(value) * number(by), kind) for value, kind in plant.transitions],
        optimum=plant.optimum and (plant.optimum[0] * number(by), plant.optimum[1]),
    )


def with_spelling(rng, plant):
    spell = rng.choice([sp.expand, sp.expand_mul, sp.factor_terms, respelled, respelled])
    return rewritten(plant, lambda f: g if len(str(g := spell(f))) < LONGEST_FORMULA else f)


def disguised(rng, plant):
    for _ in range(min(rng.choice([0, 0, 0, 1, 1, 2]), 3 - len(plant.domains))):
        plant = with_well(rng, plant)
    if rng.random() < 0.5:
        plant = rotated(rng, plant)
    if rng.random() < 0.4:
        plant = plant._replace(control=HALF_LINE)
    plant = with_scaled_control(with_scaled_unknowns(rng, plant), factor(rng))
    return with_spelling(rng, plant) if rng.random() < 0.5 else plant


def interval(rng, plant):
    """The span, or up to 10⁴ times as much, or as far as the domain of the control goes."""
    if rng.random() < 0.4:
        return plant.span
    (near, far), times = sorted(plant.span, key=abs), between(rng, 2, 1e4)
    nearer = [near, decimal(near / times), sp.S.Zero]
    if plant.control == LINE:
        nearer += [decimal(-far * times / 2), -far * sp.oo]
    farther = [*3 * [decimal(far * times / 2)], far * sp.oo]
    return tuple(sorted([rng.choice(nearer), rng.choice(farther)]))
