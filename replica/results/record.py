"""What every result has: where it came from, a table to show, and a document to store."""

import os
import re
import secrets
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from html import escape
from json import dumps
from pathlib import Path
from typing import Any, ClassVar, Self

from replica.errors import InputError
from replica.inputs import as_text
from replica.version import __version__

FORMAT = 1

FilePath = str | os.PathLike[str]
Document = dict[str, Any]


class _Texts(Mapping[str, str]):
    """Exact values that become text when they are read, as few of a curve's ever are."""

    __slots__ = ("exact",)

    def __init__(self, exact: Mapping[str, object]) -> None:
        self.exact = exact

    def __getitem__(self, name: str) -> str:
        return as_text(self.exact[name])

    def __iter__(self) -> Iterator[str]:
        return iter(self.exact)

    def __len__(self) -> int:
        return len(self.exact)

    def __repr__(self) -> str:
        return repr(dict(self))

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)


@dataclass(frozen=True)
class Origin:
    """The problem that a result answers, as text."""

    model: str
    parameters: Mapping[str, str] = field(default_factory=dict)

    def at(self, values: Mapping[str, object]) -> "Origin":
        """This origin with more parameters."""
        known = self.parameters.exact if type(self.parameters) is _Texts else self.parameters
        return Origin(self.model, _Texts({**known, **values}))

    def __str__(self) -> str:
        return " ".join([self.model, *(f"{k}={v}" for k, v in self.parameters.items())])

    def document(self, kind: str) -> Document:
        """The keys that every stored document begins with."""
        return {
            "format": FORMAT,
            "kind": kind,
            "version": __version__,
            "model": self.model,
            "parameters": dict(self.parameters),
        }

    @classmethod
    def from_document(cls, document: Document) -> "Origin":
        parameters = {str(name): str(text) for name, text in document["parameters"].items()}
        return cls(str(document["model"]), parameters)


@dataclass(frozen=True)
class Table:
    """Text in rows, shown alike in a terminal and in a notebook."""

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    notes: Sequence[str] = ()

    def __str__(self) -> str:
        rows = [row for row in (self.header, *self.rows) if row]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = ["  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
        return "\n".join([self.title, *lines, *self.notes])

    def html(self) -> str:
        def cells(tag: str, row: Iterable[str]) -> str:
            return "".join(f'<{tag} style="text-align:left">{escape(c)}</{tag}>' for c in row)

        rows = [cells("th", self.header), *(cells("td", row) for row in self.rows)]
        body = "".join(f"<tr>{row}</tr>" for row in rows if row)
        notes = "".join(f"<p>{escape(note)}</p>" for note in self.notes)
        # The classes stop MathJax from reading a dollar sign in a user's name as mathematics.
        return (
            '<div class="tex2jax_ignore mathjax_ignore">'
            f"<b>{escape(self.title)}</b><table>{body}</table>{notes}</div>"
        )


class Record:
    """A result. A subclass gives its table and its document, and `replica.load` opens it again."""

    kind: ClassVar[str]
    """The document's "kind". A new one is also listed in `replica.results.files`."""

    def table(self) -> Table:
        raise NotImplementedError

    def document(self) -> Document:
        raise NotImplementedError

    @classmethod
    def from_document(cls, document: Document) -> Self:
        raise NotImplementedError

    def to_json(self, path: FilePath | None = None) -> str:
        """The result as JSON with all its digits, also written to `path` if one is given."""
        text = dumps(self.document(), indent=1, ensure_ascii=False, allow_nan=False)
        if path is not None:
            write_text(path, text + "\n")
        return text

    def __repr__(self) -> str:
        return str(self.table())

    def _repr_html_(self) -> str:
        return self.table().html()


def write_atomically(path: FilePath, write: Callable[[Path], object]) -> None:
    """Has `write` fill a temporary file beside `path`, which then takes its place."""
    target = Path(os.path.realpath(Path(path).expanduser()))
    temporary = target.with_name(f".{secrets.token_hex(6)}{target.suffix}")
    try:
        write(temporary)
        with temporary.open("rb+") as file:
            os.fsync(file.fileno())
        temporary.replace(target)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}.") from error
    finally:
        if temporary.exists():
            temporary.unlink()


def write_text(path: FilePath, text: str) -> None:
    write_atomically(path, lambda file: file.write_text(text, encoding="utf-8", newline=""))


def csv_text(text: str) -> str:
    """A user's text as a CSV cell that a spreadsheet does not run as a formula."""
    return f"'{text}" if re.match(r"\s*[=+\-@]|[\t\r]", text) else text
