"""`replica equations`."""

from argparse import ArgumentParser, Namespace

from replica.cli.arguments import add_forms, add_model, read_model, show_document
from replica.cli.streams import say

HELP = "print a model's free entropy and saddle-point equations"
EXAMPLE = "replica equations perceptron T=T --latex    (T=T keeps a control symbolic)"


def add_arguments(parser: ArgumentParser) -> None:
    add_model(parser)
    add_forms(parser, latex=True).add_argument(
        "--export", choices=("numpy", "mpmath"), help="print a module that stands alone"
    )


def run(arguments: Namespace) -> int:
    from replica.symbolic.display.printers import text

    model, controls = read_model(arguments)
    if arguments.export:
        say(model.export(arguments.export, controls))
        return 0
    theory = model.theory(controls)
    if arguments.json:
        origin = model._origin(model._request(controls, {}).fixed)
        formulas = {name: text(formula) for name, formula in theory.observables.items()}
        equations = [
            f"{text(equation.lhs)} = {text(equation.rhs)}" for equation in theory.equations
        ]
        show_document(
            {**origin.document("equations"), "equations": equations, "formulas": formulas}
        )
    else:
        say(theory._statement.latex().strip("$") if arguments.latex else theory)
    return 0
