"""Servers on loopback: static files with ranges and faults, a STAC API, and an S3 store."""

import json
import logging
import re
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote

_CHUNK_BYTES = 2**16


@dataclass
class Request:
    path: str
    query: str
    headers: dict
    body_bytes: int = 0


class FileServer(ThreadingHTTPServer):
    """Serves a directory, and records each request.

    `choose_fault(request)` returns None, "cut" to close the connection halfway through the body,
    a status, or a status and headers. All connections share `bytes_per_s`.
    """

    request_queue_size = 64

    def __init__(self, directory, latency_s=0, bytes_per_s=None):
        super().__init__(("127.0.0.1", 0), _FileHandler)
        self.directory, self.url = Path(directory), f"http://127.0.0.1:{self.server_port}"
        self.latency_s, self.bytes_per_s, self.supports_ranges = latency_s, bytes_per_s, True
        self.choose_fault = lambda request: None
        self.requests = []
        self.peak_concurrency = self._concurrency = self._link_free_s = 0
        self._lock = threading.Lock()

    def simulate_latency(self):
        with self._lock:
            self._concurrency += 1
            self.peak_concurrency = max(self.peak_concurrency, self._concurrency)
        time.sleep(self.latency_s)
        with self._lock:
            self._concurrency -= 1

    def simulate_transfer(self, size_bytes):
        if self.bytes_per_s:
            with self._lock:
                # The allowance of 10 ms makes up for oversleeping.
                start_s = max(self._link_free_s, time.monotonic() - 0.01)
                end_s = self._link_free_s = start_s + size_bytes / self.bytes_per_s
            time.sleep(max(end_s - time.monotonic(), 0))

    def count_bytes(self, pattern=""):
        return sum(request.body_bytes for request in self.requests if pattern in request.path)


class _FileHandler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with suppress(ConnectionError):
            super().handle()

    def log_message(self, *_):
        pass

    def do_GET(self):
        path, _, query = self.path.partition("?")
        request = Request(unquote(path), query, {k.lower(): v for k, v in self.headers.items()})
        self.server.requests.append(request)
        self.server.simulate_latency()
        fault = self.server.choose_fault(request)
        file_path = self.server.directory / request.path.lstrip("/")
        if fault not in (None, "cut"):
            self._send_headers(*fault) if isinstance(fault, tuple) else self._send_headers(fault)
        elif not file_path.is_file():
            self._send_headers(404)
        else:
            self._send_file(file_path, request, is_cut=fault == "cut")

    def _send_headers(self, status, headers=None):
        self.send_response(status)
        for name, value in ({"Content-Length": 0} | (headers or {})).items():
            self.send_header(name, str(value))
        self.end_headers()

    def _send_file(self, path, request, is_cut):
        size = path.stat().st_size
        start, stop, headers = 0, size, {"ETag": f'"{path.stat().st_mtime_ns}-{size}"'}
        span = re.fullmatch(r"bytes=(\d+)-(\d*)", request.headers.get("range", ""))
        is_current = request.headers.get("if-range", headers["ETag"]) == headers["ETag"]
        if is_partial := span and is_current and self.server.supports_ranges:
            start, stop = int(span[1]), min(int(span[2] or size) + 1, size)
            if start >= size:
                return self._send_headers(416)
            headers["Content-Range"] = f"bytes {start}-{stop - 1}/{size}"
        self._send_headers(206 if is_partial else 200, headers | {"Content-Length": stop - start})
        if is_cut:
            stop, self.close_connection = (start + stop) // 2, True
        with path.open("rb") as file:
            file.seek(start)
            while chunk := file.read(min(_CHUNK_BYTES, stop - file.tell())):
                self.server.simulate_transfer(len(chunk))
                request.body_bytes += len(chunk)
                self.wfile.write(chunk)
        return None


@contextmanager
def serve_directory(directory, **options):
    with FileServer(directory, **options) as server:
        threading.Thread(target=server.serve_forever, args=[0.005], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextmanager
def serve_stac(items, port=None):
    """Yield the URL of a rustac STAC API server that holds `items`."""
    port = port or find_free_port()
    executable = shutil.which("rustac", path=Path(sys.executable).parent)
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "items.json")
        path.write_text(json.dumps({"type": "FeatureCollection", "features": items}))
        command = [executable, "serve", "--create-collections", "-a", f"127.0.0.1:{port}", path]
        with subprocess.Popen(
            command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        ) as process:
            try:
                _wait_for_port(port, process)
                yield f"http://127.0.0.1:{port}"
            finally:
                process.kill()


def _wait_for_port(port, process, timeout_s=30):
    deadline_s = time.monotonic() + timeout_s
    while process.poll() is None and time.monotonic() < deadline_s:
        with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return
        time.sleep(0.02)
    raise RuntimeError(f"{process.args[0]} is not listening on port {port}")


@contextmanager
def serve_s3(bucket, directory):
    """Upload a directory to moto, which then verifies signatures. Yield the client's variables."""
    import boto3
    from moto.core import enable_iam_authentication
    from moto.server import ThreadedMotoServer

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    try:
        url = f"http://127.0.0.1:{server.get_host_and_port()[1]}"
        session = boto3.Session("setup", "setup", region_name="us-east-1")
        s3, iam = (session.client(name, endpoint_url=url) for name in ("s3", "iam"))
        s3.create_bucket(Bucket=bucket)
        for path in filter(Path.is_file, directory.rglob("*")):
            key = path.relative_to(directory).as_posix()
            s3.put_object(Bucket=bucket, Key=key, Body=path.read_bytes())
        statement = {"Effect": "Allow", "Action": "s3:*", "Resource": "*"}
        policy = json.dumps({"Version": "2012-10-17", "Statement": [statement]})
        iam.create_user(UserName="reader")
        iam.put_user_policy(UserName="reader", PolicyName="read", PolicyDocument=policy)
        keys = iam.create_access_key(UserName="reader")["AccessKey"]
        with enable_iam_authentication():
            yield {
                "AWS_ENDPOINT_URL": url,
                "AWS_ACCESS_KEY_ID": keys["AccessKeyId"],
                "AWS_SECRET_ACCESS_KEY": keys["SecretAccessKey"],
            }
    finally:
        server.stop()
