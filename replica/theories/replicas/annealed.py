"""The annealed approximation, and the high-temperature limit (Sompolinsky 1993, 2.16–2.21)."""

from collections.abc import Mapping
from functools import cached_property

import sympy as sp

from replica.errors import UnsupportedError
from replica.problem.channel import OfLabel
from replica.problem.parts import PULL
from replica.problem.problem import Problem
from replica.symbolic.statement import Domain, Statement
from replica.theories.replicas import names
from replica.theories.replicas.ansatz import Annealed
from replica.theories.replicas.calculation import Calculation
from replica.theories.replicas.names import alpha, hat
from replica.theories.replicas.weights import closed

_REAL = (-sp.oo, sp.oo)


class AnnealedCalculation(Calculation):
    """One replica, so that the overlap with the teacher is all there is to know."""

    def __init__(
        self, problem: Problem, controls: Mapping[sp.Symbol, Domain], ansatz: Annealed, hard: bool
    ) -> None:
        super().__init__(problem, controls, hard)
        self.ansatz = ansatz
        if self.norm == names.Q:
            self.order_parameters[names.Q] = (sp.S.Zero, sp.oo)
        self.order_parameters |= self.bounded_overlap(self.norm)
        if not self.weights.is_isotropic:
            self.conjugates = {hat(p): _REAL for p in self.order_parameters if p != self.bias}
            self.conjugates |= self.weights.multipliers(False)

    @cached_property
    def energetic(self) -> sp.Expr:
        """-G of 2.15 for one replica; at high temperature its first order in 1/T, which is 2.18."""
        if self.ansatz.high_temperature:
            if self.loss.has(sp.oo) or self.diverges:
                raise UnsupportedError("The mean loss is infinite at high temperature: use 'rs'.")
            return -self.over_new_examples(self.cost)
        return sp.log(self.over_new_examples(self.boltzmann))

    @cached_property
    def entropic(self) -> sp.Expr:
        """2.20: ln of the prior measure, per weight, of the students with this overlap."""
        if self.weights.is_isotropic:
            across = self.norm - self.overlap**2 / self.teacher_norm
            return sp.log(across) / 2 + self.prior.radial(self.norm, self.temperature)
        signal, stiffness = (
            hat(p) if p in self.order_parameters else sp.S.Zero for p in (names.R, names.Q)
        )
        site = closed(sp.log(self.weights.site(stiffness, self.positive, False, False)))
        if self.teacher is None:
            site = site.xreplace({PULL: sp.S.Zero})
        volume = self.weights.over_modes(
            closed(self.weights.over_pull(site, signal, sp.S.Zero, self.positive))
        )
        return self.norm * stiffness / 2 - self.overlap * signal + volume

    def _over_training_set(self, f: OfLabel) -> sp.Expr:
        if self.ansatz.high_temperature:
            return self.over_new_examples(f)
        weighted = self.over_new_examples(lambda label: f(label) * self.boltzmann(label))
        return weighted / self.over_new_examples(self.boltzmann)

    @cached_property
    def statement(self) -> Statement:
        hot = self.ansatz.high_temperature
        potential = self.entropic + alpha * self.energetic
        observables = self.errors(self.missed, self.paid, self._over_training_set)
        heat = 0 if self.hard else alpha * observables["loss_t"] / (1 if hot else self.temperature)
        observables["entropy"] = self.entropic if hot else potential + heat
        if self.hard:
            observables["information_gain"] = -self.energetic / sp.log(2)
        return Statement(
            free_entropy=potential,
            order_parameters=self.order_parameters,
            conjugates=self.conjugates,
            controls=self.controls,
            observables=observables,
            extremum=dict.fromkeys(self.order_parameters, "max"),
            conditions={"entropy": observables["entropy"]} if self.prior.is_counted else {},
            kinds={} if self.hard else {"entropy": "rsb"},
            boundary=self.perfect_learning(annealed=True, high_temperature=hot),
            faces=False,
            approximation=self.approximation(self.ansatz.approximation),
        )
