"""What a theory and an experiment need of inputs that are not white."""

from collections.abc import Callable
from typing import ClassVar, NamedTuple, Self

import numpy as np
import sympy as sp

from replica.errors import UnsupportedError
from replica.numerics.arithmetic.arrays import Reals
from replica.problem.priors import Prior

VARIANCE, POWER = sp.Symbol("lambda"), sp.Symbol("_p")
"""Of one mode: the input's variance along it, and the teacher's."""

Source = Callable[[int, np.random.Generator], tuple[Reals, Reals]]
"""Draws so many rows whose product with a student is its field, and the teacher's field on each."""


class Design(NamedTuple):
    """One teacher, and whatever else a training set shares with its test set."""

    examples: Source
    teacher: Reals | None = None
    """Its weights, if it sees the student's own inputs."""


class Structure:
    """In the modes of the inputs' covariance, a weight w adds VARIANCE·w²/N to the variance of the
    student's field, and VARIANCE·√POWER·w·w*/N to its covariance with the teacher's."""

    approximation: ClassVar[str] = ""
    is_diagonal = False
    """Whether the modes are the axes of the weights, so that any factorized prior will do."""
    is_plain = False
    """Whether the teacher is an ordinary draw from its prior, which sees the same inputs."""
    size: int | None = None
    """The number of weights, if it is given."""
    least: sp.Expr = sp.S.Zero
    """The least variance."""
    has_zeros = False
    """Whether a share of the axes of the weights has no variance."""

    def over_modes(self, f: sp.Expr) -> sp.Expr:
        """The mean of an expression in VARIANCE and POWER."""
        raise NotImplementedError

    def teacher_norm(self, mean_square: sp.Expr) -> sp.Expr:
        """The variance of the teacher's field, given the mean square of its weights."""
        raise NotImplementedError

    def to_order(self, order: sp.Expr) -> "Structure":
        """With sums that are exact enough for a series to this order."""
        return self

    def design(self, size: int, teacher: Prior, rng: np.random.Generator) -> Design:
        raise UnsupportedError(f"No inputs can be drawn from {self}: give a finite size.")

    @property
    def is_rounded(self) -> bool:
        """Whether the modes were computed in doubles."""
        return False

    @property
    def free_symbols(self) -> set[sp.Symbol]:
        return set()

    def xreplace(self, rule: dict[sp.Symbol, sp.Expr]) -> Self:
        return self

    @property
    def _key(self) -> tuple[object, ...]:
        raise NotImplementedError

    def __eq__(self, other: object) -> bool:
        return (
            type(other) is type(self) and isinstance(other, Structure) and self._key == other._key
        )

    def __hash__(self) -> int:
        return hash(self._key)


def by_power(f: sp.Expr) -> tuple[sp.Expr, sp.Expr] | None:
    """The a and b of f = a + b·POWER, if it has that form."""
    slope = f.diff(POWER)
    return None if slope.has(POWER) else (f.xreplace({POWER: sp.S.Zero}), slope)
