"""Averages over a table of numbers, which is one node of a formula however long it is."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from typing import Self

import numpy as np
import sympy as sp
from numpy.typing import NDArray
from sympy.printing.printer import Printer

from replica.errors import UnsupportedError
from replica.inputs import exact
from replica.symbolic.binding import Binding, evaluated_to

MAX_ROWS, MAX_WRITTEN = 10**7, 64


@dataclass(frozen=True, eq=False)
class Column:
    """Doubles, which stand for the decimals that they print as, unless more is known of them."""

    floats: NDArray[np.float64]
    entries: tuple[sp.Expr, ...] | None = None
    power: sp.Expr | None = None
    """If given, the entries are the whole numbers 1, 2, … to this power."""
    doubt: float = 0.0
    """How far each entry may be off, if it was computed in doubles."""

    @classmethod
    def of_powers(cls, power: sp.Expr, count: int) -> Self:
        return cls(np.arange(1.0, count + 1) ** float(power), power=power)

    def only(self, kept: NDArray[np.bool_]) -> "Column":
        entries = self.entries and tuple(compress(self.entries, kept))
        return self if kept.all() else Column(self.floats[kept], entries, doubt=self.doubt)

    def __len__(self) -> int:
        return len(self.floats)

    def __getitem__(self, row: int) -> sp.Expr:
        if self.power is not None:
            return sp.Integer(row + 1) ** self.power
        return self.entries[row] if self.entries else exact(self.floats[row])

    @cached_property
    def digest(self) -> str:
        said = str((self.entries, self.power, self.doubt)).encode()
        return hashlib.sha256(self.floats.tobytes() + said).hexdigest()[:16]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Column) and self.digest == other.digest

    def __hash__(self) -> int:
        return hash(self.digest)

    def __repr__(self) -> str:
        if len(self) <= 8:
            return str([self[row] for row in range(len(self))])
        return f"<{len(self)} values, {self.digest}>"


class Rows(sp.AtomicExpr):
    """The `values` that a variable takes, each with a weight and a `Companion`, by default 1."""

    is_number = False
    is_commutative = True
    values: Column
    weights: Column | None
    companions: Column | None

    def __new__(
        cls, values: Column, weights: Column | None = None, companions: Column | None = None
    ) -> Self:
        rows = super().__new__(cls)
        rows.values, rows.weights, rows.companions = values, weights, companions
        return rows

    def __getnewargs__(self) -> tuple[Column | None, ...]:
        return self.values, self.weights, self.companions

    def __getstate__(self) -> None:
        return None

    def _hashable_content(self) -> tuple[str, ...]:
        return tuple(column.digest if column else "" for column in self.__getnewargs__())

    def _sympystr(self, printer: Printer) -> str:
        return f"{self.values}" + (f" weighted by {self.weights}" if self.weights else "")


class Companion(sp.Function):
    """Inside a `Mean` over x, Companion(x) is the other entry of the same row."""

    nargs = 1
    is_number = False

    def _latex(self, printer: Printer, exp: str = "") -> str:
        return rf"p_{{{printer._print(self.args[0])}}}" + f"^{{{exp}}}" * bool(exp)


class Mean(Binding):
    """Mean(f, x, rows) is the sum over the rows of their weight times f, over their number."""

    has_fixed_measure = is_discrete = True
    operator = "mean over {x} of"

    def __new__(cls, body: sp.Expr, x: sp.Symbol, rows: Rows) -> sp.Expr:
        body = sp.S(body)
        if body == 0 or (rows.weights is None and x not in body.free_symbols):
            return body
        return sp.Expr.__new__(cls, body, x, rows)

    def _eval_derivative(self, symbol: sp.Symbol) -> sp.Expr:
        return self.with_body(self.body.diff(symbol) if symbol != self.variable else sp.S.Zero)

    def _eval_evalf(self, bits: int) -> sp.Expr | None:
        return evaluated_to(self, bits)

    @property
    def legend(self) -> str:
        """Its definition, as a sentence of LaTeX, for a report that shows it."""
        rows, x = self.args[2], sp.latex(sp.Symbol(self.variable.name.lstrip("_")))
        paired = (
            rf", each with its own weight $p_{{{x}}}$" if rows.weights or rows.companions else ""
        )
        return (
            rf"$\langle \cdots \rangle_{{{x}}}$ is the mean over the {len(rows.values)} values of "
            f"${x}$ that the model lists{paired}."
        )

    def as_terms_of_rows(self) -> sp.Expr:
        x, rows = self.variable, self.args[2]
        if len(rows.values) > MAX_WRITTEN or rows.values.doubt:
            raise UnsupportedError(
                f"A series or code needs a spectrum of at most {MAX_WRITTEN} exact values: "
                "give fewer, or a law from sympy.stats."
            )
        terms = []
        for k in range(len(rows.values)):
            paired = {Companion(x): rows.companions[k]} if rows.companions else {}
            weight = rows.weights[k] if rows.weights else 1
            terms.append(weight * self.body.xreplace({**paired, x: rows.values[k]}))
        return sp.Add(*terms) / len(terms)

    def doit(self, **hints: object) -> sp.Expr:
        short = len(self.args[2].values) <= MAX_WRITTEN and not self.args[2].values.doubt
        return self.as_terms_of_rows().doit(**hints) if short else self

    def _numpycode(self, printer: Printer) -> str:
        return f"({printer._print(self.as_terms_of_rows())})"

    _mpmathcode = _pythoncode = _numpycode

    def _latex(self, printer: Printer) -> str:
        x, body = printer._print(self.variable), printer._print(self.body)
        weight = rf"p_{{{x}}}\," if self.args[2].weights else ""
        inside = rf"\left({body}\right)" if weight and self.body.is_Add else body
        return rf"\left\langle {weight} {inside} \right\rangle_{{{x}}}"


WHOLE_NUMBERS = Rows(Column(np.zeros(0)))
"""Stands for the rows 0, 1, 2, … of a sum without an end."""


class EndlessSum(Mean):
    """EndlessSum(f, k) is the sum of f over k = 0, 1, 2, …, whose terms must fall off quickly."""

    operator = "sum over {x} = 0, 1, … of"
    legend = ""

    def __new__(cls, body: sp.Expr, k: sp.Symbol, rows: Rows = WHOLE_NUMBERS) -> sp.Expr:
        return sp.S.Zero if body == 0 else sp.Expr.__new__(cls, sp.S(body), k, rows)

    def as_terms_of_rows(self) -> sp.Expr:
        raise UnsupportedError(
            "A series or code needs variables with finitely many values: give the first "
            f"{MAX_WRITTEN} or fewer as a FiniteRV."
        )

    def doit(self, **hints: object) -> sp.Expr:
        return self

    def _latex(self, printer: Printer) -> str:
        k, body = printer._print(self.variable), printer._print(self.body)
        return rf"\left[\sum_{{{k} = 0}}^\infty {body}\right]"


def mean_over_modes(body: sp.Expr, x: sp.Symbol, rows: Rows) -> sp.Expr:
    """With the rows at x = 0 written apart, before a later substitution can cancel x against x."""
    live = rows.values.floats != 0
    if live.all():
        return Mean(body, x, rows)
    kept = Rows(*(column and column.only(live) for column in rows.__getnewargs__()))  # type: ignore[arg-type]
    idle = 0 if rows.weights else body.xreplace({Companion(x): sp.S.Zero, x: sp.S.Zero})
    share = sp.Rational(int(live.sum()), len(live))
    return share * Mean(body, x, kept) + (1 - share) * idle


def long_sum(total: sp.Sum) -> sp.Expr | None:
    """A sum over many whole numbers, as one node."""
    (k, first, last), *others = total.limits
    count = last - first + 1
    if others or not (first.is_Integer and count.is_Integer) or count <= MAX_WRITTEN:
        return None
    if count > MAX_ROWS:
        raise UnsupportedError(f"A sum of {count} terms is past the limit of {MAX_ROWS}.")
    return count * Mean(total.function, k, Rows(Column(np.arange(float(first), float(last) + 1))))
