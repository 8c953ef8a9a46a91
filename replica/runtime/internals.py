"""The private names of SymPy and mpmath that the package relies on, and no other module uses.

`tests/test_internals.py` checks each assumption, so a release that breaks one says which.
"""

from collections.abc import Mapping

import mpmath
import sympy as sp

# Sign, mantissa, exponent and the mantissa's bits: the form that `mpmath.libmp` works on.
Raw = tuple[int, int, int, int]


def raw_of(number: mpmath.mpf | sp.Float) -> Raw:
    """The number exactly. The public routes round it to the global precision, or lose its sign."""
    return number._mpf_


def precision_of(number: sp.Float) -> int:
    """In bits."""
    return number._prec


def set_raw(number: mpmath.mpf, raw: Raw) -> None:
    """Fills a new instance of a subclass of `mpf`, whose own constructor would round."""
    number._mpf_ = raw


def evalf_bits(expr: sp.Expr, bits: int) -> sp.Expr | None:
    """What SymPy's own hook makes of `expr` at a precision in bits: None where it has no value."""
    return expr._eval_evalf(bits)


def evaluates_by_name(kind: type[sp.Function]) -> bool:
    """Whether SymPy evaluates this function by calling mpmath's function of the same name."""
    return kind._eval_evalf is sp.Function._eval_evalf and not hasattr(kind, "_eval_mpmath")


def imported(printer: sp.printing.codeprinter.CodePrinter, name: str) -> str:
    """How printed code calls this dotted name, which `lambdify` then imports."""
    return printer._module_format(name)


class Replacing(sp.Expr):
    """An expression that decides what `xreplace` does to it, also deep inside another."""

    def replaced(self, rule: Mapping[sp.Basic, sp.Basic]) -> sp.Expr:
        """The expression under a rule that does not name it as a whole."""
        raise NotImplementedError

    def _xreplace(self, rule: Mapping[sp.Basic, sp.Basic]) -> tuple[sp.Expr, bool]:
        if self in rule:
            return rule[self], True
        changed = self.replaced(rule)
        return changed, changed is not self and changed != self
