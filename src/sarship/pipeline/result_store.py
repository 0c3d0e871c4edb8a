"""`ResultStore`: a batch's progress file, with one JSON line per finished input."""

import hashlib
import json
from collections.abc import Iterable
from importlib.metadata import version
from pathlib import Path

import msgspec

from sarship import ais
from sarship.core.errors import BadInputError, SarshipError
from sarship.core.files import check_writable, translate_write_errors, write_atomically
from sarship.core.serialisation import check_format_version, decode_json, encode_json
from sarship.pipeline.config import DetectionConfig
from sarship.pipeline.stages import ImageryLevel, SceneResult
from sarship.sources.scene_source import SceneSource, compute_path_fingerprint

FORMAT_VERSION = 1
_VERSION_KEY = "sarship_progress_version"
MAX_STALE_BYTES = 50 * 10**6
_MAX_RECORD_BYTES = 200


class ResultStore:
    """A map from SHA-256 keys to results, and to fingerprints of output files.

    A result's key digests the sarship version, the config, its files and the input, so URLs'
    credentials are never stored. After a header line, each line is `[key, value]`.
    """

    def __init__(self, path: Path, config: DetectionConfig) -> None:
        check_writable(path, overwrite=True)
        self.path = path
        self._config_digest = compute_config_digest(config)
        self._offsets = self._index_entries() if path.exists() and path.stat().st_size else {}

    def compute_key(self, source: SceneSource) -> str | None:
        """Call this before processing, since the input may change meanwhile. None for an array."""
        try:
            fingerprint = source.compute_fingerprint()
        except SarshipError:  # processing the input reports it
            return None
        state = [self._config_digest, source.name, source.time, fingerprint]
        return fingerprint and _compute_digest(state)

    def load_result(
        self, key: str | None, level: ImageryLevel = ImageryLevel.NONE
    ) -> SceneResult | None:
        """Return None unless `key` is stored with at least `level` of imagery."""
        result = self._read_entry(key, SceneResult)
        if result is None or (result.imagery_level < level and not result.is_outside_aoi):
            return None
        return result.limit_imagery(level)

    def save_result(self, key: str | None, result: SceneResult) -> None:
        if key is not None:
            self._append_entry(key, result)

    def compact_file(self, live_keys: Iterable[str | None]) -> None:
        """Delete the results under other keys, once they exceed `MAX_STALE_BYTES`."""
        if not self.path.exists() or self.path.stat().st_size <= MAX_STALE_BYTES:
            return
        live_keys = set(live_keys)

        def is_live(line: bytes) -> bool:  # the header and the output records are short
            return _get_key(line) in live_keys or len(line) < _MAX_RECORD_BYTES

        with self.path.open("rb") as file:
            if sum(len(line) for line in file if not is_live(line)) <= MAX_STALE_BYTES:
                return
        with (
            write_atomically(self.path) as temporary_path,
            self.path.open("rb") as file,
            temporary_path.open("wb") as compacted,
        ):
            compacted.writelines(line for line in file if is_live(line))
        self._offsets = self._index_entries()

    def has_output(self, command: object, path: Path) -> bool:
        """Return whether `command` wrote `path`, and nothing has changed it since."""
        key = _compute_digest([command, path.absolute()])
        return self._read_entry(key, str) == compute_path_fingerprint(path)

    def record_output(self, command: object, path: Path) -> None:
        key = _compute_digest([command, path.absolute()])
        self._append_entry(key, compute_path_fingerprint(path))

    def _index_entries(self) -> dict[str, int]:
        """Map each key to the byte offset of its last line."""
        with self.path.open("rb") as file:
            try:
                format_version = int(json.loads(file.readline(_MAX_RECORD_BYTES))[_VERSION_KEY])
            except ValueError, KeyError, TypeError:
                raise BadInputError(
                    f"{self.path} is not a sarship progress file; move it away"
                ) from None
            check_format_version(format_version, FORMAT_VERSION, self.path)
            return {_get_key(line): file.tell() - len(line) for line in file}

    def _read_entry[T](self, key: str | None, schema: type[T]) -> T | None:
        if key not in self._offsets:
            return None
        with self.path.open("rb") as file:
            file.seek(self._offsets[key])
            try:
                return decode_json(file.readline(), tuple[str, schema])[1]  # type: ignore[valid-type]
            except ValueError:  # a killed run truncated the line
                return None

    def _append_entry(self, key: str, value: object) -> None:
        # The newline comes first, so that an entry never continues a truncated one.
        entry = "\n" + encode_json([key, value])
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with translate_write_errors(self.path), self.path.open("a") as file:
            file.write(entry if file.tell() else json.dumps({_VERSION_KEY: FORMAT_VERSION}) + entry)


def compute_config_digest(config: DetectionConfig) -> str:
    """Digest the sarship version, `config` and the state of its files."""
    without_ais = msgspec.structs.replace(config, ais=())
    fingerprints = [compute_path_fingerprint(path) for _, path in without_ais.list_files()]
    fingerprints += map(ais.compute_input_fingerprint, config.ais)
    return _compute_digest([version("sarship"), without_ais.resolve_paths(), fingerprints])


def _get_key(line: bytes) -> str:
    return line[2:66].decode("latin-1")


def _compute_digest(value: object) -> str:
    return hashlib.sha256(encode_json(value).encode()).hexdigest()
