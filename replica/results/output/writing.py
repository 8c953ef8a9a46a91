"""Writes files whole or not at all."""

import os
import secrets
import shutil
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from replica.errors import InputError

FilePath = str | os.PathLike[str]


def write_atomically(path: FilePath, write: Callable[[Path], object]) -> None:
    """Has `write` fill a temporary file beside `path`, which then takes its place."""
    target = Path(path).expanduser()
    try:
        if target.exists() and not target.is_file():
            write(target)  # A pipe or a device is written to, and must not be replaced.
        else:
            _replace(Path(os.path.realpath(target)), write)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}.") from error


def write_text(path: FilePath, text: str) -> None:
    write_atomically(path, lambda file: file.write_text(text, encoding="utf-8", newline=""))


def _replace(target: Path, write: Callable[[Path], object]) -> None:
    temporary = target.with_name(f".{secrets.token_hex(6)}{target.suffix}")
    overwriting = target.exists()
    try:
        # The old file may be private, so the new one is until it has the old one's permissions.
        temporary.touch(0o600 if overwriting else 0o666, exist_ok=False)
        write(temporary)
        with temporary.open("rb+") as file:
            os.fsync(file.fileno())
        if overwriting:
            _copy_permissions(target, temporary)
        temporary.replace(target)
    finally:
        with suppress(OSError):
            temporary.unlink()


def _copy_permissions(old: Path, new: Path) -> None:
    """As far as this user and this file system allow: only root can give a file away."""
    if hasattr(os, "chown"):
        status = old.stat()
        for owner, group in ((-1, status.st_gid), (status.st_uid, -1)):
            with suppress(OSError):
                os.chown(new, owner, group)
    with suppress(OSError):
        shutil.copymode(old, new)
