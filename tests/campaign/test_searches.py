"""A slice of the campaign of searches, and the campaign's own truths and verdicts."""

import random
import warnings
from contextlib import suppress
from types import SimpleNamespace

import pytest

from campaign.grammar import draws
from campaign.grammar.balls import Unsettled
from campaign.grammar.problems import MISSED, RIGHT, WARNED, WRONG, Problem
from campaign.searches import basins, judges, sweeps
from campaign.searches.disguises import disguised
from campaign.searches.oracle import NOISE, number, stationary
from campaign.searches.plants import FIRST_ORDER, SPINODAL, decimal

# Quick ones, with every family among them.
SEEDS = [0, 1, 2, 3, 4, 6, 8, 10, 12, 13, 17, 19, 20, 21, 27, 30, 37, 41, 50, 66, 98]
# Crowded roots, narrow losses of stability and narrow peaks.
SEEDS += [pytest.param(20000 + k, marks=pytest.mark.long) for k in (5, 28, 124, 182, 216, 261, 302)]
# Close pairs of zeros, small islands, large values, and folds beside a stiff direction.
SEEDS += [300000 + k for k in (32, 50, 270, 277, 385, 455, 572, 692, 709, 742, 768, 948)]
# A path that turns at a junction, a corner among 27 roots, and narrow windows of the control.
SEEDS += [400000 + k for k in (126, 322, 604, 855, 871)] + [500893]


@pytest.mark.parametrize("seed", SEEDS)
def test_what_is_planted_is_found(seed):
    _, problem = draws.draw("searches", seed)
    verdict, seen = draws.outcome(problem)
    assert verdict == RIGHT, f"{seen}\n{problem.call}"


def planted(family, rng):
    while True:
        with suppress(Unsettled):
            return family(rng)


@pytest.mark.parametrize("family", [sweeps.sextic, sweeps.island])
@pytest.mark.parametrize("seed", range(4))
def test_the_scanned_states_change_as_the_planted_transitions_say(family, seed):
    plant = planted(family, random.Random(seed))
    for value, kind in plant.transitions:
        before, after = (plant.states(decimal(value * k, 9)) for k in (0.99999, 1.00001))
        jump = abs(abs(max(before).place[0]) - abs(max(after).place[0]))
        assert (len(before) != len(after), jump > 0.1) == (kind == SPINODAL, kind == FIRST_ORDER)


@pytest.mark.parametrize("seed", range(6))
def test_a_disguise_carries_the_states_along(seed):
    rng = random.Random(seed)
    plant = disguised(rng, planted(basins.double_wells, rng))
    reached, control = stationary(plant.f, plant.unknowns), plant.span[0]
    for state in plant.states(control):
        place, rising = reached(state.place, number(control))
        assert rising == plant.kinds.count("min")
        assert all(abs(u - v) < NOISE for u, v in zip(place, state.place, strict=True))


def test_a_transition_must_be_there_once_with_its_digits_and_its_kind():
    judge = judges.transitions(SimpleNamespace(transitions=[(2, SPINODAL)]), 6)
    true, off, misnamed = (
        SimpleNamespace(value=value, kind=kind)
        for value, kind in [("2.00000", SPINODAL), ("2.00002", SPINODAL), ("2.00000", FIRST_ORDER)]
    )
    verdicts = [judge(answer)[0] for answer in ([true], [], [off], [misnamed], [true, true])]
    assert verdicts == [RIGHT, MISSED, WRONG, WRONG, WRONG]


@pytest.mark.parametrize("judged, verdict", [(MISSED, WARNED), (WRONG, WRONG), (RIGHT, RIGHT)])
def test_a_warning_excuses_only_an_omission(monkeypatch, judged, verdict):
    monkeypatch.setattr(draws, "ask", lambda call: warnings.warn("Incomplete.", stacklevel=1))
    assert draws.outcome(Problem("", lambda answer: (judged, "")))[0] == verdict
