"""Three reports that the tests of the readers save in many forms."""

from datetime import timedelta

import pytest
from pyais import encode_dict

from ais.fake_logs import ACQUISITION_TIME, HEADER, read_log
from sarship.ais.vessels import Vessel

ROWS = [
    "227000001,2024-03-21T06:00:07,40.12345,-30.54321,12.5,270.5,ALBA,70,180",
    "227000002,2024-03-21T06:00:08,40.22345,-30.44321,0.0,10.0,=1+1,30,24",
    "227000003,2024-03-21T06:00:09,40.32345,-30.34321,3.5,90.0,<script>,84,250",
]
TEXT = "\n".join([HEADER, *ROWS, ""])


def assert_equals_sample(*paths):
    reports, vessels = read_log(*paths)
    assert reports["time_s"].tolist() == [ACQUISITION_TIME.timestamp() + n for n in range(3)]
    assert reports["lon"] == pytest.approx([-30.54321, -30.44321, -30.34321], abs=1e-5)
    assert reports["lat"] == pytest.approx([40.12345, 40.22345, 40.32345], abs=1e-5)
    assert reports["sog_kn"].tolist() == [12.5, 0, 3.5]
    assert reports["cog_deg"].tolist() == [270.5, 10, 90]
    assert vessels == {
        227000001: Vessel("ALBA", "Cargo", 180),
        227000002: Vessel("=1+1", "Fishing", 24),
        227000003: Vessel("<script>", "Tanker", 250),
    }


def replace_date(form):
    return TEXT.replace("2024-03-21T", form)


def encode_sentences():
    """Yield (time, sentence), with each vessel's static data in two sentences or two messages."""
    for number, row in enumerate(ROWS):
        mmsi, _, lat, lon, speed, course, name, kind, length = row.split(",")
        moving = {
            "lat": float(lat),
            "lon": float(lon),
            "speed": float(speed),
            "course": float(course),
        }
        hull = {"ship_type": int(kind), "to_bow": int(length) - 10, "to_stern": 10}
        messages = [{"type": 1, **moving}, {"type": 5, "shipname": name, **hull}]
        if number == 1:
            named = {"type": 24, "partno": 0, "shipname": name}
            messages = [{"type": 18, **moving}, named, {"type": 24, "partno": 1, **hull}]
        for message in [*messages, {"type": 4, "lat": 40, "lon": -30}]:
            for sentence in encode_dict({"mmsi": mmsi, **message}, sentence_type="VDM"):
                yield ACQUISITION_TIME + timedelta(seconds=number), sentence
