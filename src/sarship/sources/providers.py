"""Storage providers: the endpoint, credentials and connection limit that apply to a URL.

Credentials come from environment variables only. Instance metadata is never queried.
"""

import os
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import quote, unquote, urlsplit

from requests_aws4auth import AWS4Auth

from sarship.core.errors import OptionError
from sarship.sources.urls import redact_url

_CDSE_HOST, _CDSE_BUCKET = "eodata.dataspace.copernicus.eu", "eodata"
_CDSE_CONNECTIONS, DEFAULT_CONNECTIONS = 4, 8
#: Regions of the Amazon buckets that are read without credentials.
_PUBLIC_BUCKET_REGIONS = {"sentinel-s1-l1c": "eu-central-1"}
_TOKEN_API = "https://planetarycomputer.microsoft.com/api/sas/v1/token"
#: The SAS token endpoint of each Planetary Computer container, by URL prefix.
TOKEN_URLS = {
    "https://sentinel1euwest.blob.core.windows.net/s1-grd/": f"{_TOKEN_API}/sentinel-1-grd",
    "https://sentinel1euwestrtc.blob.core.windows.net/sentinel1-grd-rtc/": (
        f"{_TOKEN_API}/sentinel-1-rtc"
    ),
}


@dataclass(frozen=True, repr=False)
class Endpoint:
    """How to request a URL.

    Attributes:
        url: An HTTP or HTTPS URL.
        auth: Signs each request.
        headers: Sent to the host of `url` only.
        token_url: Issues the token that must be sent as the query string.
    """

    url: str
    auth: Any = None
    headers: dict[str, str] = field(default_factory=dict)
    token_url: str | None = None


def resolve_endpoint(url: str, s3_region: str | None = None) -> Endpoint:
    """`s3_region` is the bucket's region, if a response has stated it."""
    parts = urlsplit(url)
    if parts.scheme == "s3":
        return _resolve_s3_endpoint(url, s3_region)
    if url in TOKEN_URLS.values() and (key := os.environ.get("PC_SDK_SUBSCRIPTION_KEY")):
        return Endpoint(url, headers={"Ocp-Apim-Subscription-Key": key})
    if parts.username:
        return Endpoint(url, (unquote(parts.username), unquote(parts.password or "")))
    token_urls = (token_url for prefix, token_url in TOKEN_URLS.items() if url.startswith(prefix))
    return Endpoint(url, token_url=None if parts.query else next(token_urls, None))


def get_connection_limit(host: str) -> int:
    return _CDSE_CONNECTIONS if _is_cdse(host) else DEFAULT_CONNECTIONS


def _is_cdse(host: str) -> bool:
    return host.endswith(".dataspace.copernicus.eu")


def _resolve_s3_endpoint(url: str, region: str | None) -> Endpoint:
    """The keys belong to the configured endpoint, or to Amazon if there is none."""
    bucket, _, key = redact_url(url)[len("s3://") :].partition("/")
    path = quote(unquote(key))
    configured = _get_variable("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_S3_ENDPOINT")
    if configured and "://" not in configured:
        configured = f"{'https' if _get_flag('AWS_HTTPS', True) else 'http'}://{configured}"
    if bucket == _CDSE_BUCKET and not configured:
        raise OptionError(
            f"{redact_url(url)} needs a Copernicus Data Space account: set AWS_ACCESS_KEY_ID and "
            f"AWS_SECRET_ACCESS_KEY to its S3 keys, and AWS_ENDPOINT_URL=https://{_CDSE_HOST}"
        )
    public_region = _PUBLIC_BUCKET_REGIONS.get(bucket)
    region = region or public_region or _get_variable("AWS_REGION", "AWS_DEFAULT_REGION")
    region = region or "us-east-1"
    # Requester-pays reads are billed to the user, so they are never the default.
    payer = _get_variable("AWS_REQUEST_PAYER")
    if configured and not (public_region and _is_cdse(urlsplit(configured).hostname or "")):
        address = f"{configured.rstrip('/')}/{bucket}/{path}"
    else:
        # Amazon's certificate does not cover virtual hosts for bucket names with dots.
        host = f"s3.{region}.amazonaws.com"
        is_subdomain = bucket.replace("-", "").isalnum()
        address = f"https://{bucket}.{host}" if is_subdomain else f"https://{host}/{quote(bucket)}"
        address += f"/{path}"
        if configured or (public_region and not payer):
            return Endpoint(address)
    key_id, secret = _get_variable("AWS_ACCESS_KEY_ID"), _get_variable("AWS_SECRET_ACCESS_KEY")
    if not (key_id and secret) or _get_flag("AWS_NO_SIGN_REQUEST", False):
        return Endpoint(address)
    session_token = _get_variable("AWS_SESSION_TOKEN") or None
    auth = AWS4Auth(key_id, secret, region, "s3", session_token=session_token)
    return Endpoint(address, auth, {"x-amz-request-payer": payer} if payer else {})


def _get_variable(*names: str) -> str:
    return next(filter(None, (os.environ.get(name, "").strip() for name in names)), "")


def _get_flag(name: str, default: bool) -> bool:
    value = _get_variable(name).lower()
    return value in ("yes", "true", "on", "1") if value else default
