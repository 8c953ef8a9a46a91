"""What the quenched and the annealed calculation share."""

from collections.abc import Callable, Mapping
from functools import cached_property

import sympy as sp

from replica.problem import losses
from replica.problem.channel import Channel, OfLabel
from replica.problem.inputs import Field
from replica.problem.parts import FIELD, OMEGA, SIGN, Y, Z
from replica.problem.problem import Problem
from replica.symbolic.average import gaussian_mean
from replica.symbolic.statement import Domain, Statement, gaps
from replica.symbolic.switch import switched
from replica.theories.replicas import names
from replica.theories.replicas.names import alpha
from replica.theories.replicas.weights import weights_of


class Calculation:
    """A problem's theory under one ansatz. With `hard`, T = 0 means the version space."""

    matched = False

    def __init__(self, problem: Problem, controls: Mapping[sp.Symbol, Domain], hard: bool) -> None:
        self.problem, self.controls, self.hard = problem, dict(controls), hard
        self.loss, self.source = switched(problem.loss), problem.source
        self.temperature = problem.temperature
        self.prior, self.teacher = problem.prior, problem.source.teacher
        self.teacher_norm = sp.S.One if self.teacher is None else self.teacher.mean_square
        self.weights = weights_of(problem)
        self.teacher_norm = self.weights.teacher_norm(self.teacher_norm)
        self.bias: sp.Expr = names.bias if problem.bias else sp.S.Zero
        self.overlap: sp.Expr = sp.S.Zero if self.teacher is None else names.R
        self.norm: sp.Expr = self.weights.fixed_norm or names.Q
        self.order_parameters: dict[sp.Symbol, Domain] = {}
        self.conjugates: dict[sp.Symbol, Domain] = {}

    @cached_property
    def positive(self) -> frozenset[sp.Expr]:
        domains = {**self.controls, **self.order_parameters, **self.conjugates}
        return frozenset([*gaps(domains), self.teacher_norm, self.norm])

    def approximation(self, ansatz: str) -> str:
        inputs = self.problem.inputs
        return (
            f"{ansatz}, with {inputs.approximation}" if inputs and inputs.approximation else ansatz
        )

    def bounded_overlap(self, variance: sp.Expr) -> dict[sp.Symbol, Domain]:
        """The domains of R and of the bias, where those are order parameters."""
        bound = sp.sqrt(self.teacher_norm * variance)
        shift = {self.bias: (-sp.oo, sp.oo)} if self.bias else {}
        return ({names.R: (-bound, bound)} if self.overlap == names.R else {}) | shift

    def boltzmann(self, label: sp.Expr) -> sp.Expr:
        """The weight of one example, as an expression in FIELD."""
        if self.hard:
            return losses.version_space(self.loss, label, self.positive)
        return losses.boltzmann(self.cost(label), FIELD, self.temperature, self.positive)

    def cost(self, label: sp.Expr) -> sp.Expr:
        return self.loss.xreplace({Y: label})

    def paid(self, label: sp.Expr) -> sp.Expr:
        """The cost of an example that was learned, which lies behind no wall."""
        return losses.within_walls(self.cost(label), FIELD, self.positive)

    def missed(self, label: sp.Expr) -> sp.Expr:
        return losses.missed(self.problem.answer, label)

    @cached_property
    def _is_symmetric(self) -> bool:
        if self.bias and self.source.classifies:
            return False
        return self.source.is_symmetric(self.loss, self.problem.answer, self.positive)

    def field(self, variance: sp.Expr, closed: bool = True) -> Field:
        return Field(self.overlap, variance, self.teacher_norm, self.positive, closed, self.bias)

    def over_examples(self, f: OfLabel, variance: sp.Expr, closed: bool = True) -> sp.Expr:
        """The mean of something with the symmetries of the loss, given a field of this variance."""

        def shifted(label: sp.Expr) -> sp.Expr:
            return f(label).xreplace({OMEGA: OMEGA + self.bias})

        field = self.field(variance, closed)
        return self.source.mean(shifted if self.bias else f, field, self._is_symmetric)

    def over_new_examples(self, f: OfLabel) -> sp.Expr:
        """The same for an expression in the student's whole FIELD."""
        return self.over_examples(lambda label: f(label).xreplace({FIELD: OMEGA}), self.norm)

    def errors(
        self, eps_t: OfLabel, loss_t: OfLabel, mean: Callable[[OfLabel], sp.Expr]
    ) -> dict[str, sp.Expr]:
        """The errors that make sense for this source. `mean` averages over the training set."""
        found = {}
        if self.teacher is not None:
            found["eps_g"] = self.source.error(self.field(self.norm), self.problem.answer)
        training = sp.S.Zero if self.hard else mean(loss_t)
        if self.source.classifies:
            counts = all(
                losses.is_zero_in_pieces(self.cost(y) - self.missed(y), FIELD, self.positive)
                for y in losses.LABELS
            )
            found["eps_t"] = training if counts else mean(eps_t)
        is_infinite = self.loss.has(sp.oo) or self.diverges
        new = sp.oo if is_infinite else self.over_new_examples(self.cost)
        return {**found, "loss_g": new, "loss_t": sp.oo if self.diverges else training}

    @cached_property
    def diverges(self) -> bool:
        """Whether the noise has so heavy a tail that every student's mean loss is infinite."""
        return self.source.outgrows(self.loss, self.positive)

    def perfect_learning(
        self, annealed: bool, high_temperature: bool = False
    ) -> dict[str, Statement]:
        """The student who is the teacher, and its opposite: one state each, where the prior has
        room for it.

        It is a state of its own only if leaving it costs more than the entropy gained, which
        takes a loss that jumps, or T = 0. Otherwise it bounds the free entropy from below.
        """
        states = {
            "perfect learning": self._aligned(1, annealed, high_temperature),
            "opposite of the teacher": self._aligned(-1, annealed, high_temperature),
        }
        return {name: state for name, state in states.items() if state is not None}

    def _aligned(self, side: int, annealed: bool, high_temperature: bool) -> Statement | None:
        source, norm = self.source, self.teacher_norm
        if self.teacher is None or not (source.is_taught and self.teacher.marginal.is_discrete):
            return None
        if not self.weights.is_plain:
            return None
        logs = [self.prior.log_weight(side * atom.value) for atom in self.teacher.atoms]
        cold = self.temperature == 0 and not high_temperature
        if None in logs:
            return None

        def mean(f: OfLabel, channel: Channel = source) -> sp.Expr:
            given = channel.given_field(lambda y: f(y).xreplace({FIELD: side * Z}), self.positive)
            return sp.expand(
                gaussian_mean(given, Z, sp.S.Zero, norm, self.positive, "t"), deep=False
            )

        entropy = sp.Add(*(a.weight * log for a, log in zip(self.teacher.atoms, logs, strict=True)))
        loss = trained = mean(self.cost)
        if cold and loss != 0:
            return None
        energetic = -loss if high_temperature or cold else -loss / self.temperature
        if annealed and not (cold or high_temperature):
            weight = mean(self.boltzmann)
            energetic = sp.log(weight)
            trained = mean(lambda y: self.cost(y) * self.boltzmann(y)) / weight
        if not source.classifies:
            errors = {"eps_g": source.error(Field(side * norm, norm, norm, self.positive), SIGN)}
        else:
            errors = {"eps_g": mean(self.missed, source.noiseless), "eps_t": mean(self.missed)}
            if annealed and trained != loss:
                errors["eps_t"] = mean(lambda y: self.missed(y) * self.boltzmann(y)) / weight
        observables = {
            **({} if annealed else {names.q.name: self.teacher_norm}),
            names.R.name: side * self.teacher_norm,
            **errors,
            "loss_g": loss,
            "loss_t": trained,
            "entropy": entropy,
            **({"information_gain": sp.S.Zero} if cold else {}),
        }
        return Statement(
            free_entropy=entropy + alpha * energetic,
            controls=self.controls,
            observables=observables,
            provisional=not (cold or losses.has_jump(self.loss, sp.S.One, self.positive)),
        )
