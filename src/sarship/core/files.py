"""Atomic file writes, and checks of output paths."""

import os
import secrets
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from sarship.core.errors import OptionError, OutputExistsError, SarshipError, WriteError

TEMPORARY_PREFIX = ".sarship-partial-"


def check_writable(path: Path, *, overwrite: bool) -> None:
    """Raise `OptionError` or `OutputExistsError` now if writing `path` would fail later."""
    if path.is_dir():
        raise OptionError(f"{path} is a directory; give the name of a file to write")
    if path.exists() and not overwrite:
        raise OutputExistsError(f"{path} already exists; add --overwrite to replace it")
    directory = next(parent for parent in path.absolute().parents if parent.exists())
    if not directory.is_dir() or not os.access(directory, os.W_OK):
        raise OptionError(f"cannot write {path}: {directory} is not a writable directory")


@contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path that becomes `path`, with its permissions, if the block succeeds.

    Raises:
        WriteError: The operating system reported an error, such as a full disk.
    """
    target = path.resolve()  # write through a symlink rather than replacing it
    temporary_path = target.with_name(f"{TEMPORARY_PREFIX}{secrets.token_hex(4)}{target.suffix}")
    with translate_write_errors(path):
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield temporary_path
            with temporary_path.open("rb+") as file:
                os.fsync(file.fileno())
            _copy_permissions(target, temporary_path)
            temporary_path.replace(target)
        finally:
            temporary_path.unlink(missing_ok=True)


@contextmanager
def translate_write_errors(path: Path) -> Iterator[None]:
    """Raise an `OSError` as a `WriteError` that names `path`."""
    try:
        yield
    except SarshipError:
        raise
    except OSError as error:
        translated = WriteError(f"cannot write {path}: {error.strerror or error}")
        translated.errno = error.errno
        raise translated from error


def _copy_permissions(source: Path, target: Path) -> None:
    with suppress(FileNotFoundError, PermissionError):  # a new file, or a FAT file system
        state = source.stat()
        target.chmod(stat.S_IMODE(state.st_mode))
        if hasattr(os, "chown"):
            os.chown(target, -1, state.st_gid)
            os.chown(target, state.st_uid, -1)


def remove_temporary_files(directory: Path) -> None:
    """Delete the temporary files that a killed process left in `directory`."""
    for path in directory.glob(f"{TEMPORARY_PREFIX}*"):
        path.unlink()
