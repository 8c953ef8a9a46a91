"""The limit of an expression as a step goes to zero: derived in SymPy, and held against values.

The symbolic passes propose candidates from the leading terms. One is believed only if the
expression is seen to approach it, between two very small steps, at generic values of the other
symbols. Values of those symbols at which the limit differs get cases of their own.
"""

import math
from collections.abc import Collection, Iterator
from contextlib import suppress
from fractions import Fraction
from typing import NamedTuple

import sympy as sp
from flint import arb

from replica.errors import ReplicaError
from replica.numerics.arithmetic.balls import from_raw, log10, precision
from replica.numerics.solvers.certify import certified
from replica.numerics.solvers.evaluate import valuation
from replica.runtime.internals import raw_of
from replica.symbolic.average import in_primitives
from replica.symbolic.binding import Binding
from replica.symbolic.passes.limits import Domains, candidates, closed, exceptional, is_continuous
from replica.symbolic.passes.substitution import UNDEFINED
from replica.symbolic.switch import Switch

# The digits to which the distance from a limit is evaluated: only its trend matters.
_DIGITS = 3
# From the farther step to the nearer, what diverges must grow by this factor.
_LEAST_GROWTH = 1.05
# From the farther step to the nearer, the distance to a finite limit must shrink to this share.
_LEAST_SHRINKAGE = 0.95


Sample = dict[sp.Symbol, sp.Expr]

# A symbol is tried in the middle of its domain and towards both ends. These are the ratios of its
# distances from the two ends, or its distance from the only one.
_ODDS = (Fraction(7, 11), Fraction(1, 23), Fraction(19, 2), Fraction(13, 6))
# The nearer step is 10 to the minus one of these, tried in turn. The rows are for formulas with no
# average, with single ones and with nested ones.
_DEPTHS = ((120, 40, 12), (30, 12), (8, 4))


def limit_of(
    expr: sp.Expr, step: sp.Symbol, domains: Domains, attained: Collection[sp.Symbol] = ()
) -> sp.Expr | None:
    """The limit as `step` → 0⁺ with the other symbols in their `domains`; None if none is found.

    The symbols in `attained` may also take the ends of theirs.
    """
    if is_continuous(expr, step):
        return _amended(expr, expr.xreplace({step: sp.S.Zero}), step, domains, attained)
    tried = set()
    for found in candidates(expr, step, domains):
        if found not in tried and _is_approached(expr, found, step, domains):
            return found if found.is_infinite else _amended(expr, found, step, domains, attained)
        tried.add(found)
    return None


def _amended(
    expr: sp.Expr,
    limit: sp.Expr,
    step: sp.Symbol,
    domains: Domains,
    attained: Collection[sp.Symbol],
) -> sp.Expr:
    """The limit with a case wherever it is not the general one, as for tanh(h/T) at h = 0.

    Each exceptional value comes as a `test` that vanishes there, the substitution `rule`, and
    whether it is an end of the domain. The limit is taken again with that value put in first.
    """
    amended = limit
    for test, rule, is_end in exceptional(expr, step, domains, attained):
        there, usual = expr.subs(rule), limit.subs(rule)
        if there == expr or there.has(*UNDEFINED, sp.I):
            continue
        rest = {s: (a.subs(rule), b.subs(rule)) for s, (a, b) in domains.items() if s not in rule}
        # If the general limit is seen to hold here too, only its own exceptions remain to be found.
        if not (is_continuous(there, step) or usual.has(*UNDEFINED)) and _is_approached(
            there, usual, step, rest
        ):
            special: sp.Expr | None = _amended(there, usual, step, rest, attained)
        else:
            special = limit_of(there, step, rest, attained)
        if special is None or special.is_infinite:
            # At an end, a theory means the limit from inside.
            if is_end or usual.has(*UNDEFINED):
                continue
            special = sp.nan
        if sp.expand(special - usual) != 0:
            # A switch takes its second arm where the test is not positive. Inside a domain, it
            # takes two to single out test = 0.
            amended = Switch(test, amended, special if is_end else Switch(-test, amended, special))
    return amended


def leading_term(expr: sp.Expr, step: sp.Symbol, domains: Domains) -> sp.Expr | None:
    """The coefficient c of the leading term c·stepᵏ of an expression; None if none is found.

    Values suggest k, and only the right one gives a finite c that is not 0.
    """
    for sample in samples(domains):
        if sizes := next(filter(all, _sizes(expr.xreplace(sample), step)), None):
            depth, far, near = sizes
            # The two steps lie depth/2 decades apart. Only simple fractions are tried for k.
            power = Fraction((log10(far) - log10(near)) * 2 / depth).limit_denominator(4)
            found = limit_of(expr / step ** sp.Rational(power), step, domains)
            return None if found is None or found == 0 or found.is_infinite else found
    return None


def samples(domains: Domains) -> Iterator[Sample]:
    """Yields generic values of the symbols. A domain may depend on earlier symbols."""
    for turn in range(len(_ODDS) if domains else 1):
        sample: Sample = {}
        for k, (symbol, ends) in enumerate(domains.items()):
            lower, upper = (end.xreplace(sample) for end in ends)
            # Symbols run through the odds in different orders, and each has a factor of its own. So
            # no two are equal, which could make a difference vanish.
            odds = sp.Rational(_ODDS[(turn * (1 + 2 * (k % 2)) + k // 2) % len(_ODDS)])
            odds *= sp.Rational(17 + 2 * k, 17 + k)
            if lower.is_infinite:
                # odds - 1/odds maps the positive numbers onto the whole line.
                sample[symbol] = odds - 1 / odds if upper.is_infinite else upper - odds
            else:
                sample[symbol] = lower + odds * (
                    1 if upper.is_infinite else (upper - lower) / (1 + odds)
                )
        yield sample


def _is_approached(expr: sp.Expr, limit: sp.Expr, step: sp.Symbol, domains: Domains) -> bool:
    """Whether the values of `expr` near `limit` as the step shrinks, at every usable sample."""
    expr = closed(in_primitives(expr), step)
    gap, judged = expr if limit.is_infinite else expr - limit, False
    # A narrowing peak can carry a mass too small to be told from zero, which is then no evidence.
    needs_value = limit == 0 and any(part.has(step) for part in expr.atoms(Binding))
    for case in dict.fromkeys(gap.xreplace(sample) for sample in samples(domains)):
        if sizes := next((s for s in _sizes(case, step) if s.far != 0 or not needs_value), None):
            with precision(64):
                if limit.is_infinite:
                    holds = sizes.near * int(sp.sign(limit)) > _LEAST_GROWTH * abs(sizes.far)
                else:
                    holds = abs(sizes.near) <= _LEAST_SHRINKAGE * abs(sizes.far)
            if not holds:
                return False
            judged = True
    return judged


class _Sizes(NamedTuple):
    """The values at steps of 10 to the minus half the depth, and to the minus the depth."""

    depth: int
    far: arb
    near: arb


def _sizes(expr: sp.Expr, step: sp.Symbol) -> Iterator[_Sizes]:
    """Yields the values at two small steps, for each depth that gives any, the deepest first."""
    bound = expr.atoms(Binding)
    try:
        # The step stays an input: given a number, SymPy would work out 2**(10**120).
        problem = valuation({"The value": expr}, [step])
    except (ReplicaError, TypeError, ValueError):
        return

    def at(decades: int) -> arb:
        known = {step.name: sp.Rational(1, 10**decades)}
        root = certified(problem, known, [], _DIGITS, depth=decades * math.log(10))
        return from_raw(raw_of(root.estimates["The value"].value))

    for depth in _DEPTHS[bool(bound) + any(part.body.has(Binding) for part in bound)]:
        with suppress(ReplicaError):
            yield _Sizes(depth, at(depth // 2), at(depth))
