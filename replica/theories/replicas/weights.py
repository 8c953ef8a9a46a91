"""The weights' part in a theory with conjugates: one weight in one mode of the inputs."""

import sympy as sp

from replica.problem.parts import PULL
from replica.problem.priors import over_pull
from replica.problem.problem import Problem
from replica.problem.spectrum import closed_if_short
from replica.problem.structure import POWER, VARIANCE, Structure
from replica.symbolic.average import Area, Average
from replica.symbolic.signs import Positive
from replica.symbolic.statement import Domain
from replica.theories.replicas.ansatz import closed_logarithm

_SPARE = sp.Symbol("norm_hat")
"""How far the multiplier of the sphere is from leaving the softest mode unconfined."""


def weights_of(problem: Problem) -> "Weights":
    return Weights(problem) if problem.inputs is None else _InModes(problem, problem.inputs)


class Weights:
    """With white inputs there is one mode, of variance 1."""

    variance: sp.Expr = sp.S.One
    is_plain = True
    """Whether the teacher could be one of the students."""

    def __init__(self, problem: Problem) -> None:
        self.prior, self.teacher = problem.prior, problem.source.teacher
        self.temperature = problem.temperature
        self.is_isotropic, self.fixed_norm = self.prior.is_isotropic, self.prior.fixed_norm

    def teacher_norm(self, mean_square: sp.Expr) -> sp.Expr:
        return mean_square

    def over_modes(self, f: sp.Expr) -> sp.Expr:
        return f

    def over_pull(self, f: sp.Expr, signal: sp.Expr, noise: sp.Expr, positive: Positive) -> sp.Expr:
        return over_pull(f, self.teacher, signal, noise, positive)

    def site(
        self, stiffness: sp.Expr, positive: Positive, cold: bool, matched: bool, eased: sp.Expr = 0
    ) -> sp.Expr:
        """The partition function of one weight, in the field PULL.

        `eased` is what blocks of replicas take from the stiffness, as they move together.
        """
        return self.prior.partition(stiffness, self.temperature, positive)

    def multipliers(self, matched: bool) -> dict[sp.Symbol, Domain]:
        return {}


class _InModes(Weights):
    variance = VARIANCE

    def __init__(self, problem: Problem, inputs: Structure) -> None:
        super().__init__(problem)
        self._inputs, self.is_plain, self.is_isotropic = inputs, inputs.is_plain, False
        # A cluster's centre reaches a weight directly, and a teacher through the input's variance.
        self._reach = VARIANCE if problem.source.is_taught else sp.S.One
        own = None if self.prior.is_sphere else self.prior.fixed_norm
        self.fixed_norm = own and own * closed_if_short(inputs.over_modes(VARIANCE))

    def teacher_norm(self, mean_square: sp.Expr) -> sp.Expr:
        if self.teacher is None:
            return mean_square
        if self._reach == VARIANCE:
            return self._inputs.teacher_norm(mean_square)
        return closed_if_short(self._inputs.over_modes(POWER / VARIANCE))

    def over_modes(self, f: sp.Expr) -> sp.Expr:
        return self._inputs.over_modes(closed(f))

    def over_pull(self, f: sp.Expr, signal: sp.Expr, noise: sp.Expr, positive: Positive) -> sp.Expr:
        scale = 1 if self.is_plain else sp.sqrt(POWER)
        known = {*positive, VARIANCE, POWER}
        return over_pull(f, self.teacher, signal * self._reach * scale, noise * VARIANCE, known)

    def site(
        self, stiffness: sp.Expr, positive: Positive, cold: bool, matched: bool, eased: sp.Expr = 0
    ) -> sp.Expr:
        if not self.prior.is_sphere:
            own = sp.Dummy()
            found = self.prior.partition(
                own if stiffness else stiffness, self.temperature, {*positive, own}
            )
            return found.xreplace({own: stiffness * VARIANCE})
        # The teacher's own posterior keeps to the sphere without being held.
        softest = stiffness - eased
        multiplier = sp.S.One if matched else softest * (_SPARE - self._inputs.least)
        total = softest * (VARIANCE - self._inputs.least + _SPARE) + eased * VARIANCE
        total = 1 + stiffness * VARIANCE if matched else total
        return sp.exp((PULL**2 / total + multiplier - (0 if cold else 1 + sp.log(total))) / 2)

    def multipliers(self, matched: bool) -> dict[sp.Symbol, Domain]:
        return {_SPARE: (sp.S.Zero, sp.oo)} if self.prior.is_sphere and not matched else {}


def closed(expr: sp.Expr) -> sp.Expr:
    """`expr` with logarithms of Gaussians taken, and averages of polynomials done.

    An average of a piecewise polynomial is done where that saves a nested quadrature.
    """

    def done(average: Average) -> sp.Expr:
        return average.doit(deep=False)

    def unnested(outer: Area) -> sp.Expr:
        return outer.with_body(outer.body.replace(lambda part: isinstance(part, Average), done))

    expr = expr.replace(lambda part: isinstance(part, sp.log), closed_logarithm)
    expr = expr.replace(
        lambda part: isinstance(part, Average) and part.body.is_polynomial(part.variable) is True,
        done,
    )
    return expr.replace(lambda part: isinstance(part, Area) and part.body.has(Average), unnested)
