"""The symbols of a single-layer theory."""

import sympy as sp

alpha, n, T = sp.symbols("alpha n T")
R, q, Q, chi = sp.symbols("R q Q chi")
q0, q1, m = sp.symbols("q_0 q_1 m")

OMEGA = sp.Symbol("_omega")
"""The part of a student's field that all its replicas share."""

PULL = sp.Symbol("_B")
"""The field that acts on one weight."""


def hat(symbol: sp.Symbol) -> sp.Symbol:
    return sp.Symbol(f"{symbol.name.replace('_', '')}_hat")


RESERVED = frozenset(str(name) for s in (n, R, q, Q, chi, q0, q1, m) for name in (s, hat(s)))
