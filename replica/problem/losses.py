"""What the shape of a loss, or of a teacher's rule, allows a theory to assume."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache, lru_cache
from itertools import combinations
from typing import NamedTuple

import mpmath
import numpy as np
import sympy as sp

from replica.errors import UnsupportedError
from replica.numerics.arithmetic.arrays import Reals
from replica.problem.parts import FIELD, LABELS, Y
from replica.runtime.isolation import TURN
from replica.symbolic.functions import H
from replica.symbolic.passes.breakpoints import Piece, between_walls, dips, joined, pieces
from replica.symbolic.signs import Positive, sign_of
from replica.symbolic.switch import Switch, switched

# A curvature is negative beyond rounding if it is this far below zero.
_CONCAVE = 1e-9
# These resolve 1 + erf(x) as far as the curvature is tested.
_TAIL_DIGITS = 400


def loss_pieces(loss: sp.Expr, label: sp.Expr, positive: Positive = ()) -> list[Piece]:
    parts = pieces(loss.xreplace({Y: label}), FIELD, positive)
    if parts is None:
        raise UnsupportedError(
            "Cannot order the kinks of the loss: declare its symbols positive, or give numbers."
        )
    return parts


def version_space(loss: sp.Expr, label: sp.Expr, positive: Positive) -> sp.Expr:
    """1 for the fields that cost nothing, and 0 for the others."""
    parts = loss_pieces(loss, label, positive)
    return joined([(a, b, sp.S(int(cost == 0))) for a, b, cost in parts], FIELD)


def has_jump(loss: sp.Expr, label: sp.Expr, positive: Positive = ()) -> bool:
    parts = loss_pieces(loss, label, positive)
    return any(
        sp.expand((left - right).xreplace({FIELD: edge})) != 0
        for (_, edge, left), (_, _, right) in zip(parts, parts[1:], strict=False)
    )


class Best(NamedTuple):
    """The fields at which a convex loss is least, and what it is there."""

    lower: sp.Expr
    upper: sp.Expr
    cost: sp.Expr
    curvature: sp.Expr = sp.S.Zero
    """That of a smooth minimum."""

    @property
    def is_unbounded(self) -> bool:
        return bool(self.lower.is_infinite or self.upper.is_infinite)

    @property
    def is_unattained(self) -> bool:
        return self.is_unbounded and self.lower == self.upper


def best_fields(cost: sp.Expr, label: sp.Expr, positive: Positive) -> Best | None:
    """None if they are not found, or if the loss nears its least value only as a power."""
    parts = between_walls(pieces(cost, FIELD, positive) or [])
    for lower, upper, smooth in parts:
        if not smooth.has(FIELD):
            return Best(lower, upper, smooth)

    def slope(smooth: sp.Expr, at: sp.Expr) -> sp.Expr:
        return sp.expand(smooth.diff(FIELD).xreplace({FIELD: at}))

    def is_negative(value: sp.Expr) -> bool:
        return sign_of(sp.expand(value), positive) == -1

    for (_, edge, left), (_, _, right) in zip(parts, parts[1:], strict=False):
        if is_negative(slope(left, edge)) and is_negative(-slope(right, edge)):
            return Best(edge, edge, sp.expand(left.xreplace({FIELD: edge})))
    for lower, upper, smooth in parts:
        bend = smooth.diff(FIELD, 2)
        at = label if bend.has(FIELD) or bend == 0 else sp.expand(-slope(smooth, sp.S.Zero) / bend)
        if slope(smooth, at) == 0 and not (is_negative(at - lower) or is_negative(upper - at)):
            return Best(at, at, *(sp.expand(f.xreplace({FIELD: at})) for f in (smooth, bend)))
    if label not in LABELS or not parts:
        return None
    h = sp.Dummy(positive=True)
    tail = parts[-1 if label > 0 else 0][2].xreplace({FIELD: label * h})
    tail = tail.xreplace({s: sp.Dummy(positive=True) for s in tail.free_symbols - {h}})
    least = sp.limit(tail, h, sp.oo)
    if not least.is_number or not least.is_finite:
        return None
    steep = sp.limit(sp.log(tail - least) / sp.log(h), h, sp.oo) == -sp.oo
    return Best(label * sp.oo, label * sp.oo, least) if steep else None


def is_step(loss: sp.Expr, positive: Positive = ()) -> bool:
    cases = [loss_pieces(loss, label, positive) for label in LABELS]
    return all(len(c) == 2 and not any(f.has(FIELD, sp.oo) for *_, f in c) for c in cases)


@lru_cache(maxsize=256)
def is_convex(cost: sp.Expr, x: sp.Symbol, positive: frozenset[sp.Expr] = frozenset()) -> bool:
    """Whether a cost is shown to be convex in x, for all values of the symbols that it holds.

    Kinks are tested exactly, and the slope and curvature between them at some thousands of points.
    The cost may be infinite outside an interval.
    """
    labels = [*LABELS, sp.Rational(7, 3)] if cost.xreplace({Y: 2}).has(x) else [sp.S.One]
    for label in labels if Y in cost.free_symbols else labels[:1]:
        parts = pieces(cost.xreplace({Y: label}), x, positive)
        if parts is None or dips(cost.xreplace({Y: label}), x, positive):
            return False
        if not all(_bends_up(between_walls(parts), x, positive)):
            return False
    return True


def is_jointly_convex(
    cost: sp.Expr, xs: tuple[sp.Symbol, ...], positive: frozenset[sp.Expr] = frozenset()
) -> bool:
    """Whether a cost of several variables is shown to be convex: as a quadratic form that is not
    negative, plus convex functions of linear combinations."""
    if len(xs) < 2:
        return not xs or is_convex(cost, xs[0], positive)
    terms = sp.Add.make_args(sp.expand_mul(cost, deep=False))
    squares, others = sp.sift(terms, lambda term: is_quadratic(term, xs), binary=True)
    bends = sp.hessian(sp.Add(*squares), xs)
    subsets = (list(c) for k in range(len(xs)) for c in combinations(range(len(xs)), k + 1))
    minors = (sp.expand(bends.extract(rows, rows).det()) for rows in subsets)
    ridges = (_in_own_argument(term, xs) for term in others)
    return all(sign_of(minor, positive) in (0, 1) for minor in minors) and all(
        ridge is not None and is_convex(ridge, xs[0], positive) for ridge in ridges
    )


def is_quadratic(f: sp.Expr, xs: Sequence[sp.Symbol]) -> bool:
    return bool(f.is_polynomial(*xs)) and int(sp.total_degree(f, *xs)) <= 2


def is_affine(f: sp.Expr, xs: Sequence[sp.Symbol]) -> bool:
    return not f.has(*xs) or (bool(f.is_polynomial(*xs)) and int(sp.total_degree(f, *xs)) <= 1)


def _in_own_argument(f: sp.Expr, xs: Sequence[sp.Symbol]) -> sp.Expr | None:
    """A function of one linear combination of `xs`, with the first of them for that."""
    forms = (
        part for part in sp.preorder_traversal(f) if part.has(*xs) and isinstance(part, sp.Expr)
    )
    for form in (form for form in forms if is_affine(form, xs)):
        own = sp.Dummy()
        if not (found := f.xreplace({form: own, -form: -own})).has(*xs):
            return found.xreplace({own: xs[0]})
    return None


def _bends_up(parts: list[Piece], x: sp.Symbol, positive: Positive) -> Iterator[bool]:
    yield bool(parts) and not any(smooth.has(sp.oo, -sp.oo) for *_, smooth in parts)
    for (_, edge, left), (_, _, right) in zip(parts, parts[1:], strict=False):
        gap, turn = (f.xreplace({x: edge}) for f in (right - left, (right - left).diff(x)))
        yield sp.simplify(gap) == 0 and sign_of(sp.simplify(turn), positive) in (0, 1)
    grid = np.sinh(np.linspace(-4, 4, 2001) + 1e-4)
    for lower, upper, smooth in parts:
        # Terms with one symbolic factor are judged together.
        shapes: dict[sp.Expr, sp.Expr] = defaultdict(lambda: sp.S.Zero)
        for term in sp.Add.make_args(smooth):
            scale, shape = term.as_independent(x, as_Add=False)
            if shape.free_symbols - {x}:
                # A shift or a scale of the argument leaves a function as convex as it was.
                shape = _in_own_argument(shape, [x]) or shape
                lower, upper = -sp.oo, sp.oo
            number, scale = scale.as_independent(*scale.free_symbols, x, as_Add=False)
            shapes[scale] += (number * shape).diff(x)
        start, stop = (
            float(end) if end.is_number else side * np.inf
            for end, side in ((lower, -1), (upper, 1))
        )
        points = grid[(start < grid) & (grid < stop)]
        if stop - start < np.inf:
            points = np.union1d(points, np.linspace(start, stop, 200)[1:-1])
        for scale, slope in ((s, f) for s, f in shapes.items() if f.diff(x) != 0):
            curvature = ((sign := sign_of(scale, positive)) or 0) * slope.diff(x)
            yield sign is not None and curvature.free_symbols <= {x}
            if curvature.is_number:
                yield bool(curvature >= 0)
                continue
            rising = sign * slope.xreplace(dict.fromkeys(slope.free_symbols - {x}, 1))
            yield not _falls(rising, x, points)


def _falls(slope: sp.Expr, x: sp.Symbol, points: Reals) -> bool:
    """Whether a slope falls at one of these points, or between two, as it does across a pole."""
    both = slope, slope.diff(x)
    with np.errstate(all="ignore"):
        slopes, bends = sp.lambdify(x, both, ["scipy", "numpy"])(points)
        drops = np.diff(slopes) < -_CONCAVE * (1 + np.abs(slopes[1:]))
    # Doubles only suggest where: in a tail, as of ln H, they are lost to underflow or cancellation.
    precise = sp.lambdify(x, both, "mpmath", cse=True)
    with TURN, mpmath.workdps(_TAIL_DIGITS):
        at = cache(lambda k: precise(mpmath.mpf(points[k])))
        return any(at(k)[1] < -_CONCAVE for k in np.flatnonzero(bends < -_CONCAVE)) or any(
            at(k + 1)[0] < at(k)[0] - _CONCAVE for k in np.flatnonzero(drops)
        )


def boltzmann(cost: sp.Expr, x: sp.Symbol, temperature: sp.Expr, positive: Positive) -> sp.Expr:
    """exp(-cost/temperature), which is 0 behind a wall."""
    if not cost.has(sp.oo):
        return sp.exp(-cost / temperature)
    parts = _with_walls(cost, x, positive)
    weights = (sp.S.Zero if f.has(sp.oo) else sp.exp(-f / temperature) for *_, f in parts)
    return joined([(a, b, weight) for (a, b, _), weight in zip(parts, weights, strict=True)], x)


def within_walls(cost: sp.Expr, x: sp.Symbol, positive: Positive) -> sp.Expr:
    """The cost where it is finite, and 0 behind its walls, where no student goes."""
    if not cost.has(sp.oo):
        return cost
    parts = _with_walls(cost, x, positive)
    return joined([(a, b, sp.S.Zero if f.has(sp.oo) else f) for a, b, f in parts], x)


def _with_walls(cost: sp.Expr, x: sp.Symbol, positive: Positive) -> list[Piece]:
    if (parts := pieces(cost, x, positive)) is None:
        raise UnsupportedError("Cannot order the walls of a cost: declare its symbols positive.")
    return parts


def is_zero_in_pieces(expr: sp.Expr, x: sp.Symbol, positive: Positive) -> bool:
    """True only if shown to be."""
    parts = pieces(expr, x, positive)
    return parts is not None and all(_is_zero(smooth) for *_, smooth in parts)


def _is_zero(expr: sp.Expr) -> bool:
    if expr.is_Atom:
        return bool(expr == 0)
    flipped = {h: 1 - H(-h.args[0]) for h in expr.atoms(H) if h.args[0].could_extract_minus_sign()}
    return bool(sp.cancel(sp.expand(expr.xreplace(flipped))) == 0)


def is_even(loss: sp.Expr, positive: Positive) -> bool:
    """Whether flipping the label and the field together leaves the loss as it is."""
    mirrored = loss.xreplace({Y: sp.S.NegativeOne, FIELD: -FIELD})
    own = loss.xreplace({Y: sp.S.One})
    return bool(own == mirrored) or is_zero_in_pieces(own - mirrored, FIELD, positive)


def missed(answer: sp.Expr, label: sp.Expr) -> sp.Expr:
    """1 for the fields at which the answer is not this label, and 0 for the others."""
    return Switch(-label * switched(answer), 1, 0)


def is_odd(answer: sp.Expr, positive: Positive) -> bool:
    """Whether flipping the field flips the answer."""
    return is_zero_in_pieces(answer + answer.xreplace({FIELD: -FIELD}), FIELD, positive)
