import zipfile
from compression import zstd
from datetime import date

import pytest

from ais import fake_logs
from ais.fake_logs import FLEET, HEADER, SILENT, TRAFFIC, create_detections, match_inputs
from sarship.ais import compute_input_fingerprint, describe_input, list_local_files, providers
from sarship.core.errors import BadInputError, MissingInputError, OptionError
from servers import serve_directory

TEXT = "\n".join([HEADER, *TRAFFIC, ""])
SHIPS = [SILENT, *create_detections(FLEET)]
EXPECTED_STATUSES = ["dark"] + ["matched"] * len(FLEET)


@pytest.fixture
def server(tmp_path, monkeypatch):
    """Serve the providers' paths on loopback, in place of their hosts."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    with serve_directory(tmp_path / "site") as server:
        server.directory.mkdir()
        for name, urls in providers.PROVIDER_URLS.items():
            local_urls = [f"{server.url}/{url.split('/', 3)[3]}" for url in urls]
            monkeypatch.setitem(providers.PROVIDER_URLS, name, local_urls)
        yield server


def publish_log(server, key, text=TEXT):
    path = server.directory / key
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".zip":
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr("day.csv", text)
    else:
        path.write_bytes(zstd.compress(text.encode()))


def list_statuses(result):
    return [ship.ais_status for ship in result.detections]


@pytest.mark.parametrize(
    ("provider", "key"),
    [
        ("noaa", "ais/csv2/csv2024/ais-2024-03-21.csv.zst"),
        ("NOAA", "htdata/CMSP/AISDataHandler/2024/AIS_2024_03_21.zip"),
        ("dma", "aisdata.ais.dk/2024/aisdk-2024-03-21.zip"),
    ],
)
def test_daily_log_is_downloaded_once(server, provider, key):
    publish_log(server, key)
    for _ in range(2):
        result = match_inputs([provider], SHIPS)
        assert (list_statuses(result), result.is_provisional) == (EXPECTED_STATUSES, False)
    assert [request.path for request in server.requests].count(f"/{key}") == 1


@pytest.mark.parametrize("status", [None, 403])
def test_unpublished_day_is_provisional(server, caplog, status):
    server.choose_fault = lambda request: status
    result = match_inputs(["dma"], SHIPS)
    assert result.is_provisional
    assert {ship.ais_reason for ship in result.detections} == {"log_unpublished"}
    assert caplog.messages == [
        "DMA has not published its AIS log of 2024-03-21 yet; try again later"
    ]


def test_acquisition_near_midnight_needs_both_days(server, monkeypatch):
    time = fake_logs.ACQUISITION_TIME.replace(hour=23, minute=59)
    monkeypatch.setattr(fake_logs, "ACQUISITION_TIME", time)
    for day in "2024-03-21", "2024-03-22":
        rows = [row for row in fake_logs.format_reports(FLEET) if day in row]
        publish_log(server, f"ais/csv2/csv2024/ais-{day}.csv.zst", "\n".join([HEADER, *rows]))
    assert list_statuses(match_inputs(["noaa"], SHIPS)) == EXPECTED_STATUSES


def test_monthly_archive_is_not_downloaded(server):
    with pytest.raises(OptionError, match=r"whole month from .*/2023/aisdk-2023-05\.zip"):
        providers.download_daily_log("dma", date(2023, 5, 17))
    assert not server.requests


def test_url_is_read_and_its_token_is_not_shown(server):
    url = f"{server.url}/log.zst?token=secret"
    with pytest.raises(MissingInputError):
        match_inputs([url], SHIPS)
    publish_log(server, "log.zst")
    assert list_statuses(match_inputs([url], SHIPS)) == EXPECTED_STATUSES
    fingerprint = compute_input_fingerprint(url)
    assert compute_input_fingerprint(url) == fingerprint
    publish_log(server, "log.zst", "<html>Sign in</html>")
    assert compute_input_fingerprint(url) != fingerprint
    with pytest.raises(BadInputError, match=f"^{server.url}/log.zst is not an AIS log"):
        match_inputs([url], SHIPS)
    assert describe_input(url) == f"{server.url}/log.zst"
    assert [path.name for path in list_local_files([url, "noaa", "a/b.csv"])] == ["b.csv"]
