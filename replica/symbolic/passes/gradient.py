"""Derivatives of a free entropy, brought by Gaussian integration by parts to textbook form.

Differentiating an average of f(a + b·t) in b leaves a factor t. The identity ⟨t·g(t)⟩ = ⟨g′(t)⟩
(Stein 1981) removes it. The derivatives in different parameters then hold the same few averages,
which are collected, as they are in the saddle-point equations of a paper.
"""

from collections import defaultdict
from collections.abc import Sequence

import sympy as sp

from replica.symbolic.average import Average
from replica.symbolic.binding import Binding, free_in, is_affine, outermost
from replica.symbolic.functions import phi
from replica.symbolic.passes.derivative import derivative
from replica.symbolic.signs import Positive, factored
from replica.symbolic.switch import Switch

# Past these sizes, multiplying out and factoring cost more than they save.
_MOST_TERMS = 12
_MOST_OPERATIONS = 120
_MOST_PARAMETERS = 5

Terms = list[tuple[sp.Expr, sp.Expr]]
"""A sum, as pairs of a coefficient and an integrand."""


def gradient(
    potential: sp.Expr, parameters: Sequence[sp.Symbol], positive: Positive = ()
) -> dict[sp.Symbol, sp.Expr]:
    """The derivative of `potential` in each parameter, with like averages collected."""
    averages = {average: sp.Dummy() for average in outermost(potential, Binding)}
    restore = {dummy: average for average, dummy in averages.items()}
    outer = potential.xreplace(averages)
    weights = {average: derivative(outer, dummy) for average, dummy in averages.items()}
    by_parts = {average: _ByParts.of(average) for average in averages}
    result = {}
    for parameter in parameters:
        collected: dict[sp.Expr, list[sp.Expr]] = defaultdict(list)
        collected[sp.S.One].append(derivative(outer, parameter))
        for average, weight in weights.items():
            if parameter not in average.free_symbols:
                continue
            rule = by_parts[average]
            terms = rule.terms(parameter) if rule else [(1, derivative(average, parameter))]
            for coefficient, mean in terms:
                collected[mean].append(weight * coefficient)
        tidied = {m: _tidy(sp.Add(*parts), parameters, positive) for m, parts in collected.items()}
        result[parameter] = _with_squares(tidied).xreplace(restore)
    return result


def _with_squares(coefficients: dict[sp.Expr, sp.Expr]) -> sp.Expr:
    """The sum of these averages, with (φ(v) - φ(w))² whole again.

    Alone, the cross term is a peak between two edges, which is costly to resolve and adds nothing.
    """
    families: dict[tuple[sp.Expr, ...], Terms] = defaultdict(list)
    total = []
    for mean, coefficient in coefficients.items():
        factors = sp.Mul.make_args(mean.body) if isinstance(mean, Average) else ()
        densities = sp.Mul(*(f for f in factors if isinstance(f.as_base_exp()[0], phi)))
        if sum(densities.as_powers_dict().values()) == 2 and coefficient != 0:
            number, scale = coefficient.as_coeff_Mul()
            families[mean.body / densities, mean.variable, scale].append((number, densities))
        else:
            total.append(coefficient * mean)
    for (rest, t, scale), terms in families.items():
        whole = sp.Add(*(c * f for c, f in terms))
        held = {density: sp.Dummy() for density in whole.atoms(phi)}
        number, square = sp.factor(whole.xreplace(held)).as_coeff_Mul()
        if square.is_Pow:
            square = square.xreplace({dummy: density for density, dummy in held.items()})
            total.append(number * scale * Average(square * rest, t))
        else:
            total += [c * scale * Average(f * rest, t) for c, f in terms]
    return sp.Add(*total)


def _tidy(coefficient: sp.Expr, parameters: Sequence[sp.Symbol], positive: Positive) -> sp.Expr:
    """A coefficient, factored where that is shorter. Terms with different controls stay apart."""
    groups = defaultdict(list)
    for term in sp.Add.make_args(coefficient):
        in_front = (f for f in sp.Mul.make_args(term) if f.is_Symbol and f not in parameters)
        groups[frozenset(in_front)].append(term)

    def shorter(expr: sp.Expr) -> sp.Expr:
        size = sp.count_ops(expr)
        is_small = (
            size <= _MOST_OPERATIONS and len(expr.free_symbols & {*parameters}) <= _MOST_PARAMETERS
        )
        product = factored(expr, positive) if is_small else expr
        return product if sp.count_ops(product) <= size else expr

    return sp.Add(*(shorter(sp.Add(*terms)) for terms in groups.values()))


class _ByParts:
    """Differentiates an average whose variable t enters through forms x = a + b·t.

    Each form is replaced by a plain symbol, so that the chain rule can be applied by hand.
    """

    def __init__(self, average: Average) -> None:
        self.average, self.t = average, average.variable
        self.forms: dict[sp.Expr, sp.Dummy] = {}
        self.body = self._abstracted(average.body)
        self.offsets = {x: form.xreplace({self.t: sp.S.Zero}) for form, x in self.forms.items()}
        self.slopes = {x: derivative(form, self.t) for form, x in self.forms.items()}
        self.plain = {x: self._split(derivative(self.body, x)) for x in self.slopes}
        self.weighted = {x: self._times_t(terms) for x, terms in self.plain.items()}

    @classmethod
    def of(cls, average: Binding) -> "_ByParts | None":
        """The rule for an average, or None if it has a kink or inner average, or would swell."""
        if not isinstance(average, Average) or average.body.has(Switch, Binding):
            return None
        if sp.count_ops(average.body) > _MOST_OPERATIONS:
            return None
        rule = cls(average)
        return rule if sum(map(len, rule.weighted.values())) <= 2 * _MOST_TERMS else None

    def terms(self, parameter: sp.Symbol) -> Terms:
        """The derivative in a parameter, as pairs of a coefficient and an average."""
        terms = self._split(derivative(self.body, parameter))
        for x in self.slopes:
            for speed, parts in ((self.offsets[x], self.plain), (self.slopes[x], self.weighted)):
                if rate := derivative(speed, parameter):
                    terms += [(rate * coefficient, f) for coefficient, f in parts[x]]
        restore = {x: form for form, x in self.forms.items()}
        return [(c, Average(f.xreplace(restore), self.t)) for c, f in terms]

    def _abstracted(self, expr: sp.Expr) -> sp.Expr:
        """`expr` with a symbol for each form that is linear in t."""
        if self.t not in free_in(expr):
            return expr
        if not is_affine(expr, self.t):
            return expr.func(*map(self._abstracted, expr.args))
        # One symbol serves a form and its negative, so that phi(x) and H(-x) share their x.
        if -expr in self.forms:
            return -self.forms[-expr]
        return self.forms.setdefault(expr, sp.Dummy("x"))

    def _times_t(self, terms: Terms) -> Terms:
        """The terms of ⟨t·f⟩ without the t, by parts against the measure and the Gaussians in f."""
        result = []
        for coefficient, f in terms:
            powers = f.as_powers_dict()
            counts = {x: powers.get(phi(x), 0) for x in self.slopes}
            gaussians = sp.Mul(*(phi(x) ** count for x, count in counts.items()))
            stiffness = 1 + sp.Add(*(k * self.slopes[x] ** 2 for x, k in counts.items()))
            drift = sp.Add(*(k * self.offsets[x] * self.slopes[x] for x, k in counts.items()))
            if drift != 0:
                result.append((-coefficient * drift / stiffness, f))
            for x, slope in self.slopes.items():
                for inner, g in self._split(derivative(f / gaussians, x)):
                    result.append((coefficient * slope * inner / stiffness, gaussians * g))
        return result

    def _split(self, expr: sp.Expr) -> Terms:
        """`expr` multiplied out at the top, with what does not depend on t as coefficients."""
        variables = tuple(self.forms.values())
        if not expr.has(*variables):
            return [(expr, sp.S.One)] if expr != 0 else []
        if expr.is_Add:
            terms = [term for part in expr.args for term in self._split(part)]
        elif expr.is_Mul:
            terms = [(sp.S.One, sp.S.One)]
            for factor in expr.args:
                terms = [(a * b, f * g) for a, f in terms for b, g in self._split(factor)]
        else:
            return [(sp.S.One, expr)]
        like: dict[sp.Expr, sp.Expr] = defaultdict(lambda: sp.S.Zero)
        for coefficient, f in terms:
            like[with_tanh(f)] += coefficient
        return [(coefficient, f) for f, coefficient in like.items() if coefficient != 0]


def with_tanh(f: sp.Expr) -> sp.Expr:
    """The product f with each quotient of sinh x by cosh x written as tanh x."""
    powers = f.as_powers_dict() if f.has(sp.sinh) else {}
    for base, power in powers.items():
        if isinstance(base, sp.sinh) and powers.get(sp.cosh(*base.args)) == -power:
            f *= (sp.tanh(*base.args) * sp.cosh(*base.args) / base) ** power
    return f
