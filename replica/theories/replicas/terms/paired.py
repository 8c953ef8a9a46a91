"""The examples' term for two components that see the same examples, under replica symmetry.

Each example has two fields, with a 2 × 2 matrix for each overlap. A quadratic loss is integrated in
closed form, and any other over one field after the other.
"""

from collections.abc import Callable
from functools import cache, cached_property

import sympy as sp

from replica.errors import UnsupportedError
from replica.problem import losses
from replica.problem.channel import OfLabel
from replica.problem.inputs import Field
from replica.problem.parts import OMEGA
from replica.symbolic.average import Average, conditional
from replica.symbolic.minimum import Proximal
from replica.symbolic.passes.derivative import derivative
from replica.symbolic.signs import root
from replica.symbolic.switch import Switch
from replica.theories.replicas.parameters import Symmetry
from replica.theories.replicas.terms.base import (
    hessian,
    vector_mean,
)
from replica.theories.replicas.terms.examples import ExampleTerm


class PairedExampleTerm(ExampleTerm):
    """The term of one example that both components see, under replica symmetry."""

    omegas = sp.symbols("_omega_1 _omega_2")
    diverges = False

    @cached_property
    def _is_quadratic(self) -> bool:
        return losses.is_quadratic(self.loss, self.data.fields)

    def _confinement(self) -> set[sp.Expr]:
        at = self.at
        if self._is_quadratic and not (at.regime.convex or at.is_hot):
            pulled = at.scale * sp.eye(2) + at.softest * hessian(self.loss, self.data.fields)
            self.admissible += [pulled.trace(), pulled.det()]
        return set()

    @cached_property
    def slope(self) -> sp.Expr:
        if self.at.is_annealed:
            return self.replicated
        return self.over_training_set(lambda label: self.cascade(label).logarithm(0))

    def response(self, level: int) -> sp.Matrix:
        entries = sp.Matrix(2, 2, lambda i, j: sp.Symbol(f"_bend{min(i, j)}{max(i, j)}"))
        bends = cache(self._bends)

        def mean(f: sp.Expr) -> sp.Expr:
            return self.over_training_set(
                lambda y: f.xreplace(dict(zip(entries, bends(y), strict=True)))
            )

        return self.congruence(entries, self.data.of, mean)

    def _bends(self, label: sp.Expr) -> sp.Matrix:
        """The second derivatives of ln Z in the shared fields."""
        cost = self.cost(label)
        if not self.at.cold or self._is_quadratic or cost.has(Switch):
            return hessian(self.cascade(label).logarithm(0), self.omegas)
        # By the implicit function theorem, which spares differentiating one minimizer in another.
        bends = hessian(cost, self.data.fields)
        stiff = sp.eye(2) + bends * self.width
        found = -stiff.adjugate() * bends / (stiff[0, 0] * stiff[1, 1] - stiff[0, 1] * stiff[1, 0])
        return found.xreplace(self._ground(label)[1])

    def _ground(self, label: sp.Expr) -> tuple[sp.Expr, dict[sp.Symbol, sp.Expr]]:
        """The least energy of an example, and its fields there, by one field at a time."""
        if not self.at.regime.convex:
            raise UnsupportedError(
                "At T = 0 a loss of two fields must be a quadratic form plus convex functions of "
                "linear combinations of them: set T > 0."
            )
        cost, best = self.cost(label), dict[sp.Symbol, sp.Expr]()
        for h, *given in conditional(self.data.fields, sp.Matrix(self.omegas), self.width):
            own = centre, softness = sp.symbols("_centre _softness")
            least = Proximal(cost, h, centre, softness, self.positive | {softness})
            rule = dict(zip(own, given, strict=True))
            cost, place = (f.xreplace(rule) for f in (least.minimum(), least.at_minimizer(h)))
            best = {x: value.xreplace({h: place}) for x, value in best.items()} | {h: place}
        return cost, best

    def _partition(self, label: sp.Expr) -> sp.Expr:
        if not self._is_quadratic:
            return sp.exp(-self._ground(label)[0]) if self.at.cold else super()._partition(label)
        # A Gaussian integral, all at once.
        cost = (
            self.cost(label).xreplace(dict(zip(self.data.fields, self.omegas, strict=True)))
            / self.at.scale
        )
        force = sp.Matrix([cost.diff(omega) for omega in self.omegas])
        stiff = sp.eye(2) + hessian(cost, self.omegas) * self.width
        area = stiff[0, 0] * stiff[1, 1] - stiff[0, 1] * stiff[1, 0]
        relief = force.dot(self.width * stiff.adjugate() * force) / (2 * area)
        return sp.exp(relief - cost - (0 if self.at.cold else sp.log(area) / 2))

    def _thermal_loss(self, label: sp.Expr) -> sp.Expr:
        if not self.at.cold:
            return super()._thermal_loss(label)
        if not self._is_quadratic:
            return self.cost(label).xreplace(self._ground(label)[1])
        log_z = self.cascade(label).logarithm(0)
        pulls = sp.Matrix([derivative(log_z, omega) for omega in self.omegas])
        return -log_z - pulls.dot(self.width * pulls) / 2

    def over_examples(self, f: OfLabel, variance: sp.Matrix, closed: bool = True) -> sp.Expr:
        """The label depends on the fields through one combination of them, which is OMEGA."""
        overlaps, norm = self.overlaps, self.teacher_norm
        rest: Callable[[sp.Expr], sp.Expr]
        if self._is_quadratic or overlaps.is_zero_matrix:
            # The teacher's own field: polynomials leave no average over what it does not explain.
            own, spread = norm, variance - overlaps * overlaps.T / norm
            centre, field = overlaps / norm * OMEGA, Field(norm, norm, norm, self.positive, closed)

            def rest(g: sp.Expr) -> sp.Expr:
                return vector_mean(g, self.omegas, centre, spread, self.positive)
        elif self.at.regime.symmetry is Symmetry.EXCHANGE and variance[0, 0] == variance[0, 1]:
            field = self.field(variance, closed)

            def rest(g: sp.Expr) -> sp.Expr:
                return g.xreplace(dict.fromkeys(self.omegas, OMEGA))
        else:
            # The best estimate of the teacher's field, and the one direction that it leaves free.
            weights, area = variance.adjugate() * overlaps, variance.det()
            own, t = overlaps.dot(weights) / area, sp.Dummy("t")
            across = sp.Matrix([-weights[1], weights[0]]) / root(
                overlaps.dot(weights), self.positive
            )
            fields, field = (
                overlaps / own * OMEGA + across * t,
                Field(own, own, norm, self.positive, closed),
            )

            def rest(g: sp.Expr) -> sp.Expr:
                return Average(g.xreplace(dict(zip(self.omegas, fields, strict=True))), t)

        given = self.source.mean(lambda label: rest(f(label)), field, False)
        return self.data.variables.mean(given, self.positive)
