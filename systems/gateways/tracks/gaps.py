"""The default gap: the silence that ends a track, which follows the source's reporting interval."""

from collections import deque
from itertools import chain

import numpy as np

from ....protocol.arrays import Array, Floats

_MIN_GAP_S = 120.0
_INTERVALS_PER_GAP = 3.5  # two reports in a row may be lost
_TRACK_PERCENTILE = 90
_MAX_SAMPLED_IDS = 1000
_MAX_SAMPLED_TIMES = 10  # for each id
_MIN_RETENTION_S = 7200.0  # of an id that is silent
_ESTIMATE_PERIOD_S = 1.0


def compute_default_gap_s(interval_s: float) -> float:
    """Return the gap for a source whose tracks report at least every `interval_s`."""
    return max(_MIN_GAP_S, _INTERVALS_PER_GAP * interval_s)


def estimate_interval_s(intervals_s: Floats, track_numbers: Array) -> float:
    """Return the median interval of the tracks that report least often, or 0 if it does not affect the default gap.

    `intervals_s` are between consecutive reports of a track, and `track_numbers` give the track of each. A track with
    one interval is ignored, since that may be a silence.
    """
    if compute_default_gap_s(intervals_s.max(initial=0.0)) == _MIN_GAP_S:
        return 0.0
    sorted_intervals_s = intervals_s[np.lexsort((intervals_s, track_numbers))]
    counts = np.bincount(track_numbers)
    median_indices = np.cumsum(counts) - counts + (counts - 1) // 2
    medians_s = sorted_intervals_s[median_indices[counts > 1]]
    return float(np.percentile(medians_s, _TRACK_PERCENTILE, method="higher")) if len(medians_s) else 0.0


class IntervalMeter:
    """Applies `estimate_interval_s` to the latest reports of a bounded sample of a live feed's ids.

    An id is remembered after its track times out, since its interval may be longer than the current gap.
    """

    def __init__(self) -> None:
        self._times_by_id: dict[str, deque[float]] = {}
        self._latest_time_s = 0.0
        self._interval_s = 0.0
        self._has_new_reports = False
        self._next_estimate_at = -np.inf

    def add_reports(self, track_ids: Array, times_s: Floats) -> None:
        """Record a report for each of `track_ids`. `times_s` are on the feed's clock."""
        for track_id, time_s in zip(track_ids.tolist(), times_s.tolist(), strict=True):
            track_times_s = self._times_by_id.get(track_id)
            if track_times_s is None and len(self._times_by_id) < _MAX_SAMPLED_IDS:
                self._times_by_id[track_id] = deque([time_s], _MAX_SAMPLED_TIMES)
            elif track_times_s and time_s != track_times_s[-1]:
                track_times_s.append(time_s)
        self._latest_time_s = float(np.median(times_s))
        self._has_new_reports = True

    def estimate_interval_s(self, now: float) -> float:
        """Return the interval, which is recomputed at most once in `_ESTIMATE_PERIOD_S` of the node's clock, `now`."""
        if not self._has_new_reports or now < self._next_estimate_at:
            return self._interval_s
        self._has_new_reports = False
        self._next_estimate_at = now + _ESTIMATE_PERIOD_S
        min_time_s = self._latest_time_s - max(_MIN_RETENTION_S, compute_default_gap_s(self._interval_s))
        samples = list(self._times_by_id.values())
        track_numbers = np.repeat(np.arange(len(samples)), list(map(len, samples)))
        intervals_s = np.diff(np.fromiter(chain.from_iterable(samples), np.float64))
        is_step = (np.diff(track_numbers) == 0) & (intervals_s > 0)
        self._interval_s = estimate_interval_s(intervals_s[is_step], track_numbers[1:][is_step])
        self._times_by_id = {key: times_s for key, times_s in self._times_by_id.items() if times_s[-1] >= min_time_s}
        return self._interval_s
