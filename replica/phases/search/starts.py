"""The points from which Newton's method sets out, in a system's coordinates.

They come from the statement's guesses, from a scan of one unknown, from the maxima of exponential
terms, from the symmetries of known roots, or from a Kronecker sequence, which fills a cube evenly
(Weyl 1916). None is random, so a search gives the same result in every run.

A coordinate maps a parameter's domain onto the whole line, with 0 in its middle. A *dip* is a local
minimum of the residual's size, which may hide two roots.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import combinations

import numpy as np
import sympy as sp

from replica.errors import InputError
from replica.numerics.arithmetic.arrays import Reals
from replica.numerics.solvers.newton import Evaluator, newton, shortest
from replica.numerics.solvers.problem import Known, RootProblem
from replica.numerics.solvers.system import System, coordinate_name, from_coordinate, to_coordinate
from replica.symbolic.functions import phi
from replica.symbolic.passes.derivative import derivative
from replica.symbolic.statement import Statement

# The most exponential terms whose maxima are sought.
_MOST_EXPONENTS = 12
# In seeking such a maximum, the exponent's slopes weigh this much more than the equations.
_SLOPE_WEIGHT = 1e4
# The last Gauss–Newton step towards it.
_MAXIMUM_TOLERANCE = 1e-5
# The triples of roots that are completed to parallelograms.
_CORNERS = 600
# The places at which a scan divides a cell that may hold several roots.
_SHARES = np.arange(1, 6) / 6
# Past this coordinate rounding makes dips and changes of sign, so no cell is divided.
_CLEAN_DEPTH = 8
# A dip is looked into if a neighbour is this many times as high.
_DIP_RATIO = 1.02
# A root may lie beyond the end of a scan if the residual falls to this share in the last cell.
_FALLING = 0.999
# The coordinates of the starts on the diagonal, in the order in which they are tried.
_DIAGONAL = (2.0, 5.0, 9.0, -3.0)
# A uniform u becomes the coordinate a·sinh(b·u - c): from -4.7 to 7.2, as overlaps tend to be high.
_SCATTERED_SHAPE = (2.2, 3.4, 1.5)
# The same for starts about the middle: from -2 to 2.
_CENTRAL_SHAPE = (1.2, 2.6, 1.3)


# Fine where order parameters are of order one, coarse where they are powers of the controls.
SCAN = np.sinh(np.linspace(-3.3, 3.3, 45) + 0.013) * 1.8


def guessed(system: System, known: Known, rule: Mapping[sp.Symbol, sp.Expr] | None = None) -> Reals:
    """The statement's own starting points, with `rule` applied, where they lie in the domain."""
    starts = []
    for guess in system.statement.guesses:
        values = {p.name: sp.S(value).xreplace(rule or {}) for p, value in guess.items()}
        try:
            starts.append(system.coordinates(values, known))
        except InputError:
            continue
    return np.array(starts).reshape(len(starts), len(system.names))


def exponent_maxima(system: System, names: Sequence[str], known: Known) -> Reals:
    """Starts at the maximum of each term with exponentials, which its exponent shows from afar.

    The other directions are set by the equations. `names` may end in a swept control's.

    A narrow bump exp(f) is invisible to Newton's method until it is close, but f is smooth. So ∇f =
    0 is solved together with the equations, by least squares in which ∇f weighs far more.
    """
    statement, found = system.statement, [np.zeros((0, len(names)))]
    moving = [*system.symbols, *(c for c in statement.controls if coordinate_name(c.name) in names)]
    origins = np.concatenate([np.zeros((1, len(names))), central(len(names), 8)])
    for exponent in [e for e in exponents(statement) if e.has(*system.symbols)][:_MOST_EXPONENTS]:
        slopes = [system.lower(derivative(exponent, p)) for p in moving if exponent.has(p)]
        weights = np.append(np.full(len(slopes), _SLOPE_WEIGHT), np.ones(len(system.residuals)))
        problem = RootProblem(system.graph, names, [*slopes, *system.residuals])
        steer = partial(shortest, weights=weights)
        found.append(
            newton(problem, origins, Evaluator(known), _MAXIMUM_TOLERANCE, 80, steer=steer).x
        )
    starts = np.concatenate(found)
    return starts[np.isfinite(starts).all(axis=1)]


def exponents(statement: Statement) -> list[sp.Expr]:
    """For each product with exponentials among its factors, the sum of their exponents."""

    def of(expr: sp.Expr) -> Iterator[sp.Expr]:
        factors = sp.Mul.make_args(expr)
        factors = [f.rewrite(sp.exp) if isinstance(f, phi) else f for f in factors]
        factors = [g for f in factors for g in sp.Mul.make_args(f)]
        yield sp.Add(*(f.exp for f in factors if isinstance(f, sp.exp)))
        for term in (term for factor in factors if factor.is_Add for term in factor.args):
            yield from of(term)

    stated = statement.implicit if statement.potential is None else [statement.potential]
    return [e for e in dict.fromkeys(e for expr in stated for e in of(expr)) if e.free_symbols]


def corners(system: System, roots: Reals) -> Reals:
    """The fourth corners of parallelograms of roots, where roots lie if directions decouple.

    If the equations split into independent groups, then with the roots (a, b), (a′, b) and (a, b′)
    there is also (a′, b′). The sum is formed in the parameters, so their domains must be fixed.
    """
    domains = [system.statement.domains[p] for p in system.symbols]
    if len(roots) < 3 or sp.Tuple(*domains).free_symbols:
        return roots[:0]
    values = np.column_stack(list(map(from_coordinate, roots.T, domains)))
    a, b, c = (cube(3, _CORNERS) * len(roots)).astype(int).T
    with np.errstate(all="ignore"):
        found = np.column_stack(
            list(map(to_coordinate, (values[a] + values[b] - values[c]).T, domains))
        )
    return found[np.isfinite(found).all(axis=1)]


def scanned(system: System, evaluate: Evaluator, budget: float = 1) -> tuple[Reals, Reals]:
    """Two sets of starts from a scan of one unknown.

    The first has one in each change of sign, beside each dip that may hide two roots, and at each
    end towards which the residual falls. The second has those in the changes of sign alone.
    """

    def residual(points: Reals) -> Reals:
        return evaluate(system.balanced.residual, system.names, points[:, None])[:, 0]

    stride = system.effort.scan_stride
    # Costly equations get a thinner scan without its far ends. The budget then scales its density.
    grid = SCAN if stride == 1 else SCAN[5:-4:stride]
    steps = np.arange(len(grid))
    grid = np.interp(np.linspace(0, steps[-1], math.ceil(steps[-1] * budget) + 1), steps, grid)
    values = residual(grid)
    size, dips = np.abs(values), _dips(values, 1)
    beside = np.concatenate([(grid[dips] + grid[dips + side]) / 2 for side in (-1, 1)])
    ends = [grid[k] for k, inner in ((0, 1), (-1, -2)) if size[k] < _FALLING * size[inner]]
    for _ in range(system.effort.zooms):
        closer = _where_roots_may_crowd(grid, values)
        grid, order = np.unique(np.concatenate([grid, closer]), return_index=True)
        values = np.concatenate([values, residual(closer)])[order]
    left, right, changes = values[:-1], values[1:], _sign_changes(values)
    with np.errstate(all="ignore"):
        # The zero of the secant.
        between = grid[changes] + np.diff(grid)[changes] * (left / (left - right))[changes]
    between = between[np.isfinite(between)]
    return np.concatenate([between, beside, ends])[:, None], between[:, None]


def _sign_changes(values: Reals) -> np.ndarray:
    """The indices after which the values change their sign."""
    return np.flatnonzero(np.sign(values[:-1]) * np.sign(values[1:]) < 0)


def _dips(values: Reals, ratio: float) -> np.ndarray:
    """The points below both neighbours in size, and below one of them by this ratio."""
    before, size, after = np.abs(values[:-2]), np.abs(values[1:-1]), np.abs(values[2:])
    lowest = size < np.minimum(before, after)
    return 1 + np.flatnonzero(lowest & (ratio * size < np.maximum(before, after)))


def _where_roots_may_crowd(grid: Reals, values: Reals) -> Reals:
    """More points in and beside each sign change and dip, short of where rounding makes those."""
    changes, dips = _sign_changes(values), _dips(values, _DIP_RATIO)
    cells = np.unique(np.concatenate([changes - 1, changes, changes + 1, dips - 1, dips]))
    cells = cells[(cells >= 0) & (cells < len(grid) - 1)]
    cells = cells[np.abs(grid[cells]) < _CLEAN_DEPTH]
    return (grid[cells, None] + np.diff(grid)[cells, None] * _SHARES).ravel()


def scattered(count: int, number: int) -> Reals:
    """Points along the diagonal, on which overlaps grow together, and evenly spread around it."""
    diagonal = np.array(_DIAGONAL)[:, None] * np.ones(count)
    return np.concatenate([diagonal, _stretched(cube(count, number), *_SCATTERED_SHAPE)])[:number]


def central(count: int, number: int) -> Reals:
    """Points on all sides of the middle of the domain, in pairs that mirror each other."""
    half = _stretched(cube(count, number // 2), *_CENTRAL_SHAPE)
    return np.concatenate([half, -half])


def _stretched(uniform: Reals, scale: float, rate: float, shift: float) -> Reals:
    """Uniform numbers as coordinates, which are densest about 0."""
    return scale * np.sinh(rate * uniform - shift)


def images(roots: Reals) -> Reals:
    """The images of roots under reflecting one, two or all coordinates, and exchanging two.

    These are the usual symmetries. They are only starts, so a theory need not have them.
    """
    count = roots.shape[1]
    pairs = list(map(list, combinations(range(count), 2)))
    found = [-roots]
    for axes in (*([k] for k in range(count)), *pairs):
        found.append(np.where(np.isin(np.arange(count), axes), -roots, roots))
    for axes in pairs:
        found.append(roots.copy())
        found[-1][:, axes] = roots[:, axes[::-1]]
    return np.concatenate(found)


def cube(count: int, number: int) -> Reals:
    """Points that fill the unit cube of `count` dimensions: multiples of roots of primes, mod 1."""
    steps = np.sqrt([int(sp.prime(k + 1)) for k in range(count)])
    return np.modf(np.arange(1, number + 1)[:, None] * steps)[0]
