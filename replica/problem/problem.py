"""A single-layer learning problem: where the weights live, how examples arise, what is paid.

N weights w see an input x of N standard Gaussians through the field h = w·x/√N. The teacher's
field is z = w*·x/√N. The energy is the sum of `loss` over the examples, plus any `Penalty`.
"""

from dataclasses import dataclass, fields, replace
from typing import Any, Self

import sympy as sp

from replica.symbolic.distribution import Distribution

W, Y, Z, FIELD = sp.symbols("_w _y _z _h")
"""One weight, the label, the teacher's field and the student's field."""

SIGN = sp.sign(FIELD)
"""The answer of a student who is told no better."""


class _Symbolic:
    """Substitution and free symbols, for a dataclass whose fields have them."""

    def _parts(self) -> dict[str, Any]:
        values = {f.name: getattr(self, f.name) for f in fields(self)}  # type: ignore[arg-type]
        return {name: value for name, value in values.items() if hasattr(value, "xreplace")}

    @property
    def free_symbols(self) -> set[sp.Symbol]:
        found = set().union(*(part.free_symbols for part in self._parts().values()))
        return found - {W, Y, Z, FIELD}

    def xreplace(self, rule: dict[sp.Symbol, sp.Expr]) -> Self:
        changed = {name: part.xreplace(rule) for name, part in self._parts().items()}
        return replace(self, **changed)  # type: ignore[type-var]


@dataclass(frozen=True)
class Sphere(_Symbolic):
    """Weights spread evenly over the sphere |w|² = N."""


@dataclass(frozen=True)
class Penalty(_Symbolic):
    """Real weights, each of which adds `energy`, an expression in W, to the energy."""

    energy: sp.Expr


Prior = Sphere | Distribution | Penalty
"""A `Distribution` is the measure of each weight, at every temperature."""


@dataclass(frozen=True)
class Classifier(_Symbolic):
    """A teacher who says y = +1 with `probability`, an expression in Z, and otherwise -1.

    The label is then flipped with the probability `flip`. The noiseless teacher, against whom
    eps_g is measured, says +1 where `probability` exceeds 1/2.
    """

    weights: Sphere | Distribution
    probability: sp.Expr
    flip: sp.Expr = sp.S.Zero


@dataclass(frozen=True)
class Regressor(_Symbolic):
    """A teacher whose real output has the law `output`, with parameters that depend on Z.

    eps_g is half the mean square of the student's field less the teacher's mean output.
    """

    weights: Sphere | Distribution
    output: Distribution


@dataclass(frozen=True)
class RandomLabels(_Symbolic):
    """No teacher: each label is +1 or -1 at random."""


@dataclass(frozen=True)
class Clusters(_Symbolic):
    """The label y = ±1 comes first, and the input is y·separation·B plus standard noise."""

    separation: sp.Expr


Source = Classifier | Regressor | RandomLabels | Clusters


@dataclass(frozen=True)
class Problem(_Symbolic):
    """Gibbs learning: students are drawn from prior × exp(-energy / temperature)."""

    prior: Prior
    source: Source
    loss: sp.Expr
    """An expression in Y and FIELD."""
    temperature: sp.Expr
    answer: sp.Expr = SIGN
    """The label ±1 that a student gives, as an expression in FIELD. A real output ignores it."""
