"""The equations that define each kind of special point, as root problems of their own."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from replica.numerics.calculus import determinant
from replica.numerics.graph import Node
from replica.numerics.newton import Evaluator
from replica.numerics.problem import RootProblem, derivative_along
from replica.numerics.system import System, coordinate_name
from replica.phases.branch import swept_problem
from replica.symbolic.statement import Statement

Array = Any

UNFOLDING = "the gap between two branches"


class Events:
    """The special points of one statement as the control `name` varies.

    Each problem reports the control, and with `detailed` all that a point does.
    """

    def __init__(self, statement: Statement, name: str, detailed: bool) -> None:
        self.system, self.name = System.of(statement, name), name
        self.graph, self.swept = self.system.graph, swept_problem(statement, name)
        control = next(c for c in statement.controls if c.name == name)
        self.outputs = {
            name: self.system.lower(control),
            **(self.system.outputs if detailed else {}),
        }
        self._problems: dict[Any, RootProblem] = {}

    @staticmethod
    def of(statement: Statement, name: str, detailed: bool) -> "Events":
        return statement.remembered(
            (Events, name, detailed), lambda: Events(statement, name, detailed)
        )

    def _problem(
        self, key: Any, more: Sequence[Node], unknowns: Sequence[str] = (), zero: str = ""
    ) -> RootProblem:
        if key not in self._problems:
            outputs = {n: self.graph.zero if n == zero else v for n, v in self.outputs.items()}
            names, residuals = [*self.swept.unknowns, *unknowns], [*self.swept.residuals, *more]
            self._problems[key] = RootProblem(self.graph, names, residuals, outputs)
        return self._problems[key]

    def fold(self) -> RootProblem:
        square = [row[:-1] for row in self.swept.jacobian]
        return self._problem("fold", [determinant(self.graph, square)])

    def zero_of(self, condition: str) -> RootProblem:
        return self._problem(("zero", condition), [self.system.outputs[condition]], zero=condition)

    def stationary(self, observable: str) -> RootProblem:
        """The observable's gradient is normal to the branch."""
        node = self.system.outputs[observable]
        gradient = [derivative_along(self.graph, name)(node) for name in self.swept.unknowns]
        condition = determinant(self.graph, [*self.swept.jacobian, gradient])
        return self._problem(("stationary", observable), [condition])

    def crossing(self, other: Statement) -> RootProblem:
        """Two states of equal potential. The unknowns of the second come last."""
        rival = System(other, self.name, self.graph, copy=1)
        gap = self.graph.sub(self.system.potential, rival.potential)
        return self._problem(other, [*rival.residuals, gap], rival.names)

    def bifurcation(self, y: Array, evaluate: Evaluator) -> tuple[RootProblem, Array]:
        """Where branches cross, the fold's equations are singular. Those of Moore (1980) are not:

        F + μψ = 0, ψᵀ∂F/∂(x, u) = 0 and |ψ| = 1, whose solution has μ = 0 unless the branches only
        pass close by each other. It is reported as `UNFOLDING`.
        """
        graph, count = self.graph, len(self.swept.residuals)
        names = [f"null vector {k}" for k in range(count)]
        psi, mu = [graph.input(name) for name in names], graph.input(UNFOLDING)
        residuals = [
            graph.add(f, graph.mul(mu, p)) for f, p in zip(self.swept.residuals, psi, strict=True)
        ]
        for column in zip(*self.swept.jacobian, strict=True):
            residuals.append(graph.add(*map(graph.mul, psi, column)))
        residuals.append(graph.sub(graph.add(*map(graph.mul, psi, psi)), graph.one))
        unknowns = [*self.swept.unknowns, *names, UNFOLDING]
        null = np.linalg.svd(evaluate.linearised(self.swept, y[None])[1][0])[0][:, -1]
        outputs = {**self.outputs, UNFOLDING: mu}
        return RootProblem(graph, unknowns, residuals, outputs), np.array([*y, *null, 0.0])

    def pinned(self, index: int) -> tuple[RootProblem, str]:
        """The equations with one coordinate given and the control unknown, and that one's name."""
        names = list(self.swept.unknowns)
        given = names.pop(index)
        assert names[-1] == coordinate_name(self.name)
        return RootProblem(self.graph, names, self.swept.residuals, self.outputs), given
