"""Batches that resume, on this machine and on a cluster."""

import socket
import subprocess
import sys
import time
from datetime import timedelta

import numpy as np
import pytest

import fakes
import sarship
from sarship.core.errors import SarshipError
from sarship.pipeline import local_executor, result_store
from sarship.pipeline.stages import process_source
from servers import serve_directory


@pytest.fixture
def scenes(tmp_path):
    """Six dates of one area, with a platform that is identifiable only by its persistence."""
    (directory := tmp_path / "scenes").mkdir()
    for day in range(6):
        power = fakes.simulate_sea_with_ships((200, 400), [(60, 50)], length_px=6, contrast_db=30)
        power[100:] = fakes.simulate_sea_with_ships((100, 400), [(50 + 55 * day, 50)], seed=day)
        name = f"S1A_{fakes.START + timedelta(days=6 * day):%Y%m%dT%H%M%S}.tif"
        fakes.write_raster(
            directory / name, fakes.convert_to_digital_numbers(power), **fakes.OPEN_SEA
        )
    return directory


@pytest.fixture
def processed(monkeypatch):
    """The names of the sources that are processed, as opposed to loaded from the store."""
    names = []

    def record_source(source, *arguments):
        names.append(source.name)
        return process_source(source, *arguments)

    monkeypatch.setattr(local_executor, "process_source", record_source)
    return names


def test_interrupted_batch_resumes_without_lost_or_duplicate_rows(scenes, tmp_path, processed):
    expected, progress_path = list(sarship.detect(scenes)), tmp_path / "a.progress"
    assert {row.label for row in expected} == {"ship", "fixed"}

    def raise_interrupt(_description, fraction):
        if fraction >= 0.5:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        sarship.detect(scenes, resume=progress_path, progress=raise_interrupt)
    progress_path.write_bytes(
        progress_path.read_bytes()[:-40]
    )  # as if killed while writing the third
    for pending_count in (4, 0):
        processed.clear()
        assert list(sarship.detect(scenes, resume=progress_path)) == expected
        assert len(processed) == pending_count


@pytest.mark.slow
def test_resume_reprocesses_only_changed_inputs(scenes, tmp_path, sarship_command, processed):
    def count_processed(*options):
        processed.clear()
        sarship_command("detect", scenes, "-o", tmp_path / "a.csv", "--overwrite", *options)
        return len(processed)

    first = min(scenes.iterdir())
    assert [
        count_processed(),
        count_processed(),
        count_processed("--min-score", 0.3),
        count_processed("--model", "cfar"),
    ] == [6, 0, 6, 6]
    first.write_bytes(first.read_bytes())
    assert [count_processed(), count_processed("--report", tmp_path / "a.html")] == [1, 0]


def test_resumed_run_writes_the_report_of_a_fresh_run(scenes, tmp_path, processed):
    paths, resume = sorted(scenes.iterdir())[:2], tmp_path / "a.progress"
    sarship.detect(paths, resume=resume, keep_imagery=False)
    sarship.detect(paths, resume=resume, report=tmp_path / "resumed.html")
    assert len(processed) == 2
    sarship.detect(paths, report=tmp_path / "fresh.html")
    page = (tmp_path / "resumed.html").read_text("utf-8")
    assert page == (tmp_path / "fresh.html").read_text("utf-8")
    assert str(scenes) not in page


def test_outdated_results_are_compacted(scenes, tmp_path, processed, monkeypatch):
    monkeypatch.setattr(result_store, "MAX_STALE_BYTES", 1000)
    for min_score in (0.4, 0.5, 0.5):
        sarship.detect(min(scenes.iterdir()), resume=tmp_path / "a.progress", min_score=min_score)
    assert len(processed) == 2
    assert (tmp_path / "a.progress").read_text().count('"rows"') == 1


def test_repeated_assumption_is_logged_three_times_and_counted(scenes, sarship_command):
    lines = [
        line for line in sarship_command("detect", scenes).err.splitlines() if "--units" in line
    ]
    assert len(lines) == 4
    assert lines[-1].startswith("6 inputs in all")


def test_invalid_ais_log_ends_the_batch_with_one_error(scenes, tmp_path, sarship_command):
    (tmp_path / "ais.csv").write_text("name,colour\nA,red\n")
    sarship_command("detect", scenes, "--ais", tmp_path / "ais.csv").assert_refused("ais.csv")


def test_foreign_file_at_progress_path_is_preserved(scenes, tmp_path, sarship_command):
    (tmp_path / "a.csv.progress").write_text("My notes")
    sarship_command("detect", scenes, "-o", tmp_path / "a.csv").assert_refused("move it away")
    assert (tmp_path / "a.csv.progress").read_text() == "My notes"


def test_unexpected_exception_fails_only_its_input(scenes, monkeypatch):
    def fail_one_source(source, *arguments):
        if "0307T" in source.name:
            raise MemoryError("too large")
        return process_source(source, *arguments)

    monkeypatch.setattr(local_executor, "process_source", fail_one_source)
    errors = []
    assert len(sarship.detect(scenes, on_error=errors.append).images) == 5
    assert "0307T060000.tif could not be searched (MemoryError" in str(*errors)


@pytest.fixture
def cluster(tmp_path):
    """A scheduler's address and its two workers, each a process, on loopback."""
    distributed = pytest.importorskip("distributed", reason="needs the cluster extra")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    address, local = f"tcp://127.0.0.1:{port}", ["--host", "127.0.0.1", "--no-dashboard"]
    local += ["--dashboard-address", "127.0.0.1:0"]
    worker = ["worker", address, "--nthreads", "1", "--no-nanny", *local]
    processes = [
        subprocess.Popen(
            [sys.executable, "-m", "dask", *command], cwd=tmp_path, stderr=subprocess.DEVNULL
        )
        for command in (["scheduler", "--port", str(port), *local], worker, worker)
    ]
    try:
        with distributed.Client(address, timeout=60, set_as_default=False) as client:
            client.wait_for_workers(2, 60)
        yield address, processes[1:]
    finally:
        for process in processes:
            process.kill()
            process.wait()


@pytest.mark.slow
def test_cluster_gives_local_rows_after_worker_is_killed(scenes, cluster, monkeypatch):
    address, workers = cluster
    monkeypatch.chdir(scenes)  # the workers are elsewhere
    names = sorted(path.name for path in scenes.iterdir())
    (scenes / "bad.zip").write_text("Please log in")
    expected, errors = list(sarship.detect(names)), []
    assert (
        list(sarship.detect([*names, "bad.zip"], scheduler=address, on_error=errors.append))
        == expected
    )
    assert "not a zip" in str(*errors)
    with serve_directory(scenes) as server:
        urls = [f"{server.url}/{name}" for name in names]
        remote = sarship.detect(urls, scheduler=address, report=scenes.with_name("a.html"))
    assert [row.xyxy for row in remote] == [row.xyxy for row in expected]
    assert remote.get_chip(remote[0]).size

    def kill_worker(_description, _fraction):
        workers[0].kill()
        time.sleep(0.05)

    copies = [(scenes / f"{n}{name}") for n in range(3) for name in names]
    for copy in copies:
        copy.write_bytes((scenes / copy.name[1:]).read_bytes())
    found = sarship.detect(copies, scheduler=address, progress=kill_worker)
    assert workers[0].poll() is not None
    assert list(found) == list(sarship.detect(copies))


def test_invalid_cluster_options_are_rejected(scenes):
    pytest.importorskip("distributed", reason="needs the cluster extra")
    with pytest.raises(SarshipError, match="no Dask scheduler"):
        sarship.detect(scenes, scheduler="nonsense://")
    with pytest.raises(SarshipError, match="not arrays"):
        sarship.detect(np.ones((9, 9)), scheduler="nonsense://")


def test_unavailable_devices_are_rejected(scenes, sarship_command, monkeypatch):
    sarship.detect(scenes, device="cpu")  # which imports ONNX Runtime with its telemetry off
    monkeypatch.setattr("onnxruntime.get_available_providers", lambda: ["CPUExecutionProvider"])
    sarship_command("detect", scenes, "--device", "cuda").assert_refused("onnxruntime-gpu")
    sarship_command("detect", scenes, "--device", "tpu").assert_refused("cpu, cuda")
