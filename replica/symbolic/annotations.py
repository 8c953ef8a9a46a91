"""What a statement carries besides its mathematics."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import sympy as sp


@dataclass(frozen=True, eq=False)
class Hints:
    """How the search should go about a statement, and when the next one takes over."""

    guesses: Sequence[Mapping[sp.Symbol, sp.Expr]] = ()
    unique: bool = False
    is_posterior: bool = False
    """True if students are drawn from the teacher's own posterior, as the Bayes-optimal are."""
    searched: bool = True
    """False if the guesses suffice, and a wide search would cost too much."""
    faces: bool | Mapping[sp.Symbol, sp.Expr] = True
    """False if no parameter can rest at an end of its domain; or the one value where each can."""
    units: Sequence[tuple[sp.Symbol, int]] = ()
    """For a parameter with an unbounded domain, the power of ten in which it is measured."""
    projections: Sequence[sp.Expr] = ()
    """Parts of the least overlap that lie along fixed directions. No overlap is below any."""
    exhaustive: bool = True
    """False if phases are known to lie outside this ansatz: its solutions are then not ranked."""
    yields: bool = False
    """True if, without a saddle point, the next theory is in force whatever the boundary."""
    is_version_space: bool = False
    """True if the states are all the students of no energy, and not one minimum."""
    provisional: bool = False
    """True if a solution counts only while its conditions hold. A provisional boundary state is
    only a bound on the potential, which tells when a search has missed the dominant state."""
    outlives: str = ""
    """A condition on the controls, past which the next theory rules and these states only last."""
    plain: bool = False
    """True for a model's theory with a zero simply written in, among the regimes of that limit.
    It is the one that is shown, and its transitions are those at which the others end."""


@dataclass(frozen=True, eq=False)
class Labels:
    """The words that results and errors use. None changes a number."""

    kinds: Mapping[str, str] = field(default_factory=dict)
    """The kind of transition at which a condition fails, if not the usual one for its name."""
    branch: str = "saddle point"
    approximation: str = ""
    notes: Sequence[str] = ()
    beyond: str = ""
    """What it means, in a clause, if no solution exists."""
    identities: Sequence[tuple[sp.Symbol, sp.Expr]] = ()
    """For a parameter, a shorter form of its residual, that has the same roots. It is printed, and
    tells whether the parameter can rest on a face."""
