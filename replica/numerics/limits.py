"""The limit of a root as one input runs off to infinity: q → 1 at a capacity, or α → 0."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import mpmath
from flint import arb

from replica.errors import NoSolutionError, PrecisionError
from replica.numerics.balls import from_raw, log10, precision
from replica.numerics.estimates import Estimate
from replica.numerics.problem import Known, RootProblem, as_ball
from replica.numerics.refinement import Refinement

_GROWTH = 1.5
_SPARE_DIGITS = 2
_DIVERGENCE_DEPTH = 35
_SHORTEST_STEP = 10
# Corrections that vanish more slowly than this power of the distance are not followed.
_SLOWEST_POWER = 1 / 8

Sample = tuple[float, Sequence[Any]]
"""A depth, which is minus the logarithm of the distance to the limit, and the unknowns there."""


def limit(
    problem: RootProblem, known_at: Callable[[int], Known], path: Sequence[Sample], digits: int
) -> dict[str, Estimate]:
    """The outputs at infinite depth, from ever deeper roots. `path` has two to set out from.

    An output that keeps growing is returned as infinite, and one that keeps shrinking as zero.
    """
    samples, history, names = list(path), [], list(problem.outputs)
    diverging: dict[str, Estimate] = {}
    work, lagging = 0.0, set[str]()
    depth, crossover = round(samples[-1][0]) + 2, _crossover(known_at)
    while depth < 60 + _GROWTH * (crossover + 2.31 * (digits + 5) / _SLOWEST_POWER):
        with precision(64 + 4 * depth):
            (far, before), (near, last) = samples[-2:]
            ahead = (depth - near) / (near - far)
            start = [arb(b) + (arb(b) - arb(a)) * ahead for a, b in zip(before, last, strict=True)]
        refinement = Refinement(
            problem, known_at(depth), start, digits + _SPARE_DIGITS, -digits - 12
        )
        refinement.work = work
        root, work = refinement.at_depth(depth).root(), refinement.work
        samples.append((depth, root.x))
        history += [root.estimates] if depth > crossover else []
        with precision(64 + 4 * digits):
            deep = depth > crossover + _DIVERGENCE_DEPTH
            limits = {n: _limit([h[n] for h in history[-3:]], digits, deep) for n in root.estimates}
        found = {name: estimate for name, estimate in limits.items() if estimate is not None}
        if len(found) == len(limits):
            return {name: (diverging | found)[name] for name in names}
        # What diverges is a difference of ever larger terms, and would be most of the cost.
        diverging |= {n: estimate for n, estimate in found.items() if mpmath.isinf(estimate.value)}
        kept = {name: node for name, node in problem.outputs.items() if name not in diverging}
        if len(kept) < len(limits):
            problem = RootProblem(problem.graph, problem.unknowns, problem.residuals, kept)
        with precision(64 + 4 * digits):
            depths = [sample[0] for sample in samples[-3:]]
            pending = limits.keys() - found.keys()
            needed = (_depth_needed([h[n] for h in history[-3:]], depths, digits) for n in pending)
            slow = {n for n in pending if _is_slow([h[n] for h in history[-3:]], depths)}
            if lagging & slow:
                raise NoSolutionError(
                    f"{min(lagging & slow)} nears its limit more slowly than any power, so that "
                    "no digit of it can be had: solve close to the limit instead."
                )
            lagging = slow
            depth = round(min(depth * _GROWTH, max(depth + _SHORTEST_STEP, *needed)))
    raise PrecisionError(
        f"{min(pending)} nears its limit too slowly for {digits} digits: "
        "solve close to the limit instead."
    )


def _depth_needed(estimates: list[Estimate], depths: list[float], digits: int) -> float:
    """Where an output should have settled, if it goes on converging as it has."""
    if len(estimates) < 3:
        return math.inf
    first, second, last = (from_raw(estimate.value._mpf_) for estimate in estimates)
    earlier, change = log10(second - first), log10(last - second)
    if not -math.inf < change < earlier - 1 or depths[2] - depths[1] <= _SHORTEST_STEP:
        return math.inf
    goal = (log10(last) if log10(last) > change else 0) - digits - 3
    return depths[1] + (change - goal) * (depths[1] - depths[0]) / (earlier - change)


def _is_slow(estimates: list[Estimate], depths: list[float]) -> bool:
    """Whether the changes neither grow nor shrink as even the slowest power would have them."""
    if len(estimates) < 3:
        return False
    first, second, last = (from_raw(estimate.value._mpf_) for estimate in estimates)
    growth = (log10(last - second) - log10(second - first)) * math.log(10)
    return -_SLOWEST_POWER / 2 * (depths[1] - depths[0]) < growth < 0


def _crossover(known_at: Callable[[int], Known]) -> float:
    """Until this depth, another input that is tiny or huge may hide how the root behaves."""
    held = [
        value for name, value in known_at(1).items() if value == known_at(2)[name] and value != 0
    ]
    with precision(64):
        return 2 * 2.31 * sum(abs(log10(as_ball(value))) for value in held)


def _limit(estimates: list[Estimate], digits: int, deep: bool) -> Estimate | None:
    if len(estimates) < 3:
        return None
    first, second, last = (from_raw(estimate.value._mpf_) for estimate in estimates)
    noise = sum(from_raw(estimate.error._mpf_) for estimate in estimates[1:])
    earlier, change = abs(second - first), abs(last - second)
    converging = change <= earlier / 2 or change <= 2 * noise
    if converging and log10(change + noise) <= log10(last) - digits - 1:
        return Estimate.of(last, change + noise, digits)
    vanishing = abs(last) <= abs(second) / 100 or abs(last) <= noise
    if vanishing and log10(abs(last) + noise) < -digits - 2:
        return Estimate.of(arb(0), abs(last) + noise, digits)
    if deep and abs(last) > abs(second) > abs(first) and change > 1.2 * earlier:
        return Estimate.infinite(last, digits)
    return None
