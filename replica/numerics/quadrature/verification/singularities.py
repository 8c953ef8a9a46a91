"""Locates and classifies, in Arb, the singular points that doubles cannot resolve.

A singular point is a zero of some argument in the integrand, and is found by Newton's method with
central differences. It is a pole if the integrand's mass fails to fall as the point is approached.
"""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
from flint import arb

from replica.numerics.arithmetic.arrays import Indices
from replica.numerics.arithmetic.balls import precision
from replica.numerics.quadrature.grids import Arithmetic, Array, Evaluate
from replica.numerics.quadrature.monotone import monotone_root

# Growth that goes on to within this relative distance of a point is a pole, and no narrow peak.
_NO_PEAK = 1e-40
# A mass that keeps more than this share from one distance to the next is taken not to fall.
_LEAST_DECAY = 0.9


def zeros_between(
    arguments: Evaluate, lower: Array, upper: Array, spare: float, arithmetic: Arithmetic
) -> Iterator[Array]:
    """The zero of each argument that changes sign between `lower` and `upper`.

    A member of the batch in which it does not gets the point `spare`.
    """
    lift, midpoints = arithmetic.lift, arithmetic.midpoints
    ends = np.nan_to_num(np.stack([lower, upper]), nan=spare)
    middle = lift(ends.mean(axis=0))
    nudge = lift(ends[1] - ends[0]) * arb((1, -arithmetic.bits() // 4))
    origin = np.asarray(lift(np.zeros(ends.shape[1:])))

    def function_at(index: int, crossing: Indices, members: Indices) -> Evaluate:
        """One argument and its slope, by the distance from the middle, at some crossing members."""

        def evaluate(x: Array) -> list[Array]:
            shift = origin.copy()
            shift.flat[crossing[members]] = x
            rows = [np.asarray(midpoints(middle + shift + side * nudge)) for side in (0, 1, -1)]
            here, ahead, behind = arguments(np.stack(rows))[index]
            slope = midpoints((ahead - behind) / (2 * nudge))
            return [np.ravel(part)[crossing[members]] for part in (here, slope)]

        return evaluate

    for index, values in enumerate(arguments(lift(ends))):
        crosses = np.asarray(values[0] * values[1] < 0, dtype=bool) & np.ones(origin.shape, bool)
        if len(crossing := np.flatnonzero(crosses)):
            shift, function = origin.copy(), partial(function_at, index, crossing)
            shift.flat[crossing] = monotone_root(function, origin.flat[crossing], arithmetic, False)
            yield np.where(crosses, middle + shift, lift(spare))[()]


def slopes(arguments: Evaluate, arithmetic: Arithmetic) -> Evaluate:
    """The central differences of `arguments`, which change sign where one only touches zero."""
    step = arb((1, -arithmetic.bits() // 3))

    def differences(points: Array) -> list[Array]:
        with precision(4 * arithmetic.bits()):
            sides = zip(arguments(points + step), arguments(points - step), strict=True)
            return [arithmetic.midpoints(ahead - behind) for ahead, behind in sides]

    return differences


def has_pole(
    integrands: Evaluate, point: Array, sides: Sequence[int], arithmetic: Arithmetic
) -> bool | None:
    """Whether an integrand's mass in each octave of the distance to `point` fails to fall.

    Differences are taken, so that a regular background hides no weak pole. It is None if only more
    precision can tell a pole from a narrow peak.
    """
    scale = abs(arithmetic.midpoints(point)) + 1
    for side in sides:
        # Rounding hides a zero of order n within the n-th root of itself, so step back until clear.
        for share in (8, 16, 32):
            distances = [arb((1, -arithmetic.bits() * k // share)) for k in (3, 4, 5)]
            rows = [np.asarray(arithmetic.midpoints(point + side * scale * d)) for d in distances]
            # So that 1 + d² keeps its d.
            with precision(4 * arithmetic.bits()):
                beside = [v for v in integrands(np.stack(rows)) if np.ndim(v) == rows[0].ndim + 1]
            for far, middle, near in beside:
                inner, outer = abs(near - middle) * distances[2], abs(middle - far) * distances[1]
                if np.any(inner > outer * _LEAST_DECAY):
                    return True if share == 8 or distances[2] < _NO_PEAK else None
            if all(value.is_finite() for values in beside for value in np.ravel(values)):
                break
    return False
