"""The value of a control at which an observable is best."""

from dataclasses import replace
from typing import Any

import numpy as np
import sympy as sp

from replica.errors import NoSolutionError, PrecisionError, unknown_name
from replica.inputs import as_text
from replica.numerics.certify import certified
from replica.numerics.evaluate import evaluate
from replica.numerics.kernel import Kernel
from replica.numerics.newton import Evaluator, newton
from replica.phases.continuation import branches
from replica.phases.events import Events
from replica.phases.states import State, best, point
from replica.phases.survey import survey
from replica.phases.sweep import Sweep
from replica.results.point import DOMINANT, Point

Array = Any

_SAMPLES = 97


def optimum(sweep: Sweep, observable: str, maximize: bool, digits: int) -> Point:
    """The best of many samples, then the stationary point beside it, solved as an equation."""
    sign = -1.0 if maximize else 1.0
    cost, u, state, spacing = min(_samples(sweep, observable, sign), key=lambda sample: sample[0])
    statement = state.phase.statement
    lowest, highest = sweep.coordinates(statement)
    problem = Events.of(statement, sweep.name, True).stationary(observable)
    known = sweep.known(statement, sp.S.Zero)
    reached = newton(problem, np.array([[*state.x, u]]), Evaluator(known))
    found = reached.x[0, -1]
    if reached.converged[0] and abs(found - u) <= spacing and lowest <= found <= highest:
        state.estimates = certified(problem, known, reached.x[0], digits).estimates
        if sign * float(state.estimates[observable].value) <= cost + 1e-9 * abs(cost):
            note = f"{observable} is {'greatest' if maximize else 'least'} at this {sweep.name}."
            return point(state, DOMINANT, digits, sweep.origin, (note,))
    if u in (lowest, highest):
        return _at_end(sweep, sweep.span[int(u == highest)], digits)
    raise PrecisionError(
        f"The best {observable} is near {sweep.name} = {sweep.at_coordinate(statement, u):.4g}, at "
        "a kink or a jump where no derivative vanishes: see `transitions` or `curve` there."
    )


def _samples(sweep: Sweep, observable: str, sign: float) -> list[tuple[float, float, State, float]]:
    """The cost of the dominant state across the interval, its coordinate, and the spacing."""
    statements = list(filter(sweep.moves, sweep.statements))
    names = {name: None for statement in statements for name in statement.outputs}
    if statements and observable not in names:
        raise unknown_name("observable", observable, names)
    samples: dict[int, tuple[float, float, State, float]] = {}
    for statement in statements:
        u, spacing = np.linspace(*sweep.coordinates(statement), _SAMPLES, retstep=True)
        at = sweep.at_coordinate(statement, u)
        kernels: dict[Any, Kernel] = {}
        for k, states in enumerate(survey(statement, branches(statement, sweep), sweep, at)):
            state = next(iter(best(states)), None)
            if k in samples or state is None or observable not in state.phase.system.outputs:
                continue
            system = state.phase.system
            if system not in kernels:
                kernels[system] = Kernel(system.graph, [system.outputs[observable]])
            value = Evaluator(sweep.known(statement, at[k]))(
                kernels[system], system.names, state.x[None]
            )
            if np.isfinite(value[0, 0]):
                samples[k] = sign * value[0, 0], u[k], state, float(spacing)
    if not samples:
        raise NoSolutionError(
            f"{observable} has no value that depends on {sweep.name} in this interval."
        )
    return list(samples.values())


def _at_end(sweep: Sweep, end: sp.Expr, digits: int) -> Point:
    found: Point = sweep.model._solve(sweep.values(end), digits)
    if end.is_infinite:
        raise NoSolutionError(
            f"It keeps improving as {sweep.name} → {end}: give a finite interval."
        )
    ((value, error),) = evaluate([end], digits)
    note = f"The best {sweep.name} is an end of the interval, {as_text(end)}."
    return replace(
        found,
        numbers={sweep.name: value, **found.numbers},
        errors={sweep.name: error, **found.errors},
        notes=(*found.notes, note),
    )
