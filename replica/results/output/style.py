"""The look that all figures share."""

import re
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from replica.results.output.writing import FilePath, write_atomically
from replica.symbolic.display.latex_names import typeset_name

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# The palette of Okabe and Ito, which readers with colour blindness can tell apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")

LINE_STYLES = {"dominant": "-", "metastable": "--", "unstable": ":", "unranked": "-."}

_LABELS = {
    "alpha": r"$\alpha$",
    "beta": r"$\beta$",
    "Kp": "$K'$",
    "chi": r"$\chi$",
    "kappa": r"$\kappa$",
    "eps_g": r"$\epsilon_g$",
    "eps_t": r"$\epsilon_t$",
    "eps_bayes": r"$\epsilon_\mathrm{Bayes}$",
}


def label(name: str) -> str:
    """A quantity's name for an axis or a legend. Any other text stays text."""
    if name in _LABELS:
        return _LABELS[name]
    if written := typeset_name(name):
        return f"${written}$"
    return f"${name}$" if re.fullmatch("[A-Za-z]", name) else name.replace("$", r"\$")


def axes(ax: "Axes | None") -> "Axes":
    """`ax`, or the axes of a new figure."""
    if ax is None:
        from matplotlib import pyplot

        return _new_figure(pyplot.figure)[1]
    return ax


def _new_figure(make: Callable[..., "Figure"]) -> tuple["Figure", "Axes"]:
    figure = make(figsize=(6, 4), layout="constrained")
    ax = figure.subplots()
    ax.set_prop_cycle(color=COLOURS)
    return figure, ax


def save_figure(draw: Callable[["Axes"], object], path: FilePath) -> None:
    """Not through pyplot, which would look for a display."""
    from matplotlib.figure import Figure

    figure, ax = _new_figure(Figure)
    draw(ax)
    write_atomically(path, lambda file: figure.savefig(file, dpi=150))


def main_value(names: Sequence[str]) -> str:
    """What a figure shows unless it is told: the error on new examples, or else the first value."""
    return next((name for name in ("eps_g", "loss_g", *names) if name in names), "eps_g")
