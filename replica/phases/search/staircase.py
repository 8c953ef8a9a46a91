"""A solution with some steps of breaking, in doubles, and starts for one step more.

With k steps the function x(q) of Parisi (1980) is a staircase. A start with one more step comes
from splitting the symmetric overlap, from resampling the staircase by monotone interpolation, or
from inserting an overlap of small weight. All of this is heuristic: it only proposes starts.

The heights of the staircase are the *blocks* m, the sizes of Parisi's blocks. The *weight* of an
overlap is the rise of x there, which is its probability. A *gap* lies between two neighbouring
overlaps, and *cold* means T = 0, where χ takes the place of the last gap.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import scipy
from numpy.typing import ArrayLike

from replica.numerics.arithmetic.arrays import Reals
from replica.results.parisi import block_names, conjugate_name, depth_of, overlap_names

# Starts for the first step: how far apart to put the two overlaps, and the size of the blocks.
_SPLITS = ((1 / 3, 1 / 2), (1 / 5, 49 / 50), (1 / 12, 1 / 2), (1 / 2, 1 / 5))
# The floor is at most this share of the least overlap, so that there is room below that.
_MOST_ALIGNED = 0.999
# A symmetric overlap below this may just have set in, and gets a start with small blocks.
_SMALL_OVERLAP = 0.2
# A split lowers an overlap by at most this share of its distance from the floor.
_WIDEST_SPLIT = 0.9
# The assumed rise from block to block, in their logarithm or logit, where only one is known.
_DEFAULT_RISE = 1.2


# The places across a gap at which a new overlap is tried, crowded towards its upper end.
_SHARES = 1 / (1 + np.exp(-np.linspace(-2.5, 7, 14)))


@dataclass(frozen=True)
class Staircase:
    """The step function x(q), which is `blocks[l]` between `overlaps[l]` and the next.

    At T = 0 the last overlap is the norm, and the blocks are in units of T.
    """

    overlaps: Reals
    blocks: Reals
    norm: float
    is_cold: bool
    values: Mapping[str, float]
    """All that is known of the solution, by name."""
    floor: float
    """Below this overlap, replicas could not have theirs with a fixed direction."""

    @classmethod
    def of(cls, values: Mapping[str, float], norm: float, is_cold: bool, floor: float) -> Self:
        """The staircase of a solution's named values."""
        depth = depth_of(values)
        overlaps = [values[name] for name in overlap_names(depth)]
        blocks = [values[name] for name in block_names(depth, values)]
        top, floor = overlaps[-1] if is_cold else norm, min(floor, _MOST_ALIGNED * overlaps[0])
        return cls(np.array(overlaps), np.array(blocks), top, is_cold, values, floor)

    @property
    def depth(self) -> int:
        return len(self.blocks)

    @property
    def named(self) -> dict[str, float]:
        names = [*overlap_names(self.depth), *block_names(self.depth)]
        return {**self.values, **dict(zip(names, [*self.overlaps, *self.blocks], strict=True))}

    def conjugates(self, shallower: "Staircase") -> dict[str, float]:
        """Starts for the conjugates: those of `shallower`, changed as a Gaussian prior's would.

        The true conjugates would take a solve. A Gaussian prior's have a formula, which is scaled
        to match the largest conjugate of `shallower`.
        """
        top = conjugate_name(overlap_names(shallower.depth)[-1])
        if top not in shallower.values:
            return {}
        (before, stiffness), (after, stiffer) = shallower._of_a_gaussian(), self._of_a_gaussian()
        scale = shallower.values[top] / before[-1] if before[-1] and shallower.values[top] else 1
        names = map(conjugate_name, overlap_names(self.depth))
        found = dict(zip(names, scale * after, strict=True))
        own = conjugate_name("Q")
        rise = scale * (stiffer - stiffness)
        return found | ({own: self.values[own] + rise} if own in self.values else {})

    def _of_a_gaussian(self) -> tuple[Reals, float]:
        """The conjugates of the overlaps, and that of the norm, for unconstrained weights.

        With λ the eigenvalues of Parisi's matrix, the conjugate rises across each gap by that gap
        over the product of the two λ beside it. The least λ is the `width` of a single state.
        """
        width = self.values["chi"] if self.is_cold else self.norm - self.overlaps[-1]
        rises = np.diff(self.overlaps, prepend=self.floor)
        eigenvalues = width + np.append(np.cumsum((self.blocks * rises[1:])[::-1])[::-1], 0)
        below = np.append(eigenvalues[0], eigenvalues[:-1])
        return np.cumsum(rises / (eigenvalues * below)), 1 / width

    def _with(self, overlaps: ArrayLike, blocks: ArrayLike, **values: float) -> Self:
        changed = {**self.values, **values}
        return replace(self, overlaps=np.array(overlaps), blocks=np.array(blocks), values=changed)

    def refinements(self) -> Iterator[Self]:
        """Yields the same x(q) with one step more: all over, or on one side of its widest gap."""
        if not self.depth:
            # Where the overlap itself sets in, the blocks are as small as it is.
            small = [(1 / 3, self.overlaps[0])] if self.overlaps[0] < _SMALL_OVERLAP else []
            yield from (self._split(*shares) for shares in (*small, *_SPLITS))
            return
        yield self._resampled(0, self.depth)
        widest = int(np.diff(self.overlaps).argmax())
        for first, last in ((0, widest), (widest + 1, self.depth)):
            yield from [self._resampled(first, last)] if first < last else []

    def _split(self, apart: float, block: float) -> Self:
        """One step, made by moving the symmetric overlap `apart` into two, with this block size."""
        (q,), room = self.overlaps, self.overlaps[0] - self.floor
        if self.is_cold:
            # The width of a state and of its block together stay near the symmetric width.
            chi = self.values.get("chi", 1.0)
            lower = q - apart * room * (2 if "chi" not in self.values else 1 / (1 + chi))
            lower = max(lower, q - _WIDEST_SPLIT * room)
            return self._with([lower, q], [block * chi / (q - lower)], chi=chi * (1 - block))
        # The lower overlap falls by less than its room, and the upper one rises by less than the
        # width.
        width = self.norm - q
        lower = q - 2 * apart * room * width / (room + width)
        rise = min(apart * width * block, (q - lower) * block / (1 - block))
        return self._with([lower, q + rise], [block])

    def _resampled(self, first: int, last: int) -> Self:
        """The staircase with one step more between the overlaps `first` and `last`."""
        count, q, m = last - first, self.overlaps, self.blocks
        places = np.arange(count + 2) * count / (count + 1)
        overlaps = scipy.interpolate.PchipInterpolator(np.arange(count + 1), q[first : last + 1])(
            places
        )
        if last == self.depth and self.is_cold:
            # Towards the norm the steps shrink quickly.
            overlaps[-2] += (overlaps[-1] - overlaps[-2]) / 3
        # Blocks are interpolated in their logarithm or logit, which keeps them in their range. They
        # lie between the overlaps, so one more is extrapolated at each end.
        sizes = np.log(m[first:last]) if self.is_cold else -np.log(1 / m[first:last] - 1)
        rises = np.diff(sizes)[[0, -1]] if count > 1 else [_DEFAULT_RISE, _DEFAULT_RISE]
        padded = [sizes[0] - rises[0], *sizes, sizes[-1] + rises[1]]
        sizes = scipy.interpolate.PchipInterpolator(np.arange(count + 2) - 0.5, padded)(
            (places[1:] + places[:-1]) / 2
        )
        blocks = np.exp(sizes) if self.is_cold else 1 / (1 + np.exp(-sizes))
        blocks = np.sort([*m[:first], *blocks, *m[last:]])
        return self._with([*q[:first], *overlaps, *q[last + 1 :]], blocks)

    def insertions(self, weight: float, count: int = len(_SHARES)) -> Iterator[list[Self]]:
        """Yields, for each gap, staircases with a new overlap at `count` places across it.

        The new overlap takes the share `weight` of its neighbour's weight. If none of them improves
        the potential, no further step does.
        """
        shares = _SHARES[np.linspace(0, len(_SHARES) - 1, count).astype(int)]
        # At T = 0 the last overlap is the norm, so no gap lies above it.
        ends = [self.floor, *self.overlaps, *[self.norm] * (not self.is_cold)]
        for gap, (lower, upper) in enumerate(zip(ends, ends[1:], strict=False)):
            if lower < upper:
                places = lower + shares * (upper - lower)
                yield [self._inserted(gap, place, weight) for place in places]

    def _inserted(self, gap: int, place: float, weight: float) -> Self:
        """The staircase with a new overlap of this weight at `place`, in the gap of this index."""
        sizes = [0.0, *self.blocks, np.inf if self.is_cold else 1.0]
        if gap > self.depth:
            # Above the last overlap, the weight comes from that one.
            block = 1 - weight * (1 - sizes[-2])
        elif np.isinf(sizes[gap + 1]):
            # At T = 0 the last overlap has an infinite weight, so χ over the gap sets the scale.
            block = sizes[gap] + weight * self.values.get("chi", 1.0) / (self.norm - place)
        else:
            block = sizes[gap] + weight * (sizes[gap + 1] - sizes[gap])
        return self._with(np.insert(self.overlaps, gap, place), np.sort([*self.blocks, block]))
