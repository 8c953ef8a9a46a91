"""Equations, arranged and typeset as they would be printed."""

from collections.abc import Collection

import sympy as sp
from sympy.printing.latex import LatexPrinter
from sympy.printing.printer import Printer
from sympy.printing.str import StrPrinter

from replica.symbolic.binding import Binding

_ESCAPES = {
    **{character: rf"\{character}" for character in "#$%&_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
}
_NAMES = {"eps": "epsilon", "Kp": "K'"}


def latex_text(text: str) -> str:
    """Text for use inside mathematics, whatever characters it holds."""
    return rf"\text{{{''.join(_ESCAPES.get(character, character) for character in text)}}}"


def latex_name(name: str) -> str:
    """The name of a symbol or an observable: eps_g as ε with an index, and words as words."""
    stem, _, index = name.partition("_")
    stem = _NAMES.get(stem, stem)
    if not all(part.isalnum() and part.isascii() for part in (stem.rstrip("'"), index or "x")):
        return latex_text(name)
    letter = sp.latex(sp.Symbol(stem))
    if letter == stem and len(stem.rstrip("'")) > 1:
        return latex_text(name.replace("_", " "))
    if index == "hat":
        return rf"\hat{{{letter}}}"
    index = rf"\mathrm{{{index}}}" if len(index) > 1 else index
    return f"{{{letter}}}_{{{index}}}" if index else str(letter)


class _Latex(LatexPrinter):
    def _print_Symbol(self, symbol: sp.Symbol, style: str = "plain") -> str:
        return f"{{{latex_name(symbol.name.lstrip('_'))}}}"

    _print_Dummy = _print_Symbol

    def _print_Function(self, expr: sp.Function, exp: str | None = None) -> str:
        name = type(expr).__name__
        if name.isalnum() or hasattr(self, f"_print_{name}"):
            return str(super()._print_Function(expr, exp))
        call = rf"{latex_text(name)}\left({', '.join(map(self._print, expr.args))}\right)"
        return call if exp is None else f"{call}^{{{exp}}}"


class _Text(StrPrinter):
    def _print_Dummy(self, symbol: sp.Dummy) -> str:
        return str(symbol.name)


def latex(expr: sp.Basic) -> str:
    return str(_Latex({"ln_notation": True}).doprint(expr))


def text(expr: sp.Basic) -> str:
    return str(_Text().doprint(expr))


def aligned(rows: list[tuple[str, str]]) -> str:
    """LaTeX for left and right sides, one equation a line."""
    lines = r" \\[4pt] ".join(f"{left} &= {right}" for left, right in rows)
    return rf"\begin{{aligned}} {lines} \end{{aligned}}"


class Equations(tuple[sp.Eq, ...]):
    """A tuple of SymPy equalities that typesets."""

    def latex(self) -> str:
        return aligned([(latex(equation.lhs), latex(equation.rhs)) for equation in self])

    def __repr__(self) -> str:
        return "\n".join(f"{text(equation.lhs)} = {text(equation.rhs)}" for equation in self)

    def _repr_latex_(self) -> str:
        return f"${self.latex()}$"

    def _latex(self, printer: Printer) -> str:
        return self.latex()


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
