"""Whether a system's costs are convex, which decides how its ground state is derived.

With controls left open, that is shown for all their values if it can be. Otherwise a warm theory
does without it, while a ground state is derived on the premise that they are.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import sympy as sp

from replica.problem import losses
from replica.problem.energy import Energy
from replica.problem.parts import FIELDS_OF, SPINS, Y
from replica.problem.priors import Penalty
from replica.problem.terms import Mean
from replica.symbolic.premise import Premise

_TYPICAL = (sp.Rational(3, 10), sp.Rational(17, 10), sp.Rational(1, 100), sp.Integer(30))
"""Values for open controls, at one of which a premise must hold to be worth a derivation."""


@dataclass(frozen=True)
class Costs:
    """Each loss and a site's own energy, with the variables in which it should be convex."""

    parts: tuple[tuple[sp.Expr, tuple[sp.Symbol, ...]], ...]
    quenched: frozenset[sp.Symbol]
    """The other symbols that are no controls."""
    positive: frozenset[sp.Expr]

    @classmethod
    def of(cls, energy: Energy) -> Self:
        means = {mean: sp.Symbol(f"_mean_{k}") for k, mean in enumerate(energy.means)}
        own = energy.prior.energy if isinstance(energy.prior, Penalty) else sp.S.Zero
        site = energy.site + sp.Add(*(own.xreplace({SPINS[0]: w}) for w in energy.spins))
        kinds = [kind for data in energy.data for _, kind in data.kinds()]
        parts = [(kind.loss.xreplace(means), kind.fields) for kind in kinds]
        outcomes = energy.variables.within(site).outcomes()
        parts += [(site.xreplace(rule), energy.spins) for _, rule in outcomes]
        laws = [energy.variables, *(data.variables for data in energy.data)]
        positive = {
            symbol for mean, symbol in means.items() if energy.is_nonnegative(mean.function)
        }
        return cls(
            tuple(parts),
            frozenset({*means.values(), *(s for law in laws for s in law.symbols)}),
            frozenset(positive.union(*(law.positive for law in laws))),
        )

    @property
    def free_symbols(self) -> set[sp.Symbol]:
        held = set().union(*(cost.free_symbols for cost, _ in self.parts))
        return held - {*SPINS, *FIELDS_OF, Y, *self.quenched}

    def xreplace(self, rule: dict[sp.Symbol, sp.Expr]) -> Self:
        parts = tuple((cost.xreplace(rule), xs) for cost, xs in self.parts)
        return type(self)(parts, self.quenched, self.positive)

    def are_convex(self, positive: frozenset[sp.Expr] = frozenset()) -> bool:
        known = self.positive | positive
        return all(losses.is_jointly_convex(cost, xs, known) for cost, xs in self.parts)


def convexity(
    energy: Energy, positive: frozenset[sp.Expr], values: Mapping[sp.Symbol, sp.Expr]
) -> tuple[bool, tuple[Premise[Costs], ...]]:
    """Whether a theory may take the costs for convex, and on what premise."""
    if energy.temperature != 0 and not energy.prior.may_be_log_concave:
        return False, ()
    known = {control: v for control, v in values.items() if v.is_number and v.is_finite}
    given = Costs.of(energy).xreplace(known)
    if given.are_convex(positive):
        return True, ()
    samples = (dict.fromkeys(given.free_symbols, value) for value in _TYPICAL)
    if energy.temperature != 0 or not any(given.xreplace(s).are_convex() for s in samples):
        return False, ()
    return True, (Premise(given, Costs.are_convex, "the loss or the penalty is not convex there"),)


def is_log_concave(energy: Energy, convex: bool) -> bool:
    """Whether the whole Gibbs measure is shown to be, given whether the costs are convex."""
    sees_means = any(data.loss.has(Mean) for data in energy.data)
    if not (convex and energy.prior.may_be_log_concave) or energy.couplings or sees_means:
        return False
    means = {mean: sp.Dummy() for mean in energy.means}
    symbols, spins = tuple(means.values()), energy.spins
    if not all(losses.is_affine(mean.function, spins) for mean in means):
        return False
    are_planes = all(losses.is_affine(c.xreplace(means), symbols) for c in energy.constraints)
    return are_planes and losses.is_jointly_convex(energy.function.xreplace(means), symbols)
