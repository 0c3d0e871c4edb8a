"""Recognition and redaction of URLs. This module imports no network library."""

import posixpath
import re
from typing import TypeGuard
from urllib.parse import unquote

#: Remote files of these types are read by range requests. Others are downloaded.
TIFF_SUFFIXES = (".tif", ".tiff", ".gtiff")


def is_url(value: object) -> TypeGuard[str]:
    return isinstance(value, str) and bool(re.match(r"(?i)(https?|s3)://", value))


def redact_url(url: str) -> str:
    """Remove the user information, query and fragment, any of which may hold credentials."""
    return re.sub(r"[?#].*", "", re.sub(r"^(\w+://)[^/]*@", r"\1", url), flags=re.DOTALL)


def get_url_file_name(url: str) -> str:
    return unquote(redact_url(url).rstrip("/").rpartition("/")[2])


def join_url(url: str, relative_path: str) -> str:
    """Resolve `relative_path` against the directory of `url`. Keep its query, such as a token."""
    address, separator, query = url.partition("?")
    scheme, _, host_and_path = address.partition("://")
    host, _, path = host_and_path.partition("/")
    path = posixpath.normpath(posixpath.join("/", posixpath.dirname(path), relative_path))
    return f"{scheme}://{host}{path}{separator}{query}"
