"""HTTP requests with timeouts, retries, token renewal and a connection limit per host.

Every request that sarship makes goes through `send_request`. Its errors name the redacted URL and
never chain the exceptions of `requests`, whose messages include the query string.
"""

import random
import re
import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from http import HTTPStatus
from http.client import responses
from importlib.metadata import version
from time import sleep
from typing import Any
from urllib.parse import urlsplit

import msgspec
import requests
from requests import PreparedRequest, Response

from sarship.core.errors import BadInputError, MissingInputError, SarshipError
from sarship.sources.providers import Endpoint, get_connection_limit, resolve_endpoint
from sarship.sources.urls import is_url, redact_url

CHUNK_BYTES = 2**18
#: The delays double, so the retries span about 16 s.
MAX_ATTEMPTS, FIRST_DELAY_S = 7, 0.25
#: For a host that has never responded, so that an offline run fails quickly.
_MAX_FIRST_CONTACT_ATTEMPTS = 3
_MAX_RETRY_AFTER_S = 60
_CONNECT_TIMEOUT_S, READ_TIMEOUT_S = 10, 30.0
_RETRIED_STATUSES = (408, 429, 500, 502, 503, 504)
_MAX_DOCUMENT_BYTES = 64 * 2**20
_TOKEN_RENEWAL_MARGIN = timedelta(minutes=1)


class RemoteAccessError(SarshipError):
    """A server is unreachable, or a transfer failed despite retries."""


class AccessDeniedError(RemoteAccessError):
    """A server answered 401 or 403."""


class IncompleteTransferError(Exception):
    """Raised by a response's consumer to have the request retried."""


class _Session(requests.Session):
    def rebuild_auth(self, prepared_request: PreparedRequest, response: Response) -> None:
        """Drop every credential on a redirect to another origin, and never read `.netrc`."""
        if self.should_strip_auth(response.request.url, prepared_request.url):  # type: ignore[no-untyped-call]
            for header in list(prepared_request.headers):
                if header.lower().startswith(("authorization", "x-amz-", "ocp-apim-")):
                    del prepared_request.headers[header]


class _Host:
    def __init__(self, name: str) -> None:
        self.connection_slots = threading.Semaphore(get_connection_limit(name))
        self.has_responded = False
        self.session = _Session()
        self.session.headers["User-Agent"] = f"sarship/{version('sarship')}"
        self.session.auth = lambda request: request  # any value disables .netrc


class _Token(msgspec.Struct):
    query: str = msgspec.field(name="token")
    expiry: datetime = msgspec.field(name="msft:expiry")


_hosts: dict[str, _Host] = {}
_s3_regions: dict[str, str] = {}
_tokens: dict[str, _Token] = {}
_token_lock = threading.Lock()


def send_request[T](
    url: str,
    consume: Callable[[Response], T],
    *,
    headers: Mapping[str, str] | None = None,
    method: str = "GET",
    **arguments: Any,
) -> T:
    """Return what `consume` makes of a successful response, whose body is streamed.

    Each attempt reads `headers` anew and calls `consume` anew. `arguments` go to `requests`.

    Raises:
        MissingInputError: On status 404 or 410.
        AccessDeniedError: On status 401 or 403, if a new token does not help.
        RemoteAccessError: On any other failure.
    """
    name, rejected_token, attempt = redact_url(url), None, 0
    if not is_url(url):
        raise BadInputError(f"{name} is not an http, https or s3 URL")
    while True:
        attempt, retry_after_s = attempt + 1, 0.0
        try:
            bucket = urlsplit(url).netloc
            endpoint = resolve_endpoint(url, _s3_regions.get(bucket))
            host = _get_host(endpoint)
            token = endpoint.token_url and _get_token(endpoint.token_url, rejected_token)
            with (
                host.connection_slots,
                host.session.request(
                    method,
                    f"{endpoint.url}?{token}" if token else endpoint.url,
                    headers={**endpoint.headers, **(headers or {})},
                    auth=endpoint.auth,
                    timeout=(_CONNECT_TIMEOUT_S, READ_TIMEOUT_S),
                    stream=True,
                    **arguments,
                ) as response,
            ):
                host.has_responded, status = True, response.status_code
                if status < HTTPStatus.MULTIPLE_CHOICES:
                    return consume(response)
        except SarshipError:
            raise
        except (requests.RequestException, IncompleteTransferError, ValueError) as error:
            cause, is_transient = _describe_failure(error)
            if not is_transient:
                raise RemoteAccessError(f"{name} cannot be read: {cause}") from None
        else:
            region = response.headers.get("x-amz-bucket-region", "")
            if re.fullmatch(r"[a-z0-9-]+", region) and bucket not in _s3_regions:
                _s3_regions[bucket] = region
                continue
            if token and not rejected_token and status in (401, 403):
                rejected_token = token
                continue
            cause = f"HTTP {status} {responses.get(status, '')}".strip()
            if status not in _RETRIED_STATUSES:
                raise _create_status_error(name, status, cause)
            if (retry_after := response.headers.get("Retry-After", "")).isdecimal():
                retry_after_s = min(float(retry_after), _MAX_RETRY_AFTER_S)
        if attempt >= (MAX_ATTEMPTS if host.has_responded else _MAX_FIRST_CONTACT_ATTEMPTS):
            raise RemoteAccessError(
                f"{name} cannot be read after {attempt} attempts: {cause}; try again later"
            )
        backoff_s = FIRST_DELAY_S * 2 ** (attempt - 1) * random.uniform(0.8, 1.2)
        sleep(max(retry_after_s, backoff_s))


def _get_host(endpoint: Endpoint) -> _Host:
    parts = urlsplit(endpoint.url)
    key = f"{parts.hostname}:{parts.port}"
    return _hosts.get(key) or _hosts.setdefault(key, _Host(parts.hostname or ""))


def _get_token(token_url: str, rejected_token: str | None) -> str:
    with _token_lock:
        token = _tokens.get(token_url)
        deadline = datetime.now(UTC) + _TOKEN_RENEWAL_MARGIN
        if not token or token.query == rejected_token or token.expiry.astimezone() < deadline:
            try:
                token = _tokens[token_url] = msgspec.json.decode(
                    fetch_bytes(token_url), type=_Token
                )
            except msgspec.DecodeError:
                raise RemoteAccessError(f"{token_url} did not return a token") from None
        return token.query


def _describe_failure(error: Exception) -> tuple[str, bool]:
    """Return the cause, and whether a retry can help."""
    match error:
        case requests.exceptions.SSLError() if "CERTIFICATE_VERIFY_FAILED" in str(error):
            return "its TLS certificate is not trusted; REQUESTS_CA_BUNDLE sets the CAs", False
        case requests.TooManyRedirects():
            return "it redirects too many times", False
        case ValueError():
            return "the URL, or the target of its redirect, is invalid", False
        case _ if isinstance(error, requests.Timeout) or "timed out" in str(error):
            return "the connection timed out", True
        case requests.ConnectionError():
            return "the connection failed", True
    return "the connection was closed during the transfer", True


def _create_status_error(name: str, status: int, cause: str) -> SarshipError:
    if status in (404, 410):
        return MissingInputError(f"{name} does not exist ({cause}); check the URL")
    if status in (401, 403):
        credentials = "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
        advice = credentials if name.startswith("s3:") else "whether its token has expired"
        return AccessDeniedError(f"access to {name} is denied ({cause}); check {advice}")
    return RemoteAccessError(f"{name} cannot be read: {cause}")


def create_changed_error(url: str) -> RemoteAccessError:
    return RemoteAccessError(f"{redact_url(url)} changed while it was read; try again")


def read_body(response: Response, max_bytes: int) -> bytes:
    """Read until the end of the body, or until more than `max_bytes` have arrived."""
    body = bytearray()
    for chunk in response.iter_content(CHUNK_BYTES):
        body += chunk
        if len(body) > max_bytes:
            break
    return bytes(body)


def fetch_bytes(url: str, **arguments: Any) -> bytes:
    """Fetch a JSON or XML document. `arguments` go to `send_request`."""
    body = send_request(url, lambda response: read_body(response, _MAX_DOCUMENT_BYTES), **arguments)
    if len(body) > _MAX_DOCUMENT_BYTES:
        raise BadInputError(f"{redact_url(url)} is over the limit of 64 MB for a document")
    return body


@dataclass(frozen=True)
class FileStatus:
    """`validator` is the ETag or else the modification time; empty if the server gives neither."""

    size_bytes: int
    validator: str
    supports_ranges: bool

    @classmethod
    def from_response(cls, response: Response) -> FileStatus:
        headers, is_partial = response.headers, response.status_code == HTTPStatus.PARTIAL_CONTENT
        size = headers.get("Content-Range" if is_partial else "Content-Length", "").split("/")[-1]
        validator = headers.get("ETag") or headers.get("Last-Modified", "")
        return cls(int(size) if size.isdecimal() else 0, validator, is_partial)

    @property
    def revision(self) -> str:
        return f"{self.size_bytes} {self.validator!a}"


def create_range_headers(start: int, stop: int | None = None) -> dict[str, str]:
    last = "" if stop is None else stop - 1
    return {"Range": f"bytes={start}-{last}", "Accept-Encoding": "identity"}


def fetch_file_header(url: str, size_bytes: int) -> tuple[FileStatus, bytes]:
    """Return the status, and the first bytes if the server supports range requests."""

    def read_header(response: Response) -> tuple[FileStatus, bytes]:
        status = FileStatus.from_response(response)
        return status, read_body(response, size_bytes) if status.supports_ranges else b""

    return send_request(url, read_header, headers=create_range_headers(0, size_bytes))


def fetch_file_status(url: str) -> FileStatus:
    """Request one byte, since a presigned URL is not valid for HEAD."""
    return fetch_file_header(url, 1)[0]


def fetch_range(url: str, start: int, stop: int, expected: FileStatus) -> bytes:
    """Fetch bytes `start` to `stop` of a file that still has the status `expected`."""

    def read_range(response: Response) -> bytes:
        if FileStatus.from_response(response) != expected:
            raise create_changed_error(url)
        body = read_body(response, stop - start)
        if len(body) != stop - start or f" {start}-" not in response.headers["Content-Range"]:
            raise IncompleteTransferError
        return body

    return send_request(url, read_range, headers=create_range_headers(start, stop))
