"""Finds the roots of a system without a guess, to about the accuracy of a double."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from replica.numerics.newton import DEEP, FARTHEST, Evaluator, newton, solved
from replica.numerics.problem import Known
from replica.numerics.system import System
from replica.phases.brackets import bracketed
from replica.phases.breaking import broken_root
from replica.phases.homotopy import Homotopy
from replica.phases.starts import central, guessed, scanned, scattered
from replica.phases.steering import Steering
from replica.progress import advance

Array = Any

_DIGITS = 8
_STARTS_PER_UNKNOWN = 10
_FRUGAL_STARTS = 5
_SAME = 1e-4
_CLEAN = 1e-6
_MOST_SUSPECTS = 3

_rough_newton = partial(newton, tolerance=1e-4, merging=True)


def roots(system: System, known: Known, persistent: bool = False) -> Array:
    """The distinct roots that are found, one a row. If `persistent`, dearer ways are tried too."""
    statement = system.statement
    if not system.names:
        return np.zeros((1, 0))
    if statement.breaks is not None:
        symmetric = System.of(statement.breaks)
        return broken_root(system, known, symmetric, roots(symmetric, known))
    found = np.zeros((0, len(system.names)))
    advance("searching for solutions")
    search = _Search(system, known)
    if search.is_elementary and statement.searched and not statement.unique:
        return _beside(bracketed(system, known), search.from_guesses())
    for look, suffices in search.ways(persistent):
        found = _distinct(np.concatenate([found, look()]))
        if len(found) and (suffices or statement.unique or not statement.searched):
            break
    return found


def root_from(system: System, known: Known, start: Array) -> Array:
    """The root that Newton's method reaches from `start`, as one row or none."""
    found = newton(system.saddle, start[None], Evaluator(known)).roots
    if len(found):
        return found
    rough = _rough_newton(system.balanced, start[None], Evaluator(known)).roots
    return _polished(system, rough, known)


class _Search:
    def __init__(self, system: System, known: Known) -> None:
        self.system, self.known, self.count = system, known, len(system.names)
        self.frugal, self.origin = system.saddle.costly, np.zeros((1, self.count))
        self.evaluate = Evaluator(known, _DIGITS, densest=2)
        self.is_elementary = self.count == 1 and system.is_elementary

    def ways(self, persistent: bool) -> Iterator[tuple[Callable[[], Array], bool]]:
        """The ways to look, the surest first, each with whether to stop if any root is known."""
        statement = self.system.statement
        if statement.guesses:
            yield self.from_guesses, False
        if self.count > 1 and statement.extremum and not statement.conjugates:
            yield self._steered, self.frugal
        yield self._from_origin, False
        if statement.searched:
            yield self._widely, True
        # From here on, nothing has been found.
        if self.evaluate.failure is not None:
            raise self.evaluate.failure
        if persistent:
            yield self._from_milder_controls, True
        if persistent and self.count == 1 and not self.frugal:
            yield self._where_flat, True

    def _polished(self, *found: Array) -> Array:
        return _polished(self.system, _distinct(np.concatenate(found)), self.known)

    def from_guesses(self) -> Array:
        careful = Evaluator(self.known, _DIGITS + 2, DEEP, densest=2)
        starts, steps = guessed(self.system, self.known), 40 if self.frugal else 80
        return self._polished(
            _rough_newton(self.system.balanced, starts, careful, most_steps=steps).roots
        )

    def _steered(self) -> Array:
        if self.system.statement.unique:
            more = self.origin[:0]
        elif self.frugal:
            more = scattered(self.count, 2)
        else:
            # Each start climbs to the stable state of its own basin.
            share = 2 if self.system.graph.has("integral") else 2 * _STARTS_PER_UNKNOWN
            more = central(self.count, share * self.count)
        reached = _rough_newton(
            self.system.saddle,
            np.concatenate([self.origin, more]),
            self.evaluate,
            most_steps=60,
            farthest=DEEP if self.frugal else 45,
            steer=Steering(self.system, self.evaluate),
        )
        return self._polished(reached.roots)

    def _from_origin(self) -> Array:
        reach = DEEP if self.frugal else FARTHEST
        reached = _rough_newton(self.system.balanced, self.origin, self.evaluate, farthest=reach)
        return self._polished(reached.roots)

    def _widely(self) -> Array:
        system, count, frugal = self.system, self.count, self.frugal
        if self.is_elementary:
            return bracketed(system, self.known)
        if count == 1:
            starts, few = scanned(system, self.evaluate)
        else:
            starts = scattered(count, _FRUGAL_STARTS if frugal else _STARTS_PER_UNKNOWN * count)
            few = starts[: 2 if frugal else 3 * count]
        farthest = 60 if count == 1 and not frugal else DEEP
        reach = partial(_rough_newton, evaluate=self.evaluate, farthest=farthest)
        # A root at which every term vanishes, such as m = 0, is a root of the plain equations only.
        plain = reach(system.saddle, np.concatenate([self.origin, few]), most_steps=12)
        reached = reach(system.balanced, starts, most_steps=22)
        return self._polished(reached.roots, plain.roots)

    def _from_milder_controls(self) -> Array:
        path = Homotopy(self.system, self.known)
        return self._polished(self.origin[:0], *map(path.carried, roots(self.system, path.at(0))))

    def _where_flat(self) -> Array:
        """Beside a capacity the equation is too flat for a coarse scan to see it change sign."""
        starts = scanned(self.system, Evaluator(self.known, 14.5))[1][:1]
        careful = Evaluator(self.known, careful_beyond=-1)
        return newton(self.system.saddle, starts, careful, 1e-4, 8).roots


def _polished(system: System, found: Array, known: Known) -> Array:
    """Roots of the coarse search, carried to full accuracy. One that drifts away was none."""
    if not len(found):
        return found
    sharp = newton(system.saddle, found, Evaluator(known, 12), most_steps=12)
    x = np.where(sharp.converged[:, None], sharp.x, found)
    # Far out, floats cancel: they make up roots, and fail to converge on true ones.
    doubtful = (sharp.error > _CLEAN) | (np.abs(x).max(axis=1) > DEEP)
    if not doubtful.any() or system.saddle.costly:
        return x
    suspects = np.array(sorted(_distinct(x[doubtful]), key=lambda y: max(abs(y)))[:_MOST_SUSPECTS])
    careful = Evaluator(known, 8, careful_beyond=-1)
    if not system.graph.has("integral"):
        # Without averages Arb is cheap enough to go all the way to a root that floats cannot see.
        checked = newton(system.saddle, suspects, careful, most_steps=300)
        return np.concatenate([x[~doubtful], checked.roots])
    steps = solved(*careful.linearised(system.saddle, suspects)[::-1])
    near = np.abs(steps).max(axis=1) < 0.3
    return np.concatenate([x[~doubtful], (suspects - steps)[near]])


def _beside(sure: Array, others: Array) -> Array:
    """Bracketed roots are distinct however close they lie."""
    new = np.abs(others - sure.T).min(axis=1, initial=np.inf) > _SAME
    return -np.sort(-np.concatenate([sure, others[new]]), axis=0)


def _distinct(found: Array) -> Array:
    kept: list[Array] = []
    for x in found:
        if all(np.abs(x - other).max(initial=0) > _SAME for other in kept):
            kept.append(x)
    return np.array(sorted(kept, key=lambda x: tuple(-x))).reshape(len(kept), found.shape[1])
