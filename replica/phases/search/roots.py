"""Finds the roots of a system without a guess, to about the accuracy of a double.

The domain is divided into cells, and Newton's method sets out from those that may hold a root.
With one unknown the residual's signs tell which; without averages, bounds do; otherwise the starts
are spread evenly. The images of each root under reflections and exchanges are tried too. If the
count of roots does not add up, more starts follow, and then a warning.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from replica.numerics.arithmetic.arrays import Reals
from replica.numerics.solvers.newton import (
    DEEP,
    FARTHEST,
    MOST_FLOAT_DIGITS,
    Evaluator,
    newton,
    solved,
)
from replica.numerics.solvers.problem import Known
from replica.numerics.solvers.system import System
from replica.phases.search.brackets import CROWD, bracketed
from replica.phases.search.breaking import solution
from replica.phases.search.cells import REACH, SHARP_TOLERANCE, cover
from replica.phases.search.degree_count import adds_up
from replica.phases.search.homotopy import Homotopy
from replica.phases.search.record import Search
from replica.phases.search.saddle_newton import SaddleNewton
from replica.phases.search.starts import (
    central,
    corners,
    exponent_maxima,
    guessed,
    images,
    scanned,
    scattered,
)
from replica.runtime.progress import advance

# The digits of the quadrature during the coarse search.
_DIGITS = 8
# The last Newton step of the coarse search.
_ROUGH_TOLERANCE = 1e-4
# The scattered starts of a thorough search, for each unknown.
_STARTS_PER_UNKNOWN = 10
# The scattered starts in all, where evaluations are costly.
_FEW_STARTS = 5
# The share of those starts that is also tried on the plain, unbalanced equations.
_PLAIN_SHARE = 0.3
# The most cells left undecided by bounds from which Newton's method sets out.
_DOUBTFUL_CELLS = 400
# The budget is multiplied by this if the count of roots does not add up.
_SECOND_ROUND = 4
# Coarse roots that are closer than this, in coordinates, are one.
_SAME = 1e-4
# The points at which Newton's method stops about a multiple root lie within this distance.
_CLOUD = 1e-2
# An image of a root is kept if the Newton step from it is shorter than this.
_IMAGE_STEP = 1e-3
# A root whose last step in doubles is longer than this is checked in Arb.
_CLEAN = 1e-6
# The most roots that are checked so; without averages, for each unknown.
_MOST_SUSPECTS = 3
# With averages, such a root is kept if one Newton step in Arb is shorter than this.
_CONFIRMING_STEP = 0.3
# More roots of one equation than this suggest that it oscillates, so bounds are used too.
_FEW_ROOTS = 6
# The most roots of one equation that are listed.
_MOST_ROOTS = 200


_WORK_AFTER_FIRST_ROOT = 1e9
"""The operations on doubles left to the other starts: seconds, where a stray one costs minutes."""

_rough_newton = partial(newton, tolerance=_ROUGH_TOLERANCE, merging=True)


def roots(system: System, known: Known, search: Search, bounded: bool = True) -> Reals:
    """The distinct roots of a system that are found, one a row.

    `bounded` is False for a sweep, which applies interval bounds itself, over the control too.
    """
    statement = system.statement
    if not system.names:
        return np.zeros((1, 0))
    if statement.breaks is not None:
        search.places.append("from the solution with a step less, and a scan for a further overlap")
        broken = solution(system.stated, known, plain_roots)
        is_own = broken is not None and broken.phase.system is system
        return broken.x[None] if broken and is_own else np.zeros((0, len(system.names)))
    advance("searching for solutions")
    # One root is all that there is, so nothing is owed of the search for it.
    root_search = _RootSearch(
        system, known, replace(search, doubts=[]) if statement.unique else search
    )
    if root_search.by_signs and not statement.unique:
        search.signs = True
        found = _beside(bracketed(system, known), root_search.from_guesses())
        return root_search.among_many(found) if bounded and len(found) > _FEW_ROOTS else found
    found = root_search.spread(search.budget)
    if bounded and system.is_closed_form and not statement.unique:
        found = root_search.joined(found, root_search.within_bounds())
        if not search.is_bounded and len(starts := corners(system, found)):
            more = newton(system.saddle, starts, Evaluator(known), SHARP_TOLERANCE, 12)
            found = root_search.joined(found, more.x[more.error < SHARP_TOLERANCE])
    if not statement.unique:
        found = root_search.count_checked(root_search.joined(found, root_search.mirrored(found)))
    if not len(found) and root_search.evaluate.failure is not None:
        if not root_search.evaluate.has_succeeded:
            raise root_search.evaluate.failure
        # Where there is no root, as past a capacity, a search strays to where averages fail.
        search.failure = root_search.evaluate.failure
    return root_search.from_milder_controls() if search.persistent and not len(found) else found


def plain_roots(system: System, known: Known) -> Reals:
    """The roots that a search at the default budget finds, with no record kept of it."""
    return roots(system, known, Search())


def root_from(system: System, known: Known, start: Reals) -> Reals:
    """The root that Newton's method reaches from `start`, as one row or none."""
    found = newton(system.saddle, start[None], Evaluator(known)).roots
    if len(found):
        return found
    rough = _rough_newton(system.balanced, start[None], Evaluator(known)).roots
    return _polished(system, rough, known)


class _RootSearch:
    """The stages of the search for one system's roots, which share an evaluator and a record."""

    def __init__(self, system: System, known: Known, search: Search) -> None:
        self.system, self.known, self.search, self.count = system, known, search, len(system.names)
        self.effort, self.origin = system.effort, np.zeros((1, self.count))
        self.evaluate = Evaluator(known, _DIGITS, densest=2)
        self.by_signs = self.count == 1 and system.is_closed_form

    def spread(self, budget: float) -> Reals:
        """The roots from successive batches of starts.

        Where starts are costly, the least budget ends with the first batch that succeeds.
        """
        statement, found, evaluate = self.system.statement, self.origin[:0], self.evaluate
        stops_early = statement.unique or (budget <= 1 and not statement.searched)
        for more, are_stable in self._batches(budget):
            found = self.joined(found, more)
            if len(found) and (stops_early or (are_stable and not self.effort.is_thorough(budget))):
                break
            if len(found):
                allowed = evaluate.rule.work + _WORK_AFTER_FIRST_ROOT * budget
                evaluate.most_work = min(evaluate.most_work, allowed)
        self.search.is_cut_short |= evaluate.rule.work >= evaluate.most_work
        evaluate.most_work = np.inf
        return found

    def _batches(self, budget: float) -> Iterator[tuple[Reals, bool]]:
        """Yields the roots from each batch of starts, and whether it sought stable states."""
        statement = self.system.statement
        if statement.guesses:
            yield self.from_guesses(), False
            # Such a phase exists only in places, and a boundary state stands in for it elsewhere.
            if statement.boundary and not statement.searched and budget <= 1:
                return
        if self.count > 1 and statement.extremum and not statement.conjugates:
            yield self._by_saddle_newton(budget), True
        wide = (statement.searched or budget > 1) and not self.search.brief
        if scans := wide and self.count == 1 and not statement.unique:
            yield (found := self._widely(budget)), False
            if len(found):
                return
        yield self._reached(self.origin, 40, self._reach(FARTHEST)), False
        if wide and not scans:
            yield self._widely(budget), False

    def joined(self, *found: Reals) -> Reals:
        """The distinct roots among several lists."""
        return _distinct(np.concatenate(found), self.effort.same_root)

    def _reach(self, farthest: float) -> float:
        """How far a start may stray. Past `DEEP` only Arb can confirm a root."""
        return farthest if self.effort.affords_arb else DEEP

    def _polished(self, *found: Reals) -> Reals:
        return _polished(self.system, _distinct(np.concatenate(found), _SAME), self.known)

    def _reached(self, starts: Reals, steps: int, farthest: float) -> Reals:
        """The roots that Newton's method reaches from these starts, on the balanced equations."""
        self.search.starts += len(starts)
        problem, evaluate = self.system.balanced, self.evaluate
        return self._polished(
            _rough_newton(problem, starts, evaluate, most_steps=steps, farthest=farthest).roots
        )

    def from_guesses(self) -> Reals:
        """The roots that are reached from the statement's own guesses."""
        digits = min(_DIGITS + 2, self.effort.trace_digits)
        careful = Evaluator(self.known, digits, DEEP, densest=2)
        starts, steps = guessed(self.system, self.known), self.effort.newton_steps
        self.search.starts += len(starts)
        farthest = self.search.farthest
        if not self.system.statement.searched:
            farthest = min(farthest, self.effort.beyond_guesses + np.abs(starts).max(initial=0))
        reached = _rough_newton(
            self.system.balanced, starts, careful, most_steps=steps, farthest=farthest
        )
        return self._polished(reached.roots)

    def _by_saddle_newton(self, budget: float) -> Reals:
        """The roots from starts that each head for the stable state of their own basin."""
        if self.system.statement.unique:
            more = self.origin[:0]
        elif self.effort.thorough:
            number = self.effort.saddle_starts_per_unknown * self.count
            more = central(self.count, math.ceil(number * budget))
        else:
            more = scattered(self.count, math.ceil(self.effort.saddle_starts_per_unknown * budget))
        self.search.starts += 1 + len(more)
        reached = _rough_newton(
            self.system.saddle,
            np.concatenate([self.origin, more]),
            self.evaluate,
            most_steps=60,
            farthest=self._reach(45),
            steer=SaddleNewton(self.system, self.evaluate),
        )
        return self._polished(reached.roots)

    def _widely(self, budget: float) -> Reals:
        """The roots from a scan of one unknown, or from starts scattered over several."""
        system, count = self.system, self.count
        if self.by_signs:
            return bracketed(system, self.known)
        if count == 1:
            self.search.signs = True
            starts, few = scanned(system, self.evaluate, budget)
        else:
            number = _STARTS_PER_UNKNOWN * count if self.effort.thorough else _FEW_STARTS
            starts = scattered(count, math.ceil(number * budget))
            few = starts[: math.ceil(_PLAIN_SHARE * len(starts))]
        farthest = self._reach(60) if count == 1 else DEEP
        # A root at which every term vanishes, such as m = 0, is a root of the plain equations only.
        few = np.concatenate([self.origin, few])
        plain = _rough_newton(system.saddle, few, self.evaluate, most_steps=12, farthest=farthest)
        return self.joined(self._reached(starts, 22, farthest), self._polished(plain.roots))

    def within_bounds(self) -> Reals:
        """The roots from the cells that interval bounds cannot rule out."""
        search, reach = self.search, np.full(self.count, REACH)
        covered = cover(self.system.saddle, self.known, -reach, reach, search.budget)
        search.cells += covered.cells
        search.is_bounded &= covered.is_whole
        doubtful = covered.doubtful[: math.ceil(_DOUBTFUL_CELLS * search.budget)]
        tops = (
            []
            if covered.is_whole
            else [exponent_maxima(self.system, self.system.names, self.known)]
        )
        starts = np.concatenate([covered.sure, doubtful, *tops])
        reached = newton(
            self.system.saddle, starts, Evaluator(self.known), SHARP_TOLERANCE, farthest=REACH
        )
        # Around a multiple root, Newton's method stops all over a cloud.
        sharp = reached.error < SHARP_TOLERANCE
        cloud = _distinct(reached.x[reached.converged & ~sharp], _CLOUD)
        return _polished(self.system, self.joined(reached.x[sharp], cloud), self.known)

    def among_many(self, found: Reals) -> Reals:
        """These roots of one equation and those that bounds add, up to the most that are listed.

        A grid can step over whole periods of an equation that oscillates, and bounds cannot.
        """
        found, most = _beside(found, self.within_bounds()), int(_MOST_ROOTS * self.search.budget)
        if len(found) > most or (len(found) >= CROWD and not self.search.is_bounded):
            remedy = "narrow the domain, or raise `budget`"
            self.search.doubt("There may be more solutions than are listed", remedy)
        return found[np.sort(np.argsort(np.abs(found[:, 0]))[:most])]

    def mirrored(self, found: Reals) -> Reals:
        """The images of these roots under whatever symmetry the equations turn out to have."""
        starts = _distinct(np.concatenate([found, images(found)]), _SAME, ordered=False)
        starts = starts[len(_distinct(found, _SAME)) :]
        if not len(starts) or not self.effort.is_thorough(self.search.budget):
            return found[:0]
        steps = solved(*self.evaluate.linearised(self.system.saddle, starts)[::-1])
        return self._polished(starts[np.abs(steps).max(axis=1) < _IMAGE_STEP])

    def count_checked(self, found: Reals) -> Reals:
        """These roots, with more if their count does not add up. A count still wrong is a doubt."""
        search = self.search
        if self.count > 1 and not self.effort.is_thorough(search.budget):
            return found
        if (verdict := adds_up(self.system, self.known, found)) is False:
            found = self.joined(found, self.spread(_SECOND_ROUND * search.budget))
            if self.system.is_closed_form:
                found = self.joined(found, self.within_bounds())
            found = self.joined(found, self.mirrored(found))
            verdict = adds_up(self.system, self.known, found)
        if verdict is False:
            search.doubt("The count of solutions does not add up, so one was missed")
        search.counted |= bool(verdict)
        return found

    def from_milder_controls(self) -> Reals:
        """The roots that a homotopy carries over from the middle of the controls' domains."""
        path = Homotopy(self.system, self.known)
        mild = roots(self.system, path.at(0), Search(self.search.budget))
        found = self._polished(self.origin[:0], *map(path.carried, mild))
        if len(found) or self.count > 1 or not self.effort.affords_arb:
            return found
        # Beside a capacity the equation is too flat for a coarse scan to see it change sign.
        starts = scanned(self.system, Evaluator(self.known, MOST_FLOAT_DIGITS))[1][:1]
        careful = Evaluator(self.known, careful_beyond=-1)
        return newton(self.system.saddle, starts, careful, _ROUGH_TOLERANCE, 8).roots


def _polished(system: System, found: Reals, known: Known) -> Reals:
    """The roots of the coarse search, carried to full accuracy. One that drifts away was none."""
    if not len(found):
        return found
    sharp = newton(system.saddle, found, Evaluator(known, 12), most_steps=12)
    x = np.where(sharp.converged[:, None], sharp.x, found)
    # Far out, floats cancel: they make up roots, and fail to converge on true ones.
    doubtful = (sharp.error > _CLEAN) | (np.abs(x).max(axis=1) > DEEP)
    if not doubtful.any() or not system.effort.affords_arb:
        return x
    suspects = sorted(_distinct(x[doubtful], _SAME), key=lambda y: max(abs(y)))
    careful = Evaluator(known, 8, careful_beyond=-1)
    if not system.graph.is_averaged:
        # Without averages Arb is cheap enough to go all the way to a root that floats cannot see.
        starts = np.array(suspects[: _MOST_SUSPECTS * len(system.names)])
        checked = newton(
            system.saddle, starts, careful, most_steps=300 // len(system.names) ** 3 + 20
        )
        return np.concatenate([x[~doubtful], _distinct(checked.roots, _SAME / 10)])
    starts = np.array(suspects[:_MOST_SUSPECTS])
    steps = solved(*careful.linearised(system.saddle, starts)[::-1])
    near = np.abs(steps).max(axis=1) < _CONFIRMING_STEP
    return np.concatenate([x[~doubtful], (starts - steps)[near]])


def _beside(sure: Reals, others: Reals) -> Reals:
    """The bracketed roots, which are distinct however close, and the others that are new."""
    new = np.abs(others - sure.T).min(axis=1, initial=np.inf) > _SAME
    return -np.sort(-np.concatenate([sure, others[new]]), axis=0)


def _distinct(found: Reals, least: float, ordered: bool = True) -> Reals:
    """The distinct rows: those of which a coordinate differs by `least` and in four digits."""
    kept = []
    while len(found):
        kept.append(x := found[0])
        alike = np.maximum(_SAME * np.minimum(np.abs(x), 1), least)
        found = found[(np.abs(found - x) > alike).any(axis=1)]
    rows = sorted(kept, key=lambda x: tuple(-x)) if ordered else kept
    return np.array(rows).reshape(len(kept), found.shape[1])
