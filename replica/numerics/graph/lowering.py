"""Translates SymPy expressions into nodes of a graph.

The translation is recursive, with a scope for each bound variable, so that what does not depend on
the variable is made outside its integral. Sums that would cancel in floating point, such as 1 -
H(x) or H(x) - H(y), are rewritten in stable forms. The switches in an integrand are put in the form
t - c where that is possible, which tells the quadrature their break points.
"""

from collections.abc import Mapping
from fractions import Fraction
from itertools import combinations

import sympy as sp

from replica.errors import InputError, UnsupportedError
from replica.inputs import exact
from replica.numerics.arithmetic.functions import PRIMITIVES, REWRITTEN, with_explicit_poles
from replica.numerics.graph.nodes import Binder, Graph, Node
from replica.symbolic.abbreviation import Abbreviation
from replica.symbolic.average import Average, Integrated, in_primitives
from replica.symbolic.binding import Binding, Implicit, free_in
from replica.symbolic.complements import complements
from replica.symbolic.constants import cancels, gathered
from replica.symbolic.data import Companion, Mean
from replica.symbolic.functions import H, Special
from replica.symbolic.minimum import Minimizer, Minimum, Solution
from replica.symbolic.passes.breakpoints import as_far_as_solved, at_breakpoints
from replica.symbolic.passes.nesting import convolved
from replica.symbolic.passes.parity import is_even
from replica.symbolic.signs import sign_of
from replica.symbolic.smoothed import Smoothed
from replica.symbolic.switch import Switch

MINUS_INFINITY = -(2**900)
"""Stands in a kernel for the value of a condition that diverges in part of its domain."""


def _prepared(expr: sp.Expr, positive: frozenset[sp.Expr]) -> sp.Expr:
    """The expression with exact numbers, primitive functions, and convolutions for nests."""
    return convolved(in_primitives(exact(expr) if expr.has(sp.Float) else expr), positive)


class Lowering:
    """Translates expressions into nodes, given the nodes of their `symbols`.

    `sums` gives nodes for sums such as 1 - q, which lose digits if they are ever subtracted. The
    expressions in `positive` may be assumed to be so.
    """

    def __init__(
        self,
        graph: Graph,
        symbols: Mapping[sp.Expr, Node],
        sums: Mapping[sp.Expr, Node] | None = None,
        positive: frozenset[sp.Expr] = frozenset(),
    ) -> None:
        self.graph, self.known, self.positive = graph, dict(symbols), positive
        self.sums = dict(sums or {})
        self._outer: Lowering | None = None
        self._variable: sp.Symbol | None = None
        self._depth = -1
        self._scopes: dict[sp.Symbol, Lowering] = {}

    def __call__(self, expr: sp.Expr) -> Node:
        expr = sp.S(expr)
        return self._lower(_prepared(expr, self.positive))

    def _lower(self, expr: sp.Expr) -> Node:
        """The node of an expression, made in the outermost scope that knows all its symbols."""
        if expr not in self.known:
            if self._outer is not None and self._variable not in free_in(expr):
                self.known[expr] = self._outer._lower(expr)
            else:
                self.known[expr] = self._new(expr)
        return self.known[expr]

    def _new(self, expr: sp.Expr) -> Node:
        """Makes the node of an expression that this scope has not seen."""
        graph = self.graph
        if expr.is_Rational:
            return graph.number(Fraction(expr.p, expr.q))
        if isinstance(expr, sp.NumberSymbol | sp.CRootOf) and expr.is_real:
            return graph.node("constant", data=expr)
        # This wrapper only kept SymPy from simplifying across it.
        if isinstance(expr, sp.UnevaluatedExpr):
            return self._lower(expr.args[0])
        # A constant whose terms cancel is kept whole, to be evaluated at the precision it needs.
        if expr.is_Add and expr.is_number and cancels(expr):
            return graph.node("constant", data=expr)
        if expr.is_Add:
            return self._sum(expr)
        if expr.is_Mul:
            return self._product(expr)
        if expr.is_Pow:
            if expr.exp.is_Rational:
                return graph.power(self._lower(expr.base), Fraction(expr.exp.p, expr.exp.q))
            logarithm = graph.call("log", self._lower(expr.base))
            return graph.call("exp", graph.mul(self._lower(expr.exp), logarithm))
        if isinstance(expr, Implicit):
            raise UnsupportedError(f"{expr} cannot stand in a theory: put its `evalf` there.")
        if isinstance(expr, Binding):
            return self._binding(expr)
        if isinstance(expr, sp.Function):
            return self._function(expr)
        if expr.is_Symbol:
            raise InputError(f"{expr} has no value: declare it as a control, or give it one.")
        if expr in (sp.nan, sp.zoo, sp.oo, -sp.oo):
            return graph.node("constant", data=sp.nan)
        raise UnsupportedError(f"{expr} cannot be evaluated as a real number.")

    def _sum(self, expr: sp.Expr) -> Node:
        """The node of a sum, with stable forms for the groups of terms that would cancel."""
        terms, parts = dict(gathered(expr).as_coefficients_dict()), []
        stable = {pattern: tail for term in terms for pattern, tail in complements(term)}
        for pattern, node in {**self.sums, **stable}.items():
            wanted = pattern.as_coefficients_dict()
            # The sum holds a multiple of the pattern if all its terms occur, in one ratio.
            ratios = {terms.get(term, 0) / coefficient for term, coefficient in wanted.items()}
            if len(ratios) == 1 and 0 not in ratios:
                node = node if isinstance(node, Node) else self._lower(node)
                parts.append(self.graph.mul(self._lower(ratios.pop()), node))
                terms = {term: c for term, c in terms.items() if term not in wanted}
        # Two tails with opposite coefficients are the probability of a window.
        tails = [term for term in terms if isinstance(term, H) and self._is_linear(term.args[0])]
        for a, b in self._neighbours_first(tails):
            if a in terms and terms[a] == -terms.get(b, 0):
                parts.append(self.graph.mul(self._lower(terms.pop(a)), self._window(a, b)))
                del terms[b]
        parts += [self.graph.mul(self._lower(c), self._lower(term)) for term, c in terms.items()]
        return self.graph.add(*parts)

    def _neighbours_first(self, tails: list[sp.Expr]) -> list[tuple[sp.Expr, sp.Expr]]:
        """The pairs of these tails, with those that are known to be neighbours first.

        Of three tails, the wrong two would make a difference that the third cancels.
        """
        if len(tails) < 3:
            return list(combinations(tails, 2))

        def order(a: sp.Expr, b: sp.Expr) -> int:
            return sign_of(sp.factor(a.args[0] - b.args[0]), self.positive) or 0

        ascending = sorted(tails, key=lambda a: sum(order(a, b) > 0 for b in tails))
        return sorted(combinations(ascending, 2), key=lambda pair: order(*pair) == 0)

    def _is_linear(self, x: sp.Expr) -> bool:
        """Whether `x` is linear in this scope's variable, and that is the outermost one."""
        t = self._variable
        return self._depth == 0 and x.has(t) and not x.diff(t).has(t)

    def _window(self, a: sp.Expr, b: sp.Expr) -> Node:
        """The node of H(x) - H(y), as the difference of the two tails that are small.

        H(x) - H(y) equals H(-y) - H(-x). The first form is taken where the window's middle is
        positive, and the second elsewhere, so that two numbers near 1 are never subtracted.
        """
        graph, x, y = self.graph, a.args[0], b.args[0]
        near, far = (self._lower(a), self._lower(b)), (self._lower(H(-y)), self._lower(H(-x)))
        graph.equal_arms.add(test := self._lower(x + y))
        return graph.select(test, graph.sub(*near), graph.sub(*far))

    def _product(self, expr: sp.Expr) -> Node:
        """The node of a product, with scalars in front and at most one division of arrays.

        A scalar holds no bound variable, and an array does. Scalars in front can leave an integral.
        """
        graph, above, below = self.graph, [], []
        for factor in expr.args:
            if factor.is_Pow and factor.exp.is_Rational and factor.exp.p < 0:
                node = self._lower(1 / factor)
                if node.free:
                    below.append(node)
                else:
                    above.append(self._lower(factor))
            else:
                above.append(self._lower(factor))
        scalars = [node for node in above if not node.free]
        arrays = graph.mul(*(node for node in above if node.free))
        return graph.mul(*scalars, graph.div(arrays, graph.mul(*below)))

    def _function(self, expr: sp.Function) -> Node:
        """The node of a call of a primitive, a switch, a special function or one of mpmath's."""
        kind, graph = type(expr), self.graph
        if kind in REWRITTEN:
            return self._lower(REWRITTEN[kind](*expr.args))
        if isinstance(expr, Abbreviation):
            # An abbreviation is written out, in a scope that knows only its own arguments.
            own = expr.definition
            given = dict(zip(own.symbols, map(self._lower, expr.args[1:]), strict=True))
            inside = Lowering(graph, given, positive=self.positive)
            inside._depth = self._depth
            return inside(own.formula)
        if isinstance(expr, Special):
            indices = tuple(map(int, expr.args[: expr.indices]))
            args = list(map(self._lower, expr.args[expr.indices :]))
            return graph.node("special", *args, data=(kind, indices))
        # An infinite constant would become NaN, and so lose its sign.
        if isinstance(expr, Switch) and expr.args[2] == -sp.oo and self._outer is None:
            expr = Switch(*expr.args[:2], sp.Integer(MINUS_INFINITY))
        args = [self._lower(argument) for argument in expr.args]
        if isinstance(expr, Companion):
            return graph.node("companion", *args)
        if isinstance(expr, Switch):
            return graph.select(*args)
        if PRIMITIVES.get(kind.__name__) is kind:
            return graph.call(kind.__name__, *args)
        if isinstance(expr, sp.DiracDelta | sp.core.function.AppliedUndef):
            raise UnsupportedError(f"{expr} has no value: write it in terms of known functions.")
        return graph.node("foreign", *args, data=(kind, ()))

    def _binding(self, expr: Binding) -> Node:
        """The node of an expression that binds a variable: an integral, a mean or a minimum."""
        graph, t = self.graph, expr.variable
        if isinstance(expr, Minimum):
            # A minimum is the body with its variable at the minimizer.
            return self._inside(t, self._lower(Minimizer(*expr.args)))._lower(expr.body)
        depth = self._depth + 1
        if isinstance(expr, Smoothed):
            return self._convolution(expr)
        inside = self._inside(t, graph.variable(depth))
        if isinstance(expr, Mean):
            return graph.sum(inside._lower(expr.body), Binder(depth, rows=expr.args[2]))
        if isinstance(expr, Solution):
            slope = expr.rising
            parts = inside._lower(slope), inside._lower(slope.diff(t))
            return graph.node("root", *parts, data=Binder(depth))
        assert isinstance(expr, Integrated)
        stated = with_explicit_poles(expr.body, t)
        # In nested integrals every break point needs a formula. A single integral may keep some
        # `curved` switches, whose places are found numerically.
        if depth or stated.has(Binding):
            body = inside._lower(at_breakpoints(stated, t, self.positive)[0])
        else:
            stated, curved = as_far_as_solved(stated, t, self.positive)
            body = inside._lower(stated)
            for switch in curved:
                graph.curved.add(inside._lower(switch.args[0]))
                graph.continuous.update([inside._lower(switch)] if switch.is_continuous else [])
        ends = [self._lower(end) for end in (expr.lower, expr.upper) if not end.is_infinite]
        finite = (not expr.lower.is_infinite, not expr.upper.is_infinite)
        if expr.lower == sp.oo or expr.upper == -sp.oo:
            raise UnsupportedError(f"Write the ends of {expr} in ascending order.")
        # The test of evenness pays only where the points of one grid multiply those of another.
        is_nested = isinstance(expr, Average) and (depth > 0 or stated.has(Average))
        binder = Binder(depth, isinstance(expr, Average), finite)
        return graph.integral(
            body, ends, binder._replace(symmetric=is_nested and is_even(stated, t))
        )

    def _convolution(self, expr: Smoothed) -> Node:
        """The node of a convolution. All over one variable share a scope and its nodes."""
        graph, (body, h, centre, variance, order) = self.graph, expr.args
        if h not in self._scopes:
            self._scopes[h] = self._inside(h, graph.variable(self._depth + 1))
        node = self._scopes[h]._lower(at_breakpoints(body, h, self.positive)[0])
        places = self._lower(centre), graph.power(self._lower(variance), Fraction(1, 2))
        # The body is its own primal, since it is no derivative yet.
        return graph.smoothed(node, *places, node, Binder(self._depth + 1, order=int(order)))

    def _inside(self, variable: sp.Symbol, node: Node) -> "Lowering":
        """A new scope within this one, in which `variable` stands for `node`."""
        inner = Lowering(self.graph, {variable: node}, self.sums, self.positive)
        inner._outer, inner._variable, inner._depth = self, variable, self._depth + 1
        return inner
