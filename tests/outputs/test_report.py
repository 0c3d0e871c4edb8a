import base64
import re
from pathlib import Path

import cv2
import numpy as np
import pytest
from rasterio import Affine

import fakes
from sarship.outputs.report import check_report_path, data


def create_geographic_grid(lon, lat):
    return {"crs": 4326, "transform": Affine(1e-4, 0, lon, 0, -1e-4, lat)}


def test_report_path_is_validated(tmp_path):
    with pytest.raises(ValueError, match=r"suffix must be one of \.html"):
        check_report_path(tmp_path / "a.pdf", overwrite=False)
    (tmp_path / "a.html").touch()
    with pytest.raises(FileExistsError):
        check_report_path(tmp_path / "a.html", overwrite=False)


def test_rows_have_chips_and_are_sorted_by_status(
    create_scene, write_test_report, read_report_data
):
    scene = create_scene([(100, 100), (300, 200)])
    path = write_test_report(scene.update_rows({"label": "ghost"}, {"ais_status": "dark"}))
    columns = read_report_data(path)["columns"]
    assert columns["id"] == [2, 1]
    assert [chip[1:] for chip in columns["encodedChip"]] == [[268, 168, 64, 64], [68, 68, 64, 64]]
    assert "<title>1 ship in a.tif</title>" in path.read_text("utf-8")


def test_heading_states_a_status_filter(create_scene, write_test_report):
    path = write_test_report(create_scene([]), settings={"status": "dark"})
    assert "Only these statuses were kept: dark" in path.read_text("utf-8")


def test_page_has_no_external_references(create_scene, write_test_report):
    text = write_test_report(create_scene([(100, 100)])).read_text("utf-8")
    markup = re.sub(r"<script.*?</script>", "", text, flags=re.S)
    assert re.findall(r'(?:src|href)="(.*?)"', markup) == ["data:,"]
    assert "default-src 'none'" in markup
    assert "unsafe-" not in markup


def test_chips_beyond_the_budget_are_dropped_from_the_last_rows(
    create_scene, collect_results, write_test_report, read_report_data, monkeypatch
):
    scene = create_scene([(100, 100), (300, 200), (500, 300)])
    scene.update_rows({}, {}, {"ais_status": "dark"})
    chip = collect_results(scene).imagery["a.tif"].chips[3]
    monkeypatch.setattr(data, "CHIP_BUDGET_BYTES", len(chip.jpeg))
    path = write_test_report(scene)
    columns = read_report_data(path)["columns"]
    assert (columns["id"], list(map(bool, columns["encodedChip"]))) == ([3, 1, 2], [1, 0, 0])
    assert "the 2 lowest-priority detections have no chip" in path.read_text("utf-8")


def test_stored_overviews_beyond_the_budget_are_shrunk(
    create_scene, write_test_report, read_report_data, monkeypatch
):
    monkeypatch.setattr(data, "OVERVIEW_BUDGET_BYTES", 1)
    monkeypatch.setattr(data, "OVERVIEW_PIXELS", data.Budget(600, 1, 600))
    jpeg, *extent = read_report_data(write_test_report(create_scene([])))["scenes"][0]["overview"]
    assert cv2.imdecode(np.frombuffer(base64.b64decode(jpeg), "u1"), 0).shape == (20, 30)
    assert extent == [0, 0, 600, 400]


def test_nearby_scenes_share_a_region_across_the_antimeridian(
    create_scene, write_test_report, read_report_data
):
    grids = [create_geographic_grid(lon, 60) for lon in (179.97, 0, -179.5)] + [None, None]
    scenes = [create_scene([], str(index), grid) for index, grid in enumerate(grids)]
    regions = read_report_data(write_test_report(*scenes))["regions"]
    assert [region["scenes"] for region in regions] == [[0, 2], [1], [3, 4]]
    assert np.abs(regions[0]["centreDeg"]) == pytest.approx([180, 59.98], abs=1e-3)


def test_sources_are_named_without_directories(create_scene, write_test_report, read_report_data):
    sources = ["/private/a.tif", r"C:\private\a.tif", "private/S1A.SAFE/manifest.safe"]
    path = write_test_report(*(create_scene([(100, 100)], source) for source in sources))
    names = [scene["name"] for scene in read_report_data(path)["scenes"]]
    assert names == ["a.tif", "a.tif (2)", "S1A.SAFE"]
    assert "private" not in path.read_text("utf-8")


@pytest.mark.slow
def test_detect_and_report_commands_show_no_directories(
    sarship_command, tmp_path, read_report_data
):
    directory = tmp_path / "confidential"
    directory.mkdir()
    pixels = fakes.simulate_sea_with_ships((200, 200), [(100, 100)])
    scene = fakes.write_raster(directory / "a.tif", pixels, **fakes.OPEN_SEA)
    (directory / "rigs.csv").write_text("lon,lat\n1,2\n")
    (directory / "ais.csv").write_text("mmsi,time,lon,lat\n227000000,2024-03-01T06:00:00Z,1,2\n")
    (directory / "area.geojson").write_text(
        '{"type": "Polygon", "coordinates": [[[-11,46], [-10,46], [-10,47], [-11,47], [-11,46]]]}'
    )
    result, first, second = (directory / name for name in ("a.gpkg", "1.html", "2.html"))
    options = ["--model", "cfar", "--time", "2024-03-01T06:00", "--land", "none"]
    options += ["--structures", directory / "rigs.csv", "--ais", directory / "ais.csv"]
    options += ["--aoi", directory / "area.geojson", "--zones", directory / "area.geojson"]
    assert sarship_command("detect", scene, *options, "-o", result, "--report", first).status == 0
    Path(scene).unlink()
    assert sarship_command("report", result, "-o", second).status == 0
    for path in (first, second):
        assert "confidential" not in path.read_text("utf-8")
    assert read_report_data(first)["columns"]["encodedChip"][0]
    for key in ("columns", "scenes", "zones"):
        assert read_report_data(first)[key] == read_report_data(second)[key]
