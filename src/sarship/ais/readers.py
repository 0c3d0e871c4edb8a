"""Decompression and format detection of AIS log files."""

import bz2
import errno
import lzma
import os
import re
import shutil
import tempfile
import zlib
from collections.abc import Callable, Iterator
from compression import zstd
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO, Any

import duckdb
from isal import igzip
from isal.igzip_lib import IsalError

from sarship.ais import nmea
from sarship.ais.json_records import JSON_START, read_json
from sarship.ais.schema import LogTable, UnknownFormatError
from sarship.ais.sql import Workspace
from sarship.ais.tables import read_delimited_text, read_geopackage, read_parquet
from sarship.core.delimited_text import open_text
from sarship.core.errors import BadInputError, SarshipError
from sarship.core.progress import logger
from sarship.core.text import escape_control_characters
from sarship.sources.archive import Archive

MAX_FILE_GB = 100

_DECOMPRESSORS: dict[bytes, Callable[[Path], Any]] = {
    b"\x1f\x8b": igzip.open,
    b"\x28\xb5\x2f\xfd": zstd.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ": lzma.open,
    b"": partial(Path.open, mode="rb"),
}
_READ_ERRORS: Any = (OSError, EOFError, UnicodeError, duckdb.Error)
_DECOMPRESSION_ERRORS: Any = (zlib.error, IsalError, lzma.LZMAError, zstd.ZstdError)
_IGNORED_MEMBER = re.compile(r"__MACOSX|\.DS_Store|read.?me|licen[cs]e|\.(xml|pdf|md|html?)$", re.I)
_BINARY_READERS = {b"PAR1": read_parquet, b"SQLite format 3": read_geopackage}
_SAMPLE_CHARACTERS = 2**16


@contextmanager
def translate_errors(name: str) -> Iterator[None]:
    """Convert I/O, decompression and database errors to `BadInputError`."""
    try:
        yield
    except SarshipError:
        raise
    except PermissionError:
        raise BadInputError(f"{name} is not readable; check its permissions") from None
    except (*_READ_ERRORS, *_DECOMPRESSION_ERRORS) as error:
        cause = escape_control_characters(str(error).partition("\n")[0])
        if os.strerror(errno.ENOSPC) in cause:
            raise BadInputError(
                f"the AIS logs do not fit in {tempfile.gettempdir()}; "
                "give fewer days, or set TMPDIR to a directory with more free space"
            ) from None
        raise BadInputError(
            f"{name} is truncated or damaged ({cause}); download or copy it again"
        ) from None


def read_tables(path: Path, log_name: str, workspace: Workspace) -> Iterator[LogTable]:
    """Yield the log in a file, or each log in a zip. Consume one before requesting the next."""
    with translate_errors(log_name):
        members = _list_members(path, log_name)
    skipped_names = []
    for name, open_binary in members.items():
        try:
            with translate_errors(name):
                tables = _read_member(name, open_binary, path, workspace)
        except UnknownFormatError:
            skipped_names.append(name)
        else:
            yield from tables
    if len(skipped_names) == len(members):
        raise UnknownFormatError(log_name)
    for name in skipped_names:
        logger.warning("%s is not an AIS log and is skipped", name)


def _list_members(path: Path, name: str) -> dict[str, Callable[[], IO[bytes]]]:
    if not path.is_file():
        raise BadInputError(f"{name} is a directory or a pipe; give --ais once for each log file")
    if not path.stat().st_size:
        raise BadInputError(f"{name} is empty; download or copy it again")
    if path.stat().st_size > MAX_FILE_GB * 1e9:
        raise BadInputError(f"{name} is over {MAX_FILE_GB} GB; reduce it to the scenes' dates")
    magic = _read_magic(lambda: path.open("rb"))
    if not magic.startswith(b"PK\x03\x04"):
        opener = next(call for prefix, call in _DECOMPRESSORS.items() if magic.startswith(prefix))
        return {name: partial(opener, path)}
    archive = Archive(path, name)
    return {
        f"{escape_control_characters(member)} in {name}": partial(archive.open_large_member, member)
        for member, size_bytes in archive.member_sizes.items()
        if size_bytes and not _IGNORED_MEMBER.search(member)
    }


def _read_magic(open_binary: Callable[[], IO[bytes]]) -> bytes:
    with open_binary() as file:
        return file.read(16)


def _read_member(
    name: str, open_binary: Callable[[], IO[bytes]], path: Path, workspace: Workspace
) -> list[LogTable]:
    magic = _read_magic(open_binary)
    is_compressed = magic != _read_magic(lambda: path.open("rb"))
    for prefix, read_binary in _BINARY_READERS.items():
        if magic.startswith(prefix):
            if is_compressed:  # the reader needs a seekable file
                path = workspace.directory / "member"
                with open_binary() as source, path.open("wb") as destination:
                    shutil.copyfileobj(source, destination)
            return read_binary(name, path, workspace)
    open_log = partial(open_text, open_binary)
    with open_log() as file:
        sample = file.read(_SAMPLE_CHARACTERS)
    has_sentences = nmea.SENTENCE.search(sample)
    try:
        # A Signal K multiplexed log may mix both, and then its sentences are the AIS messages.
        if (match := JSON_START.match(sample)) and not (match[1] and has_sentences):
            return [read_json(name, open_log, workspace)]
        return [read_delimited_text(name, open_log, sample.split("\n"), workspace)]
    except BadInputError:
        # NMEA is tried last, since a decoded log may keep the raw sentences in a field.
        if has_sentences:
            return [nmea.read_nmea(name, open_log, workspace)]
        raise
