"""A tabular log gives the same reports in every form that it is saved in."""

import bz2
import gzip
import lzma
import re
import zipfile
from datetime import timedelta, timezone

import numpy as np
import pyarrow as pa
import pyarrow.parquet
import pytest
import shapely

from ais.fake_logs import ACQUISITION_TIME, HEADER, read_log, write_log
from ais.sample_log import ROWS, TEXT, assert_equals_sample, replace_date
from sarship.ais import tables
from sarship.core.errors import BadInputError

SAVED_FORMS = {
    "plain": TEXT.encode(),
    "gzip": gzip.compress(TEXT.encode()),
    "bzip2": bz2.compress(TEXT.encode()),
    "xz": lzma.compress(TEXT.encode()),
    "zstd": pa.compress(TEXT.encode(), "zstd", asbytes=True),
    "bom and crlf": TEXT.replace("\n", "\r\n").encode("utf-8-sig"),
    "utf-16 and tabs": TEXT.replace(",", "\t").encode("utf-16"),
    "decimal commas": ("sep=;\n" + TEXT.replace(",", ";").replace(".", ",")).encode(),
    "titles": f"Filter,MMSI\n\n{TEXT},,,,,,,,\n  \n".encode(),
    "quoted": re.sub(r"[^,\n]+", r'"\g<0>"', TEXT).encode(),
    "spaces": TEXT.replace(",", ", ").encode(),
    "a comma after each row": "\n".join([HEADER, *(f"{row}," for row in ROWS)]).encode(),
    "empty last cells dropped": TEXT.replace("Length", "Length,Draft").encode(),
    "unclosed quotes": TEXT.replace("ALBA", '"ALBA').replace("=1", '"=1').encode(),
    "multi-line cell": TEXT.replace(",ALBA,", ',"ALBA\n",').encode(),
    "day first": replace_date("21/03/2024 ").encode(),
    "month first": replace_date("3/21/24 ").encode(),
    "date and time apart": replace_date("21/03/2024,")
    .replace("BaseDateTime", "Date,Time (UTC)")
    .encode(),
    "a decoder's columns": replace_date("7,1,2024-03-21T")
    .replace("Base", "timestamp,type,")
    .encode(),
    "repeated header": f"{HEADER}\n{ROWS[0]}\n{HEADER}\n{ROWS[1]}\n{ROWS[2]}".encode(),
    "negative courses": TEXT.replace("270.5", "-139.1").encode(),
    "coast guard types": TEXT.replace(",70,", ",1004,").replace(",30,", ",1001,").encode(),
    "wkt": re.sub(r"(40\.\d+),(-30\.\d+)", r"SRID=4326;POINT Z (\2 \1 0)", TEXT)
    .replace("LAT,LON", "WKT")
    .encode(),
    "dimensions a to d": re.sub(r"(?m),(\d+)$", lambda m: f",{int(m[1]) - 4},4,2,2", TEXT)
    .replace("Length", "A,B,C,D")
    .encode(),
    "dotted names": TEXT.replace("MMSI", "Meta.MMSI")
    .replace("LAT,LON", "pos.lat,pos.lon")
    .encode(),
    "local and utc columns": re.sub(r"2024-03-21T06(:..:..)", r"2024-03-21T08\1,\g<0>", TEXT)
    .replace("BaseDateTime", "timestamp,UTC")
    .encode(),
    "utc reception time": re.sub(r"2024-03-21T06:00(:..)", r"\g<0>,2024-03-21T06:22\1", TEXT)
    .replace("BaseDateTime", "timestamp,received_at_utc")
    .encode(),
    "offset column": re.sub(r"T06:00(:..)", r"T11:30\1,+05:30", TEXT)
    .replace("BaseDateTime", "local_time,utc_offset")
    .encode(),
    "zone column": re.sub(r"T06(:..:..)", r"T07\1,Europe/Paris", TEXT)
    .replace("BaseDateTime", "time,tz")
    .encode(),
    "unused zone column": re.sub(r"T06:..:..", r"\g<0>Z,-3", TEXT)
    .replace("BaseDateTime", "time,tz")
    .encode(),
    "offset in the header": TEXT.replace("T06", "T03")
    .replace("BaseDateTime", "Time (UTC-3)")
    .encode(),
    "longitudes to 360": re.sub(r"-30\.\d+", lambda m: f"{float(m[0]) % 360:.5f}", TEXT).encode(),
}


@pytest.mark.parametrize("form", SAVED_FORMS)
def test_saved_forms_give_same_reports(tmp_path, form, caplog):
    (tmp_path / "log").write_bytes(SAVED_FORMS[form])
    assert_equals_sample(tmp_path / "log")
    assert not caplog.records


def test_zip_with_several_logs_and_other_files(tmp_path, caplog):
    with zipfile.ZipFile(tmp_path / "logs.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("README.txt", "MMSI\nThe vessel's number")
        archive.writestr("chart.png", b"\x89PNG\0\0")
        archive.writestr("a.csv", "\n".join([HEADER, ROWS[0]]))
        archive.writestr("more/b.csv", "\n".join([HEADER, *ROWS[1:]]))
    assert_equals_sample(tmp_path / "logs.zip")
    assert ["chart.png" in message for message in caplog.messages] == [True]


def test_static_data_in_separate_file(tmp_path):
    cells = [line.split(",") for line in TEXT.splitlines()]
    (tmp_path / "positions.csv").write_text("\n".join(",".join(row[:6]) for row in cells))
    (tmp_path / "names.csv").write_text("\n".join(",".join(row[:1] + row[6:]) for row in cells))
    assert_equals_sample(tmp_path / "positions.csv", tmp_path / "names.csv")
    with pytest.raises(BadInputError, match="no vessel has a position"):
        read_log(tmp_path / "names.csv")


def test_static_data_in_separate_rows(tmp_path):
    cells = [row.split(",") for row in ROWS]
    positions = [",".join([*row[:6], "", "Undefined", "0"]) for row in cells]
    names = [",".join([row[0], *[""] * 5, *row[6:]]) for row in cells]
    assert_equals_sample(write_log(tmp_path / "log.csv", positions + names))


@pytest.mark.parametrize("geometry", [False, True])
def test_parquet(tmp_path, geometry):
    columns = dict(
        zip(HEADER.split(","), zip(*(r.split(",") for r in ROWS), strict=True), strict=True)
    )
    table = {
        name: np.array(columns[name], float) for name in ("SOG", "COG", "LON", "LAT", "Length")
    }
    east = ACQUISITION_TIME.astimezone(timezone(timedelta(hours=9)))
    table |= {
        "mmsi": np.array(columns["MMSI"], int),
        "timestamp": [east + timedelta(seconds=n) for n in range(3)],
        "name": pa.array(columns["VesselName"], pa.large_string()).dictionary_encode(),
        "ship_type": np.array(columns["VesselType"], int),
        "to_bow": pa.nulls(3),
    }
    if geometry:
        table["geometry"] = shapely.to_wkb(shapely.points(table.pop("LON"), table.pop("LAT")))
    pyarrow.parquet.write_table(pa.table(table), tmp_path / "log.parquet")
    assert_equals_sample(tmp_path / "log.parquet")


def test_type_of_mobile_overrides_mmsi_range(tmp_path):
    kinds = ["Class B", "Base Station", "AtoN", "SAR Airborne", "Man Overboard Device"]
    rows = [f"1711000807,{kind},{992111700 + n},55.1,8.2" for n, kind in enumerate(kinds)]
    (tmp_path / "log.csv").write_text("\n".join(["time,Type of mobile,MMSI,lat,lon", *rows]))
    assert read_log(tmp_path / "log.csv")[0]["mmsi"].tolist() == [992111700]


@pytest.mark.parametrize(
    ("title", "date"),
    [("# Timestamp", "02/03"), ("Time (dd/mm/yyyy)", "02/03"), ("time mm/dd", "03/02")],
)
def test_header_gives_date_order(tmp_path, title, date):
    (tmp_path / "log.csv").write_text(replace_date(f"{date}/2024 ").replace("BaseDateTime", title))
    assert (
        read_log(tmp_path / "log.csv")[0]["time_s"][0]
        == (ACQUISITION_TIME - timedelta(19)).timestamp()
    )


def test_day_first_date_on_the_20th_is_not_read_as_iso(tmp_path):
    for date in "20/03/2024 ", "20-03-2024 ", "20/03/24 ":
        (tmp_path / "log.csv").write_text(replace_date(date))
        assert (
            read_log(tmp_path / "log.csv")[0]["time_s"][0] == ACQUISITION_TIME.timestamp() - 86400
        )


def test_later_batch_gives_date_order(tmp_path, monkeypatch):
    monkeypatch.setattr(tables, "_BLOCK_CHARACTERS", 100)
    monkeypatch.setattr(tables, "_BLOCKS_PER_BATCH", 1)
    (tmp_path / "log.csv").write_text(
        replace_date("3/2/2024 ") + ROWS[2].replace("2024-03-21T", "3/21/2024 ")
    )
    days = (read_log(tmp_path / "log.csv")[0]["time_s"] - ACQUISITION_TIME.timestamp()) // 86400
    assert days.tolist() == [-19, -19, -19, 0]
