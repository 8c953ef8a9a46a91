"""Units for parameters that are far larger or smaller than 1, as steps are sized for those.

A cheap search finds some solutions of a closed form. An unbounded parameter then gets, as its unit,
the power of ten nearest to its size where it changes steeply with the control.

For example, a mean that jumps from 0 to 10⁻⁶ does so within a sliver of one step of a branch,
unless its unit is 10⁻⁶. A parameter on the whole line is unit·sinh(x) in its coordinate x, and one
on a half-line lies at unit·exp(±x) from its end.
"""

from dataclasses import replace

import numpy as np
import sympy as sp

from replica.numerics.solvers.newton import Evaluator
from replica.numerics.solvers.system import System
from replica.phases.branches.branch import directions, swept_problem
from replica.phases.branches.continuation import gaussian_marks, scattered_on_branches
from replica.phases.faces import interior
from replica.phases.search.record import Search
from replica.phases.search.roots import roots
from replica.phases.search.starts import exponent_maxima
from replica.phases.sweep import Sweep
from replica.symbolic.statement import Statement

# The budget of the search for sample solutions.
_BUDGET = 0.25
# If that gives fewer solutions than this, the ends of the span are searched too.
_FEW_POINTS = 10
# A parameter changes steeply where its logarithm moves this many times as fast as the control.
_STEEP = 3
# The quantile of its sizes there that is taken, so that a stray point does not set the unit.
_QUANTILE = 0.95
# A parameter within this many decades of 1 keeps its unit.
_LEAST_DECADES = 1.2
# A parameter smaller than this is taken for zero.
_NOISE = 1e-10


def rescaled(sweep: Sweep) -> list[Statement]:
    """The sweep's statements, each in units that suit it."""
    return [_in_units(statement, sweep) for statement in sweep.statements]


def _in_units(statement: Statement, sweep: Sweep) -> Statement:
    """The statement with a unit for each parameter: its size where it changes steeply."""
    unbounded = [p for p in statement.unknowns if any(e.is_infinite for e in statement.domains[p])]
    if statement.unique or not unbounded or not sweep.moves(statement) or statement.breaks:
        return statement
    phase = interior(statement)
    if not phase.system.is_closed_form:
        return statement
    found = [scattered_on_branches(phase, sweep, Search(_BUDGET))]
    ends = sweep.shallow.coordinates(statement) if len(found[0]) < _FEW_POINTS else ()
    # Some values across each narrow Gaussian in the control are searched too.
    for u in (*ends, *gaussian_marks(statement, sweep)[::3][:15]):
        known = sweep.known(statement, sp.Rational(sweep.at_coordinate(statement, u)))
        rows = roots(phase.system, known, Search(), bounded=False)
        found.append(np.column_stack([rows, np.full(len(rows), u)]))
    points = np.concatenate(found)
    evaluate = Evaluator(sweep.known(statement, 0))
    jacobians = evaluate.linearised(swept_problem(statement, sweep.name), points)[1]
    tangents, units = np.abs(directions(jacobians)), []
    names = swept_problem(statement, sweep.name).unknowns
    tops = exponent_maxima(System.of(statement, sweep.name), names, sweep.known(statement, 0))
    for parameter in unbounded:
        lower, upper = statement.domains[parameter]
        x, rate = (table[:, statement.unknowns.index(parameter)] for table in (points, tangents))
        whole = lower.is_infinite and upper.is_infinite
        size = np.abs(np.sinh(x)) if whole else np.exp(x if upper.is_infinite else -x)
        # The rate of ln|sinh x| is that of x divided by tanh x.
        steep = rate > _STEEP * tangents[:, -1] * (np.abs(np.tanh(x)) if whole else 1)
        # A parameter that is never steep, but is small throughout, takes its unit from all its
        # sizes.
        if whole and not (steep & (size > _NOISE)).any() and size.max(initial=0) < 1:
            steep = size > _NOISE
        if (steep := steep & (size > _NOISE)).any():
            # The far tail of a bump moves a state steeply, but by nothing that matters.
            top = np.abs(np.sinh(tops[:, statement.unknowns.index(parameter)])).max(initial=0)
            decades = np.log10(max(np.quantile(size[steep], _QUANTILE), top * whole / 3))
            units += [(parameter, round(decades))] * bool(abs(decades) > _LEAST_DECADES)
    if not units:
        return statement
    return statement.remembered((rescaled, *units), lambda: replace(statement, units=tuple(units)))
