"""Simplifies nested Gaussian averages whose variables enter through one sum.

If two variables appear only as a·t + b·z, the two averages are one, of variance a² + b². If an
inner average is instead taken under a nonlinear function, it is a convolution: a function of one
centre, which holds the outer variables. It becomes a `Smoothed`, which a kernel computes from one
table. So the cost of a nest grows linearly with its depth, and not exponentially.
"""

from collections import defaultdict
from collections.abc import Collection
from functools import cache, lru_cache

import sympy as sp

from replica.symbolic.average import Average
from replica.symbolic.binding import Binding, free_in, is_affine
from replica.symbolic.signs import Positive, root
from replica.symbolic.smoothed import Smoothed, hermite

# A power of the variable in front of an integrand becomes derivatives in the centre, up to this
# one.
_HIGHEST_MOMENT = 4


Form = dict[sp.Expr, sp.Expr]
"""A sum: the coefficient of each term that holds a bound variable, and under 1 the rest."""


def convolved(expr: sp.Expr, positive: Positive = ()) -> sp.Expr:
    """`expr` with each inner average that sees the outer variables in one sum as a `Smoothed`."""

    @cache
    def visit(part: sp.Expr, outer: tuple[sp.Symbol, ...]) -> sp.Expr:
        if not _has_average(part):
            return part
        if not isinstance(part, Binding):
            return part.func(*(visit(argument, outer) for argument in part.args))
        if isinstance(part, Average):
            if _has_average(part.body) and (body := _unnested(part, positive)) != part.body:
                return visit(part.with_body(body), outer)
            seen = [x for x in outer if x in part.free_symbols]
            if seen and (found := _as_convolution(part, seen)) is not None:
                return visit(found, outer)
        # The nodes of any other integral may lie too far apart for one table.
        inner = (*outer, part.variable) if isinstance(part, Average | Smoothed) else ()
        return part.func(visit(part.body, inner), *part.args[1:])

    return visit(expr, ())


@lru_cache(maxsize=100_000)
def _has_average(expr: sp.Basic) -> bool:
    return isinstance(expr, Average) or any(map(_has_average, expr.args))


def _as_convolution(average: Average, outer: list[sp.Symbol]) -> sp.Expr | None:
    """An average as a sum of convolutions in the `outer` variables, or None if it is none."""
    s, groups = average.variable, defaultdict(list)
    whole = _convolution(average.body, s, outer, 0)
    if whole is not None or not _is_in_front(average.body, s):
        return whole
    for term in sp.Add.make_args(average.body):
        scale, rest = term.as_independent(s, as_Add=False)
        moment = rest.as_powers_dict().get(s, sp.S.Zero)
        if not (moment.is_Integer and 0 <= moment <= _HIGHEST_MOMENT):
            return None
        groups[scale, int(moment)].append(rest / s**moment)
    terms = [(c, _convolution(sp.Add(*f), s, outer, n)) for (c, n), f in groups.items()]
    return None if any(f is None for _, f in terms) else sp.Add(*(c * f for c, f in terms))


def _is_in_front(body: sp.Expr, s: sp.Symbol) -> bool:
    """Whether a term of `body` has a factor that is a power of s, or is free of s and no number."""
    factors = (factor for term in sp.Add.make_args(body) for factor in sp.Mul.make_args(term))
    return any(
        factor.as_base_exp()[0] == s or s not in factor.free_symbols
        for factor in factors
        if not factor.is_number
    )


def _convolution(body: sp.Expr, s: sp.Symbol, outer: list[sp.Symbol], power: int) -> sp.Expr | None:
    """The mean of s^power·body as convolutions, or None.

    The last outer variable must enter through the centre alone.
    """
    h = sp.Symbol(f"_field_{len(body.atoms(Binding))}_{s.name}")
    if (found := _in_one_sum(body, s, outer, h)) is None:
        return None
    body, centre, slope = found
    if outer[-1] in body.free_symbols:
        return None
    shares = map(abs, hermite(power))
    return sp.Add(
        *(c * slope**n * Smoothed(body, h, centre, slope**2, n) for n, c in enumerate(shares) if c)
    )


def _in_one_sum(
    body: sp.Expr, s: sp.Symbol, outer: Collection[sp.Symbol], h: sp.Symbol
) -> tuple[sp.Expr, sp.Expr, sp.Expr] | None:
    """`body` in terms of h = centre + slope·s, with that centre and slope; or None.

    As many terms as possible go into the centre.
    """
    bound = frozenset([s, *outer, *(part.variable for part in body.atoms(Binding))])
    forms: dict[sp.Expr, Form] = {}

    @cache
    def collect(part: sp.Expr) -> None:
        if is_affine(part, s):
            forms[part] = _form(part, bound)
        elif not isinstance(part, Binding) or part.variable != s:
            for argument in _grouped(part, s, bound):
                if s in free_in(argument):
                    collect(argument)

    collect(body)
    if not forms or any(s in free_in(t) for form in forms.values() for t in form if t != s):
        return None
    # The derivatives of a function keep its arguments. So they get its centre, and share its table.
    arguments = {argument for call in body.atoms(sp.Function) for argument in call.args}
    first = forms[min(forms, key=lambda x: (x not in arguments, sp.count_ops(forms[x][s])))]
    shared = [
        term
        for term in first
        if term.free_symbols & bound <= set(outer)
        and term != 1
        and all(_are_equal(f.get(term, 0) / f[s], first[term] / first[s]) for f in forms.values())
    ]
    rule = {
        part: form[s] / first[s] * h
        + sp.Add(*(c * term for term, c in form.items() if term != s and term not in shared))
        for part, form in forms.items()
    }
    return (
        _replaced(body, rule, s, bound),
        sp.Add(*(first[term] * term for term in shared)),
        first[s],
    )


def _grouped(expr: sp.Expr, s: sp.Symbol, bound: frozenset[sp.Symbol]) -> tuple[sp.Expr, ...]:
    """The arguments of `expr`, with the linear terms of a sum taken as one."""
    linear = [a for a in expr.args if any(is_affine(a, x) for x in free_in(a) & bound)]
    if not (expr.is_Add and 1 < len(linear) < len(expr.args) and is_affine(sp.Add(*linear), s)):
        return expr.args
    return sp.Add(*linear), *(a for a in expr.args if a not in linear)


def _are_equal(a: sp.Expr, b: sp.Expr) -> bool:
    return bool(a == b or (not (a / b).is_number and sp.expand(a - b) == 0))


def _replaced(
    expr: sp.Expr, rule: dict[sp.Expr, sp.Expr], s: sp.Symbol, bound: frozenset[sp.Symbol]
) -> sp.Expr:
    """`expr` under `rule`, which unlike `xreplace` also matches the linear part of a longer sum."""

    @cache
    def visit(part: sp.Expr) -> sp.Expr:
        if part in rule:
            return rule[part]
        return part.func(*map(visit, _grouped(part, s, bound))) if s in free_in(part) else part

    return visit(expr)


def _form(expr: sp.Expr, bound: frozenset[sp.Symbol]) -> Form:
    """A sum as the coefficient of each of its terms in the `bound` variables."""
    if not expr.free_symbols & bound:
        return {sp.S.One: expr}
    total: Form = {}
    if expr.is_Add:
        for part in expr.args:
            for term, coefficient in _form(part, bound).items():
                total[term] = total.get(term, sp.S.Zero) + coefficient
        return total
    varying = [factor for factor in sp.Mul.make_args(expr) if factor.free_symbols & bound]
    scale = sp.Mul(*(factor for factor in sp.Mul.make_args(expr) if factor not in varying))
    if len(varying) == 1 and varying[0].is_Add:
        return {term: scale * c for term, c in _form(varying[0], bound).items()}
    return {sp.Mul(*varying): scale}


def _unnested(average: Average, positive: Positive) -> sp.Expr:
    """A body with the same mean as this average's, in which inner averages are merged with it.

    That is possible where the variables enter as a·t + b·z, which is Gaussian of variance a² + b².
    """
    t, h, terms = average.variable, sp.Dummy(), []
    for term in sp.Add.make_args(average.body):
        scale, inner = term.as_independent(t, as_Add=False)
        nests = isinstance(inner, Average) and not inner.body.has(Binding)
        found = _in_one_sum(inner.body, inner.variable, [t], h) if nests else None
        if found is not None and not found[0].has(t) and not (rate := found[1] / t).has(t):
            spread = root(sp.expand(rate**2 + found[2] ** 2), positive)
            term = scale * found[0].xreplace({h: spread * t})
        terms.append(term)
    return sp.Add(*terms)
