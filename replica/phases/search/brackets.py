"""The roots of one equation without averages, from the signs of its factors on a grid.

The grid closes in on every change of sign and every dip. It does so for the arguments of the
equation's functions too, since a narrow feature lies where one of those vanishes. A sign counts
only if it exceeds the bound on its rounding, in doubles or else in Arb.

A *dip* is a local minimum of |f| without a change of sign, which may hide two roots or a double
one. The grid is in the unknown's coordinate. Values are kept as a sign and the logarithm of a size,
so that none underflows.
"""

from collections.abc import Iterator

import numpy as np

from replica.numerics.arithmetic.arrays import Reals
from replica.numerics.arithmetic.balls import Balls, precision
from replica.numerics.arithmetic.floats import Floats, in_floats, signed_logs
from replica.numerics.graph.nodes import Node
from replica.numerics.kernels.kernel import Kernel
from replica.numerics.kernels.rounding import RoundingError
from replica.numerics.quadrature.driver import Rule
from replica.numerics.solvers.newton import DEEP, FARTHEST
from replica.numerics.solvers.problem import Known, as_ball, as_floats, derivative_along
from replica.numerics.solvers.system import System

# In a symmetric domain, the smallest coordinate of the first grid apart from zero.
_SMALLEST = 1e-30
# The relative width to which a change of sign is followed.
_BRACKET = 1e-10
# The relative width to which a dip, or a steep change of sign, is followed.
_BOTTOM = 1e-14
# A point is a dip if the logarithm of a neighbour's size exceeds its own by this.
_DIP = np.log(1.02)
# A change of sign is steep if the logarithms of the sizes at its ends differ by this.
_STEEP = 6
# The most refinements of the grid.
_MOST_ROUNDS = 30
# The precision of Arb, for the signs that doubles leave in doubt.
_BITS = 640
# A sign in doubles is believed if the value exceeds its error by this many e-folds.
_SURE_NATS = 3
# A sign in Arb is believed if the value is this many times its radius.
_SURE_RATIO = 20
# A root is told from a pole or a jump by the sizes this many widths of its bracket away.
_SURROUNDINGS = 100


# One side of the first grid: even while doubles keep their digits, and then geometric.
_SIDE = np.concatenate([np.arange(0.031, DEEP, 0.1), np.geomspace(DEEP, FARTHEST, 40)])
# Its points towards zero, in a symmetric domain.
_NEAR_ZERO = np.geomspace(_SMALLEST, 0.02, 60)
# The shares of a cell at which it is divided.
_EVENLY = np.arange(1, 24) / 24
# Further points about the secant's zero, as shares of the cell.
_AROUND = np.concatenate([side * 8.0 ** -np.arange(1, 11) for side in (-1, 1)])
CROWD = 48
"""Of more changes of sign than this, only the most central are followed."""


def bracketed(system: System, known: Known) -> Reals:
    """The roots of one equation: each change of sign, and each dip that may touch zero."""
    rows = system.statement.remembered((_Rows, system), lambda: _Rows(system))
    lower, upper = system.statement.domains[system.symbols[0]]
    # In such a domain a small coordinate is a small value, which keeps its own digits.
    least, side = (_SMALLEST, np.append(_NEAR_ZERO, _SIDE)) if lower == -upper else (1.0, _SIDE)
    grid, table = np.zeros(0), np.zeros((2, rows.count, 0))
    more = np.concatenate([-side, [0.0], side])
    with np.errstate(all="ignore"):
        for _ in range(_MOST_ROUNDS):
            grid, order = np.unique(np.append(grid, more), return_index=True)
            table = np.concatenate([table, rows.at(more, known)], axis=2)[:, :, order]
            functions = [
                _SampledFunction(grid, row[0], row[1], least) for row in table.swapaxes(0, 1)
            ]
            more = np.setdiff1d(
                np.concatenate([[], *(function.closer() for function in functions)]), grid
            )
            if not len(more):
                break
        # Only the equation's own factors give roots. The arguments served to refine the grid.
        found = np.concatenate([[], *(function.zeros() for function in functions[: rows.factors])])
    return np.unique(found)[::-1, None]


class _Rows:
    """The factors of the equation that can vanish, and then those of its functions' arguments."""

    def __init__(self, system: System) -> None:
        graph, (self._name,) = system.graph, system.names
        coordinate, along = graph.input(self._name), derivative_along(graph, self._name)

        def varying(nodes: Iterator[Node]) -> list[Node]:
            return [n for n in dict.fromkeys(nodes) if along(n) is not graph.zero]

        factors = varying(_vanishing(system.residuals[0]))
        inner = varying(f for x in _arguments(system.residuals[0]) for f in _vanishing(x))
        nodes = list(dict.fromkeys([*factors, *inner]))
        self.factors, self.count = len(factors), len(nodes)
        self._values = Kernel(graph, nodes)
        self._bounded = Kernel(graph, [*nodes, *map(RoundingError(graph, [coordinate]), nodes)])

    def at(self, points: Reals, known: Known) -> Reals:
        """Each row's sign at these points, NaN where unknown, and the logarithm of its size."""
        found = self._bounded({**as_floats(known), self._name: points}, Rule(Floats, 13))
        table = np.array([signed_logs(value * np.ones(len(points))) for value in found])
        # By value or error bound, by row, by sign or logarithm, and by point.
        table = table.reshape(2, self.count, 2, len(points))
        (sign, log), noise = table[0].swapaxes(0, 1), table[1, :, 1]
        doubtful = np.flatnonzero(~(log > noise + _SURE_NATS).all(axis=0))
        if len(doubtful):
            with precision(_BITS):
                inputs = {name: as_ball(value) for name, value in known.items()}
                inputs[self._name] = Balls.lift(points[doubtful])
                for row, value in enumerate(self._values(inputs, Rule(Balls, 13))):
                    sure = [
                        x.is_zero() or (x.is_finite() and x.rad() < abs(x) / _SURE_RATIO)
                        for x in value
                    ]
                    signs, log[row, doubtful] = signed_logs(in_floats(value, (len(doubtful),)))
                    sign[row, doubtful] = np.where(sure, signs, np.nan)
        return np.array([sign, log])


def _vanishing(node: Node) -> Iterator[Node]:
    """Yields the factors of a node that can vanish.

    A denominator cannot make it vanish, nor can a positive function such as exp.
    """
    if node.op in ("mul", "neg", "hold") or (node.op == "call" and node.data == "abs"):
        for arg in node.args:
            yield from _vanishing(arg)
    elif node.op == "div" or (node.op == "power" and node.data > 0):
        yield from _vanishing(node.args[0])
    elif node.op != "power" and not (node.op == "call" and node.nonnegative):
        yield node


def _arguments(root: Node) -> Iterator[Node]:
    """Yields the argument of every function, power and switch, down to the order parameter.

    The order parameter is a "hold" node, below which lies only the map from its coordinate.
    """
    seen, stack = set[Node](), [root]
    while stack:
        if (node := stack.pop()) not in seen and node.op != "hold":
            seen.add(node)
            stack.extend(node.args)
            if node.op in ("call", "power", "div", "select", "foreign"):
                yield node.args[1] if node.op == "div" else node.args[0]


class _SampledFunction:
    """One factor or argument, at the points of the grid where its sign is known."""

    def __init__(self, grid: Reals, sign: Reals, log: Reals, least: float) -> None:
        zero = np.pad(sign == 0, 1, constant_values=True)
        # Where it vanishes on a whole stretch, no root is isolated.
        lone = zero[1:-1] & ~zero[:-2] & ~zero[2:]
        self._exact, kept = grid[lone], lone | (np.abs(sign) == 1)
        self._x, self._sign, self._log = x, sign, log = grid[kept], sign[kept], log[kept]
        self._scale = np.maximum(np.abs(x), least)
        self._changes = self._central(np.flatnonzero(sign[:-1] * sign[1:] < 0))
        rises = np.array([log[:-2], log[2:]]) - log[1:-1]
        dips = (rises[0] >= 0) & (rises[1] > 0) & (rises.max(axis=0) > _DIP)
        dips &= np.abs(sign[:-2] + sign[1:-1] + sign[2:]) == 3  # All three have one sign.
        self._dips = self._central(1 + np.flatnonzero(dips))

    def _central(self, cells: np.ndarray) -> np.ndarray:
        """Those of these indices that lie nearest the middle of the domain: at most `CROWD`."""
        return cells[np.argsort(np.abs(self._x[cells]))[:CROWD]]

    def _secants(self, cells: np.ndarray) -> Reals:
        """The zero of the secant across each of these cells."""
        share = 1 / (1 + np.exp(self._log[cells + 1] - self._log[cells]))
        return self._x[cells] + (self._x[cells + 1] - self._x[cells]) * np.nan_to_num(share)

    def closer(self) -> Reals:
        """New points for the grid, in each change of sign and each dip that is still too wide."""
        x, scale, cells, dips = self._x, self._scale, self._changes, self._dips
        # Across a steep change the function is far from linear, so the secant is not yet to be
        # trusted.
        steep = np.abs(self._log[cells + 1] - self._log[cells]) > _STEEP
        cells = cells[x[cells + 1] - x[cells] > np.where(steep, _BOTTOM, _BRACKET) * scale[cells]]
        dips = dips[x[dips + 1] - x[dips - 1] > _BOTTOM * scale[dips]]
        lower, upper = np.append(x[cells], x[dips - 1]), np.append(x[cells + 1], x[dips + 1])
        even = lower[:, None] + (upper - lower)[:, None] * _EVENLY
        # Even points always shrink a bracket. Those about the secant's zero usually do so far
        # faster.
        offsets = (x[cells + 1] - x[cells])[:, None] * _AROUND
        apart = np.abs(offsets) > _BRACKET / 20 * scale[cells, None]
        return np.append(even, (self._secants(cells)[:, None] + offsets)[apart])

    def zeros(self) -> Reals:
        """The exact zeros, the dips, and the changes of sign that are roots.

        Beside a root the size falls towards the change of sign, unlike at a pole or a jump.
        """
        log, cells = self._log, self._changes
        reach = _SURROUNDINGS * (self._x[cells + 1] - self._x[cells])
        places = self._x[cells] - reach, self._x[cells + 1] + reach
        before, after = np.clip(np.searchsorted(self._x, places) - [[1], [0]], 0, len(log) - 1)
        falls = (log[before] > log[cells] + 1) | (log[after] > log[cells + 1] + 1)
        return np.concatenate([self._exact, self._secants(cells[falls]), self._x[self._dips]])
