"""Runs the FILE.py of FILE.py:NAME, in this process and in its workers."""

import sys
from contextlib import redirect_stdout
from pathlib import Path
from types import ModuleType

from replica.errors import InputError, ReplicaError

# Pickle finds the file's classes under this name. Its own may be taken, or no identifier.
_MODULE = "__replica_model_file__"


def run_file(path: str) -> dict[str, object]:
    """The names that the file defines. It can import the modules beside it."""
    if not Path(path).is_file():
        raise InputError(f"There is no file {path}.")
    # Last, so that a neighbour called random.py cannot replace a module of the toolkit's.
    if (folder := str(Path(path).resolve().parent)) not in sys.path:
        sys.path.append(folder)
    module = sys.modules[_MODULE] = ModuleType(_MODULE)
    module.__file__ = str(Path(path).absolute())
    try:
        exec(compile(Path(path).read_bytes(), path, "exec"), vars(module))
    except ReplicaError:
        raise
    except Exception as error:
        raise InputError(f"{path} fails with {type(error).__name__}: {error}") from error
    return vars(module)


def last_file() -> str | None:
    """The file that this process has run, if any."""
    return sys.modules[_MODULE].__file__ if _MODULE in sys.modules else None


def prepare_worker(path: str | None) -> None:
    """A forked worker has the file's classes already, and a spawned one must run it."""
    if path is not None and _MODULE not in sys.modules:
        with redirect_stdout(None):
            run_file(path)
