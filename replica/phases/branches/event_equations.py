"""The equations that define each kind of special point, as root problems of their own.

Each is an extended system: the saddle-point equations with the control as one more unknown, and a
condition such as det J = 0 (Kuznetsov 2004). A branch point needs the larger system of Moore
(1980). The root of each is simple, so it is refined to any digits as a saddle point is.

The saddle-point equations are F, the unknowns' coordinates x and the control's u, and J is ∂F/∂x.
In place of a determinant stands the last pivot of Gaussian elimination, which vanishes with it. The
order of the pivots is chosen beforehand, from values near the point.
"""

from collections.abc import Hashable, Iterable, Sequence
from fractions import Fraction

import numpy as np
import scipy

from replica.numerics.arithmetic.arrays import Reals
from replica.numerics.arithmetic.limits import TINY
from replica.numerics.graph.calculus import last_pivot
from replica.numerics.graph.nodes import Node
from replica.numerics.solvers.problem import RootProblem, derivative_along
from replica.numerics.solvers.system import System, coordinate_name
from replica.phases.branches.branch import swept_problem
from replica.symbolic.statement import Statement

# In choosing pivots, each entry is taken to change by at least this share of its row's largest.
_LEAST_CHANGE = 1e-3


# The name of the output that is zero only if two branches truly cross.
UNFOLDING = "the gap between two branches"


def _pivots(before: Reals, after: Reals) -> tuple[tuple[int, int], ...]:
    """The row and column of the pivot for each step of Gaussian elimination.

    Pivots are large in their rows, and change little between the two matrices. So what vanishes
    between them comes last.
    """
    both, found = np.nan_to_num([before, after]), list[tuple[int, int]]()
    scales = np.abs(both).max(axis=(0, 2), initial=0)[:, None]
    for _ in before:
        change = np.abs(both[0] - both[1]) + _LEAST_CHANGE * scales + TINY
        merits = np.abs(both.sum(axis=0)) / change
        for p, q in found:
            merits[p] = merits[:, q] = -1
        found.append(divmod(int(merits.argmax()), before.shape[1]))
        p, q = found[-1]
        both = np.array([m - np.outer(m[:, q], m[p]) / (m[p, q] or 1) for m in both])
    return tuple(found)


def reversals(before: Reals, after: Reals) -> int:
    """In how many directions a Jacobian has changed sign, whatever the coordinates.

    It is the number of negative eigenvalues of before⁻¹·after. A change of the coordinates or of
    the equations leaves those as they are.
    """
    finite = np.isfinite(before + after).all()
    return int((scipy.linalg.eigvals(after, before).real < 0).sum()) if finite else 0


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
        self._problems: dict[Hashable, RootProblem] = {}

    @staticmethod
    def of(statement: Statement, name: str, detailed: bool) -> "Events":
        return statement.remembered(
            (Events, name, detailed), lambda: Events(statement, name, detailed)
        )

    def _problem(
        self, key: Hashable, more: Sequence[Node], unknowns: Sequence[str] = (), zero: str = ""
    ) -> RootProblem:
        """The swept equations with `more` equations and `unknowns`, built once for each key.

        The output named `zero` is reported as exactly 0.
        """
        if key not in self._problems:
            outputs = {n: self.graph.zero if n == zero else v for n, v in self.outputs.items()}
            names, residuals = [*self.swept.unknowns, *unknowns], [*self.swept.residuals, *more]
            self._problems[key] = RootProblem(self.graph, names, residuals, outputs)
        return self._problems[key]

    def fold(self, before: Reals, after: Reals) -> RootProblem:
        """The equations of a fold. `before` and `after`, ∂F/∂x on its sides, choose the pivots."""
        square, pivots = [row[:-1] for row in self.swept.jacobian], _pivots(before, after)[:-1]
        return self._problem(("fold", pivots), [last_pivot(self.graph, square, pivots)])

    def zero_of(self, condition: str) -> RootProblem:
        """The equations of a point at which one of the statement's conditions vanishes."""
        return self._problem(("zero", condition), [self.system.outputs[condition]], zero=condition)

    def stationary(self, observable: str, jacobian: Reals) -> RootProblem:
        """The equations of an extremum of an observable: its gradient is normal to the branch.

        The gradient is then a combination of the rows of ∂F/∂(x, u), so the square matrix of both
        is singular. `jacobian` holds those rows near the point, and chooses the pivots.
        """
        node = self.system.outputs[observable]
        gradient = [derivative_along(self.graph, name)(node) for name in self.swept.unknowns]
        condition = last_pivot(
            self.graph, [*self.swept.jacobian, gradient], _pivots(jacobian, jacobian)
        )
        return self._problem(("stationary", condition), [condition])

    def crossing(self, other: Statement) -> RootProblem:
        """The equations of two states of equal potential. The unknowns of the second come last."""
        second = System(other, self.name, self.graph, copy=1)
        gap = self.graph.sub(self.system.potential, second.potential)
        return self._problem(other, [*second.residuals, gap], second.names)

    def bifurcation(self, y: Reals, before: Reals, after: Reals) -> tuple[RootProblem, Reals]:
        """The equations of a branch point near y, and a start for them.

        Where branches cross, the fold's equations are singular. Those of Moore (1980) are not:
        F + Ψμ = 0 and Ψᵀ∂F/∂(x, u) = 0, whose solution has μ = 0 unless the branches only pass
        close by each other. It is reported as `UNFOLDING`. Under a symmetry several directions give
        way at once, and Ψ has a column for each: `before` and `after` are ∂F/∂x on either side.
        """
        graph, count, rank = self.graph, len(before), max(reversals(before, after), 1)
        # Real orthonormal bases of the directions that change sign, on the left and on the right.
        ratios, *sides = scipy.linalg.eig(after, before, left=True)
        flipped = np.argsort(np.nan_to_num(ratios.real))[:rank]
        left, right = (
            np.linalg.svd(np.hstack([v[:, flipped].real, v[:, flipped].imag]))[0][:, :rank]
            for v in sides
        )
        # So that the gaps stay a multiple of the unit matrix, and their trace changes sign.
        right = right @ (left.T @ (after - before) @ right).T
        # The new unknowns: Ψ, a square matrix of `gaps`, and μ. With one column the gap is 0, and
        # these are Moore's equations. With more, ΨᵀJ = 0 would be too many, and the gaps take up
        # the excess: ΨᵀJ + gapsᵀ·borderᵀ = 0, of which only the trace of the gaps is made to
        # vanish.
        names = [f"null vector {k}" for k in range((count + rank + 1) * rank)]
        psi, gaps, (mu,) = np.split(
            np.array(list(map(graph.input, names))).reshape(-1, rank), [count, count + rank]
        )
        dual, border = (
            [[graph.number(Fraction(v)) for v in row] for row in matrix]
            for matrix in (left.T, right / np.abs(right).max())
        )

        def dot(a: Iterable[Node], b: Iterable[Node]) -> Node:
            return graph.add(*map(graph.mul, a, b))

        *slopes, rate = zip(*self.swept.jacobian, strict=True)
        residuals = [
            graph.add(f, dot(mu, p)) for f, p in zip(self.swept.residuals, psi, strict=True)
        ]
        for k, (null, gap) in enumerate(zip(psi.T, gaps.T, strict=True)):
            pairs = zip(slopes, border, strict=True)
            residuals += [graph.add(dot(null, slope), dot(gap, row)) for slope, row in pairs]
            # Ψ is normalized against its start.
            residuals += [graph.sub(dot(null, d), graph.number(j == k)) for j, d in enumerate(dual)]
            residuals.append(dot(null, rate))
        residuals.append(graph.add(*gaps.diagonal()))
        # At a true crossing all these are 0. Unequal weights keep a symmetry from cancelling them.
        vanishing = [*mu, *gaps.flat[1:]]
        weights = (graph.number(Fraction(1, 1 + k * k)) for k in range(len(vanishing)))
        outputs = {**self.outputs, UNFOLDING: dot(weights, vanishing)}
        problem = RootProblem(graph, [*self.swept.unknowns, *names], residuals, outputs)
        return problem, np.concatenate([y, left.ravel(), np.zeros((rank + 1) * rank)])

    def pinned(self, index: int) -> tuple[RootProblem, str]:
        """The equations with one coordinate given and the control unknown, and that one's name.

        This follows a branch towards an edge, where the control all but stands still.
        """
        names = list(self.swept.unknowns)
        given = names.pop(index)
        assert names[-1] == coordinate_name(self.name)
        return RootProblem(self.graph, names, self.swept.residuals, self.outputs), given
