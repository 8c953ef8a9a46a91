"""A file of finished trials, one a line, from which a killed run resumes."""

import json
import os
from dataclasses import asdict
from pathlib import Path

from replica.errors import InputError
from replica.results.record import FORMAT
from replica.results.writing import FilePath, write_text
from replica.simulation.experiment import Trial

Key = tuple[str, int]
"""The fingerprint of an experiment with its seed, and the number of the training set."""

_HEADER = json.dumps({"format": FORMAT, "kind": "checkpoint"})


class Checkpoint:
    """Lines are only ever appended, so a kill can tear the last one and no other."""

    def __init__(self, path: FilePath) -> None:
        if not isinstance(path, str | os.PathLike):
            raise InputError(f"checkpoint must be the name of a file, not {path!r}.")
        self._path = Path(path).expanduser()

    def read(self) -> dict[Key, Trial]:
        """The trials saved so far. Starts the file if there is none."""
        try:
            lines = self._path.read_bytes().splitlines()
        except FileNotFoundError:
            lines = []
        except OSError as error:
            raise InputError(f"Cannot read {self._path}: {error.strerror or error}.") from error
        if not lines:
            write_text(self._path, _HEADER)
        elif lines[0] != _HEADER.encode():
            raise InputError(f"{self._path} exists and is not a checkpoint: name another file.")
        return dict(filter(None, map(_entry, lines[1:])))

    def append(self, trials: dict[Key, Trial]) -> None:
        # The newline comes first, to close a line that a kill tore.
        text = "".join("\n" + json.dumps([*key, asdict(trial)]) for key, trial in trials.items())
        try:
            with self._path.open("a", encoding="ascii") as file:
                file.write(text)
        except OSError as error:
            raise InputError(f"Cannot write {self._path}: {error.strerror or error}.") from error


def _entry(line: bytes) -> tuple[Key, Trial] | None:
    """None for a damaged line, whose trial is then run again."""
    try:
        fingerprint, index, saved = json.loads(line)
        trial = Trial(
            {name: float(value) for name, value in saved["values"].items()},
            None if saved["mixing"] is None else float(saved["mixing"]),
            {name: float(value) for name, value in saved["drifts"].items()},
            str(saved["failure"]),
            str(saved["remark"]),
        )
        return (str(fingerprint), int(index)), trial
    except (ValueError, TypeError, KeyError, AttributeError):
        return None
