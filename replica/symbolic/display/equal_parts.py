"""Writes parts that are equal in the same way, so that one name serves for all of them.

Parts are sorted by their value at one sample point. Two that meet there count as equal, or as
opposite, once their difference or their sum also cancels term by term.
"""

from collections.abc import Iterable

import sympy as sp

from replica.symbolic.average import vanishes
from replica.symbolic.display.measure import length
from replica.symbolic.display.sampling import agree, magnitudes


def in_one_form(parts: Iterable[sp.Expr]) -> dict[sp.Expr, sp.Expr]:
    """The rule that replaces each part by the shortest that is equal or opposite to it."""
    ordered = sorted(sp.ordered(set(parts)), key=length)
    firsts: dict[str, sp.Expr] = {}
    rule = {}
    for part, magnitude in zip(ordered, magnitudes(ordered), strict=True):
        if magnitude is None or (first := firsts.setdefault(magnitude, part)) == part:
            continue
        # A plain change of sign is no other form: a name covers it, and the measure decides on it.
        for form in (first, -first) if part != -first else ():
            if agree(part, form) and vanishes(part - form):
                rule[part] = form
    return rule
