"""Hands tasks to a user's executor, alike for curves, phase diagrams and simulations."""

import pickle
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Executor, Future, ProcessPoolExecutor
from contextlib import contextmanager
from functools import partial
from typing import TypeVar, cast

from replica.errors import InputError, ReplicaError
from replica.runtime.isolation import TURN

Result = TypeVar("Result")


def checked_executor(executor: object) -> Executor | None:
    if executor is None or executor is False:
        return None
    if isinstance(executor, type) or not hasattr(executor, "submit"):
        raise InputError(
            f"executor must be a concurrent.futures.Executor or a Dask client, not {executor!r}: "
            "for four processes, give ProcessPoolExecutor(4)."
        )
    if hasattr(executor, "get_executor"):  # A Dask client, whose own futures are of another kind.
        return executor.get_executor(pure=False)
    return cast(Executor, executor)


@contextmanager
def submitted(
    executor: Executor, tasks: Sequence[Callable[[], Result]]
) -> Iterator[list[Future[Result]]]:
    """The futures of `tasks`. Those that have not begun by the end are cancelled."""
    if tasks and isinstance(executor, ProcessPoolExecutor):
        _require_portable(tasks[0])
    futures: list[Future[Result]] = []
    try:
        with TURN.given_up():
            for task in tasks:
                futures.append(_submit(executor, partial(_in_turn, task)))
            yield futures
    except BrokenExecutor as error:
        raise ReplicaError(
            "A worker died, perhaps for lack of memory or because it cannot import the model: "
            "use a new executor with fewer workers, and define the model's classes in a module."
        ) from error
    finally:
        for future in futures:
            future.cancel()


def _in_turn(task: Callable[[], Result]) -> Result:
    with TURN:
        return task()


def _submit(executor: Executor, task: Callable[[], Result]) -> Future[Result]:
    try:
        return executor.submit(task)
    except RuntimeError as error:
        if "after shutdown" not in str(error):
            raise
        raise InputError("The executor is shut down: make the call inside its `with`.") from error


def _require_portable(task: Callable[[], object]) -> None:
    try:
        pickle.dumps(task)
    except (pickle.PicklingError, AttributeError, TypeError) as error:
        raise InputError(
            f"The model cannot be sent to another process ({error}): define its classes and "
            "functions at the top level of a module, or run it in this process."
        ) from error
