"""Controls: the named parameters of a problem, their domains, and the values given to them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import sympy as sp

from replica.errors import InputError, unknown_name
from replica.inputs import MAX_GRID, as_text, exact, require_flat

Given = Mapping[Any, Any]
"""Values as a user gives them, keyed by name or by symbol."""

Values = Mapping[str, sp.Expr]
"""Exact values, keyed by name."""


@dataclass(frozen=True)
class Control:
    """A parameter of a problem. Its domain includes the ends."""

    symbol: sp.Symbol
    lower: sp.Expr = -sp.oo
    upper: sp.Expr = sp.oo
    default: sp.Expr | None = None
    """A number, or an expression in other controls."""

    def __post_init__(self) -> None:
        for end in ("lower", "upper"):
            object.__setattr__(self, end, exact(getattr(self, end), end))

    @cached_property
    def name(self) -> str:
        return str(self.symbol.name)

    def checked(self, value: object) -> sp.Expr:
        """`value` made exact, if it is symbolic or inside the domain."""
        number = exact(value, self.name)
        if _is_symbolic(number):
            return number
        if _exceeds(self.lower, number) or _exceeds(number, self.upper):
            raise InputError(f"{self.name} must be {self._domain()}, not {as_text(number)}.")
        return number

    def _domain(self) -> str:
        if self.upper == sp.oo:
            return f"at least {as_text(self.lower)}"
        if self.lower == -sp.oo:
            return f"at most {as_text(self.upper)}"
        return f"from {as_text(self.lower)} to {as_text(self.upper)}"


def _is_symbolic(value: sp.Expr) -> bool:
    return not value.is_Number and bool(value.free_symbols)


def _exceeds(a: sp.Expr, b: sp.Expr) -> bool:
    """a > b, without SymPy's slow reasoning in the usual cases."""
    if a.is_Rational and b.is_Rational:
        return bool(a.p * b.q > b.p * a.q)
    return a is not sp.S.NegativeInfinity and b is not sp.S.Infinity and bool(a > b)


@dataclass(frozen=True)
class Request:
    """The controls of one call, sorted into single values, grids and intervals."""

    fixed: dict[str, sp.Expr] = field(default_factory=dict)
    grids: dict[str, list[sp.Expr]] = field(default_factory=dict)
    intervals: dict[str, tuple[sp.Expr, sp.Expr]] = field(default_factory=dict)

    def unswept(self, call: str) -> dict[str, sp.Expr]:
        """One value for each control, which may be a symbol."""
        if self.grids or self.intervals:
            raise InputError(f"{call} takes one value for each control, not a sweep.")
        return self.fixed

    def expect(self, call: str, *, grids: int = 0, intervals: int = 0) -> None:
        """Insists on this many grids and intervals, and on numbers for everything else."""
        if (len(self.grids), len(self.intervals)) != (grids, intervals):
            wanted = [
                *(["one control as a grid, such as alpha=[1, 2, 3]"] * grids),
                *(["one control as an interval, such as alpha=(0.5, 2)"] * intervals),
            ]
            needs = " and ".join(wanted) or "one value for each control, not a grid or an interval"
            raise InputError(f"{call} takes {needs}.")
        swept = {*self.grids, *self.intervals}
        for name, value in self.fixed.items():
            if {symbol.name for symbol in value.free_symbols} - swept:
                raise InputError(f"{call} needs a number for {name}, as in {name}=1.")


def by_name(given: Given | None, keywords: Given | None = None) -> dict[str, object]:
    """A positional mapping and keyword arguments as one dictionary, keyed by name."""
    if given is not None and not isinstance(given, Mapping):
        raise InputError(f"Give controls by name, as in alpha={given!r}.")
    merged: dict[sp.Symbol | str, object] = {
        getattr(key, "name", key): value for key, value in (given or {}).items()
    }
    for name, value in (keywords or {}).items():
        if name in merged:
            raise InputError(f"{name} is given twice: give it once.")
        merged[name] = value
    return merged


def read_request(controls: Mapping[str, Control], given: Mapping[str, object]) -> Request:
    """Sorts and checks the values given. A control with no value or default is its own symbol."""
    request = Request()
    for name, value in given.items():
        if name not in controls:
            raise unknown_name("control", name, controls)
        if isinstance(value, tuple):
            request.intervals[name] = _interval(controls[name], value)
        elif _is_grid(value):
            request.grids[name] = _grid(controls[name], value)
        else:
            request.fixed[name] = controls[name].checked(value)
    for name, control in controls.items():
        if name not in given:
            request.fixed[name] = control.symbol if control.default is None else control.default
    for name, value in request.fixed.items():
        if value.free_symbols:
            request.fixed[name] = controls[name].checked(substitute(value, request.fixed))
    return request


def substitute(expr: sp.Expr, values: Values) -> sp.Expr:
    """`expr` with each free symbol that is named in `values` replaced."""
    return expr.xreplace({s: values[s.name] for s in expr.free_symbols if s.name in values})


def _is_grid(value: object) -> bool:
    if isinstance(value, np.ndarray):
        return value.ndim > 0
    return isinstance(value, Iterable) and not isinstance(value, str | bytes | Mapping)


def _number(control: Control, value: object) -> sp.Expr:
    number = control.checked(value)
    if _is_symbolic(number):
        raise InputError(f"A grid or interval of {control.name} holds numbers, not {number}.")
    return number


def _interval(control: Control, ends: tuple[object, ...]) -> tuple[sp.Expr, sp.Expr]:
    if len(ends) != 2:
        raise InputError(
            f"An interval of {control.name} has two ends, not {len(ends)}: for a grid, use a list."
        )
    start, stop = sorted(_number(control, end) for end in ends)
    if start == stop:
        raise InputError(f"The interval of {control.name} is empty: give two different ends.")
    return start, stop


def _grid(control: Control, values: Any) -> list[sp.Expr]:
    if not hasattr(values, "__len__"):
        raise InputError(f"Give the grid of {control.name} as a list or an array.")
    require_flat(values, f"The grid of {control.name}")
    if not 0 < len(values) <= MAX_GRID:
        raise InputError(f"A grid of {control.name} has 1 to {MAX_GRID} points, not {len(values)}.")
    if type(values) is np.ndarray and values.dtype == float:
        values = values.tolist()  # Python's floats print several times as fast.
    return [_number(control, value) for value in values]
