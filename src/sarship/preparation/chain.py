"""From a product's strips to map tiles: calibrate, multilook, filter, denoise, geocode."""

from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import groupby
from typing import NamedTuple

import cv2
import numpy as np
import shapely
from rasterio.windows import Window

from sarship.core.arrays import Array, Floats
from sarship.core.concurrency import get_thread_count
from sarship.core.errors import BadInputError
from sarship.core.progress import Progress
from sarship.inference.cfar import estimate_equivalent_looks
from sarship.preparation.grid import MapGrid, Tile
from sarship.preparation.speckle import FILTER_RADIUS_PX, apply_speckle_filter
from sarship.readers.scene import Scene
from sarship.readers.sentinel1.measurement import ProductBand

_TILE_PX = 512
_STRIP_STEP_ROWS = 1024
_MIN_SIGMA0 = 1e-5  # where noise exceeds the signal; as in SNAP


class _TileTask(NamedTuple):
    """A tile, and the radar pixels that it needs."""

    top: int
    bottom: int
    left: int
    right: int
    tile: Tile


class PreparationChain:
    def __init__(
        self, scene: Scene, looks_xy: tuple[int, int], speckle_filter: str, denoises: bool
    ) -> None:
        (band,) = scene.bands
        assert isinstance(band, ProductBand)
        self._band = band
        self._scene, self._looks_xy = scene, np.array(looks_xy)
        self._filter, self._denoises = speckle_filter, denoises
        self._equivalent_looks: float | None = None
        self._noise_means: list[float] = []

    @property
    def mean_noise(self) -> float:
        """The typical noise removed so far."""
        return float(np.median(self._noise_means)) if self._noise_means else 0.0

    def iterate_tiles(self, grid: MapGrid, progress: Progress) -> Iterator[tuple[Window, Floats]]:
        """Yield sigma nought, with NaN for no-data. The product is read once, from the top down."""
        side_px = max(_TILE_PX >> (int(self._looks_xy.max()).bit_length() - 1), 32)
        tasks = sorted(
            filter(None, map(self._create_task, grid.create_tiles(side_px))),
            key=lambda task: task.top,
        )
        groups = [list(group) for _, group in groupby(tasks, lambda j: j.top // _STRIP_STEP_ROWS)]
        bottoms = np.maximum.accumulate([max(task.bottom for task in group) for group in groups])
        spans = [(group[0].top, int(b)) for group, b in zip(groups, bottoms, strict=True)]
        columns = slice(min(task.left for task in tasks), max(task.right for task in tasks))
        boxes = [shapely.box(task.left, task.top, task.right, task.bottom) for task in tasks]
        self._scene.set_read_region(shapely.union_all(boxes))
        pending: deque[tuple[Window, Future[Floats]]] = deque()
        with ThreadPoolExecutor(threads := get_thread_count()) as pool:
            for group, strip in zip(groups, self._scene.stream_strips(spans, columns), strict=True):
                progress("Preparing", (group[0].top - spans[0][0]) / (spans[-1][1] - spans[0][0]))
                for task in group:
                    samples = strip.get_samples(
                        slice(task.top, task.bottom), slice(task.left, task.right)
                    )
                    if not samples.any():
                        continue
                    self._estimate_looks(task, samples)
                    pending.append(
                        (task.tile.window, pool.submit(self._process_tile, task, samples))
                    )
                    while len(pending) > 8 * threads:
                        window, future = pending.popleft()
                        yield window, future.result()
            if not pending:
                raise BadInputError(f"{self._scene.metadata.name} has only no-data in that area")
            yield from ((window, future.result()) for window, future in pending)

    def _create_task(self, tile: Tile) -> _TileTask | None:
        """Align the window to multiples of the looks, so that adjacent tiles agree."""
        nodes = tile.nodes_xy.reshape(2, -1).T / self._looks_xy
        limit = (self._scene.metadata.width, self._scene.metadata.height) // self._looks_xy
        first = (
            np.clip(np.floor(nodes.min(axis=0)) - FILTER_RADIUS_PX - 1, 0, limit) * self._looks_xy
        )
        last = np.clip(np.ceil(nodes.max(axis=0)) + FILTER_RADIUS_PX + 1, 0, limit) * self._looks_xy
        (left, top), (right, bottom) = first.astype(int).tolist(), last.astype(int).tolist()
        return _TileTask(top, bottom, left, right, tile) if (first < last).all() else None

    def _estimate_looks(self, task: _TileTask, samples: Array) -> None:
        """Estimate the equivalent number of looks once, from the first tile that allows it."""
        if self._equivalent_looks is None and min(samples.shape) > 64 * self._looks_xy.max():
            looks = estimate_equivalent_looks(np.nan_to_num(self._compute_power(task, samples)))
            self._equivalent_looks = looks if looks > 1 else None

    def _compute_power(self, task: _TileTask, samples: Array) -> Floats:
        return self._multilook_power(
            np.square(self._band.convert_to_amplitude(samples, task.top, task.left))
        )

    def _multilook_power(self, power: Floats) -> Floats:
        size = power.shape[::-1] // self._looks_xy
        return cv2.resize(power, size.tolist(), interpolation=cv2.INTER_AREA)

    def _process_tile(self, task: _TileTask, samples: Array) -> Floats:
        power = self._compute_power(task, samples)
        # The filter comes first, because its model of speckle holds for signal and noise together.
        looks = self._equivalent_looks or estimate_equivalent_looks(np.nan_to_num(power))
        power = apply_speckle_filter(power, self._filter, looks)
        if self._denoises:
            noise = self._multilook_power(
                self._band.compute_noise(slice(task.top, task.bottom), slice(task.left, task.right))
            )
            self._noise_means.append(float(noise[::8, ::8].mean()))
            power = np.maximum(power - noise, np.float32(_MIN_SIGMA0))
        x, y = task.tile.compute_radar_xy(np.array([task.left, task.top], float), self._looks_xy)
        return cv2.remap(power, x, y, cv2.INTER_LINEAR, borderValue=np.nan)
