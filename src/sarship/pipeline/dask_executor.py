"""Processing a batch on a Dask cluster. Only sources, the config and results travel, as JSON."""

import logging
import threading
from collections.abc import Generator, Mapping
from functools import lru_cache
from importlib.metadata import version
from typing import Any

import msgspec

from sarship.ais import is_table
from sarship.core.errors import BadInputError, MissingExtraError, OptionError, SarshipError
from sarship.core.progress import logger
from sarship.core.serialisation import decode_json, encode_json
from sarship.pipeline.config import DetectionConfig
from sarship.pipeline.local_executor import Outcome, wrap_error
from sarship.pipeline.resources import Resources
from sarship.pipeline.result_store import compute_config_digest
from sarship.pipeline.stages import ImageryRequest, SceneResult, process_source
from sarship.sources.scene_source import SceneSource

_CONNECT_TIMEOUT_S = 10


class _Response(msgspec.Struct):
    """A worker's log messages, with their levels, and its result or error message."""

    messages: list[tuple[int, str]]
    outcome: SceneResult | str


def process_on_cluster(
    sources: Mapping[int, SceneSource],
    config: DetectionConfig,
    request: ImageryRequest,
    address: str,
) -> Generator[Outcome]:
    """Yield outcomes in completion order. Dask reassigns the inputs of a worker that dies."""
    try:
        from distributed import Client, KilledWorker, as_completed
    except ModuleNotFoundError:
        raise MissingExtraError(
            "--scheduler needs the cluster extra; "
            "run `pip install '.[cluster]'` in sarship's source directory"
        ) from None
    if any(source.array is not None for source in sources.values()) or any(
        map(is_table, config.ais)
    ):
        raise OptionError("a cluster reads files, not arrays or tables; leave out scheduler")
    try:
        client: Any = Client(address, timeout=_CONNECT_TIMEOUT_S, set_as_default=False)
    except OSError, ValueError:
        raise OptionError(
            f"no Dask scheduler answers at {address}; start one with `dask scheduler`"
        ) from None
    with client:
        if not client.nthreads():
            logger.warning("The cluster has no workers; start one with `dask worker %s`", address)
        arguments = encode_json(config.resolve_paths()), encode_json(request), version("sarship")
        indices = {
            client.submit(_run_task, encode_json(source), *arguments, pure=False): index
            for index, source in sources.items()
        }
        for future in as_completed(indices, loop=client.loop):
            index = indices[future]
            try:
                response = decode_json(future.result(), _Response)
            except KilledWorker:
                response = _Response([], f"{sources[index].name} killed every worker that ran it")
            except Exception as error:  # anything that a worker's installation raises
                response = _Response([], str(wrap_error(sources[index], error)))
            for level, message in response.messages:
                logger.log(level, "%s", message)
            outcome = response.outcome
            yield index, BadInputError(outcome) if isinstance(outcome, str) else outcome


def _run_task(source_json: str, config_json: str, request_json: str, client_version: str) -> str:
    """Process one input on a worker, and return a `_Response` as JSON."""
    handler = _ThreadLogCollector()
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    outcome: SceneResult | str
    try:
        if client_version != version("sarship"):
            raise OptionError(
                f"a worker has sarship {version('sarship')}; install {client_version}"
            )
        config = decode_json(config_json, DetectionConfig)
        resources = _load_resources(config_json, compute_config_digest(config))
        source = decode_json(source_json, SceneSource)
        request = decode_json(request_json, ImageryRequest)
        outcome = process_source(source, resources, request)
    except SarshipError as error:
        outcome = str(error)
    finally:
        logger.removeHandler(handler)
    return encode_json(_Response(handler.messages, outcome))


@lru_cache(1)
def _load_resources(config_json: str, _config_digest: str) -> Resources:
    """Cached until a side file changes, so that each worker reads an AIS log once."""
    return Resources(decode_json(config_json, DetectionConfig))


class _ThreadLogCollector(logging.Handler):
    """Collects the current thread's log messages, for the client to show."""

    def __init__(self) -> None:
        super().__init__()
        self.messages: list[tuple[int, str]] = []
        self._thread_id = threading.get_ident()

    def emit(self, record: logging.LogRecord) -> None:
        if record.thread == self._thread_id:
            self.messages.append((record.levelno, record.getMessage()))
