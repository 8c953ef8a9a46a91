"""The order parameters of a system under one ansatz, with their conjugates and their domains.

Overlaps are matrices over the components of a spin, which are 1 × 1 for a plain spin. The norm and
the overlaps with teachers are means over sites like any other, and `Basis` keeps those independent.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from enum import Enum, auto
from functools import cache, cached_property, partial
from itertools import combinations_with_replacement, count, pairwise
from typing import NamedTuple

import sympy as sp

from replica.errors import InputError, UnsupportedError
from replica.problem import losses
from replica.problem.energy import Energy
from replica.problem.network import Output
from replica.problem.parts import OVERLAP
from replica.problem.priors import Penalty, closed_moments
from replica.problem.spectrum import closed_if_short
from replica.problem.structure import POWER, VARIANCE
from replica.problem.terms import Mean
from replica.symbolic.signs import sign_of
from replica.symbolic.statement import Domain, gaps
from replica.theories.replicas import names
from replica.theories.replicas.ansatz import Annealed, Quenched
from replica.theories.replicas.means import Basis, split, summands
from replica.theories.replicas.names import hat

Pair = tuple[int, int]
"""Two components of a spin."""
REAL, POSITIVE = (-sp.oo, sp.oo), (sp.S.Zero, sp.oo)


class Symmetry(Enum):
    """A symmetry that ties some parameters, beyond the ansatz for the replicas."""

    NONE = auto()
    NISHIMORI = auto()
    """Students are drawn from the teacher's posterior, so the teacher is one more replica."""
    CENTRED = auto()
    """Nothing pulls a spin, so states can be orthogonal: the least overlap is zero."""
    EXCHANGE = auto()
    """Two components that are treated alike have the same thermal mean."""


@dataclass(frozen=True)
class Regime:
    """Which of a system's theories is meant."""

    hard: bool = False
    """Whether T = 0 means the version space. Otherwise it means the ground state, in which the
    width Q - q of a state is T·chi, and n and the blocks are multiples of T too."""
    convex: bool = False
    """Whether every loss, and a site's own energy, is known to be convex."""
    symmetry: Symmetry = Symmetry.NONE


class Source(NamedTuple):
    """A mean that a conjugate fixes, by adding sign·hat·function to a site's exponent."""

    symbol: sp.Symbol
    function: sp.Expr
    value: sp.Expr
    """The symbol itself, unless a constraint or a symmetry determines the mean."""
    hat: sp.Symbol
    sign: sp.Expr


class Parameters:
    """All that the terms of the action are evaluated at."""

    def __init__(
        self,
        energy: Energy,
        controls: Mapping[sp.Symbol, Domain],
        ansatz: Quenched | Annealed,
        regime: Regime,
    ) -> None:
        self.energy, self.controls = energy, dict(controls)
        self.ansatz, self.regime = ansatz, regime
        self.is_annealed = isinstance(ansatz, Annealed)
        self.is_hot = isinstance(ansatz, Annealed) and ansatz.high_temperature
        self.cold = energy.temperature == 0 and not regime.hard
        self.scale: sp.Expr = energy.temperature or sp.S.One
        """What the energy is divided by: T, or 1 where everything is in units of T."""
        self.warm_scale: sp.Expr = energy.temperature or names.T
        """The same before the limit T → 0, for the action as it is first shown."""
        sets = [*(data.of for data in energy.data), *(c.of for c in energy.couplings)]
        self.coupled = sorted({p for of in sets for p in combinations_with_replacement(of, 2)})
        """The pairs of components whose overlaps between replicas the energy holds."""
        self.moment = cache(self._moment)
        self._basis = Basis(energy, self.moment)
        self._norms = self._choose_means()
        self._ties = self._tied()
        self.order_parameters: dict[sp.Symbol, Domain] = {}
        self._declare_overlaps()
        self._declare_means()
        self.conjugates = self._declared_conjugates()

    # Which form the sites' term takes

    @cached_property
    def is_gaussian(self) -> bool:
        """Whether the sites' term is a determinant, which needs no conjugates."""
        energy = self.energy
        if not (energy.prior.is_isotropic and self.coupled) or energy.inputs:
            return False
        functions = [energy.site, *(mean.function for mean in energy.means)]
        for term in (t for f in functions for t in summands(f, energy.spins)):
            degree = (
                sp.total_degree(term, *energy.spins) if term.is_polynomial(*energy.spins) else 3
            )
            if degree > 2 or (degree == 2 and term.has(*energy.variables.symbols)):
                return False
        return True

    @cached_property
    def follows_field(self) -> bool:
        """Whether the overlap with a site's own field is eliminated, and is no parameter."""
        return self.is_gaussian and self.energy.components == 1 and not self.is_annealed

    @cached_property
    def _is_parisi(self) -> bool:
        """Whether couplings alone give the conjugates, as ξ′(q)/T², which leaves Parisi's form."""
        energy = self.energy
        if self.is_gaussian or energy.data or self.is_annealed:
            return False
        return not self.cold or all(self.norm[pair].is_number for pair in self.coupled)

    @cached_property
    def is_stiff(self) -> bool:
        """Whether the conjugate of the norm is sure to confine a spin, as convex losses make it."""
        energy = self.energy
        if energy.inputs and energy.prior.is_sphere:
            return True
        is_free = self._norms.keys().isdisjoint(self._ties) and energy.components == 1
        sees_norm = self._in_symbols(sp.Tuple(*energy.means)).has(*self._norms)
        return self.regime.convex and is_free and not (energy.couplings or sees_norm)

    # The means

    def _moment(self, f: sp.Expr) -> sp.Expr:
        """The mean of a formula over the variables of a site."""
        variables = self.energy.variables.within(f)
        return closed_moments(variables.mean(f, variables.positive)) if variables.laws else f

    def teacher_norm(self, teacher: sp.Expr) -> sp.Expr:
        """The variance of the field of a teacher, or of any direction, with these weights."""
        inputs, square = self.energy.inputs, self.moment(teacher**2)
        if inputs is None:
            return square
        if self.energy.data[0].source.is_taught:
            return inputs.teacher_norm(square)
        return closed_if_short(inputs.over_modes(POWER / VARIANCE))

    def entry_name(self, pair: Iterable[int], stem: str = "Q") -> str:
        """The name of an entry of a matrix over the components, such as Q, or Q12."""
        return stem + "".join(str(c + 1) for c in sorted(pair)) * (self.energy.components > 1)

    def _choose_means(self) -> dict[sp.Symbol, Pair]:
        """Fills the basis. It returns the symbols of the norms, each with its components."""
        energy, basis, spins = self.energy, self._basis, self.energy.spins
        every = list(combinations_with_replacement(range(len(spins)), 2))
        on_sphere = [(c, c) for c in range(len(spins)) if energy.prior.is_sphere]
        self.pairs = every if self.is_gaussian else self.coupled
        """The pairs of components whose overlaps are order parameters."""
        norms = {sp.Symbol(self.entry_name(p)): p for p in every if p in (*self.pairs, *on_sphere)}
        for symbol, (c, d) in norms.items():
            basis.add(spins[c] * spins[d], symbol)
        seen = [(d.teacher, spins[c]) for d in energy.data if d.teacher is not None for c in d.of]
        self._add("R", (teacher * w for teacher, w in seen))
        held = [mean.function for mean in energy.means]
        held += [energy.site] * (self.is_gaussian and not self.follows_field)

        def further() -> Iterator[sp.Expr]:
            yield from (remainder for f in held for remainder in basis.remainders(f))
            yield from (g * w for g in self._directions() for w in spins if self.is_gaussian)

        self._add("M", further())
        return norms

    def _add(self, stem: str, functions: Iterable[sp.Expr]) -> None:
        """Adds means to the basis, as `stem` if there is one, and otherwise numbered."""
        known, labels = len(self._basis.functions), count(1)
        symbol = sp.Symbol(f"{stem}_{next(labels)}")
        for function in functions:
            self._basis.add(function, symbol)
            if symbol in self._basis.functions:
                symbol = sp.Symbol(f"{stem}_{next(labels)}")
        if len(self._basis.functions) == known + 1:
            self._basis.rename(sp.Symbol(f"{stem}_1"), sp.Symbol(stem))

    def direction(self, function: sp.Expr) -> tuple[int, sp.Expr] | None:
        """The component and the direction, if the mean of this function is their overlap."""
        for c, w in enumerate(self.energy.spins):
            parts = split(function, w)
            if not (any(parts[1:]) or parts.linear.has(*self.energy.spins)):
                return c, parts.linear
        return None

    def _directions(self) -> list[sp.Expr]:
        """Independent directions that span those with which some component has an overlap."""
        w, span = self.energy.spins[0], Basis(self.energy, self.moment)
        for _, direction in filter(None, map(self.direction, self._basis.functions.values())):
            span.add(direction * w, sp.Dummy())
        return [split(function, w).linear for function in span.functions.values()]

    @cached_property
    def directions(self) -> list[sp.Expr]:
        return self._directions()

    def _tied(self) -> dict[sp.Symbol, sp.Expr]:
        """The value of each mean that a constraint or a symmetry determines."""
        energy, functions, symmetry = self.energy, self._basis.functions, self.regime.symmetry
        ties: dict[sp.Symbol, sp.Expr] = {}
        if energy.prior.is_sphere and not energy.inputs:
            ties |= {q: sp.S.One for q, (c, d) in self._norms.items() if c == d}
        if symmetry is Symmetry.NISHIMORI:
            norm = self.teacher_norm(energy.data[0].teacher)
            ties |= {s: norm if s in self._norms else names.q for s in functions}
        elif symmetry is Symmetry.CENTRED:
            ties |= {s: sp.S.Zero for s, f in functions.items() if self.direction(f)}
        elif symmetry is Symmetry.EXCHANGE:
            ties |= {s: twin for s, twin in self._twins.items() if twin != s}
        ties = {s: value.xreplace(ties) for s, value in ties.items()}
        for constraint in energy.constraints:
            ties = self._with_constraint(ties, constraint)
        return ties

    @cached_property
    def _twins(self) -> dict[sp.Symbol, sp.Symbol]:
        """For each mean, the first of itself and its image under the exchange of the components."""
        functions, spins = self._basis.functions, self.energy.spins
        swap = dict(zip(spins, spins[::-1], strict=True))
        images = {s: (f, f.xreplace(swap)) for s, f in functions.items()}
        return {s: next(t for t, g in functions.items() if g in both) for s, both in images.items()}

    def _with_constraint(
        self, ties: dict[sp.Symbol, sp.Expr], constraint: sp.Expr
    ) -> dict[sp.Symbol, sp.Expr]:
        """The ties, with a constraint solved for the last mean that it determines."""
        equation = sp.simplify(self._in_symbols(constraint).xreplace(ties))
        free = [s for s in reversed(self._basis.functions) if equation.has(s)]
        shown = f"The constraint {self.energy.shown(constraint)} = 0"
        if not free and equation != 0:
            raise InputError(
                f"{shown} cannot be met: `weights` and the constraints before it leave it the "
                f"value {equation}."
            )
        for symbol in sorted(free, key=lambda s: equation.diff(s).has(s)):
            is_positive = self._least(self._basis.functions[symbol]) == 0
            own = sp.Dummy(positive=True) if is_positive else sp.Dummy(real=True)
            roots = sp.solve(equation.xreplace({symbol: own}), own)
            if not roots and len(free) == 1:
                raise InputError(f"{shown} cannot be met: that mean takes no such value.")
            if len(roots) == 1:
                solved = {symbol: roots[0]}
                return {s: value.xreplace(solved) for s, value in ties.items()} | solved
        if free:
            raise UnsupportedError(
                f"{shown} has several solutions, or none in closed form: solve it for one mean."
            )
        return ties

    def _in_symbols(self, formula: sp.Expr) -> sp.Expr:
        known = {mean: self._basis.value(mean.function) for mean in formula.atoms(Mean)}
        return formula.xreplace({mean: v for mean, v in known.items() if v is not None})

    def expressed(self, formula: sp.Expr) -> sp.Expr:
        """A formula with each `Mean` in the order parameters, as far as those determine it."""
        return self._in_symbols(formula).xreplace(self._ties).xreplace(self._renamed)

    @cached_property
    def _renamed(self) -> dict[sp.Symbol, sp.Symbol]:
        """In a ground state the norm is the largest overlap."""
        if not self.cold:
            return {}
        top = self.ansatz.overlaps[-1].name
        own = {q: pair for q, pair in self._norms.items() if pair in self.pairs}
        return {q: sp.Symbol(self.entry_name(pair, top)) for q, pair in own.items()}

    @cached_property
    def sources(self) -> list[Source]:
        found, symmetry = [], self.regime.symmetry
        for symbol, function in self._basis.functions.items():
            pair = self._norms.get(symbol)
            sign = sp.S.One if pair is None else sp.S.NegativeOne / (2 if pair[0] == pair[1] else 1)
            conjugate = hat(self._twins[symbol] if symmetry is Symmetry.EXCHANGE else symbol)
            conjugate = hat(names.q) if symmetry is Symmetry.NISHIMORI else conjugate
            if not (symmetry is Symmetry.CENTRED and self.direction(function)):
                value = symbol.xreplace(self._ties).xreplace(self._renamed)
                found.append(Source(symbol, function, value, conjugate, sign))
        return found

    # The overlaps

    def _matrix(self, entry: Callable[[Pair], sp.Expr]) -> sp.ImmutableMatrix:
        def at(c: int, d: int) -> sp.Expr:
            pair = (min(c, d), max(c, d))
            return entry(pair) if pair in self.pairs else sp.S.Zero

        return sp.ImmutableMatrix(self.energy.components, self.energy.components, at)

    def _symbols(self, stem: str, shared: bool = False) -> sp.ImmutableMatrix:
        """A symmetric matrix of symbols. Components that are exchanged have equal diagonals, and
        where they are `shared` between replicas, equal entries."""

        def entry(pair: Pair) -> sp.Expr:
            is_tied = self.regime.symmetry is Symmetry.EXCHANGE and (shared or pair == (1, 1))
            return sp.Symbol(self.entry_name((0, 0) if is_tied else pair, stem))

        return self._matrix(entry)

    @cached_property
    def norm(self) -> sp.ImmutableMatrix:
        spins, inputs = self.energy.spins, self.energy.inputs
        found = self._matrix(lambda pair: self.expressed(Mean(spins[pair[0]] * spins[pair[1]])))
        if inputs and not self._basis.functions.keys() & self._norms:
            return found * closed_if_short(inputs.over_modes(VARIANCE))
        return found

    @cached_property
    def levels(self) -> list[sp.ImmutableMatrix]:
        """The overlaps between replicas, from the smallest up. One replica has only its norm."""
        found = [self._symbols(q.name, shared=True) for q in self.ansatz.overlaps]
        if self.regime.symmetry is Symmetry.CENTRED:
            found[0] *= 0
        return [*found[:-1], self.norm] if self.cold or self.is_annealed else found

    @cached_property
    def width(self) -> sp.ImmutableMatrix:
        """The norm less the largest overlap. In Parisi's form, that of a ground state cancels."""
        if self.cold and not self._is_parisi:
            return self._symbols(names.chi.name)
        return self.norm - self.levels[-1]

    @cached_property
    def softest(self) -> sp.ImmutableMatrix:
        """The largest eigenvalue of the overlaps, apart from that of the uniform vector."""
        return (
            self.norm if self.is_annealed else self.ansatz.eigenvalues(self.levels, self.width)[0]
        )

    @cached_property
    def hats(self) -> list[sp.ImmutableMatrix]:
        """The conjugates of `levels`: the variances of the fields that replicas share."""
        if self.is_annealed or self.is_gaussian:
            return [level * 0 for level in self.levels]
        if not self._is_parisi:
            found = [
                self._symbols(q.name, shared=True).applyfunc(lambda s: s and hat(s))
                for q in self.ansatz.overlaps
            ]
            return [found[0] * 0, *found[1:]] if self.regime.symmetry is Symmetry.CENTRED else found

        def variance(level: sp.Matrix, pair: Pair) -> sp.Expr:
            own = (c.xi for c in self.energy.couplings if {*pair} <= {*c.of})
            slope = self.expressed(sp.Add(*own)).diff(OVERLAP)
            return slope.xreplace({OVERLAP: level[pair]}) / self.scale**2

        return [self._matrix(partial(variance, level)) for level in self.levels]

    @cached_property
    def eased(self) -> sp.ImmutableMatrix:
        """What blocks of replicas take from the stiffness of a spin, as they move together."""
        return sum(self.ansatz.within_blocks(self.hats), self.hats[0] * 0)

    @property
    def determined(self) -> dict[str, sp.Expr]:
        """By name, the overlaps and the means that a constraint or a symmetry has determined."""
        found = {s.name: self.expressed(Mean(f)) for s, f in self._basis.functions.items()}
        if self.cold or self.regime.symmetry is not Symmetry.EXCHANGE:
            found = {
                name: value for name, value in found.items() if sp.Symbol(name) not in self._norms
            }
        for q, level in zip(self.ansatz.overlaps, self.levels, strict=False):
            found |= {self.entry_name(pair, q.name): level[pair] for pair in self.pairs}
        return {n: value for n, value in found.items() if sp.Symbol(n) not in self.order_parameters}

    # Domains

    @cached_property
    def needs_roots(self) -> bool:
        """Whether some average takes a root of the two components' overlaps, so that those must be
        a covariance. Polynomials need none, and let the components coincide."""
        paired = [data for data in self.energy.data if len(data.of) > 1]
        is_plain = self.is_gaussian and all(losses.is_quadratic(d.loss, d.fields) for d in paired)
        return (0, 1) in self.coupled and not is_plain

    def _declare(self, symbol: sp.Expr, lower: sp.Expr, upper: sp.Expr) -> None:
        if symbol.is_Symbol and symbol not in self.controls:
            self.order_parameters.setdefault(symbol, (lower, upper))

    def _declare_overlaps(self) -> None:
        for c in (c for c, d in self.pairs if c == d):
            norm, lowest = self.norm[c, c], self._least_overlap(c)
            is_fixed = norm.free_symbols <= self.controls.keys()
            for level in (level[c, c] for level in self.levels if level[c, c] != 0):
                self._declare(level, lowest, norm if is_fixed else sp.oo)
                lowest = level
            self._declare(*((self.width[c, c], *POSITIVE) if self.cold else (norm, lowest, sp.oo)))
        if (0, 1) in self.pairs:
            level, width = self.levels[0], self.width
            reach = sp.sqrt(level[0, 0] * level[1, 1]) if self.needs_roots else sp.oo
            self._declare(level[0, 1], -reach, reach)
            reach = sp.sqrt(width[0, 0]) * sp.sqrt(width[1, 1])
            middle = sp.S.Zero if self.cold else level[0, 1]
            self._declare(
                width[0, 1] if self.cold else self.norm[0, 1], middle - reach, middle + reach
            )
        if self.pairs:
            self.order_parameters |= self.ansatz.block_domains(self.cold)

    def _least_overlap(self, component: int) -> sp.Expr:
        """Two replicas overlap at least by their projections on a direction that is held."""
        for source in self.sources:
            found = self.direction(source.function)
            is_held = source.value.free_symbols <= self.controls.keys()
            if found and found[0] == component and is_held:
                return source.value**2 / self.moment(found[1] ** 2)
        return sp.S.Zero

    def _least(self, function: sp.Expr) -> sp.Expr:
        """0 if a function of the spin is seen never to be negative, and otherwise -oo."""
        return sp.S.Zero if self.energy.is_nonnegative(function) else -sp.oo

    def _declare_means(self) -> None:
        for source in (source for source in self.sources if source.value == source.symbol):
            # Without disorder, a ground state can rest where a mean is at its least.
            lower = -sp.oo if self.cold and not self.coupled else self._least(source.function)
            c, direction = self.direction(source.function) or (-1, sp.S.Zero)
            # A mean that only the site's equation holds needs no bound, and can then be as near
            # to saturation as it likes.
            is_taught = any(data.teacher == direction and c in data.of for data in self.energy.data)
            if (c, c) not in self.pairs or not (self.is_gaussian or is_taught):
                self._declare(source.symbol, lower, sp.oo)
                continue
            level, middle = self.levels[0], sp.S.Zero
            norm = self.teacher_norm(direction)
            reach = sp.sqrt(norm * level[c, c])
            first = self.expressed(Mean(direction * self.energy.spins[0]))
            if c and self.needs_roots and not first.has(Mean):
                # The three overlaps of two components and a direction are a covariance together.
                middle, lower = level[0, 1] * first / level[0, 0], -sp.oo
                reach = sp.sqrt((norm - first**2 / level[0, 0]) * level.det() / level[0, 0])
            self._declare(
                source.symbol, middle - reach if lower == -sp.oo else lower, middle + reach
            )
        if self.energy.bias:
            self._declare(names.bias, *REAL)
        self._declare(self.sum_of_units, *POSITIVE)

    @cached_property
    def sum_of_units(self) -> sp.Expr:
        """The length of the sum of many units that share their inputs, in that of the teacher's.

        It is 1 for the teacher's own posterior, and where the linear part of the output is fitted
        by itself.
        """
        own = [data.machines for data in self.energy.data if data.machines]
        is_free = any(m.per_weight and m.student.output is Output.SIGN for m in own)
        is_free &= self.regime.symmetry is not Symmetry.NISHIMORI
        return sp.Symbol("length") if is_free else sp.S.One

    def _declared_conjugates(self) -> dict[sp.Symbol, Domain]:
        if self.is_gaussian:
            return {}
        found: dict[sp.Symbol, Domain] = {}
        for c, d in () if self._is_parisi or self.is_annealed else self.pairs:
            for below, own in pairwise([sp.S.Zero, *(level[c, d] for level in self.hats)]):
                found |= (
                    {own: (below, sp.oo) if c == d else REAL}
                    if own != 0 and own not in found
                    else {}
                )
        sources = sorted(self.sources, key=lambda s: (s.symbol in self._norms) != self.is_annealed)
        for source in (source for source in sources if source.hat not in found):
            found[source.hat] = (self._least_stiffness(source), sp.oo)
        if self.energy.inputs and self.energy.prior.is_sphere:
            found |= {} if self.regime.symmetry is Symmetry.NISHIMORI else {names.spare: POSITIVE}
        return found

    def _least_stiffness(self, source: Source) -> sp.Expr:
        """The lower end of a conjugate's domain: that of a norm may have to confine the spin."""
        energy, eased = self.energy, self.eased[0, 0]
        if source.sign != -sp.S.Half or energy.components > 1:
            return -sp.oo
        if energy.inputs or energy.layer or (self.cold and self.is_stiff):
            is_stiff = self.is_stiff if self.cold else self.ansatz.blocks and energy.prior.is_sphere
            return eased if is_stiff else -sp.oo
        own = split(energy.site + (energy.prior.penalty or 0), energy.spins[0])
        is_open = energy.prior.is_sphere or isinstance(energy.prior, Penalty)
        is_open &= any(end.is_infinite for end in energy.prior.support)
        if source.symbol not in self._ties or not is_open or own.rest != 0:
            return -sp.oo
        # This conjugate is a multiplier, and nothing else keeps the softest spin in place.
        least = sp.Min(
            *energy.variables.within(own.stiffness).extremes(-own.stiffness / self.scale)
        )
        return eased - least

    @cached_property
    def positive(self) -> frozenset[sp.Expr]:
        """What is known to be positive inside the domains."""
        domains = {**self.controls, **self.order_parameters, **self.conjugates}
        spreads = (
            b[c, c] - a[c, c]
            for a, b in pairwise([self.hats[0] * 0, *self.hats])
            for c, _ in self.pairs
        )
        teachers = (self.teacher_norm(d.teacher) for d in self.energy.data if d.teacher is not None)
        found = {*gaps(domains), *teachers, *self.norm.diagonal(), *self.energy.variables.positive}
        found |= {*spreads} if self._is_parisi else set()
        return frozenset({*found, *[VARIANCE] * bool(self.energy.inputs)} - {0})

    def is_positive(self, expr: sp.Expr) -> bool:
        return sign_of(expr, self.positive) == 1
