"""The jitter buffer: reorders one radio's Signal PDUs, drops duplicates, and inserts silence for packet loss.

A Signal PDU has no sequence number, so all three rely on timestamps, which may be uneven, constant or wrong.
"""

import math
from bisect import insort
from itertools import pairwise
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from ...protocol import SignalPdu
from ...protocol.arrays import Array
from ...protocol.audio import NO_SAMPLES, SAMPLE_BYTES, decode_audio
from ...protocol.timestamps import HOUR_S

MAX_BUFFERED_PACKETS = 400
_TIMESTAMP_UNIT_S = HOUR_S / 2**32
_CLOCK_JUMP_S = 1.0
_TIMESTAMP_TOLERANCE_S = 5e-5
_LOOKAHEAD_PACKETS = 12
_MAX_EDGE_LOSS_PACKETS = 4  # at the start or the end of a transmission
_TIMESTAMP_KEY = attrgetter("timestamp_s")


class VoicePacket(NamedTuple):
    """A buffered Signal PDU."""

    timestamp_s: float  # on a clock that neither wraps nor jumps
    arrival_time: float
    duration_s: float
    pdu: SignalPdu


class JitterBuffer:
    """Buffers one transmission, at one sample rate. `late_count` and `lost_count` are numbers of packets."""

    def __init__(self, rate_hz: int) -> None:
        self.rate_hz = rate_hz
        self.packets: list[VoicePacket] = []  # in timestamp order
        self.late_count = 0
        self.lost_count = 0
        self.keyed_timestamp: int | None = None  # of the Transmitter PDU that started the transmission
        self._last_arrived: VoicePacket | None = None
        self._last_played: VoicePacket | None = None
        self._has_advancing_timestamps = False
        self._has_exact_timestamps = True  # so far, each timestamp has been the time of its packet's first sample

    @property
    def last_arrival(self) -> float:
        """The arrival time of the last accepted packet, or minus infinity."""
        return self._last_arrived.arrival_time if self._last_arrived else -np.inf

    def push_packet(self, pdu: SignalPdu, arrival_time: float) -> None:
        """Insert `pdu` in order. Count it as late instead if a later packet has been played or the buffer is full."""
        timestamp_s = 0.0
        previous = self._last_arrived
        if previous:
            step_s = compute_interval_s(previous.pdu.timestamp, pdu.timestamp)
            if abs(step_s) > _CLOCK_JUMP_S + arrival_time - previous.arrival_time:
                step_s = previous.duration_s
                self._has_exact_timestamps = False
            timestamp_s = previous.timestamp_s + step_s
            if step_s != 0:
                self._has_advancing_timestamps = True
        is_late = self._last_played and timestamp_s < self._last_played.timestamp_s - _TIMESTAMP_TOLERANCE_S
        if is_late or len(self.packets) >= MAX_BUFFERED_PACKETS:
            self.late_count += 1
            return
        duration_s = len(pdu.data) // SAMPLE_BYTES[pdu.encoding] / self.rate_hz
        self._last_arrived = VoicePacket(timestamp_s, arrival_time, duration_s, pdu)
        insort(self.packets, self._last_arrived, key=_TIMESTAMP_KEY)

    def pop_samples(self, arrived_by: float) -> Array:
        """Remove and decode the packets that arrived by the time `arrived_by`, and all that were sent before them.

        More are removed if the buffer would stay over half full.
        """
        due_count = len(self.packets) - MAX_BUFFERED_PACKETS // 2
        for packet_count, packet in enumerate(self.packets, 1):
            if packet.arrival_time <= arrived_by and packet_count > due_count:
                due_count = packet_count
        chunks = []
        for _ in range(due_count):
            packet = self.packets[0]
            played = self._last_played
            is_duplicate = self._has_advancing_timestamps and played and played.pdu == packet.pdu
            if not is_duplicate:
                lost_s = self._measure_gap_loss_s(played) if played else self._measure_initial_loss_s()
                if lost_s:
                    chunks.append(self._make_silence(lost_s))
                chunks.append(decode_audio(packet.pdu.data, packet.pdu.encoding))
                self._last_played = packet
            del self.packets[0]
        if not chunks:
            return NO_SAMPLES
        return chunks[0] if len(chunks) == 1 else np.concatenate(chunks)

    def drain_samples(self, unkeyed_timestamp: int | None) -> Array:
        """Remove and decode all packets, and append silence for lost final ones if the timestamps are exact.

        `unkeyed_timestamp` is that of the Transmitter PDU that ended the transmission, if one has arrived.
        """
        samples = self.pop_samples(np.inf)
        played = self._last_played
        if played and unkeyed_timestamp is not None and self._has_exact_timestamps and self._has_advancing_timestamps:
            lost_s = compute_interval_s(played.pdu.timestamp, unkeyed_timestamp) - played.duration_s
            if _TIMESTAMP_TOLERANCE_S < lost_s < (_MAX_EDGE_LOSS_PACKETS + 0.5) * played.duration_s:
                self.lost_count += math.ceil((lost_s - _TIMESTAMP_TOLERANCE_S) / played.duration_s)
                return np.concatenate([samples, self._make_silence(lost_s)])
        return samples

    def _measure_initial_loss_s(self) -> float:
        """Count the packets that were lost before the first one to be played, and return their duration."""
        if self.keyed_timestamp is None:
            return 0.0
        first = self.packets[0]
        lead_s = compute_interval_s(self.keyed_timestamp, first.pdu.timestamp)
        lost_count = round(lead_s / first.duration_s)
        is_exact = abs(lead_s - lost_count * first.duration_s) < _TIMESTAMP_TOLERANCE_S
        if is_exact and 0 < lost_count <= _MAX_EDGE_LOSS_PACKETS:
            return self._record_loss(lost_count, first.duration_s)
        return 0.0

    def _measure_gap_loss_s(self, played: VoicePacket) -> float:
        """Count the packets that were lost between `played` and the next buffered one, and return their duration."""
        first = self.packets[0]
        expected_s = played.timestamp_s + played.duration_s
        gap_s = first.timestamp_s - expected_s
        if abs(gap_s) < _TIMESTAMP_TOLERANCE_S:
            return 0.0
        # A sender that was only delayed catches up. After a loss, every later timestamp has the same offset.
        for previous, packet in pairwise(self.packets[:_LOOKAHEAD_PACKETS]):
            if previous.pdu != packet.pdu:
                expected_s += previous.duration_s
            gap_s = min(gap_s, packet.timestamp_s - expected_s)
        lost_count = max(0, round(gap_s / played.duration_s))
        residual_s = first.timestamp_s - played.timestamp_s - (lost_count + 1) * played.duration_s
        if abs(residual_s) >= _TIMESTAMP_TOLERANCE_S:
            self._has_exact_timestamps = False
        return self._record_loss(lost_count, played.duration_s)

    def _record_loss(self, lost_count: int, packet_duration_s: float) -> float:
        self.lost_count += lost_count
        return lost_count * packet_duration_s

    def _make_silence(self, duration_s: float) -> Array:
        return np.zeros(round(duration_s * self.rate_hz), np.int16)


def compute_interval_s(earlier: int, later: int) -> float:
    """Return the signed interval between two PDU timestamps, wrapping at the hour if that makes it shorter."""
    return ((later - earlier + 2**31) % 2**32 - 2**31) * _TIMESTAMP_UNIT_S
