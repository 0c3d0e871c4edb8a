"""Typed values from an XML file, with one error message for each missing or invalid element."""

import xml.etree.ElementTree as ET
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Self

import numpy as np

from sarship.core.arrays import Floats
from sarship.core.errors import BadInputError

MAX_XML_BYTES = 32 * 2**20  # real annotation and orbit files are under 10 MB
_DEFAULT_REMEDY = "download it again"


@dataclass(frozen=True)
class Document:
    """An element, and the name of its file. Getters raise `BadInputError` for invalid values."""

    element: ET.Element
    name: str
    #: What the user should do about an error.
    remedy: str = _DEFAULT_REMEDY

    @classmethod
    def parse_bytes(cls, data: bytes, name: str, *, remedy: str = _DEFAULT_REMEDY) -> Self:
        # Entity expansion can exhaust memory. Dropping zero bytes covers UTF-16.
        if b"<!ENTITY" in data.replace(b"\0", b""):
            raise BadInputError(f"{name} declares XML entities, which are not supported")
        try:
            return cls(ET.fromstring(data), name, remedy)
        except ET.ParseError as error:
            raise BadInputError(f"{name} is damaged ({error}); {remedy}") from None
        except (LookupError, ValueError) as error:
            raise BadInputError(
                f"{name} declares an unsupported encoding ({error}); save it as UTF-8"
            ) from None

    def find_all(self, path: str, min_count: int = 1) -> list[Document]:
        matches = [
            Document(element, self.name, self.remedy) for element in self.element.iterfind(path)
        ]
        if len(matches) < min_count:
            raise self._create_error(path)
        return matches

    def get_text(self, path: str) -> str:
        return self._get_value(path, str)

    def get_flag(self, path: str) -> bool:
        return self.element.findtext(path, "").strip() == "true"

    def get_number(self, path: str) -> float:
        return float(self.get_numbers(path)[0])

    def get_positive_number(self, path: str) -> float:
        if (number := self.get_number(path)) <= 0:
            raise self._create_error(path)
        return number

    def get_numbers(self, path: str) -> Floats:
        return self._get_value(path, lambda text: np.asarray_chkfinite(text.split(), float))

    def get_time(self, path: str) -> datetime:
        time = self._get_value(path, lambda text: datetime.fromisoformat(text.removeprefix("UTC=")))
        return time.replace(tzinfo=UTC)

    def _get_value[T](self, path: str, convert: Callable[[str], T]) -> T:
        text = self.element.findtext(path, "").strip()
        try:
            if text:
                return convert(text)
        except ValueError:
            pass
        raise self._create_error(path)

    def _create_error(self, path: str) -> BadInputError:
        tag = path.rpartition("/")[2]
        return BadInputError(f"{self.name} has no valid <{tag}>; {self.remedy}")
