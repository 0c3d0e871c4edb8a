"""What a result holds, the status of each row, and the typed layers that formats write."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime
from pathlib import PureWindowsPath
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, get_args, get_type_hints

from sarship.core.records import Detection, SearchedImage, UndetectedVessel, ZoneSummary
from sarship.core.text import escape_control_characters

if TYPE_CHECKING:
    from sarship.analysis.zones import Zone
    from sarship.outputs.imagery import EncodedImage, SceneImagery

#: Incremented when a field changes its meaning or is removed, not when one is added.
FORMAT_VERSION = 1
VERSION_KEY = "sarship_format_version"


class Status(NamedTuple):
    title: str
    meaning: str
    #: From the colour-blind-safe Okabe-Ito palette.
    colour: str


#: In order of review priority.
STATUSES = {
    "dark": Status("Dark", "AIS covers this time and position, but no vessel matches", "#e69f00"),
    "matched": Status("Matched", "Matches a vessel in the AIS log", "#56b4e9"),
    "unknown": Status(
        "AIS unknown", "The AIS log cannot show whether it was broadcasting", "#f0e442"
    ),
    "ship": Status("Ship", "Not compared with AIS", "#f0e442"),
    "undetected": Status("AIS only", "AIS puts a vessel here, and none was detected", "#cc79a7"),
    "fixed": Status("Fixed", "A platform, turbine or other structure", "#009e73"),
    "ghost": Status("Ghost", "An azimuth ambiguity of a bright ship or of land", "#bbbbbb"),
    "rejected": Status("Rejected", "Marked as a false positive by a reviewer", "#d55e00"),
}


class ResultSet(Protocol):
    """The part of `Detections` that the writers read."""

    images: tuple[SearchedImage, ...]
    undetected: tuple[UndetectedVessel, ...]
    deleted: tuple[Detection, ...]
    zones: tuple[Zone, ...]
    summary: tuple[ZoneSummary, ...]
    settings: Mapping[str, str]
    imagery: Mapping[str, SceneImagery]

    def __iter__(self) -> Iterator[Detection]: ...


@dataclass(frozen=True)
class Layer:
    name: str
    #: Each type is bool, int, float, datetime or str.
    columns: dict[str, type]
    rows: list[dict[str, Any]]

    @property
    def __geo_interface__(self) -> dict[str, Any]:
        """A GeoJSON FeatureCollection of points; the geometry is null where `lon` is."""
        features = []
        for row in self.rows:
            point = {"type": "Point", "coordinates": [row["lon"], row["lat"]]}
            geometry = None if row["lon"] is None else point
            features.append({"type": "Feature", "geometry": geometry, "properties": row})
        return {"type": "FeatureCollection", "features": features}


def get_status(row: Mapping[str, Any]) -> str:
    """Return the key in `STATUSES` for a row of the detections or undetected layer."""
    label = row.get("label", "undetected")
    return (row["ais_status"] or label) if label == "ship" else label


def get_encoded_chip(ships: ResultSet, source: str, detection_id: int) -> EncodedImage | None:
    imagery = ships.imagery.get(source)
    return imagery.chips.get(detection_id) if imagery else None


def list_sources(ships: ResultSet) -> list[str]:
    """Return the name of every input once, in input order."""
    return list(dict.fromkeys(row.source for row in (*ships.images, *ships, *ships.undetected)))


def assign_short_names(sources: Iterable[str]) -> dict[str, str]:
    """Map each source to its name without directories, numbered where names repeat."""
    names, counts = {}, Counter[str]()
    for source in sources:
        path = PureWindowsPath(source)  # splits at both separators
        name = (path.parent if path.name == "manifest.safe" else path).name or source
        counts[name.casefold()] += 1
        count = counts[name.casefold()]
        names[source] = escape_control_characters(name) + (f" ({count})" if count > 1 else "")
    return names


def build_detections_layer(ships: Iterable[Detection]) -> Layer:
    return Layer("detections", get_column_types(Detection), [row.as_dict() for row in ships])


def build_undetected_layer(ships: ResultSet) -> Layer:
    rows = [row.as_dict() for row in ships.undetected]
    return Layer("undetected", get_column_types(UndetectedVessel), rows)


def build_summary_layer(ships: ResultSet) -> Layer:
    rows = [row.as_dict() for row in ships.summary]
    return Layer("sarship_summary", get_column_types(ZoneSummary), rows)


def get_column_types(record_type: type) -> dict[str, type]:
    types = (bool, int, float, datetime)
    return {
        name: next((type_ for type_ in types if type_ in (hint, *get_args(hint))), str)
        for name, hint in get_type_hints(record_type).items()
    }
