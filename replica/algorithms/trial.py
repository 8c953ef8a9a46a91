"""How an algorithm is asked to run on one training set, and what it reports."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from replica.errors import InputError, UnsupportedError

Array = NDArray[np.float64]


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
