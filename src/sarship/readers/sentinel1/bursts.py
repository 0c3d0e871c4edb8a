"""The layout of an SLC's bursts and swaths in one debursted and merged image.

That image has the swaths' lines, in time order, and their range samples. The boundary between
overlapping bursts or swaths lies midway between their valid edges.
"""

from dataclasses import dataclass
from datetime import datetime
from itertools import pairwise

import numpy as np

from sarship.core.errors import BadInputError
from sarship.core.xml_document import Document
from sarship.readers.sentinel1.product import IMAGE_INFORMATION, check_shape, get_declared_shape

LIGHT_SPEED_M_S = 299_792_458.0
#: Range samples averaged into a pixel, for pixels of about 15 m (IW) or 40 x 20 m (EW).
RANGE_LOOKS = 4


@dataclass(frozen=True)
class Burst:
    time: datetime
    #: Add this to a line of the merged image for the row of the swath's TIFF.
    row_offset: int
    #: The valid part that is used, in the merged image's lines and samples.
    lines: range
    samples: range


@dataclass(frozen=True)
class Swath:
    #: Its TIFF's shape, and the sample of the merged image at which the TIFF starts.
    shape: tuple[int, int]
    first_sample: int
    bursts: list[Burst]


class Mosaic:
    def __init__(self, annotations: list[Document]) -> None:
        """`annotations` are ordered from near to far range."""
        nearest = annotations[0]
        self.line_interval_s = nearest.get_positive_number(
            f"{IMAGE_INFORMATION}/azimuthTimeInterval"
        )
        rate_hz = nearest.get_positive_number(
            "generalAnnotation/productInformation/rangeSamplingRate"
        )
        self.sample_spacing_m = LIGHT_SPEED_M_S / 2 / rate_hz
        ranges_m = [
            a.get_positive_number(f"{IMAGE_INFORMATION}/slantRangeTime") * LIGHT_SPEED_M_S / 2
            for a in annotations
        ]
        self.near_range_m = ranges_m[0]
        self.start = min(_find_bursts(a)[0].get_time("azimuthTime") for a in annotations)
        self.swaths = swaths = [
            self._read_swath(annotation, round((range_m - ranges_m[0]) / self.sample_spacing_m))
            for annotation, range_m in zip(annotations, ranges_m, strict=True)
        ]
        line_count = max(burst.lines.stop for swath in swaths for burst in swath.bursts)
        sample_count = max(swath.first_sample + swath.shape[1] for swath in swaths)
        #: Of the multilooked image.
        self.shape = check_shape(nearest.name, line_count, sample_count // RANGE_LOOKS)
        #: The first sample of each swath but the nearest.
        self.swath_boundaries = [
            (min(b.samples.stop for b in near.bursts) + max(b.samples.start for b in far.bursts))
            // 2
            for near, far in pairwise(swaths)
        ]

    def _read_swath(self, annotation: Document, first_sample: int) -> Swath:
        height, width = get_declared_shape(annotation)
        burst_rows = int(annotation.get_positive_number("swathTiming/linesPerBurst"))
        untrimmed = []
        for index, burst in enumerate(_find_bursts(annotation)):
            firsts, lasts = (
                burst.get_numbers("firstValidSample"),
                burst.get_numbers("lastValidSample"),
            )
            if not len(firsts) == len(lasts) == burst_rows <= height // (index + 1):
                raise BadInputError(
                    f"{annotation.name} has a damaged burst list; download it again"
                )
            if not len(valid := np.flatnonzero(firsts >= 0)):
                continue
            time = burst.get_time("azimuthTime")
            top = round((time - self.start).total_seconds() / self.line_interval_s)
            lines = range(top + int(valid[0]), top + int(valid[-1]) + 1)
            left, right = int(firsts.max()), min(int(lasts[valid].min()) + 1, width)
            samples = range(first_sample + left, first_sample + right)
            untrimmed.append(Burst(time, index * burst_rows - top, lines, samples))
        if not untrimmed:
            raise BadInputError(f"{annotation.name} has no valid burst; download it again")
        boundaries = [(a.lines.stop + b.lines.start) // 2 for a, b in pairwise(untrimmed)]
        bursts = [
            Burst(b.time, b.row_offset, intersect_ranges(b.lines, range(*kept)), b.samples)
            for b, kept in zip(
                untrimmed, pairwise([0, *boundaries, untrimmed[-1].lines.stop]), strict=True
            )
        ]
        return Swath((height, width), first_sample, bursts)


def intersect_ranges(a: range, b: range) -> range:
    return range(max(a.start, b.start), min(a.stop, b.stop))


def _find_bursts(annotation: Document) -> list[Document]:
    return annotation.find_all("swathTiming/burstList/burst")
