"""`replica list`."""

from argparse import ArgumentParser, Namespace

from replica.cli.arguments import add_forms, model_classes, show_document, structure
from replica.cli.streams import say

HELP = "list the models, with their structure and controls"
EXAMPLE = "replica list"


def add_arguments(parser: ArgumentParser) -> None:
    add_forms(parser)


def run(arguments: Namespace) -> int:
    from replica.results.record import Origin

    entries = [
        {
            "name": name,
            "class": kind.__name__,
            "about": " ".join((kind.__doc__ or "").split("\n\n")[0].split()),
            "structure": list(structure(kind)),
            "controls": list(kind().controls),  # type: ignore[call-arg]
        }
        for name, kind in sorted(model_classes().items())
    ]
    if arguments.json:
        show_document({**Origin("").document("list"), "models": entries})
        return 0
    for entry in entries:
        say(f"{entry['name']}\n  {entry['about']}")
        say(
            "  " + "; ".join(f"{key}: {', '.join(entry[key])}" for key in ("structure", "controls"))
        )
    say("\nweights=gaussian brings the control decay, and teacher=linear brings noise.")
    return 0
