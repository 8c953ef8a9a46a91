"""The version space of the high-low game: a box (Sollich 1994, 3.1 to 3.12)."""

from collections.abc import Hashable, Iterable
from copy import copy
from typing import Self

import numpy as np
from numpy.typing import NDArray

from replica.algorithms.trial import Array
from replica.errors import InputError, PrecisionError, UnsupportedError
from replica.queries.data import Vector, column, refuse, rows
from replica.queries.posterior import ERROR, STUDENT_ENTROPY, Posterior


class HighLowPosterior(Posterior[Vector, Vector]):
    """N thresholds, each uniform between `lower` and `upper`.

    An input is a row (i, x), with i from 0 to N − 1 and x from 0 to 1. Its output is 1 if x is at
    least threshold i, and 0 otherwise.
    """

    def __init__(self, size: int, student: str, distance: float) -> None:
        """`distance` is the mean distance of the student from a teacher in a unit interval."""
        self._student, self._distance = student, distance
        self._lower, self._upper = np.zeros(size), np.ones(size)

    @property
    def lower(self) -> Array:
        return self._lower.copy()

    @property
    def upper(self) -> Array:
        return self._upper.copy()

    def observe_all(self, inputs: Iterable[Vector], outputs: Iterable[Hashable]) -> Self:
        components, places = self._read(inputs, "inputs")
        labels = column(outputs, "outputs", len(places))
        refuse((labels != 0) & (labels != 1), "outputs", "is neither 0 nor 1")
        lower, upper = self.lower, self.upper
        for row, (i, x, y) in enumerate(zip(components, places, labels, strict=True)):
            if x <= lower[i] if y else x >= upper[i]:
                raise InputError(
                    f"Row {row} has the output {y:g} at x = {x}, but threshold {i} is known to lie "
                    f"between {lower[i]} and {upper[i]}: no teacher gives these labels."
                )
            if y:
                upper[i] = min(upper[i], x)
            else:
                lower[i] = max(lower[i], x)
        new = copy(self)
        new._lower, new._upper, new.examples = lower, upper, self.examples + len(places)
        return new

    def draw_inputs(self, count: int, rng: np.random.Generator) -> Array:
        return np.column_stack([rng.integers(self._lower.size, size=count), rng.random(count)])

    def draw_teachers(self, count: int, rng: np.random.Generator) -> Array:
        return rng.uniform(self._lower, self._upper, size=(count, self._lower.size))

    def answer(self, teacher: Vector, x: Vector, rng: np.random.Generator) -> int:
        if np.shape(teacher) != self._lower.shape:
            raise InputError(f"A teacher is a list of {self._lower.size} thresholds.")
        return int(x[1] >= teacher[int(x[0])])

    def error(self, teacher: Vector) -> float:
        """The generalization error for one teacher, averaged over students (3.6, 2.12)."""
        from_middle = np.abs(teacher - (self._lower + self._upper) / 2)
        if self._student == "midpoint":
            return float(from_middle.mean())
        widths = self._upper - self._lower
        inside = from_middle**2 / widths + widths / 4
        return float(np.where(from_middle < widths / 2, inside, from_middle).mean())

    def _value(self, objective: str) -> float:
        widths = self._upper - self._lower
        if self._is_error(objective):
            return float(self._distance * widths.mean())
        return float(np.log(widths).sum())

    def _gains(self, pool: Iterable[Vector], objective: str) -> Array:
        from scipy.special import entr

        i, x = self._read(pool, "the pool")
        widths = self._upper[i] - self._lower[i]
        high = np.clip((x - self._lower[i]) / widths, 0, 1)  # 3.12
        if self._is_error(objective):
            return 2 * self._distance * widths * high * (1 - high) / self._lower.size
        return entr(high) + entr(1 - high)

    def _best(self, objective: str, rng: np.random.Generator) -> Array:
        widths = self._upper - self._lower
        eligible = widths >= (widths.max() if self._is_error(objective) else 0)
        i = rng.choice(np.flatnonzero(eligible))
        middle = (self._lower[i] + self._upper[i]) / 2
        if not self._lower[i] < middle < self._upper[i]:
            raise PrecisionError(f"Threshold {i} is known to double precision: ask fewer queries.")
        return np.array([i, middle])

    def _is_error(self, objective: str) -> bool:
        if objective == STUDENT_ENTROPY and self._student == "midpoint":
            raise UnsupportedError("The midpoint student has no entropy: use student='gibbs'.")
        return objective == ERROR

    def _read(self, inputs: Iterable[Vector], name: str) -> tuple[NDArray[np.int_], Array]:
        i, x = rows(inputs, name, width=2).T
        last = self._lower.size - 1
        refuse((i % 1 != 0) | (i < 0) | (i > last), name, f"names no component from 0 to {last}")
        refuse((x < 0) | (x > 1), name, "has an x outside 0 to 1")
        return i.astype(int), x
