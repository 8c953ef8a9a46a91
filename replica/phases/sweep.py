"""The question that a call asks along one control, such as α: the model and the control's values.

`curve`, `transitions`, `phase_diagram` and `optimize` each make a `Sweep` and hand it to the code
in `phases/branches`, which follows the solutions as the control changes. A `Sweep` solves nothing
itself. It gives that code what it needs at every step: the model's theories with the other controls
put in, the numerical inputs of their kernels, the map from the control to a coordinate that runs
over the whole line, and the stability of the states that were already judged.
"""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Protocol

import numpy as np
import sympy as sp

from replica.controls import Control, Values, substitute
from replica.numerics.arithmetic.arrays import Flags, Reals
from replica.numerics.arithmetic.balls import Array
from replica.numerics.solvers.problem import Known
from replica.numerics.solvers.system import from_coordinate, to_coordinate
from replica.options import Options
from replica.phases.phase import UNSTABLE, Phase, is_singular
from replica.results.point import Point
from replica.results.record import Origin
from replica.results.transition import Transitions
from replica.runtime.memory import Rowwise, once_per_row
from replica.symbolic.premise import Premise
from replica.symbolic.statement import Statement

# An interval that reaches an end of the domain is first searched to within e^-14 = 1e-6 of it.
_END_DEPTH = 14.0
# The evenly spaced values of the control at which a derivation's assumptions are tested.
_PREMISE_VALUES = 17
# The most digits of the quadrature with which stability is judged.
_STABILITY_DIGITS = 10


class Searchable(Protocol):
    """All that the search asks of a model. The underscores keep these methods from users."""

    @property
    def controls(self) -> Mapping[str, Control]:
        """The external parameters, such as alpha and T, by name."""

    def _statements(self, values: Values) -> Sequence[Statement]:
        """The theories that may be in force at these controls, in the order of their trial."""

    def _solutions(self, values: Values, options: Options) -> Iterable[Point]:
        """Every solution at these controls, the physical one first."""

    def _solve(self, values: Values, options: Options) -> Point:
        """The physical solution."""

    def _origin(self, values: Values) -> Origin:
        """The record of the model and its controls that a result carries."""

    def _along(self, sweep: "Sweep", detailed: bool) -> Transitions:
        """The transitions of a sweep; if `detailed`, with every value of the states at each."""


@dataclass(frozen=True)
class Sweep:
    """One control running over a grid or an interval. The others are fixed, or follow it."""

    model: Searchable
    control: Control
    span: Sequence[sp.Expr]
    """The grid of a curve, or the two ends of the interval that any other call searches."""
    fixed: Values
    """The other controls. One that follows the swept control is an expression in it."""
    options: Options
    depths: tuple[float, float] = (_END_DEPTH, _END_DEPTH)
    """How near to an end of the domain the search goes: minus the logarithm of the distance."""
    stated: Sequence[Statement] | None = None
    """The theories to sweep, if they are not all that the model has."""

    _memory: dict[Hashable, Rowwise] = field(
        default_factory=dict, init=False, repr=False, compare=False
    )

    def __getstate__(self) -> dict[str, object]:
        return {**vars(self), "_memory": {}}

    def stating(self, statements: Sequence[Statement]) -> "Sweep":
        """This sweep over these theories alone."""
        return replace(self, stated=statements)

    @property
    def budget(self) -> float:
        """The user's factor for the effort of the search."""
        return self.options.budget

    @property
    def shallow(self) -> "Sweep":
        """This sweep at the usual distance from the ends of the domain."""
        return replace(self, depths=(_END_DEPTH, _END_DEPTH))

    @cached_property
    def name(self) -> str:
        return self.control.name

    def over(self, rows: Sequence[int]) -> "Sweep":
        """This sweep with part of its grid."""
        return replace(self, span=[self.span[row] for row in rows])

    def moves(self, statement: Statement) -> bool:
        """Whether a theory depends on the swept control."""
        return any(control.name == self.name for control in statement.controls)

    def values(self, value: sp.Expr) -> dict[str, sp.Expr]:
        """All the controls, where the swept one has this value."""
        at = {self.name: value}
        return {**at, **{n: v if v.is_Number else substitute(v, at) for n, v in self.fixed.items()}}

    @cached_property
    def origin(self) -> Origin:
        """The record of the model and the fixed controls, for the result."""
        return self.model._origin(self.fixed)

    @cached_property
    def statements(self) -> list[Statement]:
        """The model's theories, with those controls substituted that are zero, or that were given
        as formulas in the swept one."""
        values = self.values(self.control.symbol)
        followers = {n: v for n, v in values.items() if n != self.name and v.free_symbols}
        found = []
        for general in self.stated or self.model._statements(values):
            self.require(general.premises)
            # A zero simplifies the equations. If it leaves 0/0 in them, it stays a symbol instead.
            special = general.at(followers | general.degenerate(values))
            found.append(general.at(followers) if is_singular(special) else special)
        return found

    def require(self, premises: Sequence[Premise[Any]]) -> None:
        """Raises unless what a derivation assumed of the controls, such as a convex loss, holds at
        each value of the grid, and between its ends at values that are even in their arctangent."""
        if premises:
            lowest, highest = (sp.atan(end).evalf() for end in (min(self.span), max(self.span)))
            angles = np.linspace(float(lowest), float(highest), _PREMISE_VALUES)[1:-1]
            for value in (*self.span, *(sp.Rational(f"{v:.6g}") for v in np.tan(angles))):
                for premise in premises:
                    premise.require(self.values(value))

    def known(self, statement: Statement, value: sp.Expr | Reals) -> Known:
        """The inputs of a statement's kernels, where the swept control may be an array."""
        held = {c.name: self.fixed[c.name] for c in statement.controls if c.name != self.name}
        return {**held, self.name: value}

    def domain(self, statement: Statement) -> tuple[sp.Expr, sp.Expr]:
        """The ends of the swept control's domain in this theory."""
        stated = {control.name: ends for control, ends in statement.controls.items()}
        return stated.get(self.name, (self.control.lower, self.control.upper))

    def coordinates(self, statement: Statement) -> tuple[float, float]:
        """The coordinates of the smallest and the largest value."""
        domain = self.domain(statement)
        ends = (min(self.span), max(self.span))
        lowest, highest = (
            np.inf * float(sp.sign(end)) if end.is_infinite else to_coordinate(end, domain)
            for end in ends
        )
        if np.isinf(lowest):
            lowest = min(highest, 0.0) - self.depths[0]
        return lowest, highest if np.isfinite(highest) else max(lowest, 0.0) + self.depths[1]

    def remembered(self, key: Hashable, function: Rowwise) -> Rowwise:
        """A function of states that keeps its values, since the same states are met again."""
        return self._memory.setdefault(key, once_per_row(function))

    def is_stable(self, phase: Phase, path: Reals) -> Flags:
        """Whether each state is stable. A row holds its coordinates and, last, the control's."""

        def judged(rows: Reals) -> Flags:
            known = self.known(phase.whole, self.at_coordinate(phase.whole, rows[:, -1]))
            digits = min(_STABILITY_DIGITS, phase.system.effort.monitor_digits)
            _, stability = phase.ranking(rows[:, :-1], known, digits)
            return stability != UNSTABLE

        return self.remembered(phase, judged)(path)

    def evenly(self, statement: Statement, shares: Reals) -> Reals:
        """The coordinates of values at these fractions of the way along the span."""
        lowest, highest = self.at_coordinate(statement, np.array(self.coordinates(statement)))
        return to_coordinate(lowest + shares * (highest - lowest), self.domain(statement))

    def to_coordinate(self, statement: Statement, values: Reals) -> Reals:
        """The coordinates of these values of the control."""
        return np.asarray(to_coordinate(values, self.domain(statement)))

    def at_coordinate(self, statement: Statement, u: Reals | float) -> Array:
        """The values of the control at these coordinates."""
        return from_coordinate(u, self.domain(statement))
