"""Ordinary differential equations, solved to some digits with a measured error.

In doubles the integrators are SciPy's: Dormand and Prince's of order 8, and LSODA once the steps
show the equations to be stiff (Hairer and Wanner 1996). Beyond doubles it is mpmath's Taylor
method. Either way the error is the difference between two solutions of different tolerance, so it
holds whatever the flow amplifies, as it does on a plateau.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Protocol

import mpmath
import numpy as np
from flint import arb

from replica.errors import NoSolutionError, PrecisionError, ReplicaError
from replica.numerics.arithmetic.arrays import Reals
from replica.numerics.arithmetic.balls import from_raw, log10, precision, raw
from replica.numerics.arithmetic.limits import UNIT_ROUNDOFF
from replica.numerics.solvers.acceptance import accepted, is_negligible, lacking
from replica.numerics.solvers.estimates import Estimate
from replica.runtime.internals import raw_of
from replica.runtime.progress import advance

# The most digits at which a solution in doubles aims.
MOST_FLOAT_DIGITS = 11
_TIGHTEST = 3e-14
"""The least relative tolerance that SciPy accepts."""
_SPARE_DIGITS, _SECOND_RUN = 3, 30
"""A tolerance lies so many digits past those asked for, and the second one is finer by this."""
_ABSOLUTE = 1e-3
"""The absolute tolerance, as a share of the relative one, but no less than a few roundings."""
# The tolerance of a first run, which only finds where the solution ends.
_ROUGH = 1e-5
# The steps after which a flow counts as stiff, and those after which it is given up.
_STIFF_STEPS, _MOST_STEPS = 400, 20_000
_RESTING = 30
"""A solution that stays within so many tolerances for hundreds of steps is at a fixed point."""
_SHORTEST = 1e-9
"""A step that is less than this share of the time shows a singularity."""
_UNBOUNDED, _NEAR = 1e100, 1e3
"""A solution beyond the first has blown up. One that ends within the second is followed relative
to its end, so that the tolerance shrinks as it comes to rest."""
_MOST_OPERATIONS = 1.5e7
"""Of the work in Arb that one call may do, in nodes of the equations at a double's length.
A quarter is spent on digits that doubles would usually give."""

_DOUBLE_DIGITS = 15.0
"""The digits of a double, from which those that a flow loses are counted."""

Outcome = list[Estimate] | ReplicaError


class Equations(Protocol):
    """dx/dt as a function of t and x, and the outputs that are reported."""

    cost: float
    """The nodes of one evaluation in Arb. It is infinite if that takes a quadrature."""
    is_autonomous: bool

    def slopes(self, time: float, x: Reals) -> Reals:
        """dx/dt, in doubles."""

    def outputs(self, time: float, x: Reals) -> tuple[Reals, Reals]:
        """Their values, and the sizes of the terms that make them up."""

    def in_balls(self, time: arb, x: Sequence[arb], slopes: bool) -> list[arb]:
        """dx/dt if `slopes`, and otherwise the outputs, at the working precision."""


class BlowUpError(NoSolutionError):
    """The solution cannot be continued."""


@dataclass(frozen=True)
class InitialValueProblem:
    """The equations, from a start at t = 0. `name` is that of t, for messages."""

    equations: Equations
    start: Callable[[], list[arb]]
    """At the working precision."""
    name: str

    def solved(self, times: Sequence[Callable[[], arb]], digits: int) -> list[Outcome]:
        """The outputs at each of these ascending times, or why there are none.

        Doubles are tried first. The times at which they lack digits are done again in Arb, with as
        many more digits as doubles lost. If that costs too much, the first error stands.
        """
        floats = [float(time()) for time in times]
        found, needed = self._in_floats(floats, min(digits, MOST_FLOAT_DIGITS), digits)
        with suppress(PrecisionError):
            rows = [k for k, outcome in enumerate(found) if isinstance(outcome, PrecisionError)]
            if rows:
                finer = self._in_balls(
                    [times[k] for k in rows], digits, max(needed[k] for k in rows)
                )
                for row, outcome in zip(rows, finer, strict=True):
                    found[row] = outcome or found[row]
        return found

    def path(
        self,
        times: Sequence[float],
        tolerance: float = _ROUGH,
        origin: Reals | None = None,
        rest: float = 0.0,
    ) -> tuple[list[Reals], ReplicaError | None]:
        """The solution in doubles at as many of the times as it reaches, and what stopped it.

        It ends early once it moves by less than `rest` from one of the times to the next.

        The integrator follows x - `origin`. With the solution's end as the origin, the relative
        tolerance applies to the distance that is left, and so tightens as the solution comes to
        rest.
        """
        from scipy.integrate import DOP853, LSODA

        start = np.array([float(x) for x in self.start()])
        shift = 0 * start if origin is None else origin
        tolerances = {"rtol": tolerance, "atol": max(tolerance * _ABSOLUTE, 4 * UNIT_ROUNDOFF)}
        found = [start for time in times if time == 0]
        if len(found) == len(times):
            return found, None
        if not np.isfinite(self.equations.slopes(0.0, start)).all():
            return found, BlowUpError(
                f"The flow has no finite slope at {self.name} = 0: give a rate that is finite "
                "there, and a start whose units are neither zero nor parallel."
            )

        def slopes(time: float, y: Reals) -> Reals:
            return self.equations.slopes(time, y + shift)

        with np.errstate(all="ignore"):
            solver = DOP853(slopes, 0.0, start - shift, times[-1], **tolerances)
            before = start
            for step in range(_MOST_STEPS):
                advance("integrating")
                # An autonomous flow that has not moved since `before` stays where it is.
                if step and step % _STIFF_STEPS == 0:
                    allowed = _RESTING * (tolerances["atol"] + tolerance * abs(solver.y))
                    if self.equations.is_autonomous and (abs(solver.y - before) < allowed).all():
                        return found + [solver.y + shift] * (len(times) - len(found)), None
                if step % (_STIFF_STEPS // 2) == 0:
                    before = solver.y.copy()
                if step == _STIFF_STEPS:
                    solver = LSODA(slopes, solver.t, solver.y, times[-1], **tolerances)
                solver.step()
                is_stuck = (
                    solver.status == "running" and (solver.step_size or 1) < _SHORTEST * solver.t
                )
                if solver.status == "failed" or is_stuck or not abs(solver.y).max() < _UNBOUNDED:
                    return found, self._blow_up(solver.t, solver.y + shift)
                if reached := [time for time in times[len(found) :] if time <= solver.t]:
                    found += list(solver.dense_output()(reached).T + shift)
                    rests = len(found) > 1 and abs(found[-1] - found[-2]).max(initial=0) < rest
                    if len(found) == len(times) or rests:
                        return found, None
        return found, PrecisionError(
            f"The flow takes over {_MOST_STEPS} steps, by {self.name} = {solver.t:.4g}: stop there."
        )

    def at_rest(self, times: Sequence[float], digits: int) -> list[Estimate] | None:
        """The outputs where the solution has come to rest. Their error is its last change."""
        path, _ = self.path(times, _TIGHTEST, rest=10.0 ** -(digits + _SPARE_DIGITS))
        return _estimates(*self._measured(0.0, *path[-2:]), digits) if len(path) > 1 else None

    def _blow_up(self, time: float, x: Reals) -> ReplicaError:
        """The error for a flow that stops at x: a blow-up if x is large, or else a singularity."""
        if abs(x).max() > _NEAR:
            return BlowUpError(
                f"The flow blows up: its overlaps pass {abs(x).max():.0e} at {self.name} = "
                f"{time:.4g}. Lower the rate, or stop before that."
            )
        return PrecisionError(
            f"The flow is singular at {self.name} = {time:.4g}, as where a unit vanishes, or is "
            "parallel to another within rounding: stop before that."
        )

    def _in_floats(
        self, times: Sequence[float], aim: int, digits: int
    ) -> tuple[list[Outcome], list[float]]:
        """The outcomes, and for each the digits that doubles lose on the way to it.

        Pairs of runs are compared at ever tighter tolerances, until they give `digits` or SciPy
        allows no tighter one. If `digits` exceeds `aim`, one pair is run, since Arb must follow in
        any case.
        """
        rough, _ = self.path(times)
        origin = rough[-1] if rough and abs(rough[-1]).max() < _NEAR else None
        loose = max(10.0 ** -(aim + _SPARE_DIGITS), _TIGHTEST * _SECOND_RUN / 3)
        coarse, stop = self.path(times, loose, origin)
        while True:
            tight = max(loose / _SECOND_RUN, _TIGHTEST)
            fine, failure = self.path(times, tight, origin)
            measured = [self._measured(*row) for row in zip(times, coarse, fine, strict=False)]
            found = [_estimates(*pair, digits) for pair in measured]
            if all(found) or tight < 3 * _TIGHTEST or digits > aim:
                break
            loose, coarse, stop = tight, fine, failure
        with np.errstate(all="ignore"):
            lost = [
                np.nan_to_num(
                    np.log10(e / abs(v))[v != 0] + _DOUBLE_DIGITS, posinf=_DOUBLE_DIGITS
                ).max(initial=0)
                for v, e in measured
            ]
        outcomes: list[Outcome] = [
            estimates or self._too_few(time, digits, loss)
            for time, estimates, loss in zip(times, found, lost, strict=False)
        ]
        unreached = len(times) - len(outcomes)
        outcomes += [failure or stop or PrecisionError()] * unreached
        return outcomes, [min(loss, _DOUBLE_DIGITS) for loss in lost] + [_DOUBLE_DIGITS] * unreached

    def _measured(self, time: float, coarse: Reals, fine: Reals) -> tuple[Reals, Reals]:
        """The outputs, and their errors: from the two solutions, and from rounding."""
        values, sizes = self.equations.outputs(time, fine)
        # The signs alternate, so that the roundings do not cancel in a difference.
        nudge = 1 + 2 * UNIT_ROUNDOFF * (-1) ** np.arange(len(fine))
        others = (self.equations.outputs(time, x)[0] for x in (coarse, fine * nudge))
        return values, sum(abs(other - values) for other in others) + 2 * UNIT_ROUNDOFF * sizes

    def _too_few(self, time: float, digits: int, lost: float) -> PrecisionError:
        """The error for too few digits. It suggests one fewer than doubles were seen to keep."""
        remedy = f"ask for {int(14 - lost)} or fewer" if lost <= 13 else "stop before that"
        return PrecisionError(
            f"At {self.name} = {time:.4g} doubles do not give {digits} digits of every value, and "
            f"more precision costs too much for this flow: {remedy}."
        )

    def _in_balls(
        self, times: Sequence[Callable[[], arb]], digits: int, lost: float
    ) -> list[list[Estimate] | None]:
        """The outputs from two Taylor solutions, as far as the allowed work reaches.

        The second has three digits more. Both start with the `lost` digits to spare, and are
        repeated with as many more as an output lacked. The runs draw on one `budget`, and raise
        when it is spent.
        """
        found: list[list[Estimate] | None] = [None] * len(times)
        budget = [_MOST_OPERATIONS if digits > MOST_FLOAT_DIGITS else _MOST_OPERATIONS / 4]
        spare = math.ceil(lost) + 1
        with suppress(PrecisionError):
            while not all(found):
                runs = [self._taylor(times, digits + spare + more, budget) for more in (0, 3)]
                short = 0.0
                for row, pairs in enumerate(zip(*runs, strict=True)):
                    with precision(4 * (digits + spare) + 64):
                        # Two runs that agree by chance still have the finer one's tolerance as
                        # error.
                        floor = arb(10) ** -(digits + spare + 2)
                        measured = [
                            (b, abs(a - b).mid() + floor * abs(b))
                            for a, b in zip(*pairs, strict=True)
                        ]
                        own = [
                            accepted(v, e, digits, e if _is_lost(v, e, digits) else None)
                            for v, e in measured
                        ]
                    found[row] = found[row] or (own if all(own) else None)  # type: ignore[assignment]
                    lacks = (
                        lacking(log10(v), log10(e), digits)
                        for (v, e), a in zip(measured, own, strict=True)
                        if not a
                    )
                    short = max([short, *lacks])
                spare += math.ceil(min(short, digits + spare)) + _SPARE_DIGITS
        return found

    def _taylor(
        self, times: Sequence[Callable[[], arb]], digits: int, budget: list[float]
    ) -> Iterator[list[arb]]:
        """Yields the outputs at each time, by mpmath's Taylor method.

        The variable is s = ln(1 + t), so dx/ds = (1 + t)·dx/dt. In it a power law is smooth on the
        scale of a step, which is at most 1/2.
        """
        context = mpmath.mp.clone()
        context.dps = digits

        def slopes(s: mpmath.mpf, x: Sequence[mpmath.mpf]) -> list[mpmath.mpf]:
            advance(f"integrating to {digits} digits")
            budget[0] -= self.equations.cost * (1 + (context.prec / 3000) ** 1.5)
            if budget[0] < 0:
                raise PrecisionError
            with precision(context.prec):
                stretch = from_raw(raw_of(s)).exp()
                rates = self.equations.in_balls(stretch - 1, [from_raw(raw_of(v)) for v in x], True)
                if not all(rate.is_finite() for rate in rates):
                    raise PrecisionError
                return [context.make_mpf(raw(stretch * rate)) for rate in rates]

        with precision(context.prec + 64):
            start = [context.make_mpf(raw(x)) for x in self.start()]
        solution = context.odefun(slopes, context.zero, start, degree=max(digits, 12))
        for time in times:
            with precision(context.prec + 64):
                place = context.make_mpf(raw(time().log1p()))
            x = [from_raw(raw_of(value)) for value in solution(place)]
            with precision(context.prec + 64):
                values = [value.mid() for value in self.equations.in_balls(time(), x, False)]
            yield values


def _is_lost(value: arb, error: arb, digits: int) -> bool:
    """Whether a value is within an error so small that it may be given as zero."""
    return bool(abs(value) <= error and log10(error) < -digits - 1)


def _estimates(values: Reals, errors: Reals, digits: int) -> list[Estimate] | None:
    """Those of all the values, if each has its digits or is negligible."""
    if not np.isfinite(values + errors).all():
        return None
    bounds = np.where(is_negligible(values, errors, digits), abs(values) + errors, np.nan)
    found = [
        accepted(arb(v), arb(e), digits, None if np.isnan(b) else arb(b))
        for v, e, b in zip(values.tolist(), errors.tolist(), bounds.tolist(), strict=True)
    ]
    return found if all(found) else None  # type: ignore[return-value]
