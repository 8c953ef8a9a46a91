"""Kinks and steps, all reduced to one primitive so that later passes meet a single case."""

from functools import cache, lru_cache, reduce
from typing import Any

import sympy as sp

from replica.errors import UnsupportedError
from replica.symbolic.binding import Binding
from replica.symbolic.functions import H
from replica.symbolic.signs import Positive, sign_of

Piece = tuple[sp.Expr, sp.Expr, sp.Expr]
"""The lower end, the upper end, and the smooth expression that holds between them."""


class Switch(sp.Function):
    """Switch(x, above, below) is `above` where x > 0, and `below` elsewhere.

    Its derivative is that of the arms. The average that contains it adds the term of the jump.
    """

    nargs = 3

    @classmethod
    def eval(cls, x: sp.Expr, above: sp.Expr, below: sp.Expr) -> sp.Expr | None:
        if above == below:
            return above
        if x.is_number and not x.has(Binding) and (positive := x.is_extended_positive) is not None:
            return above if positive else below
        inner = next((s for s in _switches(x)), None)
        if inner is not None:
            arms = (cls(x.xreplace({inner: arm}), above, below) for arm in inner.args[1:])
            return cls(inner.args[0], *arms)
        return None

    def _eval_derivative(self, symbol: sp.Symbol) -> sp.Expr:
        x, above, below = self.args
        return Switch(x, above.diff(symbol), below.diff(symbol))

    def _eval_rewrite_as_Piecewise(self, *args: sp.Expr, **hints: Any) -> sp.Expr:
        return sp.Piecewise((args[1], args[0] > 0), (args[2], True))

    def _eval_evalf(self, bits: int) -> None:
        return None

    def _latex(self, printer: Any) -> str:
        x, above, below = map(printer._print, self.args)
        if self.args[1:] == (1, 0):
            return rf"\Theta\left({x}\right)"
        cases = rf"{above} & {x} > 0 \\ {below} & \text{{otherwise}}"
        return rf"\left(\begin{{cases}} {cases} \end{{cases}}\right)"


def _switches(expr: sp.Expr) -> list[Switch]:
    if isinstance(expr, Switch):
        return [expr]
    return [] if isinstance(expr, Binding) else [s for a in expr.args for s in _switches(a)]


KINKED = (sp.Heaviside, sp.Abs, sp.sign, sp.Max, sp.Min, sp.Piecewise)


def switched(expr: sp.Expr) -> sp.Expr:
    """`expr` with every step, absolute value, maximum and case written as a `Switch`."""
    if not expr.has(*KINKED):
        return expr
    if isinstance(expr, sp.Piecewise):
        result = sp.nan
        for value, condition in reversed(expr.args):
            result = _where(condition, switched(value), result)
        return result
    args = [switched(argument) for argument in expr.args]
    if isinstance(expr, sp.Heaviside):
        return Switch(args[0], 1, 0)
    if isinstance(expr, sp.Abs):
        return Switch(args[0], args[0], -args[0])
    if isinstance(expr, sp.sign):
        return Switch(args[0], 1, -1)
    if isinstance(expr, sp.Max):
        return reduce(lambda a, b: Switch(b - a, b, a), args)
    if isinstance(expr, sp.Min):
        return reduce(lambda a, b: Switch(b - a, a, b), args)
    return expr.func(*args)


def _where(condition: sp.Basic, then: sp.Expr, otherwise: sp.Expr) -> sp.Expr:
    if condition in (sp.true, sp.false):
        return then if condition else otherwise
    if isinstance(condition, sp.And):
        return reduce(lambda rest, part: _where(part, rest, otherwise), condition.args, then)
    if isinstance(condition, sp.Or):
        return reduce(lambda rest, part: _where(part, then, rest), condition.args, otherwise)
    if not isinstance(condition, sp.Rel):
        return _where(sp.to_nnf(condition), then, otherwise)
    x = switched(condition.lhs - condition.rhs)
    if condition.rel_op in ("==", "!="):
        equal, unequal = (then, otherwise) if condition.rel_op == "==" else (otherwise, then)
        return Switch(x, unequal, Switch(-x, unequal, equal))
    x = x if condition.rel_op in (">", "<=") else -x
    return Switch(x, then, otherwise) if condition.rel_op in "><" else Switch(x, otherwise, then)


def at_breakpoints(
    expr: sp.Expr, t: sp.Symbol, positive: Positive = ()
) -> tuple[sp.Expr, list[sp.Expr]]:
    """`expr` with each switch that t throws written Switch(t - c, …), and those points c."""
    expr, points = _at_breakpoints(expr, t, frozenset(positive))
    return expr, list(points)


@lru_cache(maxsize=1024)
def _at_breakpoints(
    expr: sp.Expr, t: sp.Symbol, positive: frozenset[sp.Expr]
) -> tuple[sp.Expr, tuple[sp.Expr, ...]]:
    points: dict[sp.Expr, None] = {}

    @cache
    def cut(point: sp.Expr, above: sp.Expr, below: sp.Expr) -> sp.Expr:
        point = sp.cancel(point) if point.is_rational_function() else sp.expand(point)
        points[point] = None
        return Switch(t - point, above, below)

    @cache
    def visit(part: sp.Expr, inner: frozenset[sp.Symbol]) -> sp.Expr:
        if not part.has(Switch):
            return part
        if isinstance(part, Binding):
            if part.variable == t:
                return part
            return part.with_body(visit(part.body, inner | {part.variable}))
        args = [visit(argument, inner) for argument in part.args]
        x = args[0]
        if not isinstance(part, Switch) or t not in x.free_symbols or x.free_symbols & inner:
            return part.func(*args)
        lead, crossings = _crossings(x, t)
        above, below = args[1:]
        for point in crossings:
            above, below = cut(point, above, below), cut(point, below, above)
        sign = sign_of(lead, positive)
        return Switch(lead if sign is None else sign, above, below)

    return visit(switched(expr), frozenset()), tuple(points)


@lru_cache(maxsize=1024)
def _crossings(x: sp.Expr, t: sp.Symbol) -> tuple[sp.Expr, list[sp.Expr]]:
    """Something with the sign of x at large t, and the points at which x changes sign."""
    slope = x.diff(t)
    if t not in slope.free_symbols:
        return slope, [-x.xreplace({t: sp.S.Zero}) / slope]
    if x.is_polynomial(t):
        roots = sp.roots(x, t)
        if sum(roots.values()) == sp.degree(x, t):
            odd = [root for root, count in roots.items() if count % 2 and not root.has(sp.I)]
            return sp.LC(x, t), odd
    tails = [tail for tail in x.atoms(H) if x in (tail - sp.S.Half, sp.S.Half - tail)]
    if tails:
        return _crossings(tails[0].args[0] * (1 if x == sp.S.Half - tails[0] else -1), t)
    zeros = sp.solveset(x, t, sp.S.Reals) if x.free_symbols == {t} else None
    if zeros == sp.EmptySet:
        return x.subs(t, 0), []
    if isinstance(zeros, sp.FiniteSet):
        ends = sorted(zeros)
        probes = [ends[0] - 1, *((a + b) / 2 for a, b in zip(ends, ends[1:], strict=False))]
        signs = [sp.sign(x.subs(t, probe)) for probe in (*probes, ends[-1] + 1)]
        return signs[-1], [c for c, a, b in zip(ends, signs, signs[1:], strict=False) if a != b]
    solutions = sp.solve(x, t) if zeros is None else []
    if len(solutions) == 1 and not solutions[0].has(sp.I):
        return slope.xreplace({t: solutions[0]}), solutions
    raise UnsupportedError(
        f"Cannot locate the kink where {x} = 0: write its condition as a polynomial in {t}."
    )


def on_side(expr: sp.Expr, t: sp.Symbol, sides: dict[sp.Expr, bool]) -> sp.Expr:
    """`expr`, as `at_breakpoints` returns it, with t above (True) or below each of these points."""
    arms = {t - point: 1 if above else 2 for point, above in sides.items()}
    return expr.replace(
        lambda part: isinstance(part, Switch) and part.args[0] in arms,
        lambda part: part.args[arms[part.args[0]]],
    )


def pieces(expr: sp.Expr, t: sp.Symbol, positive: Positive = ()) -> list[Piece] | None:
    """The intervals of t on which `expr` is smooth, ascending; None if their order is unknown."""
    expr, points = at_breakpoints(expr, t, positive)
    order: list[sp.Expr] = []
    for point in points:
        signs = [sign_of(point - other, positive) for other in order]
        if None in signs:
            return None
        order.insert(signs.count(1), point)
    ends = [-sp.oo, *order, sp.oo]
    found: list[Piece] = []
    for index, (lower, upper) in enumerate(zip(ends, ends[1:], strict=False)):
        smooth = on_side(expr, t, {point: k < index for k, point in enumerate(order)})
        if found and found[-1][2] == smooth:
            lower = found.pop()[0]
        found.append((lower, upper, smooth))
    return found


def joined(parts: list[Piece], t: sp.Symbol) -> sp.Expr:
    """The inverse of `pieces`."""
    result = parts[0][2]
    for lower, _, smooth in parts[1:]:
        result = Switch(t - lower, smooth, result)
    return result
