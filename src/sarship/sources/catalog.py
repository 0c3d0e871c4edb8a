"""Search of STAC APIs for radar scenes."""

import re
from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, date, datetime, time, timedelta
from typing import Any

import numpy as np
import shapely
from pystac_client import Client
from pystac_client.stac_api_io import StacApiIO

from sarship.core.errors import BadInputError, MissingInputError, OptionError, SarshipError
from sarship.core.progress import logger
from sarship.geo.aoi import AoiSpec, AreaOfInterest
from sarship.geo.polygons import compute_areas_m2, merge_polygons
from sarship.sources.stac_items import CatalogItem, is_radar_item, parse_item
from sarship.sources.transport import RemoteAccessError, fetch_bytes
from sarship.sources.urls import is_url, redact_url

DEFAULT_CATALOG = "earth-search"
CATALOG_URLS = {
    "earth-search": "https://earth-search.aws.element84.com/v1",
    "planetary-computer": "https://planetarycomputer.microsoft.com/api/stac/v1",
    "cdse": "https://stac.dataspace.copernicus.eu/v1",
}
PAGE_SIZE, MAX_ITEMS = 100, 10_000
_GRD_COLLECTION = "sentinel-1-grd"
#: The part of a product's name that is the same in every archive and every reprocessing.
_ACQUISITION_ID = re.compile(r"S1\w_\w\w_GRD\w_\w{4}_(\d{8}T\d{6})_(\d{8}T\d{6})_\d{6}_\w{6}")

type TimeLike = str | date | datetime


def search(
    aoi: AoiSpec, start: TimeLike, end: TimeLike | None = None, *, catalog: str | None = None
) -> list[CatalogItem]:
    """Find the Sentinel-1 GRD scenes that overlap an area, oldest first.

    Only the area's bounding box and the dates are sent to the catalogue.

    Args:
        aoi: (west, south, east, north) in degrees, a vector file or a geometry.
        start: A date or a time, in ISO 8601 if it is text. The default time zone is UTC.
        end: Likewise. A date includes that whole day. None means no limit.
        catalog: `earth-search` (the default), `planetary-computer`, `cdse`, the URL of a
            STAC API, or the URL of one of its collections.

    Raises:
        OptionError: If an argument is invalid, or over 10,000 items match.
        SarshipError: If the catalogue cannot be read.
    """
    start_time = _parse_time(start, "--start", time.min)
    end_time = None if end is None else _parse_time(end, "--end", time.max)
    if end_time and end_time < start_time:
        raise OptionError(f"Invalid --end {end}: it must not be before --start ({start})")
    area = AreaOfInterest(aoi).geometry_deg
    halves = [area]
    if area.bounds[2] - area.bounds[0] > 180:
        halves = [area.intersection(shapely.box(x, -90, x + 180, 90)) for x in (-180, 0)]
    queries = [{"bbox": half.bounds} for half in halves if half.area]
    items = {
        _get_acquisition_id(item.id): replace(item, coverage=_compute_coverage(item, area))
        for item in _query_items(catalog, (start_time, end_time), queries)
    }
    overlapping = (item for item in items.values() if item.coverage)
    return sorted(overlapping, key=lambda item: (item.time, item.id))


def find_product(name: str, catalog: str | None = None) -> CatalogItem:
    """Look a product up by its sensing times, since each archive alters the name's last part.

    Raises:
        BadInputError: If `name` is not that of a GRD.
        MissingInputError: If the catalogue does not hold it.
    """
    match = _ACQUISITION_ID.match(name)
    if not match:
        raise BadInputError(f"{name} is not a file, and only GRD products are read by name")
    start, end = (_parse_time(text, "product name time", time.min) for text in match.groups())
    for item in _query_items(catalog, (start, end + timedelta(seconds=1)), [{}]):
        if _get_acquisition_id(item.id) == match[0]:
            return item
    raise MissingInputError(
        f"{name} is neither a file nor in {redact_url(catalog or DEFAULT_CATALOG)}; "
        "check the name, or try another --catalog"
    )


def _get_acquisition_id(item_id: str) -> str:
    match = _ACQUISITION_ID.match(item_id)
    return match[0] if match else item_id


def _parse_time(value: TimeLike, option: str, time_of_day: time) -> datetime:
    try:
        if isinstance(value, str):
            is_date = len(value.strip()) <= len("2026-11-01")
            value = (date if is_date else datetime).fromisoformat(value.strip())
        if not isinstance(value, datetime):
            value = datetime.combine(value, time_of_day)
    except ValueError, TypeError:
        raise OptionError(
            f"Invalid {option} {value}: expected a date such as 2026-11-01, or an ISO 8601 time"
        ) from None
    return value.astimezone(UTC) if value.tzinfo else value.replace(tzinfo=UTC)


class _StacIO(StacApiIO):
    """Sends pystac-client's requests through `transport`, and never opens a link as a file."""

    def read_text(self, source: Any, *args: Any, **kwargs: Any) -> str:
        if isinstance(source, str):
            return self.request(source, *args, **kwargs)
        return super().read_text(source, *args, **kwargs)

    def request(
        self,
        href: str,
        method: str | None = None,
        headers: dict[str, str] | None = None,
        parameters: dict[str, Any] | None = None,
    ) -> str:
        method = (method or "GET").upper()
        arguments = {"params" if method == "GET" else "json": parameters}
        return fetch_bytes(href, method=method, headers=headers, **arguments).decode()


def _query_items(
    catalog: str | None, interval: tuple[datetime, datetime | None], queries: list[dict[str, Any]]
) -> Iterator[CatalogItem]:
    url = CATALOG_URLS.get((catalog or DEFAULT_CATALOG).lower(), catalog)
    if not is_url(url):
        raise OptionError(
            f"Invalid --catalog {catalog}: expected {', '.join(CATALOG_URLS)} or a STAC API's URL"
        )
    name = redact_url(url)
    documents: list[dict[str, Any]] = []
    try:
        client, collections = _open_client(url)
        methods = [link.extra_fields.get("method") for link in client.get_links("search")]
        for query in queries:
            documents += client.search(
                method="POST" if "POST" in methods else "GET",
                collections=collections,
                datetime=interval,
                limit=PAGE_SIZE,
                max_items=MAX_ITEMS + 1,
                **query,
            ).items_as_dicts()
        radar_documents = list(filter(is_radar_item, documents))
    except SarshipError:
        raise
    except Exception as error:  # pystac-client passes on whatever an invalid response causes
        raise RemoteAccessError(
            f"{name} did not respond as a searchable STAC API ({type(error).__name__}); "
            "check --catalog"
        ) from None
    if len(documents) > MAX_ITEMS:
        raise OptionError(f"over {MAX_ITEMS:,} items match; narrow --aoi, --start or --end")
    for document in radar_documents:
        try:
            yield parse_item(document, name)
        except BadInputError as error:
            logger.warning("Skipping an item: %s", error)


def _open_client(url: str) -> tuple[Client, list[str] | None]:
    """Return the client, and the collections to search. None means all."""
    root, _, collection = url.rstrip("/").partition("/collections/")
    if collection:
        fetch_bytes(url)  # or a misspelt name would look like an empty search
    elif root not in CATALOG_URLS.values():
        try:
            fetch_bytes(f"{root}/collections/{_GRD_COLLECTION}")
        except MissingInputError:
            return Client.open(root, stac_io=_StacIO()), None
    return Client.open(root, stac_io=_StacIO()), [collection or _GRD_COLLECTION]


def _compute_coverage(item: CatalogItem, area_deg: shapely.Geometry) -> float:
    parts = shapely.get_parts(item.footprint)
    for index, part in enumerate(parts):
        if 180 < part.bounds[2] - part.bounds[0] < 360:  # it crosses the antimeridian unsplit
            parts[index] = shapely.transform(part, lambda xy: xy + (xy < 0) * (360, 0))
    covered = area_deg.intersection(merge_polygons(shapely.make_valid(parts)))
    covered_m2, total_m2 = compute_areas_m2(np.array([covered, area_deg]))
    return min(float(covered_m2 / total_m2), 1.0)
