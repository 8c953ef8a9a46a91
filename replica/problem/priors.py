"""The entropic side: the volume of the weights of n replicas with given overlaps."""

from dataclasses import dataclass
from functools import cached_property

import sympy as sp

from replica.errors import UnsupportedError
from replica.problem.problem import (
    Classifier,
    Clusters,
    Penalty,
    Prior,
    Regressor,
    Source,
    Sphere,
    W,
)
from replica.symbolic.average import Area, Average, component_mean, expectation, fresh
from replica.symbolic.distribution import Atom, Distribution, Gaussian
from replica.symbolic.minimum import Proximal
from replica.symbolic.passes.breakpoints import joined, pieces
from replica.symbolic.signs import Positive, factored, root
from replica.symbolic.switch import switched
from replica.theories.replicas.names import PULL

_STANDARD = Distribution((Gaussian(sp.S.One, sp.S.Zero, sp.S.One),))


def teacher_weights(source: Source) -> Distribution | None:
    """The law of one component of the teacher. On a sphere it is Gaussian."""
    if isinstance(source, Classifier | Regressor):
        return _STANDARD if isinstance(source.weights, Sphere) else source.weights
    return _STANDARD if isinstance(source, Clusters) else None


def second_moment(weights: Distribution | None) -> sp.Expr:
    if weights is None:
        return sp.S.One
    moment = expectation(W**2, W, weights)
    exact = moment.replace(lambda part: isinstance(part, Area), _integrated)
    return sp.expand(exact)


def _integrated(area: Area) -> sp.Expr:
    """In closed form if SymPy finds one, taking the distribution's parameters to be positive."""
    positive = {symbol: sp.Dummy(positive=True) for symbol in area.free_symbols}
    x, parts = area.variable, pieces(area.body, area.variable, area.free_symbols) or []
    total = sp.S.Zero
    for lower, upper, smooth in parts:
        ends = [end.xreplace(positive) for end in (lower, upper, area.lower, area.upper)]
        start, stop = sp.Max(ends[0], ends[2]), sp.Min(ends[1], ends[3])
        total += sp.integrate(smooth.xreplace(positive), (x, start, sp.Max(start, stop)))
    if not parts or total.has(sp.Integral, sp.Piecewise, sp.meijerg, sp.nan):
        return area
    if total.has(sp.oo):
        raise UnsupportedError("The teacher's weights have no variance: choose a lighter tail.")
    return total.xreplace({dummy: symbol for symbol, dummy in positive.items()})


@dataclass(frozen=True)
class Weights:
    """A prior at one temperature. At `temperature` 0 a penalty is minimized, not averaged over."""

    prior: Prior
    temperature: sp.Expr

    @cached_property
    def fixed_norm(self) -> sp.Expr | None:
        """|w|²/N, if the prior leaves it no freedom."""
        if isinstance(self.prior, Sphere):
            return sp.S.One
        if isinstance(self.prior, Distribution) and self.prior.is_discrete:
            squares = {atom.value**2 for atom in self.atoms}
            return squares.pop() if len(squares) == 1 else None
        return None

    @cached_property
    def decay(self) -> sp.Expr | None:
        """The strength of a penalty that is quadratic, and so has no preferred direction."""
        if not isinstance(self.prior, Penalty):
            return None
        strength = sp.cancel(2 * self.prior.energy / W**2)
        return None if W in strength.free_symbols else strength

    @property
    def is_isotropic(self) -> bool:
        return isinstance(self.prior, Sphere) or self.decay is not None

    @property
    def atoms(self) -> list[Atom]:
        parts = self.prior.components if isinstance(self.prior, Distribution) else ()
        return [part for part in parts if isinstance(part, Atom)]

    @property
    def is_counted(self) -> bool:
        """Whether the weights take equally likely values, so that the entropy counts students."""
        discrete = isinstance(self.prior, Distribution) and self.prior.is_discrete
        return discrete and len({atom.weight for atom in self.atoms}) == 1

    def log_weight(self, value: sp.Expr) -> sp.Expr | None:
        """ln of the measure of one value of a discrete weight; None if it cannot take it."""
        atom = next((atom for atom in self.atoms if atom.value == value), None)
        return None if atom is None else sp.S.Zero if self.is_counted else sp.log(atom.weight)

    def radial(self, norm: sp.Expr) -> sp.Expr:
        """What an isotropic prior adds, per replica, to half the overlaps' log-determinant."""
        if self.decay is None:
            return sp.S.Zero
        if self.temperature == 0:
            return -self.decay * norm / 2
        precision = self.decay / self.temperature
        return (1 + sp.log(precision) - precision * norm) / 2

    def partition(self, stiffness: sp.Expr, positive: Positive) -> sp.Expr:
        """The integral over one weight of exp(PULL·w - stiffness·w²/2)."""
        tilt = sp.exp(PULL * W - stiffness * W**2 / 2)
        if isinstance(self.prior, Penalty):
            if self.temperature == 0:
                return sp.exp(self._largest_exponent(self.prior.energy, stiffness, positive))
            w = fresh("w", self.prior.energy)
            density = sp.exp(-switched(self.prior.energy) / self.temperature)
            tilted, whole = (
                Area(f.xreplace({W: w}), w, -sp.oo, sp.oo) for f in (density * tilt, density)
            )
            return tilted / whole
        assert isinstance(self.prior, Distribution)
        values = {atom.value for atom in self.atoms}
        if self.is_counted and values == {-value for value in values}:
            sizes = [value for value in values if not value.could_extract_minus_sign()]
            terms = (
                (2 if v else 1) * sp.cosh(v * PULL) * sp.exp(-stiffness * v**2 / 2) for v in sizes
            )
            return sp.Add(*terms)
        return expectation(tilt, W, self.prior, positive) * (len(values) if self.is_counted else 1)

    @staticmethod
    def _largest_exponent(energy: sp.Expr, stiffness: sp.Expr, positive: Positive) -> sp.Expr:
        centre, known = sp.Dummy(), {*positive, stiffness}
        least = Proximal(energy, W, centre, 1 / stiffness, known).minimum()
        parts = pieces(stiffness * centre**2 / 2 - least, centre, known)
        if parts is None:
            raise UnsupportedError(
                "Cannot order the kinks of the penalty: declare its symbols positive."
            )
        tidy = [(a, b, factored(smooth, known)) for a, b, smooth in parts]
        return joined(tidy, centre).xreplace({centre: PULL / stiffness})


def over_pull(
    f: sp.Expr, teacher: Distribution | None, signal: sp.Expr, noise: sp.Expr, positive: Positive
) -> sp.Expr:
    """The mean of f over PULL = signal·(the teacher's weight) + a Gaussian of variance `noise`."""
    t, even = fresh("t", f), f.xreplace({PULL: -PULL}) == f

    def around(mean: sp.Expr, variance: sp.Expr) -> sp.Expr:
        mean = -mean if even and mean.could_extract_minus_sign() else mean
        return Average(f.xreplace({PULL: mean + root(variance, positive) * t}), t)

    if teacher is None:
        return around(sp.S.Zero, noise)
    terms = []
    for part in teacher.components:
        if isinstance(part, Gaussian):
            mean = around(signal * part.mean, noise + signal**2 * part.deviation**2)
        elif isinstance(part, Atom):
            mean = around(signal * part.value, noise)
        else:
            mean = component_mean(around(signal * W, noise), W, part, positive)
        terms.append(part.weight * mean)
    return sp.Add(*terms)
