"""Gaussian averages by Arb's rigorous integrator, with bounds on all that it is not given."""

import heapq
import itertools
import operator
from fractions import Fraction

from flint import acb, arb, ctx

from campaign.grammar.balls import KINKS, Unsettled, ball, compiled, is_settled, parse
from campaign.grammar.intervals import INF, Unbounded, bounds, magnitudes

# No product of the grammar's constants comes near the last cut, so that an integrand which is
# negligible all the way there has long had its final rate of growth.
CUTS = [0, 3, 7, 13, 30, 100, *(10**n for n in (3, 4, 6, 9, 13, 19, 28, 42, 63, 94))]
MOST_CELLS, MOST_EVALUATIONS, WIDEST = 600, 20000, 8
# Arb gives up on an exponential whose argument has twice as many bits as this.
BOUND_BITS = 400


def line(tree):
    """The slope and the intercept of a tree that is affine in its variable, or else None."""
    match tree:
        case Fraction():
            return Fraction(0), tree
        case str():
            return Fraction(1), Fraction(0)
        case (op, left, right) if callable(op) and (f := line(left)) and (g := line(right)):
            if op in (operator.add, operator.sub):
                return op(f[0], g[0]), op(f[1], g[1])
            if not g[0] and g[1]:
                return op(f[0], g[1]), op(f[1], g[1])
            if op is operator.mul and not (f[0] and g[0]):
                return f[1] * g[0], f[1] * g[1]
    return None


def switch(tree):
    """The line at whose zero a kink changes its branch, if it is one."""
    if tree[0] not in KINKS:
        return None
    return line(tree[1] if len(tree) == 2 else (operator.sub, *tree[1:]))


def centres(tree):
    """Where an affine argument vanishes."""
    if not isinstance(tree, tuple):
        return set()
    found = switch(tree) or line(tree)
    own = {-found[1] / found[0]} if found and found[0] else set()
    return own if line(tree) else own.union(*map(centres, tree[1:]))


def branch(tree, at):
    """The tree with each kink that is affine now replaced by the side that holds at a point."""
    if not isinstance(tree, tuple):
        return tree
    if not (found := switch(tree)):
        return (tree[0], *(branch(operand, at) for operand in tree[1:]))
    height = found[0] * at + found[1]
    above = height > 0
    if tree[0] == "Heaviside":
        return Fraction(above) if height else Fraction(1, 2)
    if tree[0] == "Abs":
        return tree[1] if above else (operator.mul, Fraction(-1), tree[1])
    return tree[1] if above == (tree[0] == "Max") else tree[2]


def pieces(tree, low, high):
    """Intervals without an affine kink, each with its own tree. One kink may uncover another."""
    inside = sorted(c for c in centres(tree) if low < c < high)
    if inside:
        for ends in itertools.pairwise([low, *inside, high]):
            yield from pieces(tree, *ends)
    elif (resolved := branch(tree, (low + high) / 2)) != tree:
        yield from pieces(resolved, low, high)
    else:
        yield tree, low, high


def ceiling(tree, low, high):
    """A bound on the logarithm of the integral of |f| exp(-t²/2), over a cell on one side of 0."""
    with ctx.workprec(BOUND_BITS):
        try:
            largest = magnitudes(*bounds(tree, ball(low).lower(), ball(high).upper()))[1]
        except Unbounded:
            return INF
        if largest.is_zero() or not largest.is_finite():
            return -INF if largest.is_zero() else INF
        nearest = ball(min(abs(low), abs(high)))
        return ((largest * ball(high - low)).log() - nearest**2 / 2).upper()


def middle(low, high):
    near, far = sorted((abs(low), abs(high)))
    if near < 1 or far < 4 * near:
        return (low + high) / 2
    return Fraction(float(near * far) ** 0.5) * (1 if high > 0 else -1)


def average(text, digits):
    """The average over a standard normal t, to more than `digits` digits."""
    for extra in (0, 12):
        with ctx.workprec(int(3.33 * (digits + extra)) + 100):
            total = integral(parse(text), arb(10) ** -(digits + extra + 5))
            total /= (2 * arb.pi()).sqrt()
        if is_settled(total, digits):
            return total
    raise Unsettled


def integral(tree, tolerance):
    """Cells are taken in the order of their bounds, until the rest cannot matter."""
    cells, order, evaluations = [], itertools.count(), itertools.count()

    def add(tree, low, high):
        heapq.heappush(cells, (-ceiling(tree, low, high), next(order), tree, low, high))

    def rest():
        largest = -cells[0][0] if cells else -INF
        return arb(0) if largest == -INF else (largest.exp() * len(cells)).upper()

    def weighted(tree):
        f = compiled(tree)

        def integrand(z, analytic):
            # An exception cannot pass through the integrator, but a constant ends it quickly.
            if next(evaluations) > MOST_EVALUATIONS:
                return acb(0)
            return f(z, analytic) * (-z * z / 2).exp()

        return integrand

    cuts = sorted({Fraction(sign * cut) for cut in CUTS for sign in (1, -1)})
    for piece, low, high in pieces(tree, cuts[0], cuts[-1]):
        for ends in itertools.pairwise([low, *(c for c in cuts if low < c < high), high]):
            add(piece, *ends)
    total = arb(0)
    while not rest() <= tolerance * abs(total).lower():
        _, _, piece, low, high = heapq.heappop(cells)
        if len(cells) > MOST_CELLS:
            raise Unsettled
        if high - low > WIDEST:
            add(piece, low, middle(low, high))
            add(piece, middle(low, high), high)
            continue
        f = weighted(piece)
        sample = abs(f(acb(ball((low + high) / 2)), False)).lower() * ball(high - low)
        goal = tolerance * max(abs(total).lower(), sample.lower())
        total += acb.integral(
            f, ball(low), ball(high), rel_tol=tolerance, abs_tol=goal, use_heap=True
        ).real
        if not total.is_finite() or next(evaluations) > MOST_EVALUATIONS:
            raise Unsettled
    return total + arb(0, 1) * rest()
