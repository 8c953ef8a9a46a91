"""Writes a curve or an experiment to the file that `-o` names, in the form that its suffix asks."""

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


def write_output(result: Any, path: Path, plotted: str | None) -> None:
    if path.suffix.lower() in (".csv", ".json"):
        getattr(result, f"to_{path.suffix.lower()[1:]}")(path)
        return
    from replica.results.style import save_figure

    save_figure(lambda ax: result.plot(plotted, ax), path)
