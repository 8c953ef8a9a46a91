"""Other ways to write the Gaussian averages in a formula. The simplifier chooses among them.

The averages of a sum are pooled into one integrand, which is cut into terms. A term with a factor t
may be integrated by parts, ⟨t g(t)⟩ = ⟨g′(t)⟩ (Stein's lemma). Terms that have a closed form leave
the integral, and those that differ only by a constant factor merge.
"""

from collections.abc import Iterator, Sequence
from functools import lru_cache

import sympy as sp

from replica.symbolic.average import Average
from replica.symbolic.display import forms
from replica.symbolic.display.measure import length
from replica.symbolic.display.sampling import is_elementary
from replica.symbolic.functions import H
from replica.symbolic.passes.gaussian import closed_mean
from replica.symbolic.passes.gradient import with_tanh

# An integrand is not multiplied out into more terms than this.
_MOST_TERMS = 16
# The highest power of t that is integrated by parts.
_MAX_POWER = 4

Terms = list[sp.Expr]


def averages_in(expr: sp.Expr) -> dict[sp.Expr, Average]:
    """The terms of a formula that are multiples of a Gaussian average, each with that average."""
    found = {}
    for term in sp.Add.make_args(expr):
        means = [factor for factor in sp.Mul.make_args(term) if factor.has(Average)]
        if len(means) == 1 and isinstance(means[0], Average):
            found[term] = means[0]
    return found


def integrated(expr: sp.Expr) -> Iterator[sp.Expr]:
    """A sum of Gaussian averages, or a lone one, with terms merged or put in closed form."""
    means = averages_in(expr)
    for t in sp.ordered({mean.variable for mean in means.values()}):
        own = {term: mean for term, mean in means.items() if mean.variable == t}
        pool = [(term / mean) * part for term, mean in own.items() for part in _parts(mean.body)]
        # A constant factor could hold the same symbol freely, which the average would capture.
        if any(t in term.free_symbols for term in own):
            continue
        rest = [term for term in sp.Add.make_args(expr) if term not in own]
        for terms in _cuts(pool, t):
            yield from _gathered(rest, terms, t, len(own))


def _parts(expr: sp.Expr) -> Terms:
    return list(sp.Add.make_args(expr))


def _cuts(pool: Terms, t: sp.Symbol) -> Iterator[Terms]:
    """The integrand as it is, with one bracket opened, with all opened, and each by parts too."""
    brackets = [total for term in pool for total in _brackets(term, t)]
    choices = [(), *((total,) for total in dict.fromkeys(brackets)), None]
    cuts = (tuple(part for term in pool for part in _opened(term, t, only)) for only in choices)
    for cut in (cut for cut in dict.fromkeys(cuts) if len(cut) <= _MOST_TERMS):
        yield list(cut)
        if (lowered := [part for term in cut for part in _by_parts(term, t)]) != list(cut):
            yield lowered


def _brackets(term: sp.Expr, t: sp.Symbol) -> Terms:
    return [f for f in sp.Mul.make_args(term) if f.is_Add and t in f.free_symbols]


def _opened(term: sp.Expr, t: sp.Symbol, only: Sequence[sp.Expr] | None = None) -> Terms:
    """A product multiplied out over its sums in t: all of them, or `only` these."""
    for total in _brackets(term, t):
        if only is None or total in only:
            others = sp.Mul(*(f for f in sp.Mul.make_args(term) if f != total))
            return [part for own in total.args for part in _opened(others * own, t, only)]
    return [term]


def _by_parts(term: sp.Expr, t: sp.Symbol) -> Terms:
    """Terms with the same mean, in which t g(t) has become g′(t). A jump in g would add to it."""
    power = term.as_powers_dict().get(t, 0)
    if power not in range(1, _MAX_POWER + 1) or not is_elementary(term.as_independent(t)[1]):
        return [term]
    return [with_tanh(part) for own in _parts((term / t).diff(t)) for part in _opened(own, t)]


@lru_cache(maxsize=1024)
def _closed(shape: sp.Expr, t: sp.Symbol) -> sp.Expr | None:
    """The mean of a smooth function of t in closed form, or None."""
    if not is_elementary(shape):
        return None
    # The formula is real, so what stands under a root is positive.
    positive = {
        root.base for root in shape.atoms(sp.Pow) if root.exp.is_Rational and root.exp.q == 2
    }
    if (found := closed_mean(shape, t, sp.S.Zero, sp.S.One, positive)) is not None or not shape.has(
        H
    ):
        return found
    # By parts, a power of t in front of a Gaussian tail leaves only densities.
    terms = [part for term in _opened(shape, t) for part in _by_parts(term, t)]
    is_lower = all(_degree(term, t) < _degree(shape, t) or not term.has(H) for term in terms)
    means = [_closed(term, t) for term in terms] if is_lower and terms != [shape] else [None]
    return None if None in means else sp.Add(*means)


def _degree(term: sp.Expr, t: sp.Symbol) -> int:
    power = sp.S(term.as_powers_dict().get(t, 0))
    return int(power) if power.is_Integer else 0


def _gathered(rest: Terms, terms: Terms, t: sp.Symbol, count: int) -> Iterator[sp.Expr]:
    """The `rest` plus the mean of the terms, which stood in `count` averages."""
    scales: dict[sp.Expr, sp.Expr] = {}
    for term in terms:
        scale, shape = term.as_independent(t, as_Add=False)
        scales[shape] = scales.get(shape, sp.S.Zero) + scale
    means = {shape: mean for shape in scales if (mean := _closed(shape, t)) is not None}
    # A closed form may be too long, where a mere number is still worth taking out.
    numbers = {shape: mean for shape, mean in means.items() if not _tidied(mean).free_symbols}
    for taken in [means] if numbers == means else [means, numbers]:
        closed = [_tidied(scales[f] * part) for f in taken for part in _parts(_tidied(taken[f]))]
        others = {
            f: tidy for f, c in scales.items() if f not in taken and (tidy := _tidied(c)) != 0
        }
        yield from _written(rest, closed, others, t, count)


def _written(
    rest: Terms, closed: Terms, others: dict[sp.Expr, sp.Expr], t: sp.Symbol, count: int
) -> Iterator[sp.Expr]:
    """The `rest`, plus the `closed` terms, plus the mean of each other shape times its scale."""
    # Factoring all the closed terms together would put a root such as √π into each of them.
    whole = [*rest, forms.collected(sp.Add(*closed), is_whole=True)]
    if len(others) <= count:
        yield sp.Add(*whole, *(forms.product([c, Average(f, t)]) for f, c in others.items()))
    if len(others) > 1:
        body = forms.with_common_factor(sp.Add(*(c * f for f, c in others.items())))
        # Averages that share no function mean different things, and read better apart.
        shared = (f for f in sp.Mul.make_args(body) if f.as_base_exp()[0].is_Function)
        is_related = count == 1 or any(t in factor.free_symbols for factor in shared)
        if is_related and isinstance(mean := Average(body, t), Average):
            yield sp.Add(*whole, forms.with_constants_outside(mean))


def _tidied(constant: sp.Expr) -> sp.Expr:
    """The shortest form of a constant in which terms may cancel."""
    split = forms.with_roots_split(constant)
    return min(constant, split, forms.factored(split), key=length)
