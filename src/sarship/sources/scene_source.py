"""`SceneSource`, which identifies one input."""

import hashlib
import os
import re
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

from sarship.core.arrays import Array
from sarship.core.errors import BadInputError
from sarship.sources.urls import get_url_file_name, is_url, join_url, redact_url

MANIFEST_NAME = "manifest.safe"
#: In the first 256 bytes of every PNG and JPEG that sarship renders.
RENDERED_IMAGE_MARK = b"sarship:rendered"

#: An array, an xarray object, an open rasterio dataset or the readers' wrapper has one of these.
_IN_MEMORY_ATTRIBUTES = ("__array_interface__", "dims", "read_masks", "is_in_memory_image")
_PRODUCT_DIRECTORY_NAME = re.compile(r".*\.safe|S1\w_\w\w_\w{4}_\w{4}_\d{8}T\w+", re.IGNORECASE)
_SIDECAR_SUFFIXES = (".aux.xml", ".aux", ".ovr", ".msk", ".hdr", ".prj", ".wld", ".tab", ".dim")


@dataclass(frozen=True)
class SceneSource:
    """One input. Without `array`, it can be sent to a worker.

    Attributes:
        uri: The absolute path, or the URL without credentials. Empty for an in-memory image.
        name: Display name, for messages and the `source` field of results.
        array: An in-memory image.
        members: The paths or URLs of a multi-file or remote input, by relative path.
            These URLs may hold credentials, so they must not be logged or stored.
        time: Overrides the acquisition time.
        revision: The fingerprint of a catalogue item.
    """

    uri: str
    name: str
    array: Any = field(default=None, compare=False, repr=False)
    members: dict[str, str] = field(default_factory=dict, hash=False, repr=False)
    time: datetime | None = None
    revision: str | None = None

    @classmethod
    def from_input(cls, value: SourceLike) -> SceneSource:
        """Wrap one input, without listing a directory or making a request.

        Raises:
            BadInputError: If `value` has an unsupported type.
        """
        if isinstance(value, SceneSource):
            return value
        if is_in_memory_image(value):
            return cls("", "array", value)
        if isinstance(value, HasSource) and isinstance(value.source, SceneSource):
            return value.source
        if is_url(value):
            return cls._from_url(value)
        if not isinstance(value, str | os.PathLike):
            raise BadInputError(
                f"an input must be a path, a URL or an array, not {type(value).__name__}"
            )
        return cls(str(Path(value).absolute()), str(Path(value)))

    @classmethod
    def _from_url(cls, url: str) -> SceneSource:
        uri, member = redact_url(url), get_url_file_name(url)
        if member == MANIFEST_NAME:
            uri = uri.removesuffix(MANIFEST_NAME)
        elif uri.endswith("/") or _PRODUCT_DIRECTORY_NAME.fullmatch(member):
            address, separator, query = url.partition("?")
            uri, member = f"{uri.rstrip('/')}/", MANIFEST_NAME
            url = join_url(f"{address.rstrip('/')}/{separator}{query}", MANIFEST_NAME)
        return cls(uri, uri.rstrip("/"), members={member: url})

    @property
    def is_remote(self) -> bool:
        return is_url(self.uri)

    @property
    def path(self) -> Path | None:
        """The local file or directory that holds the pixels; None for an array or a URL.

        For `manifest.safe` it is the product directory, and for SNAP's `.dim` the `.data` one.
        """
        if self.array is not None or self.is_remote:
            return None
        path = Path(self.uri)
        if path.suffix.lower() == ".dim":
            return path.with_suffix(".data")
        return path.parent if path.name == MANIFEST_NAME else path

    def compute_fingerprint(self) -> str | None:
        """Return a digest that changes with the input or its sidecar files.

        It is None for an array, and for a URL whose server cannot show that it is unchanged.

        Raises:
            SarshipError: If a URL cannot be reached. A catalogue item needs no request.
        """
        if self.path:
            paths = list(self.members.values()) or [str(self.path)]
            sidecars = [sidecar for path in paths for sidecar in list_sidecar_paths(path)]
            return compute_path_fingerprint(*paths, *sidecars)
        if self.revision or not self.is_remote:
            return self.revision
        from sarship.sources.transport import fetch_file_status

        statuses = [fetch_file_status(url) for url in self.members.values()]
        if not all(status.validator for status in statuses):
            return None
        return compute_digest([self.uri, [status.revision for status in statuses]])


@runtime_checkable
class HasSource(Protocol):
    """A search result."""

    @property
    def source(self) -> SceneSource: ...


type SourceLike = SceneSource | HasSource | str | os.PathLike[str] | Array


def is_in_memory_image(value: object) -> bool:
    return any(hasattr(value, attribute) for attribute in _IN_MEMORY_ATTRIBUTES)


def is_rendered_image(path: Path) -> bool:
    """Return whether sarship rendered this file. False if it is unreadable."""
    if path.suffix.lower() in (".png", ".jpg", ".jpeg"):
        with suppress(OSError), path.open("rb") as file:
            return RENDERED_IMAGE_MARK in file.read(256)
    return False


def list_sidecar_paths(path: str) -> list[str]:
    """Return the paths at which a georeference, header or mask of `path` may be."""
    stem, suffix = os.path.splitext(path)  # noqa: PTH122 (pathlib is slow for 10,000 images)
    world_suffixes = (f"{suffix[:2]}{suffix[-1]}w", f"{suffix}w") if suffix else ()
    return [
        base + spelling
        for sidecar_suffix in (*_SIDECAR_SUFFIXES, *world_suffixes)
        for base in (path, stem)
        for spelling in (sidecar_suffix.lower(), sidecar_suffix.upper())
    ]


def compute_path_fingerprint(*paths: str | Path) -> str:
    """Digest the path, size and modification time of each file, and of those in each directory."""
    existing = [Path(path).absolute() for path in paths if os.path.exists(path)]  # noqa: PTH110
    files = [file for p in existing for file in (sorted(p.rglob("*")) if p.is_dir() else [p])]
    stats = {str(file): file.stat() for file in files if file.is_file()}
    return compute_digest([(name, stat.st_size, stat.st_mtime_ns) for name, stat in stats.items()])


def compute_digest(state: object) -> str:
    return hashlib.sha256(ascii(state).encode()).hexdigest()
