"""Other ways to write a sum, a product or a logarithm. The simplifier chooses among them."""

import math
from collections.abc import Iterator, Sequence
from itertools import combinations

import sympy as sp

from replica.symbolic.average import Integrated
from replica.symbolic.binding import Binding
from replica.symbolic.data import Mean
from replica.symbolic.display.measure import is_backward
from replica.symbolic.display.sampling import is_usually_negative

# The time to factor a polynomial grows quickly with its terms, its variables and its degree.
_MOST_TERMS, _MOST_VARIABLES, _MAX_DEGREE = 80, 7, 12

Linear = Integrated | Mean | sp.Sum
"""The operators that are linear in their first argument."""


def product(factors: Sequence[sp.Expr]) -> sp.Expr:
    """The product, in which a number stays in front of a lone sum. SymPy would multiply it in."""
    pairs = [factor.as_coeff_Mul() for factor in factors]
    scale = sp.Mul(*(number for number, _ in pairs))
    more, rest = sp.Mul(*(rest for _, rest in pairs)).as_coeff_Mul()
    scale *= more
    is_kept = rest.is_Add and scale.is_Rational and abs(scale) not in (0, 1)
    return sp.Mul(scale, rest, evaluate=False) if is_kept else scale * rest


def rebuilt(part: sp.Basic, args: Sequence[sp.Basic]) -> sp.Basic:
    """The part with other arguments. A minus after ∫Dt reads as a subtraction, so it moves out."""
    if isinstance(part, Linear):
        scale, rest = args[0].as_coeff_Mul()
        if scale.is_negative and rest != 1:
            return product([scale, part.func(rest, *args[1:])])
    if tuple(args) == part.args:
        return part
    if isinstance(part, sp.Eq | sp.Min | sp.Max):
        # SymPy would compare the arguments, which is slow and decides nothing new.
        return part.func(*args, evaluate=False)
    return product(args) if part.is_Mul else part.func(*args)


def turned(expr: sp.Expr, sums: Sequence[sp.Expr]) -> sp.Expr:
    """The product with each of these sums replaced by its negative, and its sign put right."""
    factors = []
    for factor in sp.Mul.make_args(expr):
        base, power = factor.as_base_exp()
        is_turned = base in sums and power.is_Integer
        factors += [sp.S.NegativeOne**power, (-base) ** power] if is_turned else [factor]
    return product(factors)


def bracketed(expr: sp.Expr) -> list[sp.Expr]:
    """The sums of which whole powers are factors of a product."""
    pairs = (factor.as_base_exp() for factor in sp.Mul.make_args(expr))
    return [base for base, power in pairs if base.is_Add and power.is_Integer]


def with_signs_cancelled(expr: sp.Expr) -> Iterator[sp.Expr]:
    """The product with all its backward sums turned round, and with all but one."""
    backward = list(filter(is_backward, bracketed(expr)))
    for spared in (None, *backward) if backward else ():
        yield turned(expr, [total for total in backward if total is not spared])


def over_common_number(expr: sp.Expr) -> sp.Expr:
    """The product with whole, coprime coefficients in each of its sums."""
    factors = []
    for factor in sp.Mul.make_args(expr):
        base, power = factor.as_base_exp()
        parts = base.primitive() if base.is_Add and power.is_Integer else ()
        factors += [part**power for part in parts] or [factor]
    return product(factors)


def with_common_factor(total: sp.Expr) -> sp.Expr:
    """A sum with the powers that all its terms share taken outside."""
    terms = [dict(f.as_base_exp() for f in term.as_coeff_mul()[1]) for term in total.args]
    common = []
    for base in terms[0]:
        powers = [term.get(base, sp.S.Zero) for term in terms]
        if all(power.is_Rational for power in powers) and min(powers) * max(powers) > 0:
            common.append(base ** min(powers, key=abs))
    rest = sp.Add(*(sp.Mul(term, *(1 / f for f in common)) for term in total.args))
    return over_common_number(product([*common, rest]))


def with_powers_merged(expr: sp.Expr) -> sp.Expr:
    """The product with x^(m − 1) for x^m/x, a² − b² for (a − b)(a + b), and 1/√x for √(1/x)."""
    pairs = [factor.as_base_exp() for factor in sp.Mul.make_args(expr)]
    pairs = [(b.base, -e) if b.is_Pow and b.exp == -1 else (b, e) for b, e in pairs]
    for (a, power), (b, other) in combinations(pairs, 2):
        if power == other and a.is_Add and b.is_Add and len(a.args) == len(b.args) == 2:
            merged = sp.Add(*(x * y for x in a.args for y in b.args))
            if merged.is_Add and len(merged.args) == 2:
                pairs = [(merged, power), *(pair for pair in pairs if pair[0] not in (a, b))]
                break
    powers: dict[sp.Expr, sp.Expr] = {}
    for base, power in pairs:
        # A number keeps its powers apart, so that a fraction keeps its numerator.
        key, share = (base**power, 1) if base.is_Number else (base, power)
        powers[key] = powers.get(key, 0) + share
    return product([base**power for base, power in powers.items()])


def with_roots_split(expr: sp.Expr) -> sp.Expr:
    """The product with √a/√b for each √(a/b), so that these can cancel against other roots."""
    factors = []
    for factor in sp.Mul.make_args(expr):
        if factor.is_Pow and factor.exp.is_Rational and factor.exp.q == 2:
            radicand = factored(factor.base) if factor.base.is_Add else factor.base
            above, below = sp.fraction(radicand)
            if is_usually_negative(below):
                above, below = -above, -below
            factors += [above**factor.exp, below**-factor.exp] if below != 1 else [factor]
        else:
            factors.append(factor)
    return product(factors)


def with_power_outside(logarithm: sp.log) -> sp.Expr:
    """ln √x as ½ ln x. A whole power stays inside, since its base may be negative."""
    base, power = logarithm.args[0].as_base_exp()
    return power * sp.log(base) if power.is_Rational and power.q > 1 else logarithm


def collected(total: sp.Expr, is_whole: bool = False) -> sp.Expr:
    """A sum with one term for each product of functions and roots, and its coefficient factored.

    The terms that have neither stay apart, unless `is_whole`.
    """
    groups: dict[sp.Expr, list[sp.Expr]] = {}
    for term in sp.Add.make_args(total):
        factors = sp.Mul.make_args(term)
        shared = [f for f in factors if not all(v.is_Atom for v in _variables(f))]
        rest = (factor for factor in factors if factor not in shared)
        groups.setdefault(sp.Mul(*shared), []).append(product(list(rest)))
    terms = (
        product([factored(sp.Add(*own)), shared])
        if (is_whole or shared != 1) and len(own) > 1
        else sp.Add(*(product([scale, shared]) for scale in own))
        for shared, own in groups.items()
    )
    return sp.Add(*terms)


def with_brackets_opened(total: sp.Expr) -> sp.Expr:
    """A sum whose terms without an integral are multiplied out and collected, so as to cancel."""
    terms = (t if t.has(Binding) else sp.expand_mul(t, deep=False) for t in total.args)
    return collected(sp.Add(*terms), is_whole=True)


def with_constants_outside(mean: Binding | sp.Sum) -> sp.Expr:
    """An average or a sum with the factors free of its variables in front, and any common sign."""
    body, *rest = mean.args
    is_negative = body.is_Add and is_backward(body)
    factors = (sp.S.NegativeOne, -body) if is_negative else sp.Mul.make_args(body)
    inside = [factor for factor in factors if factor.free_symbols & set(mean.bound_symbols)]
    outside = [factor for factor in factors if factor not in inside]
    return product([*outside, mean.func(sp.Mul(*inside), *rest)]) if inside else mean


def scaled(expr: sp.Expr, number: sp.Rational) -> sp.Expr:
    """A multiple of the formula. A number stays in front of its bracket, in each term."""
    return sp.Add(*(product([number, term]) for term in sp.Add.make_args(expr)))


def factored(expr: sp.Expr) -> sp.Expr:
    """The product with each of its sums factored, unless that one is too long for it."""
    factors = []
    for factor in sp.Mul.make_args(expr):
        base, power = factor.as_base_exp()
        if base.is_Add and power.is_Integer:
            factors += [part**power for part in sp.Mul.make_args(_factored_sum(base))]
        else:
            factors.append(factor)
    return product(factors)


def _factored_sum(total: sp.Expr) -> sp.Expr:
    variables = list(dict.fromkeys(_variables(total)))
    if total.has(sp.Float, sp.oo, -sp.oo, sp.nan, sp.zoo) or math.prod(_terms(total)) > _MOST_TERMS:
        return total
    # SymPy would look inside these, and split a root of a product.
    opaque = [v for v in variables if not (v.is_Atom or v.is_Pow and v.base.is_Atom)]
    masks = {part: sp.Dummy() for part in opaque}
    masked = total.xreplace(masks)
    found = sp.factor(masked) if len(variables) <= _MOST_VARIABLES else sp.factor_terms(masked)
    back = {mask: part for part, mask in masks.items()}
    # SymPy merges 2^a·2^b, which would then not cancel against either.
    back |= {p: sp.expand(p) for p in found.atoms(sp.Pow) if p.base.is_Number and p.exp.is_Add}
    return product([factor.xreplace(back) for factor in sp.Mul.make_args(found)])


def _variables(expr: sp.Expr) -> Iterator[sp.Expr]:
    """The parts of which the formula is a rational function."""
    if expr.is_Add or expr.is_Mul:
        for part in expr.args:
            yield from _variables(part)
    elif expr.is_Pow and expr.exp.is_Integer:
        yield from _variables(expr.base)
    elif not expr.is_Number:
        yield expr


def _terms(expr: sp.Expr) -> tuple[float, float]:
    """Bounds on the terms above and below the bar, once the formula is one expanded fraction."""
    if expr.is_Add or expr.is_Mul:
        above, below = zip(*map(_terms, expr.args), strict=True)
        common = math.prod(below)
        shares = (a * common / b for a, b in zip(above, below, strict=True))
        return sum(shares) if expr.is_Add else math.prod(above), common
    if expr.is_Pow and expr.exp.is_Rational and abs(expr.exp.p) > _MAX_DEGREE:
        return _MOST_TERMS + 1, 1
    if expr.is_Pow and expr.exp.is_Integer:
        n = abs(int(expr.exp))
        sides = (int(min(side, _MOST_TERMS + 1)) for side in _terms(expr.base))
        top, bottom = (math.comb(side + n - 1, n) for side in sides)
        return (top, bottom) if expr.exp > 0 else (bottom, top)
    return 1, 1


def in_tanh(expr: sp.Expr) -> Iterator[sp.Expr]:
    """A rational function of exp(x) as one of tanh(x/2), for each x that it holds."""
    families: dict[sp.Expr, dict[sp.Expr, sp.Rational]] = {}
    for call in (v for v in _variables(expr) if isinstance(v, sp.exp)):
        multiple, x = call.exp.as_coeff_Mul(rational=True)
        families.setdefault(x, {})[call] = multiple
    for x, multiples in families.items():
        unit, tau = abs(sp.gcd(list(multiples.values()))), sp.Dummy()
        if max(abs(k) / unit for k in multiples.values()) > _MAX_DEGREE:
            continue
        factors = [_in_tau(f, multiples, unit, tau) for f in sp.Mul.make_args(expr)]
        found = factored(product(factors))
        found = turned(found, list(filter(is_backward, bracketed(found))))
        yield product([f.xreplace({tau: sp.tanh(unit * x / 2)}) for f in sp.Mul.make_args(found)])


def _in_tau(
    factor: sp.Expr, multiples: dict[sp.Expr, sp.Rational], unit: sp.Rational, tau: sp.Symbol
) -> sp.Expr:
    """One factor, with (1 + τ)/(1 − τ) for the exponential of which the others are powers."""
    base, power = (factor, 1) if isinstance(factor, sp.exp) else factor.as_base_exp()
    if not sp.S(power).is_Integer or math.prod(_terms(base)) > _MOST_TERMS:
        return factor
    present = [v for v in dict.fromkeys(_variables(base)) if v in multiples]
    if not present:
        return factor
    masks = {v: sp.Dummy() for v in _variables(base) if not v.is_Atom and v not in multiples}
    rule = {call: tau ** (multiples[call] / unit) for call in present}
    sides = [sp.Poly(side, tau) for side in base.xreplace(masks | rule).as_numer_denom()]
    plus, minus = sp.Poly(1 + tau, tau), sp.Poly(1 - tau, tau)
    back = {mask: part for part, mask in masks.items()}
    top, bottom = (side.transform(plus, minus).as_expr().xreplace(back) for side in sides)
    excess = sides[1].degree() - sides[0].degree()
    return product([top**power, bottom**-power, (1 - tau) ** (excess * power)])


def in_cosh(total: sp.Expr) -> Iterator[sp.Expr]:
    """A sum or a difference of two exponentials as a hyperbolic cosine or sine."""
    if total.is_Add and len(total.args) == 2:
        (a, u), (b, v) = (term.as_independent(sp.exp, as_Add=False) for term in total.args)
        if isinstance(u, sp.exp) and isinstance(v, sp.exp) and a in (b, -b):
            function = sp.cosh if a == b else sp.sinh
            yield 2 * a * sp.exp((u.exp + v.exp) / 2) * function((u.exp - v.exp) / 2)
