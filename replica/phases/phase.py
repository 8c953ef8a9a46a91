"""The kinds of state that a statement has, and whether a state of one is locally stable."""

from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np
import sympy as sp

from replica.numerics.newton import DEEP, Evaluator
from replica.numerics.problem import Known
from replica.numerics.system import System, to_coordinate
from replica.symbolic.statement import Statement

Array = Any

STABLE, UNSTABLE, UNKNOWN = 1, -1, 0

# A state on a face has the stability of the points this deep towards it.
_FACE_DEPTH = 22.0
_BESIDE = 1e-9
_MOST_FACE_PARAMETERS = 4


@dataclass(frozen=True, eq=False)
class Phase:
    """The interior of a statement's domain, a face of it, or one of its boundary states."""

    statement: Statement
    whole: Statement
    pinned: dict[sp.Symbol, float]
    """For a face, the coordinates that stand for the parameters which are fixed on it."""

    @property
    def system(self) -> System:
        return System.of(self.statement)

    @property
    def is_boundary(self) -> bool:
        return not self.pinned and self.statement is not self.whole

    def ranking(self, x: Array, known: Known, digits: float) -> tuple[Array, Array]:
        """The potential and the stability at each row of coordinates."""
        potentials, stabilities = self._ranking(x, Evaluator(known, digits, densest=4))
        # Far out, rounding can make a stable state look otherwise.
        doubtful = (stabilities != STABLE) & (np.abs(x).max(axis=1, initial=0) > DEEP)
        if doubtful.any() and self.whole.extremum:
            some = {
                n: v[doubtful] if isinstance(v, np.ndarray) and v.ndim else v
                for n, v in known.items()
            }
            careful = Evaluator(some, digits, DEEP)
            potentials[doubtful], stabilities[doubtful] = self._ranking(x[doubtful], careful)
        return potentials, stabilities

    def degenerate_stability(self, x: Array, known: Known) -> int:
        """Where the Hessian is singular, that of the points all around decides."""
        shifts = _BESIDE * np.vstack([np.eye(len(x)), -np.eye(len(x))])
        if len(x) > 1:
            shifts = np.vstack(
                [shifts, *(shifts + np.roll(shifts, k, axis=1) / 3 for k in (1, -1))]
            )
        around = self._ranking(x + shifts, Evaluator(known, careful_beyond=-1))[1]
        if (around == UNSTABLE).any():
            # With more unknowns, a peak need not be concave.
            return UNSTABLE if len(x) == 1 or (around == UNSTABLE).all() else UNKNOWN
        return STABLE if (around == STABLE).any() else UNKNOWN

    def _ranking(self, x: Array, evaluate: Evaluator) -> tuple[Array, Array]:
        system = self.system
        table = evaluate(system.ranking, system.names, x)
        if self.is_boundary or self.whole.unique:
            return table[:, 0], np.full(len(x), STABLE)
        if not self.whole.extremum:
            return table[:, 0], np.full(len(x), UNKNOWN)
        hessians = table[:, 1:]
        if self.pinned:
            whole = System.of(self.whole)
            columns = {**dict(zip(system.symbols, x.T, strict=True)), **self.pinned}
            near = np.column_stack([np.broadcast_to(columns[s], len(x)) for s in whole.symbols])
            hessians = evaluate(whole.ranking, whole.names, near)[:, 1:]
        return table[:, 0], np.array([_stability(self.whole, row) for row in hessians], dtype=int)


def phases(statement: Statement) -> list[Phase]:
    def listed() -> list[Phase]:
        states = (replace(state, branch=name) for name, state in statement.boundary.items())
        inside = [Phase(statement, statement, {})] if statement.outputs else []
        return [*inside, *_faces(statement), *(Phase(state, statement, {}) for state in states)]

    return statement.remembered(Phase, listed)


def _faces(statement: Statement) -> list[Phase]:
    """Where parameters at an end of their domain solve their equations identically, as q = 0 can.

    No search finds those: in unbounded coordinates they are at infinity.
    """
    parameters = statement.order_parameters
    if statement.explicit or len(parameters) > _MOST_FACE_PARAMETERS or not statement.faces:
        return []
    choices = [_places(domain) for domain in parameters.values()]
    faces: list[Phase] = []
    for choice in sorted(product(*choices), key=lambda c: -c.count(None)):
        pins = {p: place for p, place in zip(parameters, choice, strict=True) if place is not None}
        pinned = {p: x for p, (_, x) in pins.items()}
        at_an_end = any(abs(x) == _FACE_DEPTH for x in pinned.values())
        if not at_an_end or any(face.pinned.items() <= pinned.items() for face in faces):
            continue
        rule: dict[sp.Symbol, sp.Expr] = {}
        for parameter, (value, _) in pins.items():
            rule[parameter] = value.xreplace(rule)
        if all(statement.residuals[p].xreplace(rule) == 0 for p in rule):
            name = ", ".join(f"{p} = {value}" for p, value in rule.items())
            face = replace(statement.restricted(rule), branch=name, boundary={})
            if not is_singular(face):
                faces.append(Phase(face, statement, pinned))
    return faces


def _places(domain: tuple[sp.Expr, sp.Expr]) -> list[tuple[sp.Expr, float] | None]:
    lower, upper = domain
    ends = [(lower, -_FACE_DEPTH), (upper, _FACE_DEPTH)]
    places = [(end, x) for end, x in ends if not end.is_infinite]
    if lower.is_number and upper.is_number and lower < 0 < upper:
        places.append((sp.S.Zero, float(to_coordinate(sp.S.Zero, domain))))
    return [None, *places]


def is_singular(statement: Statement) -> bool:
    """Whether a substitution has left 0/0 or 1/0 in what the equations come from."""
    stated = [*statement.given_equations, *(e for e in [statement.potential] if e is not None)]
    collapsed = any(lower == upper for lower, upper in statement.domains.values())
    return collapsed or any(e.has(sp.nan, sp.zoo) or e.is_infinite for e in stated)


def _stability(statement: Statement, entries: Array) -> int:
    """Eliminates the conjugates, then wants a minimum in some parameters and a maximum in the rest.

    Each elimination is a Schur complement, which is the Hessian of what is left.
    """
    symbols = list(statement.domains)
    hessian = entries.reshape(len(symbols), -1)
    if not np.isfinite(hessian).all():
        return UNKNOWN
    for kind, sign in ((None, 0), ("min", 1), ("max", -1)):
        block = np.array([statement.extremum.get(symbol) == kind for symbol in symbols], dtype=bool)
        if not block.any():
            continue
        inner, mixed = hessian[np.ix_(block, block)], hessian[np.ix_(block, ~block)]
        scale = np.sqrt(np.abs(np.diag(inner)))
        scale[scale == 0] = 1
        inner, mixed = inner / scale / scale[:, None], mixed / scale[:, None]
        if sign and np.linalg.eigvalsh(sign * inner).min() < 0:
            return UNSTABLE
        if np.linalg.det(inner) == 0:
            return UNKNOWN
        with np.errstate(all="ignore"):
            hessian = hessian[np.ix_(~block, ~block)] - mixed.T @ np.linalg.solve(inner, mixed)
        if not np.isfinite(hessian).all():
            return UNKNOWN
        symbols = [symbol for symbol, gone in zip(symbols, block, strict=True) if not gone]
    return STABLE
