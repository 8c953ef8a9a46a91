"""`replica derive`: the papers' results, each with a computed verdict."""

from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from replica.cli.output import check_apart
from replica.cli.streams import say
from replica.errors import InputError

if TYPE_CHECKING:
    from replica.derivations.framework.report import Report

HELP = "derive the papers' results and compare them with the print"
EXAMPLE = "replica derive sollich 4.34"

_CROSS_CHECKS = "cross-checks"


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "paper",
        nargs="?",
        metavar="PAPER",
        help=f"sompolinsky, sollich or {_CROSS_CHECKS}; by default both papers",
    )
    parser.add_argument(
        "equation", nargs="?", metavar="EQUATION", help="one result, shown step by step"
    )
    form = parser.add_mutually_exclusive_group()
    form.add_argument("--latex", action="store_true", help="print a document for pdflatex")
    form.add_argument("--json", action="store_true", help="print JSON")
    parser.add_argument(
        "-o", "--output", metavar="DIR", type=Path, help="also write the report and the figures"
    )


def run(arguments: Namespace) -> int:
    """Prints the report. The status is 1 if a result fails."""
    from replica.derivations import cross_check, derive

    crossing = (arguments.paper or "").lower().replace("_", "-") == _CROSS_CHECKS
    if crossing and arguments.equation is not None:
        raise InputError(f"{_CROSS_CHECKS} takes no equation: leave out {arguments.equation}.")
    if arguments.output is not None:
        _make_directory(arguments.output)
    report = cross_check() if crossing else derive(arguments.paper, arguments.equation)
    say(report.to_latex() if arguments.latex else report.to_json() if arguments.json else report)
    if arguments.output is not None:
        papers = [] if crossing or arguments.equation else [s.name for s in report.sections]
        _write_all(report, papers, arguments.output)
    return 0 if report.passed else 1


def _make_directory(directory: Path) -> None:
    try:
        directory.expanduser().mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot make the directory {directory}: {error.strerror}.") from error


def _write_all(report: "Report", papers: list[str], directory: Path) -> None:
    """The report in three forms, and the figures of these papers."""
    from replica.derivations import figures
    from replica.results.output.style import save_figure
    from replica.results.output.writing import write_text

    writers: dict[str, Callable[[Path], object]] = {
        "report.txt": partial(write_text, text=f"{report._whole_text()}\n"),
        "report.tex": partial(write_text, text=report.to_latex()),
        "report.json": report.to_json,
    }
    for paper in papers:
        for label, draw in figures(paper).items():
            writers[f"{paper}-{label}.png"] = partial(save_figure, draw)
    check_apart({name: directory / name for name in writers})
    for name, write in writers.items():
        write(directory / name)
