"""The detector interface, and its implementation for a network on any inference engine."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import cache, cached_property, partial
from itertools import batched, repeat, zip_longest
from typing import Protocol

import numpy as np

from sarship.core import boxes
from sarship.core.arrays import Array, Bools, Floats, Ints
from sarship.core.boxes import BoxSet
from sarship.inference import second_stage
from sarship.inference.model_config import ChannelMode, NetworkConfig
from sarship.inference.nms import WINDOW_INDEX, apply_greedy_nms, apply_weighted_nms
from sarship.inference.preprocessing import build_network_input, estimate_clutter_level
from sarship.inference.score_calibration import MIN_SCORE, calibrate_scores
from sarship.inference.second_stage import SecondStageForward, fuse_scores
from sarship.inference.sidelobes import find_sidelobes_and_smears
from sarship.readers.radiometry import Radiometry

#: The lowest first-stage score that the second stage judges.
MIN_CANDIDATE_SCORE = 0.03
#: The weight of the second band in the mean of two bands' scores.
OTHER_BAND_WEIGHT = 0.5
#: The `floor_exponent` of `average_bands` for the second stage's probabilities.
PRESENCE_FLOOR_EXPONENT = 2.5
# Without `foveated_roi`, skip boxes under 8 px: it rejects true positives at 30 m pixel spacing.
_UNFOVEATED_MIN_SCORE, _UNFOVEATED_MIN_SIZE_PX = 0.05, 8
# The second band is not read for a candidate whose score it cannot change by more than this, nor
# take under the confident score.
_SCORE_TOLERANCE, _CONFIDENT_SCORE = 0.1, 0.5
_EXTREME_SCORES = np.array([[0.0], [1.0]])
_BATCH_PIXELS = 2**17  # larger batches exceed the CPU cache and run slower
# A ship's box differs between polarisations, with its sidelobes.
_SAME_SHIP_IOU = 0.2

#: Takes the index of a window, and returns its amplitude in another band.
WindowReader = Callable[[int], Floats]


class Detector(Protocol):
    @property
    def default_min_score(self) -> float: ...

    def __call__(
        self,
        amplitudes: Sequence[Floats],
        radiometry: Radiometry,
        read_other_band: WindowReader | None = None,
        min_score: float = 0,
        clutter_levels: Sequence[float | None] = (),
    ) -> list[BoxSet]:
        """Detect ships in each window. Must be thread-safe.

        Args:
            amplitudes: Float32 windows of shape (rows, columns), with NaN for no-data.
            radiometry: The radiometry of the scene that the windows come from.
            read_other_band: Reads a second polarisation, which rescores the first one's candidates.
            min_score: Candidates that cannot reach this score may be omitted.
            clutter_levels: Each window's clutter level, where a larger area has determined it.
        """
        ...


def iterate_box_crops(images: Iterable[Array], xyxy: Floats) -> Iterator[Array]:
    """Yield the pixels of each box, from the corresponding one of `images`."""
    integer_xyxy = boxes.round_boxes_outward(xyxy).tolist()
    for (left, top, right, bottom), image in zip(integer_xyxy, images, strict=False):
        yield image[top:bottom, left:right]


def find_boxes_on_data(amplitudes: Iterable[Floats], xyxy: Floats) -> Bools:
    """Flag the boxes that hold a positive value and less than half no-data, each in its window."""
    crops = iterate_box_crops(amplitudes, xyxy)
    return np.array(
        [c.size > 2 * np.count_nonzero(np.isnan(c)) and (c > 0).any() for c in crops], bool
    )


def average_bands(
    scores: Floats, other_scores: Floats, has_other: Bools | np.bool_, floor_exponent: float = 1.5
) -> Floats:
    """Average two bands' scores where `has_other`.

    The result is at least `scores ** floor_exponent`, so that a rough sea in co-polarisation
    cannot veto a confident detection. The default suits scores that seldom exceed 0.8.
    """
    means = scores + OTHER_BAND_WEIGHT * (other_scores - scores) * has_other
    return np.maximum(means, scores**floor_exponent)


@dataclass
class _WindowInput:
    """One band of one window."""

    amplitude: Floats
    radiometry: Radiometry
    mode: ChannelMode
    known_level: float | None = None

    def __post_init__(self) -> None:
        self._clutter_level = self.known_level or estimate_clutter_level(self.amplitude)

    @cached_property
    def channels(self) -> Floats:
        return self.normalise_amplitude(self.amplitude)

    def normalise_amplitude(self, amplitude: Floats) -> Floats:
        return build_network_input(amplitude, self._clutter_level, self.radiometry, self.mode)


@dataclass(frozen=True)
class NetworkDetector:
    #: Images (N, 3, H, W) to predictions (N, anchors, 5): x_min, y_min, x_max, y_max, score.
    forward: Callable[[Floats], Floats]
    config: NetworkConfig
    default_min_score: float
    _: KW_ONLY
    calibration: Sequence[float] = ()
    second_stage: SecondStageForward | None = None

    def __call__(
        self,
        amplitudes: Sequence[Floats],
        radiometry: Radiometry,
        read_other_band: WindowReader | None = None,
        min_score: float = 0,
        clutter_levels: Sequence[float | None] = (),
    ) -> list[BoxSet]:
        mode = self.config.channel_mode
        pairs = zip_longest(amplitudes, clutter_levels)
        windows = [_WindowInput(amplitude, radiometry, mode, level) for amplitude, level in pairs]
        get_other = None
        if read := read_other_band:
            get_other = cache(lambda index: _WindowInput(read(index), radiometry, mode))

        calibrate = partial(calibrate_scores, calibration=self.calibration)
        # Capped, so that every higher threshold selects from the same boxes.
        min_score = min(min_score, self.default_min_score)
        if self.second_stage and self.config.foveated_roi:
            detected = self._detect_in_two_stages(windows, get_other, calibrate, min_score)
        else:
            detected = self._detect_in_band(windows)
            if get_other:
                detected = self._rescore_in_other_band(detected, get_other, calibrate, min_score)
        xyxy, raw_scores, scores = detected.xyxy, detected.scores, calibrate(detected.scores)
        box_sets = []
        for index, amplitude in enumerate(amplitudes):
            rows = np.flatnonzero(detected.attributes[WINDOW_INDEX] == index)
            if len(rows) > 1 and radiometry.is_calibrated:  # the sidelobe test compares amplitudes
                rows = rows[
                    ~find_sidelobes_and_smears(amplitude, BoxSet(xyxy[rows], raw_scores[rows]))
                ]
            box_sets.append(BoxSet(xyxy[rows], scores[rows]))
        return box_sets

    def _run_first_stage(self, windows: Sequence[_WindowInput]) -> BoxSet:
        """Return the boxes of all windows, with a `WINDOW_INDEX`, as the other steps take them."""
        row_parts, index_parts = [], []
        for batch in _batch_by_shape(windows):
            predictions = self.forward(np.array([windows[index].channels for index in batch]))
            # Low-scoring boxes take part in NMS, so that a box does not depend on --min-score.
            image_indices, anchors = np.nonzero(predictions[..., 4] >= MIN_SCORE)
            row_parts.append(predictions[image_indices, anchors])
            index_parts.append(np.take(batch, image_indices))
        rows, indices = np.concatenate(row_parts), np.concatenate(index_parts)
        xyxy = boxes.clip_boxes(rows[:, :4], *_get_window_sizes(windows, indices))
        candidates = BoxSet(xyxy, rows[:, 4], attributes={WINDOW_INDEX: indices})
        apply_nms = apply_greedy_nms if self.config.family == "resnet" else apply_weighted_nms
        return apply_nms(candidates[boxes.compute_areas(xyxy) > 0])

    def _detect_in_two_stages(
        self,
        windows: Sequence[_WindowInput],
        get_other: Callable[[int], _WindowInput] | None,
        calibrate: Callable[[Floats], Floats],
        min_score: float,
    ) -> BoxSet:
        """Run a cascade, whose every step drops what a perfect score in the next cannot save."""
        candidates = self._run_first_stage(windows)
        is_viable = calibrate(fuse_scores(candidates.scores, np.ones(1))) >= min_score
        candidates = candidates[is_viable & (candidates.scores >= MIN_CANDIDATE_SCORE)]
        if not candidates:
            return candidates
        xyxy, scores = candidates.xyxy, candidates.scores
        indices = candidates.attributes[WINDOW_INDEX]
        offsets, presence = self._judge_boxes([windows[i] for i in indices.tolist()], xyxy)
        if get_other:
            extremes = average_bands(presence, _EXTREME_SCORES, np.True_, PRESENCE_FLOOR_EXPONENT)
            low, high = calibrate(fuse_scores(scores, extremes))
            is_open = low < max(self.default_min_score, _CONFIDENT_SCORE)
            is_open |= high - low > _SCORE_TOLERANCE
            selected = np.flatnonzero(is_open & (high >= min_score))
            others = [get_other(index) for index in indices[selected].tolist()]
            _, other_presence = self._judge_boxes(others, xyxy[selected])
            has_other = find_boxes_on_data([other.amplitude for other in others], xyxy[selected])
            presence[selected] = average_bands(
                presence[selected], other_presence, has_other, PRESENCE_FLOOR_EXPONENT
            )
        xyxy = second_stage.refine_boxes(xyxy, offsets, *_get_window_sizes(windows, indices))
        return _suppress_refined(
            replace(candidates, xyxy=xyxy, scores=fuse_scores(scores, presence))
        )

    def _judge_boxes(self, windows: Sequence[_WindowInput], xyxy: Floats) -> tuple[Floats, Floats]:
        """Return the second stage's offsets and probability for each box in its window."""
        assert self.second_stage
        coordinates = second_stage.compute_roi_coordinates(xyxy)

        def build_roi(index: int) -> Floats:
            window = windows[index]
            if self.config.foveated_roi:
                return second_stage.sample_foveated_roi(window.channels, coordinates[index])
            roi = second_stage.extract_roi(window.amplitude, xyxy[index])
            return window.normalise_amplitude(roi)

        return second_stage.run_second_stage(self.second_stage, build_roi, xyxy)

    def _detect_in_band(self, windows: Sequence[_WindowInput]) -> BoxSet:
        """Run a model without `foveated_roi`, whose second stage knows only 8-bit images."""
        candidates = self._run_first_stage(windows)
        if not self.second_stage or windows[0].radiometry.is_calibrated:
            return candidates
        xyxy, scores = candidates.xyxy, candidates.scores
        selected = boxes.get_sizes_wh(xyxy).max(axis=1) >= _UNFOVEATED_MIN_SIZE_PX
        selected &= scores >= _UNFOVEATED_MIN_SCORE
        indices = candidates.attributes[WINDOW_INDEX][selected]
        offsets, presence = self._judge_boxes([windows[i] for i in indices], xyxy[selected])
        sizes = _get_window_sizes(windows, indices)
        xyxy[selected] = second_stage.refine_boxes(xyxy[selected], offsets, *sizes)
        scores[selected] = fuse_scores(scores[selected], presence)
        return _suppress_refined(candidates)

    def _rescore_in_other_band(
        self,
        detected: BoxSet,
        get_other: Callable[[int], _WindowInput],
        calibrate: Callable[[Floats], Floats],
        min_score: float,
    ) -> BoxSet:
        """Average each box's score with that of the best overlapping box in the other band."""
        indices, scores = detected.attributes[WINDOW_INDEX], detected.scores.copy()
        is_viable = calibrate(scores + OTHER_BAND_WEIGHT * (1 - scores)) >= min_score
        for index in set(indices[is_viable].tolist()):
            other, is_in_window = get_other(index), indices == index
            xyxy, other_set = detected.xyxy[is_in_window], self._detect_in_band([other])
            is_match = boxes.compute_iou(xyxy[:, None], other_set.xyxy) > _SAME_SHIP_IOU
            other_scores = (is_match * other_set.scores).max(axis=1, initial=0)
            has_other = find_boxes_on_data(repeat(other.amplitude), xyxy)
            scores[is_in_window] = average_bands(scores[is_in_window], other_scores, has_other)
        return replace(detected, scores=scores)


def _batch_by_shape(windows: Sequence[_WindowInput]) -> Iterator[tuple[int, ...]]:
    """Yield the indices of the windows in each of the network's batches."""
    indices_by_shape = defaultdict(list)
    for index, window in enumerate(windows):
        indices_by_shape[window.amplitude.shape].append(index)
    for (height, width), indices in indices_by_shape.items():
        yield from batched(indices, max(_BATCH_PIXELS // (height * width), 1))


def _get_window_sizes(windows: Sequence[_WindowInput], indices: Ints) -> Ints:
    """Return the heights and the widths of the windows at `indices`."""
    return np.array([window.amplitude.shape for window in windows], int)[indices].T


def _suppress_refined(refined: BoxSet) -> BoxSet:
    """Refinement can invert a box, or move two onto one ship."""
    return apply_greedy_nms(refined[boxes.compute_areas(refined.xyxy) > 0])
