"""Theories with one step of replica symmetry breaking, and the symmetric ones behind them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import sympy as sp

from replica.problem.problem import (
    Problem,
)
from replica.symbolic.statement import Domain, Statement
from replica.theories.replicas import names
from replica.theories.replicas.ansatz import ONE_STEP, SYMMETRIC
from replica.theories.replicas.calculation import Calculation
from replica.theories.replicas.quenched import QuenchedCalculation

_COLLAPSED = "The one-step solution collapses to q_0 = q_1 here, so this is the symmetric one."
_LOST = (
    "the symmetric solution is unstable and no one-step solution was reached, "
    "but if you know of one, give `solve` a start at it"
)
# How far apart to start the overlaps, and the size of the blocks.
_SPLITS = [
    tuple(map(sp.Rational, pair))
    for pair in (("1/3", "1/2"), ("1/5", "49/50"), ("1/12", "1/2"), ("1/2", "1/5"))
]
_UNFROZEN = "The solution is not frozen here, so this is the symmetric one."


def one_step(
    made: Sequence[Calculation], symmetric: Sequence[Statement], bayes: bool
) -> tuple[Statement, ...]:
    """The statements in order, given the symmetric calculations and their own statements."""

    def noted(statement: Statement, note: str) -> Statement:
        return replace(statement, notes=(note,))

    problem, controls = made[0].problem, made[0].controls
    if made[0].prior.is_counted and not bayes:
        return _frozen(problem, controls), *(noted(s, _UNFROZEN) for s in symmetric)
    if made[0].matched or symmetric[0].unique:
        return tuple(noted(s, _COLLAPSED) for s in symmetric)
    found: list[Statement] = []
    for calculation, simpler in zip(made, symmetric, strict=True):
        broken = QuenchedCalculation(problem, controls, ONE_STEP, calculation.hard).statement
        seeds = [_split(simpler, broken, *shares) for shares in _SPLITS]
        broken = replace(broken, breaks=simpler, guesses=seeds, branch="one-step")
        found += [broken, replace(noted(simpler, _COLLAPSED), provisional=True, beyond=_LOST)]
    return tuple(found)


def _split(
    symmetric: Statement, broken: Statement, apart: sp.Expr, block: sp.Expr
) -> dict[sp.Symbol, sp.Expr]:
    """A start for the one-step equations: the symmetric solution, with its overlap pulled apart."""
    q, chi = symmetric.outputs[names.q.name], names.chi
    start = {p: p for p in symmetric.order_parameters if p in broken.order_parameters}
    if chi in start:
        # The width of a state and of its block together stay near the symmetric width.
        lower = q - apart * (q - start.get(names.R, 0) ** 2) / (1 + chi)
        return start | {
            names.q0: lower,
            names.q1: q,
            chi: chi * (1 - block),
            names.m: block * chi / (q - lower),
        }
    width = symmetric.order_parameters[names.q][1] if names.Q not in start else names.Q
    room = q - start.get(names.R, 0) ** 2
    lower = q - apart * room * (width - q) / (room + width - q) * 2
    return start | {names.q0: lower, names.q1: q + apart * (width - q) * block, names.m: block}


def _frozen(problem: Problem, controls: Mapping[sp.Symbol, Domain]) -> Statement:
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
    return replace(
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
