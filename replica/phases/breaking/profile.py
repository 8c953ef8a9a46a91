"""The function q(x) of full breaking, the replicon along it, and the density of the fields.

They are read off the deepest staircase. One of half its depth tells which steps are true jumps or
plateaus, since those do not shrink, and the difference between the two is the error.

With k steps q(x) is a staircase. Each overlap is a *tread*, whose length is its weight, and each
gap between two overlaps is a *riser*, at x equal to a block size. A *jump* is a riser that stays in
the limit, and a *plateau* is a tread that stays. The replicon is the eigenvalue that decides
stability against further breaking.
"""

from collections.abc import Sequence

import numpy as np

from replica.numerics.arithmetic.arrays import Flags, Reals
from replica.numerics.arithmetic.floats import Floats
from replica.numerics.arithmetic.limits import HUGE
from replica.numerics.kernels.program import Program
from replica.numerics.quadrature.driver import Rule
from replica.phases.breaking.hierarchy import FIELD_AT, Hierarchy
from replica.phases.search.breaking import Found
from replica.phases.search.staircase import Staircase
from replica.results.parisi import Parisi, Sampled, replicon_names

# What is left of a step when the depth doubles: about half, unless it is a jump or a plateau.
_STAYS = 0.8
# The fields at which their density is given, in units of their scale, closest about zero.
_FIELDS = np.sinh(np.linspace(-2.6, 2.6, 201)) * 0.75


def profile(hierarchy: Hierarchy, found: Sequence[Found]) -> Parisi:
    """The functions of full breaking, from the solutions at successive depths."""
    fine, coarse = found[-1], found[(len(found) - 1) // 2]
    a, b = fine.staircase, coarse.staircase
    jumps, plateaus = _persistent(a, b)
    (x, q), (rough_x, rough_q) = _corners(a, jumps, plateaus), _corners(b, *_persistent(b, a))
    if a.overlaps[0] < _STAYS * b.overlaps[0] and not jumps[0]:
        # The lowest overlap is on its way to zero, and is no plateau.
        x, q, rough_x, rough_q = (np.append(0, line[2:]) for line in (x, q, rough_x, rough_q))
    # Beside a jump, a shift in x would count as the whole jump.
    edges = [
        (min(m, n), max(m, n))
        for m in a.blocks[jumps]
        for n in b.blocks[[abs(b.blocks - m).argmin()]]
    ]
    # So the error is measured only outside the range between the two places of each jump.
    places = np.array([at for at in [*x, *rough_x] if not any(s <= at <= t for s, t in edges)])
    error = np.abs(np.interp(places, x, q) - np.interp(places, rough_x, rough_q)).max()
    return Parisi(
        tuple(x.tolist()),
        tuple(q.tolist()),
        float(error),
        _replicon(fine, coarse, jumps),
        _fields(hierarchy, (fine, coarse)),
    )


def _persistent(own: Staircase, other: Staircase) -> tuple[Flags, Flags]:
    """Which gaps between overlaps, and which weights of overlaps, do not shrink with the depth."""

    def kept(ends: Reals, others: Reals) -> Flags:
        """For each interval between `ends`, whether one between `others` is nearly the same."""
        shared = np.minimum(ends[1:, None], others[1:]) - np.maximum(ends[:-1, None], others[:-1])
        larger = np.maximum(np.diff(ends)[:, None], np.diff(others))
        return np.asarray((shared > _STAYS * larger).any(axis=1))

    def sizes(stairs: Staircase) -> Reals:
        return np.array([0, *stairs.blocks, HUGE if stairs.is_cold else 1])

    plateaus = kept(sizes(own), sizes(other))
    # Where q(x) levels off, the weight of the last overlap shrinks towards that of its plateau.
    plateaus[[0, -1]] = True
    return kept(own.overlaps, other.overlaps), plateaus


def _corners(stairs: Staircase, jumps: Flags, plateaus: Flags) -> tuple[Reals, Reals]:
    """The corners (x, q) of the broken line that a staircase approximates.

    Where q(x) is continuous, the line passes through the middle of each riser.
    """
    q, m = stairs.overlaps, stairs.blocks
    # At T = 0 the last tread has no end, and is drawn to twice the last block.
    ends = np.array([0, *m, 2 * m[-1] if stairs.is_cold else 1])
    treads, corners = np.diff(ends), []
    for level in range(len(q)):
        # Whether q(x) is continuous below this tread, and above it.
        rising = [0 <= gap < len(m) and not jumps[gap] for gap in (level - 1, level)]
        if plateaus[level] or not all(rising):
            # A flat piece is drawn. On a continuous side it ends half a tread early, to meet the
            # slope.
            beside = [treads[np.clip(level + side, 0, len(m))] for side in (-1, 1)]
            inward = [min(t, treads[level]) / 2 * r for t, r in zip(beside, rising, strict=True)]
            corners += [
                (ends[level] + inward[0], q[level]),
                (ends[level + 1] - inward[1], q[level]),
            ]
        if rising[1]:
            corners.append((m[level], (q[level] + q[level + 1]) / 2))
    return tuple(np.array(corners).T)


def _replicon(fine: Found, coarse: Found, jumps: Flags) -> Sampled:
    """The replicon, extrapolated in 1/k², at the overlaps that both staircases span.

    An overlap beside a jump is left out.
    """
    tables = []
    for found in (fine, coarse):
        conditions = found.conditions
        values = np.array([conditions[name] for name in replicon_names(found.depth)])
        tables.append((found.staircase.overlaps, values))
    (q, values), (rough_q, rough) = tables
    sound = np.isfinite(rough)
    # So are the first and the last, and those at which the coarse one cannot be interpolated.
    inner = np.append(False, np.append(~(jumps[:-1] | jumps[1:]), False))
    inner &= (rough_q[sound][0] <= q) & (q <= rough_q[sound][-1])
    change = (values - np.interp(q, rough_q[sound], rough[sound]))[inner]
    # Richardson's step, for an error that falls as 1/(k + 1/2)².
    ratio = ((fine.depth + 0.5) / (coarse.depth + 0.5)) ** 2
    return Sampled.of(q[inner], values[inner] + change / (ratio - 1), np.abs(change))


def _fields(hierarchy: Hierarchy, found: Sequence[Found]) -> Sampled:
    """The density of the fields in the first solution, with the second's distance as its error."""
    tables: list[np.ndarray] = []
    at = _FIELDS
    for state in found:
        statement = state.phase.statement
        if (density := hierarchy.density(statement, state.depth)) is None:
            return Sampled()
        given = state.evaluated({s.name: s for s in density.free_symbols - {FIELD_AT}})
        symbols = sorted(density.free_symbols - {FIELD_AT}, key=str)
        # Both solutions use the first one's points, so that they can be subtracted.
        if not tables:
            at = _FIELDS * (np.sqrt(state.staircase.norm) + abs(given.get("field", 0)) / 2)
        inputs = [*(np.float64(given[symbol.name]) for symbol in symbols), at]
        tables += Program([density], [*symbols, FIELD_AT])(inputs, rule=Rule(Floats, 7, densest=2))
    return Sampled.of(at, tables[0], np.abs(tables[0] - tables[1]))
