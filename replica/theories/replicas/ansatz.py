"""Ansätze: how the overlaps of n replicas are arranged."""

from dataclasses import dataclass

import sympy as sp

from replica.symbolic.average import gaussian_mean
from replica.symbolic.signs import Positive
from replica.theories.replicas.names import m, n, q, q0, q1


@dataclass(frozen=True)
class Quenched:
    """Parisi's hierarchy. Replicas in one block of each size have the next larger overlap.

    The methods take `levels`: the overlaps, or their conjugates, from the smallest up.
    """

    approximation: str
    overlaps: tuple[sp.Symbol, ...]
    blocks: tuple[sp.Symbol, ...] = ()

    def replicated(
        self, z: sp.Expr, field: sp.Symbol, levels: list[sp.Expr], positive: Positive
    ) -> sp.Expr:
        """The product of n replicas' partition functions z, given the field that all share."""
        size = sp.S.One
        for block, spread in reversed(list(zip(self.blocks, _steps(levels), strict=True))):
            z, size = _over_block(_raised(z, block / size), field, spread, positive), block
        return _raised(z, n / size)

    def typical(
        self,
        value: sp.Expr,
        z: sp.Expr,
        field: sp.Symbol,
        levels: list[sp.Expr],
        positive: Positive,
    ) -> sp.Expr:
        """The mean of `value` over the states that the shared field leaves open."""
        size = sp.S.One
        for block, spread in reversed(list(zip(self.blocks, _steps(levels), strict=True))):
            weight, size = _raised(z, block / size), block
            z = _over_block(weight, field, spread, positive)
            value = _over_block(weight * value, field, spread, positive) / z
        return value

    def log_determinant(self, levels: list[sp.Expr], width: sp.Expr, shared: sp.Expr) -> sp.Expr:
        """ln det of the overlap matrix less `shared`, without the term n·ln(width).

        `width` is the self-overlap less the largest overlap.
        """
        total, eigenvalue = sp.S.Zero, width
        for block, spread in reversed(list(zip(self.blocks, _steps(levels), strict=True))):
            total += n / block * sp.log(1 + block * spread / eigenvalue)
            eigenvalue += block * spread
        return total + sp.log(1 + n * (levels[0] - shared) / eigenvalue)

    def trace(self, levels: list[sp.Expr], conjugates: list[sp.Expr], width: sp.Expr) -> sp.Expr:
        """Σ q·q̂ over all pairs of replicas, with the largest conjugate on the diagonal."""
        products = [level * conjugate for level, conjugate in zip(levels, conjugates, strict=True)]
        within = (block * step for block, step in zip(self.blocks, _steps(products), strict=True))
        return n * (width * conjugates[-1] + sp.Add(*within) + n * products[0])


@dataclass(frozen=True)
class Annealed:
    """One replica: ln⟨Z⟩ for ⟨ln Z⟩. At high temperature, to first order in 1/T as well."""

    approximation: str
    high_temperature: bool = False


Ansatz = Quenched | Annealed

SYMMETRIC = Quenched("replica symmetric", (q,))
ONE_STEP = Quenched("one step of replica symmetry breaking", (q0, q1), (m,))
ANNEALED = Annealed("annealed")
HIGH_TEMPERATURE = Annealed("high-temperature limit, in which alpha stands for alpha/T", True)

ANSATZE: dict[str, Ansatz] = {
    "rs": SYMMETRIC,
    "annealed": ANNEALED,
    "high-t": HIGH_TEMPERATURE,
    "1rsb": ONE_STEP,
}


def _steps(levels: list[sp.Expr]) -> list[sp.Expr]:
    return [upper - lower for lower, upper in zip(levels, levels[1:], strict=False)]


def _raised(z: sp.Expr, power: sp.Expr) -> sp.Expr:
    return sp.exp(power * z.args[0]) if isinstance(z, sp.exp) else z**power


def _over_block(f: sp.Expr, field: sp.Symbol, spread: sp.Expr, positive: Positive) -> sp.Expr:
    inner = sp.Dummy()
    return gaussian_mean(f.xreplace({field: inner}), inner, field, spread, positive, "s")
