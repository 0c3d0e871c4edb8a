"""Static data: the name, ship type and length that a vessel broadcasts apart from its position."""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from sarship.core.arrays import Bools, Ints

#: Name, ship type, length in metres, and the `name_hash` of the reports.
type StaticRow = tuple[str | None, str | None, float | None, int]

#: Coast stations, aircraft, distress beacons and aids to navigation. Vessels misuse them too.
_NON_VESSEL_MMSIS = (
    (2_000_000, 8_000_000),
    (111_200_000, 111_800_000),
    (970_000_000, 975_000_000),
    (990_000_000, 1_000_000_000),
)
#: A ship, a handheld radio or a ship's tender, with its Maritime Identification Digits (MID).
_MID = re.compile(r"(?=\d{9}$)(?:8|98)?([2-7]\d\d)")
#: Placeholders, and the message types that some logs put in a column named "type".
_UNAVAILABLE_TYPE = re.compile(r"|undefined|unknown|not available|position\w*|static\w*", re.I)
_TYPES_BY_TENS = {
    2: "Wing in ground",
    4: "High-speed craft",
    6: "Passenger",
    7: "Cargo",
    8: "Tanker",
}
_TYPES = {
    30: "Fishing",
    31: "Towing",
    32: "Towing",
    33: "Dredging",
    34: "Diving",
    35: "Military",
    36: "Sailing",
    37: "Pleasure",
    50: "Pilot",
    51: "Search and rescue",
    52: "Tug",
    53: "Port tender",
    54: "Anti-pollution",
    55: "Law enforcement",
    58: "Medical",
    # NOAA's groups. They put 21 and 22, nominally wing in ground with dangerous goods, among
    # the tugs. Codes from 1001 are the US Coast Guard's.
    **dict.fromkeys((21, 22, 1023, 1025), "Towing"),
    **dict.fromkeys((1001, 1002), "Fishing"),
    **dict.fromkeys((1003, 1004, 1016), "Cargo"),
    **dict.fromkeys((1012, 1013, 1014, 1015), "Passenger"),
    **dict.fromkeys((1017, 1024), "Tanker"),
    1019: "Pleasure",
    1021: "Military",
}


@dataclass(frozen=True)
class Vessel:
    name: str | None = None
    type: str | None = None
    length_m: float | None = None

    @classmethod
    def from_rows(cls, rows: Iterable[StaticRow]) -> Vessel:
        """Take the first available value of each field."""
        vessel = cls()
        for name, ship_type, length_m, _ in rows:
            vessel = cls(
                vessel.name or _strip_padding(name or "") or None,
                vessel.type or describe_ship_type(ship_type or ""),
                vessel.length_m or length_m,
            )
        return vessel


def _strip_padding(text: str) -> str:
    return " ".join(unicodedata.normalize("NFC", text).rstrip("@ \0").split())


def describe_ship_type(text: str) -> str | None:
    """Convert an ITU-R M.1371 ship type code to its category. Other text is kept."""
    text = _strip_padding(text)
    if not (match := re.fullmatch(r"(\d{1,9})([.,]0*)?", text)):
        return None if _UNAVAILABLE_TYPE.fullmatch(text) else text
    code = int(match[1])
    return _TYPES.get(code) or _TYPES_BY_TENS.get(code // 10) or ("Other" if code else None)


def find_vessel_mmsis(mmsi: Ints) -> Bools:
    return np.all([(mmsi < start) | (mmsi >= stop) for start, stop in _NON_VESSEL_MMSIS], axis=0)


def get_flag_state(mmsi: int) -> str | None:
    """Return the country that the MMSI's MID is allocated to."""
    from pyais.constants import COUNTRY_MAPPING

    match = _MID.match(str(mmsi))
    return COUNTRY_MAPPING.get(int(match[1]), (None, None))[1] if match else None
