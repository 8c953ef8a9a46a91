"""Truncated Puiseux series in a small positive quantity s, each with the order of its remainder.

Every operation works out how far its result is right, so cancellation shortens a series and never
falsifies it. Powers, exponentials and logarithms are computed by the recurrences that follow from
their differential equations (Knuth 1997, volume 2).
"""

import math
from collections import defaultdict
from collections.abc import Callable, Hashable
from fractions import Fraction
from itertools import dropwhile

from replica.errors import UnsupportedError
from replica.series.algebra.field import Element, Field

# Exponents are whole multiples of 1/UNIT, and are stored as those multiples.
UNIT = 24
# The order of a series that has no remainder.
EXACT = 10**6


class TooShortError(Exception):
    """No term is known of a series whose leading term is needed: start again with longer ones."""


class Series:
    """The series Σ terms[k]·s^(k/UNIT) + O(s^(order/UNIT))."""

    __slots__ = ("field", "order", "terms")

    def __init__(self, field: Field, terms: dict[int, Element], order: int = EXACT) -> None:
        self.field, self.order = field, EXACT if order > EXACT // 2 else order
        self.terms = {k: terms[k] for k in sorted(terms) if k < order and terms[k]}
        field.lattice = math.gcd(field.lattice, *terms)

    @property
    def valuation(self) -> int:
        """The exponent of the first term, or that of the remainder if no term is known."""
        return next(iter(self.terms), self.order)

    @property
    def leading(self) -> Element:
        """The coefficient of the first term."""
        if not self.terms:
            raise ZeroDivisionError if self.order == EXACT else TooShortError
        return self.terms[self.valuation]

    @property
    def fingerprint(self) -> Hashable:
        """A key that is equal for equal series of one field."""
        return self.order, *(
            (k, str(c.numerator), str(c.denominator)) for k, c in self.terms.items()
        )

    def trimmed(self) -> "Series":
        """The series without those leading terms that vanish though their form does not show it."""
        kept = dropwhile(lambda term: self.field.vanishes(term[1]), self.terms.items())
        return Series(self.field, dict(kept), self.order)

    def cut(self, order: int) -> "Series":
        """The series truncated at this order."""
        return Series(self.field, self.terms, min(order, self.order))

    def shifted(self, by: int) -> "Series":
        """The series times s^(by/UNIT)."""
        return Series(self.field, {k + by: c for k, c in self.terms.items()}, self.order + by)

    def mapped(self, change: Callable[[Element], Element]) -> "Series":
        """The series with `change` applied to each coefficient."""
        return Series(self.field, {k: change(c) for k, c in self.terms.items()}, self.order)

    def __neg__(self) -> "Series":
        return self.mapped(Element.__neg__)

    def __add__(self, other: "Series") -> "Series":
        return combination(self.field, [(self.field.one, self), (self.field.one, other)])

    def __sub__(self, other: "Series") -> "Series":
        return self + -other

    def __mul__(self, other: "Series") -> "Series":
        order = min(self.order + other.valuation, other.order + self.valuation)
        pairs = defaultdict(list)
        for i, a in self.terms.items():
            for j, b in other.terms.items():
                if i + j >= order:
                    break
                pairs[i + j].append((a, b))
        return Series(self.field, {k: self.field.dot(p) for k, p in pairs.items()}, order)

    def __pow__(self, exponent: Fraction) -> "Series":
        if exponent.denominator == 1 and exponent > 0:
            return self if exponent == 1 else self * self ** (exponent - 1)
        shift = self.valuation * exponent
        if not self.terms and exponent > 0:
            return self if self.order == EXACT else Series(self.field, {}, math.floor(shift))
        lead = self.leading
        if shift.denominator != 1:
            raise UnsupportedError(f"The expansion has exponents finer than 1/{UNIT}.")
        # J. C. P. Miller's recurrence for a power of 1 + u.
        power = self.relative()._recurrence(
            lambda k, j: (exponent * j - (k - j)) / k, self.field.one
        )
        scale = lead**exponent
        return power.mapped(lambda c: c * scale).shifted(int(shift))

    def relative(self) -> "Series":
        """The series u for which this series is its leading term times 1 + u."""
        inverse, low = self.leading.inverse(), self.valuation
        rest = {k - low: c * inverse for k, c in self.terms.items() if k > low}
        return Series(self.field, rest, self.order - low)

    def exp(self) -> "Series":
        """The exponential of a series that tends to zero."""
        return self._recurrence(lambda k, j: Fraction(j, k), self.field.one)

    def log1p(self) -> "Series":
        """The series of ln(1 + u), where u is this series and tends to zero."""
        return self._recurrence(lambda k, j: Fraction(j - k, k), self.field.zero, driven=True)

    def _recurrence(
        self, weight: Callable[[int, int], Fraction], first: Element, driven: bool = False
    ) -> "Series":
        """The series with f_0 = `first`, f_k = Σ weight(k, j)·u_j·f_(k-j), plus u_k if `driven`."""
        if self.terms and self.order == EXACT:
            raise AssertionError("an exact series must be cut before it is expanded")
        field, found = self.field, {0: first}
        for k in range(1, self.order if self.terms else 0):
            pairs = [
                (u * weight(k, j), found[k - j]) for j, u in self.terms.items() if k - j in found
            ]
            if driven and k in self.terms:
                pairs.append((self.terms[k], field.one))
            if pairs:
                found[k] = field.dot(pairs)
        return Series(field, found, self.order)


def constant(element: Element) -> Series:
    """The exact series that has only this constant term."""
    return Series(element.field, {0: element})


def combination(field: Field, parts: list[tuple[Element, Series]], order: int = EXACT) -> Series:
    """The sum of these series, each times its coefficient, truncated at `order`."""
    order = min([order, *(series.order for coefficient, series in parts if coefficient)])
    pairs = defaultdict(list)
    for coefficient, series in parts:
        for k, term in series.terms.items() if coefficient else ():
            if k < order:
                pairs[k].append((coefficient, term))
    return Series(field, {k: field.dot(p) for k, p in pairs.items()}, order)
