"""Differences such as 1 - H(x), which lose every digit in a tail, and forms that do not."""

import sympy as sp

from replica.symbolic.functions import H


def complements(term: sp.Expr) -> list[tuple[sp.Expr, sp.Expr]]:
    """Sums with this term that cancel in a tail, each with a form that does not."""
    if isinstance(term, sp.erf):
        return [(1 - side * term, sp.erfc(side * term.args[0], evaluate=False)) for side in (1, -1)]
    base, power = term.as_base_exp()
    if isinstance(base, sp.tanh) and power in (1, 2):
        x = base.args[0]
        odd = [(1 - side * term, 2 / (1 + sp.exp(2 * side * x))) for side in (1, -1)]
        return odd if power == 1 else [(1 - term, sp.cosh(x) ** -2)]
    if power == -1 and base.is_Add and isinstance(base - 1, sp.exp):
        return [(1 - term, 1 / (1 + 1 / (base - 1)))]
    return [(1 - term, H(-term.args[0]))] if isinstance(term, H) else []


def with_complements(expr: sp.Expr) -> sp.Expr:
    """`expr` with each multiple of such a difference in its other form."""

    def stable(total: sp.Add) -> sp.Expr:
        constant, rest = total.as_coeff_Add()
        for pattern, form in complements(rest.as_coeff_Mul()[1]):
            if constant * pattern == total:
                # SymPy would turn erfc(-x) back into a difference.
                is_tail = isinstance(form, sp.erfc)
                return constant * (2 * H(sp.sqrt(2) * form.args[0]) if is_tail else form)
        return total

    return expr.replace(lambda part: part.is_Add, stable)
