"""What a model hands to the runner: an experiment on one training set."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import ClassVar, Self

import numpy as np
import sympy as sp

from replica.algorithms.trial import Array, Setup, Trial
from replica.errors import InputError, UnsupportedError
from replica.inputs import as_text
from replica.problem.compiled import compiled
from replica.problem.parts import FIELD, Y

__all__ = [
    "Array",
    "Experiment",
    "Iteration",
    "OneField",
    "Setup",
    "Trial",
    "draw_count",
    "mean_examples",
]

MAX_INPUT_NUMBERS = 20_000_000

Measured = dict[str, Array | float]
"""By name, a number, or one for each student that was found."""


class Experiment(ABC):
    """One problem at one size, with numbers for its controls.

    Make it a frozen dataclass. It is pickled to reach the workers, and a checkpoint knows it by
    its class and the content of its fields, so it holds no compiled function.
    """

    size: int | None
    method: str
    """A word or two for the reader of the result."""
    revision: ClassVar[int] = 0
    """Raise it when `run` comes to measure something else, so that saved sets are run again."""
    later_controls: ClassVar[tuple[str, ...]] = ()
    """Controls that the model gained after a release. At zero they leave its streams alone."""

    def identity(self) -> object:
        """What a checkpoint knows it by: itself, or the record of an equal released experiment."""
        return self

    def superseded(self) -> Sequence["Experiment"]:
        """What the same call meant in release 0.1.0, whose checkpoints do not record the calls."""
        return ()

    def observing(self, formulas: Mapping[str, sp.Expr]) -> Self:
        """The experiment that also measures the means of these functions of Y and FIELD."""
        raise UnsupportedError(
            f"This experiment cannot measure {', '.join(formulas)}: a function of (y, h) needs the "
            "examples of one unit, as in Perceptron. Write it in the values that are measured."
        )

    @abstractmethod
    def run(self, rng: np.random.Generator) -> Trial:
        """Draws a teacher and a training set from `rng`, learns, and measures."""


@dataclass(frozen=True, repr=False)
class OneField(Experiment):
    """An experiment whose student has one field h on an example with the label y."""

    observed: tuple[tuple[str, sp.Expr], ...] = field(default=(), kw_only=True, repr=False)
    """The user's functions of Y and FIELD by name, whose means on new examples are measured."""

    def observing(self, formulas: Mapping[str, sp.Expr]) -> Self:
        return replace(self, observed=tuple(formulas.items()))

    def with_means(
        self, values: Mapping[str, Array | float], labels: Array, fields: Array, suffix: str = ""
    ) -> Measured:
        """The `values`, and the mean of each observed function over the examples of the last axis.

        The `suffix` tells the names of one data set from those of another.
        """
        found = dict(values)
        for name, formula in self.observed:
            if name + suffix in found:
                raise InputError(f"The experiment measures {name} already: choose another name.")
            found[name + suffix] = compiled(formula, Y, FIELD)(labels, fields).mean(axis=-1)
        return found


class Iteration(Experiment):
    """An experiment that is measured at each step of an algorithm, from step 0 to `steps`.

    All steps on one training set travel as one trial, and so take one line of a checkpoint.
    """

    steps: int

    @abstractmethod
    def iterate(self, rng: np.random.Generator) -> Iterator[Trial]:
        """Draws a teacher and a training set from `rng`, and yields what each step measures."""

    def run(self, rng: np.random.Generator) -> Trial:
        values: dict[str, float] = {}
        for step, trial in enumerate(islice(self.iterate(rng), self.steps + 1)):
            if trial.failure:
                return Trial(values, failure=trial.failure)
            values |= {f"{step} {name}": value for name, value in trial.values.items()}
        return Trial(values)

    def by_step(self, whole: Trial) -> list[Trial]:
        """The trial of each step, from that of `run`. The steps before a failure are sound."""
        rows: list[dict[str, float]] = [{} for _ in range(self.steps + 1)]
        for key, value in whole.values.items():
            step, name = key.split(" ", 1)
            rows[int(step)][name] = value
        return [Trial(row, failure="" if row else whole.failure) for row in rows]


def mean_examples(alpha: sp.Expr, size: int, width: int | None = None) -> float:
    """alpha × size, if that many inputs of `width` numbers (by default `size`) fit in memory."""
    most = MAX_INPUT_NUMBERS // (width or size)
    if alpha * size > most:
        raise InputError(
            f"alpha = {as_text(alpha)} at size {size} is past the limit of {most} examples: "
            "lower alpha or size."
        )
    return float(alpha * size)


def draw_count(mean: float, rng: np.random.Generator) -> int:
    """One of the two whole numbers around `mean`, right on average.

    Rounding would shift alpha by up to 1/2N, erratically in N, and spoil an extrapolation.
    """
    return int(mean) + int(rng.random() < mean % 1)
