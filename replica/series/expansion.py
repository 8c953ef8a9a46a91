"""An expansion as a result: it prints, typesets, plots and is stored."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import cached_property
from typing import TYPE_CHECKING, Self

import sympy as sp

from replica.controls import Given, by_name
from replica.errors import InputError, UnsupportedError, unknown_name
from replica.inputs import exact
from replica.results.curve import Curve
from replica.results.record import Document, Origin, Record
from replica.runtime.isolation import TakesTurns
from replica.runtime.progress import working
from replica.runtime.spelling import printable
from replica.series.algebra.setting import Setting, typical
from replica.series.calls import checked_order, checked_place
from replica.series.derivation import Derivation, derivation, in_sympy
from replica.series.display.steps import Steps, stages
from replica.series.display.writing import Writing
from replica.series.solving.approach import Centre
from replica.symbolic import trees
from replica.symbolic.bulk import MAX_BITS, TooLargeError
from replica.symbolic.display.columns import COLUMN
from replica.symbolic.statement import Domain, Statement

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Solver = Callable[[Mapping[sp.Symbol, sp.Expr], Sequence[float]], Curve | None]
"""The numerical curve on a grid, given values of the symbols that are open."""


@dataclass(frozen=True, repr=False)
class Expansion(Record, TakesTurns):
    """The series of an observable in a small s: the distance from a point, or 1/control.

    >>> from replica.models import Perceptron
    >>> found = Perceptron().expand("eps_g", order=1)
    >>> found
    ε_g = 1/2 − 2 α/π² + O(α²)
    >>> found.expr
    1/2 - 2*alpha/pi**2 + O(alpha**2)
    """

    kind = "expansion"

    origin: Origin
    observable: str
    centre: Centre
    terms: Mapping[Fraction, sp.Expr]
    """The coefficient of each power of s."""
    omitted: Fraction
    """The exponent of the remainder."""
    steps: Steps = field(default_factory=lambda: Steps(()))
    ranges: Mapping[sp.Symbol, Domain] = field(default_factory=dict)
    """Those of the controls that are left as symbols."""
    further: tuple[tuple[Centre, Fraction], ...] = ()
    """Where the coefficients were expanded in turn, each with the exponent of its remainder."""
    solver: Solver | None = field(default=None, compare=False)
    omitted_logs: int = 0
    """The power of the logarithm in the remainder."""

    @classmethod
    def of(
        cls,
        origin: Origin,
        observable: str,
        found: Derivation,
        ranges: Mapping[sp.Symbol, Domain],
        solver: Solver,
    ) -> Self:
        steps = Steps(stages(found.branch, found.omitted), list(found.terms.values()))
        series = found.centre, found.terms, found.omitted
        return cls(origin, observable, *series, steps, ranges, (), solver, found.omitted_logs)

    @property
    def expr(self) -> sp.Expr:
        """What `series` returns: no names, and an `O` term."""
        return in_sympy(self.centre, self.terms, self.omitted, self.omitted_logs)

    def coefficient(self, exponent: object) -> sp.Expr:
        """That of s to this power, written out. At infinity, 1 means the term in 1/control.

        >>> from replica.models import Perceptron
        >>> Perceptron().expand("eps_g", order=1).coefficient(1)
        -2/pi**2
        """
        power = exact(exponent, "The exponent")
        if not power.is_Rational or power >= self.omitted:
            raise InputError(
                f"This expansion has the exponents below {self.omitted}: ask `expand` for more."
            )
        return self.terms.get(Fraction(power.p, power.q), sp.S.Zero)

    @cached_property
    def _writing(self) -> Writing:
        return Writing(
            self.observable, self.centre, self.terms, self.omitted, self.further, self.omitted_logs
        )

    @property
    def definitions(self) -> dict[sp.Expr, sp.Basic]:
        """Each name in the printed form, with its formula or the equation that it solves."""
        return dict(self._writing.names.definitions)

    def __repr__(self) -> str:
        return printable(self._writing.text())

    def latex(self, column: float = COLUMN) -> str:
        r"""An `aligned` environment that fits the column of a journal. It needs amsmath.

        Args:
            column: the width of a line, in units of the font's size.

        >>> from replica.models import Perceptron
        >>> print(Perceptron().expand("q", order=1).latex()[:47])
        \begin{aligned} {q} &= \frac{2}{\pi}\, {\alpha}
        """
        return self._writing.latex(column)

    def _repr_latex_(self) -> str:
        return f"${self.latex()}$"

    def _repr_html_(self) -> None:  # type: ignore[override]
        """A notebook would prefer it to the mathematics."""

    @property
    def _symbols(self) -> list[sp.Symbol]:
        found = sp.Tuple(*self.terms.values()).free_symbols | self.ranges.keys()
        return sorted(found - {self.centre.variable}, key=str)

    def expand(
        self, symbol: str | sp.Symbol, *, at: object = sp.oo, order: object = 1, side: object = None
    ) -> Self:
        """This expansion with each coefficient expanded in another symbol, such as K at oo.

        >>> from replica.models import CommitteeMachine
        >>> CommitteeMachine(Kp=1).expand("eps_g", order=1).expand("K", order=0).coefficient(1)
        -4/pi**3
        """
        symbols, name = {s.name: s for s in self._symbols}, getattr(symbol, "name", symbol)
        if name not in symbols:
            raise unknown_name("symbol of the coefficients", name, symbols)
        variable, reach, place = symbols[name], checked_order(order), checked_place(at, side)
        controls = {**self.ranges, variable: self.ranges.get(variable, (sp.S.Zero, sp.oo))}
        terms, remainders = dict(self.terms), []
        with working("expand"):
            for power in (power for power, c in self.terms.items() if variable in c.free_symbols):
                statement = Statement(observables={"it": self.terms[power]}, controls=controls)
                found = derivation([statement], variable, place, "it", reach)
                terms[power] = in_sympy(found.centre, found.terms, found.omitted).removeO()
                remainders.append((found.centre, found.omitted))
        further = (*self.further, *sorted(remainders, key=lambda entry: entry[1])[:1])
        return replace(self, terms={p: c for p, c in terms.items() if c != 0}, further=further)

    def plot(
        self,
        ax: "Axes | None" = None,
        span: tuple[float, float] | None = None,
        curve: Curve | None = None,
        values: Given | None = None,
        **keywords: object,
    ) -> "Axes":
        """Each truncation, against the numerical curve. Open symbols take values by name.

        One that was loaded from a file has no theory to solve: give it a `curve`.

        Args:
            span: the interval of the control. By default one in which the truncations part.

        >>> from replica.models import Perceptron
        >>> ax = Perceptron().expand("eps_g", order=2).plot(span=(0, 1))
        """
        from replica.series.display.figure import draw

        symbols, given = {s.name: s for s in self._symbols}, by_name(values, keywords)
        for name in given.keys() - symbols.keys():
            raise unknown_name("symbol", name, symbols)
        usual = {
            s: sp.Rational(f"{float(typical(self.ranges[s], k)):.1g}")
            if s in self.ranges
            else sp.S(3)
            for k, s in enumerate(self._symbols)
        }
        sample = usual | {symbols[name]: exact(value, name) for name, value in given.items()}

        def solved(grid: Sequence[float]) -> Curve | None:
            return curve if curve is not None or not self.solver else self.solver(sample, grid)

        return draw(ax, self.observable, self.centre, self.terms, Setting(sample), span, solved)

    def document(self) -> Document:
        write = trees.Writer()

        def place(centre: Centre, omitted: Fraction) -> Document:
            return {
                "variable": write(centre.variable),
                "at": write(centre.point),
                "side": centre.side,
                "omitted": str(omitted),
            }

        document = {
            **self.origin.document(self.kind),
            "observable": self.observable,
            "text": self._writing.text(),
            "latex": self.latex(),
            "centre": place(self.centre, self.omitted),
            "omitted_logs": self.omitted_logs,
            # Lists, since the order matters and other programs sort the keys of an object.
            "terms": [[str(power), write(c)] for power, c in self.terms.items()],
            "further": [place(*entry) for entry in self.further],
            "ranges": [list(map(write, (s, *ends))) for s, ends in self.ranges.items()],
            "steps": [[title, list(map(write, stage))] for title, stage in self.steps.items()],
            "formulas": write.table,
        }
        try:
            self.from_document(document)
        except TooLargeError as error:
            raise UnsupportedError(f"This would not load again, as {error}: use pickle.") from None
        return document

    @classmethod
    def from_document(cls, document: Document) -> Self:
        formulas = trees.Formulas(document["formulas"])

        def place(entry: Document) -> tuple[Centre, Fraction]:
            side = {1: 1, -1: -1}[entry["side"]]
            centre = Centre(formulas[entry["variable"]], formulas[entry["at"]], side)
            if not centre.variable.is_Symbol:
                raise ValueError("its variable is no symbol")
            return centre, _exponent(entry["omitted"])

        centre, omitted = place(document["centre"])
        terms = {_exponent(power): formulas[k] for power, k in document["terms"]}
        steps = [(t, [formulas[k] for k in rows]) for t, rows in document["steps"]]
        return cls(
            Origin.from_document(document),
            str(document["observable"]),
            centre,
            terms,
            omitted,
            Steps(steps, list(terms.values())),
            {formulas[s]: (formulas[a], formulas[b]) for s, a, b in document["ranges"]},
            tuple(map(place, document["further"])),
            omitted_logs=int(_exponent(document.get("omitted_logs", 0))),
        )


def _exponent(text: str) -> Fraction:
    exponent = Fraction(exact(text, "An exponent"))
    if abs(exponent) > MAX_BITS or exponent.denominator > MAX_BITS:
        raise TooLargeError(MAX_BITS, "on an exponent")
    return exponent
