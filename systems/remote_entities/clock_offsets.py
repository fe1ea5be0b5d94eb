"""Estimates each sender's clock offset, and from it the network delay of each PDU.

A PDU's lag is its arrival time minus its timestamp. The minimum recent lag is the offset between the two clocks (which
includes the network's minimum delay), and the rest of a PDU's lag is its delay. That holds only while the sender's
clock runs at the right rate. A slow clock shows as a minimum lag that drifts up. A fast one is harmless, since each PDU
then sets a new minimum and has no delay.

The minimum is over the last 16 windows of at least a second. A clock is trusted after 3 windows, while that minimum
drifts up by no more than 2 ms, or up to 40 ms under jitter. A delay of over 0.25 s means that the clock was set, and
restarts its windows.
"""

import math
from typing import Annotated, TypeAlias

import numpy as np

from ...components.compiler import ArraySpec, Record, kernel
from ...components.compiler.records import make_record_dtype
from ...components.entities.index import HASH_SEEDS, NO_ROW, Index, Seeds, Slots, look_up_row
from ...protocol.arrays import Array, Floats
from ...protocol.timestamps import wrap_to_half_hour
from .unpacking import STATE_INFO_DTYPE, StateInfos

MAX_DELAY_S = 0.25  # a longer delay is more likely a step of the sender's clock
_WINDOW_S = 1.0
_MAX_WINDOW_COUNT = 16
_MIN_TRUSTED_WINDOW_COUNT = 3
_MAX_DRIFT_S = 0.002
_MAX_DRIFT_WITH_JITTER_S = 0.04
_MAX_CLOCK_COUNT = 4096
_EVICTION_INTERVAL_S = 150.0

_CLOCK_DTYPE = make_record_dtype(
    sender=np.int64,
    offset_s=float,  # the minimum of `min_lags_s`
    is_trusted=bool,
    batch_min_lag_s=float,  # infinite between batches
    window_start_time=float,
    window_count=np.int64,
    min_lags_s=(float, _MAX_WINDOW_COUNT),  # of each window, from the oldest to the open one
)
_Clocks: TypeAlias = Annotated[Array, ArraySpec(_CLOCK_DTYPE)]


class ClockOffsetEstimator:
    """Keeps a clock for each sender, up to a limit. The PDUs of further senders have no delay."""

    def __init__(self) -> None:
        self._clocks = np.zeros(0, _CLOCK_DTYPE)
        self._index = Index()
        self._eviction_time = -math.inf

    def estimate_delays(self, senders: Array, timestamps_s: Floats, times: Floats, now: float) -> Floats:
        """Return each PDU's delay in seconds, or 0 where its sender's clock is not trusted.

        Args:
            senders: An int64 that identifies the clock of each PDU. There must be at least one.
            timestamps_s: The timestamps, in seconds past the hour.
            times: The arrival times, in seconds.
            now: The time of the batch, on the clock of `times`.
        """
        states = np.empty(len(senders), STATE_INFO_DTYPE)
        states["sender"] = senders
        states["timestamp_s"] = timestamps_s
        states["time"] = times
        self.store_delays(states, now)
        return states["delay_s"]

    def store_delays(self, states: StateInfos, now: float) -> None:
        """Do what `estimate_delays` does with the fields of `states`, and store the results in their `delay_s`."""
        if now - self._eviction_time > _EVICTION_INTERVAL_S:
            self._evict_idle_clocks(now)
        while not _estimate_delays(self._clocks, self._index.slots, HASH_SEEDS, states, now):
            self._add_clocks(np.unique(states["sender"][states["row"] == NO_ROW]))

    def _add_clocks(self, senders: Array) -> None:
        first_row = len(self._clocks)
        senders = senders[: _MAX_CLOCK_COUNT - first_row]
        clocks = np.zeros(first_row + len(senders), _CLOCK_DTYPE)
        clocks[:first_row] = self._clocks
        clocks["sender"][first_row:] = senders
        clocks["batch_min_lag_s"] = math.inf
        self._clocks = clocks
        for row, sender in enumerate(senders.tolist(), first_row):
            self._index[sender] = row

    def _evict_idle_clocks(self, now: float) -> None:
        """Delete the clocks that have opened no window since the previous call."""
        self._clocks = self._clocks[self._clocks["window_start_time"] > self._eviction_time]
        self._index = Index()
        for row, sender in enumerate(self._clocks["sender"].tolist()):
            self._index[sender] = row
        self._eviction_time = now


@kernel
def _estimate_delays(clocks: _Clocks, slots: Slots, seeds: Seeds, states: StateInfos, now: float) -> bool:
    """Store the delay of each of `states` and return True, or return False if the caller must first add clocks.

    Each clock first takes the minimum lag of the whole batch, which a backlog does not inflate.
    """
    has_unknown_senders = False
    for index in range(len(states)):
        state = states[index]
        state.row = look_up_row(slots, seeds, state.sender)
        has_unknown_senders |= state.row == NO_ROW
    if has_unknown_senders and len(clocks) < _MAX_CLOCK_COUNT:
        return False

    for index in range(len(states)):
        state = states[index]
        if state.row != NO_ROW:
            clock = clocks[state.row]
            lag_s = clock.offset_s + wrap_to_half_hour(state.time - state.timestamp_s - clock.offset_s)
            clock.batch_min_lag_s = min(clock.batch_min_lag_s, lag_s)
            state.delay_s = lag_s  # until the offset is known

    for index in range(len(states)):
        state = states[index]
        delay_s = 0.0
        if state.row != NO_ROW:
            clock = clocks[state.row]
            if clock.batch_min_lag_s < math.inf:
                _update_clock(clock, clock.batch_min_lag_s, now)
                clock.batch_min_lag_s = math.inf
            if clock.is_trusted and state.delay_s - clock.offset_s <= MAX_DELAY_S:
                delay_s = state.delay_s - clock.offset_s
        state.delay_s = delay_s
    return True


def _update_clock(clock: Record, lag_s: float, now: float) -> None:
    """Add `lag_s` to the open window of `clock`, or open a new window with it."""
    if abs(lag_s - clock.offset_s) > MAX_DELAY_S:
        clock.window_count = 0  # the sender's clock was set
    min_lags_s = clock.min_lags_s
    count = clock.window_count
    if count and clock.window_start_time > now - _WINDOW_S:
        min_lags_s[count - 1] = min(min_lags_s[count - 1], lag_s)
        clock.offset_s = min(clock.offset_s, lag_s)
        return

    if count < _MAX_WINDOW_COUNT:
        count += 1
    else:
        for index in range(count - 1):
            min_lags_s[index] = min_lags_s[index + 1]
    min_lags_s[count - 1] = lag_s
    clock.window_count = count
    clock.window_start_time = now
    clock.offset_s = _find_minimum(min_lags_s, 0, count)
    clock.is_trusted = count >= _MIN_TRUSTED_WINDOW_COUNT and _has_no_drift(min_lags_s, count)


def _has_no_drift(min_lags_s: Floats, count: int) -> bool:
    """Return whether the first `count` of `min_lags_s` rise no more than jitter explains, overall and at the end."""
    # Only jitter makes a slow clock's lag fall, so the largest fall is how much of a rise may be jitter too.
    jitter_s = 0.0
    for index in range(count - 1):
        jitter_s = max(jitter_s, min_lags_s[index] - min_lags_s[index + 1])
    tolerance_s = _MAX_DRIFT_S + jitter_s
    first_half_s = _find_minimum(min_lags_s, 0, count // 2)
    second_half_s = _find_minimum(min_lags_s, count // 2, count)
    if second_half_s - first_half_s > min(tolerance_s, _MAX_DRIFT_WITH_JITTER_S):
        return False
    return _find_minimum(min_lags_s, count - 2, count) - min(first_half_s, second_half_s) <= 2 * tolerance_s


def _find_minimum(values: Floats, start: int, end: int) -> float:
    minimum = math.inf
    for index in range(start, end):
        minimum = min(minimum, values[index])
    return minimum
