"""Restores the timing of a capture whose times are coarser than its DIS timestamps, such as whole seconds.

A datagram's lag is its capture time less its timestamp. While a sender's clock keeps time, its lags differ by at most
one tick of the capture's clock, and the largest is that of a datagram that arrived just as the tick began. So each
datagram arrived later in its tick by as much as its lag is smaller.
"""

import math
from dataclasses import dataclass

import numpy as np

from ...protocol import PduTypes
from ...protocol.arrays import Floats
from ...protocol.bulk.datagrams import Datagrams
from ...protocol.bulk.field_reader import MISSING, BatchFieldReader
from ...protocol.bulk.states import DTYPES_BY_PDU_TYPE, STATE_PDU_TYPE
from ...protocol.timestamps import HOUR_S, to_seconds_past_hour, wrap_to_half_hour

_MICROSECONDS_PER_SECOND = 1_000_000
_MIN_TICK_S = 0.1  # a receiver treats the error of finer ticks as network jitter
_JITTER_TICKS = 0.25
MAX_SHIFT_S = 1 + 2 * _JITTER_TICKS  # between a refined time and its stamped time, with ticks of a second
_MAX_REORDER_S = 5.0
_TIMESTAMP_ROUNDING_S = 1e-5
_MAX_STREAMS = 65_536


@dataclass(slots=True)
class _LagRange:
    """The lags of one stream, over a period in which its sender's clock keeps time."""

    min_lag_s: float
    max_lag_s: float
    last_timestamp_s: float

    def extend(self, lag_s: float, timestamp_s: float, max_width_s: float) -> bool:
        """Include a datagram, or return False if that would make the range wider than `max_width_s`."""
        if (self.last_timestamp_s - timestamp_s) % HOUR_S <= _MAX_REORDER_S:
            return True  # a stalled or out-of-order timestamp gives no information about the clock
        lag_s = self.max_lag_s + math.remainder(lag_s - self.max_lag_s, HOUR_S)
        if lag_s - self.min_lag_s > max_width_s or self.max_lag_s - lag_s > max_width_s:
            return False
        self.min_lag_s = min(self.min_lag_s, lag_s)
        self.max_lag_s = max(self.max_lag_s, lag_s)
        self.last_timestamp_s = timestamp_s
        return True


class TimeRefiner:
    """Moves each datagram of a coarse capture within its tick. A capture with finer times is unchanged."""

    def __init__(self, pdu_types: PduTypes) -> None:
        self._pdu_types = pdu_types
        self._tick_us = _MICROSECONDS_PER_SECOND  # the greatest common divisor of the times so far
        self._ranges: dict[tuple[int, int], _LagRange] = {}  # by sender and PDU type
        self._latest_time_s = 0.0

    def adjust_times(self, batch: Datagrams) -> Datagrams:
        """Return the next non-empty batch, whose times count from the first datagram, with refined times.

        The datagrams keep their order, so one may be later than its timestamp says. `get_stamped_times` gives that.
        """
        if self._tick_us >= _MIN_TICK_S * _MICROSECONDS_PER_SECOND:
            microseconds = np.rint(batch.times % 1 * _MICROSECONDS_PER_SECOND).astype(np.int64)
            self._tick_us = math.gcd(self._tick_us, int(np.gcd.reduce(microseconds)))
        tick_s = self._tick_us / _MICROSECONDS_PER_SECOND
        if tick_s >= _MIN_TICK_S:
            stamped_times = (batch.times + self._compute_shifts(batch, tick_s)).round(6)
            metadata = batch.get_metadata().copy()
            metadata["utc"] = stamped_times
            batch = batch._replace(times=np.maximum(batch.times, stamped_times), metadata=metadata)
        times = np.maximum.accumulate(np.maximum(batch.times, self._latest_time_s))
        self._latest_time_s = times.item(-1)
        return batch._replace(times=times)

    def _compute_shifts(self, batch: Datagrams, tick_s: float) -> Floats:
        reader = BatchFieldReader(batch, self._pdu_types)
        applications = reader.read_senders()
        indices = (applications != MISSING).nonzero()[0]
        senders = (applications << 8 | reader.exercise)[indices].tolist()
        is_state_or_update = np.isin(reader.pdu_type, list(DTYPES_BY_PDU_TYPE))
        pdu_types = np.where(is_state_or_update, STATE_PDU_TYPE, reader.pdu_type)[indices]
        timestamps_s = to_seconds_past_hour(reader.headers["timestamp"][indices])
        lags_s = batch.times[indices] - timestamps_s
        tolerance_s = _JITTER_TICKS * tick_s
        if len(self._ranges) > _MAX_STREAMS:
            self._ranges.clear()

        # Many senders have accurate timestamps only in Entity State, so each PDU type has its own range. The Entity
        # State range is preferred wherever it fits, which preserves the relative timing of the types.
        own_ranges = []
        state_ranges = []
        columns = (senders, pdu_types.tolist(), lags_s.tolist(), timestamps_s.tolist())
        for sender, pdu_type, lag_s, timestamp_s in zip(*columns, strict=True):
            lag_range = self._ranges.get((sender, pdu_type))
            if lag_range is None or not lag_range.extend(lag_s, timestamp_s, tick_s + tolerance_s):
                lag_range = _LagRange(lag_s, lag_s, timestamp_s)
                self._ranges[sender, pdu_type] = lag_range
            own_ranges.append(lag_range)
            state_ranges.append(self._ranges.get((sender, STATE_PDU_TYPE), lag_range))

        shifts_s = np.zeros(batch.size)
        for ranges in (own_ranges, state_ranges):
            candidates_s = wrap_to_half_hour(np.array([lag_range.max_lag_s for lag_range in ranges]) - lags_s)
            is_within_tick = (candidates_s >= -tolerance_s) & (candidates_s <= tick_s + tolerance_s)
            shifts_s[indices[is_within_tick]] = candidates_s[is_within_tick]
        shifts_s[np.abs(shifts_s) < _TIMESTAMP_ROUNDING_S] = 0
        return shifts_s


def get_stamped_times(datagrams: Datagrams) -> Floats:
    """Return the times that the timestamps of refined datagrams imply, and the capture times of any others."""
    stamped_times = datagrams.get_metadata()["utc"]
    return np.where(stamped_times != 0, stamped_times, datagrams.times)
