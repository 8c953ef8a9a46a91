"""Which theories a problem has: at T = 0, a version space and then a ground state."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import lru_cache

import sympy as sp

from replica.errors import NoSolutionError, UnsupportedError
from replica.problem import losses
from replica.problem.channel import RandomLabels
from replica.problem.parts import FIELD, W, Z
from replica.problem.problem import Problem
from replica.symbolic.premise import Premise
from replica.symbolic.statement import Domain, Statement, gaps
from replica.symbolic.switch import Switch
from replica.theories.replicas.annealed import AnnealedCalculation
from replica.theories.replicas.ansatz import SYMMETRIC, Annealed, Ansatz, Quenched, steps
from replica.theories.replicas.broken import Broken, frozen
from replica.theories.replicas.calculation import Calculation
from replica.theories.replicas.quenched import QuenchedCalculation
from replica.theories.replicas.ridgeless import interpolation, regimes, vanishing_strength
from replica.theories.replicas.steps import Replicated

_TYPICAL = (sp.Rational(3, 10), sp.Rational(17, 10), sp.Rational(1, 100), sp.Integer(30))
"""Values for open controls, at one of which a premise must hold to be worth a derivation."""

Controls = tuple[tuple[sp.Symbol, Domain], ...]


def theories(
    problem: Problem,
    ansatz: Ansatz,
    controls: Mapping[sp.Symbol, Domain],
    values: Mapping[sp.Symbol, sp.Expr],
    bayes: bool = False,
) -> tuple[Statement, ...]:
    """The statements that may be in force, in order. `values` decides convexity, and no more."""
    declared, strength = tuple(controls.items()), vanishing_strength(problem, values)
    convex, premises = convexity(problem, controls, values)
    if strength is not None and convex and ansatz == SYMMETRIC:
        found = _ridgeless(problem, strength, declared)
    else:
        found = _theories(problem, ansatz, declared, convex, bayes)
    return tuple(
        s.relabelled(premises=premises) if premises and s.free_entropy is None else s for s in found
    )


def hierarchy(
    problem: Problem,
    controls: Mapping[sp.Symbol, Domain],
    values: Mapping[sp.Symbol, sp.Expr],
    bayes: bool,
) -> Broken:
    """The theories with broken symmetry."""
    strength, (convex, _) = (
        vanishing_strength(problem, values),
        convexity(problem, controls, values),
    )
    return _hierarchy(problem, tuple(controls.items()), convex, bayes, strength if convex else None)


def replicated(
    problem: Problem,
    ansatz: Ansatz,
    controls: Mapping[sp.Symbol, Domain],
    values: Mapping[sp.Symbol, sp.Expr],
    bayes: bool,
) -> Iterator[Replicated]:
    """The calculations behind `theories` and `hierarchy`, each made only once it is asked for."""
    convex, depth = convexity(problem, controls, values)[0], len(getattr(ansatz, "blocks", ()))
    if depth and problem.prior.is_counted and not bayes:
        yield frozen(problem, controls)
        ansatz, depth = SYMMETRIC, 0
    for shallower in (ansatz, *map(steps, reversed(range(depth)))):
        made = calculations(problem, shallower, tuple(controls.items()), convex, bayes)
        yield from map(Replicated.of, made)
    if (strength := vanishing_strength(problem, values)) is not None:
        yield from interpolation(problem, strength, controls)


@lru_cache(maxsize=64)
def _hierarchy(
    problem: Problem, controls: Controls, convex: bool, bayes: bool, strength: sp.Symbol | None
) -> Broken:
    made = calculations(problem, SYMMETRIC, controls, convex, bayes)
    if strength is not None:
        return Broken(made, _ridgeless(problem, strength, controls), bayes)
    return Broken(made, _theories(problem, SYMMETRIC, controls, convex, bayes), bayes)


@lru_cache(maxsize=64)
def _ridgeless(problem: Problem, strength: sp.Symbol, controls: Controls) -> tuple[Statement, ...]:
    (general,) = _theories(problem, SYMMETRIC, controls, True, False)
    return regimes(problem, strength, dict(controls), general)


def calculations(
    problem: Problem, ansatz: Ansatz, controls: Controls, convex: bool, bayes: bool
) -> list[AnnealedCalculation | QuenchedCalculation]:
    domains = dict(controls)
    positive = frozenset(gaps(domains))
    if isinstance(ansatz, Annealed) and ansatz.high_temperature:
        if problem.prior.penalty is not None:
            raise UnsupportedError(
                "A penalty has no weight at high temperature: use a bounded prior."
            )
        return [AnnealedCalculation(problem, domains, ansatz, hard=False)]
    kinds = [False] if problem.temperature != 0 else _at_zero(problem, positive, convex)
    if isinstance(ansatz, Annealed):
        if problem.temperature == 0 and not kinds[0]:
            raise UnsupportedError("The annealed theory needs T > 0 where no version space exists.")
        return [AnnealedCalculation(problem, domains, ansatz, kinds[0])]
    assert isinstance(ansatz, Quenched), "Infinitely many steps have no calculation."
    walls = problem.prior.walls if problem.temperature == 0 else None
    minimized = replace(problem, prior=walls) if walls else problem
    made = [QuenchedCalculation(problem if h else minimized, domains, ansatz, h) for h in kinds]
    if ansatz == SYMMETRIC and (bayes or _is_matched(made[0])):
        return [QuenchedCalculation(problem, domains, ansatz, kinds[0], matched=True)]
    return list(made)


def convexity(
    problem: Problem, controls: Mapping[sp.Symbol, Domain], values: Mapping[sp.Symbol, sp.Expr]
) -> tuple[bool, tuple[Premise[Problem], ...]]:
    """Whether the theory may take the energy for convex, and on what premise.

    With controls left open, that is shown for all their values if it can be. Otherwise a warm
    theory does without it, while a ground state, which needs it, is derived on that premise.
    """
    if problem.temperature != 0 and problem.prior.penalty is None:
        return False, ()
    strength, positive = vanishing_strength(problem, values), frozenset(gaps(controls))
    # Only the costs matter, and the rest would have its symbols judged with them.
    costs = Problem(problem.prior, RandomLabels(), problem.loss, sp.S.Zero)
    known = {c: v for c, v in values.items() if c != strength and v.is_number and v.is_finite}
    given = costs.xreplace(known | ({} if strength is None else {strength: sp.S.One}))
    if _is_convex(given, positive):
        return True, ()
    samples = (dict.fromkeys(given.free_symbols, value) for value in _TYPICAL)
    if problem.temperature != 0 or not any(_is_convex(given.xreplace(s)) for s in samples):
        return False, ()
    return True, (Premise(given, _is_convex, "the loss or the penalty is not convex there"),)


def _is_convex(problem: Problem, positive: frozenset[sp.Expr] = frozenset()) -> bool:
    penalty = sp.S.Zero if problem.prior.penalty is None else problem.prior.penalty
    return losses.is_convex(problem.loss, FIELD, positive) and losses.is_convex(
        penalty, W, positive
    )


def _at_zero(problem: Problem, positive: frozenset[sp.Expr], convex: bool) -> list[bool]:
    """For each theory at T = 0, whether it is that of a version space."""
    loss, classifies = problem.loss, problem.source.classifies
    spaces = [losses.version_space(loss, y, positive) for y in losses.LABELS] if classifies else [0]
    satisfiable = all(space != 0 for space in spaces)
    if problem.prior.penalty is not None:
        parts = [p for y in losses.LABELS for p in losses.loss_pieces(loss, y, positive)]
        if satisfiable and all(0 in (a, b) for a, b, cost in parts if cost == 0):
            raise NoSolutionError(
                "The student is w = 0, which this loss does not penalize: "
                "give a margin, use the hinge or logistic loss, or set T > 0."
            )
        satisfiable, minimizable = False, convex
    else:
        steps = classifies and losses.is_step(loss, positive)
        minimizable = problem.prior.is_sphere and (convex or steps)
        minimizable |= convex and problem.prior.walls is not None
    if not (satisfiable or minimizable):
        cause = "these weights" if convex else "a loss or penalty that is not convex"
        raise UnsupportedError(f"There is no theory of the ground state for {cause}: set T > 0.")
    return [True] * satisfiable + [False] * minimizable


def _is_matched(calculation: QuenchedCalculation) -> bool:
    """Whether the version space is the posterior of a noiseless teacher from the same prior."""
    source = calculation.source
    if (
        not (calculation.hard and source.is_taught and calculation.weights.is_plain)
        or calculation.bias
    ):
        return False
    return source.teacher == calculation.problem.prior and all(
        losses.is_zero_in_pieces(
            calculation.boltzmann(y) - source.likelihood(y).xreplace({Z: FIELD}),
            FIELD,
            calculation.positive,
        )
        for y in losses.LABELS
    )


@lru_cache(maxsize=64)
def _theories(
    problem: Problem, ansatz: Ansatz, controls: Controls, convex: bool, bayes: bool
) -> tuple[Statement, ...]:
    if problem.temperature == 0 and ansatz == SYMMETRIC and not problem.source.classifies:
        # Real outputs single out one of the countably many students, at any alpha > 0.
        states = Calculation(problem, dict(controls), hard=False).perfect_learning(annealed=False)
        if states:
            return (Statement(controls=dict(controls), boundary=states, unique=True),)
    return tuple(
        _finished(c, convex, bayes) for c in calculations(problem, ansatz, controls, convex, bayes)
    )


def _finished(
    calculation: AnnealedCalculation | QuenchedCalculation, convex: bool, bayes: bool
) -> Statement:
    problem, source = calculation.problem, calculation.source
    # A log-concave measure has one state, and so has the convex version space of a sign teacher.
    unique = convex and problem.prior.penalty is not None
    if calculation.matched and calculation.hard and problem.prior.is_sphere:
        unique |= losses.is_zero_in_pieces(source.likelihood(sp.S.One) - Switch(Z, 1, 0), Z, ())
    if bayes:
        # The teacher's own posterior is never empty, and has no temperature to set.
        beyond = ""
    elif calculation.hard and not unique:
        beyond = "there is no theory here of the state of least error, so set T > 0"
    elif problem.temperature == 0 and problem.prior.penalty is not None:
        beyond = "the student is w = 0, as under a strong penalty, or grows without bound"
    elif problem.temperature == 0 and not calculation.hard:
        beyond = "the loss has no single minimum, as exactly at a capacity, so set T > 0"
    else:
        beyond = ""
    statement = calculation.statement
    exact = problem.temperature == 0 and source.is_exact
    kinds = {
        **statement.kinds,
        **dict.fromkeys(map(str, statement.domains if exact else ()), "recovery"),
    }
    return replace(statement, unique=unique, beyond=beyond, kinds=kinds)
