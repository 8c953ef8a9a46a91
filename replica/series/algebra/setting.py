"""The symbols that stay open in a series: their ranges, and sample values by which signs are told.

An expansion must know the signs of its leading coefficients, and which coefficients vanish. SymPy
can seldom prove either. So a coefficient is evaluated at generic values of its symbols, and a sign
is accepted if it is the same at points spread over their ranges.
"""

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace

import sympy as sp

from replica.errors import ReplicaError, UnsupportedError
from replica.numerics.solvers.effort import effort_of
from replica.numerics.solvers.evaluate import approximately
from replica.numerics.solvers.system import from_coordinate
from replica.symbolic.binding import Binding, Implicit, free_in
from replica.symbolic.functions import H, phi
from replica.symbolic.passes.substitution import UNDEFINED
from replica.symbolic.statement import Domain

# Coordinates at which a sum of terms with both signs is seen to keep its own.
_SIGN_SAMPLES = (-12.0, -5.0, -2.3, -1.1, -0.4, 0.3, 0.9, 2.1, 4.0, 7.0, 12.0)
# The digits of a first evaluation.
ROUGH = 9
# At a large x, each function is within about exp(-this) of its asymptote.
_TAIL_EXPONENTS: dict[type, Callable[[sp.Expr], sp.Expr]] = {
    sp.exp: lambda x: x,
    **dict.fromkeys((sp.tanh, sp.coth, sp.cosh, sp.sinh, sp.sech, sp.csch), lambda x: 2 * x),
    **dict.fromkeys((H, phi), lambda x: x**2 / 2),
    **dict.fromkeys((sp.erf, sp.erfc), lambda x: x**2),
}
# Past this argument, a tail is beyond the digits of any test.
_LARGEST_ARGUMENT = sp.Integer(10**6)


LOG = sp.Dummy("log")
"""Stands for the logarithm of the small quantity."""


class NoSeriesError(UnsupportedError):
    """No expansion was found, for the `cause` that completes the message."""

    def __init__(self, cause: str) -> None:
        super().__init__(
            f"No expansion was found, as {cause}: use `solve` or `curve` near it instead."
        )
        self.cause = cause

    def __reduce__(self) -> tuple[object, ...]:
        return NoSeriesError, (self.cause,)


def typical(domain: Domain, index: int) -> sp.Expr:
    """A generic value in a domain, which is different for each index."""
    (lower, upper), share = domain, sp.Rational(7 + 4 * index, 11 + 2 * index)
    if upper.is_infinite:
        return (0 if lower.is_infinite else lower) + share
    return upper - share if lower.is_infinite else lower + (upper - lower) * share / (4 + share)


@dataclass(frozen=True)
class Setting:
    """The sample values and the ranges of the open symbols, with a cache of what they gave."""

    sample: Mapping[sp.Symbol, sp.Expr] = field(default_factory=dict)
    ranges: Mapping[sp.Symbol, Domain] = field(default_factory=dict)
    """Where each symbol may lie. One that has only a sample stays near it."""
    is_wary: bool = False
    """True if values of functions may hide relations too, as tanh(ln 3) = 4/5 does."""
    memory: dict[object, object] = field(default_factory=dict, compare=False)

    def near(self, values: Mapping[sp.Symbol, sp.Expr]) -> "Setting":
        """The same setting, with these sample values added or replaced."""
        return replace(self, sample={**self.sample, **values}, memory={})

    def value(self, expr: sp.Expr, digits: int = ROUGH) -> sp.Rational:
        """The value of an expression at the sample, with ln s = -20."""
        key = ("value", expr, digits := max(digits, ROUGH))
        if key not in self.memory:
            sampled = expr.xreplace({**self.sample, LOG: sp.Integer(-20)})
            self.memory[key] = approximately(sampled, digits)
        return self.memory[key]

    def is_running(self, expr: sp.Expr) -> bool:
        """Whether an expression holds a variable of integration."""
        return bool(free_in(expr) - self.sample.keys() - {LOG})

    def is_trial(self, expr: sp.Expr) -> bool:
        """Whether an expression holds a symbol that has no range, and stays near its sample."""
        return any(s in self.sample and s not in self.ranges for s in expr.free_symbols)

    def measured(self, expr: sp.Expr, hidden: int | None) -> tuple[sp.Rational, int] | None:
        """The value of an expression at the sample, and its digits; None if it cannot be had.

        Given the digits behind which a term may be `hidden`, the value is close enough for a test
        for zero. Otherwise it is rough.
        """
        digits = ROUGH
        if hidden is not None:
            equations = (getattr(part, "equations", 0) for part in expr.atoms(Implicit))
            effort = effort_of(sp.Tuple(expr, *equations))
            digits = max(effort.zero_digits, hidden + ROUGH)
            if digits > max(effort.zero_digits, effort.check_digits):
                return None
        with suppress(ReplicaError):
            return self.value(expr, digits), digits
        return None

    def hidden_digits(self, expr: sp.Expr) -> int:
        """How many digits a function in `expr` shares with its asymptote, or its value at zero.

        So small a term may be all that a coefficient is: ln H(-30) is -10⁻¹⁹⁸.
        """
        digits = [0.0]
        for call in expr.atoms(sp.Function) - expr.atoms(Binding):
            x = call.args[-1]
            x = x.xreplace(dict.fromkeys(x.free_symbols - self.sample.keys() - {LOG}, sp.S.Zero))
            if x != 0 and not x.has(Binding, Implicit, *UNDEFINED):
                with suppress(ReplicaError):
                    size = min(abs(self.value(x)), _LARGEST_ARGUMENT)
                    e_folds = _TAIL_EXPONENTS.get(type(call), lambda x: 0)(size)
                    digits += [e_folds / math.log(10), -2 * float(sp.log(size or 1, 10))]
        return math.floor(max(digits))

    def sign(self, expr: sp.Expr, mixed: bool) -> int | None:
        """The sign of an expression, if it is the same all over the ranges, and else None.

        `mixed` tells that its terms have both signs, so that one sample is not enough.
        """
        if ("sign", expr) not in self.memory:
            signs = set(self._signs(expr, mixed))
            self.memory["sign", expr] = signs.pop() if len(signs) == 1 else None
        return self.memory["sign", expr]  # type: ignore[return-value]

    def _signs(self, expr: sp.Expr, mixed: bool) -> Iterator[int | None]:
        """The signs of an expression at as many samples as its form calls for."""
        if expr.is_positive:
            yield 1
            return
        symbols = sorted(expr.free_symbols - self.sample.keys() - {LOG}, key=str)
        ranges = {s: getattr(s, "range", None) for s in symbols}
        if None in ranges.values():
            return
        inside = {s: typical(ends, 0) for s, ends in ranges.items() if ends}
        yield int(sp.sign(self.value(expr.xreplace(inside), 3))) or None
        ranges |= {s: ends for s, ends in self.ranges.items() if s in expr.free_symbols}
        unsigned = any(ends and ends[0].is_negative for ends in ranges.values())
        if not ranges or not (mixed or unsigned or expr.has(sp.log)) or expr.has(Implicit):
            return
        for k in range(len(_SIGN_SAMPLES)):
            places = (
                _SIGN_SAMPLES[(k * (1 + 3 * j) + j) % len(_SIGN_SAMPLES)]
                for j in range(len(ranges))
            )
            rule = {
                symbol: sp.Rational(f"{from_coordinate(x, ends):.9g}")
                for (symbol, ends), x in zip(ranges.items(), places, strict=True)
                if ends
            }
            with suppress(ReplicaError):
                if sign := int(sp.sign(self.value(expr.xreplace(rule), 3))):
                    yield sign


class Running(sp.Dummy):
    """A variable of integration that is positive, and lies below 1 if it is called y."""

    @property
    def range(self) -> Domain:
        return sp.S.Zero, sp.S.One if self.name == "y" else sp.oo
