"""What the quenched and the annealed calculation share."""

from collections.abc import Callable, Mapping
from functools import cached_property

import sympy as sp

from replica.problem import losses
from replica.problem.channels import Channel, OfLabel, depends_on_residual, mean_output
from replica.problem.priors import Weights, second_moment, teacher_weights
from replica.problem.problem import FIELD, Classifier, Clusters, Problem, Regressor, Y, Z
from replica.symbolic.average import Average, expectation, gaussian_mean
from replica.symbolic.statement import Domain, Statement, gaps
from replica.symbolic.switch import switched
from replica.theories.replicas import names
from replica.theories.replicas.names import OMEGA, alpha


class Calculation:
    """A problem's theory under one ansatz. With `hard`, T = 0 means the version space."""

    def __init__(self, problem: Problem, controls: Mapping[sp.Symbol, Domain], hard: bool) -> None:
        self.problem, self.controls, self.hard = problem, dict(controls), hard
        self.loss, self.source = switched(problem.loss), problem.source
        self.temperature = problem.temperature
        self.weights = Weights(problem.prior, problem.temperature)
        self.teacher = teacher_weights(problem.source)
        self.teacher_norm = second_moment(self.teacher)
        self.overlap: sp.Expr = sp.S.Zero if self.teacher is None else names.R
        self.norm: sp.Expr = self.weights.fixed_norm or names.Q
        self.order_parameters: dict[sp.Symbol, Domain] = {}
        self.conjugates: dict[sp.Symbol, Domain] = {}

    @cached_property
    def positive(self) -> frozenset[sp.Expr]:
        domains = {**self.controls, **self.order_parameters, **self.conjugates}
        return frozenset([*gaps(domains), self.teacher_norm, self.norm])

    def bounded_overlap(self, variance: sp.Expr) -> dict[sp.Symbol, Domain]:
        """The domain of R, if it is an order parameter."""
        bound = sp.sqrt(self.teacher_norm * variance)
        return {names.R: (-bound, bound)} if self.overlap == names.R else {}

    def boltzmann(self, label: sp.Expr) -> sp.Expr:
        """The weight of one example, as an expression in FIELD."""
        if self.hard:
            return losses.version_space(self.loss, label, self.positive)
        return sp.exp(-self.cost(label) / self.temperature)

    def cost(self, label: sp.Expr) -> sp.Expr:
        return self.loss.xreplace({Y: label})

    def missed(self, label: sp.Expr) -> sp.Expr:
        return losses.missed(self.problem.answer, label)

    @cached_property
    def _symmetries(self) -> dict[str, bool]:
        if isinstance(self.source, Regressor):
            return {"residual": depends_on_residual(self.loss)}
        odd = losses.is_odd(self.problem.answer, self.positive)
        return {"even": odd and losses.is_even(self.loss, self.positive)}

    def over_examples(self, f: OfLabel, variance: sp.Expr, closed: bool = True) -> sp.Expr:
        """The mean of something with the symmetries of the loss, given a field of this variance."""
        channel = Channel(self.source, self.overlap, variance, self.teacher_norm, self.positive)
        return channel.mean(f, closed=closed, **self._symmetries)

    def over_new_examples(self, f: OfLabel) -> sp.Expr:
        """The same for an expression in the student's whole FIELD."""
        return self.over_examples(lambda label: f(label).xreplace({FIELD: OMEGA}), self.norm)

    def generalization_error(self, norm: sp.Expr, answer: sp.Expr) -> sp.Expr | None:
        """For a field of this variance, which a classifier turns into this answer."""
        source = self.source
        if isinstance(source, Regressor):
            slope = self.overlap / self.teacher_norm
            square = (slope * Z - mean_output(source)) ** 2 + norm - slope * self.overlap
            return sp.expand(
                gaussian_mean(square, Z, sp.S.Zero, self.teacher_norm, self.positive) / 2
            )
        if isinstance(source, Classifier):
            source = losses.noiseless(source)
        elif not isinstance(source, Clusters):
            return None
        channel = Channel(source, self.overlap, norm, self.teacher_norm, self.positive)
        return channel.mean(
            lambda label: losses.missed(answer, label).xreplace({FIELD: OMEGA}),
            even=losses.is_odd(answer, self.positive),
        )

    def errors(
        self, eps_t: OfLabel, loss_t: OfLabel, mean: Callable[[OfLabel], sp.Expr]
    ) -> dict[str, sp.Expr]:
        """The errors that make sense for this source. `mean` averages over the training set."""
        eps_g = self.generalization_error(self.norm, self.problem.answer)
        found = {} if eps_g is None else {"eps_g": eps_g}
        training = sp.S.Zero if self.hard else mean(loss_t)
        if not isinstance(self.source, Regressor):
            counts = all(
                losses.is_zero_in_pieces(self.cost(y) - self.missed(y), FIELD, self.positive)
                for y in losses.LABELS
            )
            found["eps_t"] = training if counts else mean(eps_t)
        return {**found, "loss_g": self.over_new_examples(self.cost), "loss_t": training}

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
        source = self.source
        if not isinstance(source, Classifier | Regressor) or self.teacher is None:
            return None
        if not self.teacher.is_discrete or not self.weights.atoms:
            return None
        atoms = Weights(self.teacher, sp.S.One).atoms
        logs = [self.weights.log_weight(side * atom.value) for atom in atoms]
        cold = self.temperature == 0 and not high_temperature
        if None in logs:
            return None

        def mean(f: OfLabel, teacher: Classifier | None = None) -> sp.Expr:
            return self._as_teacher(lambda y: f(y).xreplace({FIELD: side * FIELD}), teacher)

        entropy = sp.Add(
            *(c.weight * log for c, log in zip(self.teacher.components, logs, strict=True))
        )
        loss = trained = mean(self.cost)
        if cold and loss != 0:
            return None
        energetic = -loss if high_temperature or cold else -loss / self.temperature
        if annealed and not (cold or high_temperature):
            weight = mean(self.boltzmann)
            energetic = sp.log(weight)
            trained = mean(lambda y: self.cost(y) * self.boltzmann(y)) / weight
        if isinstance(source, Regressor):
            errors = {"eps_g": self._of_teacher_field((side * Z - mean_output(source)) ** 2 / 2)}
        else:
            errors = {
                "eps_g": mean(self.missed, losses.noiseless(source)),
                "eps_t": mean(self.missed),
            }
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

    def _of_teacher_field(self, f: sp.Expr) -> sp.Expr:
        return gaussian_mean(f, Z, sp.S.Zero, self.teacher_norm, self.positive, "t")

    def _as_teacher(self, f: OfLabel, source: Classifier | None = None) -> sp.Expr:
        """The mean of an expression in FIELD, for a student whose field is the teacher's."""
        teacher = source or self.source
        if isinstance(teacher, Regressor):
            given = expectation(f(Y).xreplace({FIELD: Z}), Y, teacher.output, self.positive)
        else:
            assert isinstance(teacher, Classifier)
            terms = (
                losses.likelihood(teacher, y) * f(y).xreplace({FIELD: Z}) for y in losses.LABELS
            )
            given = sp.Add(*terms)
        return sp.expand(self._of_teacher_field(given), deep=False)


def closed(expr: sp.Expr) -> sp.Expr:
    """`expr` with logarithms of Gaussians taken, and averages of polynomials done."""

    def logarithm(call: sp.log) -> sp.Expr:
        factors = sp.Mul.make_args(call.args[0])
        exponents = [factor.args[0] for factor in factors if isinstance(factor, sp.exp)]
        rest = [factor for factor in factors if not isinstance(factor, sp.exp)]
        return sp.Add(*exponents) + sp.log(sp.Mul(*rest)) if exponents else call

    expr = expr.replace(lambda part: isinstance(part, sp.log), logarithm)
    return expr.replace(
        lambda part: isinstance(part, Average) and part.body.is_polynomial(part.variable) is True,
        lambda average: average.doit(deep=False),
    )
