"""Opens a result that `to_json` stored."""

import json
from pathlib import Path
from typing import Any

from replica.errors import InputError, unknown_name
from replica.inputs import checked_digits
from replica.results import selection
from replica.results.collections import Solutions
from replica.results.curve import Curve
from replica.results.diagram import PhaseDiagram
from replica.results.output.writing import FilePath
from replica.results.point import Point
from replica.results.record import FORMAT, Document, Storable, require_format
from replica.results.simulation import Comparison, Comparisons, Simulation, Simulations
from replica.results.smooth import Fit
from replica.results.transition import SINGLE_TRANSITION, Transition, Transitions
from replica.series.expansion import Expansion

_RECORDS = (
    *(Point, Solutions, Curve, Transitions, PhaseDiagram, Expansion, Fit),
    *(Simulation, Simulations, Comparison, Comparisons, selection.Comparison),
)
_KINDS: dict[str, type[Storable]] = {record.kind: record for record in _RECORDS}
_KINDS[SINGLE_TRANSITION] = Transition
_DAMAGE = (LookupError, TypeError, ValueError, AttributeError, ArithmeticError, RuntimeError)


def load(path: FilePath) -> Any:
    """The result stored in the JSON file at `path`, with all its digits.

    >>> from replica import load
    >>> from replica.models import Perceptron
    >>> _ = Perceptron().solve(alpha=1, digits=30).to_json("point.json")
    >>> load("point.json")["q"]
    0.486263637016116488536550208810
    """
    document = read_document(path)
    kind = document.get("kind")
    if not isinstance(kind, str) or kind not in _KINDS:
        raise unknown_name(f"kind of result in {path},", kind, _KINDS)
    try:
        if "digits" in document:
            document["digits"] = checked_digits(document["digits"])
        result = _KINDS[kind].from_document(document)
        repr(result)  # Parts that do not fit together show only in use.
        return result
    except _DAMAGE as error:
        cause = f"the key {error} is missing" if type(error) is KeyError else str(error).rstrip(".")
        raise InputError(f"{path} is a damaged {kind} file: {cause}.") from error


def read_document(path: FilePath) -> Document:
    """The JSON document at `path`, if its format is one that this release reads."""
    try:
        # From bytes, so that json detects UTF-16 and a byte-order mark.
        document = json.loads(Path(path).expanduser().read_bytes())
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from error
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not JSON ({error}): give a file from to_json.") from error
    if not isinstance(document, dict) or not isinstance(document.get("format"), int):
        raise InputError(
            f'{path} is not a result of replica, which has "format": {FORMAT}, as a whole number: '
            "give a file from to_json."
        )
    require_format(document, path)
    return document
