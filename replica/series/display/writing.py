"""A series as a paper would set it: terms in order, coefficients factored, and names below."""

from collections.abc import Sequence
from fractions import Fraction

import sympy as sp
from sympy.core.function import AppliedUndef

from replica.errors import ReplicaError
from replica.series.algebra.constants import named_roots
from replica.series.display.steps import defined
from replica.series.solving.approach import Centre, Terms
from replica.symbolic.binding import Binding, Implicit
from replica.symbolic.display import columns
from replica.symbolic.display.forms import factored, product
from replica.symbolic.display.naming import Names
from replica.symbolic.display.printers import (
    as_fraction,
    juxtaposed,
    latex,
    plain,
    plain_fraction,
    raised,
    signed_sum,
)
from replica.symbolic.display.simplifier import simplify

# The digits to which a constant without a closed form is shown.
_SHOWN_DIGITS = 10
# Estimated widths, in the units of `columns.width`: of a character in an exponent, of the space
# beside a factor, of a pair of brackets, and of the space beside a term.
_EXPONENT_WIDTH, _FACTOR_GAP, _BRACKETS_WIDTH, _TERM_GAP = 0.45, 0.1, 1.2, 0.4


class Writing:
    """The text and the LaTeX of one series, which share the names of its constants."""

    def __init__(
        self,
        observable: str,
        centre: Centre,
        terms: Terms,
        omitted: Fraction,
        further: Sequence[tuple[Centre, Fraction]],
        omitted_logs: int = 0,
    ) -> None:
        self._logs = omitted_logs
        self.left, self.powers = sp.Symbol(observable), list(terms)
        self.remainders = [(centre, omitted), *further]
        self.names = names = Names(
            *named_roots([sp.S.Zero if centre.point.is_infinite else centre.point, *terms.values()])
        )
        self._roots = {
            r.name: r
            for e in (centre.point, *terms.values())
            for r in e.atoms(Implicit)
            if hasattr(r, "name")
        }
        simplify(names.constants(), as_factors=True)
        for large in (centre.variable for centre, _ in further if centre.point.is_infinite):
            names.exprs = [_in_inverse(factored(expr), large) for expr in names.exprs]
        self.centre = centre if centre.point.is_infinite else centre._replace(point=names.exprs[0])

    def _value(self, name: sp.Expr, meaning: sp.Basic) -> sp.Expr | None:
        """The numerical value of a named constant that has no closed form, and else None."""
        number = self._roots.get(name, meaning)
        if number.is_Equality or number.free_symbols or not number.has(Binding, Implicit):
            return None
        try:
            return number.evalf(_SHOWN_DIGITS) if not number.atoms(AppliedUndef) else None
        except ReplicaError:
            return None

    def _omitted(self) -> list[tuple[sp.Expr, Centre, Fraction]]:
        """The logarithmic factor, the centre and the exponent of each remainder."""
        (_, omitted), *further = self.remainders
        own = self.centre.logarithm**self._logs, self.centre, omitted
        return [own, *((sp.S.One, centre, power) for centre, power in further)]

    def text(self) -> str:
        pairs = zip(self.powers, self.names.exprs[1:], strict=True)
        terms = [_text_term(c, self.centre, power) for power, c in pairs]
        terms += [f"O({_text_term(f, c, p, c.point.is_finite)})" for f, c, p in self._omitted()]
        lines = [f"{plain(self.left)} = {signed_sum(terms)}"]
        for k, (name, meaning) in enumerate(self.names.definitions.items()):
            value = self._value(name, meaning)
            shown = (
                ""
                if value is None
                else f", so {plain(name)} ≈ {plain(value)}"
                if meaning.is_Equality
                else f" ≈ {plain(value)}"
            )
            lines.append(f"{'     ' if k else 'where'} {defined(name, meaning)}{shown}")
        return "\n".join(lines)

    def latex(self, column: float = columns.COLUMN) -> str:
        names = Names(self.names.exprs, self.names.definitions)
        spare = _latex_term(sp.S.One, self.centre, max(self.powers, default=Fraction(1)))[1]
        while wide := [
            c for c in names.exprs[1:] if c.is_Add and columns.width(c) + spare > column - 4
        ]:
            names.abbreviate(wide[0])
        columns.narrowed(names, column - spare)
        pairs = zip(self.powers, names.exprs[1:], strict=True)
        terms = [_latex_term(c, self.centre, power) for power, c in pairs]
        for factor, centre, power in self._omitted():
            written, size = _latex_power(centre, power, inverse=True)
            if factor != 1:
                written, size = rf"{written}\, {latex(factor)}", size + columns.width(factor)
            terms.append((rf"O\!\left({written or 1}\right)", size + 2))
        rows: list[columns.Row] = [(columns.term(self.left), terms)]
        for name, meaning in names.definitions.items():
            rows.append(columns.row(name, meaning, column))
            if meaning.is_Equality and (value := self._value(name, meaning)) is not None:
                rows.append(columns.row(name, value))
        return columns.broken(rows, column)


def _in_inverse(expr: sp.Expr, x: sp.Symbol) -> sp.Expr:
    """The product with each polynomial in x among its factors written as a power times 1 + …/x."""
    factors = []
    for base, power in (factor.as_base_exp() for factor in sp.Mul.make_args(expr)):
        lead = (
            sp.LT(base, x).as_independent(x)
            if base.is_Add and base.has(x) and base.is_polynomial(x)
            else (1, 1)
        )
        lead = (lead[0] if sp.S(lead[0]).is_Number else 1) * lead[1]
        factors += [lead**power, sp.Add(*(t / lead for t in sp.Add.make_args(base))) ** power]
    return product(factors)


def _base(centre: Centre) -> sp.Expr:
    """The quantity whose powers are shown: the distance, or at infinity the control."""
    return 1 / centre.s if centre.point.is_infinite else centre.s


def _under_one_root(coefficient: sp.Expr, centre: Centre, power: Fraction) -> sp.Expr | None:
    """The term as one product, if the root of its variable can join a root in its coefficient."""
    pairs = (factor.as_base_exp() for factor in sp.Mul.make_args(coefficient))
    has_root = any(base.is_Atom and exponent in (sp.S.Half, -sp.S.Half) for base, exponent in pairs)
    if has_root and abs(power) == Fraction(1, 2) and _base(centre).is_Symbol:
        return coefficient * _base(centre) ** sp.S(-power if centre.point.is_infinite else power)
    return None


def _text_term(
    coefficient: sp.Expr, centre: Centre, power: Fraction, is_remainder: bool = False
) -> str:
    """One term of the series as plain text."""
    if power == 0:
        return plain(coefficient)
    if (whole := _under_one_root(coefficient, centre, power)) is not None:
        return plain(whole)
    (is_negative, *sides), base = as_fraction(coefficient), _base(centre)
    is_whole = base.is_Symbol or (power == 1 and is_remainder)
    word = plain(base) if is_whole else f"({plain(base)})"
    word = f"√{word}" if abs(power) == Fraction(1, 2) else word + raised(sp.S(abs(power)))
    above, below = ([f"({plain(f)})" if f.is_Add else plain(f) for f in side] for side in sides)
    (below if (power > 0) == bool(centre.point.is_infinite) else above).append(word)
    return plain_fraction(is_negative, above, below)


def _latex_power(centre: Centre, power: Fraction, inverse: bool = False) -> columns.Term:
    """A power of the base in LaTeX, and its width."""
    base, exponent = _base(centre), -power if inverse and centre.point.is_infinite else power
    word, size = latex(base), columns.width(base)
    if exponent == Fraction(1, 2):
        return rf"\sqrt{{{word}}}", size + 1
    word, size = (word, size) if base.is_Symbol else (rf"\left({word}\right)", size + 1)
    if exponent in (0, 1):
        return (word, size) if exponent else ("", 0)
    return f"{word}^{{{exponent}}}", size + _EXPONENT_WIDTH * len(str(exponent))


def _latex_term(coefficient: sp.Expr, centre: Centre, power: Fraction) -> columns.Term:
    """One term of the series in LaTeX, and its width."""
    if power == 0:
        return columns.term(coefficient)
    if (whole := _under_one_root(coefficient, centre, power)) is not None:
        return columns.term(whole)
    is_negative, above, below = as_fraction(coefficient)
    word, extent = _latex_power(centre, abs(power))
    top, bottom = (juxtaposed(side) for side in (above, below))
    sizes = [
        sum(columns.width(f) + _FACTOR_GAP + _BRACKETS_WIDTH * f.is_Add for f in side)
        for side in (above, below)
    ]
    top = latex(above[0]) if len(above) == 1 and below else top
    if (power > 0) == bool(centre.point.is_infinite):
        text, extent = rf"\frac{{{top or 1}}}{{{bottom} {word}}}", max(sizes[0], sizes[1] + extent)
    else:
        text = rf"\frac{{{top or 1}}}{{{bottom}}}" if below else top
        text, extent = rf"{text}\, {word}" if text else word, max(sizes) + extent
    return "- " * is_negative + text, extent + _TERM_GAP
