"""Which theories a system has: at T = 0, a version space and then a ground state."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import sympy as sp

from replica.errors import NoSolutionError, UnsupportedError
from replica.phases.solutions import NothingFoundError
from replica.problem import losses
from replica.problem.convexity import Costs, convexity, is_log_concave
from replica.problem.energy import DataSet, Energy
from replica.problem.parts import FIELD, Z
from replica.problem.priors import Flat
from replica.problem.symmetries import is_exchangeable
from replica.symbolic.premise import Premise
from replica.symbolic.statement import Domain, Statement, gaps
from replica.symbolic.switch import Switch
from replica.theories.replicas.ansatz import SYMMETRIC, Annealed, Quenched
from replica.theories.replicas.broken import Broken
from replica.theories.replicas.calculation import Calculation
from replica.theories.replicas.parameters import Regime, Symmetry
from replica.theories.replicas.ridgeless import interpolation, regimes, vanishing_strength
from replica.theories.replicas.steps import Replicated

Controls = tuple[tuple[sp.Symbol, Domain], ...]


class Posed(NamedTuple):
    """A system with all that its theories depend on, so that they can be cached by it."""

    energy: Energy
    controls: Controls
    convex: bool
    bayes: bool
    """Whether students are drawn from the teacher's own posterior."""
    strength: sp.Symbol | None
    """The control of a convex penalty, if it is zero, which means the limit from above."""
    premises: tuple[Premise[Costs], ...] = ()

    @classmethod
    def of(
        cls,
        energy: Energy,
        controls: Mapping[sp.Symbol, Domain],
        values: Mapping[sp.Symbol, sp.Expr],
        bayes: bool = False,
    ) -> "Posed":
        """`values` decide convexity and whether a penalty vanishes, and no more."""
        strength = vanishing_strength(energy, values)
        at_unit = {**values, **({} if strength is None else {strength: sp.S.One})}
        convex, premises = convexity(energy, frozenset(gaps(controls)), at_unit)
        return cls(
            energy, tuple(controls.items()), convex, bayes, strength if convex else None, premises
        )


def theories(posed: Posed, ansatz: Quenched | Annealed) -> tuple[Statement, ...]:
    """The statements that may be in force without broken symmetry, in order."""
    found, premises = _with_limit(posed._replace(premises=()), ansatz), posed.premises
    return tuple(
        s.relabelled(premises=premises) if premises and s.free_entropy is None else s for s in found
    )


def hierarchy(posed: Posed) -> Broken:
    """The theories with broken symmetry."""
    return _hierarchy(posed._replace(premises=()))


def replicated(posed: Posed, ansatz: Quenched | Annealed) -> Iterator[Replicated]:
    """The calculations behind `theories` and `hierarchy`, each made only once it is asked for."""
    if ansatz.blocks:
        yield from hierarchy(posed).replicated(len(ansatz.blocks))
    yield from map(Replicated.of, _calculations(posed, SYMMETRIC if ansatz.blocks else ansatz))
    if posed.strength is not None:
        yield from interpolation(posed.energy, posed.strength, dict(posed.controls))


@lru_cache(maxsize=64)
def _hierarchy(posed: Posed) -> Broken:
    return Broken(_calculations(posed, SYMMETRIC), _with_limit(posed, SYMMETRIC), posed.bayes)


@lru_cache(maxsize=128)
def _with_limit(posed: Posed, ansatz: Quenched | Annealed) -> tuple[Statement, ...]:
    if posed.strength is None or ansatz != SYMMETRIC:
        return _statements(posed, ansatz)
    (general,) = _with_limit(posed._replace(strength=None), ansatz)
    return regimes(posed.energy, posed.strength, dict(posed.controls), general)


def _statements(posed: Posed, ansatz: Quenched | Annealed) -> tuple[Statement, ...]:
    made = _calculations(posed, ansatz)
    has_real_labels = any(not data.source.classifies for data in posed.energy.data)
    if posed.energy.temperature == 0 and ansatz == SYMMETRIC and has_real_labels:
        # Real outputs single out one of the countably many students, at any alpha > 0.
        states = {n: s for n, s in made[0].pure_states.items() if s.free_entropy is not None}
        if states:
            return (Statement(controls=dict(posed.controls), boundary=states, unique=True),)
    first, *others = (_finished(calculation, posed.bayes) for calculation in made)
    if made[0].regime.symmetry is Symmetry.EXCHANGE and others:
        # Where the components part, their replicon is negative.
        return first.relabelled(provisional=True), *others, first
    return first, *others


@lru_cache(maxsize=64)
def _calculations(posed: Posed, ansatz: Quenched | Annealed) -> list[Calculation]:
    energy, domains = posed.energy, dict(posed.controls)

    def made(hard: bool, symmetry: Symmetry = Symmetry.NONE) -> Calculation:
        own = energy
        if energy.temperature == 0 and not hard:
            own = replace(energy, prior=energy.prior.at_zero_temperature)
        return Calculation(own, domains, ansatz, Regime(hard, posed.convex, symmetry))

    hard = energy.temperature == 0 and _has_version_space(energy, frozenset(gaps(domains)))
    if isinstance(ansatz, Annealed):
        if ansatz.high_temperature and energy.prior.penalty is not None:
            raise UnsupportedError(
                "A penalty has no weight at high temperature: use a bounded prior."
            )
        if energy.temperature == 0 and not hard:
            raise UnsupportedError("The annealed theory needs T > 0 where no version space exists.")
        return [made(hard)]
    if posed.bayes and energy.temperature == 0 and not hard:
        raise NothingFoundError("This posterior is a limit of vanishing noise: give some noise.")
    first = made(hard)
    if posed.bayes or _is_matched(first):
        return [made(hard, Symmetry.NISHIMORI)]
    is_single = is_log_concave(energy, posed.convex)
    if (first.at.needs_roots or (is_single and first.at.coupled)) and is_exchangeable(energy):
        with suppress(StopIteration):  # The means must be exchanged among themselves.
            alike = made(hard, Symmetry.EXCHANGE)
            return [alike] if is_single else [alike, first]
    if hard and not first.pure_states:
        # Where the ground state has no theory, the version space still has.
        with suppress(UnsupportedError):
            # Where errors are only counted, weights without a bound have no scale.
            if (ground := made(False)).statement and (posed.convex or ground.energy.is_bounded):
                return [first, ground]
    return [first]


def _has_version_space(energy: Energy, positive: frozenset[sp.Expr]) -> bool:
    """Whether states of no energy can exist, and a measure is left to weigh them by."""

    def free_fields(data: DataSet) -> Iterator[list[tuple[sp.Expr, sp.Expr]]]:
        for _, kind in data.kinds():
            for label in losses.LABELS:
                parts = losses.loss_pieces(kind.loss, label, positive | kind.variables.positive)
                yield [(lower, upper) for lower, upper, cost in parts if cost == 0]

    are_signs = all(data.source.classifies and len(data.of) == 1 for data in energy.data)
    if not (energy.data and energy.is_only_losses and are_signs):
        return False
    free = [intervals for data in energy.data for intervals in free_fields(data)]
    if energy.prior.penalty is None or not all(free):
        return all(free)
    if not energy.constraints and all(0 in ends for intervals in free for ends in intervals):
        raise NoSolutionError(
            "The student is w = 0, which this loss does not penalize: "
            "give a margin, use the hinge or logistic loss, or set T > 0."
        )
    return False


def _is_matched(calculation: Calculation) -> bool:
    """Whether the version space is the posterior of a noiseless teacher from the same prior."""
    energy, layer = calculation.energy, calculation.energy.layer
    if layer is None or not (calculation.regime.hard and layer.source.is_taught):
        return False
    if energy.bias or (energy.inputs and not energy.inputs.is_plain):
        return False
    if layer.machines and not layer.machines.is_realizable:
        return False
    (term,) = calculation.action.examples
    excesses = (
        term.boltzmann(y) - layer.source.likelihood(y).xreplace({Z: FIELD}) for y in losses.LABELS
    )
    return layer.source.teacher == energy.prior and all(
        losses.is_zero_in_pieces(excess, FIELD, term.positive) for excess in excesses
    )


def _finished(calculation: Calculation, bayes: bool) -> Statement:
    """The statement, with whether its solution is unique, and what it means if it has none."""
    energy, regime, layer = calculation.energy, calculation.regime, calculation.energy.layer
    # A log-concave measure has one state, and so has the convex version space of a sign teacher.
    unique = is_log_concave(energy, regime.convex) and not (
        regime.hard and isinstance(energy.prior, Flat)
    )
    if layer and calculation.is_matched and regime.hard and energy.prior.is_sphere:
        unique |= losses.is_zero_in_pieces(
            layer.source.likelihood(sp.S.One) - Switch(Z, 1, 0), Z, ()
        )
    unique &= not any(data.machines for data in energy.data)
    statement = calculation.statement
    is_exact = energy.temperature == 0 and layer is not None and layer.source.is_exact
    return replace(
        statement,
        unique=unique,
        is_version_space=regime.hard,
        exhaustive=unique or regime.symmetry is not Symmetry.EXCHANGE,
        # The teacher's own posterior is never empty, and has no temperature to set.
        beyond="" if bayes else _without_solution(energy, regime.hard, unique),
        kinds={
            **statement.kinds,
            **dict.fromkeys(map(str, statement.domains if is_exact else ()), "recovery"),
        },
    )


def _without_solution(energy: Energy, hard: bool, unique: bool) -> str:
    """What it means, in a clause, if a theory has no solution."""
    if hard:
        return "" if unique else "there is no theory here of the state of least error, so set T > 0"
    if energy.layer is None:
        held = " and ".join(f"{energy.shown(c)} = 0" for c in energy.constraints)
        causes = [f"no state meets {held}"] * bool(held)
        causes += ["the partition function diverges"] * (not energy.is_bounded)
        causes += ["the ground state is not single, or has all spins zero, so set T > 0"] * (
            energy.temperature == 0
        )
        return f"it may be that {', or that '.join(causes)}" if causes else ""
    if energy.temperature != 0:
        is_flat = not energy.is_bounded and isinstance(energy.prior, Flat)
        return "it may be that the partition function diverges, so add a penalty" * is_flat
    if energy.prior.penalty is not None:
        return "the student is w = 0, as under a strong penalty, or grows without bound"
    return "the loss has no single minimum, as exactly at a capacity, so set T > 0"
