"""The replica trick (Sompolinsky 1993, 2.13–2.15): ln⟨Zⁿ⟩ for any n, and its slope at n = 0."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cache, cached_property
from itertools import pairwise

import sympy as sp

from replica.problem.channel import OfLabel
from replica.problem.parts import FIELD, OMEGA, PULL, SIGN, W
from replica.problem.priors import Penalty, over_pull
from replica.problem.problem import Problem
from replica.results.parisi import replicon_names
from replica.symbolic.average import Area, Average, gaussian_mean
from replica.symbolic.binding import Binding
from replica.symbolic.functions import phi
from replica.symbolic.minimum import Proximal
from replica.symbolic.passes.breakpoints import pieces
from replica.symbolic.passes.derivative import derivative
from replica.symbolic.passes.gradient import gradient
from replica.symbolic.signs import factored
from replica.symbolic.statement import Domain, Statement
from replica.theories.replicas import names
from replica.theories.replicas.ansatz import Cascade, Quenched
from replica.theories.replicas.calculation import Calculation
from replica.theories.replicas.names import alpha, hat, n
from replica.theories.replicas.weights import closed

_REAL, _POSITIVE = (-sp.oo, sp.oo), (sp.S.Zero, sp.oo)


class QuenchedCalculation(Calculation):
    """At T = 0 outside a version space, the width Q - q of a state is T·chi and n and m are
    multiples of T too. The formulas keep their form, with Z = exp(-the least energy).

    `matched` says that students are drawn from the teacher's posterior. The teacher is then one
    more replica, so R = q (Nishimori's symmetry).
    """

    def __init__(
        self,
        problem: Problem,
        controls: Mapping[sp.Symbol, Domain],
        ansatz: Quenched,
        hard: bool,
        matched: bool = False,
    ) -> None:
        super().__init__(problem, controls, hard)
        self.ansatz, self.matched = ansatz, matched
        self.cold = self.temperature == 0 and not hard
        self.levels: list[sp.Expr] = list(ansatz.overlaps)
        fixed = self.teacher_norm if matched else self.weights.fixed_norm
        if self.cold:
            self.norm = self.levels[-1] = fixed or self.levels[-1]
        else:
            self.norm = fixed or names.Q
        if matched:
            self.overlap = self.levels[0]
        self.width = names.chi if self.cold else self.norm - self.levels[-1]
        self._declare(fixed)
        self._partition = cache(self._new_partition)
        self._proximal = cache(self._new_proximal)

    def _declare(self, fixed: sp.Expr | None) -> None:
        lowest, declared = sp.S.Zero, self.order_parameters
        for level in self.levels:
            if level in self.ansatz.overlaps:
                declared[level], lowest = (lowest, fixed or sp.oo), level
        declared |= (
            {names.chi: _POSITIVE} if self.cold else {} if fixed else {names.Q: (lowest, sp.oo)}
        )
        declared |= self.ansatz.block_domains(self.cold)
        declared |= self.bounded_overlap(self.levels[0])
        if not self.weights.is_isotropic:
            ascending = pairwise([sp.S.Zero, *self._hats])
            self.conjugates = {conjugate: (below, sp.oo) for below, conjugate in ascending}
            self.conjugates |= {hat(names.R): _REAL} if names.R in declared else {}
            is_stiff = self.cold or (self.ansatz.blocks and self.prior.is_sphere)
            stiffnesses = (self._eased, sp.oo) if is_stiff else _REAL
            self.conjugates |= {} if fixed else {hat(names.Q): stiffnesses}
            self.conjugates |= self.weights.multipliers(self.matched)

    # ln⟨Zⁿ⟩ per weight is the extremum of entropic + alpha·energetic.

    @cached_property
    def energetic(self) -> sp.Expr:
        """-G of 2.15: ln of the mean Boltzmann weight that one example gives to n replicas."""

        def excess(label: sp.Expr) -> sp.Expr:
            return self._of_example(label).replicated - 1

        return sp.log(1 + self.over_examples(excess, self.levels[0], closed=False))

    @cached_property
    def entropic(self) -> sp.Expr:
        """ln of the prior measure, per weight, of n replicas that have these overlaps."""
        if self.weights.is_isotropic:
            shared = self.overlap**2 / self.teacher_norm
            volume = self.ansatz.log_determinant(self.levels, self.width, shared)
            volume += 0 if self.cold else n * sp.log(self.width)
            return volume / 2 + n * self.prior.radial(self.norm, self.temperature)
        if self.problem.inputs and not self.problem.inputs.is_diagonal:
            # Such inputs know only the teacher's mean square in each mode: enough for first order.
            return self._constraints + n * (self.volume - self.slope_at_zero(self._constraints))
        return self._constraints + self.weights.over_modes(self._in_one_mode)

    @property
    def _constraints(self) -> sp.Expr:
        own = n * (self.norm * self._stiffness / 2 - self.overlap * self._signal)
        return own - self.ansatz.trace(self.levels, self._hats, self.width) / 2

    @property
    def _in_one_mode(self) -> sp.Expr:
        return sp.log(1 + self._over_pull(self._of_weight.replicated - 1))

    @cached_property
    def volume(self) -> sp.Expr:
        """The slope of `entropic`. It is taken in each mode, where its averages may close."""
        if self.problem.inputs is None:
            return self.slope_at_zero(self.entropic)
        in_a_mode = self.slope_at_zero(self._in_one_mode)
        return self.slope_at_zero(self._constraints) + self.weights.over_modes(in_a_mode)

    @staticmethod
    def slope_at_zero(expr: sp.Expr) -> sp.Expr:
        """2.13."""
        return closed(derivative(expr, n).xreplace({n: sp.S.Zero}))

    @cached_property
    def statement(self) -> Statement:
        per_example = self.slope_at_zero(self.energetic)
        volume = self.volume
        if self.matched and self.weights.is_isotropic:
            volume = sp.Add(*(factored(term, self.positive) for term in sp.Add.make_args(volume)))
        potential = volume + alpha * per_example
        observables = {names.R.name: self.overlap} if self.matched else {}
        if self.cold and self.norm not in self.order_parameters:
            observables[self.ansatz.overlaps[-1].name] = self.norm
        observables |= self.errors(self._thermal_error, self._thermal_loss, self._over_training_set)
        observables |= self._bayes_error()
        conditions = self.replicons
        if self.diverges:
            # Only a constant is infinite, so the equations are not.
            observables |= {"energy": sp.oo} if self.cold else {"free_entropy": -sp.oo}
        elif not self.cold:
            heat = 0 if self.hard else alpha * observables["loss_t"] / self.temperature
            observables["entropy"] = potential + heat
            conditions = conditions | (
                {"entropy": observables["entropy"]} if self.prior.is_counted else {}
            )
        if self.hard or (self.matched and self.source.is_taught and self.source.classifies):
            observables["information_gain"] = -(
                per_example + (0 if self.hard else observables["loss_t"])
            ) / sp.log(2)
        lowered = {*self.ansatz.overlaps, *self.ansatz.blocks, names.chi} - {self.norm}
        perfect = {} if self.cold else self.perfect_learning(annealed=False)
        return Statement(
            free_entropy=None if self.cold else potential,
            energy=-potential if self.cold else None,
            order_parameters=self.order_parameters,
            conjugates=self.conjugates,
            controls=self.controls,
            observables=observables,
            extremum={
                p: "min" if p in lowered and not self.matched else "max"
                for p in self.order_parameters
            },
            conditions=conditions,
            kinds={self.levels[-1].name: "capacity"} if self.hard else {"entropy": "rsb"},
            boundary={
                name: self._with_bayes_error(state, observables) for name, state in perfect.items()
            },
            faces=len(self.levels) == 1
            and not (self.cold or self.weights.multipliers(self.matched))
            and {names.q: sp.S.Zero, names.R: sp.S.Zero},
            guesses=self._near_perfect()
            if any(s.provisional for s in perfect.values())
            else self._near_the_prior(),
            branch="ground state"
            if self.cold
            else "version space"
            if self.hard
            else "saddle point",
            approximation=self.approximation(self.ansatz.approximation),
            identities=self._nishimori(),
        )

    # One example, given the field OMEGA that a state's students share

    def _new_proximal(self, label: sp.Expr) -> Proximal:
        return Proximal(self.cost(label), FIELD, OMEGA, self.width, self.positive)

    def _in_state(self, f: sp.Expr) -> sp.Expr:
        return gaussian_mean(f, FIELD, OMEGA, self.width, self.positive)

    def _new_partition(self, label: sp.Expr) -> sp.Expr:
        if self.cold:
            return sp.exp(-self._proximal(label).minimum())
        return self._in_state(self.boltzmann(label))

    def _thermal(self, f: sp.Expr, label: sp.Expr) -> sp.Expr:
        return sp.powsimp(
            self._in_state(f * self.boltzmann(label)) / self._partition(label), combine="exp"
        )

    def _thermal_loss(self, label: sp.Expr) -> sp.Expr:
        if self.cold:
            return self._proximal(label).cost()
        # Differentiating keeps a Gaussian's exponent in one piece, so that it cancels.
        if self.temperature.is_Symbol and self.temperature not in self.loss.free_symbols:
            log_z = closed(sp.log(self._partition(label)))
            if log_z.is_polynomial(OMEGA):
                return self.temperature**2 * log_z.diff(self.temperature)
        return self._thermal(self.paid(label), label)

    def _thermal_error(self, label: sp.Expr) -> sp.Expr:
        if self.cold:
            assert self.problem.answer == SIGN, "A posterior is never a ground state."
            return self._proximal(label).beyond_zero(-int(label))
        return self._thermal(self.missed(label), label)

    def _of_example(self, label: sp.Expr) -> Cascade:
        return self.ansatz.cascade(self._partition(label), OMEGA, self.levels, self.positive)

    def _over_training_set(self, f: OfLabel) -> sp.Expr:
        return self.over_examples(lambda y: self._of_example(y).typical(f(y)), self.levels[0])

    def density(self, at: sp.Symbol) -> sp.Expr:
        """That of the field OMEGA times the label, over the training set."""
        mark = sp.Function("mark")

        def of_label(average: Average) -> sp.Expr:
            (call,), t = average.atoms(mark), average.variable
            label, form = call.args
            place = (OMEGA - form.xreplace({t: sp.S.Zero})) / (slope := form.diff(t))
            shared = (average.body.xreplace({call: sp.S.One}) * phi(t)).xreplace({t: place}) / slope
            return self._of_example(label).density(shared).xreplace({OMEGA: label * at})

        marked = self.over_examples(lambda y: mark(y, OMEGA), self.levels[0], closed=False)
        return marked.replace(lambda part: isinstance(part, Average) and part.has(mark), of_label)

    # One weight, given the field PULL on it

    @cached_property
    def _hats(self) -> list[sp.Expr]:
        return [hat(level) for level in self.ansatz.overlaps]

    @property
    def _signal(self) -> sp.Expr:
        return (
            self._hats[0] if self.matched else sp.S.Zero if self.teacher is None else hat(names.R)
        )

    @property
    def _stiffness(self) -> sp.Expr:
        if self.weights.fixed_norm is not None:
            return sp.S.Zero
        return self._hats[0] if self.matched else hat(names.Q)

    @property
    def _eased(self) -> sp.Expr:
        return sp.Add(*self.ansatz.within_blocks(self._hats))

    @cached_property
    def _site(self) -> sp.Expr:
        stiffness, positive = self._stiffness, self.positive
        return self.weights.site(stiffness, positive, self.cold, self.matched, self._eased)

    @property
    def _of_weight(self) -> Cascade:
        variances = [conjugate * self.weights.variance for conjugate in self._hats]
        return self.ansatz.cascade(self._site, PULL, variances, self.positive)

    def _over_pull(self, f: sp.Expr) -> sp.Expr:
        return self.weights.over_pull(f, self._signal, self._hats[0], self.positive)

    def _nishimori(self) -> list[tuple[sp.Symbol, sp.Expr]]:
        """Students overlap with each other as with the teacher, so q obeys the equation of R."""
        if (
            not self.matched
            or not self.conjugates
            or self._site.has(Binding)
            or self.problem.inputs
        ):
            return []
        signal, (noise,) = sp.Dummy(), self._hats
        entropy = over_pull(closed(sp.log(self._site)), self.teacher, signal, noise, self.positive)
        overlap = gradient(entropy, [signal], self.positive)[signal].xreplace({signal: noise})
        return [(noise, self.overlap - overlap)]

    # What else a point reports

    @cached_property
    def replicons(self) -> dict[str, sp.Expr]:
        """The condition of de Almeida and Thouless, for the blocks of each size."""
        found = map(self._replicon, range(len(self.levels)))
        return dict(zip(replicon_names(len(self.ansatz.blocks)), found, strict=True))

    def _replicon(self, level: int) -> sp.Expr:
        if self.cold and level == len(self.ansatz.blocks) and self._proximal(sp.S.One).jumps:
            # The curvature has a delta function where the minimizer jumps, and it is squared.
            return -sp.oo
        examples = self.over_examples(
            lambda y: self._of_example(y).squared_curvature(level), self.levels[0]
        )
        if self.weights.is_isotropic:
            return (
                1 - alpha * examples * self.ansatz.eigenvalues(self.levels, self.width)[level] ** 2
            )
        response = self._over_pull(self._of_weight.squared_curvature(level))
        return 1 - alpha * examples * self.weights.over_modes(self.weights.variance**2 * response)

    def _bayes_error(self) -> dict[str, sp.Expr]:
        """The posterior's mean field is OMEGA, which is all that a monotonic rule needs."""
        if not self.matched or (answer := self.source.likeliest) is None:
            return {}
        if (rule := pieces(answer, FIELD, self.positive)) is None or len(rule) > 2:
            return {}
        return {"eps_bayes": self.source.error(self.field(self.levels[0]), answer)}

    def _near_perfect(self) -> list[dict[sp.Symbol, sp.Expr]]:
        near = [self.teacher_norm * (1 - sp.Rational(1, 10**k)) for k in (3, 6)]
        return [{names.q: value, names.R: value, names.Q: self.teacher_norm} for value in near]

    def _near_the_prior(self) -> list[dict[sp.Symbol, sp.Expr]]:
        """Without a teacher, only the penalty gives the norm a scale: that of alpha = 0."""
        if self.cold or self.source.is_taught or self.prior.is_isotropic or self.ansatz.blocks:
            return []
        if not isinstance(self.prior, Penalty):
            return []
        density = self.prior.boltzmann(self.temperature, self.positive)
        second, mass = (Area(f * density, W, -sp.oo, sp.oo) for f in (W**2, sp.S.One))
        start = dict.fromkeys(self.order_parameters, sp.S.Zero)
        return [start | {names.Q: second / mass, names.q: second / mass / 4}]

    def _with_bayes_error(self, state: Statement, observables: Mapping[str, sp.Expr]) -> Statement:
        known = {"eps_bayes": sp.S.Zero} if "eps_bayes" in observables else {}
        return replace(state, observables={**state.observables, **known})
