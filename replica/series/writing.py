"""A series as a paper would set it: terms in order, coefficients factored, and names below."""

from collections.abc import Sequence
from fractions import Fraction

import sympy as sp

from replica.errors import ReplicaError
from replica.series.approach import Centre, Terms
from replica.series.constants import named_roots
from replica.series.monomials import factored, name_products
from replica.series.steps import defined
from replica.symbolic.binding import Binding, Implicit
from replica.symbolic.display import columns
from replica.symbolic.display.naming import Names
from replica.symbolic.display.printers import latex, plain, raised, signed_sum

_SHOWN_DIGITS = 10


class Writing:
    def __init__(
        self,
        observable: str,
        centre: Centre,
        terms: Terms,
        omitted: Fraction,
        further: Sequence[tuple[Centre, Fraction]],
    ) -> None:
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
        names.constants()
        if not sp.Tuple(*terms.values()).has(sp.Float):
            name_products(names)
            names.exprs = factored(names.exprs) if further else names.exprs
            for large in (centre.variable for centre, _ in further if centre.point.is_infinite):
                names.exprs = [_in_inverse(expr, large) for expr in names.exprs]
        names.exprs = list(map(_oriented, names.exprs))
        names.recurring()
        self.centre = centre if centre.point.is_infinite else centre._replace(point=names.exprs[0])

    def _value(self, name: sp.Expr, meaning: sp.Basic) -> sp.Expr | None:
        number = self._roots.get(name, meaning)
        if number.is_Equality or number.free_symbols or not number.has(Binding, Implicit):
            return None
        try:
            return (
                number.evalf(_SHOWN_DIGITS)
                if not number.atoms(sp.core.function.AppliedUndef)
                else None
            )
        except ReplicaError:
            return None

    def text(self) -> str:
        pairs = zip(self.powers, self.names.exprs[1:], strict=True)
        terms = [_text_term(c, self.centre, power) for power, c in pairs]
        places = [self.centre, *(centre for centre, _ in self.remainders[1:])]
        terms += [
            f"O({_text_term(sp.S.One, c, p)})"
            for c, (_, p) in zip(places, self.remainders, strict=True)
        ]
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

    def latex(self) -> str:
        names = Names(self.names.exprs, self.names.definitions)
        spare = _latex_term(sp.S.One, self.centre, max(self.powers, default=Fraction(1)))[1]
        while wide := [
            c for c in names.exprs[1:] if c.is_Add and columns.width(c) + spare > columns.COLUMN - 4
        ]:
            names.abbreviate(wide[0])
        columns.narrowed(names, spare)
        pairs = zip(self.powers, names.exprs[1:], strict=True)
        terms = [_latex_term(c, self.centre, power) for power, c in pairs]
        places = [self.centre, *(centre for centre, _ in self.remainders[1:])]
        for centre, (_, power) in zip(places, self.remainders, strict=True):
            written, size = _latex_power(centre, power, inverse=True)
            terms.append((rf"O\!\left({written or 1}\right)", size + 2))
        rows = [(columns.term(self.left), terms)]
        for name, meaning in names.definitions.items():
            rows.append(columns.row(name, meaning))
            if meaning.is_Equality and (value := self._value(name, meaning)) is not None:
                rows.append(columns.row(name, value))
        return columns.broken(rows)


def _in_inverse(product: sp.Expr, x: sp.Symbol) -> sp.Expr:
    """With each polynomial in x among its factors written as 1 + …/x."""
    factors = []
    for base, power in (factor.as_base_exp() for factor in sp.Mul.make_args(product)):
        lead = (
            sp.LT(base, x).as_independent(x)
            if base.is_Add and base.has(x) and base.is_polynomial(x)
            else (1, 1)
        )
        lead = (lead[0] if sp.S(lead[0]).is_Number else 1) * lead[1]
        factors += [lead**power, sp.Add(*(t / lead for t in sp.Add.make_args(base))) ** power]
    return sp.Mul(*factors)


def _oriented(expr: sp.Expr) -> sp.Expr:
    """With each sum that is a factor made positive, or begun with a positive constant."""
    sign, factors = 1, []
    for factor in sp.Mul.make_args(expr) if not expr.is_Add else ():
        base, power = factor.as_base_exp()
        is_negative = (
            base.is_negative if base.is_number else base.is_Add and _is_mostly_negative(base)
        )
        if base.is_Add and power.is_Integer and is_negative:
            sign, factor = sign * (-1) ** int(power % 2), (-base) ** power
        factors.append(factor)
    if expr.is_Add:
        return expr
    scale, rest = sp.Mul(*factors).as_coeff_Mul() if len(factors) != 2 else (factors[0], factors[1])
    is_bracketed = scale.is_Number and rest.is_Add and sign * scale != 1
    return sp.Mul(sign * scale, rest, evaluate=False) if is_bracketed else sign * scale * rest


def _is_mostly_negative(total: sp.Expr) -> bool:
    constant = total.as_coeff_Add()[0]
    has_names = total.has(sp.core.function.AppliedUndef)
    return (
        bool(constant < 0)
        if has_names and constant
        else all(t.could_extract_minus_sign() for t in total.args)
    )


def _base(centre: Centre) -> sp.Expr:
    """What the powers are of: the distance, or at infinity the control."""
    return 1 / centre.s if centre.point.is_infinite else centre.s


def _split(coefficient: sp.Expr) -> tuple[bool, sp.Expr]:
    scale, rest = coefficient.as_coeff_Mul()
    if not scale < 0:
        return False, coefficient
    return True, rest if scale == -1 else sp.Mul(-scale, rest, evaluate=not rest.is_Add)


def _text_term(coefficient: sp.Expr, centre: Centre, power: Fraction) -> str:
    if power == 0:
        return plain(coefficient)
    (is_negative, size), base = _split(coefficient), _base(centre)
    exponent = sp.S(-power if centre.point.is_infinite else power)
    word = plain(base) if base.is_Symbol else f"({plain(base)})"
    word = f"√{word}" if abs(exponent) == sp.S.Half else word + raised(abs(exponent))
    top, bottom = sp.fraction(size) if not size.has(sp.exp) else (size, sp.S.One)

    def written(part: sp.Expr) -> list[str]:
        return [] if part == 1 else [f"({plain(part)})" if part.is_Add else plain(part)]

    above, below = (
        written(top) + [word] * bool(exponent > 0),
        written(bottom) + [word] * bool(exponent < 0),
    )
    if top.has(sp.exp) and "/" in plain(top) and not top.is_Add:
        above[0] = f"({above[0]})"
    divisor = " ".join(below)
    divisor = f"/({divisor})" if len(below) > 1 or bottom.is_Mul else f"/{divisor}" * bool(below)
    return "−" * is_negative + (" ".join(above) or "1") + divisor


def _latex_power(centre: Centre, power: Fraction, inverse: bool = False) -> columns.Term:
    base, exponent = _base(centre), -power if inverse and centre.point.is_infinite else power
    word, size = latex(base), columns.width(base)
    if exponent == Fraction(1, 2):
        return rf"\sqrt{{{word}}}", size + 1
    word, size = (word, size) if base.is_Symbol else (rf"\left({word}\right)", size + 1)
    if exponent in (0, 1):
        return (word, size) if exponent else ("", 0)
    return f"{word}^{{{exponent}}}", size + 0.45 * len(str(exponent))


def _latex_term(coefficient: sp.Expr, centre: Centre, power: Fraction) -> columns.Term:
    if power == 0:
        return columns.term(coefficient)
    is_negative, size = _split(coefficient)
    word, extent = _latex_power(centre, abs(power))
    top, bottom = sp.fraction(size) if not size.has(sp.exp) else (size, sp.S.One)

    def written(part: sp.Expr) -> str:
        return "" if part == 1 else rf"\left({latex(part)}\right)" if part.is_Add else latex(part)

    if (power > 0) == bool(centre.point.is_infinite):
        text = rf"\frac{{{latex(top)}}}{{{written(bottom)}\, {word}}}"
        extent = max(columns.width(top), columns.width(bottom) + extent + 1) + 0.3
    else:
        text = rf"{written(size)}\, {word}" if size != 1 else word
        extent += columns.width(size) + 1.2 * size.is_Add
    return "- " * is_negative + text, extent
