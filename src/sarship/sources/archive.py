"""Uniform access to the members of a zip file or a directory."""

import gzip
import io
import os
import struct
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from isal import igzip
from isal.igzip_lib import IsalError

from sarship.core.errors import BadInputError

# Only these directories of an unzipped product are listed, so that a wrong path is not walked.
_DIRECTORY_PATTERNS = ("*", "annotation/*", "annotation/calibration/*", "measurement/*")
_CORRUPTION_ERRORS: Any = (zipfile.BadZipFile, zlib.error, EOFError, gzip.BadGzipFile, IsalError)
_GZIP_HEADER = b"\x1f\x8b\x08" + bytes(7)
#: A zip's local file header, which ends in the lengths of the name and extra fields after it.
_LOCAL_HEADER = struct.Struct("<26xHH")


def is_zip(path: Path) -> bool:
    """Test the suffix and the magic number, since a partial download has another suffix."""
    with path.open("rb") as file:
        return path.suffix.lower() == ".zip" or file.read(4) == b"PK\3\4"


def create_damaged_error(name: str) -> BadInputError:
    return BadInputError(f"{name} is truncated or damaged; download or copy it again")


class Archive:
    """A zip file or a directory.

    Attributes:
        path: Absolute path of the zip file or the directory.
        name: Display name, for error messages.
        member_sizes: Uncompressed size in bytes, by relative POSIX path.

    Raises:
        BadInputError: If `path` is a file but not a valid zip.
    """

    def __init__(self, path: Path, name: str) -> None:
        self.path, self.name, self.is_zip = path.absolute(), name, path.is_file()
        self._entries = self._read_zip_entries() if self.is_zip else {}
        self.member_sizes = {member: entry.file_size for member, entry in self._entries.items()}
        if not self.is_zip:
            files = (file for pattern in _DIRECTORY_PATTERNS for file in path.glob(pattern))
            for file in filter(os.path.isfile, files):
                self.member_sizes[file.relative_to(path).as_posix()] = file.stat().st_size

    def _read_zip_entries(self) -> dict[str, zipfile.ZipInfo]:
        try:
            with zipfile.ZipFile(self.path) as archive:
                # Some Windows tools write backslashes as separators.
                return {entry.filename.replace("\\", "/"): entry for entry in archive.infolist()}
        except zipfile.BadZipFile:
            with self.path.open("rb") as file:
                magic = file.read(2)
        if magic in (b"PK", b"\0\0"):  # some download managers preallocate the file with zeros
            raise BadInputError(f"{self.name} is a truncated or damaged zip; download it again")
        raise BadInputError(
            f"{self.name} is not a zip, but perhaps a login or error page; download it again"
        )

    def open_member(self, member: str) -> IO[bytes]:
        """Open a member as a seekable stream. Read it inside `translate_errors`."""
        if not self.is_zip:
            return (self.path / member).open("rb")
        with self.translate_errors(), zipfile.ZipFile(self.path) as archive:
            return archive.open(self._entries[member])

    def read_member(self, member: str, size_bytes: int = -1) -> bytes:
        with self.open_member(member) as stream, self.translate_errors():
            return stream.read(size_bytes)

    def open_large_member(self, member: str) -> IO[bytes]:
        """Like `open_member`, but inflate with ISA-L, which is about twice as fast as zlib."""
        stream = self.open_member(member)  # validates the local header
        if not self.is_zip or self._entries[member].compress_type != zipfile.ZIP_DEFLATED:
            return stream
        stream.close()
        adapter = _GzipAdapter(self.path, self._entries[member])
        inflated: Any = igzip.IGzipFile(fileobj=adapter)
        inflated.myfileobj = adapter  # GzipFile.close closes this attribute
        return inflated

    def get_gdal_path(self, member: str) -> str:
        return f"/vsizip/{{{self.path}}}/{member}" if self.is_zip else str(self.path / member)

    @contextmanager
    def translate_errors(self) -> Iterator[None]:
        """Convert decompression and checksum errors to `BadInputError`."""
        try:
            yield
        except _CORRUPTION_ERRORS:
            raise create_damaged_error(self.name) from None
        except RuntimeError as error:  # encryption, or an unsupported method such as Deflate64
            raise BadInputError(f"{self.name}: {error}; unzip it and give the directory") from None


class _GzipAdapter(io.RawIOBase):
    """A deflated zip member with a gzip header and trailer, so that its CRC is checked at EOF."""

    def __init__(self, zip_path: Path, entry: zipfile.ZipInfo) -> None:
        self._file, self._entry, self._position = zip_path.open("rb"), entry, 0
        self._file.seek(entry.header_offset)
        fields_bytes = sum(_LOCAL_HEADER.unpack(self._file.read(_LOCAL_HEADER.size)))
        self._data_offset = self._file.tell() + fields_bytes
        self._trailer = struct.pack("<II", entry.CRC, entry.file_size % 2**32)

    def readinto(self, buffer: Any, /) -> int:
        offset, compressed_bytes = self._position - len(_GZIP_HEADER), self._entry.compress_size
        if 0 <= offset < compressed_bytes:
            self._file.seek(self._data_offset + offset)
            byte_count = self._file.readinto(memoryview(buffer)[: compressed_bytes - offset])
        else:
            data = (
                _GZIP_HEADER[offset:] if offset < 0 else self._trailer[offset - compressed_bytes :]
            )
            byte_count = io.BytesIO(data).readinto(buffer)
        self._position += byte_count
        return byte_count

    def seekable(self) -> bool:
        return True

    def seek(self, position: int, whence: int = 0, /) -> int:
        self._position = position  # GzipFile only rewinds to 0
        return position

    def close(self) -> None:
        self._file.close()
        super().close()
