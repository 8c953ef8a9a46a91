"""Which size of committee learning selects, and which generalizes best (Sompolinsky 1993, §4)."""

from functools import cache

import sympy as sp

from replica.errors import InputError
from replica.models.hidden_units.committee import CommitteeMachine, units
from replica.results.value import Value
from replica.theories.selection import MAX_DIGITS, Comparison, Selection

# Early pickles hold a comparison under the name of this module.
__all__ = ["Architectures", "Comparison"]

MAX_SIZE = 21


class Architectures(Selection):
    """Committees of every odd size up to `K0` compete to learn from one of `K` units.

    >>> found = Architectures(K=3, K0=5).compare(alpha=2)
    >>> found.selected, found.best
    (3, 1)

    Like is compared with like: each size is in its permutation-symmetric state.
    """

    def __init__(self, K: object, K0: object) -> None:
        self._K, largest = units(K, "K"), units(K0, "K0")
        if self._K.is_Symbol or not (largest.is_Integer and largest <= MAX_SIZE):
            raise InputError(f"Give numbers for K and for K0, which is at most {MAX_SIZE}.")
        self.models = {size: CommitteeMachine(K=K, Kp=size) for size in range(1, largest + 1, 2)}

    def __repr__(self) -> str:
        return f"Architectures(K={self._K}, K0={max(self.models)})"

    def _fits(self, size: int, alpha: sp.Expr) -> bool:
        """Within the ansatz, only a perceptron's version space closes, and not below alpha = 2."""
        if not (size == 1 != self._K and alpha > 2):
            return True
        near = abs(float(alpha) - float(self._closes(6))) < 1e-4
        return float(alpha) < float(self._closes(MAX_DIGITS if near else 6))

    def _closes(self, digits: int) -> Value:
        return _capacity(self._K, digits)


@cache
def _capacity(K: sp.Expr, digits: int) -> Value:
    """Of a perceptron. The solution there is left out, as it costs far more than the place."""
    from replica.phases.branches.transitions import transitions

    model = CommitteeMachine(K=K, Kp=1)
    found = transitions(model._sweep(model._request(None, {"alpha": (2, 5)})), digits, False)
    return next(transition.value for transition in found if transition.kind == "capacity")
