"""A read-only spatial index of polygons in degrees, as compressed blocks of neighbours."""

from compression import zstd
from pathlib import Path

import numpy as np
import shapely

from sarship.core.arrays import Array, Bools, Floats, Ints
from sarship.core.errors import SarshipError

#: West, south, east, north.
type Box = tuple[float, float, float, float]

#: OpenStreetMap's own precision, at which 180 degrees fits in 32 bits.
_UNITS_PER_DEG = 10**7
_BLOCK_VERTICES = 2**13
_STRIP_WIDTH_DEG = 2
_DIRECTORY_DTYPE = np.dtype([("bounds", "<f8", 4), ("offset", "<i8"), ("size", "<i8")])


def write_index(path: Path, polygons: Array) -> None:
    """Write the blocks, then their directory, then its offset. Each part has a checksum."""
    bounds = shapely.bounds(polygons)
    strips = bounds[:, 0] // _STRIP_WIDTH_DEG
    order = np.lexsort((bounds[:, 1], strips))
    block_ids = shapely.get_num_coordinates(polygons)[order].cumsum() // _BLOCK_VERTICES
    starts = np.flatnonzero((np.diff(block_ids) != 0) | (np.diff(strips[order]) != 0)) + 1
    directory = []
    with path.open("wb") as file:
        for rows in np.split(order, starts):
            block_bounds = np.r_[bounds[rows, :2].min(axis=0), bounds[rows, 2:].max(axis=0)]
            block = _compress_bytes(_encode_block(polygons[rows]))
            directory.append((block_bounds, file.tell(), file.write(block)))
        footer = file.tell().to_bytes(8)
        file.write(_compress_bytes(np.array(directory, _DIRECTORY_DTYPE).tobytes()) + footer)


def query_index(path: Path, box: Box, min_area: float = 0) -> Array:
    """Return the polygons whose bounds intersect `box`, and span at least `min_area`.

    Raises:
        SarshipError: If the file is missing or damaged.
    """
    parts = [np.empty(0, object)]
    try:
        with path.open("rb") as file:
            file.seek(-8, 2)
            file.seek(int.from_bytes(file.read()))
            directory = np.frombuffer(zstd.decompress(file.read()[:-8]), _DIRECTORY_DTYPE)
            for _, offset, size in directory[_intersects_box(directory["bounds"], box, min_area)]:
                file.seek(offset)
                parts.append(_decode_block(zstd.decompress(file.read(size)), box, min_area))
    except OSError, ValueError, zstd.ZstdError:
        raise SarshipError(f"{path} is missing or damaged; reinstall sarship") from None
    return np.concatenate(parts)


def _intersects_box(bounds: Floats, box: Box, min_area: float) -> Bools:
    west, south, east, north = bounds.T
    overlaps = (west <= box[2]) & (east >= box[0]) & (south <= box[3]) & (north >= box[1])
    return overlaps & ((east - west) * (north - south) >= min_area)


def _compress_bytes(data: bytes) -> bytes:
    return zstd.compress(data, options={zstd.CompressionParameter.checksum_flag: True})


def _encode_block(polygons: Array) -> bytes:
    """Encode the polygon count, the ring and vertex counts, and the vertices' differences.

    They are 32-bit integers, stored in byte planes, which compress better.
    """
    rings = shapely.get_rings(polygons)
    vertices = np.rint(shapely.get_coordinates(polygons) * _UNITS_PER_DEG).astype(np.int32)
    deltas = np.diff(vertices, axis=0, prepend=np.int32(0)).ravel()
    ring_counts = shapely.get_num_interior_rings(polygons) + 1
    values = np.r_[len(polygons), ring_counts, shapely.get_num_coordinates(rings), deltas]
    return values.astype("<i4").view(np.uint8).reshape(-1, 4).T.tobytes()


def _decode_block(block: bytes, box: Box, min_area: float) -> Array:
    values = np.stack(tuple(np.frombuffer(block, np.uint8).reshape(4, -1)), 1).view("<i4").ravel()
    ring_counts, values = np.split(values[1:], values[:1])
    ring_sizes, deltas = np.split(values, [ring_counts.sum()])
    vertices = deltas.reshape(-1, 2).cumsum(axis=0, dtype=np.int32) / _UNITS_PER_DEG
    sizes = np.add.reduceat(ring_sizes, _compute_offsets(ring_counts)[:-1])
    starts = _compute_offsets(sizes)[:-1]
    bounds = np.hstack([reduce.reduceat(vertices, starts) for reduce in (np.minimum, np.maximum)])
    is_selected = _intersects_box(bounds, box, min_area)
    counts = ring_sizes[is_selected.repeat(ring_counts)], ring_counts[is_selected]
    return shapely.from_ragged_array(
        shapely.GeometryType.POLYGON,
        vertices[is_selected.repeat(sizes)],
        tuple(map(_compute_offsets, counts)),
    )


def _compute_offsets(counts: Ints) -> Ints:
    return np.concatenate([[0], counts.cumsum()])
