"""The statement that an action leads to: its potential, and all that a point reports."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import ClassVar

import sympy as sp

from replica.errors import UnsupportedError
from replica.problem import losses
from replica.problem.energy import TEACHER, Energy
from replica.problem.parts import PULL, W
from replica.problem.priors import Penalty
from replica.problem.terms import Mean
from replica.results.criteria import Kind
from replica.symbolic.average import Area
from replica.symbolic.binding import Binding
from replica.symbolic.passes.gradient import gradient
from replica.symbolic.statement import Domain, Statement
from replica.theories.replicas import names
from replica.theories.replicas.action import Action, NewExamples, example_term
from replica.theories.replicas.ansatz import Annealed, Quenched, closed
from replica.theories.replicas.parameters import Pair, Parameters, Regime, Symmetry
from replica.theories.replicas.pure_states import pure_states
from replica.theories.replicas.terms.factorized import Factorized, over_field

_DECADES_FROM_PURE = (3, 6)
"""Starts beside a pure state lie these powers of ten from it."""
_GAPS_IN_STEP = (sp.Rational(1, 10), sp.Rational(1, 100))


class Calculation:
    """A system's theory under one ansatz, in one regime."""

    parameters: ClassVar[type[Parameters]] = Parameters

    def __init__(
        self,
        energy: Energy,
        controls: Mapping[sp.Symbol, Domain],
        ansatz: Quenched | Annealed,
        regime: Regime,
        examples: NewExamples = example_term,
    ) -> None:
        self.energy, self.ansatz, self.regime = energy, ansatz, regime
        self.at = self.parameters(energy, controls, ansatz, regime)
        self.action = Action(self.at, examples)
        self.is_matched = regime.symmetry is Symmetry.NISHIMORI

    @cached_property
    def statement(self) -> Statement:
        at, potential, observables = self.at, self.action.potential, self._observables()
        is_judged = not at.is_annealed and all(term.has_response for term in self.action.examples)
        conditions = dict(self.action.replicons) if is_judged else {}
        reported = {"energy": -potential} if at.cold else {"free_entropy": potential}
        reported |= {p.name: p for p in (*at.order_parameters, *at.conjugates)} | conditions
        own = ((name, self.action.mean(formula)) for name, formula in self.energy.observables)
        observables |= names.with_own(own, reported | observables, at.controls)
        if self.energy.prior.is_counted and "entropy" in observables:
            conditions["entropy"] = observables["entropy"]
        states = self.pure_states
        if "eps_bayes" in observables:
            known = {"eps_bayes": sp.S.Zero}
            states = {
                n: replace(s, observables={**s.observables, **known}) for n, s in states.items()
            }
        inputs, approximation = self.energy.inputs, self.ansatz.approximation
        if inputs and inputs.approximation:
            approximation += f", with {inputs.approximation}"
        return Statement(
            free_entropy=None if at.cold else potential,
            energy=-potential if at.cold else None,
            order_parameters=at.order_parameters,
            conjugates=at.conjugates,
            controls=at.controls,
            observables=observables,
            extremum=self.extremum,
            conditions=conditions,
            admissible=self.action.admissible,
            kinds=self._kinds(),
            boundary=states,
            faces=self._faces(),
            guesses=self._guesses(states),
            projections=self.projections,
            branch=self._branch(),
            approximation=approximation,
            is_posterior=self.is_matched,
            identities=self._nishimori() or self._overlap_equation(),
        )

    @cached_property
    def pure_states(self) -> dict[str, Statement]:
        return pure_states(self.action)

    def _branch(self) -> str:
        if self.regime.symmetry is Symmetry.EXCHANGE:
            return "components alike"
        if self.at.is_annealed or not (self.at.cold or self.regime.hard):
            return "saddle point"
        return "ground state" if self.at.cold else "version space"

    def _kinds(self) -> dict[str, str]:
        if not self.regime.hard:
            ends = () if self.energy.layer else self.at.order_parameters
            return {"entropy": Kind.RSB, **dict.fromkeys(map(str, ends), "divergence")}
        return {} if self.at.is_annealed else {str(self.at.levels[-1][0]): Kind.CAPACITY}

    @property
    def extremum(self) -> dict[sp.Symbol, str]:
        """As n → 0 the pairs of replicas are fewer than none, so their overlaps are minimized."""
        at = self.at
        between = sp.Tuple(*at.levels, at.width if at.cold else 0, *at.ansatz.blocks).free_symbols
        lowered = set() if self.is_matched else between - at.norm.free_symbols
        return {p: "min" if p in lowered else "max" for p in at.order_parameters}

    def _faces(self) -> bool | dict[sp.Symbol, sp.Expr]:
        """States can be orthogonal to each other, and then are to every fixed direction."""
        at = self.at
        if at.is_annealed or at.cold or at.ansatz.blocks or names.spare in at.conjugates:
            return False
        along = [s.symbol for s in at.sources if at.direction(s.function)]
        vanishing = [p for p in (*at.levels[0], *along) if p in at.order_parameters]
        return bool(at.coupled) and dict.fromkeys(vanishing, sp.S.Zero)

    @property
    def projections(self) -> list[sp.Expr]:
        """What each overlap with a fixed direction contributes to the overlap of two replicas."""
        at = self.at
        found = ((s.value, at.direction(s.function)) for s in at.sources if at.ansatz.overlaps)
        return [value**2 / at.teacher_norm(along[1]) for value, along in found if along]

    # What a point reports

    def _observables(self) -> dict[str, sp.Expr]:
        at, action = self.at, self.action
        found = {**at.determined, **self._errors(), **self._bayes_error()}
        if not (at.coupled or at.is_annealed) and isinstance(action.sites, Factorized):
            found |= (
                {names.q.name: action.sites.overlap((0, 0))} if self.energy.components == 1 else {}
            )
        if any(term.diverges for term in action.examples) and not at.is_annealed:
            # Only a constant is infinite, so the equations are not.
            return found | ({"energy": sp.oo} if at.cold else {"free_entropy": -sp.oo})
        if at.cold:
            return found
        if self.energy.reports_energy:
            penalty = losses.within_walls(self.energy.prior.penalty or sp.S.Zero, W, at.positive)
            on_site = sp.Add(*(penalty.xreplace({W: w}) for w in self.energy.spins))
            found["energy"] = action.mean_energy + action.mean(Mean(on_site))
        found["entropy"] = action.potential + action.mean_energy / at.scale
        if at.is_hot and self.energy.is_only_losses:
            found["entropy"] = action.sites.slope
        layer = self.energy.layer
        teaches = self.is_matched and layer and layer.source.is_taught and layer.source.classifies
        if len(action.examples) == 1 and (self.regime.hard or teaches):
            (term,) = action.examples
            found["information_gain"] = -(term.slope + term.training_loss) / sp.log(2)
        return found

    def _errors(self) -> dict[str, sp.Expr]:
        """Those of each data set, over all its kinds of example."""
        if self.energy.of_examples and not self.energy.data:
            raise UnsupportedError("This system has no examples, for a function of (y, h) to see.")
        general: list[sp.Expr] = []
        others = []
        for kinds in self.action.data:
            shares, terms = zip(*kinds, strict=True)

            def mixed(values: Sequence[sp.Expr], shares: Sequence[sp.Expr] = shares) -> sp.Expr:
                return sp.oo if sp.oo in values else sp.Add(*map(sp.Mul, shares, values))

            general += map(mixed, zip(*(t.generalization_errors for t in terms), strict=True))
            errors = [term.errors | term.observed for term in terms]
            others.append({name: mixed([own[name] for own in errors]) for name in errors[0]})
        return names.numbered([{"eps_g": error} for error in general]) | names.numbered(others)

    def _bayes_error(self) -> dict[str, sp.Expr]:
        error = self.action.examples[0].bayes_error if self.is_matched else None
        return {} if error is None else {"eps_bayes": error}

    def _nishimori(self) -> list[tuple[sp.Symbol, sp.Expr]]:
        """Students overlap with each other as with the teacher, so q obeys the equation of R."""
        at, sites = self.at, self.action.sites
        if not (self.is_matched and isinstance(sites, Factorized)) or self.energy.inputs:
            return []
        if sites.partition.has(Binding):
            return []
        signal, noise = sp.Dummy(), at.hats[0][0]
        shift = sp.Matrix([signal * (self.energy.data[0].teacher or TEACHER)])
        log_z, variables = closed(sp.log(sites.partition)), self.energy.variables
        entropy = over_field(log_z, [PULL], shift, at.hats[0], variables, at.positive)
        overlap = gradient(entropy, [signal], at.positive)[signal].xreplace({signal: noise})
        return [(noise, names.q - overlap)]

    def _overlap_equation(self) -> list[tuple[sp.Symbol, sp.Expr]]:
        """q is the mean square of a spin's thermal mean. Where the norm has a conjugate, the
        action gives that only together with the norm's equation."""
        at, sites = self.at, self.action.sites
        if not (
            self._faces() and type(sites) is Factorized and any(s.sign != 1 for s in at.sources)
        ):
            return []
        keys: dict[sp.Expr, Pair] = {}
        for pair in at.pairs:
            level, conjugate = at.levels[0][pair], at.hats[0][pair]
            keys.setdefault(conjugate if conjugate in at.conjugates else level, pair)
        return [(key, at.levels[0][pair] - sites.overlap(pair)) for key, pair in keys.items()]

    # Where a search should look besides

    def _guesses(self, states: Mapping[str, Statement]) -> list[dict[sp.Symbol, sp.Expr]]:
        if self.at.is_annealed or self.ansatz.blocks:
            return []
        bounds = [state for state in states.values() if state.provisional]
        near = [
            guess
            for state in bounds[: 1 if self.energy.layer else None]
            for guess in self._near(state)
        ]
        return near or self._near_the_prior() or self._at_the_constraints() or self._in_step()

    def _in_step(self) -> list[dict[sp.Symbol, sp.Expr]]:
        """Two components that learn together are nearly parallel, to each other and to a teacher,
        which is a corner of the domain that a search seldom reaches."""
        at, starts = self.at, []
        for gap in _GAPS_IN_STEP if (0, 1) in at.coupled else ():
            cosine, width = 1 - gap**2, gap * sp.Matrix([[2, 1], [1, 2]]) / 2
            level = (1 - gap) * sp.Matrix([[1, cosine], [cosine, 1]])
            entries = zip([*at.levels[0], *at.norm], [*level, *(level + width)], strict=True)
            start = {p: value for p, value in reversed(list(entries)) if p in at.order_parameters}
            along = ((s.symbol, at.direction(s.function)) for s in at.sources)
            start |= {p: cosine * sp.sqrt(level[0] * at.teacher_norm(d[1])) for p, d in along if d}
            starts.append({p: v for p, v in start.items() if p in at.order_parameters})
        return starts

    def _near(self, state: Statement) -> list[dict[sp.Symbol, sp.Expr]]:
        """The solution that a pure state bounds lies exponentially close to it."""
        at, norm = self.at, state.observables[names.q.name]
        own = {
            p: state.observables[p.name] for p in at.order_parameters if p.name in state.observables
        }
        gaps = (sp.Rational(1, 10**k) for k in _DECADES_FROM_PURE)
        return [
            {p: value * (1 - gap) for p, value in own.items()} | {names.Q: norm, names.chi: gap}
            for gap in gaps
        ]

    def _at_the_constraints(self) -> list[dict[sp.Symbol, sp.Expr]]:
        """A mean that is held gives the spins, and its multiplier, their scale."""
        at = self.at
        held = {
            s.hat: s.value
            for s in at.sources
            if s.sign == 1 and s.value.free_symbols <= at.controls.keys()
        }
        least = at.order_parameters.get(names.q, (0,))[0]
        return [held | {names.q: 2 * least, names.Q: 3 * least}] if least != 0 else []

    def _near_the_prior(self) -> list[dict[sp.Symbol, sp.Expr]]:
        """Without a teacher, only the penalty gives the norm a scale: that of alpha = 0."""
        at, prior, layer = self.at, self.energy.prior, self.energy.layer
        if layer is None or at.cold or layer.source.is_taught or at.ansatz.blocks:
            return []
        if prior.is_isotropic or not isinstance(prior, Penalty) or prior.penalty is None:
            return []
        density = prior.boltzmann(self.energy.temperature, at.positive)
        second, mass = (Area(f * density, W, -sp.oo, sp.oo) for f in (W**2, sp.S.One))
        start = dict.fromkeys(at.order_parameters, sp.S.Zero)
        return [start | {names.Q: second / mass, names.q: second / mass / 4}]
