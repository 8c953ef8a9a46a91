"""What a derivation took for granted about a formula whose symbols had no values yet.

A loss may be convex for one value of a control and not for another, and a label may be symmetric
for just one. Such a property is carried with the theory, and decided once the values are known.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Generic, Protocol, Self, TypeVar

import sympy as sp

from replica.errors import UnsupportedError
from replica.inputs import as_text


class Symbolic(Protocol):
    @property
    def free_symbols(self) -> set[sp.Symbol]: ...

    def xreplace(self, rule: dict[sp.Symbol, sp.Expr]) -> Self: ...


Subject = TypeVar("Subject", bound=Symbolic)


@dataclass(frozen=True)
class Premise(Generic[Subject]):
    """That `test` holds of `subject`. `failure` says, in a clause, what is so where it does not."""

    subject: Subject
    test: Callable[[Subject], bool]
    failure: str

    def xreplace(self, rule: dict[sp.Symbol, sp.Expr]) -> Self:
        return replace(self, subject=self.subject.xreplace(rule))

    def require(self, values: Mapping[str, sp.Expr]) -> None:
        """Raises if these values of the controls decide against it."""
        rule = {s: values[s.name] for s in self.subject.free_symbols if s.name in values}
        if any(value.is_infinite for value in rule.values()):
            return
        decided = self.xreplace(rule)
        if not decided.subject.free_symbols and not _holds(decided):
            there = ", ".join(f"{s} = {as_text(rule[s])}" for s in sp.ordered(rule))
            raise UnsupportedError(
                f"The theory that was derived for open controls does not hold{' at ' * bool(rule)}"
                f"{there}, since {self.failure}: keep to values where it does, or give them to "
                "the model's own `solve`."
            )


@lru_cache(maxsize=1024)
def _holds(premise: Premise[Subject]) -> bool:
    return premise.test(premise.subject)
