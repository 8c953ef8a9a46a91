"""The branches of solutions that a statement has across a span of one control."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import sympy as sp

from replica.numerics.newton import Evaluator, newton
from replica.numerics.problem import RootProblem
from replica.numerics.system import System, coordinate_name
from replica.phases.phase import Phase, phases
from replica.phases.search import roots
from replica.phases.sweep import Sweep
from replica.phases.tracing import EDGE, NEAR_EDGE, STILL, Tracer
from replica.symbolic.statement import Statement

Array = Any

_SEEDS = (0.0, 1.0, 0.5, 0.25, 0.75)
_SUBDIVISIONS = 12


@dataclass(eq=False)
class Branch:
    """A path of solutions. Each row holds a phase's coordinates and, last, the control's."""

    phase: Phase
    path: Array
    tangents: Array
    determinants: Array
    """The sign of the Jacobian's determinant, which changes at a fold or a bifurcation."""

    @property
    def singular_steps(self) -> Array:
        """The rows after which the determinant changes sign."""
        return np.flatnonzero(self.determinants[:-1] * self.determinants[1:] < 0)

    @cached_property
    def fine(self) -> Array:
        """The path filled in by cubic Hermite interpolation."""
        a, b = self.path[:-1, None], self.path[1:, None]
        length = np.linalg.norm(b - a, axis=2, keepdims=True)
        da, db = self.tangents[:-1, None] * length, self.tangents[1:, None] * length
        s = np.arange(_SUBDIVISIONS)[:, None] / _SUBDIVISIONS
        cubic = a + s * (da + s * (3 * (b - a) - 2 * da - db + s * (2 * (a - b) + da + db)))
        return np.concatenate([cubic.reshape(-1, self.path.shape[1]), self.path[-1:]])

    @cached_property
    def strands(self) -> list[Array]:
        """The pieces between folds, each in ascending order of the control."""
        rising = np.diff(self.fine[:, -1]) > 0
        cuts = [0, *(np.flatnonzero(rising[1:] != rising[:-1]) + 1), len(rising)]
        pieces = [self.fine[a : b + 1] for a, b in zip(cuts, cuts[1:], strict=False) if b > a]
        # Where the control stands still, as it does near an edge, rounding makes it seem to turn.
        pieces = [
            p
            for p in pieces
            if np.ptp(p[:, -1]) > (STILL if np.abs(p[:, :-1]).max(initial=0) < NEAR_EDGE else 1e-4)
        ]
        return [piece if piece[-1, -1] > piece[0, -1] else piece[::-1] for piece in pieces]


def along(strand: Array, u: Array) -> tuple[Array, Array]:
    """Which of these coordinates of the control a strand reaches, and its estimates there."""
    rows = np.flatnonzero((strand[0, -1] - 1e-9 <= u) & (u <= strand[-1, -1] + 1e-9))
    columns = [np.interp(u[rows], strand[:, -1], column) for column in strand.T[:-1]]
    return rows, np.array(columns).T.reshape(len(rows), strand.shape[1] - 1)


def swept_problem(statement: Statement, name: str) -> RootProblem:
    """The saddle-point equations with the control's coordinate as one more unknown."""

    def build() -> RootProblem:
        system = System.of(statement, name)
        return RootProblem(system.graph, [*system.names, coordinate_name(name)], system.residuals)

    return statement.remembered((swept_problem, name), build)


def branches(statement: Statement, sweep: Sweep) -> list[Branch]:
    """Every branch that the search meets at a few values across the span."""
    lowest, highest = sweep.coordinates(statement)
    found: list[Branch] = []
    for phase in phases(statement):
        if not phase.system.names:
            level = np.linspace(lowest, highest, 25)[:, None]
            found.append(Branch(phase, level, np.ones_like(level), np.ones(len(level))))
            continue
        known = sweep.known(phase.statement, sp.S.Zero)
        tracer = Tracer(swept_problem(phase.statement, sweep.name), known, lowest, highest)
        for share in _SEEDS[: 2 if phase.system.saddle.costly else None]:
            u = lowest + share * (highest - lowest)
            known = sweep.known(statement, sp.Rational(sweep.at_coordinate(statement, u)))
            for x in roots(phase.system, known):
                kin = [branch for branch in found if branch.phase is phase]
                if np.abs(x).max() < 3 * EDGE and not _is_on(kin, x, u, known):
                    path, tangents, determinants = tracer.through(np.append(x, u))
                    found += [Branch(phase, path, tangents, determinants)] if len(path) > 1 else []
    return found


def _is_on(kin: list[Branch], x: Array, u: float, known: Any) -> bool:
    starts = [
        start for b in kin for strand in b.strands for start in along(strand, np.array([u]))[1]
    ]
    if not starts:
        return False
    if np.abs(np.array(starts) - x).max(axis=1).min() < 1e-3:
        return True
    reached = newton(
        kin[0].phase.system.saddle, np.array(starts), Evaluator(known, 10), most_steps=8
    )
    return bool((np.abs(reached.x - x).max(axis=1) < 1e-3).any())
