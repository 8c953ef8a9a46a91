"""Caches a function of the rows of an array, so that a row is never computed twice."""

from collections.abc import Callable

import numpy as np

Rowwise = Callable[[np.ndarray], np.ndarray]
"""A function that gives one entry, or one row, for each row of its argument."""


def once_per_row(function: Rowwise) -> Rowwise:
    """The same function, which passes on only the rows that it has not seen."""
    known: dict[bytes, np.ndarray] = {}

    def cached(rows: np.ndarray) -> np.ndarray:
        keys = [row.tobytes() for row in rows]
        new = [k for k, key in enumerate(keys) if key not in known]
        if new:
            known.update(zip((keys[k] for k in new), function(rows[new]), strict=True))
        return np.array([known[key] for key in keys]) if keys else function(rows)

    return cached
