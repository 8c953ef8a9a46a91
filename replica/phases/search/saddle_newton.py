"""A Newton step that heads for the declared kind of saddle, and away from any other.

Plain Newton is as happy with an unstable solution as with the stable one beside it. Here each
eigenvalue of the Hessian gets the sign that `extremum` asks of it (Nocedal and Wright 2006, §3.4).
Unknowns that have no such sign, as conjugates have none, are eliminated first: they are kept at
their stationary values, and the Hessian of the others is a Schur complement.

There are two sets of variables. The *parameters* p are the overlaps and their like, for which the
signs are declared. The *coordinates* x map their domains onto the whole line, and steps are taken
in those. `stretch` is S = ∂p/∂x. The residual is the gradient g = ∂Φ/∂p of the potential Φ, and the
Jacobian is J = ∂g/∂x. So J is not symmetric: the Hessian in the parameters is J·S⁻¹. Every array
has a row for each point of a batch on its first axis.
"""

from collections.abc import Mapping

import numpy as np
import sympy as sp

from replica.numerics.arithmetic.arrays import Indices, Reals
from replica.numerics.arithmetic.limits import TINY
from replica.numerics.kernels.kernel import Kernel
from replica.numerics.solvers.newton import Evaluator, Outcome, newton, solved
from replica.numerics.solvers.problem import derivative_along
from replica.numerics.solvers.system import System

# An eigenvalue is raised to this share of the largest, so that the step stays finite.
_LEAST_CURVATURE = 1e-9
# The step of a forward difference in doubles.
_NUDGE = 1e-7
# The last Newton step for the eliminated unknowns, which leaves an error of about its square.
_INNER_TOLERANCE = 1e-4
# The most such steps.
_INNER_STEPS = 20
# Over a step shorter than this, the eliminated unknowns follow linearly.
_STRAIGHT_STEP = 0.02
# A longer step is cut to this, or the search for the eliminated unknowns may start too far from
# their stationary values to converge.
_LONGEST_STEP = 0.5


class SaddleNewton:
    """The steps for a system whose residuals are the gradient of its potential.

    `eliminated` gives, for each such unknown, the direction in coordinates along which it is set.
    That of a conjugate is its own axis. The norm Q of the weights is set by a *rescaling*, which
    multiplies Q and all overlaps by one factor. Changing Q alone would change the ratios q/Q, which
    are what the other unknowns should determine.

    `inner`, `lowered` and `raised` are the indices of the eliminated, minimized and maximized
    unknowns.
    """

    def __init__(
        self, system: System, evaluate: Evaluator, eliminated: Mapping[sp.Symbol, Reals] = {}
    ) -> None:
        self.system, self.evaluate = system, evaluate
        columns = [derivative_along(system.graph, name) for name in system.names]
        rates = [along(system.lower(symbol)) for symbol in system.symbols for along in columns]
        self.stretch = system.statement.remembered(
            SaddleNewton, lambda: Kernel(system.graph, rates)
        )
        kinds = [None if s in eliminated else system.statement.extremum[s] for s in system.symbols]
        self.inner, self.lowered, self.raised = (
            np.flatnonzero([kind == wanted for kind in kinds]) for wanted in (None, "min", "max")
        )
        directions = [eliminated[system.symbols[k]] for k in self.inner]
        self.directions = np.reshape(directions, (len(self.inner), len(kinds))).T

    def __call__(self, x: Reals, residual: Reals, jacobian: Reals) -> Reals:
        """The step to subtract from each row of `x`, in coordinates: a `steer` for `newton`."""
        # Only a rescaling needs the coordinates' curvature, and that only occurs in elimination.
        jacobian = self._in_coordinates(x, residual, jacobian) if len(self.inner) else jacobian
        # A row that is not finite has no eigenvalues, and keeps the plain step.
        steps, rows = solved(jacobian, residual), np.isfinite(jacobian).all(axis=(1, 2))
        steps[rows] = self._steps(self._stretch(x)[rows], residual[rows], jacobian[rows])
        return self._bent(x, steps) if len(self.inner) else steps

    def settled(self, x: Reals) -> Outcome:
        """These rows with the eliminated unknowns at their stationary values."""
        problem, steer = self.system.saddle, self._inner_steps
        return newton(problem, x, self.evaluate, _INNER_TOLERANCE, _INNER_STEPS, steer=steer)

    def _stretch(self, x: Reals) -> Reals:
        """The derivatives of the parameters in the coordinates."""
        return self.evaluate(self.stretch, self.system.names, x).reshape(-1, *[x.shape[1]] * 2)

    @np.errstate(all="ignore")
    def _in_coordinates(self, x: Reals, gradient: Reals, jacobian: Reals) -> Reals:
        """The Jacobian with the curvature of the map p(x) added.

        A rescaling is a straight line in the coordinates, but a curve in the parameters. So the
        second derivative along it needs the Hessian in the coordinates:

            Sᵀ·J + C,  with  Cᵢⱼ = Σₖ gₖ·∂²pₖ/∂xᵢ∂xⱼ.

        The result is J + S⁻ᵀ·C. The added term vanishes at a root.
        """
        # The order parameters come first. The conjugates after them are not rescaled, and are left
        # out of the sum.
        count, rescaled = x.shape[1], slice(len(self.system.statement.order_parameters))
        moved = self._stretch((x[:, None] + _NUDGE * np.eye(count)).reshape(-1, count))
        stretch = self._stretch(x)
        bends = (moved.reshape(len(x), count, count, count) - stretch[:, None]) / _NUDGE
        curvature = np.einsum("rp,rjpi->rji", gradient[:, rescaled], bends[:, :, rescaled])
        transposed = stretch.swapaxes(1, 2)
        return jacobian + np.stack(
            [solved(transposed, c) for c in curvature.swapaxes(0, 1)], axis=2
        )

    def _bent(self, x: Reals, steps: Reals) -> Reals:
        """The steps, with long ones made to end where the eliminated unknowns are stationary.

        Newton's step moves those only to first order, so they are solved for again at its end. If
        that fails, half the step is taken as it is, over which the first order errs less.
        """
        lengths = np.nan_to_num(np.abs(steps).max(axis=1))
        if len(long := np.flatnonzero(lengths > _STRAIGHT_STEP)):
            shortened = steps[long] * np.minimum(_LONGEST_STEP / lengths[long], 1)[:, None]
            ends = self.settled(x[long] - shortened)
            steps[long] = np.where(ends.converged[:, None], x[long] - ends.x, shortened / 2)
        return steps

    @np.errstate(all="ignore")
    def _inner_steps(self, x: Reals, gradient: Reals, jacobian: Reals) -> Reals:
        """Newton's steps in the eliminated unknowns alone.

        They solve for a zero of the potential's slope along each of `directions`.
        """
        jacobian = self._in_coordinates(x, gradient, jacobian)
        along = (self._stretch(x) @ self.directions).swapaxes(1, 2)
        slopes = (along @ gradient[:, :, None])[:, :, 0]
        return np.asarray(solved(along @ jacobian @ self.directions, slopes) @ self.directions.T)

    @np.errstate(all="ignore")
    def _steps(self, stretch: Reals, gradient: Reals, jacobian: Reals) -> Reals:
        """Newton's steps with a Hessian whose blocks have been given their declared signs.

        The saddle is taken as a minimum over `lowered` of the maximum over `raised`, of the
        potential with the `inner` unknowns stationary. So the blocks are treated from the inside
        out, and each Schur complement is taken, given its sign, and put back. Where all signs are
        right already, the result is Newton's own step.

        `phase._stability` nests the two the other way, as a maximum of a minimum. The orders agree
        where each of the two blocks has its sign by itself. Here the order only steers the search.
        """
        # The columns are directions in the parameters. A sign is declared for one parameter at a
        # time, whereas a coordinate may move several, since one's domain can end at another. So
        # only the diagonal of S is kept, as a scale.
        basis = np.where(np.eye(stretch.shape[1], dtype=bool), stretch, 0.0)
        basis[:, :, self.inner] = stretch @ self.directions
        hessian = basis.swapaxes(1, 2) @ jacobian @ np.linalg.pinv(stretch, 0) @ basis
        low, high, outer = self.lowered, self.raised, np.append(self.lowered, self.raised)
        hessian[_block(outer, outer)] -= (through_inner := _coupling(hessian, outer, self.inner))
        hessian[_block(high, high)] = -_positive(hessian[_block(high, high)])
        coupling = _coupling(hessian, low, high)
        hessian[_block(low, low)] = _positive(hessian[_block(low, low)] - coupling) + coupling
        hessian[_block(outer, outer)] += through_inner
        steps = solved(hessian, (gradient[:, None] @ basis)[:, 0])
        # From the basis to the parameters, and from those to the coordinates.
        return solved(stretch, (basis @ steps[:, :, None])[:, :, 0])


def _block(rows: Indices, columns: Indices) -> tuple[slice, Indices, Indices]:
    """The index of these rows and columns, in every matrix of a batch."""
    return slice(None), rows[:, None], columns[None]


def _coupling(hessian: Reals, kept: Indices, gone: Indices) -> Reals:
    """What eliminating the unknowns that are `gone` takes from the Hessian of those `kept`."""
    mixed = hessian[_block(kept, gone)]
    return np.asarray(mixed @ np.linalg.pinv(hessian[_block(gone, gone)], 0) @ mixed.swapaxes(1, 2))


def _positive(matrices: Reals) -> Reals:
    """The symmetric matrices with each eigenvalue replaced by its size, kept away from zero."""
    values, vectors = np.linalg.eigh((matrices + matrices.swapaxes(1, 2)) / 2)
    least = _LEAST_CURVATURE * np.abs(values).max(axis=1, initial=0, keepdims=True) + TINY
    return (vectors * np.maximum(np.abs(values), least)[:, None]) @ vectors.swapaxes(1, 2)
