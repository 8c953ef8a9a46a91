"""Newton's method in Arb, with the precision and the grids raised until the digits hold."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from flint import arb, arb_mat

from replica.errors import PrecisionError
from replica.numerics.balls import Balls, log10, precision
from replica.numerics.estimates import ALLOWED, Estimate, FalseRootError, Root, UndefinedValueError
from replica.numerics.kernel import Kernel
from replica.numerics.newton import DEEP, Evaluator
from replica.numerics.problem import Known, RootProblem, as_ball
from replica.numerics.quadrature import Needs, Rule

_GUARD_DIGITS = 3
_ZERO_DIGITS = 30
_BORROWED_DIGITS = 9
_MOST_ROUNDS = 9
_MOST_STEPS = 40
_MOST_WANDERING = 6


class Refinement:
    """An error below 10^`floor` is accepted too, for a caller that judges the errors itself."""

    def __init__(
        self,
        problem: RootProblem,
        known: Known,
        start: Sequence[Any],
        digits: int,
        floor: float = -math.inf,
    ):
        self.problem, self.known, self.digits, self.floor = problem, known, digits, floor
        self.x = [
            arb(entry).mid() if not isinstance(entry, arb) else entry.mid() for entry in start
        ]
        self.guard = _GUARD_DIGITS
        # A coordinate is the logarithm of a distance that formulas may still form by subtracting.
        self.spare_bits = 36 + int(3 * min(max((abs(float(v)) for v in self.x), default=0), 5000))
        self.effort, self.cancelled = 1.0, 0
        self.accuracy = 13.0
        self.needs: dict[Any, Needs] = {}
        self.work = 0.0
        self._borrowed: arb_mat | None = None
        if self.x and problem.costly and all(abs(float(x)) < DEEP for x in self.x):
            self._borrow_from_floats()

    def at_depth(self, depth: float) -> "Refinement":
        """Prepares for a known input that is as extreme as a coordinate of this size."""
        self.spare_bits = max(self.spare_bits, 36 + int(4.5 * depth))
        return self

    def root(self) -> Root:
        start = self.x
        try:
            return self._root()
        except FalseRootError:
            depth = max(abs(float(x)) for x in start)
            if depth < DEEP / 2:
                raise
        # Far out, averages can cancel against each other, and their errors then lead Newton astray.
        self.x, self.accuracy, self.cancelled = start, 8.0, math.ceil(0.45 * min(depth, 400))
        return self._root()

    def _root(self) -> Root:
        ceiling = _GUARD_DIGITS + max(self.digits, _ZERO_DIGITS) // (
            4 if self.problem.costly else 1
        )
        previous, stalls = -math.inf, 0
        for _ in range(_MOST_ROUNDS):
            level = self.digits + self.guard
            x, values, errors, radii = self._twice(level)
            undefined = [
                n for n, e in zip(self.problem.outputs, errors, strict=True) if not e.is_finite()
            ]
            if undefined:
                self._spend_more_bits(UndefinedValueError(undefined))
                continue
            lacking = [self._lacking(v, e) for v, e in zip(values, errors, strict=True)]
            hidden = [not abs(v) > 4 * e for v, e in zip(values, errors, strict=True)]
            # A zero is believed only once both grids agree on it to the level asked of them.
            settled = [
                lack <= 0
                or (zero and self.guard >= ceiling and log10(e) < -self.digits - self.guard / 2)
                for lack, zero, e in zip(lacking, hidden, errors, strict=True)
            ]
            if all(settled):
                estimates = map(self._estimate, values, errors)
                return Root(x, dict(zip(self.problem.outputs, estimates, strict=True)))
            worst = max((k for k, done in enumerate(settled) if not done), key=lacking.__getitem__)
            needed = ceiling if hidden[worst] else math.ceil(lacking[worst]) + 2
            if log10(radii[worst]) > log10(errors[worst]) - 1:
                excess = log10(radii[worst]) + level if hidden[worst] else needed
                self.spare_bits += int(3.4 * max(needed, excess)) + 16
                if excess > 0:
                    # Rounding was to blame, and finer grids would not help.
                    continue
            elif not hidden[worst] and lacking[worst] > previous - 2 and previous > 0:
                self.effort *= 1.5
            stalls = stalls + 1 if not hidden[worst] and lacking[worst] > previous - 2 > 0 else 0
            if stalls == 2:
                break
            previous = lacking[worst]
            self.guard = (
                max(ceiling, self.guard + 4)
                if hidden[worst]
                else self.guard + min(needed, max(self.digits // 2, 8))
            )
        name = list(self.problem.outputs)[worst] if not undefined else undefined[0]
        raise PrecisionError(
            f"{name} does not settle to {self.digits} digits, as happens at a singular point or "
            "for an integrand with a singularity: move the controls, or ask for fewer digits."
        )

    def _lacking(self, value: arb, error: arb) -> float:
        if log10(error) <= self.floor:
            return -math.inf
        return log10(error) - log10(value) + self.digits - math.log10(ALLOWED)

    def _estimate(self, value: arb, error: arb) -> Estimate:
        if self._lacking(value, error) > 0:
            value, error = arb(0), abs(value) + error
        return Estimate.of(value, error, self.digits)

    def _spend_more_bits(self, failure: Exception) -> None:
        """Arb says NaN both for a ball that grew too wide and for what has no value."""
        if self.spare_bits > 600 + 8 * max((abs(float(v)) for v in self.x), default=0):
            raise failure
        self.spare_bits = 4 * self.spare_bits + 64

    def _bits(self, level: float) -> int:
        return 32 * math.ceil(((level + self.cancelled) * 3.33 + self.spare_bits) / 32)

    def _run(
        self, kernel: Kernel, x: Sequence[arb], level: float, staggered: bool = False
    ) -> list[arb]:
        rule = Rule(
            Balls,
            level + self.cancelled + staggered,
            staggered,
            follows=staggered,
            needs=self.needs,
            effort=self.effort,
            work=self.work,
        )
        inputs = {name: as_ball(value) for name, value in self.known.items()}
        values = kernel(inputs | dict(zip(self.problem.unknowns, x, strict=True)), rule)
        self.work = rule.work
        return values

    def _twice(self, level: int) -> tuple[list[arb], list[arb], list[arb], list[arb]]:
        problem = self.problem
        jacobian = self._converge(level) if problem.unknowns else None
        with precision(self._bits(level)):
            moved = self.x
            if jacobian is not None:
                step = _solve(jacobian, self._run(problem.residual, self.x, level, True))
                moved = [x - s for x, s in zip(self.x, step, strict=True)]
                self.accuracy = -max(map(log10, step))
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
            return moved, [value.mid() for value in after], errors, radii

    def _converge(self, goal: int) -> arb_mat:
        """Each step doubles the digits, so only the last is taken at full precision."""
        last, wandering, reached = math.inf, 0, 0
        for _ in range(_MOST_STEPS + goal // 2):
            level = goal
            while level > 2.2 * max(self.accuracy, 8):
                level = level // 2 + 2
            # Never back: a coarser grid would pull the root to its own, and the steps would cycle.
            level = reached = max(level, reached)
            with precision(self._bits(level)):
                borrowed = self._borrowed if level <= self.accuracy + _BORROWED_DIGITS else None
                residual, jacobian = self._linearised(level, borrowed)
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
                    self.spare_bits += int(3.4 * (noise + level)) + 16
                    if noise > size - 1:
                        continue
                wandering += size > -1.5 and size > last - 0.02
                if wandering > _MOST_WANDERING:
                    raise FalseRootError
                damping = min(1.0, 10 ** (0.3 - max(size, 0)))
                self.x = [(x - s.mid() * damping).mid() for x, s in zip(self.x, step, strict=True)]
            # The next step should be this one squared, times the ratio that the last two showed.
            expected = 2 * size + (max(size - 2 * last, 0) if size > -level + 2 else 0)
            if borrowed is not None:
                expected = size - _BORROWED_DIGITS
                self._borrowed = borrowed if size < min(-8, last - 4) else None
            self.accuracy, last = min(-max(expected, noise), level), size
            if level == goal and (self.accuracy >= goal - 2.5 or size < -goal + 3):
                return jacobian
        if last < -4:
            raise PrecisionError(
                "Newton's method converges too slowly here, as it does exactly at a transition: "
                "move the controls slightly."
            )
        raise FalseRootError

    def _linearised(self, level: int, jacobian: arb_mat | None) -> tuple[list[arb], arb_mat]:
        if jacobian is not None:
            return self._run(self.problem.residual, self.x, level), jacobian
        count, values = len(self.x), self._run(self.problem.linearisation, self.x, level)
        return values[:count], arb_mat(count, count, [v.mid() for v in values[count:]])

    def _borrow_from_floats(self) -> None:
        """Where evaluations are dear, floats supply the Jacobian and the grids' densities."""
        evaluate = Evaluator(self.known, 13)
        jacobian = evaluate.linearised(self.problem, np.array([[float(x) for x in self.x]]))[1][0]
        if np.isfinite(jacobian).all():
            self._borrowed, self.needs = arb_mat(jacobian.tolist()), evaluate.rule.needs


def _solve(matrix: arb_mat, vector: Sequence[arb]) -> list[arb]:
    if len(vector) == 1:
        return [vector[0] if vector[0].is_zero() else vector[0] / matrix[0, 0]]
    solution = matrix.solve(arb_mat(len(vector), 1, list(vector)), nonstop=True)
    return [solution[k, 0] for k in range(len(vector))]
