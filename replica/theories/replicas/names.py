"""The symbols of a single-layer theory."""

import sympy as sp

alpha, n, T = sp.symbols("alpha n T")
R, q, Q, chi = sp.symbols("R q Q chi")
q0, q1, m = sp.symbols("q_0 q_1 m")


def hat(symbol: sp.Symbol) -> sp.Symbol:
    return sp.Symbol(f"{symbol.name.replace('_', '')}_hat")


RESERVED = frozenset(str(name) for s in (n, R, q, Q, chi, q0, q1, m) for name in (s, hat(s)))
