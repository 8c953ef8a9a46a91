"""How the order parameters of an expansion were found, laid out for a reader."""

from collections.abc import Iterator, Mapping, Sequence
from fractions import Fraction

import sympy as sp

from replica.runtime.spelling import printable
from replica.series.algebra.constants import named_roots
from replica.series.algebra.field import readable
from replica.series.algebra.power_series import UNIT
from replica.series.solving.branch import Branch, Leading, S, coefficient_name
from replica.symbolic.binding import Binding, Implicit
from replica.symbolic.display.columns import COLUMN, broken, narrowed, row
from replica.symbolic.display.naming import Names
from replica.symbolic.display.printers import latex_text, plain
from replica.symbolic.display.simplifier import simplify, with_sides_reduced
from replica.symbolic.equations import Equations

Stage = tuple[str, Sequence[sp.Eq]]


class Steps(Mapping[str, Equations]):
    """The ansatz, and at each order the equations and what solves them."""

    def __init__(self, stages: Sequence[Stage], result: Sequence[sp.Expr] = ()) -> None:
        """The coefficients of the `result` choose the names, so that both have the same."""
        self._result = [c for c in result if not c.has(Binding, Implicit)]
        self._stages = {title: Equations(equations) for title, equations in stages}

    def __getitem__(self, title: str) -> Equations:
        return self._stages[title]

    def __iter__(self) -> Iterator[str]:
        return iter(self._stages)

    def __len__(self) -> int:
        return len(self._stages)

    def _names(self) -> Names:
        """The sides of all the equations, with their roots and recurring parts named."""
        sides = [side for stage in self.values() for equation in stage for side in equation.args]
        names = Names(*named_roots([*self._result, *sides])).constants()
        simplify(names)
        names.exprs = names.exprs[len(self._result) :]
        return with_sides_reduced(names.without_unused())

    def _blocks(self, names: Names) -> Iterator[tuple[str, list[tuple[sp.Expr, sp.Basic]]]]:
        """Each stage's title and equations as they are shown, and then the definitions."""
        pairs = zip(names.exprs[::2], names.exprs[1::2], strict=True)
        for title, stage in self.items():
            rows = [next(pairs) for _ in stage]
            yield title, [(left, right) for left, right in rows if left != right]
        if names.definitions:
            yield "where", list(names.definitions.items())

    def __repr__(self) -> str:
        lines = []
        for title, rows in self._blocks(self._names()):
            lines += [f"{title}:", *(f"  {defined(left, right)}" for left, right in rows)] * bool(
                rows
            )
        return printable("\n".join(lines) or "There is no order parameter to solve for.")

    def latex(self, column: float = COLUMN) -> str:
        blocks = (
            rf"{latex_text(title)} \\ {broken([row(*pair, column) for pair in rows], column)}"
            for title, rows in self._blocks(narrowed(self._names(), column))
            if rows
        )
        return r"\begin{array}{l} " + r" \\[8pt] ".join(blocks) + r" \end{array}"

    def _repr_latex_(self) -> str | None:
        return f"${self.latex()}$" if self else None


def defined(name: sp.Expr, meaning: sp.Basic) -> str:
    """The line of text that defines a name, by its formula or by the equation that it solves."""
    if meaning.is_Equality:
        return f"{plain(name)} solves {plain(meaning.lhs)} = {plain(meaning.rhs)}"
    return f"{plain(name)} = {plain(meaning)}"


def stages(branch: Branch | None, omitted: Fraction) -> list[Stage]:
    """The titles and equations of the steps: the ansatz, and then each order."""
    if branch is None or not branch.equations.statement.unknowns:
        return []
    equations, field = branch.equations, branch.field
    s = sp.Symbol("s" if "s" not in map(str, equations.statement.controls) else "sigma")
    exponents = sorted(
        {0, *(k for terms in branch.terms.values() for k in terms if k < omitted * UNIT)}
    )
    letters = equations.letters()
    stems = {x: x if equations.formulas else sp.Symbol(next(letters)) for x in branch.terms}
    symbols = {
        x: {
            k: sp.Symbol(coefficient_name(stem, j), **x.assumptions0 if not j else {})
            for j, k in enumerate(exponents)
        }
        for x, stem in stems.items()
    }
    sums = {
        x: sp.Add(*(c * s ** sp.Rational(k, UNIT) for k, c in own.items()))
        for x, own in symbols.items()
    }
    formulas = equations.formulas or {x: x for x in branch.terms}
    ansatz = [(p, formula.xreplace({**sums, S: s})) for p, formula in formulas.items()]
    found = [("ansatz", [(s, equations.centre.s), *ansatz])]
    for inner in _nested(branch.leading.inner):
        found.append((f"leading order of {', '.join(map(str, inner.limits))}", _leading(inner, {})))
    if branch.terms:
        heads = {x: own[0] for x, own in symbols.items()}
        found.append(("leading order", _leading(branch.leading, heads)))
    jacobian = [list(map(field.element, line)) for line in branch.leading.jacobian.tolist()]
    for k in exponents[1:]:
        values = [terms.get(k, field.zero) for terms in branch.terms.values()]
        unknowns = [own[k] for own in symbols.values()]
        rows = [
            (
                sp.Add(*(readable(entry) * c for entry, c in zip(line, unknowns, strict=True))),
                readable(field.dot(list(zip(line, values, strict=True)))),
            )
            for line in jacobian
        ]
        rows += [(c, readable(value)) for c, value in zip(unknowns, values, strict=True)]
        found.append((f"order {Fraction(k, UNIT)}", list(dict.fromkeys(rows))))
    return [(title, [sp.Eq(*pair, evaluate=False) for pair in rows]) for title, rows in found]


def _nested(leading: Leading | None) -> list[Leading]:
    """A leading solution and those inside it, innermost first."""
    return [] if leading is None else [*_nested(leading.inner), leading]


def _leading(leading: Leading, heads: Mapping[sp.Symbol, sp.Expr]) -> list[tuple[sp.Expr, sp.Expr]]:
    """The leading equations and their solution, as pairs of a left side and a right."""
    rows = [(sp.S.Zero, sp.numer(sp.together(e.xreplace(heads)))) for e in leading.equations]
    return rows + [(x.xreplace(heads), limit) for x, limit in leading.limits.items()]
