"""The theories of a single layer with broken replica symmetry, to any depth."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache, cached_property, partial

import sympy as sp

from replica.phases.breaking.hierarchy import FIELD_AT
from replica.problem import losses
from replica.problem.parts import FIELD, OMEGA
from replica.problem.problem import Problem
from replica.symbolic.minimum import Projection, Proximal
from replica.symbolic.statement import Domain, Statement
from replica.theories.replicas import names
from replica.theories.replicas.ansatz import ONE_STEP, SYMMETRIC, steps
from replica.theories.replicas.calculation import Calculation
from replica.theories.replicas.hierarchy import COLLAPSED, Ladder, threshold
from replica.theories.replicas.quenched import QuenchedCalculation
from replica.theories.replicas.steps import Replicated

_UNFROZEN = "The solution is not frozen here, so this is the symmetric one."


class Broken:
    """A problem's `Hierarchy`, given its symmetric calculations and their own statements."""

    def __init__(
        self, made: Sequence[Calculation], symmetric: Sequence[Statement], bayes: bool
    ) -> None:
        self._made, self._symmetric = made, symmetric
        self._problem, self._controls = made[0].problem, made[0].controls
        self._is_frozen = made[0].prior.is_counted and not bayes
        self._is_simple = self._is_frozen or made[0].matched or symmetric[0].unique
        self._calculation = cache(self._new_calculation)
        self._ladders = [Ladder(partial(self._stated, k)) for k in range(len(made))]
        self._jam = Ladder(self._at_capacity)

    def _new_calculation(self, regime: int, depth: int) -> QuenchedCalculation:
        hard = self._made[regime].hard
        return QuenchedCalculation(self._problem, self._controls, steps(depth), hard)

    def _stated(self, regime: int, depth: int) -> list[Statement]:
        if not depth:
            return [self._symmetric[regime]]
        calculation = self._calculation(regime, depth)
        # Between two capacities, the ground state with a step less does not exist.
        guesses = _soft(calculation) if regime and self._made[0].hard else ()
        return [replace(calculation.statement, guesses=guesses, boundary={})]

    @cached_property
    def _simple(self) -> list[Statement]:
        note = _UNFROZEN if self._is_frozen else COLLAPSED
        first = [frozen(self._problem, self._controls).statement] if self._is_frozen else []
        return [*first, *(s.relabelled(notes=(note,)) for s in self._symmetric)]

    def statements(self, depth: int, like: Statement | None = None) -> list[Statement]:
        if self._is_simple:
            return self._simple
        ladders = self._ladders if like is None else [self._ladders[self._regime(like)]]
        return [statement for ladder in ladders for statement in ladder.down_from(depth)]

    def _regime(self, statement: Statement) -> int:
        return len(self._made) - 1 if statement.free_entropy is None else 0

    def threshold(self) -> Statement | None:
        return None if self._symmetric[0].free_entropy is None else self._threshold

    @cached_property
    def _threshold(self) -> Statement:
        return threshold(self._symmetric[0], self._ladders[0].rung(1)[0])

    def jammed(self, depth: int) -> list[Statement]:
        made = self._made[0]
        spaces = (_version_space(made, label) for label in losses.LABELS)
        closes = made.hard and made.weights.is_isotropic and None not in spaces
        return self._jam.down_from(depth) if closes else []

    def _at_capacity(self, depth: int) -> list[Statement]:
        return [_Jammed(self._problem, self._controls, steps(depth), hard=False).at_capacity]

    def density(self, statement: Statement, depth: int) -> sp.Expr | None:
        calculation = self._calculation(self._regime(statement), depth)
        classifies = self._problem.source.classifies
        return calculation.density(FIELD_AT) if classifies else None


def _soft(calculation: QuenchedCalculation) -> list[dict[sp.Symbol, sp.Expr]]:
    """Ground states that are about to melt into a version space."""
    ansatz, guesses = calculation.ansatz, []
    for width, ratio in ((10**3, 3), (10**4, 2), (30, 5)):
        overlaps = {q: 1 - sp.Rational(1, 2 * ratio**k) for k, q in enumerate(ansatz.overlaps[:-1])}
        blocks = {m: sp.Rational(width * ratio**k, ratio) for k, m in enumerate(ansatz.blocks)}
        guesses.append({**overlaps, **blocks, names.chi: sp.S(width)})
    return guesses


def _version_space(calculation: Calculation, label: sp.Expr) -> tuple[sp.Expr, sp.Expr] | None:
    """The fields that cost nothing, if they are one interval."""
    parts = losses.loss_pieces(calculation.loss, label, calculation.positive)
    free = [(lower, upper) for lower, upper, cost in parts if cost == 0]
    return free[0] if len(free) == 1 else None


class _Jammed(QuenchedCalculation):
    """As the version space closes, it is the ground state of an infinitely steep loss."""

    def _new_proximal(self, label: sp.Expr) -> Proximal:
        ends = _version_space(self, label)
        assert ends is not None
        return Projection(*ends, FIELD, OMEGA, self.width, self.positive)

    @property
    def at_capacity(self) -> Statement:
        """Only ratios to the width of a state are left, so that is the unit of the blocks."""
        unit = {names.chi: sp.S.One}
        volume, per_example = (self.slope_at_zero(e) for e in (self.entropic, self.energetic))
        capacity = (volume / -per_example).xreplace(unit)
        replicons = {
            name: replicon.xreplace({**unit, names.alpha: capacity})
            for name, replicon in self.replicons.items()
        }
        parameters = {p: ends for p, ends in self.order_parameters.items() if p not in unit}
        return Statement(
            energy=-capacity,
            order_parameters=parameters,
            controls=self.controls,
            observables={self.ansatz.overlaps[-1].name: self.norm, "energy": sp.S.Zero},
            extremum={p: "max" if p in (names.R, names.bias) else "min" for p in parameters},
            conditions={"room": capacity - names.alpha, **replicons},
            faces=False,
            approximation=self.ansatz.approximation,
        )


def frozen(problem: Problem, controls: Mapping[sp.Symbol, Domain]) -> Replicated:
    """States of one student each, q_1 = 1 (Krauth and Mézard 1989).

    Their free entropy is the symmetric one at the temperature T/m, divided by m. It is stationary
    in m where that temperature leaves no entropy. At T = 0, m stands for m/T.
    """
    m, q0, cold, heat = names.m, names.q0, problem.temperature == 0, sp.Dummy("T")
    domains = {**controls, heat: (sp.S.Zero, sp.oo)}
    warm = QuenchedCalculation(replace(problem, temperature=heat), domains, SYMMETRIC, hard=False)
    rule = {heat: (1 if cold else problem.temperature) / m, names.q: q0}
    symmetric = warm.statement.substituted(rule, controls=controls)
    potential = symmetric.require("free_entropy") / m
    rest = Calculation(problem, controls, hard=cold).perfect_learning(annealed=False)
    if cold:
        perfect = warm.perfect_learning(annealed=False).items()
        rest = {
            k: replace(
                s,
                free_entropy=None,
                energy=names.alpha * s.observables["loss_t"],
                controls=controls,
            )
            for k, s in perfect
        }
    parameters = {q0 if p == names.q else p: ends for p, ends in symmetric.order_parameters.items()}
    statement = replace(
        symmetric,
        free_entropy=None if cold else potential,
        energy=-potential if cold else None,
        order_parameters={**parameters, m: (0, sp.oo if cold else 1)},
        observables={"q_1": warm.norm, **symmetric.observables, "entropy": sp.S.Zero},
        extremum={**{p: symmetric.extremum.get(p, "min") for p in parameters}, m: "min"},
        conditions={"replicon": symmetric.conditions["replicon"]},
        kinds={m.name: "capacity" if cold else "rsb"},
        boundary=rest,
        yields=True,
        branch="frozen",
        approximation=ONE_STEP.approximation,
    )
    # The n replicas make n/m blocks, each of which acts as one replica.
    blocks = Replicated.of(warm).xreplace({**rule, names.n: names.n / m})
    return blocks._replace(statement=statement, volume=blocks.volume / m)
