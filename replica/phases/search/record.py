"""The record of one search: what it may spend, what it has covered, and what it doubts.

Every stage of a search writes to the same `Search`, which becomes a result's `searched` and its
notes of incompleteness.
"""

from dataclasses import dataclass, field, replace

from replica.errors import ReplicaError
from replica.numerics.arithmetic.arrays import Reals
from replica.numerics.solvers.newton import FARTHEST
from replica.numerics.solvers.system import System
from replica.results.point import INCOMPLETE, Point


@dataclass
class Search:
    """The budget and the running record of a search.

    Every number of starts, of cells and of values of a control is multiplied by `budget`.
    """

    budget: float = 1
    persistent: bool = False
    """Whether roots are also carried over from milder controls, if none is found."""
    brief: bool = False
    """Whether only the middle of a domain is tried, as it is first among convex regimes."""
    farthest: float = FARTHEST
    """The coordinate past which a root would be of no use, and Newton's method gives up."""
    starts: int = 0
    """How many starts Newton's method was run from."""
    cells: int = 0
    """How many cells were bounded by interval arithmetic."""
    values: int = 0
    """How many values of a swept control were searched for islands: closed branches."""
    signs: bool = False
    """Whether the roots of a single equation were bracketed by its signs."""
    is_bounded: bool = True
    """False once bounds have left a part of a domain undecided."""
    is_cut_short: bool = False
    """Whether starts were given up for their cost, after a solution had been found."""
    counted: bool = False
    """Whether the roots were seen to add up to the topological degree."""
    span: str = ""
    """In words, the interval of a swept control that was covered."""
    places: list[str] = field(default_factory=list)
    """In words, the parts of the domain that were searched."""
    doubts: list[str] = field(default_factory=list)
    """The warnings that `doubt` has recorded."""
    failure: ReplicaError | None = None
    """Why an average had no value somewhere: the cause to name if nothing is found at all."""
    seen: dict[tuple[System, float], Reals] = field(default_factory=dict)
    """Along a sweep, the roots at each coordinate of the control that was searched."""

    def doubt(self, reason: str, remedy: str = "raise `budget`") -> None:
        """Records that a solution may have been missed, which the result will warn of."""
        self.doubts.append(f"{INCOMPLETE} {reason}: {remedy}.")

    @property
    def summary(self) -> str:
        """The text of a result's `searched`; empty if there was nothing to search for."""
        left = "" if self.is_bounded else " (some undecided)"
        cut = " (some given up as too costly)" if self.is_cut_short else ""
        # Each phrase is listed only if its method was used.
        means = [
            *["by signs"] * self.signs,
            *[f"by bounds on {self.cells} cells{left}"] * bool(self.cells),
            *[f"from {self.starts} start{'s' * (self.starts > 1)}{cut}"] * bool(self.starts),
            *[f"for islands at {self.values} values"] * bool(self.values),
        ]
        parts = [self.span, ", ".join(dict.fromkeys(self.places)), " and ".join(means)]
        where = " at the values that were searched in full" if self.span else ""
        parts += [f"the count of solutions adds up{where}"] * (self.counted and not self.doubts)
        return "; ".join(filter(None, parts))

    def noted(self, point: Point) -> Point:
        """The point with this search's summary and doubts attached."""
        if not (self.summary or self.doubts):
            return point
        notes = tuple(dict.fromkeys((*point.notes, *self.doubts)))
        return replace(point, searched=self.summary, notes=notes)
