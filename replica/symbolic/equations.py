"""Equations, arranged and typeset as they would be printed."""

from collections.abc import Collection, Sequence

import sympy as sp
from sympy.printing.printer import Printer

from replica.runtime.spelling import folded, printable
from replica.symbolic.binding import Binding
from replica.symbolic.display.columns import COLUMN, in_a_column
from replica.symbolic.display.printers import plain
from replica.symbolic.display.simplifier import simplified_equations


class Equations(tuple[sp.Eq, ...]):
    """A tuple of SymPy equalities. It prints and typesets with its recurring parts named.

    >>> from replica.models import Perceptron
    >>> Perceptron().equations
    q = 2 α [∫Dt φ(u(t))²/H(−u(t))]
    where u(t) = √q t/√(1 − q)
    """

    def latex(self, column: float = COLUMN) -> str:
        r"""An `aligned` environment that fits the column of a journal. It needs amsmath.

        Args:
            column: the width of a line, in units of the font's size.

        >>> from replica.models import Perceptron
        >>> print(Perceptron().equations.latex()[:45])
        \begin{aligned} {q} &= 2 {\alpha} \int\! D{t}
        """
        return in_a_column([equation.args for equation in self], column)

    def __repr__(self) -> str:
        return in_lines([equation.args for equation in self])

    def _repr_latex_(self) -> str:
        return f"${self.latex()}$"

    def _latex(self, printer: Printer) -> str:
        return self.latex()


def in_lines(equations: Sequence[Sequence[sp.Expr]]) -> str:
    """Pairs of sides as text, simplified, and then the names that this has brought in."""
    names = simplified_equations(equations)
    sides = zip(names.exprs[::2], names.exprs[1::2], strict=True)
    lines = [f"{plain(a)} = {plain(b)}" for a, b in sides]
    for k, (name, meaning) in enumerate(names.definitions.items()):
        lines.append(f"{'     ' if k else 'where'} {plain(name)} = {plain(meaning)}")
    return printable("\n".join(map(folded, lines)))


def arranged(residual: sp.Expr, controls: Collection[sp.Symbol]) -> sp.Eq:
    """residual = 0 with the averages on the right, and without factors common to all terms."""
    terms = sp.Add.make_args(residual)
    right = [term for term in terms if term.has(Binding)]
    right = right or [term for term in terms if term.has(*controls)]
    left = [term for term in terms if term not in right]
    if not left or not right:
        return sp.Eq(residual, 0, evaluate=False)
    powers = [term.as_coeff_Mul()[1].as_powers_dict() for term in terms]
    inverse = [1 / left[0].as_coeff_Mul()[0]]
    for base in powers[0]:
        exponents = [sp.S(power.get(base, 0)) for power in powers]
        if all(e.is_Rational for e in exponents) and min(exponents) * max(exponents) > 0:
            inverse.append(base ** -min(exponents, key=abs))
    sides = (
        sp.Add(*(sp.Mul(sign, term, *inverse) for term in side))
        for sign, side in ((1, left), (-1, right))
    )
    return sp.Eq(*sides, evaluate=False)
