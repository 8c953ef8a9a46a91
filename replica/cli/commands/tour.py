"""`replica tour`: the toolkit's main job, as a few commands run one after another."""

from argparse import ArgumentParser, Namespace

from replica.cli.streams import say

HELP = "derive 4.5 and 4.8, solve to 50 digits, and cross-check against Sollich"
EXAMPLE = "replica tour"

_STOPS = (
    "series committee eps_g --order 2",
    "series committee entropy --order 2",
    "derive sompolinsky 4.5",
    "derive sompolinsky 4.8",
    "equations perceptron",
    "solve perceptron alpha=1 --digits 50",
    "derive cross-checks",
)


def add_arguments(parser: ArgumentParser) -> None:
    """It takes none."""


def run(arguments: Namespace) -> int:
    from replica.cli.dispatch import dispatch

    status = 0
    for stop in _STOPS:
        say(f"\n$ replica {stop}")
        status |= dispatch(stop.split())
    return status
