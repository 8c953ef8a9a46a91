"""The examples' term of the action: ln of the mean weight that one example gives to n replicas.

This is -G of Sompolinsky 1993, 2.15. The replicas' fields are Gaussian, with the overlaps for their
covariance, so the term is that of a site whose variables are fields. In a ground state a field
takes its best value, which is a proximal map.
"""

from functools import cache, cached_property, partial

import sympy as sp

from replica.errors import InputError, UnsupportedError
from replica.problem import losses
from replica.problem.channel import OfLabel
from replica.problem.energy import DataSet
from replica.problem.inputs import Field
from replica.problem.parts import FIELD, OMEGA, SIGN, Y
from replica.problem.terms import Mean
from replica.symbolic.average import Average
from replica.symbolic.envelope import Envelope
from replica.symbolic.functions import phi
from replica.symbolic.minimum import Proximal
from replica.symbolic.passes.breakpoints import pieces
from replica.symbolic.switch import switched
from replica.theories.replicas import names
from replica.theories.replicas.ansatz import Cascade, closed
from replica.theories.replicas.parameters import Parameters
from replica.theories.replicas.terms.base import (
    A,
    ActionTerm,
    indexed,
    over_replicas,
    tail_curvatures,
    vector_mean,
)
from replica.theories.replicas.terms.notation import example_mean


class ExampleTerm(ActionTerm):
    """The term of one example that one component sees. `load` of them stand in the action."""

    omegas: tuple[sp.Symbol, ...] = (OMEGA,)
    """The parts of the fields that all the students of one state share."""
    has_response = True
    """False where the second variation is not derived, since replica symmetry is exact."""

    def __init__(self, at: Parameters, data: DataSet, share: sp.Expr = sp.S.One) -> None:
        super().__init__(at)
        self.data, self.source, self.load = data, data.source, data.load * share
        self.stated = at.expressed(data.loss)
        self.loss, self.temperature = switched(self.stated), at.energy.temperature
        self.bias: sp.Expr = names.bias if at.energy.bias else sp.S.Zero
        self._place_fields()
        self.positive |= self._confinement()
        self.partition, self.proximal = cache(self._partition), cache(self._proximal)

    def _place_fields(self) -> None:
        """Sets the covariances of the fields, which for a perceptron are its overlaps."""
        at, data = self.at, self.data
        teacher, spins = data.teacher, [at.energy.spins[c] for c in data.of]
        self.teacher_norm = sp.S.One if teacher is None else at.teacher_norm(teacher)
        self.overlaps = sp.Matrix([at.expressed(Mean(w * (teacher or 0))) for w in spins])
        self.levels = [self._own(level) for level in at.levels]
        self.norm, self.width = self._own(at.norm), self._own(at.width)
        self.positive = at.positive | data.variables.positive | {self.teacher_norm}

    def _own(self, matrix: sp.Matrix) -> sp.Matrix:
        return matrix.extract(list(self.data.of), list(self.data.of))

    def _confinement(self) -> set[sp.Expr]:
        """What must be positive for a loss that falls as a parabola not to drag its field away."""
        at = self.at
        if at.regime.hard or at.regime.convex or at.is_hot:
            return set()
        costs = map(self.cost, self.source.labels)
        bends = {b for cost in costs for b in tail_curvatures(cost, FIELD, self.positive)} - {0}
        self.admissible += [
            at.scale + bend * self._own(at.softest)[0] for bend in sp.ordered(bends)
        ]
        return {1 / self.width[0] + bend for bend in bends} if at.cold else set()

    # The action

    @property
    def before_ansatz(self) -> sp.Expr:
        is_one = self.at.energy.components == 1
        stems = ("h" if is_one else f"h_{c + 1}" for c in self.data.of)
        own = {h: indexed(stem, A) for h, stem in zip(self.data.fields, stems, strict=True)}
        loss = self.stated.xreplace(own | {Y: sp.Symbol("y")})
        if self.at.regime.hard and isinstance(loss, sp.Heaviside):
            return sp.log(example_mean(sp.Product(sp.Heaviside(-loss.args[0]), (A, 1, names.n))))
        return sp.log(example_mean(sp.exp(-over_replicas(loss, A) / self.at.warm_scale)))

    @cached_property
    def replicated(self) -> sp.Expr:
        if self.at.is_hot:
            # The first order in 1/T, which is 2.18.
            if self.loss.has(sp.oo) or self.diverges:
                raise UnsupportedError("The mean loss is infinite at high temperature: use 'rs'.")
            return -self.over_new_examples(self.cost)
        if self.at.is_annealed:
            return sp.log(self.over_new_examples(self.boltzmann))

        def excess(label: sp.Expr) -> sp.Expr:
            return self.cascade(label).replicated - 1

        return sp.log(1 + self.over_examples(excess, self.levels[0], closed=False))

    def response(self, level: int) -> sp.Matrix:
        bend = self.over_examples(
            lambda y: self.cascade(y).squared_curvature(level), self.levels[0]
        )
        return self.congruence(sp.eye(1), self.data.of, lambda one: one * bend)

    # One example

    def cost(self, label: sp.Expr) -> sp.Expr:
        return self.loss.xreplace({Y: label})

    def boltzmann(self, label: sp.Expr) -> sp.Expr:
        """The weight of one example, as an expression in its fields."""
        if self.at.regime.hard:
            return losses.version_space(self.loss, label, self.positive)
        return losses.boltzmann(self.cost(label), FIELD, self.temperature, self.positive)

    def paid(self, label: sp.Expr) -> sp.Expr:
        """The cost of an example that was learned, which lies behind no wall."""
        return losses.within_walls(self.cost(label), FIELD, self.positive)

    def missed(self, label: sp.Expr) -> sp.Expr:
        return losses.missed(self.data.answer, label)

    @cached_property
    def diverges(self) -> bool:
        """Whether the noise has so heavy a tail that every student's mean loss is infinite."""
        return self.source.outgrows(self.loss, self.positive)

    # One example, given the fields that a state's students share

    def _proximal(self, label: sp.Expr) -> Proximal:
        cost, softness = self.stated.xreplace({Y: label}), self.width[0]
        if self.at.regime.convex or losses.is_convex(cost, FIELD, self.positive):
            return Proximal(self.cost(label), FIELD, OMEGA, softness, self.positive)
        if label == Y and self._is_symmetric:
            # Its jumps lie at fixed residuals, wherever the label is.
            least = Envelope(
                self.stated.xreplace({Y: sp.S.Zero}), FIELD, OMEGA, softness, self.positive
            )
            least = least.moved_by(Y)
        else:
            least = Envelope(
                self.stated.xreplace({Y: label}), FIELD, OMEGA, softness, self.positive
            )
        self.smooth_where.append(least.smooth_where)
        return least

    def _in_state(self, f: sp.Expr) -> sp.Expr:
        return vector_mean(f, self.data.fields, sp.Matrix(self.omegas), self.width, self.positive)

    def _partition(self, label: sp.Expr) -> sp.Expr:
        if self.at.cold:
            return sp.exp(-self.proximal(label).minimum())
        return self._in_state(self.boltzmann(label))

    def cascade(self, label: sp.Expr) -> Cascade:
        variances = tuple(level[0] for level in self.levels)
        blocks = self.at.ansatz.blocks
        return Cascade(self.partition(label), self.omegas[0], variances, blocks, self.positive)

    def _thermal(self, f: sp.Expr, label: sp.Expr) -> sp.Expr:
        weighted = self._in_state(f * self.boltzmann(label))
        return sp.powsimp(weighted / self.partition(label), combine="exp")

    def _thermal_loss(self, label: sp.Expr) -> sp.Expr:
        if self.at.cold:
            return self.proximal(label).cost()
        # Differentiating keeps a Gaussian's exponent in one piece, so that it cancels.
        if self.temperature.is_Symbol and self.temperature not in self.loss.free_symbols:
            log_z = closed(sp.log(self.partition(label)))
            if log_z.is_polynomial(*self.omegas):
                return self.temperature**2 * log_z.diff(self.temperature)
        return self._thermal(self.paid(label), label)

    def _thermal_error(self, label: sp.Expr) -> sp.Expr:
        if not self.at.cold:
            return self._thermal(self.missed(label), label)
        if self.data.answer == SIGN:
            return self.proximal(label).beyond_zero(-int(label))
        return self.proximal(label).at_minimizer(self.missed(label))

    # Means over the examples

    @cached_property
    def _is_symmetric(self) -> bool:
        if self.bias and self.source.classifies:
            return False
        return self.source.is_symmetric(self.loss, self.data.answer or SIGN, self.positive)

    def field(self, variance: sp.Matrix, closed: bool = True, k: int = 0) -> Field:
        """The field of the k-th component that sees the example, if it has this variance."""
        overlap, norm = self.overlaps[k], self.teacher_norm
        return Field(overlap, variance[k, k], norm, self.positive, closed, self.bias)

    def over_examples(self, f: OfLabel, variance: sp.Matrix, closed: bool = True) -> sp.Expr:
        """The mean of something with the symmetries of the loss, given a field of this variance."""

        def shifted(label: sp.Expr) -> sp.Expr:
            return f(label).xreplace({OMEGA: OMEGA + self.bias})

        field = self.field(variance, closed)
        given = self.source.mean(shifted if self.bias else f, field, self._is_symmetric)
        return self.data.variables.mean(given, self.positive)

    def over_new_examples(self, f: OfLabel) -> sp.Expr:
        """The same for an expression in the student's whole fields."""
        whole = dict(zip(self.data.fields, self.omegas, strict=True))
        return self.over_examples(lambda label: f(label).xreplace(whole), self.norm)

    def over_training_set(self, f: OfLabel) -> sp.Expr:
        """The mean of a thermal average, which is an expression in the shared fields."""
        return self.over_examples(lambda y: self.cascade(y).typical(f(y)), self.levels[0])

    def _trained(self, f: OfLabel, thermal: OfLabel) -> sp.Expr:
        """The mean of f over the training set, given its thermal average in a quenched state."""
        if not self.at.is_annealed:
            return self.over_training_set(thermal)
        if self.at.is_hot:
            return self.over_new_examples(f)
        weighted = self.over_new_examples(lambda label: f(label) * self.boltzmann(label))
        return weighted / self.over_new_examples(self.boltzmann)

    @cached_property
    def training_loss(self) -> sp.Expr:
        return sp.S.Zero if self.at.regime.hard else self._trained(self.paid, self._thermal_loss)

    @property
    def generalization_errors(self) -> list[sp.Expr]:
        """eps_g of each component that sees the examples, if they have a teacher."""
        if self.data.teacher is None:
            return []
        fields = (self.field(self.norm, k=k) for k in range(len(self.data.of)))
        errors = (self.source.error(field, self.data.answer or SIGN) for field in fields)
        return [self.data.variables.mean(error, self.positive) for error in errors]

    @property
    def bayes_error(self) -> sp.Expr | None:
        """The posterior's mean field is OMEGA, which is all that a monotonic rule needs."""
        answer = self.source.likeliest
        rule = None if answer is None else pieces(answer, FIELD, self.positive)
        if rule is None or len(rule) > 2:
            return None
        return self.source.error(self.field(self.levels[0]), answer)

    @property
    def errors(self) -> dict[str, sp.Expr]:
        """The training error and the mean losses, as far as they make sense for this source."""
        found = {}
        if self.source.classifies and self.data.answer is not None and len(self.data.of) == 1:
            gaps = (self.cost(y) - self.missed(y) for y in losses.LABELS)
            counts = all(losses.is_zero_in_pieces(gap, FIELD, self.positive) for gap in gaps)
            found["eps_t"] = (
                self.training_loss if counts else self._trained(self.missed, self._thermal_error)
            )
        is_infinite = self.loss.has(sp.oo) or self.diverges
        new = sp.oo if is_infinite else self.over_new_examples(self.cost)
        return {**found, "loss_g": new, "loss_t": sp.oo if self.diverges else self.training_loss}

    @property
    def observed(self) -> dict[str, sp.Expr]:
        """The means on a new example of a user's functions, which need have no symmetry."""
        found = {}
        for name, formula in self.at.energy.of_examples:
            if len(self.data.of) > 1:
                raise UnsupportedError(f"The observable {name} cannot tell two students apart.")
            if names.is_of_a_value(name) and name != names.m.name:
                raise InputError(f"The theory itself uses the name {name}: choose another.")
            if (mean := self._new_mean(formula)) is not None:
                found[name] = mean
        return found

    def _new_mean(self, formula: sp.Expr) -> sp.Expr | None:
        """The mean of a formula in Y and FIELD over new examples, or None if it has none."""
        own = partial(given_label, formula.xreplace({FIELD: OMEGA + self.bias}))
        mean = self.source.mean(own, self.field(self.norm), False)
        return self.data.variables.mean(mean, self.positive)

    def density(self, at: sp.Symbol) -> sp.Expr:
        """That of the field OMEGA times the label, over the training set."""
        mark = sp.Function("mark")

        def of_label(average: Average) -> sp.Expr:
            (call,), t = average.atoms(mark), average.variable
            label, form = call.args
            place = (OMEGA - form.xreplace({t: sp.S.Zero})) / (slope := form.diff(t))
            shared = (average.body.xreplace({call: sp.S.One}) * phi(t)).xreplace({t: place}) / slope
            return self.cascade(label).density(shared).xreplace({OMEGA: label * at})

        marked = self.over_examples(lambda y: mark(y, OMEGA), self.levels[0], closed=False)
        return marked.replace(lambda part: isinstance(part, Average) and part.has(mark), of_label)


def given_label(f: sp.Expr, label: sp.Expr) -> sp.Expr:
    """A user's function of the label and a field, for one label."""
    return switched(f).xreplace({Y: label})
