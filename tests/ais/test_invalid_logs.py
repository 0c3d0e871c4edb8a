"""Invalid rows are skipped, and invalid logs are rejected with their cause."""

import gzip
import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ais.fake_logs import HEADER, read_log, write_log
from ais.sample_log import ROWS, TEXT, assert_equals_sample, encode_sentences, replace_date
from sarship.ais import AisLogs
from sarship.ais.vessels import Vessel
from sarship.core.errors import BadInputError, MissingInputError


def test_names_in_another_encoding_give_warning(tmp_path, caplog):
    (tmp_path / "log.csv").write_bytes(TEXT.replace("ALBA", "BJØRN").encode("cp1252"))
    assert len(read_log(tmp_path / "log.csv")[0]) == 3
    assert "save it as UTF-8" in caplog.text


def test_footer_is_not_truncation(tmp_path, caplog):
    (tmp_path / "log.csv").write_text(TEXT + "Total: 3 rows")
    assert_equals_sample(tmp_path / "log.csv")
    assert "truncated" not in caplog.text


def test_unavailable_values_are_dropped_silently(tmp_path, caplog):
    rows = [
        f"227000001,2024-03-21T06:00:07,{position},1,1,,," for position in ("91,0", "40,181", "0,0")
    ]
    rows += ["227000002,2024-03-21T06:00:07,40,-30,102.3,360,@@@,0,0"]
    reports, vessels = read_log(write_log(tmp_path / "log.csv", rows))
    assert vessels == {227000002: Vessel()}
    assert np.isnan([reports["sog_kn"], reports["cog_deg"]]).all()
    assert not caplog.records


INVALID_LOGS = {
    "is empty": b"",
    "is not an AIS log": b"\x89PNG\r\n\x1a\n\0\0",
    "no vessel has a position": HEADER,
    "no time column": TEXT.replace("BaseDateTime", "Time (CET)"),
    "is in local time": TEXT.replace("BaseDateTime", "Local time"),
    "nested over 32 levels": "[" * 100_000,
    "is JSON nested": '{"a":' * 50 + "1" + "}" * 50,
    "is truncated or invalid JSON": '[{"mmsi": 1},\n{"mmsi"',
    "neither an MMSI column": '{"error": "unauthorised"}',
    "with no time": '[{"mmsi": 1, "lon": 3.1, "lat": 51.2}]',
    "the longitude 'LINESTRING": 'mmsi,time,wkt\n1,1711000807,"LINESTRING (1 2, 3 4)"\n',
    "truncated or damaged (": b"SQLite format 3\0 and no more",
    "lacks a position column": TEXT.replace("LAT", "Northing"),
    "day or its month first": replace_date("02/03/2024 "),
    "the time '06:00:07'": replace_date(""),
    "all nine digits": re.sub(r"22700000\d", "2.27E+08", TEXT),
    "the latitude '4012345'": TEXT.replace(",40.", ",40"),
    "expected 9 cells": TEXT.replace(".", ","),
    "NMEA needs a tag block": "\n".join(sentence for _, sentence in encode_sentences()),
    "download or copy it again": gzip.compress(TEXT.encode())[:-20],
    "is truncated or damaged": b"PAR1 and no more",
}


@pytest.mark.parametrize("cause", INVALID_LOGS)
def test_invalid_log_is_rejected_in_one_line(tmp_path, cause):
    content = INVALID_LOGS[cause]
    (tmp_path / "log").write_bytes(content if isinstance(content, bytes) else content.encode())
    with pytest.raises(BadInputError, match=re.escape(cause)) as error:
        read_log(tmp_path / "log")
    assert str(tmp_path / "log") in str(error.value)
    assert "\n" not in str(error.value)


def test_missing_path_and_directory_are_rejected(tmp_path):
    with pytest.raises(MissingInputError, match="does not exist"):
        AisLogs([tmp_path / "absent.csv"])
    with pytest.raises(BadInputError, match="is a directory"):
        read_log(tmp_path)


def test_truncated_last_row_is_skipped(tmp_path, caplog):
    (tmp_path / "log.csv").write_text(TEXT + ROWS[0][:42])
    assert_equals_sample(tmp_path / "log.csv")
    assert "seems to be truncated" in caplog.text


@settings(max_examples=6)
@given(
    start=st.integers(0, len(ROWS[1])), length=st.integers(0, 30), inserted=st.binary(max_size=6)
)
def test_corrupt_row_does_not_affect_other_rows(tmp_path_factory, start, length, inserted):
    row, path = ROWS[1].encode(), tmp_path_factory.getbasetemp() / "corrupt.csv"
    path.write_bytes(TEXT.encode().replace(row, row[:start] + inserted + row[start + length :]))
    reports, vessels = read_log(path)
    assert (vessels[227000001].name, vessels[227000003].name) == ("ALBA", "<script>")
    assert {270.5, 90} <= set(reports["cog_deg"].tolist())
