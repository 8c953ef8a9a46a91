"""Covers an integral's whole range with cells, and tests that its infinite tails hold no mass.

An infinite range is cut off as far out as doubles allow. Between the proposed grid and that cut-off
the cells grow geometrically, so a few dozen cover it. The last two cells are short, and their
masses show how the tail falls. If it fails to fall, the integral is declared divergent. An
integrand that is known only by samples starts with a nearer cut-off, which is first moved out.

A *mass* is the integral of an integrand's absolute value over a cell, and is held as its logarithm.
"""

import math
from typing import NamedTuple

import numpy as np

from replica.numerics.arithmetic.arrays import Flags, Indices, Reals
from replica.numerics.arithmetic.limits import TINY
from replica.numerics.arithmetic.log_intervals import SATURATED
from replica.numerics.quadrature.failures import DivergentIntegralError, UnlocatedFeatureError
from replica.numerics.quadrature.verification.interval_bounds import NOISE
from replica.numerics.quadrature.verification.subdivision import CellBounds, Cells

# The ratio of the ends of each first cell beyond the proposed grid.
_FAR_RATIO = 2.0**12
# Those cells, and the cut-off for an opaque integrand, lie this factor beyond what is known.
_CLEARANCE = 1.5
# The ratio of the ends of the two cells beside the cut-off.
_LAST_RATIO = 1.2
# The cut-offs with and without the Gaussian measure, for which squares must stay within a double.
_GAUSSIAN_CUTOFF, _CUTOFF = 2.0**150, 2.0**1000
# Further out, doubles run the edges of H(x) - H(y) together, which would look like a pole.
_WINDOW_CUTOFF = 1e9
# The first and last cut-off for an opaque integrand, which is costly and unreliable far out.
_OPAQUE_CUTOFF, _OPAQUE_LIMIT = 40.0, 1e9
# A tail whose mass has a smaller logarithm is not tested for failing to decay.
_LOG_OF_NEGLIGIBLE = -1e3
# A tail whose logarithm falls by less than this from one cell to the next does not decay.
_LEVEL_TOLERANCE = 1e-9
# A difference in ln(mass)/t² that is smaller than this may be rounding.
_RATE_TOLERANCE = 1e-12
# That quotient for the Gaussian measure alone.
_GAUSSIAN_RATE = -0.5
# The farthest t at which the rounding of t²/2 lets a decay show, and its ratio to a nearer one.
_FAR_TEST_POINT, _NEAR_TEST_RATIO = 3e6, 300
# Where rounding moves a logarithm by more than this, the mass cannot be resolved.
_MOST_NOISE = 5


class Range(NamedTuple):
    """The range of a batch of integrals, and the grid that was proposed for it."""

    panels: Reals
    """The ends of the proposed panels, in a column for each member of the batch."""
    ends: tuple[Reals, Reals]
    """The first and the last of them."""
    is_open: tuple[bool, bool]
    """Whether the range goes on to infinity below those, and above."""
    gaussian: bool
    """Whether the integrals are taken with the Gaussian measure."""
    opaque: bool
    """Whether a part of the integrands, such as an inner integral, is known only by samples."""
    windowed: bool
    """Whether the integrands divide by a difference of Gaussian tails, H(x) - H(y)."""


def covering_cells(bounds: CellBounds, span: Range, depth: float) -> Cells:
    """The cells out to a cut-off beyond which the integrands' mass is negligible.

    Negligible means below exp(-`depth`) times the largest. It raises if a tail diverges.
    """
    limit = (_WINDOW_CUTOFF if span.windowed else _GAUSSIAN_CUTOFF) if span.gaussian else _CUTOFF
    cutoff: Reals | float = limit
    if span.opaque:
        limit, sizes = _OPAQUE_LIMIT if span.gaussian else limit, np.abs(span.panels)
        known = sizes.max(axis=0, initial=0, where=sizes < limit / 2)
        cutoff = np.maximum(_CLEARANCE * known, _OPAQUE_CUTOFF)
    while True:
        cells = Cells(bounds, _first_edges(span, cutoff), depth)
        if not (undecayed := _undecayed_members(cells, span)).any():
            break
        if np.max(cutoff) >= limit:
            raise DivergentIntegralError
        cutoff = np.where(undecayed, np.minimum(cutoff * cutoff, limit), cutoff)
    cells.integrals.unbounded[...] |= cells.integrals.lost & _interior_cancellations(cells, span)
    if span.gaussian and _has_unresolvable_mass(cells):
        raise UnlocatedFeatureError(
            "An integrand may have mass millions of standard deviations out, where it cannot "
            "be resolved: shift the variable to there."
        )
    return cells


def _first_edges(span: Range, cutoff: Reals | float) -> Reals:
    """The ends of the first cells: the proposed panels, then geometric ones to the cut-off."""
    reach = np.maximum(*map(np.abs, span.ends)) + TINY
    count = math.ceil(np.log(np.max(cutoff / np.maximum(reach, 1))) / np.log(_FAR_RATIO))
    far = np.maximum(reach, 1) * _CLEARANCE * _FAR_RATIO ** np.arange(count + 1)[:, None]
    ends = [
        side * np.maximum(cutoff, 2 * reach) if is_open else end
        for side, is_open, end in zip((-1, 1), span.is_open, span.ends, strict=True)
    ]
    beside = [end * share for end in ends for share in (1, 1 / _LAST_RATIO, 1 / _LAST_RATIO**2)]
    rows = np.vstack([span.panels, far, -far, 0 * reach, *beside])
    return np.sort(np.clip(rows, *ends), axis=0)


def _outermost(cells: Cells) -> tuple[Flags, Flags]:
    """Marks each member's lowest cell, and its highest."""
    return cells.runs(np.ones(len(cells.member), dtype=bool))


def _undecayed_members(cells: Cells, span: Range) -> Flags:
    """Which members of the batch have mass at the cut-off, or a tail that does not fall there."""
    undecayed = np.zeros(cells.members, dtype=bool)
    for side, is_open, is_last in zip((-1, 1), span.is_open, _outermost(cells), strict=True):
        last = np.flatnonzero(is_last & is_open)
        masses = cells.integrals.sampled[:, last]
        fails = (masses > cells.thresholds[:, last]) | (masses >= SATURATED / 2)
        # A tail that is negligible at the cut-off may still rise beyond it. The samples of an
        # opaque integrand are too rough to show that.
        if not span.opaque:
            fails |= (_outgrows_the_gaussian if span.gaussian else _is_level)(cells, last, side)
        undecayed[cells.member[last]] |= fails.any(axis=0)
    return undecayed


def _is_level(cells: Cells, last: Indices, side: int) -> Flags:
    """Whether each of the `last` cells holds as much as the one before it, as under 1/t."""
    before = last - side
    here, there = (cells.integrals.sampled[:, rows] for rows in (last, before))
    # A cell that was divided is shorter, and its mass is no measure of the fall.
    return (here > _LOG_OF_NEGLIGIBLE) & (here > there - _LEVEL_TOLERANCE) & ~cells.divided[before]


def _outgrows_the_gaussian(cells: Cells, last: Indices, side: int) -> Flags:
    """Whether an integrand gains on the Gaussian measure at the `last` cells, or keeps up with it.

    The test is on the rate ln(mass)/t², which is -1/2 for the measure alone. It rises from cell to
    cell for exp(t²·ln t/10⁶), which passes the Gaussian only far beyond the cut-off. It is zero, to
    rounding, for an integrand that cancels the Gaussian, whose fall is then tested nearer in.
    """
    squares = np.minimum(cells.lower**2, cells.upper**2)
    rate, earlier = (cells.integrals.sampled[:, k] / squares[k] for k in (last, last - side))
    rises = (earlier > _GAUSSIAN_RATE + _RATE_TOLERANCE) & (rate > earlier + _RATE_TOLERANCE)
    cancels = rate > -3 * NOISE
    return rises | (cancels & _is_level_nearer_in(cells, side)[:, cells.member[last]])


def _is_level_nearer_in(cells: Cells, side: int) -> Flags:
    """For each integrand and member, whether the mass fails to fall between two test points.

    Those lie on this side, as far out as the rounding of t²/2 allows.
    """
    level = np.zeros((len(cells.thresholds), cells.members), bool)
    far, near = (
        np.flatnonzero((cells.lower <= side * place) & (side * place < cells.upper))
        for place in (_FAR_TEST_POINT, _FAR_TEST_POINT / _NEAR_TEST_RATIO)
    )
    if len(far) == len(near):
        # Masses are taken per e-fold of t, so that cells of any length can be compared.
        e_folds = (cells.upper - cells.lower) / np.maximum(-cells.lower, cells.upper)
        masses = cells.integrals.sampled - np.log(e_folds)
        # The neighbouring cell is the best comparison, unless a division has made it too close.
        is_whole = ~cells.divided[far] & ~cells.divided[far - side]
        before = masses[:, np.where(is_whole, far - side, near)]
        level[:, cells.member[far]] = masses[:, far] > np.maximum(before - 1, _LOG_OF_NEGLIGIBLE)
    return level


def _interior_cancellations(cells: Cells, span: Range) -> Flags:
    """The cells in which a denominator cancels to zero in doubles, as it does about a pole.

    Runs of such cells that reach an infinite end are left out, since there it has only underflowed.
    """
    lost: Flags = np.logical_or.reduce(cells.integrals.lost)
    run = np.cumsum(cells.runs(lost)[0])
    below, above = (
        end & lost & is_open for end, is_open in zip(_outermost(cells), span.is_open, strict=True)
    )
    return lost & ~np.isin(run, run[below | above])


def _has_unresolvable_mass(cells: Cells) -> bool:
    """Whether there may be mass so far out that the rounding of t²/2 hides its size.

    Mass that continues to the cut-off does not count, since the tests of the tails judge that.
    """
    noise = NOISE * np.minimum(cells.lower**2, cells.upper**2)
    may_matter = (cells.integrals.sampled + 2 * noise > cells.thresholds).any(axis=0)
    noisy = (noise > _MOST_NOISE) & may_matter
    at_cutoff = np.where(cells.lower < 0, *(noisy[end][cells.member] for end in _outermost(cells)))
    return bool((noisy & ~at_cutoff).any())
