"""The families and their shares, and the call that a disguised plant is asked."""

from itertools import pairwise

from campaign.grammar.balls import Unsettled
from campaign.grammar.problems import Problem
from campaign.searches import basins, judges, sweeps
from campaign.searches.disguises import disguised, interval
from campaign.searches.oracle import NOISE, number
from campaign.searches.plants import decimal

DIGITS = (6, 8, 8, 10, 12, 15)


def written(value):
    return str(value) if value.is_Integer or value.is_infinite else f"F('{value}')"


def pair(ends):
    return f"({', '.join(map(written, ends))})"


def theory(plant):
    def table(keys, values):
        return "{" + ", ".join(f"{k}: {v}" for k, v in zip(keys, values, strict=False)) + "}"

    arguments = [
        written(plant.f),
        table(plant.unknowns, map(pair, plant.domains)),
        table("a", [pair(plant.control)]),
        f"extremum={table(plant.unknowns, map(repr, plant.kinds))}",
    ]
    for name in "conditions", "observables":
        if formulas := getattr(plant, name):
            arguments.append(
                f"{name}={table(map(repr, formulas), map(written, formulas.values()))}"
            )
    return f"Theory({', '.join(arguments)})"


def setting(rng, plant):
    """A value of the control, and the states there. Narrow phases get as many as wide ones."""
    marks = sorted(float(value) for value in (*plant.span, *(v for v, _ in plant.transitions)))
    lower, upper = rng.choice(list(pairwise(marks)))
    control = decimal(lower + (upper - lower) * rng.uniform(0.1, 0.9), 5)
    states = plant.states(control)
    best = max(states).free_entropy
    if any(NOISE < best - state.free_entropy < 1e-6 for state in states):
        raise Unsettled
    return control, states


def solve(rng, plant, digits):
    control, states = setting(rng, plant)
    return f"solve(a={written(control)}", judges.solve(plant, control, states)


def solutions(rng, plant, digits):
    control, states = setting(rng, plant)
    return f"solutions(a={written(control)}", judges.solutions(plant, control, states)


def curve(rng, plant, digits):
    states_at = dict(sorted(setting(rng, plant) for _ in range(rng.randint(3, 10))))
    return f"curve(a=[{', '.join(map(written, states_at))}]", judges.curve(plant, states_at)


def transitions(rng, plant, digits):
    return f"transitions(a={pair(interval(rng, plant))}", judges.transitions(plant, digits)


def optimize(rng, plant, digits):
    return f"optimize('cost', over={{a: {pair(interval(rng, plant))}}}", judges.optimize(plant)


SWEPT, FIXED = (*6 * [transitions], solutions, solve), (solutions, solutions, solve)
MIX = {
    sweeps.pitchfork: (8, SWEPT),
    sweeps.curie_weiss: (8, SWEPT),
    sweeps.sextic: (10, SWEPT),
    sweeps.reentrant: (8, SWEPT),
    sweeps.island: (10, SWEPT),
    sweeps.pressed: (9, (transitions, transitions, solutions, solve)),
    sweeps.conditions: (8, (transitions,)),
    sweeps.averaged: (10, SWEPT),
    sweeps.curves: (8, (curve,)),
    basins.double_wells: (7, FIXED),
    basins.bumps: (7, FIXED),
    basins.optima: (7, (optimize,)),
}
FAMILIES = {family: share for family, (share, _) in MIX.items()}


def draw(rng, family, disguise=disguised):
    plant, digits = family(rng), rng.choice(DIGITS)
    values = sorted(number(value) for value, _ in plant.transitions)
    # They must be positive to stay inside a domain that is cut down to the half line.
    if any(lower >= 0.99 * upper for lower, upper in pairwise([0, *values])):
        raise Unsettled
    plant = disguise(rng, plant)
    call, judge = rng.choice(MIX[family][1])(rng, plant, digits)
    return Problem(f"{theory(plant)}.{call}, digits={digits})", judge)
