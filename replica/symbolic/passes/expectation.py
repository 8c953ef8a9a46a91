"""The mean of an expression over any scalar distribution."""

import sympy as sp

from replica.symbolic.average import Area
from replica.symbolic.distribution import Atom, Component, Distribution, Gaussian, X
from replica.symbolic.passes.gaussian import fresh, gaussian_mean
from replica.symbolic.signs import Positive
from replica.symbolic.switch import switched


def expectation(
    expr: sp.Expr, variable: sp.Symbol, distribution: Distribution, positive: Positive = ()
) -> sp.Expr:
    """The mean of `expr` when `variable` has this distribution."""
    if variable not in expr.free_symbols:
        return expr
    return sp.Add(
        *(c.weight * component_mean(expr, variable, c, positive) for c in distribution.components)
    )


def component_mean(
    expr: sp.Expr, variable: sp.Symbol, component: Component, positive: Positive = ()
) -> sp.Expr:
    if isinstance(component, Atom):
        return expr.xreplace({variable: component.value})
    if isinstance(component, Gaussian):
        return gaussian_mean(expr, variable, component.mean, component.deviation**2, positive, "s")
    x = fresh("x", expr, component.pdf, component.shift, component.scale)
    body = expr.xreplace({variable: component.shift + component.scale * x})
    density = component.pdf.xreplace({X: x})
    return Area(switched(density * body), x, component.lower, component.upper)
