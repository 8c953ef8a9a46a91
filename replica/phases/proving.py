"""Attaches to a point the proof that its equations have exactly one solution there.

A point does not keep its equations, so its phase and its coordinates are found again. The proof
itself is the test of Krawczyk (1969), in `numerics.proofs`.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
import sympy as sp

from replica.controls import Values
from replica.errors import InputError
from replica.numerics.arithmetic.arrays import Reals
from replica.numerics.proofs.enclosing import A_LIMIT, require_known, unproved
from replica.numerics.proofs.krawczyk import Enclosure, proved
from replica.numerics.solvers.system import System
from replica.phases.faces import phases
from replica.phases.phase import Phase, is_singular
from replica.phases.search.record import Search
from replica.phases.search.roots import roots
from replica.results.point import Point
from replica.symbolic.average import in_primitives
from replica.symbolic.statement import Statement
from replica.symbolic.switch import KINKED

# `System.coordinates` clips at this coordinate, so a start there does not stand for the point.
_CLIPPED = 60
_PROVED = (
    "Proved: the equations of this branch have exactly one solution in a box about these values, "
    "and `enclosures` hold it. Not proved: that it is dominant, or that the ansatz is right."
)
PROVED_TRANSITIONS = (
    "Proved: each `enclosure` holds the one root of that transition's equations in a box about it. "
    "Not proved: that there are no others, their kind, or that the ansatz is right."
)


def with_enclosures(point: Point, found: Mapping[str, Enclosure]) -> Point:
    """The point with these enclosures, and a note of what they prove."""
    return replace(point, enclosures=dict(found), notes=(*point.notes, _PROVED))


def zeros_of(point: Point) -> set[str]:
    """The outputs that are reported as 0, whose enclosures need be small and not have digits."""
    return {name for name, value in point.items() if value == 0}


def with_proof(point: Point, statements: Sequence[Statement], values: Values) -> Point:
    """The point with proved enclosures of its values. Raises if it is no root, but a limit."""
    for phase, known in _phases_of(point, statements, values):
        for start in _starts(phase.system, point, known):
            found = proved(phase.system.saddle, known, start, point.digits, zeros_of(point))
            if all(_holds(ends, point, name) for name, ends in found.items()):
                return with_enclosures(point, found)
    raise unproved(A_LIMIT)


def _starts(system: System, point: Point, known: Values) -> Iterator[Reals]:
    """Yields coordinates for a point: from its values, and then from the nearest root found.

    Its digits may not resolve a distance such as 1 - q.
    """
    try:
        shown = {p.name: sp.Rational(str(point[p])) for p in system.symbols}
        start = system.coordinates(shown, known)
    except (InputError, TypeError):
        return
    # A coordinate x is a distance of exp(-|x|) from an end, which takes about |x|/2 digits to show.
    if not len(start) or abs(start).max() < min(2 * point.digits - 6, _CLIPPED):
        yield start
    if len(start):
        found = roots(system, known, Search())
        # The arctangent makes deep coordinates alike, since the start does not resolve those.
        yield from sorted(found, key=lambda x: abs(np.arctan(x) - np.arctan(start)).max())[:1]


def _phases_of(
    point: Point, statements: Sequence[Statement], values: Values
) -> Iterator[tuple[Phase, Values]]:
    """Yields each phase that has the point's outputs, with its controls.

    A zero that is written into a statement may show a further face.
    """
    for general in statements:
        require_known(general.stated)
        statement = _in_switches(general).at(general.degenerate(values))
        for phase in () if is_singular(statement) else phases(statement):
            own = phase.statement
            # At an infinite control the point is a limit, and no root.
            is_inside = all(values[control.name].is_finite for control in own.controls)
            if (
                is_inside
                and point.branch in ("", own.branch)
                and own.outputs.keys() == point.keys()
            ):
                yield phase, own.known(values)


def _in_switches(statement: Statement) -> Statement:
    """The statement with each step as a `Switch`, which compares in Arb and does not round."""
    if not statement.stated.has(*KINKED):
        return statement
    return statement.remembered(
        _in_switches, lambda: statement.substituted({}, lambda expr, _: in_primitives(expr))
    )


def _holds(ends: Enclosure, point: Point, name: str) -> bool:
    """Whether an enclosure agrees with the point's value, so that it is of the same solution."""
    (lower, upper), value = map(float, ends), float(point[name])
    # The comparison is in doubles, so it allows for their rounding as well as the point's error.
    slack = 10.0 ** (1 - min(point.digits, 12)) * abs(value) + 2 * float(point.errors[name])
    return bool(lower - slack <= value <= upper + slack)
