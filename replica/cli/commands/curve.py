"""`replica curve`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from replica.cli.arguments import add_digits, add_model, add_search, read_model, searching
from replica.cli.output import SUFFIXES, check_apart, check_output, write_output
from replica.cli.streams import complain, say
from replica.errors import InputError

HELP = "solve a model along a grid of one control"
EXAMPLE = "replica curve perceptron alpha=0:10:101 -o curve.png"


def add_arguments(parser: ArgumentParser) -> None:
    add_model(parser)
    add_digits(parser, "10, or 6 for a table")
    parser.add_argument("--all", action="store_true", help="with metastable and unstable branches")
    parser.add_argument("-o", "--output", metavar="FILE", type=Path, help=SUFFIXES)
    parser.add_argument(
        "--plot", metavar="NAME", help="the value that a figure shows (default eps_g, or loss_g)"
    )
    add_search(parser)


def run(arguments: Namespace) -> int:
    """The status is 1 if some points are missing; the others are still written."""
    check_output(arguments.output)
    model, controls = read_model(arguments)
    check_apart({"the output": arguments.output})
    if not any(isinstance(value, list) for value in controls.values()):
        raise InputError("curve needs a grid, such as alpha=0:10:101 (START:STOP:COUNT).")
    options = searching(model, arguments)
    curve = model.curve(controls, digits=arguments.digits, branches=arguments.all, **options)
    if arguments.output:
        write_output(curve, arguments.output, arguments.plot)
    tabled = not (arguments.json or arguments.output)
    if arguments.json or tabled:
        say(curve.table(whole=True) if tabled else curve.to_json())
    # A table has its warnings under it.
    for warning in curve.warnings() if curve.missing or not tabled else ():
        complain(warning)
    return int(bool(curve.missing))
