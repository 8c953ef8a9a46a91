"""Parisi's free entropy for N spins whose Gaussian energy has the covariance N·ξ(overlap)."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache

import sympy as sp

from replica.phases.breaking.hierarchy import FIELD_AT
from replica.results.parisi import replicon_names
from replica.symbolic.average import Average, fresh, gaussian_mean
from replica.symbolic.passes.derivative import derivative
from replica.symbolic.statement import Domain, Statement, gaps
from replica.symbolic.switch import switched
from replica.theories.replicas import names
from replica.theories.replicas.ansatz import Cascade, Quenched, gaussian_density, steps
from replica.theories.replicas.hierarchy import Ladder, threshold
from replica.theories.replicas.quenched import QuenchedCalculation
from replica.theories.replicas.steps import Replicated

OVERLAP = sp.Symbol("_q")
_H = sp.Symbol("_h")


@dataclass(frozen=True)
class Glass:
    """`xi` is an expression in OVERLAP. A temperature or a field is its symbol, or 0."""

    xi: sp.Expr
    is_spherical: bool
    temperature: sp.Expr
    field: sp.Expr
    controls: tuple[tuple[sp.Symbol, Domain], ...]

    def covariance(self, q: sp.Expr, order: int = 0) -> sp.Expr:
        return self.xi.diff(OVERLAP, order).xreplace({OVERLAP: q})

    @property
    def is_centred(self) -> bool:
        """Whether nothing pulls a spin, so that states can be orthogonal."""
        return bool(self.field == 0 and self.covariance(sp.S.Zero, 1) == 0)

    def statements(self, depth: int, like: Statement | None = None) -> list[Statement]:
        return _ladder(self).down_from(depth)

    def replicated(self, depth: int) -> Iterator[Replicated]:
        """The calculations behind `statements`."""
        made = (_calculations(self, shallower) for shallower in range(depth, -1, -1))
        return (calculation.replicated for calculations in made for calculation in calculations)

    def threshold(self) -> Statement | None:
        if self.temperature == 0:
            return None
        return _threshold(self)

    def jammed(self, depth: int) -> list[Statement]:
        return []

    def density(self, statement: Statement, depth: int) -> sp.Expr | None:
        if self.is_spherical:
            return None
        theory = _Calculation(self, steps(depth), names.q0 not in statement.domains)
        variance = theory.variances[0]
        shared = None if variance == 0 else gaussian_density(_H - self.field, variance)
        return theory.cascade.density(shared).xreplace({_H: FIELD_AT})


def _calculations(glass: Glass, depth: int) -> list["_Calculation"]:
    # Without a term in q², orthogonal states are always stable.
    pinned = [True] if glass.covariance(sp.S.Zero, 2) == 0 else [False, True]
    choices = pinned if depth and glass.is_centred else [False]
    return [_Calculation(glass, steps(depth), centred) for centred in choices]


@lru_cache(maxsize=32)
def _ladder(glass: Glass) -> Ladder:
    return Ladder(lambda depth: [made.statement for made in _calculations(glass, depth)])


@lru_cache(maxsize=32)
def _threshold(glass: Glass) -> Statement:
    return threshold(_ladder(glass).rung(0)[0], _ladder(glass).rung(1)[-1])


class _Calculation:
    """At T = 0 the blocks, and the width 1 - q of a state, are in units of T."""

    def __init__(self, glass: Glass, ansatz: Quenched, centred: bool) -> None:
        self.glass, self.ansatz, self.cold = glass, ansatz, glass.temperature == 0
        self.scale = sp.S.One if self.cold else glass.temperature
        self.levels: list[sp.Expr] = list(ansatz.overlaps)
        self.levels[0] = sp.S.Zero if centred else self.levels[0]
        self.levels[-1] = sp.S.One if self.cold else self.levels[-1]
        below = [sp.S.Zero, *self.levels]
        self.parameters: dict[sp.Symbol, Domain] = {
            q: (lower, sp.S.One)
            for q, lower in zip(self.levels, below, strict=False)
            if q.is_Symbol
        }
        if self.cold and glass.is_spherical:
            self.parameters[names.chi] = (sp.S.Zero, sp.oo)
        self.parameters |= ansatz.block_domains(self.cold)
        self.variances = [glass.covariance(q, 1) for q in self.levels]
        spreads = (b - a for a, b in zip([0, *self.variances], self.variances, strict=False))
        known = gaps({**dict(glass.controls), **self.parameters})
        self.positive = frozenset([*known, *spreads]) - {0}

    @cached_property
    def cascade(self) -> Cascade:
        z = sp.exp(switched(abs(_H))) if self.cold else 2 * sp.cosh(_H / self.scale)
        return self.ansatz.cascade(z, _H, self.variances, self.positive)

    def mean(self, f: sp.Expr) -> sp.Expr:
        """Over the part of a spin's field that all states share."""
        return gaussian_mean(f, _H, self.glass.field, self.variances[0], self.positive, "t")

    def _along_a_row(self, entries: list[sp.Expr], within_a_state: sp.Expr) -> sp.Expr:
        """The sum of a row of a hierarchical matrix at n = 0, over 2T²."""
        return sp.Add(within_a_state, *self.ansatz.within_blocks(entries)) / (2 * self.scale**2)

    def _binary(self) -> tuple[sp.Expr, list[sp.Expr]]:
        """The potential, and the response that the replicon of each level holds."""
        xi, top, cascade = self.glass.covariance, self.levels[-1], self.cascade
        legendre = [sp.expand(q * xi(q, 1) - xi(q)) for q in self.levels]
        within = sp.expand(xi(top) - xi(sp.S.One) + (1 - top) * xi(top, 1))
        potential = self.mean(cascade.logarithm(0)) - self._along_a_row(legendre, within)
        # At T = 0 a spin's response is a delta function, and it is squared.
        responses = [
            sp.oo
            if self.cold and q == top
            else self.scale**2 * self.mean(cascade.squared_curvature(k))
            for k, q in enumerate(self.levels)
        ]
        return potential, responses

    def _spherical(self) -> tuple[sp.Expr, list[sp.Expr]]:
        xi, top, ansatz = self.glass.covariance, self.levels[-1], self.ansatz
        width = names.chi if self.cold else 1 - top
        volume = derivative(ansatz.log_determinant(self.levels, width, sp.S.Zero), names.n)
        volume = volume.xreplace({names.n: sp.S.Zero}) + (0 if self.cold else sp.log(width))
        within = width * xi(top, 1) if self.cold else xi(sp.S.One) - xi(top)
        eigenvalues = ansatz.eigenvalues(self.levels, width)
        within += self.glass.field**2 * eigenvalues[0]
        potential = volume / 2 + self._along_a_row(list(map(xi, self.levels)), within)
        return potential, [(eigenvalue / self.scale) ** 2 for eigenvalue in eigenvalues]

    @cached_property
    def statement(self) -> Statement:
        glass, depth = self.glass, len(self.ansatz.blocks)
        potential, responses = self._spherical() if glass.is_spherical else self._binary()
        pairs = zip(self.ansatz.overlaps, self.levels, strict=True)
        observables: Mapping[str, sp.Expr] = {q.name: level for q, level in pairs if level != q}
        pull = derivative(potential, glass.field) if glass.field else sp.S.Zero
        observables = {**observables, "magnetization": self.scale * pull}
        if not self.cold:
            energy = self.scale**2 * derivative(potential, self.scale)
            observables |= {"energy": energy, "entropy": potential + energy / self.scale}
        stiffness = (glass.covariance(q, 2) for q in self.levels)
        replicons = [
            -sp.oo if response == sp.oo else 1 - bend * response
            for bend, response in zip(stiffness, responses, strict=True)
        ]
        conditions = dict(zip(replicon_names(depth), replicons, strict=True))
        if not (self.cold or glass.is_spherical):
            conditions["entropy"] = observables["entropy"]
        return Statement(
            free_entropy=None if self.cold else potential,
            energy=-potential if self.cold else None,
            order_parameters=self.parameters,
            controls=dict(glass.controls),
            observables=observables,
            extremum=dict.fromkeys(self.parameters, "min"),
            conditions=conditions,
            kinds={"entropy": "rsb"},
            faces=glass.is_centred and not self.cold and {names.q: sp.S.Zero},
            branch="ground state" if self.cold else "saddle point",
            approximation=self.ansatz.approximation,
        )

    @property
    def replicated(self) -> Replicated:
        """The energetic term is Σ ξ(q_ab)/2T² over all pairs of replicas, and the entropic one is
        that of n spins with these overlaps, with the conjugates ξ′(q)/T² or the best magnetization.
        """
        xi, n, top, ansatz = self.glass.covariance, names.n, self.levels[-1], self.ansatz
        entries, within = list(map(xi, self.levels)), xi(sp.S.One) - xi(top)
        width = names.chi if self.cold and self.glass.is_spherical else 1 - top
        within += width * xi(top, 1) if self.cold else 0
        energetic = n * self._along_a_row(entries, within + n * entries[0])
        if self.glass.is_spherical:
            pull = self.glass.field / self.scale
            magnetization = pull * ansatz.eigenvalues(self.levels, width)[0]
            volume = ansatz.log_determinant(self.levels, width, magnetization**2)
            entropic = (volume + n * (0 if self.cold else sp.log(width))) / 2
            entropic += n * pull * magnetization
        else:
            t = fresh("t", self.cascade.replicated, self.variances[0])
            field = self.glass.field + sp.sqrt(self.variances[0]) * t
            shared = Average(self.cascade.replicated.xreplace({_H: field}) - 1, t)
            trace = ansatz.trace(self.levels, self.variances, width)
            entropic = sp.log(1 + shared) - trace / (2 * self.scale**2)
        slope = QuenchedCalculation.slope_at_zero(entropic)
        return Replicated(self.statement, entropic, energetic, slope, load=sp.S.One)
