"""Searches a nonlinear argument numerically for the narrow features that it causes.

A Gaussian of b·(t³ - a), for one, is a narrow peak at the argument's zero. The argument is sampled
across the range, and each change of sign or of direction gives a bracket. Each bracket is
subdivided until the argument changes by less than 1 across it, which gives the feature's centre and
width. The argument is smooth where the integrand is not, so a coarse scan is enough.

All is done in floats, for every member of a batch at once.

The *level* is what must change by about 1 for the integrand to change appreciably: the argument
itself, or its logarithm if the integrand is singular at its zero. Arrays have the sample points on
their first axis, and the batch on the others.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from replica.numerics.arithmetic.limits import GAUSSIAN_UNDERFLOW, HUGE, TINY
from replica.numerics.quadrature.failures import UnlocatedFeatureError
from replica.numerics.quadrature.features.nonlinear import Role
from replica.numerics.quadrature.grids import FARTHEST_FEATURE, Array, Feature, GridSpec, stacked

# The scan of (-1, 1). It is densest in the middle, and lopsided so as to miss round numbers.
_SCAN = np.sinh(np.linspace(-2.99, 2.997, 241)) / np.sinh(3)
# Further points about each feature that is known already, in units of its width.
_AROUND = np.sinh(np.linspace(-5, 5, 31))
# Those points are shifted by up to this much, differently for each feature.
_JITTER = 0.1
# The multiples of this, modulo 1, are spread evenly and never repeat.
_GOLDEN = (5**0.5 - 1) / 2
# The scan of an infinite end that no Gaussian damps, in units of the grid's reach.
_FAR_SCAN = np.geomspace(1.01, FARTHEST_FEATURE, 100)
# The points that subdivide a bracket, of which two neighbouring intervals are kept.
_SHARES = np.linspace(0, 1, 9)
# So many subdivisions narrow a bracket by 10¹³, which is about all that doubles resolve.
_MOST_SUBDIVISIONS = 22
# The exponents of the geometric sequence of points by which a second zero is sought near a first.
_NEARING = np.linspace(0, 1, 120)
# The least and the greatest share of the bracket at which that sequence ends.
_NEAREST, _LEAST_APPROACH = 1e-15, 0.5
# A feature that spans half a step of the scan, or 1/12 of its surroundings, hides no other.
_RESOLVED = 12
# An argument whose range over the whole scan is below this spans only a few widths of its function,
# so it is taken to hide nothing. This does not apply to singular roles.
_LEAST_VARIATION = 6.0
# An argument with more features than this is refused.
_MOST_FEATURES = 64
# A relative change between two samples that is smaller than this may be rounding.
_FLAT = 1e-9
# A feature within this relative distance of a known cusp is that cusp.
_AT_CUSP = 1e-9
# The relative rounding error allowed for in the values of an argument.
_LEVEL_ROUNDING = 1e-13
# A function does not vanish at a point if it changes by less than a thousandth at these distances.
_BESIDE, _STEADY = np.array([-1e-9, -1e-12, 0, 1e-12, 1e-9]), 1e-3


Function = Callable[[Array], Array]


class _Bracketed(NamedTuple):
    """One feature for each member of a batch, between two points well to either side of it."""

    real: Array
    """False for a member that has no such feature."""
    centre: Array
    width: Array
    lower: Array
    upper: Array
    crosses: Array
    """Whether the argument has opposite signs at those points."""


def scanned_features(
    argument: Function, role: Role, spec: GridSpec, cusps: list[Array]
) -> list[Feature]:
    """A feature at each zero and extremum of `argument`, apart from those at the `cusps`.

    A member of the batch that lacks one of the features gets the slope 0 for it.
    """
    ends = spec.lower is not None, spec.upper is not None
    found = _features(argument, role, _scan(spec), spec, ends)
    found += [second for feature in found for second in _close_pairs(argument, role, feature, spec)]
    features, lift = [], spec.arithmetic.lift
    for real, centre, width, *_ in found:
        for cusp in cusps:
            # The grid is graded towards a cusp already.
            real = real & (abs(centre - cusp) > _AT_CUSP * (1 + abs(cusp)))
        # The width 0 means that subdivision never settled. For the other roles that is expected,
        # and the feature is dropped. A pole on the real axis either cancels or makes two grids
        # disagree; an `EXPONENT` falls to -∞ where the integrand merely vanishes; and a `GAP` may
        # jump.
        if role in (Role.STEEP, Role.BRANCH) and np.any(real & (width == 0)):
            raise UnlocatedFeatureError(
                "An integrand has a singularity, or a feature too narrow to locate: write its "
                "argument in linear factors, such as (t - a)."
            )
        rate = 1 / np.where(real & (width > 0), width, np.inf)
        features.append(Feature(lift(-centre * rate), lift(rate), 1.0))
    return features


def may_vanish(argument: Function, place: Array, ndim: int) -> bool:
    """Whether `argument` may be zero at this place, in any member of a batch of `ndim` axes."""
    values = argument(place + (1 + abs(place)) * _BESIDE.reshape((-1,) + (1,) * ndim))
    return not np.all(np.ptp(values, axis=0) < _STEADY * np.abs(values).min(axis=0))


def _features(
    argument: Function, role: Role, points: Array, spec: GridSpec, ends: tuple[bool, bool]
) -> list[_Bracketed]:
    """The features that show in the argument's values at these ascending points.

    `ends` tells whether the first point and the last are ends of the range of integration.
    """
    values = argument(points)
    points, level = np.broadcast_to(points, values.shape), _level(values, role)
    size = np.abs(values)
    with np.errstate(invalid="ignore"):
        rise, crossing = np.diff(size, axis=0), values[1:-1] * values[2:] < 0
        # A minimum of |argument| may be a near miss of zero. A maximum matters only to a steep
        # function, as at the peak of an exponential.
        turning = (rise[:-1] < 0) & (rise[1:] >= 0)
        if not role.is_singular:
            turning |= (rise[:-1] > 0) & (rise[1:] <= 0)
        # On a plateau, rounding alone turns.
        slopes = np.abs(np.diff(level, axis=0)) / (1 + np.abs(level[1:]))
        marked = crossing | (turning & (slopes[:-1] + slopes[1:] > _FLAT))
        # At an end, or just beyond it, a feature shows only as a fall towards that end.
        marked[0] |= ends[0] & ((values[0] * values[1] < 0) | (rise[0] > 0) & (slopes[0] > _FLAT))
        marked[-1] |= ends[1] & (rise[-1] < 0) & (slopes[-1] > _FLAT)
        marked &= np.ptp(level, axis=0) > (0 if role.is_singular else _LEAST_VARIATION)
    count = int(marked.sum(axis=0).max())
    if count > _MOST_FEATURES:
        raise UnlocatedFeatureError("An integrand has too many narrow features: make it smoother.")
    found = []
    # Pass k takes the k-th mark of each member. Mark i brackets the points from i to i + 2.
    for index in np.argsort(~marked, axis=0, kind="stable")[:count]:
        centre, width = _narrowed(argument, role, _at(points, index), _at(points, index + 2), spec)
        # Two points further out on each side: the surroundings that `_close_pairs` searches.
        beyond = np.maximum(index - 2, 0), np.minimum(index + 4, len(points) - 1)
        lower, upper = (_at(points, k) for k in beyond)
        crosses = _at(values, beyond[0]) * _at(values, beyond[1]) < 0
        found.append(_Bracketed(_at(marked, index), centre, width, lower, upper, crosses))
    return found


def _close_pairs(
    argument: Function, role: Role, feature: _Bracketed, spec: GridSpec
) -> list[_Bracketed]:
    """The features that lie so close to `feature` that the scan showed both as one.

    They are sought at points that approach it geometrically from either side.
    """
    _, centre, width, lower, upper, crosses = feature
    # One zero explains a change of sign across the surroundings. Without such a change zeros come
    # in pairs, and subdivision has followed only one of them.
    doubtful = feature.real & ~crosses & (width > 0) & (_RESOLVED * width < upper - lower)
    if not doubtful.any():
        return []
    found, shares = [], spec.column(_NEARING)
    for end in (lower, upper):
        # The points stop two widths short of the centre, so as not to find `feature` again.
        nearest = np.clip(
            2 * width / np.maximum(abs(end - centre), TINY), _NEAREST, _LEAST_APPROACH
        )
        points = np.sort(centre + (end - centre) * nearest**shares, axis=0)
        found += _features(argument, role, points, spec, (False, False))
    return [second._replace(real=second.real & doubtful) for second in found]


def _scan(spec: GridSpec) -> Array:
    """Ascending points across the range, which also resolve the features known so far."""
    floats = spec.arithmetic.floats
    ends = [None if end is None else floats(end) for end in (spec.lower, spec.upper)]
    given = [end for end in ends if end is not None]
    reach = GAUSSIAN_UNDERFLOW if spec.gaussian else spec.reach
    # An infinite end is replaced by one at `reach` from the finite end, or else from 0.
    lower = ends[0] if ends[0] is not None else (given or [0])[0] - reach
    upper = ends[1] if ends[1] is not None else (given or [0])[0] + reach
    rows = [(lower + upper) / 2 + (upper - lower) / 2 * spec.column(_SCAN)]
    if not spec.gaussian and len(given) < 2:
        # Without a Gaussian to damp it, a feature matters however far out it is.
        middle, far = (given or [0])[0], spec.column(_FAR_SCAN * reach)
        lower, upper = (
            middle + side * 2 * FARTHEST_FEATURE * reach if end is None else end
            for side, end in zip((-1, 1), ends, strict=True)
        )
        rows += [
            middle + side * far for side, end in zip((-1, 1), ends, strict=True) if end is None
        ]
    # No two points may coincide, or a slope would look like a turn.
    for k, feature in enumerate(spec.features, start=1):
        around = spec.column(_AROUND + _JITTER * (k * _GOLDEN % 1))
        rows.append((around - floats(feature.offset)) / floats(feature.slope))
    points = stacked(rows)
    # All members need equally many points. So one that lies outside the range, or is not finite for
    # a slope of 0, is replaced by a spare point inside. The spare points are all distinct.
    spare = lower + (upper - lower) * spec.column(np.arange(1, len(points) + 1) * _GOLDEN % 1)
    inside = np.where((points - lower) * (upper - points) > 0, points, spare)
    return np.sort(stacked([inside, *(end + spec.column(np.zeros(1)) for end in given)]), axis=0)


def _level(values: Array, role: Role) -> Array:
    """The quantity that must change by about 1 for the integrand to change appreciably."""
    level = np.log(np.abs(values)) if role.is_singular else values
    return np.nan_to_num(level, posinf=HUGE, neginf=-HUGE)


def _at(array: Array, index: Array) -> Array:
    """For each member of the batch, the entry of `array` in the row that `index` gives for it."""
    return np.take_along_axis(array, np.asarray(index)[None], axis=0)[0]


def _narrowed(
    argument: Function, role: Role, lower: Array, upper: Array, spec: GridSpec
) -> tuple[Array, Array]:
    """The centre and the width of the feature in a bracket; the width is 0 if it is too narrow.

    Each round keeps the part of the bracket about a change of sign, or else about the extremum,
    until the level changes by less than 1 across it. Near an extremum the level is a parabola, so
    it would change by 1 across bracket/√change, which is taken as the width. At a simple zero the
    level is linear, and that formula errs on the narrow side, which is safe.
    """
    # No width exceeds 1, which is that of the Gaussian measure and is resolved by every grid.
    widest = np.ones(np.shape(lower))
    for _ in range(_MOST_SUBDIVISIONS):
        points = lower + (upper - lower) * spec.column(_SHARES)
        values = argument(points)
        points, size = np.broadcast_to(points, values.shape), np.nan_to_num(np.abs(values))
        level = _level(values, role)
        change = np.ptp(level, axis=0)
        if (settled := change < 1 + _LEVEL_ROUNDING * np.abs(level).min(axis=0)).all():
            break
        # A flat-topped peak is no wider than the last bracket across which it still changed.
        widest = np.where(settled, widest, np.minimum((upper - lower) / 2, 1))
        crossing = values[:-1] * values[1:] < 0
        peaked = (size[1:-1].max(axis=0) > np.maximum(size[0], size[-1])) & (not role.is_singular)
        extremum = np.where(peaked, size.argmax(axis=0), size.argmin(axis=0))
        best = np.where(crossing.any(axis=0), crossing.argmax(axis=0), extremum)
        nearer = (_at(points, np.clip(best + side, 0, len(points) - 1)) for side in (-1, 1))
        lower, upper = (
            np.where(settled, *ends) for ends in zip((lower, upper), nearer, strict=True)
        )
    width = np.minimum((upper - lower) / np.sqrt(change + TINY), widest)
    return (lower + upper) / 2, np.where(settled, width, 0.0)
