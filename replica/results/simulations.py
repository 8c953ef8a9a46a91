"""Experiments along a grid of one control, at several sizes, or both."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from replica.errors import InputError, unknown_name
from replica.inputs import as_text, whole_number
from replica.results.output.columns import Cell, Columnar
from replica.results.output.style import axes, label
from replica.results.output.table import Table
from replica.results.record import Document, Origin
from replica.results.simulation import Comparison, Measurement, Simulation

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_POOR_FIT = 1e-3


@dataclass(frozen=True, repr=False, eq=False)
class Simulations(Columnar):
    """A sequence of simulations, by size and then along the grid."""

    kind = "simulations"

    origin: Origin
    control: str | None
    """The name of the control that is swept, if one is."""
    runs: tuple[Simulation, ...]

    def __len__(self) -> int:
        return len(self.runs)

    def __iter__(self) -> Iterator[Simulation]:
        return iter(self.runs)

    def __getitem__(self, key: Any) -> Any:
        """A run by its number; by name, the array of the control, the sizes or a value's means."""
        if isinstance(key, int | np.integer | slice):
            return self.runs[key]
        name = getattr(key, "name", key)
        if name == self.control:
            return np.array([float(run.controls[name]) for run in self])
        if name == "size":
            return np.array([run.size for run in self])
        return np.array([run[name].mean for run in self])

    def errors(self, name: str) -> np.ndarray:
        """The standard errors that go with `self[name]`."""
        return np.array([run[name].error for run in self])

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys(name for run in self for name in run))

    def extrapolate(self, order: int = 1) -> "Simulation | Simulations":
        """The limit of infinite size, from a weighted fit of a polynomial in 1/N."""
        order = whole_number(order, "order", 1, 4)
        groups = self._grouped(lambda run: tuple(run.controls.values()))
        limits = tuple(_limit(runs, order) for runs in groups)
        return limits[0] if self.control is None else replace(self, runs=limits)

    def compare(self, model: Any) -> list[Comparison]:
        """Each run beside the model's solution at its controls."""
        return [run.compare(model) for run in self if run]

    def plot(self, name: str = "eps_g", ax: "Axes | None" = None, **style: Any) -> "Axes":
        """Points with error bars, against the control or else against 1/N.

        Over a theory: `runs.plot("eps_g", ax=curve.plot("eps_g"))`.
        """
        if name not in self.names:
            raise unknown_name("value", name, self.names)
        ax = axes(ax)
        for group in self._grouped(lambda run: self.control and run.size):
            runs = [run for run in group if name in run]
            size = self.control and group[0].size
            legend = f"$N = {size}$" if size else "experiment"
            look: dict[str, Any] = {"fmt": "o", "markersize": 4, "label": legend}
            means, errors = [r[name].mean for r in runs], [r[name].error for r in runs]
            ax.errorbar([self._abscissa(r) for r in runs], means, errors, **(look | style))
        ax.set_xlabel(label(self.control) if self.control else "$1/N$")
        ax.set_ylabel(ax.get_ylabel() or label(name))
        ax.legend()
        return ax

    def _abscissa(self, run: Simulation) -> float:
        if self.control:
            return float(run.controls[self.control])
        return 1 / run.size if run.size else 0.0

    def _grouped(self, key: Callable[[Simulation], Hashable]) -> list[list[Simulation]]:
        groups: dict[Hashable, list[Simulation]] = {}
        for run in self:
            groups.setdefault(key(run), []).append(run)
        return list(groups.values())

    def _places(self) -> dict[str, list[Any]]:
        """The columns that tell the runs apart."""
        places: dict[str, list[Any]] = {}
        if self.control:
            places[self.control] = [run.controls[self.control] for run in self]
        if all(run.size for run in self):
            places["size"] = [run.size for run in self]
        return places

    def columns(self) -> dict[str, list[Cell]]:
        """One row a run."""
        columns = {name: self[name].tolist() for name in self._places()}
        for name in self.names:
            columns[name] = [run[name].mean if name in run else None for run in self]
            columns[f"{name}_error"] = [run[name].error if name in run else None for run in self]
        return columns | {"left_out": [run.left_out for run in self]}

    def table(self) -> Table:
        places, names = self._places(), self.names
        rows, notes = [], []
        for number, run in enumerate(self):
            place = {name: as_text(column[number]) for name, column in places.items()}
            rows.append([*place.values(), *(repr(run[n]) if n in run else "-" for n in names)])
            where = " ".join(f"{name}={text}" for name, text in place.items())
            notes += [f"{where}: {note}" for note in run.notes]
        methods = ", ".join(dict.fromkeys(run.method for run in self))
        title = f"{self.origin} ({self.runs[0].samples} training sets each, {methods})"
        return Table(title, [*places, *names], rows, notes)

    def document(self) -> Document:
        runs = [run.document() for run in self]
        return {**self.origin.document(self.kind), "control": self.control, "runs": runs}

    @classmethod
    def from_document(cls, document: Document) -> Self:
        runs, control = tuple(map(Simulation.from_document, document["runs"])), document["control"]
        if not runs or (control is not None and any(control not in r.controls for r in runs)):
            raise ValueError("its runs do not match its control")
        return cls(Origin.from_document(document), control, runs)


def _limit(group: Sequence[Simulation], order: int) -> Simulation:
    from scipy.special import chdtrc

    runs = [run for run in group if run and run.size]
    if len(runs) <= order:
        raise InputError(
            f"A fit of order {order} in 1/N needs means at {order + 1} sizes or more, not "
            f"{len(runs)}: give a list, as in size=[25, 50, 100]."
        )
    sizes = np.array([run.size for run in runs])
    notes = [f"At size {run.size}: {note}" for run in group for note in run.notes]
    limits = {}
    for name in runs[0]:
        if all(name in run for run in runs):
            limits[name], misfit = _intercept(1 / sizes, [run[name] for run in runs], order)
            freedom = len(runs) - order - 1
            if freedom and chdtrc(freedom, misfit) < _POOR_FIT:
                notes.append(
                    f"POOR FIT of {name}, with χ² = {misfit:.1f} for {freedom} degrees of "
                    "freedom: raise the order or the sizes."
                )
    return replace(
        runs[0],
        size=None,
        samples=sum(run.samples for run in runs),
        method=f"extrapolated in 1/N from sizes {', '.join(map(str, sizes))}",
        measurements=limits,
        left_out=sum(run.left_out for run in runs),
        mixing=max((run.mixing for run in runs if run.mixing is not None), default=None),
        notes=tuple(notes),
    )


def _intercept(
    x: np.ndarray, values: Sequence[Measurement], order: int
) -> tuple[Measurement, float]:
    """The fitted value at x = 0, and the χ² of the fit."""
    means, errors = np.array([(value.mean, value.error) for value in values]).T
    # A mean with no scatter is not infinitely precise: a rare event may just not have been seen.
    scales = np.where(errors > 0, errors, errors.max() or 1.0)
    design = np.vander(x / x.max(), order + 1, increasing=True)
    estimator = np.linalg.pinv(design / scales[:, None]) / scales
    fit = estimator @ (means - means[0])
    misfit = float(np.sum(((design @ fit + means[0] - means) / scales) ** 2))
    error = float(np.linalg.norm(estimator[0] * scales)) if errors.any() else 0.0
    count = sum(value.count for value in values)
    return Measurement(float(fit[0] + means[0]), error, count), misfit
