"""`detect` on remote inputs, against the same product on disk."""

import json
import os
import shutil
import socket
from collections import Counter
from dataclasses import replace
from types import SimpleNamespace

import pytest
import shapely

import sarship
from fake_catalog import convert_to_archive_layout, create_item
from fakes import convert_to_digital_numbers, simulate_sea_with_ships, write_safe, write_zip
from sarship.core.files import write_atomically
from sarship.sources import providers
from servers import find_free_port, serve_s3, serve_stac

SHIPS_XY = [(100, 120), (512, 250), (600, 530)]


@pytest.fixture(scope="module")
def product(tmp_path_factory):
    directory = tmp_path_factory.mktemp("product")
    bands = {
        pol: convert_to_digital_numbers(simulate_sea_with_ships((600, 700), SHIPS_XY, seed))
        for seed, pol in enumerate(("VV", "VH"))
    }
    safe = write_safe(directory, bands)
    ships = sarship.detect(safe)
    assert len(ships) == len(SHIPS_XY)
    aoi = shapely.MultiPoint([(ship.lon, ship.lat) for ship in ships]).buffer(0.2).bounds
    tiled = convert_to_archive_layout(safe, directory / "archive", tile_px=256)
    return SimpleNamespace(safe=safe, tiled=tiled, name=tiled.name, aoi=aoi, rows=get_rows(ships))


@pytest.fixture
def product_url(product, server):
    shutil.copytree(product.tiled, server.directory / product.name)
    return f"{server.url}/{product.name}"


def is_tile_request(request):
    return not request.headers.get("range", "bytes=0-").startswith("bytes=0-")


def get_rows(ships):
    return [replace(ship, source="") for ship in ships]


@pytest.mark.slow
def test_search_item_name_and_url_give_the_local_rows(product, product_url, tmp_path):
    item = create_item(product.name, product_url, product.aoi)
    (tmp_path / "item.json").write_text(json.dumps(item))
    with serve_stac([item]) as catalog:
        for value in (
            sarship.search(product.aoi, "2024-03-01", catalog=catalog),
            product.name,
            tmp_path / "item.json",
            f"{catalog}/collections/sentinel-1-grd/items/{item['id']}",
            product_url,
        ):
            assert get_rows(sarship.detect(value, catalog=catalog)) == product.rows


@pytest.mark.slow
def test_original_layout_zip_and_server_without_ranges(product, server, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    safe = shutil.copytree(product.safe, server.directory / product.safe.name)
    hrefs = " ".join(f"./measurement/{path.name}" for path in safe.glob("measurement/*"))
    with (safe / "manifest.safe").open("a") as manifest:
        manifest.write(f"<!-- {hrefs} -->")
    write_zip(safe, server.directory / "a.zip")
    assert get_rows(sarship.detect(f"{server.url}/{safe.name}/manifest.safe")) == product.rows
    assert get_rows(sarship.detect(f"{server.url}/a.zip")) == product.rows
    server.supports_ranges = False
    assert get_rows(sarship.detect(f"{server.url}/{safe.name}")) == product.rows


def test_cog_urls_give_the_local_rows(product, product_url):
    paths = [f"measurement/iw-{pol}.tiff" for pol in ("vv", "vh")]
    for selected in (paths, paths[:1]):
        expected = get_rows(sarship.detect([product.tiled / path for path in selected]))
        ships = sarship.detect([f"{product_url}/{path}" for path in selected])
        assert (get_rows(ships), len(ships)) == (expected, len(SHIPS_XY))


@pytest.mark.slow
def test_s3_store_verifies_the_signatures(product, monkeypatch):
    url = f"s3://bucket/{product.name}/"
    with serve_s3("bucket", product.tiled.parent) as variables:
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        assert get_rows(sarship.detect(url)) == product.rows
        monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "incorrect")
        with pytest.raises(sarship.SarshipError, match=r"denied .*AWS_ACCESS_KEY_ID"):
            sarship.detect(url)


def test_transient_faults_give_the_local_rows(product, product_url, server):
    attempts = Counter()

    def choose_fault(request):
        attempts[key := (request.path, request.headers.get("range"))] += 1
        return {1: 429, 2: "cut", 3: 503}.get(attempts[key])

    server.choose_fault = choose_fault
    assert get_rows(sarship.detect(product_url)) == product.rows


def test_token_that_expires_during_a_scene_is_renewed(product, product_url, server, monkeypatch):
    def issue_token(token):
        document = {"token": token, "msft:expiry": "2100-01-01T00:00:00Z"}
        with write_atomically(server.directory / "token") as path:
            path.write_text(json.dumps(document))

    def choose_fault(request):
        if request.query == "sig=old" and is_tile_request(request):
            issue_token("sig=new")
            return 403
        return None

    issue_token("sig=old")
    server.choose_fault = choose_fault
    monkeypatch.setitem(providers.TOKEN_URLS, product_url, f"{server.url}/token")
    assert get_rows(sarship.detect(product_url)) == product.rows
    assert {request.query for request in server.requests} == {"", "sig=old", "sig=new"}


@pytest.mark.parametrize("pol", ["vv", "vh"])
def test_lost_connection_fails_the_scene(
    product_url, server, sarship_command, tmp_path, monkeypatch, pol
):
    # Otherwise VV is not requested for such confident detections.
    monkeypatch.setattr("sarship.inference.detector._SCORE_TOLERANCE", 0)
    server.choose_fault = lambda r: "cut" if is_tile_request(r) and pol in r.path else None
    result = sarship_command("detect", product_url, "-o", tmp_path / "ships.csv")
    assert result.status != 0
    assert ["closed during the transfer" in line for line in result.errors] == [True]
    assert not (tmp_path / "ships.csv").exists()


@pytest.mark.slow
def test_token_reaches_no_output(product_url, server, sarship_command, tmp_path, monkeypatch):
    server.choose_fault = lambda request: None if request.query == "sig=hunter2" else 403
    monkeypatch.chdir(tmp_path)
    url = f"{product_url}?sig=hunter2"
    results = [
        sarship_command("detect", url, "-o", "a.gpkg", "--report", "a.html"),
        sarship_command("info", url),
        sarship_command("prepare", url, "-o", "a.tif"),
    ]
    assert [result.status for result in results] == [0, 0, 0], results
    assert (tmp_path / "a.gpkg.progress").exists()
    assert "hunter2" not in str(results)
    for path in filter(lambda path: path.is_file(), tmp_path.rglob("*")):
        assert b"hunter2" not in path.read_bytes()


@pytest.mark.slow
def test_rerun_reads_only_the_new_item(
    product, product_url, server, sarship_command, tmp_path, read_csv
):
    new_name = product.name.replace("20240301", "20240313")
    shutil.copytree(product.tiled, server.directory / new_name)
    for path in (server.directory / new_name).rglob("*.xml"):
        path.write_text(path.read_text().replace("2024-03-01", "2024-03-13"))
    items = [create_item(n, f"{server.url}/{n}", product.aoi) for n in (product.name, new_name)]
    options = [f"--aoi={','.join(map(str, product.aoi))}", "--start", "2024-03-01"]
    options += ["-o", tmp_path / "ships.csv", "--report", tmp_path / "ships.html"]
    port = find_free_port()
    for count, expected_name in enumerate((product.name, new_name), 1):
        server.requests.clear()
        with serve_stac(items[:count], port) as catalog:
            result = sarship_command("detect", *options, "--catalog", catalog)
        assert result.status == 0, result.err
        assert {request.path.split("/")[1] for request in server.requests} == {expected_name}
        assert len(read_csv(tmp_path / "ships.csv")) == count * len(SHIPS_XY)


def test_url_is_resumed_until_it_changes(product_url, server, tmp_path):
    def count_transferred_bytes():
        server.requests.clear()
        sarship.detect(f"{product_url}/measurement/iw-vh.tiff", resume=tmp_path / "progress")
        return server.count_bytes()

    assert count_transferred_bytes() > 1
    assert count_transferred_bytes() == 1
    os.utime(next(server.directory.rglob("iw-vh.tiff")), (0, 0))
    assert count_transferred_bytes() > 1


def test_local_input_opens_no_socket(product, monkeypatch):
    monkeypatch.setattr(socket.socket, "__init__", lambda *_, **__: pytest.fail("socket opened"))
    assert get_rows(sarship.detect(product.safe)) == product.rows


@pytest.mark.slow
def test_dask_worker_reads_a_signed_url(product, product_url, server):
    from distributed import LocalCluster

    server.choose_fault = lambda request: None if request.query == "sig=1" else 403
    options = {"protocol": "tcp", "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(n_workers=1, processes=False, **options) as cluster:
        ships = sarship.detect(f"{product_url}?sig=1", scheduler=cluster.scheduler_address)
    assert get_rows(ships) == product.rows
