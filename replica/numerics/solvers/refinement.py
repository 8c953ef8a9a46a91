"""Newton's method in Arb, with the precision and the grids raised until the digits hold.

Each round converges on one quadrature grid, and takes one more step on a second grid that shares no
node with it. The error of an output is its difference between the two, plus its radius in Arb. If
that is too large, the next round gets more bits where rounding is to blame, and finer grids
otherwise. A root is returned only if Newton's map contracts about it, or if `multiple` confirms it
as a multiple root.
"""

import math
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np
from flint import arb, arb_mat

from replica.errors import PrecisionError
from replica.numerics.arithmetic.balls import Balls, log10, precision
from replica.numerics.arithmetic.limits import BITS_PER_DIGIT
from replica.numerics.kernels.kernel import Kernel
from replica.numerics.quadrature.driver import (
    HALVINGS_PER_DIGIT,
    GridRequirements,
    Rule,
    corrections,
)
from replica.numerics.quadrature.failures import TooMuchWorkError
from replica.numerics.quadrature.grids import MOST_HALVINGS
from replica.numerics.solvers.acceptance import MARGIN, contracts, lacking
from replica.numerics.solvers.estimates import Estimate, FalseRootError, Root, UndefinedValueError
from replica.numerics.solvers.multiple import LEAST_PROGRESS, multiple_root
from replica.numerics.solvers.newton import DEEP, DIGITS_PER_DEPTH, Evaluator, solved
from replica.numerics.solvers.problem import Known, RootProblem, as_ball
from replica.runtime.progress import advance

# The first round aims at this many digits more than are asked for.
_GUARD_DIGITS = 3
# A value is taken for zero only after at least this many guard digits have not resolved it.
_ZERO_DIGITS = 30
# The digits that a Newton step gains with a Jacobian from doubles, or from an earlier step.
_BORROWED_DIGITS = 9
# The digits that a start from doubles is assumed to have.
_START_DIGITS = 13.0
# The same for a start so far out that the first attempt failed.
_DEEP_START_DIGITS = 8.0
# Equations are ill conditioned if they amplify an error by more digits than this.
_LEAST_AMPLIFICATION = 6
# The digits of the quadrature with which that is gauged, in turn.
_GAUGING_DIGITS = (16, 36)
# The most rounds of raising the precision or the grids.
_MOST_ROUNDS = 9
# The most Newton steps in a round, apart from those that many digits add.
_MOST_STEPS = 40
# A step whose decimal logarithm exceeds this is outside the region of fast convergence.
_LONG_STEP = -1.5
# After this many long steps without progress, there is no root.
_MOST_DIVERGING = 6
# A short step that gains fewer digits than this converges only linearly.
_LINEAR_GAIN = 0.5
# After this many of those in a row, the root is taken to be multiple.
_MOST_LINEAR_STEPS = 6
# A step is computed to at most this many times the digits of the root, as it only doubles them.
_LEVEL_RATIO = 2.2
# Newton's method stops within this many digits of its goal, which has guard digits to cover them.
_CONVERGED_SHORTFALL = 2.5
# The half-width of the box on which doubles try to show the contraction.
_FLOAT_BOX = 1e-5
# The orders of a multiple root that are allowed for, in turn.
_MULTIPLICITIES = (2, 3, 5, 12, 24)
# Averages are refused whose terms cancel to more digits than this.
_MOST_CANCELLED = 600
# The spare bits per unit of an extreme input's depth: enough for its cube to cancel.
_BITS_PER_DEPTH = 4.5
# The bits that are added for each digit lost to rounding: a little more than it has.
_BITS_PER_LOST_DIGIT = 3.4
# The least factor by which grids, or the halvings at a cusp, grow when the digits stall.
_GRID_GROWTH = 1.5


# How far past the digits a multiple root is followed: beyond any input, or any threshold.
_MULTIPLE_DIGITS, _MULTIPLE_AVERAGED_DIGITS = 120, 40
_LEAST_EVALUATIONS = 4
"""At the full digits: the equations and the outputs, each on two grids."""


class _NoContractionError(Exception):
    """Newton's map does not contract about the root, which may still be a multiple one."""

    pass


class Refinement:
    """The refinement of one root from `start`, until every output has `digits` digits.

    An output is accepted too if the decimal logarithm of its error is below its entry in `floors`,
    for a caller that judges the errors itself.
    """

    def __init__(
        self,
        problem: RootProblem,
        known: Known,
        start: Iterable[arb | float],
        digits: int,
        floors: Mapping[str, float] | None = None,
    ):
        self.problem, self.known, self.digits = problem, known, digits
        self._floors = [(floors or {}).get(name, -math.inf) for name in problem.outputs]
        self.x = [
            arb(entry).mid() if not isinstance(entry, arb) else entry.mid() for entry in start
        ]
        self.guard = _GUARD_DIGITS
        # A coordinate is the logarithm of a distance that formulas may still form by subtracting.
        self.spare_bits = 36 + int(3 * min(max((abs(float(v)) for v in self.x), default=0), 5000))
        self.effort, self.sharpness, self.cancelled = 1.0, 1.0, 0
        self.accuracy = _START_DIGITS
        self.needs: dict[Hashable, GridRequirements] = {}
        self.work = self._depth = 0.0
        self.is_multiple = False
        self.spare_digits = 0
        """How many of the digits the caller keeps in reserve, and a message must not count."""
        self._borrowed: arb_mat | None = None
        if self.x and not problem.effort.affords_arb and all(abs(float(x)) < DEEP for x in self.x):
            self._borrow_from_floats()

    def at_depth(self, depth: float) -> "Refinement":
        """Prepares for a known input that is as extreme as a coordinate of this size."""
        self.spare_bits = max(self.spare_bits, 36 + int(_BITS_PER_DEPTH * depth))
        self._depth = depth
        return self

    def root(self) -> Root:
        """The refined root. Raises FalseRootError or PrecisionError if it cannot be had."""
        start = self.x
        depth = max([self._depth, *(abs(float(x)) for x in start)])
        try:
            return self._root()
        except (FalseRootError, _NoContractionError) as error:
            # Far out, averages cancel against each other, and beside a transition the equations
            # amplify their errors. Either can lead Newton's method astray on an ordinary grid.
            cancelled = DIGITS_PER_DEPTH * min(depth, 400) if depth >= DEEP / 2 else 0
            if not self.problem.effort.affords_arb:
                cancelled = max(cancelled, self._amplification(start))
            if not cancelled and isinstance(error, FalseRootError):
                raise
            if not cancelled:
                return self._multiple()
        self.x, self.accuracy, self.cancelled = start, _DEEP_START_DIGITS, math.ceil(cancelled)
        try:
            return self._root()
        except _NoContractionError:
            return self._multiple()

    def _amplification(self, x: list[arb]) -> float:
        """The digits by which the equations at x amplify an error, if they are many; or else 0."""
        self._borrowed, count = None, len(x)
        for level in _GAUGING_DIGITS:
            with precision(self._bits(level)):
                slopes = self._run(self.problem.linearisation, x, level)[count:]
                inverse = arb_mat(count, count, [v.mid() for v in slopes]).inv(nonstop=True)
                # The grid's own error could pass for an amplification by most of its digits.
                if (digits := max(map(log10, inverse.entries()), default=0)) < level / 2:
                    break
        return digits if _LEAST_AMPLIFICATION < digits < math.inf else 0

    def _multiple(self) -> Root:
        """Refines a multiple root to a ball, and computes the outputs as if that were given."""
        if not self.problem.effort.affords_arb:
            raise PrecisionError(
                "The root is multiple, as it is exactly at a transition, or there is none here: "
                "move the controls slightly."
            )
        averaged = self.problem.graph.is_averaged
        depth = self.digits + (_MULTIPLE_AVERAGED_DIGITS if averaged else _MULTIPLE_DIGITS)
        depth += 0 if averaged else self.digits
        with precision(self._bits(depth + 20)):
            x = multiple_root(self._sure_step, self.x, depth)
            self.x = [arb(entry, arb(10) ** -depth) for entry in x]
        self.is_multiple, self.spare_bits = True, self.spare_bits + 4 * depth
        return self._root()

    def _sure_step(self, x: list[arb], digits: float) -> list[arb]:
        """Newton's step at x to `digits`, at a precision that is raised until it has them.

        Beside a root of order m the residual cancels to m times the digits of the step.
        """
        averaged, previous = self.problem.graph.is_averaged, None
        for order in _MULTIPLICITIES:
            level = math.ceil(order * digits)
            with precision(self._bits(level)):
                count, values = len(x), self._run(self.problem.linearisation, x, level)
                if all(value.is_zero() for value in values[:count]):
                    return values[:count]
                step = _solve(arb_mat(count, count, values[count:]), values[:count])
            if averaged:
                step, previous = _with_spread(step, previous), step
            if max(log10(s.rad()) for s in step) < max(-digits, max(map(log10, step)) - digits / 2):
                return step
        if all(value.contains(0) for value in values[:count]):
            return [arb(0)] * count
        return [arb(1)] * count

    def _root(self) -> Root:
        """Runs the rounds, until every output has its digits or is shown to be zero."""
        ceiling = _GUARD_DIGITS + max(self.digits, _ZERO_DIGITS) // self.problem.effort.zero_share
        previous, stalls = -math.inf, 0
        for attempt in range(_MOST_ROUNDS):
            advance(f"refining to {self.digits} digits")
            known_corrections = corrections(self.needs)
            x, jacobian = self._located(level := self.digits + self.guard)
            if (
                not self.problem.effort.affords_arb
                and not attempt
                and 0 < (lack := self.digits - self.accuracy) < 8
            ):
                # The outputs are costly, and would lack what the root does.
                self.guard += math.ceil(lack) + 2
                x, jacobian = self._located(level := self.digits + self.guard)
            values, errors, radii = self._twice(x, level)
            undefined = [
                n for n, e in zip(self.problem.outputs, errors, strict=True) if not e.is_finite()
            ]
            if undefined:
                self._spend_more_bits(UndefinedValueError(undefined))
                continue
            short = list(map(self._lacking, values, errors, self._floors))
            hidden = [not abs(v) > 4 * e for v, e in zip(values, errors, strict=True)]
            # A zero is believed only once both grids agree on it to the level asked of them.
            settled = [
                lack <= 0
                or (zero and self.guard >= ceiling and log10(e) < -self.digits - self.guard / 2)
                for lack, zero, e in zip(short, hidden, errors, strict=True)
            ]
            if all(settled):
                if jacobian is not None and not self._contracts(x, jacobian, level):
                    if self.guard >= ceiling or self.problem.graph.is_averaged:
                        raise _NoContractionError
                    # A steep equation is linear only on a narrower box.
                    self.guard = ceiling
                    continue
                estimates = map(self._estimate, values, errors, short)
                named = dict(zip(self.problem.outputs, estimates, strict=True))
                return Root(x, named, self.is_multiple)
            worst = max((k for k, done in enumerate(settled) if not done), key=short.__getitem__)
            if corrections(self.needs) > known_corrections:
                continue
            needed = ceiling if hidden[worst] else math.ceil(short[worst]) + 2
            if log10(radii[worst]) > log10(errors[worst]) - 1:
                excess = log10(radii[worst]) + level if hidden[worst] else needed
                if excess > _MOST_CANCELLED + self.digits and self.problem.graph.is_averaged:
                    raise PrecisionError(
                        f"The terms of {list(self.problem.outputs)[worst]} cancel to over "
                        f"{_MOST_CANCELLED} digits: take what cancels out of the formula."
                    )
                self.spare_bits += int(_BITS_PER_LOST_DIGIT * max(needed, excess)) + 16
                if excess > 0:
                    # Rounding was to blame, and finer grids would not help.
                    continue
            elif not hidden[worst] and short[worst] > previous - 2 and previous > 0:
                self.effort *= _GRID_GROWTH
            is_cusped = any(need.is_cusped for need in self.needs.values())
            if is_cusped and attempt and not hidden[worst] and self._sharpened(level, short[worst]):
                continue
            stalls = stalls + 1 if not hidden[worst] and short[worst] > previous - 2 > 0 else 0
            if stalls == 2:
                break
            previous = short[worst]
            self.guard = (
                max(ceiling, self.guard + 4)
                if hidden[worst]
                else self.guard + min(needed, max(self.digits // 2, 8))
            )
        name = list(self.problem.outputs)[worst] if not undefined else undefined[0]
        held = 0 if undefined or hidden[worst] else math.floor(self.digits - short[worst]) - 1
        held -= self.spare_digits
        remedy = f"ask for {held} digits" if held > 0 else "move the controls away from it"
        failure = PrecisionError(
            f"{name} does not settle to {self.digits - self.spare_digits} digits, as happens at a "
            f"singular point, where terms cancel, or where data were computed in doubles: {remedy}."
        )
        failure.reachable = held
        raise failure

    def _sharpened(self, level: int, lack: float) -> bool:
        """Lets panels shrink further towards cusps, and returns whether they still could."""
        halvings = min(self._bits(level), HALVINGS_PER_DIGIT * level * self.sharpness)
        if halvings >= MOST_HALVINGS:
            return False
        wanted = min(
            halvings * max(level / max(self.digits - lack, 1), _GRID_GROWTH), MOST_HALVINGS + 16
        )
        self.sharpness = max(self.sharpness, wanted / (HALVINGS_PER_DIGIT * level))
        self.spare_bits += max(math.ceil(wanted) - self._bits(level), 0)
        return True

    def _lacking(self, value: arb, error: arb, floor: float) -> float:
        """The digits that a value is short of; -inf if its error is below the floor."""
        if log10(error) <= floor:
            return -math.inf
        return lacking(log10(value), log10(error), self.digits)

    def _contracts(self, x: list[arb], jacobian: arb_mat, level: int) -> bool:
        """Whether Newton's map contracts about x. Doubles usually show it, on a wide box."""
        problem, centre = self.problem, np.array([[float(entry) for entry in x]])
        if np.abs(centre).max() < DEEP:
            evaluate, matrix = Evaluator(self.known, 9), Balls.floats(jacobian.tolist())[None]
            evaluate.rule.needs = {key: replace(need) for key, need in self.needs.items()}

            def rough_step(y: np.ndarray) -> np.ndarray:
                return solved(matrix, evaluate(problem.residual, problem.unknowns, y))

            if contracts(rough_step, centre, np.array(_FLOAT_BOX))[0]:
                return True

        def step(y: np.ndarray) -> np.ndarray:
            residual = self._run(problem.residual, [entry.mid() for entry in y[0]], level)
            return np.array([_solve(jacobian, residual)])

        with precision(self._bits(level)):
            radius = np.array(MARGIN * arb(10) ** -min(self.accuracy, level + self.cancelled))
            middle = np.array([[entry.mid() for entry in x]])
            if contracts(step, middle, radius)[0]:
                return True
            # That Jacobian is from a step earlier, which matters where one unknown drives another.
            jacobian = self._linearised(level, None)[1]
            return bool(contracts(step, middle, radius)[0])

    def _estimate(self, value: arb, error: arb, lack: float) -> Estimate:
        """The estimate of an output, which is a zero if it still lacks digits."""
        if lack > 0:
            value, error = arb(0), abs(value) + error
        return Estimate.of(value, error, self.digits)

    def _spend_more_bits(self, failure: Exception) -> None:
        """Raises the precision after a NaN, or raises `failure` if it is already ample.

        Arb says NaN both for a ball that grew too wide and for what has no value.
        """
        if self.spare_bits > 600 + 8 * max((abs(float(v)) for v in self.x), default=0):
            raise failure
        self.spare_bits = 4 * self.spare_bits + 64

    def _bits(self, level: float) -> int:
        return 32 * math.ceil(((level + self.cancelled) * BITS_PER_DIGIT + self.spare_bits) / 32)

    def _run(
        self, kernel: Kernel, x: Sequence[arb], level: float, staggered: bool = False
    ) -> list[arb]:
        """The values of a kernel at x, with quadrature to `level` digits on either grid."""
        rule = Rule(
            Balls,
            level + self.cancelled + staggered,
            staggered,
            follows=staggered,
            needs=self.needs,
            effort=self.effort,
            sharpness=self.sharpness,
            work=self.work,
        )
        inputs = {name: as_ball(value) for name, value in self.known.items()}
        values = kernel(inputs | dict(zip(self.problem.unknowns, x, strict=True)), rule)
        self.work = rule.work
        return values

    def _located(self, level: int) -> tuple[list[arb], arb_mat | None]:
        """The root on the second grid, by one step from that on the first; and the Jacobian."""
        if not self.problem.unknowns or self.is_multiple:
            self.accuracy = level
            return self.x, None
        jacobian = self._converge(level)
        with precision(self._bits(level)):
            step = _solve(jacobian, self._run(self.problem.residual, self.x, level, True))
            self.accuracy = -max(map(log10, step))
            return [x - s for x, s in zip(self.x, step, strict=True)], jacobian

    def _twice(self, moved: list[arb], level: int) -> tuple[list[arb], list[arb], list[arb]]:
        """The outputs on the second grid, their errors, and the part of each due to rounding."""
        problem = self.problem
        with precision(self._bits(level)):
            before = self._run(problem.report, self.x, level)
            after = self._run(problem.report, moved, level, True)
            radii = [value.rad() for value in after]
            errors = [
                abs(a.mid() - b.mid()).abs_upper() + r
                for a, b, r in zip(after, before, radii, strict=True)
            ]
            errors = [
                e if b.is_finite() and a.is_finite() else arb("nan")
                for e, a, b in zip(errors, after, before, strict=True)
            ]
            return [value.mid() for value in after], errors, radii

    def _converge(self, goal: int) -> arb_mat:
        """Takes Newton steps until `self.x` has `goal` digits, and returns the last Jacobian.

        Each step doubles the digits, so only the last is taken at full precision.
        """
        last, diverging, linear_steps, reached = math.inf, 0, 0, 0
        for _ in range(_MOST_STEPS + goal // 2):
            level = goal
            while level > _LEVEL_RATIO * max(self.accuracy, 8):
                level = level // 2 + 2
            # Never back: a coarser grid would pull the root to its own, and the steps would cycle.
            level = reached = max(level, reached)
            with precision(self._bits(level)):
                borrowed = self._borrowed if level <= self.accuracy + _BORROWED_DIGITS else None
                spent = self.work
                residual, jacobian = self._linearised(level, borrowed)
                self._require_affordable(self.work - spent, level, goal)
                step = _solve(jacobian, residual)
                if not all(s.is_finite() for s in step):
                    self._borrowed = None
                    self._spend_more_bits(FalseRootError())
                    continue
                noise = max(log10(s.rad()) for s in step)
                size = max(log10(s.mid()) for s in step)
                if noise > -level + 1:
                    if noise > 2000:
                        raise FalseRootError
                    self.spare_bits += int(_BITS_PER_LOST_DIGIT * (noise + level)) + 16
                    if noise > size - 1:
                        continue
                diverging += size > _LONG_STEP and size > last - LEAST_PROGRESS
                if diverging > _MOST_DIVERGING:
                    raise FalseRootError
                linear_steps = (
                    linear_steps + 1
                    if last - _LINEAR_GAIN < size < _LONG_STEP and borrowed is None
                    else 0
                )
                if linear_steps > _MOST_LINEAR_STEPS and self.problem.effort.affords_arb:
                    raise _NoContractionError
                # Each on its own: a coordinate that nears a limit must get there first.
                step = [s.mid() if abs(s.mid()) < 2 else 2 * s.mid().sgn() for s in step]
                self.x = [(x - s).mid() for x, s in zip(self.x, step, strict=True)]
            # The next step should be this one squared, times the ratio that the last two showed.
            expected = 2 * size + (max(size - 2 * last, 0) if size > -level + 2 else 0)
            if borrowed is not None:
                expected = size - _BORROWED_DIGITS
                self._borrowed = borrowed if size < min(-8, last - 4) else None
            elif size < -_BORROWED_DIGITS and self.problem.graph.is_averaged:
                self._borrowed = jacobian
            self.accuracy, last = min(-max(expected, noise), level), size
            if level == goal and (self.accuracy >= goal - _CONVERGED_SHORTFALL or size < -goal + 3):
                return jacobian
        raise _NoContractionError if last < -4 else FalseRootError

    def _require_affordable(self, work: float, level: int, goal: int) -> None:
        """Refuses now if the evaluations at the goal's digits are bound to pass the limit."""
        growth = (goal / level) ** self.problem.effort.work_exponent
        if level < goal and self.work + _LEAST_EVALUATIONS * work * growth > Balls.work_limit:
            raise TooMuchWorkError

    def _linearised(self, level: int, jacobian: arb_mat | None) -> tuple[list[arb], arb_mat]:
        """The residuals and the Jacobian at `self.x`. A Jacobian that is given is kept."""
        if jacobian is not None:
            return self._run(self.problem.residual, self.x, level), jacobian
        count, values = len(self.x), self._run(self.problem.linearisation, self.x, level)
        return values[:count], arb_mat(count, count, [v.mid() for v in values[count:]])

    def _borrow_from_floats(self) -> None:
        """Takes the Jacobian and the grids' densities from doubles, where Arb is costly."""
        evaluate = Evaluator(self.known, 13)
        jacobian = evaluate.linearised(self.problem, np.array([[float(x) for x in self.x]]))[1][0]
        if np.isfinite(jacobian).all():
            self._borrowed, self.needs = arb_mat(jacobian.tolist()), evaluate.rule.needs


def _with_spread(step: list[arb], coarser: list[arb] | None) -> list[arb]:
    """A step widened by its distance from that on a coarser grid, which its radii omit."""
    if coarser is None:
        return [arb("nan")] * len(step)
    return [s + (s - c) * arb(0, 1) for s, c in zip(step, coarser, strict=True)]


def _solve(matrix: arb_mat, vector: Sequence[arb]) -> list[arb]:
    """The solution of a linear system in Arb; not finite if the matrix may be singular."""
    if len(vector) == 1:
        return [vector[0] if vector[0].is_zero() else vector[0] / matrix[0, 0]]
    solution = matrix.solve(arb_mat(len(vector), 1, list(vector)), nonstop=True)
    return [solution[k, 0] for k in range(len(vector))]
