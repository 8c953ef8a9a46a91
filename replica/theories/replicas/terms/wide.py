"""The examples' term for a network of infinitely many units.

The sum of their activations is Gaussian, so the network is a perceptron whose overlaps are the
covariances of one unit's activation (Engel et al. 1992; Zavatone-Veth and Pehlevan 2021). Where
the units share their inputs and there are examples for each weight, the linear part of the
activation sees only the sum of the units, which is learnt at no cost (Schwarze 1993).
"""

import sympy as sp

from replica.errors import UnsupportedError
from replica.problem.activations import RHO, covariance, linear_part
from replica.problem.energy import DataSet
from replica.problem.inputs import Field
from replica.problem.network import Output, Units
from replica.symbolic.passes.derivative import derivative
from replica.theories.replicas.parameters import Parameters
from replica.theories.replicas.terms.examples import ExampleTerm


class WideTerm(ExampleTerm):
    """An `ExampleTerm` whose field is the sum of the units' activations, less its mean."""

    def __init__(self, at: Parameters, data: DataSet, share: sp.Expr = sp.S.One) -> None:
        assert data.machines is not None
        self._machines = data.machines
        super().__init__(at, data, share)

    def _covariance(self, first: Units, second: Units, rho: sp.Expr, students: int = 2) -> sp.Expr:
        """That of the fields of two machines, of which so many are `students`, if each pair of
        their units has the overlap `rho`."""
        f, g = first.activation, second.activation
        found = covariance(f, g, rho)
        if self._machines.per_weight:
            found += linear_part(f) * linear_part(g) * (self.at.sum_of_units**students - rho)
        if first.output is Output.LINEAR:
            return found
        return found / sp.sqrt(covariance(f, f, sp.S.One) * covariance(g, g, sp.S.One))

    def _place_fields(self) -> None:
        super()._place_fields()
        student, teacher = self._machines.student, self._machines.teacher
        self._kernel, norm = (self._covariance(student, student, rho) for rho in (RHO, sp.S.One))
        self._unit_overlaps = [level[0] for level in self.levels]
        levels = [self._covariance(student, student, q) for q in self._unit_overlaps]
        if self.at.cold:
            width = self._derivative(1, sp.S.One) * self.width[0]
        else:
            width = _near_one(norm - self._kernel).xreplace({RHO: self._unit_overlaps[-1]})
        if width.has(sp.oo):
            raise UnsupportedError("Units that jump have no ground state here: set T > 0.")
        self.levels = [sp.Matrix([level]) for level in levels]
        self.norm, self.width = sp.Matrix([norm]), sp.Matrix([0 if self.at.is_annealed else width])
        gaps = {upper - lower for lower, upper in zip([0, *levels], levels, strict=False)}
        if teacher is not None:
            self.teacher_norm = self._covariance(teacher, teacher, sp.S.One, 0)
            self.overlaps = sp.Matrix([self._covariance(student, teacher, self.overlaps[0], 1)])
            gaps |= {self.teacher_norm * levels[0] - self.overlaps[0] ** 2, self.teacher_norm}
        self.positive |= {norm, width, *levels, *gaps} - {0}

    def field(self, variance: sp.Matrix, closed: bool = True, k: int = 0) -> Field:
        """A teacher that is like one more student varies about OMEGA as the students do."""
        found, at = super().field(variance, closed, k), self.at
        is_alike = found.overlap == found.variance == self.levels[-1][0]
        if is_alike and found.norm == self.norm[0] and not (at.cold or at.is_annealed):
            return found._replace(unexplained=self.width[0])
        return found

    def _derivative(self, order: int, rho: sp.Expr) -> sp.Expr:
        found = self._kernel
        for _ in range(order):
            found = derivative(found, RHO)
        if rho != 1:
            return found.xreplace({RHO: rho})
        there = found.xreplace({RHO: rho})
        return sp.limit(found, RHO, 1, "-") if there.has(sp.nan, sp.zoo) else there

    def response(self, level: int) -> sp.Matrix:
        """The kernel's curvature adds to it, in proportion to the conjugate of the overlap."""
        slope, bend = (self._derivative(order, self._unit_overlaps[level]) for order in (1, 2))
        if bend.has(sp.oo):
            self.smooth_where.append(sp.S.Zero)
            return sp.zeros(1)

        def squared_slope(label: sp.Expr) -> sp.Expr:
            cascade = self.cascade(label)
            return cascade.typical(derivative(cascade.logarithm(level), cascade.field) ** 2, level)

        conjugate = self.over_examples(squared_slope, self.levels[0])
        return slope**2 * super().response(level) + sp.Matrix([bend * conjugate])


def _near_one(gap: sp.Expr) -> sp.Expr:
    """A function of RHO that vanishes at 1, in terms of 1 - RHO, so that less of it cancels."""
    angle = 2 * sp.asin(sp.sqrt((1 - RHO) / 2))
    rule = {sp.asin(RHO): sp.pi / 2 - angle, sp.acos(RHO): angle, sp.acos(-RHO): sp.pi - angle}
    return sp.expand_mul(gap.xreplace(rule))
