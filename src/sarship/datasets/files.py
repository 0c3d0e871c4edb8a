"""The files of a dataset: listing them, finding an image by a label's reference, and parsing."""

import json
import operator
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from itertools import takewhile
from pathlib import Path
from typing import Any, Literal, NamedTuple

from sarship.core.delimited_text import open_text
from sarship.core.errors import BadInputError, MissingInputError, SarshipError

type Split = Literal["train", "val", "test"]

IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png", ".tif", ".tiff", ".bmp")
#: Lower-case names of directories that hold images, by priority.
IMAGE_DIRECTORIES = ("jpegimages", "images", "image", "imgs", "img")
MAX_FILE_COUNT, MAX_DEPTH = 2_000_000, 8

_SPLITS_BY_WORD: dict[str, Split] = {
    **dict.fromkeys(("train", "training", "trainval"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "minival"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}
_UPLOAD_PREFIX = re.compile("^[0-9a-f]{8}-")  # Label Studio adds it to uploaded files' names


class DatasetFile(NamedTuple):
    path: Path
    #: The lower-case names of the directories between the dataset's root and the file.
    directories: tuple[str, ...]
    stem: str
    #: In lower case.
    suffix: str

    @property
    def split(self) -> Split | None:
        """The split that its directories name."""
        return next(filter(None, map(parse_split, self.directories)), None)


def list_files(root: Path) -> list[DatasetFile]:
    """Return the files under `root`, sorted by path, without hidden ones. Follows symlinks."""
    files: list[DatasetFile] = []
    for parent, subdirectories, names in os.walk(root, followlinks=True):
        directory = Path(parent)
        parts = tuple(part.lower() for part in directory.relative_to(root).parts)
        subdirectories[:] = [
            name
            for name in subdirectories
            if not name.startswith((".", "__MACOSX"))
            and len(parts) < MAX_DEPTH
            and not directory.resolve().is_relative_to((directory / name).resolve())  # a cycle
        ]
        for name in names:
            stem, dot, suffix = name.rpartition(".")
            if stem and not name.startswith("."):
                files.append(DatasetFile(directory / name, parts, stem, dot + suffix.lower()))
        if len(files) > MAX_FILE_COUNT:
            raise BadInputError(f"{root} has over {MAX_FILE_COUNT:,} files, the limit of a dataset")
    return sorted(files, key=lambda file: str(file.path).split(os.sep))  # noqa: PTH206 (faster)


@cache
def parse_split(name: str) -> Split | None:
    """Return the one split that a name such as "instances_Train2017" has as a word."""
    words = [word.lower() for word in re.findall("[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)]
    splits = {_SPLITS_BY_WORD[word] for word in words if word in _SPLITS_BY_WORD}
    return splits.pop() if len(splits) == 1 and "shore" not in name.lower() else None


class ImageIndex:
    """Finds images by the file names, stems and paths from other machines that labels hold."""

    def __init__(self, files: Iterable[DatasetFile]) -> None:
        self._by_stem: dict[str, list[DatasetFile]] = defaultdict(list)
        for file in files:
            if file.suffix in IMAGE_SUFFIXES:
                self._by_stem[file.stem].append(file)

    def find_image(self, reference: str, split: Split | None, source: object) -> DatasetFile | None:
        """Return the image whose path has the longest ending in common with `reference`.

        An image in another split's directory matches only if `reference` names that directory.

        Raises:
            BadInputError: If several images match equally well. The message names `source`.
        """
        *directories, name = reference.strip().replace("\\", "/").split("/")
        stem, dot, suffix = name.rpartition(".")
        stems = [stem] if (suffix := dot + suffix.lower()) in IMAGE_SUFFIXES else [name]
        stems.append(_UPLOAD_PREFIX.sub("", stems[0]))
        candidates = next(filter(None, map(self._by_stem.get, stems)), [])
        if len(candidates) == 1 and split is None:
            return candidates[0]
        reversed_directories = [directory.lower() for directory in reversed(directories)]
        by_rank = defaultdict(list)
        for file in candidates:
            matches = map(operator.eq, reversed_directories, file.directories[::-1], strict=False)
            shared_count = sum(takewhile(bool, matches))
            if shared_count or not split or file.split in (None, split):
                is_in_directory = [name in file.directories for name in IMAGE_DIRECTORIES]
                rank = (shared_count, file.split == split, file.suffix == suffix, *is_in_directory)
                by_rank[rank].append(file)
        best = by_rank[max(by_rank)] if by_rank else []
        if len(best) > 1:
            raise BadInputError(
                f"{source}: {reference} matches both {best[0].path} and {best[1].path}; "
                "rename or remove one"
            )
        return best[0] if best else None

    def get_image(self, reference: str, split: Split | None, source: object) -> DatasetFile:
        """Like `find_image`, but raise `MissingInputError` if no image matches."""
        if image := self.find_image(reference, split, source):
            return image
        raise MissingInputError(f"{source} lists {reference}, which is not in the dataset; add it")


def read_lines(path: Path) -> list[str]:
    """Return a text file's lines, stripped, including the empty ones."""
    with open_text(lambda: path.open("rb")) as file:
        return [line.strip() for line in file]


@contextmanager
def open_json(path: Path, format_name: str) -> Iterator[Any]:
    """Yield the parsed file. Structural errors in the block become `BadInputError`."""
    try:
        yield json.loads(path.read_bytes())
    except SarshipError:
        raise
    except RecursionError:
        raise BadInputError(f"{path} is not valid {format_name}: nested too deeply") from None
    except KeyError as error:
        raise BadInputError(f"{path} is not valid {format_name}: an entry lacks {error}") from None
    except (ValueError, TypeError, AttributeError, IndexError, OverflowError) as error:
        raise BadInputError(f"{path} is not valid {format_name}: {error}") from None
