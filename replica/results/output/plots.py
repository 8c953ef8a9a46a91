"""Draws curves and phase diagrams."""

from itertools import cycle
from typing import TYPE_CHECKING, Any

from replica.results.output.style import COLOURS, LINE_STYLES, axes, label
from replica.results.point import UNSTABLE

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from replica.results.curve import Curve, Sample
    from replica.results.diagram import PhaseDiagram

_KINDS = {
    "first-order": ("-", COLOURS[0]),
    "spinodal": ("--", COLOURS[1]),
    "continuous": ("-", COLOURS[2]),
    "capacity": ("-", COLOURS[6]),
    "rsb": ("-.", COLOURS[3]),
}


def plot_curve(curve: "Curve", name: str, ax: "Axes | None", style: dict[str, Any]) -> "Axes":
    ax, style = axes(ax), dict(style)
    title = style.pop("label", None)
    samples = sorted((s for s in curve.samples if name in s.point), key=lambda s: float(s.value))
    statuses = {sample.point.status for sample in samples}
    taken = set(ax.get_legend_handles_labels()[1])

    def draw(run: list["Sample"], text: str | None, **look: Any) -> None:
        x, y = [float(s.value) for s in run], [float(s.point[name]) for s in run]
        (line,) = ax.plot(x, y, label=None if text in taken else text, **(look | style))
        style.setdefault("color", line.get_color())
        taken.add(text)

    for run in _runs(samples, name):
        status = run[0].point.status
        text = title if title and run[0].leads else status if len(statuses) > 1 else None
        draw(run, text, linestyle=LINE_STYLES[status], marker="." if len(run) == 1 else "")
    # An unstable branch is no physical state in any case.
    samples = [sample for sample in samples if sample.point.status != UNSTABLE]
    violated = dict.fromkeys(c for sample in samples for c in sample.point.violated)
    for condition, marker in zip(violated, cycle("x+1")):
        failing = [sample for sample in samples if condition in sample.point.violated]
        style.pop("linestyle", None), style.pop("ls", None)
        look = {
            "linestyle": "",
            "marker": marker,
            "markersize": 4,
            "markevery": 1 + len(failing) // 40,
        }
        draw(failing, f"{label(condition)} < 0", **look)
    ax.set(xlabel=label(curve.control), ylabel=label(name))
    if ax.get_legend_handles_labels()[1]:
        ax.legend(frameon=False)
    return ax


def _runs(samples: list["Sample"], name: str) -> list[list["Sample"]]:
    """Unbroken lines of one status, those of the dominant solution first."""
    leading = [sample for sample in samples if sample.leads]
    heights = [float(sample.point[name]) for sample in leading]
    span = max(heights, default=0) - min(heights, default=0)
    runs: list[list[Sample]] = []
    for k, sample in enumerate(leading):
        last = leading[k - 1]
        # A change of strand or branch is a jump only if the value jumps: at a capacity it does not.
        changes = (sample.strand, sample.point.branch) != (last.strand, last.point.branch)
        before = abs(heights[k - 1] - heights[k - 2]) if k > 1 else span
        jumps = changes and abs(heights[k] - heights[k - 1]) > max(3 * before, span / 50)
        if k == 0 or jumps or sample.point.status != last.point.status:
            runs.append([])
        runs[-1].append(sample)
    others: dict[Any, list[Sample]] = {}
    for sample in samples:
        if not sample.leads:
            key = sample.strand, sample.point.branch, sample.point.status
            others.setdefault(key, []).append(sample)
    return [*runs, *others.values()]


def plot_diagram(diagram: "PhaseDiagram", ax: "Axes | None") -> "Axes":
    ax = axes(ax)
    for (kind, index), (x, y) in diagram.lines().items():
        line, colour = _KINDS[kind]
        ax.plot(x, y, line, color=colour, marker=".", markersize=4, label=None if index else kind)
    ax.set(xlabel=label(diagram.across), ylabel=label(diagram.along))
    if diagram.lines():
        ax.legend(frameon=False)
    return ax
