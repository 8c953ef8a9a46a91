"""The tests that every number passes: that it has its digits, and that a root is one."""

import math
from collections.abc import Callable
from typing import TypeVar

import numpy as np

from replica.numerics.quadrature.grids import Array

Size = TypeVar("Size", float, np.ndarray)

_ALLOWED = 0.4
"""The error allowed, in units of the last digit at worst; rounding the print adds half a unit."""

MARGIN = 64
"""A root is sought in a box this many times as wide as its measured error."""


def lacking(log_value: Size, log_error: Size, digits: int) -> Size:
    """How many digits a value is short of, from the decimal logarithms of its size and error."""
    return log_error - log_value + digits - math.log10(_ALLOWED)


def contracts(step_at: Callable[[Array], Array], x: Array, radius: Array) -> Array:
    """Whether Newton's map takes the faces of a box about each row of x well inside that box.

    `step_at` applies one inverse Jacobian to the residuals. For one unknown this implies a change
    of sign. A small step alone shows nothing: exp(-10²⁰·x) has one everywhere.
    """
    holds = np.ones(len(x), dtype=bool)
    for unit in np.eye(x.shape[1], dtype=int).astype(x.dtype):
        for shift in (radius * unit, -radius * unit):
            holds &= np.all(abs(step_at(x + shift) - shift) < radius / 2, axis=1).astype(bool)
    return holds
