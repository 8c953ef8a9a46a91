"""A line of transitions as a statement of its own, with one control among its unknowns."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import product
from typing import NamedTuple

import sympy as sp

from replica.errors import ReplicaError, UnsupportedError
from replica.numerics.solvers.evaluate import approximately
from replica.phases.faces import phases
from replica.phases.search.record import Search
from replica.phases.solutions import states
from replica.phases.states import State, best
from replica.results.criteria import Form, Kind
from replica.results.transition import Transition
from replica.series.algebra.constants import Root, roots
from replica.series.algebra.field import Field, with_room
from replica.series.algebra.setting import NoSeriesError, Setting, typical
from replica.series.solving.approach import SEARCH_DEPTH, Approach, Centre
from replica.series.solving.branch import Equations, S
from replica.series.solving.elimination import Elimination, Rule
from replica.series.solving.leading import Ansatz
from replica.symbolic.average import in_primitives
from replica.symbolic.binding import Implicit
from replica.symbolic.passes.derivative import derivative
from replica.symbolic.statement import Domain, Statement

_MOST_UNKNOWNS = 6
_NOISE = 1e-9


class Line(NamedTuple):
    statement: Statement
    near: Rule
    """Its unknowns at the transition that it was derived from, if any."""
    parent: Statement | None = None
    """The theory whose transitions it describes."""


def of_condition(statements: Sequence[Statement], control: sp.Symbol, kind: str) -> Line | None:
    """Where a condition vanishes, which takes no solution to write down."""
    for statement in statements:
        for name, condition in statement.conditions.items():
            if statement.kind_of(name) == kind and not condition.is_infinite:
                return Line(_vanishing(statement, control, name), {}, statement)
    return None


def through(
    statements: Sequence[Statement], control: sp.Symbol, setting: Setting, found: Transition
) -> Line:
    """The line on which this transition lies. The setting's sample is where it was found."""
    assert found.point is not None
    every = [phase.statement for statement in statements for phase in phases(statement)]
    own = next((s for s in every if s.branch == found.point.branch and s.domains), statements[0])
    whole = next(s for s in statements if any(p.statement is own for p in phases(s)))
    value = sp.Rational(str(found.value))
    near = {control: value}
    form, name, _ = found.criterion
    near |= {p: sp.Rational(str(found[p.name])) for p in own.domains if form is not Form.EDGE}
    if form is Form.EDGE:
        line = _at_an_edge(whole, control, setting, value, name)
    elif found.kind == Kind.FIRST_ORDER:
        line = _crossing(whole, own, control, setting, near)
    elif form is Form.ZERO and name in own.conditions:
        line = Line(_vanishing(own, control, name), near)
    else:
        # A metastable state may end in a pitchfork too, which shows as a parameter that is zero.
        is_symmetric = found.kind == Kind.CONTINUOUS or bool(_held_at_zero(own, near))
        line = _singular(own, control, near, is_symmetric)
    return Line(replace(line.statement, guesses=[line.near]), line.near, whole)


def _with_control(
    parent: Statement,
    control: sp.Symbol,
    equations: Sequence[sp.Expr],
    domains: Mapping[sp.Symbol, Domain],
    observables: Mapping[str, sp.Expr],
    conditions: Mapping[str, sp.Expr],
) -> Statement:
    if control not in sp.Tuple(*equations).free_symbols:
        raise UnsupportedError(
            f"This transition does not move with {control}: name another control."
        )
    taken = {symbol.name for symbol in domains}
    return Statement(
        given_equations=list(equations),
        order_parameters={control: parent.controls[control], **domains},
        controls={c: ends for c, ends in parent.controls.items() if c != control},
        observables={name: e for name, e in observables.items() if name not in taken},
        conditions=conditions,
        premises=parent.premises,
        faces=False,
        branch="line",
        approximation=parent.approximation,
    )


def _vanishing(statement: Statement, control: sp.Symbol, name: str) -> Statement:
    equations = [*statement.residuals.values(), in_primitives(statement.conditions[name])]
    observables = {**statement.outputs, name: sp.S.Zero}
    others = {n: condition for n, condition in statement.conditions.items() if n != name}
    line = _with_control(statement, control, equations, statement.domains, observables, others)
    ends = {p: lower for p, (lower, _) in statement.order_parameters.items() if lower == 0}
    return replace(line, faces=bool(statement.faces) and ends)


def _held_at_zero(statement: Statement, values: Rule) -> Rule:
    """Those parameters, of the value zero, that a symmetry holds there, and so need no unknown.

    They are tested together, since a parameter's equation may vanish only with its conjugate.
    """
    zeros = {p: sp.S.Zero for p in statement.domains if values[p] == 0}
    while free := [p for p in zeros if statement.residuals[p].xreplace(zeros) != 0]:
        zeros = {p: zero for p, zero in zeros.items() if p not in free}
    return zeros


def _singular(statement: Statement, control: sp.Symbol, near: Rule, is_symmetric: bool) -> Line:
    """det J = 0. Where a symmetry breaks, on the subspace that keeps it."""
    parameters, residuals = list(statement.domains), statement.residuals
    if len(parameters) > _MOST_UNKNOWNS:
        raise UnsupportedError(
            f"det J is written out for up to {_MOST_UNKNOWNS} unknowns: use `phase_diagram`."
        )
    rule = {p: sp.S.Zero for p in parameters if is_symmetric and abs(near[p]) < _NOISE}
    if is_symmetric and not rule:
        raise UnsupportedError(
            "Branches meet there, but no order parameter is zero: choose one that the symmetry "
            "makes vanish, or use `phase_diagram`."
        )
    slopes = [[derivative(e, p).xreplace(rule) for p in parameters] for e in residuals.values()]
    masks = {entry: sp.Dummy() for row in slopes for entry in row if not entry.is_Number}
    determinant = sp.Matrix(slopes).xreplace(masks).det(method="berkowitz")
    kept = statement.restricted(rule)
    equations = [e.xreplace(rule) for p, e in residuals.items() if p not in rule]
    equations.append(determinant.xreplace({mask: entry for entry, mask in masks.items()}))
    line = _with_control(statement, control, equations, kept.domains, kept.outputs, kept.conditions)
    return Line(line, {p: value for p, value in near.items() if p not in rule})


def _crossing(
    whole: Statement, own: Statement, control: sp.Symbol, setting: Setting, near: Rule
) -> Line:
    """Two states with one potential. The parameters of the second end in _other."""
    values = {symbol.name: value for symbol, value in {**setting.sample, **near}.items()}

    def place(state: State) -> Rule:
        found = state.certify(values, 12)
        return {p: sp.Rational(str(found[p.name].value)) for p in state.phase.statement.domains}

    def is_other(state: State) -> bool:
        gaps = (abs(abs(value) - abs(near[p])) for p, value in place(state).items())
        return state.phase.statement is not own or max(gaps) > 1e-5

    rivals = list(filter(is_other, tied := best(states(whole, values, Search()))))
    rivals = rivals or [
        s for s in tied if any(abs(v - near[p]) > 1e-5 for p, v in place(s).items())
    ]
    if not rivals:
        raise UnsupportedError("The second state of this transition was not found again.")
    other, there = rivals[0].phase.statement, place(rivals[0])
    still = _held_at_zero(other, there)
    other, names = (
        other.restricted(still),
        {p: sp.Symbol(f"{p}_other") for p in there if p not in still},
    )
    other, there = other.renamed(names), {names[p]: there[p] for p in names}
    held = _held_at_zero(own, near)
    first = own.restricted(held)
    domains, beyond = {**first.domains, **other.domains}, ""
    if rivals[0].phase.statement is own:
        # So that the two cannot be one state, or mirror images of it.
        p = max(own.domains, key=lambda p: abs(there.get(names.get(p), 0) - near[p]))
        moving, fixed = (names[p], held.get(p, p)) if p in names else (p, sp.S.Zero)
        lower, upper = domains[moving]
        is_above = {**near, **there}[moving] > fixed.xreplace(near)
        domains[moving] = (fixed, upper) if is_above else (lower, fixed)
        beyond = (
            f"this line keeps {moving} {'above' if is_above else 'below'} {fixed}, as where it was "
            "derived; for a jump the other way, give `line` the values of the other controls"
        )
    assert first.potential is not None and other.potential is not None
    gap = in_primitives(first.potential - other.potential)
    equations = [*first.residuals.values(), *other.residuals.values(), gap]
    line = _with_control(whole, control, equations, domains, first.outputs, first.conditions)
    return Line(
        replace(line, beyond=beyond), {p: v for p, v in near.items() if p not in held} | there
    )


def _at_an_edge(
    statement: Statement, control: sp.Symbol, setting: Setting, value: sp.Rational, name: str
) -> Line:
    """A parameter runs to an end of its domain. The leading equations then fix the control."""
    for shallower, side in product((0, 2, -4, -8), (-1, 1)):
        approach = Approach(statement, setting, Centre(control, value, side))
        depth = approach.offset + SEARCH_DEPTH
        state = approach.runaway(name, depth - shallower)
        if state is not None:
            depth -= min(shallower, 0)
            break
    else:
        raise UnsupportedError(
            f"No state was found with {name} near its end: give `at` a number, or use `curve`."
        )
    own = statement if state.phase.statement is approach.statement else state.phase.statement
    size = sp.Dummy(control.name, positive=True)
    point = size - 1 if abs(value) < _NOISE else sp.sign(value) * size
    ansatz = Ansatz(Equations(own, Centre(control, point, side)), approach, state, depth)
    formulas = ansatz.equations.formulas
    ansatz.near[size] = [abs(value) + int(bool(abs(value) < _NOISE))] * 3
    (gauge,) = next(f for p, f in formulas.items() if p.name == name).free_symbols & {*ansatz.near}
    rows = with_room(ansatz.setting, partial(ansatz.lowest_terms, range(len(own.implicit)), None))
    near = {x: probes[-1] for x, probes in ansatz.near.items()}

    def reduced(field: Field) -> list[sp.Expr]:
        return Elimination(field, near).reduced([e for _, e in rows.values()])

    # The distance from the edge has no scale of its own, so one amplitude can be 1.
    leading = dict(enumerate(with_room(ansatz.setting, reduced)))
    pivots = ansatz.pivots(leading, [size, *(x for x in near if x not in (gauge, size))])
    equations = sp.Tuple(*(leading[k] for k in pivots)).xreplace({gauge: sp.S.One})
    if size not in pivots.values() or equations.has(*near.keys() - pivots.values()):
        raise NoSeriesError("the leading equations at this edge do not fix the transition")
    exponents = {
        x: term.as_coeff_exponent(S)[1]
        for formula in formulas.values()
        for term in sp.Add.make_args(formula)
        for x in term.free_symbols & near.keys()
    }
    rule, start = {size: sp.solve(point - control, size)[0]}, {control: value}
    domains, limits = dict[sp.Symbol, Domain](), dict[sp.Symbol, sp.Expr]()
    for p, formula in formulas.items():
        x = next(iter(formula.free_symbols & near.keys()), None)
        is_finite = x is not None and exponents[x] == 0
        limits[p] = formula.xreplace(limits).xreplace({S: sp.S.Zero})
        if x is not None and x in pivots.values():
            unknown = (
                p
                if is_finite and formula in (x, -x)
                else sp.Symbol(f"{p.name.removesuffix('_scaled')}_rate")
            )
            rule[x] = unknown * (formula / x if unknown == p else 1)
            scaled = near[x] / near[gauge].evalf() ** (exponents[x] / exponents[gauge])
            start[unknown] = sp.Rational(f"{float(scaled * rule[x] / unknown):.6g}")
            ends = tuple(end.xreplace(limits).xreplace(rule) for end in own.domains[p])
            is_kept = unknown == p and not sp.Tuple(*ends).has(sp.zoo, *near)
            domains[unknown] = ends if is_kept else (-sp.oo if unknown == p else 0, sp.oo)
    known = {p.name: e.xreplace(rule) for p, e in limits.items()}
    known = {n: e for n, e in known.items() if not e.has(sp.zoo, sp.nan, *near)}
    tidy = [_collected(e.xreplace(rule), control) for e in equations]
    conditions = {}
    for label, limit in _conditions_at_the_edge(own, ansatz).items():
        if not (limit := limit.xreplace({gauge: sp.S.One}).xreplace(rule)).has(*near):
            conditions[label] = limit
    line = _with_control(own, control, tidy, domains, known, conditions)
    unchecked = [n for n in own.conditions if not conditions.keys() & {n, f"{n}_rate"}]
    notes = [f"No limit of {', '.join(unchecked)} was found: see `transitions`."] * bool(unchecked)
    return Line(replace(line, notes=tuple(notes)), start)


def _conditions_at_the_edge(statement: Statement, ansatz: Ansatz) -> dict[str, sp.Expr]:
    """The limit of each; or for one that vanishes or diverges, the rate, which has its sign."""
    found = {}
    for name, condition in statement.conditions.items():
        with suppress(ReplicaError, ZeroDivisionError):
            expand = partial(ansatz.leading_term, in_primitives(condition))
            power, limit = (
                (0, condition) if condition.is_infinite else with_room(ansatz.setting, expand)
            )
            found[f"{name}_rate" if power else name] = limit
    return found


def _collected(equation: sp.Expr, control: sp.Symbol) -> sp.Expr:
    calls = list(sp.ordered(equation.atoms(sp.Function)))
    return sp.collect(
        sp.expand_mul(equation), control, lambda c: sp.collect(c, calls, sp.factor_terms)
    )


def one_of_two_signs(line: Statement, control: sp.Symbol, setting: Setting) -> Statement:
    """A line that is even in its control is stated for the positive values."""
    if line.order_parameters[control] != (-sp.oo, sp.oo):
        return line
    trial = dict(setting.sample)
    for k, (p, ends) in enumerate(line.domains.items()):
        trial[p] = typical(tuple(end.xreplace(trial) for end in ends), k)
    try:
        sides = [
            [
                approximately(e.xreplace(trial | {control: way * trial[control]}), 9)
                for e in line.implicit
            ]
            for way in (1, -1)
        ]
    except ReplicaError:
        return line
    if any(abs(a - b) > abs(a) / 10**7 for a, b in zip(*sides, strict=True)):
        return line
    domains = {**line.order_parameters, control: (sp.S.Zero, sp.oo)}
    return replace(line, order_parameters=domains, notes=(f"It lies at -{control} too.",))


def constants(line: Line, taken: set[str]) -> Rule:
    """Each unknown of a line without controls: exactly, or as a constant that it defines."""
    names = {p: f"{p}_c" if f"{p}_c" not in taken else f"{p}_cc" for p in line.near}
    sizes = {p: sp.Symbol(names[p], positive=True) for p, v in line.near.items() if v != 0}
    rule = {p: sp.sign(v) * sizes.get(p, 0) for p, v in line.near.items()}
    near = {size: abs(line.near[p]) for p, size in sizes.items()}
    beside = {x: v.limit_denominator(10**9) * sp.Rational(1000, 1001) for x, v in near.items()}

    def solved(field: Field) -> Rule | None:
        equations = [e.xreplace(rule) for e in line.statement.implicit]
        return Elimination(field, near).solved(equations, list(near), True)

    if (found := with_room(Setting(beside), solved)) is None:
        raise NoSeriesError("the equations of that transition do not fix it")
    # The transition's own place keeps its name, since every term is in the distance from it.
    if (
        (size := sizes.get(next(iter(line.near))))
        and found[size].has(Implicit)
        and not isinstance(found[size], Root)
    ):
        found |= roots([size - found[size]], {size: near[size]}, Setting())
    return {p: value.xreplace(found) for p, value in rule.items()}
