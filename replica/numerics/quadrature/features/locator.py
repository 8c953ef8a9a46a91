"""The entry point of the search for features: from a group of integrals to their `GridSpec`.

The work has two stages. When a kernel is planned, `FeatureLocator` analyses the integrands' graph
once, and lists the nodes whose values it will need. At each evaluation it is given those values,
scans the nonlinear arguments, and returns the places and widths from which `grids` builds a grid.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from itertools import combinations
from typing import NamedTuple

import numpy as np
from flint import arb

from replica.numerics.arithmetic.floats import Floats
from replica.numerics.arithmetic.limits import FEW_ROUNDINGS
from replica.numerics.graph.calculus import curved_tests
from replica.numerics.graph.nodes import BINDING, Graph, Node, dependants
from replica.numerics.quadrature.driver import Rule
from replica.numerics.quadrature.failures import UnlocatedFeatureError
from replica.numerics.quadrature.features.closed_form import closed_form_features
from replica.numerics.quadrature.features.decay import envelope_width, grows_as_a_power
from replica.numerics.quadrature.features.nonlinear import (
    needs_outer_refinement,
    nonlinear_arguments,
)
from replica.numerics.quadrature.features.scanning import may_vanish, scanned_features
from replica.numerics.quadrature.grids import (
    LN10,
    TAIL_SPARE_DIGITS,
    Arithmetic,
    Array,
    GridSpec,
    cusp_feature,
    gaussian_reach,
)

# A scanned feature counts as narrow if its reciprocal width is above this.
_NARROW_RATE = 10
# Kinks that are closer than this are one. Inputs reach 10⁻²⁰⁰.
_COINCIDENT = arb((1, -800))
# If rounding is a larger share than this of the gap between two kinks, doubles cannot give it.
_MOST_GAP_ERROR = 0.01
# A feature is taken to extend over so many units of its argument.
_FEATURE_WIDTHS = 4
# A feature that lies further out than this, as where a slope vanishes, does not lengthen a grid.
_AT_INFINITY = 1e30


Values = Mapping[Node, Array]


class Sampler(NamedTuple):
    """Evaluates one node in floats, from the values of its `imports` and points of the variable."""

    sample: Callable[[Values, Array], Array]
    imports: list[Node]


class FeatureLocator:
    """Locates the features of integrals that share their variable, their range and a grid.

    `sampler` compiles an argument that has to be scanned. The caller must evaluate the nodes in
    `imports` for `grid_spec`. `key` is equal for groups with the same features, which need like
    grids.
    """

    def __init__(
        self, graph: Graph, integrals: Sequence[Node], sampler: Callable[[Node], Sampler]
    ) -> None:
        self._binder, self._ends = integrals[0].data, integrals[0].args[1:]
        bodies, variable = [node.args[0] for node in integrals], self._binder.variable
        # Derivatives and error bounds are not `controlled`: they only share the others' grid.
        controlled = [node.args[0] for node in integrals if node.data.controlled] or bodies
        self._features, self._kinks = closed_form_features(graph, bodies, variable)
        edges = [*self._kinks, *self._ends]
        targets, cusps, self._divides = nonlinear_arguments(graph, controlled, variable, edges)
        sampler = cache(sampler)
        self._targets = [(sampler(argument), role) for argument, role in targets]
        self._cusps = [(place, factor and sampler(factor)) for place, factor in cusps]
        samplers = [*(s for s, _ in self._targets), *(s for _, s in self._cusps if s)]
        self._scan_imports = list(dict.fromkeys(node for s in samplers for node in s.imports))
        self._needs_outer_refinement = needs_outer_refinement(targets, variable)
        at_zero = all(feature.offset is graph.zero for feature in self._features)
        self._centred = at_zero and not (edges or targets or self._cusps)
        # Away from zero the peak would move as well as narrow.
        self._width = (
            envelope_width(graph, controlled, variable, self._features)
            if self._centred
            else graph.one
        )
        self.even = self._width is not graph.one and len(self._features) == 1
        """Whether the grid has as few nodes for a narrow integrand as for a wide one."""
        centres = {feature[:2] for feature in self._features}
        # For `GridSpec.is_plain`. Two features share a centre if they share offset and slope.
        has_one_centre = at_zero or len(centres) == 1
        self._has_plain_form = (
            self._binder.gaussian
            and has_one_centre
            and not (edges or targets or self._cusps)
            and (at_zero or all(feature.argument for feature in self._features))
            and grows_as_a_power(controlled, variable)
        )
        self._is_curved = any(curved_tests(graph, body, variable) for body in bodies)
        # A standalone integral lies in no other, and holds only elementary functions.
        self._is_standalone = not integrals[0].free and not any(
            node.op in (*BINDING, "special", "foreign") for node in dependants(bodies, variable)
        )
        places = tuple(node for feature in self._features for node in feature[:2])
        self.key = ((variable, self._binder.gaussian, self._binder.ends), places)
        self.imports = [
            self._width,
            *places,
            *edges,
            *(c.place for c in cusps),
            *self._scan_imports,
        ]

    def grid_spec(self, values: Values, ndim: int, rule: Rule) -> GridSpec:
        """The `GridSpec`, given the `values` of `imports` on a batch of `ndim` axes."""
        arithmetic, floats = rule.arithmetic, rule.arithmetic.floats

        def plain(node: Node) -> Array:
            """The value of a node: a ball in Arb, and otherwise a double without a scale."""
            return values[node] if arithmetic.tabulates else floats(values[node])

        given, gaussian = iter(self._ends), self._binder.gaussian
        lower, upper = (plain(next(given)) if finite else None for finite in self._binder.ends)
        features = [feature.evaluated(plain) for feature in self._features]
        known = {
            n: values[n] if arithmetic is Floats else floats(values[n])[()]
            for n in self._scan_imports
        }
        places = (
            place
            for place, factor in self._cusps
            if not factor or may_vanish(partial(factor.sample, known), floats(values[place]), ndim)
        )
        cusps = list(map(plain, dict.fromkeys(places)))
        kinks = [*map(plain, self._kinks), *cusps]
        depth = max(rule.digits, rule.tail_digits)
        # Without the measure, the reach is where exp(-|t|/2) has become negligible.
        reach = gaussian_reach(depth) if gaussian else 2 * LN10 * (depth + TAIL_SPARE_DIGITS)
        # A width that overflow has made 0 or NaN would hide the failure in a sum of zeros.
        width = floats(values[self._width])
        width = np.where(width > 0, width, 1.0)
        spec = GridSpec(
            arithmetic, ndim, gaussian, lower, upper, features, kinks, reach, width, self._centred
        )
        spec.corners = list(map(plain, dict.fromkeys([*self._kinks, *self._ends])))
        spec.has_unlocated_features = self._is_curved
        narrow = 0
        for ((sample, _), role), needs_refinement in zip(
            self._targets, self._needs_outer_refinement, strict=True
        ):
            try:
                found = scanned_features(
                    partial(sample, known), role, spec, list(map(floats, cusps))
                )
            except UnlocatedFeatureError:
                # A standalone integral goes on, marked as having features that are not located.
                if not self._is_standalone:
                    raise
                found, spec.has_unlocated_features = [], True
            narrow += needs_refinement and any(
                np.any(floats(feature.slope) > _NARROW_RATE) for feature in found
            )
            spec.features += found
        # Two narrow features may meet at a value of an outer variable that its grid cannot know.
        if narrow > 1:
            raise UnlocatedFeatureError(
                "An inner average has narrow features in two curved arguments, and where they "
                "cross cannot be located: change variables so that one argument is linear."
            )
        if not gaussian:
            spec.reach += 2 * _extent(spec)
        spec.features += [cusp_feature(c, arithmetic, rule.halvings, rule.staggered) for c in cusps]
        spec.cusped, spec.divides = bool(cusps), self._divides
        spec.is_plain = self._has_plain_form and (
            self._centred
            # The one centre must lie within the grid's reach.
            or all(np.all(abs(floats(f.offset)) <= reach * abs(floats(f.slope))) for f in features)
        )
        return spec

    def with_rounded_kinks(self, totals: list[Array], spec: GridSpec) -> list[Array]:
        """The integrals, with the error that the rounding of their kinks and ends causes.

        An integral over a narrow window is only as accurate as the distance between its two edges.
        """
        if len(spec.corners) < 2 or not self._is_standalone:
            return totals
        factor = 1 + _break_point_error(spec.corners, spec.arithmetic)
        return [total * factor for total in totals]


def _extent(spec: GridSpec) -> float:
    """The distance from the origin within which the kinks and the features lie, widths included."""
    floats = spec.arithmetic.floats
    places = [abs(floats(kink)) for kink in spec.kinks]
    places += [
        (abs(floats(feature.offset)) + _FEATURE_WIDTHS) / abs(floats(feature.slope))
        for feature in spec.features
    ]
    return float(max((np.max(p, initial=0, where=p < _AT_INFINITY) for p in places), default=0))


def _break_point_error(corners: Sequence[Array], arithmetic: Arithmetic) -> Array:
    """A relative error for an integral whose kinks or ends are rounded, and close together.

    It is the sum, over all pairs, of the relative rounding error of their distance. It is NaN where
    rounding hides whether anything lies between two of them.
    """
    total = arithmetic.lift(0.0)
    for a, b in combinations(corners, 2):
        if arithmetic.tabulates:
            gap = a - b
            if not gap.is_finite() or (gap.contains(0) and gap.rad() < _COINCIDENT):
                continue
            total += arb(0, gap.rad()) / gap
        else:
            share = np.nan_to_num(FEW_ROUNDINGS * (abs(a) + abs(b)) / abs(a - b), posinf=1.0)
            total = total + np.where(share < _MOST_GAP_ERROR, share, np.nan)
    return total
