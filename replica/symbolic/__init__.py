"""The objects that a theory is stated in, and the calculus on them."""

from collections.abc import Callable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import mpmath
    import sympy as sp

evaluators: list[Callable[["sp.Expr", int], "mpmath.mpf"]] = []
"""SymPy asks a closed average for its value, which only a layer above this one can compute. The
package puts the function that does so here."""
