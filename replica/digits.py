"""Runs a computation at the digits asked for, and falls back on fewer where those are refused."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import TypeVar

from replica.errors import OutOfReachError, PrecisionError, ReplicaError, estimated
from replica.inputs import checked_digits
from replica.runtime.isolation import in_turn
from replica.runtime.progress import working

Result = TypeVar("Result")

_FALLBACKS = (12, 3, 1)
"""What an estimate is tried with, beside a model's usual digits. Doubles give the first."""


def with_digits(
    label: str, digits: int | None, usual: Sequence[int], compute: Callable[[int], Result]
) -> Result:
    """With the digits asked for. If none were, with the first of the `usual` that is in reach.

    A `PrecisionError` leaves with the means to compute its `estimate`.
    """
    *hopeful, last = usual if digits is None else [checked_digits(digits)]
    with working(label):
        for tried in hopeful:
            with suppress(PrecisionError):
                return compute(tried)
        try:
            return compute(last)
        except PrecisionError as error:
            fewer = {n for n in (error.reachable, *usual, *_FALLBACKS) if 0 < n < last}
            estimated(error, partial(_best_in_reach, label, sorted(fewer)[::-1], compute))
            if isinstance(error, OutOfReachError) and last > usual[-1]:
                # Fewer digits are offered as the remedy only once they are seen to be one.
                with suppress(ReplicaError):
                    compute(usual[-1])
                    remedy = f"ask for fewer digits, such as {usual[-1]}"
                    error.otherwise = f"{remedy}, or {error.otherwise}"
            raise


@in_turn
def _best_in_reach(
    label: str, choices: Sequence[int], compute: Callable[[int], Result]
) -> Result | None:
    with working(label):
        for digits in choices:
            with suppress(ReplicaError):
                return compute(digits)
    return None
