"""Ansätze: families of matrices for the overlaps of n replicas.

A family is closed under products, so that its eigenvalues and their multiplicities are functions
of n, and the terms of the action can be continued to n = 0. `Quenched` is the hierarchy of Parisi
(1980), of which replica symmetry is the case without steps. `Annealed` is a single replica.
"""

import re
from collections.abc import Container, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import ClassVar, NamedTuple, TypeVar

import sympy as sp

from replica.errors import UnsupportedError, unknown_name
from replica.results.parisi import block_names, overlap_names
from replica.symbolic.average import Area, Average, gaussian_mean
from replica.symbolic.binding import Binding
from replica.symbolic.functions import phi
from replica.symbolic.passes.breakpoints import at_breakpoints
from replica.symbolic.passes.derivative import derivative
from replica.symbolic.passes.gaussian import closed_mean
from replica.symbolic.signs import Positive
from replica.symbolic.smoothed import Smoothed
from replica.symbolic.statement import Domain
from replica.symbolic.switch import decided
from replica.theories.replicas.names import n

MAX_STEPS = 16
Entry = TypeVar("Entry", sp.Expr, sp.Matrix)


class Cascade(NamedTuple):
    """The partition function z of one state, in a field that is built up level by level.

    `levels` are the field's variances: the overlaps, or their conjugates, from the smallest up.
    """

    z: sp.Expr
    field: sp.Symbol
    levels: tuple[sp.Expr, ...]
    blocks: tuple[sp.Symbol, ...]
    positive: frozenset[sp.Expr]

    def block(self, level: int) -> tuple[sp.Expr, sp.Expr]:
        """The partition function of the replicas that share this level, and their number."""
        return _block(self, level % len(self.levels))

    def weight(self, level: int) -> sp.Expr:
        """That of one such block, among those that share the level below."""
        z, size = self.block(level)
        return _raised(z, self.blocks[level - 1] / size)

    def over(self, level: int, f: sp.Expr) -> sp.Expr:
        """The mean over the part of the field that this level adds."""
        field, spread = self.field, self.levels[level] - self.levels[level - 1]
        if len(self.blocks) == 1:
            inner = sp.Dummy()
            return gaussian_mean(
                f.xreplace({field: inner}), inner, field, spread, self.positive, "s"
            )
        if not f.has(Binding) and level == len(self.blocks):
            inner = sp.Dummy()
            found = closed_mean(f.xreplace({field: inner}), inner, field, spread, self.positive)
            if found is not None:
                return found
        return Smoothed(at_breakpoints(f, field, self.positive)[0], field, field, spread)

    @property
    def replicated(self) -> sp.Expr:
        """The product of n replicas' partition functions, given the field that all share."""
        z, size = self.block(0)
        return _raised(z, n / size)

    def logarithm(self, level: int) -> sp.Expr:
        """Parisi's f: the free entropy per replica, given the field of this level."""
        z, size = self.block(level)
        return closed_logarithm(sp.log(z)) / size

    def typical(self, value: sp.Expr, level: int = -1) -> sp.Expr:
        """The mean of a function of this level's field, given the field that all share."""
        for k in range(level % len(self.levels), 0, -1) if value.has(self.field) else ():
            value = self.over(k, self.weight(k) * value) / self.block(k - 1)[0]
        return value

    def squared_curvature(self, level: int) -> sp.Expr:
        """What the condition of de Almeida and Thouless needs of this level."""
        slope = derivative(self.logarithm(level), self.field)
        return self.typical(derivative(slope, self.field) ** 2, level)

    def density(self, shared: sp.Expr | None) -> sp.Expr:
        """That of the last level's field, in a state that is drawn by its weight, given that of
        the field which all share. None stands for one that is always zero."""
        field, found = self.field, shared
        for level in range(1, len(self.levels)):
            spread, below = self.levels[level] - self.levels[level - 1], self.block(level - 1)[0]
            if found is None:
                found = gaussian_density(field, spread) / below.xreplace({field: sp.S.Zero})
            else:
                found = Smoothed(found / below, field, field, spread)
            found *= self.weight(level)
        return found


def gaussian_density(x: sp.Expr, variance: sp.Expr) -> sp.Expr:
    return phi(x / sp.sqrt(variance)) / sp.sqrt(variance)


@lru_cache(maxsize=1024)
def _block(cascade: Cascade, level: int) -> tuple[sp.Expr, sp.Expr]:
    if level == len(cascade.blocks):
        return cascade.z, sp.S.One
    return cascade.over(level + 1, cascade.weight(level + 1)), cascade.blocks[level]


@dataclass(frozen=True)
class Quenched:
    """Parisi's hierarchy. Replicas in one block of each size have the next larger overlap.

    The methods take `levels`: the overlaps, or their conjugates, from the smallest up. Each is a
    number, or a matrix over the components of a spin.
    """

    approximation: str
    overlaps: tuple[sp.Symbol, ...]
    blocks: tuple[sp.Symbol, ...] = ()

    replicas: ClassVar[sp.Expr] = n

    @property
    def symmetric(self) -> "Quenched":
        return SYMMETRIC

    @staticmethod
    def per_replica(expr: sp.Expr) -> sp.Expr:
        """The replica trick: the slope at n = 0 (Sompolinsky 1993, 2.13)."""
        return closed(derivative(expr, n).xreplace({n: sp.S.Zero}))

    def block_domains(self, cold: bool) -> dict[sp.Symbol, Domain]:
        lower, upper = [sp.S.Zero, *self.blocks], sp.oo if cold else sp.S.One
        return {block: (low, upper) for block, low in zip(self.blocks, lower, strict=False)}

    def within_blocks(self, levels: Sequence[Entry]) -> list[Entry]:
        """What each size of block adds to a row of the matrix that has these entries."""
        pairs = zip(self.blocks, levels, levels[1:], strict=False)
        return [block * (upper - lower) for block, lower, upper in pairs]

    def eigenvalues(self, levels: Sequence[Entry], width: Entry) -> list[Entry]:
        """Those of the overlap matrix. `width` is the self-overlap less the largest overlap."""
        added = self.within_blocks(levels)
        return [sum(added[level:], width) for level in range(len(levels))]

    def log_determinant(
        self, levels: Sequence[sp.Matrix], width: sp.Matrix, shared: sp.Matrix, cold: bool
    ) -> sp.Expr:
        """ln det of the overlap matrix less `shared`. In a ground state, n·ln(width) is nothing."""
        lowest, *higher = self.eigenvalues(levels, width)
        steps = zip(self.blocks, self.within_blocks(levels), higher, strict=True)
        total = sp.Add(*(n / block * _log_ratio(added, above) for block, added, above in steps))
        total += _log_ratio(levels[0] - shared, lowest, n)
        return total + (0 if cold else n * sp.log(_determinant(width)))

    def total(self, entries: Sequence[sp.Expr], within: sp.Expr) -> sp.Expr:
        """The sum of all entries of a matrix, whose diagonal exceeds the largest by `within`."""
        return n * (within + sp.Add(*self.within_blocks(entries)) + n * entries[0])

    def entry(
        self, levels: Sequence[sp.Expr], diagonal: sp.Expr, a: sp.Symbol, b: sp.Symbol
    ) -> sp.Expr:
        """The entry of the matrix in row a and column b, which count from 1."""
        tests = [sp.Eq(sp.ceiling(a / m), sp.ceiling(b / m), evaluate=False) for m in self.blocks]
        cases = zip([diagonal, *levels[::-1]], [sp.Eq(a, b), *tests[::-1], True], strict=True)
        return sp.Piecewise(*cases, evaluate=False)


@dataclass(frozen=True)
class Annealed:
    """One replica: ln⟨Z⟩ for ⟨ln Z⟩. At high temperature, to first order in 1/T as well.

    Its one level is its norm (Sompolinsky 1993, 2.16–2.21).
    """

    approximation: str
    high_temperature: bool = False

    overlaps: ClassVar[tuple[sp.Symbol, ...]] = ()
    blocks: ClassVar[tuple[sp.Symbol, ...]] = ()
    replicas: ClassVar[sp.Expr] = sp.S.One

    @property
    def symmetric(self) -> "Annealed":
        return self

    @staticmethod
    def per_replica(expr: sp.Expr) -> sp.Expr:
        return expr

    def block_domains(self, cold: bool) -> dict[sp.Symbol, Domain]:
        return {}

    def within_blocks(self, levels: Sequence[Entry]) -> list[Entry]:
        return []

    def eigenvalues(self, levels: Sequence[Entry], width: Entry) -> list[Entry]:
        return list(levels)

    def log_determinant(
        self, levels: Sequence[sp.Matrix], width: sp.Matrix, shared: sp.Matrix, cold: bool
    ) -> sp.Expr:
        return sp.log(_determinant(levels[0] - shared))

    def total(self, entries: Sequence[sp.Expr], within: sp.Expr) -> sp.Expr:
        return entries[0]

    def entry(
        self, levels: Sequence[sp.Expr], diagonal: sp.Expr, a: sp.Symbol, b: sp.Symbol
    ) -> sp.Expr:
        return diagonal


def _determinant(matrix: sp.Matrix) -> sp.Expr:
    """That of a symmetric matrix of one or two rows, with its entries left as they are."""
    return matrix[0] if matrix.rows == 1 else matrix[0, 0] * matrix[1, 1] - matrix[0, 1] ** 2


def _log_ratio(added: sp.Matrix, base: sp.Matrix, times: sp.Expr = sp.S.One) -> sp.Expr:
    """ln det(base + times·added) - ln det(base)."""
    if base.rows == 1:
        return sp.log(1 + times * added[0] / base[0])
    mixed = added[0, 0] * base[1, 1] + added[1, 1] * base[0, 0] - 2 * added[0, 1] * base[0, 1]
    return sp.log(1 + (times * mixed + times**2 * _determinant(added)) / _determinant(base))


@dataclass(frozen=True)
class Unbounded:
    """As many steps of breaking as the solution needs, up to infinitely many."""

    approximation: str


Ansatz = Quenched | Annealed | Unbounded


def steps(depth: int, taken: Container[str] = ()) -> Quenched:
    """The ansatz with so many steps. If the name m is `taken`, its one block size is m_1."""
    said = "one step" if depth == 1 else f"{depth} steps"
    said = f"{said} of replica symmetry breaking" if depth else "replica symmetric"
    blocks = block_names(depth, ["m_1"] * ("m" in taken))
    return Quenched(said, *(tuple(map(sp.Symbol, own)) for own in (overlap_names(depth), blocks)))


SYMMETRIC, ONE_STEP = steps(0), steps(1)
ANNEALED = Annealed("annealed")
HIGH_TEMPERATURE = Annealed("high-temperature limit, in which alpha stands for alpha/T", True)
FULL = Unbounded("full replica symmetry breaking")

ANSATZE: dict[str, Ansatz] = {
    "rs": SYMMETRIC,
    "annealed": ANNEALED,
    "high-t": HIGH_TEMPERATURE,
    "1rsb": ONE_STEP,
    "2rsb": steps(2),
    "full": FULL,
    "auto": FULL,
}


def ansatz_named(name: object) -> Ansatz:
    text = name.lower() if isinstance(name, str) else ""
    if counted := re.fullmatch(r"(\d{1,9})rsb", text):
        if int(counted[1]) > MAX_STEPS:
            raise UnsupportedError(f"The limit is {MAX_STEPS} steps: for more, use ansatz='full'.")
        return steps(int(counted[1]))
    if text not in ANSATZE:
        raise unknown_name("ansatz", name, ANSATZE)
    return ANSATZE[text]


def closed(expr: sp.Expr, positive: Positive = ()) -> sp.Expr:
    """`expr` with logarithms of Gaussians taken, and averages of polynomials done.

    An average of a piecewise polynomial is done where that saves a nested quadrature.
    """

    def done(average: Average) -> sp.Expr:
        return average.doit(deep=False, positive=positive)

    def unnested(outer: Area) -> sp.Expr:
        return outer.with_body(outer.body.replace(lambda part: isinstance(part, Average), done))

    expr = decided(expr, positive) if positive and expr.has(Area, Average) else expr
    expr = expr.replace(lambda part: isinstance(part, sp.log), closed_logarithm)
    expr = expr.replace(
        lambda part: isinstance(part, Average) and part.body.is_polynomial(part.variable) is True,
        done,
    )
    return expr.replace(lambda part: isinstance(part, Area) and part.body.has(Average), unnested)


def closed_logarithm(call: sp.Expr) -> sp.Expr:
    """A logarithm, with those of Gaussian factors taken."""
    if not isinstance(call, sp.log):
        return call
    exponent, rest = as_exponential(call.args[0])
    return exponent + sp.log(rest) if exponent else call


def _raised(z: sp.Expr, power: sp.Expr) -> sp.Expr:
    """A power of a positive z. A Gaussian factor stays a Gaussian, whose mean then closes."""
    exponent, rest = as_exponential(z)
    return sp.exp(power * exponent) * rest**power


def as_exponential(z: sp.Expr) -> tuple[sp.Expr, sp.Expr]:
    """The x and the c of z = c·exp(x)."""
    exponentials, rest = sp.sift(sp.Mul.make_args(z), lambda f: isinstance(f, sp.exp), binary=True)
    return sp.Add(*(factor.args[0] for factor in exponentials)), sp.Mul(*rest)
