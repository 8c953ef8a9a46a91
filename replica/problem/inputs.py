"""How inputs are drawn, and what that makes of a student's field."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import sympy as sp

from replica.numerics.arithmetic.arrays import Reals
from replica.problem.parts import OMEGA, Part
from replica.symbolic.average import Average, fresh, gaussian_mean
from replica.symbolic.signs import Positive, root


class Field(NamedTuple):
    """OMEGA is Gaussian with this `variance`, and has the covariance `overlap` with the teacher's
    field, whose variance is `norm`. Unless `closed`, no closed form of a mean is sought."""

    overlap: sp.Expr
    variance: sp.Expr
    norm: sp.Expr
    positive: Positive
    closed: bool = True
    bias: sp.Expr = sp.S.Zero
    """What the student adds to its field before it answers."""
    unexplained: sp.Expr | None = None
    """The variance of the teacher's field given OMEGA, if it has a form that does not cancel."""

    @property
    def teacher(self) -> tuple[sp.Expr, sp.Expr]:
        """The mean and variance of the teacher's field, given OMEGA."""
        slope = self.overlap / self.variance
        rest = self.norm - slope * self.overlap if self.unexplained is None else self.unexplained
        return slope * OMEGA, rest

    def over(
        self, f: sp.Expr, x: sp.Symbol, mean: sp.Expr, variance: sp.Expr, name: str = "t"
    ) -> sp.Expr:
        if self.closed:
            return gaussian_mean(f, x, sp.S(mean), variance, self.positive, name)
        t = fresh(name, f, sp.S(mean), variance)
        return Average(f.xreplace({x: mean + root(variance, self.positive) * t}), t)


@dataclass(frozen=True)
class Inputs(Part):
    """N standard Gaussians, plus the label times `separation` along the teacher."""

    separation: sp.Expr = sp.S.Zero

    def mean(self, f: sp.Expr, label: sp.Expr, field: Field) -> sp.Expr:
        """The mean of an expression in OMEGA, over the inputs that have this label."""
        return field.over(f, OMEGA, label * self.separation * field.overlap, field.variance)

    def draw(self, count: int, size: int, rng: np.random.Generator) -> Reals:
        """Rows whose product with a student is its field, before any shift."""
        return rng.standard_normal((count, size)) / np.sqrt(size)

    def shift(self, labels: Reals) -> Reals:
        """What is added to the teacher's field."""
        return labels * float(self.separation)
