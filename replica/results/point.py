"""One solution of a theory at one setting of its controls."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Self, TypeVar

import mpmath
import sympy as sp

from replica.errors import InputError, unknown_name
from replica.inputs import MAX_DIGITS, checked_digits, exact
from replica.results.output.table import Table
from replica.results.parisi import Parisi
from replica.results.record import Document, Origin, Record
from replica.results.value import Value

DOMINANT, METASTABLE, UNSTABLE, UNRANKED = "dominant", "metastable", "unstable", "unranked"

ERROR_DIGITS = 2
_LONGEST_NUMBER, _LONGEST_EXPONENT = 2 * MAX_DIGITS, 400
"""In characters. The time to read or print a stored number grows with the cube of the second."""

Entry = TypeVar("Entry")

INCOMPLETE = "INCOMPLETE:"
"""Begins a note that the search is known to have missed something."""


class UnknownValueError(InputError, KeyError):
    """A missing name, as the KeyError that code written for mappings expects."""

    __str__ = InputError.__str__


def looked_up(values: Mapping[str, Entry], name: str | sp.Symbol) -> Entry:
    name = getattr(name, "name", name)
    if name not in values:
        raise UnknownValueError(str(unknown_name("value", name, values)))
    return values[name]


class _Nothing(dict[str, tuple[Value, Value]]):
    """A default that stands in the class, where points of earlier releases find it."""

    __hash__ = object.__hash__  # type: ignore[assignment]


@dataclass(frozen=True, repr=False, eq=False)
class Point(Record, Mapping[str, Value]):
    """A mapping from names to values, each right to `digits` significant digits.

    >>> from replica.models import Storage
    >>> point = Storage().solve(alpha=4, digits=5)
    >>> point["eps_t"], point.branch, point.status, point.violated
    (0.062003, 'ground state', 'dominant', ('replicon',))
    """

    kind = "point"

    origin: Origin
    numbers: Mapping[str, Value]
    errors: Mapping[str, Value]
    """The measured absolute error of each value; for a value of 0, a bound on its size."""
    digits: int
    branch: str = ""
    status: str = DOMINANT
    violated: tuple[str, ...] = ()
    """The conditions of validity that fail here."""
    checked: tuple[str, ...] = ()
    """The conditions of validity that the theory declares. Any other is unchecked."""
    approximation: str = ""
    notes: tuple[str, ...] = ()
    exact: Mapping[str, sp.Expr] = field(default_factory=dict)
    """The values that are rational numbers, exactly."""
    searched: str = ""
    """Where other solutions were looked for. It is empty if the theory can have none."""
    shape: Parisi | None = None
    """q(x), where no finite number of values gives it."""
    enclosures: Mapping[str, tuple[Value, Value]] = _Nothing()
    """After `prove=True`, a lower and an upper bound on each finite value."""

    @property
    def parisi(self) -> Parisi:
        """Parisi's order parameter q(x), which can be called and plotted."""
        return self.shape or Parisi.of_steps(self.numbers, "free_entropy" not in self)

    def matrix(self, name: str) -> mpmath.matrix:
        """The symmetric matrix whose entries are the values name_11, name_12, …

        >>> import sympy as sp
        >>> from replica.models import MultiIndex
        >>> q = MultiIndex(label=lambda z1, z2: sp.sign(z1)).solve(alpha=1, digits=4).matrix("q")
        >>> f"{float(q[0, 0]):.4f} {float(q[1, 1]):.4f}"
        '0.4863 0.0000'
        """
        size = sum(f"{name}_{k}{k}" in self for k in range(1, 10))
        if not size:
            return mpmath.matrix([[self[name]]])
        rows = range(1, size + 1)
        return mpmath.matrix([[self[f"{name}_{min(i, j)}{max(i, j)}"] for j in rows] for i in rows])

    def __getitem__(self, name: str | sp.Symbol) -> Value:
        return looked_up(self.numbers, name)

    def __contains__(self, name: object) -> bool:
        return getattr(name, "name", name) in self.numbers

    def __iter__(self) -> Iterator[str]:
        return iter(self.numbers)

    def __len__(self) -> int:
        return len(self.numbers)

    def _moved(
        self, origin: Origin, numbers: Mapping[str, Value], errors: Mapping[str, Value]
    ) -> "Point":
        """A point of the same kind elsewhere: `dataclasses.replace` at a fifth of its cost."""
        moved = object.__new__(Point)
        moved.__dict__.update(self.__dict__, origin=origin, numbers=numbers, errors=errors)
        return moved

    def remarks(self) -> list[str]:
        """What a reader must know before using the numbers."""
        lines = [
            f"NOT VALID: {name} is negative, so this is no physical state of the model."
            for name in self.violated
        ]
        lines += [*self.background(), *searched_line(self.searched)]
        if self.branch:
            lines.append(f"Conditions of validity: {', '.join(self.checked) or 'none'} checked.")
        return lines

    def background(self) -> list[str]:
        """The remarks that neighbouring points share."""
        named = [f"Approximation: {self.approximation}."] if self.approximation else []
        return [*named, *self.notes]

    def table(self) -> Table:
        label = ", ".join(part for part in (self.branch, self.status) if part)
        rows = [[name, self._shown(name)] for name in self.numbers]
        for row in rows if self.enclosures else ():
            ends = self.enclosures.get(row[0])
            row.append(f"in [{ends[0]}, {ends[1]}]" if ends else "")
        return Table(f"{self.origin} ({label})", (), rows, self.remarks())

    def _shown(self, name: str) -> str:
        value, fraction = self.numbers[name], self.exact.get(name)
        if fraction is not None and 1 < fraction.q < 10**12:
            return f"{value} = {fraction}"
        if not value and self.errors[name]:
            return f"0 (within {self.errors[name]})"
        return str(value)

    def document(self) -> Document:
        bounds = {name: list(map(str, ends)) for name, ends in self.enclosures.items()}
        return {
            **self.origin.document(self.kind),
            "digits": self.digits,
            "values": {name: str(value) for name, value in self.numbers.items()},
            "errors": {name: str(error) for name, error in self.errors.items()},
            "exact": {name: str(value) for name, value in self.exact.items()},
            "branch": self.branch,
            "status": self.status,
            "violated": list(self.violated),
            "checked": list(self.checked),
            "approximation": self.approximation,
            "notes": list(self.notes),
            **({"searched": self.searched} if self.searched else {}),
            **({"parisi": self.shape.document()} if self.shape else {}),
            **({"enclosures": bounds} if bounds else {}),
        }

    @classmethod
    def from_document(cls, document: Document) -> Self:
        digits = checked_digits(document["digits"])
        return cls(
            origin=Origin.from_document(document),
            numbers={name: read_value(text, digits) for name, text in document["values"].items()},
            errors={n: read_value(document["errors"][n], ERROR_DIGITS) for n in document["values"]},
            digits=digits,
            branch=str(document["branch"]),
            status=str(document["status"]),
            violated=tuple(document["violated"]),
            checked=tuple(document["checked"]),
            approximation=str(document["approximation"]),
            notes=tuple(document["notes"]),
            exact={name: exact(text, name) for name, text in document["exact"].items()},
            searched=str(document.get("searched", "")),
            shape=Parisi.from_document(document["parisi"]) if "parisi" in document else None,
            enclosures={
                name: (read_value(lower, digits + 2), read_value(upper, digits + 2))
                for name, (lower, upper) in document.get("enclosures", {}).items()
            },
        )


def searched_line(searched: str) -> list[str]:
    return [f"Searched: {searched}."] if searched else []


def read_value(text: object, digits: int) -> Value:
    """A stored number. It must be a string: a JSON number may already have lost digits."""
    if not isinstance(text, str) or "nan" in text.lower():
        raise ValueError(f"{text!r} is not a decimal string")
    if len(text) > _LONGEST_NUMBER or len(text.lower().partition("e")[2]) > _LONGEST_EXPONENT:
        raise ValueError(f"{text!r:.40} is too long for a number")
    return Value(text, digits)
