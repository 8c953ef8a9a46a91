"""The limit of a root as one input runs off to infinity: q → 1 at a capacity, or α → 0.

The root is refined at ever greater depths, where a depth is minus the logarithm of the distance to
the limit. Each output then forms a sequence, which is judged as it stands and after Richardson
extrapolation. It has a limit once its changes shrink and lie past the digits asked for.
"""

import math
from collections.abc import Callable, Sequence

import mpmath
from flint import arb

from replica.errors import NoSolutionError, PrecisionError
from replica.numerics.arithmetic.arrays import Reals
from replica.numerics.arithmetic.balls import from_raw, log10, precision
from replica.numerics.arithmetic.limits import E_FOLDS_PER_DIGIT
from replica.numerics.quadrature.failures import UnlocatedFeatureError
from replica.numerics.solvers.acceptance import accepted
from replica.numerics.solvers.estimates import Estimate, FalseRootError
from replica.numerics.solvers.extrapolation import richardson_weights
from replica.numerics.solvers.problem import Known, RootProblem, as_ball
from replica.numerics.solvers.refinement import Refinement
from replica.runtime.internals import raw_of

# Each depth is at most this many times the last.
_GROWTH = 1.5
# The same while roots are shallow and cheap, when each one more gains much in extrapolation.
_SHALLOW_GROWTH = 4 / 3
# The least increase of the depth, once the depth that is needed can be foreseen.
_SHORTEST_STEP = 10
# The increase while extrapolation works: each further root then gains as much, however close it is.
_EXTRAPOLATING_STEP = 4
# Extrapolation works if it makes the last change smaller by this factor.
_EXTRAPOLATION_GAIN = 1000
# Each root is refined to this many more digits, so that its error does not pass for a change.
_SPARE_DIGITS = 2
# An error this many digits past those asked for is negligible, even for an output near zero.
_NEGLIGIBLE_DIGITS = 12.0
# An output that is still growing is wanted to no more digits than these, since it may diverge.
_DIVERGING_DIGITS = 4
# The most guard digits that one depth hands on to the next.
_MOST_GUARD = 11
# An output counts as infinite only if it still grows this far past the crossover.
_DIVERGENCE_DEPTH = 35
# Its slope in the depth must also fall more slowly than this power of the distance.
_DIVERGING_POWER = 1 / 50
# The powers of the distance with which a coordinate is tried to settle, in predicting a start.
_RATES = (1 / 4, 1 / 3, 1 / 2, 2 / 3, 1, 3 / 2, 2, 3, 4)
# A coordinate is settling if its slope in the depth has fallen below this share.
_SETTLING_RATIO = 0.85
# A coordinate below this size may be heading for zero.
_NEAR_ZERO = 0.5
# It is, if the slope of its logarithm changes by less than this share.
_EVEN_FALL = 0.2
# An output that heads for zero is expected to settle this far past the digits.
_ZERO_SPARE_DIGITS = 1.5


# An output has vanished if its decimal logarithm is below this, and doubles from depth to depth.
_LOG_OF_VANISHED = -1000
# Corrections that vanish more slowly than this power of the distance are not followed.
_SLOWEST_POWER = 1 / 8

Sample = tuple[float, Sequence[arb] | Reals]
"""A depth, which is minus the logarithm of the distance to the limit, and the unknowns there."""


def limit(
    problem: RootProblem, known_at: Callable[[int], Known], path: Sequence[Sample], digits: int
) -> dict[str, Estimate]:
    """The outputs at infinite depth, from ever deeper roots. `path` has two to set out from.

    An output that keeps growing is returned as infinite, and one that keeps shrinking as zero.
    """
    samples, history, names = list(path), [], list(problem.outputs)
    done: dict[str, Estimate] = {}
    seen: list[dict[str, Estimate]] = []
    guard, floors = 0, dict.fromkeys(names, -digits - _NEGLIGIBLE_DIGITS)
    work, lagging, pending = 0.0, set[str](), set(names)
    depth, crossover = round(samples[-1][0]) + 2, _crossover(known_at)
    while depth < 60 + _GROWTH * (crossover + E_FOLDS_PER_DIGIT * (digits + 5) / _SLOWEST_POWER):
        with precision(64 + 4 * depth):
            start = _extrapolated(samples[-3:], depth)
        refinement = Refinement(problem, known_at(depth), start, digits + _SPARE_DIGITS, floors)
        refinement.spare_digits = _SPARE_DIGITS
        refinement.work, refinement.guard = work, max(guard, refinement.guard)
        try:
            root, work = refinement.at_depth(depth).root(), refinement.work
        except FalseRootError:
            # The equations may be sensitive to the very distance that is left.
            if depth - samples[-1][0] >= 3:
                depth = round((depth + samples[-1][0]) / 2)
            elif guard < _MOST_GUARD:
                guard = _MOST_GUARD
            else:
                raise
            continue
        except UnlocatedFeatureError:
            # A tail may move out of reach before there are enough roots to judge it.
            if not (gone := _vanished(seen, digits)).keys() - done.keys():
                raise
            problem = problem.without(done := done | gone)
            continue
        seen.append(root.estimates)
        samples.append((depth, root.x))
        guard = min(refinement.guard, _MOST_GUARD)
        history += [root.estimates] if depth > crossover else []
        pending = set(root.estimates)
        depths = [d for d, _ in samples[len(samples) - len(history) :]]
        floors = {n: _error_floor([h[n] for h in history], depths, digits) for n in pending}
        deep = depth > (last_shallow := math.floor(crossover + _DIVERGENCE_DEPTH))
        farthest = depth * _GROWTH
        if crossover < depth <= last_shallow:
            farthest = min(
                max(depth * _SHALLOW_GROWTH, depth + 2), max(last_shallow + 1, depth + 4)
            )
        if len(history) < 3:
            depth = round(farthest)
            continue
        with precision(64 + 4 * digits):
            trends = {n: _Trend.of([h[n] for h in history], depths) for n in root.estimates}
            faster = {name: trend.accelerated() for name, trend in trends.items()}
            ends = (
                (n, t.limit(digits, deep) or faster[n].settled(digits)) for n, t in trends.items()
            )
            found = {name: estimate for name, estimate in ends if estimate}
            pending = trends.keys() - found.keys()
            needed = [min(t[n].depth_needed(digits) for t in (trends, faster)) for n in pending]
            extrapolates = all(
                faster[n].change * _EXTRAPOLATION_GAIN < trends[n].change for n in pending
            )
            slow = {name for name in pending if trends[name].is_slow()}
        if not pending:
            return {name: (done | found)[name] for name in names}
        # Neither what diverges nor a tail that moves out of reach is computed any further.
        gone = _vanished(seen, digits)
        done |= {n: e for n, e in found.items() if mpmath.isinf(e.value) or n in gone}
        problem = problem.without(done)
        if lagging & slow:
            raise NoSolutionError(
                f"{min(lagging & slow)} nears its limit more slowly than any power, so that "
                "no digit of it can be had: solve close to the limit instead."
            )
        lagging = slow
        if extrapolates:
            depth += _EXTRAPOLATING_STEP
        else:
            depth = round(min(farthest, max(depth + _SHORTEST_STEP, *needed)))
    raise PrecisionError(
        f"{min(pending)} nears its limit too slowly for {digits} digits: "
        "solve close to the limit instead."
    )


def _vanished(seen: list[dict[str, Estimate]], digits: int) -> dict[str, Estimate]:
    """A zero for each output that, at the last two roots, falls faster than any power."""
    gone = {}
    for name in seen[-1] if len(seen) > 1 else ():
        before, last = (from_raw(raw_of(estimates[name].value)) for estimates in seen[-2:])
        if -math.inf < log10(last) < min(2 * log10(before), _LOG_OF_VANISHED):
            gone[name] = Estimate.of(arb(0), abs(last), digits)
    return gone


def _error_floor(estimates: list[Estimate], depths: list[float], digits: int) -> float:
    """The decimal logarithm of an error that is small enough for the next value of an output.

    What diverges is a difference of ever larger terms, and its digits would be most of the cost.
    """
    if len(estimates) >= 3:
        may_diverge = _Trend.of(estimates, depths).is_growing()
    else:
        may_diverge = len(estimates) == 2 and abs(estimates[1].value) > 2 * abs(estimates[0].value)
    if may_diverge:
        return log10(from_raw(raw_of(estimates[-1].value))) - _DIVERGING_DIGITS
    return -digits - _NEGLIGIBLE_DIGITS


def _extrapolated(samples: Sequence[Sample], depth: int) -> list[arb]:
    """The start at `depth`: each coordinate runs on straight, or settles as a power of the gap."""
    depths, start = [at for at, _ in samples], []
    early, late, ahead = depths[1] - depths[0], depths[-1] - depths[-2], depth - depths[-1]

    def next_share(rate: float, before: float, after: float) -> arb:
        """The change over one stretch of depth, relative to that over the stretch before."""
        return -arb(-rate * after).expm1() / arb(rate * before).expm1()

    for *first, before, last in zip(*(map(arb, x) for _, x in samples), strict=True):
        share = arb(ahead / late)
        ratio = log10((last - before).mid() / (before - first[0]).mid()) if first else math.nan
        if (
            0 < last / before < 1
            and abs(last) < _NEAR_ZERO
            and _falls_evenly(first, before, last, late / early)
        ):
            share = ((last / before) ** (ahead / late) - 1) * last / (last - before)
        elif -math.inf < ratio < math.log10(_SETTLING_RATIO * late / early):
            rate = min(_RATES, key=lambda k: abs(log10(next_share(k, early, late)) - ratio))
            share = next_share(rate, late, ahead)
        start.append((last + (last - before) * share).mid())
    return start


def _falls_evenly(first: Sequence[arb], before: arb, last: arb, stretch: float) -> bool:
    """Whether a coordinate falls geometrically to zero, so that it must keep its sign."""
    return (
        not first
        or abs((last / before).log() / (before / first[0]).log() / stretch - 1) < _EVEN_FALL
    )


def _crossover(known_at: Callable[[int], Known]) -> float:
    """The depth until which another input that is tiny or huge may hide how the root behaves."""
    held = [
        value for name, value in known_at(1).items() if value == known_at(2)[name] and value != 0
    ]
    with precision(64):
        return 2 * E_FOLDS_PER_DIGIT * sum(abs(log10(as_ball(value))) for value in held)


class _Trend:
    """One output, and its error, at ever greater depths."""

    def __init__(self, values: list[arb], errors: list[arb], depths: list[float]) -> None:
        self.values, self.errors, self.depths = values, errors, depths
        self.first, self.second, self.last = values[-3:]
        self.earlier, self.change = abs(self.second - self.first), abs(self.last - self.second)
        self.noise = errors[-2] + errors[-1]

    @classmethod
    def of(cls, estimates: list[Estimate], depths: list[float]) -> "_Trend":
        values, errors = ([from_raw(raw_of(x)) for x in xs] for xs in zip(*estimates, strict=True))
        return cls(values, errors, depths)

    def accelerated(self) -> "_Trend":
        """The sequence extrapolated as a power series in the root of the distance.

        Whatever the corrections really are, the limit is the same. If they are those, as they are
        at a capacity, it is reached at a third of the depth.
        """
        steps = [arb(-depth / 2).exp() for depth in self.depths]
        balls = [v + e * arb(0, 1) for v, e in zip(self.values, self.errors, strict=True)]
        # As changes from the last value, so that a sequence which stands still keeps it exactly.
        values = [
            last + sum(w * (b - last.mid()) for w, b in zip(weights, balls[:k], strict=False))
            for k, last in enumerate(balls)
            for weights in [richardson_weights(steps[: k + 1])]
        ]
        return _Trend([v.mid() for v in values], [v.rad() for v in values], self.depths)

    def settled(self, digits: int) -> Estimate | None:
        """The last value as the limit, if the changes shrink and leave it its digits."""
        last, change, noise = self.last, self.change, self.noise
        if not (change <= self.earlier / 2 or change <= 2 * noise):
            return None
        doubt = abs(last) + change + noise
        vanishes = abs(last) <= change + noise and log10(doubt) < -digits - 2
        return accepted(last, change + noise, digits, doubt if vanishes else None, spare_digits=1)

    def limit(self, digits: int, deep: bool) -> Estimate | None:
        """The limit if it is settled, zero or, where the sequence is `deep` enough, infinite."""
        last, noise = self.last, self.noise
        if (found := self.settled(digits)) is not None:
            return found
        vanishing = abs(last) <= abs(self.second) / 100 or abs(last) <= noise
        if vanishing and log10(abs(last) + noise) < -digits:
            return Estimate.of(arb(0), abs(last) + noise, digits)
        return Estimate.infinite(last, digits) if deep and self.is_growing() else None

    def is_growing(self) -> bool:
        """Whether the values grow in size, at least in proportion to the depth."""
        shallow, middle, deep = self.depths[-3:]
        least = (
            math.exp(-_DIVERGING_POWER * (deep - shallow) / 2)
            * (deep - middle)
            / (middle - shallow)
        )
        grows = abs(self.last) > abs(self.second) > abs(self.first)
        return bool(grows and self.change > least * self.earlier + self.noise)

    def depth_needed(self, digits: int) -> float:
        """The depth at which the output should have settled, if it goes on converging as it has."""
        earlier, change, size = map(log10, (self.earlier, self.change, self.last))
        shallow, middle, deep = self.depths[-3:]
        if not -math.inf < change < earlier - 1 or deep - middle <= _SHORTEST_STEP:
            return math.inf
        goal = size - digits - 3 if size > change else -digits - _ZERO_SPARE_DIGITS
        return middle + (change - goal) * (middle - shallow) / (earlier - change)

    def is_slow(self) -> bool:
        """Whether the changes neither grow nor shrink as even the slowest power would have them."""
        growth = (log10(self.change) - log10(self.earlier)) * math.log(10)
        return -_SLOWEST_POWER / 2 * (self.depths[-2] - self.depths[-3]) < growth < 0
