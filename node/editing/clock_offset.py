"""A model of one recorder's clock against another's, and its fit to the datagrams that both recorded."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ...protocol.arrays import Array, Floats, Rows

DEFAULT_TOLERANCE_S = 0.05
_EXACT_TOLERANCE_S = 1e-6  # for two copies of one recording
_TOLERANCE_MARGIN = 1.5  # times the largest residual
_MIN_CORRECTED_OFFSET_S = 1e-3  # less cannot be told from a difference in network latency
_MIN_STEP_S = 0.5
_JITTERY_STEP_S = 2.5  # replaces `_MIN_STEP_S` if the offset often jumps by less than this
_MIN_JUMP_COUNT = 5  # fewer may be datagrams that were sent again
_MIN_JUMP_FRACTION = 0.005
_MAX_DRIFT = 1e-3  # twice the limit of NTP's slewing
_MEDIAN_WINDOW = 5
_MIN_SEGMENT_COUNT = 5
_MIN_SEGMENT_DURATION_S = 1.0
_MIN_DRIFT_COUNT = 4
_MIN_DRIFT_DURATION_S = 5.0
_MIN_DRIFT_STANDARD_ERRORS = 5
_KNOT_INTERVAL_S = 120.0
_MIN_COUNT_PER_KNOT = 50

StepLocator = Callable[[int, int, float], int]
"""Takes the packet numbers either side of a clock step and its size in seconds. Returns the first packet after it."""


class ClockSegment(NamedTuple):
    """The offset between two steps: a line, plus interpolated residuals that follow a change of drift."""

    first_packet: int
    drift: float  # seconds gained in each second
    knot_times: Floats
    knot_offsets_s: Floats

    def compute_offsets_s(self, times: Floats) -> Floats:
        """Return the offset at each of `times`. Outside the knots it continues by `drift`."""
        excess_s = times - np.clip(times, self.knot_times[0], self.knot_times[-1])
        offsets_s: Floats = np.interp(times, self.knot_times, self.knot_offsets_s) + self.drift * excess_s
        return offsets_s


class ClockOffset(NamedTuple):
    """How far a recorder's clock is ahead of the reference clock.

    Attributes:
        offset_s: the offset at the first shared datagram; negative if the clock is behind.
        drift_ppm: the microseconds that the clock gains in each second.
        steps: the number of the first packet after each step of either clock, and the change of the offset in seconds.
        shared_count: the number of shared datagrams that the estimate is from.
        tolerance_s: the largest difference in corrected time between two copies of one datagram.
        segments: the correction, which is empty if the clocks agree to within a millisecond.
    """

    offset_s: float = 0.0
    drift_ppm: float = 0.0
    steps: tuple[tuple[int, float], ...] = ()
    shared_count: int = 0
    tolerance_s: float = DEFAULT_TOLERANCE_S
    segments: tuple[ClockSegment, ...] = ()

    def compute_offsets_s(self, packets: Rows, times: Floats) -> Floats:
        """Return the seconds to subtract from the `times` of these packet numbers, in whole microseconds."""
        offsets_s = np.zeros(len(times))
        if self.segments:
            # The packet number selects the segment, since a clock that is set back repeats its times.
            indices = np.searchsorted([segment.first_packet for segment in self.segments], packets, "right") - 1
            for index in np.unique(indices).tolist():
                is_in_segment = indices == index
                offsets_s[is_in_segment] = self.segments[index].compute_offsets_s(times[is_in_segment])
        return offsets_s.round(6)


def fit_clock_offset(
    packets: Rows, times: Floats, reference_times: Floats, locate_step: StepLocator
) -> tuple[ClockOffset, Rows]:
    """Fit the offset to one or more shared datagrams, which are sorted by their numbers `packets`.

    `times` and `reference_times` are their times in the two captures. Return the offset, and the rows that fit it.
    """
    offsets_s = times - reference_times
    groups = _split_at_steps(times, offsets_s, _compute_step_threshold_s(times, reference_times))
    segments: list[ClockSegment] = []
    steps = []
    for index, rows in enumerate(groups):
        segment = _fit_segment(times[rows], offsets_s[rows])
        if index:
            before = groups[index - 1][-1:]
            after = rows[:1]
            step_s = (segment.compute_offsets_s(times[after]) - segments[-1].compute_offsets_s(times[before])).item()
            segment = segment._replace(first_packet=locate_step(packets[before].item(), packets[after].item(), step_s))
            steps.append((segment.first_packet, step_s))
        segments.append(segment)

    inliers = np.concatenate(groups)
    drift = segments[int(np.argmax([len(rows) for rows in groups]))].drift
    clock = ClockOffset(0.0, drift * 1e6, tuple(steps), len(inliers), segments=tuple(segments))
    fitted_s = clock.compute_offsets_s(packets[inliers], times[inliers])
    clock = clock._replace(offset_s=fitted_s.item(0))
    if np.abs(fitted_s).max() < _MIN_CORRECTED_OFFSET_S:
        clock = clock._replace(segments=())
        fitted_s[:] = 0
    if _is_same_recording(times[inliers], reference_times[inliers]):
        return clock._replace(tolerance_s=_EXACT_TOLERANCE_S), inliers
    max_residual_s = float(np.abs(offsets_s[inliers] - fitted_s).max())
    return clock._replace(tolerance_s=max(DEFAULT_TOLERANCE_S, _TOLERANCE_MARGIN * max_residual_s)), inliers


def _is_same_recording(times: Floats, reference_times: Floats) -> bool:
    """Return whether the times are equal throughout a period. Repeats either side of that may differ."""
    is_equal = np.abs(times - reference_times) < _EXACT_TOLERANCE_S
    if is_equal.mean() <= 0.5:
        return False
    is_in_period = np.minimum(times, reference_times) >= times[is_equal].min()
    is_in_period &= np.maximum(times, reference_times) <= times[is_equal].max()
    return bool(is_equal[is_in_period].all())


def _compute_step_threshold_s(times: Floats, reference_times: Floats) -> float:
    """Return the smallest change of offset that is a step of a clock.

    The offset also jumps when a clock counts whole seconds, and between senders at either end of a slow link.
    """
    changes_s = np.abs(np.diff(times - reference_times))
    jump_count = np.count_nonzero((changes_s > _MIN_STEP_S / 2) & (changes_s < _JITTERY_STEP_S))
    has_whole_seconds = not (times % 1).any() or not (reference_times % 1).any()
    is_frequent = has_whole_seconds or jump_count >= _MIN_JUMP_FRACTION * len(times)
    if jump_count >= _MIN_JUMP_COUNT and is_frequent:
        return _JITTERY_STEP_S
    return _MIN_STEP_S


def _split_at_steps(times: Floats, offsets_s: Floats, threshold_s: float) -> list[Rows]:
    """Return the rows of each period between steps, without the outliers."""

    def split_rows(rows: Rows) -> list[Rows]:
        changes_s = np.abs(np.diff(offsets_s[rows]))
        is_step = changes_s > threshold_s + _MAX_DRIFT * np.abs(np.diff(times[rows]))
        return np.split(rows, is_step.nonzero()[0] + 1)

    windows = sliding_window_view(np.pad(offsets_s, _MEDIAN_WINDOW // 2, "reflect"), _MEDIAN_WINDOW)
    deviations_s = np.abs(offsets_s - np.median(windows, axis=1))
    groups = split_rows((deviations_s <= max(threshold_s / 2, deviations_s.min())).nonzero()[0])
    # A brief excursion is a burst of datagrams that were delayed or sent again, not two steps.
    lasting_groups = [
        rows for rows in groups if len(rows) >= _MIN_SEGMENT_COUNT and np.ptp(times[rows]) >= _MIN_SEGMENT_DURATION_S
    ]
    if not lasting_groups:
        return [max(groups, key=len)]
    return split_rows(np.concatenate(lasting_groups))


def _fit_segment(times: Floats, offsets_s: Floats) -> ClockSegment:
    order = times.argsort(kind="stable")
    times = times[order]
    elapsed_s = times - times[0]
    drift = _fit_drift(elapsed_s, offsets_s[order])
    residuals_s = offsets_s[order] - drift * elapsed_s
    knot_count = max(1, min(int(elapsed_s[-1] / _KNOT_INTERVAL_S), len(times) // _MIN_COUNT_PER_KNOT))
    knot_elapsed_s = _compute_part_medians(elapsed_s, knot_count)
    knot_offsets_s = _compute_part_medians(residuals_s, knot_count) + drift * knot_elapsed_s
    return ClockSegment(0, drift, times[0] + knot_elapsed_s, knot_offsets_s)


def _fit_drift(elapsed_s: Floats, offsets_s: Floats) -> float:
    """Return the least-squares slope, or 0 if it is not significant, since it is extrapolated beyond the overlap."""
    if len(elapsed_s) < _MIN_DRIFT_COUNT or elapsed_s[-1] < _MIN_DRIFT_DURATION_S:
        return 0.0
    centred_s = elapsed_s - elapsed_s.mean()
    deviations_s = offsets_s - offsets_s.mean()
    sum_of_squares = np.square(centred_s).sum()
    drift = float((centred_s * deviations_s).sum() / sum_of_squares)
    standard_error = max(np.std(deviations_s - drift * centred_s), _EXACT_TOLERANCE_S) / np.sqrt(sum_of_squares)
    return drift if abs(drift) > _MIN_DRIFT_STANDARD_ERRORS * standard_error else 0.0


def _compute_part_medians(values: Floats, part_count: int) -> Array:
    return np.array([np.median(part) for part in np.array_split(values, part_count)])
