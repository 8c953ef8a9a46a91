"""The linear perceptron on chosen inputs (Sollich 1994, sections IV and V).

The error depends on the inputs only through the eigenvalues of their correlation matrix. A
minimum-entropy query raises the least of them by 1, so these are known without any average.
"""

from functools import cache

import sympy as sp

from replica.problem.named import decay, noise
from replica.symbolic.statement import Statement
from replica.theories.queries.ridge import solved_error
from replica.theories.replicas.names import T, alpha

FRACTION = sp.Symbol("Delta_alpha")
"""α − ⌊α⌋, which a series at infinity holds fixed."""

LEAST_RANDOM_EIGENVALUE = sp.Piecewise((0, alpha < 1), ((sp.sqrt(alpha) - 1) ** 2, True))


def error_along(eigenvalue: sp.Expr) -> sp.Expr:
    """The error in one eigendirection: the decay's bias, the teacher's noise and the student's."""
    stiffness = decay + eigenvalue
    return (decay**2 + noise * eigenvalue) / stiffness**2 + T / stiffness


def gain_along(eigenvalue: sp.Expr) -> sp.Expr:
    """N times the fall of the error from one query in that direction."""
    return error_along(eigenvalue) - error_along(eigenvalue + 1)


def observables(inputs: str, random_error: sp.Expr) -> dict[str, sp.Expr]:
    """What is reported for a kind of inputs, given the error after random examples."""
    if inputs == "random":
        return {"eps_g": random_error}
    if inputs == "isolated":
        return {
            "eps_g": random_error,
            "gain": gain_along(LEAST_RANDOM_EIGENVALUE),
            "gain_random": -random_error.diff(alpha),
        }
    # Greedy queries have been round every direction ⌊α⌋ times, and some once more.
    rounds = sp.floor(alpha)
    greedy = (1 + rounds - alpha) * error_along(rounds) + (alpha - rounds) * error_along(rounds + 1)
    if inputs == "queries":
        return {"eps_g": greedy, "kappa": random_error / greedy, "gain": gain_along(rounds)}
    # A tight frame has all its eigenvalues equal, once there are enough inputs to span the space.
    flat = sp.Piecewise((greedy, alpha < 1), (error_along(alpha), True))
    return {"eps_g": flat, "kappa": random_error / flat, "rho": flat / greedy}


@cache
def statement(inputs: str, ground_state: Statement, matched: bool, cold: bool) -> Statement:
    """`matched` writes in decay = noise, so that both vanish together; `cold` writes in T = 0."""
    rule = {**({decay: noise} if matched else {}), **({T: sp.S.Zero} if cold else {})}
    random_error = solved_error(ground_state, matched)
    return Statement(
        # Limits are tried in this order, and ⌊α⌋ must be known before the decay vanishes.
        controls={c: (0, sp.oo) for c in (noise, decay, T, alpha) if c not in rule},
        observables={n: e.xreplace(rule) for n, e in observables(inputs, random_error).items()},
    )


def smooth_piece(formulas: Statement) -> Statement:
    """The formulas without their kinks, as they are for large α at a fixed Δα."""
    rule = {sp.floor(alpha): alpha - FRACTION, alpha < 1: sp.false}
    return formulas.substituted(rule, controls={**formulas.controls, FRACTION: (0, 1)})
