"""The kinds of state that a statement has, and whether a state of one is locally stable.

A phase is the interior of the domain, one of its faces, or a declared boundary state. A state is
stable if the Hessian of the potential has the signs that `extremum` declares, once the conjugates
are eliminated. On a face the force across it must also vanish or press outwards, as in the
Karush–Kuhn–Tucker conditions (Nocedal and Wright 2006).

The *force* on a parameter is the slope of the potential in it. A *wall* is an end of a domain at
which a state may be held against a force. A face lies at an infinite coordinate, so it is
approached at several *depths*: coordinates of growing size. A *boundary state* is a formula that a
theory declares, and has no unknowns.

An `Evaluator` works in doubles, and in Arb past the coordinate `careful_beyond`: so with -1,
always.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import sympy as sp

from replica.errors import ReplicaError
from replica.numerics.arithmetic.arrays import Flags, Reals
from replica.numerics.solvers.evaluate import evaluate
from replica.numerics.solvers.newton import DEEP, Evaluator
from replica.numerics.solvers.problem import Known
from replica.numerics.solvers.system import System
from replica.symbolic.average import Average
from replica.symbolic.functions import H, phi
from replica.symbolic.statement import Statement

# A state on a face has the stability of the points at this coordinate towards it.
FACE_DEPTH = 22.0
# Above this condition number the conjugates are redundant, and give the rest an arbitrary sign.
_SINGULAR = 1e14
# The shift of a root, in coordinates, that samples its neighbourhood beyond its own error.
_BESIDE = 1e-9
# The absolute part of that shift, for a coordinate that is zero.
_LEAST_SHIFT = 1e-13
# The error allowed for in a force that contains averages.
_QUADRATURE_NOISE = 1e-9
# A relative change below this, from one depth to the next, is taken for rounding.
_ROUNDING_NOISE = 1e-11


STABLE, UNSTABLE, UNKNOWN = 1, -1, 0
BEYOND = 2
"""Not a state, but a wall that a stable state lies extremely close to."""


@dataclass(frozen=True, eq=False)
class Phase:
    """The interior of a statement's domain, a face of it, or one of its boundary states."""

    statement: Statement
    """The phase's own equations, without the parameters that are fixed."""
    whole: Statement
    """The theory of which this is a phase."""
    pinned: dict[sp.Symbol, float]
    """For a face, the coordinates that stand for the parameters which are fixed on it."""
    pressed: frozenset[sp.Symbol] = frozenset()
    """Those of them that a wall holds against a force."""
    holder: Statement | None = None
    """The statement in which only those are fixed. Its Hessian judges the others."""
    unproved: tuple[sp.Expr, ...] = ()
    """Forces on the face that vanished at sample controls, and need not at all others."""

    @property
    def ends(self) -> list[sp.Symbol]:
        """The parameters that are pinned at an end of their domain, rather than at zero."""
        return [p for p, x in self.pinned.items() if abs(x) == FACE_DEPTH]

    @property
    def system(self) -> System:
        return System.of(self.statement)

    @property
    def is_boundary(self) -> bool:
        return not self.pinned and self.statement is not self.whole

    def ranking(self, x: Reals, known: Known, digits: float) -> tuple[Reals, np.ndarray]:
        """The potential and the stability at each row of coordinates."""
        potentials, stabilities = self._ranking(x, Evaluator(known, digits, densest=4))
        # Far out, rounding can make a stable state look otherwise.
        doubtful = (stabilities != STABLE) & (np.abs(x).max(axis=1, initial=0) > DEEP)
        if doubtful.any() and self.whole.extremum:
            some = {
                n: v[doubtful] if isinstance(v, np.ndarray) and v.ndim else v
                for n, v in known.items()
            }
            careful = Evaluator(some, digits, careful_beyond=DEEP)
            potentials[doubtful], stabilities[doubtful] = self._ranking(x[doubtful], careful)
        if (unreal := np.isnan(potentials)).any() and self.system.is_closed_form:
            # The equations can have a root where the potential has no real value.
            exact = Evaluator(known, digits, careful_beyond=-1)
            rows, system = np.flatnonzero(unreal), self.system
            potentials[rows] = exact(system.ranking, system.names, x[rows], rows)[:, 0]
            stabilities[np.isnan(potentials)] = UNSTABLE
        # A root at which the potential's integrals diverge is no state.
        outside = ~self.admits(x, known)
        potentials[outside], stabilities[outside] = np.nan, UNSTABLE
        return potentials, stabilities

    def admits(self, x: Reals, known: Known) -> Flags:
        """Whether the integrals behind the potential converge, at each row of coordinates."""
        if self.is_boundary or not (self.whole.admissible and len(x)):
            return np.ones(len(x), dtype=bool)
        whole = System.of(self.whole)
        places = self.near(x, whole) if self.pinned else x
        margins = Evaluator(known, 8)(whole.admissible, whole.names, places)
        return np.asarray(~(margins < 0).any(axis=1))

    def degenerate_stability(self, x: Reals, known: Known) -> int:
        """The stability of a root with a singular Hessian, from that of the points around it."""
        shifts = _BESIDE * np.vstack([np.eye(len(x)), -np.eye(len(x))])
        # Oblique directions too, since the axes alone can miss the one that gives way.
        if len(x) > 1:
            shifts = np.vstack(
                [shifts, *(shifts + np.roll(shifts, k, axis=1) / 3 for k in (1, -1))]
            )
        around = self._ranking(x + shifts, Evaluator(known, careful_beyond=-1))[1]
        if (around == UNSTABLE).any():
            # With more unknowns, a peak need not be concave.
            return UNSTABLE if len(x) == 1 or (around == UNSTABLE).all() else UNKNOWN
        return STABLE if (around == STABLE).any() else UNKNOWN

    def near(self, x: Reals, system: System) -> Reals:
        """The coordinates, in a system of more unknowns, that stand for these states on a face."""
        columns = {**dict(zip(self.system.symbols, x.T, strict=True)), **self.pinned}
        return np.column_stack([np.broadcast_to(columns[s], len(x)) for s in system.symbols])

    def forces(self, x: Reals, known: Known, at: Iterable[float]) -> Reals:
        """The force on each parameter in `ends`, indexed by depth, row of `x` and parameter."""
        whole = System.of(self.whole)
        columns = [1 + whole.symbols.index(p) for p in self.ends]
        return forces(whole, self.near(x, whole), known, self.ends, at)[:, :, columns]

    def _ranking(self, x: Reals, evaluate: Evaluator) -> tuple[Reals, np.ndarray]:
        """The potential and the stability at each row, as one evaluator gives them.

        A boundary state has no Hessian, so its declared conditions judge it, if it has any. The
        solution of a `unique` theory is stable, and without `extremum` nothing can be said. Past
        two steps of breaking a solution is stable by how it was reached. All others are judged by a
        Hessian and, if walls hold them, by the forces too.
        """
        system = self.system
        table = evaluate(system.ranking, system.names, x)
        if self.is_boundary and system.instabilities is not None:
            holds = (evaluate(system.instabilities, system.names, x) >= 0).all(axis=1)
            return table[:, 0], np.where(holds, STABLE, UNSTABLE)
        if self.is_boundary or self.whole.unique:
            return table[:, 0], np.full(len(x), STABLE)
        if not self.whole.extremum:
            return table[:, 0], np.full(len(x), UNKNOWN)
        if self.statement is self.whole and not system.has_hessian:
            return table[:, 0], np.full(len(x), STABLE)
        holder = self.holder or self.whole
        if holder is self.statement:
            stabilities = np.array([_stability(holder, row) for row in table[:, 1:]], dtype=int)
        else:
            stabilities = self._stability_in(holder, x, evaluate)
        if self.pressed:
            held, rests = self._held(x, evaluate.known)
            stabilities = np.where((held == STABLE) | (stabilities == UNSTABLE), stabilities, held)
            if rests.any():
                # With no force on the walls, the curvature across them decides.
                stabilities[rests] = self._stability_in(self.whole, x, evaluate)[rests]
        return table[:, 0], stabilities

    def _stability_in(self, statement: Statement, x: Reals, evaluate: Evaluator) -> Reals:
        """The stability of states on a face, by the Hessian of a statement that pins less."""
        system = System.of(statement)
        if system.is_closed_form:
            # So near a face, a formula such as sinh(m)/m has no digit of its curvature in doubles.
            evaluate = Evaluator(evaluate.known, careful_beyond=DEEP)
        hessians = evaluate(system.ranking, system.names, self.near(x, system))[:, 1:]
        return np.array([_stability(statement, row) for row in hessians], dtype=int)

    def _held(self, x: Reals, known: Known) -> tuple[Reals, np.ndarray]:
        """Whether the walls hold each state, as a stability; and whether no force acts on it.

        A wall holds if the limit of the force presses against it by more than the noise. A state
        needs no wall if the free parameters have settled where all those forces vanish.
        """
        kinds, whole = self.whole.extremum, System.of(self.whole)
        # A maximized parameter moves up the slope, and a minimized one down.
        outwards = [np.sign(self.pinned[p]) * (-1) ** (kinds[p] == "min") for p in self.ends]
        walled, at = [p in self.pressed for p in self.ends], whole.effort.face_depths
        first, second, third = (self.forces(x, known, at) * outwards)[:, :, walled]
        noise = np.full_like(third, 0 if whole.is_closed_form else _QUADRATURE_NOISE)
        # The noise includes what the error of the root itself does to the force.
        for shift in np.eye(x.shape[1]):
            moved = self.forces(x + shift * (_BESIDE * np.abs(x) + _LEAST_SHIFT), known, at[-1:])
            noise += np.abs((moved * outwards)[0][:, walled] - third)
        settles = converges(first, second, third)
        # A force that settles must exceed its last change. One that does not must grow outwards.
        presses = np.where(settles, third > np.abs(third - second) + noise, third > second + noise)
        # A force that presses outwards further in, but not in the limit, puts the state between the
        # two. The wall's potential then bounds the state's, if all parameters are of one kind.
        leans = (first if whole.is_closed_form else third) > noise
        bounds = (presses | leans).all(axis=1) & (len(set(kinds.values())) == 1)
        held = np.where(presses.all(axis=1), STABLE, np.where(bounds, BEYOND, UNSTABLE))
        with np.errstate(all="ignore"):
            # Aitken's estimate of how far the force still is from its limit.
            left = np.nan_to_num((third - second) ** 2 / (third - 2 * second + first))
        rests = np.minimum(np.abs(third), np.abs(third - settles * left)) < noise
        return held, rests.all(axis=1) & bool(x.shape[1])


def forces(
    system: System, x: Reals, known: Known, ends: Iterable[sp.Symbol], at: Iterable[float]
) -> Reals:
    """The potential and the force on each unknown: by depth towards these ends, and by row."""
    evaluate, x = Evaluator(known, 12, careful_beyond=DEEP + 3, densest=4), x.copy()
    columns, tables = [system.symbols.index(p) for p in ends], []
    for depth in at:
        x[:, columns] = depth * np.sign(x[:, columns])
        tables.append(evaluate(system.forces, system.names, x))
    return np.array(tables)


def converges(first: Reals, second: Reals, third: Reals) -> np.ndarray:
    """Whether values at three successive depths near a limit: their change at least halves."""
    return np.abs(third - second) <= np.abs(second - first) / 2 + _ROUNDING_NOISE * np.abs(third)


def is_singular(statement: Statement) -> bool:
    """Whether a substitution has left 0/0 or 1/0 in what the equations come from."""
    stated = [*statement.given_equations, *(e for e in [statement.potential] if e is not None)]
    collapsed = any(lower == upper for lower, upper in statement.domains.values())
    return collapsed or any(e.has(sp.nan, sp.zoo) or e.is_infinite for e in stated)


def _stability(statement: Statement, entries: Reals) -> int:
    """The stability that the entries of a Hessian imply for the declared kind of saddle.

    The conjugates are eliminated first. The block of the minimized parameters must then be
    positive, and after its elimination that of the maximized ones negative. Each elimination is a
    Schur complement, which is the Hessian of what is left.
    """
    symbols = list(statement.domains)
    hessian = entries.reshape(len(symbols), len(symbols))
    if not np.isfinite(hessian).all():
        return UNKNOWN
    for kind, sign in ((None, 0), ("min", 1), ("max", -1)):
        block = np.array([statement.extremum.get(symbol) == kind for symbol in symbols], dtype=bool)
        if not block.any():
            continue
        inner, mixed = hessian[np.ix_(block, block)], hessian[np.ix_(block, ~block)]
        # A unit diagonal changes no sign, and takes the units out of the condition number.
        scale = np.sqrt(np.abs(np.diag(inner)))
        scale[scale == 0] = 1
        inner, mixed = inner / scale / scale[:, None], mixed / scale[:, None]
        if sign and np.linalg.eigvalsh(sign * inner).min() < 0:
            return UNSTABLE
        if np.linalg.det(inner) == 0 or (not sign and np.linalg.cond(inner) > _SINGULAR):
            return UNKNOWN
        with np.errstate(all="ignore"):
            hessian = hessian[np.ix_(~block, ~block)] - mixed.T @ np.linalg.solve(inner, mixed)
        if not np.isfinite(hessian).all():
            return UNKNOWN
        symbols = [symbol for symbol, gone in zip(symbols, block, strict=True) if not gone]
    return STABLE


def is_evidently_nonzero(force: sp.Expr) -> bool:
    """Whether this number is seen to differ from zero, however small it is.

    A product, a power or a logarithm is judged by its parts, and a positive function by its form.
    So a number such as exp(-10¹⁰⁰) need not be evaluated.
    """
    if force.is_Mul:
        return all(map(is_evidently_nonzero, force.args))
    if isinstance(force, sp.log):
        return is_evidently_nonzero(force.args[0] - 1)
    if force.is_Pow and force.exp.is_Rational:
        return is_evidently_nonzero(force.base)
    if isinstance(force, sp.exp | sp.erfc | H | phi) and force.args[0].is_Rational:
        return True
    closed = force.replace(Average, lambda *a: Average(*a).doit())
    if _has_digits(closed):
        return True
    # Terms that are too faint to be evaluated have not been seen to cancel.
    return closed.is_Add and any(
        not _has_digits(term) and is_evidently_nonzero(term) for term in closed.args
    )


def _has_digits(number: sp.Expr) -> bool:
    """Whether a number can be evaluated to two digits, and is not zero."""
    try:
        return bool(evaluate([number], 2)[0].value)
    except ReplicaError:
        return False
