"""Assigning images to splits and subsets, from list files, YOLO's config or directory names."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from sarship.core.errors import BadInputError
from sarship.core.progress import logger
from sarship.datasets.annotations import ImageRecord
from sarship.datasets.dataset import Dataset, LabelledImage
from sarship.datasets.files import DatasetFile, ImageIndex, Split, open_json, read_lines

_LIST_NAMES: dict[Split, tuple[str, ...]] = {
    "train": ("train", "training"),
    "val": ("val", "valid", "validation"),
    "test": ("test", "testing"),
}
_LIST_DIRECTORIES = (("imagesets", "main"), ("imagesets",), ())
_SUBSET_JSON_DIRECTORIES = (("inshore_offshore",), ("annotations",))
_SUBSETS = ("inshore", "offshore")


@dataclass(frozen=True)
class SplitLists:
    files: Sequence[DatasetFile]
    records: Sequence[ImageRecord]
    #: One per record.
    images: Sequence[LabelledImage]
    #: Whether the lists name LS-SSDD's tiles, while the images are its whole scenes.
    has_tile_names: bool = False

    def split_images(self, name: str, config: dict[str, Any]) -> Dataset:
        """Without a test split, `val` is one. Without a train split, all other images are."""
        train, val, test = (self._select_split(split, config) for split in _LIST_NAMES)
        has_splits = any(images is not None for images in (train, val, test))
        if test == [] and not train:  # its images would leak into training
            raise BadInputError(f"{name}: no image of its test list exists; correct the list")
        val, test = val or [], test or []
        if val == train:  # a YOLO config must have a `val`, so it often repeats `train`
            val = []
        if not train:
            held_out = {*val, *test}
            train = [image for image in self.images if image not in held_out]
        if unused_count := len(self.images) - len({*train, *val, *test}):
            logger.info("%s: %d images are in no split, and are not used", name, unused_count)
        subsets = {} if self.has_tile_names else {s: self._select_subset(s) for s in _SUBSETS}
        return Dataset(name, train, test or val, subsets, val if test else [], has_splits)

    def _select_split(self, split: Split, config: dict[str, Any]) -> list[LabelledImage] | None:
        """Return None if nothing declares `split`."""
        pairs = zip(self.records, self.images, strict=True)
        by_name = [image for record, image in pairs if record.split == split] or None
        if any(record.coco_id and record.split for record in self.records):
            return by_name  # lists beside split COCO files belong to another format's copy
        entries = config.get(split) or []
        entries = entries if isinstance(entries, list) else [entries]
        if selected := [i for entry in entries for i in self._resolve_entry(str(entry), split)]:
            return list(dict.fromkeys(selected))
        list_files = self._find_files(_LIST_DIRECTORIES, _LIST_NAMES[split], ".txt")
        return self._read_list(list_files[0], split) if list_files else by_name

    def _resolve_entry(self, entry: str, split: Split) -> list[LabelledImage]:
        """Resolve a config's list file or directory, ignoring leading parts that do not exist."""
        parts = tuple(filter(None, entry.replace("\\", "/").lower().split("/")))
        for start in range(len(parts)):
            tail = parts[start:]
            if tail[-1].endswith(".txt"):
                if files := self._find_files([tail[:-1]], [tail[-1].removesuffix(".txt")], ".txt"):
                    return self._read_list(files[0], split)
            elif start and tail == ("images",):
                break  # of a missing "test/images": it is not the top-level directory
            elif selected := [
                image
                for record, image in zip(self.records, self.images, strict=True)
                if record.image.directories[: len(tail)] == tail
            ]:
                return selected
        return []

    def _select_subset(self, subset: str) -> list[LabelledImage]:
        stems = [subset, *(f"{split}_{subset}" for split in _LIST_NAMES)]
        list_files = self._find_files(_LIST_DIRECTORIES, stems, ".txt")
        names = [(line, file) for file in list_files for line in read_lines(file.path) if line]
        for file in self._find_files(_SUBSET_JSON_DIRECTORIES, stems, ".json"):
            with open_json(file.path, "COCO") as document:
                names += [(str(image["file_name"]), file) for image in document["images"]]
        found = (self._index.find_image(name, None, file.path) for name, file in names)
        paths = {file.path for file in found if file}
        return [image for image in self.images if image.path in paths]

    def _find_files(
        self, directories: Sequence[tuple[str, ...]], stems: Sequence[str], suffix: str
    ) -> list[DatasetFile]:
        """Return the matching files, in the order of `directories`."""
        matches = [f for f in self.files if f.suffix == suffix and f.stem.lower() in stems]
        return [file for parts in directories for file in matches if file.directories == parts]

    def _read_list(self, file: DatasetFile, split: Split) -> list[LabelledImage]:
        names = [line for line in read_lines(file.path) if line and not line.startswith("#")]
        if not names and split == "test":  # its images would leak into training
            raise BadInputError(f"{file.path} is empty; list the test images in it, or remove it")
        names = list(dict.fromkeys(name[:2] if self.has_tile_names else name for name in names))
        found = [self._index.find_image(name.strip('"'), None, file.path) for name in names]
        if missing_count := found.count(None):
            logger.warning(
                "%s: %d of its %d images are missing", file.path, missing_count, len(names)
            )
        by_path = {image.path: image for image in self.images}
        return list(dict.fromkeys(by_path[image.path] for image in found if image))

    @cached_property
    def _index(self) -> ImageIndex:
        return ImageIndex(dict.fromkeys(record.image for record in self.records))
