"""A label that depends on one or two Gaussian fields, and its likelihood given their means."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise, product
from typing import NamedTuple

import numpy as np
import sympy as sp

from replica.errors import InputError, UnsupportedError
from replica.numerics.arithmetic.arrays import Reals
from replica.numerics.special.orthant import Orthant
from replica.problem.compiled import compiled
from replica.symbolic.average import Area, conditional, gaussian_mean
from replica.symbolic.distribution import Distribution, Gaussian
from replica.symbolic.functions import H, phi
from replica.symbolic.passes.breakpoints import Piece, joined, pieces
from replica.symbolic.random_variables import is_random
from replica.symbolic.signs import Positive, root
from replica.symbolic.switch import Switch, switched

MAX_FIELDS, _MOST_CELLS = 2, 16
FIELDS, MEANS = sp.symbols("_z1 _z2"), sp.symbols("_omega1 _omega2")
_LABEL = sp.Symbol("y")
_TYPICAL = (sp.Rational(37, 127), sp.Rational(83, 113), sp.Rational(191, 101))
# Two labels are the same within this relative tolerance, and beside a jump or a pole, which magnify
# rounding, within the second. For a label smaller than the third they are absolute.
_SAME_LABEL, _SAME_BESIDE_JUMP, _SMALL_LABEL = 1e-9, 1e-3, 1e-3
# A jump is tested this share of a segment away from it, which so many bisections resolve.
_JUMP_MARGIN, _BISECTIONS = 1e-10, 36

OfShare = Callable[[sp.Expr], sp.Expr]
"""A function of the likelihood of the label, which is an expression in MEANS."""


class Spread(NamedTuple):
    """The covariance of the fields about their MEANS."""

    matrix: sp.ImmutableMatrix
    positive: Positive

    def between(self, a: sp.Matrix, b: sp.Matrix) -> sp.Expr:
        return sp.expand((a.T * self.matrix * b)[0])

    def mean(self, f: sp.Expr) -> sp.Expr:
        """Over the last field given the first, and then over that."""
        *inner, first = conditional(FIELDS[: self.matrix.rows], sp.Matrix(MEANS), self.matrix)
        for given in inner:
            f = gaussian_mean(f, *given, self.positive, "u")
        return gaussian_mean(f, *first, self.positive)


@dataclass(frozen=True)
class Labels:
    """The label is `output`, plus Gaussian noise of this `deviation`; or, with `is_chance`, +1
    with the probability `output` and otherwise -1."""

    count: int
    output: sp.Expr
    deviation: sp.Expr = sp.S.Zero
    is_chance: bool = False

    @property
    def fields(self) -> tuple[sp.Symbol, ...]:
        return FIELDS[: self.count]

    @property
    def free_symbols(self) -> set[sp.Symbol]:
        return (self.output.free_symbols | self.deviation.free_symbols) - {*FIELDS}

    def xreplace(self, rule: dict[sp.Symbol, sp.Expr]) -> "Labels":
        parts = (part.xreplace(rule) for part in (self.output, self.deviation))
        return Labels(self.count, *parts, is_chance=self.is_chance)  # type: ignore[misc]

    @cached_property
    def _stepped(self) -> sp.Expr:
        return switched(self.output)

    @cached_property
    def values(self) -> list[sp.Expr] | None:
        """Those of an output that is constant between its steps."""

        def arms(expr: sp.Expr) -> set[sp.Expr]:
            step = next((s for s in sp.preorder_traversal(expr) if isinstance(s, Switch)), None)
            if step is None:
                return {expr}
            return arms(expr.xreplace({step: step.args[1]})) | arms(
                expr.xreplace({step: step.args[2]})
            )

        found = arms(self._stepped)
        return None if any(value.has(*FIELDS) for value in found) else list(sp.ordered(found))

    @property
    def is_discrete(self) -> bool:
        return self.is_chance or (self.values is not None and self.deviation == 0)

    @property
    def noiseless(self) -> "Labels":
        """The likelier label, or the mean one."""
        likelier = Switch(self._stepped - sp.S.Half, 1, -1) if self.is_chance else self.output
        return Labels(self.count, likelier)

    def __str__(self) -> str:
        shown = str(self.output.xreplace({z: sp.Symbol(z.name[1:]) for z in FIELDS}))
        return f"Normal({shown}, {self.deviation})" if self.deviation else shown

    @property
    def is_exact(self) -> bool:
        """Whether each example is one equation for the weights."""
        return not self.is_discrete and self.deviation == 0

    @cached_property
    def lines(self) -> dict[sp.ImmutableMatrix, list[sp.Expr]] | None:
        """For each direction, where the output steps along it; None if a step is curved."""
        found: dict[sp.ImmutableMatrix, set[sp.Expr]] = {}
        for test in sp.ordered(step.args[0] for step in self._stepped.atoms(Switch)):
            for factor in sp.Mul.make_args(sp.factor(test)):
                line = factor.as_base_exp()[0]
                normal = sp.ImmutableMatrix([line.diff(z) for z in self.fields])
                offset = line.xreplace(dict.fromkeys(FIELDS, sp.S.Zero))
                if normal.free_symbols or offset.free_symbols:
                    return None
                if lead := next((entry for entry in normal if entry), None):
                    found.setdefault(normal / lead, set()).add(-offset / lead)
        return {normal: sorted(places) for normal, places in found.items()}

    def sampled(self, fields: Reals) -> Reals:
        """The output at fields[..., field, example]."""
        found = compiled(self.output, *self.fields)(*np.moveaxis(fields, -2, 0))
        return np.asarray(found + np.zeros(fields[..., 0, :].shape))

    def is_unchanged_by(self, turn: sp.Matrix) -> bool:
        """Whether the label is the same after this linear map of the fields.

        It is tested at thousands of points and on both sides of its jumps, and for open symbols at
        several unrelated values.
        """
        points = np.random.default_rng(0).standard_normal((self.count, 20_000))
        points *= np.geomspace(0.1, 5, 20_000)
        matrix = np.array(turn.evalf(), dtype=float)
        symbols = list(sp.ordered(self.free_symbols))
        for typical in _TYPICAL if symbols else _TYPICAL[:1]:
            own = self.xreplace({s: typical * sp.Rational(7 + k, 7) for k, s in enumerate(symbols)})
            beside = own._beside_jumps(points[:, ::40], points[:, 1::40])
            for where, tolerance in ((points, _SAME_LABEL), (beside, _SAME_BESIDE_JUMP)):
                here, there = own.sampled(where), own.sampled(matrix @ where)
                if not np.allclose(here, there, rtol=tolerance, atol=tolerance * _SMALL_LABEL):
                    return False
        return True

    def _beside_jumps(self, starts: Reals, ends: Reals) -> Reals:
        """Points on both sides of where the label changes fastest along each of these segments.

        They are found by bisection, which keeps the half with the larger change.
        """
        label, margin = compiled(self.output, *self.fields), (ends - starts) * _JUMP_MARGIN
        first, last = label(*starts), label(*ends)
        for _ in range(_BISECTIONS):
            middle = label(*(middles := (starts + ends) / 2))
            is_early = np.abs(middle - first) > np.abs(last - middle)
            starts, ends = np.where(is_early, starts, middles), np.where(is_early, middles, ends)
            first, last = np.where(is_early, first, middle), np.where(is_early, middle, last)
        return np.hstack([starts - margin, ends + margin])

    def mean(self, f: OfShare, spread: Spread) -> sp.Expr:
        """The mean over the label, of a function of its likelihood."""
        if self.is_discrete:
            return sp.Add(*(share * f(share) for share in self._shares(spread)))
        if self.is_exact:
            return self._over_roots(f, spread)
        share = spread.mean(phi((_LABEL - self._stepped) / self.deviation)) / self.deviation
        return Area(share * f(share), _LABEL, -sp.oo, sp.oo)

    def _shares(self, spread: Spread) -> list[sp.Expr]:
        """The probability of each label that occurs."""
        if self.values is None:
            return [spread.mean(chance) for chance in (self._stepped, 1 - self._stepped)]
        cells = self._cells(spread) or [(v, spread.mean(self._where(v))) for v in self.values]
        if self.is_chance:
            return [sp.Add(*(f(v) * share for v, share in cells)) for f in (sp.S, lambda v: 1 - v)]
        found = (sp.Add(*(s for v, s in cells if v == value)) for value in self.values)
        return [share for share in found if share != 0]

    def _where(self, value: sp.Expr) -> sp.Expr:
        def indicator(expr: sp.Expr) -> sp.Expr:
            step = next((s for s in sp.preorder_traversal(expr) if isinstance(s, Switch)), None)
            if step is None:
                return sp.S(int(expr == value))
            return Switch(
                step.args[0], *(indicator(expr.xreplace({step: a})) for a in step.args[1:])
            )

        return indicator(self._stepped)

    def _cells(self, spread: Spread) -> list[tuple[sp.Expr, sp.Expr]]:
        """Between steps in at most two directions: each cell's output and probability."""
        lines = self.lines or {}
        if (
            not 0 < len(lines) <= self.count
            or np.prod([len(p) + 1 for p in lines.values()]) > _MOST_CELLS
        ):
            return []
        normals, means = list(lines), sp.Matrix(MEANS[: self.count])
        widths = [root(spread.between(a, a), spread.positive) for a in normals]
        cosine = spread.between(normals[0], normals[-1]) / (widths[0] * widths[-1])
        centres, found = [normal.dot(means) for normal in normals], []

        def beyond(ends: Sequence[tuple[int, sp.Expr]]) -> sp.Expr:
            tails = [
                s * (end - c) / w for (s, end), c, w in zip(ends, centres, widths, strict=True)
            ]
            return (
                H(tails[0]) if len(ends) == 1 else Orthant(*tails, ends[0][0] * ends[1][0] * cosine)
            )

        def inside(
            cell: Sequence[tuple[sp.Expr, sp.Expr]], ends: tuple[tuple[int, sp.Expr], ...]
        ) -> sp.Expr:
            if len(ends) == len(cell):
                return beyond(ends)
            (lower, upper), centre = cell[len(ends)], centres[len(ends)]
            if lower.is_infinite or upper.is_infinite:
                return inside(cell, (*ends, (-1, upper) if lower.is_infinite else (1, lower)))
            # A slab is a difference of tails, which must be the small ones.
            above, below = (
                inside(cell, (*ends, (s, a))) - inside(cell, (*ends, (s, b)))
                for s, a, b in ((-1, upper, lower), (1, lower, upper))
            )
            return Switch(centre - (lower + upper) / 2, above, below)

        for cell in product(*(pairwise([-sp.oo, *places, sp.oo]) for places in lines.values())):
            middle = [
                b - 1 if a.is_infinite else a + 1 if b.is_infinite else (a + b) / 2 for a, b in cell
            ]
            point = sp.Matrix.hstack(*normals).T.pinv() * sp.Matrix(middle)
            output = self._stepped.xreplace(dict(zip(self.fields, point, strict=True)))
            found.append((output, inside(cell, ())))
        return found

    def _over_roots(self, f: OfShare, spread: Spread) -> sp.Expr:
        """A label without noise tells the field, or the field but for its sign.

        The likelihood is the density of that field, since the label's own units teach nothing.
        Where the label is flat, as a ReLU is below zero, it has a probability instead.
        """
        z = FIELDS[0]
        is_even = self.count == 1 and self.is_unchanged_by(-sp.eye(1))
        points = np.geomspace(1e-3, 12, 4000) * np.array([[1], [1 if is_even else -1]])
        along = self.sampled(np.unique(points)[None]) if self.count == 1 else np.zeros(1)
        signs = np.sign(np.diff(along))
        if (
            self.count > 1
            or self.free_symbols
            or abs(np.sum(signs)) < np.count_nonzero(signs)
            or self.output.has(sp.floor, sp.ceiling)
            or not self._pieces
        ):
            raise UnsupportedError(
                "A real label without noise must be a monotonic function of one field, or of its "
                "size: give the teacher some noise, as in Normal('y', f(z), 0.01)."
            )
        width = root(spread.matrix[0, 0], spread.positive)
        share = sp.Add(*(phi((x - MEANS[0]) / width) for x in [z, -z][: 1 + is_even])) / width
        levels = dict.fromkeys(value for *_, value in self._pieces if not value.has(z))
        flat = [spread.mean(self._where_it_is(level.__eq__)) for level in levels]
        return spread.mean(self.telling * f(share)) + sp.Add(*(p * f(p) for p in flat))

    @cached_property
    def _pieces(self) -> list[Piece]:
        return pieces(self._stepped, FIELDS[0]) or []

    def _where_it_is(self, is_chosen: Callable[[sp.Expr], bool]) -> sp.Expr:
        parts = [(a, b, sp.S(int(is_chosen(smooth)))) for a, b, smooth in self._pieces]
        return joined(parts, FIELDS[0])

    @property
    def telling(self) -> sp.Expr:
        """1 for the fields at which a label without noise is an equation for the weights."""
        return self._where_it_is(lambda smooth: smooth.has(FIELDS[0]))


def checked_count(count: int) -> int:
    if not 1 <= count <= MAX_FIELDS:
        kind = InputError if count < 1 else UnsupportedError
        raise kind(
            f"A label of {count} fields would need {2 * count} nested averages, and the limit is "
            f"{MAX_FIELDS} fields: for more, see CommitteeMachine and SoftCommittee."
        )
    return count


def labels_of(count: int, formula: sp.Expr, is_label: bool) -> Labels:
    """From a label itself, from the probability of +1, or from a random variable."""
    if is_random(formula):
        part, *others = Distribution.of(formula).components
        if others or not isinstance(part, Gaussian) or part.deviation.has(*FIELDS):
            raise UnsupportedError(
                "A real label takes Gaussian noise of a fixed width, as in Normal('y', f, 0.1)."
            )
        found = Labels(count, part.mean, part.deviation)
    else:
        found = Labels(count, formula, is_chance=not is_label)
    if not found.output.has(*FIELDS):
        raise InputError("The label must depend on the fields.")
    if found.is_chance and not found.free_symbols:
        chances = found.sampled(3 * np.random.default_rng(0).standard_normal((count, 1000)))
        if not (np.abs(chances - 0.5) <= 0.5 + 1e-12).all():
            raise InputError(
                "teacher must give P(y = +1), from 0 to 1: for the label, use `label`."
            )
    return found
