"""Follows a stored solution to other controls. An exported module holds a copy of this file."""

import contextlib
import math
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

Values = dict[str, float]
Domain = tuple[float, float]

_MOST_BRANCHES = 7


class Library(NamedTuple):
    number: Callable[[float], float]
    exp: Callable[[float], float]
    root: Callable[
        [Callable[[Sequence[float]], list[float]], list[float], bool], list[float] | None
    ]
    """Given equations, a start, and whether all digits are wanted; None if it fails."""


class Problem(NamedTuple):
    """Each formula takes the controls and then the unknowns, in the order of these names."""

    controls: Sequence[str]
    unknowns: Sequence[str]
    defaults: Values
    domains: Sequence[Callable[..., Domain]]
    sides: Callable[..., list[tuple[float, float]]]
    observables: Callable[..., Values]
    solutions: Sequence[Values]
    library: Library
    merit: Callable[[Values], float] | None
    """Of two solutions, the one with more is physical; None if nothing so simple ranks them."""

    def arguments(self, given: Mapping[str, float], names: Sequence[str]) -> list[float]:
        values = {**self.defaults, **given}
        if missing := [name for name in names if name not in values]:
            raise TypeError(f"Give a value for {', '.join(missing)}.")
        return [self.library.number(values[name]) for name in names]

    def residuals(self, given: Mapping[str, float]) -> list[float]:
        values = self.arguments(given, [*self.controls, *self.unknowns])
        return [left - right for left, right in self.sides(*values)]

    def placed(self, controls: Sequence[float], x: Sequence[float]) -> list[float]:
        """The controls and the unknowns, from coordinates that may be any real numbers."""
        values = list(controls)
        for domain, coordinate in zip(self.domains, x, strict=True):
            (lower, upper), odds = domain(*values), self.library.exp(coordinate)
            if math.isinf(lower):
                values.append((odds - 1 / odds) / 2 if math.isinf(upper) else upper - 1 / odds)
            else:
                values.append(
                    lower + odds * (1 if math.isinf(upper) else (upper - lower) / (1 + odds))
                )
        return values

    def coordinates(self, values: Sequence[float]) -> list[float]:
        x = []
        for k, domain in enumerate(self.domains, len(self.controls)):
            lower, upper = domain(*values[:k])
            gaps = [
                gap if math.isfinite(gap) else 1 for gap in (values[k] - lower, upper - values[k])
            ]
            is_free = math.isinf(lower) and math.isinf(upper)
            x.append(math.asinh(values[k]) if is_free else math.log(gaps[0] / gaps[1]))
        return x

    def root(self, controls: Sequence[float], start: list[float], last: bool) -> list[float] | None:
        """The coordinates of the solution at these controls, or None if it is not reached."""

        def misses(x: Sequence[float]) -> list[float]:
            return [left - right for left, right in self.sides(*self.placed(controls, x))]

        try:
            return self.library.root(misses, start, last) if start else start
        except (RuntimeError, ArithmeticError):
            # A step went where an average diverges. If it is the last, that is the cause to tell.
            if last:
                raise
            return None

    def solve(self, given: Mapping[str, float], start: Mapping[str, float] | None) -> Values:
        if unknown := given.keys() - set(self.controls):
            raise TypeError(f"{', '.join(unknown)} is no control: they are {list(self.controls)}.")
        goal = self.arguments(given, self.controls)

        def distance(solution: Values) -> float:
            pairs = zip((solution[name] for name in self.controls), goal, strict=True)
            return sum(abs(math.log(a / b)) if a * b > 0 else 3 * abs(a - b) for a, b in pairs)

        stored = sorted(self.solutions, key=distance)
        if start:
            return self.followed(
                {**stored[0], **start, **dict(zip(self.controls, goal, strict=True))}, goal, True
            )
        found = []
        for solution in stored[: _MOST_BRANCHES if self.merit else 1]:
            with contextlib.suppress(RuntimeError):
                found.append(self.followed(solution, goal, False))
        if not found:
            raise RuntimeError("The solution was lost, as at a transition: give a `start`.")
        return max(found, key=self.merit) if self.merit else found[0]

    def followed(self, solution: Values, goal: Sequence[float], is_guess: bool) -> Values:
        known = self.arguments(solution, [*self.controls, *self.unknowns])
        x, speed, share, step = self.coordinates(known), [0.0] * len(self.unknowns), 0.0, 1.0
        while share < 1:
            ahead = min(share + step, 1)
            pairs = zip(known, goal, strict=False)
            controls = [
                a * (b / a) ** ahead if a * b > 0 else a + ahead * (b - a) for a, b in pairs
            ]
            guess = [a + (ahead - share) * v for a, v in zip(x, speed, strict=True)]
            found = self.root(controls, guess, False)
            if found is None or (not is_guess and math.dist(found, guess) > 1):
                if (step := step / 3) < 1e-4 or is_guess:
                    raise RuntimeError("No solution was reached from this start.")
                continue
            speed = [(a - b) / (ahead - share) for a, b in zip(found, x, strict=True)]
            x, share, step = found, ahead, 2 * step
        if (found := self.root(goal, x, True)) is None:
            raise RuntimeError("The solution does not settle.")
        values = self.observables(*self.placed(goal, found))
        return {name: self.library.number(value) for name, value in values.items()}
