"""A smooth network about its best weights: in theory, and as estimated from data."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
import sympy as sp

from replica.results.output.table import Table, Tabular
from replica.results.record import Document, Origin, Record

_UNRELIABLE = 0.5


@dataclass(frozen=True, repr=False)
class Optimum(Tabular):
    """SymPy expressions if `exact`, and otherwise SymPy floats with the digits asked for."""

    origin: Origin
    weights: Mapping[str, sp.Expr]
    eps_min: sp.Expr
    U: sp.ImmutableMatrix
    """The mean Hessian of the error."""
    V: sp.ImmutableMatrix
    """The mean outer product of the error's gradient."""
    trace: sp.Expr
    """Tr V U⁻¹."""
    exact: bool

    def table(self) -> Table:
        shown = {**self.weights, "eps_min": self.eps_min, "trace": self.trace}
        rows = [[name, str(value)] for name, value in shown.items()]
        for name, matrix in (("U", self.U), ("V", self.V)):
            lines = (matrix if self.exact else matrix.evalf(6)).tolist()
            rows += [["" if n else name, str(line)] for n, line in enumerate(lines)]
        return Table(str(self.origin), (), rows)


@dataclass(frozen=True, repr=False, eq=False)
class Fit(Record):
    """The weights of least training error, and the generalization error that they should have."""

    kind = "fit"

    origin: Origin
    rows: int
    weights: Mapping[str, float]
    eps_t: float
    trace: float
    truncation: float
    """An estimate of the terms in 1/P² that `eps_g` lacks: its distance from leave-one-out."""
    standard_error: float
    """How much `eps_g` would vary from one training set to another."""
    U: np.ndarray
    V: np.ndarray

    @property
    def eps_min(self) -> float:
        return self.eps_t + self.trace / (2 * self.rows)

    @property
    def eps_g(self) -> float:
        return self.eps_t + self.trace / self.rows

    def table(self) -> Table:
        names = ("eps_t", "eps_min", "eps_g", "truncation", "standard_error", "trace")
        shown = [*self.weights.items(), *((name, getattr(self, name)) for name in names)]
        notes = ["Approximation: leading order in 1/P, for independent rows."]
        if self.truncation > _UNRELIABLE * self.trace / self.rows:
            notes.append("NOT RELIABLE: the next order is as large, so cross-validate instead.")
        rows = [[name, f"{value:.6g}"] for name, value in shown]
        return Table(f"{self.origin} ({self.rows} rows)", (), rows, notes)

    def document(self) -> Document:
        return {
            **self.origin.document(self.kind),
            "rows": self.rows,
            "weights": {name: repr(value) for name, value in self.weights.items()},
            "values": {name: repr(getattr(self, name)) for name in (*_STORED, "eps_min", "eps_g")},
            "U": self.U.astype(str).tolist(),
            "V": self.V.astype(str).tolist(),
        }

    @classmethod
    def from_document(cls, document: Document) -> Self:
        origin, weights = Origin.from_document(document), document["weights"]
        # U and V follow the model's list of weights, and a tool may have sorted the keys.
        listed = origin.parameters.get("weights", "")[1:-1].split(", ")
        names = listed if sorted(listed) == sorted(weights) else weights
        return cls(
            origin=origin,
            rows=int(document["rows"]),
            weights={name: float(weights[name]) for name in names},
            U=np.array(document["U"], dtype=float),
            V=np.array(document["V"], dtype=float),
            **{name: float(document["values"][name]) for name in _STORED},
        )


_STORED = ("eps_t", "trace", "truncation", "standard_error")
