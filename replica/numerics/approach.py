"""The limit of an expression as a step goes to zero: derived in SymPy, and held against values."""

from collections.abc import Iterator
from fractions import Fraction

import sympy as sp
from flint import arb

from replica.errors import ReplicaError
from replica.internals import raw_of
from replica.numerics.balls import from_raw, log10, precision
from replica.numerics.evaluate import evaluate
from replica.symbolic.binding import Binding
from replica.symbolic.limits import Domains, candidates, is_continuous

Sample = dict[sp.Symbol, sp.Expr]

# A symbol is tried in the middle of its domain and towards both ends.
_ODDS = (Fraction(7, 11), Fraction(1, 23), Fraction(19, 2), Fraction(13, 6))
# The nearer step is 10 to the minus this, by how deeply averages nest.
_DEPTHS = ((120, 40, 12), (30, 12, 6), (8, 4))
_DIGITS = 3


def limit_of(expr: sp.Expr, step: sp.Symbol, domains: Domains) -> sp.Expr | None:
    """The limit as `step` → 0⁺ with the other symbols in their `domains`; None if none is found."""
    if is_continuous(expr, step):
        return expr.xreplace({step: sp.S.Zero})
    tried = set()
    for found in candidates(expr, step, domains):
        if found not in tried and _is_approached(expr, found, step, domains):
            return found
        tried.add(found)
    return None


def leading_term(expr: sp.Expr, step: sp.Symbol, domains: Domains) -> sp.Expr | None:
    """The c in c·stepᵏ. Values suggest k, and only the right one gives a finite c that is not 0."""
    for sample in samples(domains):
        if (sizes := _sizes(expr.xreplace(sample), step)) and all(sizes[1:]):
            depth, far, near = sizes
            power = Fraction((log10(far) - log10(near)) * 2 / depth).limit_denominator(4)
            found = limit_of(expr / step ** sp.Rational(power), step, domains)
            return None if found is None or found == 0 or found.is_infinite else found
    return None


def samples(domains: Domains) -> Iterator[Sample]:
    """Values with nothing special about them. A domain may depend on earlier symbols."""
    for turn in range(len(_ODDS) if domains else 1):
        sample: Sample = {}
        for k, (symbol, ends) in enumerate(domains.items()):
            lower, upper = (end.xreplace(sample) for end in ends)
            odds = sp.Rational(_ODDS[(turn * (1 + 2 * (k % 2)) + k // 2) % len(_ODDS)])
            odds *= sp.Rational(17 + 2 * k, 17 + k)
            if lower.is_infinite:
                sample[symbol] = odds - 1 / odds if upper.is_infinite else upper - odds
            else:
                sample[symbol] = lower + odds * (
                    1 if upper.is_infinite else (upper - lower) / (1 + odds)
                )
        yield sample


def _is_approached(expr: sp.Expr, limit: sp.Expr, step: sp.Symbol, domains: Domains) -> bool:
    gap, judged = expr if limit.is_infinite else expr - limit, False
    for case in dict.fromkeys(gap.xreplace(sample) for sample in samples(domains)):
        if sizes := _sizes(case, step):
            _, far, near = sizes
            with precision(64):
                if limit.is_infinite:
                    holds = near * int(sp.sign(limit)) > 1.05 * abs(far)
                else:
                    holds = abs(near) <= 0.95 * abs(far)
            if not holds:
                return False
            judged = True
    return judged


def _sizes(expr: sp.Expr, step: sp.Symbol) -> tuple[int, arb, arb] | None:
    """A depth, and the values at half of it and at it; None if they cannot be had."""
    bound = expr.atoms(Binding)
    for depth in _DEPTHS[bool(bound) + any(part.body.has(Binding) for part in bound)]:
        # Unevaluated, or SymPy would work out 2**(10**120).
        steps = [sp.UnevaluatedExpr(sp.Rational(1, 10**k)) for k in (depth // 2, depth)]
        steps = [s.args[0] if bound else s for s in steps]
        try:
            far, near = (evaluate([expr.xreplace({step: s})], _DIGITS)[0].value for s in steps)
        except (ReplicaError, TypeError, ValueError):
            continue
        return depth, from_raw(raw_of(far)), from_raw(raw_of(near))
    return None
