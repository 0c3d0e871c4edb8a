"""`--preview`: a mosaic of the scenes, north up, with detections coloured by status."""

import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from pyproj import Transformer

from sarship.core.arrays import Array, Floats
from sarship.core.files import write_atomically
from sarship.core.progress import logger
from sarship.outputs.formats import check_output_path
from sarship.outputs.imagery import EncodedImage, SceneImagery, mark_as_rendered
from sarship.outputs.layers import STATUSES, ResultSet, assign_short_names, get_status, list_sources

_MOSAIC_PX, _MIN_PANEL_PX = 2400, 800
_MAX_PANELS = 36
_CAPTION_PX, _GAP_PX = 24, 6
_MIN_BOX_PX = 9
_WARP_NODES = 17
_FONT = cv2.FONT_HERSHEY_SIMPLEX
_WHITE, _BLACK = (255, 255, 255), (0, 0, 0)

#: Maps arrays of x and y to arrays of x and y.
type _Transform = Callable[[Floats, Floats], tuple[Floats, Floats]]


def check_quicklook_path(path: Path, *, overwrite: bool) -> None:
    check_output_path(path, (".png", ".jpg", ".jpeg"), overwrite=overwrite)


def write_quicklook(ships: ResultSet, path: Path, *, overwrite: bool) -> None:
    """Draw the first `_MAX_PANELS` inputs that have an overview; write nothing if none has."""
    check_quicklook_path(path, overwrite=overwrite)
    names = assign_short_names(list_sources(ships))
    sources = [source for source, imagery in ships.imagery.items() if imagery.overview]
    if not sources:
        return
    if len(sources) > _MAX_PANELS:
        logger.info("%s shows the first %d of %d inputs", path, _MAX_PANELS, len(sources))
    rows: dict[str, list[dict[str, Any]]] = {source: [] for source in sources[:_MAX_PANELS]}
    for ship in ships:
        if ship.source in rows:
            rows[ship.source].append(ship.as_dict())
    column_count = math.ceil(math.sqrt(len(rows)))
    panels = [
        _draw_panel(ships.imagery[source], names[source], group, _MOSAIC_PX // column_count)
        for source, group in rows.items()
    ]
    mosaic = _arrange_panels(panels, column_count)
    _draw_legend(mosaic, [get_status(row) for group in rows.values() for row in group])
    encoded = cv2.imencode(path.suffix.lower(), mosaic)[1].tobytes()
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(mark_as_rendered(encoded))


def _draw_panel(
    imagery: SceneImagery, name: str, rows: Sequence[dict[str, Any]], max_side_px: int
) -> Array:
    assert imagery.overview
    image, project_to_panel, plane_units_per_px = _warp_overview(
        imagery, imagery.overview, max_side_px
    )
    image = cv2.cvtColor(image, cv2.COLOR_GRAY2BGR)
    ranks = list(STATUSES)
    for row in sorted(rows, key=lambda row: -ranks.index(get_status(row))):  # dark ships on top
        x, y = ([row[f"{axis}_min"], row[f"{axis}_max"]] for axis in "xy")
        corners = np.array(project_to_panel(np.tile(x, 2), np.repeat(y, 2)))
        half = np.maximum(np.ptp(corners, axis=1) + 4, _MIN_BOX_PX) / 2
        low, high = np.rint(corners.mean(axis=1) + np.array([-half, half - 1])).astype(int).tolist()
        colour = _get_status_bgr(get_status(row))
        cv2.rectangle(image, low, high, colour, 1)
        _draw_text(image, str(row["id"]), (high[0] + 3, low[1] + 4), colour, 0.4)
    if imagery.mesh_deg or imagery.pixel_size_m:
        unit_m = 1 if imagery.mesh_deg else imagery.pixel_size_m or 1
        _draw_scale_bar(image, plane_units_per_px * unit_m)
    panel = np.pad(image, ((_CAPTION_PX, _GAP_PX), (0, _GAP_PX), (0, 0)))
    caption = f"{sum(row['label'] == 'ship' for row in rows)} found in {name}"
    _draw_text(panel, caption + ", north up" * bool(imagery.mesh_deg), (4, 17), _WHITE)
    return panel


def _warp_overview(
    imagery: SceneImagery, overview: EncodedImage, max_side_px: int
) -> tuple[Array, _Transform, float]:
    """Return the north-up image, the transform from scene pixels to it, and its pixel size."""
    origin = np.array([overview.left, overview.top])
    extent = np.array([overview.width_px, overview.height_px])
    project_to_plane, project_to_scene = _build_plane_transforms(imagery, origin + extent / 2)
    x, y = np.meshgrid(*np.linspace(origin, origin + extent, _WARP_NODES).T)
    plane_xy = np.array(project_to_plane(x.ravel(), y.ravel()))
    low, span = plane_xy.min(axis=1), np.ptp(plane_xy, axis=1)
    pixels = overview.decode_pixels()
    side_px = min(max(*pixels.shape, _MIN_PANEL_PX), max_side_px)
    step = span.max() / side_px
    if (factor := side_px / max(pixels.shape)) < 1:
        size = [max(round(side * factor), 1) for side in pixels.shape[::-1]]
        pixels = cv2.resize(pixels, size, interpolation=cv2.INTER_AREA)

    # The inverse is evaluated at a few nodes, and interpolated bilinearly between them.
    size_xy = np.maximum(np.rint(span / step), 1).astype(int)
    nodes = np.linspace(0, size_xy, _WARP_NODES).T
    x, y = np.meshgrid(*(low[:, None] + nodes * step))
    scene_xy = np.column_stack(project_to_scene(x.ravel(), y.ravel()))
    grids = ((scene_xy - origin) / extent * pixels.shape[::-1] - 0.5).T.reshape(2, *x.shape)
    weights_x, weights_y = (
        np.array([np.interp(np.arange(count) + 0.5, axis, unit) for unit in np.eye(_WARP_NODES)])
        for count, axis in zip(size_xy, nodes, strict=True)
    )
    maps = [(weights_y.T @ grid @ weights_x).astype(np.float32) for grid in grids]

    def project_to_panel(x: Floats, y: Floats) -> tuple[Floats, Floats]:
        panel_x, panel_y = (np.array(project_to_plane(x, y)) - low[:, None]) / step
        return panel_x, panel_y

    return cv2.remap(pixels, *maps, cv2.INTER_LINEAR), project_to_panel, step


def _build_plane_transforms(
    imagery: SceneImagery, centre_xy: Array
) -> tuple[_Transform, _Transform]:
    """Between scene pixels and metres east and south; the identity without a georeference."""
    if (georeference := imagery.build_georeference()) is None:
        return (lambda x, y: (x, y)), (lambda x, y: (x, y))
    (lon,), (lat,) = georeference.convert_to_lonlat(*centre_xy[:, None])
    plane = Transformer.from_pipeline(
        f"+proj=pipeline +step +proj=stere +lon_0={lon} +lat_0={lat} +ellps=WGS84 "
        "+step +proj=axisswap +order=1,-2"
    ).transform
    return (
        lambda x, y: plane(*georeference.convert_to_lonlat(x, y)),
        lambda x, y: georeference.convert_to_pixels(*plane(x, y, direction="INVERSE")),
    )


def _arrange_panels(panels: Sequence[Array], column_count: int) -> Array:
    """Return the panels in a grid, above an empty strip for the legend."""
    height, width = (max(panel.shape[axis] for panel in panels) for axis in (0, 1))
    row_count = math.ceil(len(panels) / column_count)
    mosaic = np.zeros((row_count * height + _CAPTION_PX, column_count * width, 3), np.uint8)
    for index, panel in enumerate(panels):
        top, left = np.multiply(divmod(index, column_count), (height, width))
        mosaic[top : top + panel.shape[0], left : left + panel.shape[1]] = panel
    return mosaic[:, :-_GAP_PX].copy()


def _draw_legend(mosaic: Array, statuses: Sequence[str]) -> None:
    left = 4
    for key, status in STATUSES.items():
        if count := statuses.count(key):
            text = f"{status.title}: {count}"
            _draw_text(mosaic, text, (left, len(mosaic) - 9), _get_status_bgr(key))
            left += cv2.getTextSize(text, _FONT, 0.5, 1)[0][0] + 18


def _draw_scale_bar(image: Array, pixel_size_m: float) -> None:
    max_length_m = image.shape[1] / 4 * pixel_size_m
    decade = 10 ** math.floor(math.log10(max_length_m))
    length_m = max(digit * decade for digit in (1, 2, 5) if digit * decade <= max_length_m)
    bottom, right = len(image) - 12, 12 + round(length_m / pixel_size_m)
    cv2.rectangle(image, (11, bottom - 4), (right, bottom + 1), _BLACK, cv2.FILLED)
    cv2.rectangle(image, (12, bottom - 3), (right - 1, bottom), _WHITE, cv2.FILLED)
    text = f"{length_m / 1000:g} km" if length_m >= 1000 else f"{length_m:g} m"
    _draw_text(image, text, (12, bottom - 10), _WHITE)


def _draw_text(
    image: Array, text: str, origin_xy: tuple[int, int], bgr: Sequence[int], scale: float = 0.5
) -> None:
    text = text.encode("ascii", "replace").decode()
    for offset, colour in ((1, _BLACK), (0, bgr)):  # a shadow keeps it legible over land
        origin = origin_xy[0] + offset, origin_xy[1] + offset
        cv2.putText(image, text, origin, _FONT, scale, colour, 1, cv2.LINE_AA)


def _get_status_bgr(status: str) -> tuple[int, ...]:
    return tuple(bytes.fromhex(STATUSES[status].colour[1:])[::-1])
