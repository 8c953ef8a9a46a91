"""The replica equations of a linear student with weight decay, solved in radicals."""

from functools import cache

import sympy as sp

from replica.problem.named import decay, noise
from replica.symbolic.statement import Statement
from replica.theories.replicas.names import T, chi


@cache
def solved_error(ground_state: Statement, matched: bool) -> sp.Expr:
    """The error after random examples, by solving the replica equations of T = 0 in closed form.

    One of them is a quadratic in the susceptibility χ, and the rest are then linear. The energy is
    quadratic, so temperature only spreads the students about their mean, with the variance Tχ.
    """
    equations = [sp.numer(sp.together(residual)) for residual in ground_state.residuals.values()]
    others = [parameter for parameter in ground_state.domains if parameter != chi]
    (quadratic,) = (equation for equation in equations if not equation.has(*others))
    (overlaps,) = sp.solve([e for e in equations if e != quadratic], others, dict=True)
    # The positive root of a χ² + b χ = 1. With b² left unexpanded, limits see its square root.
    a, b, _ = sp.Poly(quadratic / -quadratic.subs(chi, 0), chi).all_coeffs()
    root = (sp.sqrt(b**2 + 4 * a) - b) / (2 * a)
    error = ground_state.observables["eps_g"].xreplace(overlaps)
    above, below = sp.fraction(sp.cancel(error.xreplace({noise: decay} if matched else {})))
    # Modulo the quadratic, any rational function of χ is linear.
    linear = sp.Poly(sp.rem(above * sp.invert(below, quadratic, chi), quadratic, chi), chi)
    slope, constant = map(sp.factor, linear.all_coeffs())
    return constant + (slope + T) * root
