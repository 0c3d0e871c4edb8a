"""Parsing and printing that all commands share."""

import io
import sys

import pytest

from fakes import convert_to_digital_numbers, simulate_sea_with_ships, write_raster
from sarship.cli.main import run_command

PIXELS = convert_to_digital_numbers(simulate_sea_with_ships((99, 99), [(50, 50)]))


@pytest.mark.parametrize(
    ("arguments", "flag"),
    [
        (["detect", "a.tif", "--aoi", "1,2,3,4", "--aoi=5,6,7,8"], "--aoi"),
        (["detect", "a.tif", "-o", "a.csv", "--output", "b.csv"], "--output"),
        (["evaluate", "data", "--model", "cfar", "--model", "default"], "--model"),
    ],
)
def test_repeated_single_value_option_is_rejected(sarship_command, arguments, flag):
    sarship_command(*arguments).assert_refused(f"{flag} takes one value, but is given 2 times")


def test_wildcards_are_expanded_and_brackets_are_literal(sarship_command, read_csv, tmp_path):
    paths = [write_raster(tmp_path / name, PIXELS) for name in ("[a]1.tif", "[a]2.tif", "a3.tif")]
    assert sarship_command("detect", tmp_path / "[a]*.tif", "-o", tmp_path / "a.csv").status == 0
    assert [row["source"] for row in read_csv(tmp_path / "a.csv")] == list(map(str, paths[:2]))
    sarship_command("detect", tmp_path / "b*.tif").assert_refused("does not exist")
    result = sarship_command("detect", paths[0], "--land", tmp_path / "[a]?.tif")
    result.assert_refused("--land takes one value")


def test_names_outside_the_terminal_encoding_are_escaped(tmp_path, monkeypatch):
    path = write_raster(tmp_path / "東京.tif", PIXELS)
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), "cp1252", write_through=True))
    assert run_command(["detect", str(path)]) == 0
    assert rb"\u6771\u4eac.tif" in sys.stdout.buffer.getvalue()
