"""State vectors from a product's annotation or from an orbit file."""

from datetime import datetime
from pathlib import Path

import numpy as np

from sarship.core.errors import BadInputError, MissingInputError
from sarship.core.xml_document import MAX_XML_BYTES, Document
from sarship.geo.orbit import POLYNOMIAL_DEGREE, Orbit
from sarship.sources.archive import Archive, is_zip

_FIT_MARGIN_S = 60  # of an orbit file, on either side of the product


def read_orbit(annotation: Document, epoch: datetime, path: Path | None) -> Orbit:
    """Read the .EOF file at `path`, or else the state vectors of `annotation`."""
    if path:
        return _read_orbit_file(path, annotation, epoch)
    states = annotation.find_all("generalAnnotation/orbitList/orbit", min_count=4)
    times_s = [(state.get_time("time") - epoch).total_seconds() for state in states]
    positions = [[state.get_number(f"position/{axis}") for axis in "xyz"] for state in states]
    return Orbit(np.array(times_s), np.array(positions))


def _parse_orbit_file(path: Path) -> Document:
    """ESA distributes each .EOF file in a zip."""
    if not path.is_file():
        raise MissingInputError(f"{path} does not exist; give an orbit file (.EOF)")
    if is_zip(path):
        archive = Archive(path, str(path))
        members = [m for m in archive.member_sizes if m.upper().endswith(".EOF") and "/._" not in m]
        if len(members) != 1:
            raise BadInputError(f"{path} holds {len(members)} .EOF files; give one orbit file")
        data = archive.read_member(members[0], MAX_XML_BYTES + 1)
    else:
        with path.open("rb") as file:
            data = file.read(MAX_XML_BYTES + 1)
    if len(data) > MAX_XML_BYTES:
        raise BadInputError(f"{path} is over 32 MB, the limit for an orbit file; give an .EOF")
    return Document.parse_bytes(data, str(path))


def _read_orbit_file(path: Path, annotation: Document, epoch: datetime) -> Orbit:
    document = _parse_orbit_file(path)
    states = document.find_all(".//List_of_OSVs/OSV", min_count=0)
    if not states:
        raise BadInputError(f"{path} holds no orbit; give an .EOF file")
    mission, expected = document.get_text(".//Mission"), annotation.get_text("adsHeader/missionId")
    if mission[-2:] != expected[-2:]:
        raise BadInputError(
            f"{path} is an orbit of {mission}; give one of Sentinel-{expected[-2:]}"
        )
    times_s = np.array([(state.get_time("UTC") - epoch).total_seconds() for state in states])
    end_s = (annotation.get_time("adsHeader/stopTime") - epoch).total_seconds()
    near = np.flatnonzero((times_s > -_FIT_MARGIN_S) & (times_s < end_s + _FIT_MARGIN_S))
    if len(near) <= POLYNOMIAL_DEGREE or times_s.min() > 0 or times_s.max() < end_s:
        raise BadInputError(
            f"{path} does not cover {epoch:%Y-%m-%d %H:%M} UTC; give that day's orbit file"
        )
    positions = [[states[index].get_number(axis) for axis in "XYZ"] for index in near]
    return Orbit(times_s[near], np.array(positions))
