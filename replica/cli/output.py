"""Writes a curve or an experiment to the file that `-o` names, in the form that its suffix asks."""

import os
from pathlib import Path
from typing import Any

from replica.errors import InputError

SUFFIXES = ", ".join((".csv", ".json", ".png", ".pdf", ".svg"))


def check_output(path: Path | None) -> None:
    """Before the work, so that none is lost."""
    if path and path.suffix.lower() not in SUFFIXES.split(", "):
        raise InputError(f"Cannot write {path}: end its name in one of {SUFFIXES}.")
    if path and not path.expanduser().parent.is_dir():
        raise InputError(f"Cannot write {path}: there is no directory {path.parent}.")


def check_apart(path: Path | None, checkpoint: Path | None) -> None:
    """Insists that writing the output would leave the checkpoint alone."""
    if path is None or checkpoint is None:
        return
    first, second = (os.path.realpath(each.expanduser()) for each in (path, checkpoint))
    exist = os.path.exists(first) and os.path.exists(second)
    if os.path.samefile(first, second) if exist else first == second:
        raise InputError(f"-o {path} would overwrite the checkpoint: give them different files.")


def write_output(result: Any, path: Path, plotted: str | None) -> None:
    if path.suffix.lower() in (".csv", ".json"):
        getattr(result, f"to_{path.suffix.lower()[1:]}")(path)
        return
    from replica.results.output.style import save_figure

    save_figure(lambda ax: result.plot(plotted, ax), path)
