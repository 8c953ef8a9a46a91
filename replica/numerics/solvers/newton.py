"""Newton's method in double precision, on a whole batch of starting points or controls at once.

Each row has a trust radius of its own, which grows while the steps keep their direction and shrinks
when they turn back. Convergence is judged by the size of the Newton step, which does not depend on
how the equations are scaled (Deuflhard 2004). An `Evaluator` supplies the residuals and the
Jacobian, and changes to Arb where doubles would cancel.
"""

from collections.abc import Callable
from functools import reduce
from typing import NamedTuple

import numpy as np

from replica.errors import ReplicaError
from replica.numerics.arithmetic.arrays import Flags, Reals
from replica.numerics.arithmetic.balls import Array, Balls, precision
from replica.numerics.arithmetic.floats import Floats, Scaled, in_floats, plain
from replica.numerics.kernels.kernel import Kernel
from replica.numerics.quadrature.driver import Rule
from replica.numerics.quadrature.failures import DivergentIntegralError, UnlocatedFeatureError
from replica.numerics.solvers.effort import effort_for
from replica.numerics.solvers.problem import Known, RootProblem, as_ball, as_floats

# The trust radius, in coordinates, grows no further than this.
_LARGEST_RADIUS = 64.0
# A step of at least this share of the trust radius was limited by it, so the radius may grow.
_FULL_STEP = 0.99
# The factor by which the radius then grows.
_RADIUS_GROWTH = 1.5
# After a step that turns back, the radius is this share of the step before.
_RADIUS_SHRINKAGE = 0.6
# A step this small that no longer shrinks is rounding noise around a root.
_NOISE = 1e-3
# A step no longer shrinks if it exceeds this share of the last.
_STALLED = 0.8
# Steps whose lengths differ by less than this share are even, as on a residual like exp(-x).
_EVEN = 0.01
# Past this coordinate, even steps are taken to head for an end of the domain.
_OUTER = 4.0
# Two rows that are closer than this share of their step will end at the same root.
_MERGING_DISTANCE = 0.02
# Rows with all coordinates below this share one grid, and the others share a finer one.
_SHALLOW = 6.0
# A batch smaller than this is not worth splitting by depth.
_FEW_ROWS = 6
# An equation whose logarithm is larger than this in size is rescaled to fit a double.
_LARGEST_EXPONENT = 600
# The default last step, which leaves an error of about its square: that of a double.
_TOLERANCE = 1e-7
# The default first trust radius, in coordinates.
_FIRST_RADIUS = 2.0
# The digits that cancel per unit of a coordinate: log₁₀ e, rounded up.
DIGITS_PER_DEPTH = 0.45


Rows = slice | np.ndarray | list[np.intp]


MOST_FLOAT_DIGITS = 14.5
"""The most digits that a quadrature in doubles can aim at."""
FARTHEST = 650.0
"""Past this coordinate, its exponential is about to leave the range of a double."""
DEEP = 16.0
"""Past this coordinate, a distance that a formula forms by subtracting has under nine digits."""
_RECEDING = 10
"""A row is given up whose Newton step grows by this factor as it moves outwards."""


class Evaluator:
    """Evaluates kernels at rows of unknowns, in floats.

    Formulas cancel far out in the coordinates, so rows past `careful_beyond` are done in Arb.
    """

    def __init__(
        self, known: Known, digits: float = 13, careful_beyond: float = np.inf, densest: float = 8
    ) -> None:
        self.known, self.careful_beyond = known, careful_beyond
        self.floats = as_floats(known)
        self.rule = Rule(Floats, digits, densest=densest)
        self.failure: ReplicaError | None = None
        """Why an average had no value, at the last row where one had none."""
        self.has_succeeded = False
        self.most_work = np.inf
        """Once the rule has done this much, no row has a value."""

    def __call__(
        self, kernel: Kernel, names: list[str], x: Reals, rows: np.ndarray | None = None
    ) -> Reals:
        """A row of outputs for each row of x. `rows` says which members of the batch these are."""
        rows = np.arange(len(x)) if rows is None else rows
        table = np.full((len(x), kernel.size), np.nan)
        pending = self._groups(kernel, x) if len(x) else []
        while pending and self.rule.work < self.most_work:
            group, evaluate = pending.pop()
            try:
                table[group] = evaluate(kernel, names, x[group], rows[group])
                self.has_succeeded = True
            except (DivergentIntegralError, UnlocatedFeatureError) as error:
                self.failure, members = error, np.arange(len(x))[group]
                pending += [([k], evaluate) for k in members if len(members) > 1]
        return table

    def _groups(self, kernel: Kernel, x: Reals) -> list[tuple[Rows, Callable[..., Reals]]]:
        """The rows that are evaluated together, and how."""
        if kernel.nesting > 1 and len(x) > 1:
            # One row fills the arrays already, and a shared grid would be as fine as any needs.
            return [([k], self._in_floats) for k in np.arange(len(x))]
        alike = kernel.even or len(x) < _FEW_ROWS
        in_arb = self.careful_beyond < np.inf and effort_for(kernel.integrals).affords_arb
        if alike and not in_arb:
            return [(slice(None), self._in_floats)]
        depth = np.abs(x).max(axis=1, initial=0)
        careful = (depth > self.careful_beyond) & in_arb
        # A batch shares one grid, so one extreme row would make it fine for all.
        shallow = (depth < (_SHALLOW if len(x) < 60 else np.median(depth))) | alike
        batches = (np.flatnonzero(~careful & part) for part in (shallow, ~shallow))
        return [
            *(([k], self._in_balls) for k in np.flatnonzero(careful)),
            *((batch, self._in_floats) for batch in batches if len(batch)),
        ]

    def _in_floats(self, kernel: Kernel, names: list[str], x: Reals, rows: np.ndarray) -> Reals:
        # Scalars are several times as fast as arrays of one element.
        members, columns = (rows[0], x[0]) if len(x) == 1 else (rows, x.T)
        inputs = {name: v[members] if v.ndim else v for name, v in self.floats.items()}
        inputs.update(zip(names, columns, strict=True))
        table = np.empty((kernel.size, len(x)))
        with np.errstate(all="ignore"):
            for k, value in enumerate(_in_range(kernel(inputs, self.rule), kernel.equations)):
                table[k] = plain(value)
        return table.T

    def _rule_in_balls(self, depth: float) -> Rule:
        """The quadrature rule in Arb, with digits to spare for averages that cancel each other."""
        return Rule(Balls, 8 + round(DIGITS_PER_DEPTH * min(depth, 100)), densest=2)

    def _in_balls(self, kernel: Kernel, names: list[str], x: Reals, rows: np.ndarray) -> Reals:
        depth = min(np.abs(x).max(initial=0), FARTHEST)
        rule = self._rule_in_balls(depth)
        inputs = {n: v[rows[0]] if v.ndim else self.known[n] for n, v in self.floats.items()}
        inputs.update(zip(names, x[0], strict=True))
        with precision(32 * (4 + int(depth / 5))):
            values = kernel({n: as_ball(v) for n, v in inputs.items()}, rule)
            doubles = _in_range([in_floats(value, ()) for value in values], kernel.equations)
        with np.errstate(all="ignore"):
            return np.array(list(map(plain, doubles)))

    def linearised(
        self, problem: RootProblem, x: Reals, rows: np.ndarray | None = None
    ) -> tuple[Reals, Reals]:
        """The residuals and the Jacobian of a problem at each row of x."""
        table, count = (
            self(problem.linearisation, problem.unknowns, x, rows),
            len(problem.residuals),
        )
        return table[:, :count], table[:, count:].reshape(len(x), count, len(problem.unknowns))


class ArbEvaluator(Evaluator):
    """An evaluator that uses Arb at every row whatever the cost, where doubles are too coarse."""

    def _groups(self, kernel: Kernel, x: Reals) -> list[tuple[Rows, Callable[..., Reals]]]:
        return [([k], self._in_balls) for k in np.arange(len(x))]

    def _rule_in_balls(self, depth: float) -> Rule:
        return Rule(Balls, self.rule.digits, densest=self.rule.densest, needs=self.rule.needs)


def _in_range(values: list[Array], equations: int) -> list[Array]:
    """The residuals and their Jacobian, with each equation scaled if it is beyond a double.

    One that underflowed to zero would be taken for solved.
    """
    if not equations or Scaled not in map(type, values):
        return values
    width = len(values) // equations - 1
    for row in range(equations):
        entries = [row, *range(equations + row * width, equations + (row + 1) * width)]
        with np.errstate(all="ignore"):
            top = reduce(np.fmax, (Floats.log_size(values[k]) for k in entries))
        if (beyond := np.isfinite(top) & (abs(top) > _LARGEST_EXPONENT)).any():
            for k in entries:
                values[k] = values[k] * Scaled(np.float64(1), np.where(beyond, -top, 0)[()])
    return values


def solved(matrices: Reals, vectors: Reals) -> Reals:
    """The solution of each linear system; NaN where it is singular or not finite."""
    with np.errstate(all="ignore"):
        if matrices.shape[1] == 1:
            return np.where(vectors == 0, 0.0, vectors / matrices[:, 0])
        scale = np.abs(matrices).max(axis=2)
        matrices, vectors = matrices / scale[:, :, None], vectors / scale
        sound = np.isfinite(matrices).all(axis=(1, 2)) & np.isfinite(vectors).all(axis=1)
        sound[sound] = np.linalg.det(matrices[sound]) != 0
        result = np.full(vectors.shape, np.nan)
        result[sound] = np.linalg.solve(matrices[sound], vectors[sound][:, :, None])[:, :, 0]
        return result


class Outcome(NamedTuple):
    """Where Newton's method ended for each start, and how closely."""

    x: Reals
    error: Reals
    """The length of the last step for a row that converged, and infinity for one that did not."""

    @property
    def converged(self) -> Flags:
        return np.isfinite(self.error)

    @property
    def roots(self) -> Reals:
        return self.x[self.converged]


def shortest(x: Reals, residual: Reals, jacobian: Reals, weights: Reals | float = 1.0) -> Reals:
    """The Gauss–Newton steps, for more unknowns than equations or fewer.

    Each is the shortest of the steps that minimize the weighted squares of the linearised
    residuals.
    """
    with np.errstate(all="ignore"):
        scale = np.abs(jacobian).max(axis=2, keepdims=True) / np.reshape(weights, (-1, 1))
        matrix, vector = jacobian / scale, residual[:, :, None] / scale
    steps, sound = np.full(x.shape, np.nan), np.isfinite(matrix + vector).all(axis=(1, 2))
    steps[sound] = (np.linalg.pinv(matrix[sound]) @ vector[sound])[:, :, 0]
    return steps


def newton(
    problem: RootProblem,
    starts: Reals,
    evaluate: Evaluator,
    tolerance: float = _TOLERANCE,
    most_steps: int = 40,
    *,
    merging: bool = False,
    farthest: float = FARTHEST,
    steer: Callable[[Reals, Reals, Reals], Reals] | None = None,
    first_radius: float = _FIRST_RADIUS,
) -> Outcome:
    """Runs Newton's method from each row of `starts`, until its step is below `tolerance`.

    Steps are held inside a radius that shrinks when they turn back, or land on no value.
    Convergence is judged by the step and never by the residual, which also decays to zero at the
    ends of a domain. Towards a root far out, such a residual makes the steps even; they are then
    taken two, four and more at a time, and count as so many.

    A row is given up past the coordinate `farthest` and, with `merging`, where it meets another.
    `steer` replaces the Newton step by a function of the points, the residuals and the Jacobians.
    """
    final, error = np.array(starts, dtype=float), np.full(len(starts), np.inf)
    # These hold the active rows only.
    active, x, last = np.arange(len(final)), final.copy(), np.zeros_like(final)
    radius = np.full(len(x), first_radius / (3 if steer else 1))
    taken, length = np.zeros(len(x)), np.full(len(x), np.inf)
    stride, spent, proposed = np.ones(len(x)), np.zeros(len(x)), np.zeros_like(x)
    for _ in range(most_steps):
        if not len(active):
            break
        try:
            residual, jacobian = evaluate.linearised(problem, x, active)
        except ReplicaError:
            if not np.isfinite(error).any():
                raise
            break
        step = -(steer(x, residual, jacobian) if steer else solved(jacobian, residual))
        size = np.abs(step).max(axis=1)
        lost = ~np.isfinite(size)
        step[lost], size[lost] = 0, np.inf
        turned = lost | ((step / np.maximum(size, 1)[:, None] * last).sum(axis=1) < 0)
        grown = np.where(
            taken < radius * _FULL_STEP,
            radius,
            np.minimum(radius * _RADIUS_GROWTH, _LARGEST_RADIUS),
        )
        radius = np.where(turned, np.maximum(taken * _RADIUS_SHRINKAGE, _NOISE), grown)
        allowed = np.where(turned | (size > radius), 1, np.minimum(2 * stride, most_steps - spent))
        # A stride stays short of any root. So if no step is left, rounding has erased the residual.
        erased = (stride > 1) & (size < _NOISE)
        stride, proposed = _strides(x, step, proposed, allowed), step
        step, spent = step * (stride * radius / np.maximum(size, radius))[:, None], spent + stride
        # A row that has landed on no value goes half way back.
        last = np.where(lost[:, None], last / 2, step)
        x = final[active] = x + np.where(lost[:, None], -last, last)
        done = size < tolerance
        if steer is None:
            done |= (size < _NOISE) & (size > _STALLED * length)
        done &= ~erased
        depth, before = np.abs(x).max(axis=1), np.abs(x - last).max(axis=1)
        # Far out a residual may level off short of zero: the root then seems to recede.
        recedes = ~lost & (depth > before) & (before > DEEP) & (size / _RECEDING > length)
        going = ~(done | erased | recedes | (lost & (taken < _NOISE)) | (depth > farthest))
        going &= spent < most_steps
        error[active[done]], length, taken = size[done], size, np.abs(last).max(axis=1)
        if merging and len(final) > 1:
            going[going] = _apart(x[going], final[np.isfinite(error)], length[going])
            if np.count_nonzero(striding := going & (stride > 1)) > 1:
                going[striding] = _foremost(x[striding], last[striding])
        if not going.all():
            active, x, last = active[going], x[going], last[going]
            radius, taken, length = radius[going], taken[going], length[going]
            stride, spent, proposed = stride[going], spent[going], proposed[going]
    return Outcome(final, error)


def _strides(x: Reals, step: Reals, previous: Reals, allowed: Reals) -> Reals:
    """How many times over each Newton step is taken: once, or if steps are even, up to `allowed`.

    Only steps towards an end of the domain count. A root that is n steps ahead makes them uneven
    by about exp(-n), so a stride stays short of it.
    """
    is_outward = np.abs(x + step).max(axis=1) > np.maximum(np.abs(x).max(axis=1), _OUTER)
    if not is_outward.any():
        return np.ones(len(x))
    with np.errstate(all="ignore"):
        size = np.abs(step).max(axis=1)
        unevenness = np.abs(step - previous).max(axis=1) / size
        is_even = is_outward & (unevenness < _EVEN) & (size > _NOISE)
        return np.where(is_even, np.fmin(allowed, -np.log(unevenness) - 1), 1)


def _apart(x: Reals, finished: Reals, length: Reals) -> Flags:
    """Which rows are not about to end where an earlier one does."""
    others = np.concatenate([finished, x])
    distance = np.abs(x[:, None] - others[None]).max(axis=2)
    earlier = np.arange(len(others))[None] < len(finished) + np.arange(len(x))[:, None]
    near = distance < _MERGING_DISTANCE * np.minimum(length, 1)[:, None]
    return ~(near & earlier).any(axis=1)


def _foremost(x: Reals, steps: Reals) -> Flags:
    """Which of the rows that stride outwards have no other one straight ahead of them."""
    offsets, headings = x[None] - x[:, None], steps / np.linalg.norm(steps, axis=1, keepdims=True)
    ahead = np.einsum("ijk,ik->ij", offsets, headings)
    aside = np.linalg.norm(offsets - ahead[:, :, None] * headings[:, None], axis=2)
    is_alike = headings @ headings.T > 1 - _MERGING_DISTANCE**2
    return ~(is_alike & (ahead > 0) & (aside < _MERGING_DISTANCE)).any(axis=1)
