"""Evaluates a graph on arrays, in any arithmetic, with its integrals done by adaptive quadrature.

The nodes are sorted into nested blocks, one for each bound variable. Each node is computed in the
outermost block that it can be, as in a compiler's loop-invariant code motion (Aho, Sethi and Ullman
1986). A block runs once for all the nodes of a grid: each level of nesting adds a first axis to the
arrays, and large arrays are done in chunks.
"""

import math
import operator
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np

from replica.numerics.arithmetic.arrays import Indices, Reals
from replica.numerics.arithmetic.balls import Operation
from replica.numerics.arithmetic.floats import Floats, in_floats, signed_logs
from replica.numerics.arithmetic.limits import FEW_ROUNDINGS
from replica.numerics.arithmetic.log_intervals import Signed
from replica.numerics.graph.nodes import BINDING, Graph, Node
from replica.numerics.graph.patterns import factors
from replica.numerics.kernels.convolutions import Convolutions
from replica.numerics.kernels.loops import TYPICAL_NODES, Values, shape_of
from replica.numerics.kernels.planning import (
    gathered,
    last_uses,
    needing_relative_accuracy,
    sharing_a_grid,
)
from replica.numerics.kernels.roots import Roots
from replica.numerics.kernels.sums import Sums
from replica.numerics.kernels.tables import fixed_by, table
from replica.numerics.quadrature.driver import ErrorControl, Rule, integrate
from replica.numerics.quadrature.features.locator import FeatureLocator, Sampler
from replica.numerics.quadrature.grids import Arithmetic, Array, GridSpec
from replica.numerics.quadrature.verification.interval_bounds import CellIntegrals, IntegrandBounds
from replica.numerics.quadrature.verification.singularities import summands
from replica.numerics.quadrature.verification.subdivision import CellBounds
from replica.numerics.quadrature.verification.verifier import GridVerifier

# A block keeps its compiled steps for about so many pairs of an arithmetic and a precision.
_MOST_PROGRAMS = 16
# The accuracy of any inner integral in an argument that is scanned for features.
_SCAN_DIGITS = 13
# The accuracy with which the verifier samples an opaque node: one that it cannot bound, such as an
# inner integral. It needs only the size.
_SAMPLE_DIGITS = 6
# Bounding a node over a cell takes as long as so many operations on doubles.
_INTERVAL_COST = 1000
# At high precision, an inner integral is expected to take so many nodes for each digit.
_NODES_PER_DIGIT = 4
# The work of a whole grid is forecast once one part in so many of it has been done.
_FORECAST_PARTS = 50


_OPERATORS: dict[str, Operation] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": operator.truediv,
    "neg": operator.neg,
    "hold": lambda x: x,
}


class Kernel:
    """Computes `outputs` from named inputs, which in floats may be arrays over a batch."""

    def __init__(self, graph: Graph, outputs: Sequence[Node], equations: int = 0) -> None:
        self._block = _Block(graph, list(outputs), None)
        self.equations = equations
        """If not 0, the outputs are this many residuals and then their Jacobian, row by row."""
        self._inputs = [node for node in self._block.nodes if node.op == "input"]
        self.size = len(outputs)
        hidden = graph.has("special") or graph.has("smoothed")
        self.nesting = self._block.nesting
        """How many integrals nest."""
        self.integrals = max(self.nesting, 2 * hidden)
        """The cost, in nested integrals. A special function or a convolution counts as two."""
        self.even = self._block.even
        """Whether the grids need as few nodes for extreme members of a batch as for the others."""

    def __call__(self, inputs: Mapping[str, Array], rule: Rule) -> list[Array]:
        """The values of the outputs, in the arithmetic and to the accuracy of `rule`."""
        with np.errstate(all="ignore"):
            return self._block.run({node: inputs[node.data] for node in self._inputs}, rule)


class _Block:
    """The steps that depend on one bound variable (or on none), in an order that works.

    The enclosing block must supply its `imports`.
    """

    def __init__(self, graph: Graph, outputs: list[Node], variable: int | None) -> None:
        self.outputs = outputs
        nodes = gathered(outputs, variable)[0]
        loops = [_loop(graph, members) for members in sharing_a_grid(graph, nodes)]
        # The places of a loop's features are further nodes, which may have to be computed here too.
        wanted = [*outputs, *(node for loop in loops for node in loop.imports)]
        nodes, given = gathered(wanted, variable)
        self.imports: list[Node] = given
        covered = {member for loop in loops for member in loop.members}
        loops += [_loop(graph, [n]) for n in nodes if n.op in BINDING and n not in covered]
        first = {loop.members[0]: loop for loop in loops}
        nodes.sort(key=lambda node: (node.height, node.op not in BINDING, node.order))
        self.nodes: list[Node] = nodes
        self.steps: list[Any] = [
            first.get(n, n) for n in self.nodes if n.op not in BINDING or n in first
        ]
        self._loops = loops
        if variable is not None and loops:
            self.relax(set())
        self.nesting: int = max((loop.nesting for loop in loops), default=0)
        self.even: bool = all(loop.even for loop in loops)
        self._programs: dict[tuple[Arithmetic, int], tuple[Values, list[Any]]] = {}
        needs = [step.args if type(step) is Node else step.imports for step in self.steps]
        self._spent = last_uses(needs, outputs)

    def relax(self, needed: set[Node]) -> None:
        """Tells the inner loops that only the `needed` outputs must have relative accuracy."""
        strict = needing_relative_accuracy(self.nodes, needed)
        for loop in self._loops:
            loop.relax(strict)

    def run(
        self, values: Values, rule: Rule, keep: Collection[Node] = (), until: Sequence[Node] = ()
    ) -> list[Array]:
        """The outputs, given the `values` of the imports and of the variable, which it adds to.

        A node already in `values`, from a table, is not computed. Arrays are deleted after their
        last use, except those to `keep`. Given `until`, it stops once it has those nodes, and
        returns them instead.
        """
        constants, program = self._program(rule.arithmetic)
        values.update(constants)
        for step, operation, args, spent in program:
            if operation is None:
                step.run(values, rule)
                if until and all(node in values for node in until):
                    break
            elif step in values:
                pass
            elif len(args) == 2:
                values[step] = operation(values[args[0]], values[args[1]])
            elif len(args) == 1:
                values[step] = operation(values[args[0]])
            else:
                values[step] = operation(*[values[arg] for arg in args])
            for node in spent:
                if node not in keep:
                    del values[node]
        return [values[output] for output in until or self.outputs]

    def _program(self, arithmetic: Arithmetic) -> tuple[Values, list[Any]]:
        """The values that no input changes, and the other steps, each with its operation."""
        key = arithmetic, arithmetic.bits()
        if (found := self._programs.get(key)) is None:
            constants: Values = {}
            program: list[Any] = []
            for step, spent in zip(self.steps, self._spent, strict=True):
                if type(step) is not Node:
                    program.append((step, None, (), spent))
                elif step.op not in ("input", "variable", "companion"):
                    operation = _operation(step, arithmetic)
                    if all(arg in constants for arg in step.args):
                        constants[step] = operation(*map(constants.get, step.args))
                    else:
                        program.append((step, operation, step.args, spent))
            if len(self._programs) > _MOST_PROGRAMS:
                self._programs.clear()
            found = self._programs[key] = constants, program
        return found


def _operation(node: Node, arithmetic: Arithmetic) -> Operation:
    """The function that computes this node from the values of its arguments, in an arithmetic."""
    if node.op in ("number", "constant"):
        make = getattr(arithmetic, node.op)
        return lambda: make(node.data)
    makers: dict[str, Callable[[], Operation]] = {
        "call": lambda: arithmetic.function(node.data),
        "power": lambda: arithmetic.power(node.data),
        "special": lambda: arithmetic.special(*node.data),
        "foreign": lambda: arithmetic.foreign(node.data[0]),
        "select": lambda: arithmetic.select,
    }
    return _OPERATORS.get(node.op) or makers[node.op]()


def _loop(graph: Graph, members: list[Node]) -> "_Integrals | Roots | Convolutions | Sums":
    """The loop that computes these binding nodes, which are all of one kind."""
    if members[0].op == "sum":
        return Sums(graph, members, partial(_Block, graph))
    if members[0].op == "smoothed":
        return Convolutions(graph, members, partial(_Block, graph))
    return (
        Roots(graph, members, partial(_Block, graph))
        if members[0].op == "root"
        else _Integrals(graph, members)
    )


class _Integrals:
    """The loop that computes integrals which share a grid."""

    def __init__(self, graph: Graph, members: list[Node]) -> None:
        self.members, self._graph = members, graph
        self._variable = graph.variable(members[0].data.variable)
        self._block = _Block(graph, [member.args[0] for member in members], self._variable.data)
        self.locator = FeatureLocator(graph, members, self._sampler)
        self.error_controls = [
            ErrorControl.RELATIVE if m.data.controlled else ErrorControl.NONE for m in members
        ]
        if ErrorControl.RELATIVE not in self.error_controls:
            self.error_controls[0] = ErrorControl.RELATIVE
        self.imports = [*self._block.imports, *self.locator.imports]
        self.nesting, self.even = self._block.nesting + 1, self.locator.even
        self.is_symmetric = all(member.data.symmetric for member in members)
        self._fixed: dict[Node, set[Node]] = {}

    def _sampler(self, node: Node) -> Sampler:
        """Compiles one node as a function of the variable, for the scan for features."""
        block = _Block(self._graph, [node], self._variable.data)

        def sample(outer: Mapping[Node, Array], points: Array) -> Array:
            (found,) = block.run({**outer, self._variable: points}, Rule(Floats, _SCAN_DIGITS))
            return Floats.floats(found) + np.zeros(points.shape)

        return Sampler(sample, block.imports)

    def relax(self, strict: set[Node]) -> None:
        """Gives normwise error control to the integrals that are not `strict`."""
        self.error_controls = [
            control if control == ErrorControl.NONE or member in strict else ErrorControl.NORMWISE
            for member, control in zip(self.members, self.error_controls, strict=True)
        ]

    @cached_property
    def bounds(self) -> IntegrandBounds:
        """The interval extension of the integrands whose error is controlled."""
        pairs = zip(self.members, self.error_controls, strict=True)
        bodies = [member.args[0] for member, control in pairs if control != ErrorControl.NONE]
        return IntegrandBounds(
            self._graph, bodies, self._variable.data, self.members[0].data.gaussian
        )

    @cached_property
    def arguments(self) -> _Block:
        """The block for the factors that may vanish under a function, a power or a switch."""
        variable, elementary = self._variable.data, set(self.bounds.elementary)
        nonlinear = (
            n for n in self.bounds.elementary if n.op in ("call", "power", "div", "select")
        )
        whole = (node.args[node.op == "div"] for node in nonlinear)
        found = [f for x in whole for f in factors(x, variable) if f in elementary]
        found += self.bounds.divisors
        return _Block(self._graph, [f for f in dict.fromkeys(found) if not f.nonnegative], variable)

    def run(self, values: Values, rule: Rule) -> None:
        """Adds the integrals to `values`, which must hold the imports."""
        outer = {node: values[node] for node in self._block.imports}
        shapes = {shape_of(values[node]) for node in self.imports} - {()} or {()}
        shape = shapes.pop() if len(shapes) == 1 else np.broadcast_shapes(*shapes)
        spec = self.locator.grid_spec(values, len(shape), rule)
        totals = integrate(_Batch(self, outer, shape, rule), spec, rule)
        if rule.staggered:
            totals = self.locator.with_rounded_kinks(totals, spec)
        values.update(zip(self.members, totals, strict=True))

    def arguments_at(self, outer: Values, points: Array, rule: Rule) -> list[Array]:
        """The values of the factors in `arguments` at these points of the variable."""
        return self.arguments.run({**outer, self._variable: points}, rule)

    def terms_at(self, outer: Values, points: Array, rule: Rule) -> list[list[Array]]:
        """The values of the terms of each integrand whose error is controlled."""
        values = {**outer, self._variable: points}
        self._block.run(values, rule, keep={*values, *self._block.nodes})
        return summands(self.bounds.bodies, self._variable.data, values)

    def opaque_at(self, outer: Values, points: Reals, member: Indices) -> dict[Node, Signed]:
        """Samples of the nodes that cannot be bounded, at points that each belong to one `member`.

        `outer` holds the imports as doubles, flat over the batch.
        """
        rule, wanted = Rule(Floats, _SAMPLE_DIGITS, densest=2), self.bounds.opaque
        rows = max(1, Floats.chunk // TYPICAL_NODES**self._block.nesting)
        chunks = []
        for start in range(0, len(points), rows):
            part = slice(start, start + rows)
            values = {n: v[member[part]] if shape_of(v) else v for n, v in outer.items()}
            values[self._variable] = points[part]
            samples = self._block.run(values, rule, keep=wanted, until=wanted)
            chunks.append([signed_logs(v * np.ones(len(points[part]))) for v in samples])
        columns = zip(wanted, zip(*chunks, strict=True), strict=True)
        joined = {node: np.concatenate(column, axis=1) for node, column in columns}
        return {node: (np.nan_to_num(sign, nan=1), log) for node, (sign, log) in joined.items()}

    def evaluate(
        self, outer: Values, nodes: Array, tabulation: Any, batch: int, rule: Rule
    ) -> list[Array]:
        """The integrands at the nodes of a grid, for a batch of so many members.

        `tabulation` is the grid's `Grid.table`. The work is charged to `rule`.
        """
        arithmetic, block = rule.arithmetic, self._block
        inner = max(TYPICAL_NODES, _NODES_PER_DIGIT * rule.digits) ** block.nesting
        rule.expect(len(nodes) * batch * inner * len(block.steps))
        rule.charge(len(nodes) * batch * len(block.steps))
        if tabulation is not None:
            argument, key, points = tabulation
            return self._tabulated({**outer, self._variable: nodes}, argument, key, points, rule)
        rows = max(1, int(arithmetic.chunk / (batch * inner)))
        if rows >= len(nodes):
            return block.run({**outer, self._variable: nodes}, rule)
        chunks, before = list[list[Array]](), rule.work
        for start in range(0, len(nodes), rows):
            if len(chunks) == 1:
                before = rule.work
            elif _FORECAST_PARTS * start > len(nodes) and len(chunks) > 2:
                # Assume half the pace so far, without the first chunk, in which the grids adapted.
                rule.expect((rule.work - before) * (len(nodes) - start) / (start - rows) / 2)
            part = nodes[start : start + rows]
            ones = arithmetic.lift(np.ones(part.shape))
            results = block.run({**outer, self._variable: part}, rule)
            chunks.append([v if len(shape_of(v)) == part.ndim else v * ones for v in results])
        return [arithmetic.joined(list(column)) for column in zip(*chunks, strict=True)]

    def _tabulated(
        self, values: Values, argument: Node, key: Hashable, points: Array, rule: Rule
    ) -> list[Array]:
        """The integrands on a grid that is even in `argument`, whose functions are tabulated."""
        if argument not in self._fixed:
            self._fixed[argument] = fixed_by(argument, self._block.nodes)
        with table(self._graph, argument, key, points, rule.arithmetic.bits()) as known:
            values.update(known)
            results = self._block.run(values, rule, self._fixed[argument])
            known.update((node, values[node]) for node in self._fixed[argument])
        return results


class _Batch:
    """Integrals that share a grid, at given values of their imports: the driver's `Integrands`."""

    def __init__(self, loop: _Integrals, outer: Values, shape: tuple[int, ...], rule: Rule) -> None:
        self._loop, self._outer, self._shape, self._rule = loop, outer, shape, rule
        self.error_controls = loop.error_controls
        self.key: Hashable = loop.locator.key

    def __call__(self, nodes: Array, table: object = None) -> list[Array]:
        loop, rule, count = self._loop, self._rule, len(nodes)
        evaluate = partial(loop.evaluate, self._outer, batch=math.prod(self._shape), rule=rule)
        if not (loop.is_symmetric and rule.arithmetic is Floats and _is_mirrored(nodes)):
            return evaluate(nodes, table)
        mirror = np.abs(2 * np.arange(count) - (count - 1)) // 2
        found = evaluate(nodes[count // 2 :], None)
        return [v[mirror] if len(shape_of(v)) == nodes.ndim else v for v in found]

    def terms(self, points: Array) -> list[list[Array]]:
        return self._loop.terms_at(self._outer, points, self._rule)

    def arguments(self, points: Array) -> list[Array]:
        return self._loop.arguments_at(self._outer, points, self._rule)

    def verifier(self, spec: GridSpec) -> GridVerifier:
        bounds, rule = self._loop.bounds, self._rule
        wanted = self._outer if bounds.opaque else bounds.constants
        flat = {node: in_floats(self._outer[node], self._shape) for node in wanted}
        constants = {node: signed_logs(flat[node] * np.ones(1)) for node in bounds.constants}
        sampling = partial(self._loop.opaque_at, flat)

        cost = (
            _INTERVAL_COST * len(bounds.elementary) * rule.arithmetic.work_limit / Floats.work_limit
        )

        def over(steepest: float, lower: Reals, upper: Reals, member: Indices) -> CellIntegrals:
            rule.charge(cost * len(lower))
            return bounds.over(lower, upper, member, constants, sampling, steepest)

        def cell_bounds(steepest: float) -> CellBounds:
            return partial(over, steepest)

        digits = max(rule.digits, rule.tail_digits)
        opaque, windowed = bool(bounds.opaque), bool(bounds.windows)
        return GridVerifier(cell_bounds, opaque, spec, self._shape, digits, windowed)


def _is_mirrored(nodes: Reals) -> bool:
    """Whether a grid is symmetric about zero, up to the rounding of its nodes."""
    return bool(np.abs(nodes + nodes[::-1]).max() <= FEW_ROUNDINGS * np.abs(nodes).max())
