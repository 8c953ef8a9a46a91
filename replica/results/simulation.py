"""What an experiment measured at one setting of its controls."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import sympy as sp

from replica.errors import InputError, PrecisionError, unknown_name
from replica.inputs import as_text, exact
from replica.results.output.table import Table, Tabular
from replica.results.output.writing import FilePath
from replica.results.point import UnknownValueError
from replica.results.record import Document, Origin, Record
from replica.runtime.spelling import printable

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from replica.results.simulations import Simulations

_ROUNDING = 1e-9
_THEORY_DIGITS = 10


@dataclass(frozen=True)
class Measurement:
    """A mean over `count` independent training sets, and its standard error."""

    mean: float
    error: float
    count: int

    def deviation(self, expected: Any) -> float:
        """The mean less `expected`, in standard errors."""
        gap = self.mean - float(expected)
        if abs(gap) <= _ROUNDING * abs(self.mean):
            return 0.0
        return gap / self.error if self.error else math.copysign(math.inf, gap)

    def __float__(self) -> float:
        return self.mean

    def __repr__(self) -> str:
        if self.error <= _ROUNDING * abs(self.mean):
            return printable(f"{self.mean:.9g} ± 0")
        places = max(1 - math.floor(math.log10(self.error)), 0)
        return printable(f"{self.mean:.{places}f} ± {self.error:.{places}f}")


@dataclass(frozen=True, repr=False)
class Comparison(Tabular, Mapping[str, float]):
    """For each name, the experiment less the theory, in standard errors."""

    simulation: "Simulation"
    theory: Mapping[str, float]

    def __getitem__(self, name: str) -> float:
        if name not in self.theory:
            raise UnknownValueError(str(unknown_name("value", name, self.theory)))
        return self.simulation[name].deviation(self.theory[name])

    def __iter__(self) -> Iterator[str]:
        return iter(self.theory)

    def __len__(self) -> int:
        return len(self.theory)

    def table(self) -> Table:
        run = self.simulation
        rows = [[n, repr(run[n]), f"{self.theory[n]:.6g}", f"{self[n]:+.1f}"] for n in self]
        return Table(run.title, ("", "experiment", "theory", "standard errors"), rows, run.notes)


@dataclass(frozen=True, repr=False, eq=False)
class Simulation(Record, Mapping[str, Measurement]):
    """A mapping from names to measurements. It is empty if the chains did not mix."""

    kind = "simulation"

    origin: Origin
    controls: Mapping[str, sp.Expr]
    size: int | None
    """None for a model of fixed size, and after an extrapolation."""
    samples: int
    seed: int
    method: str
    measurements: Mapping[str, Measurement]
    left_out: int = 0
    """How many training sets are not in the means. The notes say why."""
    mixing: float | None = None
    """The largest R̂ of any training set: near 1 if all chains mixed, None without chains."""
    notes: tuple[str, ...] = ()

    def __getitem__(self, name: str | sp.Symbol) -> Measurement:
        name = getattr(name, "name", name)
        self._require_means()
        if name not in self.measurements:
            raise UnknownValueError(str(unknown_name("value", name, self.measurements)))
        return self.measurements[name]

    def __contains__(self, name: object) -> bool:
        return getattr(name, "name", name) in self.measurements

    def __iter__(self) -> Iterator[str]:
        return iter(self.measurements)

    def __len__(self) -> int:
        return len(self.measurements)

    def _require_means(self) -> None:
        if not self.measurements:
            raise PrecisionError(" ".join([f"{self.origin} was not averaged.", *self.notes]))

    def compare(self, theory: Any) -> Comparison:
        """Sets this beside a point, a mapping of numbers, or a model solved at these controls."""
        self._require_means()
        if hasattr(theory, "solve"):
            shared = {n: value for n, value in self.controls.items() if n in theory.controls}
            theory = theory.solve(shared, digits=_THEORY_DIGITS)
        if not isinstance(theory, Mapping):
            raise InputError(f"compare takes a model or a point, not {type(theory).__name__}.")
        expected = {name: float(theory[name]) for name in self if name in theory}
        if not expected:
            raise InputError(f"The theory gives none of {', '.join(self)}: compare with another.")
        return Comparison(self, expected)

    def plot(self, name: str = "eps_g", ax: "Axes | None" = None, **style: Any) -> "Axes":
        """One point with its error bar, against α or P if the model has one."""
        return self._alone().plot(name, ax, **style)

    def to_csv(self, path: FilePath | None = None) -> str:
        """A header and one row, also written to `path` if one is given."""
        return self._alone().to_csv(path)

    def _alone(self) -> "Simulations":
        from replica.results.simulations import Simulations

        control = next((n for n in ("alpha", "P", *self.controls) if n in self.controls), None)
        return Simulations(self.origin, control, (self,))

    @property
    def title(self) -> str:
        size = "" if self.size is None else f"size {self.size}, "
        return f"{self.origin} ({size}{self.samples} training sets, {self.method})"

    def table(self) -> Table:
        rows = [[name, repr(value)] for name, value in self.measurements.items()]
        mixing = [] if self.mixing is None else [f"Mixing: R-hat is at most {self.mixing:.3f}."]
        return Table(self.title, (), rows, [*mixing, *self.notes])

    def document(self) -> Document:
        return {
            **self.origin.document(self.kind),
            "controls": {
                name: as_text(value if value.is_Rational else value.evalf(30))
                for name, value in self.controls.items()
            },
            "size": self.size,
            "samples": self.samples,
            "seed": str(self.seed),
            "method": self.method,
            "values": {
                name: {"mean": repr(value.mean), "error": repr(value.error), "count": value.count}
                for name, value in self.measurements.items()
            },
            "left_out": self.left_out,
            "mixing": None if self.mixing is None else repr(self.mixing),
            "notes": list(self.notes),
        }

    @classmethod
    def from_document(cls, document: Document) -> Self:
        return cls(
            origin=Origin.from_document(document),
            controls={name: exact(text, name) for name, text in document["controls"].items()},
            size=None if document["size"] is None else int(document["size"]),
            samples=int(document["samples"]),
            seed=int(document["seed"]),
            method=str(document["method"]),
            measurements={
                name: Measurement(_finite(v["mean"]), _finite(v["error"]), int(v["count"]))
                for name, v in document["values"].items()
            },
            left_out=int(document["left_out"]),
            mixing=None if document["mixing"] is None else _finite(document["mixing"]),
            notes=tuple(map(str, document["notes"])),
        )


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(f"{text!r} is not a finite number")
    return number
