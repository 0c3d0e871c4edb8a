"""A progress file and result files that release 0.5.0 wrote, from simulated scenes."""

import json
import shutil
from pathlib import Path

import pytest

import fakes
import sarship
from sarship.core.errors import BadInputError
from sarship.pipeline.config import DetectionConfig
from sarship.pipeline.result_store import ResultStore

DIRECTORY = Path(__file__).with_name("results")


@pytest.fixture
def progress_path(tmp_path):
    return Path(shutil.copy(DIRECTORY / "ships.csv.progress", tmp_path))


def assert_rows_equal(records, expected_rows):
    assert len(records) == len(expected_rows) > 0
    for record, expected in zip(records, expected_rows, strict=True):
        row = {
            name: "" if value is None else str(value) for name, value in record.as_dict().items()
        }
        assert {name: row[name] for name in expected} == expected


def test_progress_file_entries_decode_to_stored_rows(progress_path, read_csv):
    store = ResultStore(progress_path, DetectionConfig())
    keys = [json.loads(line)[0] for line in progress_path.read_text().splitlines()[1:]]
    results = [store.load_result(key) for key in keys]
    detections = [row for result in results for row in result.detections]
    undetected = [row for result in results for row in result.undetected]
    assert_rows_equal(detections, read_csv(DIRECTORY / "ships.csv"))
    assert_rows_equal(undetected, read_csv(DIRECTORY / "undetected.csv"))


def test_batch_appends_to_stored_progress_file(progress_path, tmp_path):
    before = progress_path.read_bytes()
    pixels = fakes.convert_to_digital_numbers(fakes.simulate_sea_with_ships((99, 99), [(50, 50)]))
    path = fakes.write_raster(tmp_path / "a.tif", pixels)
    assert len(sarship.detect(path, resume=progress_path)) == 1
    assert progress_path.read_bytes().removeprefix(before).count(b"\n") == 1


def test_newer_progress_file_is_rejected(progress_path):
    progress_path.write_text('{"sarship_progress_version": 2}')
    with pytest.raises(BadInputError, match="newer sarship"):
        ResultStore(progress_path, DetectionConfig())


def test_result_files_keep_their_fields_in_order(tmp_path):
    sarship.Detections().write(tmp_path / "a.csv")
    stored_header = (DIRECTORY / "ships.csv").read_text("utf-8").splitlines()[0]
    assert (tmp_path / "a.csv").read_text("utf-8-sig").startswith(stored_header)
