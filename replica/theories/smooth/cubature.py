"""Means over examples, at given weights, on a grid of as few dimensions as they need.

A network sees its Gaussian inputs through a few fields, and is a polynomial in the rest. So the
inputs are rotated to put the fields first, and a small exact rule covers the other directions.
The fields get a product grid, which is cheap in several dimensions. It is only a proposal: where
interval bounds show that it misses something, the engine's nested integrals take over.
"""

from collections.abc import Hashable, Sequence

import numpy as np
import sympy as sp

from replica.algorithms.fits.derivatives import Weights
from replica.numerics.arithmetic.balls import Balls, precision
from replica.numerics.arithmetic.floats import Floats
from replica.numerics.kernels.program import Program
from replica.numerics.quadrature import products
from replica.numerics.quadrature.driver import GridRequirements, Rule
from replica.numerics.quadrature.grids import LN10
from replica.problem.examples import Examples, Law
from replica.symbolic.distribution import Density
from replica.symbolic.switch import switched
from replica.theories.smooth.axes import axis
from replica.theories.smooth.closed import reduced
from replica.theories.smooth.fields import fields_of, split_at_kinks
from replica.theories.smooth.integrals import Integrals, with_parts

# The most nodes of a product grid, which is held in memory whole.
_MOST_NODES = 2e6
# The most operations in one evaluation on it.
_MOST_OPERATIONS = {Floats: 4e8, Balls: 1e8}
# The most intermediate values that are held at once.
_NUMBERS_AT_ONCE = {Floats: 4e6, Balls: 3e5}
# The lines along each axis on which a grid is verified.
_LINES = 4
# Those lines reach weights of exp(-this).
_AUDIT_DEPTH = 40.0
# The relative shift of the weights for that verification.
_PERTURBATION = 1e-3
# The step of a product grid that corresponds to nested integrals at their usual effort.
_PLAIN_STEP = 0.4
# A unit vector extends a basis if this much of it lies outside the span.
_INDEPENDENT = 1e-3


Arithmetic = type[Floats] | type[Balls]
Array = np.ndarray
"""Of doubles or of balls, as the arithmetic has it."""

_ARB_BITS = 128
"""Where Arb stands in for doubles: enough to keep a node apart from the end beside it."""


class Cubature:
    """The means of some expressions over the examples, as functions of the weights.

    A grid is given by its `step`, and by its `depth`: it reaches weights of exp(-depth).
    """

    def __init__(self, exprs: Sequence[sp.Expr], examples: Examples, weights: Weights) -> None:
        found, laws = reduced(exprs, examples)
        found, laws, self._cuts = split_at_kinks([switched(expr) for expr in found], laws)
        self._others = {symbol: law for symbol, law in laws.items() if law is not None}
        gaussians = [symbol for symbol, law in laws.items() if law is None]
        fields, self._degree = fields_of(found, gaussians, list(laws))
        self._size = len(gaussians)
        self._fields = Program([entry for field in fields for entry in field], weights)
        self._program = Program(found, [*weights, *self._others, *gaussians])
        self._count = len(found)
        self._kept: tuple[object, products.ProductRule] | None = None
        self._exprs, self._weights, self._gaussians = found, weights, gaussians
        self._densities = {s: law for s, law in self._others.items() if isinstance(law, Density)}
        self._made: dict[Hashable, Integrals] = {}
        self._needs: dict[Hashable, GridRequirements] = {}

    def __call__(
        self, weights: Array, step: float, depth: float, arithmetic: Arithmetic = Floats
    ) -> Array:
        """The means on the product grid. With `Balls`, call it inside `precision`."""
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

    def nested(
        self, weights: Array, step: float, depth: float, arithmetic: Arithmetic = Floats
    ) -> Array:
        """The means by nested integrals, at each node of the choices and of the exact rule."""
        rank, basis = self._basis(weights, arithmetic)
        basis = arithmetic.lift(np.eye(self._size)) if basis is None else basis
        choices = {s: law for s, law in self._others.items() if s not in self._densities}
        if rank not in self._made:
            given = [*self._weights, *choices]
            self._made[rank] = Integrals(self._exprs, given, self._densities, self._gaussians, rank)
        rules = [axis(law, [], step, depth) for law in choices.values()]
        nodes, masses = self._product(rules, rank, depth, arithmetic)
        chosen, turned = np.split(nodes, [len(choices)])
        origins = basis[rank:].T @ turned + arithmetic.lift(0.0)
        columns = [row[0] if len(masses) == 1 else row for row in (*chosen, *origins)]
        # Verifying inner integrals is too costly for every step of a search.
        audited = arithmetic is Balls or rank + len(self._densities) == 1
        rule = Rule(arithmetic, depth / LN10, staggered=audited, needs=self._needs)
        rule.effort = max(_PLAIN_STEP / step, 1) ** 0.5
        values = self._made[rank].program(
            [*weights, *columns, *basis[:rank].ravel()], arithmetic, rule
        )
        with np.errstate(all="ignore"):
            means = np.array([np.sum(value * masses) for value in values])
        if arithmetic is Floats and self._densities and not np.isfinite(means).all():
            # Only Arb can tell a pole from the singular end of a density.
            with precision(_ARB_BITS):
                return Balls.floats(self.nested(Balls.lift(weights), step, depth, Balls))
        return means

    def is_resolved(self, weights: Array, step: float) -> bool:
        """Whether a grid of this step misses nothing, on a few typical lines along each axis."""
        rank, basis = self._basis(weights, Floats)
        basis = np.eye(self._size) if basis is None else basis
        rng = np.random.default_rng(0)
        # At the teacher's own weights the error is nothing but rounding.
        weights = weights + _PERTURBATION * rng.uniform(1, 2, len(weights)) * np.abs(weights).max()
        axes = {s: self._axis(law, s, step) for s, law in self._others.items()}
        others = {
            symbol: rng.choice(nodes[0], _LINES, p=masses / masses.sum())
            for symbol, (nodes, masses) in axes.items()
        }
        inputs = rng.standard_normal((self._size, _LINES))
        for symbol in self._densities:
            fixed = [row for s, row in others.items() if s != symbol]
            if not self._line(symbol).are_served([*weights, *fixed, *inputs], axes[symbol][0][0]):
                return False
        return all(
            self._line(None).are_served(
                [*weights, *others.values(), *(inputs - np.outer(unit, unit @ inputs)), *unit],
                self._axis(None, None, step).nodes[0],
            )
            for unit in basis[:rank]
        )

    def _line(self, symbol: sp.Symbol | None) -> Integrals:
        """The integrals along one variable or, for None, along a direction among the Gaussians."""
        if symbol not in self._made:
            given = [*self._weights, *(s for s in self._others if s != symbol)]
            laws = {} if symbol is None else {symbol: self._densities[symbol]}
            parts = with_parts(self._exprs[0])
            self._made[symbol] = Integrals(parts, given, laws, self._gaussians, int(not laws))
        return self._made[symbol]

    def _axis(self, law: Law, symbol: sp.Symbol | None, step: float) -> products.ProductRule:
        """The rule for one variable, in doubles, as the verification sees it."""
        with precision(_ARB_BITS):
            rule = axis(law, self._cuts.get(symbol, []), step, _AUDIT_DEPTH)
            # The weight of a node next to an end may be too vague for a double, and is negligible.
            return products.ProductRule(
                Balls.floats(rule.nodes), np.nan_to_num(Balls.floats(rule.weights))
            )

    def _basis(self, weights: Array, arithmetic: Arithmetic) -> tuple[int, Array | None]:
        """How many directions need a grid, and an orthonormal basis that begins with them."""
        if not self._size or self._degree > products.HIGHEST_EXACT_DEGREE:
            return self._size, None
        fields = np.array(self._fields(list(weights), arithmetic)).reshape(-1, self._size)
        basis: list[Array] = []

        def extend(vectors: Array, tolerance: float) -> None:
            for vector in vectors:
                rest = vector
                for unit in [*basis, *basis]:  # Twice, to remove what rounding left.
                    rest = arithmetic.midpoints(rest - unit * (unit @ rest))
                if len(basis) < self._size and rest @ rest > tolerance**2 * (vector @ vector):
                    basis.append(arithmetic.midpoints(rest / (rest @ rest) ** 0.5))

        extend(arithmetic.midpoints(fields), arithmetic.lift(2) ** (10 - arithmetic.bits()))
        rank = len(basis)
        extend(arithmetic.lift(np.eye(self._size)), _INDEPENDENT)
        return rank, None if rank == self._size else np.array(basis)

    def _grid(
        self, rank: int, step: float, depth: float, arithmetic: Arithmetic
    ) -> products.ProductRule:
        """The product grid with `rank` Gaussian axes. The last one made is kept."""
        key = rank, step, depth, arithmetic.bits()
        if (kept := self._kept) and kept[0] == key:
            return kept[1]
        with precision(max(arithmetic.bits(), int(depth / np.log(2)) + 64)):
            axes = [axis(law, self._cuts[s], step, depth) for s, law in self._others.items()]
            axes += [axis(None, [], step, depth)] * rank
        grid = self._product(axes, rank, depth, arithmetic)
        self._kept = key, grid
        return grid

    def _product(
        self, axes: list[products.ProductRule], rank: int, depth: float, arithmetic: Arithmetic
    ) -> products.ProductRule:
        """The product of these axes with the exact rule for the directions past `rank`."""
        most = min(_MOST_NODES, _MOST_OPERATIONS[arithmetic] / self._program.cost)
        most /= max(arithmetic.bits() / 300, 1) ** 2
        with precision(max(arithmetic.bits(), int(depth / np.log(2)) + 64)):
            rules = [*axes, products.symmetric(self._size - rank, self._degree)]
            if arithmetic is Floats:
                rules = [products.ProductRule(*map(Balls.floats, rule)) for rule in rules]
            return products.tensor(rules[:-1], depth, most, rules[-1])
