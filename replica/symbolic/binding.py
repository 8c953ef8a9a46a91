"""The base of expressions that bind a variable, as an integral does."""

from collections.abc import Callable, Mapping
from functools import cached_property, lru_cache
from types import UnionType

import sympy as sp

from replica.runtime.internals import Replacing
from replica.symbolic import evaluators


class Binding(Replacing):
    """An expression whose arguments are a body, the variable that it binds, and perhaps more."""

    is_commutative = True
    # Even a closed one: SymPy evaluates a number whenever it wonders about its sign.
    is_number = False
    has_fixed_measure = False
    """Whether a derivative simply acts on a smooth body."""
    is_discrete = False
    """Whether the variable runs over single values, each of which counts."""
    operator = ""
    """How plain text writes it before the body, with {x} for the variable and {ends}."""

    @property
    def body(self) -> sp.Expr:
        return self.args[0]

    @property
    def variable(self) -> sp.Symbol:
        return self.args[1]

    @property
    def bound_symbols(self) -> list[sp.Symbol]:
        return [self.variable]

    @property
    def free_symbols(self) -> set[sp.Symbol]:
        return set(self._free)

    @cached_property
    def _free(self) -> frozenset[sp.Symbol]:
        return (free_in(self.body) - {self.variable}).union(*map(free_in, self.args[2:]))

    def __getstate__(self) -> None:
        return None

    def rate(self, x: sp.Symbol, rate_of: Callable[[sp.Expr], sp.Expr]) -> sp.Expr | None:
        """The derivative in x, given a way to those of its parts. None leaves it to SymPy."""
        return None

    def with_body(self, body: sp.Expr) -> sp.Expr:
        return self.func(body, *self.args[1:])

    def renamed(self) -> "Binding":
        """The same expression over a variable that occurs nowhere else."""
        fresh = sp.Dummy(self.variable.name)
        return self.func(self.body.xreplace({self.variable: fresh}), fresh, *self.args[2:])

    def _eval_subs(self, old: sp.Basic, new: sp.Basic) -> sp.Expr:
        if self.variable in old.free_symbols:
            return self.func(*self.args[:2], *(a.subs(old, new) for a in self.args[2:]))
        safe = self.renamed() if self.variable in new.free_symbols else self
        body, variable, *rest = safe.args
        return self.func(body.subs(old, new), variable, *(a.subs(old, new) for a in rest))

    def replaced(self, rule: Mapping[sp.Basic, sp.Basic]) -> sp.Expr:
        if not hasattr(rule, "items"):
            # SymPy's `Transform`, which rewrites forms and renames nothing.
            return self.func(*(argument.xreplace(rule) for argument in self.args))
        free = self.free_symbols
        live = {
            old: new
            for old, new in rule.items()
            if (old in free if old.is_Symbol else self.variable not in old.free_symbols)
        }
        if not live:
            return self
        inside = {old: new for old, new in live.items() if old != self.variable}
        captures = any(self.variable in sp.S(new).free_symbols for new in inside.values())
        body, variable, *rest = (self.renamed() if captures else self).args
        body = body.xreplace(inside) if inside else body
        return self.func(body, variable, *(a.xreplace(live) for a in rest))

    def _eval_is_extended_real(self) -> bool:
        return True


class Implicit(sp.Expr):
    """A number that no kernel computes directly, such as the root of an equation."""

    is_commutative = True
    is_number = False

    def approximated(self, digits: int) -> sp.Expr:
        """An expression that is about this close, and may hold simpler numbers of the kind."""
        raise NotImplementedError

    def _eval_evalf(self, bits: int) -> sp.Expr | None:
        return evaluated_to(self, bits)

    def _eval_is_extended_real(self) -> bool:
        return True


@lru_cache(maxsize=100_000)
def free_in(expr: sp.Basic) -> frozenset[sp.Symbol]:
    """The free symbols of an expression. SymPy would visit a shared part wherever it occurs."""
    if isinstance(expr, sp.Add | sp.Mul | sp.Pow | sp.Function):
        return frozenset().union(*map(free_in, expr.args))
    return frozenset(expr.free_symbols)


def is_affine(expr: sp.Expr, t: sp.Symbol) -> bool:
    """Whether the form of `expr` shows it to be a + b·t."""
    varying = [part for part in expr.args if t in free_in(part)]
    if expr.is_Add or (expr.is_Mul and len(varying) == 1):
        return all(is_affine(part, t) for part in varying)
    return bool(expr == t)


def evaluated_to(closed: sp.Expr, bits: int) -> sp.Expr | None:
    if closed.free_symbols:
        return None
    value = evaluators[-1](closed, int(bits * 0.302) + 2)
    return sp.Float(value, precision=bits) if value else sp.S.Zero


def outermost(expr: sp.Basic, kind: type | UnionType) -> list[sp.Basic]:
    """The subexpressions of this kind that lie inside no `Binding`, each once, in a fixed order."""
    found: dict[sp.Basic, None] = {}
    seen: set[sp.Basic] = set()

    def visit(part: sp.Basic) -> None:
        if part in seen:
            return
        seen.add(part)
        if isinstance(part, kind):
            found[part] = None
        if not isinstance(part, Binding):
            for argument in part.args:
                visit(argument)

    visit(expr)
    return list(found)
