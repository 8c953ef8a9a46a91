"""LaTeX for a list of equations, broken into lines that fit the column of a journal."""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache

import sympy as sp
from sympy.core.alphabets import greeks
from sympy.core.function import AppliedUndef

from replica.symbolic.binding import Binding
from replica.symbolic.display.latex_names import typeset_name
from replica.symbolic.display.naming import Names
from replica.symbolic.display.printers import as_fraction, in_order, is_tall, latex, trails
from replica.symbolic.display.simplifier import simplified_equations
from replica.symbolic.functions import Special
from replica.symbolic.minimum import Minimizer
from replica.symbolic.switch import Switch

COLUMN = 22.0
"""In units of the font's size. A column of 229 points takes 22.9."""

_SIGN, _BRACKETS, _RELATION, _SMALL, _LONG_LEFT = 1.25, 1.2, 1.4, 0.72, 4.5
# The widths of a summation sign, and of the brace and the words of a list of cases.
_SUM, _CASES = 1.8, 3.8
# Those of the indices of a special function, and of what arccos has more than acos.
_MARKS, _ARC = 2.4, 0.8
_MOST_NAMES = 200
_GAP = r"\\[4pt]"
BEFORE_DEFINITIONS = r"\\[10pt]"
"""The wider gap that parts the formulas of a display from the definitions of their names."""

Term = tuple[str, float]
"""LaTeX, and about how wide it is."""
Row = tuple[Term, Sequence[Term]]
"""A left side, and the terms of a right one."""


def in_a_column(
    equations: Sequence[Sequence[sp.Expr]],
    column: float = COLUMN,
    titles: Mapping[sp.Expr, Term] | None = None,
) -> str:
    """Pairs of sides, simplified, with names for the parts that are too wide for a line.

    Args:
        titles: what to write in place of some left sides.
    """
    names = narrowed(simplified_equations(equations), column)
    pairs = zip(names.exprs[::2], names.exprs[1::2], strict=True)
    rows = [(a, row(a, b, column)) for a, b in (*pairs, *names.definitions.items())]
    titled = [((titles or {}).get(a, left), terms) for a, (left, terms) in rows]
    return broken(titled, column, len(names.definitions))


def narrowed(names: Names, column: float = COLUMN) -> Names:
    """Only a sum can be broken, so a term that is too wide gives up its widest part."""
    room = column - 1 - _SIGN
    for _ in range(_MOST_NAMES):
        sides = [*names.exprs, *names.definitions.values()]
        sides = [side for part in sides for side in (part.args if part.is_Equality else [part])]
        terms = (term for side in sides for term in sp.Add.make_args(side))
        wide = (term for term in terms if width(term) > room)
        parts = (max(_inside(term, room), key=width, default=sp.S.Zero) for term in wide)
        if (part := next((p for p in parts if width(p) > 4.5), None)) is None:
            break
        names.abbreviate(part)
    return names


def _inside(expr: sp.Expr, room: float) -> Iterator[sp.Expr]:
    """What could stand on a line of its own, and would be narrower there."""
    for part in expr.args:
        is_narrower = isinstance(part, Binding) and width(part) < width(expr) - 5
        if part.is_Add or ((isinstance(part, sp.Function) or is_narrower) and width(part) <= room):
            yield part
        else:
            yield from _inside(part, room)


def term(expr: sp.Expr) -> Term:
    return latex(expr), width(expr)


def row(left: sp.Expr, right: sp.Basic, column: float = COLUMN) -> Row:
    """`right` may be the equation that defines `left`, and then stands alone."""
    left, right = right.args if right.is_Equality else (left, right)
    if width(left) > column / 2:
        left, right = sp.S.Zero, right - left
    return term(left), list(map(term, in_order(right)))


def broken(rows: Sequence[Row], column: float = COLUMN, definitions: int = 0) -> str:
    """The rows as one display, of which the last so many are `definitions`.

    The equals signs are aligned, unless a long left side would leave too little room.
    """
    margin = max((left[1] for left, _ in rows), default=0)
    widest = max((extent for _, terms in rows for _, extent in terms), default=0)
    is_flush = margin > _LONG_LEFT or margin + 1 + _SIGN + widest > column
    blocks: list[str] = []
    for (left, size), terms in rows:
        indent = 1 if is_flush else margin + 1
        used = (size if is_flush else margin) + _RELATION
        text = f"& {left} =" if is_flush else f"{left} &="
        for k, (written, extent) in enumerate(terms):
            sign = "" if written.startswith("-") else "+" * bool(k)
            extent += _SIGN * bool(k)
            if used + extent > column and (k or is_flush):
                text, used = text + r" \\ & \quad {}", indent
            text, used = f"{text} {sign} {written}".replace("  ", " "), used + extent
        gap = BEFORE_DEFINITIONS if len(rows) - len(blocks) == definitions else _GAP
        blocks.append(f"{gap} {text}" if blocks else text)
    return rf"\begin{{aligned}} {' '.join(blocks)} \end{{aligned}}"


@lru_cache(maxsize=4096)
def width(expr: sp.Expr) -> float:
    if expr.is_Symbol:
        if written := typeset_name(expr.name):
            return 0.6 * len(re.sub(r"\\[A-Za-z]+\{|[{}^_ ]|(?<=\\)[A-Za-z]+", "", written))
        stem, _, index = expr.name.lstrip("_").partition("_")
        is_letter = stem in (*greeks, "eps", "Kp") or len(stem) == 1
        if not is_letter:
            return 0.5 * len(expr.name) + 0.2
        return (1.2 if stem == "Kp" else 0.9 if stem.isupper() else 0.6) + 0.42 * len(index) * (
            index != "hat"
        )
    if expr.is_Number:
        sides = sp.fraction(abs(expr)) if expr.is_Rational else (abs(expr), 1)
        digits = 2 if expr.is_infinite else max(len(str(side)) for side in sides)
        return (
            0.5 * digits + 0.25 * (sides[1] != 1) + 0.8 * bool(expr < 0) + 2.0 * ("e" in str(expr))
        )
    if expr.is_Add:
        return (
            sum(width(-t if t.could_extract_minus_sign() else t) + _SIGN for t in expr.args)
            - _SIGN
            + 0.4
        )
    if expr.is_Mul or (expr.is_Pow and expr.exp.could_extract_minus_sign()):
        is_negative, above, below = as_fraction(expr)
        last = [above.pop()] if trails(above, below) else []
        top, bottom, rest = (
            sum(width(f) + 0.1 + _BRACKETS * (f.is_Add and (len(s) > 1 or not below)) for f in s)
            for s in (above, below, last)
        )
        return max(top, bottom) + rest + 0.25 * bool(below) + 0.8 * is_negative
    if expr.is_Pow or (isinstance(expr, sp.exp) and not is_tall(expr.exp)):
        base, exponent = expr.as_base_exp()
        if exponent == sp.S.Half:
            return width(base) + 1
        return width(base) + _BRACKETS * base.is_Add + _SMALL * width(exponent) + 0.1
    if isinstance(expr, Binding):
        return (
            width(expr.body)
            + 2.8
            + _BRACKETS * expr.body.is_Add
            + 1.4 * ("∫D" not in expr.operator)
            + _SMALL * isinstance(expr, Minimizer) * sum(map(width, expr.args[2:]))
        )
    if isinstance(expr, Switch) and expr.step_argument is not None:
        return width(expr.step_argument) + 2
    if isinstance(expr, Switch):
        tests = (width(test) + 2 for _, test in expr.cases[:-1])
        return max(width(arm) for arm, _ in expr.cases) + max(*tests, 4.2) + _CASES
    if isinstance(expr, sp.Sum | sp.Product):
        return (
            width(expr.function)
            + _BRACKETS * expr.function.is_Add
            + _SUM
            + 0.7 * (len(expr.limits) - 1)
        )
    if isinstance(expr, sp.Piecewise):
        return sum(max(map(width, side)) for side in zip(*expr.args, strict=True)) + _CASES
    if isinstance(expr, sp.binomial):
        return max(map(width, expr.args)) + 1.5
    name = expr.letter if isinstance(expr, Special) else type(expr).__name__
    arguments = expr.args[expr.indices :] if isinstance(expr, Special) else expr.args
    letters = 0.6 if not expr.args or name == "phi" else 0.9 if len(name) == 1 else 0.5 * len(name)
    letters = width(sp.Symbol(name)) if isinstance(expr, AppliedUndef) else letters
    letters += _MARKS * isinstance(expr, Special) + _ARC * isinstance(
        expr, sp.acos | sp.asin | sp.atan
    )
    brackets = 0.4 + 0.7 * any(not a.is_Atom for a in arguments)
    return letters + sum(width(a) + 0.4 for a in arguments) + brackets * bool(arguments)
