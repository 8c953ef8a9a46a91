"""Moments of a density in closed form, where SymPy finds one promptly and it can be trusted.

On many common densities `sympy.integrate` does not return, or calls a finite moment infinite. So
it is asked only about the families in tables of integrals, and quadrature checks its answer.
"""

from functools import lru_cache

import sympy as sp

from replica.errors import NoSolutionError, PrecisionError
from replica.symbolic.average import Area
from replica.symbolic.passes.breakpoints import pieces

_CHECKED_DIGITS, _AGREEMENT = 10, 1e-8
"""A closed form is held against quadrature. One that is wrong is off in its first digits."""


@lru_cache(maxsize=1024)
def closed_moment(area: Area) -> sp.Expr | None:
    """The integral of a polynomial times a density; None if it is left to quadrature.

    Open parameters are taken to be positive. It raises `NoSolutionError` if the integral diverges.
    """
    try:
        value = None if area.free_symbols else area.evalf(_CHECKED_DIGITS)
    except PrecisionError:
        value = None
    x = area.variable
    if area.upper == sp.oo and area.lower.is_Rational:
        # The tables start a half line at zero.
        area = Area(area.body.xreplace({x: x + area.lower}), x, 0, sp.oo)
    parts = pieces(area.body, x, area.free_symbols)
    if not parts or not all(_is_tabulated(smooth, x) for _, _, smooth in parts):
        return None
    positive = {symbol: sp.Dummy(positive=True) for symbol in area.free_symbols}
    total = sp.S.Zero
    for lower, upper, smooth in parts:
        ends = [end.xreplace(positive) for end in (lower, upper, area.lower, area.upper)]
        start, stop = sp.Max(ends[0], ends[2]), sp.Min(ends[1], ends[3])
        total += sp.integrate(smooth.xreplace(positive), (x, start, sp.Max(start, stop)))
    if total.has(sp.Integral, sp.Piecewise, sp.hyper, sp.meijerg, sp.exp_polar, sp.I, sp.nan):
        return None
    if value is None and total.has(sp.oo, -sp.oo, sp.zoo):
        raise NoSolutionError(f"The integral of {area.body} diverges: use a lighter tail.")
    if value is not None and not abs(total.evalf() - value) <= _AGREEMENT * (1 + abs(value)):
        return None
    return total.xreplace({dummy: symbol for symbol, dummy in positive.items()})


def _is_tabulated(f: sp.Expr, x: sp.Symbol) -> bool:
    """Whether f consists of powers of polynomials, cos(a x + b), exp(a x² + b x) and exp(a xᵖ)."""
    if f.is_polynomial(x):
        return True
    if isinstance(f, sp.exp):
        exponent = f.args[0]
        if exponent.is_polynomial(x) and sp.degree(exponent, x) <= 2:
            return True
        return bool(exponent.as_independent(x, as_Add=False)[1].as_base_exp()[0] == x)
    if f.is_Pow:
        return not f.exp.has(x) and bool(f.base.is_polynomial(x))
    if isinstance(f, sp.cos):
        return not f.args[0].diff(x).has(x)
    return (f.is_Add or f.is_Mul) and all(_is_tabulated(part, x) for part in f.args)
