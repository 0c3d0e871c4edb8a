"""Selection of the reader for an input."""

import os
import re
import tempfile
from contextlib import ExitStack
from dataclasses import replace
from datetime import datetime
from pathlib import Path

from sarship.core.errors import BadInputError, MissingInputError
from sarship.readers.array import create_array_scene
from sarship.readers.bands import parse_pol_option, select_bands
from sarship.readers.exports import select_band_files
from sarship.readers.image_file import open_variables
from sarship.readers.raster import create_raster_scene
from sarship.readers.scene import Scene
from sarship.readers.sentinel1.product import Product, find_manifests
from sarship.readers.sentinel1.scene import create_product_scene
from sarship.readers.unit_inference import Units, check_units
from sarship.sources.archive import Archive, is_zip
from sarship.sources.file_names import parse_polarisation
from sarship.sources.file_set import FileSet, localise_source
from sarship.sources.resolution import resolve_single_source
from sarship.sources.scene_source import SceneSource, SourceLike

_SURROGATE = re.compile("[\\udc80-\\udcff]")


def open_scene(
    source: SourceLike,
    *,
    pol: str | None = None,
    units: Units | None = None,
    pixel_size_m: float | None = None,
    time: datetime | None = None,
) -> Scene:
    """Open an input for reading.

    Args:
        source: A `SceneSource`, a path or an in-memory image.
        pol: One or two polarisations or 1-based band numbers, such as "VH" or "VV,VH". None
            selects the cross-polarised band and its co-polarised one.
        units: Overrides the inferred units of an image.
        pixel_size_m: The pixel size of an image without a georeference.
        time: The acquisition time of a georeferenced image without an orbit.

    Raises:
        MissingInputError: If the path does not exist.
        BadInputError: If the input is damaged, too large or of an unsupported format.
        OptionError: If `pol` or `units` is invalid.
    """
    scene = inspect_scene(source, pol=pol, units=units, time=time)
    try:
        scene.open_bands()
    except BaseException:
        scene.close()
        raise
    return replace(scene, metadata=replace(scene.metadata, pixel_size_override_m=pixel_size_m))


def inspect_scene(
    source: SourceLike,
    *,
    pol: str | None = None,
    units: Units | None = None,
    time: datetime | None = None,
    orbit_path: Path | None = None,
) -> Scene:
    """Read only the metadata, which a product has even without pixels. See `Scene.open_bands`."""
    check_units(units)
    parse_pol_option(pol)
    source = localise_source(resolve_single_source(source))
    name, image, time = source.name, source.array, source.time or time
    if image is not None and not hasattr(type(image), "read_masks"):
        return create_array_scene(image, name, pol, units, time)
    if image is not None:  # a rasterio dataset, which stays open
        if image.closed or not image.count:
            raise BadInputError(f"{name} is a rasterio dataset that is closed or has no bands")
        return create_raster_scene([image], name, pol, units, time)
    with ExitStack() as resources:
        source = _link_undecodable_paths(source, resources)
        archive = _open_archive(source)
        members = select_band_files(archive.member_sizes) if archive else []
        if archive and (find_manifests(archive) or not members):
            scene = create_product_scene(Product(archive), pol, orbit_path)
            return replace(scene, resources=resources.pop_all())
        if len(members) > 1:
            labels = {n: parse_polarisation(Path(m).stem) for n, m in enumerate(members, 1)}
            members, pol = [members[n - 1] for n in select_bands(name, labels, pol)], None
        files = []
        for location in _locate_images(source, archive, members):
            files += (variables := open_variables(*location))
            for file in variables:
                resources.callback(file.close)
        scene = create_raster_scene(files, name, pol, units, time)
        return replace(scene, resources=resources.pop_all())


def _locate_images(
    source: SceneSource, archive: Archive | None, members: list[str]
) -> list[tuple[str, str, int]]:
    """Return each image's GDAL path or URL, display name and size in bytes."""
    name = source.name
    if archive is None:
        assert source.path
        return [(str(source.path), name, source.path.stat().st_size)]
    return [
        (
            archive.get_gdal_path(m),
            name if name.endswith(m) else f"{name}: {m}",
            archive.member_sizes[m],
        )
        for m in members
    ]


def _link_undecodable_paths(source: SceneSource, resources: ExitStack) -> SceneSource:
    """rasterio opens only UTF-8 paths, so others get symbolic links, as do their sidecar files."""
    path = source.path
    if not (path and _SURROGATE.search(str(path)) and path.exists()):
        return source
    directory = Path(resources.enter_context(tempfile.TemporaryDirectory()))

    def get_link(target: str | Path) -> str:
        return str(directory / _SURROGATE.sub(lambda m: f"{ord(m[0]):x}", Path(target).name))

    stems = tuple(Path(file).stem for file in (str(path), *source.members.values()))
    for sibling in path.parent.iterdir():
        if sibling.name.startswith(stems):
            Path(get_link(sibling)).symlink_to(sibling)
    links = [get_link(file) for file in source.members.values()]
    return replace(source, uri=get_link(path), members={Path(link).name: link for link in links})


def _open_archive(source: SceneSource) -> Archive | None:
    """Return None for a single local file that is not a zip."""
    if source.members:
        return FileSet(source)
    path = source.path
    assert path
    if not path.exists() or not Path(source.uri).exists():
        missing = path if Path(source.uri).exists() else source.name
        raise MissingInputError(f"{missing} does not exist; check the path")
    if not os.access(path, os.R_OK):
        raise BadInputError(f"{source.name} is not readable; check its permissions")
    if path.is_file() and not path.stat().st_size:
        raise BadInputError(f"{source.name} is empty; download or copy it again")
    return Archive(path, source.name) if path.is_dir() or is_zip(path) else None
