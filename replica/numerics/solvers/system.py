"""A statement compiled: its equations in unbounded coordinates, and what a point reports.

Each order parameter is written as a function of a real coordinate: a logistic function on an
interval, an exponential on a half-line, and sinh on the whole line. Newton's method then needs no
constraints. The distances to the ends, such as 1 - q, are nodes of their own, so they keep their
digits however small they are.
"""

from collections.abc import Mapping
from fractions import Fraction
from functools import cached_property

import numpy as np
import sympy as sp

from replica.errors import InputError
from replica.numerics.arithmetic.balls import Array
from replica.numerics.graph.calculus import Derivative
from replica.numerics.graph.lowering import Lowering
from replica.numerics.graph.nodes import Graph, Node
from replica.numerics.kernels.kernel import Kernel
from replica.numerics.solvers.effort import CLOSED_FORM, Effort
from replica.numerics.solvers.problem import Known, RootProblem
from replica.symbolic.average import in_primitives
from replica.symbolic.binding import Binding
from replica.symbolic.statement import Domain, Statement, is_infinite_output

# A start on an end of its domain, whose coordinate is infinite, is moved in to this coordinate.
_FARTHEST_START = 60


_START_DIGITS = 30
"""Enough to place a start inside the last double before the end of its domain."""


def coordinate_name(name: str, copy: int = 0) -> str:
    """The name of the graph's input that is the coordinate of a parameter or control."""
    return f"coordinate {copy} of {name}"


class System:
    """One copy of a statement's order parameters in a graph. Two branches that cross are two.

    Each parameter is a function of a coordinate that may be any real number, such as
    ln(q/(1 - q)), so that no step leaves the domain. A `swept` control has a coordinate too.
    """

    def __init__(
        self,
        statement: Statement,
        swept: str | None = None,
        graph: Graph | None = None,
        copy: int = 0,
    ) -> None:
        self.stated = statement
        self.statement = statement = statement.numerical
        self.graph = graph or Graph()
        controls = {c: self.graph.input(c.name) for c in statement.controls}
        self.lower = Lowering(self.graph, controls, positive=statement.positive)
        self._gaps: dict[Node, sp.Expr] = {}
        # In SymPy, the gradient of a deep nest is slow, and forgets which terms are alike.
        self._is_deep = statement.breaks is not None
        self.symbols = list(statement.domains) if self._is_deep else statement.unknowns
        self.names = [coordinate_name(p.name, copy) for p in self.symbols]
        for control, domain in statement.controls.items():
            if control.name == swept:
                self._place(control, domain, coordinate_name(control.name))
        for symbol, name in zip(self.symbols, self.names, strict=True):
            self._place(symbol, statement.domains[symbol], name)
        if self._is_deep:
            self.residuals = [self._along(symbol)(self.potential) for symbol in self.symbols]
        else:
            for conjugate, (_, value) in statement.explicit.items():
                self.lower.known[conjugate] = self._held(conjugate, self.lower(value))
            self.residuals = [self.lower(equation) for equation in statement.implicit]

    def _along(self, symbol: sp.Symbol) -> Derivative:
        """The derivative in one parameter, with the others held."""
        rates = {self.lower(p): self.graph.number(p == symbol) for p in self.statement.domains}
        rates |= {node: self.lower(gap.diff(symbol)) for node, gap in self._gaps.items()}
        return Derivative(self.graph, rates)

    @property
    def has_hessian(self) -> bool:
        """Whether stability is judged by the Hessian.

        Past two steps of breaking it is not: a solution is stable by how it was reached.
        """
        return bool(self.statement.extremum) and not (
            self._is_deep and len(self.statement.order_parameters) > 6
        )

    @staticmethod
    def of(statement: Statement, swept: str | None = None) -> "System":
        """The system of a statement, which is compiled once and then shared."""
        own = statement.unlabelled
        return own.remembered((System, swept), lambda: System(own, swept))

    def _held(self, name: sp.Expr, node: Node) -> Node:
        """Wraps a node in one of its own, so that derivatives can be taken with respect to it."""
        return self.graph.node("hold", node, data=name)

    def _place(self, symbol: sp.Symbol, domain: Domain, name: str) -> None:
        """Defines `symbol`, and its distances to the ends, by the coordinate called `name`."""
        graph, (lower, upper) = self.graph, map(in_primitives, domain)
        x, half = graph.input(name), graph.number(Fraction(1, 2))
        rising, falling = graph.call("exp", x), graph.call("exp", graph.neg(x))
        gaps: dict[sp.Expr, Node] = {}
        unit = graph.number(Fraction(10) ** self.statement.decades.get(symbol, 0))
        rising, falling = graph.mul(unit, rising), graph.mul(unit, falling)
        if lower.is_infinite and upper.is_infinite:
            value = graph.mul(unit, graph.call("sinh", x))
        elif upper.is_infinite:
            value, gaps[symbol - lower] = graph.add(self.lower(lower), rising), rising
        elif lower.is_infinite:
            value, gaps[upper - symbol] = graph.sub(self.lower(upper), falling), falling
        else:
            width = self.lower(upper - lower)
            below, above = (graph.div(width, graph.add(graph.one, e)) for e in (falling, rising))
            value = graph.add(self.lower(lower), below)
            if lower == -upper:
                value = graph.mul(self.lower(upper), graph.call("tanh", graph.mul(half, x)))
                product, scale = sp.together(upper**2 - symbol**2).as_numer_denom()
                gaps[product] = graph.mul(below, above, self.lower(scale))
            gaps |= {symbol - lower: below, upper - symbol: above}
        self.lower.known[symbol] = self._held(symbol, value)
        for gap, node in gaps.items():
            if gap.is_Add:
                self.lower.sums[gap] = self._held(gap, node)
                self._gaps[self.lower.sums[gap]] = gap

    @property
    def effort(self) -> Effort:
        return self.saddle.effort

    @property
    def is_closed_form(self) -> bool:
        """Whether the equations are free of averages, minimizers and special functions, so that
        interval arithmetic can bound them."""
        return self.effort is CLOSED_FORM

    @cached_property
    def infinite(self) -> dict[str, sp.Expr]:
        """The outputs that the statement itself gives as infinite."""
        return {n: e for n, e in self.statement.outputs.items() if is_infinite_output(e)}

    @cached_property
    def outputs(self) -> dict[str, Node]:
        stated = self.statement.outputs.items()
        return {name: self.lower(expr) for name, expr in stated if name not in self.infinite}

    @cached_property
    def potential(self) -> Node:
        stated = self.statement.potential
        return self.graph.zero if stated is None else self.lower(stated)

    @cached_property
    def saddle(self) -> RootProblem:
        """The saddle-point equations, with the statement's outputs."""
        return RootProblem(self.graph, self.names, self.residuals, self.outputs)

    @cached_property
    def balanced(self) -> RootProblem:
        """The equations, each as ln(its positive terms) - ln(its negative terms) = 0.

        That is close to linear in the coordinates, so Newton's method converges from afar.
        """
        if self._is_deep:
            return self.saddle
        graph, residuals = self.graph, []
        for equation, plain in zip(self.statement.implicit, self.residuals, strict=True):
            terms = [self.lower(term) for term in _terms(equation)]
            plus, minus = (
                graph.add(*(graph.select(term, term, graph.zero) for term in side))
                for side in (terms, list(map(graph.neg, terms)))
            )
            ratio = graph.call("log", graph.div(plus, minus))
            residuals.append(graph.select(graph.mul(plus, minus), ratio, plain))
        return RootProblem(graph, self.names, residuals)

    @cached_property
    def forces(self) -> Kernel:
        """The kernel of the potential and then, for each unknown, the residual that moves it."""
        normals = (self.lower(self.statement.normals[symbol]) for symbol in self.symbols)
        return Kernel(self.graph, [self.potential, *normals])

    @cached_property
    def admissible(self) -> Kernel:
        """The formulas that must be positive for a root to be a state."""
        return Kernel(self.graph, list(map(self.lower, self.statement.admissible)))

    @cached_property
    def instabilities(self) -> Kernel | None:
        """The kernel of the conditions that stand for a Hessian in directions left out, if any."""
        conditions = self.statement.conditions.items()
        found = [e for name, e in conditions if self.statement.kind_of(name) == "instability"]
        return Kernel(self.graph, list(map(self.lower, found))) if found else None

    @cached_property
    def ranking(self) -> Kernel:
        """The kernel of the potential and then its Hessian, conjugates included, row by row."""
        graph, symbols = self.graph, list(self.statement.domains)
        if not self.has_hessian:
            return Kernel(graph, [self.potential])
        gradient = self.residuals
        if not self._is_deep:
            gradient = [self.lower(self.statement.residuals[symbol]) for symbol in symbols]
        rows = (node for symbol in symbols for node in map(self._along(symbol), gradient))
        return Kernel(graph, [self.potential, *rows])

    def coordinates(self, parameters: Mapping[str, sp.Expr], controls: Known) -> Array:
        """The coordinates of these values. One left out starts in the middle of its domain."""
        values, x = {c: controls[c.name] for c in self.statement.controls}, []
        for symbol in self.symbols:
            lower, upper = (_comparable(e.xreplace(values)) for e in self.statement.domains[symbol])
            if symbol.name in parameters:
                values[symbol] = _comparable(sp.S(parameters[symbol.name]).xreplace(values))
            else:
                values[symbol] = sp.Rational(from_coordinate(0.0, (lower, upper)))
            if not lower <= values[symbol] <= upper:
                raise InputError(f"The start of {symbol} must be from {lower} to {upper}.")
            unit = sp.Integer(10) ** -self.statement.decades.get(symbol, 0)
            x.append(
                np.clip(
                    to_coordinate(values[symbol] * unit, (lower * unit, upper * unit)),
                    -_FARTHEST_START,
                    _FARTHEST_START,
                )
            )
        return np.array(x, dtype=float)


def _comparable(number: sp.Expr) -> sp.Expr:
    """A number in a form that SymPy can compare: one with an average becomes a rational."""
    return sp.Rational(number.evalf(_START_DIGITS)) if number.has(Binding) else number


def _terms(equation: sp.Expr) -> list[sp.Expr]:
    """The terms of an equation. If it is one product, its longest bracket is multiplied out."""
    terms = []
    for term in sp.Add.make_args(equation):
        sums = [factor for factor in sp.Mul.make_args(term) if factor.is_Add]
        split = sums and not equation.is_Add
        bracket = max(sums, key=sp.count_ops) if split else sp.S.One
        terms += [part * (term / bracket) for part in sp.Add.make_args(bracket)]
    return terms


def to_coordinate(value: Array, domain: Domain) -> Array:
    """The coordinate of a SymPy number or an array of floats. The ends are at ±infinity."""
    lower, upper = domain if isinstance(value, sp.Expr) else map(float, domain)

    def log(gap: Array) -> Array:
        with np.errstate(divide="ignore"):
            return np.log(float(gap) if isinstance(gap, sp.Expr) else gap)

    if domain[0].is_infinite and domain[1].is_infinite:
        return np.arcsinh(float(value) if isinstance(value, sp.Expr) else value)
    below = 0.0 if domain[0].is_infinite else log(value - lower)
    return below - (0.0 if domain[1].is_infinite else log(upper - value))


def from_coordinate(x: Array, domain: Domain) -> Array:
    """The value in `domain` that has the coordinate x: the inverse of `to_coordinate`."""
    lower, upper = map(float, domain)
    if np.isinf(lower):
        return np.sinh(x) if np.isinf(upper) else upper - np.exp(-x)
    return lower + (np.exp(x) if np.isinf(upper) else (upper - lower) / (1 + np.exp(-x)))
