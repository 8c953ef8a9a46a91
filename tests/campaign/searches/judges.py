"""Holds an answer against a plant. Anything false outweighs anything missing."""

import sympy as sp

from campaign.grammar.balls import Unsettled
from campaign.grammar.problems import MISSED, RIGHT, WRONG
from campaign.searches.oracle import NOISE, mp, number, stationary
from replica import Average


def agrees(value, truth, digits, error=0):
    """Within one unit of the last digit printed; or, for a zero, within its stated bound."""
    printed, truth = mp.mpf(str(value)), number(truth)
    if not mp.isfinite(printed):
        return False
    if printed == 0:
        return abs(truth) <= 1.1 * mp.mpf(str(error)) + NOISE
    unit = mp.mpf(10) ** (mp.floor(mp.log10(abs(printed)) + NOISE) - digits + 1)
    return abs(printed - truth) <= unit + NOISE


def has(point, name, truth):
    return agrees(point[name], truth, point.digits, point.errors[name])


def is_at(plant, point, place):
    return all(has(point, u.name, v) for u, v in zip(plant.unknowns, place, strict=True))


def shown(place):
    return f"({', '.join(mp.nstr(mp.chop(number(v), NOISE), 10) for v in place)})"


def is_true_extra(plant, control, point, place):
    """Whether a point that was not planted may be what it claims to be."""
    stable = point.status != "unstable"
    if stable and plant.has_every_state:
        return False
    ends = zip(plant.unknowns, plant.domains, strict=True)
    if plant.f.has(Average) or any(has(point, u.name, e) for u, pair in ends for e in pair):
        return True
    try:
        root, rising = stationary(plant.f, plant.unknowns)(place, number(control))
    except Unsettled:
        return False
    return is_at(plant, point, root) and stable == (rising == plant.kinds.count("min"))


def falsehood(plant, control, states, point, leads):
    """What is false of a point, if anything. One that `leads` has to be dominant."""
    place = [mp.mpf(str(point[u.name])) for u in plant.unknowns]
    seen = f"{point.status} {shown(place)} at a = {sp.N(control, 6)}"
    best = max(states)
    state = next((state for state in states if is_at(plant, point, state.place)), None)
    if state is None:
        if not is_true_extra(plant, control, point, place):
            return f"{seen} is no such point; dominant is {shown(best.place)}"
        value = mp.mpf(str(point["free_entropy"]))
        status = "unstable" if point.status == "unstable" else "metastable"
        status = "dominant" if status != "unstable" and value > best.free_entropy else status
    elif not has(point, "free_entropy", state.free_entropy):
        return f"{seen} has f = {point['free_entropy']}, not {shown([state.free_entropy])}"
    else:
        status = "dominant" if best.free_entropy - state.free_entropy < NOISE else "metastable"
    if point.status != status or (leads and status != "dominant"):
        return f"{seen} is {status}; dominant is {shown(best.place)}"
    return None


def verdict(false, missing):
    if false := [text for text in false if text]:
        return WRONG, "; ".join(false)
    return (MISSED, f"misses {', '.join(missing)}") if missing else (RIGHT, "")


def solve(plant, control, states):
    return lambda point: verdict([falsehood(plant, control, states, point, True)], [])


def solutions(plant, control, states):
    def judge(points):
        first = next((point for point in points if point.status != "unstable"), None)
        false = [falsehood(plant, control, states, p, p is first) for p in points]
        missing = [s for s in states if not any(is_at(plant, p, s.place) for p in points)]
        return verdict(false, [shown(state.place) for state in missing])

    return judge


def curve(plant, states_at):
    def judge(found):
        false, missing = [], []
        for control, states in states_at.items():
            points = [s.point for s in found.samples if s.value == control and s.leads]
            false += [falsehood(plant, control, states, point, True) for point in points]
            missing += [] if points else [f"a = {sp.N(control, 6)}"]
        return verdict(false, missing)

    return judge


def transitions(plant, digits):
    def judge(found):
        false, missing = [], list(plant.transitions)
        for reported in found:
            planted = next((p for p in missing if agrees(reported.value, p[0], digits)), None)
            seen = f"{reported.kind} at {reported.value}"
            if planted is None:
                truths = shown(sorted(value for value, _ in plant.transitions))
                false.append(f"{seen} is repeated, or none of {truths}")
                continue
            missing.remove(planted)
            if reported.kind != planted[1]:
                false.append(f"{seen} is {planted[1]}")
        return verdict(false, [f"{kind} at {shown([value])}" for value, kind in missing])

    return judge


def optimize(plant):
    def judge(point):
        if all(map(has, (point, point), ("a", "cost"), plant.optimum)):
            return RIGHT, ""
        return WRONG, f"(a, cost) = ({point['a']}, {point['cost']}), not {shown(plant.optimum)}"

    return judge
