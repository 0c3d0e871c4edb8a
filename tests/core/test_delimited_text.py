import io

import pytest

from sarship.core.delimited_text import LONGITUDE_ALIASES, find_columns, find_header, open_text


@pytest.mark.parametrize("delimiter", ",;\t|")
def test_find_header_skips_title_rows_that_mention_a_column(delimiter):
    lines = ["Filter,lon", "", delimiter.join(["id", '"Lon (deg)"', "lat"]), "1,2,3"]
    assert find_header(lines, LONGITUDE_ALIASES) == (2, delimiter, ["id", "Lon (deg)", "lat"])
    assert find_header(lines, LONGITUDE_ALIASES, "mmsi") is None


def test_find_columns_orders_by_alias():
    assert find_columns(["X", "along", "LON_DD", "Longitude °"], LONGITUDE_ALIASES) == [3, 2, 0]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_open_text_follows_the_byte_order_mark(encoding):
    with open_text(lambda: io.BytesIO("Ærø\r\n".encode(encoding))) as file:
        assert file.read() == "Ærø\n"
