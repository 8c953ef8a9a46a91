"""Richardson extrapolation of a sequence whose error is a power series in a known step.

It serves the limit of a root at an edge of its domain, and that of ever more steps of broken
symmetry. The weights are those of a divided difference, as in the W-algorithm (Sidi 2003).
"""

import math
from collections.abc import Sequence
from typing import TypeVar

from flint import arb

Number = TypeVar("Number", float, arb)


def richardson_weights(steps: Sequence[Number], leading_power: int = 1) -> list[Number]:
    """The weights with which values at these steps sum to the value at a step of zero.

    They add up to 1, and cancel as many powers of the step as they can, from `leading_power` on.
    """
    shares = [
        1 / (h**leading_power * math.prod(h - other for j, other in enumerate(steps) if j != k))
        for k, h in enumerate(steps)
    ]
    return [share / sum(shares) for share in shares]
