"""Runs a graph, in either arithmetic. Each node is evaluated in the outermost loop it can be."""

import math
import operator
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from replica.numerics.decay import envelope_width
from replica.numerics.graph import BINDING, Graph, Node
from replica.numerics.grids import LN10, Arithmetic, Array, Site, Terrain, gaussian_reach
from replica.numerics.landmarks import Landmarks, landmarks
from replica.numerics.monotone import monotone_root
from replica.numerics.quadrature import Rule, TooMuchWorkError, Watch, integrate

Values = dict[Node, Array]

_OPERATORS: dict[str, Callable[..., Any]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": operator.truediv,
    "neg": operator.neg,
    "hold": lambda x: x,
}
_MOST_PROGRAMS = 16
_MOST_TABLES = 12
_MOST_TABULATED_BITS = 4e7
_TYPICAL_NODES = 50


class Kernel:
    """Computes `outputs` from named inputs, which in floats may be arrays over a batch."""

    def __init__(self, graph: Graph, outputs: Sequence[Node]) -> None:
        self._block = _Block(graph, list(outputs), None)
        self._inputs = [node for node in self._block.steps if getattr(node, "op", "") == "input"]
        self.size = len(outputs)
        self.costly = self._block.nesting > 1 or graph.has("special")
        """Whether an evaluation takes so long that searches must be frugal."""
        self.even = self._block.even
        """Whether the grids need as few nodes for extreme members of a batch as for the others."""

    def __call__(self, inputs: Mapping[str, Array], rule: Rule) -> list[Array]:
        with np.errstate(all="ignore"):
            return self._block.run({node: inputs[node.data] for node in self._inputs}, rule)


class _Block:
    """The steps that depend on one bound variable (or on none), in an order that works."""

    def __init__(self, graph: Graph, outputs: list[Node], variable: int | None) -> None:
        self.outputs, self.variable = outputs, variable
        self.imports: list[Node] = []
        """The nodes that the enclosing block must supply."""
        nodes, bound = self._gathered(graph, outputs)
        loops = [_loop(graph, members) for members in _sharing_a_grid(graph, bound)]
        # A loop's landmarks are further nodes, which may have to be computed here too.
        nodes, _ = self._gathered(graph, [*nodes, *(n for loop in loops for n in loop.imports)])
        first = {loop.members[0]: loop for loop in loops}
        covered = {member for loop in loops for member in loop.members}
        loops += [_loop(graph, [n]) for n in nodes if n.op in BINDING and n not in covered]
        first |= {loop.members[0]: loop for loop in loops}
        nodes.sort(key=lambda node: (node.height, node.op not in BINDING, node.order))
        self.steps: list[Any] = [
            first.get(n, n) for n in nodes if n.op not in BINDING or n in first
        ]
        if variable is not None:
            _relax(loops, nodes)
        self.nesting: int = max((loop.nesting for loop in loops), default=0)
        self.even: bool = all(loop.even for loop in loops)
        self._programs: dict[tuple[Arithmetic, int], tuple[Values, list[Any]]] = {}
        self._spent = (
            _last_uses(self.steps, outputs) if variable is not None else [()] * len(self.steps)
        )

    def _gathered(self, graph: Graph, roots: list[Node]) -> tuple[list[Node], list[Node]]:
        """The nodes under `roots` that this block computes, and the bindings among them."""
        mine: dict[Node, None] = {}
        seen: set[tuple[Node, frozenset[int]]] = set()
        stack: list[tuple[Node, frozenset[int]]] = [(root, frozenset()) for root in roots]
        while stack:
            node, inner = entry = stack.pop()
            if entry in seen:
                continue
            seen.add(entry)
            if not node.free & inner:
                inner = frozenset()
                if self.variable is not None and self.variable not in node.free:
                    if node not in self.imports:
                        self.imports.append(node)
                    continue
                mine[node] = None
            if node.op in BINDING:
                inner |= {node.data.variable}
            stack.extend((arg, inner) for arg in node.args)
        return list(mine), [node for node in mine if node.op in BINDING]

    def run(self, values: Values, rule: Rule, keep: Collection[Node] = ()) -> list[Array]:
        """A node already in `values`, from a table, is not computed. Those to `keep` stay."""
        constants, program = self._program(rule.arithmetic)
        values.update(constants)
        for step, operation, args, spent in program:
            if operation is None:
                step.run(values, rule)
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
        return [values[output] for output in self.outputs]

    def _program(self, arithmetic: Arithmetic) -> tuple[Values, list[Any]]:
        """The values that no input changes, and the other steps, each with its operation."""
        key = arithmetic, arithmetic.bits()
        if (found := self._programs.get(key)) is None:
            constants: Values = {}
            program: list[Any] = []
            for step, spent in zip(self.steps, self._spent, strict=True):
                if type(step) is not Node:
                    program.append((step, None, (), spent))
                elif step.op not in ("input", "variable"):
                    operation = _operation(step, arithmetic)
                    if all(arg in constants for arg in step.args):
                        constants[step] = operation(*map(constants.get, step.args))
                    else:
                        program.append((step, operation, step.args, spent))
            if len(self._programs) > _MOST_PROGRAMS:
                self._programs.clear()
            found = self._programs[key] = constants, program
        return found


def _last_uses(steps: list[Any], outputs: list[Node]) -> list[Any]:
    """For each step, the arrays that nothing needs after it."""
    last = {
        n: k
        for k, step in enumerate(steps)
        for n in getattr(step, "imports", None) or getattr(step, "args", ())
    }
    spent: list[list[Node]] = [[] for _ in steps]
    for node, k in last.items():
        if node.free and node not in outputs:
            spent[k].append(node)
    return spent


def _relax(loops: "list[_Integrals | _Root]", nodes: list[Node]) -> None:
    """Only an inner integral under a logarithm, a power or the like needs relative accuracy."""
    delicate: set[Node] = set()
    for node in sorted(nodes, key=lambda node: -node.order):
        linear = node.op in ("add", "sub", "mul", "neg", "select") and node not in delicate
        spared = (
            node.args
            if linear
            else node.args[:1]
            if node.op == "div" and node not in delicate
            else ()
        )
        delicate.update(arg for arg in node.args if arg not in spared)
    for loop in loops:
        for k, member in enumerate(loop.members):
            if (
                isinstance(loop, _Integrals)
                and loop.watches[k] != Watch.NOT
                and member not in delicate
            ):
                loop.watches[k] = Watch.AGAINST_LARGEST


def _operation(node: Node, arithmetic: Arithmetic) -> Callable[..., Any]:
    if node.op in ("number", "constant"):
        make = getattr(arithmetic, node.op)
        return lambda: make(node.data)
    makers: dict[str, Callable[[], Any]] = {
        "call": lambda: arithmetic.function(node.data),
        "power": lambda: arithmetic.power(node.data),
        "special": lambda: arithmetic.special(*node.data),
        "foreign": lambda: arithmetic.foreign(node.data[0]),
        "select": lambda: arithmetic.select,
    }
    return _OPERATORS.get(node.op) or makers[node.op]()


def _sharing_a_grid(graph: Graph, bound: list[Node]) -> list[list[Node]]:
    """Integrals are done together if they have a landmark in common, and so share their cost."""
    groups: list[tuple[Hashable, set[Hashable], list[Node]]] = []
    for node in sorted(bound, key=lambda node: node.order):
        if node.op == "root":
            groups.append((node, set(), [node]))
            continue
        found = landmarks(graph, [node.args[0]], node.data.variable)
        marks: set[Hashable] = {*found.kinks, *(feature[:2] for feature in found.features)}
        kind = (node.data[:3], node.args[1:], node.height, node.free, bool(found.kinks))
        kin = [group for group in groups if group[0] == kind and group[1] & marks]
        groups = [group for group in groups if not any(group is other for other in kin)]
        members = [member for group in kin for member in group[2]]
        groups.append((kind, marks.union(*(group[1] for group in kin)), [*members, node]))
    return [members for *_, members in groups]


def _loop(graph: Graph, members: list[Node]) -> "_Integrals | _Root":
    return _Root(graph, members) if members[0].op == "root" else _Integrals(graph, members)


def _shape(value: Array) -> tuple[int, ...]:
    return tuple(getattr(value, "shape", ()))


class _Root:
    def __init__(self, graph: Graph, members: list[Node]) -> None:
        self.members = members
        self._variable = graph.variable(members[0].data.variable)
        self._block = _Block(graph, list(members[0].args), self._variable.data)
        self.imports, self.nesting = self._block.imports, self._block.nesting
        self.even = self._block.even

    def run(self, values: Values, rule: Rule) -> None:
        outer = {node: values[node] for node in self.imports}

        def slopes(x: Array) -> list[Array]:
            rule.charge(np.size(x) * len(self._block.steps))
            return self._block.run({**outer, self._variable: np.asarray(x)[()]}, rule)

        values[self.members[0]] = monotone_root(slopes, rule.arithmetic)


class _Integrals:
    def __init__(self, graph: Graph, members: list[Node]) -> None:
        self.members, self._binder = members, members[0].data
        bodies = [member.args[0] for member in members]
        self._variable = graph.variable(self._binder.variable)
        self._block = _Block(graph, bodies, self._binder.variable)
        self._marks: Landmarks = landmarks(graph, bodies, self._binder.variable)
        self.watches = [Watch.RELATIVE if m.data.watched else Watch.NOT for m in members]
        watched = [member.args[0] for member in members if member.data.watched] or bodies
        self._width = envelope_width(graph, watched, self._binder.variable, self._marks)
        self.even = self._width is not graph.one and len(self._marks.features) == 1
        if Watch.RELATIVE not in self.watches:
            self.watches[0] = Watch.RELATIVE
        self._key = (self._binder[:3], tuple(feature[:2] for feature in self._marks.features))
        places = [self._width, *(node for feature in self._marks.features for node in feature[:2])]
        self.imports = [*self._block.imports, *places, *self._marks.kinks, *members[0].args[1:]]
        self.nesting = self._block.nesting + 1
        self._tables: dict[Hashable, Values] = graph.tables
        self._fixed: dict[Node, set[Node]] = {}

    def run(self, values: Values, rule: Rule) -> None:
        outer = {node: values[node] for node in self._block.imports}
        shapes = {_shape(values[node]) for node in self.imports} - {()} or {()}
        shape = shapes.pop() if len(shapes) == 1 else np.broadcast_shapes(*shapes)
        batch = math.prod(shape)

        def integrands(nodes: Array, table: Any) -> list[Array]:
            return self._evaluate(outer, nodes, table, batch, rule)

        terrain = self._terrain(values, len(shape), rule)
        totals = integrate(integrands, self.watches, terrain, rule, self._key)
        values.update(zip(self.members, totals, strict=True))

    def _terrain(self, values: Values, ndim: int, rule: Rule) -> Terrain:
        arithmetic, given = rule.arithmetic, iter(self.members[0].args[1:])

        def plain(node: Node) -> Array:
            return values[node] if arithmetic.tabulates else arithmetic.floats(values[node])

        lower, upper = (plain(next(given)) if finite else None for finite in self._binder.ends)
        sites = [
            Site(plain(f.offset), plain(f.slope), f.strip, f.argument) for f in self._marks.features
        ]
        kinks = [plain(kink) for kink in self._marks.kinks]
        reach = gaussian_reach(rule.digits)
        if not self._binder.gaussian:
            places = [abs(arithmetic.floats(kink)) for kink in kinks]
            places += [abs(arithmetic.floats(site.offset / site.slope)) for site in sites]
            farthest = max((np.max(p, initial=0, where=p < 1e12) for p in places), default=0)
            reach = 2 * LN10 * (rule.digits + 4) + 2 * float(farthest)
        # A width that overflow has made 0 or NaN would hide the failure in a sum of zeros.
        width = arithmetic.floats(values[self._width])
        width = np.where(width > 0, width, 1.0)
        gaussian, centred = self._binder.gaussian, self._marks.centred
        return Terrain(
            arithmetic, ndim, gaussian, lower, upper, sites, kinks, reach, width, centred
        )

    def _evaluate(
        self, outer: Values, nodes: Array, table: Any, batch: int, rule: Rule
    ) -> list[Array]:
        arithmetic, block = rule.arithmetic, self._block
        inner = max(_TYPICAL_NODES, 4 * rule.digits) ** block.nesting
        if len(nodes) * batch * inner * len(block.steps) > arithmetic.work_limit:
            raise TooMuchWorkError
        rule.charge(len(nodes) * batch * len(block.steps))
        if table is not None:
            anchor, key, points = table
            return self._tabulated({**outer, self._variable: nodes}, anchor, key, points, rule)
        rows = max(1, int(arithmetic.chunk / (batch * inner)))
        if rows >= len(nodes):
            return block.run({**outer, self._variable: nodes}, rule)
        chunks = []
        for start in range(0, len(nodes), rows):
            part = nodes[start : start + rows]
            ones = arithmetic.lift(np.ones(part.shape))
            results = block.run({**outer, self._variable: part}, rule)
            chunks.append([v if len(_shape(v)) == part.ndim else v * ones for v in results])
        return [arithmetic.joined(list(column)) for column in zip(*chunks, strict=True)]

    def _tabulated(
        self, values: Values, anchor: Node, key: Hashable, points: Array, rule: Rule
    ) -> list[Array]:
        """On a grid fixed in a function's argument, that function's values never change."""
        key = (anchor, key, rule.arithmetic.bits())
        table = self._tables.pop(key, None) or {anchor: points}
        if anchor not in self._fixed:
            fixed = self._fixed[anchor] = {anchor}
            for step in self._block.steps:
                args = getattr(step, "args", ())
                if args and all(arg in fixed or arg.op == "number" for arg in args):
                    fixed.add(step)
        values.update(table)
        results = self._block.run(values, rule, self._fixed[anchor])
        table.update((node, values[node]) for node in self._fixed[anchor])
        if len(points) * len(table) * rule.arithmetic.bits() < _MOST_TABULATED_BITS:
            self._tables[key] = table
        while len(self._tables) > _MOST_TABLES:
            del self._tables[next(iter(self._tables))]
        return results
