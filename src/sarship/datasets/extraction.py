"""Extracting a COCO training set from reviewed results and their source scenes."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import rasterio
import shapely
from rasterio.features import geometry_mask

from sarship.core import boxes
from sarship.core.arrays import Array, Floats, Ints
from sarship.core.errors import BadInputError, MissingInputError
from sarship.core.files import check_writable, write_atomically
from sarship.core.progress import Progress, ignore_progress
from sarship.core.records import Detection, SearchedImage
from sarship.datasets.annotations import NEGATIVE_CLASSES
from sarship.geo.polygons import extract_polygons, project_polygons
from sarship.outputs.imagery import stretch_contrast
from sarship.outputs.reading import read_results
from sarship.readers.opening import open_scene
from sarship.readers.radiometry import Radiometry
from sarship.readers.scene import Scene, SceneMetadata, Strip

type Entry = dict[str, Any]

_ANNOTATIONS_FILE = "annotations/train.json"
_CHIP_PX, _MARGIN_PX = 320, 32
_CLASS_IDS = {name: class_id for class_id, name in enumerate(("ship", *NEGATIVE_CLASSES), 1)}
_STEPS_PER_DB = 16  # quantisation, so that the TIFFs compress
_MIN_DB, _MAX_MEDIAN_DB, _SHIFTED_MEDIAN_DB = -80, -3, -20


def extract_dataset(
    results_path: Path,
    output_directory: Path,
    *,
    overwrite: bool = False,
    progress: Progress = ignore_progress,
) -> Counter[str]:
    """Write a chip around each row of a result file, with all the rows in it as annotations.

    Rows labelled `ship` are ships. All others, and deleted ones, are hard negatives.

    Returns:
        The counts of "images", "ships" and "negatives".

    Raises:
        BadInputError: If the results are empty or filtered, or a source scene has changed.
        MissingInputError: If a source scene is missing.
        OutputExistsError: If `output_directory` holds a dataset and `overwrite` is false.
    """
    check_writable(output_directory / _ANNOTATIONS_FILE, overwrite=overwrite)
    results = read_results(results_path)
    if "status" in results.settings:
        raise BadInputError(
            f"{results_path} was filtered by --status, so its other ships would be trained as "
            "background; detect again without --status"
        )
    rows_by_source = defaultdict(list)
    for row in (*results, *results.deleted):
        rows_by_source[row.source].append(row)
    if not rows_by_source:
        raise BadInputError(f"{results_path} has no rows to extract")
    searched = {image.source: image for image in results.images}
    writer = _CocoWriter(output_directory)
    for index, (source, rows) in enumerate(rows_by_source.items()):
        scene_name = f"{index + 1:03}_{re.sub('[^A-Za-z0-9]+', '_', Path(source).stem)[:80]}"
        with _open_source(source, searched.get(source), results.settings.get("units")) as scene:
            for fraction in _extract_scene(scene, scene_name, searched.get(source), rows, writer):
                progress(f"Extracting {source}", (index + fraction) / len(rows_by_source))
    writer.write_annotations()
    labels = [row.label for rows in rows_by_source.values() for row in rows]
    counts = Counter("ships" if label == "ship" else "negatives" for label in labels)
    return counts + Counter(images=len(writer.images))


@dataclass(frozen=True)
class _CocoWriter:
    directory: Path
    images: list[Entry] = field(default_factory=list)
    annotations: list[Entry] = field(default_factory=list)

    def add_image(self, entry: Entry, encoded: Array, annotations: Iterable[Entry]) -> None:
        with write_atomically(self.directory / "images" / entry["file_name"]) as temporary_path:
            temporary_path.write_bytes(encoded)
        self.images.append({"id": len(self.images) + 1} | entry)
        for annotation in annotations:
            ids = {"id": len(self.annotations) + 1, "image_id": len(self.images)}
            self.annotations.append(ids | annotation)

    def write_annotations(self) -> None:
        categories = [{"id": class_id, "name": name} for name, class_id in _CLASS_IDS.items()]
        document = {
            "categories": categories,
            "images": self.images,
            "annotations": self.annotations,
        }
        with write_atomically(self.directory / _ANNOTATIONS_FILE) as temporary_path:
            temporary_path.write_text(json.dumps(document) + "\n")


def _open_source(source: str, searched: SearchedImage | None, units: Any) -> Scene:
    uri = (searched and searched.uri) or source
    pol = searched.polarisations if searched else None
    pol = None if pol and "," in pol else pol  # the default; a file pair reopens as one file
    try:
        scene = open_scene(uri, pol=pol, units=units)
    except MissingInputError:
        raise MissingInputError(
            f"the source scene {uri} is missing; restore it to that path"
        ) from None
    size = scene.metadata.width, scene.metadata.height
    if searched and size != (searched.width_px, searched.height_px):
        scene.close()
        raise BadInputError(
            f"{uri} is {size[0]} x {size[1]} px, but was {searched.width_px} x "
            f"{searched.height_px} px when it was searched; detect again"
        )
    return scene


def _extract_scene(
    scene: Scene,
    scene_name: str,
    searched: SearchedImage | None,
    rows: Sequence[Detection],
    writer: _CocoWriter,
) -> Iterator[float]:
    """Write each band of each window as an image. Yields the completed fraction."""
    metadata, xyxy = scene.metadata, np.array([row.xyxy for row in rows])
    windows = place_windows(xyxy, metadata.height, metadata.width)
    searched_px = _project_footprint(metadata, searched, xyxy)
    for index, (window, strip) in enumerate(
        zip(windows, _stream_windows(scene, windows), strict=True)
    ):
        left, top, right, bottom = window.tolist()
        entry = {"width": right - left, "height": bottom - top, "sarship_scene": scene_name}
        for band, polarisation in enumerate(metadata.polarisations):
            amplitude = strip.read_amplitude(band, slice(top, bottom), slice(left, right))
            # Ships outside the AOI have no rows, so they must not appear as background.
            if searched_px and not searched_px.contains(shapely.box(*window)):
                transform = rasterio.Affine.translation(left, top)
                amplitude[geometry_mask([searched_px], amplitude.shape, transform)] = np.nan
            suffix, encoded = _encode_chip(amplitude, scene.bands[band].radiometry)
            name = f"{scene_name}_{left}_{top}_{polarisation or band + 1}{suffix}"
            annotations = _build_annotations(rows, xyxy, window)
            writer.add_image(entry | {"file_name": name}, encoded, annotations)
        yield (index + 1) / len(windows)


def place_windows(xyxy: Floats, height: int, width: int) -> Ints:
    """Return equally sized windows, from the top down, such that each box is well inside one."""
    xyxy = boxes.clip_boxes(xyxy, height, width)
    xyxy = xyxy[boxes.compute_areas(xyxy) > 0]
    padded = boxes.clip_boxes(boxes.pad_boxes(xyxy, _MARGIN_PX), height, width)
    side_px = max(_CHIP_PX, int(boxes.get_sizes_wh(padded).max(initial=0)) + 2)
    size_wh = np.minimum(side_px, (width, height))
    windows = []
    while len(padded):
        corner_xy = np.rint(boxes.get_centres_xy(padded[0]) - size_wh / 2)
        corner_xy = np.clip(corner_xy, 0, (width, height) - size_wh)
        windows.append([*corner_xy, *corner_xy + size_wh])
        is_inside = (padded[:, :2] >= corner_xy) & (padded[:, 2:] <= corner_xy + size_wh)
        padded = padded[1:][~is_inside[1:].all(axis=1)]
    return np.array(sorted(windows, key=lambda window: window[1]), int).reshape(-1, 4)


def _project_footprint(
    metadata: SceneMetadata, searched: SearchedImage | None, xyxy: Floats
) -> shapely.Geometry | None:
    """Return the searched area in pixels, extended by the boxes."""
    if not (searched and searched.footprint_wkb and metadata.georeference):
        return None
    polygons = extract_polygons(shapely.from_wkb([searched.footprint_wkb]))
    bounds = (0, 0, metadata.width, metadata.height)
    polygons = shapely.make_valid(project_polygons(polygons, metadata.georeference, bounds))
    return shapely.union_all([*polygons, *shapely.box(*boxes.pad_boxes(xyxy, 8).T)])


def _stream_windows(scene: Scene, windows: Ints) -> Iterator[Strip]:
    """Yield a strip that contains each window. A zipped product is inflated once, from the top."""
    if not scene.has_random_access:
        yield from scene.stream_strips(windows[:, 1::2].tolist())
        return
    for left, top, right, bottom in windows.tolist():
        yield from scene.stream_strips([(top, bottom)], slice(left, right))


def _encode_chip(amplitude: Floats, radiometry: Radiometry) -> tuple[str, Array]:
    """Return a suffix and a file's bytes: 8-bit PNG, or float decibels if calibrated."""
    if not radiometry.is_calibrated:
        return ".png", cv2.imencode(".png", stretch_contrast(np.nan_to_num(amplitude), radiometry))[
            1
        ]
    db = 20 * np.log10(np.maximum(amplitude, 10 ** (_MIN_DB / 20)))
    valid_db = db[np.isfinite(db)]
    if len(valid_db) and (median_db := np.median(valid_db)) > _MAX_MEDIAN_DB:
        db += _SHIFTED_MEDIAN_DB - median_db  # readers recognise decibels by their negative level
    db = (np.floor(db * _STEPS_PER_DB) + 0.5) / _STEPS_PER_DB  # never 0, which is no-data
    options = (cv2.IMWRITE_TIFF_COMPRESSION, cv2.IMWRITE_TIFF_COMPRESSION_ADOBE_DEFLATE)
    return ".tif", cv2.imencode(".tif", db.astype(np.float32), options)[1]


def _build_annotations(rows: Sequence[Detection], xyxy: Floats, window: Ints) -> Iterator[Entry]:
    """Yield the COCO entries of the rows in `window`. A truncated ship is a crowd region."""
    clipped = boxes.intersect_boxes(xyxy, window)
    areas = boxes.compute_areas(clipped)
    for index in np.flatnonzero(areas).tolist():
        is_truncated = areas[index] < 0.9 * boxes.compute_areas(xyxy[index])
        if is_truncated and rows[index].label != "ship":
            continue
        xywh = np.append(clipped[index, :2] - window[:2], boxes.get_sizes_wh(clipped[index]))
        yield {
            "category_id": _CLASS_IDS[rows[index].label],
            "bbox": xywh.round(2).tolist(),
            "area": round(float(areas[index]), 2),
            "iscrowd": int(is_truncated),
        }
