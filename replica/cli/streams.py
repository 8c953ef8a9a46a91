"""Standard output and standard error: their encodings, and their failures."""

import os
import sys
from contextlib import suppress
from typing import TextIO

from replica.errors import ReplicaError
from replica.runtime.spelling import printable


def configure(stream: TextIO, encoding: str | None = None) -> None:
    """What the encoding lacks is escaped. None keeps the stream's own."""
    if hasattr(stream, "reconfigure"):
        stream.reconfigure(encoding=encoding, errors="backslashreplace")


def say(text: object) -> None:
    """Prints a result at once, so that a failure to write is known for what it is."""
    try:
        print(printable(str(text)), flush=True)
    except OSError as error:
        _abandon(sys.stdout)
        if isinstance(error, BrokenPipeError):
            raise
        raise ReplicaError(
            f"Cannot write to standard output ({error.strerror or error}): send it elsewhere."
        ) from error


def complain(text: object) -> None:
    """If even this cannot be written, the exit status still tells."""
    if sys.stderr is None:  # It is closed, and `print` would take standard output for it.
        return
    try:
        print(f"replica: {text}", file=sys.stderr, flush=True)
    except OSError:
        _abandon(sys.stderr)


def settle() -> None:
    """Writes or drops what a model's own file has printed, which would fail again at exit."""
    try:
        print(end="", flush=True)
    except OSError:
        _abandon(sys.stdout)


def _abandon(stream: TextIO) -> None:
    """Python would try to write the rest again as it exits."""
    with suppress(OSError), open(os.devnull, "wb") as sink:
        os.dup2(sink.fileno(), stream.fileno())
