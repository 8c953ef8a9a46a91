"""Means over examples, at given weights, on a grid of as few dimensions as they need.

A network sees its Gaussian inputs through a few fields, and is a polynomial in the rest. So the
inputs are rotated to put the fields first, and a small exact rule covers the other directions.
"""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
import sympy as sp

from replica.errors import UnsupportedError
from replica.ingredients.distribution import Density, X
from replica.numerics.balls import Balls, precision
from replica.numerics.floats import Floats
from replica.numerics.program import Program
from replica.smooth import grids
from replica.smooth.closed import Laws, reduced
from replica.smooth.derivatives import Weights
from replica.smooth.examples import Examples
from replica.symbolic.breakpoints import at_breakpoints
from replica.symbolic.functions import phi
from replica.symbolic.switch import Switch, switched

_MOST_NODES = 2e6
_MOST_OPERATIONS = {Floats: 4e8, Balls: 1e8}
_NUMBERS_AT_ONCE = {Floats: 4e6, Balls: 3e5}


class Cubature:
    def __init__(self, exprs: Sequence[sp.Expr], examples: Examples, weights: Weights) -> None:
        found, laws = reduced(exprs, examples)
        found, laws, self._cuts = _split_at_kinks([switched(expr) for expr in found], laws)
        self._others = {symbol: law for symbol, law in laws.items() if law is not None}
        gaussians = [symbol for symbol, law in laws.items() if law is None]
        fields, self._degree = _fields(found, gaussians, list(laws))
        self._size = len(gaussians)
        self._fields = Program([entry for field in fields for entry in field], weights)
        self._program = Program(found, [*weights, *self._others, *gaussians])
        self._count = len(found)
        self._kept: tuple[object, Any] = (None, None)

    def __call__(self, weights: Any, step: float, depth: float, arithmetic: Any = Floats) -> Any:
        """The means. With `Balls`, call it inside `precision`."""
        rank, basis = self._basis(weights, arithmetic)
        nodes, masses = self._grid(rank, step, depth, arithmetic)
        rows = max(int(_NUMBERS_AT_ONCE[arithmetic] / self._program.cost), 1)
        totals = arithmetic.lift(np.zeros(self._count))
        for first in range(0, len(masses), rows):
            part, mass = nodes[:, first : first + rows], masses[first : first + rows]
            others, turned = np.split(part, [len(self._others)])
            inputs = turned if basis is None else basis.T @ turned
            values = self._program([*weights, *others, *inputs], arithmetic)
            with np.errstate(all="ignore"):
                totals = totals + [np.sum(value * mass) for value in values]
        return totals

    def _basis(self, weights: Any, arithmetic: Any) -> tuple[int, Any]:
        """How many directions need a grid, and an orthonormal basis that begins with them."""
        if not self._size or self._degree > grids.HIGHEST_EXACT_DEGREE:
            return self._size, None
        fields = np.array(self._fields(list(weights), arithmetic)).reshape(-1, self._size)
        basis: list[Any] = []

        def extend(vectors: Any, tolerance: float) -> None:
            for vector in vectors:
                rest = vector
                for unit in [*basis, *basis]:  # Twice, to remove what rounding left.
                    rest = arithmetic.midpoints(rest - unit * (unit @ rest))
                if len(basis) < self._size and rest @ rest > tolerance**2 * (vector @ vector):
                    basis.append(arithmetic.midpoints(rest / (rest @ rest) ** 0.5))

        extend(arithmetic.midpoints(fields), arithmetic.lift(2) ** (10 - arithmetic.bits()))
        rank = len(basis)
        extend(arithmetic.lift(np.eye(self._size)), 1e-3)
        return rank, None if rank == self._size else np.array(basis)

    def _grid(self, rank: int, step: float, depth: float, arithmetic: Any) -> grids.Grid:
        key, grid = self._kept
        if key == (rank, step, depth, arithmetic.bits()):
            return grid
        most = min(_MOST_NODES, _MOST_OPERATIONS[arithmetic] / self._program.cost)
        most /= max(arithmetic.bits() / 300, 1) ** 2
        with precision(max(arithmetic.bits(), int(depth / np.log(2)) + 64)):
            axes = [grids.axis(law, self._cuts[s], step, depth) for s, law in self._others.items()]
            axes += [grids.axis(None, [], step, depth)] * rank
            rules = [*axes, grids.symmetric(self._size - rank, self._degree)]
            if arithmetic is Floats:
                rules = [grids.Grid(*map(Balls.floats, rule)) for rule in rules]
            grid = grids.tensor(rules[:-1], depth, most, rules[-1])
        self._kept = ((rank, step, depth, arithmetic.bits()), grid)
        return grid


def _split_at_kinks(
    exprs: list[sp.Expr], laws: Laws
) -> tuple[list[sp.Expr], Laws, dict[sp.Symbol, list[sp.Expr]]]:
    """Turns a kink in a Gaussian field onto one axis, and finds where each axis is to be cut."""
    continuous = {symbol for symbol, law in laws.items() if not isinstance(law, tuple)}
    gaussians = [symbol for symbol, law in laws.items() if law is None]

    def edges() -> list[sp.Expr]:
        found = {kink.args[0] for expr in exprs for kink in expr.atoms(Switch)}
        return sorted(found, key=sp.default_sort_key)

    oblique = next((x for x in edges() if len(x.free_symbols & continuous) > 1), sp.S.Zero)
    normal = sp.Matrix([oblique.diff(symbol) for symbol in gaussians])
    if any(normal) and not normal.free_symbols:
        normal[next(k for k, entry in enumerate(normal) if entry)] += normal.norm()
        x = sp.Matrix(gaussians)
        mirrored = x - 2 * normal * normal.dot(x) / normal.dot(normal)
        rule = {symbol: sp.expand(image) for symbol, image in zip(x, mirrored, strict=True)}
        exprs = [
            expr.xreplace(rule).replace(Switch, lambda x, a, b: Switch(_tidy(x, gaussians), a, b))
            for expr in exprs
        ]
    laws, cuts = dict(laws), {symbol: list[sp.Expr]() for symbol in laws}
    for edge in edges():
        if len(edge.free_symbols) > 1 and edge.free_symbols & continuous:
            raise UnsupportedError(
                "The kinks in the inputs must each lie along one variable, or all along one "
                "Gaussian field: smooth them, or estimate the law from drawn examples with fit."
            )
        for symbol in edge.free_symbols & continuous:
            cuts[symbol] += at_breakpoints(Switch(edge, 1, 0), symbol)[1]
            laws[symbol] = laws[symbol] or Density(sp.S.One, phi(X), -sp.oo, sp.oo)
    for symbol, law in laws.items():
        if isinstance(law, Density):
            cuts[symbol] += at_breakpoints(law.pdf, X)[1]
    return exprs, laws, cuts


def _tidy(edge: sp.Expr, variables: Sequence[sp.Symbol]) -> sp.Expr:
    return sp.collect(sp.expand(edge), variables, sp.simplify)


def _fields(
    exprs: Sequence[sp.Expr], gaussians: Sequence[sp.Symbol], variables: Sequence[sp.Symbol]
) -> tuple[list[tuple[sp.Expr, ...]], int]:
    """The linear forms inside the functions in `exprs`, and the polynomial degree outside them."""
    fields: dict[tuple[sp.Expr, ...], None] = {}

    @cache
    def inside(expr: sp.Expr) -> None:
        linear = []
        for term in sp.Add.make_args(expr):
            if not term.has(*gaussians):
                continue
            if any(term.diff(symbol).has(*variables) for symbol in gaussians):
                for argument in term.args:
                    inside(argument)
            else:
                linear.append(term)
        if linear:
            fields[tuple(sp.Add(*linear).diff(symbol) for symbol in gaussians)] = None

    @cache
    def degree(expr: sp.Expr) -> int:
        if expr.is_Add or expr.is_Mul:
            return (max if expr.is_Add else sum)(map(degree, expr.args))
        if expr.is_Pow and expr.exp.is_Integer and expr.exp > 0:
            return degree(expr.base) * int(expr.exp)
        for argument in expr.args:
            inside(argument)
        return int(expr in gaussians)

    highest = max(map(degree, exprs))
    return list(fields), highest
