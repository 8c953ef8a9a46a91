"""The interface between a problem and the search through the depths of symmetry breaking.

A problem supplies its statements at each number of steps of the scheme of Parisi (1980). The rest
of this package solves them, and knows nothing else of the problem.

The *depth* is that number of steps. A statement's *conditions* are formulas that must not be
negative for its solution to hold. The "complexity" is the logarithm of the number of states, for
each site; the "room" vanishes at the capacity, where the version space closes.
"""

from collections.abc import Sequence
from typing import Protocol

import sympy as sp

from replica.controls import Values
from replica.phases.search.breaking import Found, solution
from replica.phases.search.roots import plain_roots
from replica.symbolic.statement import Statement

# The argument of the density of the local fields.
FIELD_AT = sp.Symbol("_x")


class Hierarchy(Protocol):
    """A problem's statements at every depth of replica symmetry breaking."""

    def statements(self, depth: int, like: Statement | None = None) -> Sequence[Statement]:
        """The statements that may be in force with `depth` steps, in the order to try them.

        If `like` is given, only those of its regime are returned.
        """

    def threshold(self) -> Statement | None:
        """The statement of one step at m = 1, with the condition "complexity", if there is one."""

    def jammed(self, depth: int) -> Sequence[Statement]:
        """The statements of a version space that is about to close, with the condition "room"."""

    def density(self, statement: Statement, depth: int) -> sp.Expr | None:
        """The density of the local fields at FIELD_AT, if the statement has one."""


def in_force(statements: Sequence[Statement], values: Values) -> Found | None:
    """The solution, in doubles, of the first statement that has one.

    That of a provisional statement counts only if it meets all its conditions.

    Statements come in the order of their regimes, such as a version space before a ground state.
    """
    for statement in statements:
        found = solution(statement.unlabelled, values, plain_roots)
        if found and not (statement.provisional and min(found.conditions.values()) < 0):
            return found
    return None
