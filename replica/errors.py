"""The errors that the toolkit raises. Each message is one sentence: the cause, and what to try."""

from collections.abc import Iterable
from difflib import get_close_matches


class ReplicaError(Exception):
    """The base of every error of the toolkit."""


class InputError(ReplicaError, ValueError):
    """The request is malformed, or lies outside a stated domain or limit."""


class UnsupportedError(InputError):
    """The request is well formed, but makes no sense for this model or has no theory here."""


class NoSolutionError(ReplicaError):
    """The theory has no solution at these controls, or the quantity diverges."""


class PrecisionError(ReplicaError):
    """The digits asked for could not be established."""


class OutOfReachError(PrecisionError):
    """Fewer digits may be within reach. Where they are found not to be, `otherwise` remains."""

    def __init__(self, cause: str, otherwise: str) -> None:
        super().__init__(cause, otherwise)
        self.cause, self.otherwise = cause, otherwise

    def __str__(self) -> str:
        return f"{self.cause}: {self.otherwise}."

    def __reduce__(self) -> tuple[type["OutOfReachError"], tuple[str, str]]:
        return OutOfReachError, (self.cause, self.otherwise)


def unknown_name(kind: str, name: object, known: Iterable[str]) -> InputError:
    """The error for a name that is not among `known`, with the nearest one if any is near."""
    choices = list(known)
    by_case = {choice.lower(): choice for choice in choices}
    near = get_close_matches(str(name).lower(), by_case, n=1)
    if near:
        return InputError(f"Unknown {kind} {name!r}: did you mean {by_case[near[0]]!r}?")
    if not choices:
        return InputError(f"Unknown {kind} {name!r}: there is none to choose from here.")
    return InputError(f"Unknown {kind} {name!r}: choose from {', '.join(choices)}.")
