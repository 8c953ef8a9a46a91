"""The sites' term for any prior under which the sites are independent.

A conjugate fixes each overlap and each mean, which gives a trace. What is left is one site of n
replicas with a quadratic coupling, and that is one spin in a Gaussian field (Mézard, Parisi and
Virasoro 1987). In a ground state the spin takes its best value in that field.
"""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from itertools import product

import sympy as sp

from replica.errors import UnsupportedError
from replica.problem import losses
from replica.problem.disorder import Counts, Law, Variables, is_finite, mean_over
from replica.problem.energy import TEACHER
from replica.problem.parts import PULL, W
from replica.problem.priors import Flat, Penalty, Prior
from replica.problem.structure import POWER, VARIANCE, Structure
from replica.symbolic.average import Average, component_mean, fresh
from replica.symbolic.binding import Binding
from replica.symbolic.distribution import Atom, Component, Gaussian
from replica.symbolic.envelope import Envelope
from replica.symbolic.functions import H
from replica.symbolic.minimum import Proximal
from replica.symbolic.passes.derivative import derivative
from replica.symbolic.passes.gaussian import closed_mean
from replica.symbolic.signs import Positive, factored, root, sign_of
from replica.symbolic.switch import Switch, decided, switched
from replica.theories.replicas import names
from replica.theories.replicas.ansatz import Cascade, as_exponential, closed, gaussian_density
from replica.theories.replicas.means import split
from replica.theories.replicas.parameters import Pair, Parameters, Symmetry
from replica.theories.replicas.terms.base import (
    A,
    ActionTerm,
    B,
    hessian,
    indexed,
    over_replicas,
    tail_curvatures,
    vector_average,
)
from replica.theories.replicas.terms.notation import site_mean

PULLS = (PULL, sp.Symbol("_B2"))
"""The fields on the components of one spin."""

_ANY = sp.Symbol("_any_variance")
"""VARIANCE where it may be zero."""
_IDLE = {VARIANCE: sp.S.Zero}


class Factorized(ActionTerm):
    """ln of the measure of n replicas that have these overlaps, with each site's own energy."""

    variance: sp.Expr = sp.S.One
    """That of the inputs, along the mode of one weight."""

    def __init__(self, at: Parameters) -> None:
        super().__init__(at)
        energy = at.energy
        self.pulls, self.spins = PULLS[: energy.components], energy.spins
        # The conjugate of the norm keeps a spin on the sphere.
        self._prior: Prior = Flat(sp.S.Zero) if energy.prior.is_sphere else energy.prior
        self._exponent = -energy.site / at.scale
        self._exponent += sp.Add(*(s.sign * s.hat * s.function for s in at.sources))
        origin = dict.fromkeys(self.spins, sp.S.Zero)
        self.shift = sp.Matrix(
            [split(self._exponent, w).linear.xreplace(origin) for w in self.spins]
        )
        """The part of the field on a spin that is not Gaussian noise."""
        self._least: list[tuple[Proximal, dict[sp.Symbol, sp.Expr]]] = []

    @property
    def before_ansatz(self) -> sp.Expr:
        at, w = self.at, [sp.Function(spin.name[1:]) for spin in self.spins]
        pairs = [
            pair for pair in product(range(len(w)), repeat=2) if tuple(sorted(pair)) in at.coupled
        ]
        hats = {pair: indexed(f"{at.entry_name(pair)}_hat", A, B) for pair in pairs}
        trace = sp.Add(*(hat * indexed(at.entry_name(p), A, B) for p, hat in hats.items()))
        form = sp.Add(*(hat * w[c](A) * w[d](B) for (c, d), hat in hats.items()))
        means = [s for s in at.sources if s.sign == 1]
        own = (
            sp.Add(*(indexed(s.hat.name, A) * s.function for s in means))
            - at.energy.site / at.warm_scale
        )
        own = own.xreplace({spin: f(A) for spin, f in zip(self.spins, w, strict=True)})
        fixing = sp.Add(*(indexed(s.hat.name, A) * indexed(s.symbol.name, A) for s in means))

        def summed(f: sp.Expr, *indices: sp.Symbol) -> sp.Expr:
            return over_replicas(f, *indices) if f != 0 else f

        site = site_mean(sp.exp(summed(form, A, B) / 2 + summed(own, A)))
        return sp.log(site) - summed(trace, A, B) / 2 - summed(fixing, A)

    # The trace, and the site

    @cached_property
    def _trace(self) -> sp.Expr:
        at = self.at
        fixed = -sp.Add(*(s.sign * s.hat * s.value for s in at.sources))
        if at.energy.prior.is_sphere and not (at.cold or at.energy.inputs):
            # Entropies are relative to the whole sphere.
            fixed -= len(self.spins) * (1 + sp.log(2 * sp.pi)) / 2
        pairs = product(range(len(self.spins)), repeat=2)
        sums = (
            at.ansatz.total(
                [level[pair] * hat[pair] for level, hat in zip(at.levels, at.hats, strict=True)],
                at.width[pair] * at.hats[-1][pair],
            )
            for pair in pairs
        )
        return at.ansatz.replicas * fixed - sp.Add(*sums) / 2

    @cached_property
    def _in_one_mode(self) -> sp.Expr:
        if self.at.is_annealed:
            return closed(self.over_field(closed(sp.log(self.partition))))
        return sp.log(1 + self.over_field(self.cascade.replicated - 1))

    @cached_property
    def replicated(self) -> sp.Expr:
        return self._trace + self.over_modes(self._in_one_mode)

    @cached_property
    def slope(self) -> sp.Expr:
        per_replica = self.at.ansatz.per_replica
        if self.at.is_annealed or self.at.energy.layer:
            in_a_mode = closed(per_replica(self._in_one_mode), self.at.positive)
        else:
            # Taken inside the average, the slope leaves polynomials and parabolas, which close.
            in_a_mode = closed(self.over_field(self.cascade.logarithm(0)))
        if self.at.cold and not (self.at.energy.layer or self.at.ansatz.blocks):
            in_a_mode = in_a_mode.replace(lambda part: isinstance(part, Average), self._closed)
        return per_replica(self._trace) + self.over_modes(in_a_mode)

    def _closed(self, average: Average) -> sp.Expr:
        known = self.at.positive | {*self.admissible}
        found = closed_mean(average.body, average.variable, sp.S.Zero, sp.S.One, known)
        return average if found is None else found

    def response(self, level: int) -> sp.Matrix:
        if len(self.spins) == 1:
            bend = self.over_field(self.cascade.squared_curvature(level))
            bend = closed(bend, self.at.positive) if self.at.cold else bend
            return sp.Matrix([self.over_modes(self.variance**2 * bend)])
        bends = hessian(self.cascade.logarithm(0), self.pulls)
        return self.congruence(bends, range(len(self.spins)), self.over_field)

    def mean(self, f: sp.Expr) -> sp.Expr:
        """The mean over the sites of a function of the spin, in a state drawn by its weight."""
        typical = self.over_field(self.cascade.typical(self.in_state(f)))
        return self.over_modes(closed(typical, self.at.positive))

    def overlap(self, pair: Pair) -> sp.Expr:
        """That of two components in two states which share their fields."""
        return closed(self.over_field(sp.Mul(*(self.in_state(self.spins[c]) for c in pair))))

    def density(self, field: sp.Symbol) -> sp.Expr:
        """That of the field which a state leaves on a spin, in units of energy."""
        at, noise = self.at, self.at.hats[0][0, 0]
        shared = None if noise == 0 else gaussian_density(PULL - self.shift[0], noise)
        return self.cascade.density(shared).xreplace({PULL: field / at.scale}) / at.scale

    # One spin, given the field on it

    @cached_property
    def cascade(self) -> Cascade:
        at = self.at
        variances = [hat[0, 0] * self.variance for hat in at.hats]
        return Cascade(self.partition, PULL, tuple(variances), at.ansatz.blocks, at.positive)

    @cached_property
    def partition(self) -> sp.Expr:
        """The partition function of one spin, in the fields `pulls`."""
        return self._integrated(sp.S.One)

    def in_state(self, f: sp.Expr) -> sp.Expr:
        """The thermal mean of a function of the spin, in the fields `pulls`."""
        log_z = closed(sp.log(self.partition))
        slopes = {w: derivative(log_z, b) for w, b in zip(self.spins, self.pulls, strict=True)}
        if f.is_polynomial(*self.spins) and sp.total_degree(f, *self.spins) <= 1:
            return f.xreplace(slopes)
        if not self.at.cold:
            return sp.powsimp(self._integrated(switched(f)) / self.partition, combine="exp")
        if len(self._least) != 1 or len(self.spins) > 1:
            return switched(f.xreplace(slopes))
        ((least, rule),) = self._least
        return least.at_minimizer(f).xreplace(rule)

    def _integrated(self, factor: sp.Expr) -> sp.Expr:
        """The integral of `factor` against the spin's weight, over one component at a time."""
        fields = sp.Matrix(self.pulls) - self.shift
        exponent = self._exponent + fields.dot(self.spins)
        for spin in reversed(self.spins):
            linear, stiffness, rest, other = split(exponent, spin)
            # Priors are written in W, so the component that waits goes by another name.
            swap = {} if spin == W else {W: sp.Dummy(), spin: W}
            found = self._over_one(stiffness, rest.xreplace(swap), factor.xreplace(swap))
            found = found.xreplace({PULL: linear} | ({swap[W]: W} if swap else {}))
            self._least = [
                (least, {k: v.xreplace({PULL: linear}) for k, v in rule.items()})
                for least, rule in self._least
            ]
            exponent, factor = as_exponential(found)
            exponent += other
        return sp.exp(exponent) * factor

    def _over_one(self, stiffness: sp.Expr, rest: sp.Expr, factor: sp.Expr) -> sp.Expr:
        """The integral over W of factor·exp(PULL·W - stiffness·W²/2 + rest)."""
        at, prior = self.at, self._prior
        k = stiffness if stiffness.is_Atom else sp.Dummy("k")
        known = {*at.positive, *[k] * (sign_of(stiffness, at.positive) == 1)}
        cost = prior.energy / at.scale - rest if isinstance(prior, Penalty) else None
        eased = at.eased[0, 0] * self.variance
        for bend in [] if cost is None else tail_curvatures(cost, W, known):
            self.admissible.append(stiffness - eased + bend)
            known.add(k + bend)
        if at.cold:
            return self._best(k, stiffness, -rest if cost is None else cost, known)
        found = prior.partition(k, at.energy.temperature, known, rest, factor)
        if len(self.spins) > 1:
            # As one sum of exponentials, since SymPy is slow to raise a sum of two cosh to a power.
            found = found.replace(sp.cosh, lambda x: (sp.exp(x) + sp.exp(-x)) / 2)
            found = (
                sp.powsimp(sp.expand_mul(found, deep=False), combine="exp")
                if cost is None
                else found
            )
        return found.xreplace({k: stiffness})

    def _best(self, k: sp.Expr, stiffness: sp.Expr, cost: sp.Expr, known: set[sp.Expr]) -> sp.Expr:
        """exp of the greatest value of PULL·W - k·W²/2 - cost, where k stands for `stiffness`."""
        at, prior, centre = self.at, self._prior, sp.Dummy()
        if not isinstance(prior, Penalty):
            whole = cost + (k - 1) * W**2 / 2
            points = {atom.value: whole.xreplace({W: atom.value}) for atom in prior.atoms}
            least: Proximal = Envelope(sp.oo, W, centre, sp.S.One, known, points)
            rule = {centre: PULL}
        elif (k in known or at.is_stiff) and (
            at.regime.convex or losses.is_convex(cost, W, frozenset(known))
        ):
            least, rule = Proximal(cost, W, centre, 1 / k, {*known, k}), {centre: PULL / stiffness}
            self.admissible += [stiffness] * (not prior.is_isotropic)
        else:
            least = Envelope(cost + (k - 1) * W**2 / 2, W, centre, sp.S.One, known)
            rule = {centre: PULL}
        rule |= {k: stiffness} if k != stiffness else {}
        self._least.append((least, rule))
        self.smooth_where.append(least.smooth_where.xreplace(rule))
        return sp.exp(least.conjugate().xreplace(rule))

    # The sites

    def over_modes(self, f: sp.Expr) -> sp.Expr:
        """The mean over the modes of the inputs. White ones have a single mode."""
        return f

    def over_field(self, f: sp.Expr) -> sp.Expr:
        """The mean of a function of a site's variables and the fields that all replicas share."""
        at = self.at
        return over_field(f, self.pulls, self.shift, at.hats[0], at.energy.variables, at.positive)


class InModes(Factorized):
    """For inputs that are not white: one weight in each mode of their covariance."""

    variance = VARIANCE

    def __init__(self, at: Parameters, inputs: Structure) -> None:
        super().__init__(at)
        self._inputs = inputs
        self._exponent = sp.Add(
            *(s.sign * s.hat * s.function * (VARIANCE if s.sign != 1 else 1) for s in at.sources)
        )

    @cached_property
    def replicated(self) -> sp.Expr:
        if self._inputs.is_diagonal or self.at.is_annealed:
            return super().replicated
        # Such inputs know only the teacher's mean square in each mode: enough for first order.
        return self._trace + names.n * (self.slope - self.at.ansatz.per_replica(self._trace))

    @cached_property
    def partition(self) -> sp.Expr:
        at = self.at
        if not at.energy.prior.is_sphere:
            return super().partition
        stiffness, eased, least = at.sources[0].hat, at.eased[0, 0], self._inputs.least
        multiplier = (stiffness - eased) * (names.spare - least)
        total = (stiffness - eased) * (VARIANCE - least + names.spare) + eased * VARIANCE
        if at.regime.symmetry is Symmetry.NISHIMORI:
            # The teacher's own posterior keeps to the sphere without being held.
            multiplier, total = sp.S.One, 1 + stiffness * VARIANCE
        return sp.exp((PULL**2 / total + multiplier - (0 if at.cold else 1 + sp.log(total))) / 2)

    def over_modes(self, f: sp.Expr) -> sp.Expr:
        return self._inputs.over_modes(closed(f, self.at.positive).xreplace({_ANY: VARIANCE}))

    def over_field(self, f: sp.Expr) -> sp.Expr:
        at, inputs = self.at, self._inputs
        # A cluster's centre reaches a weight directly, and a teacher through the input's variance.
        reach = VARIANCE if at.energy.data[0].source.is_taught else sp.S.One
        reach *= 1 if inputs.is_plain else sp.sqrt(POWER)
        shift, noise = self.shift.xreplace({TEACHER: reach * TEACHER}), at.hats[0] * VARIANCE
        variables, positive = at.energy.variables, at.positive | {POWER}
        mean = over_field(f, self.pulls, shift, noise, variables, positive)
        if not (inputs.has_zeros and closed(mean, positive).xreplace(_IDLE).has(sp.nan, sp.zoo)):
            return mean
        # The closed form divides by the width of the field, and a mode of no variance feels none.
        idle = decided(f.xreplace({PULL: sp.S.Zero}), positive).xreplace(_IDLE)
        if idle.has(sp.nan, sp.zoo):
            raise UnsupportedError(
                "These weights have no closed form in a mode of no variance: leave the zeros out "
                "of the spectrum, multiply the other variances by their share of the modes, and "
                "divide alpha by it."
            )
        idle = over_field(idle, self.pulls, shift, noise, variables, positive).xreplace(_IDLE)
        return Switch(_ANY, mean, idle)


def over_field(
    f: sp.Expr,
    pulls: Sequence[sp.Symbol],
    shift: sp.Matrix,
    noise: sp.Matrix,
    variables: Variables,
    positive: Positive,
) -> sp.Expr:
    """The mean of f over `pulls` = shift + Gaussian noise, and over the variables in them.

    A Gaussian variable that only shifts the field joins the noise, which saves an average.
    """
    variables = variables.within(f, shift, noise)
    if not variables.laws:
        is_even = len(pulls) == 1 and f.xreplace({PULL: -PULL}) == f
        shift = -shift if is_even and shift[0].could_extract_minus_sign() else shift
        return vector_average(f, pulls, shift, noise, positive)
    roots = [entry for entry in variables.laws if not entry[1].free_symbols & {*variables.symbols}]
    # Finite variables first: given those, a Gaussian's factor is known.
    x, law = min(roots, key=lambda entry: not is_finite(entry[1]))
    others = Variables(tuple(entry for entry in variables.laws if entry[0] != x))
    slope = shift.diff(x)
    only_shifts = not (f.has(x) or noise.has(x) or slope.has(x) or x in others.free_symbols)

    def given(value: sp.Expr, spread: sp.Expr = sp.S.Zero) -> sp.Expr:
        parts = (part.xreplace({x: value}) for part in (f, shift, noise, others))
        g, moved, wide, rest = parts
        return over_field(g, pulls, moved, wide + spread * slope * slope.T, rest, positive)

    def over(part: Component) -> sp.Expr:
        if isinstance(part, Atom):
            return given(part.value)
        if isinstance(part, Gaussian) and only_shifts:
            return given(part.mean, part.deviation**2)
        if only_shifts and noise.shape == (1, 1) and noise[0] != 0 and not others.laws:
            mean = partial(component_mean, variable=x, component=part, positive=positive)
            tilted, tilt = _tilted(f, shift[0], noise[0], slope[0] ** 2, mean, positive)
            # The tilt pays if it has a closed form, or if f is costly to put under two averages.
            if f.has(Binding, H) or not tilt.has(Binding):
                return tilted
        return component_mean(given(x), x, part, positive)

    return _over_law(x, law, given, over)


def _over_law(
    x: sp.Symbol,
    law: Law,
    given: Callable[[sp.Expr], sp.Expr],
    over: Callable[[Component], sp.Expr],
) -> sp.Expr:
    if isinstance(law, Counts):
        return mean_over(given(x), x, law)
    return sp.Add(*(part.weight * over(part) for part in law.components))


def _tilted(
    f: sp.Expr,
    shift: sp.Expr,
    noise: sp.Expr,
    spread: sp.Expr,
    mean: Callable[[sp.Expr], sp.Expr],
    positive: Positive,
) -> tuple[sp.Expr, sp.Expr]:
    """The same mean as one over a Gaussian field, and the tilt that gives that the true density.

    The integral over the shift then stands beside those of f, and not around them. The Gaussian has
    the variance of the noise plus `spread`, so that it covers the field however that is shifted.
    """
    t, wide = fresh("t", f, shift, noise, mean(shift)), root(noise + spread, positive)
    exponent = t**2 / 2 - (wide * t - shift) ** 2 / (2 * noise)
    tilt = mean(sp.exp(exponent)) * wide / root(noise, positive)
    tilt = tilt.replace(H, lambda x: H(factored(x, positive)))
    return Average(tilt * f.xreplace({PULL: wide * t}), t), tilt
