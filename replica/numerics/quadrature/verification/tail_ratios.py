"""Interval extensions for quotients of Gaussian tails, whose logarithms are too large to subtract.

At x = 10⁹ the logarithms of φ(x) and H(x) agree in every digit of a double, so their quotient
cannot be bounded factor by factor. Two patterns are therefore recognised. In a product, φ(x)/H(x)
is bounded as one function, the inverse of Mills' ratio. Where the divisor is a sum of tails, such
as the *window* H(x) - H(y), all tails are first divided by a common factor, which cancels exactly.
"""

from collections import ChainMap, Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from fractions import Fraction
from functools import partial, reduce
from typing import NamedTuple

import numpy as np

from replica.numerics.arithmetic import log_intervals
from replica.numerics.arithmetic.arrays import Flags, Indices
from replica.numerics.arithmetic.log_intervals import LogInterval
from replica.numerics.graph.calculus import Polynomials
from replica.numerics.graph.nodes import Node
from replica.numerics.graph.patterns import denominators, factors, is_tail, tail_edges, unsigned

# Nearer than this to an edge of a window, the logarithms of its tails subtract well enough.
_FAR_FROM_EDGE = np.log(4.0)
# Further than this, their rounding could make an ordinary interval seem tighter than it is.
_OUT_OF_REACH = np.log(1e5)


Extension = Callable[[Node, Mapping[Node, LogInterval]], LogInterval]
"""Gives the interval of a node, from those of its arguments."""


class MillsProduct(NamedTuple):
    """A product, regrouped into powers of φ(x)/H(x) for each x in `pairs`, and `others`."""

    sign: int
    pairs: dict[Node, int]
    others: dict[Node, int]

    def interval(self, known: Mapping[Node, LogInterval]) -> LogInterval:
        """The interval of the product, from the `known` intervals of its parts."""
        parts = [
            (log_intervals.inverse_mills_ratio(known[x]), count) for x, count in self.pairs.items()
        ]
        parts += [(known[node], count) for node, count in self.others.items() if count]
        raised = (
            x if count == 1 else log_intervals.power(x, Fraction(count)) for x, count in parts
        )
        product = reduce(log_intervals.multiply, raised)
        return product if self.sign > 0 else log_intervals.negative(product)


def ratio_of_tails(product: Node, variable: int) -> MillsProduct | None:
    """The product regrouped, or None if no φ(x) in it stands across the line from an H(±x)."""
    if product.op not in ("mul", "div"):
        return None
    sign, powers, pairs, stack = 1, Counter[Node](), {}, [(product, 1)]
    while stack:
        node, count = stack.pop()
        op = node.op if variable in node.free else "constant"
        if op in ("mul", "div"):
            stack += [(node.args[0], count), (node.args[1], count if op == "mul" else -count)]
        elif op == "neg" or (op == "power" and node.data.denominator == 1):
            sign *= -1 if op == "neg" and count % 2 else 1
            stack.append((node.args[0], count * int(node.data or 1)))
        else:
            powers[node] += count
    densities = {n.args[0]: n for n in powers if n.data == "phi" and variable in n.free}
    for tail in [node for node in powers if node.data == "H"]:
        (x,) = tail.args
        density = densities.get(x.args[0] if x.op == "neg" else x)
        if density is not None and powers[density] * powers[tail] < 0:
            pairs[x] = min(powers[density], -powers[tail], key=abs)
            powers[density] -= pairs[x]
            powers[tail] += pairs[x]
    return MillsProduct(sign, pairs, powers) if pairs else None


class Window:
    """A divisor that is a sum of tails, such as H(x) - H(y), and the quotients in which it stands.

    Every tail at its `edges`, the arguments x and y, is taken in units of the density at the
    nearest edge. The `ratios` are the nodes among `steps` in which those units cancel.
    """

    def __init__(self, edges: frozenset[Node], steps: Sequence[Node]) -> None:
        self._edges = sorted(edges, key=lambda node: node.order)
        self._powers: dict[Node, Fraction | None] = {}
        """How many of those units each node holds; None for a sum of unlike terms."""
        self.ratios: set[Node] = set()
        for node in steps:
            held = [self._powers.get(arg, Fraction(0)) for arg in node.args]
            if is_tail(node) and unsigned(node.args[0]) in edges:
                self._powers[node] = Fraction(1)
            elif any(power != 0 for power in held):
                self._powers[node] = _power_of(node, held)
                self.ratios.update([node] if self._powers[node] == 0 else [])

    def over(
        self, known: dict[Node, LogInterval], usual: Extension
    ) -> Callable[[Node], LogInterval]:
        """A function that gives the interval of each of the `ratios` on one set of cells.

        `usual` is the ordinary extension. Each unit is used only on the cells that it suits.
        """
        units: dict[int, list[_Unit]] = {}

        def interval(ratio: Node) -> LogInterval:
            found = usual(ratio, known)
            # An edge may be computed after the first of the ratios.
            edges = [edge for edge in self._edges if edge in known]
            if len(edges) not in units:
                units[len(edges)] = list(self._units(edges, known, usual))
            for unit in units[len(edges)]:
                old = log_intervals.on_cells(found, unit.cells)
                # No unit improves on a value that is already seen to be smooth.
                if unit.is_better.any() or (np.fmin(old.rough, old.rough_log) > -np.inf).any():
                    other = unit.interval(ratio)
                    other = log_intervals.either(unit.is_better, other, _tighter(other, old))
                    found = log_intervals.replaced(found, unit.cells, other)
            return found

        return interval

    def _units(
        self, edges: Sequence[Node], known: Mapping[Node, LogInterval], usual: Extension
    ) -> Iterator["_Unit"]:
        """The units for the cells that are far from all edges, and for those across each."""
        sizes = {edge: log_intervals.size(known[edge]) for edge in edges}
        far = np.min([size.bottom for size in sizes.values()], axis=0) > _FAR_FROM_EDGE
        unit = partial(_Unit, known=known, powers=self._powers, usual=usual)
        if len(cells := np.flatnonzero(far)):
            nearest = reduce(
                lambda a, b: log_intervals.either(a.top <= b.top, a, b), sizes.values()
            )
            nearest = log_intervals.on_cells(nearest, cells)
            yield unit(cells, partial(_beyond, nearest), nearest.top > _OUT_OF_REACH)
        for edge, size in sizes.items():
            across = (size.bottom <= _FAR_FROM_EDGE) & (size.top > 2 * _FAR_FROM_EDGE)
            for is_mirrored in (False, True) if len(cells := np.flatnonzero(across)) else ():
                yield unit(
                    cells, partial(_across, edge, is_mirrored), np.zeros(len(cells), dtype=bool)
                )


class _Unit(dict[Node, LogInterval]):
    """The ordinary intervals on some cells, and a way to those of ratios in a common unit.

    `tail` gives the interval of a Gaussian tail in that unit. Where the unit `is_better`, its
    intervals replace the ordinary ones, and otherwise only where they are tighter.
    """

    def __init__(
        self,
        cells: Indices,
        tail: Callable[[Mapping[Node, LogInterval], Node], LogInterval],
        is_better: Flags,
        known: Mapping[Node, LogInterval],
        powers: Mapping[Node, Fraction | None],
        usual: Extension,
    ) -> None:
        self.cells, self.is_better = cells, is_better
        self._tail, self._known, self._powers, self._usual = tail, known, powers, usual
        self._scaled: dict[Node, LogInterval] = {}

    def __missing__(self, node: Node) -> LogInterval:
        return self.setdefault(node, log_intervals.on_cells(self._known[node], self.cells))

    def interval(self, node: Node) -> LogInterval:
        """The interval of a node, with each tail under it divided by the unit."""
        for arg in node.args:
            if self._powers.get(arg) and arg not in self._scaled:
                self._scaled[arg] = self._tail(self, arg) if is_tail(arg) else self.interval(arg)
        return self._usual(node, ChainMap(self._scaled, self))


def windows(steps: Sequence[Node], polynomials: Polynomials) -> list[Window]:
    """A `Window` for each divisor among `steps` that sums tails of several linear arguments."""
    variable = polynomials.variable
    below = denominators(steps)
    sums = (frozenset(tail_edges(f, variable)) for node in below for f in factors(node, variable))
    return [
        Window(edges, steps)
        for edges in dict.fromkeys(sums)
        if len(edges) > 1 and all(polynomials.degree(edge) == 1 for edge in edges)
    ]


def _power_of(node: Node, held: list[Fraction | None]) -> Fraction | None:
    """The power of the common unit in `node`, from those `held` by its arguments, if it has one."""
    powers = [power for power in held if power is not None]
    if len(powers) < len(held):
        return None
    if node.op in ("mul", "div"):
        return powers[0] + (powers[1] if node.op == "mul" else -powers[1])
    if node.op == "power":
        return powers[0] * Fraction(node.data)
    if node.op == "select" and not powers[0]:
        powers = powers[1:]
    is_linear = node.op in ("add", "sub", "neg", "hold", "select")
    return powers[0] if is_linear and len(set(powers)) == 1 else None


def _beyond(nearest: LogInterval, known: Mapping[Node, LogInterval], tail: Node) -> LogInterval:
    """The interval of a tail in units of φ(`nearest`), where its argument keeps its sign."""
    x = known[tail.args[0]]
    gap, total = (
        log_intervals.add(log_intervals.size(x), y, True)
        for y in (log_intervals.negative(nearest), nearest)
    )
    density = log_intervals.FUNCTIONS["exp"](
        log_intervals.scaled(log_intervals.multiply(gap, total), log_intervals.MINUS_HALF)
    )
    if tail.data == "phi":
        return density
    whole = _over(known[tail], log_intervals.FUNCTIONS["phi"](nearest))
    return log_intervals.either(
        x.sign[0] > 0, _over(density, log_intervals.inverse_mills_ratio(x)), whole
    )


def _across(
    edge: Node, is_mirrored: bool, known: Mapping[Node, LogInterval], tail: Node
) -> LogInterval:
    """The interval of a tail in units of H(±`edge`), on cells from that edge to far beyond it."""
    x, (argument,) = log_intervals.negative(known[edge]) if is_mirrored else known[edge], tail.args
    if unsigned(argument) is edge and tail.data == "phi":
        return log_intervals.inverse_mills_ratio(x)
    if unsigned(argument) is edge and is_mirrored == (argument is not edge):
        return log_intervals.constant(*log_intervals.signed(np.ones_like(x.top)))
    return _over(known[tail], log_intervals.FUNCTIONS["H"](x))


def _over(above: LogInterval, below: LogInterval) -> LogInterval:
    """The quotient of two intervals."""
    return log_intervals.multiply(above, log_intervals.power(below, Fraction(-1)))


def _tighter(a: LogInterval, b: LogInterval) -> LogInterval:
    """Of two intervals of one value, that with the lower bound, and the lesser roughness."""
    found = log_intervals.either(a.top < b.top, a, b)
    found.rough, found.rough_log = np.fmin(a.rough, b.rough), np.fmin(a.rough_log, b.rough_log)
    return found
