"""Builds quadrature grids: the trapezoid rule where it is cheap, Gauss–Legendre panels elsewhere.

For an integrand that is analytic in a strip about the real axis and decays as a Gaussian, the error
of the trapezoid rule falls as exp(-2π·strip/step) (Trefethen and Weideman 2014), which sets the
step. If the strip is narrow, or there are kinks, the range is divided into panels instead. They end
at each kink and shrink geometrically towards each feature (Davis and Rabinowitz 1984). `defect`
estimates the error of either rule from its own terms.

Arrays have the nodes on their first axis and the enclosing integrals' axes after it, so that one
grid serves a whole batch, each member with break points of its own.

A result is computed in two passes, whose difference measures its error. The second is *staggered*:
its nodes differ from the first one's, and it is slightly finer and longer. A *cusp* is a point at
which the integrand may be singular, as √x and ln x are at 0. An arithmetic that `tabulates` is Arb,
in which functions are dear enough to be kept in tables. A quadrature point is a "node" here, unless
it is said to be one of the graph.
"""

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from replica.numerics.arithmetic.balls import Array
from replica.numerics.arithmetic.limits import HUGE
from replica.numerics.graph.nodes import Node

LN10 = math.log(10)
# The ends of panels are placed in doubles, which can be halved little more often than this.
MOST_HALVINGS = 900
# One evaluation refines its grid at most so often, and leaves the rest to the error estimate.
MOST_REFINEMENTS = 3
# A feature that is narrower than this is a cusp or a singularity.
CUSP_STRIP = 1e-8
# Features are sought out to this many widths. Further out, doubles round t²/2 by more than 10.
FARTHEST_FEATURE = 1e9
# The golden section: a point, or a share of a step, at which no integrand is likely to be singular.
GENERIC_POINT = 0.38196601
# A grid reaches as far as so many more digits would need, for an integrand that grows as a power.
TAIL_SPARE_DIGITS = 4
# Masses that fall more slowly than this from panel to panel belong to x^-1/4 or worse.
_LEAST_SINGULAR = 0.6
# The equal panels into which the bulk of the Gaussian is divided.
_ENVELOPE_PANELS = 6
# Steps and lengths are rounded to so many values between powers of two, so that grids recur.
_STEPS_PER_OCTAVE = 8
# Poles of higher order cost about this much, and a grid that has to be redone costs more.
_SPARE_DIGITS = 1.5
# A tabulated node costs this much less than one at which the special functions are evaluated.
_TABLE_GAIN = 4
# Without a table, the trapezoid rule is still preferred up to this ratio of its nodes to the
# panels'.
_TRAPEZOID_GAIN = 1.5
# The order of Gauss–Legendre on a panel that is about as long as its distance from a singularity.
_NODES_PER_DIGIT, _LEAST_NODES = 0.72, 3
# The share of the halvings towards a cusp that the first of the two passes makes.
_UNSTAGGERED_HALVINGS = 0.8
# A feature whose argument has a smaller slope than this is taken to be absent.
_LEAST_SLOPE = 1e-200
# Grading stops at this share of a Gaussian's even panel, which would otherwise leave a sliver.
_LAST_GRADING = 0.75
# The digits by which the rule of half the order may fall short of half the digits wanted.
_DEFECT_ALLOWANCE = 0.75
# A grid is credited with at least these digits, so that the factor of its refinement is finite.
_LEAST_DEFECT_DIGITS = 0.5
# A refinement overshoots the predicted density by the first factor, and grows by at most the
# second.
_SAFETY, _MOST_GROWTH = 1.12, 3.0
# Panels stop halving towards a cusp this many bits short of the precision, so that ends differ.
_CUSP_GUARD_BITS = 10
# The equal panels into which a finite range is divided.
_FINITE_PANELS = 4
# Beyond so many widths from a feature, panels under the Gaussian measure triple and do not double.
_TRIPLING_FROM = 16


Arithmetic = Any
Value = TypeVar("Value")
Evaluate = Callable[[Array], list[Array]]
"""Several functions of the variable of integration, at an array of points."""


class Feature(NamedTuple, Generic[Value]):
    """A place where an integrand changes quickly, over a distance of about strip/|slope|.

    It lies where offset + slope·t is zero. Those two are nodes of the graph while a kernel is
    planned, and arrays once the kernel has evaluated them.
    """

    offset: Value
    slope: Value
    strip: float
    """The half-width, in offset + slope·t, of the strip in which the integrand is analytic."""
    argument: Node | None = None
    """The node whose value is offset + slope·t, if there is one. Functions of it are tabulated."""

    def evaluated(self, value: Callable[[Value], Array]) -> "Feature[Array]":
        """The same feature, with the values of its offset and its slope in place of their nodes."""
        return Feature(value(self.offset), value(self.slope), self.strip, self.argument)


@dataclass
class GridSpec:
    """What is known of an integrand before it is evaluated, from which its grid is built."""

    arithmetic: Arithmetic
    ndim: int
    """The number of axes of the batch."""
    gaussian: bool
    """Whether the integral is taken with the standard Gaussian measure."""
    lower: Array | None
    upper: Array | None
    """The ends of the range. None stands for an infinite one."""
    features: list[Feature]
    kinks: list[Array]
    reach: float
    """How many widths from a peak the integrand is negligible."""
    width: Array
    """The width of the peak at the origin, in floats. It is 1 for the Gaussian measure alone."""
    centred: bool
    """Whether every feature lies at the origin."""
    is_plain: bool = False
    """Whether the integrands' form shows that the proposed grid misses nothing: they grow as powers
    at most, and change quickly only about one centre, which lies inside the grid."""
    cusped: bool = False
    """Whether any feature is a cusp."""
    divides: bool = False
    """Whether a denominator may vanish, so that no node should lie at a round number."""
    corners: list[Array] = field(default_factory=list)
    """The kinks and the finite ends, each once."""
    has_unlocated_features: bool = False
    """Whether there are kinks or features whose places are not known."""
    mesh: Array | None = None
    """The ends of the panels, in floats, where the verifier has replaced the proposed grid."""
    mesh_resolution: float = 0.0
    """The distance below which the mesh resolves nothing, and grading towards features must."""

    def column(self, values: Array) -> Array:
        """`values` along the axis of the nodes, shaped to broadcast against the batch."""
        return values.reshape(values.shape + (1,) * self.ndim)


class Grid(NamedTuple):
    """The nodes and weights of a quadrature rule. The weights include any Gaussian measure."""

    nodes: Array
    weights: Array
    per_panel: int = 0
    """The number of Gauss–Legendre nodes on each panel, or 0 for the trapezoid rule."""
    table: tuple[Hashable, Hashable, Array] | None = None
    """The argument in which the grid is even, a key for its values there, and those values."""
    innermost: Sequence[tuple[int, int]] = ()
    """Each panel that ends on a cusp, and the side on which its neighbours double in length."""


def gaussian_reach(digits: float) -> float:
    """The number of standard deviations beyond which a Gaussian average may be truncated."""
    return math.sqrt(2 * LN10 * (digits + TAIL_SPARE_DIGITS))


def cusp_feature(
    point: Array, arithmetic: Arithmetic, halvings: float, staggered: bool, least: float = 0
) -> Feature:
    """The feature that makes the panels halve `halvings` times towards a cusp at `point`.

    An unstaggered grid halves less often: otherwise the two passes would share the error of the
    last panel, and agree. At the origin, where no precision limits them, there are at `least` so
    many.
    """
    scale = 1 + _largest(abs(arithmetic.floats(point)))
    fewest = least if scale == 1 else 0
    halvings = max(min(arithmetic.bits() - _CUSP_GUARD_BITS, halvings, MOST_HALVINGS), fewest)
    halvings *= 1 if staggered else _UNSTAGGERED_HALVINGS
    return Feature(-point, arithmetic.lift(1.0), scale * 2.0**-halvings)


def grid(spec: GridSpec, digits: float, density: float, staggered: bool) -> Grid:
    """The cheaper of the two rules that should give `digits`, made `density` times as fine.

    The trapezoid rule needs an analytic integrand that decays on both sides, so it is considered
    only with the Gaussian measure and without kinks. The two rules are compared by their numbers of
    nodes.
    """
    per_panel = _per_panel(digits, density, staggered)
    if spec.gaussian and not spec.kinks and spec.mesh is None:
        rates = [_largest(rate * spec.width) for rate in _steepness(spec)]
        strip, step = _strip_and_step(rates, digits, density)
        length = 2 * spec.reach / _ENVELOPE_PANELS
        # The even panels, and on either side of a feature one for each halving down to its strip.
        panels = _ENVELOPE_PANELS + 2 * max(math.log2(length / strip) + 1, 0)
        # A table holds the functions of one argument, so it saves most if there is no other.
        tabulated = _tabulated_feature(spec, rates)
        gain = (
            _TABLE_GAIN
            if tabulated is not None and np.count_nonzero(rates) == 1
            else _TRAPEZOID_GAIN
        )
        if 2 * spec.reach / step <= gain * panels * per_panel:
            return _trapezoid(spec, step, staggered, tabulated)
    return _panels(spec, per_panel)


def grid_over(
    spec: GridSpec,
    lower: Array,
    upper: Array,
    width: float,
    digits: float,
    density: float,
    staggered: bool,
) -> Grid:
    """A grid without a measure over the union of the intervals from `lower` to `upper`.

    It resolves the features of `spec`, and also a Gaussian of this `width` that is centred
    anywhere.

    This is the table of a convolution. Its nodes, or the ends of its panels, are multiples of one
    spacing, so that overlapping intervals share them. If panels are chosen, `spec.mesh` is set.
    """
    per_panel, lift = _per_panel(digits, density, staggered), spec.arithmetic.lift
    rates = [_largest(rate * width) for rate in _steepness(spec)]
    strip, step = _strip_and_step(rates, digits, density)
    length, span = 2 * gaussian_reach(digits) / _ENVELOPE_PANELS, (upper - lower).sum() / width
    panels = span / length + 2 * max(math.log2(length / strip) + 1, 0)
    is_even = not spec.kinks and span / step <= panels * per_panel
    spacing = _short_binary(width * (step if is_even else length), math.floor)
    ends = zip(np.floor(lower / spacing) - 1, np.ceil(upper / spacing) + 1, strict=True)
    if is_even:
        # In pairs, so that every other node makes a rule half as fine.
        multiples = np.unique(np.concatenate([np.arange(a - a % 2, b + b % 2) for a, b in ends]))
        return Grid(
            lift(spacing * (multiples + staggered / 2)), lift(np.full(len(multiples), spacing))
        )
    spec.mesh = spacing * np.concatenate([np.arange(a, b + 1) for a, b in ends])
    spec.mesh_resolution = spacing
    return _panels(spec, per_panel)


def _per_panel(digits: float, density: float, staggered: bool) -> int:
    """The number of nodes on a panel. A staggered grid gets more, so that it is the better one."""
    return math.ceil((_NODES_PER_DIGIT * digits + _LEAST_NODES + staggered) * density)


def _strip_and_step(rates: list[float], digits: float, density: float) -> tuple[float, float]:
    """The half-width of the strip of analyticity, and the step of the trapezoid rule.

    `rates` are the reciprocal widths of the features. The error is exp(-2π·strip/step), times the
    growth of the Gaussian across the strip.
    """
    # A strip wider than √(2·ln 10·digits) gains nothing: the Gaussian grows too fast across it.
    strip = 1 / max([*rates, 1 / math.sqrt(2 * LN10 * digits)])
    return strip, 2 * math.pi * strip / (LN10 * (digits + _SPARE_DIGITS) + strip**2 / 2) / density


def _steepness(spec: GridSpec) -> list[Array]:
    """The reciprocal width of each feature, in floats."""
    return [abs(spec.arithmetic.floats(feature.slope)) / feature.strip for feature in spec.features]


def _largest(values: Array) -> float:
    """The largest finite value in a batch."""
    top = float(values.max() if values.ndim else values)
    return top if math.isfinite(top) else float(values.max(initial=0, where=np.isfinite(values)))


def _tabulated_feature(spec: GridSpec, rates: list[float]) -> Feature | None:
    """The steepest feature, if the functions of its argument can be kept in a table.

    The argument then takes the same values at the nodes whatever its slope is, so the table
    outlives a change of the parameters. That needs a single integral, and an offset of zero.
    """
    if not spec.arithmetic.tabulates or spec.ndim or not rates:
        return None
    feature = spec.features[rates.index(max(rates))]
    usable = feature.argument is not None and max(rates) > _LEAST_SLOPE and feature.offset.is_zero()
    return feature if usable else None


def _trapezoid(spec: GridSpec, step: float, staggered: bool, tabulated: Feature | None) -> Grid:
    """The trapezoid rule with the Gaussian measure.

    Its nodes are evenly spaced in the argument of the `tabulated` feature if there is one, and
    otherwise in units of the width.
    """
    arithmetic = spec.arithmetic
    if tabulated is None:
        scale, stretch = 1.0, arithmetic.lift(spec.width)
    else:
        scale, stretch = abs(float(tabulated.slope)) * float(spec.width), 1 / tabulated.slope
    # Steps and lengths are rounded, so that nearby values of the parameters share their tables.
    spacing = _short_binary(step * scale, math.floor)
    steps = spec.reach * scale / spacing
    if staggered:
        # Past any length that the first pass rounded up to, or both would drop the same tail.
        count = math.ceil(_short_binary(steps * (1 + 1 / _STEPS_PER_OCTAVE) + 2, math.ceil))
    else:
        count = math.ceil(_short_binary(steps, math.ceil))
    values = _multiples(arithmetic, spacing, count, staggered)
    if spec.divides:
        # A removable pole does no harm between nodes, and the two grids see a true one differently.
        nodes = spec.column(values + spacing * GENERIC_POINT / 2) * stretch
        return Grid(nodes, arithmetic.function("phi")(nodes) * (abs(stretch) * spacing))
    nodes = spec.column(values) * stretch
    table = None if tabulated is None else (tabulated.argument, (spacing, count, staggered), values)
    return Grid(nodes, arithmetic.gaussians(nodes, abs(stretch) * spacing), table=table)


def _short_binary(value: float, rounded: Callable[[float], float]) -> float:
    """`value` rounded to a binary fraction of few bits, whose multiples are exact."""
    mantissa, exponent = math.frexp(value)
    return math.ldexp(rounded(mantissa * 2 * _STEPS_PER_OCTAVE) / (2 * _STEPS_PER_OCTAVE), exponent)


@lru_cache(maxsize=64)
def _multiples(arithmetic: Arithmetic, spacing: float, count: int, staggered: bool) -> Array:
    """The multiples of `spacing` out to ±`count`; if staggered, the points between."""
    return arithmetic.lift(spacing * (np.arange(-count, count + (not staggered)) + staggered / 2))


def _panels(spec: GridSpec, per_panel: int) -> Grid:
    """The composite Gauss–Legendre rule on the panels that `proposed_edges` gives."""
    arithmetic = spec.arithmetic
    points, first, last = proposed_edges(spec)
    ends = np.sort(np.minimum(np.maximum(points, first), last), axis=0)
    lower, upper = ends[:-1], ends[1:]
    # Ends outside the range were clipped to it. A panel that is empty for the whole batch is
    # dropped, but one is always kept.
    used: Array = np.asarray(upper != lower).reshape(len(lower), -1).any(axis=1)
    used[0] |= not used.any()
    lower, upper = lower[used][:, None], upper[used][:, None]
    points, shares = map(spec.column, arithmetic.legendre(per_panel))
    half = (upper - lower) / 2
    if spec.cusped:
        # Breakpoints that coincide, to rounding, would put nodes on the cusp itself.
        # So a panel of a few roundings is moved to a generic point, with no weight.
        slack = abs(arithmetic.floats(lower)) * 2.0 ** (3 - min(arithmetic.bits(), 1000))
        empty = arithmetic.floats(half) <= slack
        lower = np.where(empty, ends[0] + (ends[-1] - ends[0]) * GENERIC_POINT, lower)
        half = np.where(empty, arithmetic.lift(0.0), half)
    shape = (-1, *ends.shape[1:])
    nodes = ((lower + half) + half * points).reshape(shape)
    weights = (half * shares).reshape(shape)
    if spec.gaussian:
        weights = arithmetic.function("phi")(nodes) * weights
    elif spec.lower is not None and spec.upper is not None:
        # Ends that descend change the sign.
        weights = arithmetic.select(spec.upper - spec.lower, weights, -weights)
    is_single = spec.cusped and arithmetic.tabulates and not spec.ndim
    innermost = _innermost(spec, lower.ravel(), half.ravel()) if is_single else ()
    return Grid(nodes, weights, per_panel, innermost=innermost)


def _innermost(spec: GridSpec, lower: Array, half: Array) -> list[tuple[int, int]]:
    """The index of each panel that ends on a cusp, and the side on which its neighbours lie."""
    floats, found = spec.arithmetic.floats, []
    lengths = 2 * floats(half)
    for feature in (feature for feature in spec.features if feature.strip < CUSP_STRIP):
        above = int(np.abs(floats(lower + feature.offset / feature.slope)).argmin())
        # The panel above the cusp, that below, and the last, for a cusp at the upper end. One
        # counts only if it and its next two have the lengths 1, 1 and 2 that halving gives.
        beside = [(above, 1), (above - 1, -1), (len(lengths) - 1, -1)]
        for panel, side in dict.fromkeys(beside):
            row = [k for k in (panel, panel + side, panel + 2 * side) if 0 <= k < len(lengths)]
            if len(row) == 3 and np.allclose(lengths[row] / feature.strip, [1, 1, 2]):
                found.append((panel, side))
    return list(dict.fromkeys(found))


def with_remainders(terms: Array, nodes: Grid, arithmetic: Arithmetic) -> Array:
    """The terms of a sum, with the mass of each panel that ends on a cusp extrapolated.

    That mass is taken as the rest of the geometric series that the two neighbouring panels begin.
    This is Aitken's (1926) extrapolation, and exact for a power. It spares x^-0.9 a thousand
    halvings.
    """
    panels = terms.reshape(-1, nodes.per_panel).copy()
    for panel, side in nodes.innermost:
        near, far = (panels[panel + k * side].sum() for k in (1, 2))
        # A milder singularity needs no extrapolation, and a ratio of 1 or more diverges.
        if _LEAST_SINGULAR < near / far < 1:
            # The series sums to near²/(far - near), and Legendre's weights to 2.
            panels[panel] = arithmetic.legendre(nodes.per_panel)[1] * (near**2 / (far - near) / 2)
    return panels.ravel()


def proposed_edges(spec: GridSpec) -> tuple[Array, Array, Array]:
    """The ends of the panels, in no order, and the two between which the integral is taken.

    Panels are even over the bulk, or follow the mesh, and shrink geometrically towards each
    feature.
    """
    arithmetic, reach = spec.arithmetic, spec.reach
    lift, midpoints = arithmetic.lift, arithmetic.midpoints
    zero = lift(0.0)
    rows = [_row(spec, midpoints(kink)) for kink in spec.kinks]
    graded = _centres_and_widths(spec)
    given = [midpoints(end) for end in (spec.lower, spec.upper) if end is not None]
    if len(given) == 2:
        first, last = np.minimum(*given), np.maximum(*given)
        longest = _largest(arithmetic.floats(last - first)) / 2
        bulk = first + (last - first) * spec.column(lift(np.linspace(0, 1, _FINITE_PANELS + 1)))
    elif spec.gaussian:
        first, last, longest = lift(-reach), lift(reach), 2 * reach / _ENVELOPE_PANELS
        bulk = spec.column(lift(np.linspace(-reach, reach, _ENVELOPE_PANELS + 1)))
    else:
        # With neither a measure nor a second end, panels double away from the finite end, or from
        # 0.
        origin, longest = (given or [zero])[0], 2 * reach
        first = origin - reach if spec.lower is None else origin
        last = origin + reach if spec.upper is None else origin
        bulk = _row(spec, origin)
        graded.append((origin, np.float64(1)))
    if spec.mesh is not None:
        bulk, longest = lift(spec.mesh), spec.mesh_resolution
        first = lift(spec.mesh.min(axis=0)) if spec.lower is None else first
        last = lift(spec.mesh.max(axis=0)) if spec.upper is None else last
    rows += [bulk, _row(spec, first), _row(spec, last)]
    for centre, width in graded:
        offsets = spec.column(_geometric_offsets(longest / float(np.min(width)), spec.gaussian))
        if len(offsets) > 1:
            rows.append(centre + lift(np.clip(offsets * width, -longest, longest)))
    points = midpoints(stacked(rows))
    # Balls cannot be sorted with a NaN among them.
    if points.dtype == object:
        points = np.where(np.isnan(arithmetic.floats(points)), zero, points)
        first, last = midpoints(first), midpoints(last)
    return points, first, last


def _centres_and_widths(spec: GridSpec) -> list[tuple[Array, Array]]:
    """The centre and width of each feature; of those at one centre, the narrowest."""
    arithmetic = spec.arithmetic
    found: list[tuple[Array, Array]] = []
    for feature, rates in zip(spec.features, _steepness(spec), strict=True):
        if _largest(rates) < _LEAST_SLOPE:
            continue
        centre = arithmetic.midpoints(-feature.offset / feature.slope)
        width = feature.strip / abs(arithmetic.floats(feature.slope))
        if (
            not np.isfinite(width).all()
            or not width.all()
            or not np.isfinite(arithmetic.floats(centre)).all()
        ):
            # A member of the batch that lacks this feature gets a harmless one of width 1 at 0.
            sound = np.isfinite(width) & (width > 0) & np.isfinite(arithmetic.floats(centre))
            centre, width = (
                np.where(sound, centre, arithmetic.lift(0.0)),
                np.where(sound, width, 1.0),
            )
        for index, (other, other_width) in enumerate(found):
            if np.all(other == centre):
                found[index] = centre, np.minimum(width, other_width)
                break
        else:
            found.append((centre, width))
    return found


def _geometric_offsets(top: float, gaussian: bool) -> Array:
    """The offsets 0, ±1, ±2, ±4, … of the panels from a feature, in its width, up to `top`.

    Far from the feature a ratio of 3 is as accurate, and is used with the Gaussian measure.
    """
    steps, step = [], 1.0
    while step < min(top, HUGE) * (_LAST_GRADING if gaussian else 1):
        steps.append(step)
        step *= 2 if step < _TRIPLING_FROM or not gaussian else 3
    return np.array([0.0, *steps, *(-step for step in steps)])


def _row(spec: GridSpec, value: Array) -> Array:
    """A value for each member of the batch, as an array of one node."""
    value = np.asarray(value)
    return value.reshape((1,) * (spec.ndim + 1 - value.ndim) + value.shape)


def stacked(rows: list[Array]) -> Array:
    """Arrays of points joined along their first axis, with their batch axes broadcast."""
    shape = np.broadcast_shapes(*(row.shape[1:] for row in rows))
    return np.concatenate([np.broadcast_to(row, (len(row), *shape)) for row in rows])


def defect(per_panel: int, terms: Array, arithmetic: Arithmetic) -> Array:
    """An estimate of the error of a rule half as fine as the one that gave these `terms`.

    Relative to the sum, it is about the square root of this rule's own error.
    """
    if not per_panel:
        # The even and the odd nodes each make a trapezoid rule of twice the step.
        return abs(terms[::2].sum(axis=0) - terms[1::2].sum(axis=0))
    # The last Legendre coefficients of the integrand on each panel, of either parity.
    panels = terms.reshape(-1, per_panel, *terms.shape[1:])
    shape = (-1,) + (1,) * (terms.ndim - 1)
    polynomials = _last_polynomials(arithmetic, per_panel, arithmetic.bits())
    return sum(abs((panels * p.reshape(shape)).sum(axis=1)).sum(axis=0) for p in polynomials)


@lru_cache(maxsize=32)
def _last_polynomials(arithmetic: Arithmetic, count: int, bits: int) -> tuple[Array, Array]:
    """The Legendre polynomials of degrees `count` - 2 and `count` - 1, at that rule's nodes."""
    points = arithmetic.legendre(count)[0]
    last, current = points * 0 + 1, points
    for k in range(1, count - 1):
        following = ((2 * k + 1) * points * current - k * last) / (k + 1)
        last, current = current, arithmetic.midpoints(following)
    return last, current


def defect_digits(digits: float) -> float:
    """How many digits below a sum its `defect` must be, for the sum to have these `digits`."""
    return digits / 2 - _DEFECT_ALLOWANCE


def refinement_factor(wanted: float, lost: float) -> float:
    """How much finer a grid should be whose defect has `lost` digits fewer than are `wanted`.

    Both rules converge geometrically, so their digits grow in proportion to their density.
    """
    return 1.0 if lost <= 0 else wanted / max(wanted - lost, _LEAST_DEFECT_DIGITS)


def refined_density(density: float, factor: float, densest: float) -> float:
    """The density of the next grid, after one that should have been `factor` times as fine."""
    return min(density * min(_SAFETY * factor, _MOST_GROWTH), densest)
