import json
import os
import time
import traceback
from concurrent.futures import ThreadPoolExecutor

import pytest

from sarship.core.errors import BadInputError, MissingInputError, OptionError
from sarship.sources import providers, transport
from sarship.sources.download import download_to_cache
from sarship.sources.providers import resolve_endpoint
from sarship.sources.transport import AccessDeniedError, RemoteAccessError, fetch_bytes
from sarship.sources.urls import join_url, redact_url
from servers import find_free_port, serve_directory

DATA = bytes(range(256)) * 8000
KEYS = {"AWS_ACCESS_KEY_ID": "id", "AWS_SECRET_ACCESS_KEY": "secret"}
CDSE = {"AWS_ENDPOINT_URL": "https://eodata.dataspace.copernicus.eu/"}
PUBLIC_URL = "https://sentinel-s1-l1c.s3.eu-central-1.amazonaws.com/k"


@pytest.fixture
def url(server, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    (server.directory / "log.csv").write_bytes(DATA)
    return f"{server.url}/log.csv"


def inject_faults(server, *faults):
    remaining = iter(faults)
    server.choose_fault = lambda request: next(remaining, None)


def set_variables(monkeypatch, variables):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)


def test_redact_url_and_join_url():
    assert redact_url("https://u:p@w@host/a@b/c.tif?sig=x#y") == "https://host/a@b/c.tif"
    assert redact_url("https://host/a@b?next=http://u@h/") == "https://host/a@b"
    assert join_url("s3://b/p/m/x.tiff?sig=a/b", "../y.xml") == "s3://b/p/y.xml?sig=a/b"


def test_transient_faults_are_retried_with_backoff(server, url, monkeypatch):
    delays_s = []
    monkeypatch.setattr(transport, "FIRST_DELAY_S", 1)
    monkeypatch.setattr(transport, "sleep", delays_s.append)
    inject_faults(server, 503, "cut", 500, (429, {"Retry-After": 40}))
    assert fetch_bytes(url) == DATA
    assert delays_s == pytest.approx([1, 2, 4, 40], rel=0.21)


@pytest.mark.parametrize(
    ("fault", "error_type", "cause", "request_count"),
    [
        (429, RemoteAccessError, "after 7 attempts: HTTP 429 Too Many Requests", 7),
        ("cut", RemoteAccessError, "closed during the transfer", 7),
        (403, AccessDeniedError, "denied .HTTP 403", 1),
        (404, MissingInputError, "does not exist", 1),
        ((302, {"Location": "file:///log.csv"}), RemoteAccessError, "redirect, is invalid", 1),
    ],
)
def test_persistent_fault_is_named_without_the_token(
    server, url, fault, error_type, cause, request_count
):
    server.choose_fault = lambda request: fault
    signed_url = url.replace("//", "//user:hunter2@") + "?sig=hunter2"
    with pytest.raises(error_type, match=cause) as caught:
        fetch_bytes(signed_url)
    assert "hunter2" not in "".join(traceback.format_exception(caught.value))
    assert len(server.requests) == request_count


def test_unreachable_and_unresponsive_servers(server, url, monkeypatch):
    with pytest.raises(RemoteAccessError, match="after 3 attempts: the connection failed"):
        fetch_bytes(f"http://127.0.0.1:{find_free_port()}/a")
    monkeypatch.setattr(transport, "READ_TIMEOUT_S", 0.02)
    server.latency_s = 0.5
    with pytest.raises(RemoteAccessError, match="timed out"):
        fetch_bytes(url)


def test_concurrency_is_limited_per_host(server, url, monkeypatch):
    monkeypatch.setattr(providers, "DEFAULT_CONNECTIONS", 3)
    server.latency_s = 0.05
    with ThreadPoolExecutor(9) as pool:
        list(pool.map(transport.fetch_file_status, [url] * 9))
    assert server.peak_concurrency in (2, 3)
    assert providers.get_connection_limit("eodata.dataspace.copernicus.eu") == 4


def test_fetch_range_rejects_a_file_that_changed(server, url):
    status = transport.fetch_file_status(url)
    assert transport.fetch_range(url, 300, 310, status) == DATA[300:310]
    os.utime(server.directory / "log.csv", (0, 0))
    with pytest.raises(RemoteAccessError, match="changed while it was read"):
        transport.fetch_range(url, 300, 310, status)


def test_token_is_cached_and_renewed(server, url, tmp_path, monkeypatch):
    def issue_token(token, expiry):
        (tmp_path / "token").write_text(json.dumps({"token": token, "msft:expiry": expiry}))
        server.choose_fault = lambda request: None if request.query == token else 403

    monkeypatch.setenv("PC_SDK_SUBSCRIPTION_KEY", "key")
    with serve_directory(tmp_path) as issuer:
        monkeypatch.setitem(providers.TOKEN_URLS, f"{server.url}/", f"{issuer.url}/token")
        issue_token("sig=1", time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time() + 30)))
        fetch_bytes(url)
        issue_token("sig=2", "2100-01-01T00:00:00Z")  # renewed before it expires
        fetch_bytes(url)
        fetch_bytes(url)
        issue_token("sig=3", "2100-01-01T00:00:00Z")  # renewed when it is rejected
        assert fetch_bytes(url) == DATA
    assert [request.query[-1] for request in server.requests] == list("12223")
    assert [r.headers["ocp-apim-subscription-key"] for r in issuer.requests] == ["key"] * 3
    assert not any("ocp-apim-subscription-key" in r.headers for r in server.requests)


def test_credentials_do_not_follow_a_redirect(server, url, tmp_path, monkeypatch):
    (tmp_path / "netrc").write_text("default login user password hunter2")
    with serve_directory(tmp_path) as store:
        store.choose_fault = lambda request: (307, {"Location": url})
        extra = {"AWS_SESSION_TOKEN": "session", "NETRC": str(tmp_path / "netrc")}
        set_variables(monkeypatch, KEYS | extra | {"AWS_ENDPOINT_URL": store.url})
        assert fetch_bytes("s3://bucket/key") == fetch_bytes(url) == DATA
    assert {"authorization", "x-amz-security-token"} <= store.requests[0].headers.keys()
    for request in server.requests:
        assert not {"authorization", "x-amz-security-token"} & request.headers.keys()


def test_s3_region_is_taken_from_the_response(server, url, monkeypatch):
    set_variables(monkeypatch, KEYS | {"AWS_ENDPOINT_URL": server.url})
    (server.directory / "moved").mkdir()
    (server.directory / "moved/k").write_text("x")
    inject_faults(server, (301, {"x-amz-bucket-region": "eu-west-3"}))
    assert fetch_bytes("s3://moved/k") == b"x"
    assert "/eu-west-3/s3/" in server.requests[1].headers["authorization"]


@pytest.mark.parametrize(
    ("s3_url", "variables", "expected_url", "is_signed"),
    [
        ("s3://sentinel-s1-l1c/k", KEYS, PUBLIC_URL, False),
        ("s3://sentinel-s1-l1c/k", KEYS | CDSE, PUBLIC_URL, False),
        ("s3://sentinel-s1-l1c/k", KEYS | {"AWS_REQUEST_PAYER": "requester"}, PUBLIC_URL, True),
        ("s3://eodata/k", KEYS | CDSE, "https://eodata.dataspace.copernicus.eu/eodata/k", True),
        ("s3://b/a b", {}, "https://b.s3.us-east-1.amazonaws.com/a%20b", False),
        ("s3://a.b/k", KEYS | {"AWS_REGION": "r"}, "https://s3.r.amazonaws.com/a.b/k", True),
        ("s3://b/k", {"AWS_S3_ENDPOINT": "h:1", "AWS_HTTPS": "NO"}, "http://h:1/b/k", False),
        (
            "s3://b/k",
            KEYS | {"AWS_S3_ENDPOINT": "h", "AWS_NO_SIGN_REQUEST": "YES"},
            "https://h/b/k",
            False,
        ),
    ],
)
def test_resolve_endpoint_for_s3(monkeypatch, s3_url, variables, expected_url, is_signed):
    set_variables(monkeypatch, variables)
    endpoint = resolve_endpoint(s3_url)
    assert (endpoint.url, endpoint.auth is not None) == (expected_url, is_signed)


def test_amazon_keys_are_not_sent_to_cdse(monkeypatch):
    set_variables(monkeypatch, KEYS)
    with pytest.raises(OptionError, match="AWS_ENDPOINT_URL=https://eodata"):
        resolve_endpoint("s3://eodata/k")


def test_local_path_is_not_fetched(server, url):
    with pytest.raises(BadInputError, match="not an http"):
        fetch_bytes((server.directory / "log.csv").as_uri())


@pytest.mark.parametrize("supports_ranges", [True, False])
def test_download_survives_cut_connections(server, url, supports_ranges):
    server.supports_ranges = supports_ranges
    inject_faults(server, "cut", 503, "cut")
    path = download_to_cache(url)
    assert (path.name, path.read_bytes()) == ("log.csv", DATA)
    assert (server.requests[-1].body_bytes < len(DATA) / 2) == supports_ranges


def test_download_is_cached_until_the_file_changes(server, url):
    download_to_cache(url)
    assert download_to_cache(url).read_bytes() == DATA
    assert server.count_bytes() == len(DATA) + 1
    (server.directory / "log.csv").write_text("new")
    assert download_to_cache(url, is_immutable=True).read_bytes() == DATA
    assert download_to_cache(url).read_text() == "new"


def test_failed_download_leaves_no_file(server, url, tmp_path):
    server.choose_fault = lambda request: "cut"
    with pytest.raises(RemoteAccessError):
        download_to_cache(url)
    server.choose_fault = lambda request: 404
    with pytest.raises(MissingInputError):
        download_to_cache(url)
    assert not [path for path in (tmp_path / "cache").rglob("*") if path.is_file()]


def test_download_stays_inside_the_cache(server, url, tmp_path):
    inject_faults(server, (302, {"Location": url}))
    path = download_to_cache(f"{server.url}/..%2F..%2F..%2F..%2Fescaped")
    assert path.resolve().is_relative_to(tmp_path / "cache/sarship/downloads")
