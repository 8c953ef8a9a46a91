"""The faces and corners of a domain that can hold a state, whatever the formula's spelling.

In unbounded coordinates they lie at infinity, where no search arrives. So the equations are sampled
on the way there. A parameter rests at an end if the force on it vanishes there. Where a theory has
`walls`, it is also held at an end by a force that presses it outwards.

The *force* on a parameter is the slope of the potential in it. It is sampled at several *depths*,
which are ever larger coordinates. A parameter that is fixed is *pinned*: at an end, for which the
coordinate ±`FACE_DEPTH` stands, or at zero. For example, q = 0 is a face of a spin glass without a
field, but not of one with a field, whose force does not vanish there.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import product

import numpy as np
import sympy as sp

from replica.numerics.arithmetic.arrays import Flags, Reals
from replica.numerics.solvers.effort import CLOSED_FORM
from replica.numerics.solvers.problem import Known
from replica.numerics.solvers.system import System, from_coordinate, to_coordinate
from replica.phases.limiting import face_state
from replica.phases.phase import (
    FACE_DEPTH,
    Phase,
    converges,
    forces,
    is_evidently_nonzero,
    is_singular,
)
from replica.phases.search.starts import cube
from replica.symbolic.binding import Binding
from replica.symbolic.passes.substitution import strictly
from replica.symbolic.statement import Domain, Statement

# The number of faces grows exponentially, so they are listed for at most this many parameters.
MOST_FACE_PARAMETERS = 4
# At the confirming depths, which are evaluated in Arb, a force below this counts as zero.
_LEAST_CONFIRMED_FORCE = 1e-22
# Coordinates with nothing special about them, at which a force is evaluated exactly.
_GENERIC_COORDINATES = (0.37, -0.61)


Pins = Mapping[sp.Symbol, tuple[sp.Expr, float]]
"""For each parameter that is fixed, its value and a coordinate that stands for it."""


def interior(statement: Statement) -> Phase:
    """The phase in which no order parameter is at an end of its domain."""
    return statement.remembered(interior, lambda: Phase(statement, statement, {}))


def phases(statement: Statement) -> list[Phase]:
    """The phases of a statement: its interior, its faces, and its declared boundary states."""

    def listed() -> list[Phase]:
        states = (replace(state, branch=name) for name, state in statement.boundary.items())
        inside = [interior(statement)] if statement.outputs else []
        return [*inside, *_faces(statement)[0], *(Phase(state, statement, {}) for state in states)]

    return statement.remembered(Phase, listed)


def unsearched(statement: Statement) -> list[str]:
    """The faces that may hold a state, but whose formulas could not be derived."""
    return _faces(statement)[1]


def _faces(statement: Statement) -> tuple[list[Phase], list[str]]:
    """The phases on faces, and the descriptions of the faces whose limit was not found."""

    def derived() -> tuple[list[Phase], list[str]]:
        found: list[Phase] = []
        failed: list[str] = []
        for pins in _candidates(statement):
            pinned = {p: x for p, (_, x) in pins.items()}
            if any(_is_inside(pinned, face.pinned) for face in found):
                continue
            if (pressed := _pressed(statement, pins)) is None:
                continue
            face = face_state(statement, _sides(pins))
            # Stability needs the Hessian in all that no wall holds: see `Phase.holder`.
            holder = face if len(pressed) == len(pins) else statement
            if 0 < len(pressed) < len(pins):
                holder = face_state(statement, _sides({p: pins[p] for p in pressed}))
            if face is None or holder is None:
                failed.append(", ".join(f"{p} = {value}" for p, (value, _) in pins.items()))
            elif not is_singular(face):
                resting = (_force(statement, p, _rule(pins)) for p in pins.keys() - pressed)
                unproved = tuple(
                    force for force in resting if force != 0 and not force.has(Binding)
                )
                found.append(Phase(face, statement, pinned, pressed, holder, unproved))
        return found, failed

    return statement.remembered(_faces, derived)


def _sides(pins: Pins) -> dict[sp.Symbol, tuple[sp.Expr, int]]:
    """The value of each pinned parameter, and the side from which the interior nears it."""
    return {p: (v, -int(np.sign(x)) * (abs(x) == FACE_DEPTH)) for p, (v, x) in pins.items()}


def _is_inside(pinned: Mapping[sp.Symbol, float], face: Mapping[sp.Symbol, float]) -> bool:
    """Whether `pinned` only fixes further parameters of `face` at zero, so lies within it."""
    more = [abs(x) for p, x in pinned.items() if p not in face]
    return face.items() <= pinned.items() and FACE_DEPTH not in more


def is_too_large(statement: Statement) -> bool:
    """Whether the faces are too many to be listed."""
    if isinstance(statement.faces, Mapping):
        # Each of these parameters has one place, where any other has up to three.
        return 2 ** len(statement.faces) > 4**MOST_FACE_PARAMETERS
    return len(statement.order_parameters) > MOST_FACE_PARAMETERS


def _candidates(statement: Statement) -> Iterator[Pins]:
    """Yields each way of pinning parameters that makes a face, those of most dimensions first."""
    parameters = statement.order_parameters
    choices = [_places(statement, p, domain) for p, domain in parameters.items()]
    if not statement.faces or is_too_large(statement):
        return
    declared = [state.observables for state in statement.boundary.values()]
    for choice in sorted(product(*choices), key=lambda c: -c.count(None)):
        pins = {p: place for p, place in zip(parameters, choice, strict=True) if place is not None}
        rule = _rule(pins)
        free = (parameters[p] for p in parameters if p not in pins)
        collapsed = {p for p, (a, b) in parameters.items() if a.xreplace(rule) == b.xreplace(rule)}
        at_ends = {p for p, (_, x) in pins.items() if abs(x) == FACE_DEPTH}
        if (
            # Zeros alone lie in the interior.
            at_ends
            # A domain that has shrunk to a point is listed once, with its parameter at zero.
            and collapsed <= pins.keys() - at_ends
            # The free parameters must still have domains.
            and not any(end.xreplace(rule).has(sp.nan, sp.zoo) for ends in free for end in ends)
            # A declared boundary state is a phase already.
            and not any(all(s.get(p.name) == rule.get(p) for p in parameters) for s in declared)
        ):
            yield pins


def _rule(pins: Pins) -> dict[sp.Symbol, sp.Expr]:
    """The substitution of the pinned values, with each written into the later ones."""
    rule: dict[sp.Symbol, sp.Expr] = {}
    for parameter, (value, _) in pins.items():
        rule[parameter] = value.xreplace(rule)
    return rule


def _places(
    statement: Statement, parameter: sp.Symbol, domain: Domain
) -> list[tuple[sp.Expr, float] | None]:
    """The places at which a parameter can be pinned, after None, which leaves it free.

    They are its finite ends, and zero, at which a symmetry can hold it while another is at an end.
    """
    lower, upper = domain
    ends = [(lower, -FACE_DEPTH), (upper, FACE_DEPTH)]
    places = [(end, x) for end, x in ends if not end.is_infinite]
    if lower == -upper:
        places.append((sp.S.Zero, 0.0))
    elif lower.is_number and upper.is_number and lower < 0 < upper:
        places.append((sp.S.Zero, float(to_coordinate(sp.S.Zero, domain))))
    if isinstance(statement.faces, Mapping):
        places = [place for place in places if place[0] == statement.faces.get(parameter)]
    return [None, *places]


def _pressed(statement: Statement, pins: Pins) -> frozenset[sp.Symbol] | None:
    """The parameters that a wall must hold; None if no state can lie on this face.

    Each pinned parameter either rests, with no force on it, or is pressed. It rests if the formula
    of its force is 0 on the face, or else if that force vanishes at all samples. A weak field could
    pass for none, so that is confirmed at greater depths, and by an exact value. What does not rest
    needs a wall, an end to be held at, and a potential that stays finite.
    """
    rule, system = _rule(pins), System.of(statement)
    doubtful = [p for p in pins if _force(statement, p, rule) != 0]
    if not doubtful:
        return frozenset()
    x, known = _samples(system, pins)
    ends = [p for p, (_, coordinate) in pins.items() if abs(coordinate) == FACE_DEPTH]
    floor = system.effort.least_force
    # By depth, by sample, and then the potential followed by each force.
    table = forces(system, x, known, ends, system.effort.face_depths)
    valid = np.isfinite(table).all(axis=(0, 2))
    if not valid.any():
        return None
    table, columns = table[:, valid], {p: 1 + system.symbols.index(p) for p in doubtful}
    resting = {p for p, k in columns.items() if _vanishes(table[:, :, k], floor).all()}
    if resting and (deeper := system.effort.confirming_depths):
        finer = forces(system, x, known, ends, deeper)[:, valid]
        resting = {
            p for p in resting if _vanishes(finer[:, :, columns[p]], _LEAST_CONFIRMED_FORCE).all()
        }
    tiny = (
        p for p in resting if system.is_closed_form or (abs(table[0, :, columns[p]]) <= floor).any()
    )
    resting -= {p for p in tiny if _is_nonzero_on_face(statement, p, rule)}
    pressed = frozenset(doubtful) - resting
    if not pressed:
        return pressed
    finite = converges(*table[:, :, 0])
    walled = statement.walls and all(abs(pins[p][1]) == FACE_DEPTH for p in pressed)
    return pressed if walled and finite.all() else None


def _force(statement: Statement, p: sp.Symbol, rule: dict[sp.Symbol, sp.Expr]) -> sp.Expr:
    """The formula of the force on `p` at a face, with the conjugates that vanish there at 0."""
    idle = {c: sp.S.Zero for c, (_, v) in statement.explicit.items() if strictly(v, rule) == 0}
    return strictly(statement.normals[p], rule | idle)


def _is_nonzero_on_face(statement: Statement, p: sp.Symbol, rule: dict[sp.Symbol, sp.Expr]) -> bool:
    """Whether a force that doubles take for zero has a value on the face, however small."""
    force = strictly(statement.normals[p], rule)
    for shift in _GENERIC_COORDINATES:
        values = dict(rule)
        for k, (symbol, ends) in enumerate({**statement.controls, **statement.domains}.items()):
            there = tuple(end.xreplace(values) for end in ends)
            if symbol not in rule and not sp.Tuple(*there).free_symbols:
                values[symbol] = sp.Rational(f"{from_coordinate(shift + k / 7, there):.3g}")
        if is_evidently_nonzero(force.xreplace(values)):
            return True
    return False


def _vanishes(values: Reals, floor: float) -> Flags:
    """Whether each force falls tenfold from the first depth to the last, or is below `floor`."""
    return np.abs(values[-1]) <= np.maximum(np.abs(values[0]) / 10, floor)


def _samples(system: System, pins: Pins) -> tuple[Reals, Known]:
    """Generic coordinates on a face, and generic controls, at which its forces are evaluated.

    The controls range widely where evaluations are cheap.
    """
    controls, count = system.statement.controls, len(system.names)
    # A wall may hold a state only at extreme controls.
    is_wide = system.is_closed_form or (system.statement.walls and system.effort.affords_arb)
    rows, reach = (CLOSED_FORM.face_samples, 18) if is_wide else (system.effort.face_samples, 2)
    points = cube(count + len(controls), rows) - 0.5
    x = 2 * points[:, :count]
    for parameter, (_, coordinate) in pins.items():
        x[:, system.symbols.index(parameter)] = coordinate
    # The first samples have mild controls, and later ones ever more extreme ones.
    stretch = np.linspace(2, reach, rows)
    pairs = zip(controls.items(), points.T[count:], strict=True)
    return x, {c.name: from_coordinate(stretch * u, domain) for (c, domain), u in pairs}
