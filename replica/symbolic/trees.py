"""Expressions as JSON: a table of nodes, each a kind and the rows of its arguments.

Reading one builds only SymPy's functions and this package's own, and evaluates no text.
"""

from collections.abc import Iterator, Sequence

import sympy as sp
from sympy.core.function import AppliedUndef

from replica.errors import UnsupportedError
from replica.runtime.internals import evalf_bits, precision_of, raw_of

Node = list[str | int]

_CONSTANTS = {
    str(c): c for c in (sp.pi, sp.E, sp.oo, -sp.oo, sp.EulerGamma, sp.Catalan, sp.GoldenRatio)
}
_ASSUMPTIONS = ("positive", "negative", "nonnegative", "real", "integer", "odd", "even")
_LAZY = (sp.Add, sp.Mul, sp.Pow, sp.Equality, sp.Function)


def _kinds() -> dict[str, type[sp.Basic]]:
    def below(kind: type[object]) -> Iterator[type]:
        for child in kind.__subclasses__():
            yield from (child, *below(child))

    own = (kind for kind in below(sp.Basic) if str(kind.__module__).startswith("replica."))
    named = (kind for kind in vars(sp.functions).values() if isinstance(kind, sp.FunctionClass))
    return {kind.__name__: kind for kind in (*named, *own, *_LAZY[:4], sp.Tuple)}


class Writer:
    """Shared parts are written once."""

    def __init__(self) -> None:
        self.table: list[Node] = []
        self._rows: dict[sp.Basic, int] = {}
        self._kinds = _kinds()

    def __call__(self, expr: sp.Basic) -> int:
        if expr not in self._rows:
            self.table.append(self._node(expr))
            self._rows[expr] = len(self.table) - 1
        return self._rows[expr]

    def _node(self, expr: sp.Basic) -> Node:
        name = type(expr).__name__
        if expr.is_Rational:
            return ["rational", hex(expr.p), hex(expr.q)]
        if expr.is_Float:
            sign, mantissa, exponent, _ = raw_of(expr)
            return ["float", hex(-mantissa if sign else mantissa), exponent, precision_of(expr)]
        if expr.is_Symbol:
            stated = (a for a in _ASSUMPTIONS if expr.assumptions0.get(a))
            return ["symbol", expr.name, getattr(expr, "dummy_index", 0), *stated]
        if expr in _CONSTANTS.values():
            return ["constant", str(expr)]
        if isinstance(expr, AppliedUndef):
            return ["call", name, *map(self, expr.args)]
        if self._kinds.get(name) is not type(expr):
            raise UnsupportedError(f"A file cannot hold a {name}: ask for `digits`, or use pickle.")
        return [name, *map(self, getattr(expr, "parts", expr.args))]


def read(table: Sequence[Sequence[str | int]]) -> list[sp.Basic]:
    kinds, found = _kinds(), list[sp.Basic]()
    for node in table:
        match node:
            case ["rational", str(p), str(q)]:
                found.append(sp.Rational(int(p, 16), int(q, 16)))
            case ["float", str(mantissa), int(exponent), int(bits)] if abs(exponent) + bits < 10**6:
                found.append(evalf_bits(int(mantissa, 16) * sp.S(2) ** exponent, bits))
            case ["symbol", str(name), int(index), *stated] if {*stated} <= {*_ASSUMPTIONS}:
                flags = dict.fromkeys(map(str, stated), True)
                found.append(sp.Dummy(name, index, **flags) if index else sp.Symbol(name, **flags))
            case ["constant", str(name)]:
                found.append(_CONSTANTS[name])
            case ["call", str(name), *rows]:
                found.append(sp.Function(name)(*(found[int(k)] for k in rows)))
            case [str(name), *rows] if name in kinds:
                lazily = {"evaluate": False} if issubclass(kinds[name], _LAZY) else {}
                found.append(kinds[name](*(found[int(k)] for k in rows), **lazily))
            case _:
                raise ValueError(f"{node!r:.40} is no part of a formula")
    return found
