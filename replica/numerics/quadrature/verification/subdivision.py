"""Divides an integral's range into cells, until on each the integrands are resolved or negligible.

This is the subdivision of interval analysis (Moore 1966). Cells cover the whole range and are
judged by bounds, so a peak, a distant mode or a pole is found wherever it lies. The cells of a
whole batch are held in one list, in which each names its member.
"""

from collections.abc import Callable

import numpy as np

from replica.numerics.arithmetic.arrays import Flags, Indices, Reals
from replica.numerics.quadrature.verification.interval_bounds import CellIntegrals

# Doubles say nothing of a cell narrower than this share of its place, or than this at the origin.
RESOLUTION, _SMALLEST = 2e-12, 1e-40
# The cells that are bounded in one call, which limits the memory used.
_AT_ONCE = 2500
# The budget of new cells: so many in all, and so many more for each member of the batch.
_MOST_CELLS, _MORE_PER_MEMBER = 12_000, 150
# Cells are halved in so many rounds, and quartered after that.
_HALVING_ROUNDS = 2
# A cell that ends at zero is divided evenly in so many rounds, and geometrically after that.
_EVEN_ROUNDS = 8
# A round divides at most so many cells that are unbounded but show no mass.
_FAINT_PER_MEMBER = 64


CellBounds = Callable[[Reals, Reals, Indices], CellIntegrals]


class Cells:
    """A subdivision of the range for each member of a batch, which the constructor refines.

    `edges` holds the ends of the first cells, ascending, in a column for each member. What is below
    exp(-`depth`) times an integrand's largest cell is negligible.
    """

    def __init__(self, bounds: CellBounds, edges: Reals, depth: float) -> None:
        self._bounds, self._depth, self.members = bounds, depth, edges.shape[1]
        self.member, row = np.nonzero((edges[1:] > edges[:-1]).T)
        """For each cell, the member of the batch to which it belongs. Its cells are in order."""
        self.lower, self.upper = edges[row, self.member], edges[row + 1, self.member]
        """The two ends of each cell."""
        self.divided = np.zeros(len(row), dtype=bool)
        """Whether a cell comes from dividing one of the first."""
        self.integrals = self._bounded(self.lower, self.upper, self.member)
        """The bounds on each integrand's mass, in a column for each cell."""
        budget, rounds = len(row) + _MOST_CELLS + _MORE_PER_MEMBER * self.members, 0
        while (chosen := self.pending & (self.upper - self.lower > self._finest())).any():
            chosen = self._limited(chosen)
            parts = 2 if rounds < _HALVING_ROUNDS else 4
            if (budget := budget - parts * int(chosen.sum())) < 0:
                break
            self._divide(chosen, parts, rounds < _EVEN_ROUNDS)
            rounds += 1

    @property
    def thresholds(self) -> Reals:
        """The logarithm of the mass below which each integrand is negligible on each cell."""
        return self.gathered(self.integrals.typical, np.maximum)[:, self.member] - self._depth

    @property
    def pending(self) -> Flags:
        """Which cells may still hide something: an unresolved mass that matters, or a pole."""
        return np.logical_or.reduce(
            (self.integrals.unresolved > self.thresholds) | self.integrals.unbounded
        )

    @property
    def significant(self) -> Flags:
        """Which cells may hold a mass that is not negligible."""
        return np.logical_or.reduce(self.integrals.bound > self.thresholds)

    def gathered(self, logs: Reals, combine: np.ufunc) -> Reals:
        """Reduces an array with a column for each cell to one with a column for each member."""
        totals = np.full((len(logs), self.members), -np.inf)
        present, firsts = np.unique(self.member, return_index=True)
        if len(present):
            totals[:, present] = combine.reduceat(logs, firsts, axis=1)
        return totals

    def runs(self, chosen: Flags) -> tuple[Flags, Flags]:
        """Marks the first cell, and the last, of each unbroken run of chosen ones."""
        joined = chosen[1:] & chosen[:-1] & (self.member[1:] == self.member[:-1])
        return chosen & ~np.append(False, joined), chosen & ~np.append(joined, False)

    def _limited(self, chosen: Flags) -> Flags:
        """The chosen cells, less the faintest of those whose mass is negligible.

        An integrand may have poles without end, as the tangent has, and only some can be followed.
        """
        faint = np.flatnonzero(chosen & (self.integrals.bound < self.thresholds).all(axis=0))
        order = np.argsort(-(self.integrals.sampled - self.thresholds)[:, faint].max(axis=0))
        chosen[faint[order[_FAINT_PER_MEMBER * self.members :]]] = False
        return chosen

    def _finest(self) -> Reals:
        """The width below which each cell is not divided."""
        return np.maximum(RESOLUTION * np.maximum(-self.lower, self.upper), _SMALLEST)

    def _bounded(self, lower: Reals, upper: Reals, member: Indices) -> CellIntegrals:
        """The bounds on the integrals over these cells, computed a chunk at a time."""
        chunks = [slice(k, k + _AT_ONCE) for k in range(0, max(len(lower), 1), _AT_ONCE)]
        found = (self._bounds(lower[chunk], upper[chunk], member[chunk]) for chunk in chunks)
        return CellIntegrals(*map(np.hstack, zip(*found, strict=True)))

    def _divide(self, chosen: Flags, parts: int, bisects_at_zero: bool) -> None:
        """Divides each chosen cell into `parts`, evenly or, if it spans decades, geometrically.

        The cells stay in order.
        """
        lower, upper = self.lower[chosen, None], self.upper[chosen, None]
        shares = np.linspace(0, 1, parts + 1)
        side = np.sign(lower + upper)
        a, b = (np.maximum(side * end, _SMALLEST / 2) for end in (lower, upper))
        wide = (lower * upper >= 0) & (np.maximum(a / b, b / a) > 5)
        wide &= (lower * upper > 0) | (not bisects_at_zero)
        points = np.where(
            wide, side * a ** (1 - shares) * b**shares, lower + (upper - lower) * shares
        )
        points[:, :1], points[:, -1:] = lower, upper
        source = np.repeat(np.arange(len(chosen)), np.where(chosen, parts, 1))
        new, self.member = chosen[source], self.member[source]
        self.lower, self.upper = self.lower[source], self.upper[source]
        self.lower[new], self.upper[new] = points[:, :-1].ravel(), points[:, 1:].ravel()
        self.divided = self.divided[source] | new
        self.integrals = CellIntegrals._make(part[:, source] for part in self.integrals)
        found = self._bounded(self.lower[new], self.upper[new], self.member[new])
        for part, fresh in zip(self.integrals, found, strict=True):
            part[:, new] = fresh


def by_member(points: Reals, member: Indices, members: int) -> Reals:
    """Sorts points into a column for each member of the batch, padded with NaN."""
    order = np.argsort(member, kind="stable")
    points, member = points[order], member[order]
    rank = np.arange(len(member)) - np.searchsorted(member, member)
    table = np.full((rank.max(initial=-1) + 1, members), np.nan)
    table[rank, member] = points
    return table
