"""Turns an approximate root into values whose errors are measured and small enough.

The root and its outputs are computed twice, on quadrature grids with no node in common. Their
difference measures the errors of quadrature and of Newton's method together. Rounding is bounded
by Arb's radii, or in floats by a running error analysis.
"""

from collections.abc import Hashable, Iterable, Sequence
from contextlib import suppress
from itertools import compress

import numpy as np
from flint import arb

from replica.errors import UnsupportedError
from replica.numerics.arithmetic.arrays import Flags, Indices, Reals
from replica.numerics.arithmetic.floats import Floats
from replica.numerics.arithmetic.limits import UNIT_ROUNDOFF
from replica.numerics.quadrature.driver import GridRequirements, Rule, corrections
from replica.numerics.solvers.acceptance import MARGIN, contracts, is_negligible, lacking
from replica.numerics.solvers.estimates import Estimate, Root
from replica.numerics.solvers.newton import MOST_FLOAT_DIGITS, Evaluator, solved
from replica.numerics.solvers.problem import Known, RootProblem
from replica.numerics.solvers.refinement import Refinement
from replica.results.point import ERROR_DIGITS
from replica.results.value import FloatValues

# The quadrature aims at this many digits more than are asked for.
_GUARD_DIGITS = 2.5
# The second grid aims at this many more again, so that the difference overstates its error.
_SECOND_GRID_DIGITS = 0.5
# A value below this is too near underflow for its rounding to be bounded.
_LEAST_VALUE = 1e-280
# A root whose coordinates are less certain than this is left to Arb.
_LARGEST_DOUBT = 1e-3
# The most Newton steps on the first grid.
_MOST_STEPS = 8
# The digits of the quadrature with which the test of contraction is tried first.
_ROUGH_DIGITS = 4
# The box of the test of contraction is wider than rounding, and narrow enough to be nearly linear.
_BOX_RADII = (1e-9, 1e-2)


FLOAT_DIGITS = 12
"""Up to this many digits, double precision is tried first."""


class FloatRoots:
    """A batch of roots, one a row. It is `sound` where double precision gave the digits."""

    def __init__(
        self,
        names: Sequence[str],
        digits: int,
        x: Reals,
        values: Reals,
        errors: Reals,
        held: Flags,
        sound: Flags,
        located: Flags,
    ) -> None:
        self._held = held
        self.located = located
        """Whether doubles tell where each root is at all, if not to the digits asked for."""
        self.x, self.sound, self._digits = x, sound.tolist(), digits
        self._columns = {name: column for column, name in enumerate(names)}
        self._values, self._errors = values.tolist(), errors.tolist()

    def values(self, row: int) -> FloatValues:
        return FloatValues(self._columns, self._values[row], self._digits)

    def errors(self, row: int) -> FloatValues:
        return FloatValues(self._columns, self._errors[row], ERROR_DIGITS)

    def root(self, row: int) -> Root:
        """The root of one row, with those outputs that have their digits."""
        estimates = map(Estimate, self.values(row).values(), self.errors(row).values())
        pairs = zip(self._columns, estimates, strict=True)
        return Root(self.x[row], dict(compress(pairs, self._held[row])))


def certified(
    problem: RootProblem,
    known: Known,
    start: Iterable[arb | float],
    digits: int,
    depth: float = 0,
    floats: bool = True,
) -> Root:
    """The root near `start`, with every output right to `digits` digits, or told to be zero.

    A known input may be as small as exp(-`depth`). With `floats`, doubles are tried first.
    """
    partial = None
    if floats and digits <= FLOAT_DIGITS:
        x = np.array([[float(v) for v in start]])
        # To bound their rounding, doubles need derivatives that a function such as zeta may lack.
        with suppress(UnsupportedError):
            for effort in problem.effort.grids_in_doubles:
                roots = certified_in_floats(problem, known, x, digits, effort)
                if roots.sound[0]:
                    return roots.root(0)
                partial = roots.root(0)
    return completed(problem, known, start, digits, partial, depth)


def completed(
    problem: RootProblem,
    known: Known,
    start: Iterable[arb | float],
    digits: int,
    partial: Root | None,
    depth: float = 0,
) -> Root:
    """The root near `start` from Arb, which computes only the averages that doubles left open."""
    if partial and partial.estimates and problem.graph.is_averaged:
        rest = problem.without([n for n in partial.estimates if problem.outputs[n].height])
        root = Refinement(rest, known, start, digits).at_depth(depth).root()
        # Only now has the root passed the tests that the values from doubles rest on.
        if not root.is_multiple and np.allclose(root.floats, partial.floats, 0, 10.0**-digits):
            estimates = partial.estimates | root.estimates
            return Root(root.x, {name: estimates[name] for name in problem.outputs})
    return Refinement(problem, known, start, digits).at_depth(depth).root()


def certified_in_floats(
    problem: RootProblem, known: Known, x: Reals, digits: int, effort: float = 1.0
) -> FloatRoots:
    """The root near each row of x, with its outputs and their errors, in doubles.

    `effort` multiplies the digits of the grids. If the verification of the quadrature corrects a
    grid, a batch that failed is computed once more.
    """
    needs: dict[Hashable, GridRequirements] = {}
    roots = _twice(problem, known, x, digits, effort, needs)
    if all(roots.sound) or not corrections(needs):
        return roots
    return _twice(problem, known, x, digits, effort, needs)


def _converged(
    problem: RootProblem, x: Reals, evaluate: Evaluator, digits: float
) -> tuple[Reals, Reals]:
    """The rows of x after the Newton steps that give them these digits, and the last Jacobians."""
    sizes = [np.inf]
    for attempt in range(_MOST_STEPS):
        residual, jacobian = evaluate.linearised(problem, x)
        step = solved(jacobian, residual)
        x = np.where(np.isfinite(step), x - step, x)
        sizes.append(np.nan_to_num(np.abs(step)).max(initial=0))
        if sizes[-1] <= 10 ** (-digits / 2) or (attempt > 2 and 10 * sizes[-1] > sizes[-2]):
            break
    return x, jacobian


def _contracts(
    problem: RootProblem,
    fine: Evaluator,
    x: Reals,
    residual: Reals,
    jacobian: Reals,
    radius: Reals,
    wanted: Flags,
) -> Flags:
    """Which of the `wanted` rows Newton's map contracts about, given the `residual` at x.

    Only the change of the residuals across the box is needed, and a rough grid gives that, since
    its error is the same all over the box. A row that fails so is tested on the `fine` grid.
    """
    rough, holds = Evaluator(fine.known, _ROUGH_DIGITS, densest=1), np.zeros(len(x), dtype=bool)

    def test(evaluate: Evaluator, rows: Indices) -> Flags:
        def values(y: Reals) -> Reals:
            return evaluate(problem.residual, problem.unknowns, y, rows)

        error = values(x[rows]) - residual[rows] if evaluate is rough else 0
        return contracts(lambda y: solved(jacobian[rows], values(y) - error), x[rows], radius[rows])

    for evaluate in (rough, fine) if problem.graph.is_averaged else (fine,):
        if len(rows := np.flatnonzero(wanted & ~holds)):
            holds[rows] = test(evaluate, rows)
    return holds


def _twice(
    problem: RootProblem,
    known: Known,
    x: Reals,
    digits: int,
    effort: float,
    needs: dict[Hashable, GridRequirements],
) -> FloatRoots:
    """The roots and outputs on two grids, and which rows pass the tests of acceptance.

    Newton's method converges on the first grid, and takes one more step on the second. `needs`
    gathers what the verification requires of the grids.
    """
    names, level = problem.unknowns, min((digits + _GUARD_DIGITS) * effort, MOST_FLOAT_DIGITS)
    first, second, coarse = Evaluator(known, level), Evaluator(known, level), Evaluator(known, 3)
    first.rule.needs = needs
    second.rule = Rule(
        Floats, level + _SECOND_GRID_DIGITS, staggered=True, follows=True, needs=first.rule.needs
    )
    # Rounding is bounded on a coarse grid, which must still cover all that the others do.
    coarse.rule = Rule(
        Floats, 3, follows=True, tail_digits=level, densest=1, needs=first.rule.needs
    )
    first.rule.effort = second.rule.effort = effort**0.5
    with np.errstate(all="ignore"):
        count, step = len(names), np.zeros_like(x)
        if names:
            x, jacobian = _converged(problem, x, first, level)
        before = first(problem.residual_and_report, names, x)[:, count:]
        residual, after = np.split(second(problem.residual_and_report, names, x), [count], axis=1)
        if names:
            step = solved(jacobian, residual)
        moved = x - step
        table = coarse(problem.uncertainty, names, moved)
        own, *rates = np.split(table[:, count:], count + 1, axis=1)
        after = after - sum(rate * step[:, [k]] for k, rate in enumerate(rates))
        # The first order carries the outputs along a step only if its square is negligible.
        if len(long := np.flatnonzero(np.abs(step).max(axis=1, initial=0) > 10 ** (-level / 2))):
            after[long] = second(problem.residual_and_report, names, moved[long], long)[:, count:]
        spread = np.abs(x) * UNIT_ROUNDOFF
        for k, unit in enumerate(np.eye(count)):
            spread += np.abs(solved(jacobian, unit * table[:, [k]]))
        inherited = sum(np.abs(rate) * spread[:, [k]] for k, rate in enumerate(rates))
        errors = np.abs(after - before) + own + inherited
        good = lacking(np.log10(np.abs(after)), np.log10(errors), digits) <= 0
        good &= np.isfinite(after) & (np.abs(after) > _LEAST_VALUE)
        zero = is_negligible(after, errors, digits)
        # Arb tells a zero from a small number far better, where it can be afforded.
        zero &= not problem.effort.affords_arb
        zero |= np.array(
            [node is problem.graph.zero for node in problem.outputs.values()], dtype=bool
        )
        doubt = (np.abs(moved - x) + spread).max(axis=1, initial=0, keepdims=True)
        located = doubt[:, 0] < _LARGEST_DOUBT
        held = (good | zero) & located[:, None]
        sound = held.all(axis=1) & located
        if names and sound.any():
            radius = np.clip(np.nan_to_num(MARGIN * doubt), *_BOX_RADII)
            sound &= _contracts(problem, first, x, residual, jacobian, radius, sound)
        values, errors = np.where(good, after, 0.0), np.where(good, errors, errors + np.abs(after))
    return FloatRoots(list(problem.outputs), digits, moved, values, errors, held, sound, located)
