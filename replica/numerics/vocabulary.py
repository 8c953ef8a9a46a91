"""The functions that a kernel can evaluate: its own, those written in them, and mpmath's."""

from collections.abc import Callable
from functools import partial
from typing import Any

import mpmath
import sympy as sp
from sympy.utilities.lambdify import MPMATH_TRANSLATIONS

from replica.errors import UnsupportedError
from replica.internals import evaluates_by_name
from replica.symbolic.functions import H, phi

# Both arithmetics provide these, under the same names.
PRIMITIVES: dict[str, Any] = {
    kind.__name__: kind
    for kind in (
        *(H, phi, sp.erf, sp.erfinv, sp.exp, sp.log, sp.gamma, sp.loggamma, sp.floor, sp.ceiling),
        *(sp.cosh, sp.sinh, sp.tanh, sp.acosh, sp.asinh, sp.atanh),
        *(sp.cos, sp.sin, sp.tan, sp.acos, sp.asin, sp.atan),
    )
}

REWRITTEN: dict[type, Callable[..., sp.Expr]] = {
    sp.erfc: lambda x: 2 * H(sp.sqrt(2) * x),
    sp.erfcinv: lambda x: sp.erfinv(1 - x, evaluate=False),
    sp.coth: lambda x: 1 / sp.tanh(x),
    sp.sech: lambda x: 1 / sp.cosh(x),
    sp.csch: lambda x: 1 / sp.sinh(x),
    sp.cot: lambda x: 1 / sp.tan(x),
    sp.sec: lambda x: 1 / sp.cos(x),
    sp.csc: lambda x: 1 / sp.sin(x),
    sp.frac: lambda x: x - sp.floor(x),
    sp.factorial: lambda x: sp.gamma(x + 1),
    sp.binomial: lambda n, k: sp.gamma(n + 1) / (sp.gamma(k + 1) * sp.gamma(n - k + 1)),
    # SymPy turns beta(a, a + 1) into this.
    sp.catalan: lambda n: sp.gamma(2 * n + 1) / (sp.gamma(n + 1) * sp.gamma(n + 2)),
    sp.betainc_regularized: lambda a, b, x, y: sp.betainc(a, b, x, y) / sp.beta(a, b),
    sp.digamma: lambda x: sp.polygamma(0, x),
    sp.trigamma: lambda x: sp.polygamma(1, x),
    sp.laguerre: lambda n, x: sp.assoc_laguerre(n, 0, x, evaluate=False),
}

# Where SymPy does not simply call the mpmath function of the same name.
_IN_MPMATH: dict[type, Callable[..., Any]] = {
    sp.Ei: lambda mp, x: mp.ei(x),
    sp.assoc_laguerre: lambda mp, n, a, x: mp.laguerre(n, a, x),
    sp.atan2: lambda mp, y, x: mp.atan2(y, x),
    sp.betainc: lambda mp, a, b, x, y: mp.betainc(a, b, x, y),
    sp.lowergamma: lambda mp, a, x: mp.gammainc(a, 0, x),
    sp.uppergamma: lambda mp, a, x: mp.gammainc(a, x),
    # mpmath would round the order.
    sp.polygamma: lambda mp, n, x: mp.psi(n, x) if mp.isint(n) and n >= 0 else mp.nan,
}


def in_mpmath(kind: Any, context: mpmath.MPContext) -> Callable[..., Any]:
    """The function of `context` that SymPy's `kind` stands for. It is NaN where it fails."""
    name = kind.__name__
    unknown = UnsupportedError(f"{name} cannot be evaluated: write it in other functions.")
    function: Any = getattr(context, MPMATH_TRANSLATIONS.get(name, name), None)
    # A class that evaluates itself may mean something else by its name, as `euler` does.
    by_name = evaluates_by_name(kind)
    if kind in _IN_MPMATH:
        function = partial(_IN_MPMATH[kind], context)
    elif not by_name or not callable(function) or isinstance(function, context.constant):
        raise unknown

    def guarded(*args: Any) -> Any:
        try:
            return function(*args)
        except TypeError:
            raise unknown from None
        except (ArithmeticError, ValueError, NotImplementedError, context.NoConvergence):
            return context.nan

    return guarded
