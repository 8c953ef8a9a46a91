"""Where the weights live. A prior gives its factor of the partition function, and draws itself."""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np
import sympy as sp

from replica.errors import NoSolutionError, UnsupportedError
from replica.numerics.arithmetic.arrays import Reals
from replica.problem import laws, losses
from replica.problem.parts import PULL, Part, W
from replica.symbolic.average import (
    Area,
    Average,
    expectation,
    fresh,
    gaussian_integral,
)
from replica.symbolic.distribution import Atom, Density, Distribution, Gaussian
from replica.symbolic.moments import closed_moment
from replica.symbolic.passes.breakpoints import between_walls, pieces
from replica.symbolic.random_variables import X
from replica.symbolic.signs import Positive, sign_of
from replica.symbolic.switch import Switch, switched


@dataclass(frozen=True)
class Prior(Part):
    """Independent weights, unless a subclass says otherwise. It need only give their `marginal`."""

    is_sphere: ClassVar[bool] = False

    @property
    def marginal(self) -> Distribution:
        """The law of one weight, at every temperature."""
        return Distribution((Gaussian(sp.S.One, sp.S.Zero, sp.S.One),))

    @property
    def penalty(self) -> sp.Expr | None:
        """What each weight adds to the energy, if that is what confines it."""
        return None

    @property
    def is_isotropic(self) -> bool:
        """If so, `radial` is its whole part in a theory; otherwise `partition` is."""
        return False

    @property
    def may_be_log_concave(self) -> bool:
        """Whether the measure is shown to be log-concave, provided that any penalty is convex."""
        return False

    @cached_property
    def atoms(self) -> list[Atom]:
        return [part for part in self.marginal.components if isinstance(part, Atom)]

    @property
    def fixed_norm(self) -> sp.Expr | None:
        """|w|²/N, if the prior leaves it no freedom."""
        squares = {atom.value**2 for atom in self.atoms}
        return squares.pop() if self.marginal.is_discrete and len(squares) == 1 else None

    @cached_property
    def mean_square(self) -> sp.Expr:
        return closed_moments(expectation(W**2, W, self.marginal))

    @property
    def is_counted(self) -> bool:
        """Whether the weights take equally likely values, so that the entropy counts students."""
        return self.marginal.is_discrete and len({atom.weight for atom in self.atoms}) == 1

    @property
    def is_even(self) -> bool:
        """True where that is evident."""
        atoms = {(atom.weight, atom.value) for atom in self.atoms}
        rest = (part for part in self.marginal.components if not isinstance(part, Atom))
        centred = all(isinstance(part, Gaussian) and part.mean == 0 for part in rest)
        return centred and atoms == {(weight, -value) for weight, value in atoms}

    @property
    def continuous_share(self) -> sp.Expr:
        """The share of weights that no finite number of bits can tell."""
        return 1 - sp.Add(*(atom.weight for atom in self.atoms))

    @property
    def support(self) -> tuple[sp.Expr, sp.Expr]:
        """The least and the greatest value of a weight, as far as they can be told."""
        found = self.marginal.ends
        return (
            (sp.Min(*found), sp.Max(*found)) if all(e.is_number for e in found) else _ordered(found)
        )

    @property
    def at_zero_temperature(self) -> "Prior":
        """All that is left of the measure as T → 0: the values that it allows."""
        if self.is_sphere or self.marginal.is_discrete:
            return self
        continuous = [part for part in self.marginal.components if not isinstance(part, Atom)]
        if not any(Measure(Distribution((part,))).support == self.support for part in continuous):
            raise UnsupportedError(
                "At T = 0 the weights must fill an interval, or take finitely many values: set "
                "T > 0, or write the gaps as a penalty that is infinite there."
            )
        return Flat.between(*self.support)

    def log_weight(self, value: sp.Expr) -> sp.Expr | None:
        """ln of the measure of one value of a discrete weight; None if it cannot take it."""
        atom = next((atom for atom in self.atoms if atom.value == value), None)
        return None if atom is None else sp.S.Zero if self.is_counted else sp.log(atom.weight)

    def radial(self, norm: sp.Expr, temperature: sp.Expr) -> sp.Expr:
        """What an isotropic prior adds, per replica, to half the overlaps' log-determinant."""
        return sp.S.Zero

    def partition(
        self,
        stiffness: sp.Expr,
        temperature: sp.Expr,
        positive: Positive,
        exponent: sp.Expr = sp.S.Zero,
        factor: sp.Expr = sp.S.One,
    ) -> sp.Expr:
        """The integral over one weight of factor·exp(PULL·w - stiffness·w²/2 + exponent)."""
        values = {atom.value for atom in self.atoms}
        is_plain = exponent == 0 and factor == 1
        if is_plain and self.is_counted and values == {-value for value in values}:
            sizes = [value for value in values if not value.could_extract_minus_sign()]
            terms = (
                (2 if v else 1) * sp.cosh(v * PULL) * sp.exp(-stiffness * v**2 / 2) for v in sizes
            )
            return sp.Add(*terms)
        weight = losses.boltzmann(switched(-exponent), W, sp.S.One, positive)
        mean = expectation(factor * weight * _tilt(stiffness), W, self.marginal, positive)
        return mean * (len(values) if self.is_counted else 1)

    def deviation(self, temperature: sp.Expr) -> float | None:
        """The width of the prior, if it is a centred Gaussian."""
        match self.marginal:
            case Distribution((Gaussian(mean=0, deviation=deviation),)):
                return abs(float(deviation))
        return None

    def draw(self, shape: tuple[int, ...], rng: np.random.Generator) -> Reals:
        """Vectors along the last axis."""
        return laws.draw(self.marginal, np.zeros(shape), rng)


@dataclass(frozen=True, repr=False)
class Measure(Prior):
    """Weights that follow any law."""

    law: Distribution

    @property
    def marginal(self) -> Distribution:
        return self.law

    @cached_property
    def may_be_log_concave(self) -> bool:
        match self.law.components:
            case (Density() as part,) if not self.law.free_symbols:
                walls = Flat.between(part.lower, part.upper).energy
                return losses.is_convex(switched(part.energy).xreplace({X: W}) + walls, W)
            case (Gaussian(),):
                return True
        return False

    def __repr__(self) -> str:
        # Early checkpoints know a prior by this text.
        return repr(self.law)

    def __str__(self) -> str:
        return str(self.law)


@dataclass(frozen=True)
class Sphere(Prior):
    """Weights spread evenly over the sphere |w|² = N."""

    is_sphere = is_isotropic = True
    fixed_norm = sp.S.One

    def deviation(self, temperature: sp.Expr) -> None:
        return None

    def draw(self, shape: tuple[int, ...], rng: np.random.Generator) -> Reals:
        weights = rng.standard_normal(shape)
        return weights / np.sqrt(np.mean(weights**2, axis=-1, keepdims=True))


@dataclass(frozen=True)
class Penalty(Prior):
    """Real weights, each of which adds `energy`, an expression in W. At T = 0 it is minimized."""

    energy: sp.Expr
    may_be_log_concave = True

    @property
    def penalty(self) -> sp.Expr | None:
        return self.energy

    @property
    def support(self) -> tuple[sp.Expr, sp.Expr]:
        parts = between_walls(pieces(self.energy, W) or []) if self.energy.has(sp.oo) else []
        return (parts[0][0], parts[-1][1]) if parts else (-sp.oo, sp.oo)

    @property
    def at_zero_temperature(self) -> "Prior":
        return self

    @property
    def is_even(self) -> bool:
        mirrored = self.energy.xreplace({W: -W})
        return mirrored == self.energy or pieces(mirrored, W) == (pieces(self.energy, W) or ())

    @cached_property
    def _decay(self) -> sp.Expr:
        return sp.cancel(2 * self.energy / W**2)

    @property
    def is_isotropic(self) -> bool:
        return W not in self._decay.free_symbols

    def radial(self, norm: sp.Expr, temperature: sp.Expr) -> sp.Expr:
        if temperature == 0:
            return -self._decay * norm / 2
        precision = self._decay / temperature
        return (1 + sp.log(precision) - precision * norm) / 2

    def boltzmann(self, temperature: sp.Expr, positive: Positive) -> sp.Expr:
        """The density of one weight at T > 0, as an expression in W and up to a constant."""
        return losses.boltzmann(switched(self.energy), W, temperature, positive)

    def mass(self, temperature: sp.Expr, positive: Positive) -> sp.Expr:
        """The integral of `boltzmann`, to which entropies are relative."""
        w = fresh("w", self.energy, temperature)
        return Area(self.boltzmann(temperature, positive).xreplace({W: w}), w, -sp.oo, sp.oo)

    def partition(
        self,
        stiffness: sp.Expr,
        temperature: sp.Expr,
        positive: Positive,
        exponent: sp.Expr = sp.S.Zero,
        factor: sp.Expr = sp.S.One,
    ) -> sp.Expr:
        if self.is_isotropic and self._decay != 0 and exponent == 0 and factor == 1:
            precision = self._decay / temperature
            spread = sp.log(1 + stiffness / precision) / 2
            return sp.exp(PULL**2 / (2 * (precision + stiffness)) - spread)
        whole = Penalty(self.energy - temperature * exponent)
        w = fresh("w", whole.energy, temperature, factor)
        body = factor * whole.boltzmann(temperature, positive) * _tilt(stiffness)
        tilted = Area(body.xreplace({W: w}), w, -sp.oo, sp.oo)
        ends = pieces(switched(whole.energy), W, positive) or []
        bends = [(b - a, sign_of(f.diff(W, 2), positive)) for a, b, f in between_walls(ends)]
        # A linear tail converges only at a positive stiffness, as does the closed form.
        known = {*positive, stiffness} if (sp.oo, 0) in bends else positive
        if bends and all(bend == 1 or (bend == 0 and stiffness in known) for _, bend in bends):
            tilted = gaussian_integral(tilted.body, w, known) or tilted
        return tilted / self.mass(temperature, positive)

    def deviation(self, temperature: sp.Expr) -> float | None:
        gaussian = self._decay.is_number and self._decay > 0 and temperature > 0
        return float(sp.sqrt(temperature / self._decay)) if gaussian else None


@dataclass(frozen=True)
class Flat(Penalty):
    """Lebesgue's measure between two walls, either of which may be missing."""

    @classmethod
    def between(cls, lower: sp.Expr, upper: sp.Expr) -> "Flat":
        inside = sp.S.Zero if upper == sp.oo else Switch(W - upper, sp.oo, 0)
        return cls(inside if lower == -sp.oo else Switch(lower - W, sp.oo, inside))

    @property
    def penalty(self) -> None:
        return None

    def mass(self, temperature: sp.Expr, positive: Positive) -> sp.Expr:
        return sp.S.One

    def radial(self, norm: sp.Expr, temperature: sp.Expr) -> sp.Expr:
        return sp.S.Zero if temperature == 0 else (1 + sp.log(2 * sp.pi)) / 2


def _tilt(stiffness: sp.Expr) -> sp.Expr:
    return sp.exp(PULL * W - stiffness * W**2 / 2)


def closed_moments(expr: sp.Expr) -> sp.Expr:
    """An expression with the moments of densities in it closed, where they have a closed form."""
    expr = expr.replace(lambda part: isinstance(part, Average), Average.doit)
    return sp.expand(
        expr.replace(lambda part: isinstance(part, Area), _integrated), deep=not expr.has(Area)
    )


def _integrated(area: Area) -> sp.Expr:
    """A second moment in closed form, if it has one."""
    try:
        closed = closed_moment(area)
    except NoSolutionError as error:
        raise UnsupportedError(
            "The teacher's weights have no variance: choose a lighter tail."
        ) from error
    return area if closed is None else closed


def _ordered(ends: list[sp.Expr]) -> tuple[sp.Expr, sp.Expr]:
    """The two ends of a density, which hold symbols, and which are listed in order."""
    is_plain = len(ends) == 2 and not any(e.has(sp.oo, -sp.oo) and e.free_symbols for e in ends)
    return (ends[0], ends[1]) if is_plain else (-sp.oo, sp.oo)
