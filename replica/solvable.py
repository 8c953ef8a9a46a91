"""The interface that every problem has, ready-made or a user's own."""

import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import Executor
from contextlib import suppress
from copy import copy
from functools import partial
from types import MappingProxyType
from typing import ClassVar, Self, TypeVar

import sympy as sp

from replica.controls import Control, Given, Request, Values, by_name, read_request
from replica.errors import (
    InputError,
    OutOfReachError,
    PrecisionError,
    ReplicaError,
    UnsupportedError,
)
from replica.inputs import MAX_BUDGET, MAX_ORDER, as_text, checked_digits, exact
from replica.phases.branches.optimum import optimum
from replica.phases.branches.transitions import transitions, with_capacity
from replica.phases.curves import curve
from replica.phases.diagrams import phase_diagram
from replica.phases.solutions import NothingFoundError, chosen, solutions, statement_in_force
from replica.phases.sweep import Sweep
from replica.results.collections import Solutions
from replica.results.curve import Curve
from replica.results.diagram import PhaseDiagram
from replica.results.output.writing import FilePath
from replica.results.point import INCOMPLETE, Point
from replica.results.record import Origin
from replica.results.simulation import Simulation
from replica.results.simulations import Simulations
from replica.results.transition import Transitions
from replica.runtime.progress import working
from replica.symbolic.equations import Equations
from replica.symbolic.statement import Statement

Result = TypeVar("Result")

_USUAL_DIGITS = (15, 9, 6)


def _with_digits(label: str, digits: int | None, compute: Callable[[int], Result]) -> Result:
    """With the digits asked for. If none were, with 15, or fewer where those are out of reach."""
    with working(label):
        if digits is None:
            for usual in _USUAL_DIGITS[:-1]:
                with suppress(PrecisionError):
                    return compute(usual)
            return compute(_USUAL_DIGITS[-1])
        try:
            return compute(digits := checked_digits(digits))
        except OutOfReachError as error:
            # Fewer digits are offered as the remedy only once they are seen to be one.
            with suppress(ReplicaError):
                if digits > _USUAL_DIGITS[-1]:
                    compute(_USUAL_DIGITS[-1])
                    fewer = f"ask for fewer digits, such as {_USUAL_DIGITS[-1]}"
                    error.otherwise = f"{fewer}, or {error.otherwise}"
            raise


def _warned(result: Result, notes: Iterable[str]) -> Result:
    for note in dict.fromkeys(note for note in notes if note.startswith(INCOMPLETE)):
        warnings.warn(note, stacklevel=3)
    return result


class Solvable:
    """What a `Model` and a `Theory` share: all but `theory`, by which one gives the other."""

    name: ClassVar[str] = "model"
    """The name on the command line."""
    _budget: float = 1

    def __init__(
        self, structure: Mapping[str, object], controls: Sequence[Control], settings: Given
    ) -> None:
        declared = {control.name: control for control in controls}
        request = read_request(declared, by_name(settings))
        if request.grids or request.intervals:
            raise InputError("A constructor takes single values: give a sweep to the call.")
        self._structure = dict(structure)
        self._controls = declared
        self._settings = {
            name: declared[name].checked(value) for name, value in by_name(settings).items()
        }

    def __setattr__(self, name: str, value: object) -> None:
        if not name.startswith("_"):
            raise AttributeError(f"Models are immutable: make a new one to change {name}.")
        super().__setattr__(name, value)

    @property
    def controls(self) -> Mapping[str, Control]:
        """The parameters that a call can set, sweep or expand in."""
        return MappingProxyType(self._controls)

    # What a subclass says

    def _statements(self, values: Values) -> Sequence[Statement]:
        """The theories that may be in force, in order: the first that has a solution is.

        A control that is swept or left open has a symbol for its value. The statements keep
        their controls symbolic and are reused from call to call, since each is compiled once.
        """
        raise UnsupportedError(f"{self.name} is not defined by a theory in SymPy.")

    def _solutions(self, values: Values, digits: int, start: Values | None) -> Iterable[Point]:
        """Every solution at these values, the physical one first."""
        origin = self._origin(values)
        return solutions(self._statements(values), values, digits, start, origin, self._budget)

    # The theory

    def _in_force(self, controls: Given | None, keywords: Given) -> Statement:
        values = self._request(controls, keywords).fixed
        return statement_in_force(self._statements(values), values).at(values)

    @property
    def free_entropy(self) -> sp.Expr:
        """ln Z per weight, as a function of the order parameters."""
        return self._in_force(None, {}).require("free_entropy")

    @property
    def equations(self) -> Equations:
        """The saddle-point equations, as a sequence of SymPy equalities."""
        return self._in_force(None, {}).equations

    # Numbers

    def solve(
        self,
        controls: Given | None = None,
        /,
        *,
        digits: int | None = None,
        start: Given | None = None,
        budget: object = None,
        **keywords: object,
    ) -> Point:
        """The physical solution, or the one that Newton's method reaches from `start`."""
        model = self._spending(budget, keywords)
        values = self._numbers("solve", controls, keywords)
        guess = None if start is None else {n: exact(v, n) for n, v in by_name(start).items()}
        found = _with_digits("solve", digits, partial(model._solve, values, start=guess))
        return _warned(found, found.notes)

    def _solve(self, values: Values, digits: int, start: Values | None = None) -> Point:
        try:
            return chosen(self._solutions(values, digits, start), start is not None)
        except NothingFoundError as error:
            raise with_capacity(error, self, values) from None

    def solutions(
        self,
        controls: Given | None = None,
        /,
        *,
        digits: int | None = None,
        budget: object = None,
        **keywords: object,
    ) -> Solutions:
        """All the coexisting solutions that are found, the dominant one first."""
        model = self._spending(budget, keywords)
        values = self._numbers("solutions", controls, keywords)
        points = _with_digits("solutions", digits, partial(model._every_solution, values))
        return _warned(Solutions(self._origin(values), points), points[0].notes)

    def _every_solution(self, values: Values, digits: int) -> tuple[Point, ...]:
        return tuple(self._solutions(values, digits, None))

    def curve(
        self,
        controls: Given | None = None,
        /,
        *,
        digits: int = 10,
        branches: bool = False,
        executor: Executor | None = None,
        budget: object = None,
        **keywords: object,
    ) -> Curve:
        """The dominant solution along a grid of one control; with `branches`, the others too."""
        model, request = self._spending(budget, keywords), self._request(controls, keywords)
        request.expect("curve", grids=1)
        found = curve(model._sweep(request), checked_digits(digits), branches, executor)
        return _warned(found, (note for sample in found.samples for note in sample.point.notes))

    def transitions(
        self,
        controls: Given | None = None,
        /,
        *,
        digits: int | None = None,
        budget: object = None,
        **keywords: object,
    ) -> Transitions:
        """The transitions inside an interval of one control, in ascending order."""
        model, request = self._spending(budget, keywords), self._request(controls, keywords)
        request.expect("transitions", intervals=1)
        found = _with_digits("transitions", digits, partial(model._transitions, request))
        return _warned(found, found.notes)

    def _transitions(self, request: Request, digits: int) -> Transitions:
        return transitions(self._sweep(request), digits)

    def phase_diagram(
        self,
        controls: Given | None = None,
        /,
        *,
        digits: int = 6,
        executor: Executor | None = None,
        budget: object = None,
        **keywords: object,
    ) -> PhaseDiagram:
        """The transitions in an interval of one control, traced along a grid of a second."""
        model, request = self._spending(budget, keywords), self._request(controls, keywords)
        request.expect("phase_diagram", grids=1, intervals=1)
        found = phase_diagram(model, request, checked_digits(digits), executor)
        return _warned(found, found.notes)

    def optimize(
        self,
        observable: str,
        controls: Given | None = None,
        /,
        *,
        over: Given,
        maximize: bool = False,
        digits: int = 15,
        budget: object = None,
        **keywords: object,
    ) -> Point:
        """The point at which `observable` is least, as one control runs over an interval."""
        model = self._spending(budget, keywords)
        intervals = {
            n: tuple(e) if isinstance(e, Iterable) else e for n, e in by_name(over).items()
        }
        request = self._request(by_name(controls, keywords), intervals)
        request.expect("optimize", intervals=1)
        with working("optimize"):
            found = optimum(model._sweep(request), observable, maximize, checked_digits(digits))
        return _warned(found, found.notes)

    def series(
        self,
        observable: str | sp.Symbol,
        controls: Given | None = None,
        /,
        *,
        order: object = 2,
        at: object = 0,
        control: str | sp.Symbol | None = None,
        digits: int | None = None,
        **keywords: object,
    ) -> sp.Expr:
        """The exact expansion about `control` = `at` (0 or oo), through the exponent `order`.

        `control` defaults to the model's first. With `digits`, coefficients are evaluated.
        """
        from replica.series.expansion import expansion

        reach, centre = exact(order, "order"), exact(at, "at")
        if not (reach.is_Rational and 0 <= reach <= MAX_ORDER):
            raise InputError(f"order must be from 0 to {MAX_ORDER}, not {as_text(reach)}.")
        if centre not in (0, sp.oo):
            raise InputError(f"at must be 0 or oo, not {as_text(centre)}.")
        if not self._controls:
            raise UnsupportedError("This theory has no control to expand in.")
        name = getattr(control, "name", control) or next(iter(self._controls))
        given = by_name(controls, keywords)
        if name in given:
            raise InputError(f"{name} is the variable of the series: leave it out.")
        symbol = self._controls[name].symbol if name in self._controls else sp.Symbol(name)
        request = self._request(given, {name: symbol})
        if request.grids or request.intervals:
            raise InputError("series takes one value for each control, not a sweep.")
        wanted = getattr(observable, "name", observable)
        shown = None if digits is None else checked_digits(digits)
        with working("series"):
            statements = self._statements(request.fixed)
            return expansion(statements, wanted, request.fixed, name, centre, reach, shown)

    def simulate(
        self,
        controls: Given | None = None,
        /,
        *,
        size: object = None,
        samples: int = 100,
        seed: int = 0,
        method: str | None = None,
        sweeps: int | None = None,
        start: str | None = None,
        executor: Executor | None = None,
        checkpoint: FilePath | None = None,
        **keywords: object,
    ) -> Simulation | Simulations:
        """Means over `samples` training sets, from an experiment that shares nothing with theory.

        One control may be a grid, and `size` a list. The result depends on `seed`, and not on
        `executor`. Finished sets are saved in the file `checkpoint`, and are not run again.

        A subclass gives `_experiment(values, setup)`: see `replica.simulation.experiment`.
        """
        from replica.simulation.runner import simulate

        build = getattr(self, "_experiment", None)
        if build is None:
            raise UnsupportedError(f"{self.name} has no experiment: it names no examples to draw.")
        return simulate(
            build,
            self._origin,
            self._request(controls, keywords),
            size=size,
            samples=samples,
            seed=seed,
            method=method,
            sweeps=sweeps,
            start=start,
            executor=executor,
            checkpoint=checkpoint,
        )

    # Reading a call

    def _spending(self, budget: object, keywords: dict[str, object]) -> Self:
        """This model with a budget for its searches. If that is a control, it joins `keywords`."""
        if budget is None or "budget" in self._controls:
            keywords.update({} if budget is None else {"budget": budget})
            return self
        if not ((times := exact(budget, "budget")).is_number and 1 <= times <= MAX_BUDGET):
            raise InputError(f"budget must be from 1 to {MAX_BUDGET}, not {as_text(times)}.")
        model = copy(self)
        model._budget = float(times)
        return model

    def _request(self, controls: Given | None, keywords: Given) -> Request:
        return read_request(self._controls, {**self._settings, **by_name(controls, keywords)})

    def _numbers(self, call: str, controls: Given | None, keywords: Given) -> dict[str, sp.Expr]:
        """One exact number for each control."""
        request = self._request(controls, keywords)
        request.expect(call)
        return request.fixed

    def _origin(self, values: Values) -> Origin:
        return Origin(self.name).at(self._structure).at(values)

    def _sweep(self, request: Request) -> Sweep:
        spans: dict[str, Sequence[sp.Expr]] = {**request.grids, **request.intervals}
        ((name, span),) = spans.items()
        return Sweep(self, self._controls[name], span, request.fixed)

    # Showing itself

    def __repr__(self) -> str:
        shown = {**self._structure, **self._settings}
        arguments = ", ".join(f"{name}={as_text(value)}" for name, value in shown.items())
        return f"{type(self).__name__}({arguments})"

    def _repr_latex_(self) -> str | None:
        try:
            return self._in_force(None, {}).latex()
        except ReplicaError:
            return None
