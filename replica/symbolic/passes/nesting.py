"""Nested Gaussian averages that are one: a·t + b·z is itself Gaussian, of variance a² + b²."""

import sympy as sp

from replica.symbolic.average import Average
from replica.symbolic.binding import Binding
from replica.symbolic.signs import Positive, root


def unnested(average: Average, positive: Positive = ()) -> sp.Expr:
    """A body with the same mean, without inner averages that see both variables in one sum only."""
    t, terms = average.variable, []
    for term in sp.Add.make_args(average.body):
        scale, inner = term.as_independent(t, as_Add=False)
        merged = _merged(inner.body, t, inner.variable, positive) if _nests(inner) else None
        terms.append(term if merged is None else scale * merged)
    return sp.Add(*terms)


def _nests(expr: sp.Expr) -> bool:
    return isinstance(expr, Average) and not expr.body.has(Binding)


def _merged(body: sp.Expr, t: sp.Symbol, z: sp.Symbol, positive: Positive) -> sp.Expr | None:
    slopes = {s: (s.diff(t), s.diff(z)) for s in sp.ordered(body.atoms(sp.Add)) if s.has(t, z)}
    forms = {
        s: pair for s, pair in slopes.items() if 0 not in pair and not sp.Tuple(*pair).has(t, z)
    }
    if not forms:
        return None
    a, b = next(iter(forms.values()))
    if any(sp.expand(a * d - b * c) != 0 for c, d in forms.values()):
        return None
    total, u = root(sp.expand(a**2 + b**2), positive), sp.Dummy()
    rule = {
        s: s.xreplace(dict.fromkeys((t, z), sp.S.Zero)) + c / a * total * u
        for s, (c, _) in forms.items()
    }
    single = body.xreplace(rule)
    return None if single.free_symbols & {t, z} else single.xreplace({u: t})
