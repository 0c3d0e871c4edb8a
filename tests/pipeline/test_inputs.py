"""Times per input, in-memory inputs and options, and catalogue query errors."""

import os
import shutil
from datetime import UTC, datetime

import numpy as np
import pytest
import rasterio
import shapely

import fakes
import sarship
from sarship.core.errors import OptionError

PIXELS = fakes.convert_to_digital_numbers(
    fakes.simulate_sea_with_ships((150, 200), [(50, 50), (150, 100)])
)
MARCH_1, MARCH_13 = "2024-03-01T06:00", "2024-03-13T06:00"


@pytest.fixture
def paths(tmp_path):
    return [
        fakes.write_raster(tmp_path / name, PIXELS, **fakes.OPEN_SEA) for name in ("a.tif", "b.tif")
    ]


def list_rows(ships):
    return [ship.as_dict() | {"source": None} for ship in ships]


@pytest.mark.parametrize(
    ("times", "expected_days"),
    [
        ([MARCH_1, MARCH_13], ["01", "13"]),
        ([f"b.tif={MARCH_1}", f"a*={MARCH_13}"], ["13", "01"]),
        ([f"b*={MARCH_13}"], ["", "13"]),
    ],
)
def test_each_input_gets_its_own_time(sarship_command, read_csv, paths, times, expected_days):
    output = paths[0].with_name("ships.csv")
    sarship_command("detect", *paths, *(f"--time={time}" for time in times), "-o", output)
    assert [row["time"][8:10] for row in read_csv(output) if row["id"] == "1"] == expected_days


@pytest.mark.parametrize(
    ("input_count", "times", "cause"),
    [
        (2, [MARCH_1], "has 1 for 2"),
        (1, [MARCH_1, MARCH_13], "has 2 for 1"),
        (2, [f"c*={MARCH_1}"], "matches the name of no input"),
        (2, [f"a*={MARCH_1}", f"*.tif={MARCH_13}"], "two different times"),
    ],
)
def test_ambiguous_times_are_rejected(sarship_command, paths, input_count, times, cause):
    flags = [f"--time={time}" for time in times]
    sarship_command("detect", *paths[:input_count], *flags).assert_refused(cause)


def test_changed_time_invalidates_stored_result(paths, tmp_path):
    time = datetime(2024, 3, 13, tzinfo=UTC)
    sarship.detect(paths, time=[MARCH_1, None], resume=tmp_path / "a.progress")
    ships = sarship.detect(paths, time={paths[0]: time}, resume=tmp_path / "a.progress")
    assert [image.time for image in ships.images] == [time, None]


def test_changed_world_file_invalidates_stored_result(tmp_path):
    path = fakes.write_raster(tmp_path / "a.tif", PIXELS, crs="EPSG:4326")
    for lon in (-30, -31.5):
        path.with_suffix(".tfw").write_text(f"1e-4\n0\n0\n-1e-4\n{lon}\n45\n")
        ships = sarship.detect(path, resume=tmp_path / "a.progress")
        assert ships[0].lon == pytest.approx(lon, abs=0.03)


def test_array_and_rasterio_inputs_give_the_rows_of_the_file(paths):
    expected = list_rows(sarship.detect(paths[0]))
    assert len(expected) == 2
    assert list_rows(sarship.detect(PIXELS, **fakes.OPEN_SEA)) == expected
    with rasterio.open(paths[0]) as dataset:
        assert list_rows(sarship.detect(dataset)) == expected
    with pytest.raises(OptionError, match="only to NumPy arrays"):
        sarship.detect(paths[0], **fakes.OPEN_SEA)


@pytest.mark.slow
def test_xarray_input_gives_the_rows_of_the_files(paths):
    rioxarray = pytest.importorskip("rioxarray")
    image = rioxarray.open_rasterio(paths[0]).squeeze(drop=True)
    stack = image.expand_dims(time=np.array([MARCH_1, MARCH_13], "datetime64[ns]"))
    assert list_rows(sarship.detect(image)) == list_rows(sarship.detect(paths[0]))
    expected = list_rows(sarship.detect(paths, time=[MARCH_1, MARCH_13]))
    assert list_rows(sarship.detect(stack.to_dataset(name="image"))) == expected


@pytest.mark.slow
def test_geometries_and_tables_give_the_rows_of_files(paths, tmp_path):
    pandas = pytest.importorskip("pandas")
    ship = sarship.detect(paths[0])[0]
    polygon = shapely.Point(ship.lon, ship.lat).buffer(0.005)
    times = [f"2024-03-01T0{time}:00" for time in ("5:56", "5:59", "6:02", "6:05")]
    log = pandas.DataFrame({"mmsi": 227000001, "time": times, "lon": ship.lon, "lat": ship.lat})
    log.to_csv(tmp_path / "ais.csv", index=False)
    (tmp_path / "aoi.geojson").write_text(shapely.to_geojson(polygon))
    options = {"time": MARCH_1, "resume": tmp_path / "a.progress"}
    from_files = sarship.detect(
        paths[0], aoi=tmp_path / "aoi.geojson", ais=tmp_path / "ais.csv", **options
    )
    assert [row.mmsi for row in from_files] == [227000001]
    assert list(sarship.detect(paths[0], aoi=polygon, ais=log, **options)) == list(from_files)
    (other,) = sarship.detect(paths[0], aoi=polygon, ais=log.assign(mmsi=227000002), **options)
    assert other.mmsi == 227000002


@pytest.mark.parametrize("flags", [[], ["--pol", "VV,VH"], ["--pol", "vh", "--pol", "vv"]])
def test_both_polarisations_give_one_row_per_ship(sarship_command, read_csv, tmp_path, flags):
    safe = fakes.write_safe(tmp_path, {"VV": PIXELS, "VH": PIXELS})
    sarship_command("detect", safe, *flags, "-o", tmp_path / "a.csv")
    assert [row["polarisations"] for row in read_csv(tmp_path / "a.csv")] == ["VV,VH"] * 2


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "give inputs"),
        (["--aoi", "1,2,3,4"], "--aoi and --start"),
        (["--start", "2024-03-01"], "--aoi and --start"),
        (["a.tif", "--end", "2024-03-01"], "not both"),
    ],
)
def test_incomplete_catalogue_query_is_rejected(sarship_command, arguments, cause):
    sarship_command("detect", *arguments).assert_refused(cause)


@pytest.mark.parametrize("suffix", [".csv", ".geojson", ".gpkg", ".kml", ".json"])
def test_file_names_need_not_be_utf8(sarship_command, paths, tmp_path, suffix):
    try:
        path = paths[0].rename(tmp_path / os.fsdecode(b"caf\xe9.tif"))
    except OSError, UnicodeError:
        pytest.skip("the file system requires UTF-8 names")
    outputs = ["-o", path.with_suffix(suffix), "--report", path.with_suffix(".html")]
    result = sarship_command("detect", tmp_path, *outputs)
    assert result.status == 0, result.err
    assert len(sarship.read_results(path.with_suffix(suffix))) == 4


def test_empty_search_is_an_error(sarship_command, monkeypatch):
    monkeypatch.setattr("sarship.sources.catalog.search", lambda *_, **__: [])
    result = sarship_command("detect", "--aoi=-11,46,-10,47", "--start", "2024-03-01")
    result.assert_refused("no scene of --aoi from 2024-03-01 to now")


def test_rerun_replaces_only_its_own_unedited_output(paths, tmp_path, monkeypatch):
    def detect_ships(**options):
        query = {"aoi": (-11, 46, -10, 47), "start": "2024-03-01", "land": None}
        return sarship.detect(output=output, resume=tmp_path / "a.progress", **query | options)

    output, items = tmp_path / "ships.csv", []
    monkeypatch.setattr("sarship.sources.catalog.search", lambda *_, **__: items)
    for path in paths:
        items.append(path)
        assert {row.source for row in detect_ships()} == set(map(str, items))
    assert len(sarship.read_results(output)) == 4
    for other_options in ({"start": "2024-03-02"}, {"min_score": 0.9}):
        with pytest.raises(FileExistsError):
            detect_ships(**other_options)
    items.append(shutil.copy(paths[0], tmp_path / "c.tif"))
    with pytest.raises(FileExistsError):
        detect_ships(progress=lambda *_: output.write_text("edited during the run"))
    with pytest.raises(FileExistsError):
        detect_ships()
    assert output.read_text() == "edited during the run"
