"""The adaptive loop of the quadrature: it builds a grid, sums the integrands, checks, and refines.

The first grid follows the features that were read off the integrands. After each sum, the terms at
the open ends show whether the range was long enough, and an embedded rule of half the order shows
whether the grid was fine enough. A search needs no more than that.

A result is computed a second time with a *staggered* rule, which shares no node with the first.
That pass also verifies the grid by interval bounds over the whole range, and counts as error what
the grid leaves out. A grid that fails is replaced by the mesh of the verifier's own cells.

Unlike the drivers of QUADPACK (Piessens et al. 1983), this one refines all panels together, since
one array of nodes serves a whole batch of integrals.
"""

from collections.abc import Hashable
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import partial, reduce
from typing import Protocol

import numpy as np

from replica.numerics.quadrature.convolution import TableRequirements
from replica.numerics.quadrature.failures import DivergentIntegralError, TooMuchWorkError
from replica.numerics.quadrature.grids import (
    CUSP_STRIP,
    FARTHEST_FEATURE,
    LN10,
    MOST_REFINEMENTS,
    Arithmetic,
    Array,
    Feature,
    Grid,
    GridSpec,
    cusp_feature,
    defect,
    defect_digits,
    grid,
    refined_density,
    refinement_factor,
    with_remainders,
)
from replica.numerics.quadrature.verification.verifier import GridVerifier
from replica.runtime.progress import advance

# Halvings of the panels towards a cusp. Enough up to x^-2/3, whose mass within ε is ε^(1/3).
HALVINGS_PER_DIGIT = 10
# The halvings that take even an unstaggered grid inside the verifier's smallest cell.
_HALVINGS_BELOW_CELLS = 180
# One in so many innermost batches of a triple integral is verified. It is prime, to avoid a period.
_VERIFICATION_INTERVAL = 997
# The growth of the panels that follow a slow tail, and the reach past which it counts as divergent.
_TAIL_RATIO, _LONGEST_TAIL = 3.0, 1e100
# By default, a grid is refined to at most this multiple of its first density.
_DENSEST = 16.0
# A model of an operation's cost: it grows as this power of the precision, beyond about so many
# bits.
_COST_BITS, _COST_EXPONENT = 1000, 1.5
# Stands for the logarithm of an integral that is zero, so that differences of logarithms are
# finite.
_LEAST_LOG = -1e9
# The relative distance from a kink at which each of its two sides is sampled.
_BESIDE_KINK = 1e-9


class ErrorControl(Enum):
    """The measure in which the error of one integral must be small."""

    NONE = auto()
    """The integral only shares the grid of others, as a derivative or an error bound does."""
    RELATIVE = auto()
    """The error of each member of the batch is compared with that member's own value."""
    NORMWISE = auto()
    """The error is compared with the largest member, as suits an inner integral that is summed."""


@dataclass
class GridRequirements:
    """What the grid of one integral was found to need, which later evaluations start from."""

    density: float = 1.0
    needs_mesh: bool | None = None
    """Whether the proposed grid has ever had to be replaced. None until one has been checked."""
    failed_verification: bool = False
    """Whether a grid missed something that its own terms gave no sign of."""
    is_cusped: bool = False
    visits: int = 0
    table: TableRequirements = field(default_factory=TableRequirements)


@dataclass
class Rule:
    """The arithmetic and the accuracy with which to integrate.

    A rule also remembers what each integral needed, and counts the work done against a limit.
    """

    arithmetic: Arithmetic
    digits: float
    staggered: bool = False
    """Whether this is a result's second pass, which uses other nodes and verifies its grids."""
    follows: bool = False
    """True if `needs` comes from a rule that has run: a grid that sufficed is then not checked."""
    tail_digits: float = 0.0
    """The grid reaches as far as these digits need, if they are more than `digits`."""
    densest: float = _DENSEST
    """The limit of refinement. A search sets it low, or far from a root it would chase rounding."""
    needs: dict[Hashable, GridRequirements] = field(default_factory=dict)
    effort: float = 1.0
    """A factor on the density of every grid, beyond what its integral was found to need."""
    sharpness: float = 1.0
    """How many times as far as usual panels shrink towards a cusp, as x^-0.9·ln x needs."""
    work: float = 0.0
    offered: Array | None = None
    """Another rule's nodes, to be verified. Nothing is summed, and `needs` gets the verdict."""

    @property
    def halvings(self) -> float:
        """How many times the panels are halved towards a cusp."""
        return HALVINGS_PER_DIGIT * self.digits * self.sharpness

    def charge(self, operations: float) -> None:
        """Adds arithmetic operations to the work done, and raises if that passes the limit."""
        self.work += operations * (1 + self.arithmetic.bits() / _COST_BITS) ** _COST_EXPONENT
        if self.work > self.arithmetic.work_limit:
            raise TooMuchWorkError
        advance()

    def expect(self, work: float) -> None:
        """Raises at once if this much further work would pass the limit."""
        if self.work + work > self.arithmetic.work_limit:
            raise TooMuchWorkError


def corrections(needs: dict[Hashable, GridRequirements]) -> int:
    """How many integrals have had a proposed grid fail its verification."""
    return sum(need.failed_verification for need in needs.values())


class Integrands(Protocol):
    """Several integrands that share a grid, at given values of all their parameters."""

    error_controls: list[ErrorControl]
    key: Hashable
    """Identifies these integrands in `Rule.needs`."""

    def __call__(self, nodes: Array, table: object = None) -> list[Array]:
        """The value of each integrand at the nodes. `table` is the grid's `Grid.table`."""

    def terms(self, points: Array) -> list[list[Array]]:
        """For each integrand whose error is controlled, terms that add up to it."""

    def arguments(self, points: Array) -> list[Array]:
        """The subexpressions that may vanish at a kink, a singularity or a narrow peak."""

    def verifier(self, spec: GridSpec) -> GridVerifier:
        """The verifier of grids for those integrands whose error is controlled."""


def integrate(integrands: Integrands, spec: GridSpec, rule: Rule) -> list[Array]:
    """The integral of each integrand, on a common grid that is adapted until it meets `rule`.

    `spec` is updated with any mesh that replaces the proposed grid. With a staggered rule, the
    bound on what the grid leaves out is added to each result, so that it shows in the difference of
    the passes.
    """
    arithmetic, needs = rule.arithmetic, rule.needs.setdefault(integrands.key, GridRequirements())
    if rule.offered is not None:
        # Those nodes know of no feature, so the verifier must come upon each one by dividing.
        spec.features = [feature for feature in spec.features if feature.strip < CUSP_STRIP]
        is_accepted = integrands.verifier(spec).accepts(spec.column(rule.offered))
        needs.failed_verification |= not is_accepted
        return [arithmetic.lift(0.0)] * len(integrands.error_controls)
    controls = integrands.error_controls
    controlled = [k for k, control in enumerate(controls) if control != ErrorControl.NONE]
    verifier, refinements = None, 0
    uses_mesh = (
        needs.failed_verification
        or spec.has_unlocated_features
        or (rule.follows and bool(needs.needs_mesh))
    )
    is_verified = rule.staggered and not spec.is_plain
    if is_verified and spec.ndim > 1:
        # Under two outer integrals, verifying every batch would cost far more than the sums.
        is_verified, needs.visits = needs.visits % _VERIFICATION_INTERVAL == 0, needs.visits + 1

    def controlled_values(points: Array) -> list[Array]:
        values = integrands(points)
        return [values[k] for k in controlled]

    while True:
        if uses_mesh and spec.mesh is None:
            verifier, needs.needs_mesh = verifier or integrands.verifier(spec), True
            verifier.impose_mesh(integrands.terms, integrands.arguments, partial(_cusp, rule))
        density = min(needs.density, rule.densest)
        nodes = grid(spec, rule.digits, density * rule.effort, rule.staggered)
        if is_verified and verifier is None:
            verifier = integrands.verifier(spec)
            if not verifier.accepts(arithmetic.floats(nodes.nodes)):
                uses_mesh = needs.failed_verification = True
                continue
        values = integrands(nodes.nodes, nodes.table)
        terms, scales = zip(
            *(arithmetic.normalised(v * nodes.weights) for v in values), strict=True
        )
        if nodes.innermost:
            terms = tuple(with_remainders(part, nodes, arithmetic) for part in terms)
        sums = [part.sum(axis=0) for part in terms]
        totals = [s if k is None else k * s for s, k in zip(sums, scales, strict=True)]
        if rule.follows and needs.needs_mesh is False:
            break
        checks = {k: _GridCheck(terms[k], sums[k], rule) for k in controlled}
        relative = (k for k in controlled if controls[k] == ErrorControl.RELATIVE or not spec.ndim)
        strict = {k: totals[k] for k in relative}
        for k in checks.keys() - strict.keys():
            checks[k].slack = _slack(*map(arithmetic.log_size, (totals[k], *strict.values())))
        is_truncated = any(check.is_truncated(spec) for check in checks.values())
        if is_truncated and uses_mesh:
            spec.mesh = _lengthened(spec)
        if is_truncated or (not uses_mesh and _has_far_mass(integrands, spec, rule, strict)):
            uses_mesh = True
            continue
        needs.needs_mesh = bool(needs.needs_mesh)
        if refinements == MOST_REFINEMENTS or density >= rule.densest:
            break
        if (shortfall := max((c.shortfall(nodes) for c in checks.values()), default=1.0)) <= 1:
            break
        if spec.cusped and arithmetic.tabulates and not uses_mesh and not spec.ndim:
            # It may be a pole, which the verifier tells at once and no finer grid would.
            uses_mesh = True
            continue
        needs.density = refined_density(density, shortfall, rule.densest)
        refinements += 1
    needs.is_cusped |= spec.cusped
    if verifier is not None and rule.staggered:
        for k, error in zip(controlled, verifier.truncation_errors(controlled_values), strict=True):
            totals[k] = totals[k] + error
    return totals


def _cusp(rule: Rule, point: Array) -> Feature:
    """The feature that grades the panels towards a singular point which the verifier has found."""
    return cusp_feature(
        point, rule.arithmetic, rule.halvings, rule.staggered, _HALVINGS_BELOW_CELLS
    )


def _lengthened(spec: GridSpec) -> Array:
    """The mesh, extended to the square of its reach, for a slow tail that only Arb can follow."""
    mesh = spec.mesh
    assert mesh is not None
    reach = max(float(np.abs(mesh).max()), _TAIL_RATIO)
    if spec.gaussian or not spec.arithmetic.tabulates or reach > _LONGEST_TAIL:
        raise DivergentIntegralError
    offsets = spec.column(_TAIL_RATIO ** np.arange(1, np.log(reach) / np.log(_TAIL_RATIO) + 1))
    ends = ((mesh.min(axis=0), spec.lower), (mesh.max(axis=0), spec.upper))
    return np.concatenate([mesh, *(last * offsets for last, end in ends if end is None)])


def _slack(height: Array, *others: Array) -> Array:
    """The logarithm of the factor by which each member of a batch is below the scale of its error.

    `height` holds the logarithms of the members. The scale is the largest of them or, if they are
    larger still, the `others`: the logarithms of the integrals that these are divided by.
    """
    height = np.fmax(height, _LEAST_LOG)
    return reduce(np.fmax, others, height.max(axis=0)) - height


class _GridCheck:
    """Tests, from the terms of a quadrature sum, whether its grid was wide and fine enough."""

    def __init__(self, terms: Array, total: Array, rule: Rule) -> None:
        self.terms, self.rule, self.size = terms, rule, rule.arithmetic.most(total)
        """`size` bounds the sum from above, since no grid need be finer than its rounding."""
        self.slack: Array = 0.0
        """The logarithm of the factor by which errors may exceed the usual share."""

    def _lost(self, part: Array, digits: float) -> float:
        """By how many digits `part` is too large to lie `digits` below the size of the sum."""
        log_size = self.rule.arithmetic.log_size

        def excess() -> float:
            ratios = log_size(part) - log_size(self.size) - self.slack
            return float(np.fmax.reduce(ratios, axis=None, initial=-np.inf)) / LN10 + digits

        if (lost := excess()) <= 0:
            return lost
        # The sum may have cancelled, which says nothing against the grid.
        self.size = self.rule.arithmetic.most(abs(self.terms).sum(axis=0))
        return excess()

    def is_truncated(self, spec: GridSpec) -> bool:
        """Whether the terms at an infinite end are too large for the grid to stop there."""
        open_ends = [k for k, end in ((0, spec.lower), (-1, spec.upper)) if end is None]
        if not open_ends:
            return False
        edge = sum(abs(self.terms[k]) for k in open_ends)
        spare = 0 if spec.mesh is not None else 1 if spec.gaussian else 4
        return self._lost(edge, self.rule.digits + spare) > 0

    def shortfall(self, nodes: Grid) -> float:
        """The factor by which the grid should be finer."""
        wanted = defect_digits(self.rule.digits)
        lost = self._lost(defect(nodes.per_panel, self.terms, self.rule.arithmetic), wanted)
        return refinement_factor(wanted, lost)


def _distant_features(spec: GridSpec) -> list[Array]:
    """The centres of the features, and points beside the kinks, that lie outside the grid."""
    if not spec.gaussian or spec.centred:
        return []
    floats = spec.arithmetic.floats
    points = [-floats(feature.offset) / floats(feature.slope) for feature in spec.features]
    points += [floats(kink) * (1 + side * _BESIDE_KINK) for kink in spec.kinks for side in (-1, 1)]
    far = [(spec.reach < abs(point)) & (abs(point) < FARTHEST_FEATURE) for point in points]
    return [
        np.where(mask, p, spec.reach) for p, mask in zip(points, far, strict=True) if mask.any()
    ]


def _log_heights(integrands: Integrands, spec: GridSpec, points: Array) -> list[Array]:
    """The logarithm of each integrand times exp(-t²/2) at the points; -∞ where it has no value."""
    arithmetic = spec.arithmetic
    heights = (arithmetic.log_size(v) - points**2 / 2 for v in integrands(arithmetic.lift(points)))
    return [np.where(np.isnan(height) | (height == np.inf), -np.inf, height) for height in heights]


def _has_far_mass(
    integrands: Integrands, spec: GridSpec, rule: Rule, totals: dict[int, Array]
) -> bool:
    """Whether an integrand is significant at a feature that lies beyond the grid.

    This test is cheap enough for a search, which does not verify its grids.
    """
    points = _distant_features(spec) if totals else []
    if not points:
        return False
    rim = (-spec.reach, spec.reach, *points, np.zeros((1,) * spec.ndim))
    heights = _log_heights(integrands, spec, np.stack(np.broadcast_arrays(*rim)[:-1]))
    least = {k: rule.arithmetic.log_size(total) - rule.digits * LN10 for k, total in totals.items()}
    # A sum that cancels is no measure of the integrand, hence the floor at the grid's own edge.
    return any(
        (heights[k][2:] > np.maximum(least[k], heights[k][:2].max(axis=0))).any() for k in totals
    )
