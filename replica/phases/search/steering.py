"""A Newton step that heads for the declared kind of saddle, and away from any other."""

import numpy as np

from replica.numerics.arithmetic.spans import Reals
from replica.numerics.kernels.kernel import Kernel
from replica.numerics.solvers.newton import Evaluator, solved
from replica.numerics.solvers.problem import derivative_along
from replica.numerics.solvers.system import System

_LEAST_CURVATURE = 1e-9


class Steering:
    """Gives each eigenvalue of the Hessian the sign that `extremum` asks of it.

    Plain Newton is as happy with an unstable solution as with the stable one beside it.
    """

    def __init__(self, system: System, evaluate: Evaluator) -> None:
        self.system, self.evaluate = system, evaluate
        columns = [derivative_along(system.graph, name) for name in system.names]
        rates = [along(system.lower(symbol)) for symbol in system.symbols for along in columns]
        self.stretch = system.statement.remembered(Steering, lambda: Kernel(system.graph, rates))
        self.lowered = np.array([system.statement.extremum.get(s) == "min" for s in system.symbols])

    def __call__(self, x: Reals, residual: Reals, jacobian: Reals) -> Reals:
        steps = solved(jacobian, residual)
        # With conjugates eliminated the residuals are no gradient.
        if not self.system.statement.conjugates:
            stretch = self.evaluate(self.stretch, self.system.names, x).reshape(jacobian.shape)
            rows = np.isfinite(jacobian).all(axis=(1, 2))
            steps[rows] = self._steps(stretch[rows], residual[rows], jacobian[rows])
        return steps

    def _steps(self, stretch: Reals, gradient: Reals, jacobian: Reals) -> Reals:
        low, high, scale = self.lowered, ~self.lowered, np.diagonal(stretch, axis1=1, axis2=2)
        blocks = (np.ix_(*pair) for pair in ((low, low), (low, high), (high, high)))
        lower, mixed, upper = ((slice(None), rows, columns) for rows, columns in blocks)
        hessian = jacobian @ np.linalg.pinv(stretch, 0) * scale[:, None] * scale[:, :, None]
        hessian[upper] = -_positive(hessian[upper])
        coupling = hessian[mixed] @ np.linalg.solve(hessian[upper], hessian[mixed].swapaxes(1, 2))
        hessian[lower] = _positive(hessian[lower] - coupling) + coupling
        return solved(stretch, scale * solved(hessian, scale * gradient))


def _positive(matrices: Reals) -> Reals:
    values, vectors = np.linalg.eigh((matrices + matrices.swapaxes(1, 2)) / 2)
    least = _LEAST_CURVATURE * np.abs(values).max(axis=1, initial=0, keepdims=True) + 1e-300
    return (vectors * np.maximum(np.abs(values), least)[:, None]) @ vectors.swapaxes(1, 2)
