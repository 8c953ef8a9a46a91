"""What the terms of the action share: their protocol, and Gaussian averages of vectors."""

from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import product

import sympy as sp

from replica.symbolic.average import Average, conditional, fresh, gaussian_mean
from replica.symbolic.passes.breakpoints import pieces
from replica.symbolic.passes.derivative import derivative
from replica.symbolic.signs import Positive, root
from replica.theories.replicas.names import n
from replica.theories.replicas.parameters import Pair, Parameters

A, B = sp.symbols("a b")
"""Two replicas, in the formulas that show the action before any ansatz."""


def over_replicas(f: sp.Expr, *indices: sp.Symbol) -> sp.Expr:
    return sp.Sum(f, *((index, 1, n) for index in indices))


def indexed(name: str, *indices: sp.Symbol) -> sp.Expr:
    """An entry of a vector or a matrix over the replicas, for display."""
    return sp.Function(name)(*indices)


class ActionTerm:
    """One part of ln⟨Zⁿ⟩/N, as a function of the parameters `at` which it is evaluated."""

    def __init__(self, at: Parameters) -> None:
        self.at = at
        self.smooth_where: list[sp.Expr] = []
        """Formulas that are positive unless a minimizer jumps. They are met as it is derived."""
        self.admissible: list[sp.Expr] = []
        """Formulas that are positive where the term's integrals converge, met likewise."""

    @property
    def before_ansatz(self) -> sp.Expr:
        """The term for any n × n matrix of overlaps. It is shown, and never evaluated."""
        raise NotImplementedError

    @cached_property
    def replicated(self) -> sp.Expr:
        """The term for n replicas whose overlaps follow the ansatz."""
        raise NotImplementedError

    @cached_property
    def slope(self) -> sp.Expr:
        """The term's part of the free entropy: its slope at n = 0, or if annealed its value."""
        return self.at.ansatz.per_replica(self.replicated)

    def response(self, level: int) -> sp.Matrix:
        """The term's second variation in the replicon of this level, as a matrix over the pairs of
        components. A term of the energy maps a change of the overlaps to one of their conjugates,
        and the term of the sites maps that back."""
        raise NotImplementedError

    def congruence(
        self, x: sp.Matrix, of: Sequence[int], mean: Callable[[sp.Expr], sp.Expr]
    ) -> sp.Matrix:
        """The mean of the map δ → XδX on symmetric matrices. X acts on the components `of`."""

        def entry(row: Pair, column: Pair) -> sp.Expr:
            if not {*row, *column} <= {*of}:
                return sp.S.Zero
            c, d, e, f = map(list(of).index, (*row, *column))
            return mean(x[c, e] * x[d, f] + (x[c, f] * x[d, e] if e != f else 0))

        pairs = self.at.coupled
        return sp.Matrix([[entry(row, column) for column in pairs] for row in pairs])


def hessian(f: sp.Expr, xs: Sequence[sp.Symbol]) -> sp.Matrix:
    slopes = [derivative(f, x) for x in xs]
    upper = {(i, j): derivative(slopes[i], xs[j]) for j in range(len(xs)) for i in range(j + 1)}
    return sp.Matrix(len(xs), len(xs), lambda i, j: upper[min(i, j), max(i, j)])


def tail_curvatures(cost: sp.Expr, x: sp.Symbol, positive: Positive) -> list[sp.Expr]:
    """The curvature of a cost on each side on which it is a parabola or a line for ever."""
    parts = pieces(cost, x, positive) or []
    tails = (smooth for *_, smooth in (parts[:1] + parts[-1:]) if not smooth.has(sp.oo))
    return [bend for bend in {smooth.diff(x, 2): None for smooth in tails} if not bend.has(x)]


def vector_mean(
    f: sp.Expr,
    xs: Sequence[sp.Symbol],
    centre: sp.Matrix,
    covariance: sp.Matrix,
    positive: Positive,
) -> sp.Expr:
    """The mean of f over a Gaussian vector, in closed form where it has one."""
    if len(xs) > 1 and f.is_polynomial(*xs):
        return _by_wick(f, xs, covariance).xreplace(dict(zip(xs, centre, strict=True)))
    for x, mean, variance in conditional(xs, centre, covariance):
        f = gaussian_mean(f, x, mean, variance, positive)
    return f


def vector_average(
    f: sp.Expr,
    xs: Sequence[sp.Symbol],
    centre: sp.Matrix,
    covariance: sp.Matrix,
    positive: Positive,
) -> sp.Expr:
    """The same mean as an `Average` over the first variable, which is left as it is."""
    if len(xs) > 1 and f.is_polynomial(*xs):
        return vector_mean(f, xs, centre, covariance, positive)
    *inner, (x, mean, variance) = conditional(xs, centre, covariance)
    for given in inner:
        f = gaussian_mean(f, *given, positive, "s")
    t = fresh("t", f, mean, variance)
    return Average(f.xreplace({x: mean + root(variance, positive) * t}), t)


def _by_wick(f: sp.Expr, xs: Sequence[sp.Symbol], covariance: sp.Matrix) -> sp.Expr:
    """The mean of a polynomial about the centre `xs`, which needs no root of the covariance."""
    total, order = f, 0
    while f != 0:
        order, bends = order + 1, hessian(f, xs)
        entries = product(range(len(xs)), repeat=2)
        f = sp.Add(*(covariance[pair] * bends[pair] for pair in entries)) / (2 * order)
        total += f
    return total
