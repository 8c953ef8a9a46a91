"""The symbols of a single-layer theory."""

import re

import sympy as sp

from replica.results.parisi import conjugate_name

alpha, n, T = sp.symbols("alpha n T")
R, q, Q, chi = sp.symbols("R q Q chi")
bias = sp.Symbol("bias")
q0, q1, m = sp.symbols("q_0 q_1 m")


def hat(symbol: sp.Symbol) -> sp.Symbol:
    return sp.Symbol(conjugate_name(symbol.name))


_RESERVED = frozenset(str(name) for s in (n, R, q, Q, chi, q0, q1, m) for name in (s, hat(s)))


def is_reserved(name: str, is_deep: bool) -> bool:
    """Whether the theory needs this name. One of several steps needs more of them."""
    of_a_level = is_deep and re.fullmatch(r"[qm]_\d+|q\d+_hat", name)
    return bool(name in _RESERVED or of_a_level)
