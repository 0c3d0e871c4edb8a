"""An input of several files, local or remote, behind the `Archive` interface."""

import io
import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import IO

from sarship.core.errors import MissingInputError
from sarship.sources.archive import Archive
from sarship.sources.download import download_to_cache
from sarship.sources.scene_source import MANIFEST_NAME, SceneSource
from sarship.sources.urls import TIFF_SUFFIXES, get_url_file_name, join_url

_DOCUMENT_SUFFIXES = (".xml", ".safe")
_MAX_THREADS = 16
#: ESA's name for a measurement. The archives keep only its swath and polarisation, as in `iw-vv`.
_MEASUREMENT_HREF = re.compile(r"measurement/(s1\w-(\w+)-\w+-([hv]{2})-[\w-]+)\.tiff")
_PRODUCT_NAME = re.compile(r"S1\w_(\w\w)_GRD._1[SA]([SD])([HV])_")


def localise_source(source: SceneSource) -> SceneSource:
    """Download a remote file that cannot be read by range requests. Return others unchanged."""
    if not source.is_remote or len(source.members) > 1:
        return source
    ((member, url),) = source.members.items()
    if member == MANIFEST_NAME or member.lower().endswith(TIFF_SUFFIXES):
        return source
    return replace(source, uri=str(download_to_cache(url)), members={})


def list_product_members(stem: str) -> dict[str, str]:
    """Return the paths of a measurement's files in a SAFE product, by role."""
    return {
        "measurement": f"measurement/{stem}.tiff",
        "product": f"annotation/{stem}.xml",
        "calibration": f"annotation/calibration/calibration-{stem}.xml",
        "noise": f"annotation/calibration/noise-{stem}.xml",
    }


class FileSet(Archive):
    """The members of a `SceneSource`. Remote XML documents are fetched at once, concurrently.

    A member that does not exist is left out, as it would be in a directory. An image on a server
    without range requests is downloaded.

    Raises:
        MissingInputError: If no member exists.
        RemoteAccessError: If a request fails.
    """

    def __init__(self, source: SceneSource) -> None:
        self.name, self.is_zip = source.name, False
        self.path = Path(get_url_file_name(source.uri) if source.is_remote else source.uri)
        self._locations = dict(source.members)
        self._documents: dict[str, bytes] = {}
        self.member_sizes = {}
        if not source.is_remote:
            self.member_sizes = {m: Path(p).stat().st_size for m, p in source.members.items()}
            return
        self._load_members(list(source.members))
        if list(source.members) == [MANIFEST_NAME]:
            self._load_product()
        self.member_sizes = dict(sorted(self.member_sizes.items()))

    def _load_product(self) -> None:
        """HTTP cannot list a directory, so derive the members from the manifest and the name."""
        from sarship.sources.transport import AccessDeniedError

        hrefs = _MEASUREMENT_HREF.findall(self._documents[MANIFEST_NAME].decode(errors="replace"))
        short_stems = {f"{swath}-{polarisation}" for _, swath, polarisation in hrefs}
        if not hrefs and (match := _PRODUCT_NAME.match(self.path.name)):
            mode, band_count, transmit = (group.lower() for group in match.groups())
            receives = "hv" if band_count == "d" else transmit
            short_stems = {f"{mode}-{transmit}{receive}" for receive in receives}
        try:
            self._load_measurements(short_stems)
        except MissingInputError, AccessDeniedError:  # S3 can answer 403 for a missing key
            if not hrefs:
                raise
            self._load_measurements({stem for stem, _, _ in hrefs})

    def _load_measurements(self, stems: set[str]) -> None:
        members = [m for stem in sorted(stems) for m in list_product_members(stem).values()]
        self._locations |= {m: join_url(self._locations[MANIFEST_NAME], m) for m in members}
        self._load_members(members)

    def _load_members(self, members: list[str]) -> None:
        with ThreadPoolExecutor(_MAX_THREADS) as pool:
            errors = [f.exception() for f in [pool.submit(self._load_member, m) for m in members]]
        for error in errors:
            if error and (all(errors) or not isinstance(error, MissingInputError)):
                raise error

    def _load_member(self, member: str) -> None:
        from sarship.sources.transport import fetch_bytes, fetch_file_status

        if member.endswith(_DOCUMENT_SUFFIXES):
            self._documents[member] = fetch_bytes(self._locations[member])
            self.member_sizes[member] = len(self._documents[member])
            return
        status = fetch_file_status(self._locations[member])
        self.member_sizes[member] = status.size_bytes
        if not status.supports_ranges:
            path = download_to_cache(self._locations[member])
            self._locations[member], self.member_sizes[member] = str(path), path.stat().st_size

    def open_member(self, member: str) -> IO[bytes]:
        if member in self._documents:
            return io.BytesIO(self._documents[member])
        return Path(self.get_gdal_path(member)).open("rb")

    def get_gdal_path(self, member: str) -> str:
        """Return a path, or a URL for `open_remote_tiff`."""
        return self._locations[member]
