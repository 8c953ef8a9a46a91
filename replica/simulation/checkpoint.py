"""A file of finished trials, one a line, from which a killed run resumes."""

import json
import os
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path

from replica.errors import InputError
from replica.results.output.writing import FilePath, write_text
from replica.results.record import FORMAT, require_format
from replica.simulation.experiment import Trial

Key = tuple[str, int]
"""The fingerprint of an experiment with its seed, and the number of the training set."""

_HEADER = {"format": FORMAT, "kind": "checkpoint"}


@dataclass(frozen=True)
class Saved:
    trials: dict[Key, Trial] = field(default_factory=dict)
    fingerprints: dict[str, set[str]] = field(default_factory=lambda: defaultdict(set))
    """For each call, the experiments that it has stood for."""


class Checkpoint:
    """Lines are only ever appended, so a kill can tear the last one and no other."""

    def __init__(self, path: FilePath) -> None:
        if not isinstance(path, str | os.PathLike):
            raise InputError(f"checkpoint must be the name of a file, not {path!r}.")
        self._path = Path(path).expanduser()

    def read(self, renamed: Mapping[str, str]) -> Saved:
        """What is saved so far, with some fingerprints `renamed`. Starts the file if need be."""
        try:
            text = self._path.read_text(encoding="utf-8-sig", errors="replace")
        except FileNotFoundError:
            text = ""
        except OSError as error:
            raise InputError(f"Cannot read {self._path}: {error.strerror or error}.") from error
        lines, saved = [line for line in text.split("\n") if line.strip()], Saved()
        if lines:
            self._check(lines[0])
        else:
            write_text(self._path, json.dumps(_HEADER))
        for (stored, index), call, trial in filter(None, map(_entry, lines[1:])):
            fingerprint = renamed.get(stored, stored)
            saved.trials[fingerprint, index] = trial
            saved.fingerprints[call].add(fingerprint)
        return saved

    def _check(self, first_line: str) -> None:
        try:
            header = json.loads(first_line)
        except (ValueError, RecursionError):
            header = {}
        numbered = isinstance(header, dict) and isinstance(header.get("format"), int)
        if not numbered or header.get("kind") != _HEADER["kind"]:
            raise InputError(
                f"{self._path} exists and is not a checkpoint, which is UTF-8 text with the first "
                f"line {json.dumps(_HEADER)}: name another file, or save this one in that form."
            )
        require_format(header, self._path)

    def append(self, trials: Mapping[Key, Trial], calls: Mapping[str, str]) -> None:
        """`calls` has the call behind each fingerprint."""
        # The newline comes first, to close a line that a kill tore.
        text = "".join(
            "\n" + json.dumps([*key, {**asdict(trial), "call": calls[key[0]]}])
            for key, trial in trials.items()
        )
        try:
            with self._path.open("a", encoding="ascii") as file:
                file.write(text)
        except OSError as error:
            raise InputError(f"Cannot write {self._path}: {error.strerror or error}.") from error


def _entry(line: str) -> tuple[Key, str, Trial] | None:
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
        return (str(fingerprint), int(index)), str(saved.get("call", "")), trial
    except (ValueError, TypeError, KeyError, AttributeError, OverflowError, RecursionError):
        return None
