"""The state evolution of message passing, from the action of the saddle point.

The potential is S + alpha·G, where S belongs to the weights and G to one example. Approximate
message passing takes the examples' pull alpha·∇G at the overlaps of the last step, and lets the
weights respond to it (Donoho, Maleki and Montanari 2009; Rangan 2011; Barbier et al. 2019). So one
step solves ∇S(new) + alpha·∇G(old) = 0, and a fixed point is a saddle point.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice

import mpmath
import numpy as np
import sympy as sp

from replica.controls import Values
from replica.errors import NoSolutionError, PrecisionError, ReplicaError, UnsupportedError
from replica.inputs import exact
from replica.numerics.arithmetic.arrays import Reals
from replica.numerics.solvers.acceptance import lacking
from replica.numerics.solvers.estimates import Estimate, FalseRootError
from replica.numerics.solvers.newton import DEEP, Evaluator, Outcome, newton
from replica.options import Options
from replica.phases.faces import interior
from replica.phases.phase import Phase
from replica.phases.search.roots import plain_roots, root_from
from replica.phases.solutions import chosen, solutions, statement_in_force
from replica.phases.states import State
from replica.results.curve import Curve
from replica.results.point import DOMINANT, ERROR_DIGITS, METASTABLE, Point
from replica.results.record import Origin
from replica.results.sample import Sample
from replica.results.value import Value
from replica.runtime.progress import progress
from replica.symbolic.statement import Statement, is_infinite_output

STEP, MOST_STEPS = "step", 10_000
_ALPHA, _SMALL = sp.symbols("alpha _small")
_PULL = "_pull_"
_SPARE_DIGITS, _ROUNDS = 2, 3
_LIMIT_DIGITS = 4
"""The limit of small weights is approached to so many digits more than are asked for."""
# Towards the teacher, each Newton step gains only one e-fold.
_MOST_NEWTON_STEPS = 80
_SETTLED = 1e-3
"""An evolution whose last relative change is less is taken to end at the nearest saddle point."""
_OF_A_STATE = ("eps_g", "eps_bayes", "loss_g")
"""The outputs that mean something away from a saddle point, as do determined overlaps."""
_APPROXIMATION = "state evolution of approximate message passing, which is exact as N → ∞"
_HARD = (
    "The phase is hard: message passing ends in a metastable state, and `solve` gives the "
    "dominant one."
)
_PERFECT = "The last steps are at the teacher, within the errors that are given."

Estimates = dict[str, Estimate]


def evolution(
    statements: Sequence[Statement],
    values: Values,
    steps: int,
    own: tuple[str, ...],
    digits: int,
    origin: Origin,
) -> Curve:
    """The curve of so many steps, from the state that `_Lagged.first` gives.

    `own` names the user's means on a new example, which are reported too.
    """
    statement = statement_in_force([s for s in statements if s.domains] or statements, values)
    _require_exact(statement)
    lagged = statement.remembered((_Lagged, own), lambda: _Lagged(statement, own))
    rows, notes = _measured(lagged, values, steps, digits), []
    if len(rows) <= steps:
        rows += [_at_the_teacher(statements, values, rows[-1], digits)] * (steps + 1 - len(rows))
        notes.append(_PERFECT)
    elif steps and _is_hard(statements, values, rows[-2:], origin):
        notes.append(_HARD)
    samples = []
    for step, row in enumerate(rows):
        numbers = {name: Value(estimate.value, digits) for name, estimate in row.items()}
        errors = {name: estimate.error for name, estimate in row.items()}
        there = origin.at({STEP: sp.S(step)})
        status = METASTABLE if _HARD in notes and step == steps else DOMINANT
        point = Point(
            there,
            numbers,
            errors,
            digits,
            "",
            status,
            approximation=_APPROXIMATION,
            notes=tuple(notes),
        )
        samples.append(Sample(sp.S(step), point, 0, True))
    return Curve(origin, STEP, digits, tuple(samples))


def _require_exact(statement: Statement) -> None:
    """Insists on a convex problem or on the teacher's posterior, with a load called alpha."""
    if statement.domains and _ALPHA not in statement.controls:
        raise UnsupportedError(
            "Message passing needs examples whose number per weight is the symbol alpha: state it "
            "so, and give its value to `evolve`."
        )
    has_one_minimum = statement.unique and not statement.is_version_space
    if not (statement.domains and (statement.is_posterior or has_one_minimum)):
        raise UnsupportedError(
            "Message passing follows its state evolution only for students from the teacher's "
            "posterior, or for a convex loss and penalty: use loss='bayes', or such a loss with "
            "weights='gaussian' and a decay above 0, under ansatz='rs'."
        )


def _solved(statement: Statement, values: Values, digits: int) -> Estimates:
    point = chosen(solutions([statement], values, Options(digits), Origin("")))
    return {name: Estimate(point[name], point.errors[name]) for name in point}


class _Lagged:
    """A statement in which the examples pull by given amounts, and which reports the next pulls."""

    def __init__(self, statement: Statement, own: Sequence[str]) -> None:
        if statement.conjugates and len(statement.explicit) == len(statement.conjugates):
            # The conjugates are the pulls, and the weights' response to them is a formula.
            pulls = {conjugate: value for conjugate, (_, value) in statement.explicit.items()}
            equations, domains = statement.implicit, statement.order_parameters
            given = dict(statement.conjugates)
        else:
            pulls, equations, domains = {}, [], statement.domains
            for parameter, residual in statement.residuals.items():
                pull = sp.Symbol(f"{_PULL}{parameter}") if residual.has(_ALPHA) else sp.S.Zero
                pulls |= {pull: _ALPHA * residual.diff(_ALPHA)} if pull else {}
                equations.append(residual.xreplace({_ALPHA: sp.S.Zero}) + pull)
            given = dict.fromkeys(pulls, (-sp.oo, sp.oo))
        if any((pull / _ALPHA).expand(deep=False).has(_ALPHA) for pull in pulls.values()):
            raise UnsupportedError("Message passing needs a free entropy that is linear in alpha.")
        self.pulls = {
            symbol.name: pull.xreplace({_ALPHA: sp.S.One}) for symbol, pull in pulls.items()
        }
        named = (n for n in statement.observables if n in (*_OF_A_STATE, *own) or n[0] in "qR")
        shown = {n: e for n in named if not is_infinite_output(sp.S(e := statement.observables[n]))}
        self.names = [*(p.name for p in statement.order_parameters), *shown]
        self.whole, self.outputs = statement, shown | {f"next{n}": e for n, e in self.pulls.items()}
        self.statement = Statement(
            given_equations=equations,
            order_parameters=domains,
            controls={**statement.controls, **given},
            observables=self.outputs,
            faces=False,
            unique=True,
        )

    def first(self, values: Values, digits: int) -> Estimates:
        """The state without examples, for a posterior or a quadratic penalty; otherwise that of
        weights which are all zero."""
        start = replace(
            self.whole,
            observables=self.outputs,
            conditions={},
            boundary={},
            provisional=False,
            outlives="",
        )
        # Without examples, any other penalty may leave the weights undetermined or at a kink.
        if self.whole.energy is None or not self.whole.conjugates:
            with suppress(ReplicaError):
                found = _solved(start, {**values, _ALPHA.name: sp.S.Zero}, digits)
                if all(
                    name in found and mpmath.isfinite(found[name].value) for name in self.outputs
                ):
                    return found
        return self._at_zero(values, digits)

    def _at_zero(self, values: Values, digits: int) -> Estimates:
        """The limit of small weights, from two sizes whose difference measures its error."""
        scales = {"R": 0, "bias": 0, "Q": 2}
        rule = {p: scales.get(p.name, 1) * _SMALL for p in self.whole.order_parameters}
        outputs = {**{p.name: p for p in rule}, **self.outputs}
        small = Statement(
            controls={**self.whole.controls, _SMALL: (sp.S.Zero, sp.oo)},
            observables={name: sp.S(e).xreplace(rule) for name, e in outputs.items()},
        )
        # The fields, and so the distance from the limit, go as the root of the size.
        far, near = (
            _solved(small, {**values, _SMALL.name: sp.Rational(1, 100**depth)}, digits + 1)
            for depth in (digits + _LIMIT_DIGITS, digits + _LIMIT_DIGITS + 1)
        )
        found = {}
        for name in outputs:
            value, other = float(near[name].value), float(far[name].value)
            error = float(near[name].error) + abs(float(near[name].value - far[name].value))
            if not abs(value - other) < 10.0**-digits * max(1, abs(value)):
                raise NoSolutionError(
                    "Message passing has no first step from weights that are all zero, as where "
                    "the loss has a kink at a field of zero: give the loss a margin, or use "
                    "weights='gaussian' with a decay above 0."
                )
            limit = near[name].value if abs(value) > error else Value(0, digits)
            found[name] = Estimate(limit, Value(error, ERROR_DIGITS))
        return found

    def steps(self, values: Values, digits: int, nudge: sp.Expr) -> Iterator[Estimates]:
        """Yields each step, until the students are the teacher as far as can be told.

        Every pull is multiplied by 1 + `nudge`. With a nudge, one that is zero within its error
        takes the value of that error.
        """
        found, phase, x = self.first(values, digits), interior(self.statement), None
        scale, last = values[_ALPHA.name] * (1 + nudge), dict[str, sp.Expr]()
        while True:
            yield {name: found[name] for name in self.names}
            if x is not None and "eps_g" in found and found["eps_g"].value < 10.0 ** -(digits + 1):
                return
            following = ((n, *found[f"next{n}"]) for n in self.pulls)
            pulls = {n: exact(v if v or not nudge else error) * scale for n, v, error in following}
            if all(
                abs(v - last.get(n, 0)) <= abs(v) / 10 ** (digits + _SPARE_DIGITS)
                for n, v in pulls.items()
            ):
                continue
            last = pulls
            known = self.statement.known({**values, **pulls})
            state = _response(phase, known, x, digits)
            if state is None and x is not None and self.whole.boundary:
                _require_at_the_teacher(phase, known, x, digits - _SPARE_DIGITS)
                return
            if state is None or state.estimates is None:
                raise NoSolutionError(
                    "A step of message passing has no state, as where all weights stay at zero, "
                    "the iteration diverges or a decay is too small to resolve: `solve` gives the "
                    "saddle point itself."
                )
            found, x = state.estimates, state.x


def _response(phase: Phase, known: Values, last: Reals | None, digits: int) -> State | None:
    """The weights' state under these pulls, refined; None if it is out of reach or there is none.

    Near the teacher doubles lose the root, and Newton's method goes there from the `last` in Arb.
    """

    def candidates() -> Iterator[Reals]:
        if last is not None:
            yield from root_from(phase.system, known, last)
            yield from _carefully(phase, known, last).roots
        yield from plain_roots(phase.system, known)

    for x in candidates():
        with suppress(FalseRootError):
            (state := State(phase, x)).certify(known, digits)
            return state
    return None


def _carefully(phase: Phase, known: Values, start: Reals) -> Outcome:
    """Newton's method from `start`, in Arb once it is near an end of the domain."""
    evaluate = Evaluator(known, careful_beyond=DEEP)
    return newton(phase.system.saddle, start[None], evaluate, most_steps=_MOST_NEWTON_STEPS)


def _require_at_the_teacher(phase: Phase, known: Values, last: Reals, digits: int) -> None:
    """Insists that Newton's method, before it gives up, comes within the digits of the teacher."""
    problem, nearest = phase.system.saddle, _carefully(phase, known, last).x
    row = Evaluator(known, careful_beyond=DEEP)(problem.report, problem.unknowns, nearest)[0]
    if not abs(dict(zip(problem.outputs, row, strict=True)).get("eps_g", np.inf)) < 10.0**-digits:
        raise PrecisionError(
            "A step lands too near to the teacher to be resolved: ask for fewer steps or digits."
        )


def _measured(lagged: _Lagged, values: Values, steps: int, digits: int) -> list[Estimates]:
    """The steps, with the errors that they hand on: from a second run, whose pulls are moved by
    more than their own errors."""
    working = digits + _SPARE_DIGITS
    for _ in range(_ROUNDS):
        runs = (lagged.steps(values, working, k * sp.Rational(1, 10**working)) for k in (0, 1))
        pairs = islice(zip(*runs, strict=False), steps + 1)
        rows, short = [], -np.inf
        for _, (own, moved) in zip(progress(range(steps + 1), "evolving"), pairs, strict=False):
            errors = {
                n: abs(exact(e.value) - exact(moved[n].value)) + exact(e.error)
                for n, e in own.items()
            }
            rows.append(
                {
                    n: Estimate(own[n].value, Value(float(e), ERROR_DIGITS))
                    for n, e in errors.items()
                }
            )
            sizes = ((abs(float(v)), float(e)) for v, e in rows[-1].values() if v and e)
            short = max([short, *(lacking(np.log10(v), np.log10(e), digits) for v, e in sizes)])
        if short <= 0:
            return rows
        working += int(min(short, digits)) + _SPARE_DIGITS
    raise PrecisionError(
        f"These steps amplify their errors too much for {digits} digits, as beside a threshold: "
        "ask for fewer steps, or move alpha."
    )


def _at_the_teacher(
    statements: Sequence[Statement], values: Values, last: Estimates, digits: int
) -> Estimates:
    """The state of perfect learning, which the steps have reached within these digits."""
    states = (state for s in statements for state in (s, *s.boundary.values()) if not state.domains)
    perfect = next((state for state in states if state.outputs.get("eps_g") == 0), None)
    if perfect is None:
        raise PrecisionError(
            "The error falls below the digits asked for: ask for more, or fewer steps."
        )
    found = State(interior(perfect), np.zeros(0)).certify(values, digits)
    gaps = {n: abs(exact(found[n].value) - exact(e.value)) for n, e in last.items() if n in found}
    return {
        n: Estimate(found[n].value, Value(min(float(gap), 10.0**-digits), ERROR_DIGITS))
        for n, gap in gaps.items()
    }


def _is_hard(
    statements: Sequence[Statement], values: Values, last: Sequence[Estimates], origin: Origin
) -> bool:
    """Whether the steps have settled, at a saddle point that does not dominate."""
    before, after = ({name: float(e.value) for name, e in row.items()} for row in last)

    def distance(other: Point) -> float:
        return max(abs(float(other[n]) - v) / (1 + abs(v)) for n, v in after.items() if n in other)

    is_moving = any(abs(before[name] - v) > _SETTLED * abs(v) for name, v in after.items())
    if statements[0].unique or is_moving:
        return False
    found = list(solutions(statements, values, Options(4), origin))
    end = min(found, key=distance)
    return end.status == METASTABLE and distance(end) < np.sqrt(_SETTLED)
