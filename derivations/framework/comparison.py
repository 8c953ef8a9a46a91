"""Decides whether what the toolkit derives is what a paper prints."""

from collections.abc import Collection
from dataclasses import KW_ONLY, dataclass
from decimal import Decimal
from typing import TypeGuard

import numpy as np
import sympy as sp

from replica.inputs import exact

AGREES, DIFFERS, FAILS = "agrees", "differs from print", "FAILS"

_GUARD_DIGITS = 15


@dataclass(frozen=True)
class Compare:
    """One quantity, against what the paper has `printed` or else what is `expected` of it.

    Each side is a formula, a number, a truth value, or a list or array of them. They must be
    identical, unless `digits` (significant) or `within` (absolute) is given. A `Decimal` stands
    for a rounded figure, which is matched to its last place.
    """

    quantity: str
    derived: object
    expected: object = True
    """A value of our own, found by a route that the derived one does not take."""
    _: KW_ONLY
    printed: object = None
    """The paper's formula, number or claim, at the setting of the check."""
    corrected: object = None
    """The right form, where the print is wrong."""
    how: str = ""
    """How the right form differs from the print."""
    digits: int | None = None
    within: float | None = None

    @property
    def reference(self) -> tuple[str, object]:
        """What the second side is called, and its value."""
        return ("expected", self.expected) if self.printed is None else ("printed", self.printed)

    def verdict(self) -> tuple[str, str]:
        """The verdict, and its reason."""
        side, value = self.reference
        matches = self._matches(self.derived, value)
        if self.corrected is None:
            return (AGREES, "") if matches else (FAILS, f"{self.quantity} is not as {side}")
        if matches:
            return FAILS, f"{self.quantity} cannot be told from a print that is known to be wrong"
        if self._matches(self.derived, self.corrected):
            return DIFFERS, self.how or f"{self.quantity} has the corrected form"
        return FAILS, f"{self.quantity} matches neither the print nor the correction"

    def _matches(self, derived: object, expected: object) -> bool:
        if _is_list(derived) or _is_list(expected):
            if not (_is_list(derived) and _is_list(expected) and 0 < len(derived) == len(expected)):
                return False
            return all(map(self._matches, derived, expected))
        if _is_truth(derived) or _is_truth(expected):
            return _is_truth(derived) and _is_truth(expected) and bool(derived) == bool(expected)
        left, right = exact(derived), exact(expected)
        if isinstance(expected, Decimal):
            last_place = sp.Integer(10) ** int(expected.as_tuple().exponent)
            return bool(abs(left - right) <= last_place / 2)
        if self.within is not None:
            return bool(abs(left - right) <= self.within)
        if self.digits is not None:
            return shared_digits(left, right, self.digits) >= self.digits
        return _identical(left, right)


def shared_digits(first: object, second: object, most: int) -> int:
    """How many significant digits two numbers share, within a unit of the last, up to `most`."""
    left, right = (sp.N(exact(number), most + _GUARD_DIGITS) for number in (first, second))
    if left == right:
        return most
    if not (left.is_finite and right.is_finite):
        return 0
    leading = sp.floor(sp.log(max(abs(left), abs(right)), 10).n())
    return max(0, min(most, int(leading + 1 + sp.floor(-sp.log(abs(left - right), 10).n()))))


def _identical(left: sp.Expr, right: sp.Expr) -> bool:
    if left == right:
        return True
    if left.getO() != right.getO():
        return False
    difference = left.removeO() - right.removeO()
    # The cheap normal forms settle most cases, and `simplify` can take minutes.
    return any(form(difference) == 0 for form in (sp.expand, sp.cancel, sp.simplify))


def _is_list(value: object) -> TypeGuard[Collection[object]]:
    return isinstance(value, list | tuple | sp.MatrixBase) or np.ndim(value) > 0  # type: ignore[arg-type]


def _is_truth(value: object) -> bool:
    return isinstance(value, bool | np.bool_ | sp.logic.boolalg.BooleanAtom)
