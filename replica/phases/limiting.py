"""Limits of a statement that are statements again: a boundary state, a face, or T → 0.

The parameters or the control that move are written in terms of one small positive step, and the
limit of each formula is taken as that step goes to zero.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import sympy as sp

from replica.errors import InputError, UnsupportedError
from replica.numerics.solvers.approach import leading_term, limit_of
from replica.symbolic.average import in_primitives
from replica.symbolic.passes.limits import has_steps
from replica.symbolic.passes.substitution import is_regular
from replica.symbolic.statement import Domain, Statement


def boundary_state(
    statement: Statement, name: str, place: Mapping[sp.Symbol | str, sp.Expr]
) -> Statement:
    """The formulas of a state on the edge of the domain, approached from inside.

    `place` gives each order parameter's value there, and may give outputs outright. Any other
    output is a limit. It is left out if none is found, or if it holds a conjugate, whose value is
    not known.
    """
    step = sp.Dummy(positive=True)
    path: dict[sp.Symbol, sp.Expr] = {}
    for parameter, (lower, upper) in statement.order_parameters.items():
        if parameter not in place:
            raise InputError(f"The boundary state {name!r} needs a value for {parameter}.")
        value, lower, upper = place[parameter], lower.xreplace(path), upper.xreplace(path)
        path[parameter] = value
        for end, side in ((lower, 1), (upper, -1)):
            if value == end.xreplace({step: sp.S.Zero}):
                # A parameter at an end is one step inside it, or at ±1/step if that is infinite.
                path[parameter] = -side / step if end.is_infinite else end + side * step
    values = {}
    for output, expr in statement.outputs.items():
        value = place.get(output, place.get(expr) if expr.is_Symbol else None)
        if value is None and not expr.free_symbols & set(statement.conjugates):
            value = limit_of(expr.xreplace(path), step, statement.controls, statement.controls)
        if value is not None:
            values[output] = value
        elif output in ("free_entropy", "energy"):
            raise UnsupportedError(
                f"No limit of {output} was found at {name!r}: add it, as in {output!r}: 0."
            )
    return Statement(
        free_entropy=values.pop("free_entropy", None),
        energy=values.pop("energy", None),
        controls=statement.controls,
        observables=values,
        approximation=statement.approximation,
    )


def face_state(
    statement: Statement, place: Mapping[sp.Symbol, tuple[sp.Expr, int]]
) -> Statement | None:
    """The statement as some parameters near these values from these sides; None if not derived."""
    step, path = sp.Dummy(positive=True), dict[sp.Symbol, sp.Expr]()
    for parameter, (value, side) in place.items():
        path[parameter] = value.xreplace(path) + side * step
    at_face = {p: value.xreplace({step: sp.S.Zero}) for p, value in path.items()}
    name = ", ".join(f"{p} = {value}" for p, value in at_face.items())
    # A pinned parameter's equation is dropped, so a conjugate that it gives outright is put in.
    given = {c: value for c, (key, value) in statement.explicit.items() if key in place}
    free = {
        symbol: (lower.xreplace(at_face), upper.xreplace(at_face))
        for symbol, (lower, upper) in statement.domains.items()
        if symbol not in place and symbol not in given
    }

    def limit(expr: sp.Expr) -> sp.Expr | None:
        """The value on the face: by substitution if that is regular, and otherwise as a limit."""
        moved = expr.xreplace(path)
        if not has_steps(moved, step) and is_regular(moved, {step: sp.S.Zero}):
            return moved.xreplace({step: sp.S.Zero})
        return limit_of(moved, step, {**statement.controls, **free}, statement.controls)

    for conjugate, value in given.items():
        if (found := limit(value)) is None or found.is_infinite:
            return None
        # A conjugate that reaches the lower end of its domain is approached from inside too.
        path[conjugate] = found + (step if found == statement.domains[conjugate][0] else 0)
    limits = {n: limit(e) for n, e in statement.outputs.items() if e not in free or n != str(e)}
    equations = [limit(statement.residuals[p]) for p in free if statement.given_equations]
    stated = (n for n in ("free_entropy", "energy") if getattr(statement, n) is not None)
    potentials = {name: limits.pop(name) for name in stated}
    if None in (*equations, *potentials.values()):
        return None
    found = {n: e for n, e in limits.items() if e is not None}
    return replace(
        statement,
        identities=(),
        free_entropy=potentials.get("free_entropy"),
        energy=potentials.get("energy"),
        given_equations=equations,
        order_parameters={p: free[p] for p in statement.order_parameters if p in free},
        conjugates={c: free[c] for c in statement.conjugates if c in free},
        extremum={p: kind for p, kind in statement.extremum.items() if p in free},
        observables={
            n: e
            for n, e in found.items()
            if n in statement.observables or n not in statement.conditions
        },
        conditions={n: e for n, e in found.items() if n in statement.conditions},
        notes=(*statement.notes, *_left_out([n for n in limits if n not in found])),
        branch=name,
        boundary={},
        guesses=(),
    )


def _left_out(names: Sequence[str]) -> list[str]:
    """The note, if one is needed, that these outputs have no finite limit."""
    return [f"No finite limit was found of {', '.join(names)}."] if names else []


def scaling_limit(
    statement: Statement,
    control: sp.Symbol,
    scaling: Mapping[sp.Symbol, sp.Expr],
    new: Mapping[sp.Symbol, Domain],
) -> Statement:
    """The statement as `control` → 0⁺ with some parameters traded for `new` ones.

    For example, T → 0 with q = 1 - T·χ trades q for χ. If the free entropy diverges, the potential
    becomes the energy, which is the limit of -T times it.
    """
    step = sp.Dummy(positive=True)
    controls = {c: ends for c, ends in statement.controls.items() if c != control}

    def scaled(expr: sp.Expr) -> sp.Expr:
        return expr.xreplace(dict(scaling)).xreplace({control: step})

    domains = {**controls, **new}
    for symbol, ends in statement.domains.items():
        if symbol not in scaling:
            lower, upper = (limit_of(scaled(end), step, domains) for end in ends)
            if lower is None or upper is None:
                raise UnsupportedError(f"The domain of {symbol} has no limit: scale {symbol} too.")
            domains[symbol] = lower, upper

    def finite(formulas: Mapping[str, sp.Expr]) -> dict[str, sp.Expr]:
        """The limits of those formulas that have a finite one."""
        limits = {n: limit_of(scaled(e), step, domains, controls) for n, e in formulas.items()}
        return {n: e for n, e in limits.items() if e is not None and not e.is_infinite}

    def lacking(what: str) -> UnsupportedError:
        return UnsupportedError(
            f"No limit of {what} as {control} → 0 was found that holds across the domains: check "
            "the scaling, narrow a domain on which it depends, or state the limit directly."
        )

    free_entropy = statement.require("free_entropy")
    potentials = finite({"free_entropy": free_entropy}) or finite(
        {"energy": -control * free_entropy}
    )
    if not potentials:
        raise lacking("the free entropy")
    (potential,), equations = potentials.values(), []
    kept = [symbol for symbol in statement.order_parameters if symbol not in scaling]
    conjugates = [symbol for symbol in statement.conjugates if symbol not in scaling]
    if not potential.free_symbols >= {*new, *kept, *conjugates}:
        # A parameter that drops out is fixed at a later order, so each equation keeps its own.
        whole = in_primitives(scaled(free_entropy))
        for symbol in (*new, *kept, *conjugates):
            if (equation := leading_term(whole.diff(symbol), step, domains)) is None:
                raise lacking(f"the equation for {symbol}")
            equations.append(equation)
    stated = {**{s.name: s for s in scaling}, **statement.observables, **statement.conditions}
    limits = finite(stated)
    lost = [name for name in stated if name not in limits]
    return replace(
        statement,
        identities=(),
        notes=(*statement.notes, *_left_out(lost)),
        free_entropy=potentials.get("free_entropy"),
        energy=potentials.get("energy"),
        given_equations=equations,
        order_parameters={symbol: domains[symbol] for symbol in (*new, *kept)},
        conjugates={symbol: domains[symbol] for symbol in conjugates},
        controls=controls,
        observables={n: e for n, e in limits.items() if n not in statement.conditions},
        conditions={n: e for n, e in limits.items() if n in statement.conditions},
        boundary={},
        guesses=(),
    )
