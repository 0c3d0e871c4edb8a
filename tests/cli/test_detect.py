import json

import cv2
import numpy as np
import pytest

from fakes import OPEN_SEA, convert_to_digital_numbers, simulate_sea_with_ships, write_raster
from sarship.core import boxes

PIXELS = convert_to_digital_numbers(simulate_sea_with_ships((300, 400), [(60, 70), (200, 220)]))


@pytest.fixture
def image(tmp_path):
    return write_raster(tmp_path / "scene [1].tif", PIXELS, **OPEN_SEA)


def test_table_goes_to_stdout_and_messages_to_stderr(sarship_command, image):
    result = sarship_command("detect", image)
    header, *rows = result.out.splitlines()
    assert result.status == 0
    assert header.split()[:4] == ["source", "id", "label", "score"]
    assert len(rows) == 2
    assert "Found 2 ships" in result.err


def test_preview_draws_markers_in_colour(sarship_command, image, tmp_path):
    def count_coloured_pixels(*options):
        sarship_command("detect", image, "--preview", tmp_path / "a.png", "--overwrite", *options)
        blue, _, red = np.moveaxis(cv2.imread(tmp_path / "a.png"), -1, 0)
        return (red != blue).sum()

    assert count_coloured_pixels() > count_coloured_pixels("--min-score", 1) + 100


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.tif", None, "does not exist"),
        ("a.png", b"", "is empty"),
        ("a.tif", b"Some notes.\n" * 99, "not an image"),
        ("a.zip", b"<html>Please log in</html>", "not a zip"),
        ("a.zip", b"PK\x03\x04" + bytes(999), "truncated"),
    ],
)
def test_bad_input_gets_one_line_and_no_output(sarship_command, tmp_path, name, content, cause):
    if content is not None:
        (tmp_path / name).write_bytes(content)
    out = tmp_path / "out"
    arguments = "detect", tmp_path / name, "-o", out / "a.csv", "--preview", out / "a.png"
    sarship_command(*arguments).assert_refused(cause)
    assert not out.exists()


@pytest.mark.parametrize("fraction", [0.001, 0.5, 0.97])
@pytest.mark.parametrize(
    ("name", "profile"),
    [
        ("a.jpg", {}),
        ("a.png", {}),
        ("a.tif", {}),
        ("a.tif", {"tiled": True, "blockxsize": 16, "blockysize": 16}),
        ("a.tif", {"compress": "deflate"}),
    ],
)
def test_incomplete_images_are_rejected(sarship_command, tmp_path, name, profile, fraction):
    path = write_raster(tmp_path / name, PIXELS.clip(0, 255).astype(np.uint8), **profile)
    path.write_bytes(path.read_bytes()[: int(fraction * path.stat().st_size)])
    sarship_command("detect", path, "-o", tmp_path / "a.csv").assert_refused(
        "is truncated or damaged"
    )
    assert not (tmp_path / "a.csv").exists()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["-o", "a.xlsx"], "suffix must be one of"),
        (["--preview", "a.pdf"], ".png"),
        (["--min-score", "50"], "from 0 to 1"),
        (["--min-score", "nan"], "from 0 to 1"),
        (["--min-score", "high"], "--min-score"),
        (["--overlap", "20"], "from 0 to 0.9"),
        (["--slice", "0"], "--slice"),
        (["--units", "sigma"], "db, power or amplitude"),
        (["--land", "absent.geojson"], "does not exist"),
        (["--model", "best"], "no model best"),
        (["--undetected", "a.csv"], "add --ais"),
        (["--status", "dark"], "add --ais"),
        (["--status", "ghost"], "matched, dark or unknown"),
        (["-o", "a.csv", "--summary", "a.csv"], "also the --output file"),
        (["--fast"], "No such option"),
    ],
)
def test_invalid_options_are_rejected(sarship_command, image, options, cause):
    sarship_command("detect", image, *options).assert_refused(cause)


@pytest.mark.parametrize(("option", "name"), [("-o", "a.csv"), ("--preview", "a.png")])
def test_existing_output_is_kept_unless_overwrite(sarship_command, image, tmp_path, option, name):
    (tmp_path / name).write_bytes(b"precious")
    sarship_command("detect", image, option, tmp_path / name).assert_refused("--overwrite")
    sarship_command("detect", "absent.tif", option, tmp_path / name, "--overwrite")
    assert (tmp_path / name).read_bytes() == b"precious"
    assert sarship_command("detect", image, option, tmp_path / name, "--overwrite").status == 0
    assert (tmp_path / name).read_bytes() != b"precious"


def test_an_input_is_never_overwritten(sarship_command, tmp_path):
    path = write_raster(tmp_path / "a.png", PIXELS)
    sarship_command("detect", path, "--preview", path, "--overwrite").assert_refused("an input")


def test_invalid_input_does_not_fail_batch(sarship_command, read_csv, image, tmp_path):
    result = sarship_command("detect", "absent.tif", image, "-o", tmp_path / "a.csv")
    assert (result.status, len(result.errors)) == (1, 1)
    assert "in 1 of 2 inputs" in result.err
    assert [row["source"] for row in read_csv(tmp_path / "a.csv")] == [str(image)] * 2


@pytest.mark.slow
def test_demo_finds_simulated_ships(sarship_command, read_csv, tmp_path):
    result = sarship_command("demo", "-o", tmp_path)
    assert result.status == 0
    assert "Simulated" in result.err
    truth, found = (
        np.array([[float(row[k]) for k in ("x_min", "y_min", "x_max", "y_max")] for row in rows])
        for rows in (read_csv(tmp_path / "simulated-truth.csv"), read_csv(tmp_path / "ships.csv"))
    )
    hits = boxes.compute_iou(truth[:, None], found) > 0.2
    assert min(hits.any(axis=0).mean(), hits.any(axis=1).mean()) > 0.9
    assert len(json.loads((tmp_path / "ships.geojson").read_text())["features"]) == len(found)
    sarship_command("demo", "-o", tmp_path).assert_refused("--overwrite")
