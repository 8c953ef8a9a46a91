"""Lines of transitions in the plane of two controls."""

from dataclasses import dataclass
from itertools import cycle, product
from typing import TYPE_CHECKING, Self

import numpy as np
import sympy as sp

from replica.inputs import as_text, exact
from replica.results.curve import control_value, stored
from replica.results.output.columns import Cell, Columnar, unfinished
from replica.results.output.style import COLOURS, axes, label
from replica.results.output.table import Table
from replica.results.point import INCOMPLETE, searched_line
from replica.results.record import Document, Origin
from replica.results.transition import Transitions

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_LOOKS = {
    "first-order": ("-", COLOURS[0]),
    "spinodal": ("--", COLOURS[1]),
    "continuous": ("-", COLOURS[2]),
    "capacity": ("-", COLOURS[6]),
    "rsb": ("-.", COLOURS[3]),
}

FOLLOWED = "only along the transitions of the values on either side"


@dataclass(frozen=True, repr=False)
class PhaseDiagram(Columnar):
    """The transitions in one control, at each value of another.

    >>> from replica.models import Perceptron
    >>> diagram = Perceptron(weights="binary", ansatz="annealed").phase_diagram(alpha=(1, 3), T=[0])
    >>> diagram.to_pandas()["kind"].tolist()
    ['first-order', 'spinodal']
    """

    kind = "phase-diagram"

    origin: Origin
    across: str
    """The control whose interval was searched."""
    along: str
    """The control that ran over a grid."""
    digits: int
    cuts: tuple[tuple[sp.Expr, Transitions], ...]
    missing: tuple[tuple[str, str], ...] = ()

    def lines(self) -> dict[tuple[str, int], tuple[np.ndarray, ...]]:
        """Float arrays of the two controls for each line, keyed by its kind and a number.

        A transition continues the nearest line of its kind.

        >>> from replica.models import Perceptron
        >>> model = Perceptron(weights="binary", ansatz="annealed")
        >>> list(model.phase_diagram(alpha=(1, 3), T=[0, 0.2]).lines())
        [('first-order', 0), ('spinodal', 0)]
        """
        found: dict[tuple[str, int], list[tuple[float, float]]] = {}
        for value, cut in self.cuts:
            waiting = {k: (t.kind, float(t.value)) for k, t in enumerate(cut)}
            pairs = [
                (abs(line[-1][0] - x), key, k)
                for key, line in found.items()
                for k, (kind, x) in waiting.items()
                if kind == key[0]
            ]
            continued = set()
            for _, key, k in sorted(pairs):
                if k in waiting and key not in continued:
                    found[key].append((waiting.pop(k)[1], float(value)))
                    continued.add(key)
            for kind, x in waiting.values():
                found[kind, sum(key[0] == kind for key in found)] = [(x, float(value))]
        return {key: tuple(np.array(pairs).T) for key, pairs in found.items()}

    def columns(self) -> dict[str, list[Cell]]:
        pairs = [(value, transition) for value, cut in self.cuts for transition in cut]
        return {
            self.along: [control_value(value, self.digits) for value, _ in pairs],
            self.across: [transition.value for _, transition in pairs],
            "kind": [transition.kind for _, transition in pairs],
        }

    def table(self) -> Table:
        columns = self.columns()
        rows = [list(map(str, row)) for row in zip(*columns.values(), strict=True)]
        notes = [*unfinished(self.along, self.missing), *self.notes]
        searched = self.cuts[0][1].searched if self.cuts else ""
        own = [as_text(value) for value, cut in self.cuts if not cut.searched.startswith(FOLLOWED)]
        some = f"at {self.along} = {', '.join(own)}, between which transitions were followed;"
        where = f"at each {self.along}," if len(own) == len(self.cuts) else some
        each = searched and f"{where} as at the first: {searched}"
        return Table(str(self.origin), list(columns), rows, [*notes, *searched_line(each)])

    @property
    def notes(self) -> tuple[str, ...]:
        """Those of the cuts at which the search is known to have missed something."""
        return tuple(
            f"{note} ({self.along} = {as_text(value)})"
            for value, cut in self.cuts
            for note in cut.notes
            if note.startswith(INCOMPLETE)
        )

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draws each line on `ax`, or in a new figure, and returns the axes.

        >>> from replica.models import Perceptron
        >>> model = Perceptron(weights="binary", ansatz="annealed")
        >>> ax = model.phase_diagram(alpha=(1, 3), T=[0, 0.2]).plot()
        """
        ax, looks = axes(ax), dict(_LOOKS)
        spare = cycle(product(("-", ":"), COLOURS[4:6]))
        for (kind, index), (x, y) in self.lines().items():
            line, colour = looks[kind] = looks.get(kind) or next(spare)
            ax.plot(
                x,
                y,
                line,
                color=colour,
                marker=".",
                markersize=4,
                label=None if index else label(kind),
            )
        ax.set(xlabel=label(self.across), ylabel=label(self.along))
        if self.lines():
            ax.legend(frameon=False)
        return ax

    def document(self) -> Document:
        return {
            **self.origin.document(self.kind),
            "across": self.across,
            "along": self.along,
            "digits": self.digits,
            "cuts": [{"at": stored(v, self.digits), **cut.document()} for v, cut in self.cuts],
            "missing": [list(entry) for entry in self.missing],
        }

    @classmethod
    def from_document(cls, document: Document) -> Self:
        cuts = tuple((exact(cut["at"]), Transitions.from_document(cut)) for cut in document["cuts"])
        missing = tuple((str(value), str(reason)) for value, reason in document["missing"])
        names = str(document["across"]), str(document["along"])
        return cls(Origin.from_document(document), *names, document["digits"], cuts, missing)
