"""The entrywise terms of the action: Gaussian couplings, and functions of means.

Couplings of covariance N·ξ give n replicas the weight exp(N Σ_ab ξ(Q_ab)/2T²) (Mézard, Parisi and
Virasoro 1987).
"""

from functools import cached_property
from itertools import product

import sympy as sp

from replica.problem.energy import Coupling
from replica.problem.parts import OVERLAP
from replica.theories.replicas.parameters import Parameters
from replica.theories.replicas.terms.base import A, ActionTerm, B, indexed, over_replicas


class CouplingTerm(ActionTerm):
    """Σ ξ(Q_ab)/2T², over all pairs of replicas and of the components that are coupled."""

    def __init__(self, at: Parameters, coupling: Coupling) -> None:
        super().__init__(at)
        self._xi, self._of = at.expressed(coupling.xi), coupling.of

    def _covariance(self, q: sp.Expr, order: int = 0) -> sp.Expr:
        return self._xi.diff(OVERLAP, order).xreplace({OVERLAP: q})

    @property
    def before_ansatz(self) -> sp.Expr:
        entries = (self.at.entry_name(pair) for pair in product(self._of, repeat=2))
        total = sp.Add(*(self._covariance(indexed(name, A, B)) for name in entries))
        return over_replicas(total, A, B) / (2 * self.at.warm_scale**2)

    @cached_property
    def _total(self) -> sp.Expr:
        at, sums = self.at, []
        for pair in product(self._of, repeat=2):
            entries = [self._covariance(level[pair]) for level in at.levels]
            # In a ground state the width is of the order of T, so that its first order is all.
            within = (
                at.width[pair] * self._covariance(at.norm[pair], 1)
                if at.cold
                else self._covariance(at.norm[pair]) - entries[-1]
            )
            sums.append(at.ansatz.total(entries, within))
        return sp.Add(*sums)

    @cached_property
    def replicated(self) -> sp.Expr:
        return self._total / (2 * self.at.scale**2)

    @property
    def mean_energy(self) -> sp.Expr:
        """By Gaussian integration by parts."""
        return -self.at.ansatz.per_replica(self._total) / self.at.scale

    def response(self, level: int) -> sp.Matrix:
        overlaps, scale = self.at.levels[level], self.at.scale
        bends = (
            self._covariance(overlaps[pair], 2) / scale**2 if {*pair} <= {*self._of} else 0
            for pair in self.at.coupled
        )
        return sp.diag(*bends)


class MeansTerm(ActionTerm):
    """Minus the part of the energy that is a function of means, over T, for each replica."""

    def __init__(self, at: Parameters) -> None:
        super().__init__(at)
        self.mean_energy = at.expressed(at.energy.function)

    @property
    def before_ansatz(self) -> sp.Expr:
        own = {s.value: indexed(s.symbol.name, A) for s in self.at.sources if s.value.is_Symbol}
        energy = self.mean_energy.xreplace(own)
        return sp.S.Zero if energy == 0 else -over_replicas(energy, A) / self.at.warm_scale

    @cached_property
    def replicated(self) -> sp.Expr:
        return -self.at.ansatz.replicas * self.mean_energy / self.at.scale

    def response(self, level: int) -> sp.Matrix:
        return sp.zeros(len(self.at.coupled))
