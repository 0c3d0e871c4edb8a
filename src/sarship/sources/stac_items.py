"""Conversion of STAC items to scene sources.

An item's `proj:` fields are ignored: for a GRD the archives derive them from its bounding box.
"""

import json
import re
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import msgspec
import shapely

from sarship.core.errors import BadInputError
from sarship.sources.file_set import list_product_members
from sarship.sources.scene_source import MANIFEST_NAME, SceneSource, compute_digest
from sarship.sources.urls import get_url_file_name, is_url, join_url, redact_url

_POLARISATIONS = ("vv", "vh", "hh", "hv")
#: Planetary Computer's terrain-corrected images are in the same layout, but are not products.
_GRD_MEASUREMENT = re.compile(r"/measurement/[\w-]+\.tiff$")


@dataclass(frozen=True)
class CatalogItem:
    """A scene that `search` found. Pass it to `detect` or `prepare` as an input.

    Attributes:
        id: The catalogue's identifier.
        time: The acquisition time, in UTC.
        satellite: For example `Sentinel-1A`.
        orbit_direction: `ascending` or `descending`.
        polarisations: For example `("VV", "VH")`.
        footprint: A shapely geometry, in longitude and latitude.
        source: The input that it stands for.
        assets: Its STAC assets, with any credentials removed from their URLs.
        coverage: The fraction of the area of interest inside the footprint, from 0 to 1.
    """

    id: str
    time: datetime
    satellite: str | None
    orbit_direction: str | None
    polarisations: tuple[str, ...]
    footprint: shapely.Geometry = field(repr=False)
    source: SceneSource = field(repr=False)
    assets: dict[str, Any] = field(repr=False, compare=False)
    coverage: float | None = None

    def as_feature(self) -> dict[str, Any]:
        """Return the footprint as a GeoJSON feature that is also a STAC item for `detect`."""
        properties = self.as_dict()
        return {
            "type": "Feature",
            "stac_version": "1.1.0",
            "id": self.id,
            "geometry": self.footprint.__geo_interface__,
            "bbox": self.footprint.bounds,
            "properties": properties | {"datetime": self.time.isoformat()},
            "assets": self.assets,
            "links": [],
        }

    def as_dict(self) -> dict[str, Any]:
        """Return JSON-compatible values, without the footprint."""
        return {
            "id": self.id,
            "time": self.time.strftime("%Y-%m-%dT%H:%M:%SZ"),
            "satellite": self.satellite,
            "orbit_direction": self.orbit_direction,
            "polarisations": ",".join(self.polarisations),
            "coverage": None if self.coverage is None else round(self.coverage, 4),
            "uri": self.source.uri,
        }


class _Asset(msgspec.Struct, omit_defaults=True):
    href: str = ""
    type: str | None = None
    roles: list[str] | None = None


class _Link(msgspec.Struct):
    rel: str = ""
    href: str = ""


class _Item(msgspec.Struct):
    id: str
    assets: dict[str, _Asset]
    properties: dict[str, Any]
    geometry: dict[str, Any] | None = None
    links: list[_Link] = []


def is_radar_item(document: dict[str, Any]) -> bool:
    keys = [*(document.get("properties") or ()), *(document.get("assets") or ())]
    return any(key.startswith("sar:") or key.lower() in _POLARISATIONS for key in map(str, keys))


def read_items(location: str) -> list[CatalogItem]:
    """Read an item, an item collection or a list of items from a path or a URL.

    Raises:
        BadInputError: If the document is not STAC, or an item is unusable.
    """
    if is_url(location):
        from sarship.sources.transport import fetch_bytes

        name, base_url, content = redact_url(location), location, fetch_bytes(location)
    else:
        name, base_url, content = location, None, Path(location).read_bytes()
    try:
        document = json.loads(content)
    except ValueError, RecursionError:
        raise BadInputError(f"{name} is not valid JSON, so it is not a STAC item") from None
    documents = document.get("features", [document]) if isinstance(document, dict) else document
    if not documents or not isinstance(documents, list):
        raise BadInputError(f"{name} holds no STAC items")
    return [parse_item(document, name, base_url) for document in documents]


def parse_item(document: Any, name: str, base_url: str | None = None) -> CatalogItem:
    """`name` is the item's origin, for errors. Relative hrefs resolve against `base_url`.

    Raises:
        BadInputError: If the item is invalid, has no radar image, or refers to a local file.
    """
    try:
        item = msgspec.convert(document, _Item)
        properties = item.properties
        time = datetime.fromisoformat(properties.get("datetime") or properties["start_datetime"])
        footprint = (
            shapely.from_geojson(json.dumps(item.geometry)) if item.geometry else shapely.Polygon()
        )
    except (ValueError, TypeError, KeyError, shapely.errors.ShapelyError) as error:
        raise BadInputError(f"{name} is not a valid STAC item ({error})") from None
    time = time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)
    self_url = next((k.href for k in item.links if k.rel == "self" and is_url(k.href)), None)
    hrefs = {key.lower().replace("_", "-"): asset.href for key, asset in item.assets.items()}

    def resolve_href(key: str) -> str:
        href, base = hrefs[key], base_url or self_url
        if base and href and not re.match(r"\w+:|/", href):
            return join_url(base, href)
        if not is_url(href):
            raise BadInputError(
                f"asset {key} of {item.id} in {name} is not an http, https or s3 URL; "
                "give a local file directly"
            )
        return href

    polarisations = [key for key in _POLARISATIONS if key in hrefs]
    image_urls = {key: resolve_href(key) for key in polarisations}
    if not image_urls and is_radar_item(document):
        for key, asset in item.assets.items():
            if "data" in (asset.roles or ()) and "tiff" in (asset.type or ""):
                image_urls = {"": resolve_href(key.lower().replace("_", "-"))}
                break
    if not image_urls:
        raise BadInputError(f"{item.id} in {name} has no radar image among its assets")
    first_url = next(iter(image_urls.values()))
    is_product = bool(polarisations) and (
        f"schema-calibration-{polarisations[0]}" in hrefs
        or bool(_GRD_MEASUREMENT.search(redact_url(first_url)))
    )
    if is_product:
        members = _list_product_urls(
            image_urls,
            {k: resolve_href(k) for k in hrefs if k.startswith(("schema-", "safe-manifest"))},
        )
        uri = redact_url(members[MANIFEST_NAME]).rpartition("/")[0] + "/"
    else:
        stem = re.sub(r"[^\w-]|(?<![A-Za-z])[HV]{2}(?![A-Za-z])", "_", item.id)
        members = {f"{stem}_{key.upper()}.tif": url for key, url in image_urls.items()}
        uri = (
            redact_url(self_url or base_url or first_url)
            if len(members) > 1
            else redact_url(first_url)
        )
    state = [item.id, properties.get("updated"), sorted(map(redact_url, members.values()))]
    source = SceneSource(
        uri,
        item.id,
        members=members,
        time=None if is_product else time,
        revision=compute_digest(state),
    )
    satellite = (
        f"Sentinel-{item.id[1:3]}" if re.match(r"S1[A-Z]_", item.id) else properties.get("platform")
    )
    return CatalogItem(
        item.id,
        time,
        satellite and str(satellite),
        str(properties.get("sat:orbit_state") or "").lower() or None,
        tuple(key.upper() for key in polarisations),
        footprint,
        source,
        {
            key: msgspec.to_builtins(asset) | {"href": redact_url(asset.href)}
            for key, asset in item.assets.items()
            if asset.href in members.values()
        },
    )


def _list_product_urls(image_urls: dict[str, str], asset_urls: dict[str, str]) -> dict[str, str]:
    """Prefer each file's asset, and otherwise derive its URL from the SAFE layout."""
    first_url = next(iter(image_urls.values()))
    members = {
        MANIFEST_NAME: asset_urls.get("safe-manifest") or join_url(first_url, f"../{MANIFEST_NAME}")
    }
    for polarisation, image_url in image_urls.items():
        stem = get_url_file_name(image_url).rpartition(".")[0]
        for role, member in list_product_members(stem).items():
            url = (
                image_url
                if role == "measurement"
                else asset_urls.get(f"schema-{role}-{polarisation}")
            )
            # The product asset can point at the RFI annotation, which has no orbit.
            if not url or get_url_file_name(url).startswith("rfi-"):
                url = join_url(image_url, f"../{member}")
            members[member] = url
    return members
