"""Minima over one variable: what a thermal average becomes as T → 0."""

from collections.abc import Callable

import sympy as sp
from sympy.printing.printer import Printer

from replica.errors import UnsupportedError
from replica.symbolic.binding import Binding
from replica.symbolic.code.calls import minimizer_code
from replica.symbolic.passes.breakpoints import Piece, between_walls, joined, pieces
from replica.symbolic.signs import Positive, factored
from replica.symbolic.switch import Switch, switched


class Solution(Binding):
    """The value of its variable at which `equation` vanishes."""

    @property
    def equation(self) -> sp.Expr:
        raise NotImplementedError

    @property
    def rising(self) -> sp.Expr:
        """A function with the same zero that rises on the whole line, for Newton's method."""
        return self.equation

    def _eval_derivative(self, symbol: sp.Symbol) -> sp.Expr:
        if symbol not in self.free_symbols:
            return sp.S.Zero
        equation, h = self.equation, self.variable
        return (-equation.diff(symbol) / equation.diff(h)).xreplace({h: self})

    def _numpycode(self, printer: Printer) -> str:
        return minimizer_code(self.rising, self.variable, printer)

    _mpmathcode = _pythoncode = _numpycode


class ZeroOf(Solution):
    """ZeroOf(g, x) is the x at which a function g that never falls passes through zero."""

    operator = "zero in {x} of"

    def __new__(cls, body: sp.Expr, variable: sp.Symbol) -> sp.Expr:
        return sp.Expr.__new__(cls, body, variable)

    @property
    def equation(self) -> sp.Expr:
        return self.body

    def _latex(self, printer: Printer) -> str:
        x, g = printer._print(self.variable), printer._print(self.body)
        return rf"\left[{x} : {g} = 0\right]"


def continued(g: sp.Expr, x: sp.Symbol, lower: sp.Expr, upper: sp.Expr) -> sp.Expr:
    """A function between two ends, continued beyond them with the slope 1."""
    found = g
    for end, side in ((lower, -1), (upper, 1)):
        if not end.is_infinite:
            found = Switch(side * (x - end), g.xreplace({x: end}) + x - end, found)
    return found


class Minimizer(Solution):
    """Minimizer(f, h) is the h at which a smooth, strictly convex f is least.

    Two further arguments are the ends of an interval to which its convexity is confined. The
    minimizer then has a meaning only while it lies between them.
    """

    operator = "argmin over {x} of"

    def __new__(cls, body: sp.Expr, variable: sp.Symbol, *ends: sp.Expr) -> sp.Expr:
        return sp.Expr.__new__(cls, body, variable, *ends)

    @property
    def equation(self) -> sp.Expr:
        return self.body.diff(self.variable)

    @property
    def rising(self) -> sp.Expr:
        return continued(self.equation, self.variable, *(self.args[2:] or (-sp.oo, sp.oo)))

    def _latex(self, printer: Printer) -> str:
        h, f = printer._print(self.variable), printer._print(self.body)
        if ends := [printer._print(end) for end in self.args[2:]]:
            h = rf"{h} \in ({', '.join(ends)})"
        return rf"\left[\operatorname*{{arg\,min}}_{{{h}}} \left({f}\right)\right]"


class Prox(Minimizer):
    """A minimizer of cost(h) + (h - centre)²/(2·softness), which prints as prox(centre)."""

    @staticmethod
    def square(least: Binding) -> sp.Expr | None:
        """h - centre, if the body has this form."""
        h = least.variable
        powers = (f for term in sp.Add.make_args(least.body) for f in sp.Mul.make_args(term))
        bases = (f.base for f in powers if f.is_Pow and f.exp == 2 and f.base.is_Add)
        found = [base for base in bases if base.diff(h) in (1, -1) and base.free_symbols - {h}]
        return max(found, key=sp.count_ops, default=None)

    @property
    def centre(self) -> sp.Expr:
        square = Prox.square(self)
        return sp.nan if square is None else self.variable - square * square.diff(self.variable)

    def _sympystr(self, printer: Printer) -> str:
        if self.centre is sp.nan:
            return str(printer._print(Minimizer(*self.args)))
        return str(printer._print(sp.Function("prox")(self.centre)))

    _latex = _sympystr


class Minimum(Binding):
    """Minimum(f, h) is the least value of a smooth, strictly convex f."""

    operator = "min over {x} of"

    def __new__(cls, body: sp.Expr, variable: sp.Symbol, *ends: sp.Expr) -> sp.Expr:
        return sp.Expr.__new__(cls, body, variable, *ends)

    def at_minimizer(self, expr: sp.Expr) -> sp.Expr:
        return expr.xreplace({self.variable: Minimizer(*self.args)})

    def _eval_derivative(self, symbol: sp.Symbol) -> sp.Expr:
        if symbol not in self.free_symbols:
            return sp.S.Zero
        return self.at_minimizer(self.body.diff(symbol))

    def _numpycode(self, printer: Printer) -> str:
        return f"({printer._print(self.at_minimizer(self.body))})"

    _mpmathcode = _pythoncode = _numpycode

    def _latex(self, printer: Printer) -> str:
        h, f = printer._print(self.variable), printer._print(self.body)
        return rf"\left[\min_{{{h}}} \left({f}\right)\right]"


class Proximal:
    """The h that minimizes cost(h) + (h - centre)²/(2·softness), in cases by `centre`.

    The cost is convex, and may be infinite outside an interval. For any other, see `Envelope`.
    """

    def __init__(
        self, cost: sp.Expr, h: sp.Symbol, centre: sp.Symbol, softness: sp.Expr, positive: Positive
    ) -> None:
        self._h, self._centre, self._softness, self._positive = h, centre, softness, positive
        parts = pieces(cost, h, positive)
        if parts is None:
            raise UnsupportedError(f"Cannot order the kinks of {cost}: give its parameters values.")
        self._cases = self._of_convex(between_walls(parts))

    @property
    def smooth_where(self) -> sp.Expr:
        """A formula that is positive if the minimizer is a continuous function of the centre."""
        return sp.S.One

    def minimum(self) -> sp.Expr:
        """The least value of the sum, which is the Moreau envelope of the cost."""
        return self._in_cases(self._least)

    def conjugate(self) -> sp.Expr:
        """centre²/(2·softness) less the minimum: the greatest value of a Legendre transform."""

        def greatest(point: sp.Expr, cost: sp.Expr) -> sp.Expr:
            value = self._centre**2 / (2 * self._softness) - self._least(point, cost)
            return value if value.has(Binding) else factored(value, self._positive)

        return self._in_cases(greatest)

    def at_minimizer(self, f: sp.Expr) -> sp.Expr:
        """A function of h, at the minimizer."""
        return self._in_cases(lambda point, cost: switched(f.xreplace({self._h: point})))

    def _least(self, point: sp.Expr, cost: sp.Expr) -> sp.Expr:
        if isinstance(point, Minimizer):
            return Minimum(*point.args)
        return factored(self._total(cost).xreplace({self._h: point}), self._positive)

    def cost(self) -> sp.Expr:
        """The cost alone, at the minimizer."""
        return self._in_cases(lambda point, cost: cost.xreplace({self._h: point}))

    def beyond_zero(self, direction: int) -> sp.Expr:
        """1 where the minimizer has the sign of `direction`, and otherwise 0."""

        def beyond(point: sp.Expr, cost: sp.Expr) -> sp.Expr:
            if isinstance(point, Minimizer):
                point = -point.rising.xreplace({self._h: sp.S.Zero})
            return Switch(direction * point, 1, 0)

        return self._in_cases(beyond)

    def _in_cases(self, value: Callable[..., sp.Expr]) -> sp.Expr:
        parts = [(lower, sp.oo, value(point, cost)) for lower, point, cost in self._cases]
        return joined(parts, self._centre)

    def _total(self, cost: sp.Expr) -> sp.Expr:
        return cost + (self._h - self._centre) ** 2 / (2 * self._softness)

    # Each case is the centre from which it holds, the minimizer, and the cost's formula there.

    def _of_convex(self, parts: list[Piece], confined: bool = False) -> list[Piece]:
        """With `confined`, a piece's formula need not be convex beyond its own ends."""
        h, cases = self._h, []

        def reached_from(point: sp.Expr, cost: sp.Expr) -> sp.Expr:
            return point + self._softness * cost.diff(h).xreplace({h: point})

        for index, (lower, upper, cost) in enumerate(parts):
            start = lower
            if not index and lower != -sp.oo:
                cases.append((-sp.oo, lower, cost))
                start = reached_from(lower, cost)
            elif index:
                start, stuck = reached_from(lower, cost), reached_from(lower, parts[index - 1][2])
                if sp.expand(start - stuck) != 0:
                    cases.append((stuck, lower, cost))
            is_whole = not confined or (lower, upper) == (-sp.oo, sp.oo)
            cases.append(
                (start, self._smooth_minimizer(cost, *[lower, upper] * (not is_whole)), cost)
            )
        if (wall := parts[-1][1]) != sp.oo:
            cases.append((reached_from(wall, cost), wall, cost))
        if any(start.has(sp.zoo, sp.nan) or start.is_infinite for start, *_ in cases[1:]):
            raise UnsupportedError(
                "At T = 0 a cost needs a finite slope at its walls and kinks: move the wall "
                "inwards a little, or set T > 0."
            )
        return cases

    def _smooth_minimizer(self, cost: sp.Expr, *ends: sp.Expr) -> sp.Expr:
        h, slope = self._h, cost.diff(self._h)
        if h in slope.diff(h).free_symbols:
            return Minimizer(self._total(cost), h, *ends)
        pull = self._softness * slope.xreplace({h: sp.S.Zero})
        return (self._centre - pull) / (1 + self._softness * slope.diff(h))


class Projection(Proximal):
    """The same for a cost that is 0 from `lower` to `upper`, and infinite elsewhere."""

    def __init__(
        self,
        lower: sp.Expr,
        upper: sp.Expr,
        h: sp.Symbol,
        centre: sp.Symbol,
        softness: sp.Expr,
        positive: Positive,
    ) -> None:
        super().__init__(sp.S.Zero, h, centre, softness, positive)
        cases = [(-sp.oo, lower)] * (not lower.is_infinite)
        if lower != upper:
            cases += [(lower, centre), *[(upper, upper)] * (not upper.is_infinite)]
        self._cases = [(start, point, sp.S.Zero) for start, point in cases]
