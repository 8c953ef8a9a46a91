"""What the loops of a kernel share: the block of steps that each runs, and the values passed to it.

A loop computes the nodes that bind a variable: integrals, convolutions, sums and roots.
"""

from collections.abc import Callable
from typing import Protocol

from replica.numerics.arithmetic.balls import Array
from replica.numerics.graph.nodes import Node
from replica.numerics.quadrature.driver import Rule

Values = dict[Node, Array]

# About how many nodes an inner integral takes, to foresee the work and the memory of a nest.
TYPICAL_NODES = 50


class Block(Protocol):
    """The steps of a kernel that depend on one bound variable, as a loop sees them."""

    imports: list[Node]
    nesting: int
    even: bool
    steps: list[object]

    def run(self, values: Values, rule: Rule) -> list[Array]:
        """The block's outputs, given the values of its imports and of its variable."""

    def relax(self, needed: set[Node]) -> None:
        """Tells the inner loops that only the `needed` outputs must have relative accuracy."""


NewBlock = Callable[[list[Node], int | None], Block]
"""Makes the block that computes some nodes in the loop over a variable, or outside all loops."""


def shape_of(value: Array) -> tuple[int, ...]:
    """The shape of a value in any arithmetic, which is () for a single number."""
    return tuple(getattr(value, "shape", ()))
