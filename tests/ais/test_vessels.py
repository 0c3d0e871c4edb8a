import pytest

from sarship.ais.vessels import describe_ship_type, get_flag_state


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("21", "Towing"),
        ("22", "Towing"),
        ("20", "Wing in ground"),
        ("1024", "Tanker"),
        ("1012.0", "Passenger"),
        ("1005", "Other"),
        ("0", None),
    ],
)
def test_describe_ship_type(code, expected):
    assert describe_ship_type(code) == expected


def test_get_flag_state():
    mmsis = [219032994, 982191234, 821912345, 992191234, 2190064, 2190329940, 200000001, -5]
    assert [get_flag_state(mmsi) for mmsi in mmsis] == ["Denmark"] * 3 + [None] * 5
