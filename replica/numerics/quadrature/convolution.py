"""Computes the Gaussian averages of a function about many centres, from one table of its values.

The averages are values of the function's convolution with a Gaussian. The table covers a window
about each centre, with the trapezoid rule or with panels, as any other grid does. Each centre then
sums only the band of the table that matters to it, so the sums are products of a banded matrix. A
derivative in the centre multiplies the weights by a Hermite polynomial, and needs no new table.

The windows widen until the terms at their ends are negligible, and the table is refined until
`grids.defect` is small. Both tests look only at the *primal* functions: those of which the other
tabulated functions are derivatives.

A *block* is a run of neighbouring centres that share a band. The *rim* of a window is its outermost
half deviation. If a term there still matters, the window is too short.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from replica.numerics.arithmetic.arrays import Flags, Reals
from replica.numerics.arithmetic.balls import Balls, side_by_side
from replica.numerics.arithmetic.floats import Floats, Scaled
from replica.numerics.arithmetic.limits import TINY
from replica.numerics.arithmetic.recurrences import exponentials
from replica.numerics.quadrature.grids import (
    LN10,
    MOST_REFINEMENTS,
    Array,
    Evaluate,
    Grid,
    GridSpec,
    defect,
    defect_digits,
    grid_over,
    refined_density,
    refinement_factor,
)
from replica.symbolic.smoothed import hermite

# A table that would need more nodes than this is left to ordinary integrals.
_MOST_NODES = 400_000
# The factor by which a window that is too short grows, and its limit in standard deviations.
_WIDENING, _WIDEST = 1.6, 3000.0
# Two centres get separate windows if they are more than so many half-windows apart.
_SEPARATE_WINDOWS = 2.5
# A band keeps the terms down to this many digits below the accuracy wanted, since they add up.
_BAND_SPARE_DIGITS = 2.5
# Up to so many pairs of a block and a node, every pair is looked at.
_FEW_ENTRIES = 20_000
# The defect is measured in doubles, which show no more digits of it than this.
_MOST_DEFECT_DIGITS = 13.0
# Before a table is built, it is taken to need a node in each deviation for every so many digits.
_DIGITS_PER_NODE = 8


@dataclass
class TableRequirements:
    """What the table of a convolution was found to need, which later evaluations start from."""

    density: float = 1.0
    margins: tuple[float, float, float] = (1.0, 1.0, 1.0)
    """The factors by which windows are widened: below all centres, between them, and above."""


class Member(NamedTuple):
    """One average to compute: `body` and its `primal` are indices among the tabulated functions."""

    body: int
    primal: int
    order: int
    """The order of the derivative in the centre; or -1 - order, for the sum of its terms' sizes."""


class NoTableError(Exception):
    """No table of a bearable size holds the integrand's mass."""


class _Band(NamedTuple):
    """A block of neighbouring centres, and the nodes of the table that they sum."""

    centres: slice
    nodes: slice


class Convolution:
    """The averages of some functions over Gaussians of one deviation, about ascending `centres`.

    `spec` describes the functions themselves, with no measure. `charge` is told of the work done.
    """

    def __init__(
        self,
        spec: GridSpec,
        centres: Array,
        deviation: Array,
        digits: float,
        staggered: bool,
        charge: Callable[[float], None],
    ) -> None:
        self._spec, self._arithmetic, self._charge = spec, spec.arithmetic, charge
        self._centres, self._deviation = centres, deviation
        self._places = self._arithmetic.floats(centres)
        self._width = float(self._arithmetic.floats(deviation))
        self._digits, self._staggered = digits, staggered

    def run(
        self,
        tabulate: Evaluate,
        members: Sequence[Member],
        strict: Sequence[int],
        needs: TableRequirements,
        effort: float,
        densest: float,
    ) -> list[Array]:
        """Each member's average at every centre, from a table that is adapted until it suffices.

        `tabulate` evaluates the functions. The primals listed in `strict` need relative accuracy at
        every centre. `needs` is updated, and `NoTableError` is raised if the table grows too large.
        """
        primals, refinements = list(dict.fromkeys(member.primal for member in members)), 0
        while True:
            density = min(needs.density, densest)
            table, gaps = self._grid(needs.margins, density * effort)
            values = tabulate(table.nodes)
            logs = {k: self._logs(values[k], len(table.nodes)) for k in primals}
            bands, floors, truncated = self._bands(table, gaps, logs, strict)
            if any(truncated):
                grown = (
                    m * (_WIDENING if s else 1)
                    for m, s in zip(needs.margins, truncated, strict=True)
                )
                needs.margins = tuple(grown)  # type: ignore[assignment]
                if max(needs.margins) * self._spec.reach > _WIDEST:
                    # Back to the defaults, so that other parameters do not inherit the failure.
                    needs.margins = TableRequirements.margins
                    raise NoTableError
                continue
            is_last = density >= densest or refinements == MOST_REFINEMENTS
            if is_last or (shortfall := self._shortfall(table, bands, values, logs, floors)) <= 1:
                if self._arithmetic is not Floats:
                    return self._sums_of_moments(table, bands, values, members)
                return self._sums(table, bands, values, logs, members)
            needs.density = refined_density(density, shortfall, densest)
            refinements += 1

    def _grid(self, margins: tuple[float, float, float], density: float) -> tuple[Grid, Flags]:
        """The grid over all windows, and which of its nodes lie at the rim of a window."""
        places, reach = self._places, self._spec.reach * self._width
        below, between, above = (reach * margin for margin in margins)
        apart = np.flatnonzero(np.diff(places) > _SEPARATE_WINDOWS * between)
        lower = np.append(places[0] - below, places[apart + 1] - between)
        upper = np.append(places[apart] + between, places[-1] + above)
        length = (upper - lower).sum()
        if length * density * self._digits / _DIGITS_PER_NODE > _MOST_NODES * self._width:
            raise NoTableError
        # A copy, since `grid_over` sets its mesh.
        spec = replace(self._spec)
        table = grid_over(spec, lower, upper, self._width, self._digits, density, self._staggered)
        x = self._arithmetic.floats(table.nodes)
        # A node is inside if more windows, less their rims, begin below it than end there.
        inside = np.searchsorted(lower + self._width / 2, x) > np.searchsorted(
            upper - self._width / 2, x
        )
        return table, ~inside

    def _logs(self, values: Array, count: int) -> Reals:
        """The logarithms of a tabulated function's sizes, with -∞ where it has no finite value."""
        logs = np.asarray(self._arithmetic.log_size(values)) + np.zeros(count)
        return np.where(np.isnan(logs) | (logs == np.inf), -np.inf, logs)

    def _bands(
        self, table: Grid, gaps: Flags, logs: dict[int, Reals], strict: Sequence[int]
    ) -> tuple[list[_Band], dict[int, Reals], list[bool]]:
        """The bands, each primal's `error_scale` on each band, and where windows are short.

        The last is three flags, in the order of `TableRequirements.margins`. The nodes that matter
        move up with the centre, so the two ends of a block of centres bound them for the whole
        block.
        """
        x, places = self._arithmetic.floats(table.nodes), self._places
        spacing = np.floor((places - places[0]) / (self._arithmetic.block * self._width))
        starts = np.union1d(np.flatnonzero(np.diff(spacing)) + 1, [0])
        stops = np.append(starts[1:], len(places))
        ends = places[np.stack([starts, stops - 1])]
        stretches = self._stretches(x, ends, logs)
        heights = [self._heights(x, ends[:, blocks], logs, nodes) for blocks, nodes in stretches]
        peaks = {k: np.hstack([part[k].max(axis=2) for part in heights]) for k in logs}
        levels = {k: error_scale(peaks, k, strict) for k in logs}
        floors = {k: level.min(axis=0) for k, level in levels.items()}
        (first, last), is_used = np.empty(ends.shape, dtype=int), np.zeros(len(x), dtype=bool)
        for (blocks, nodes), part in zip(stretches, heights, strict=True):
            matters = self._matters(part, {k: level[:, blocks] for k, level in levels.items()})
            is_used[nodes] |= matters.any(axis=0)
            # A block for which nothing matters keeps one node, so that no band is empty.
            matters[:, 0] |= ~matters.any(axis=1)
            first[blocks] = nodes.start + matters.argmax(axis=1)
            last[blocks] = nodes.stop - matters[:, ::-1].argmax(axis=1)
        rim = x[gaps & is_used]
        truncated = [rim < places[0], (places[0] <= rim) & (rim <= places[-1]), rim > places[-1]]
        # Bands hold whole panels, or whole pairs of the trapezoid rule's nodes, as `defect` needs.
        whole = table.per_panel or 2
        first, last = first // whole * whole, -(-last // whole) * whole
        bounds = zip(starts, stops, first, last, strict=True)
        bands = [_Band(slice(a, b), slice(c, d)) for a, b, c, d in bounds]
        return bands, floors, [bool(side.any()) for side in truncated]

    def _stretches(
        self, x: Reals, ends: Reals, logs: dict[int, Reals]
    ) -> list[tuple[slice, slice]]:
        """Runs of blocks, each with the nodes that can matter to any of them.

        With runs of √n blocks out of n, finding the bands takes √n passes over the table and not n.
        """
        count, whole = ends.shape[1], slice(0, len(x))
        if count * len(x) < _FEW_ENTRIES:
            return [(slice(0, count), whole)]
        starts = np.arange(0, count, length := math.isqrt(count) + 1)
        borders = np.append(ends[0, starts], ends[1, -1])[None]
        heights = self._heights(x, borders, logs, whole)
        matters = self._matters(heights, {k: height.max(axis=2) for k, height in heights.items()})
        first, last = matters.argmax(axis=1), len(x) - matters[:, ::-1].argmax(axis=1)
        runs = zip(starts, first[:-1], last[1:], strict=True)
        return [(slice(start, start + length), slice(a, b)) for start, a, b in runs]

    def _heights(
        self, x: Reals, ends: Reals, logs: dict[int, Reals], nodes: slice
    ) -> dict[int, Reals]:
        """The logarithms of each primal's terms, by the end of a block, the block, and the node."""
        log_kernel = -0.5 * ((x[nodes] - ends[:, :, None]) / self._width) ** 2
        return {k: log_kernel + log[nodes] for k, log in logs.items()}

    def _matters(self, heights: dict[int, Reals], levels: dict[int, Reals]) -> Flags:
        """For each block, the nodes whose terms are not negligible beside these `levels`."""
        depth = LN10 * (self._digits + _BAND_SPARE_DIGITS)
        above = [heights[k] > level[:, :, None] - depth for k, level in levels.items()]
        return np.logical_or.reduce(above).any(axis=0)

    def _shortfall(
        self,
        table: Grid,
        bands: list[_Band],
        values: list[Array],
        logs: dict[int, Reals],
        floors: dict[int, Reals],
    ) -> float:
        """The factor by which the table should be finer, judged at the two ends of each block."""
        arithmetic, wanted, lost = self._arithmetic, defect_digits(self._digits), -math.inf
        rows = np.array([[band.centres.start, band.centres.stop - 1] for band in bands])
        x = arithmetic.floats(table.nodes)
        first, last = np.array([[band.nodes.start, band.nodes.stop] for band in bands]).T
        # All bands are padded to the longest. Nodes past the end of the table get no weight.
        columns = first[:, None, None] + np.arange((last - first).max())
        weights = np.append(arithmetic.floats(table.weights), 0)[np.minimum(columns, len(x))]
        columns = np.minimum(columns, len(x) - 1)
        log_kernel = -0.5 * ((x[columns] - self._places[rows][:, :, None]) / self._width) ** 2
        for k, log in logs.items():
            heights = log_kernel + log[columns]
            signs = (arithmetic.signs(values[k]) + np.zeros(len(x)))[columns]
            tops = np.maximum(heights.max(axis=2), floors[k][:, None])[:, :, None]
            terms = np.nan_to_num(np.exp(heights - tops)) * (weights * signs)
            # A sum below its floor is measured against the floor, which is 1 times a width here.
            size = np.maximum(
                np.abs(terms).sum(axis=2), self._width * (heights.max(axis=2) < tops[..., 0])
            )
            share = defect(table.per_panel, np.moveaxis(terms, 2, 0), Floats) / (size + TINY)
            lost = max(lost, math.log10(share.max() + TINY) + wanted)
        return refinement_factor(wanted, lost) if wanted - lost < _MOST_DEFECT_DIGITS else 1.0

    def _sums(
        self,
        table: Grid,
        bands: list[_Band],
        values: list[Array],
        logs: dict[int, Reals],
        members: Sequence[Member],
    ) -> list[Array]:
        """Each member's averages in floats, by one matrix product for each band and order.

        The n-th derivative in the centre has the weight Heₙ(z)·φ(z)/deviation^(n + 1), where z is
        the distance from the centre in deviations.
        """
        arithmetic, deviation = Floats, self._deviation
        found: list[Array] = [None] * len(members)
        weights = table.weights * arithmetic.function("phi")(arithmetic.lift(0.0)) / deviation
        for scale, group in self._by_scale(values, logs, members):
            # Each function's columns, side by side, for each order.
            orders: dict[int, list[int]] = {}
            for k in group:
                orders.setdefault(members[k].order, []).append(k)
            columns = {
                n: arithmetic.columns([values[members[k].body] for k in ks], weights, scale)
                for n, ks in orders.items()
            }
            parts: dict[int, list[Array]] = {n: [] for n in orders}
            tops = []
            for band in bands:
                z = (table.nodes[band.nodes] - self._centres[band.centres, None]) / deviation
                gaussian, top = arithmetic.gaussian_kernel(
                    z, None if scale is None else scale[band.nodes]
                )
                tops.append(top)
                for n, (stacked, _) in columns.items():
                    self._charge(z.size * (4 + stacked.shape[1] / 20))
                    parts[n].append(_weighted(gaussian, z, n) @ stacked[band.nodes])
            top = None if scale is None else np.concatenate(tops)
            for n, ks in orders.items():
                sums = np.concatenate(parts[n]) / deviation ** max(n, -1 - n)
                for k, place in zip(ks, columns[n][1], strict=True):
                    found[k] = arithmetic.raised(sums[:, place], top)
        return found

    def _sums_of_moments(
        self, table: Grid, bands: list[_Band], values: list[Array], members: Sequence[Member]
    ) -> list[Array]:
        """Each member's averages in Arb, from the moments of the tabulated variable.

        An entry of the Gaussian kernel is dear in Arb and cancellation is not, so one kernel serves
        every order of derivative.

        In units of the deviation, φ(u - c) = φ(u)·exp(c·u)·exp(-c²/2), so the kernel is exp(c·u).
        Hermite's weight follows from the moments of u, by Heₙ(u - c) = Σ C(n, j)·uʲ·Heₙ₋ⱼ(-c).
        """
        deviation, exp = self._deviation, Balls.function("exp")
        u, c = table.nodes / deviation, self._centres / deviation
        weights = table.weights * Balls.function("phi")(u) / deviation
        wanted = list(
            dict.fromkeys(
                (m.body, j, m.order < 0) for m in members for j in range(max(m.order, 0) + 1)
            )
        )
        tables = [
            (np.transpose(abs(values[k]) if size else values[k]) * weights * _power(u, j)).T
            for k, j, size in wanted
        ]
        stacked, places = side_by_side(tables)
        parts = []
        for band in bands:
            kernel = exponentials(c[band.centres], u[band.nodes])
            self._charge(kernel.size * (3 + stacked.shape[1] / 20))
            parts.append(Balls.product(kernel, stacked[band.nodes]))
        sums = np.concatenate(parts) * exp(c * c / -2)[:, None]
        moments = {key: sums[:, place].T for key, place in zip(wanted, places, strict=True)}
        found = []
        for body, _, order in members:
            n, total = max(order, 0), 0
            for j in range(n + 1):
                factor = sum(k * _power(-c, power) for power, k in enumerate(hermite(n - j)) if k)
                total = total + moments[body, j, order < 0] * factor * math.comb(n, j)
            found.append(np.transpose(total) / deviation**n)
        return found

    def _by_scale(
        self, values: list[Array], logs: dict[int, Reals], members: Sequence[Member]
    ) -> Iterator[tuple[Reals | None, list[int]]]:
        """The groups of members that share a kernel, each with the logarithm of its scale.

        A primal beyond the range of doubles is a `Scaled`. Its logarithm is moved into the kernel's
        exponent, so it needs a kernel of its own. All others share one, with the scale None.
        """
        groups: dict[int | None, list[int]] = {}
        for k, member in enumerate(members):
            extreme = isinstance(values[member.primal], Scaled)
            groups.setdefault(member.primal if extreme else None, []).append(k)
        for primal, group in groups.items():
            known = np.flatnonzero(primal is not None and np.isfinite(logs[primal]))
            if primal is None or not len(known):
                yield None, group
            else:
                yield np.interp(np.arange(len(logs[primal])), known, logs[primal][known]), group


def error_scale(
    sizes: Mapping[int, Reals] | Sequence[Reals], k: int, strict: Sequence[int]
) -> Reals:
    """The logarithm of the size against which the errors of primal `k` are measured.

    `sizes` holds the logarithms of all primals' averages. A `strict` primal is measured against
    itself. Any other matters little where it is small beside both the strict ones and its own
    largest value.
    """
    if k in strict:
        return sizes[k]
    return np.maximum(sizes[k], np.minimum(sizes[k].max(), sizes[strict[0]]))


def _weighted(gaussian: Array, z: Array, order: int) -> Array:
    """The Gaussian kernel times the Hermite polynomial for a derivative of this `Member.order`."""
    if order in (0, -1):
        return gaussian
    # Horner's rule, for a polynomial whose leading coefficient is 1.
    *lower, _ = hermite(max(order, -1 - order))
    polynomial = z
    for power in range(len(lower) - 1, -1, -1):
        polynomial = polynomial + lower[power] if lower[power] else polynomial
        polynomial = polynomial * z if power else polynomial
    return gaussian * (polynomial if order > 0 else abs(polynomial))


def _power(x: Array, count: int) -> Array:
    """A whole power of balls, which is 1 for the exponent 0."""
    return Balls.power(Fraction(count))(x) if count else 1
