from datetime import UTC, datetime, timedelta, timezone

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sarship.ais.parsing import parse_long_numbers, parse_number, parse_time_zone, parse_timestamps

TIMES = st.integers(978_307_200, 4_000_000_000).map(lambda s: datetime.fromtimestamp(s, UTC))
TIMESTAMP_FORMATS = {
    "iso": (None, "{:%Y-%m-%dT%H:%M:%S}".format),
    "iso with Z": (None, "{:%Y-%m-%dT%H:%M:%S.%fZ}".format),
    "named zone": (None, " {:%Y-%m-%d %H:%M:%S} UTC".format),
    "slashes": (None, "{:%Y/%m/%d %H:%M:%S}".format),
    "compact": (None, "{:%Y%m%d_%H%M%S}".format),
    "digits": (None, "{:%Y%m%d%H%M%S}".format),
    "dots": (None, "{:%d.%m.%Y %H:%M:%S}".format),
    "month name": (None, "{:%d-%b-%y %H:%M:%S}".format),
    "month name first": (None, "{:%B %d, %Y %I:%M:%S %p}".format),
    "day first": (True, "{:%d/%m/%Y %H:%M:%S}".format),
    "month first": (False, "{0.month}/{0.day}/{0:%y %I:%M:%S %p}".format),
    "epoch": (None, lambda t: f"{t.timestamp():.0f}"),
    "epoch ms": (None, lambda t: f"{t.timestamp():.0f}000"),
    "epoch ns": (None, lambda t: f"{t.timestamp():.0f}000000000"),
}


@given(
    st.lists(st.tuples(TIMES, st.sampled_from(sorted(TIMESTAMP_FORMATS))), min_size=1),
    st.booleans(),
)
def test_mixed_timestamp_formats_round_trip(samples, day_first):
    samples = [
        (time, name) for time, name in samples if TIMESTAMP_FORMATS[name][0] in (None, day_first)
    ]
    texts = [TIMESTAMP_FORMATS[name][1](time) for time, name in samples]
    expected = [pytest.approx((time.timestamp(), 0), abs=1e-3, rel=0) for time, _ in samples]
    assert parse_timestamps(texts, day_first) == expected


@given(TIMES, st.integers(-48, 56), st.sampled_from(["%Y-%m-%dT%H:%M:%S%z", "%d.%m.%Y %X UTC%z"]))
def test_utc_offsets_are_applied(time, quarters, form):
    text = time.astimezone(timezone(timedelta(minutes=15 * quarters))).strftime(form)
    assert parse_timestamps([text]) == [(time.timestamp(), 0)]


@given(TIMES, st.sampled_from(["%Y-%m-%d %H:%M", "%Y-%m-%dT%H:%M+00:00", "%d.%m.%Y %H:%M"]))
def test_time_error_bounds_dropped_seconds(time, form):
    [(epoch_s, error_s)] = parse_timestamps([time.strftime(form)])
    assert abs(epoch_s - time.timestamp()) <= error_s == 30


def test_spreadsheet_serial_days():
    expected = datetime(2021, 8, 9, 18, tzinfo=UTC).timestamp()
    assert parse_timestamps(["44417.75", "44417,75"]) == [(expected, 0)] * 2


@pytest.mark.parametrize(
    "text",
    [
        "09/08/2021 17:39:53",
        "2021-08-09",
        "44417",
        "17:39:53",
        "39:53.0",
        "1.62853E+09",
        "2021-08-09 17:39:53 CET",
        "2021-02-30 17:39:53",
        "2021-08-09 25:39:53",
        "21-08-09 17:39:53",
        "1970-01-01T00:00:00",
    ],
)
def test_ambiguous_timesamples_are_not_parsed(text):
    assert np.isnan(parse_timestamps([text])[0][0])


@given(st.lists(st.text() | st.text("0123456789-+/:., TZeEinf")))
def test_any_text_gives_one_value_per_cell(texts):
    assert len(parse_timestamps(texts)) == len(parse_long_numbers(texts)) == len(texts)


@given(st.floats(-180, 180), st.sampled_from([".", ","]), st.sampled_from(["-", "\N{MINUS SIGN}"]))
def test_localised_numbers(value, point, minus):
    text = f" {value:.6f}".replace(".", point).replace("-", minus)
    assert parse_number(text) == round(value, 6)
    assert np.isnan(parse_number("#N/A!"))


@pytest.mark.parametrize(
    "text", ["368164470", "368164470.0", "3.6816447E+08", "368,164,470", "368\xa0164\xa0470"]
)
def test_mmsi_with_full_precision_is_parsed(text):
    assert parse_long_numbers([text]) == [368164470]


@pytest.mark.parametrize(
    ("text", "hours"),
    [
        ("1", 1),
        ("-3,5", -3.5),
        ("-03:30", -3.5),
        ("+0100", 1),
        ("330", 5.5),
        ("-300", -5),
        ("7200", 2),
        ("UTC+8", 8),
        ("Z", 0),
        ("Asia/Tokyo", 9),
        ("IVb", None),
        ("123456", None),
        ("../x", None),
    ],
)
def test_parse_time_zone(text, hours):
    zone = parse_time_zone(text)
    assert (zone and zone.utcoffset(datetime(2024, 1, 1)) / timedelta(hours=1)) == hours
