"""Full replica symmetry breaking (Parisi 1980), as the limit of ever more steps.

With k steps, what is stationary or a slope of the potential is off by a series in 1/k that begins
at 1/k⁴. So Richardson extrapolation of a few depths gives many digits, and the spread of the
extrapolations measures the error.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from flint import arb

from replica.controls import Values
from replica.errors import PrecisionError
from replica.numerics.arithmetic.floats import Floats
from replica.numerics.arithmetic.limits import TINY
from replica.numerics.quadrature.driver import Rule
from replica.numerics.solvers.acceptance import is_negligible, lacking
from replica.numerics.solvers.estimates import Estimate, split
from replica.numerics.solvers.extrapolation import richardson_weights
from replica.numerics.solvers.newton import MOST_FLOAT_DIGITS, Evaluator, solved
from replica.phases.breaking.hierarchy import Hierarchy, in_force
from replica.phases.breaking.profile import profile
from replica.phases.search.breaking import Found, solution
from replica.phases.search.roots import plain_roots
from replica.results.parisi import block_names, overlap_names
from replica.results.point import Point
from replica.results.record import Origin

# The depths are solved in doubles, of whose digits the extrapolation leaves at most these.
MAX_DIGITS = 10
# The fewest depths whose extrapolations can be compared with each other.
SHALLOWEST = 5
# The most steps that are solved.
_DEEPEST = 14
# The error of k steps is a series in 1/(k + _SHIFT) that begins at this power.
_LEADING_POWER = 4
# With k steps there are k + 1 overlaps.
_SHIFT = 1.0
# The spread of the extrapolations is multiplied by this, since it is no bound.
_SAFETY = 3.0
# The relative error of a value in doubles, which the extrapolation amplifies.
_ROUNDING = 2e-16
# The highest order of Richardson's table that is tried.
_HIGHEST_ORDER = 7
# A problem that needs more steps than this is taken to need infinitely many.
MOST_FINITE_STEPS = 3


Measured = Mapping[str, tuple[float, float]]
"""Values by name, each with its error."""


class Limit(NamedTuple):
    """The extrapolated values by name, and how many digits they all have."""

    estimates: dict[str, Estimate]
    held: float
    """The digits that the worst value has."""


def extrapolated(sequence: Sequence[Measured], digits: int) -> Limit:
    """The limit of infinite depth, from the values at the depths 1, 2, …."""
    limits = {}
    for name in sequence[-1]:
        values, noise = np.array([measured[name] for measured in sequence]).T
        limits[name] = _limit(values, noise + _ROUNDING * np.abs(values))
    return _held(limits, digits)


def _held(measured: Measured, digits: int) -> Limit:
    """The estimates of values with these errors. One lost in a negligible error becomes 0."""
    estimates, held = {}, np.inf
    for name, (value, error) in measured.items():
        if is_negligible(value, error, digits):
            value, error = 0.0, abs(value) + error
        elif error:
            held = min(held, digits - lacking(np.log10(abs(value) + TINY), np.log10(error), digits))
        estimates[name] = Estimate.of(arb(value), arb(error), digits)
    return Limit(estimates, held)


def _limit(values: np.ndarray, noise: np.ndarray) -> tuple[float, float]:
    """The limit of a sequence and its error, by Richardson extrapolation.

    Of the orders in Richardson's table, that is taken whose neighbours agree with it best.

    Its neighbours are the same order with one depth fewer, and the next order. `noise` is the error
    of each value, which higher orders amplify more.
    """

    def entry(last: int, order: int) -> tuple[float, float]:
        """The extrapolation of this order that ends at `last`, and the noise that it inherits."""
        rows = np.arange(last - order, last + 1)
        weights = np.array(richardson_weights(list(1 / (rows + 1 + _SHIFT)), _LEADING_POWER))
        return values[last] + weights @ (values[rows] - values[last]), abs(weights) @ noise[rows]

    last, found = len(values) - 1, []
    for order in range(1, min(last - 1, _HIGHEST_ORDER + 1)):
        value, inherited = entry(last, order)
        # An error that falls as 1/k⁴ is k/4 times its last change.
        changes = [(entry(last - 1, order)[0], (last + 2) / 4), (entry(last, order + 1)[0], 1)]
        spread = max(abs(value - other) * factor for other, factor in changes)
        found.append((_SAFETY * spread + inherited, value))
    error, value = min(found)
    return value, error


def solutions_by_depth(hierarchy: Hierarchy, values: Values) -> Iterator[Found]:
    """Yields the solutions with 1, 2, … steps, as long as each step is needed and is found."""
    found = None
    for depth in range(1, _DEEPEST + 1):
        # Beside a capacity, a further step can close the version space.
        deepest = (
            s for s in hierarchy.statements(depth, found and found.phase.whole) if not s.provisional
        )
        found = in_force(list(deepest), values) if depth > 1 else None
        # The regime of the last depth came first. Failing that, all are tried.
        found = found or in_force(hierarchy.statements(depth), values)
        # A shallower solution, or a symmetric one, means that this step gains nothing.
        if found is None or found.depth < depth or found.phase.whole.breaks is None:
            return
        yield found


def require_reachable_digits(digits: int) -> None:
    """Raises PrecisionError if more digits are asked for than the extrapolation can give."""
    if digits > MAX_DIGITS:
        raise PrecisionError(
            f"Full breaking is limited to {MAX_DIGITS} digits: ask for fewer, or for a number of "
            "steps, such as ansatz='3rsb'."
        )


def not_converged(limit: Limit | None, depth: int) -> PrecisionError:
    """The error to raise when the depths up to `depth` do not give the digits asked for."""
    if limit is None or limit.held < 1:
        return PrecisionError(
            f"No more than {depth} steps of breaking were reached, too few for their limit, as "
            f"happens right beside a transition: move the controls, or use ansatz='{depth}rsb'."
        )
    return PrecisionError(
        f"The limit of infinitely many steps does not settle within the {depth} that were reached: "
        f"ask for {int(limit.held)} digits."
    )


def full_point(
    hierarchy: Hierarchy, values: Values, digits: int, origin: Origin, said: str
) -> Point | int:
    """The point of full breaking; or, if finitely many steps are stable, their number.

    `said` is the name of the approximation that the point reports.
    """
    found: list[Found] = []
    measured: list[Measured] = []
    limit = None
    for state in solutions_by_depth(hierarchy, values):
        found.append(state)
        if state.depth > MOST_FINITE_STEPS:
            require_reachable_digits(digits)
        if state.depth >= SHALLOWEST:
            measured += map(_measured, found[len(measured) :])
            if (limit := extrapolated(measured, digits)).held >= digits:
                break
    else:
        # The depths ran out. If the last is stable, finitely many steps are the answer.
        if not found or min(found[-1].conditions.values()) >= 0:
            return len(found) or 1
        require_reachable_digits(digits)
        if len(found) < SHALLOWEST:
            # Too few to extrapolate. The symmetric solution goes in front, so that there are two.
            found[:0] = filter(None, [solution(found[0].phase.whole.breaks, values, plain_roots)])
            limit = _barely_changed(list(map(_measured, found[-2:])), digits)
        if limit is None or limit.held < digits or len(found) < 2:
            raise not_converged(limit, found[-1].depth)
    numbers, errors = split(limit.estimates)
    notes = (f"The limit of 1 to {found[-1].depth} steps: `parisi` has q(x).",)
    shape = profile(hierarchy, found)
    return Point(
        origin, numbers, errors, digits, "full", approximation=said, notes=notes, shape=shape
    )


def _barely_changed(pair: Sequence[Measured], digits: int) -> Limit:
    """The deeper of two solutions as the limit, with their difference added to its error.

    Beside a continuous transition, all further steps together change less than the last did.
    """
    before, after = pair[0], pair[-1]
    return _held({n: (v, e + abs(v - before[n][0])) for n, (v, e) in after.items()}, digits)


def _measured(found: Found) -> Measured:
    """The outputs of a solution that have a limit, with their errors from two grids.

    Those that belong to one depth, such as its overlaps and block sizes, are left out.
    """
    statement, system = found.phase.statement, found.phase.system
    own = {
        *overlap_names(found.depth),
        *block_names(found.depth, statement.outputs),
        "chi",
        *statement.conditions,
    }
    # The entropy is a condition too, but has a limit.
    own = (own - {"entropy"}) | {conjugate.name for conjugate in statement.conjugates}
    wanted = {name: expr for name, expr in statement.outputs.items() if name not in own}
    first, second = Evaluator(found.known, MOST_FLOAT_DIGITS), Evaluator(found.known)
    second.rule = Rule(Floats, 15, staggered=True, follows=True, needs=first.rule.needs)
    # One Newton step on each grid, so that the difference includes the shift of the root.
    residual, jacobian = first.linearised(system.saddle, found.x[None])
    x = found.x[None] - solved(jacobian, residual)
    moved = x - solved(jacobian, second(system.saddle.residual, system.names, x))
    before = found._replace(x=x[0]).evaluated(wanted, first)
    after = found._replace(x=moved[0]).evaluated(wanted, second)
    if not np.isfinite([*before.values(), *after.values()]).all():
        raise not_converged(None, found.depth - 1)
    return {name: (value, abs(value - before[name])) for name, value in after.items()}
