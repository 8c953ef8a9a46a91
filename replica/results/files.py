"""Opens a result that `to_json` stored."""

import json
from importlib import import_module
from pathlib import Path
from typing import Any

from replica.errors import InputError, unknown_name
from replica.inputs import checked_digits
from replica.results.output.writing import FilePath
from replica.results.record import FORMAT, Document

# Named, not imported: opening a point must not load Matplotlib or the simulators.
_KINDS = {
    "point": "replica.results.point:Point",
    "solutions": "replica.results.collections:Solutions",
    "curve": "replica.results.curve:Curve",
    "transitions": "replica.results.transition:Transitions",
    "phase-diagram": "replica.results.diagram:PhaseDiagram",
    "simulation": "replica.results.simulation:Simulation",
    "simulations": "replica.results.simulations:Simulations",
    "fit": "replica.results.smooth:Fit",
}


def load(path: FilePath) -> Any:
    """The result stored in the JSON file at `path`, with all its digits."""
    document = read_document(path)
    kind = document.get("kind")
    if not isinstance(kind, str) or kind not in _KINDS:
        raise unknown_name(f"kind of result in {path},", kind, _KINDS)
    module, _, name = _KINDS[kind].partition(":")
    try:
        if "digits" in document:
            document["digits"] = checked_digits(document["digits"])
        return getattr(import_module(module), name).from_document(document)
    except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError) as error:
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
        raise InputError(f"{path} is not a result of replica: give a file from to_json.")
    if document["format"] != FORMAT:
        raise InputError(
            f"{path} has format {document['format']!r} and this release reads format {FORMAT}: "
            "upgrade replica-toolkit."
        )
    return document
