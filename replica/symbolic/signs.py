"""Signs and square roots of expressions, given a few quantities known to be positive.

SymPy's assumptions cannot say that 1 - q is positive, and users' symbols carry none.
"""

from collections.abc import Collection
from functools import lru_cache

import sympy as sp

from replica.symbolic.binding import Binding
from replica.symbolic.constants import sign_of_constant

Positive = Collection[sp.Expr]


def sign_of(expr: sp.Expr, positive: Positive = ()) -> int | None:
    """+1, 0 or -1 where the sign is evident, and None otherwise."""
    if expr.is_number:
        return sign_of_constant(expr)
    if expr in positive or isinstance(expr, sp.exp):
        return 1
    if expr.is_Pow and expr.exp.is_Rational:
        return 1 if expr.exp.q > 1 or expr.exp.is_even else sign_of(expr.base, positive)
    if (expr.is_Add or expr.is_Symbol) and -expr in positive:
        return -1
    signs = (
        [sign_of(part, positive) for part in expr.args] if expr.is_Add or expr.is_Mul else [None]
    )
    if None in signs:
        return None
    if expr.is_Mul:
        return int(sp.prod(signs))
    return signs[0] if len(set(signs)) == 1 else None


def factored(expr: sp.Expr, positive: Positive = ()) -> sp.Expr:
    """`expr` in factors, written 1 - q and not q - 1 where the first is the positive one."""
    if not expr.has(sp.Add):
        return expr
    product = _in_factors(expr)
    sign, factors = 1, []
    for factor in sp.Mul.make_args(product):
        base, power = factor.as_base_exp()
        if base.is_Add and power.is_Integer and sign_of(base, positive) == -1:
            sign, factor = sign * (-1) ** int(abs(power)), (-base) ** power
        factors.append(factor)
    return sp.Mul(sign, *factors)


@lru_cache(maxsize=4096)
def _in_factors(expr: sp.Expr) -> sp.Expr:
    # Left in, functions would be rewritten: SymPy turns 1 - exp(-x) into (exp(x) - 1)·exp(-x).
    masks = {call: sp.Dummy() for call in sp.ordered(expr.atoms(sp.Function, Binding))}
    return sp.factor(expr.xreplace(masks)).xreplace({d: call for call, d in masks.items()})


def root(expr: sp.Expr, positive: Positive = ()) -> sp.Expr:
    """√expr with a root for each positive factor, so that equal roots cancel on sight."""
    known, unknown = [], []
    for factor in sp.Mul.make_args(factored(expr, positive)):
        base, power = factor.as_base_exp()
        if sign_of(base, positive) == 1:
            known.append(base ** (power / 2))
        else:
            unknown.append(factor)
    return sp.Mul(*known) * sp.sqrt(sp.Mul(*unknown))
