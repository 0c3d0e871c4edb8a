"""Versioned JSON documents, and the format-version check of every stored file."""

import json
import os
from typing import Any

import msgspec

from sarship.core.errors import BadInputError

_VERSION_KEY = "format_version"


def check_format_version(version: int, latest_version: int, source: object) -> None:
    """Raise `BadInputError`, naming `source`, if a newer release wrote it."""
    if version > latest_version:
        raise BadInputError(
            f"{source} comes from a newer sarship (format version {version}; this release reads "
            f"up to {latest_version}); upgrade sarship to open it"
        )


def convert_to_builtins(value: Any) -> Any:
    """Convert to JSON-compatible types, paths and NumPy values included."""
    return msgspec.to_builtins(value, enc_hook=_convert_custom_type)


def _convert_custom_type(value: Any) -> Any:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if hasattr(value, "tolist"):
        return value.tolist()
    raise TypeError(f"unsupported type {type(value).__name__}")


def encode_json(value: Any) -> str:
    """Unlike msgspec's encoder, this preserves NaN and file names that are not UTF-8."""
    return json.dumps(convert_to_builtins(value))


def decode_json[T](text: str | bytes, schema: type[T]) -> T:
    """Invert `encode_json`. Raise `ValueError` if `text` is malformed or does not fit `schema`."""
    return msgspec.convert(json.loads(text), schema, str_keys=True)


def encode_document(value: Any, format_version: int) -> str:
    """Serialise a dataclass, `msgspec.Struct` or dict as a JSON object with its format version."""
    return json.dumps({_VERSION_KEY: format_version, **convert_to_builtins(value)})


def decode_document[T](
    text: str | bytes, schema: type[T], latest_version: int, source: object
) -> T:
    """Parse and validate the output of `encode_document`. Absent fields take their defaults.

    Raises:
        BadInputError: The document is malformed, or its version exceeds `latest_version`.
    """
    try:
        document = json.loads(text)  # accepts NaN, which stored training metrics can contain
        version = int(document.pop(_VERSION_KEY))
        if version <= latest_version:
            value = msgspec.convert(document, schema)
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError) as error:
        raise BadInputError(f"{source} has invalid sarship metadata ({error})") from None
    check_format_version(version, latest_version, source)
    return value
