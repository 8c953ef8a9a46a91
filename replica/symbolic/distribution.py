"""Scalar distributions, read from `sympy.stats` into a mixture of three plain kinds."""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from itertools import product

import sympy as sp

from replica.errors import InputError, UnsupportedError
from replica.inputs import exact

MAX_ATOMS = 64

X = sp.Symbol("_x")
"""The variable of every `Density`."""


@dataclass(frozen=True)
class Atom:
    weight: sp.Expr
    value: sp.Expr


@dataclass(frozen=True)
class Gaussian:
    weight: sp.Expr
    mean: sp.Expr
    deviation: sp.Expr


@dataclass(frozen=True)
class Density:
    """The law of shift + scale·X, where X has the density `pdf` between `lower` and `upper`."""

    weight: sp.Expr
    pdf: sp.Expr
    lower: sp.Expr
    upper: sp.Expr
    shift: sp.Expr = sp.S.Zero
    scale: sp.Expr = sp.S.One


Component = Atom | Gaussian | Density


@dataclass(frozen=True)
class Distribution:
    """A mixture whose weights sum to one. Its parameters may hold symbols."""

    components: tuple[Component, ...]

    @classmethod
    def of(cls, variable: sp.Expr) -> "Distribution":
        """The law of an expression in `sympy.stats` variables, such as Bernoulli × Normal."""
        from sympy.stats.rv import RandomSymbol

        random = sorted(variable.atoms(RandomSymbol), key=str)
        finite = [symbol for symbol in random if symbol.pspace.is_Finite]
        outcomes = [_outcomes(symbol) for symbol in finite]
        if sp.prod(map(len, outcomes)) > MAX_ATOMS:
            raise UnsupportedError(f"{variable} takes more than the limit of {MAX_ATOMS} values.")
        components = []
        for choice in product(*outcomes):
            weight = sp.Mul(*(probability for _, probability in choice))
            rest = variable.xreplace({s: v for s, (v, _) in zip(finite, choice, strict=True)})
            components.append(_component(weight, rest, sorted(rest.atoms(RandomSymbol), key=str)))
        return cls(tuple(components))._mapped(exact)

    @property
    def is_discrete(self) -> bool:
        return all(isinstance(component, Atom) for component in self.components)

    @property
    def free_symbols(self) -> set[sp.Symbol]:
        parameters = (getattr(c, f.name) for c in self.components for f in fields(c))
        return set().union(*(parameter.free_symbols for parameter in parameters)) - {X}

    def xreplace(self, rule: dict[sp.Symbol, sp.Expr]) -> "Distribution":
        return self._mapped(lambda parameter: parameter.xreplace(rule))

    def _mapped(self, change: Callable[[sp.Expr], sp.Expr]) -> "Distribution":
        changed = (
            replace(
                component, **{f.name: change(getattr(component, f.name)) for f in fields(component)}
            )
            for component in self.components
        )
        return Distribution(tuple(simplest(c) for c in changed if c.weight != 0))

    def __str__(self) -> str:
        def shown(c: Component) -> str:
            if isinstance(c, Atom):
                law = f"Delta({c.value})"
            elif isinstance(c, Gaussian):
                law = f"Normal({c.mean}, {c.deviation})"
            else:
                law = f"Density({c.shift + c.scale * X}; {c.pdf} on [{c.lower}, {c.upper}])"
            return law if c.weight == 1 else f"({c.weight})*{law}"

        return " + ".join(map(shown, self.components))


def simplest(component: Component) -> Component:
    """A component of no width as the atom that it is."""
    if isinstance(component, Gaussian) and component.deviation == 0:
        return Atom(component.weight, component.mean)
    if isinstance(component, Density) and component.scale == 0:
        return Atom(component.weight, component.shift)
    return component


def is_random(expr: object) -> bool:
    """Whether `expr` holds a `sympy.stats` variable, without importing that slow module."""
    return isinstance(expr, sp.Expr) and any(
        hasattr(part, "pspace") for part in sp.preorder_traversal(expr)
    )


def _outcomes(symbol: sp.Expr) -> list[tuple[sp.Expr, sp.Expr]]:
    return [(sp.S(v), sp.S(p)) for v, p in symbol.pspace.distribution.dict.items()]


def _component(weight: sp.Expr, expr: sp.Expr, random: list[sp.Expr]) -> Component:
    from sympy.stats.crv_types import NormalDistribution

    if not random:
        return Atom(weight, expr)
    dummies = [sp.Dummy() for _ in random]
    plain = expr.xreplace(dict(zip(random, dummies, strict=True)))
    slopes = [plain.diff(dummy) for dummy in dummies]
    shift = plain.xreplace(dict.fromkeys(dummies, sp.S.Zero))
    if not all(symbol.pspace.is_Continuous for symbol in random):
        raise UnsupportedError(f"{expr} takes infinitely many discrete values: truncate it.")
    laws = [symbol.pspace.distribution for symbol in random]
    if any(slope.has(*dummies) for slope in slopes) or any(
        is_random(sp.Add(*_parameters(law))) for law in laws
    ):
        raise UnsupportedError(f"{expr} must be linear in its continuous random variables.")
    if all(isinstance(law, NormalDistribution) for law in laws):
        mean = shift + sp.Add(*(a * law.mean for a, law in zip(slopes, laws, strict=True)))
        widths = [a * law.std for a, law in zip(slopes, laws, strict=True)]
        deviation = widths[0] if len(widths) == 1 else sp.sqrt(sp.Add(*(w**2 for w in widths)))
        return Gaussian(weight, mean, deviation)
    if len(laws) > 1:
        raise UnsupportedError(f"{expr} adds continuous variables that are not all Normal.")
    support = laws[0].set
    if not isinstance(support, sp.Interval):
        raise InputError(f"The support of {expr} must be an interval, not {support}.")
    inside = _inside(laws[0].pdf(X), support)
    return Density(weight, inside, support.inf, support.sup, shift, slopes[0])


def _parameters(law: sp.Basic) -> list[sp.Expr]:
    return [argument for argument in law.args if isinstance(argument, sp.Expr)]


def _inside(pdf: sp.Expr, support: sp.Interval) -> sp.Expr:
    """The density without the case that only says it is zero outside its support."""
    if isinstance(pdf, sp.Piecewise) and len(pdf.args) == 2 and pdf.args[1].expr == 0:
        within = pdf.args[0].cond
        if all(within.subs(X, end) == sp.true for end in (support.inf, support.sup)):
            return pdf.args[0].expr
    return pdf
