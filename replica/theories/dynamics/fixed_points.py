"""Where a flow ends: its fixed points, as a statement, and their stability."""

from collections.abc import Sequence
from dataclasses import replace

import mpmath
import numpy as np
import sympy as sp

from replica.controls import Values, substitute
from replica.errors import PrecisionError, ReplicaError, UnsupportedError
from replica.inputs import exact
from replica.numerics.arithmetic.arrays import Reals
from replica.numerics.arithmetic.balls import from_raw, precision
from replica.numerics.solvers.acceptance import accepted
from replica.numerics.solvers.estimates import Estimate, split
from replica.numerics.solvers.evaluate import valuation
from replica.numerics.solvers.newton import Evaluator
from replica.phases.faces import interior
from replica.phases.search.roots import root_from
from replica.phases.states import State
from replica.results.point import Point
from replica.results.value import Value
from replica.runtime.internals import raw_of
from replica.symbolic.binding import Binding
from replica.symbolic.passes.derivative import derivative
from replica.symbolic.statement import Domain, Statement
from replica.theories.dynamics.flow import Flow
from replica.theories.replicas.names import alpha

STABILITY = "stability"
"""The rate at which the slowest mode nears a fixed point, from the Jacobian's eigenvalues."""
MOST_VARIABLES = 15
_SPARE_DIGITS, _NEARBY = 3, 1e-2


def fixed_points(flow: Flow, controls: dict[sp.Symbol, Domain]) -> Statement:
    """The equations hold beyond the overlaps that weights can have, so the teacher lies inside."""
    if len(flow.variables) > MOST_VARIABLES:
        raise UnsupportedError(
            f"Fixed points are found for up to {MOST_VARIABLES} overlaps: solve at a large alpha."
        )
    if sp.Tuple(*flow.written_slopes).has(alpha):
        raise UnsupportedError(
            "A rate that changes has no fixed points: solve at a large alpha, "
            "or where the error falls as a power, ask for a series at=oo."
        )
    return Statement(
        given_equations=flow.written_slopes,
        order_parameters=dict.fromkeys(flow.variables, (-sp.oo, sp.oo)),
        controls=controls,
        observables={name: flow.written_outputs[name] for name in flow.error_names},
        kinds=dict.fromkeys(map(str, flow.variables), "divergence"),
        searched=False,
        faces=False,
        branch="fixed point",
    )


def _jacobian(statement: Statement) -> dict[str, sp.Expr]:
    """Its entries row by row, under names that no value has. They are derived once."""

    def derived() -> dict[str, sp.Expr]:
        pairs = ((e, x) for e in statement.given_equations for x in statement.domains)
        return {f"_{k}": derivative(equation, x) for k, (equation, x) in enumerate(pairs)}

    return statement.remembered(_jacobian, derived)


def nearest(
    statement: Statement, values: Values, end: Reals, digits: int
) -> dict[str, Estimate] | None:
    """The fixed point beside the end of a path, with its stability. None if there is no isolated
    one, or if the equations are not smooth there."""

    def with_jacobian() -> Statement:
        return replace(statement, observables={**statement.observables, **_jacobian(statement)})

    phase, known = interior(statement.remembered(nearest, with_jacobian)), statement.known(values)
    start = {x.name: sp.Rational(value) for x, value in zip(statement.domains, end, strict=True)}
    x = phase.system.coordinates(start, known)
    try:
        rows = root_from(phase.system, known, x)
        if not len(rows) or abs(rows[0] - x).max() > _NEARBY:
            return None
        found = State(phase, rows[0]).certify(known, digits + _SPARE_DIGITS)
    except ReplicaError:
        return None
    entries = [found.pop(name) for name in _jacobian(statement)]
    return found | {STABILITY: _slowest(entries, len(end), digits)}


def _slowest(entries: Sequence[Estimate], size: int, digits: int) -> Estimate:
    """Its error is its change as the entries move by theirs, with alternating signs."""
    context = mpmath.mp.clone()
    context.dps = 2 * (digits + _SPARE_DIGITS)
    rates = []
    for side in (0, 1, -1):
        moved = [
            context.mpf(v) + side ** (k % 3 + 1) * context.mpf(e)
            for k, (v, e) in enumerate(entries)
        ]
        matrix = context.matrix([moved[k * size : (k + 1) * size] for k in range(size)])
        rates.append(-max(root.real for root in context.eig(matrix, right=False)))
    error = max(abs(rate - rates[0]) for rate in rates)
    with precision(context.prec):
        rate, doubt = (from_raw(raw_of(number)) for number in (rates[0], context.mpf(error)))
        is_zero = abs(rate) <= doubt < 10.0**-digits
        if (found := accepted(rate, doubt, digits, 2 * doubt if is_zero else None)) is None:
            raise PrecisionError(
                f"The stability of this fixed point lacks {digits} digits, as where two of its "
                "modes meet or one is marginal: ask for fewer, or move the rate."
            )
    return found


def as_point(found: dict[str, Estimate], like: Point) -> Point:
    """These values, under the description of another point."""
    numbers, errors = split(found)
    rounded = {name: Value(value, like.digits) for name, value in numbers.items()}
    return replace(like, numbers=rounded, errors=errors)


def is_marginal(statement: Statement, point: Point, fixed: Values, tolerance: float) -> bool:
    """Whether no mode grows at a finite point where the Jacobian is singular, and eps_g ≥ 0."""
    known = {**fixed, **{name: exact(value) for name, value in point.items()}}
    slopes = _jacobian(statement)
    symbols = sorted(sp.Tuple(*slopes.values()).free_symbols, key=str)
    kernel = valuation(slopes, symbols).report
    row = Evaluator({s.name: known[s.name] for s in symbols})(kernel, [], np.zeros((1, 0)))
    if not np.isfinite(row).all():
        return True
    rates = np.linalg.eigvals(row.reshape(len(statement.domains), -1)).real
    return bool(rates.max() < tolerance and point["eps_g"] > -tolerance)


def is_singular(statement: Statement, values: Values, end: Reals) -> bool:
    """Whether a path ends at the teacher, and the equations are not smooth there."""
    rule = dict(zip(statement.domains, map(sp.Rational, end), strict=True))
    error = substitute(statement.observables["eps_g"], values).xreplace(rule)
    is_perfect = not error.has(Binding) and abs(complex(error)) < _NEARBY**2
    roots = sp.Tuple(*statement.given_equations).atoms(sp.Pow)
    bases = (substitute(p.base, values).xreplace(rule) for p in roots if not p.exp.is_Integer)
    return is_perfect and any(base.is_number and abs(complex(base)) < _NEARBY for base in bases)
