"""From a seed to a problem, and from a problem to its verdict."""

import random
import warnings
from contextlib import nullcontext, suppress

from campaign.grammar import averages, limits, roots, series
from campaign.grammar.balls import Unsettled
from campaign.grammar.problems import CRASHED, MISSED, REFUSED, RIGHTLY_REFUSED, WARNED, ask
from campaign.searches import questions
from replica import ReplicaError

PARTS = {"averages": averages, "roots": roots, "limits": limits, "series": series}
EVERY_PART = {**PARTS, "searches": questions}
SHARES = 5 * ["averages"] + 3 * ["roots"] + ["limits", "series"]


def part_of(seed):
    return SHARES[seed % len(SHARES)]


def draw(part, seed):
    """The family and the problem. A redraw stays in its family, so that hard ones keep a share."""
    rng, families = random.Random(f"{part} {seed}"), EVERY_PART[part].FAMILIES
    (family,) = rng.choices(list(families), families.values())
    while True:
        with suppress(Unsettled):
            return family.__name__, EVERY_PART[part].draw(rng, family)


def outcome(problem, watch=nullcontext):
    """The verdict, and what was seen. The engine alone runs inside `watch`."""
    try:
        with watch(), warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", UserWarning)
            answer = ask(problem.call)
    except ReplicaError as refusal:
        return (REFUSED if problem.has_answer else RIGHTLY_REFUSED), str(refusal)
    except Exception as error:
        return CRASHED, repr(error)
    verdict, seen = problem.judge(answer)
    # An overflow in NumPy does not tell the user that something is missing.
    said = [warning.message for warning in caught if issubclass(warning.category, UserWarning)]
    if said:
        return (WARNED if verdict == MISSED else verdict), f"{seen} [warns: {said[0]}]"
    return verdict, seen
