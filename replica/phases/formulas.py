"""Statements without a saddle point, which are evaluated exactly as far as they can be.

The controls are substituted in SymPy. Where that gives 0/0, the value is the limit in one control,
or in all those that are at an end of their domain.
"""

from functools import lru_cache

import sympy as sp

from replica.controls import Values
from replica.errors import NoSolutionError
from replica.numerics.solvers.approach import limit_of
from replica.numerics.solvers.estimates import Estimate
from replica.numerics.solvers.evaluate import evaluate
from replica.symbolic.binding import Binding
from replica.symbolic.passes.substitution import UNDEFINED, strictly
from replica.symbolic.statement import Statement, is_infinite_output

# A rational with more bits than this is not reported as exact.
_LONGEST_EXACT_BITS = 3000
# A power with a larger exponent than this is evaluated in Arb, and not expanded.
_LARGEST_EXACT_EXPONENT = 10_000


def formula_values(
    statement: Statement, values: Values, digits: int
) -> tuple[dict[str, Estimate], dict[str, sp.Expr]]:
    """Each output's estimate, and the exact value of those that are rational."""
    present = statement.remembered(formula_values, lambda: statement.stated.free_symbols)
    given = tuple((c, values[c.name]) for c in statement.controls if c in present)
    estimates, exact = _evaluated(statement, given, digits)
    return dict(estimates), dict(exact)


@lru_cache(maxsize=8)
def _evaluated(
    statement: Statement, given: tuple[tuple[sp.Symbol, sp.Expr], ...], digits: int
) -> tuple[dict[str, Estimate], dict[str, sp.Expr]]:
    """The last few results are kept, since a state often stays the same all along a curve."""
    rule = dict(given)
    numbers = {name: _value(name, e, rule, statement) for name, e in statement.outputs.items()}
    finite = {name: number for name, number in numbers.items() if not is_infinite_output(number)}
    estimates = dict(
        zip(finite, evaluate(list(finite.values()), digits, list(finite)), strict=True)
    )
    exact = {
        name: number
        for name, number in numbers.items()
        if number.is_Rational and max(abs(number.p), number.q).bit_length() < _LONGEST_EXACT_BITS
    }
    return {n: estimates.get(n) or Estimate.infinite(e, digits) for n, e in numbers.items()}, exact


def _is_undefined(number: sp.Expr) -> bool:
    return bool(number.has(*UNDEFINED))


def _value(
    name: str, expr: sp.Expr, rule: dict[sp.Symbol, sp.Expr], statement: Statement
) -> sp.Expr:
    """`expr` at these controls, or its limit there if that is 0/0."""
    number = substituted(expr, rule)
    ends = {c: value for c, value in rule.items() if value in statement.controls[c]}
    if not _is_undefined(number) and not _may_sharpen(expr, ends):
        return number
    step = sp.Dummy(positive=True)

    def approaching(control: sp.Symbol, side: int) -> sp.Expr:
        value = rule[control]
        return sp.sign(value) / step if value.is_infinite else value + side * step

    def sides(control: sp.Symbol) -> list[int]:
        ends = zip((-1, 1), statement.controls[control], strict=True)
        return [side for side, end in ends if rule[control] != end]

    present = [control for control in rule if control in expr.free_symbols]
    at_ends = [control for control in present if len(sides(control)) == 1]
    paths = [[{c: approaching(c, side)} for side in sides(c)] for c in at_ends]
    paths.append([{c: approaching(c, sides(c)[0]) for c in at_ends}])
    paths += [[{c: approaching(c, s)} for s in sides(c)] for c in present if c not in at_ends]
    for approaches in paths:
        limits = {_limit(substituted(expr, {**rule, **path}), step) for path in approaches}
        if len(limits) == 1 and not _is_undefined(found := limits.pop()):
            return found
    raise NoSolutionError(
        f"{name} has no value here, and no limit was found: move the controls slightly."
    )


def _may_sharpen(expr: sp.Expr, ends: dict[sp.Symbol, sp.Expr]) -> bool:
    """Whether the value with controls at these `ends` may differ from the limit towards them.

    That is so if a denominator in an integrand loses its floor, as that of a/(a² + t²) does, or if
    a step is neared from one side.
    """
    steps = (call.args[0] for call in (expr.atoms(sp.Heaviside, sp.sign) if ends else ()))
    if any(x.has(*ends) and x.xreplace(ends) == 0 for x in steps):
        return True
    return any(
        power.exp.is_negative and power.base.has(part.variable) and power.base.has(*ends)
        for part in (expr.atoms(Binding) if ends else ())
        for power in part.body.atoms(sp.Pow)
    )


def substituted(expr: sp.Expr, rule: dict[sp.Symbol, sp.Expr]) -> sp.Expr:
    """The expression with `rule` substituted; NaN if SymPy cannot form the result."""
    try:
        # A power such as (3/4)**(10**12) is left for Arb: its exact value would fill the memory.
        huge = {
            power: sp.exp(exponent * sp.UnevaluatedExpr(sp.log(base)))
            for power in expr.atoms(sp.Pow)
            if power.exp.free_symbols
            for base, exponent in [[substituted(part, rule) for part in power.args]]
            if exponent.is_Rational and abs(exponent) > _LARGEST_EXACT_EXPONENT
            if base.is_number and base.is_positive and base != 1
        }
        return strictly(expr.xreplace(huge), rule)
    except (TypeError, ValueError):
        # SymPy refuses to compare, or take the maximum of, a value that is 1/0.
        return sp.nan


def _limit(expr: sp.Expr, step: sp.Symbol) -> sp.Expr:
    found = None if _is_undefined(expr) else limit_of(expr, step, {})
    return sp.nan if found is None else found
