"""`replica series`."""

from argparse import ArgumentParser, Namespace

from replica.cli.arguments import add_digits, add_forms, add_model, read_model, show_document
from replica.cli.streams import say

HELP = "expand an observable exactly, about zero or infinity"
EXAMPLE = "replica series committee eps_g --order 2"

_DIGITS_OF_INTEGRALS = 40


def add_arguments(parser: ArgumentParser) -> None:
    add_model(parser, observable=True)
    parser.add_argument("--order", metavar="N", default=2, help="the last exponent (default 2)")
    parser.add_argument("--at", metavar="0|oo", default=0, help="where to expand (default 0)")
    parser.add_argument("--control", metavar="NAME", help="the variable (default alpha)")
    add_digits(parser, f"{_DIGITS_OF_INTEGRALS}, for coefficients that are integrals")
    add_forms(parser, latex=True)


def run(arguments: Namespace) -> int:
    import sympy as sp

    from replica.inputs import checked_digits, exact
    from replica.series.expansion import evaluated
    from replica.symbolic.binding import Binding
    from replica.symbolic.equations import latex, latex_name, text

    digits = checked_digits(arguments.digits or _DIGITS_OF_INTEGRALS)
    model, controls = read_model(arguments)
    series = model.series(
        arguments.observable,
        controls,
        order=arguments.order,
        at=arguments.at,
        control=arguments.control,
    )
    variable = model.controls[arguments.control or next(iter(model.controls))].symbol
    terms = [term for term in sp.Add.make_args(series) if not term.is_Order]
    sign = 1 if exact(arguments.at) == 0 else -1
    terms.sort(key=lambda term: sign * term.as_powers_dict().get(variable, 0))
    numeric = [evaluated(term, digits) if term.has(Binding) else term for term in terms]
    rest = [series.getO()] if series.getO() else []
    if arguments.json:
        fixed = model._request(controls, {}).fixed
        origin = model._origin({n: value for n, value in fixed.items() if n != variable.name})
        written = {"observable": arguments.observable, "series": str(sp.Add(*numeric))}
        show_document(
            {**origin.document("series"), **written, "remainder": str(series.getO() or 0)}
        )
        return 0
    name, printer = (
        (latex_name(arguments.observable), latex)
        if arguments.latex
        else (arguments.observable, text)
    )
    for k, form in enumerate([terms] if numeric == terms else [terms, numeric]):
        line = " + ".join(map(printer, [*form, *rest])).replace("+ -", "- ") or "0"
        say(f"{' ' * len(name) if k else name} = {line}")
    return 0
