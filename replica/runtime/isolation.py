"""Keeps the threads of a process from changing each other's precision.

SymPy evaluates a function by setting mpmath's global precision and putting it back, in any
comparison or query of a sign. Two threads that do so put back each other's. No caller can avoid
those evaluations, so importing this module redirects them.
"""

import os
import threading
from collections.abc import Callable
from functools import wraps

import mpmath
import sympy as sp
from sympy.core.function import AppliedUndef
from sympy.utilities.lambdify import MPMATH_TRANSLATIONS

from replica.runtime.internals import (
    Evalf,
    evaluates_by_name,
    from_mpmath,
    precision_setters,
    real_arguments,
    wrap_evalf,
)

LOCK = threading.RLock()
"""Held while a global precision is changed. Arb and SymPy call each other, so they share it."""

if hasattr(os, "register_at_fork"):
    # A child has only the forking thread, so a lock that another held would never be released.
    os.register_at_fork(
        before=LOCK.acquire, after_in_parent=LOCK.release, after_in_child=LOCK.release
    )

_THREAD = threading.local()


def _in_turn(evalf: Evalf) -> Evalf:
    @wraps(evalf)
    def locked(expr: sp.Expr, bits: int) -> sp.Expr | None:
        with LOCK:
            return evalf(expr, bits)

    return locked


def _in_private(evalf: Evalf) -> Evalf:
    """mpmath's function of real numbers runs in the thread's own context, and others in turn."""
    otherwise = _in_turn(evalf)

    @wraps(evalf)
    def private(call: sp.Function, bits: int) -> sp.Expr | None:
        function = _namesake(type(call))
        arguments = real_arguments(call, bits) if function else None
        if function is None or arguments is None:
            return otherwise(call, bits)
        with _context().workprec(bits):
            return from_mpmath(function(*map(_context().make_mpf, arguments)), bits)

    return private


def _namesake(kind: type[sp.Function]) -> Callable[..., mpmath.mpf] | None:
    if issubclass(kind, AppliedUndef) or not evaluates_by_name(kind):
        return None
    name = kind.__name__
    name = name if hasattr(mpmath, name) else MPMATH_TRANSLATIONS.get(name, "")
    return getattr(_context(), name, None)


def _context() -> mpmath.MPContext:
    if not hasattr(_THREAD, "context"):
        _THREAD.context = mpmath.MPContext()
    return _THREAD.context


for _kind in precision_setters():
    wrap_evalf(_kind, _in_private if _kind is sp.Function else _in_turn)
