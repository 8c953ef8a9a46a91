"""Evaluates formulas at sample values, to tell whether two are equal and which sign a sum has."""

import random
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import Any

import mpmath
import sympy as sp

from replica.symbolic.average import Average, Integrated
from replica.symbolic.binding import Binding
from replica.symbolic.data import Mean
from replica.symbolic.functions import H, phi

# Expanded polynomials cancel many digits, so the arithmetic has far more than are compared.
_DIGITS, _TOLERANCE = 40, 1e-10
# What rounding leaves of terms that cancel exactly, and the digits by which values are told apart.
_ROUNDING, _COMPARED_DIGITS = 1e-30, 20
# Two formulas must agree at so many points, of at most so many that are drawn.
_POINTS, _MOST_POINTS = 2, 24
# Overlaps, rates and probabilities lie in the unit interval, and counts well above it.
_SAMPLED, _SMALL, _COUNT = (0.2, 0.6), 0.2, 5
# The letters that stand for counts by convention, so that K − 1 reads better than 1 − K.
_COUNT_LETTERS = ("K", "Kp", "N")
# The trapezoidal rule for ∫Dt. Its error is below the tolerance for integrands without steep parts.
_STEP, _NODES = 0.375, 24
# Halving the step at least squares the error, so a rule of twice the step must be about this close.
_COARSE_TOLERANCE = 1e-4

_MP = mpmath.MPContext()
_MP.dps = _DIGITS
_FUNCTIONS: dict[type, Callable[..., Any]] = {
    sp.Add: lambda *terms: _MP.fsum(terms),
    sp.Mul: lambda *factors: _MP.fprod(factors),
    sp.Pow: _MP.power,
    sp.binomial: _MP.binomial,
    H: lambda x: _MP.erfc(x / _MP.sqrt(2)) / 2,
    phi: lambda x: _MP.exp(-x * x / 2) / _MP.sqrt(2 * _MP.pi),
    **{f: getattr(_MP, f.__name__) for f in (sp.exp, sp.log, sp.tanh, sp.cosh, sp.sinh)},
}


def is_elementary(expr: sp.Basic) -> bool:
    """Whether every function in the formula is smooth, and is one that is evaluated here."""
    return all(part.is_Atom or type(part) in _FUNCTIONS for part in sp.preorder_traversal(expr))


def agree(old: sp.Expr, new: sp.Expr, integrate: bool = False) -> bool:
    """Whether two formulas have the same value at seeded random values of their symbols.

    A part that is not elementary counts as one more symbol, so it must be the same in both. An
    average is taken at one or two points, which tests what follows from its being linear, unless
    `integrate` asks for the value of a Gaussian one. A difference does not count at a point where
    `old` is not real, such as one with q < R², since that lies outside its domain.
    """
    agreed = 0
    for seed in range(1, _MOST_POINTS + 1):
        sample = _Sample(_drawing(random.Random(seed)), integrate)
        try:
            a = sample(old)
            is_inside = sample.is_real
            b = sample(new)
        except _UnresolvedError:
            continue
        except (ArithmeticError, ValueError):
            return False
        if abs(a - b) <= _TOLERANCE * abs(a) + _ROUNDING * (not b):
            agreed += 1
        elif is_inside:
            return False
        if agreed == _POINTS:
            return True
    return False


def magnitudes(exprs: Sequence[sp.Expr]) -> Iterator[str | None]:
    """The leading digits of each formula's absolute value, at one point. None where it has none."""
    sample = _Sample(_drawing(random.Random(0)))
    for expr in exprs:
        try:
            yield _MP.nstr(abs(sample(expr)), _COMPARED_DIGITS)
        except (ArithmeticError, ValueError):
            yield None


def is_usually_negative(expr: sp.Expr) -> bool:
    """Whether a formula is negative where its counts are large and its other symbols small."""
    if expr.has(Binding):
        return False
    try:
        value = _Sample(lambda part: _COUNT if _is_count(part) else _SMALL)(expr)
    except (ArithmeticError, ValueError):
        return False
    return bool(value.imag == 0 and value.real < -_TOLERANCE)


@cache
def _rule() -> list[tuple[mpmath.mpf, mpmath.mpf]]:
    """The nodes and the weights of the trapezoidal rule for ∫Dt."""
    nodes = (_MP.mpf(k * _STEP) for k in range(-_NODES, _NODES + 1))
    return [(t, _STEP * _MP.npdf(t)) for t in nodes]


def _is_count(part: sp.Basic) -> bool:
    return bool(part.is_integer or (part.is_Symbol and part.name in _COUNT_LETTERS))


def _drawing(generator: random.Random) -> Callable[[sp.Basic], float]:
    return lambda _: generator.uniform(*_SAMPLED)


class _UnresolvedError(Exception):
    """An average is not real at this point, or its integrand is too steep or too wide."""


class _Sample:
    """The values of formulas at one point, whose coordinates are drawn as they are needed."""

    def __init__(self, draw: Callable[[sp.Basic], float], integrate: bool = False) -> None:
        self._draw, self._integrate = draw, integrate
        self._drawn: dict[sp.Basic, Any] = {}
        self.is_real = True
        """Whether every part that has been evaluated was real."""

    def __call__(self, expr: sp.Basic) -> Any:
        return self._value(expr, {})

    def _value(self, expr: sp.Basic, known: dict[sp.Basic, Any]) -> Any:
        if expr not in known:
            known[expr] = self._computed(expr, known)
            self.is_real &= not known[expr].imag
        return known[expr]

    def _computed(self, expr: sp.Basic, known: dict[sp.Basic, Any]) -> Any:
        if expr.is_Rational:
            return _MP.mpf(expr.p) / expr.q
        if expr.is_Float or expr.is_NumberSymbol:
            return _MP.mpf(str(expr.evalf(_DIGITS)))
        if type(expr) in _FUNCTIONS:
            return _FUNCTIONS[type(expr)](*(self._value(part, known) for part in expr.args))
        if isinstance(expr, Average):
            return self._average(expr, known)
        if isinstance(expr, Integrated | Mean | sp.Sum):
            measure = sp.Tuple(sp.Symbol(type(expr).__name__), *expr.args[1:])
            return self._coordinate(measure) * self._value(expr.args[0], known)
        return self._coordinate(expr)

    def _average(self, mean: Average, known: dict[sp.Basic, Any]) -> Any:
        """The value of an innermost average if that is asked for, and else a mean of two points."""
        t = mean.variable
        outside = {part: value for part, value in known.items() if part.is_Symbol}
        if not self._integrate or mean.body.has(Average):
            points = (self._coordinate(sp.Tuple(t, k)) for k in range(2))
            return sum(self._value(mean.body, outside | {t: point}) for point in points) / 2
        values = []
        for node, weight in _rule():
            values.append(weight * self._value(mean.body, outside | {t: node}))
            if not self.is_real:
                raise _UnresolvedError
        fine, coarse = _MP.fsum(values), 2 * _MP.fsum(values[::2])
        size, ends = _MP.fsum(values, absolute=True), abs(values[0]) + abs(values[-1])
        if abs(fine - coarse) > _COARSE_TOLERANCE * size or ends > _TOLERANCE * abs(fine) / _NODES:
            raise _UnresolvedError
        return fine

    def _coordinate(self, expr: sp.Basic) -> Any:
        if expr not in self._drawn:
            self._drawn[expr] = _MP.mpf(self._draw(expr))
        return self._drawn[expr]
