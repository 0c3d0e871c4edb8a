"""`--chips`: one JPEG per detection."""

import re
from collections.abc import Iterable
from pathlib import Path

from sarship.core.errors import OptionError
from sarship.core.files import check_writable
from sarship.outputs.imagery import mark_as_rendered
from sarship.outputs.layers import ResultSet, assign_short_names, get_encoded_chip, list_sources
from sarship.sources.scene_source import is_rendered_image

_CHIP_NAME = re.compile(r"(.+)_\d+\.jpg")
_MAX_PREFIX_LENGTH = 120


def check_chip_directory(directory: Path, sources: Iterable[str], *, overwrite: bool) -> None:
    """Raise if the chips of `sources` could not be written to `directory`."""
    if directory.exists() and not directory.is_dir():
        raise OptionError(f"--chips {directory} is a file; give a directory")
    check_writable(directory / "chip.jpg", overwrite=True)
    for path in _find_chips(directory, _assign_prefixes(sources).values()):
        if not is_rendered_image(path):
            raise OptionError(f"{path} has a chip's name but is not one; use another directory")
        check_writable(path, overwrite=overwrite)


def write_chips(ships: ResultSet, directory: Path, *, overwrite: bool) -> None:
    """Write `<input name>_<id>.jpg` for each detection, in place of those inputs' earlier chips."""
    prefixes = _assign_prefixes(list_sources(ships))
    check_chip_directory(directory, prefixes, overwrite=overwrite)
    for path in _find_chips(directory, prefixes.values()):
        path.unlink()
    directory.mkdir(parents=True, exist_ok=True)
    for ship in ships:
        if chip := get_encoded_chip(ships, ship.source, ship.id):
            path = directory / f"{prefixes[ship.source]}_{ship.id}.jpg"
            path.write_bytes(mark_as_rendered(chip.jpeg))


def _assign_prefixes(sources: Iterable[str]) -> dict[str, str]:
    """Map each source to a distinct, portable file name prefix."""
    prefixes: dict[str, str] = {}
    used = set()
    for index, (source, name) in enumerate(assign_short_names(sources).items(), 1):
        prefix = re.sub(r"[^\w.-]+", "_", re.sub(r"\.\w+$", "", name)).strip("._") or "input"
        prefix = prefix.encode()[:_MAX_PREFIX_LENGTH].decode(errors="ignore")
        while prefix.casefold() in used:
            prefix += f"-{index}"
        prefixes[source] = prefix
        used.add(prefix.casefold())
    return prefixes


def _find_chips(directory: Path, prefixes: Iterable[str]) -> list[Path]:
    selected = set(prefixes)
    matches = {path: _CHIP_NAME.fullmatch(path.name) for path in sorted(directory.glob("*.jpg"))}
    return [path for path, match in matches.items() if match and match[1] in selected]
