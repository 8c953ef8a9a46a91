"""Integrates several integrands on one grid, which is widened and refined until it suits them."""

import math
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import reduce
from typing import Any

import numpy as np

from replica.errors import NoSolutionError, PrecisionError
from replica.numerics.grids import LN10, Arithmetic, Array, Grid, Terrain, defect, grid

Integrands = Callable[[Array, Any], list[Array]]
"""The integrands' values at these nodes, given the grid's table if it has one."""


class Watch(Enum):
    """How closely the grid follows an integrand."""

    NOT = auto()
    RELATIVE = auto()
    AGAINST_LARGEST = auto()
    """For an inner integral that is only added up: where it is small it matters little."""


_MOST_REFINEMENTS = 3
_MOST_WIDENINGS = 7
_FARTHEST = 1e9


class DivergentIntegralError(NoSolutionError):
    def __init__(self) -> None:
        super().__init__(
            "An average diverges, or its tail falls too slowly for these digits: make the loss, "
            "prior or integrand fall faster."
        )


class UnlocatedFeatureError(PrecisionError):
    """An integrand has a feature that no grid can be sure to see."""


class TooMuchWorkError(PrecisionError):
    def __init__(self) -> None:
        super().__init__(
            "The averages need more nodes than the limit allows: ask for fewer digits."
        )


@dataclass
class Needs:
    """What the grid of an integral was found to need."""

    density: float = 1.0
    widening: bool | None = None
    """None until a grid has been checked."""
    reach: float = 0.0
    """That of the last first opinion."""


@dataclass
class Rule:
    """How finely to integrate. It remembers what each integral needed, and the work done."""

    arithmetic: Arithmetic
    digits: float
    staggered: bool = False
    """Use other nodes, as the second opinion on a result must."""
    follows: bool = False
    """True if `needs` comes from a rule that has run, so that only widened grids need watching."""
    tail_digits: float = 0.0
    """The grid reaches as far as these digits need, if they are more than `digits`."""
    densest: float = 16.0
    """A search sets this low: it visits absurd places, where only rounding asks for more nodes."""
    needs: dict[Hashable, Needs] = field(default_factory=dict)
    effort: float = 1.0
    work: float = 0.0

    def charge(self, operations: float) -> None:
        self.work += operations * (1 + self.arithmetic.bits() / 1000) ** 1.5
        if self.work > self.arithmetic.work_limit:
            raise TooMuchWorkError


def integrate(
    integrands: Integrands, watched: list[Watch], terrain: Terrain, rule: Rule, key: Hashable
) -> list[Array]:
    """The integral of each integrand. `key` names them in the rule's memory."""
    arithmetic, needs = rule.arithmetic, rule.needs.setdefault(key, Needs())
    refinements = widenings = 0
    if rule.staggered and not terrain.gaussian:
        # A tail may fall as a power, and two grids that dropped much the same tail would agree.
        terrain.reach = max(terrain.reach, min(needs.reach, 1e240) ** 1.25)
    while True:
        needs.reach = needs.reach if rule.staggered else terrain.reach
        density = min(needs.density, rule.densest)
        nodes = grid(terrain, rule.digits, density * rule.effort, rule.staggered)
        values = integrands(nodes.nodes, nodes.table)
        terms, scales = zip(
            *(arithmetic.normalised(v * nodes.weights) for v in values), strict=True
        )
        sums = [part.sum(axis=0) for part in terms]
        totals = [s if k is None else k * s for s, k in zip(sums, scales, strict=True)]
        if rule.follows and needs.widening is False:
            return totals
        checks = {
            k: _Check(terms[k], sums[k], rule) for k, w in enumerate(watched) if w != Watch.NOT
        }
        strict = {k: totals[k] for k in checks if watched[k] == Watch.RELATIVE or not terrain.ndim}
        for k in checks.keys() - strict.keys():
            checks[k].slack = _slack(*map(arithmetic.log_size, (totals[k], *strict.values())))
        escaping = [k for k, check in checks.items() if check.spills(terrain)]
        outlying, places = _far_mass(integrands, terrain, rule, strict)
        if escaping or outlying:
            if widenings == _MOST_WIDENINGS:
                raise DivergentIntegralError
            needs.widening = True
            if terrain.peaks and outlying:
                # These are lesser peaks, which the search for the highest passed over.
                terrain.peaks += map(arithmetic.lift, places)
            else:
                _widen(integrands, terrain, sorted({*escaping, *outlying}), widenings)
            widenings += 1
            continue
        needs.widening = bool(needs.widening)
        if refinements == _MOST_REFINEMENTS or density >= rule.densest:
            return totals
        shortfall = max((check.shortfall(nodes) for check in checks.values()), default=1.0)
        if shortfall <= 1:
            return totals
        needs.density = min(density * min(1.12 * shortfall, 3.0), rule.densest)
        refinements += 1


def _slack(height: Array, *others: Array) -> Array:
    """How far an inner integral is below its own largest value, or those it is divided by."""
    height = np.fmax(height, -1e9)
    return reduce(np.fmax, others, height.max(axis=0)) - height


class _Check:
    """Whether a grid was wide and fine enough for the terms that it gave."""

    def __init__(self, terms: Array, total: Array, rule: Rule) -> None:
        self.terms, self.rule, self.size = terms, rule, rule.arithmetic.most(total)
        """At its largest, since no grid need be finer than the rounding of its sum."""
        self.slack: Array = 0.0
        """The logarithm of the factor by which errors may exceed the usual share."""

    def _lost(self, part: Array, digits: float) -> float:
        """By how many digits `part` exceeds the negligible share of the terms' sizes."""
        log_size = self.rule.arithmetic.log_size

        def excess() -> float:
            ratios = log_size(part) - log_size(self.size) - self.slack
            return float(np.fmax.reduce(ratios, axis=None, initial=-np.inf)) / LN10 + digits

        if (lost := excess()) <= 0:
            return lost
        # The sum may have cancelled, which says nothing against the grid.
        self.size = self.rule.arithmetic.most(abs(self.terms).sum(axis=0))
        return excess()

    def spills(self, terrain: Terrain) -> bool:
        open_ends = [k for k, end in ((0, terrain.lower), (-1, terrain.upper)) if end is None]
        if not open_ends:
            return False
        edge = sum(abs(self.terms[k]) for k in open_ends)
        return self._lost(edge, self.rule.digits + (1 if terrain.gaussian else 4)) > 0

    def shortfall(self, nodes: Grid) -> float:
        """The factor by which the grid should be finer."""
        wanted = self.rule.digits / 2 - 0.75
        lost = self._lost(defect(nodes, self.terms, self.rule.arithmetic), wanted)
        return 1.0 if lost <= 0 else wanted / max(wanted - lost, 0.5)


def _distant_landmarks(terrain: Terrain) -> list[Array]:
    """Points at the features, and on either side of the kinks, that lie outside the grid."""
    if not terrain.gaussian or terrain.centred:
        return []
    floats = terrain.arithmetic.floats
    points = [-floats(site.offset) / floats(site.slope) for site in terrain.sites]
    points += [floats(kink) * (1 + side * 1e-9) for kink in terrain.kinks for side in (-1, 1)]
    centres = [0.0, *map(floats, terrain.peaks)]
    gaps = (reduce(np.minimum, (abs(point - centre) for centre in centres)) for point in points)
    far = [(terrain.reach < gap) & (gap < _FARTHEST) for gap in gaps]
    return [
        np.where(mask, p, terrain.reach) for p, mask in zip(points, far, strict=True) if mask.any()
    ]


def _log_heights(integrands: Integrands, terrain: Terrain, points: Array) -> list[Array]:
    arithmetic = terrain.arithmetic
    heights = (
        arithmetic.log_size(v) - points**2 / 2 for v in integrands(arithmetic.lift(points), None)
    )
    return [np.where(np.isnan(height) | (height == np.inf), -np.inf, height) for height in heights]


def _stack(points: list[Array], terrain: Terrain) -> Array:
    rows = np.broadcast_arrays(*points, np.zeros((1,) * terrain.ndim))[:-1]
    return np.stack(rows)


def _far_mass(
    integrands: Integrands, terrain: Terrain, rule: Rule, totals: dict[int, Array]
) -> tuple[list[int], list[Array]]:
    """The integrands that are not negligible at some landmark beyond the grid, and those places."""
    points = _distant_landmarks(terrain) if totals else []
    if not points:
        return [], []
    heights = _log_heights(integrands, terrain, _stack(points, terrain))
    # A sum that cancels is no measure of the integrand, hence the floor at the grid's own edge.
    edge = _log_heights(integrands, terrain, terrain.column(np.array([-1.0, 1.0]) * terrain.reach))
    least = {k: rule.arithmetic.log_size(total) - rule.digits * LN10 for k, total in totals.items()}
    heavy = {k: heights[k] > np.maximum(least[k], edge[k].max(axis=0)) for k in totals}
    masks = reduce(np.logical_or, heavy.values())
    places = [np.where(mask, p, 0.0) for p, mask in zip(points, masks, strict=True) if mask.any()]
    return [k for k, mask in heavy.items() if mask.any()], places


def _widen(integrands: Integrands, terrain: Terrain, escaping: list[int], attempt: int) -> None:
    if not terrain.gaussian:
        terrain.reach = min(terrain.reach ** (1.5 if attempt < 2 else 2), 1e250)
    elif attempt == (0 if _distant_landmarks(terrain) else 1):
        terrain.peaks += [terrain.arithmetic.lift(_peak(integrands, terrain, k)) for k in escaping]
    else:
        terrain.reach *= 1.4 if attempt < 2 else 2.5


def _peak(integrands: Integrands, terrain: Terrain, index: int) -> Array:
    """Where an integrand times the Gaussian is largest, to within a fraction of its width."""
    ladder = 1.5 ** np.arange(math.ceil(math.log(_FARTHEST, 1.5)))
    points = np.sort(
        _stack([*-ladder, 0.0, *ladder, *_distant_landmarks(terrain)], terrain), axis=0
    )
    for zoom in range(14):
        height = _log_heights(integrands, terrain, points)[index]
        points, best = np.broadcast_to(points, height.shape), height.argmax(axis=0)[None]
        last = len(points) - 1
        nothing = np.isinf(height.max(axis=0))
        if zoom == 0 and np.any(((best == 0) | (best == last)) & ~nothing):
            raise DivergentIntegralError
        before, peak, after = (
            np.where(nothing, 0.0, np.take_along_axis(points, np.clip(best + k, 0, last), 0)[0])
            for k in (-1, 0, 1)
        )
        if np.max(after - before) < 0.5:
            break
        shares = terrain.column(np.linspace(0, 1, 7)[1:])
        points = np.concatenate(
            [(peak + (before - peak) * shares)[::-1], peak[None], peak + (after - peak) * shares]
        )
    return peak
