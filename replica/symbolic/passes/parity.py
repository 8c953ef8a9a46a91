"""Tells from its form whether an integrand is even in its variable.

The formula and its mirror image are evaluated modulo a large prime, with a hash for each symbol and
for the value of each function: the identity test of Schwartz (1980). No term is too small to show
in that arithmetic. A function is known only by its parity and by the arguments that it lets be
exchanged, so the answer can be a false no, and a false yes only by a chance of about 2⁻⁶⁰.
"""

import hashlib
import math
from collections.abc import Hashable, Mapping

import sympy as sp

from replica.symbolic.average import Average
from replica.symbolic.functions import phi

_PRIME = 2**127 - 1
_EVEN, _ODD = (phi, sp.cosh, sp.cos, sp.Abs), (sp.tanh, sp.sinh, sp.sin, sp.erf, sp.atan)


def is_even(body: sp.Expr, t: sp.Symbol) -> bool:
    """Whether `body` is evidently unchanged by t → -t."""
    try:
        return _Residues({t: _hashed(t)})(body) == _Residues({t: -_hashed(t) % _PRIME})(body)
    except ValueError:
        # A denominator vanishes identically.
        return False


def _hashed(*parts: Hashable) -> int:
    """A residue that depends on these parts as if at random."""
    numbers = [part if isinstance(part, int) else hash(part) for part in parts]
    return int.from_bytes(hashlib.sha256(str(numbers).encode()).digest()) % _PRIME


class _Residues:
    """Evaluates expressions modulo the prime, given the values of some symbols."""

    def __init__(self, symbols: Mapping[sp.Symbol, int]) -> None:
        self._symbols, self._known = symbols, dict[sp.Basic, int](symbols)

    def __call__(self, expr: sp.Basic) -> int:
        if expr not in self._known:
            self._known[expr] = self._new(expr) % _PRIME
        return self._known[expr]

    def _new(self, expr: sp.Basic) -> int:
        if expr.is_Rational:
            return int(expr.p * pow(expr.q, -1, _PRIME))
        if not expr.args:
            return _hashed(expr)
        if isinstance(expr, Average):
            # Only the even part of an integrand has a mean.
            t = expr.variable
            sides = (_Residues({**self._symbols, t: s * _hashed(t) % _PRIME}) for s in (1, -1))
            return _hashed(Average, sum(side(expr.body) for side in sides) % _PRIME)
        args = list(map(self, expr.args))
        if expr.is_Add or expr.is_Mul:
            return sum(args) if expr.is_Add else math.prod(args)
        if expr.is_Pow and expr.exp.is_Integer:
            return pow(args[0], int(expr.exp), _PRIME)
        if isinstance(expr, _EVEN + _ODD):
            size = min(args[0], _PRIME - args[0])
            is_negated = isinstance(expr, _ODD) and size < args[0]
            return (-1) ** is_negated * _hashed(expr.func, size)
        exchangeable = getattr(expr, "exchangeable", 0)
        return _hashed(expr.func, *sorted(args[:exchangeable]), *args[exchangeable:])
