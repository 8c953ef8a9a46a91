"""The average over one example: its label, and the field that a student's replicas share."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import sympy as sp

from replica.problem.losses import LABELS, is_balanced, likelihood
from replica.problem.problem import FIELD, Classifier, Clusters, Regressor, Source, Y, Z
from replica.symbolic.average import Average, component_mean, fresh, gaussian_mean
from replica.symbolic.binding import Binding
from replica.symbolic.distribution import Atom, Component, Gaussian
from replica.symbolic.signs import Positive, root
from replica.theories.replicas.names import OMEGA

OfLabel = Callable[[sp.Expr], sp.Expr]
"""Given a label, an expression in OMEGA."""


@dataclass(frozen=True)
class Channel:
    """OMEGA is Gaussian with this `variance`, and has the covariance `overlap` with the teacher's
    field, whose variance is `norm`."""

    source: Source
    overlap: sp.Expr
    variance: sp.Expr
    norm: sp.Expr
    positive: Positive

    def mean(
        self, f: OfLabel, *, even: bool = False, residual: bool = False, closed: bool = True
    ) -> sp.Expr:
        """The mean of f. Say if it is `even` under flipping label and field together, or depends
        on their difference, the `residual`, alone: either saves work."""
        source = self.source
        if isinstance(source, Regressor):
            parts = source.output.components
            return sp.Add(*(c.weight * self._of_output(f(Y), c, residual, closed) for c in parts))
        folded = even and (not isinstance(source, Classifier) or is_balanced(source, self.positive))
        total = sp.S.Zero
        for label in LABELS[:1] if folded else LABELS:
            centre = label * source.separation * self.overlap if isinstance(source, Clusters) else 0
            share = self._probability(label) * (2 if folded else 1)
            if (
                closed
                and share.has(Average)
                and (swapped := self._teacher_first(f, label)) is not None
            ):
                total += swapped * (2 if folded else 1)
                continue
            factor, weight = share.as_coeff_Mul()
            total += factor * self._over(weight * f(label), OMEGA, centre, self.variance, closed)
        return total

    def _teacher_first(self, f: OfLabel, label: sp.Expr) -> sp.Expr | None:
        """One average in place of two, if that over OMEGA closes given the teacher's field."""
        assert isinstance(self.source, Classifier)
        slope = self.overlap / self.norm
        spread = self.variance - slope * self.overlap
        given = gaussian_mean(f(label), OMEGA, slope * Z, spread, self.positive)
        if given.has(Binding) or not given.has(Z):
            return None
        return self._over(likelihood(self.source, label) * given, Z, 0, self.norm, False)

    @cached_property
    def _teacher_field(self) -> tuple[sp.Expr, sp.Expr]:
        """Its mean and variance, given OMEGA."""
        slope = self.overlap / self.variance
        return slope * OMEGA, self.norm - slope * self.overlap

    def _probability(self, label: sp.Expr) -> sp.Expr:
        if not isinstance(self.source, Classifier):
            return sp.S.Half
        return gaussian_mean(likelihood(self.source, label), Z, *self._teacher_field, self.positive)

    def _over(
        self,
        f: sp.Expr,
        x: sp.Symbol,
        mean: sp.Expr,
        variance: sp.Expr,
        closed: bool,
        name: str = "t",
    ) -> sp.Expr:
        if closed:
            return gaussian_mean(f, x, sp.S(mean), variance, self.positive, name)
        t = fresh(name, f, variance)
        return Average(f.xreplace({x: mean + root(variance, self.positive) * t}), t)

    def _of_output(self, f: sp.Expr, part: Component, residual: bool, closed: bool) -> sp.Expr:
        mean, variance = self._teacher_field
        line = _linear_gaussian(part)
        if line is None:
            given_z = component_mean(f, Y, part, self.positive)
            given_omega = self._over(given_z, Z, mean, variance, closed, "z")
            return self._over(given_omega, OMEGA, 0, self.variance, closed)
        offset, slope, noise = line
        if residual:
            spread = slope**2 * self.norm - 2 * slope * self.overlap + self.variance + noise
            return self._over(f.xreplace({OMEGA: sp.S.Zero}), Y, offset, spread, closed)
        spread = slope**2 * variance + noise
        given_omega = self._over(f, Y, offset + slope * mean, spread, closed, "s")
        return self._over(given_omega, OMEGA, 0, self.variance, closed)


def _linear_gaussian(part: Component) -> tuple[sp.Expr, sp.Expr, sp.Expr] | None:
    """The offset, slope and noise of an output that is jointly Gaussian with the field."""
    if not isinstance(part, Atom | Gaussian) or Z in part.weight.free_symbols:
        return None
    mean, noise = (
        (part.value, sp.S.Zero) if isinstance(part, Atom) else (part.mean, part.deviation**2)
    )
    if Z in noise.free_symbols or not mean.is_polynomial(Z) or Z in mean.diff(Z).free_symbols:
        return None
    return mean.xreplace({Z: sp.S.Zero}), mean.diff(Z), noise


def mean_output(teacher: Regressor) -> sp.Expr:
    """An expression in Z."""
    y = sp.Dummy()
    means = (c.weight * component_mean(y, y, c) for c in teacher.output.components)
    return sp.Add(*means)


def depends_on_residual(loss: sp.Expr) -> bool:
    return FIELD not in sp.expand(loss.xreplace({Y: Y + FIELD})).free_symbols
