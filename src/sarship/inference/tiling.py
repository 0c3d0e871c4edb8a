"""Overlapping tiles, whose cores partition the image."""

from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from sarship.core.errors import OptionError

MIN_TILE_PX, MAX_TILE_PX = 64, 4096


class Span(NamedTuple):
    """A pixel range along one axis. A detection is kept only if it intersects the core."""

    start: int
    stop: int
    core_start: int
    core_stop: int


class Window(NamedTuple):
    rows: Span
    columns: Span

    @property
    def shape(self) -> tuple[int, int]:
        return self.rows.stop - self.rows.start, self.columns.stop - self.columns.start

    @property
    def slices(self) -> tuple[slice, slice]:
        return slice(*self.rows[:2]), slice(*self.columns[:2])

    @property
    def xyxy(self) -> tuple[int, int, int, int]:
        return self.columns.start, self.rows.start, self.columns.stop, self.rows.stop

    @property
    def core_xyxy(self) -> tuple[int, int, int, int]:
        rows, columns = self
        return columns.core_start, rows.core_start, columns.core_stop, rows.core_stop


@dataclass(frozen=True)
class TilingConfig:
    size_px: int = 800
    overlap: float = 0.2

    def __post_init__(self) -> None:
        if not MIN_TILE_PX <= self.size_px <= MAX_TILE_PX:
            raise OptionError(
                f"--slice must be {MIN_TILE_PX} to {MAX_TILE_PX} pixels, not {self.size_px}"
            )
        if not 0 <= self.overlap <= 0.9:
            raise OptionError(f"--overlap must be a fraction from 0 to 0.9, not {self.overlap}")

    def compute_spans(self, length: int) -> list[Span]:
        """Return full-size tiles, the last shifted back to fit. Cores meet mid-overlap."""
        size = min(self.size_px, length)
        step = self.size_px - round(self.size_px * self.overlap)
        starts = [*range(0, length - size, step), length - size]
        borders = [0, *((a + size + b) // 2 for a, b in pairwise(starts)), length]
        return [Span(s, s + size, *core) for s, core in zip(starts, pairwise(borders), strict=True)]
