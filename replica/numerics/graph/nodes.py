"""The computational graph in which kernels are held (Griewank and Walther 2008).

Nodes are made only by a `Graph`, which returns the existing node for an operation that it has seen
(hash consing). So common subexpressions are computed once, and `is` compares formulas. The graph
also folds constants, moves signs outwards, and takes constant factors out of integrals.

A bound variable is named by the depth of its integral, sum or root, from 0 for the outermost.
So `max(node.free) > variable` says that a node holds a variable that is bound further in.
docs/architecture.md lists the kinds of node.
"""

from collections.abc import Callable, Hashable, Iterable, Iterator
from fractions import Fraction
from functools import reduce
from itertools import count
from typing import Any, NamedTuple

# A sum or a product of more operands than this is built as a balanced tree.
_LONGEST_CHAIN = 8


class Node:
    """An operation `op` on earlier nodes `args`.

    `data` is its constant part, such as an exponent. `order` counts nodes as they are made, so
    sorting by it puts each node after its arguments.
    """

    __slots__ = ("args", "data", "free", "height", "nonnegative", "op", "order")

    def __init__(self, op: str, args: tuple["Node", ...], data: Any, order: int) -> None:
        self.op, self.args, self.data, self.order = op, args, data, order
        self.free: frozenset[int] = frozenset().union(*(arg.free for arg in args))
        """The bound variables that the value depends on, each named by its depth of nesting."""
        self.height: int = max((arg.height for arg in args), default=0)
        """How many integrals or roots must be finished, one after another, to get the value."""
        self.nonnegative: bool = _is_nonnegative(op, args, data)
        """Whether the value is evidently never negative."""
        if op == "variable":
            self.free = frozenset({data})
        elif op in BINDING:
            self.free -= {data.variable}
            self.height += 1


def _is_nonnegative(op: str, args: tuple[Node, ...], data: Any) -> bool:
    """Whether the form of an operation shows that its value is never negative."""
    if op in ("add", "mul", "div", "hold"):
        return all(arg.nonnegative for arg in args)
    if op == "power":
        # Every exponent but an odd integer: an even power, or a radical, which is taken positive.
        return bool(data % 2 != 1 or args[0].nonnegative)
    if op == "call":
        return data in ("abs", "exp", "cosh", "phi", "H")
    return op == "number" and data >= 0


class Binder(NamedTuple):
    """The data of a node that binds a variable. The node's arguments depend on its kind.

    - An integral has its body, and then any finite ends.
    - A root has the function that vanishes, and its slope.
    - A convolution has its body, centre, deviation, and the *primal* of which the body is a
      derivative.
    - A sum has its body.
    """

    variable: int
    gaussian: bool = True
    ends: tuple[bool, bool] = (False, False)
    """Which of the lower and upper ends are finite."""
    controlled: bool = True
    """Whether the grid adapts to this integrand. Derivatives and error bounds just share it."""
    order: int = 0
    """The order of a convolution's derivative in its centre; or -1 - order, to sum sizes."""
    rows: Hashable = None
    """The table that a sum runs over."""
    symmetric: bool = False
    """Whether an integrand is known to be even, so that half of a symmetric grid gives the rest."""


# The operations that bind a variable. "smoothed" is a convolution with a Gaussian, and "root" is
# the zero of an increasing function, such as the slope of a convex cost. A radical is a "power".
BINDING = ("integral", "root", "smoothed", "sum")


class Graph:
    """Makes nodes, folding constants and returning the existing node where there is one."""

    def __init__(self) -> None:
        self._nodes: dict[Hashable, Node] = {}
        self._orders = count()
        self._ops: set[str] = set()
        self.tables: dict[Hashable, dict[Node, Any]] = {}
        """Values that depend on a grid alone, which all kernels of this graph share."""
        self.derivatives: dict[str, Any] = {}
        """The cache of derivatives, by the name of the input in which they are taken."""
        self.features: dict[Hashable, Any] = {}
        """The cache of `quadrature.features.closed_form`, by bound variable and by integrands."""
        self.curved: set[Node] = set()
        """The tests of switches whose places in an integrand are found numerically."""
        self.equal_arms: set[Node] = set()
        """The tests of switches whose arms are two formulas for one value."""
        self.continuous: set[Node] = set()
        """The switches with `curved` tests that are kinks and not steps."""
        self.zero, self.one = self.number(0), self.number(1)

    def node(self, op: str, *args: Node, data: Any = None) -> Node:
        """The one node for this operation, with no simplification."""
        key = (op, args, data)
        self._ops.add(op)
        return self._nodes.get(key) or self._nodes.setdefault(
            key, Node(op, args, data, next(self._orders))
        )

    def has(self, op: str) -> bool:
        """Whether any node of the graph has this operation."""
        return op in self._ops

    @property
    def is_averaged(self) -> bool:
        """Whether the graph holds an integral, a convolution or a sum."""
        return any(map(self.has, ("integral", "smoothed", "sum")))

    def number(self, value: int | Fraction) -> Node:
        return self.node("number", data=Fraction(value))

    def input(self, name: str) -> Node:
        return self.node("input", data=name)

    def variable(self, depth: int) -> Node:
        return self.node("variable", data=depth)

    def neg(self, a: Node) -> Node:
        if a.op == "number":
            return self.number(-a.data)
        return a.args[0] if a.op == "neg" else self.node("neg", a)

    def add(self, *terms: Node) -> Node:
        return _folded(self._add, _outer_first(terms), self.zero)

    def sub(self, a: Node, b: Node) -> Node:
        return self._add(a, self.neg(b))

    def mul(self, *factors: Node) -> Node:
        return _folded(self._mul, _outer_first(factors), self.one)

    def div(self, a: Node, b: Node) -> Node:
        if a is self.zero or b is self.one:
            return a
        # A divisor with fewer variables is inverted once, outside the loop, and is then a factor.
        if b.op == "number" or len(b.free) < len(a.free):
            return self._mul(a, self.power(b, Fraction(-1)))
        return self.node("div", a, b)

    def power(self, base: Node, exponent: Fraction) -> Node:
        if exponent in (0, 1):
            return base if exponent else self.one
        if base.op == "number" and exponent.denominator == 1 and (base.data or exponent > 0):
            return self.number(base.data ** int(exponent))
        if base.op == "neg" and exponent.denominator == 1:
            power = self.power(base.args[0], exponent)
            return self.neg(power) if exponent % 2 else power
        return self.node("power", base, data=exponent)

    def call(self, name: str, a: Node) -> Node:
        # These are even, so both signs of the argument share one node.
        if name in ("phi", "abs", "cosh") and a.op == "neg":
            a = a.args[0]
        return self.node("call", a, data=name)

    def select(self, test: Node, above: Node, below: Node) -> Node:
        """The switch that is `above` where `test` is positive, and `below` elsewhere."""
        if test.op == "number" or above is below:
            return below if test.op == "number" and test.data <= 0 else above
        return self.node("select", test, above, below)

    def integral(self, body: Node, ends: Iterable[Node], binder: Binder) -> Node:
        """The integral of `body`, with its sign and any leading constant factor taken outside."""
        # The Gaussian measure has the total mass 1.
        if body is self.zero or (binder.gaussian and binder.variable not in body.free):
            return body
        if body.op == "neg":
            return self.neg(self.integral(body.args[0], ends, binder))
        if body.op == "mul" and binder.variable not in body.args[0].free:
            return self._mul(body.args[0], self.integral(body.args[1], ends, binder))
        return self.node("integral", body, *ends, data=binder)

    def smoothed(
        self, body: Node, centre: Node, deviation: Node, primal: Node, binder: Binder
    ) -> Node:
        """The convolution of `body` with a Gaussian of this deviation, at `centre`."""
        # A constant is its own convolution, and has no derivative. The sizes of a derivative's
        # terms, which the orders below -1 stand for, do not vanish.
        if body is self.zero or (binder.variable not in body.free and binder.order >= -1):
            return self.zero if binder.order > 0 else body
        return self.node("smoothed", body, centre, deviation, primal, data=binder)

    def sum(self, body: Node, binder: Binder) -> Node:
        """The average of `body` over the rows of a table."""
        if body.op == "neg":
            return self.neg(self.sum(body.args[0], binder))
        if body.op == "mul" and binder.variable not in body.args[0].free:
            return self._mul(body.args[0], self.sum(body.args[1], binder))
        return body if body is self.zero else self.node("sum", body, data=binder)

    def rebuilt(self, node: Node, args: list[Node]) -> Node:
        """The node with the same operation as `node`, on other arguments."""
        if node.op in ("add", "mul", "neg", "sub", "div", "select"):
            return getattr(self, node.op)(*args)
        if node.op == "power":
            return self.power(args[0], node.data)
        if node.op == "integral":
            return self.integral(args[0], args[1:], node.data)
        return self.node(node.op, *args, data=node.data)

    def rewritten(self, root: Node, variable: int, rule: Callable[[Node], Node | None]) -> Node:
        """`root` with `rule` applied, from the top, to the nodes that depend on `variable`.

        The rule returns a replacement, or None to keep the operation. A replacement is rewritten in
        turn, unless it replaces the variable itself, which it may hold again.
        """
        done: dict[Node, Node] = {}

        def visit(node: Node) -> Node:
            if variable not in node.free:
                return node
            if node not in done:
                other = rule(node)
                if other is None:
                    done[node] = self.rebuilt(node, [visit(arg) for arg in node.args])
                else:
                    done[node] = other if node.op == "variable" else visit(other)
            return done[node]

        return visit(root)

    def at(self, root: Node, variable: int, value: Node) -> Node:
        """`root` with a bound variable set to `value`."""
        return self.rewritten(root, variable, lambda n: value if n.op == "variable" else None)

    def _add(self, a: Node, b: Node) -> Node:
        if a is self.zero or b is self.zero:
            return b if a is self.zero else a
        if a.op == b.op == "number":
            return self.number(a.data + b.data)
        if a.op == "neg":
            a, b = b, a
        if b.op == "neg":
            return self.zero if b.args[0] is a else self.node("sub", a, b.args[0])
        return self.node("add", *_outer_first((a, b)))

    def _mul(self, a: Node, b: Node) -> Node:
        if a is self.zero or b is self.zero:
            return self.zero
        if a is self.one or b is self.one:
            return b if a is self.one else a
        if a.op == b.op == "number":
            return self.number(a.data * b.data)
        for first, second in ((a, b), (b, a)):
            if first.op == "neg" or (first.op == "number" and first.data < 0):
                return self.neg(self._mul(self.neg(first), second))
        return self.node("mul", *_outer_first((a, b)))


def _folded(combine: Callable[[Node, Node], Node], nodes: list[Node], unit: Node) -> Node:
    """The nodes combined in turn. A long chain is halved, since passes recurse as deep as it is."""
    if len(nodes) <= _LONGEST_CHAIN:
        return reduce(combine, nodes, unit)
    half = len(nodes) // 2
    return combine(_folded(combine, nodes[:half], unit), _folded(combine, nodes[half:], unit))


def _outer_first(nodes: Iterable[Node]) -> list[Node]:
    """The nodes sorted by their innermost variable, so that scalars are combined first.

    Their partial result is then computed outside the loop. The order also makes a + b and b + a one
    node, and leaves the constant factor of a product as its first argument.
    """
    return sorted(nodes, key=lambda node: (max(node.free, default=-1), node.order))


def dependants(roots: Iterable[Node], variable: int) -> Iterator[Node]:
    """The nodes under `roots` that depend on `variable`, each once."""
    seen: set[Node] = set()
    stack = list(roots)
    while stack:
        node = stack.pop()
        if variable in node.free and node not in seen:
            seen.add(node)
            stack.extend(node.args)
            yield node
