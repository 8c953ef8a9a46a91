"""Differentiates as SymPy does, without its costly test for zero after every step.

The rules for sums, products, powers and the common functions are applied directly, and each
distinct subexpression is differentiated once. Anything else is left to SymPy's `diff`.
"""

from functools import cache

import sympy as sp

from replica.symbolic.binding import Binding, free_in
from replica.symbolic.functions import H, phi
from replica.symbolic.switch import Switch, is_kinked


def derivative(expr: sp.Expr, x: sp.Symbol) -> sp.Expr:
    """The derivative of `expr` in x, not simplified."""

    @cache
    def rate(part: sp.Expr) -> sp.Expr:
        args = part.args
        if not args:
            return sp.S.One if part == x else sp.S.Zero
        if part.is_Add:
            return sp.Add(*map(rate, args))
        if part.is_Mul:
            moving = ((k, slope) for k, slope in enumerate(map(rate, args)) if slope != 0)
            return sp.Add(*(sp.Mul(*args[:k], slope, *args[k + 1 :]) for k, slope in moving))
        if x not in free_in(part):
            return sp.S.Zero
        if part.is_Pow:
            base, power = args
            growth = rate(power) * sp.log(base) if rate(power) != 0 else 0
            return part * (growth + (rate(base) * power / base if rate(base) != 0 else 0))
        if isinstance(part, H | phi | sp.log | sp.exp):
            return part.fdiff() * rate(args[0])
        if isinstance(part, Binding) and (own := part.rate(x, rate)) is not None:
            return own
        passes = isinstance(part, Binding) and part.has_fixed_measure and x != part.variable
        if passes and not is_kinked(part.body, part.variable):
            return part.with_body(rate(part.body))
        if isinstance(part, Switch) and not args[0].has(Switch):
            return Switch(args[0], rate(args[1]), rate(args[2]))
        return part.diff(x)

    return rate(sp.S(expr))
