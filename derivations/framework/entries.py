"""What a module can state: results, definitions, figures and cross-checks."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from itertools import combinations
from typing import TYPE_CHECKING

from replica.derivations.framework.comparison import AGREES, DIFFERS, FAILS, Compare, shared_digits
from replica.results.output.style import axes

if TYPE_CHECKING:
    from matplotlib.axes import Axes

DEFINITION = "definition"


@dataclass(frozen=True)
class Step:
    """A sentence of a derivation, and the formula or number that it leads to."""

    text: str
    value: object = None


class Stated(Step):
    """Says what an entry takes as given. It is shown even where the steps are not."""


Working = Iterator[Step | Compare]


@dataclass(frozen=True)
class Outcome:
    """An entry after it has been checked."""

    label: str
    statement: str
    verdict: str
    reason: str = ""
    working: tuple[Step | Compare, ...] = ()


@dataclass(frozen=True)
class Result:
    """A claim of a paper, with the function that derives it."""

    label: str
    statement: str
    work: Callable[[], Working]

    def check(self) -> Outcome:
        working, verdicts = [], []
        try:
            for line in self.work():
                working.append(line)
                if isinstance(line, Compare):
                    verdicts.append(line.verdict())
        except Exception as error:  # One broken result must not hide the verdicts on the rest.
            verdicts.append((FAILS, _described(error)))
        if not verdicts:
            verdicts.append((FAILS, "nothing is compared"))
        worst = max((verdict for verdict, _ in verdicts), key=[AGREES, DIFFERS, FAILS].index)
        reasons = dict.fromkeys(reason for verdict, reason in verdicts if verdict == worst)
        return Outcome(self.label, self.statement, worst, "; ".join(reasons), tuple(working))


@dataclass(frozen=True)
class Definition:
    """An equation that needs no check, with the class, function or property that implements it."""

    label: str
    statement: str
    implementation: Callable[..., object] | property

    def check(self) -> Outcome:
        target = (
            self.implementation.fget
            if isinstance(self.implementation, property)
            else self.implementation
        )
        assert target is not None
        where = f"{target.__module__}.{target.__qualname__}"
        return Outcome(self.label, self.statement, DEFINITION, where)


@dataclass(frozen=True)
class CrossCheck:
    """Routes to one quantity that share no code, and the digits on which they must agree."""

    statement: str
    digits: int
    compute: Callable[[], Mapping[str, object]]
    label: str = ""

    def check(self) -> Outcome:
        try:
            found = self.compute()
            pairs = combinations(found.values(), 2)
            shared = min((shared_digits(a, b, self.digits) for a, b in pairs), default=0)
        except Exception as error:  # As for a result.
            return Outcome(self.label, self.statement, FAILS, _described(error))
        working = tuple(Step(route, value) for route, value in found.items())
        verdict = AGREES if shared >= self.digits else FAILS
        reason = f"{shared} of {self.digits} digits"
        return Outcome(self.label, self.statement, verdict, reason, working)


@dataclass(frozen=True)
class Figure:
    """One panel. Calling it draws on `ax`, or on new axes."""

    label: str
    caption: str
    draw: Callable[["Axes"], object]

    def __call__(self, ax: "Axes | None" = None) -> "Axes":
        ax = axes(ax)
        self.draw(ax)
        return ax


def result(label: str, statement: str) -> Callable[[Callable[[], Working]], Result]:
    """Makes a result of a generator of steps and comparisons."""
    return lambda work: Result(label, statement, work)


def routes(
    quantity: str, digits: int
) -> Callable[[Callable[[], Mapping[str, object]]], CrossCheck]:
    """Makes a cross-check of a function that returns a number for each route's name."""
    return lambda compute: CrossCheck(quantity, digits, compute)


def figure(label: str, caption: str) -> Callable[[Callable[["Axes"], object]], Figure]:
    """Makes a figure of a function that draws on the axes it is given."""
    return lambda draw: Figure(label, caption, draw)


def _described(error: Exception) -> str:
    return f"{type(error).__name__}: {error}"
