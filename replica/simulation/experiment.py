"""What a model hands to the runner: an experiment on one training set."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np
import sympy as sp
from numpy.typing import NDArray

from replica.errors import InputError, UnsupportedError
from replica.inputs import as_text

Array = NDArray[np.float64]

MAX_INPUT_NUMBERS = 20_000_000


@dataclass(frozen=True)
class Setup:
    """How a call wants its experiment run. None leaves the choice to the model."""

    size: int | None = None
    method: str | None = None
    sweeps: int | None = None
    start: str | None = None

    def checked_size(self, lowest: int, highest: int, default: int = 100) -> int:
        size = default if self.size is None else self.size
        if not lowest <= size <= highest:
            raise InputError(f"size must be from {lowest} to the limit of {highest}, not {size}.")
        return size

    def chosen_method(self, choices: Sequence[str]) -> str:
        """The method asked for, or the first of those that suit the problem."""
        if self.method is not None and self.method not in choices:
            raise InputError(
                f"This problem has no method {self.method!r}: choose from {', '.join(choices)}."
            )
        return self.method or choices[0]

    def refuse(self, *options: str) -> None:
        """Insists that options which the experiment would ignore were not given."""
        for option in options:
            if getattr(self, option) is not None:
                raise UnsupportedError(f"This experiment has no {option} to set: leave it out.")


@dataclass(frozen=True)
class Trial:
    """What one training set gave. A value that is not defined for this set is left out."""

    values: Mapping[str, float] = field(default_factory=dict)
    mixing: float | None = None
    """The R̂ of its chains, from `mixing.scale_reduction`; None where there is no chain."""
    drifts: Mapping[str, float] = field(default_factory=dict)
    """For some values, the second half of the chains less the first."""
    failure: str = ""
    """Why it cannot be averaged, to complete "In 3 of 100 training sets, ...", with a remedy."""
    remark: str = ""
    """Likewise, something to be said of a set that is averaged."""


class Experiment(ABC):
    """One problem at one size, with numbers for its controls.

    Make it a frozen dataclass. It is pickled to reach the workers, and its repr is its identity
    in a checkpoint, so it holds no compiled function.
    """

    size: int | None
    method: str
    """A word or two for the reader of the result."""
    revision: ClassVar[int] = 0
    """Raise it when `run` comes to measure something else, so that saved sets are run again."""

    def superseded(self) -> Sequence["Experiment"]:
        """What the same call meant in release 0.1.0, whose checkpoints do not record the calls."""
        return ()

    @abstractmethod
    def run(self, rng: np.random.Generator) -> Trial:
        """Draws a teacher and a training set from `rng`, learns, and measures."""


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
