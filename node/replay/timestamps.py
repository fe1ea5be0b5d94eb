"""Computes the timestamps of replayed PDUs, preserving their recorded network delays and their order."""

from itertools import pairwise

import numpy as np

from ...protocol.arrays import Array, Floats
from ...protocol.bulk.datagrams import Datagrams
from ...protocol.bulk.field_reader import BatchFieldReader
from ...protocol.bulk.keys import compute_entity_keys
from ...protocol.bulk.states import DTYPES_BY_PDU_TYPE, UPDATE_PDU_TYPE
from ...protocol.timestamps import to_seconds_past_hour
from ...systems.remote_entities.clock_offsets import MAX_DELAY_S, ClockOffsetEstimator
from .coarse_times import MAX_SHIFT_S, get_stamped_times

_FRAME_S = 0.25


class DelayEstimator:
    """Estimates each PDU's network delay to the recorder, as a receiver does.

    Subtracting it from the new timestamps keeps the recorded network's jitter out of the receivers' dead reckoning.
    """

    def __init__(self) -> None:
        self._clocks = ClockOffsetEstimator()

    def estimate_delays(self, field_reader: BatchFieldReader) -> Floats:
        """Return the delay in seconds of each PDU in the next batch."""
        recorded_s = get_stamped_times(field_reader.pdus)
        senders = field_reader.read_senders()
        timestamps_s = to_seconds_past_hour(field_reader.headers["timestamp"])
        # Each PDU type has its own clock offset, since many senders have accurate timestamps only in Entity State.
        senders = (senders << 8 | field_reader.exercise) << 8 | field_reader.pdu_type
        frame_starts = np.diff(field_reader.pdus.times // _FRAME_S, prepend=-np.inf).nonzero()[0].tolist()
        delays_s = np.zeros(len(senders))
        for start, end in pairwise([*frame_starts, len(senders)]):
            rows = slice(start, end)
            times = recorded_s[rows]
            delays_s[rows] = self._clocks.estimate_delays(senders[rows], timestamps_s[rows], times, times.item(-1))
        return delays_s + (field_reader.pdus.times - recorded_s)


class TimestampOrderer:
    """Keeps a delayed report's timestamp from preceding that of a state that the replay synthesized meanwhile.

    Receivers would otherwise drop the report as out of order, although it is the newer.
    """

    def __init__(self, speed: float) -> None:
        self._max_delay_s = (MAX_DELAY_S + MAX_SHIFT_S) / speed
        self._synthesized: list[tuple[float, Array]] = []  # the time and entity keys of each synthesized batch

    def adjust_times(self, pdus: Datagrams, due_s: Floats, state_times_s: Floats, is_synthesized: Array) -> None:
        """Increase `state_times_s`, the times for the timestamps, in place where needed. `due_s` has the send times."""
        if not (self._synthesized or is_synthesized.any()):
            return
        prefixes = pdus.read_records(DTYPES_BY_PDU_TYPE[UPDATE_PDU_TYPE])  # which begins as an Entity State does
        keys = np.where(np.isin(prefixes["pdu_type"], list(DTYPES_BY_PDU_TYPE)), compute_entity_keys(prefixes), -1)
        if is_synthesized.any():
            self._synthesized.append((due_s[is_synthesized].max(), keys[is_synthesized]))
        for time, synthesized_keys in self._synthesized:
            rows = ((state_times_s < time) & (time <= due_s)).nonzero()[0]
            if len(rows):
                state_times_s[rows[np.isin(keys[rows], synthesized_keys)]] = time
        min_time = due_s.max() - self._max_delay_s
        self._synthesized = [
            (time, synthesized_keys) for time, synthesized_keys in self._synthesized if time > min_time
        ]
