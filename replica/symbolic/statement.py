"""A theory as pure SymPy: all that series, kernels and phases are computed from."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property, lru_cache
from typing import Any, TypeVar

import sympy as sp

from replica.controls import Values, substitute
from replica.errors import UnsupportedError
from replica.symbolic.annotations import Hints, Labels
from replica.symbolic.average import in_primitives
from replica.symbolic.binding import Binding
from replica.symbolic.data import Mean
from replica.symbolic.display.columns import in_a_column
from replica.symbolic.equations import Equations, arranged
from replica.symbolic.passes.gradient import gradient
from replica.symbolic.passes.nesting import convolved
from replica.symbolic.passes.substitution import strictly
from replica.symbolic.passes.textbook import tidied
from replica.symbolic.premise import Premise
from replica.symbolic.switch import step_coefficients

Domain = tuple[sp.Expr, sp.Expr]
Derived = TypeVar("Derived")


@dataclass(frozen=True, eq=False)
class _Mathematics:
    """What the states are. The fields are those of `replica.Theory`, which checks them."""

    free_entropy: sp.Expr | None = None
    energy: sp.Expr | None = None
    """Stands for the free entropy at T = 0, where that diverges: minus it is made stationary."""
    given_equations: Sequence[sp.Expr] = ()
    """Expressions that vanish, for a theory without a potential."""
    order_parameters: Mapping[sp.Symbol, Domain] = field(default_factory=dict)
    conjugates: Mapping[sp.Symbol, Domain] = field(default_factory=dict)
    controls: Mapping[sp.Symbol, Domain] = field(default_factory=dict)
    observables: Mapping[str, sp.Expr] = field(default_factory=dict)
    extremum: Mapping[sp.Symbol, str] = field(default_factory=dict)
    conditions: Mapping[str, sp.Expr] = field(default_factory=dict)
    admissible: Sequence[sp.Expr] = ()
    """Formulas that are positive where the integrals behind the potential converge. A root at
    which one is not is a root of its continuation, and no state."""
    boundary: Mapping[str, "Statement"] = field(default_factory=dict)
    """States that compete with the saddle points, by name. Each is a formula."""
    walls: bool = False
    """True if a state can also be pressed against an end, without solving its equation."""


@dataclass(frozen=True, eq=False)
class Statement(Labels, Hints, _Mathematics):
    """A theory, with how to search it and what to call its results."""

    breaks: "Statement | None" = None
    """The theory with a step less, from whose solution this one's is sought."""
    otherwise: "Statement | None" = None
    """A theory of the same depth, to be tried where this one has no solution."""
    deeper: "Statement | None" = None
    """The theory with more steps that this one stands in for, where those collapse."""
    premises: Sequence[Premise[Any]] = ()
    """What its derivation assumed of controls that were left open."""

    def __post_init__(self) -> None:
        for name in ("order_parameters", "conjugates", "controls"):
            domains = {s: (sp.S(a), sp.S(b)) for s, (a, b) in getattr(self, name).items()}
            object.__setattr__(self, name, domains)

    def __getstate__(self) -> dict[str, object]:
        return {f.name: getattr(self, f.name) for f in fields(self)}

    def remembered(self, key: Hashable, derive: Callable[[], Derived]) -> Derived:
        """What `derive` gives, computed once for this statement, such as a kernel."""
        memory = self.__dict__.setdefault("_memory", {})
        if key not in memory:
            # Of two threads, both go on with what the first one stored.
            memory.setdefault(key, derive())
        found: Derived = memory[key]
        return found

    def relabelled(self, **labels: object) -> "Statement":
        """This statement under other words or hints. What was searched for it is kept."""
        twin = replace(self, **labels)  # type: ignore[arg-type]
        twin.__dict__["unlabelled"] = self
        return twin

    @cached_property
    def unlabelled(self) -> "Statement":
        return self

    def require(self, name: str) -> sp.Expr:
        if getattr(self, name) is None:
            instead = "see its energy, as T = 0" if self.energy is not None else "see `equations`"
            raise UnsupportedError(f"This theory has no {name.replace('_', ' ')}: {instead}.")
        return getattr(self, name)

    @cached_property
    def potential(self) -> sp.Expr | None:
        """What is stationary, and by which coexisting states are ranked."""
        return self.free_entropy if self.energy is None else -self.energy

    @cached_property
    def domains(self) -> dict[sp.Symbol, Domain]:
        return {**self.order_parameters, **self.conjugates}

    @cached_property
    def decades(self) -> dict[sp.Symbol, int]:
        return dict(self.units)

    @cached_property
    def positive(self) -> frozenset[sp.Expr]:
        """The distances from each parameter to the ends of its domain."""
        return frozenset(gaps({**self.controls, **self.domains}))

    @cached_property
    def numerical(self) -> "Statement":
        """This statement with its nested averages as convolutions, where they can be."""

        def changed(expr: sp.Expr | None) -> sp.Expr | None:
            if expr is None or not sp.S(expr).has(Binding, sp.Integral):
                return expr
            plain = in_primitives(expr)
            return expr if (found := convolved(plain, self.positive)) == plain else found

        potentials = {name: changed(getattr(self, name)) for name in ("free_entropy", "energy")}
        if all(expr is getattr(self, name) for name, expr in potentials.items()):
            return self
        return replace(self, **potentials)  # type: ignore[arg-type]

    @cached_property
    def residuals(self) -> dict[sp.Symbol, sp.Expr]:
        """The expression that vanishes at a solution, for each parameter."""
        if self.given_equations or self.potential is None:
            return dict(zip(self.domains, map(in_primitives, self.given_equations), strict=True))
        return gradient(in_primitives(self.potential), list(self.domains), self.positive)

    @cached_property
    def explicit(self) -> dict[sp.Symbol, tuple[sp.Symbol, sp.Expr]]:
        """The conjugates that equations give outright: the equation's key, and the value."""
        free = set(self.conjugates)
        found: dict[sp.Symbol, tuple[sp.Symbol, sp.Expr]] = {}
        for parameter in self.order_parameters if free and not self.given_equations else ():
            if len(present := self.residuals[parameter].free_symbols & free) == 1:
                (conjugate,) = present
                residual = self.residuals[parameter].xreplace({c: v for c, (_, v) in found.items()})
                slope = residual.diff(conjugate)
                if conjugate not in slope.free_symbols and not slope.has(Binding) and slope != 0:
                    rest = sp.Add.make_args(residual.xreplace({conjugate: sp.S.Zero}))
                    found[conjugate] = parameter, sp.Add(*(-term / slope for term in rest))
                    free.remove(conjugate)
        return found

    @cached_property
    def unknowns(self) -> list[sp.Symbol]:
        """The parameters that are left to solve for, once the explicit ones are known."""
        return [parameter for parameter in self.domains if parameter not in self.explicit]

    @cached_property
    def implicit(self) -> list[sp.Expr]:
        """The residuals that determine the unknowns."""
        used = {key for key, _ in self.explicit.values()}
        return [residual for key, residual in self.residuals.items() if key not in used]

    @cached_property
    def normals(self) -> dict[sp.Symbol, sp.Expr]:
        """For each unknown, its own residual, or that of the conjugate which its own gives."""
        conjugate_of = {key: conjugate for conjugate, (key, _) in self.explicit.items()}
        residuals = self.residuals | dict(self.identities)
        return {p: residuals[conjugate_of.get(p, p)] for p in self.unknowns}

    @cached_property
    def equations(self) -> Equations:
        solved = {key: (c, value) for c, (key, value) in self.explicit.items()}
        return Equations(
            sp.Eq(solved[key][0], tidied(solved[key][1], self.positive), evaluate=False)
            if key in solved
            else arranged(tidied(residual, self.positive), self.controls)
            for key, residual in (self.residuals | dict(self.identities)).items()
            if key in self.residuals
        )

    @cached_property
    def outputs(self) -> dict[str, sp.Expr]:
        """Everything that a point reports, in the order in which it does."""
        potentials = {"free_entropy": self.free_entropy, "energy": self.energy}
        return {
            **{parameter.name: parameter for parameter in self.order_parameters},
            **{name: sp.S(expr) for name, expr in self.observables.items()},
            # A regime may rank its states by a potential that is scaled, and report its limit.
            **{n: sp.S(self.observables.get(n, e)) for n, e in potentials.items() if e is not None},
            **self.conditions,
            **{conjugate.name: conjugate for conjugate in self.conjugates},
        }

    @property
    def stated(self) -> sp.Tuple:
        """Every output and given equation, for a look at what they hold."""
        return sp.Tuple(*self.outputs.values(), *self.given_equations)

    @cached_property
    def step_coefficients(self) -> set[sp.Expr]:
        return step_coefficients(self.stated, self.controls)

    def degenerate(self, values: Values) -> dict[str, sp.Expr]:
        """The controls whose values change the form of the equations, and must be written in.

        A zero may bring a symmetry, and a step with a coefficient that vanishes is no step.
        """
        flat = (c for c in self.step_coefficients if substitute(c, values) == 0)
        named = {control.name for c in flat for control in c.free_symbols}
        return {name: value for name, value in values.items() if value == 0 or name in named}

    def require_premises(self, values: Values) -> None:
        for premise in self.premises:
            premise.require(values)

    def kind_of(self, name: str) -> str:
        """The transition at which this condition fails, or this parameter leaves its domain."""
        return self.kinds.get(name, "rsb" if name == "replicon" else "capacity")

    def known(self, values: Values) -> dict[str, sp.Expr]:
        """Those of a model's controls that this statement has."""
        return {control.name: values[control.name] for control in self.controls}

    def at(self, values: Values) -> "Statement":
        """This statement with controls replaced by numbers, or by expressions in other symbols."""
        self.require_premises(values)
        rule = {c: values[c.name] for c in self.controls if values.get(c.name, c) != c}
        return _at(self, frozenset(rule.items())) if rule else self

    def _at(self, rule: dict[sp.Symbol, sp.Expr]) -> "Statement":
        controls = {c: domain for c, domain in self.controls.items() if c not in rule}
        for control, value in rule.items():
            for symbol in sorted(value.free_symbols - set(controls), key=str):
                controls[symbol] = self.controls[control] if value == symbol else (-sp.oo, sp.oo)
        return self.substituted(rule, strictly, controls=controls)

    @cached_property
    def in_full(self) -> "Statement":
        """This statement with each average over a table as a sum, which can be expanded."""

        def written(expr: sp.Expr, rule: object) -> sp.Expr:
            return expr.replace(lambda part: isinstance(part, Mean), lambda m: m.as_terms_of_rows())

        return self.substituted({}, written) if self.stated.has(Mean) else self

    def restricted(self, rule: Mapping[sp.Symbol, sp.Expr]) -> "Statement":
        """This statement on the subspace where some parameters take these values."""

        def kept(mapping: Mapping[sp.Symbol, Derived]) -> dict[sp.Symbol, Derived]:
            return {symbol: entry for symbol, entry in mapping.items() if symbol not in rule}

        narrowed = replace(
            self,
            order_parameters=kept(self.order_parameters),
            conjugates=kept(self.conjugates),
            extremum=kept(self.extremum),
            guesses=[kept(guess) for guess in self.guesses],
            given_equations=list(kept(self.residuals).values()) if self.given_equations else (),
            observables={**{symbol.name: symbol for symbol in rule}, **self.observables},
            identities=(),
        )
        return narrowed.substituted(dict(rule))

    def renamed(self, rule: dict[sp.Symbol, sp.Symbol]) -> "Statement":
        """This statement with other symbols for some parameters."""
        keyed = ("order_parameters", "conjugates", "extremum")
        changes = {n: {rule.get(p, p): v for p, v in getattr(self, n).items()} for n in keyed}
        return replace(self, **changes).substituted(dict(rule))  # type: ignore[arg-type]

    def substituted(
        self,
        rule: dict[sp.Symbol, sp.Expr],
        how: Callable[[sp.Expr, dict[sp.Symbol, sp.Expr]], sp.Expr] = sp.Expr.xreplace,
        **changes: Any,
    ) -> "Statement":
        def put(part: Any) -> Any:
            if isinstance(part, sp.Basic):
                return how(part, rule)
            if isinstance(part, Premise):
                return part.xreplace(rule)
            if isinstance(part, Statement):
                return part.substituted(rule, how, **changes)
            if isinstance(part, Mapping):
                return {key: put(value) for key, value in part.items()}
            return tuple(map(put, part)) if isinstance(part, list | tuple) else part

        return Statement(
            **{**{f.name: put(getattr(self, f.name)) for f in fields(self)}, **changes}
        )

    def latex(self) -> str:
        """The potential and the equations; for a formula, the observables."""
        if not self.domains:
            shown = self.outputs
        else:
            shown = {n: e for n, e in self.outputs.items() if n in ("free_entropy", "energy")}
        rows = [(sp.Symbol(name), expr) for name, expr in shown.items()]
        return f"${in_a_column([*rows, *(equation.args for equation in self.equations)])}$"


@lru_cache(maxsize=256)
def _at(statement: Statement, rule: frozenset[tuple[sp.Symbol, sp.Expr]]) -> Statement:
    return statement._at(dict(sorted(rule, key=str)))


def gaps(domains: Mapping[sp.Symbol, Domain]) -> list[sp.Expr]:
    """Expressions that these domains make positive, such as q, 1 - q and q - R²."""
    found = []
    for symbol, (lower, upper) in domains.items():
        sides = [gap for gap in (symbol - lower, upper - symbol) if not gap.has(sp.oo, -sp.oo)]
        found += sides
        if len(sides) == 2 and lower == -upper:
            found.append(sp.numer(sp.together(upper**2 - symbol**2)))
        if lower.is_number and lower > 0:
            found.append(symbol)
    return found


def is_infinite_output(output: sp.Expr) -> bool:
    """Whether an output is ±oo, or oo times an unknown, whose sign it then takes."""
    return bool({sp.oo, -sp.oo} & set(sp.Mul.make_args(output)))
