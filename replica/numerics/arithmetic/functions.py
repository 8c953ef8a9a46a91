"""The functions that a kernel can evaluate.

`PRIMITIVES` are those that floats and balls both provide. `REWRITTEN` expresses others in those, or
in better known ones. Whatever remains is looked up in mpmath by `in_mpmath`.

`with_explicit_poles` rewrites an integrand so that each singular point of a function is a zero of
a denominator, which is the one kind of singularity that the quadrature's verifier looks for.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import mpmath
import sympy as sp
from sympy.utilities.lambdify import MPMATH_TRANSLATIONS

from replica.errors import UnsupportedError
from replica.runtime.internals import evaluates_by_name
from replica.symbolic.functions import H, phi
from replica.symbolic.switch import Switch

# Both arithmetics provide these, under the same names.
PRIMITIVES: dict[str, sp.FunctionClass] = {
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


# What vanishes at the lone singular point of each of these, given the function's arguments.
_SINGULAR_POINTS: dict[type, Callable[..., sp.Expr]] = {
    sp.zeta: lambda s, *shift: s - 1,
    **{kind: lambda order, x: x for kind in (sp.besselk, sp.bessely, sp.expint, sp.uppergamma)},
    **{kind: lambda x: x for kind in (sp.Ei, sp.Ci, sp.Chi)},
    **{kind: lambda *arguments: arguments[-1] - 1 for kind in (sp.li, sp.elliptic_k, sp.polylog)},
}


def with_explicit_poles(body: sp.Expr, t: sp.Symbol) -> sp.Expr:
    """`body` with the poles of its functions of t written as the zeros of denominators.

    That is the form in which the verification of a grid can find them. The gamma and polygamma
    functions get theirs from the reflection formula.
    """

    def shown(call: sp.Expr) -> sp.Expr:
        """A tangent as a quotient, or a gamma or polygamma with its reflection for x ≤ 0."""
        kind, x = type(call), call.args[-1]
        if kind in (sp.tan, sp.cot):
            return (sp.sin(x) / sp.cos(x)) ** (1 if kind is sp.tan else -1)
        # The switch at x = 0 is added only for a linear argument, whose break point has a formula.
        if x.diff(t).has(t):
            return call
        if kind is sp.gamma:
            return Switch(x, call, sp.pi / (sp.sin(sp.pi * x) * sp.gamma(1 - x)))
        n, y = call.args[0], sp.Dummy()
        poles = (sp.pi * sp.cos(sp.pi * y) / sp.sin(sp.pi * y)).diff(y, n).xreplace({y: x})
        return Switch(x, call, (-1) ** n * sp.polygamma(n, 1 - x) - poles)

    def divided(call: sp.Expr) -> sp.Expr:
        """The call f as (f·d)/d, kept from cancelling, where d vanishes at its singular point."""
        distance = _SINGULAR_POINTS[type(call)](*call.args)
        return sp.UnevaluatedExpr(call * distance) / distance if distance.has(t) else call

    body = body.replace(lambda part: isinstance(part, sp.beta | sp.harmonic), _in_gamma)
    body = body.xreplace({call: divided(call) for call in body.atoms(*_SINGULAR_POINTS)})
    calls = body.atoms(sp.tan, sp.cot, sp.gamma, sp.polygamma)
    # The reflection formula of polygamma differentiates as often as its order, which must be whole.
    whole = (call for call in calls if all(n.is_Integer for n in call.args[:-1]))
    return body.xreplace({call: shown(call) for call in whole if t in call.free_symbols})


def _in_gamma(call: sp.Expr) -> sp.Expr:
    """A beta function in terms of gamma functions, or a harmonic number in terms of polygamma."""
    return call.rewrite(sp.gamma if isinstance(call, sp.beta) else sp.polygamma)


# Where SymPy does not simply call the mpmath function of the same name.
_IN_MPMATH: dict[type, Callable[..., mpmath.mpf]] = {
    sp.Ei: lambda mp, x: mp.ei(x),
    sp.assoc_laguerre: lambda mp, n, a, x: mp.laguerre(n, a, x),
    sp.atan2: lambda mp, y, x: mp.atan2(y, x),
    sp.betainc: lambda mp, a, b, x, y: mp.betainc(a, b, x, y),
    sp.lowergamma: lambda mp, a, x: mp.gammainc(a, 0, x),
    sp.uppergamma: lambda mp, a, x: mp.gammainc(a, x),
    # mpmath would round the order.
    sp.polygamma: lambda mp, n, x: mp.psi(n, x) if mp.isint(n) and n >= 0 else mp.nan,
}


def in_mpmath(kind: sp.FunctionClass, context: mpmath.MPContext) -> Callable[..., mpmath.mpf]:
    """The function of `context` that SymPy's `kind` stands for. It is NaN where it fails."""
    name = kind.__name__
    unknown = UnsupportedError(f"{name} cannot be evaluated: write it in other functions.")
    function: Any = getattr(context, MPMATH_TRANSLATIONS.get(name, name), None)
    # A SymPy function with its own numerical code may differ from mpmath's of the same name:
    # `euler` is the Euler numbers in one and Euler's constant in the other.
    by_name = evaluates_by_name(kind)
    if kind in _IN_MPMATH:
        function = partial(_IN_MPMATH[kind], context)
    elif not by_name or not callable(function) or isinstance(function, context.constant):
        raise unknown

    def guarded(*args: mpmath.mpf) -> mpmath.mpf:
        try:
            return function(*args)
        # mpmath's function of this name takes other arguments, so it is another function.
        except TypeError:
            raise unknown from None
        except (ArithmeticError, ValueError, NotImplementedError, context.NoConvergence):
            return context.nan

    return guarded
