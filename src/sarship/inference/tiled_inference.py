"""Tiled inference over a scene: strip by strip, on all cores, in bounded memory."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, replace
from itertools import batched, chain, compress, groupby, product
from typing import NamedTuple

import numpy as np

from sarship.core import boxes
from sarship.core.arrays import Array, Bools, Ints
from sarship.core.boxes import BoxSet
from sarship.core.concurrency import get_thread_count
from sarship.core.progress import Progress, ignore_progress
from sarship.inference.chip_extraction import CHIP_MARGIN_PX, ChipExtractor, OverviewBuilder
from sarship.inference.detector import Detector
from sarship.inference.nms import merge_across_windows
from sarship.inference.prescreening import (
    CELL_PX,
    LAND_STEP_PX,
    CellStatistics,
    has_core_cells,
    select_candidate_windows,
)
from sarship.inference.pyramid import Pyramid
from sarship.inference.resampling import downsample_scene, select_downsampling_factor, upsample_chip
from sarship.inference.tiling import Span, TilingConfig, Window
from sarship.inference.window_search import TileWindow, WindowSearch
from sarship.readers.chips import Chip, Overview
from sarship.readers.scene import Scene, Strip

#: Takes the rows and columns of a grid over a tile, and its brightness with the pixels per sample;
#: flags the nodes to skip.
SkipMaskFunction = Callable[[Array, Array, Array, int], Bools]

_TILES_PER_TASK = 11
_PANEL_PX = 2**14  # much shorter row segments are slow to read
# Reading one panel also loads its neighbours from disk. This many pixels fit in the page cache.
_TIER_PIXELS = 6 * 10**8
_MAX_RUN_PIXELS = 3 * 10**6  # bounds the temporary arrays of prescreening
# An image within both limits gains little from prescreening.
_MAX_UNSCREENED_TILES, _MAX_UNSCREENED_PIXELS = 4, 500_000


@dataclass(frozen=True)
class InferenceResult:
    """Boxes by descending score; chips and an overview if they were requested."""

    boxes: BoxSet
    chips: list[Chip]
    overview: Overview | None

    def select_boxes(self, mask: Bools) -> InferenceResult:
        return InferenceResult(self.boxes[mask], list(compress(self.chips, mask)), self.overview)


class _Panel(NamedTuple):
    """A part of the scene that is read top to bottom."""

    rows: Sequence[Span]
    task_columns: Sequence[Sequence[Span]]


@dataclass
class TiledInference:
    scene: Scene
    detector: Detector
    min_score: float
    tiling: TilingConfig
    exhaustive: bool = False
    compute_skip_mask: SkipMaskFunction | None = None
    #: Only the tiles whose cores intersect this box are read. The tile grid does not depend on it.
    bounds_xyxy: tuple[int, int, int, int] | None = None
    extracts_chips: bool = True
    builds_overview: bool = True
    #: Takes the boxes of all tiles, and flags those to search. The others are not read.
    select_tiles: Callable[[Ints], Bools] | None = None
    #: Takes a box and a cell size; flags the cells that are certainly land, or returns None.
    rasterise_land: Callable[[tuple[int, int, int, int], int], Bools | None] | None = None

    def __post_init__(self) -> None:
        # Below, pixels are those of `_scene`, which are `_factor` times as large as the input's.
        self._factor = factor = select_downsampling_factor(self.scene.metadata)
        self._scene = scene = downsample_scene(self.scene, factor)
        self._pixel_size_m = factor * min(self.scene.metadata.pixel_size_m or (0,))
        height, width = scene.metadata.height, scene.metadata.width
        rows, columns = self.tiling.compute_spans(height), self.tiling.compute_spans(width)
        self._prescreens = not self.exhaustive and (
            len(rows) * len(columns) > _MAX_UNSCREENED_TILES
            or height * width > _MAX_UNSCREENED_PIXELS
        )
        left, top, right, bottom = np.divide(self.bounds_xyxy or (0, 0, np.inf, np.inf), factor)
        self._rows = [span for span in rows if span.core_stop > top and span.core_start < bottom]
        self._columns = [s for s in columns if s.core_stop > left and s.core_start < right]
        width_px = self._columns[-1].stop - self._columns[0].start
        # The kernel maps the pages around each one read, so every panel would map whole rows.
        is_divisible = scene.has_random_access and not scene.bands[0].is_memory_mapped
        self._reads_panels = is_divisible and width_px > _PANEL_PX
        self._holds_one_strip = not self._reads_panels and width_px > 2 * _PANEL_PX
        first, last = (Window(self._rows[i], self._columns[i]) for i in (0, -1))
        core_xyxy = *first.core_xyxy[:2], *last.core_xyxy[2:]
        self._builder = OverviewBuilder(*core_xyxy) if self.builds_overview else None
        self._extractor = ChipExtractor(scene.bands[0]) if self.extracts_chips else None

    def detect_ships(self, progress: Progress = ignore_progress) -> InferenceResult:
        self._tiles = self._plan_tiles()
        merged = BoxSet.concatenate_sets(self._run_tasks(progress))
        metadata, factor = self.scene.metadata, self._factor
        merged = merge_across_windows(
            merged, self._scene.metadata.height, self._scene.metadata.width
        )
        merged = merged[merged.scores >= self.min_score]
        chips = self._extractor.extract_chips(merged.xyxy) if self._extractor else []
        overview = self._builder.scale_overview(factor) if self._builder else None
        xyxy = boxes.clip_boxes(merged.xyxy * factor, metadata.height, metadata.width)
        chips = [upsample_chip(chip, factor, metadata) for chip in chips]
        return InferenceResult(replace(merged, xyxy=xyxy), chips, overview)

    def _plan_tiles(self) -> set[Window]:
        """Return the tiles to search, and limit what is fetched of a remote scene to them."""
        tiles = [Window(*spans) for spans in product(self._rows, self._columns)]
        if self.select_tiles:
            import shapely  # only georeferenced scenes need it

            xyxy = np.array([tile.xyxy for tile in tiles]) * self._factor
            is_selected = self.select_tiles(xyxy)
            tiles = list(compress(tiles, is_selected))
            # The union of each row's runs of tiles is far faster than that of single tiles.
            grid = is_selected.reshape(len(self._rows), -1).astype(int)
            firsts = np.diff(grid, prepend=0).ravel() > 0
            lasts = np.diff(grid, append=0).ravel() < 0
            xyxy = boxes.pad_boxes(xyxy, (CHIP_MARGIN_PX * self._factor, 0) * 2)
            runs = shapely.box(*xyxy[firsts, :2].T, *xyxy[lasts, 2:].T)
            self.scene.set_read_region(shapely.union_all(runs))
        return set(tiles)

    def _run_tasks(self, progress: Progress) -> list[BoxSet]:
        thread_count = get_thread_count()
        tasks: dict[Window, Future[BoxSet]] = {}
        pending: set[Future[BoxSet]] = set()
        panels = self._plan_panels()
        if self._scene.has_random_access:  # a zip is read to its end, where its CRC is verified
            panels = [panel for panel in map(self._trim_panel, panels) if panel.rows]
        strip_count = sum(len(panel.rows) for panel in panels)
        # The next strip is read while this one's last tasks run, unless two would be too large.
        max_pending = 0 if self._holds_one_strip else thread_count
        pool = ThreadPoolExecutor(thread_count)
        try:
            strips = (pair for panel in panels for pair in self._iterate_strips(panel))
            for index, (strip, task_tiles) in enumerate(strips):
                for tiles in task_tiles:
                    tasks[tiles[0]] = task = pool.submit(self._process_tiles, strip, tiles)
                    pending.add(task)
                while len(pending) > max_pending:
                    done, pending = wait(pending, return_when=FIRST_COMPLETED)
                    for task in done:
                        task.result()  # raises a task's exception at once
                progress("Searching", index / strip_count)
            # In row-major order, so that ties rank the same however the scene was read.
            return [tasks[first_tile].result() for first_tile in sorted(tasks)]
        finally:
            pool.shutdown(cancel_futures=True)

    def _plan_panels(self) -> list[_Panel]:
        """Return the panels in reading order: left to right, in tiers from the top."""
        tasks = list(batched(self._columns, _TILES_PER_TASK if self._prescreens else 1))
        if not self._reads_panels:
            return [_Panel(self._rows, tasks)]
        tasks_per_panel = max(_PANEL_PX // (tasks[0][-1].stop - tasks[0][0].start), 1)
        strip_pixels = self._scene.metadata.width * self.tiling.size_px
        return [
            _Panel(rows, task_columns)
            for rows in batched(self._rows, math.ceil(_TIER_PIXELS / strip_pixels))
            for task_columns in batched(tasks, tasks_per_panel)
        ]

    def _trim_panel(self, panel: _Panel) -> _Panel:
        """Drop the rows, and the columns of tasks, in which no tile is selected."""

        def has_tiles(rows: Sequence[Span], columns: Iterable[Span]) -> bool:
            return not self._tiles.isdisjoint(product(rows, columns))

        tasks = [task for task in panel.task_columns if has_tiles(panel.rows, task)]
        return _Panel([row for row in panel.rows if has_tiles([row], chain(*tasks))], tasks)

    def _iterate_strips(self, panel: _Panel) -> Iterator[tuple[Strip, list[list[Window]]]]:
        """Yield each strip, wide enough for chips, with the tiles of each of its tasks."""
        left = max(panel.task_columns[0][0].start - CHIP_MARGIN_PX, self._columns[0].start)
        right = min(panel.task_columns[-1][-1].stop + CHIP_MARGIN_PX, self._columns[-1].stop)
        spans = ((rows.start, rows.stop) for rows in panel.rows)
        strips = self._scene.stream_strips(
            spans, slice(left, right), in_place=self._holds_one_strip
        )
        for rows, strip in zip(panel.rows, strips, strict=True):
            yield strip, [[Window(rows, span) for span in task] for task in panel.task_columns]

    def _process_tiles(self, strip: Strip, tiles: list[Window]) -> BoxSet:
        runs = self._split_runs(tiles)
        windows = [window for run in runs for window in self._prescreen_run(strip, run)]
        search = WindowSearch(strip, self._scene.metadata.radiometry, self.detector, self.min_score)
        detected = search.detect_ships(windows)
        if self._extractor and detected:
            self._extractor.add_boxes(detected.xyxy[detected.scores >= self.min_score], strip)
        return detected

    def _split_runs(self, tiles: list[Window]) -> Iterator[Sequence[Window]]:
        """Yield short runs of adjacent, selected tiles that share a grid of cells."""
        for phase, run in groupby(
            tiles, lambda tile: tile.columns.start % CELL_PX if tile in self._tiles else None
        ):
            if phase is not None:
                yield from batched(run, max(_MAX_RUN_PIXELS // self.tiling.size_px**2, 1))

    def _prescreen_run(self, strip: Strip, tiles: Sequence[Window]) -> Iterator[TileWindow]:
        """Reduce a run of tiles at once, which saves their overlaps and most NumPy calls."""
        radiometry = self._scene.metadata.radiometry
        first, last = tiles[0].columns, tiles[-1].columns
        run = Window(tiles[0].rows, Span(first.start, last.stop, first.core_start, last.core_stop))
        if self._builder or self._prescreens:
            brightness = radiometry.compute_brightness(strip.get_samples(*run.slices))
            pyramid = Pyramid(brightness, CELL_PX)
        if self._builder:
            self._builder.add_tile(pyramid, run)
        if not self._prescreens:
            yield from (TileWindow(tile, tile) for tile in tiles)
            return
        run_statistics = CellStatistics.from_pyramid(pyramid, radiometry)
        for tile in tiles:
            left, right = tile.columns.start - first.start, tile.columns.stop - first.start
            statistics = run_statistics.crop_columns(left, right)
            cells = self._find_water_candidates(tile, statistics)
            if windows := select_candidate_windows(cells, tile, self._pixel_size_m):
                clutter_level = statistics.estimate_clutter_level()
                yield from (TileWindow(window, tile, clutter_level) for window in windows)

    def _find_water_candidates(self, tile: Window, statistics: CellStatistics) -> Bools:
        cells, factor = statistics.find_candidates(), self._factor
        if self.compute_skip_mask and has_core_cells(cells, tile):
            rows, columns = (
                np.minimum(np.arange(span.start, span.stop, CELL_PX) + CELL_PX // 2, span.stop - 1)
                for span in tile
            )
            halved = statistics.halved
            cells &= ~self.compute_skip_mask(rows * factor, columns * factor, halved, 2 * factor)
        if self.rasterise_land and has_core_cells(cells, tile):
            left, top, right, bottom = (edge * factor for edge in tile.xyxy)
            land = self.rasterise_land((left, top, right, bottom), LAND_STEP_PX * factor)
            if land is not None:
                cells &= statistics.find_candidates(land)
        return cells
