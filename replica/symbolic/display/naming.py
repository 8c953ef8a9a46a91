"""Gives names to the parts of some formulas that recur, or that have no closed form."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import cache, lru_cache
from itertools import count
from typing import Self

import sympy as sp
from sympy.core.function import AppliedUndef

from replica.symbolic.abbreviation import Abbreviation
from replica.symbolic.binding import Binding
from replica.symbolic.display.equal_parts import in_one_form
from replica.symbolic.display.forms import rebuilt, scaled
from replica.symbolic.minimum import Minimizer, Minimum, Prox

# G, H, S and Z are left to the functions that go by those letters.
_CONSTANT_LETTERS, _FUNCTION_LETTERS = "ABFJLMP", "uvwgk"
_LEAST_SAVING, _SHORT, _MOST_NAMES = 4, 7, 24


class Names:
    """`exprs` with names in them, and the `definitions` of those, each before any that it uses.

    A part that holds the variable of an integral is named as a function of it.
    """

    def __init__(
        self, exprs: Sequence[sp.Expr], definitions: Mapping[sp.Expr, sp.Basic] | None = None
    ) -> None:
        self.exprs, self.definitions = list(exprs), dict(definitions or {})
        whole = sp.Tuple(*self._all(), *self.definitions)
        self._taken = {part.name.lstrip("_") for part in whole.atoms(sp.Symbol, AppliedUndef)}

    def _all(self) -> list[sp.Basic]:
        return [*self.exprs, *self.definitions.values()]

    def fresh(self, stems: Iterable[str], numbered: bool = False) -> str:
        stems = list(stems)
        names = (f"{stem}_{k}" if k else stem for k in count(numbered) for stem in stems)
        self._taken.add(name := next(name for name in names if name not in self._taken))
        return name

    def replace(self, rule: Mapping[sp.Expr, sp.Expr]) -> None:
        """Also inside integrals, where substitution would spare their variables."""

        @cache
        def visit(part: sp.Basic) -> sp.Basic:
            if part in rule:
                return rule[part]
            return rebuilt(part, tuple(map(visit, part.args)))

        self.exprs = list(map(visit, self.exprs))
        self.definitions = {name: visit(meaning) for name, meaning in self.definitions.items()}

    def define(self, part: sp.Expr, name: str, arguments: Sequence[sp.Symbol] = ()) -> None:
        called = sp.Function(name)(*arguments) if arguments else sp.Symbol(name)
        self.replace({part: called, -part: -called})
        self.definitions[called] = part

    def bound(self, part: sp.Expr) -> list[sp.Symbol]:
        variables = set().union(*map(_bound_in, self._all()))
        variables |= {a for name in self.definitions for a in name.args if a.name == "omega"}
        return sorted(part.free_symbols & variables, key=str)

    def operators(self) -> Self:
        """Each abbreviation, by its formula, and each proximal operator, by its centre."""
        while calls := sp.Tuple(*self._all()).atoms(Abbreviation):
            # One that stands in the arguments of another waits until that is written out.
            call = max(sp.ordered(calls), key=_size)
            self.abbreviate(call)
            self.definitions |= {
                n: call.written_out for n, m in self.definitions.items() if m == call
            }
        self._rewrite(Minimum, lambda least: least.at_minimizer(least.body))
        omega, found = sp.Symbol("omega"), dict[sp.Expr, str]()

        def called(least: Minimizer) -> sp.Expr:
            if (square := Prox.square(least)) is None or not self.bound(
                centre := Prox(*least.args).centre
            ):
                return least
            h = sp.Symbol("h") if "h" not in map(str, least.free_symbols) else least.variable
            body = least.body.xreplace({square: least.variable - omega}).xreplace(
                {least.variable: h}
            )
            if self.bound(ends := sp.Tuple(*least.args[2:])):
                return least
            if (meaning := Minimizer(body, h, *ends)) not in found:
                found[meaning] = self.fresh(["prox"])
            return sp.Function(found[meaning])(centre)

        self._rewrite(Minimizer, called)
        self.definitions |= {sp.Function(name)(omega): meaning for meaning, name in found.items()}
        return self

    def _rewrite(self, kind: type, change: Callable[..., sp.Expr]) -> None:
        self.replace(
            {part: change(part) for part in sp.ordered(sp.Tuple(*self._all()).atoms(kind))}
        )

    def constants(self) -> Self:
        """Each integral or minimizer that depends on no variable of another."""
        while True:
            parts = (p for expr in self._all() for p in sp.postorder_traversal(expr))
            closed = (
                p for p in parts if isinstance(p, Binding) and p not in self.definitions.values()
            )
            if (part := next((p for p in closed if not self.bound(p)), None)) is None:
                return self
            self.define(part, self.fresh("h" if isinstance(part, Minimizer) else "I", True))

    def recurring(self) -> Self:
        """Each constant tanh that recurs, as τ, and then the parts whose names save the most."""
        parts = (part for expr in self._all() for part in _candidates(expr))
        self.replace(in_one_form(p for p in parts if p.is_Add or p.is_Mul))
        calls = Counter(p for e in self._all() for p in _candidates(e) if isinstance(p, sp.tanh))
        for call in (call for call, n in calls.items() if n > 1 and not self.bound(call)):
            self.define(call, self.fresh(["tau"]))
        for _ in range(_MOST_NAMES):
            seen = Counter(part for expr in self._all() for part in _candidates(expr))
            savings = {p: (n - 1) * (_size(p) - 2) - 2 for p, n in seen.items() if n > 1}
            # A short sum, such as q - R², reads better than a name.
            savings = {
                p: s
                for p, s in savings.items()
                if _size(p) > _SHORT or self.bound(p) or _is_frequent(p, seen[p])
            }
            # A logarithm stays in sight, and so does a formula that has its own left side.
            savings = {p: s for p, s in savings.items() if p.func != sp.log and p not in self.exprs}
            best = max(sp.ordered(savings), key=savings.__getitem__, default=None)
            if best is None or savings[best] < _LEAST_SAVING:
                break
            self.abbreviate(best)
        return self

    def without_trivial(self, kept: Collection[sp.Expr]) -> Self:
        """Writes out each name that has come to mean a number or another name, unless `kept`."""
        for name in [name for name in self.definitions if name not in kept]:
            meaning = self.definitions[name]
            twins = (
                n
                for n, m in self.definitions.items()
                if n != name and n.args == name.args and m == meaning
            )
            meaning = next(twins, meaning)
            if meaning.is_Atom or _is_name(meaning):
                del self.definitions[name]
                calls = sp.Tuple(*self._all()).atoms(name.func) if name.args else {name}
                self.replace(
                    {c: meaning.xreplace(dict(zip(name.args, c.args, strict=True))) for c in calls}
                )
        return self

    def without_minuses(self, kept: Collection[sp.Expr]) -> Self:
        """Changes the sign of each constant, unless `kept`, whose every term has a minus."""
        for name in [name for name in self.definitions if name.is_Symbol and name not in kept]:
            meaning = self.definitions[name]
            if meaning.is_Add and all(t.as_coeff_Mul()[0].is_negative for t in meaning.args):
                self.replace({name: -name})
                self.definitions[name] = scaled(meaning, sp.S.NegativeOne)
        return self

    def without_unused(self) -> Self:
        """Drops each definition that no formula needs, directly or through another."""
        needed, waiting = list(self.exprs), dict(self.definitions)
        while used := [n for n in waiting if sp.Tuple(*needed).has(n.func if n.args else n)]:
            needed += [waiting.pop(name) for name in used]
        self.definitions = {n: e for n, e in self.definitions.items() if n not in waiting}
        return self

    def abbreviate(self, part: sp.Expr) -> None:
        """Names a part. A function that has a name already keeps it, in any other variables."""
        arguments = self.bound(part)
        for name, meaning in self.definitions.items():
            if arguments and len(name.args) == len(arguments) and meaning != part:
                rule = dict(zip(name.args, arguments, strict=True))
                if meaning.xreplace(rule) == part:
                    self.replace({part: name.func(*arguments), -part: -name.func(*arguments)})
                    return
        self.define(
            part, self.fresh(_FUNCTION_LETTERS if arguments else _CONSTANT_LETTERS), arguments
        )


def _candidates(expr: sp.Basic, is_argument: bool = False) -> Iterator[sp.Expr]:
    """Sums, calls and whole arguments, with the sign that has fewer minuses."""
    is_whole = expr.is_Add or is_argument or isinstance(expr, sp.Function | Binding)
    if is_whole and not _is_name(expr) and isinstance(expr, sp.Expr) and not expr.is_Matrix:
        yield -expr if expr.is_Mul and expr.could_extract_minus_sign() else expr
    for argument in expr.args:
        yield from _candidates(argument, isinstance(expr, sp.Function))


@lru_cache(maxsize=8192)
def _bound_in(expr: sp.Basic) -> frozenset[sp.Symbol]:
    """The variables of all the integrals, minima, sums and products in a formula."""
    own = expr.bound_symbols if isinstance(expr, Binding | sp.Sum | sp.Product) else ()
    return frozenset(own).union(*map(_bound_in, expr.args))


def _is_frequent(part: sp.Expr, count: int) -> bool:
    """Whether an integral recurs so often that it needs a name, however short it is."""
    return isinstance(part, Binding) and count > 2


def _is_name(expr: sp.Basic) -> bool:
    """Whether this is a call such as u(t), which no name would shorten."""
    return isinstance(expr, AppliedUndef) and all(argument.is_Atom for argument in expr.args)


@cache
def _size(expr: sp.Basic) -> int:
    """About how many signs it takes to write."""
    if _is_name(expr):
        return 1
    if expr.is_Pow and expr.exp.is_Number:
        return _size(expr.base) + 1
    return sum(map(_size, expr.args)) + (len(expr.args) - 1 if expr.is_Add else not expr.is_Mul)
