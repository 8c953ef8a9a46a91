"""An event: a special point of a branch that has been located in doubles, and can be refined.

Most events are the simple root of some extended equations, which `event_equations` writes. One at
which a branch leaves the domain is no root but a limit, as an order parameter runs to an end of its
range.
"""

from collections.abc import Container, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import sympy as sp

from replica.numerics.arithmetic.arrays import Reals
from replica.numerics.proofs.enclosing import unproved
from replica.numerics.proofs.krawczyk import Enclosure, proved
from replica.numerics.solvers.certify import certified
from replica.numerics.solvers.estimates import Estimate, FalseRootError
from replica.numerics.solvers.limits import Sample, limit
from replica.numerics.solvers.newton import DEEP, Evaluator, newton
from replica.numerics.solvers.problem import Known, RootProblem
from replica.phases.branches.event_equations import UNFOLDING
from replica.phases.phase import Phase
from replica.phases.sweep import Sweep
from replica.results.criteria import Criterion, Kind
from replica.results.point import DOMINANT

# Events whose controls agree to this relative tolerance coincide.
_SAME_VALUE = 1e-6
# For a control nearer to zero than this, those tolerances are relative to this instead.
LEAST_SCALE = 1e-6
# An event followed from other controls is one found by a search if they agree to this tolerance.
_SAME_EVENT = 1e-5
# The last Newton step in following an event so.
_CARRYING_TOLERANCE = 1e-7
# A relative difference of two values of the control below this is rounding.
ROUNDING = 1e-14
# Folds whose coordinates agree to this are the same, or mirror images.
_SAME_PLACE = 1e-7
# Distinct folds whose states are closer than this belong to one cusp.
_BESIDE_A_CUSP = 0.1


class Root(NamedTuple):
    """An event's equations, the other controls, and the root of those equations in doubles."""

    problem: RootProblem
    known: Known
    x: Reals

    def estimates(self, digits: int) -> dict[str, Estimate]:
        """The outputs to `digits`. Raises FalseRootError if two branches only pass close by."""
        found = certified(self.problem, self.known, self.x, digits).estimates
        if UNFOLDING in found and found.pop(UNFOLDING).value != 0:
            raise FalseRootError
        return found


class EdgeLimit(NamedTuple):
    """An event that is the limit of the roots as the coordinate `name` goes to ±infinity."""

    problem: RootProblem
    known: Known
    name: str
    side: int
    path: Sequence[Sample]

    def estimates(self, digits: int) -> dict[str, Estimate]:
        return limit(self.problem, self._known_at, self.path, digits)

    def _known_at(self, depth: int) -> Known:
        return {**self.known, self.name: sp.Integer(self.side * depth)}


@dataclass
class Event:
    """A special point in doubles: its kind, the control's `value`, and the means to refine it.

    `slack` is the relative uncertainty of the value.
    """

    kind: str
    criterion: Criterion
    phase: Phase
    value: float
    place: Root | EdgeLimit
    status: str = DOMINANT
    slack: float = _SAME_VALUE
    violated_by_other: tuple[str, ...] = ()
    """At a jump, the conditions that fail in the second of its two states."""

    @property
    def is_edge(self) -> bool:
        return self.slack > _SAME_VALUE

    def enclosures(self, digits: int, zeros: Container[str]) -> dict[str, Enclosure]:
        """Proved enclosures of the event's outputs. Raises unless it is a simple root."""
        if not isinstance(self.place, Root):
            raise unproved(f"a transition that is the limit {self.criterion}")
        if UNFOLDING in self.place.problem.outputs:
            raise unproved("a crossing of two branches, which is no simple root")
        return proved(*self.place, digits, zeros)

    def is_like(self, other: "Event") -> bool:
        """Whether two events have the same kind and criterion, and nearly the same value."""
        alike = (self.kind, self.criterion) == (other.kind, other.criterion)
        return alike and abs(self.value - other.value) <= _SAME_EVENT * abs(self.value)

    def shares_a_cusp(self, other: "Event") -> bool:
        """Whether these are neighbouring folds, whose values differ far less than their states."""
        a, b = self.place, other.place
        folds = self.kind == other.kind == Kind.SPINODAL and self.phase is other.phase
        if not (folds and isinstance(a, Root) and isinstance(b, Root) and len(a.x) == len(b.x)):
            return False
        are_images = np.allclose(np.abs(a.x), np.abs(b.x), _SAME_PLACE, 0)
        are_images &= abs(self.value - other.value) <= ROUNDING * abs(self.value)
        *states, control = np.abs(a.x - b.x)
        apart = max(states, default=0)
        return not are_images and max(_SAME_PLACE, control) < apart < _BESIDE_A_CUSP

    def carried(self, sweep: Sweep) -> "Event | None":
        """This event at the slightly different controls of `sweep`; None if it is lost."""
        if not isinstance(self.place, Root):
            return None
        known, problem = sweep.known(self.phase.whole, sp.S.Zero), self.place.problem
        reached = newton(
            problem, self.place.x[None], Evaluator(known, 12, DEEP), _CARRYING_TOLERANCE, 10
        )
        if not reached.converged[0]:
            return None
        x = reached.x[0]
        value = sweep.at_coordinate(self.phase.whole, x[len(self.phase.system.names)])
        return replace(self, value=float(value), place=Root(problem, known, x))
