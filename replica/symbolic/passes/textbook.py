"""Tidies an equation for a reader, where `gradient` could not: around kinks and minimizers.

Constants are taken out of the averages, like averages are collected, and Gaussian integration by
parts is applied where it is valid and shortens the result.
"""

from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise

import sympy as sp

from replica.symbolic.average import Average
from replica.symbolic.binding import Binding, outermost
from replica.symbolic.functions import phi
from replica.symbolic.minimum import Minimizer, Minimum, Prox
from replica.symbolic.passes.breakpoints import pieces
from replica.symbolic.passes.derivative import derivative
from replica.symbolic.passes.gradient import with_tanh
from replica.symbolic.signs import Positive, factored
from replica.symbolic.switch import Switch, decided

# The averages of a longer expression are not collected, for the time that it would take.
_MOST_OPERATIONS = 600


def tidied(expr: sp.Expr, positive: Positive) -> sp.Expr:
    """`expr` with like averages collected, and each minimizer written as a `Prox` if it is one."""
    expr = decided(expr, positive)
    expr = expr.replace(lambda part: part.is_Mul and part.has(sp.sinh), with_tanh)
    rough = [a for a in outermost(expr, Average) if a.body.has(Switch, Minimizer, Minimum)]
    if rough and sp.count_ops(expr) < _MOST_OPERATIONS:
        collected = defaultdict(list)
        for coefficient, mean in _linear(expr, rough, positive):
            collected[mean].append(coefficient)
        plain = sp.Add(*collected.pop(sp.S.One, []))
        terms = (factored(sp.Add(*parts), positive) * mean for mean, parts in collected.items())
        expr = plain + sp.Add(*terms)
    return expr.replace(
        lambda part: type(part) is Minimizer and Prox.square(part) is not None,
        lambda part: Prox(*part.args),
    )


def _linear(
    expr: sp.Expr, averages: list[Average], positive: Positive
) -> Iterator[tuple[sp.Expr, sp.Expr]]:
    """`expr` as a sum: pairs of a coefficient and an average, or of a term and 1."""
    for term in sp.Add.make_args(expr):
        holders = [factor for factor in sp.Mul.make_args(term) if factor.has(*averages)]
        if len(holders) == 1 and holders[0].is_Add:
            inner = _linear(holders[0], averages, positive)
            yield from ((c * term / holders[0], mean) for c, mean in inner)
        elif len(holders) == 1 and holders[0] in averages:
            body, t = holders[0].args
            for part in sp.Add.make_args(body):
                c, f = _pulled(part, t, positive)
                d, f = _pulled(_by_parts(f, t, positive), t, positive)
                yield c * d * term / holders[0], Average(f, t)
        else:
            yield term, sp.S.One


def _pulled(term: sp.Expr, t: sp.Symbol, positive: Positive) -> tuple[sp.Expr, sp.Expr]:
    """A product split into the factor that is free of t, and the rest."""
    factors = []
    for factor in sp.Mul.make_args(term):
        if (
            factor.is_Add
            and not factor.has(sp.Function, Binding)
            and factor.xreplace({t: sp.S.Zero}) == 0
        ):
            factor = factored(factor, positive)
        elif isinstance(factor, Switch) and factor.has(t):
            arms = [arm for arm in _arms(factor) if arm != 0]
            shares = [sp.factor_terms(arm).as_independent(t, as_Add=False)[0] for arm in arms]
            common = min(shares, key=sp.count_ops) if len(arms) > 1 else shares[0]
            factor = common * _scaled(factor, common)
        factors.append(factor)
    return sp.Mul(*factors).as_independent(t, as_Add=False)


def _arms(expr: sp.Expr) -> list[sp.Expr]:
    """The arms of a switch and of all the switches nested in them."""
    return [a for arm in expr.args[1:] for a in _arms(arm)] if isinstance(expr, Switch) else [expr]


def _scaled(expr: sp.Expr, by: sp.Expr) -> sp.Expr:
    """`expr` divided by a constant, arm by arm if it is a switch."""
    if isinstance(expr, Switch):
        return Switch(expr.args[0], *(_scaled(arm, by) for arm in expr.args[1:]))
    return sp.factor_terms(expr) / by if by != 1 else expr


def _by_parts(f: sp.Expr, t: sp.Symbol, positive: Positive) -> sp.Expr:
    """An integrand with the same mean as f, by ⟨t φ(bt) M(t)⟩ = ⟨φ(bt) M′(t)⟩/(1 + b²).

    It is used where M is a minimum or is continuous with kinks, whose slope is simpler than itself.
    """
    factors = sp.Mul.make_args(f)
    density = next(
        (g for g in factors if isinstance(g, phi) and not (g.args[0] / t).has(t)), sp.S.One
    )
    least = f / (t * density)
    if not (isinstance(least, Minimum) or (density != 1 and _is_continuous(least, t, positive))):
        return f
    slope = density.args[0] / t if density != 1 else sp.S.Zero
    return density * derivative(least, t) / (1 + slope**2)


def _is_continuous(f: sp.Expr, t: sp.Symbol, positive: Positive) -> bool:
    """Whether f is a switch whose pieces evidently meet at every break point."""
    parts = pieces(f, t, positive) if isinstance(f, Switch) else None
    jumps = ((a - b).xreplace({t: at}) for (_, at, a), (_, _, b) in pairwise(parts or ()))
    return parts is not None and all(sp.expand(jump) == 0 for jump in jumps)
