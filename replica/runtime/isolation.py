"""Keeps the threads of a process from spoiling each other's global settings.

Arb's precision is global to the process. So is mpmath's, which SymPy sets and puts back in any
comparison or query of a sign: two threads that do so put back each other's. Calls of the toolkit
therefore take turns, under one lock. That costs little, since Python runs one thread at a time.
The number of BLAS threads is global too, and is changed and put back within one turn. So is the
interval between full garbage collections: each walks through all of SymPy, and they took a fifth
of an ordinary call.
"""

import gc
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from inspect import isfunction
from typing import ParamSpec, TypeVar

# Within a turn, there are so many times fewer full garbage collections.
_RARER_COLLECTIONS = 100

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")


class _Turn(threading.local):
    """A lock that its holder may take again, and give up for a while however often it took it."""

    _lock = threading.Lock()
    _depth = 0
    """How often this thread holds the lock."""

    def _acquire(self) -> None:
        self._lock.acquire()
        self._thresholds = young, middle, old = gc.get_threshold()
        gc.set_threshold(young, middle, min(old * _RARER_COLLECTIONS, 2**30))

    def _release(self) -> None:
        gc.set_threshold(*self._thresholds)
        self._lock.release()

    def __enter__(self) -> None:
        if not self._depth:
            self._acquire()
        self._depth += 1

    def __exit__(self, *_: object) -> None:
        # An interrupt may have come while `given_up` was waiting to take the lock back.
        if self._depth == 1:
            self._release()
        self._depth = max(self._depth - 1, 0)

    @contextmanager
    def given_up(self) -> Iterator[None]:
        """Lets other threads run, as a call must while it waits for its workers."""
        if depth := self._depth:
            self._depth = 0
            self._release()
        try:
            yield
        finally:
            if depth:
                self._acquire()
                self._depth = depth


TURN = _Turn()
"""Held while a global precision may be changed. Arb and SymPy call each other, so they share it."""


def in_turn(function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
    """The function, made to wait until no other thread is computing with the toolkit."""

    @wraps(function)
    def waiting(*args: Parameters.args, **keywords: Parameters.kwargs) -> Result:
        with TURN:
            return function(*args, **keywords)

    return waiting


class TakesTurns:
    """A class whose constructor, public methods and properties all run `in_turn`."""

    def __init_subclass__(cls, **keywords: object) -> None:
        super().__init_subclass__(**keywords)
        for name, member in list(vars(cls).items()):
            if name.startswith("_") and name not in ("__init__", "__repr__"):
                continue
            if isinstance(member, property) and member.fget:
                setattr(cls, name, member.getter(in_turn(member.fget)))
            elif isfunction(member):
                setattr(cls, name, in_turn(member))


if hasattr(os, "register_at_fork"):
    # A child has only the forking thread, so a lock that another held would never be released.
    os.register_at_fork(
        before=TURN.__enter__, after_in_parent=TURN.__exit__, after_in_child=TURN.__exit__
    )
