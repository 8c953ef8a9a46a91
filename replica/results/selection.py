"""Students of several sizes, side by side at one number of examples."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

from replica.results.output.table import Table
from replica.results.point import Point
from replica.results.record import Document, Origin, Record


@dataclass(frozen=True, repr=False)
class Comparison(Record):
    """The sizes at one `alpha`. One whose version space has closed is left out."""

    kind = "selection"

    title: str
    points: Mapping[int, Point]
    selected: int
    """The size of largest entropy + u·size, which dominates the sum 4.11."""
    best: int
    """The size of least `eps_g`."""
    window: tuple[float, float] | None
    """The u between which learning selects the best size, if there are any."""

    def table(self) -> Table:
        rows = [
            [str(size), str(point["entropy"]), str(point["eps_g"]), point.branch, self._role(size)]
            for size, point in self.points.items()
        ]
        window = "no u" if self.window is None else "{:.6g} < u < {:.6g}".format(*self.window)
        notes = [f"The best size is selected for {window}.", "Symmetric states are compared."]
        return Table(self.title, ["Kp", "entropy", "eps_g", "branch", ""], rows, notes)

    def _role(self, size: int) -> str:
        return ", ".join(role for role in ("selected", "best") if getattr(self, role) == size)

    def document(self) -> Document:
        return {
            **Origin(self.title).document(self.kind),
            "selected": self.selected,
            "best": self.best,
            "window": self.window and list(map(repr, self.window)),
            "points": [[size, point.document()] for size, point in self.points.items()],
        }

    @classmethod
    def from_document(cls, document: Document) -> Self:
        points = {int(size): Point.from_document(point) for size, point in document["points"]}
        ends = document["window"]
        window = None if ends is None else (float(ends[0]), float(ends[1]))
        sizes = int(document["selected"]), int(document["best"])
        return cls(str(document["model"]), points, *sizes, window)
