"""What every result has: where it came from, and a document to store."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from json import dumps
from typing import Any, ClassVar, Self

from replica.errors import InputError
from replica.inputs import as_text
from replica.results.output.table import Tabular
from replica.results.output.writing import FilePath, write_text
from replica.version import __version__

FORMAT = 1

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

    def __reduce__(self) -> tuple[object, ...]:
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


class Storable:
    """A subclass gives its document, and `replica.load` opens it again."""

    def document(self) -> Document:
        raise NotImplementedError

    @classmethod
    def from_document(cls, document: Document) -> Self:
        raise NotImplementedError

    def to_json(self, path: FilePath | None = None) -> str:
        """The result as JSON with all its digits, also written to `path` if one is given.

        >>> from replica.models import Perceptron
        >>> '"q": "0.486264"' in Perceptron().solve(alpha=1, digits=6).to_json()
        True
        """
        text = dumps(self.document(), indent=1, ensure_ascii=False, allow_nan=False)
        if path is not None:
            write_text(path, text + "\n")
        return text


class Record(Storable, Tabular):
    """A result that shows itself as a table, and can be stored."""

    kind: ClassVar[str]
    """The document's "kind". A new one is also listed in `replica.storage`."""


def require_format(document: Document, path: FilePath) -> None:
    if document["format"] != FORMAT:
        raise InputError(
            f"{path} has format {document['format']!r} and this release reads format {FORMAT}: "
            "upgrade replica-toolkit."
        )
