"""The closed forms of the paper, as printed, and what the checks of them share."""

import sympy as sp

from replica.model import Model

alpha, noise, decay = sp.symbols("alpha noise decay")
whole, part = sp.floor(alpha), alpha - sp.floor(alpha)
Delta = sp.Symbol("Delta_alpha")
"""The fractional part of α, held fixed in a series at infinity."""

G = (1 - alpha - decay + sp.sqrt((1 - alpha - decay) ** 2 + 4 * decay)) / (2 * decay)  # 4.28
G_Q = part / (decay + whole + 1) + (1 - part) / (decay + whole)  # 4.27


def mismatched_error(resolvent: sp.Expr, factor: sp.Expr = decay) -> sp.Expr:
    """4.34, which prints 1 for the `factor`."""
    return noise * resolvent + factor * (noise - decay) * resolvent.diff(decay)


def formula(model: Model, name: str) -> sp.Expr:
    """What a model states for an observable."""
    return model.theory().observables[name]
