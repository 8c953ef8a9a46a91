"""The ansatz for each order parameter, and the equations for its leading coefficient.

The solver only suggests the exponents and chooses the root. The leading equations are exact, and
wrong exponents leave them without a root where it points. If they are singular, as at a fold or a
pitchfork, the unknowns that they do determine are eliminated (Lyapunov and Schmidt), or each gets
one more term, until what is left is regular.
"""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import pairwise

import sympy as sp

from replica.errors import NoSolutionError
from replica.phases.states import State
from replica.series.algebra.field import Element, Field, readable, with_room
from replica.series.algebra.power_series import EXACT, UNIT, TooShortError, constant
from replica.series.algebra.setting import LOG, NoSeriesError, Setting
from replica.series.solving.approach import Approach
from replica.series.solving.branch import MOST_LOST, Equations, Leading, S
from replica.series.solving.elimination import Elimination, Rule, solutions
from replica.symbolic.average import Average
from replica.symbolic.binding import Binding
from replica.symbolic.passes.derivative import derivative

# The rounds of elimination, or of adding a term, before singular equations are given up.
_MOST_STAGES = 8
# The lengths of the series with which an equation's leading term is sought, in turn.
_REACHES = (UNIT // 2, *(k * UNIT for k in (1, 2, 3, 4, 5, 6, 7, 9)), MOST_LOST)
# The denominators that an exponent may have, in the order in which they are tried.
_DENOMINATORS = (1, 2, 3, 4, 6, 8, 12)
# The least error allowed for in a measured exponent, and the most with which it is still believed.
_LEAST_TOLERANCE, _MOST_TOLERANCE = 0.004, 0.06
# An exact leading coefficient must lie within this relative distance of the solver's.
_MATCH = 0.2
# Stands for the exponent of a quantity that is zero; negated, for one that changes sign.
_INFINITE_SLOPE = 1e3


Samples = Sequence[sp.Expr]
"""A quantity at three distances from the centre, the nearest last."""


class UnsettledError(NoSeriesError):
    """The numerical solution does not show a power law that solves the leading equations."""

    def __init__(self) -> None:
        super().__init__(
            "no power of the distance solves its leading equations, as with a logarithm"
        )


def regular(equations: Equations, setting: Setting) -> Leading | None:
    """The leading solution without the solver's help, or None.

    It is found if the centre is zero, and the equations there are rational with one simple root in
    the domain.
    """
    statement, (control, point, _) = equations.statement, equations.centre
    there, parameters = {control: point}, statement.unknowns
    if point != 0:
        return None
    stated = {c: value.xreplace(there) for c, (_, value) in statement.explicit.items()}
    residuals = [e.xreplace(there).xreplace(stated) for e in statement.implicit]
    residuals = [e.replace(lambda part: isinstance(part, Average), Average.doit) for e in residuals]
    if any(e.has(sp.nan, sp.zoo) or not e.is_rational_function(*parameters) for e in residuals):
        return None

    def is_inside(root: Rule) -> bool:
        rows = ([*statement.domains[p], p] for p in parameters)
        places = [[e.xreplace(root | there).xreplace(setting.sample) for e in row] for row in rows]
        real = all(e.is_extended_real for row in places for e in row)
        return real and all(lower <= _comparable(value) <= upper for lower, upper, value in places)

    if len(found := list(filter(is_inside, solutions(residuals, parameters)))) != 1:
        return None
    (root,) = found
    jacobian = sp.ImmutableMatrix(residuals).jacobian(parameters).xreplace(root)
    if jacobian.has(sp.nan, sp.zoo) or jacobian.xreplace(setting.sample).det() == 0:
        return None
    inward = {}
    for p in parameters:
        at_lower, at_upper = (root[p] == end.xreplace(root) for end in statement.domains[p])
        # A domain may be pinched to a point, as that of q₁₂ is where q₁₁ = 0.
        inward[p] = (0 if at_lower else -1) if at_upper else 1
    rows = dict.fromkeys(range(len(residuals)), 0)
    return Leading(root, rows, tuple(residuals), jacobian, None, inward)


class Ansatz:
    """Writes each order parameter as a formula in s and a positive unknown, to fit the solver.

    `near` holds the values of those unknowns at three depths.
    """

    def __init__(self, equations: Equations, approach: Approach, state: State, depth: int) -> None:
        self.equations, self.approach, self._letters = equations, approach, equations.letters()
        self.depths = range(depth, depth + 3)
        # Each decade nearer to the centre cancels one more digit, where that can be afforded.
        cancelled = (depth - approach.offset) * approach.effort.affords_arb
        self.digits = approach.effort.exponent_digits + cancelled
        self.near: dict[sp.Symbol, Samples] = {}
        self._lattice = UNIT
        statement = equations.statement
        gaps = {
            (p, anchor): p - anchor
            for p in statement.unknowns
            for anchor in (sp.S.Zero, *statement.domains[p][::-1])
            if not anchor.is_infinite
        }
        sample = {s: v for s, v in approach.setting.sample.items() if s not in statement.controls}
        wanted = {str(k): gap.xreplace(sample) for k, gap in enumerate(gaps.values())}
        solved = [approach.solved(state, wanted, d, self.digits) for d in self.depths]
        seen = {
            key: [sp.Rational(str(estimates[name].value)) for estimates in solved]
            for key, name in zip(gaps, wanted, strict=True)
        }
        formulas = {}
        for parameter in statement.unknowns:
            own = {anchor: samples for (p, anchor), samples in seen.items() if p == parameter}
            # The end, or the zero, that it nears most quickly.
            anchor = max(own, key=lambda anchor: round(2 * UNIT * _slopes(own[anchor])[-1], -1))
            formulas[parameter] = anchor + (term := self._term(own[anchor]))
            # A zero inside the domain is where a symmetric root lies too.
            is_inside = anchor not in statement.domains[parameter] and term.has(S)
            approach.is_delicate |= is_inside and not equations.centre.point.is_infinite
        self.equations = replace(equations, formulas=formulas)

    def _term(self, samples: Samples) -> sp.Expr:
        """A new unknown times the power of s that these samples show, or 0 if they vanish."""
        if samples[-1] == 0:
            return sp.S.Zero
        far, near = _slopes(samples)
        tolerance = _LEAST_TOLERANCE + 2 * abs(far - near)
        fractions = (sp.Rational(round(near * n), n) for n in _DENOMINATORS)
        exponent = next((e for e in fractions if abs(e - near) <= tolerance), None)
        if exponent is None or tolerance > _MOST_TOLERANCE:
            raise UnsettledError
        unknown = sp.Symbol(f"{next(self._letters)}_0", positive=True)
        scales = ((10 ** (d * exponent)).evalf(self.digits + 5) for d in self.depths)
        self.near[unknown] = [abs(v) * sp.Rational(f) for v, f in zip(samples, scales, strict=True)]
        return sp.sign(samples[-1]) * unknown * S**exponent

    @property
    def setting(self) -> Setting:
        """A setting whose sample lies beside the root, not on it.

        What vanishes only at the root is then not taken to vanish everywhere.
        """
        beside = (1 + sp.Rational(1, 300 + 70 * k) for k in range(len(self.near)))
        values = (_rounded(samples[-1], 4) for samples in self.near.values())
        pairs = zip(self.near, values, beside, strict=True)
        return self.approach.setting.near({x: value * shift for x, value, shift in pairs})

    def leading(self, known: Sequence[sp.Expr]) -> Leading:
        """The leading solution for all unknowns. `known` are constants that their limits may be."""
        inner, rows = None, list(range(len(self.equations.statement.implicit)))
        for _ in range(_MOST_STAGES):
            if not self.near:
                return inner or Leading()
            found = with_room(self.setting, partial(self.lowest_terms, rows, inner))
            if not self.equations.valuations:
                self.equations = replace(
                    self.equations, valuations={k: v for k, (v, _) in found.items()}
                )
            rows, pivots = list(found), self.pivots({k: e for k, (_, e) in found.items()})
            self.approach.is_delicate |= len(pivots) < len(self.near)
            chosen = {k: found[k][1] for k in pivots}
            limits = self._root(list(chosen.values()), list(pivots.values()), known, True)
            if limits:
                jacobian = [[derivative(e, x) for x in limits] for e in chosen.values()]
                matrix = sp.ImmutableMatrix(jacobian).xreplace(limits)
                valuations = {k: found[k][0] for k in pivots}
                inner = Leading(
                    limits, valuations, tuple(chosen.values()), matrix, inner, {}, self._lattice
                )
                rows = [k for k in rows if k not in pivots]
                self.near = {x: samples for x, samples in self.near.items() if x not in limits}
            elif limits := self._root(
                [e for _, e in found.values()], list(self.near), known, False
            ):
                self._deepen(limits)
                inner = inner and inner.at(limits)
            else:
                raise UnsettledError
        raise NoSeriesError("its equations stay singular at every order that was tried")

    def lowest_terms(
        self, rows: Sequence[int], inner: Leading | None, field: Field
    ) -> dict[int, tuple[int, sp.Expr]]:
        """The leading exponent and coefficient of each equation that does not vanish."""
        trial = {x: constant(field.element(x)) for x in self.near}
        found: dict[int, tuple[int, sp.Expr]] = {}
        left, implicit = list(rows), self.equations.statement.implicit
        # The inner unknowns are lengthened only once an equation is seen to vanish as far as they
        # go.
        needed = UNIT + 1 if inner else EXACT
        for reach in _REACHES:
            sure = {k: needed + self.equations.valuations.get(k, 0) for k in left}
            with suppress(TooShortError):
                expand = self.equations.expander(field, trial, inner, reach + 1, needed)
                for k in list(left):
                    with suppress(TooShortError):
                        series = expand(implicit[k]).cut(sure[k]).trimmed()
                        if series.terms:
                            found[k] = series.valuation, self._written(series.leading)
                        if series.terms or series.order == EXACT:
                            left.remove(k)
                        elif series.order == sure[k]:
                            needed = max(needed, sure[k] - self.equations.valuations[k] + UNIT)
            if not left or (len(found) >= len(self.near) and reach > UNIT):
                break
        self._lattice = math.gcd(self._lattice, field.lattice)
        if any(e.has(LOG) for _, e in found.values()):
            raise NoSeriesError("the solution goes as a function of a logarithm")
        return dict(sorted(found.items()))

    def leading_term(self, formula: sp.Expr, field: Field) -> tuple[int, sp.Expr]:
        """The exponent and coefficient with which any formula begins."""
        trial = {x: constant(field.element(x)) for x in self.near}
        for reach in (UNIT // 2, UNIT, 2 * UNIT, 3 * UNIT):
            with suppress(TooShortError):
                series = self.equations.expander(field, trial, None, reach + 1)(formula).trimmed()
                if series.terms and not (coefficient := self._written(series.leading)).has(LOG):
                    return series.valuation, coefficient
        raise NoSeriesError("it begins with no power")

    def _written(self, leading: Element) -> sp.Expr:
        """A coefficient as a sum over its powers of the unknowns, without the terms that vanish."""
        field = leading.field
        if not field.is_unwieldy(leading):
            return field.expression(leading)
        parts = field.separated(leading, *self.near, apart=True)
        kept = ((share, part) for share, part in parts if not field.vanishes(share))
        return sp.Add(*(readable(self.equations.short(share)) * part for share, part in kept))

    def pivots(
        self, equations: Mapping[int, sp.Expr], among: Sequence[sp.Symbol] = ()
    ) -> dict[int, sp.Symbol]:
        """For each row that determines an unknown, that unknown, by Gaussian elimination.

        A singular Jacobian shows as a pivot that shrinks from one sample to the next. The first of
        `among` is preferred.
        """
        slopes = {
            (k, x): derivative(e, x) for k, e in equations.items() for x in among or self.near
        }
        far, near = (
            {key: setting.value(e, 9) * setting.sample[key[1]] for key, e in slopes.items()}
            for index in (0, -1)
            for rule in [{x: _rounded(samples[index], 12) for x, samples in self.near.items()}]
            for setting in [self.approach.setting.near(rule)]
        )
        noise = {key: abs(value) / 10**7 for key, value in near.items()}
        found: dict[int, sp.Symbol] = {}
        while steady := [
            key for key, v in near.items() if abs(v) > max(noise[key], 2 * abs(v - far[key]))
        ]:
            row, unknown = pivot = min(
                steady, key=lambda key: (key[1] not in among[:1], sp.count_ops(equations[key[0]]))
            )
            found[row] = unknown
            rest = [(k, x) for k, x in near if k != row and x != unknown]
            for k, x in rest:
                noise[k, x] += abs(near[k, unknown] * near[row, x] / near[pivot]) / 10**7
            far, near = (
                {(k, x): m[k, x] - m[k, unknown] * m[row, x] / m[pivot] for k, x in rest}
                for m in (far, near)
            )
        return found

    def _root(
        self,
        equations: list[sp.Expr],
        unknowns: list[sp.Symbol],
        known: Sequence[sp.Expr],
        is_simple: bool,
    ) -> Rule | None:
        """The exact root of leading equations. It raises if that is not where the solver points."""
        near = {x: _rounded(samples[-1], 12) for x, samples in self.near.items()}

        def work(field: Field) -> Rule | None:
            return Elimination(field, near, known).solved(equations, unknowns, is_simple)

        try:
            root = with_room(self.setting, work) if unknowns else None
        except (NoSolutionError, ZeroDivisionError):
            raise UnsettledError from None
        setting = self.approach.setting.near(near)
        if any(abs(setting.value(v) / near[x] - 1) > _MATCH for x, v in (root or {}).items()):
            raise UnsettledError
        return root

    def _deepen(self, limits: Rule) -> None:
        """Writes each of these unknowns as its limit plus a further term, with a new unknown."""
        old, rule = self.near, {}
        self.near = {x: samples for x, samples in old.items() if x not in limits}
        for unknown, limit in limits.items():
            value = self.approach.setting.value(limit, self.digits)
            noise = value / 10 ** (self.digits - 2)
            gaps = [(v - value) * int(bool(abs(v - value) > noise)) for v in old[unknown]]
            rule[unknown] = limit + (term := self._term(gaps))
            if term != 0 and not term.has(S):
                raise UnsettledError
        formulas = {p: formula.xreplace(rule) for p, formula in self.equations.formulas.items()}
        self.equations = replace(self.equations, formulas=formulas)


def _slopes(samples: Samples) -> list[float]:
    """The exponent of s that each two successive samples show."""
    if samples[-1] == 0:
        return [_INFINITE_SLOPE, _INFINITE_SLOPE]
    return [
        float(sp.log(sp.Float(abs(a / b)), 10)) if a * b > 0 else -_INFINITE_SLOPE * k
        for k, (a, b) in enumerate(pairwise(samples), 1)
    ]


def _rounded(value: sp.Expr, digits: int) -> sp.Rational:
    return sp.Rational(str(sp.Float(value, digits)))


def _comparable(value: sp.Expr) -> sp.Expr:
    """The value in a form that SymPy can compare, which an unevaluated integral is not."""
    return value.evalf(12) if value.has(Binding) and not value.free_symbols else value
