"""A scene's pixels as display images: contrast-stretched, downsampled and JPEG-encoded."""

import math
import struct
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import cv2
import numpy as np
from rasterio import CRS
from rasterio.control import GroundControlPoint

from sarship.core.arrays import Array, Floats
from sarship.geo.georeference import ControlPointGeoreference, Georeference
from sarship.maritime.coastline import get_coastline_credit
from sarship.outputs.coast import CoastRing, build_coast_rings
from sarship.readers.chips import Chip, Overview
from sarship.readers.radiometry import Radiometry
from sarship.sources.scene_source import RENDERED_IMAGE_MARK


class Budget(NamedTuple):
    """A limit for a whole report, and its bounds for one scene."""

    total: int
    minimum: int
    maximum: int

    def compute_allowance(self, scene_count: int) -> int:
        return min(max(self.total // max(scene_count, 1), self.minimum), self.maximum)


OVERVIEW_PIXELS = Budget(20 * 10**6, 96**2, 8 * 10**6)
COAST_VERTICES = Budget(300_000, 200, 150_000)

_MESH_STEP_PX, _MESH_MAX_CELLS = 256, 32
_SPLINE_MAX_CELLS = 16
_CHIP_MAX_PIXELS, _JPEG_MAX_SIDE_PX = 160**2, 65_000
_CHIP_QUALITY, _OVERVIEW_QUALITY = 85, 65
#: The clutter level above black, and the minimum range from the clutter level to white.
_CLUTTER_DB, _HEADROOM_DB = 9, 18
_QUANTILE_SAMPLES = 50_000
#: A gamma of 1.5 darkens the clutter, which sets off the markers.
_GAMMA_TABLE = np.rint(255 * np.linspace(0, 1, 256) ** 1.5).astype(np.uint8)
_STRETCH_BLOCK_ROWS = 32


@dataclass(frozen=True, kw_only=True)
class ScenePixels:
    """What inference retains of a scene's pixels, and what is needed to display them."""

    source: str
    height: int
    width: int
    georeference: Georeference | None
    overview: Overview | None
    #: One per detection, in id order.
    chips: Sequence[Chip]
    radiometry: Radiometry
    #: Shapely polygons, in scene pixels.
    land_px: Array | None
    properties: Mapping[str, str]
    #: For a scene without a georeference.
    pixel_size_m: float | None = None
    #: The coastline's attribution; empty for a user-supplied coastline.
    land_credit: str = field(default_factory=get_coastline_credit)


class EncodedImage(NamedTuple):
    jpeg: bytes
    #: Its extent, in scene pixels.
    left: int
    top: int
    width_px: int
    height_px: int

    def decode_pixels(self) -> Array:
        return cv2.imdecode(np.frombuffer(self.jpeg, np.uint8), cv2.IMREAD_GRAYSCALE)


@dataclass(frozen=True, kw_only=True)
class SceneImagery:
    """`ScenePixels`, compressed. Progress files and GeoPackages store these fields by name."""

    height: int
    width: int
    #: Rows of (lon, lat) on a regular grid from corner to corner; 2**k cells along each axis.
    mesh_deg: list[list[tuple[float, float]]] | None = field(default=None, repr=False)
    pixel_size_m: float | None = None
    overview: EncodedImage | None = field(default=None, repr=False)
    #: By detection id.
    chips: dict[int, EncodedImage] = field(default_factory=dict, repr=False)
    coast: list[CoastRing] = field(default_factory=list, repr=False)
    properties: dict[str, str] = field(default_factory=dict)
    land_credit: str = ""

    def sample_mesh(self, max_cell_count: int) -> Floats:
        """Return the mesh as (rows, columns, 2). `max_cell_count` must be a power of two."""
        mesh = np.array(self.mesh_deg)
        row_step, column_step = (max((n - 1) // max_cell_count, 1) for n in mesh.shape[:2])
        return mesh[::row_step, ::column_step]

    def build_georeference(self) -> Georeference | None:
        """Interpolate the mesh, so that positions convert without opening the input."""
        if self.mesh_deg is None:
            return None
        mesh = self.sample_mesh(_SPLINE_MAX_CELLS)
        points = [
            GroundControlPoint(y, x, *lonlat)
            for y, row in zip(np.linspace(0, self.height, len(mesh)), mesh, strict=True)
            for x, lonlat in zip(np.linspace(0, self.width, len(row)), row, strict=True)
        ]
        return ControlPointGeoreference(points, CRS.from_epsg(4326))


def capture_imagery(pixels: ScenePixels, scene_count: int, with_backdrop: bool) -> SceneImagery:
    """Compress `pixels`. Thread-safe.

    Args:
        scene_count: The number of scenes that share the report's size budget.
        with_backdrop: Whether to include the overview and the coastline.
    """
    size, overview, coast = (int(pixels.height), int(pixels.width)), None, []
    if with_backdrop and pixels.overview and pixels.overview.mean.size:
        max_pixels = OVERVIEW_PIXELS.compute_allowance(scene_count)
        overview = _encode_overview(pixels.overview, pixels.radiometry, max_pixels)
        coast = build_coast_rings(
            pixels.land_px, *size, COAST_VERTICES.compute_allowance(scene_count)
        )
    return SceneImagery(
        height=size[0],
        width=size[1],
        mesh_deg=_compute_mesh_deg(pixels.georeference, *size),
        pixel_size_m=pixels.pixel_size_m,
        overview=overview,
        chips={
            detection_id: _encode_chip(chip, pixels.radiometry)
            for detection_id, chip in enumerate(pixels.chips, 1)
            if chip.amplitude.size
        },
        coast=coast,
        properties=dict(pixels.properties),
        land_credit=pixels.land_credit if coast else "",
    )


def shrink_overview(overview: EncodedImage, max_pixels: int) -> EncodedImage:
    pixels = _downsample_image(overview.decode_pixels(), max_pixels)
    return overview._replace(jpeg=_encode_jpeg(pixels, _OVERVIEW_QUALITY))


def mark_as_rendered(encoded: bytes) -> bytes:
    """Add the comment by which a directory scan skips a PNG or JPEG that sarship drew."""
    if encoded.startswith(b"\x89PNG"):
        chunk = b"tEXtComment\0" + RENDERED_IMAGE_MARK
        segment = struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
        offset = 33  # after the signature and the IHDR chunk
    else:
        segment = struct.pack(">HH", 0xFFFE, len(RENDERED_IMAGE_MARK) + 2) + RENDERED_IMAGE_MARK
        offset = 4 + int.from_bytes(encoded[4:6])  # after the JFIF segment
    return encoded[:offset] + segment + encoded[offset:]


def _encode_chip(chip: Chip, radiometry: Radiometry) -> EncodedImage:
    amplitude = _downsample_image(np.fmax(chip.amplitude, 0), _CHIP_MAX_PIXELS)
    jpeg = _encode_jpeg(stretch_contrast(amplitude, radiometry), _CHIP_QUALITY)
    return EncodedImage(jpeg, int(chip.left), int(chip.top), *chip.amplitude.shape[::-1])


def _encode_overview(overview: Overview, radiometry: Radiometry, max_pixels: int) -> EncodedImage:
    # Clutter peaks stay under twice the mean, so only targets exceed it at half weight.
    half_peak = np.multiply(overview.peak, 0.5, dtype=np.float32)
    amplitude = _downsample_image(np.maximum(half_peak, overview.mean, out=half_peak), max_pixels)
    jpeg = _encode_jpeg(stretch_contrast(amplitude, radiometry, 0.9995), _OVERVIEW_QUALITY)
    height_px, width_px = (side * int(overview.step_px) for side in overview.mean.shape)
    return EncodedImage(jpeg, int(overview.left), int(overview.top), width_px, height_px)


def stretch_contrast(amplitude: Array, radiometry: Radiometry, white_quantile: float = 1) -> Array:
    """Return uint8: 8-bit data unchanged, and calibrated data in decibels with black no-data."""
    if not radiometry.is_calibrated:
        return cv2.convertScaleAbs(amplitude, alpha=255 / radiometry.saturation_value)
    sample = amplitude.ravel()[:: amplitude.size // _QUANTILE_SAMPLES + 1]
    sample = np.sort(sample[sample > 0] if sample.any() else amplitude[amplitude > 0])
    image = np.zeros(amplitude.shape, np.uint8)
    if not sample.size:
        return image
    clutter, peak = (float(sample[int(q * (sample.size - 1))]) for q in (0.25, white_quantile))
    black = np.float32(clutter * 10 ** (-_CLUTTER_DB / 20))
    gain = 255 / math.log(max(peak, clutter * 10 ** (_HEADROOM_DB / 20)) / black)
    block_rows = max(_STRETCH_BLOCK_ROWS, 2**16 // amplitude.shape[1])
    for top in range(0, len(image), block_rows):  # in blocks that stay in the CPU cache
        block = np.log(np.maximum(amplitude[top : top + block_rows] / black, 1))
        image[top : top + block_rows] = cv2.LUT(
            cv2.convertScaleAbs(block, alpha=gain), _GAMMA_TABLE
        )
    return image


def _downsample_image(image: Array, max_pixels: int) -> Array:
    factor = min(math.sqrt(max_pixels / image.size), _JPEG_MAX_SIDE_PX / max(image.shape))
    size = [max(int(side * factor), 1) for side in image.shape[::-1]]
    return cv2.resize(image, size, interpolation=cv2.INTER_AREA) if factor < 1 else image


def _encode_jpeg(image: Array, quality: int) -> bytes:
    # Optimised Huffman tables take 200 bytes off a chip, but triple an overview's encoding time.
    is_optimised = int(image.size <= 10**6)
    options = [cv2.IMWRITE_JPEG_QUALITY, quality, cv2.IMWRITE_JPEG_OPTIMIZE, is_optimised]
    return cv2.imencode(".jpg", image, options)[1].tobytes()


def _compute_mesh_deg(
    georeference: Georeference | None, height: int, width: int
) -> list[list[tuple[float, float]]] | None:
    """Sample the georeference. Viewers warp by this mesh, so nothing is resampled here."""
    if georeference is None:
        return None

    def compute_nodes(side_px: int) -> Floats:
        cell_count = 1 << ((side_px - 1) // _MESH_STEP_PX).bit_length()
        return np.linspace(0, side_px, min(cell_count, _MESH_MAX_CELLS) + 1)

    x, y = np.meshgrid(compute_nodes(width), compute_nodes(height))
    mesh = np.column_stack(georeference.convert_to_lonlat(x.ravel(), y.ravel()))
    if not np.isfinite(mesh).all():
        return None
    return [list(map(tuple, row)) for row in mesh.round(7).reshape(*x.shape, 2).tolist()]
