"""Resolution of users' inputs to scene sources: directories, band files, items, product names."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

from sarship.core.errors import BadInputError, SarshipError
from sarship.core.progress import logger
from sarship.sources.file_names import (
    HYP3_NAME,
    IMAGE_SUFFIXES,
    INPUT_SUFFIXES,
    is_auxiliary_file,
    parse_band_file_name,
    qualify_file_name,
)
from sarship.sources.scene_source import (
    MANIFEST_NAME,
    SceneSource,
    SourceLike,
    is_in_memory_image,
    is_rendered_image,
    list_sidecar_paths,
)
from sarship.sources.urls import TIFF_SUFFIXES

#: Without a suffix or a directory, so that a mistyped path never causes a request.
_PRODUCT_NAME = re.compile(r"S1[A-Z]_\w\w_\w{4}_\w{4}(_\d{8}T\d{6}){2}_\d{6}_[0-9A-F]{6}\w*")
_ITEM_LOCATION = re.compile(r"\.(geo)?json$|^http.*/collections/[^/]+/items/[^/]+$", re.IGNORECASE)
_MAX_LISTED_NAMES = 5


def resolve_sources(
    inputs: SourceLike | Iterable[SourceLike],
    *,
    catalog: str | None = None,
    on_error: Callable[[SarshipError], None] | None = None,
) -> list[SceneSource]:
    """Return one source per acquisition, in the order of `inputs`, without duplicates.

    A `SceneSource` passes unchanged. In a batch, the Nth source is named `array N` if in memory.

    Args:
        inputs: Paths, arrays, URLs, STAC items, Sentinel-1 product names and search results.
        catalog: The catalogue in which to look up a product name.
        on_error: Called for each input that cannot be resolved. None raises instead.
    """
    is_single = is_in_memory_image(inputs) or isinstance(inputs, str)
    values: Any = [inputs] if is_single or not isinstance(inputs, Iterable) else inputs
    distinct: dict[object, SceneSource] = {}
    files: list[SceneSource] = []
    has_directory = False
    for value in values:
        source = SceneSource.from_input(value)
        is_location = isinstance(value, str | os.PathLike)
        try:
            expanded = _expand_source(source, value, catalog) if is_location else [source]
        except SarshipError as error:
            if on_error is None:
                raise
            on_error(error)
            continue
        has_directory |= expanded != [source]
        for source in expanded:
            is_new = distinct.setdefault(_get_identity(source, len(distinct)), source) is source
            if is_new and is_location and not source.revision:
                files.append(source)
    replacements = _group_band_files(files)
    if len(files) > 1 or has_directory:  # a file that is named alone is always read
        replacements |= _find_derived_files(files)
    sources = [kept for s in distinct.values() if (kept := replacements.get(id(s), s))]
    if distinct and not sources:
        raise BadInputError("every input was skipped; to read one of them, give that file alone")
    return [
        replace(source, name=f"array {number}")
        if source.name == "array" and source.array is not None and len(distinct) > 1
        else source
        for number, source in enumerate(sources, 1)
    ]


def resolve_single_source(value: SourceLike, *, catalog: str | None = None) -> SceneSource:
    """Resolve a STAC item or a product name. Unlike `resolve_sources`, list no directory.

    Raises:
        BadInputError: If `value` holds several items.
    """
    source = SceneSource.from_input(value)
    is_location = isinstance(value, str | os.PathLike)
    sources = (is_location and _resolve_items(source, value, catalog)) or [source]
    if len(sources) > 1:
        raise BadInputError(f"{source.name} holds {len(sources)} STAC items; give one")
    return sources[0]


def _get_identity(source: SceneSource, index: int) -> object:
    if source.path:
        return os.path.realpath(source.path)
    return source.revision or tuple(source.members.values()) or index


def _resolve_items(source: SceneSource, value: object, catalog: str | None) -> list[SceneSource]:
    if isinstance(value, str) and _PRODUCT_NAME.fullmatch(value) and not Path(value).exists():
        from sarship.sources.catalog import find_product

        return [find_product(value, catalog).source]
    if _ITEM_LOCATION.search(source.name) and (source.is_remote or Path(source.uri).is_file()):
        from sarship.sources.stac_items import read_items

        return [item.source for item in read_items(str(value))]
    return []


def _expand_source(source: SceneSource, value: object, catalog: str | None) -> list[SceneSource]:
    directory = source.path
    if not directory or not directory.is_dir():
        return _resolve_items(source, value, catalog) or [source]
    if directory.suffix.lower() == ".data" or _is_product_directory(directory):
        return [source]
    try:
        entries = [path for path in sorted(directory.iterdir()) if not path.name.startswith(".")]
    except PermissionError:
        raise BadInputError(f"{source.name} is not readable; check its permissions") from None
    paths = [p for p in entries if p.suffix.lower() in INPUT_SUFFIXES or _is_product_directory(p)]
    if not paths:
        return [source]
    skipped = {path.name for path in entries}
    for path in paths:
        skipped -= {path.name, f"{path.stem}.data", *list_sidecar_paths(path.name)}
    names = [name + "/" * (directory / name).is_dir() for name in sorted(skipped)]
    _log_skipped(names, f"in {source.name} (subdirectories, or not images or products)")
    return [SceneSource(str(path), str(Path(source.name, path.name))) for path in paths]


def _is_product_directory(path: Path) -> bool:
    has_product_name = path.suffix.lower() == ".safe" or HYP3_NAME.fullmatch(path.resolve().name)
    return bool(has_product_name) or (path / MANIFEST_NAME).exists()


def _find_derived_files(files: list[SceneSource]) -> dict[int, SceneSource | None]:
    """Map auxiliary layers and sarship's own renderings to None."""
    derived = [
        s
        for s in files
        if is_auxiliary_file(_get_file_name(s)) or (s.path and is_rendered_image(s.path))
    ]
    _log_skipped([s.name for s in derived], "(auxiliary layers, or images that sarship rendered)")
    return dict.fromkeys(map(id, derived))


def _group_band_files(files: list[SceneSource]) -> dict[int, SceneSource | None]:
    """Map the first band file of each acquisition to a source of all, and the others to None."""
    groups: dict[object, list[SceneSource]] = defaultdict(list)
    ranks: dict[int, tuple[int, bool]] = {}
    for source in files:
        name = _get_band_file_name(source)
        suffix = Path(name).suffix.lower()
        is_file = suffix in TIFF_SUFFIXES if source.is_remote else Path(source.uri).is_file()
        if is_file and (parsed := parse_band_file_name(name)):
            key, polarisation = parsed
            directory = Path(source.uri).parent
            is_in_band_directory = directory.name.upper() == polarisation
            groups[directory.parent if is_in_band_directory else directory, key].append(source)
            ranks[id(source)] = IMAGE_SUFFIXES.index(suffix), polarisation not in ("VH", "HV")
    replacements: dict[int, SceneSource | None] = {}
    for group in (group for group in groups.values() if len(group) > 1):
        members = {_get_band_file_name(s): next(iter(s.members.values()), s.uri) for s in group}
        primary = min(group, key=lambda source: ranks[id(source)])
        replacements |= dict.fromkeys(map(id, group))
        replacements[id(group[0])] = replace(primary, members=members)
    return replacements


def _get_file_name(source: SceneSource) -> str:
    return next(iter(source.members), Path(source.uri).name)


def _get_band_file_name(source: SceneSource) -> str:
    return qualify_file_name(f"{Path(source.uri).parent.name}/{_get_file_name(source)}")


def _log_skipped(names: list[str], reason: str) -> None:
    if names:
        listed = ", ".join(names[:_MAX_LISTED_NAMES]) + ", ..." * (len(names) > _MAX_LISTED_NAMES)
        logger.info("Skipping %d %s: %s", len(names), reason, listed)
