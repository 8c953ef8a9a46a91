"""The loop of a kernel that solves for a minimizer, at every point of the enclosing grids.

`quadrature.monotone` does the solving, on the points as one flat array. In Arb it sets out from the
roots in doubles, which saves most of the iterations.
"""

import math

import numpy as np

from replica.numerics.arithmetic.arrays import Indices
from replica.numerics.arithmetic.floats import Floats, flattened
from replica.numerics.graph.nodes import Graph, Node
from replica.numerics.kernels.loops import NewBlock, Values, shape_of
from replica.numerics.quadrature.driver import Rule
from replica.numerics.quadrature.grids import Array, Evaluate
from replica.numerics.quadrature.monotone import monotone_root


class Roots:
    """The loop for the zero of one increasing function."""

    def __init__(self, graph: Graph, members: list[Node], block: NewBlock) -> None:
        self.members = members
        self._variable = graph.variable(members[0].data.variable)
        self._block = block(list(members[0].args), self._variable.data)
        self.imports, self.nesting = self._block.imports, self._block.nesting
        self.even = self._block.even

    def relax(self, strict: set[Node]) -> None:
        """Does nothing, since a root is always solved to the full precision."""

    def run(self, values: Values, rule: Rule) -> None:
        """Adds the root to `values`, which must hold the imports."""
        arithmetic, outer = rule.arithmetic, {node: values[node] for node in self.imports}
        shape = np.broadcast_shapes(*map(shape_of, outer.values()))
        flat = {node: flattened(value, shape) for node, value in outer.items()}
        start = np.zeros(math.prod(shape))
        if arithmetic is not Floats and not self.nesting:
            doubles = {node: arithmetic.floats(value)[()] for node, value in flat.items()}
            rough = self._solved(doubles, start, Rule(Floats, rule.digits))
            start = np.where(np.isfinite(rough), rough, 0)
        roots = self._solved(flat, arithmetic.lift(start), rule)
        values[self.members[0]] = roots.reshape(shape)[()]

    def _solved(self, flat: Values, start: Array, rule: Rule) -> Array:
        """The roots, given the imports as single numbers or as flat arrays."""

        def function_at(members: Indices) -> Evaluate:
            given = {node: v[members] if shape_of(v) else v for node, v in flat.items()}

            def evaluate(x: Array) -> list[Array]:
                rule.charge(len(x) * len(self._block.steps))
                return self._block.run({**given, self._variable: x}, rule)

            return evaluate

        return monotone_root(function_at, start, rule.arithmetic)
