"""Equations to solve and outputs to report, as nodes, with the kernels that they need.

Every solver takes a `RootProblem`. Its Jacobian is derived on the graph, and each kernel is
compiled when it is first used.
"""

from collections.abc import Container, Mapping, Sequence
from fractions import Fraction
from functools import cached_property

import numpy as np
import sympy as sp
from flint import arb

from replica.numerics.arithmetic.balls import Array, Balls
from replica.numerics.arithmetic.floats import plain
from replica.numerics.graph.calculus import Derivative
from replica.numerics.graph.nodes import Graph, Node
from replica.numerics.kernels.kernel import Kernel
from replica.numerics.kernels.program import program
from replica.numerics.kernels.rounding import RoundingError
from replica.numerics.quadrature.driver import Rule
from replica.numerics.solvers.effort import Effort, effort_for

# With more unknowns than this, a Jacobian with convolutions is evaluated by `_AlongAllAxes`.
_FEW_UNKNOWNS = 5

Known = Mapping[str, sp.Expr | np.ndarray]
"""The inputs that are not solved for: exact SymPy numbers, or for a batch, arrays of floats."""


class RootProblem:
    """Residuals that must vanish in some unknowns, and the outputs to report at their root.

    A saddle point, a fold and a crossing of two branches are each such a root.
    """

    def __init__(
        self,
        graph: Graph,
        unknowns: Sequence[str],
        residuals: Sequence[Node],
        outputs: Mapping[str, Node] | None = None,
    ) -> None:
        self.graph, self.unknowns, self.residuals = graph, list(unknowns), list(residuals)
        self.outputs = dict(outputs or {})
        self._parts: dict[tuple[str, ...], RootProblem] = {}

    def without(self, names: Container[str]) -> "RootProblem":
        """The same equations, with their kernels, and all outputs but these."""
        kept = {name: node for name, node in self.outputs.items() if name not in names}
        if len(kept) == len(self.outputs):
            return self
        if (key := tuple(kept)) not in self._parts:
            part = self._parts[key] = RootProblem(self.graph, self.unknowns, self.residuals, kept)
            if self.unknowns:
                part.residual, part.linearisation = self.residual, self.linearisation
        return self._parts[key]

    @cached_property
    def jacobian(self) -> list[list[Node]]:
        columns = [derivative_along(self.graph, name) for name in self.unknowns]
        return [[along(residual) for along in columns] for residual in self.residuals]

    @cached_property
    def linearisation(self) -> Kernel:
        """The kernel of the residuals and then the Jacobian, row by row."""
        if len(self.unknowns) > _FEW_UNKNOWNS and self.graph.has("smoothed"):
            return _AlongAllAxes(self)
        entries = (node for row in self.jacobian for node in row)
        return Kernel(self.graph, [*self.residuals, *entries], len(self.residuals))

    @cached_property
    def residual(self) -> Kernel:
        return Kernel(self.graph, self.residuals)

    @cached_property
    def report(self) -> Kernel:
        return Kernel(self.graph, list(self.outputs.values()))

    @cached_property
    def residual_and_report(self) -> Kernel:
        """The kernel of both at once, which share most of their integrands."""
        return Kernel(self.graph, [*self.residuals, *self.outputs.values()])

    @cached_property
    def uncertainty(self) -> Kernel:
        """The kernel of what a bound on the rounding needs.

        It gives bounds on the rounding of the residuals and of the outputs, at exact unknowns, and
        then the outputs' rates of change in each unknown.
        """
        graph, outputs = self.graph, list(self.outputs.values())
        rounding = RoundingError(graph, map(graph.input, self.unknowns))
        rates = [derivative_along(graph, name)(node) for name in self.unknowns for node in outputs]
        return Kernel(graph, [*map(rounding, [*self.residuals, *outputs]), *rates])

    @cached_property
    def effort(self) -> Effort:
        """What may be spent on these equations. A minimizer costs as much as an integral."""
        return effort_for(max(self.residual.integrals, any(r.height for r in self.residuals)))


class _AlongAllAxes(Kernel):
    """A Jacobian's kernel that runs one directional derivative on all unit vectors at once.

    With k steps of breaking, a node for each entry of the Jacobian would make k³ convolutions.
    """

    def __init__(self, problem: RootProblem) -> None:
        graph, self._names = problem.graph, [f"rate of {name}" for name in problem.unknowns]
        pairs = zip(problem.unknowns, self._names, strict=True)
        along = Derivative(graph, {graph.input(x): graph.input(rate) for x, rate in pairs})
        count = len(problem.residuals)
        super().__init__(graph, [*problem.residuals, *map(along, problem.residuals)], count)
        self.size = count * (1 + len(self._names))

    def __call__(self, inputs: Mapping[str, Array], rule: Rule) -> list[Array]:
        arithmetic, count = rule.arithmetic, len(self._names)
        if batch := max(np.size(value) * np.ndim(value) for value in inputs.values()):
            rows = ({n: v[k] if np.ndim(v) else v for n, v in inputs.items()} for k in range(batch))
            return list(np.array([self(row, rule) for row in rows]).T)
        rates = dict(zip(self._names, arithmetic.lift(np.eye(count)), strict=True))
        found = super().__call__({**inputs, **rates}, rule)
        table = [plain(value) + arithmetic.lift(np.zeros(count)) for value in found]
        residuals, slopes = table[: self.equations], table[self.equations :]
        return [*(row[0] for row in residuals), *(entry for row in slopes for entry in row)]


def derivative_along(graph: Graph, name: str) -> Derivative:
    """The derivative in one input, which remembers its work for all problems on this graph."""
    if name not in graph.derivatives:
        graph.derivatives[name] = Derivative(graph, {graph.input(name): graph.one})
    return graph.derivatives[name]


def as_ball(value: sp.Expr | float) -> arb:
    """An exact number at Arb's current precision."""
    if not isinstance(value, sp.Expr):
        return arb(value)
    if value.is_Rational:
        return Balls.number(Fraction(value.p, value.q))
    return program((value,), ())([], Balls)[0]


def as_float(value: sp.Expr | float) -> float:
    """The double nearest to a number, which is infinite if the number is out of range."""
    if not isinstance(value, sp.Rational):
        return float(value)
    try:
        return float(value.p / value.q)
    except OverflowError:
        return np.inf if value.p > 0 else -np.inf


def as_floats(known: Known) -> dict[str, Array]:
    return {
        n: v if isinstance(v, np.ndarray) else np.float64(as_float(v)) for n, v in known.items()
    }
