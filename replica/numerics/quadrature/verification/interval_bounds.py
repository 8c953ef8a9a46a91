"""Bounds the integral of each integrand over cells of its variable, from its graph.

The graph is evaluated node by node in the arithmetic of `log_intervals`, which is its natural
interval extension (Moore 1966). Besides a bound on the whole, that gives one on the part which is
not smooth on the cell, and which a Gauss–Legendre panel could therefore miss.

A node is *opaque* if it has no interval extension, as an inner integral or a special function has
not. It is sampled, and taken to be as its samples show it.
"""

from collections.abc import Callable, Mapping, Sequence
from fractions import Fraction
from functools import reduce
from typing import NamedTuple

import numpy as np

from replica.numerics.arithmetic import log_intervals
from replica.numerics.arithmetic.arrays import Flags, Indices, Reals
from replica.numerics.arithmetic.log_intervals import SAMPLES, LogInterval, Signed
from replica.numerics.graph.calculus import Polynomials
from replica.numerics.graph.nodes import BINDING, Graph, Node, dependants
from replica.numerics.graph.patterns import denominators, factors
from replica.numerics.quadrature.verification.tail_ratios import ratio_of_tails, windows

Sampling = Callable[[Reals, Indices], Mapping[Node, Signed]]
"""The opaque nodes at some points, each of which belongs to one member of the batch."""

_SHARES = np.array([0, *np.linspace(0, 1, SAMPLES), 1])[:, None]
_ARITHMETIC = ("variable", "add", "sub", "neg", "mul", "div", "power", "select", "hold")
# Where an integrand cancels the Gaussian, this share of t² is rounding in the logarithm.
NOISE = 2e-14


class CellIntegrals(NamedTuple):
    """The logarithms of the masses of integrands (the rows) on cells (the columns)."""

    bound: Reals
    """An upper bound on the mass or, if there is no finite one, the same as `sampled`."""
    unresolved: Reals
    """The part of that bound which a rule of the usual order could fail to see."""
    typical: Reals
    """An estimate from the median of the samples, which one sample on a peak cannot inflate."""
    sampled: Reals
    """An estimate from the largest finite sample."""
    unbounded: Flags
    """Whether the integrand may have a pole in the cell."""
    lost: Flags
    """Whether a denominator is zero all over the cell, so that only Arb can tell what is there."""
    undefined: Flags
    """Whether a root or a logarithm was taken of a negative sample."""


class IntegrandBounds:
    """The interval extension of some integrands in their variable.

    The caller supplies the values of the nodes in `constants`, and samples of those in `opaque`.
    """

    def __init__(self, graph: Graph, bodies: Sequence[Node], variable: int, gaussian: bool) -> None:
        self.bodies, self._gaussian = list(bodies), gaussian
        self._equal_arms = graph.equal_arms
        self.opaque: list[Node] = []
        self.constants: list[Node] = []
        self.elementary: list[Node] = []
        """The nodes that depend on the variable, and hold nothing opaque."""
        self._variable, self._polynomials = variable, Polynomials(graph, variable)
        seen, stack = set(), list(bodies)
        while stack:
            if (node := stack.pop()) not in seen:
                seen.add(node)
                stack += node.args if self._is_transparent(node) else ()
        self._steps: list[Node] = []
        with_opaque: set[Node] = set()
        for node in sorted(seen, key=lambda node: node.order):
            if variable not in node.free:
                self.constants.append(node)
            elif not self._is_transparent(node):
                self.opaque.append(node)
                with_opaque.add(node)
            else:
                self._steps.append(node)
                clear = with_opaque.isdisjoint(node.args)
                (self.elementary.append if clear else with_opaque.add)(node)
        below = denominators(with_opaque)
        divisors = dict.fromkeys(f for n in below for f in factors(n, variable))
        self.divisors = [
            f for f in divisors if f not in with_opaque or _is_closed_form(f, variable)
        ]
        """The factors of denominators whose zeros Arb can locate."""
        self._ratios = {n: found for n in self._steps if (found := ratio_of_tails(n, variable))}
        self.windows = windows(self._steps, self._polynomials)

    def _is_transparent(self, node: Node) -> bool:
        """Whether the node depends on the variable, and its operation has an interval extension."""
        known = node.op in _ARITHMETIC or (
            node.op == "call" and node.data in log_intervals.FUNCTIONS
        )
        return known and self._variable in node.free

    def over(
        self,
        lower: Reals,
        upper: Reals,
        member: Indices,
        constants: Mapping[Node, Signed],
        sampling: Sampling,
        steepest: float,
    ) -> CellIntegrals:
        """The masses on the cells from `lower` to `upper`, each of which belongs to its `member`.

        A panel is taken to resolve an integrand whose logarithm ranges over less than `steepest`.
        """
        points = lower * (1 - _SHARES) + upper * _SHARES
        t = log_intervals.smooth(*log_intervals.signed(points))
        known = {
            node: log_intervals.constant(
                *(part[member] if len(part) > 1 else part for part in number)
            )
            for node, number in constants.items()
        }
        if self.opaque:
            for node, values in sampling(points[1:-1].ravel(), np.tile(member, SAMPLES)).items():
                known[node] = log_intervals.sampled(*(part.reshape(SAMPLES, -1) for part in values))
        in_windows = [
            (window.ratios, window.over(known, self._interval)) for window in self.windows
        ]
        for node in self._steps:
            if interval := next(
                (interval for ratios, interval in in_windows if node in ratios), None
            ):
                known[node] = interval(node)
            else:
                known[node] = t if node.op == "variable" else self._interval(node, known)
        weight = log_intervals.FUNCTIONS["phi"](t) if self._gaussian else None
        offset = np.log(upper - lower)
        if self._gaussian:
            offset -= NOISE * np.minimum(lower**2, upper**2)
        none = np.zeros(len(lower), dtype=bool)
        singular = reduce(np.logical_or, (known[n].top == np.inf for n in self.elementary), none)
        singular = reduce(np.logical_or, (~known[n].definite for n in self.divisors), singular)
        cancelled = none
        for node in self.elementary if singular.any() else ():
            # A pole meets one sample at most. Doubles that cancel to nothing meet many.
            cancelled = cancelled | ((known[node].log[1:-1] == np.inf).sum(axis=0) > 1)
        rows = []
        for body in self.bodies:
            f = known[body]
            if self._variable not in body.free:
                f = log_intervals.select(t, f, f)
            rows.append(_cell_integrals(f, weight, offset, steepest, singular, cancelled))
        return CellIntegrals(*map(np.array, zip(*rows, strict=True)))

    def _interval(self, node: Node, known: Mapping[Node, LogInterval]) -> LogInterval:
        """The interval of one node, from the `known` intervals of its arguments."""
        if node in self._ratios:
            return self._ratios[node].interval(known)
        x, *others = (known[arg] for arg in node.args)
        varying = all(self._variable in arg.free for arg in node.args)
        if node.op in ("add", "sub"):
            term = others[0] if node.op == "add" else log_intervals.negative(others[0])
            return log_intervals.add(x, term, self._polynomials.degree(node) == 1)
        if node.op in ("mul", "div"):
            factor = others[0] if node.op == "mul" else log_intervals.power(others[0], Fraction(-1))
            if self._variable not in node.args[0].free:
                return log_intervals.scaled(factor, x)
            return (log_intervals.multiply if varying else log_intervals.scaled)(x, factor)
        if node.op == "power":
            return log_intervals.power(x, node.data)
        if node.op == "select":
            return log_intervals.select(x, others[0], others[1], node.args[0] in self._equal_arms)
        if node.data == "log" and (excess := _excess_over_one(node.args[0], known)) is not None:
            return log_intervals.log_near_one(x, excess)
        if node.op == "call":
            return log_intervals.FUNCTIONS[node.data](x)
        return log_intervals.negative(x) if node.op == "neg" else x


def _is_closed_form(node: Node, variable: int) -> bool:
    """Whether a function from mpmath is all that makes this node opaque."""
    return all(part.op not in (*BINDING, "special") for part in dependants([node], variable))


def _excess_over_one(node: Node, known: Mapping[Node, LogInterval]) -> LogInterval | None:
    """The interval of `node` - 1, if its form gives that without a subtraction."""
    if node.op == "call" and node.data == "H" and node.args[0] in known:
        return log_intervals.negative(
            log_intervals.FUNCTIONS["H"](log_intervals.negative(known[node.args[0]]))
        )
    others = [arg for arg in node.args if not (arg.op == "number" and arg.data == 1)]
    return known.get(others[0]) if node.op == "add" and len(others) == 1 else None


def _cell_integrals(
    f: LogInterval,
    weight: LogInterval | None,
    offset: Reals,
    steepest: float,
    singular: Flags,
    cancelled: Flags,
) -> CellIntegrals:
    """The masses of one integrand `f`, times the measure `weight`, on each cell.

    `offset` is the logarithm of the cells' lengths. `singular` marks the cells in which a
    subexpression is unbounded, and `cancelled` those where that comes from a denominator which
    rounding made zero.
    """
    whole = f if weight is None else log_intervals.multiply(f, weight, noisy=True)
    samples = whole.log[1:-1] + 0 * whole.sign[1:-1]
    finite = np.where(samples < np.inf, samples, -np.inf)
    # Doubles have cancelled to nothing there, and smaller cells would show no more.
    blind = ~(samples[1:-1] < np.inf).any(axis=0)
    sampled, unbounded = finite.max(axis=0), (whole.top == np.inf) & ~blind
    bound = np.where(blind | unbounded, sampled, whole.top)
    resolved = whole.top - whole.bottom < steepest
    unresolved = np.fmin(bound, np.where(resolved, whole.rough_log + bound, np.inf))
    if weight is None:
        unresolved = np.fmin(unresolved, f.rough)
    else:
        resolved = weight.top - weight.bottom < steepest
        unresolved = np.fmin(unresolved, np.where(resolved, f.rough + weight.top, np.inf))
    unresolved[blind] = -np.inf
    typical = np.sort(finite, axis=0)[SAMPLES // 2]
    bound, unresolved, typical, sampled = np.array([bound, unresolved, typical, sampled]) + offset
    undefined = np.isnan(f.sign[1 + SAMPLES // 2])
    lost = (blind | unbounded) & cancelled
    return CellIntegrals(
        bound, unresolved, typical, sampled, unbounded & singular & ~lost, lost, undefined
    )
