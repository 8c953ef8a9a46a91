"""Locates and classifies, in Arb, the singular points that doubles cannot resolve.

A singular point is a zero of some argument in the integrand, and is found by Newton's method with
central differences. It is a pole if the integrand's mass fails to fall as the point is approached.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cache, partial

import numpy as np
from flint import arb

from replica.numerics.arithmetic.arrays import Indices
from replica.numerics.arithmetic.balls import precision
from replica.numerics.graph.nodes import Node
from replica.numerics.quadrature.grids import Arithmetic, Array, Evaluate
from replica.numerics.quadrature.monotone import monotone_root

# Growth that goes on to within this relative distance of a point is a pole, and no narrow peak.
_NO_PEAK = 1e-40
# A mass that keeps more than this share from one distance to the next is taken not to fall.
_LEAST_DECAY = 0.9
# A product that would give more terms than this is not multiplied out.
_MOST_SUMMANDS = 32

Terms = Callable[[Array], list[list[Array]]]
"""For each integrand, the values at some points of terms that add up to it."""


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


def summands(
    totals: Iterable[Node], variable: int, values: Mapping[Node, Array]
) -> list[list[Array]]:
    """The values of each total's terms, once multiplied out, from the `values` of all its nodes."""

    @cache
    def terms(node: Node) -> list[Array]:
        if variable not in node.free or node.op not in ("add", "sub", "neg", "mul", "div"):
            return [values[node]]
        first, last = terms(node.args[0]), terms(node.args[-1])
        if node.op == "div":
            return [term / values[node.args[1]] for term in first]
        if node.op == "mul":
            is_short = len(first) * len(last) <= _MOST_SUMMANDS
            return [a * b for a in first for b in last] if is_short else [values[node]]
        return (first if node.op != "neg" else []) + [t if node.op == "add" else -t for t in last]

    return list(map(terms, totals))


def has_pole(
    terms: Terms, point: Array, sides: Sequence[int], arithmetic: Arithmetic
) -> bool | None:
    """Whether an integrand's mass in each octave of the distance to `point` fails to fall.

    Differences are taken, and terms whose own mass falls are left out, so that a regular background
    hides no weak pole. It is None if only more precision can tell a pole from a narrow peak.
    """
    scale = abs(arithmetic.midpoints(point)) + 1
    for side in sides:
        # Rounding hides a zero of order n within the n-th root of itself, so step back until clear.
        for share in (8, 16, 32):
            distances = [arb((1, -arithmetic.bits() * k // share)) for k in (3, 4, 5)]
            rows = [np.asarray(arithmetic.midpoints(point + side * scale * d)) for d in distances]
            # So that 1 + d² keeps its d.
            with precision(4 * arithmetic.bits()):
                varying = (
                    [v for v in own if np.ndim(v) > rows[0].ndim] for own in terms(np.stack(rows))
                )
                suspects = (
                    [v for v in own if not np.all(_fall(v, distances) >= 0)] for own in varying
                )
                beside = [sum(own) for own in suspects if own]
                if any(np.any(_fall(values, distances) < 0) for values in beside):
                    return True if share == 8 or distances[2] < _NO_PEAK else None
            if all(value.is_finite() for values in beside for value in np.ravel(values)):
                break
    return False


def _fall(values: Array, distances: Sequence[arb]) -> Array:
    """Positive where the mass falls, from values at three distances of which the last is least."""
    far, middle, near = values
    return abs(middle - far) * distances[1] * _LEAST_DECAY - abs(near - middle) * distances[2]
