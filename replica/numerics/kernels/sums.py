"""The loop of a kernel that averages over the rows of a table.

The nodes and weights come from `quadrature.rows`. The rows are taken in pieces, whose sums are
added pairwise, which keeps the rounding error small (Higham 2002).

A smooth function is first averaged by a *condensed* rule, whose few points stand for all the rows.
The second, staggered pass takes every row, and so measures that rule's error. A *companion* is a
second column of the table, which the condensed rule cannot carry. The same loop sums over all whole
numbers, as for the values of a count.
"""

import math

import numpy as np

from replica.numerics.arithmetic.floats import Floats, Scaled
from replica.numerics.graph.nodes import Graph, Node, dependants
from replica.numerics.kernels.loops import TYPICAL_NODES, NewBlock, Values, shape_of
from replica.numerics.quadrature.driver import Rule
from replica.numerics.quadrature.failures import DivergentIntegralError
from replica.numerics.quadrature.grids import Array
from replica.numerics.quadrature.rows import condensed, entries, every_row
from replica.symbolic.data import WHOLE_NUMBERS

# More terms are added in pieces, which keeps rounding small and arrays in the cache.
_MOST_ADDED = 8192
# For fewer digits than this, the condensed rule serves even for a function with a kink.
_ROUGH_DIGITS = 5
# A sum without an end begins with a block of so many terms, and is given up after so many.
_FIRST_TERMS, _MOST_TERMS = 12, 20_000
# Its last terms must lie this many digits further below its largest than the rule asks.
_SPARE_DIGITS = 2


class Sums:
    """The loop for all averages over one column of values, whatever their weights."""

    even = True

    def __init__(self, graph: Graph, members: list[Node], block: NewBlock) -> None:
        self.members, self._rows = members, members[0].data.rows
        self._variable = graph.variable(depth := members[0].data.variable)
        bodies = [member.args[0] for member in members]
        self._block = block(bodies, depth)
        self.imports, self.nesting = self._block.imports, self._block.nesting
        self._weights = tuple(dict.fromkeys(member.data.rows.weights for member in members))
        inside = list(dependants(bodies, depth))
        self._companion = next((node for node in inside if node.op == "companion"), None)
        switches = (node.args[0].free for node in inside if node.op == "select")
        # Bounds on rounding have switches too, but need no digits.
        is_kinked = any(max(free, default=-1) == depth for free in switches)
        self._is_smooth = not (is_kinked and any(member.data.controlled for member in members))

    def relax(self, strict: set[Node]) -> None:
        """Does nothing, since a sum has no grid whose accuracy could be relaxed."""

    def run(self, values: Values, rule: Rule) -> None:
        """Adds the averages to `values`, which must hold the imports."""
        arithmetic, rows = rule.arithmetic, self._rows
        outer = {node: values[node] for node in self.imports}
        shape = np.broadcast_shapes(*map(shape_of, outer.values()))
        if rows == WHOLE_NUMBERS:
            values.update(zip(self.members, self._endless(outer, shape, rule), strict=True))
            return
        is_rough = self._is_smooth or rule.digits < _ROUGH_DIGITS
        if arithmetic is Floats and is_rough and not (rule.staggered or self._companion):
            x, weights = condensed(rows.values, self._weights)
        else:
            x, weights = every_row(rows.values, self._weights, arithmetic, rule.staggered)
        columns = {self._variable: x}
        if self._companion is not None:
            columns[self._companion] = entries(rows.companions, arithmetic)
        # The values that one row takes, with inner integrals. A piece must fit in a chunk of
        # memory.
        batch = math.prod(shape) * TYPICAL_NODES**self.nesting
        rule.expect(len(x) * batch * len(self._block.steps))
        size, totals = max(1, min(_MOST_ADDED, arithmetic.chunk // 2 // batch)), []
        for start in range(0, len(x), size):
            part, axes = slice(start, start + size), (-1,) + (1,) * len(shape)
            given = {node: column[part].reshape(axes) for node, column in columns.items()}
            rule.charge(len(x[part]) * math.prod(shape) * len(self._block.steps))
            found = self._block.run(outer | given, rule)
            shares = (weights[self._weights.index(m.data.rows.weights)] for m in self.members)
            pairs = zip(found, shares, strict=True)
            totals.append([_weighted(f, w[part], axes, rule) for f, w in pairs])
        values.update(zip(self.members, map(_added, zip(*totals, strict=True)), strict=True))

    def _endless(self, outer: Values, shape: tuple[int, ...], rule: Rule) -> list[Array]:
        """The sums over all whole numbers, in blocks, until the last block adds nothing.

        The staggered pass takes longer blocks, so that it measures what the first left out.
        """
        arithmetic, axes = rule.arithmetic, (-1,) + (1,) * len(shape)
        pieces, start, size = list[list[Array]](), 0, _FIRST_TERMS * (1 + rule.staggered)
        largest = np.full((len(self.members), *shape), -np.inf)
        while start < _MOST_TERMS:
            k = arithmetic.lift(np.arange(start, start + size, dtype=float))
            rule.charge(size * math.prod(shape) * len(self._block.steps))
            found = self._block.run(outer | {self._variable: k.reshape(axes)}, rule)
            ones = arithmetic.lift(np.ones(size))
            pieces.append([_weighted(terms, ones, axes, rule) for terms in found])
            logs = np.array(
                [np.broadcast_to(arithmetic.log_size(f), (size, *shape)) for f in found]
            )
            largest = np.fmax(largest, logs.max(axis=1))
            floor = largest - (max(rule.digits, rule.tail_digits) + _SPARE_DIGITS) * math.log(10)
            # Done once the later half of a block is negligible. The first block never decides,
            # since the terms may not have begun to rise.
            if start and not (logs[:, size // 2 :].max(axis=1) > floor).any():
                return list(map(_added, zip(*pieces, strict=True)))
            start, size = start + size, max(size, start // 2)
        raise DivergentIntegralError(
            f"A sum over the values of a count does not settle in {_MOST_TERMS} terms"
        )


def _weighted(terms: Array, weights: Array, axes: tuple[int, ...], rule: Rule) -> Array:
    """The weighted sum of `terms` over their first axis."""
    # A plain matrix of doubles needs no scaling, and one product does it.
    if type(terms) is np.ndarray and terms.ndim == len(axes) == 2 and terms.dtype == float:
        return weights @ np.broadcast_to(terms, (len(weights), terms.shape[1]))
    terms, scale = rule.arithmetic.normalised(terms * weights.reshape(axes))
    return terms.sum(axis=0) if scale is None else scale * terms.sum(axis=0)


def _added(parts: tuple[Array | Scaled, ...]) -> Array:
    """The sum of the parts, by pairwise summation."""
    half = len(parts) // 2
    return _added(parts[:half]) + _added(parts[half:]) if half else parts[0]
