"""Detects errors in a capture's packet times: invalid dates, out-of-order packets and gaps."""

import math
from collections.abc import Callable
from datetime import timedelta

import numpy as np

from ..arrays import Array, Floats
from ..bulk.datagrams import Datagrams

_MAX_DATE_ERROR_S = 10 * 365 * 86_400.0
_MAX_OUTLIER_RUN = 3  # a longer run of distinct times is a recording from another clock, and keeps its timing
_CONTEXT_COUNT = 2 * _MAX_OUTLIER_RUN
_MIN_REPORTED_DISORDER_S = 1.0  # less is normal in a capture from several interfaces
_MIN_REPORTED_GAP_S = 120.0  # twice the longest standard heartbeat
_MAX_REPORTED_GAPS = 3


class DateRepair:
    """Gives a packet whose date is over ten years from the median, such as 1970, the time of the packet before it."""

    def __init__(self) -> None:
        self.repaired_count = 0
        self.first_repaired_packet = 0
        self._packet_count = 0
        self._context: Floats = np.zeros(0)

    def repair(self, times: Floats) -> Floats:
        """Return the next batch's `times`, in seconds since 1970, with the outliers replaced."""
        context_count = len(self._context)
        extended = np.concatenate([self._context, times])
        if np.ptp(extended) > _MAX_DATE_ERROR_S:
            is_outlier = _find_outliers(extended)
            is_outlier[:context_count] = False
            if is_outlier.any() and not self.repaired_count:
                self.first_repaired_packet = self._packet_count + int(is_outlier.argmax()) - context_count + 1
            self.repaired_count += int(is_outlier.sum())
            valid_indices = np.where(is_outlier, is_outlier.argmin(), np.arange(len(extended)))
            extended = extended[np.maximum.accumulate(valid_indices)]
        self._packet_count += len(times)
        self._context = extended[-_CONTEXT_COUNT:].copy()
        return extended[context_count:]


def _find_outliers(times: Floats) -> Array:
    median = np.sort(times)[len(times) // 2]
    is_distant: Array = np.abs(times - median) > _MAX_DATE_ERROR_S
    edges = np.diff(is_distant, prepend=False, append=False).nonzero()[0]
    for start, end in edges.reshape(-1, 2).tolist():
        if end - start > _MAX_OUTLIER_RUN and np.ptp(times[start:end]) > 0:
            is_distant[start:end] = False
    return is_distant


class DisorderCounter:
    """Counts the datagrams that are over a second older than one before them."""

    def __init__(self) -> None:
        self.count = 0
        self.max_delay_s = 0.0
        self._latest_time = -math.inf

    def add(self, times: Floats) -> None:
        """Count the out-of-order datagrams in the next batch, whose `times` are in seconds."""
        if not len(times):
            return
        if times[0] >= self._latest_time and (times[1:] >= times[:-1]).all():
            self._latest_time = times.item(-1)
            return
        latest_times = np.maximum.accumulate(np.maximum(times, self._latest_time))
        delays_s = latest_times - times
        self.count += int(np.count_nonzero(delays_s > _MIN_REPORTED_DISORDER_S))
        self.max_delay_s = max(self.max_delay_s, float(delays_s.max()))
        self._latest_time = latest_times.item(-1)

    def format_counts(self) -> str:
        """Return the count and the longest delay, for a warning."""
        return f"{self.count:,}, by up to {self.max_delay_s:,.1f} s"


class GapReporter:
    """Calls `warn` for the first few gaps in sorted batches, as soon as it finds them, and counts the rest."""

    def __init__(self, warn: Callable[[str], object]) -> None:
        self._warn = warn
        self._gap_count = 0
        self._first_time = 0.0
        self._last_time: float | None = None

    def add(self, batch: Datagrams) -> None:
        """Check the next non-empty batch for gaps, including one since the previous batch."""
        if self._last_time is None:
            self._first_time = batch.times.item(0)
            self._last_time = self._first_time
        steps_s = np.diff(batch.times, prepend=self._last_time)
        self._last_time = batch.times.item(-1)
        for index in (steps_s > _MIN_REPORTED_GAP_S).nonzero()[0].tolist():
            self._gap_count += 1
            if self._gap_count <= _MAX_REPORTED_GAPS:
                packet = batch.get_metadata()["packet"][index]
                elapsed_s = batch.times[index] - self._first_time
                gap = _format_duration(steps_s.item(index))
                self._warn(f"a gap of {gap} with no DIS ends with packet {packet}, at {elapsed_s:.0f} s")

    def finish(self) -> None:
        """Report the number of gaps that were not reported individually, if any."""
        if self._gap_count > _MAX_REPORTED_GAPS:
            self._warn(f"further gaps of over {_MIN_REPORTED_GAP_S:g} s: {self._gap_count - _MAX_REPORTED_GAPS:,}")


def _format_duration(seconds: float) -> str:
    if 3600 <= seconds < timedelta.max.total_seconds():
        return f"{seconds:,.0f} s ({timedelta(seconds=round(seconds))})"
    return f"{seconds:,.0f} s"
