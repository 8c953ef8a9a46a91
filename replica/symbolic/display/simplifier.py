"""The one simplifier for every formula that is shown.

Each part of a formula, innermost first, is tried in the forms of `forms` and `averages`. The
shortest by `measure.length` is kept, if it has the value of the old one at random points. What then
recurs is named. The work is bounded by the sizes of the parts, so the result is the same on every
machine.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cache

import sympy as sp
from sympy.core.function import AppliedUndef

from replica.symbolic.average import Average
from replica.symbolic.binding import Binding
from replica.symbolic.display import averages, forms
from replica.symbolic.display.measure import is_backward, length, length_as_factor
from replica.symbolic.display.naming import Names
from replica.symbolic.display.products import name_products
from replica.symbolic.display.sampling import agree, is_elementary
from replica.symbolic.passes.gradient import with_tanh
from replica.symbolic.smoothed import written_out
from replica.symbolic.switch import Switch

# The total length of the parts that one display may factor, or integrate, and of the longest.
_BUDGET, _LONGEST_PART, _LONGEST_AVERAGE = 2500, 400, 160
# A derivation arranges its terms by their meaning, which is worth more than a sign or two.
_LEAST_GAIN = 3
# Opening the brackets of a potential loses more of that, and is for terms that cancel outright.
_MUCH_SHORTER = 20
# Constants belong in front of an average, even at the price of a pair of brackets and a bar.
_PREFERRED = -4
# A closed form says more than an average, even if it is somewhat longer.
_CLOSED = -15

Measure = Callable[[sp.Basic], float]
Candidate = tuple[sp.Expr, float]
"""A form, and by how much it must be shorter to be kept."""


def simplified(
    exprs: Sequence[sp.Expr], definitions: Mapping[sp.Expr, sp.Basic] | None = None
) -> Names:
    """Formulas that are shown together, each in its best form, with what recurs in them named.

    >>> x, T = sp.symbols("x T")
    >>> ratio = (sp.exp(1 / T) - 1) / (sp.exp(1 / T) + 1)
    >>> found = simplified([-x * (x - 1), ratio, x * ratio**2])
    >>> found.exprs, found.definitions
    ([x*(1 - x), tau, tau**2*x], {tau: tanh(1/(2*T))})
    """
    return simplify(Names(list(map(written_out, exprs)), definitions))


def simplified_equations(equations: Sequence[Sequence[sp.Expr]]) -> Names:
    """Pairs of sides, simplified together. The left and the right ones alternate in the result.

    >>> x, y = sp.symbols("x y")
    >>> simplified_equations([(-x, -2 * y)]).exprs
    [x, 2*y]
    """
    return with_sides_reduced(simplified([side for sides in equations for side in sides]))


def with_sides_reduced(names: Names) -> Names:
    """Cancels a minus or a number that both sides of an equation have, where that is shorter.

    The sides of each equation are neighbours in `names.exprs`.
    """
    for k in range(0, len(names.exprs), 2):
        left, _ = sides = names.exprs[k : k + 2]
        scale = left.as_coeff_Mul(rational=True)[0]
        # An equation that gives the value of something keeps that as its left side.
        for divisor in [sp.S.NegativeOne] if left.is_Add or left == 0 else [sp.sign(scale), scale]:
            new = [_shortest_signs(forms.scaled(side, 1 / divisor)) for side in sides]
            is_shorter = divisor != 1 and length(sp.Tuple(*new)) < length(
                sp.Tuple(*names.exprs[k : k + 2])
            )
            if is_shorter and all(agree(a / divisor, b) for a, b in zip(sides, new, strict=True)):
                names.exprs[k : k + 2] = new
    return names


def _shortest_signs(expr: sp.Expr) -> sp.Expr:
    return min([expr, *(() if expr.is_Add else forms.with_signs_cancelled(expr))], key=length)


def simplify(names: Names, as_factors: bool = False) -> Names:
    """Simplifies `names` in place. `as_factors` says that each formula will multiply something."""
    search, given = _Search(), set(names.definitions)
    name_products(names.operators())
    # Sums and arguments wait until they are named: one that recurs could take several forms.
    search.rewrite(names, as_factors, is_named=False)
    _turn_alike(names)
    search.rewrite(names.recurring(), as_factors, is_named=True)
    _turn_alike(names.without_trivial(given).without_minuses(given))
    return names


class _Search:
    """The search for the best forms in one display, with the work that it has left."""

    def __init__(self) -> None:
        self._budget: float = _BUDGET
        self._integration_budget: float = _BUDGET

    def rewrite(self, names: Names, as_factors: bool, is_named: bool) -> None:
        @cache
        def visit(part: sp.Basic, measure: Measure = length) -> sp.Basic:
            if isinstance(part, forms.Linear):
                args = [visit(part.args[0]), *part.args[1:]]
            elif part.is_Mul or part.is_Pow:
                args = [visit(argument, length_as_factor) for argument in part.args]
                # A sum may have become a product, of which SymPy would split the root.
                if part.is_Pow and not part.exp.is_Integer and part.base.is_Add > args[0].is_Add:
                    args[0] = part.base
            elif (
                part.is_Add
                or part.is_Equality
                or (_is_call(part) and (is_named or _is_log_of_average(part)))
            ):
                args = list(map(visit, part.args))
            else:
                return part
            part = forms.rebuilt(part, args)
            return _best(part, self._forms(part, measure is length_as_factor, is_named), measure)

        outer = length_as_factor if as_factors else length
        names.exprs = [visit(expr, outer) for expr in names.exprs]
        names.definitions = {name: visit(meaning) for name, meaning in names.definitions.items()}

    def _forms(self, part: sp.Basic, is_factor: bool, is_named: bool) -> Iterator[Candidate]:
        if not is_named and (isinstance(part, Average) or part.is_Add):
            yield from self._integrated(part)
        if isinstance(part, forms.Linear):
            yield forms.with_constants_outside(part), _PREFERRED
        if isinstance(part, sp.log):
            yield forms.with_power_outside(part), _PREFERRED
        if part.is_Mul or part.is_Pow:
            yield forms.with_powers_merged(part), 0
            if not is_named and _has_root_of_fraction(part) and self._affords(part, _LONGEST_PART):
                yield forms.with_roots_split(part), 0
        if part.is_Mul and part.has(sp.sinh):
            yield with_tanh(part), 0
        if not (part.is_Add or part.is_Mul or part.is_Pow) or not forms.bracketed(part):
            return
        if (
            is_named
            and part.is_Add
            and not part.has(sp.Order)
            and self._affords(part, _LONGEST_PART)
        ):
            yield forms.collected(part), _LEAST_GAIN
            if part.has(Average):
                yield forms.with_brackets_opened(part), _MUCH_SHORTER
        # The averages and logarithms of an equation or a potential each keep a term of their own.
        if part.is_Add and not is_factor and part.has(Binding, sp.log, sp.Sum, sp.Order):
            return
        if not part.is_Add or is_named:
            yield part, 0
            yield forms.over_common_number(part), 0
        if is_named and part.is_Add and self._affords(part, _LONGEST_PART):
            yield forms.with_common_factor(part), 0
            yield forms.factored(part), _LEAST_GAIN
        if not is_named:
            yield from ((form, 0) for form in forms.in_cosh(part))
            if not part.is_Pow and part.count(sp.exp) > 1 and self._affords(part, _LONGEST_PART):
                yield from ((form, _LEAST_GAIN) for form in forms.in_tanh(part))

    def _integrated(self, part: sp.Expr) -> Iterator[Candidate]:
        means = sp.Tuple(*averages.averages_in(part).values())
        if means and length(means) <= min(_LONGEST_AVERAGE, self._integration_budget):
            self._integration_budget -= length(means)
            for form in averages.integrated(part):
                yield form, _LEAST_GAIN * part.is_Add if form.has(Average) else _CLOSED

    def _affords(self, part: sp.Basic, longest: float) -> bool:
        """Whether a part is short enough to work on. If so, it is charged to the budget."""
        if is_short := length(part) <= min(longest, self._budget):
            self._budget -= length(part)
        return is_short


def _best(part: sp.Basic, candidates: Iterable[Candidate], measure: Measure) -> sp.Basic:
    """The shortest form that has the value of the part. Each is tried with its signs cancelled."""
    scores = {
        signed: measure(signed) + handicap
        for form, handicap in reversed(list(candidates))
        for signed in (form, *(() if form.is_Add else forms.with_signs_cancelled(form)))
    }
    better = (form for form in scores if form != part and scores[form] < measure(part))
    for form in sorted(better, key=scores.__getitem__):
        if agree(part, form) or (part.has(Average) and agree(part, form, integrate=True)):
            return form
    return part


def _has_root_of_fraction(product: sp.Expr) -> bool:
    roots = (f for f in sp.Mul.make_args(product) if f.is_Pow and not f.exp.is_Integer)
    terms = (term for root in roots for term in sp.Add.make_args(root.base))
    return any(sp.denom(term).free_symbols for term in terms)


def _is_log_of_average(part: sp.Basic) -> bool:
    return isinstance(part, sp.log) and bool(part.has(Average))


def _is_call(part: sp.Basic) -> bool:
    """Whether the part is a function that keeps its meaning whatever form its arguments have."""
    if isinstance(part, Switch | AppliedUndef):
        return True
    return part.is_Function and len(part.args) == 1 and is_elementary(part.func(sp.Dummy()))


def _turn_alike(names: Names) -> None:
    """Where both a sum and its negative are factors, writes all of them the usual way round."""
    whole = sp.Tuple(*names.exprs, *names.definitions.values())
    products = {part: forms.bracketed(part) for part in whole.atoms(sp.Mul, sp.Pow)}
    sums = {total for totals in products.values() for total in totals}
    odd = [total for total in sums if -total in sums and is_backward(total)]
    rule = {p: forms.turned(p, odd) for p, totals in products.items() if set(totals) & set(odd)}
    names.replace({old: new for old, new in rule.items() if agree(old, new)})
