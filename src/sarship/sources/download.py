"""Downloads of whole files into the user's cache."""

import os
import re
from pathlib import Path
from typing import TYPE_CHECKING

from platformdirs import user_cache_path

from sarship.core.files import write_atomically
from sarship.core.progress import logger
from sarship.sources.scene_source import compute_digest
from sarship.sources.urls import get_url_file_name, is_url, redact_url

if TYPE_CHECKING:
    from requests import Response

_MIN_ANNOUNCED_BYTES = 20 * 10**6


def resolve_local_path(path_or_url: str | os.PathLike[str]) -> Path:
    """Return a path unchanged, and download a URL."""
    return download_to_cache(path_or_url) if is_url(path_or_url) else Path(path_or_url)


def download_to_cache(url: str, *, is_immutable: bool = False) -> Path:
    """Return the path of a complete and current copy of `url`, with the same file name.

    Args:
        url: An http, https or s3 URL.
        is_immutable: Whether to reuse a cached copy without asking the server if it has changed.

    Raises:
        MissingInputError: If the server has no such file.
        RemoteAccessError: If the download fails.
    """
    # The query can select the file, so it is part of the key. The digest does not reveal it.
    key = compute_digest(url)[:24]
    directory = user_cache_path("sarship") / "downloads" / key
    file_name = re.sub(r"[^\w.+()-]|^\.|^$", "_", get_url_file_name(url)[-150:], flags=re.ASCII)
    path, status_path = directory / file_name, directory / ".status"
    if is_immutable and path.exists():
        return path
    from sarship.sources import transport

    if path.exists() and status_path.exists():
        status = transport.fetch_file_status(url)
        if status.validator and status_path.read_text() == status.revision:
            return path
    status_path.unlink(missing_ok=True)
    headers = {"Accept-Encoding": "identity"}
    statuses: list[transport.FileStatus] = []
    with write_atomically(path) as temporary_path, temporary_path.open("wb") as file:

        def write_body(response: Response) -> None:
            status = transport.FileStatus.from_response(response)
            if not statuses and status.size_bytes >= _MIN_ANNOUNCED_BYTES:
                logger.info("Downloading %s (%d MB)", redact_url(url), status.size_bytes // 10**6)
            statuses.append(status)
            if not status.supports_ranges:  # a complete response, not a resumed one
                file.seek(0)
                file.truncate()
            elif status.revision != statuses[0].revision:  # the server ignored If-Range
                raise transport.create_changed_error(url)
            is_resumable = status.validator and "Content-Encoding" not in response.headers
            for chunk in response.iter_content(transport.CHUNK_BYTES):
                file.write(chunk)
                if is_resumable:
                    headers.update(transport.create_range_headers(file.tell()))
                    headers["If-Range"] = status.validator
            if file.tell() < status.size_bytes:
                raise transport.IncompleteTransferError

        transport.send_request(url, write_body, headers=headers)
    status_path.write_text(statuses[-1].revision)
    return path
