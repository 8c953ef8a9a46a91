"""Proposes the limits of an expression as a positive step goes to zero.

SymPy's `limit` is sometimes wrong, and a limit need not pass through an average. So these are
candidates, which `replica.numerics.solvers.approach` checks against numerical values.

The limit is taken term by term where it is determinate, and only the rest goes to SymPy, which uses
the algorithm of Gruntz (1996). Where the result depends on a sign, it is a switch on that sign.
"""

from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from itertools import combinations

import sympy as sp

from replica.errors import UnsupportedError
from replica.symbolic.average import Average, in_primitives
from replica.symbolic.binding import Binding, outermost
from replica.symbolic.functions import H
from replica.symbolic.passes.substitution import UNDEFINED, is_regular
from replica.symbolic.signs import factored
from replica.symbolic.switch import KINKED, Switch

# A limit is split into cases by at most so many signs, one within another.
_MOST_SPLITS = 4


Domains = Mapping[sp.Symbol, tuple[sp.Expr, sp.Expr]]

_FAILURES = (NotImplementedError, ValueError, TypeError, RecursionError, sp.PoleError)
_STEPS = (sp.floor, sp.ceiling, sp.frac, sp.Mod, sp.atan2, sp.acot, Switch, *KINKED)


def has_steps(expr: sp.Expr, step: sp.Symbol) -> bool:
    """Whether a function that jumps or kinks moves with the step."""
    return any(part.has(step) for part in expr.atoms(*_STEPS))


def is_continuous(expr: sp.Expr, step: sp.Symbol) -> bool:
    """Whether substituting zero evidently gives the limit."""
    doubtful = (part for part in expr.atoms(Binding, *_STEPS) if part.has(step))
    return not any(doubtful) and is_regular(expr, {step: sp.S.Zero})


def candidates(expr: sp.Expr, step: sp.Symbol, domains: Domains) -> Iterator[sp.Expr]:
    """The possible limits of `expr`, the plainest first. Other symbols lie in their `domains`."""
    if is_regular(expr, {step: sp.S.Zero}):
        moving = (part for part in outermost(expr, Average) if part.has(step))
        if not any(_has_peak(a.body, a.body.subs(step, 0), a.variable, step) for a in moving):
            yield expr.xreplace({step: sp.S.Zero})
    expr = in_primitives(expr).replace(sp.log, lambda x: _log_of_sum(x, step))
    forms = dict.fromkeys((closed(expr, step), expr))
    for bounded in (False, True):
        there, back = _assumed(expr, domains, bounded)
        for form in forms:
            for found in _through_averages(form.xreplace(there), step):
                undecided = found.has(*UNDEFINED, sp.Limit, sp.I, sp.re, sp.im, sp.arg)
                if not undecided and (found.is_infinite or not _is_partly_infinite(found)):
                    yield _tidy(found.xreplace(back)) if bounded else found.xreplace(back)


def exceptional(
    expr: sp.Expr, step: sp.Symbol, domains: Domains, attained: Collection[sp.Symbol]
) -> Iterator[tuple[sp.Expr, dict[sp.Expr, sp.Expr], bool]]:
    """The places at which a coefficient that may decide the limit vanishes.

    Each is given as the expression that is zero there, a substitution that goes there, and whether
    it is an end of a domain.
    """
    coefficients = sp.Tuple(*sp.ordered(set(_coefficients(in_primitives(expr), step))))
    for symbol in (s for s in attained if s in domains and coefficients.has(s)):
        for end, side in zip(domains[symbol], (1, -1), strict=True):
            if not end.is_infinite:
                yield side * (symbol - end), {symbol: end}, True
    there = _assumed(coefficients, domains, True)[0]
    seen: set[sp.Expr] = set()
    for factor in (f for c in coefficients for f in _factors(c)):
        inside = sp.factor_terms(sp.together(factor.xreplace(there)))
        if factor in seen or factor.free_symbols - domains.keys() or inside.is_nonzero:
            continue
        seen.update((factor, -factor))
        linear = (s for s in reversed(list(domains)) if factor.diff(s).is_nonzero)
        symbol = next((s for s in linear if factor.diff(s).is_number), None)
        root = {symbol: -factor.subs(symbol, 0) / factor.diff(symbol)} if symbol else None
        yield factor, root or {factor: sp.S.Zero}, False


def _coefficients(expr: sp.Expr, step: sp.Symbol, decides: bool = False) -> Iterator[sp.Expr]:
    """The coefficients of the step in denominators, and under functions that it makes singular."""
    if not expr.has(step):
        return
    if decides and (expr.is_Add or expr.is_Mul):
        yield expr.as_independent(step)[0]
        if expr.is_Add and expr.is_rational_function(step):
            yield _lead(expr, step)[0]
        yield from (_lead(gap, step)[0] for gap in _gaps(expr))
    plain = expr.is_Add or expr.is_Mul or isinstance(expr, Binding)
    divides = isinstance(expr, sp.log) or (expr.is_Pow and not expr.exp.is_positive)
    decides |= divides or not (plain or is_continuous(expr, step))
    for part in expr.args:
        yield from _coefficients(part, step, decides)


def _factors(coefficient: sp.Expr) -> Iterator[sp.Expr]:
    """The factors of a coefficient that may vanish."""
    whole = sp.factor(coefficient) if coefficient.is_rational_function() else coefficient
    for base, power in (factor.as_base_exp() for factor in sp.Mul.make_args(whole)):
        if base.free_symbols and not power.is_negative:
            yield base


def _log_of_sum(total: sp.Expr, step: sp.Symbol) -> sp.Expr:
    """The logarithm of a sum, with ln(eᵃ + eᵇ) as a + ln(1 + eᵇ⁻ᵃ), so that one sign decides it."""
    terms = sp.Add.make_args(total)
    if len(terms) < 2 or not all(isinstance(term, sp.exp) and term.has(step) for term in terms):
        return sp.log(total)
    first = terms[0].exp
    return first + sp.log(sp.Add(*(sp.exp(sp.together(term.exp - first)) for term in terms)))


def closed(expr: sp.Expr, step: sp.Symbol) -> sp.Expr:
    """`expr` with the averages that depend on the step in closed form, where they have one."""
    try:
        return expr.xreplace({a: a.doit() for a in outermost(expr, Average) if a.has(step)})
    except UnsupportedError:
        return expr


def _is_partly_infinite(expr: sp.Expr) -> bool:
    """Whether an infinity stands anywhere in `expr`."""
    return any(part in (sp.oo, -sp.oo) for part in outermost(expr, sp.Number))


def _assumed(
    expr: sp.Expr, domains: Domains, bounded: bool
) -> tuple[dict[sp.Symbol, sp.Expr], dict[sp.Symbol, sp.Expr]]:
    """The substitutions to symbols that carry SymPy's assumptions, and back.

    If `bounded`, the whole domain of each symbol is expressed, and not just its sign.
    """
    there: dict[sp.Symbol, sp.Expr] = {}
    back: dict[sp.Symbol, sp.Expr] = {}
    for symbol, (lower, upper) in domains.items():
        p = sp.Dummy(positive=True)
        if not bounded or (lower.is_infinite and upper.is_infinite):
            side = 1 if lower.is_nonnegative else -1 if upper.is_nonpositive else 0
            p = p if side else sp.Dummy(real=True)
            value, back[p] = (side or 1) * p, (side or 1) * symbol
        elif upper.is_infinite:
            value, back[p] = lower + p, symbol - lower
        elif lower.is_infinite:
            value, back[p] = upper - p, upper - symbol
        else:
            value, back[p] = (lower + upper * p) / (1 + p), (symbol - lower) / (upper - symbol)
        there[symbol] = value.xreplace(there)
    return there, back


def _tidy(expr: sp.Expr) -> sp.Expr:
    """`expr` with each of its largest rational parts factored."""
    if expr.is_rational_function():
        return factored(expr)
    return expr.func(*map(_tidy, expr.args)) if expr.args else expr


def _through_averages(expr: sp.Expr, step: sp.Symbol) -> Iterator[sp.Expr]:
    """The candidates for a limit that come from taking it inside the averages."""
    moving = {part: sp.Dummy(real=True) for part in outermost(expr, Binding) if part.has(step)}
    if not moving:
        yield _in_cases(expr, step, _MOST_SPLITS)
        return
    if not all(isinstance(part, Average) for part in moving):
        return
    t, outer = sp.Dummy("t", real=True), expr.xreplace(moving)
    bodies = {mask: part.body.xreplace({part.variable: t}) for part, mask in moving.items()}

    peaks: list[bool] = []

    def mean(body: sp.Expr) -> sp.Expr:
        found = next(_through_averages(body, step), sp.nan)
        if found.has(*UNDEFINED, sp.oo, -sp.oo):
            return found
        peaks.append(_has_peak(body, found, t, step))
        return sp.nan if peaks[-1] else Average(found, t).doit()

    if not any(outer.diff(mask).has(*bodies) for mask in bodies):
        # Under one average, terms that diverge can cancel.
        yield mean(outer.xreplace(bodies))
    # An average that vanishes may stand over a step that does, so the outer limit comes first.
    if not any(peaks) and not _is_partly_infinite(whole := _in_cases(outer, step, _MOST_SPLITS)):
        means = {mask: mean(body) for mask, body in bodies.items()}
        # A peak may also hold up a product in which another factor vanishes.
        if not any(peaks):
            yield whole.xreplace(means)


def _has_peak(body: sp.Expr, limit: sp.Expr, t: sp.Symbol, step: sp.Symbol) -> bool:
    """Whether an integrand grows without bound at a point where its limit does not.

    The mass of such a peak can be too small for any value to show, and is still not zero.
    """
    for factor in {f for c in _coefficients(body, step) for f in _factors(c) if f.has(t)}:
        if not (slope := factor.diff(t)).has(t):
            place = {t: sp.expand(t - factor / slope)}
            if is_regular(limit, place):
                top = _in_cases(body.xreplace(place), step, _MOST_SPLITS)
                if top.has(sp.oo, -sp.oo):
                    return True
    return False


def _in_cases(expr: sp.Expr, step: sp.Symbol, splits: int) -> sp.Expr:
    """The limit, with a case for each sign that decides where an argument goes, as in x/T."""
    if expr.has(*UNDEFINED):
        return sp.nan
    masks = {part: sp.Dummy(real=True) for part in outermost(expr, Binding)}
    expr, restore = expr.xreplace(masks), {mask: part for part, mask in masks.items()}
    try:
        while switch := next(iter(outermost(expr, Switch)), None):
            lead = _lead(switch.args[0], step)[0]
            if not (lead.is_positive or lead.is_nonpositive):
                return _split(expr, lead, step, splits).xreplace(restore)
            expr = expr.xreplace({switch: switch.args[1 if lead.is_positive else 2]})
        for argument in _deciding(expr):
            lead, power = _lead(argument, step)
            if power.is_negative and not (lead.is_positive or lead.is_negative):
                return _split(expr, lead, step, splits).xreplace(restore)
        return _termwise_limit(expr, step).xreplace(restore)
    except _FAILURES:
        return sp.nan


def _deciding(expr: sp.Expr) -> Iterator[sp.Expr]:
    """The arguments of functions, and the gaps between exponents that compete in a sum."""
    yield from (call.args[-1] for call in sp.ordered(expr.atoms(sp.Function) - expr.atoms(sp.log)))
    for total in sp.ordered(expr.atoms(sp.Add)):
        yield from _gaps(total)


def _gaps(total: sp.Expr) -> Iterator[sp.Expr]:
    """The difference between each two exponents of the exponentials in a sum."""
    factors = (f for term in sp.Add.make_args(total) for f in sp.Mul.make_args(term))
    for first, second in combinations((f.exp for f in factors if isinstance(f, sp.exp)), 2):
        yield sp.together(first - second)


@lru_cache(maxsize=1024)
def _termwise_limit(expr: sp.Expr, step: sp.Symbol) -> sp.Expr:
    """The limit of `expr`, from those of its parts where they determine it; NaN on failure.

    SymPy gets only the parts that are indeterminate, since its time grows with every constant.
    """
    if is_continuous(expr, step):
        return expr.xreplace({step: sp.S.Zero})
    if expr.is_Pow and expr.exp.is_Integer and _termwise_limit(expr.base, step) in (sp.oo, -sp.oo):
        return _termwise_limit(expr.base, step) ** expr.exp
    if isinstance(expr, sp.exp | sp.cosh) and _termwise_limit(expr.args[0], step) in (
        sp.oo,
        -sp.oo,
    ):
        return expr.func(_termwise_limit(expr.args[0], step))
    if expr.is_Add or expr.is_Mul or expr.is_Pow or isinstance(expr, sp.Function):
        stand_ins = {}
        for part in expr.args:
            found = _termwise_limit(part, step) if isinstance(part, sp.Expr) else sp.nan
            vanishes = expr.is_Mul and found == 0
            if not (vanishes or found.has(*UNDEFINED, sp.oo, -sp.oo, sp.Limit)):
                stand_ins[part] = found
        rest = [part for part in expr.args if part not in stand_ins]
        if expr.is_Add or expr.is_Mul:
            if any(part.has(step) for part in stand_ins):
                return expr.func(*stand_ins.values(), _termwise_limit(expr.func(*rest), step))
        elif not rest and not isinstance(expr, _STEPS):
            masks = [sp.Dummy() for _ in expr.args]
            rule = dict(zip(masks, map(stand_ins.get, expr.args), strict=True))
            if is_regular(expr.func(*masks), rule):
                return expr.func(*rule.values())
    try:
        return sp.limit(_plainer(expr, step), step, 0, "+")
    except _FAILURES:
        return sp.nan


def _plainer(expr: sp.Expr, step: sp.Symbol) -> sp.Expr:
    """An expression that as a rule has the same limit, and that SymPy can do quickly.

    H is replaced by its asymptotic series, and the step is rescaled to absorb a constant rate.
    """
    for call in sp.ordered(expr.atoms(H)):
        if _termwise_limit(u := call.args[0], step) == sp.oo:
            mills = (1 - u**-2 + 3 * u**-4 - 15 * u**-6) / (u * sp.sqrt(2 * sp.pi))
            logarithm = sp.log(mills) - u**2 / 2
            expr = expr.xreplace({sp.log(call): logarithm, call: mills * sp.exp(-(u**2) / 2)})
    for call in sp.ordered(expr.atoms(sp.log)):
        if isinstance(power := call.args[0] - 1, sp.exp) and _termwise_limit(power, step) == sp.oo:
            expr = expr.xreplace({call: power.exp + sp.log(1 + 1 / power)})
    for call in sp.ordered(expr.atoms(sp.Function)):
        rate, rest = call.args[-1].as_independent(step, as_Add=False)
        if rest == 1 / step and (rate.is_positive or rate.is_negative):
            return expr.xreplace({step: abs(rate) * step})
    return expr


def _lead(expr: sp.Expr, step: sp.Symbol) -> tuple[sp.Expr, sp.Expr]:
    """The leading coefficient, up to a positive factor, and the leading power."""
    if not expr.has(step):
        return expr, sp.S.Zero
    # With an exponent that is a symbol, SymPy may seek a leading term for ever.
    if all(power.exp.is_number for power in expr.atoms(sp.Pow) if power.base == step):
        with suppress(*_FAILURES):
            lead, power = expr.leadterm(step)
            return lead.xreplace({sp.log(step): -sp.Dummy(positive=True)}), power
    limit = _termwise_limit(expr, step)
    return (sp.nan if limit == 0 else limit), -sp.S.One if limit.is_infinite else sp.S.Zero


def _split(expr: sp.Expr, lead: sp.Expr, step: sp.Symbol, splits: int) -> sp.Expr:
    """The limit as a switch on the sign of a factor of `lead`; NaN if that cannot be solved for."""
    factors = sp.Mul.make_args(sp.factor(lead) if lead.is_polynomial() else sp.factor_terms(lead))
    test = next((f.as_base_exp()[0] for f in factors if not (f.is_positive or f.is_negative)), lead)
    size = sp.Dummy(positive=True)
    for symbol in sorted(test.free_symbols, key=lambda s: (bool(s.is_positive), s.sort_key())):
        slope = test.diff(symbol)
        if splits and not slope.has(symbol) and (slope.is_positive or slope.is_negative):
            rest, arms = test.xreplace({symbol: sp.S.Zero}), []
            for side in (1, -1):
                case = expr.xreplace({symbol: (side * size - rest) / slope})
                arms.append(_in_cases(case, step, splits - 1).xreplace({size: side * test}))
            return arms[0] if sp.expand(arms[0] - arms[1]) == 0 else Switch(test, *arms)
    return sp.nan
