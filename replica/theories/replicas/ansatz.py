"""Ansätze: how the overlaps of n replicas are arranged."""

import re
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import sympy as sp

from replica.errors import UnsupportedError, unknown_name
from replica.results.parisi import block_names, overlap_names
from replica.symbolic.average import gaussian_mean
from replica.symbolic.binding import Binding
from replica.symbolic.functions import phi
from replica.symbolic.passes.breakpoints import at_breakpoints
from replica.symbolic.passes.derivative import derivative
from replica.symbolic.passes.gaussian import closed_mean
from replica.symbolic.signs import Positive
from replica.symbolic.smoothed import Smoothed
from replica.symbolic.statement import Domain
from replica.theories.replicas.names import n

MAX_STEPS = 16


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

    The methods take `levels`: the overlaps, or their conjugates, from the smallest up.
    """

    approximation: str
    overlaps: tuple[sp.Symbol, ...]
    blocks: tuple[sp.Symbol, ...] = ()

    def cascade(
        self, z: sp.Expr, field: sp.Symbol, levels: list[sp.Expr], positive: Positive
    ) -> Cascade:
        return Cascade(z, field, tuple(levels), self.blocks, frozenset(positive))

    def block_domains(self, cold: bool) -> dict[sp.Symbol, Domain]:
        lower, upper = [sp.S.Zero, *self.blocks], sp.oo if cold else sp.S.One
        return {block: (low, upper) for block, low in zip(self.blocks, lower, strict=False)}

    def within_blocks(self, levels: list[sp.Expr]) -> list[sp.Expr]:
        """What each size of block adds to a row of the matrix that has these entries."""
        pairs = zip(self.blocks, levels, levels[1:], strict=False)
        return [block * (upper - lower) for block, lower, upper in pairs]

    def eigenvalues(self, levels: list[sp.Expr], width: sp.Expr) -> list[sp.Expr]:
        """Those of the overlap matrix. `width` is the self-overlap less the largest overlap."""
        added = self.within_blocks(levels)
        return [sp.Add(width, *added[level:]) for level in range(len(levels))]

    def log_determinant(self, levels: list[sp.Expr], width: sp.Expr, shared: sp.Expr) -> sp.Expr:
        """ln det of the overlap matrix less `shared`, without the term n·ln(width)."""
        lowest, *higher = self.eigenvalues(levels, width)
        steps = zip(self.blocks, self.within_blocks(levels), higher, strict=True)
        total = sp.Add(*(n / block * sp.log(1 + added / above) for block, added, above in steps))
        return total + sp.log(1 + n * (levels[0] - shared) / lowest)

    def trace(self, levels: list[sp.Expr], conjugates: list[sp.Expr], width: sp.Expr) -> sp.Expr:
        """Σ q·q̂ over all pairs of replicas, with the largest conjugate on the diagonal."""
        products = [level * conjugate for level, conjugate in zip(levels, conjugates, strict=True)]
        within = sp.Add(*self.within_blocks(products))
        return n * (width * conjugates[-1] + within + n * products[0])


@dataclass(frozen=True)
class Annealed:
    """One replica: ln⟨Z⟩ for ⟨ln Z⟩. At high temperature, to first order in 1/T as well."""

    approximation: str
    high_temperature: bool = False


@dataclass(frozen=True)
class Unbounded:
    """As many steps of breaking as the solution needs, up to infinitely many."""

    approximation: str


Ansatz = Quenched | Annealed | Unbounded


def steps(depth: int) -> Quenched:
    said = "one step" if depth == 1 else f"{depth} steps"
    said = f"{said} of replica symmetry breaking" if depth else "replica symmetric"
    overlaps, blocks = (tuple(map(sp.Symbol, f(depth))) for f in (overlap_names, block_names))
    return Quenched(said, overlaps, blocks)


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


def closed_logarithm(call: sp.Expr) -> sp.Expr:
    """A logarithm, with those of Gaussian factors taken."""
    if not isinstance(call, sp.log):
        return call
    exponent, rest = _as_exponential(call.args[0])
    return exponent + sp.log(rest) if exponent else call


def _raised(z: sp.Expr, power: sp.Expr) -> sp.Expr:
    """A power of a positive z. A Gaussian factor stays a Gaussian, whose mean then closes."""
    exponent, rest = _as_exponential(z)
    return sp.exp(power * exponent) * rest**power


def _as_exponential(z: sp.Expr) -> tuple[sp.Expr, sp.Expr]:
    """The x and the c of z = c·exp(x)."""
    exponentials, rest = sp.sift(sp.Mul.make_args(z), lambda f: isinstance(f, sp.exp), binary=True)
    return sp.Add(*(factor.args[0] for factor in exponentials)), sp.Mul(*rest)
