import os
import socket

import pytest

from sarship.sources import transport
from servers import serve_directory


@pytest.fixture(autouse=True)
def isolate_network(monkeypatch):
    """Allow only loopback, hide the developer's credentials, and shorten the retry delays."""
    resolve_address = socket.getaddrinfo

    def resolve_loopback(host, *args, **kwargs):
        if host != "127.0.0.1":
            pytest.fail(f"the test tried to contact {host}")
        return resolve_address(host, *args, **kwargs)

    monkeypatch.setattr(socket, "getaddrinfo", resolve_loopback)
    for name in list(os.environ):
        if name.startswith(("AWS_", "PC_SDK_")) or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    monkeypatch.setattr(transport, "FIRST_DELAY_S", 0.0001)
    for cache in ("_hosts", "_tokens", "_s3_regions"):  # ports are reused
        monkeypatch.setattr(transport, cache, {})


@pytest.fixture
def server(tmp_path):
    (tmp_path / "www").mkdir()
    with serve_directory(tmp_path / "www") as file_server:
        yield file_server
