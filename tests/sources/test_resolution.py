import os

import numpy as np
import pytest

from sarship.core.errors import BadInputError
from sarship.core.progress import logger
from sarship.sources.resolution import resolve_sources
from sarship.sources.scene_source import RENDERED_IMAGE_MARK, SceneSource


def create_files(directory, *names):
    for name in names:
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_bytes(b"x")


def resolve_names(inputs):
    return [source.name for source in resolve_sources(inputs)]


@pytest.fixture(autouse=True)
def change_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_directory_expands_to_images_and_products(tmp_path):
    create_files(tmp_path, "d/b.TIF", "d/a.png", "d/.a.png", "d/a.txt", "d/p/manifest.safe")
    assert resolve_names("d") == ["d/a.png", "d/b.TIF", "d/p"]


def test_equivalent_paths_resolve_to_one_source(tmp_path):
    create_files(tmp_path, "p/manifest.safe", "p/a.png", "s.dim", "s.data/a.img")
    assert resolve_names(["p/manifest.safe", tmp_path / "p", "s.dim", "s.data"]) == [
        "p/manifest.safe",
        "s.dim",
    ]


def test_arrays_are_numbered_only_in_a_batch():
    array = np.ones((2, 2))
    assert resolve_names(array) == ["array"]
    assert resolve_names([array, "a.png", array]) == ["array 1", "a.png", "array 3"]


@pytest.mark.parametrize("inputs", [3, [None]])
def test_unsupported_type_is_rejected(inputs):
    with pytest.raises(BadInputError, match="must be a path"):
        resolve_sources(inputs)


def test_fingerprint_changes_with_a_nested_file(tmp_path):
    create_files(tmp_path, "p/manifest.safe", "p/measurement/a.tiff")
    source = SceneSource.from_input("p/manifest.safe")
    fingerprint = source.compute_fingerprint()
    assert source.compute_fingerprint() == fingerprint
    os.utime("p/measurement/a.tiff", (0, 0))
    assert source.compute_fingerprint() != fingerprint
    assert SceneSource.from_input(np.ones((2, 2))).compute_fingerprint() is None


@pytest.fixture
def messages(caplog, monkeypatch):
    monkeypatch.setattr(logger, "handlers", [caplog.handler])
    monkeypatch.setattr(logger, "propagate", False)
    caplog.set_level("INFO", logger.name)
    return caplog


def test_directory_reports_what_it_skips(tmp_path, messages):
    create_files(tmp_path, "d/a.tif", "d/a.tfw", "d/a.tif.aux.xml", "d/b.h5", "d/2023/c.tif")
    (tmp_path / "d/a.png").write_bytes(b"PNG" + RENDERED_IMAGE_MARK)
    assert resolve_names("d") == ["d/a.tif"]
    listed = [message.rpartition(": ")[2] for message in messages.messages]
    assert listed == ["2023/, b.h5", "d/a.png"]
    assert resolve_names("d/a.png") == ["d/a.png"]
    (tmp_path / "d/a.tif").unlink()
    with pytest.raises(BadInputError, match="every input was skipped"):
        resolve_names("d")


@pytest.mark.parametrize("is_directory", [True, False])
def test_files_of_one_acquisition_are_one_source(tmp_path, is_directory):
    stem = "OPERA_L2_RTC-S1_T069-147170-IW3_2021020{}T163901Z_20230101T000000Z_S1B_30_v1.0"
    names = [f"d/{stem.format(day)}_{layer}.tif" for day in "56" for layer in ("VV", "VH", "mask")]
    create_files(tmp_path, *names)
    sources = resolve_sources("d" if is_directory else names)
    assert [source.name for source in sources] == [names[1], names[4]]
    assert set(sources[0].members.values()) == {str(tmp_path / name) for name in names[:2]}
    assert resolve_sources(sources) == sources


def test_sources_and_other_directories_are_not_grouped(tmp_path):
    names = ["a/s_VV.tif", "a/s_VH.tif", "b/s_VH.tif"]
    create_files(tmp_path, *names)
    assert resolve_names(map(SceneSource.from_input, names)) == names
    assert resolve_names(names[::2]) == names[::2]


@pytest.mark.parametrize("name", ["s_VV.tif", "s_VV.tif.aux.xml", "s_VH.tfw", "s_VH.PRJ"])
def test_fingerprint_covers_bands_and_sidecars(tmp_path, name):
    create_files(tmp_path, "s_VV.tif", "s_VH.tif")
    (source,) = resolve_sources(".")
    fingerprint = source.compute_fingerprint()
    create_files(tmp_path, "s_VH.csv")
    assert source.compute_fingerprint() == fingerprint
    (tmp_path / name).write_text("changed")
    assert source.compute_fingerprint() != fingerprint
