"""Where Newton's method sets out from, in a system's coordinates."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import sympy as sp

from replica.errors import InputError
from replica.numerics.newton import Evaluator
from replica.numerics.problem import Known
from replica.numerics.system import System

Array = Any

# Fine where order parameters are of order one, coarse where they are powers of the controls.
_SCAN = np.sinh(np.linspace(-3.3, 3.3, 45) + 0.013) * 1.8


def guessed(system: System, known: Known, rule: Mapping[sp.Symbol, sp.Expr] | None = None) -> Array:
    """The statement's own starting points, with `rule` applied, where they lie in the domain."""
    starts = []
    for guess in system.statement.guesses:
        values = {p.name: sp.S(value).xreplace(rule or {}) for p, value in guess.items()}
        try:
            starts.append(system.coordinates(values, known))
        except InputError:
            continue
    return np.array(starts).reshape(len(starts), len(system.names))


def scanned(system: System, evaluate: Evaluator) -> tuple[Array, Array]:
    """Starts in each sign change, beside each dip that may hide two roots, and at both ends;
    and those in the sign changes alone. It is for one unknown."""
    grid = _SCAN[5:-4:3] if system.saddle.costly else _SCAN
    values = evaluate(system.balanced.residual, system.names, grid[:, None])[:, 0]
    left, right = values[:-1], values[1:]
    with np.errstate(all="ignore"):
        changes = np.flatnonzero(left * right < 0)
        between = grid[changes] + np.diff(grid)[changes] * (left / (left - right))[changes]
    size = np.abs(values)
    dips = 1 + np.flatnonzero((size[1:-1] < size[:-2]) & (size[1:-1] < size[2:]))
    beside = np.concatenate([(grid[dips] + grid[dips + side]) / 2 for side in (-1, 1)])
    ends = [grid[k] for k, inner in ((0, 1), (-1, -2)) if size[k] < 0.999 * size[inner]]
    between = between[np.isfinite(between)]
    return np.concatenate([between, beside, ends])[:, None], between[:, None]


def scattered(count: int, number: int) -> Array:
    """Points along the diagonal, on which overlaps grow together, and evenly spread around it."""
    diagonal = np.array([2.0, 5.0, 9.0, -3.0])[:, None] * np.ones(count)
    # Multiples of square roots of primes fill a cube evenly, and are the same in every run.
    steps = np.sqrt([2, 3, 5, 7, 11, 13, 17, 19, 23, 29, 31, 37][:count])
    cube = np.modf(np.arange(1, number + 1)[:, None] * steps)[0]
    return np.concatenate([diagonal, 2.2 * np.sinh(3.4 * cube - 1.5)])[:number]
