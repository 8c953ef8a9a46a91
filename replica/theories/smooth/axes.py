"""The rule for each random variable of an example, as one axis of a product grid, in Arb.

A Gaussian gets the trapezoid rule, a polynomial density Gauss–Legendre, and any other density the
double-exponential rule (Takahasi and Mori 1974).
"""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import sympy as sp
from flint import arb

from replica.numerics.arithmetic.balls import Balls
from replica.numerics.kernels.program import program
from replica.numerics.quadrature.products import ProductRule
from replica.numerics.solvers.problem import as_ball
from replica.problem.examples import Law
from replica.symbolic.distribution import Density, X


def axis(law: Law, cuts: Sequence[sp.Expr], step: float, depth: float) -> ProductRule:
    """A rule for one variable, split at `cuts`, which reaches weights of exp(-depth)."""
    if isinstance(law, tuple):
        values, weights = ([as_ball(getattr(a, part)) for a in law] for part in ("value", "weight"))
        return ProductRule(np.array([values], dtype=object), np.array(weights, dtype=object))
    if law is None:
        nodes = _lattice(step, np.sqrt(2 * depth))
        return ProductRule(nodes[None], Balls.function("phi")(nodes) * arb(step))
    inside = sorted(cut for cut in set(cuts) if law.lower < cut < law.upper)
    if not inside and law.lower.is_infinite and law.upper.is_infinite:
        inside = [sp.S.Zero]
    pieces = [_piece(law, *ends, step, depth) for ends in pairwise([law.lower, *inside, law.upper])]
    nodes, lengths = map(np.concatenate, zip(*pieces, strict=True))
    weights = lengths * program((law.pdf,), (X,))([nodes], Balls)[0]
    return ProductRule(nodes[None], _without_overflow(weights, depth))


def _without_overflow(weights: np.ndarray, depth: float) -> np.ndarray:
    """The weights, with zero for those that overflow beyond a node that is negligible already.

    Far out, a density such as exp(x) erfc(x) is an infinite ball times a tiny one.
    """
    known = np.flatnonzero([weight.is_finite() for weight in weights])
    for k in sorted({*range(len(weights))} - {*known}) if len(known) else ():
        if abs(weights[known[np.abs(known - k).argmin()]]) < arb(-depth).exp():
            weights[k] = arb(0)
    return weights


def _lattice(step: float, reach: float) -> np.ndarray:
    """The multiples of `step` on both sides of zero, out to just past `reach`."""
    count = int(reach / step) + 1
    return Balls.lift(np.arange(-count, count + 1)) * arb(step)


def _piece(
    law: Density, lower: sp.Expr, upper: sp.Expr, step: float, depth: float
) -> tuple[np.ndarray, np.ndarray]:
    """The nodes of a density between two cuts, and the lengths that they stand for."""
    a, b = (None if end.is_infinite else as_ball(end) for end in (lower, upper))
    if a is not None and b is not None and law.pdf.is_polynomial(X):
        nodes, weights = Balls.legendre(int(6 / step))
        return (a + b) / 2 + (b - a) / 2 * nodes, (b - a) / 2 * weights
    # The double-exponential rules, which mind neither a singular end nor a slow tail.
    u = _lattice(step / 4, np.arcsinh(depth))
    distance = Balls.function("exp")(Balls.function("sinh")(u))
    lengths = distance * Balls.function("cosh")(u) * arb(step / 4)
    if a is None or b is None:
        return b - distance if a is None else a + distance, lengths
    return a + (b - a) * distance / (1 + distance), (b - a) * lengths / (1 + distance) ** 2
