"""The loop of a kernel that computes convolutions: from a table, or else as ordinary averages.

`quadrature.convolution` does the sums. This module arranges a batch into rows that can share a
table, and checks the result. A table's grid is not verified by interval bounds, so the staggered
pass also computes ordinary averages, which are, at a few of the centres. If no finer table agrees
with those, or a table would be too large, ordinary averages replace it.

A convolution is the graph's node "smoothed". Its *primal* is the function of which its body is a
derivative, and only primals control the table. A loop's *imports* are the nodes that it takes from
outside, and a *block* is its compiled body. The staggered pass is the second of the two by which
every result is computed.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from replica.numerics.arithmetic.arrays import Reals
from replica.numerics.arithmetic.floats import Scaled
from replica.numerics.arithmetic.limits import DIGITS_PER_BIT
from replica.numerics.graph.calculus import as_average
from replica.numerics.graph.nodes import Graph, Node, dependants
from replica.numerics.kernels.loops import NewBlock, Values, shape_of
from replica.numerics.quadrature.convolution import Convolution, Member, NoTableError, error_scale
from replica.numerics.quadrature.driver import GridRequirements, Rule
from replica.numerics.quadrature.features.closed_form import convolution_features
from replica.numerics.quadrature.grids import LN10, Array, GridSpec, gaussian_reach

# The distance, in deviations, between the centres at which a table is checked.
_CHECK_SPACING = 8.0
# A table is checked at most so often, and made this much finer after each disagreement.
_MOST_CHECKS, _REFINEMENT = 4, 1.3
# The digits of the working precision that rounding may take from either result.
_ROUNDING_DIGITS = 3
# The digits by which a table and its check may fall short of the accuracy wanted, and still agree.
_CHECK_SLACK_DIGITS = 1.5
# Beyond so many deviations from zero, doubles are too coarse to place a table about a centre.
_FARTHEST = 1e10


# A body with one of these operations on top may hold the variable as a term of its own.
_LINEAR = ("variable", "add", "sub", "neg", "hold")


class Convolutions:
    """The loop for all convolutions with one centre and one deviation, which share a table."""

    even = False

    def __init__(
        self,
        graph: Graph,
        members: list[Node],
        block: NewBlock,
    ) -> None:
        self.members, self._graph, self._new_block = members, graph, block
        self._variable = graph.variable(members[0].data.variable)
        self._centre, self._deviation = members[0].args[1:3]
        self._primals = list(dict.fromkeys(member.args[3] for member in members))
        bodies = list(dict.fromkeys([*self._primals, *(member.args[0] for member in members)]))
        self._block = block(bodies, self._variable.data)
        place = {body: k for k, body in enumerate(bodies)}
        self._members = [Member(place[m.args[0]], place[m.args[3]], m.data.order) for m in members]
        self._strict = list(range(len(self._primals)))
        self._features, self._kinks = convolution_features(
            graph, self._primals, self._variable.data
        )
        # The imports on which the grid depends. Those of the derivatives alone do not count.
        self._shaping = [self._deviation, *self._kinks, *(n for f in self._features for n in f[:2])]
        self._shaping += _imports(self._primals, self._variable.data)
        self.imports = [self._centre, *self._shaping, *self._block.imports]
        self.nesting = self._block.nesting
        self.key = (self._primals[0], self._deviation)
        self._needs_check = _has_own_features(self._primals, self._variable.data)

    def relax(self, strict: set[Node]) -> None:
        """Asks for relative accuracy only in the primals of any `strict` convolutions."""
        primals = {member.args[3] for member in self.members if member in strict} or self._primals
        self._strict = [k for k, primal in enumerate(self._primals) if primal in primals]

    def run(self, values: Values, rule: Rule) -> None:
        """Adds the convolutions to `values`, which must hold the imports.

        A table is built for each value of the imports that shape its grid. If only other imports
        vary, along one axis, that axis is carried through a single table.
        """
        given = {node: values[node] for node in self.imports}
        # The batch's shapes: `rows` of what shapes the grid, `shape` of all imports, and `along` of
        # all but the centre.
        rows = np.broadcast_shapes(*(shape_of(given[node]) for node in self._shaping))
        shape = np.broadcast_shapes(*map(shape_of, given.values()))
        along = np.broadcast_shapes(
            *(shape_of(v) for n, v in given.items() if n is not self._centre)
        )
        centres = (1,) * (len(shape) - len(shape_of(given[self._centre]))) + shape_of(
            given[self._centre]
        )
        # One grid suits the whole batch, and the other imports vary on an axis of their own.
        if not rows and len(along) == 1 and centres[-1] == 1:
            found = self._row(given, rule, 1)
            values.update(
                (m, _reshaped(v, (*centres[:-1], -1)))
                for m, v in zip(self.members, found, strict=True)
            )
            return
        # Only the centres vary.
        if not along:
            found = self._row(given, rule, 0)
            values.update(
                (m, _reshaped(v, shape)) for m, v in zip(self.members, found, strict=True)
            )
            return
        # Otherwise each value of the other imports gets a table, for the centres that go with it.
        along = (1,) * (len(shape) - len(along)) + along
        index, results, places = np.arange(np.prod(shape)).reshape(shape), [], []
        for row in np.ndindex(along):
            part = tuple(k if n > 1 else slice(None) for k, n in zip(row, along, strict=True))
            own = {n: _broadcast(v, along)[row] for n, v in given.items() if n is not self._centre}
            own[self._centre] = _broadcast(given[self._centre], shape)[part]
            results.append(self._row(own, rule, 0))
            places.append(np.ravel(index[part]))
        back = np.argsort(np.concatenate(places)).reshape(shape)
        for member, column in zip(self.members, zip(*results, strict=True), strict=True):
            values[member] = rule.arithmetic.joined(list(column))[back]

    def _row(self, given: Values, rule: Rule, carried: int) -> list[Array]:
        """The convolutions that one table serves.

        The centres run along the first axis. If `carried` is 1, a second axis runs over the batch.
        """
        arithmetic, needs = rule.arithmetic, rule.needs.setdefault(self.key, GridRequirements())

        def plain(node: Node) -> Array:
            return given[node] if arithmetic.tabulates else arithmetic.floats(given[node])

        centres, deviation = np.ravel(plain(self._centre)), plain(self._deviation)
        places, width = arithmetic.floats(centres), float(arithmetic.floats(deviation))
        sound = np.isfinite(places) & (np.abs(places) < _FARTHEST * width)
        if not (np.isfinite(places).any() and np.isfinite(width)):
            nothing = arithmetic.lift(np.full((len(places),) + (1,) * carried, np.nan))
            return [nothing] * len(self.members)
        if needs.failed_verification or not sound.all():
            return self._ordinary(self._member_averages, given, centres, rule, carried)
        order = np.argsort(places, kind="stable")
        reach = gaussian_reach(max(rule.digits, rule.tail_digits)) + 1 + rule.staggered / 2
        features = [feature.evaluated(plain) for feature in self._features]
        kinks = list(map(plain, self._kinks))
        spec = GridSpec(arithmetic, 0, False, None, None, features, kinks, reach, 1.0, False)
        outer = {node: given[node] for node in self._block.imports}

        def tabulate(nodes: Array) -> list[Array]:
            rule.charge(len(nodes) * len(self._block.steps))
            field = nodes[:, None] if carried else nodes
            found = self._block.run({**outer, self._variable: field}, rule)
            # The primals come first, and do not vary along a carried axis.
            primals = len(self._primals) * carried
            return [v[:, 0] if k < primals and shape_of(v) else v for k, v in enumerate(found)]

        convolution = Convolution(
            spec, centres[order], deviation, rule.digits, rule.staggered, rule.charge
        )
        is_checked = rule.staggered and self._needs_check
        # For the check: each primal's convolution (order 0), and the sum of its terms' sizes (-1).
        checks = [Member(k, k, n) for k in range(len(self._primals) * is_checked) for n in (0, -1)]
        members = self._members + checks
        for attempt in range(_MOST_CHECKS):
            try:
                found = convolution.run(
                    tabulate, members, self._strict, needs.table, rule.effort, rule.densest
                )
            except NoTableError:
                return self._ordinary(self._member_averages, given, centres, rule, carried)
            # The check is refined too, since a disagreement may be its fault.
            finer = replace(rule, follows=False, effort=rule.effort * _REFINEMENT ** (attempt + 1))
            check = self._direct_averages(given, centres[order], finer) if is_checked else None
            rule.work = finer.work
            if check is None or self._agrees(found[len(self.members) :], *check, rule):
                break
            needs.table.density *= _REFINEMENT
        else:
            needs.failed_verification = True
            return self._ordinary(self._member_averages, given, centres, rule, carried)
        found = found[: len(self.members)]
        if carried:
            found = [v if len(shape_of(v)) > 1 else v[:, None] for v in found]
        return found if (np.diff(order) == 1).all() else _taken(found, np.argsort(order))

    def _direct_averages(
        self, given: Values, centres: Array, rule: Rule
    ) -> tuple[Array, list[Array]]:
        """The indices of centres across the table, and each primal's ordinary average there."""
        places: Reals = rule.arithmetic.floats(centres / given[self._deviation])
        rows = np.unique(np.floor(places / _CHECK_SPACING), return_index=True)[1]
        rows = np.union1d(rows, [len(places) - 1])
        return rows, self._ordinary(self._primal_averages, given, centres[rows], rule, 0)

    def _agrees(self, found: list[Array], rows: Array, checked: list[Array], rule: Rule) -> bool:
        """Whether a table's results agree, at these `rows`, with the ordinary averages `checked`.

        `found` holds in turn each primal's convolution and the sum of its terms' sizes.
        """
        arithmetic = rule.arithmetic
        tolerance = LN10 * (
            min(rule.digits, DIGITS_PER_BIT * arithmetic.bits() - _ROUNDING_DIGITS)
            - _CHECK_SLACK_DIGITS
        )
        sizes = [
            np.maximum(arithmetic.log_size(size[rows]), arithmetic.log_size(other))
            for size, other in zip(found[1::2], checked, strict=True)
        ]
        for k, (other, value) in enumerate(zip(checked, found[::2], strict=True)):
            level = error_scale(sizes, k, self._strict)
            if (arithmetic.log_size(other - value[rows]) > level - tolerance).any():
                return False
        return True

    @cached_property
    def _member_averages(self) -> "_Averages":
        """All the convolutions of this loop, as ordinary averages."""
        return self._averages(self.members)

    def _averages(self, members: Sequence[Node]) -> "_Averages":
        """These convolutions as ordinary averages."""
        strict = [self._primals[k] for k in self._strict]
        return _Averages(self._graph, members, strict, self._block.imports, self._new_block)

    @cached_property
    def _primal_averages(self) -> "_Averages":
        """The convolutions of the primals alone, as ordinary averages."""
        graph, binder = self._graph, self.members[0].data
        centre, deviation = self._centre, self._deviation
        nodes = [
            graph.smoothed(g, centre, deviation, g, binder._replace(order=0)) for g in self._primals
        ]
        return self._averages(nodes)

    def _ordinary(
        self, averages: "_Averages", given: Values, centres: Array, rule: Rule, carried: int
    ) -> list[Array]:
        """The values of ordinary averages at these centres, shaped as `_row` returns them."""
        shaped = centres[:, None] if carried else centres
        ones = rule.arithmetic.lift(np.ones(shaped.shape))
        return [v * ones for v in averages(given, shaped, given[self._deviation], rule)]


class _Averages:
    """Convolutions as ordinary integrals, in a block whose inputs are what they import.

    The centre, the deviation and each import become inputs, so that the block can be run on any
    selection of the centres.
    """

    def __init__(
        self,
        graph: Graph,
        members: Sequence[Node],
        strict: Collection[Node],
        imports: Sequence[Node],
        block: NewBlock,
    ) -> None:
        varying = (node for node in imports if node.op != "number")
        self._inputs = {node: graph.input(f"import {node.order}") for node in varying}
        self._places = graph.input("centre"), graph.input("deviation")
        averages = [as_average(graph, m, *self._places, self._inputs) for m in members]
        self._block = block(averages, None)
        self._block.relax(
            {a for a, m in zip(averages, members, strict=True) if m.args[3] in strict}
        )

    def __call__(
        self, given: Mapping[Node, Array], centres: Array, deviation: Array, rule: Rule
    ) -> list[Array]:
        values = {place: given[node] for node, place in self._inputs.items()}
        return self._block.run(
            values | dict(zip(self._places, (centres, deviation), strict=True)), rule
        )


def _imports(bodies: Sequence[Node], variable: int) -> list[Node]:
    """The outermost nodes in `bodies` that hold neither `variable` nor one bound inside it."""
    found, seen, stack = [], set(), list(bodies)
    while stack:
        if (node := stack.pop()) not in seen:
            seen.add(node)
            inside = max(node.free, default=-1) >= variable
            stack.extend(node.args) if inside else found.append(node)
    return found


def _has_own_features(bodies: Sequence[Node], variable: int) -> bool:
    """Whether `bodies` use the variable other than as the centre of further convolutions.

    If not, they only combine inner convolutions, which are smooth and have checks of their own.
    """
    for node in dependants(bodies, variable):
        if node.op != "smoothed" and any(arg.op == "variable" for arg in node.args):
            return True
    return any(body.op in _LINEAR for body in bodies)


def _each_part(value: Array, change: Callable[[Array], Array]) -> Array:
    """Applies a rearrangement to an array, or to both parts of a `Scaled`."""
    if type(value) is Scaled:
        exponent = change(value.exponent) if np.ndim(value.exponent) else value.exponent
        return Scaled(change(value.mantissa + np.zeros_like(value.exponent)), exponent)
    return change(value)


def _broadcast(value: Array, shape: tuple[int, ...]) -> Array:
    return _each_part(value, lambda part: np.broadcast_to(np.asarray(part), shape))


def _reshaped(value: Array, shape: tuple[int, ...]) -> Array:
    return _each_part(value, lambda part: part.reshape(shape)[()])


def _taken(found: list[Array], rows: Array) -> list[Array]:
    return [_each_part(value, lambda part: part[rows]) for value in found]
