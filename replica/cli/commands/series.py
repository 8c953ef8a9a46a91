"""`replica series`."""

from argparse import ArgumentParser, Namespace

from replica.cli.arguments import add_digits, add_forms, add_model, read_model, show_document
from replica.cli.streams import say
from replica.errors import InputError

HELP = "expand an observable exactly, about a point or at infinity"
EXAMPLE = "replica series committee eps_g --order 2"

_DIGITS_OF_INTEGRALS = 40


def add_arguments(parser: ArgumentParser) -> None:
    add_model(parser, observable=True)
    parser.add_argument("--order", metavar="N", help="the last exponent (default 2)")
    parser.add_argument("--at", metavar="X", help="where to expand: a number or oo (default 0)")
    parser.add_argument("--side", choices=("above", "below"), help="where the two differ")
    parser.add_argument("--control", metavar="NAME", help="the variable (default alpha)")
    parser.add_argument("--steps", action="store_true", help="show the equations of each order")
    add_digits(parser, f"{_DIGITS_OF_INTEGRALS}, for coefficients that have no closed form")
    add_forms(parser, latex=True)


def run(arguments: Namespace) -> int:
    from dataclasses import replace

    from replica.inputs import checked_digits
    from replica.series.derivation import evaluated
    from replica.symbolic.binding import Binding, Implicit

    digits = checked_digits(arguments.digits or _DIGITS_OF_INTEGRALS)
    model, controls = read_model(arguments)
    if arguments.side and "side" in model.controls:
        raise InputError("This model has a control called side: rename it to use --side.")
    options = {name: getattr(arguments, name) for name in ("order", "at", "control", "side")}
    found = model.expand(arguments.observable, controls, **options)
    unclosed = {p: c for p, c in found.terms.items() if c.has(Binding, Implicit)}
    numbers = dict(zip(unclosed, evaluated(list(unclosed.values()), digits), strict=True))
    numeric = replace(found, terms={p: c for p, c in {**found.terms, **numbers}.items() if c != 0})
    if arguments.json:
        series = numeric.expr
        written = {"series": str(series.removeO()), "remainder": str(series.getO() or 0)}
        show_document(
            {**found.origin.document("series"), "observable": found.observable, **written}
        )
        return 0
    if arguments.steps:
        say(found.steps.latex() if arguments.latex else found.steps)
    for form in [found] if numeric == found else [found, numeric]:
        say(form.latex() if arguments.latex else form)
    return 0
