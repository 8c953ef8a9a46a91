"""Writes files whole or not at all."""

import os
import secrets
from collections.abc import Callable
from pathlib import Path

from replica.errors import InputError

FilePath = str | os.PathLike[str]


def write_atomically(path: FilePath, write: Callable[[Path], object]) -> None:
    """Has `write` fill a temporary file beside `path`, which then takes its place."""
    target = Path(os.path.realpath(Path(path).expanduser()))
    temporary = target.with_name(f".{secrets.token_hex(6)}{target.suffix}")
    try:
        write(temporary)
        with temporary.open("rb+") as file:
            os.fsync(file.fileno())
        temporary.replace(target)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}.") from error
    finally:
        if temporary.exists():
            temporary.unlink()


def write_text(path: FilePath, text: str) -> None:
    write_atomically(path, lambda file: file.write_text(text, encoding="utf-8", newline=""))
