"""Reads MODEL and NAME=VALUE, as people type them. No text is ever evaluated."""

import inspect
import json
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Mapping
from contextlib import redirect_stdout
from typing import TYPE_CHECKING, Any

from replica.cli.model_file import run_file
from replica.cli.streams import say
from replica.errors import InputError, unknown_name

if TYPE_CHECKING:
    from argparse import _MutuallyExclusiveGroup

    from replica.model import Model
    from replica.results.record import Record

_TABLES = (".csv", ".tsv", ".txt", ".dat", ".data")
_SPELLINGS = {
    "α": "alpha",
    "β": "beta",
    "λ": "decay",
    "lambda": "decay",
    "κ": "margin",
    "temperature": "T",
    "K'": "Kp",
    "K′": "Kp",
    "K’": "Kp",
}


def add_model(parser: ArgumentParser, observable: bool = False) -> None:
    parser.add_argument(
        "model", metavar="MODEL", help="a name from `replica list`, FILE.py:NAME, or FILE.csv"
    )
    if observable:
        parser.add_argument("observable", metavar="OBSERVABLE", help="such as eps_g or entropy")
    parser.add_argument(
        "assignments", nargs="*", default=[], metavar="NAME=VALUE", help="structure and controls"
    )


def add_digits(parser: ArgumentParser, usual: str) -> None:
    parser.add_argument("--digits", metavar="D", help=f"significant digits (default {usual})")


def add_search(parser: ArgumentParser) -> None:
    """The last flags of every command that searches for solutions."""
    parser.add_argument("--budget", metavar="B", help="search B times as hard for solutions")
    add_forms(parser)


def add_prove(parser: ArgumentParser) -> None:
    parser.add_argument("--prove", action="store_true", help="with enclosures that are proved")


def searching(model: "Model", arguments: Namespace) -> dict[str, Any]:
    """The flag as a keyword of the call, where it would set a control of that name instead."""
    if arguments.budget is not None and "budget" in model.controls:
        raise InputError("This model has a control called budget: rename it to use --budget.")
    if (prove := getattr(arguments, "prove", False)) and "prove" in model.controls:
        raise InputError("This model has a control called prove: rename it to use --prove.")
    options = {} if arguments.budget is None else {"budget": arguments.budget}
    return options | ({"prove": True} if prove else {})


def add_forms(parser: ArgumentParser, latex: bool = False) -> "_MutuallyExclusiveGroup":
    forms = parser.add_mutually_exclusive_group()
    forms.add_argument("--json", action="store_true", help="print JSON")
    if latex:
        forms.add_argument("--latex", action="store_true", help="print LaTeX")
    return forms


def is_document(arguments: Namespace) -> bool:
    """Whether the output is for a program to read."""
    return any(getattr(arguments, form, False) for form in ("json", "latex", "export"))


def show(result: "Record", arguments: Namespace) -> int:
    say(result.to_json() if arguments.json else result)
    return 0


def show_document(document: Mapping[str, object]) -> None:
    say(json.dumps(document, indent=1, ensure_ascii=False))


def model_classes() -> dict[str, type["Model"]]:
    """The models that flags alone can describe, by their names on the command line."""
    from replica import models

    classes = (getattr(models, name) for name in models.__all__)
    return {kind.name: kind for kind in classes if _is_offered(kind)}


def _is_offered(kind: type) -> bool:
    from replica.model import Model

    is_model = isinstance(kind, type) and issubclass(kind, Model)
    is_model = is_model and not getattr(kind, "_needs_code", False)
    return is_model and all(v is not inspect.Parameter.empty for v in structure(kind).values())


def structure(kind: Callable[..., "Model"]) -> dict[str, object]:
    """The constructor's own arguments, with their defaults."""
    parameters = inspect.signature(kind).parameters.values()
    named = (inspect.Parameter.KEYWORD_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)
    return {
        parameter.name: parameter.default for parameter in parameters if parameter.kind in named
    }


def read_model(arguments: Namespace) -> tuple["Model", dict[str, object]]:
    """The model, and its controls: START:STOP as an interval, START:STOP:COUNT as a grid."""
    given = _assignments(arguments.assignments)
    own: dict[str, object] = {}
    if arguments.model.lower().endswith(_TABLES):
        from replica.models import KernelRegression

        own = structure(KernelRegression.from_csv)
        del own["path"]
        if "target" not in given:
            raise InputError("Name the column to be predicted, as in target=price.")
        # Before the file is read, since a misspelt option would be blamed on the file.
        for name in given:
            if _SPELLINGS.get(name, name) not in (known := [*own, "P", "decay"]):
                raise unknown_name("name", name, known)
        options: dict[str, Any] = {name: given[name] for name in own if name in given}
        model: Model = KernelRegression.from_csv(arguments.model, **options)
    elif ".py" in arguments.model.lower():
        # What the file prints would spoil a document.
        with redirect_stdout(sys.stderr if is_document(arguments) else sys.stdout):
            model = _from_file(arguments.model)
    else:
        kind: Callable[..., Model] = _named(arguments.model)
        own = structure(kind)
        model = kind(**{name: text for name, text in given.items() if name in own})
    controls = {}
    for name, text in given.items():
        if name not in own:
            name = name if name in model.controls else _SPELLINGS.get(name, name)
            if name not in model.controls:
                raise unknown_name("name", name, [*model.controls, *own])
            controls[name] = _value(model, name, text)
    return model, controls


def _assignments(words: list[str]) -> dict[str, str]:
    given: dict[str, str] = {}
    for word in words:
        name, equals, text = word.partition("=")
        if not (name and equals and text):
            raise InputError(f"{word!r} is not NAME=VALUE: write, without spaces, as in alpha=1.")
        name = "Kp" if _SPELLINGS.get(name) == "Kp" else name
        if _SPELLINGS.get(name, name) in {_SPELLINGS.get(other, other) for other in given}:
            raise InputError(f"{name} is given twice: give it once.")
        given[name] = text
    return given


def _named(name: str) -> type["Model"]:
    from replica import models

    def plain(text: str) -> str:
        return text.lower().replace("-", "").replace("_", "")

    # Class names are tried first, since that imports one model and not all.
    likely = [getattr(models, n) for n in models.__all__ if plain(n).startswith(plain(name))][:1]
    if likely and plain(getattr(likely[0], "name", "")) == plain(name) and _is_offered(likely[0]):
        return likely[0]
    classes = model_classes()
    for kind in classes.values():
        if plain(name) in (plain(kind.name), plain(kind.__name__)):
            return kind
    raise unknown_name("model", name, classes)


def _from_file(reference: str) -> "Model":
    from replica.model import Model

    path, _, name = reference.rpartition(":")
    if not path.lower().endswith(".py"):
        raise InputError(f"Name the model in the file, as in {reference.rstrip(':')}:model.")
    defined = run_file(path)
    found = {key: value for key, value in defined.items() if isinstance(value, Model)}
    if isinstance(kind := defined.get(name), type) and issubclass(kind, Model):
        raise InputError(f"{name} is a class: add model = {name}() to the file, and name that.")
    if name not in found:
        raise unknown_name(f"model in {path},", name, found)
    return found[name]


def _value(model: "Model", name: str, text: str) -> object:
    from replica.inputs import MAX_GRID, exact, whole_number

    if _SPELLINGS.get(text, text) == name:
        return model.controls[name].symbol
    parts = text.split(":")
    if len(parts) > 3:
        raise InputError(f"{name}={text} is not a value, START:STOP or START:STOP:COUNT.")
    if len(parts) < 3:
        return text if len(parts) == 1 else tuple(parts)
    start, stop = (exact(part, name) for part in parts[:2])
    count = whole_number(parts[2], f"The number of points of {name}", 2, MAX_GRID)
    if not (start.is_finite and stop.is_finite):
        raise InputError(f"A grid of {name} needs finite ends.")
    return [start + (stop - start) * k / (count - 1) for k in range(count)]
