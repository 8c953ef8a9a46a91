"""Estimates how large a stored formula becomes in use, before it is built.

A table of sixty rows can describe a tree of 2⁶⁰ nodes, or a number of 2⁶⁰ digits. The estimate for
a row follows from those of its arguments, so that one pass judges a whole table. The limits lie
well above what the longest series of the toolkit's own models need.
"""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import sympy as sp

MAX_BITS = 14_000
"""Python refuses to print a longer whole number."""
_FREE_TERMS, _TERMS_PER_NODE = 5000, 50
"""SymPy multiplies out some thousands of terms a second. A series has up to ten for each node."""
_MAX_DEPTH = 36
"""SymPy evaluates a nested number again at each level. A series has up to two dozen."""
_MAX_CALLS = 10
"""The time that SymPy takes to find a sign can multiply with each function inside another."""
_HEAVY = 3
"""A rarer function, or a power with a compound exponent, counts as this many."""
_MAX_ORDER, _MAX_ARGUMENT = 60, 1000
"""For functions computed by recursion, such as `bell`; and for any other special function."""
_MAX_GROWTH = 1e300
"""The logarithm of a magnitude must itself fit a double."""

_EXPONENTIAL = (sp.exp, sp.sinh, sp.cosh)
_FACTORIAL = (sp.gamma, sp.factorial, sp.factorial2, sp.binomial)
_BOUNDED = (sp.sin, sp.cos, sp.tanh, sp.asin, sp.acos, sp.atan, sp.erf, sp.erfc, sp.sign)
_MODERATE = (sp.tan, sp.cot, sp.coth, sp.sech, sp.Abs, sp.Max, sp.Min, sp.floor, sp.ceiling)
_LOGARITHMIC = (sp.log, sp.asinh, sp.acosh, sp.atanh, sp.LambertW)


class TooLargeError(OverflowError):
    def __init__(self, limit: float, what: str) -> None:
        super().__init__(f"a formula is past the limit of {limit:g} {what}")


@dataclass(frozen=True)
class Bulk:
    """The measures of one formula. The defaults are those of a symbol."""

    nodes: int = 1
    """In its tree, with a shared part counted wherever it occurs."""
    depth: int = 0
    calls: int = 0
    """The depth to which functions are nested in it."""
    terms: float = 1
    """With its products and powers multiplied out."""
    degrees: Counter[object] = field(default_factory=lambda: Counter([object()]))
    """As a polynomial, in each symbol and function that it holds."""
    bits: float = 1
    """Of the longest exact number that evaluating it can make."""
    magnitude: float = 1
    """The binary logarithm of its size, if each symbol is 2 and no terms cancel."""
    has_logarithm: bool = False
    """If so, its exponential may turn into an exact power."""

    @classmethod
    def of_fraction(cls, numerator: int, denominator: int) -> Self:
        above, below = (math.log2(abs(part) or 1) for part in (numerator, denominator))
        found = cls(degrees=Counter(), bits=max(above, below), magnitude=above - below)
        return found.checked()

    def checked(self) -> Self:
        for amount, limit, what in (
            (self.terms, _FREE_TERMS + _TERMS_PER_NODE * self.nodes, "terms, when multiplied out"),
            (self.bits, MAX_BITS, "bits in a number"),
            (self.depth, _MAX_DEPTH, "levels"),
            (self.calls, _MAX_CALLS, "functions inside one another"),
        ):
            if amount > limit:
                raise TooLargeError(limit, what)
        return self


def bulk_of(kind: type, arguments: Sequence[sp.Basic], parts: Sequence[Bulk]) -> Bulk:
    """That of `kind(*arguments)`, from the bulk of each argument, if it is within the limits."""
    whole = Bulk(
        nodes=1 + sum(part.nodes for part in parts),
        depth=1 + max((part.depth for part in parts), default=0),
        calls=max((part.calls for part in parts), default=0),
        has_logarithm=kind in _LOGARITHMIC or any(part.has_logarithm for part in parts),
    )
    if issubclass(kind, sp.Atom):
        # SymPy does not look inside it, and it is printed once, by name.
        whole = Bulk()
    elif kind is sp.Add:
        whole = _sum(whole, parts)
    elif kind is sp.Mul:
        whole = _product(whole, parts)
    elif kind is sp.Pow:
        base, exponent = parts
        whole = _power(whole, base, exponent, arguments[1].could_extract_minus_sign())
    elif issubclass(kind, sp.Expr):
        whole = _call(whole, kind, parts)
    # Like terms merge, so that few symbols make few terms.
    monomials = math.prod(degree + 1.0 for degree in whole.degrees.values())
    return replace(whole, terms=min(whole.terms, monomials)).checked()


def _sum(whole: Bulk, parts: Sequence[Bulk]) -> Bulk:
    degrees, carry = Counter[object](), math.log2(len(parts))
    for part in parts:
        degrees |= part.degrees
    return replace(
        whole,
        terms=sum(part.terms for part in parts),
        degrees=degrees,
        bits=max(part.bits for part in parts) + carry,
        magnitude=max(part.magnitude for part in parts) + carry,
    )


def _product(whole: Bulk, parts: Sequence[Bulk]) -> Bulk:
    return replace(
        whole,
        terms=math.prod(part.terms for part in parts),
        degrees=sum((part.degrees for part in parts), Counter()),
        bits=sum(part.bits for part in parts),
        magnitude=sum(part.magnitude for part in parts),
    )


def _power(whole: Bulk, base: Bulk, exponent: Bulk, is_inverse: bool) -> Bulk:
    is_call = exponent.depth > 0
    power = _size(exponent.magnitude, MAX_BITS, "on an exponent")
    times = math.ceil(power)
    return replace(
        whole,
        calls=whole.calls + _HEAVY * is_call,
        terms=min(math.comb(int(base.terms) + times - 1, times), _MAX_GROWTH),
        degrees=Counter({name: degree * times for name, degree in base.degrees.items()}),
        bits=base.bits * max(power, 1),
        magnitude=base.magnitude * (-power if is_inverse else power),
    )


def _call(whole: Bulk, kind: type, parts: Sequence[Bulk]) -> Bulk:
    whole = replace(whole, calls=whole.calls + 1)
    magnitude = max((part.magnitude for part in parts), default=0)
    if kind in _EXPONENTIAL:
        growth = _size(magnitude, _MAX_GROWTH, "on an exponent") / math.log(2)
        return replace(whole, magnitude=growth, bits=growth if whole.has_logarithm else 1)
    if kind in _LOGARITHMIC:
        return replace(whole, magnitude=math.log2(abs(magnitude) + 1))
    if not str(kind.__module__).startswith("sympy.functions"):
        # An average, a root or a function of the toolkit's own is not evaluated exactly.
        return whole
    if kind not in _BOUNDED:
        whole = replace(whole, calls=whole.calls - 1 + _HEAVY)
    if kind in _BOUNDED or kind in _MODERATE:
        if magnitude > MAX_BITS:
            raise TooLargeError(MAX_BITS, f"bits in an argument of {kind.__name__}")
        return replace(whole, magnitude=1 if kind in _BOUNDED else magnitude)
    is_recursive = kind.__module__.endswith((".numbers", ".polynomials"))
    limit = _MAX_ORDER if is_recursive else _MAX_ARGUMENT
    # None grows faster than x to the x.
    growth = _size(magnitude, limit, f"on an argument of {kind.__name__}") * max(magnitude, 1)
    is_exact = is_recursive or kind in _FACTORIAL
    return replace(whole, bits=growth if is_exact else 1, magnitude=growth)


def _size(magnitude: float, limit: float, what: str) -> float:
    """2 to this power, if that is within the limit. A whole number comes out whole."""
    if magnitude > math.log2(limit):
        raise TooLargeError(limit, what)
    return round(2.0**magnitude, 6)
