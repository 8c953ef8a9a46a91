"""Kinks and steps, all reduced to one primitive so that later passes meet a single case."""

from collections.abc import Collection
from functools import lru_cache, partial, reduce

import sympy as sp
from sympy.printing.printer import Printer

from replica.runtime.internals import imported
from replica.symbolic.binding import Binding, free_in
from replica.symbolic.constants import sign_of_constant
from replica.symbolic.signs import Positive, sign_of


class Switch(sp.Function):
    """Switch(x, above, below) is `above` where x > 0, and `below` elsewhere.

    Its derivative is that of the arms. The average that contains it adds the term of the jump.
    """

    nargs = 3

    @classmethod
    def eval(cls, x: sp.Expr, above: sp.Expr, below: sp.Expr) -> sp.Expr | None:
        if above == below:
            return above
        if x.is_number and not x.has(Binding) and (sign := sign_of_constant(x)) is not None:
            return above if sign > 0 else below
        inner = next((s for s in _switches(x)), None)
        if inner is not None:
            arms = (cls(x.xreplace({inner: arm}), above, below) for arm in inner.args[1:])
            return cls(inner.args[0], *arms)
        return None

    @property
    def is_continuous(self) -> bool:
        """True where that is evident, as for an absolute value or a maximum."""
        x, above, below = self.args
        return any(above - below - k * x == 0 for k in (1, -1, 2, -2))

    def _eval_derivative(self, symbol: sp.Symbol) -> sp.Expr:
        x, above, below = self.args
        return self.func(x, above.diff(symbol), below.diff(symbol))

    def _eval_rewrite_as_Piecewise(self, *args: sp.Expr, **hints: object) -> sp.Expr:
        return sp.Piecewise((args[1], args[0] > 0), (args[2], True))

    def _eval_evalf(self, bits: int) -> None:
        return None

    def _numpycode(self, printer: Printer) -> str:
        x, above, below = map(printer._print, self.args)
        return f"{imported(printer, 'numpy.where')}({x} > 0, {above}, {below})"

    def _mpmathcode(self, printer: Printer) -> str:
        x, above, below = map(printer._print, self.args)
        return f"({above} if {x} > 0 else {below})"

    _pythoncode = _mpmathcode

    @property
    def step_argument(self) -> sp.Expr | None:
        """x, if this is the unit step Θ(x)."""
        return {(1, 0): self.args[0], (0, 1): -self.args[0]}.get(self.args[1:])

    @property
    def cases(self) -> list[tuple[sp.Expr, sp.Expr]]:
        """Each arm and what is positive there, nested ones too. The first that holds counts."""
        x, above, below = self.args
        if isinstance(above, Switch) and not isinstance(below, Switch):
            x, above, below = -x, below, above
        return [(above, x), *(below.cases if isinstance(below, Switch) else [(below, sp.S.One)])]

    def _latex(self, printer: Printer) -> str:
        if self.step_argument is not None:
            return rf"\Theta\left({printer._print(self.step_argument)}\right)"
        *first, (last, _) = (map(printer._print, case) for case in self.cases)
        cases = "".join(rf"{arm} & {x} > 0 \\ " for arm, x in first)
        cases += rf"{last} & \text{{otherwise}}"
        return rf"\left(\begin{{cases}} {cases} \end{{cases}}\right)"


class Guarded(Switch):
    """A breakpoint, with a stand-in where it is not real. A test that holds it stays whole."""


def _switches(expr: sp.Expr) -> list[Switch]:
    if isinstance(expr, Binding | Guarded):
        return []
    return [expr] if isinstance(expr, Switch) else [s for a in expr.args for s in _switches(a)]


KINKED = (sp.Heaviside, sp.Abs, sp.sign, sp.Max, sp.Min, sp.Piecewise)


def switched(expr: sp.Expr, integrated: frozenset[sp.Symbol] | None = None) -> sp.Expr:
    """`expr` with every step, absolute value, maximum and case written as a `Switch`.

    A step has a value of its own at zero, such as sign(0) = 0, which costs a second switch. It is
    left out where the argument holds an `integrated` variable, since no integral sees one point.
    None stands for all variables, as those of a loss will be integrated over later.
    """
    if not expr.has(*KINKED):
        return expr
    if isinstance(expr, sp.Piecewise):
        result = sp.nan
        for value, condition in reversed(expr.args):
            result = _where(condition, switched(value, integrated), result, integrated)
        return result
    if integrated is not None and isinstance(expr, Binding) and not expr.is_discrete:
        integrated |= {expr.variable}
    args = [switched(argument, integrated) for argument in expr.args]
    if isinstance(expr, sp.Heaviside | sp.sign):
        x, (below, at_zero) = args[0], (0, args[1]) if isinstance(expr, sp.Heaviside) else (-1, 0)
        # An argument with cases of its own can be zero on a whole stretch.
        can_tie = x.has(Switch) or (integrated is not None and not integrated & x.free_symbols)
        return Switch(x, 1, Switch(-x, below, at_zero) if can_tie else below)
    if isinstance(expr, sp.Abs):
        return Switch(args[0], args[0], -args[0])
    if isinstance(expr, sp.Max):
        return reduce(lambda a, b: Switch(b - a, b, a), args)
    if isinstance(expr, sp.Min):
        return reduce(lambda a, b: Switch(b - a, a, b), args)
    return expr.func(*args)


def _where(
    condition: sp.Basic, then: sp.Expr, otherwise: sp.Expr, integrated: frozenset[sp.Symbol] | None
) -> sp.Expr:
    where = partial(_where, integrated=integrated)
    if condition in (sp.true, sp.false):
        return then if condition else otherwise
    if isinstance(condition, sp.And):
        return reduce(lambda rest, part: where(part, rest, otherwise), condition.args, then)
    if isinstance(condition, sp.Or):
        return reduce(lambda rest, part: where(part, then, rest), condition.args, otherwise)
    if not isinstance(condition, sp.Rel):
        return where(sp.to_nnf(condition), then, otherwise)
    x = switched(condition.lhs - condition.rhs, integrated)
    if condition.rel_op in ("==", "!="):
        equal, unequal = (then, otherwise) if condition.rel_op == "==" else (otherwise, then)
        return Switch(x, unequal, Switch(-x, unequal, equal))
    x = x if condition.rel_op in (">", "<=") else -x
    return Switch(x, then, otherwise) if condition.rel_op in "><" else Switch(x, otherwise, then)


def decided(expr: sp.Expr, positive: Positive) -> sp.Expr:
    """`expr` with each switch whose test has a known sign replaced by its arm."""
    return _decided(expr, frozenset(positive))


@lru_cache(maxsize=100_000)
def _decided(expr: sp.Expr, positive: frozenset[sp.Expr]) -> sp.Expr:
    return expr.replace(
        lambda part: isinstance(part, Switch) and bool(sign_of(part.args[0], positive)),
        lambda part: part.args[1 if sign_of(part.args[0], positive) == 1 else 2],
    )


@lru_cache(maxsize=100_000)
def is_kinked(expr: sp.Basic, t: sp.Symbol) -> bool:
    """Whether a kink or a step lies in a part of `expr` that depends on t."""
    if t not in free_in(expr):
        return False
    return isinstance(expr, (Switch, *KINKED)) or any(is_kinked(part, t) for part in expr.args)


def step_coefficients(expr: sp.Basic, controls: Collection[sp.Symbol]) -> set[sp.Expr]:
    """The formulas in `controls` that are the argument of a step, or multiply a symbol in one.

    Where one vanishes the step has no place, as that of sign((a - b)·t) has none at a = b.
    """
    tests = [step.args[0] for step in expr.atoms(Switch, sp.Heaviside, sp.sign, sp.Abs)]
    tests += [relation.lhs - relation.rhs for relation in expr.atoms(sp.Rel)]
    found = set()
    for test in (test for test in tests if test.has(*controls) and not test.has(Binding)):
        others = test.free_symbols - set(controls)
        slopes = (sp.factor_terms(test.diff(symbol)) for symbol in others)
        found |= {s.as_independent(*others, as_Add=False)[0] for s in slopes} or {test}
    return {coefficient for coefficient in found if coefficient.free_symbols}
