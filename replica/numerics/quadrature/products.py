"""Quadrature in several dimensions at once: the product of rules in one, less its negligible nodes.

Nested integrals adapt each axis to each node of the others. Where the integrand is smooth, one
fixed product of trapezoid rules is many times cheaper, and `Rule.offered` lets the verifier judge
its axes. Directions in which the integrand is a low polynomial get a fully symmetric rule (Stroud
1971).
"""

from collections.abc import Sequence
from itertools import combinations, product
from typing import NamedTuple

import numpy as np
from flint import arb

from replica.errors import OutOfReachError
from replica.numerics.arithmetic.balls import Balls
from replica.numerics.arithmetic.floats import Floats

# The highest degree of polynomials for which `symmetric` has a rule.
HIGHEST_EXACT_DEGREE = 5


class ProductRule(NamedTuple):
    """The nodes and weights of a rule in any number of dimensions."""

    nodes: np.ndarray
    """nodes[variable, point]."""
    weights: np.ndarray


def symmetric(size: int, degree: int) -> ProductRule:
    """A rule for `size` standard Gaussians that is exact for polynomials of this degree."""
    unit = np.eye(size, dtype=int)
    axes = [*unit, *-unit]
    if degree <= 1 or not size:
        return ProductRule(Balls.lift(np.zeros((size, 1))), np.array([arb(1)], dtype=object))
    if degree <= 3:
        points, weights, square = axes, [arb(1) / (2 * size)] * (2 * size), size
    else:
        signs = list(product((1, -1), repeat=2))
        corners = [s * e + t * f for e, f in combinations(unit, 2) for s, t in signs]
        points, square = [0 * unit[0], *axes, *corners], 3
        weights = [1 + arb(size**2 - 7 * size) / 18, *[arb(4 - size) / 18] * len(axes)]
        weights += [arb(1) / 36] * len(corners)
    return ProductRule(
        Balls.lift(np.array(points).T) * arb(square).sqrt(), np.array(weights, dtype=object)
    )


def tensor(
    axes: Sequence[ProductRule], depth: float, most: float, exact: ProductRule
) -> ProductRule:
    """The product of `axes`, down to weights of exp(-depth), times the whole of `exact`."""
    logs, chosen = np.zeros(1), np.zeros((0, 1), dtype=int)
    for axis in axes:
        if len(logs) * len(axis.weights) * len(exact.weights) > 4 * most:
            raise TooManyNodesError(len(axes))
        with np.errstate(divide="ignore"):
            table = logs[:, None] + (Floats if axis.weights.dtype == float else Balls).log_size(
                axis.weights
            )
        old, new = np.nonzero(table > -depth)
        logs, chosen = table[old, new], np.vstack([chosen[:, old], new])
    if len(logs) * len(exact.weights) > most:
        raise TooManyNodesError(len(axes))
    old, new = np.indices((len(logs), len(exact.weights))).reshape(2, -1)
    parts = list(zip([*axes, exact], [*chosen[:, old], new], strict=True))
    nodes = np.concatenate([axis.nodes[:, places] for axis, places in parts])
    return ProductRule(nodes, np.prod([axis.weights[places] for axis, places in parts], axis=0))


class TooManyNodesError(OutOfReachError):
    """A product axis would pass the limit on work."""

    def __init__(self, dimensions: object) -> None:
        super().__init__(
            f"The average over {dimensions} dimensions does not settle within the limit on work",
            "estimate it from drawn examples with fit",
        )
