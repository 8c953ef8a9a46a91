"""The functions that the field's formulas are written in."""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import mpmath
import numpy as np
import sympy as sp
from sympy.printing.printer import Printer

from replica.runtime.internals import evalf_bits


class H(sp.Function):
    """The Gaussian tail: H(x) is the probability that a standard Gaussian exceeds x.

    >>> H(0), H(sp.Symbol("x")).diff()
    (1/2, -phi(x))
    """

    nargs = 1

    @classmethod
    def eval(cls, x: sp.Expr) -> sp.Expr | None:
        return {sp.S.Zero: sp.S.Half, sp.oo: sp.S.Zero, -sp.oo: sp.S.One}.get(x)

    def fdiff(self, argindex: int = 1) -> sp.Expr:
        return -phi(self.args[0])

    def _eval_rewrite_as_erfc(self, x: sp.Expr, **hints: object) -> sp.Expr:
        return sp.erfc(x / sp.sqrt(2)) / 2

    def _eval_rewrite_as_tractable(self, x: sp.Expr, **hints: object) -> sp.Expr:
        return self.rewrite(sp.erfc).rewrite("tractable", deep=True, **hints)

    def _eval_evalf(self, bits: int) -> sp.Expr | None:
        return evalf_bits(self.rewrite(sp.erfc), bits) if self.args[0].is_number else None

    def _eval_aseries(
        self, n: int, args0: list[sp.Expr], x: sp.Symbol, logx: sp.Expr | None
    ) -> sp.Expr:
        u = self.args[0]
        if args0[0] == -sp.oo:
            return 1 - H(-u)._eval_aseries(n, [sp.oo], x, logx)
        terms = (sp.factorial2(2 * k - 1) * (-1) ** k / u ** (2 * k + 1) for k in range(n // 2))
        return phi(u).rewrite(sp.exp) * (sp.Add(*terms) + sp.Order(1 / u ** (2 * (n // 2) + 1), x))

    @staticmethod
    def _imp_(x: Any) -> Any:
        """What `sympy.lambdify` calls."""
        if isinstance(x, mpmath.mpf):
            return mpmath.ncdf(-x)
        from scipy.special import ndtr

        return ndtr(-x)


class phi(sp.Function):
    """The standard Gaussian density, -H′."""

    nargs = 1

    @classmethod
    def eval(cls, x: sp.Expr) -> sp.Expr | None:
        if x == 0:
            return 1 / sp.sqrt(2 * sp.pi)
        if x in (sp.oo, -sp.oo):
            return sp.S.Zero
        return cls(-x) if x.could_extract_minus_sign() else None

    def fdiff(self, argindex: int = 1) -> sp.Expr:
        return -self.args[0] * self

    def _eval_rewrite_as_exp(self, x: sp.Expr, **hints: object) -> sp.Expr:
        return sp.exp(-(x**2) / 2) / sp.sqrt(2 * sp.pi)

    _eval_rewrite_as_tractable = _eval_rewrite_as_exp

    def _eval_evalf(self, bits: int) -> sp.Expr | None:
        return evalf_bits(self.rewrite(sp.exp), bits) if self.args[0].is_number else None

    @staticmethod
    def _imp_(x: Any) -> Any:
        if isinstance(x, mpmath.mpf):
            return mpmath.npdf(x)
        return np.exp(-x * x / 2) / np.sqrt(2 * np.pi)


class Special(sp.Function):
    """A function that brings its own derivative, series and evaluator.

    A subclass gives `fdiff`, `eval` at the points that series are taken about, and the two
    evaluators below. Its first `indices` arguments are whole numbers, passed as ints; the
    evaluators get the others as arrays of one shape.
    """

    indices = 0
    letter = ""
    """The letter by which it is typeset."""
    legend = ""
    """Its definition, as sentences of LaTeX, for a report that shows it."""

    def _typeset(
        self, printer: Printer, size: sp.Expr, orders: Sequence[sp.Expr], exp: str | None
    ) -> str:
        """The `letter` with a size below it and the orders of any derivatives above, to a power."""
        marks = f"^{{({', '.join(map(str, orders))})}}" if any(orders) else ""
        arguments = r",\, ".join(map(printer._print, self.args[self.indices :]))
        call = rf"{self.letter}_{{{printer._print(size)}}}{marks}\left({arguments}\right)"
        return call if exp is None else rf"\left[{call}\right]^{{{exp}}}"

    exchangeable = 0
    """How many of its first arguments can be permuted without changing its value."""

    @classmethod
    def on_floats(cls, *args: Any) -> tuple[Any, Any]:
        """The value, as arrays (m, e) that stand for m·exp(e), so that a tail cannot underflow."""
        raise NotImplementedError

    @classmethod
    def on_balls(cls, *args: Any) -> Any:
        """The value, as an object array of Arb balls whose radii include the method's error."""
        raise NotImplementedError

    float_error = 1e-15
    """A bound on the relative error of `on_floats`, beyond what `measured_error` finds."""

    measured_error: ClassVar[Callable[..., tuple[np.ndarray, np.ndarray]] | None] = None
    """If given, the absolute error of `on_floats` at the same arguments, in the same form."""

    def transition_argument(self) -> sp.Expr | None:
        """What is of order one where the function changes, or a tuple of such, for quadrature."""
        return None
