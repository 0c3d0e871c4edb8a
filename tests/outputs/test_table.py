from dataclasses import replace

import pytest
import shapely
from rich.cells import cell_len

from sarship import Detection, Detections
from sarship.analysis.zones import Zone
from sarship.core.records import FIELDS, SearchedImage, ZoneSummary
from sarship.outputs.table import format_detections_table, format_summary

SHIP = Detection(source="a.png", id=1, score=0.9, x_min=1.0, y_min=2.0, x_max=5.0, y_max=6.0)


def test_terminal_table_fits_its_width_and_piped_table_keeps_every_value(create_scene):
    scene = create_scene([(100, 100), (200, 200)], "directory/" * 12 + "a.tif")
    fields = {"length_m": 300.0, "heading_deg": 90.0, "contrast_db": 20.0, "zone": "z" * 50}
    scene.update_rows(
        fields | {"ais_status": "matched", "mmsi": 412000000, "ais_name": "海" * 20},
        fields | {"ais_status": "unknown", "ais_reason": "outside_coverage"},
    )
    lines = format_detections_table(Detections(scene.rows), max_width=100).splitlines()
    assert max(map(cell_len, lines)) <= 100
    assert "".join(lines[:2]) == scene.image.source
    assert lines[2].split()[:7] == ["id", "status", "score", "lat", "lon", "length_m", "vessel"]
    assert lines[3].split()[:3] == ["1", "matched", "0.99"]
    header = format_detections_table(Detections(scene.rows)).splitlines()[0].split()
    assert header == [n for n in FIELDS if any(getattr(row, n) is not None for row in scene.rows)]


@pytest.mark.parametrize("max_width", [None, 100])
def test_tables_escape_control_characters(max_width):
    ships = Detections([replace(SHIP, source="\x1b[2J\n", ais_name="\x1b[1m")])
    text = format_detections_table(ships, max_width)
    assert r"\x1b[2J\n" in text
    assert "\x1b" not in text


def test_summary_gives_each_reason_for_an_unknown_status():
    unknown = replace(SHIP, ais_status="unknown", ais_reason="outside_coverage")
    rows = [unknown, unknown, replace(unknown, ais_reason="other"), replace(SHIP, label="ghost")]
    assert format_summary(Detections(rows)) == (
        "Found 3 ships: 3 unknown (2 outside the AIS log's coverage, 1 other); also 1 ghost"
    )


@pytest.mark.parametrize(
    ("coverages", "expected"),
    [
        ([None], "Found 1 ship"),
        ([0.004], "Found 1 ship; water searched: <1% of the AOI"),
        ([1.0, 0.25], "Found 1 ship; water searched per input: 25% to 100% of the AOI"),
    ],
)
def test_summary_states_aoi_coverage(coverages, expected):
    images = [SearchedImage("a.png", 9, 9, coverage=coverage) for coverage in coverages]
    assert format_summary(Detections([SHIP], images)) == expected


def test_summary_lists_the_least_covered_zones():
    coverages = {"A": 1.0, "B": 0.0, "C": 0.5, "D": 0.9, "E": 0.7}
    counts = dict.fromkeys(["ships", "matched", "dark", "unknown", "fixed"], 0)
    summary = [
        ZoneSummary(source="a", time=None, zone=name, coverage=coverage, **counts)
        for name, coverage in coverages.items()
    ]
    zones = [Zone(name, shapely.box(0, 0, 1, 1)) for name in coverages]
    assert format_summary(Detections(summary=summary, zones=zones)) == (
        "Found 0 ships; water searched: 0% of B, 50% of C, 70% of E, 90% or more of 2 others"
    )


def test_notebook_table_shows_chips_and_escapes_text(create_scene, collect_results):
    scene = create_scene([(100, 100)] * 22, "<b>.tif").update_rows(*[{"ais_name": "<script>"}] * 22)
    markup = collect_results(scene)._repr_html_()
    assert markup.count("<img ") == markup.count("&lt;script&gt;") == 20
    assert "and 2 more" in markup
    assert "<b>" not in markup


@pytest.mark.parametrize("row_count", [0, 2])
def test_geodataframe_has_typed_columns_and_points(create_scene, row_count):
    pytest.importorskip("geopandas")
    (row,) = create_scene([(100, 100)]).update_rows({"mmsi": 227000000}).rows
    frame = Detections([row, SHIP][:row_count]).to_geodataframe()
    assert (list(frame), frame.crs.to_epsg()) == ([*FIELDS, "geometry"], 4326)
    assert "".join(frame[name].dtype.kind for name in ("mmsi", "length_m", "time")) == "ifM"
    if row_count:
        assert (frame.mmsi[0], frame.time[0], frame.geometry[1]) == (227000000, row.time, None)
        assert frame.geometry[0].x == pytest.approx(row.lon, abs=1e-6)
