"""Decides whether a grid sees all of an integrand's mass, and supplies a mesh that does.

The whole range is divided into cells on which the integrand is bounded (`tails`, `subdivision`).
A grid is accepted if it has a node in each significant cell that had to be divided, and leaves only
negligible cells outside. The bounds on those are its truncation error.

Otherwise the cells become the panels of a new mesh. Cells that are still *pending*, that is,
unresolved at the resolution of doubles, cluster about singular points. Those are located in Arb and
tested for poles, and the panels are graded towards them.

All sizes of integrals are held as natural logarithms.
"""

from collections.abc import Callable, Sequence

import numpy as np

from replica.numerics.arithmetic.arrays import Flags, Reals
from replica.numerics.quadrature.failures import DivergentIntegralError, UnlocatedFeatureError
from replica.numerics.quadrature.grids import (
    GENERIC_POINT,
    LN10,
    Array,
    Evaluate,
    Feature,
    GridSpec,
    proposed_edges,
)
from replica.numerics.quadrature.verification.singularities import (
    Terms,
    has_pole,
    slopes,
    zeros_between,
)
from replica.numerics.quadrature.verification.subdivision import (
    RESOLUTION,
    CellBounds,
    by_member,
)
from replica.numerics.quadrature.verification.tails import Range, covering_cells

# A cell is negligible if it lies this many digits below the accuracy wanted, since cells add up.
_SPARE_DIGITS = 3
# A panel resolves a logarithm that ranges over this share of the e-folds wanted, or over so many.
_STEEPEST_SHARE, _LEAST_STEEPEST = 0.7, 18
# Doubles place the crossover of two Gaussian tails no better than this, even at the origin.
_WINDOW_RESOLUTION = 1e-12
# Rounding makes false zeros up to this relative distance from a double zero.
_FALSE_ZERO_RANGE = 1e-6
# A cluster of pending cells that is relatively wider than this is not due to a single point.
_WIDEST_CLUSTER = 1e-4
# More pending cells than this for each member are taken to be scattered by rounding.
_MANY_PENDING = 20
# A bound whose logarithm is below this is reported as zero.
_LOG_OF_ZERO = -1e18


CuspFeature = Callable[[Array], Feature]
"""Gives the feature that makes panels shrink towards a singular point."""


class GridVerifier:
    """Bounds a batch of integrands over their whole range, to judge grids that aim at `digits`.

    `bounds` gives the function that bounds them on cells, for the range of a logarithm that one
    panel resolves. They are `opaque` if a part is known only by samples, and `windowed` if they
    divide by a difference of Gaussian tails. The constructor raises if a tail diverges.
    """

    def __init__(
        self,
        bounds: Callable[[float], CellBounds],
        opaque: bool,
        spec: GridSpec,
        shape: tuple[int, ...],
        digits: float,
        windowed: bool = False,
    ) -> None:
        self._spec, self._shape, self._opaque = spec, shape, opaque
        self._least_resolution = _WINDOW_RESOLUTION if windowed else 0.0
        depth = LN10 * (digits + _SPARE_DIGITS)
        panels, self._core = self._proposal()
        is_open = spec.lower is None, spec.upper is None
        span = Range(panels, self._core, is_open, spec.gaussian, opaque, windowed)
        steepest = max(_STEEPEST_SHARE * depth, _LEAST_STEEPEST)
        self._cells = covering_cells(bounds(steepest), span, depth)
        self._omitted = self._cells.integrals.unresolved
        """For each integrand and cell, a bound on the mass that the grid does not account for."""
        self._undecided = False
        """Whether a singular point could be told neither for a pole nor for a peak."""

    def accepts(self, nodes: Reals) -> bool:
        """Whether a grid has a node wherever the integrands have mass.

        Whether it has enough of them is for the driver to measure. The cells that an accepted grid
        leaves out are recorded for `truncation_errors`.
        """
        cells, nodes = self._cells, self._columns(nodes)
        outside = (cells.upper < nodes.min(axis=0)[cells.member]) | (
            cells.lower > nodes.max(axis=0)[cells.member]
        )
        # A cell that was never divided is a proposed panel, which has its nodes by construction.
        doubtful = np.flatnonzero(cells.divided & cells.significant & ~outside)
        near = nodes[:, cells.member[doubtful]]
        unseen = outside.copy()
        unseen[doubtful] = ~((cells.lower[doubtful] < near) & (near < cells.upper[doubtful])).any(0)
        matters = (cells.integrals.bound > cells.thresholds + _SPARE_DIGITS * LN10).any(axis=0)
        if (unseen & matters).any() or cells.pending.any() or self._close_kinks().size:
            return False
        self._omitted = np.where(unseen, cells.integrals.bound, self._omitted)
        return True

    def impose_mesh(self, terms: Terms, arguments: Evaluate, cusp_at: CuspFeature) -> None:
        """Sets the mesh of the `GridSpec` from the cells, and adds any singular points to it.

        `terms` and `arguments` evaluate the integrands' terms, and the subexpressions that may
        vanish at a singularity, in the arithmetic of the result.
        """
        cells, spec = self._cells, self._spec
        lowest, highest = (end[cells.member] for end in self._core)
        kept = cells.significant | ((cells.lower >= lowest) & (cells.upper <= highest))
        self._omitted = np.where(kept, cells.integrals.unresolved, cells.integrals.bound)
        pending, close_kinks = cells.pending, self._close_kinks()
        spec.mesh_resolution = 4 * RESOLUTION * float(np.nanmax(np.abs(close_kinks), initial=0))
        if pending.any():
            pending = self._grade_towards_singularities(pending, terms, arguments, cusp_at)
        starts = (kept & ~pending) | cells.runs(pending)[0]
        ends = cells.runs(kept | pending)[1]
        owners = np.concatenate([cells.member[starts], cells.member[ends]])
        mesh = by_member(np.append(cells.lower[starts], cells.upper[ends]), owners, cells.members)
        mesh = np.sort(np.vstack([mesh, close_kinks, *self._core]), axis=0)
        # One more panel at either end, so that the grid is seen to end in nothing.
        first, last = mesh[0], np.nanmax(mesh, axis=0)
        mesh = np.vstack([mesh, first - np.abs(first) / 16, last + np.abs(last) / 16])
        spec.mesh = self._batched(np.where(np.isnan(mesh), first, mesh))

    def truncation_errors(self, integrands: Evaluate) -> list[Array]:
        """For each integrand, a bound on what the grid leaves out; NaN if it has no value."""
        cells, arithmetic = self._cells, self._spec.arithmetic
        exp, lift = arithmetic.function("exp"), arithmetic.lift
        omitted = np.where(self._undecided & cells.integrals.unbounded, np.inf, self._omitted)
        logs = self._batched(cells.gathered(omitted, np.logaddexp))
        found = [
            exp(lift(np.where(log > _LOG_OF_ZERO, log, 0))) * lift(log > _LOG_OF_ZERO)
            for log in logs
        ]
        undefined = cells.integrals.undefined.any(axis=0) & (not self._opaque)
        if not undefined.any():
            return found
        # Doubles may have cancelled, so the arithmetic of the result decides.
        middles = (cells.lower + cells.upper)[undefined] / 2
        table = by_member(middles, cells.member[undefined], cells.members)
        nearest = np.where(np.isnan(table), np.inf, np.abs(table)).argmin(axis=0)
        points = np.nan_to_num(table[nearest, np.arange(cells.members)], nan=GENERIC_POINT)
        values = integrands(arithmetic.lift(self._batched(points[None])))
        zeros = (
            arithmetic.normalised(v * arithmetic.lift(np.zeros((1, *self._shape)))) for v in values
        )
        return [bound + zero[0].sum(axis=0) for bound, zero in zip(found, zeros, strict=True)]

    # The batch, as columns

    def _columns(self, rows: Array) -> Reals:
        """An array of points for the batch, flattened to one column for each member."""
        return np.broadcast_to(rows, (len(rows), *self._shape)).reshape(len(rows), -1)

    def _batched(self, columns: Reals) -> Reals:
        """An array with one column for each member, restored to the shape of the batch."""
        return columns.reshape(len(columns), *self._shape)

    def _proposal(self) -> tuple[Reals, tuple[Reals, Reals]]:
        """The ends of the proposed panels, and the two ends of the proposed grid, in floats."""
        floats = self._spec.arithmetic.floats
        points, *core = proposed_edges(self._spec)
        first, last = (np.broadcast_to(floats(end), self._shape).ravel() for end in core)
        return np.nan_to_num(self._columns(floats(points))), (first, last)

    # Below the resolution of doubles

    def _close_kinks(self) -> Reals:
        """The kinks outside the proposed grid that lie too close for a cell between them."""
        floats, kinks = self._spec.arithmetic.floats, self._spec.corners
        if len(kinks) < 2:
            return np.zeros((0, self._cells.members))
        places = np.sort([np.broadcast_to(floats(k), self._shape).ravel() for k in kinks], axis=0)
        close = np.diff(places, axis=0) < RESOLUTION * np.abs(places[1:])
        close &= (places[1:] < self._core[0]) | (places[1:] > self._core[1])
        return np.where(close, places[1:], np.nan)[close.any(axis=1)]

    def _grade_towards_singularities(
        self, pending: Flags, terms: Terms, arguments: Evaluate, cusp_at: CuspFeature
    ) -> Flags:
        """Grades the panels towards the singular point in each cluster of pending cells.

        It returns the cells of those clusters, and raises if a significant one has no point to
        explain it.
        """
        cells, spec, arithmetic = self._cells, self._spec, self._spec.arithmetic
        clusters = self._clusters(pending)
        matters = (cells.integrals.bound > cells.thresholds).any(axis=0)
        (first, last), scale = cells.runs(clusters), np.maximum(-cells.lower, cells.upper)
        width, narrow = cells.upper[last] - cells.lower[first], _WIDEST_CLUSTER * (1 + scale[first])
        # A wide cluster is not due to one point: the integrand oscillates there, or is rounding.
        cluster = np.cumsum(first) - 1
        wide = clusters & (width > narrow)[cluster]
        if arithmetic.tabulates and cells.integrals.unbounded[:, wide].any():
            self._singular_points(wide, terms, arguments)
        if (wide & (cells.integrals.sampled > cells.thresholds).any(axis=0)).any():
            raise UnlocatedFeatureError(
                "An integrand oscillates, or its terms cancel, too finely to be followed: "
                "write it in a form that does neither."
            )
        # What is wide and shows no mass is the rounding of terms that cancel.
        self._omitted = np.where(wide, cells.integrals.sampled, self._omitted)
        clusters &= ~wide
        if not clusters.any():
            return clusters
        first, last = cells.runs(clusters)
        widest = float((cells.upper[last] - cells.lower[first]).max())
        spec.mesh_resolution = max(spec.mesh_resolution, 4 * widest, self._least_resolution)
        if not arithmetic.tabulates:
            # Only Arb can tell a pole from a cusp.
            self._omitted = np.where(cells.integrals.unbounded & clusters, np.inf, self._omitted)
            return clusters
        points = self._singular_points(clusters, terms, arguments)
        places = np.array(
            [np.broadcast_to(arithmetic.floats(p), self._shape).ravel() for p in points]
        )
        places = places.reshape(len(points), cells.members)[:, cells.member]
        # Where terms cancel, as in t² - 2t + 1, rounding makes false zeros around the true one.
        distance = np.abs(places - cells.lower).min(axis=0, initial=np.inf)
        found = distance <= np.maximum(spec.mesh_resolution, _FALSE_ZERO_RANGE * scale)
        spec.mesh_resolution = max(
            spec.mesh_resolution, 4 * distance.max(initial=0, where=clusters & found)
        )
        if (clusters & matters & ~found).any():
            raise UnlocatedFeatureError(
                "An integrand has a singularity that cannot be located: write the argument that "
                "vanishes there in factors, such as (t - a)."
            )
        features = list(map(cusp_at, points))
        finest = min((feature.strip for feature in features), default=1.0)
        if not cells.integrals.unbounded[:, clusters].any():
            # Under a bound, panels need shrink only until the last holds a negligible mass.
            excess = np.fmax.reduce(cells.integrals.bound - cells.thresholds, axis=0, initial=0)
            enough = ((cells.upper - cells.lower) * np.exp(-excess))[clusters].min()
            if enough > finest:
                # An ordinary feature of that width: the last panel at a cusp is extrapolated.
                finest = float(enough)
                features = [Feature(f.offset / finest, f.slope / finest, 1.0) for f in features]
        spec.features += features
        spec.kinks += points
        spec.cusped = True
        # A bounded peak may be narrower still than the last of those panels.
        shrink = np.minimum(np.log(finest / (cells.upper - cells.lower)), 0)
        self._omitted = np.where(clusters & found, cells.integrals.bound + shrink, self._omitted)
        return clusters

    def _clusters(self, pending: Flags) -> Flags:
        """The pending cells, and the short gaps that rounding leaves between them."""
        cells, index = self._cells, np.arange(len(pending))
        before = np.maximum.accumulate(np.where(pending, index, 0))
        after = np.minimum.accumulate(np.where(pending, index, len(index) - 1)[::-1])[::-1]
        between = pending[before] & pending[after] & (cells.member[before] == cells.member[after])
        gap = cells.lower[after] - cells.upper[before]
        are_many = pending.sum() > _MANY_PENDING * cells.members
        return pending | (
            between & are_many & (gap < _FALSE_ZERO_RANGE * (1 + np.abs(cells.lower)))
        )

    def _singular_points(self, clusters: Flags, terms: Terms, arguments: Evaluate) -> list[Array]:
        """The points in these clusters at which a known feature lies, or an argument vanishes.

        It raises if one of them is a pole.
        """
        cells, spec, arithmetic = self._cells, self._spec, self._spec.arithmetic
        first, last = cells.runs(clusters)
        width = cells.upper[last] - cells.lower[first]
        lower, upper = (
            self._batched(by_member(ends, cells.member[first], cells.members))
            for ends in (cells.lower[first] - width, cells.upper[last] + width)
        )
        floats, centres = arithmetic.floats, [(s, -s.offset / s.slope) for s in spec.features]
        known = [*spec.kinks, *(centre for feature, centre in centres if feature.argument)]
        known += [end for end in (spec.lower, spec.upper) if end is not None]
        points: list[Array] = []
        for a, b in zip(lower, upper, strict=True):
            reach = b - a + _FALSE_ZERO_RANGE * abs(a) + self._least_resolution
            inside = [p for p in known if np.any(abs(floats(p) - a) <= reach)]
            inside += zeros_between(arguments, a, b, GENERIC_POINT, arithmetic)
            # As where one tail overtakes another, and no argument vanishes.
            sharp = (c for s, c in centres if np.any(s.strip < reach * abs(floats(s.slope))))
            inside = inside or [p for p in sharp if np.any(abs(floats(p) - a) <= reach)]
            touching = zeros_between(slopes(arguments, arithmetic), a, b, GENERIC_POINT, arithmetic)
            for point in inside or touching:
                if not any(_coincide(point, other) for other in points):
                    points.append(point)
        if cells.integrals.unbounded[:, clusters].any():
            for point in sorted(points, key=lambda p: np.min(abs(floats(p)))):
                # An end of the range is one point for the whole batch.
                each = np.broadcast_to(point, self._shape) if spec.ndim else point
                if verdict := has_pole(terms, each, _inward(point, spec), arithmetic):
                    raise DivergentIntegralError.at_pole(None if spec.ndim else float(point))
                self._undecided |= verdict is None
        return points


def _inward(point: Array, spec: GridSpec) -> list[int]:
    """The sides of a point, as ±1, that the integral covers. Past its end, exp(-1/x) is no pole."""
    for end, other, side in ((spec.lower, spec.upper, 1), (spec.upper, spec.lower, -1)):
        if end is not None and _coincide(point, end):
            rest = side if other is None else np.ravel(spec.arithmetic.floats(other - end))
            return [s for s in (1, -1) if np.any(s * rest > 0)]
    return [1, -1]


def _coincide(a: Array, b: Array) -> bool:
    """Whether two points cannot be told apart in any member of the batch."""
    gaps: Sequence[Array] = np.ravel(a - b).tolist()
    return not any(gap > 0 or gap < 0 for gap in gaps)
