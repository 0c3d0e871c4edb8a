import math

import msgspec
import pytest

from sarship.core.errors import BadInputError
from sarship.core.serialisation import decode_document, encode_document


class Metadata(msgspec.Struct, frozen=True):
    shape: tuple[int, int]
    has_second_stage: bool = msgspec.field(default=False, name="second_look")
    best_score: float = 0.0


def test_document_round_trips_under_stored_names():
    metadata = Metadata((2, 3), True, -math.inf)
    text = encode_document(metadata, 2)
    assert '"second_look": true' in text
    assert decode_document(text, Metadata, 2, "a.onnx") == metadata


def test_older_document_takes_defaults():
    text = '{"format_version": 1, "shape": [2, 3]}'
    assert decode_document(text, Metadata, 2, "a.onnx") == Metadata((2, 3))


def test_newer_version_is_reported_before_schema_errors():
    with pytest.raises(BadInputError, match=r"a\.onnx comes from a newer sarship .*version 3"):
        decode_document('{"format_version": 3, "shape": "2x3"}', Metadata, 2, "a.onnx")


@pytest.mark.parametrize("text", ["", "[]", "3", "{}", '{"format_version": 1, "shape": 1}'])
def test_malformed_document_is_rejected(text):
    with pytest.raises(BadInputError, match=r"a\.onnx has invalid sarship metadata"):
        decode_document(text, Metadata, 2, "a.onnx")
