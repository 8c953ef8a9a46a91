"""One formula as LaTeX, as SymPy's text, or as text with Greek letters and raised powers."""

import re
import unicodedata
from itertools import pairwise

import sympy as sp
from sympy.core.alphabets import greeks
from sympy.core.function import AppliedUndef
from sympy.printing.latex import LatexPrinter
from sympy.printing.precedence import PRECEDENCE
from sympy.printing.str import StrPrinter

from replica.symbolic.binding import Binding
from replica.symbolic.data import Mean
from replica.symbolic.display.latex_names import is_word, typeset_name
from replica.symbolic.display.roots import gathered
from replica.symbolic.minimum import Minimizer
from replica.symbolic.smoothed import Smoothed
from replica.symbolic.switch import Switch

_RAISED = dict(zip(range(2, 10), "²³⁴⁵⁶⁷⁸⁹", strict=True))
_ESCAPES = {
    **{character: rf"\{character}" for character in "#$%&_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
}
# What acts on all that follows it, and so stands last in a product.
_OPERATORS = (Binding, sp.Sum, sp.Product)
_LATEX_SETTINGS = {"ln_notation": True, "inv_trig_style": "full"}
_NAMES = {"eps": "epsilon", "Kp": "K'"}


def latex_text(text: str) -> str:
    """Text for use inside mathematics, whatever characters it holds."""
    return rf"\text{{{''.join(_ESCAPES.get(character, character) for character in text)}}}"


def latex_name(name: str) -> str:
    """The name of a symbol or an observable: eps_g as ε with an index, and words as words."""
    if written := typeset_name(name):
        return written
    stem, _, index = name.partition("_")
    stem = _NAMES.get(stem, stem)
    # The number of a data set is a second index, as in eps_g_1.
    if is_short := re.fullmatch(r"[A-Za-z](_\d+)?", index):
        index = index.replace("_", ",")
    checked = (stem.rstrip("'"), "x" if is_short or not index else index)
    if not all(part.isalnum() and part.isascii() for part in checked):
        return latex_text(name)
    if is_word(stem) and is_short:
        return f"{latex_text(stem)}_{{{index}}}"
    if is_word(stem):
        return latex_text(name.replace("_", " "))
    letter = sp.latex(sp.Symbol(stem))
    if index == "hat":
        return rf"\hat{{{letter}}}"
    index = rf"\mathrm{{{index}}}" if len(index) > 1 and not is_short else index
    return f"{{{letter}}}_{{{index}}}" if index else str(letter)


def plain_name(name: str) -> str:
    """eps_g as ε_g, and Kp as K′."""
    stem, bar, index = name.lstrip("_").partition("_")
    stem, index = (_NAMES.get(part, part).replace("'", "′") for part in (stem, index))
    if stem in greeks:
        stem = unicodedata.lookup(f"GREEK SMALL LETTER {stem.upper().replace('LAMB', 'LAM')}")
    return stem + "\N{COMBINING CIRCUMFLEX ACCENT}" if index == "hat" else stem + bar + index


def in_order(total: sp.Expr) -> list[sp.Expr]:
    """The terms of a sum, the simplest first, but a positive one before a negative."""
    terms = sorted(
        sp.Add.make_args(total),
        key=lambda term: (_size(term.as_coeff_Mul()[1]), sp.default_sort_key(term)),
    )
    first = next((term for term in terms if not term.as_coeff_Mul()[0].is_negative), terms[0])
    return [first, *(term for term in terms if term is not first)]


def _size(term: sp.Expr) -> tuple[bool, float]:
    powers = (factor.as_base_exp()[1] for factor in sp.Mul.make_args(term) if factor != 1)
    return term.has(Binding), sum(abs(float(p)) if p.is_Number else 1.0 for p in powers)


def _factor_key(factor: sp.Expr) -> tuple[object, ...]:
    base = factor.as_base_exp()[0]
    kinds = (base.is_Number, base.is_NumberSymbol, base.is_Symbol, isinstance(base, AppliedUndef))
    rank = kinds.index(True) if any(kinds) else 5 if base.is_Add else 4
    return factor.has(*_OPERATORS), isinstance(factor, sp.log), rank, sp.default_sort_key(base)


def as_fraction(product: sp.Expr) -> tuple[bool, list[sp.Expr], list[sp.Expr]]:
    """Whether it has a minus sign, and the factors above and below the bar, in order."""
    scale, rest = product.as_coeff_Mul()
    numbers = sp.fraction(abs(scale)) if scale.is_Rational else (abs(scale), sp.S.One)
    above, below = ([number] if number != 1 else [] for number in numbers)
    for factor in sorted(sp.Mul.make_args(rest) if rest != 1 else (), key=_factor_key):
        is_below = factor.is_Pow and factor.exp.could_extract_minus_sign()
        below.append(1 / factor) if is_below else above.append(factor)
    over, under = gathered(tuple(above), tuple(below))
    return bool(scale.is_extended_negative), list(over), list(under)


def trails(above: list[sp.Expr], below: list[sp.Expr]) -> bool:
    """Whether the last factor stands after the fraction: a lone integral, or the ln in ½ ln x."""
    bound = [factor for factor in (*above, *below) if factor.has(*_OPERATORS)]
    if bound:
        return bound == above[-1:] and bool(isinstance(bound[0], _OPERATORS) or below)
    is_logarithm = bool(above) and isinstance(above[-1], sp.log)
    return is_logarithm and len(below) == 1 and below[0].is_Integer


def is_tall(exponent: sp.Expr) -> bool:
    """Whether an exponent holds what cannot be read in small type, such as a sum sign or cases."""
    powers = (
        power for power in exponent.atoms(sp.Pow) if not power.base.is_Atom and power.exp != -1
    )
    return bool(exponent.has(*_OPERATORS, Switch, sp.Piecewise, sp.exp)) or any(powers)


def _is_call(expr: sp.Expr) -> bool:
    return bool(expr.is_Function) and not isinstance(expr, AppliedUndef)


def _gap(left: str, right: str) -> str:
    """What parts two factors. A word or a root would run into its neighbour without a space."""
    if right[0].isdigit():
        return r" \cdot "
    has_word = right.startswith(r"{\text") or left.startswith(r"{\text")
    is_open = left.startswith(r"\sqrt") and not right.startswith((r"\left", r"\sqrt"))
    return r"\, " if has_word or is_open else " "


class _Latex(LatexPrinter):
    def _print_ExpBase(self, call: sp.exp, exp: str | None = None) -> str:
        if not is_tall(call.exp):
            return str(super()._print_ExpBase(call, exp))
        written = rf"\exp\left({self._print(call.exp)}\right)"
        return written if exp is None else f"{written}^{{{exp}}}"

    def _print_log(self, call: sp.log, exp: str | None = None) -> str:
        # An integral or a mean brings its own brackets.
        written = self._print(call.args[0])
        is_enclosed = not (call.args[0].is_Add or call.args[0].is_Mul or call.args[0].is_Pow)
        if exp is None and is_enclosed and written.startswith((r"\left[", r"\left\langle")):
            return rf"\ln {written}"
        return str(super()._print_log(call, exp))

    def _print_Heaviside(self, step: sp.Heaviside, exp: str | None = None) -> str:
        written = rf"\Theta\left({self._print(step.args[0])}\right)"
        return written if exp is None else f"{written}^{{{exp}}}"

    def _print_Derivative(self, rate: sp.Derivative) -> str:
        if rate.expr.is_Symbol and rate.derivative_count == 1:
            return rf"\frac{{d{self._print(rate.expr)}}}{{d{self._print(rate.variables[0])}}}"
        return str(super()._print_Derivative(rate))

    def _print_Sum(self, total: sp.Sum) -> str:
        ranges = {limit[1:] for limit in total.limits}
        if len(ranges) > 1:
            return str(super()._print_Sum(total))
        indices, (lower, upper) = map(self._print, total.variables), map(self._print, *ranges)
        body = self._juxtaposed([total.function], False)
        return rf"\sum_{{{', '.join(indices)} = {lower}}}^{{{upper}}} {body}"

    def _print_Symbol(self, symbol: sp.Symbol, style: str = "plain") -> str:
        written = latex_name(symbol.name.lstrip("_"))
        # TeX drops the braces around a lone accent, and a power would then meet its prime.
        guard = "{}" if written.startswith("\\") and "'" in written else ""
        return f"{{{written}{guard}}}"

    _print_Dummy = _print_Symbol

    def _print_Function(self, expr: sp.Function, exp: str | None = None) -> str:
        name = type(expr).__name__
        if isinstance(expr, AppliedUndef):
            arguments = ", ".join(map(self._print, expr.args))
            is_flat = all(argument.is_Atom for argument in expr.args)
            call = latex_name(name) + (
                f"({arguments})" if is_flat else rf"\!\left({arguments}\right)"
            )
            return call if exp is None else f"{call}^{{{exp}}}"
        return str(super()._print_Function(expr, exp))

    def _print_Pow(self, power: sp.Pow) -> str:
        if isinstance(power.base, Switch) and not power.exp.could_extract_minus_sign():
            return rf"\left({self.bare(power.base)}\right)^{{{self._print(power.exp)}}}"
        if isinstance(power.base, Switch):
            return self._print_Mul(power)
        return str(super()._print_Pow(power))

    def _print_Mul(self, product: sp.Expr) -> str:
        is_negative, above, below = as_fraction(product)
        last = ""
        if trails(above, below):
            bound = above[-1:]
            last = self._juxtaposed(bound, False) if bound[0].is_Add else self.bare(bound[0])
            above.pop()
        top = self._juxtaposed(above, bool(below))
        if below:
            top = rf"\frac{{{top or 1}}}{{{self._juxtaposed(below, True)}}}"
        return f"{'- ' * is_negative}{top} {last}".rstrip() or "1"

    def _juxtaposed(self, factors: list[sp.Expr], is_enclosed: bool) -> str:
        is_alone = is_enclosed and len(factors) == 1
        # A bracket that followed a call would read as a second argument.
        factors = sorted(factors, key=lambda f: (f.has(*_OPERATORS), _is_call(f.as_base_exp()[0])))
        words = [
            rf"\left({self._print(f)}\right)" if f.is_Add and not is_alone else self._print(f)
            for f in factors
        ]
        return "".join([*words[:1], *(_gap(*pair) + pair[1] for pair in pairwise(words))])

    def bare(self, expr: sp.Basic) -> str:
        written = str(self._print(expr))
        is_enclosed = isinstance(expr, Binding) and written.startswith(r"\left[")
        is_enclosed |= isinstance(expr, Switch) and written.startswith(r"\left(")
        return written[len(r"\left[") : -len(r"\right]")] if is_enclosed else written

    def _print_binomial(self, expr: sp.Expr, exp: str | None = None) -> str:
        def flat(part: sp.Expr) -> str:
            top, bottom = sp.fraction(sp.together(part))
            return (
                self._print(top)
                if bottom == 1
                else f"{self._juxtaposed([top], False)}/{bottom}"
                if bottom.is_Integer
                else self._print(part)
            )

        written = r"\binom{{{}}}{{{}}}".format(*map(flat, expr.args))
        return written if exp is None else f"{{{written}}}^{{{exp}}}"

    def _as_ordered_terms(self, expr: sp.Expr, order: str | None = None) -> list[sp.Expr]:
        return in_order(expr)


class _Text(StrPrinter):
    def _print_Dummy(self, symbol: sp.Dummy) -> str:
        return str(symbol.name)


class _Plain(StrPrinter):
    def _print(self, expr: object, **settings: object) -> str:
        if isinstance(expr, Smoothed):
            return self._print(expr.as_average())
        if isinstance(expr, Binding):
            return self._bound(expr)
        return str(super()._print(expr, **settings))

    def _bound(self, expr: Binding) -> str:
        x, body = self._print(expr.variable), self.parenthesize(expr.body, PRECEDENCE["Add"])
        ends = f"[{', '.join(map(self._print, expr.args[2:]))}]"
        if isinstance(expr, Minimizer) and expr.args[2:]:
            x = f"{x} in {ends}"
        if isinstance(expr, Mean) and expr.args[2].weights:
            body = f"p_{x} {body}"
        return f"[{expr.operator.format(x=x, ends=ends)} {body}]"

    def _print_Symbol(self, symbol: sp.Symbol) -> str:
        return plain_name(symbol.name)

    _print_Dummy = _print_Symbol

    def _print_Function(self, call: sp.Function) -> str:
        if hasattr(call, "_plain"):
            return str(call._plain(self._print))
        name = {"log": "ln", "gamma": "Γ"}.get(type(call).__name__, type(call).__name__)
        arguments = map(sp.together, call.args) if isinstance(call, sp.binomial) else call.args
        return f"{plain_name(name)}({', '.join(map(self._print, arguments))})"

    def _print_Switch(self, switch: sp.Expr) -> str:
        return "({1} if {0} > 0, else {2})".format(*map(self._print, switch.args))

    def _print_Piecewise(self, cases: sp.Piecewise) -> str:
        arms = (
            f"else {self._print(value)}"
            if test == sp.true
            else f"{self._print(value)} if {self._print(test)}"
            for value, test in cases.args
        )
        return f"({', '.join(arms)})"

    def _print_Equality(self, equation: sp.Eq) -> str:
        return " = ".join(map(self._print, equation.args))

    def _print_Sum(self, total: sp.Sum | sp.Product) -> str:
        sign = "Σ" if isinstance(total, sp.Sum) else "Π"
        signs = ("{}_({}={}..{})".format(sign, *map(self._print, limit)) for limit in total.limits)
        return f"[{' '.join(signs)} {self.parenthesize(total.function, PRECEDENCE['Add'])}]"

    _print_Product = _print_Sum

    def _print_Derivative(self, rate: sp.Derivative) -> str:
        if rate.expr.is_Symbol and rate.derivative_count == 1:
            return f"d{self._print(rate.expr)}/d{self._print(rate.variables[0])}"
        return str(super()._print_Derivative(rate))

    def _print_Add(self, total: sp.Expr, order: str | None = None) -> str:
        return signed_sum(list(map(self._print, in_order(total))))

    def _print_Rational(self, number: sp.Rational) -> str:
        return str(number).replace("-", "−")

    _print_Integer = _print_Rational

    def _print_Float(self, number: sp.Float) -> str:
        return ("−" if number < 0 else "") + str(abs(number))

    def _print_Mul(self, product: sp.Expr) -> str:
        is_negative, above, below = as_fraction(product)
        top, bottom = ([self.parenthesize(f, PRECEDENCE["Add"]) for f in s] for s in (above, below))
        if below == [2] and above and isinstance(above[-1], sp.log) and not above[0].is_Number:
            top, bottom = ["½", *top], []
        return plain_fraction(is_negative, top, bottom)

    def _print_Pow(self, power: sp.Pow, rational: bool = False) -> str:
        base, exponent = power.args
        if exponent.could_extract_minus_sign():
            return self._print_Mul(power)
        whole = (
            base.is_Function
            or isinstance(base, Binding)
            or (base.is_Atom and not (base.is_Rational and (base.q > 1 or base < 0)))
        )
        text = self._print(base) if whole else f"({self._print(base)})"
        return f"√{text}" if exponent == sp.S.Half else text + raised(exponent)

    def _print_Pi(self, _: sp.Expr) -> str:
        return "π"

    def _print_Exp1(self, _: sp.Expr) -> str:
        return "e"

    def _print_Infinity(self, _: sp.Expr) -> str:
        return "∞"

    def _print_NegativeInfinity(self, _: sp.Expr) -> str:
        return "−∞"


def plain_fraction(is_negative: bool, above: list[str], below: list[str]) -> str:
    top, bottom = ("".join(" ·"[w[0].isdigit()] + w for w in side)[1:] for side in (above, below))
    bottom = f"/({bottom})" if len(below) > 1 else f"/{bottom}" if below else ""
    return "−" * is_negative + (top or "1") + bottom


def juxtaposed(factors: list[sp.Expr]) -> str:
    """LaTeX for a product, in this order."""
    return _Latex(_LATEX_SETTINGS)._juxtaposed(factors, False)


def raised(exponent: sp.Expr) -> str:
    if exponent == 1:
        return ""
    is_bare = exponent.is_Symbol or (exponent.is_Integer and exponent > 0)
    return _RAISED.get(exponent) or (f"^{plain(exponent)}" if is_bare else f"^({plain(exponent)})")


def signed_sum(terms: list[str]) -> str:
    later = (f" − {term[1:]}" if term.startswith("−") else f" + {term}" for term in terms[1:])
    return terms[0] + "".join(later)


def latex(expr: sp.Basic) -> str:
    return _Latex(_LATEX_SETTINGS).bare(sp.S(expr))


def text(expr: sp.Basic) -> str:
    return str(_Text().doprint(expr))


def plain(expr: sp.Basic) -> str:
    return str(_Plain().doprint(expr))
