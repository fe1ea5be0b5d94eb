"""Tracks every transmitter with its timeouts, and decodes the Signal PDUs that have a listener into audio."""

import logging
import math
from collections.abc import Callable
from dataclasses import dataclass

from ...components import Stats
from ...components.radio import Heard, RadioId, RadioState
from ...protocol import SignalPdu, TransmitterPdu
from ...protocol.arrays import Array
from ...protocol.audio import SAMPLE_BYTES, describe_unsupported_audio
from .jitter import JitterBuffer, compute_interval_s

log = logging.getLogger("disworld")

JITTER_DELAY_S = 0.15
MAX_STATIONS = 20_000
MAX_VOICE_STREAMS = 512
_MAX_WARNINGS = 32
STATION_TIMEOUT_S = 150.0  # a transmitter at rest may send only once a minute
TRANSMIT_TIMEOUT_S = 12.0  # an active transmitter that sends no Transmitter PDU for this long is taken as idle
_TRANSMITTER_PDU_TIMEOUT_S = 6.0  # how long Signals wait for the Transmitter PDU that gives their frequency
_SILENCE_TIMEOUT_S = 1.0
_EXPIRY_INTERVAL_S = 1.0


@dataclass(slots=True)
class Station:
    """A transmitter, with its latest Transmitter PDU. The times are on the node's clock."""

    pdu: TransmitterPdu
    received_at: float
    changed_at: float
    changed_timestamp: int  # of the PDU that first gave its current transmit state
    keyed_timestamp: int | None = None  # likewise, until the first Signal PDU of the transmission takes it


@dataclass(slots=True)
class _VoiceStream:
    buffer: JitterBuffer
    time: float  # of its next sample
    has_started: bool = False


class Scanner:
    """Turns Transmitter and Signal PDUs into `Heard` events, through a jitter buffer of `delay_s` for each sender.

    `has_listener(radio_id, frequency_hz)` returns whether a transmission should be decoded.
    """

    def __init__(
        self, stats: Stats, has_listener: Callable[[RadioId, int], bool], delay_s: float = JITTER_DELAY_S
    ) -> None:
        self.stations: dict[RadioId, Station] = {}
        self.transmitting: dict[RadioId, Station] = {}
        self._stats = stats
        self._has_listener = has_listener
        self._delay_s = delay_s
        self._streams: dict[RadioId, _VoiceStream] = {}
        self._pending_events: list[Heard] = []
        self._logged_warnings: set[str] = set()
        self._expiry_due_at = -math.inf

    def handle_pdu(self, pdu: TransmitterPdu | SignalPdu, now: float) -> None:
        """Update a station from a Transmitter PDU, or buffer a Signal PDU, that arrived at the time `now`."""
        radio_id = RadioId(pdu.exercise, pdu.reference_id, pdu.radio_number)
        if isinstance(pdu, SignalPdu):
            self._buffer_signal(radio_id, pdu, now)
        else:
            self._update_station(radio_id, pdu, now)

    def is_idle(self, now: float) -> bool:
        """Return whether `pop_due_audio` has no audio to return and no timeouts to check at the time `now`."""
        return not self._streams and not self._pending_events and now < self._expiry_due_at

    def pop_due_audio(self, now: float) -> list[Heard]:
        """Remove and return the audio whose jitter delay has passed. If `now` is infinite, that is all of it."""
        for radio_id, stream in list(self._streams.items()):
            self._advance_stream(radio_id, stream, now)
        if now >= self._expiry_due_at:
            self._expire_stations(now)
        events = self._pending_events
        self._pending_events = []
        return events

    def _update_station(self, radio_id: RadioId, pdu: TransmitterPdu, now: float) -> None:
        station = self.stations.get(radio_id)
        is_active = pdu.transmit_state == RadioState.ACTIVE
        if station is None:
            if len(self.stations) >= MAX_STATIONS:
                self._stats.count_rejected("radio_limit", f"there are more than {MAX_STATIONS:,} transmitters")
                return
        elif now - station.received_at < 1 and -1 < compute_interval_s(station.pdu.timestamp, pdu.timestamp) < 0:
            self._stats.count_ignored("overtaken", 1)
            return
        elif radio_id in self._streams and station.pdu.frequency_hz != pdu.frequency_hz:
            self._end_stream(radio_id)
        if station is None or is_active != (station.pdu.transmit_state == RadioState.ACTIVE):
            station = Station(pdu, now, now, pdu.timestamp, pdu.timestamp if is_active else None)
            self.stations[radio_id] = station
        station.pdu = pdu
        station.received_at = now
        if is_active:
            self.transmitting[radio_id] = station
        else:
            self.transmitting.pop(radio_id, None)

    def _buffer_signal(self, radio_id: RadioId, pdu: SignalPdu, now: float) -> None:
        stream = self._streams.get(radio_id)
        if not stream:
            station = self.stations.get(radio_id)
            if station and not self._has_listener(radio_id, station.pdu.frequency_hz):
                return
        reason = describe_unsupported_audio(pdu.encoding, pdu.sample_rate_hz)
        if reason:
            self._warn_unplayable(radio_id, reason)
            return
        if len(pdu.data) < SAMPLE_BYTES[pdu.encoding]:
            return
        if stream and stream.buffer.rate_hz != pdu.sample_rate_hz:
            self._end_stream(radio_id)
            stream = None
        if stream is None:
            if len(self._streams) >= MAX_VOICE_STREAMS:
                self._stats.count_rejected("radio_limit", f"more than {MAX_VOICE_STREAMS} radios are talking at once")
                return
            stream = _VoiceStream(JitterBuffer(pdu.sample_rate_hz), now)
            self._streams[radio_id] = stream
        stream.buffer.push_packet(pdu, now)

    def _advance_stream(self, radio_id: RadioId, stream: _VoiceStream, now: float) -> None:
        station = self.stations.get(radio_id)
        last_arrival = stream.buffer.last_arrival
        if station is None:
            if now - last_arrival > _TRANSMITTER_PDU_TIMEOUT_S:
                self._end_stream(radio_id)
            return
        if station.keyed_timestamp is not None:
            stream.buffer.keyed_timestamp = station.keyed_timestamp
            station.keyed_timestamp = None
        # An idle state from well before the last Signal PDU is stale: the Transmitter PDU that keyed it was lost.
        is_unkeyed = radio_id not in self.transmitting and station.changed_at >= last_arrival - self._delay_s
        end_time = max(last_arrival, station.changed_at) if is_unkeyed else last_arrival + _SILENCE_TIMEOUT_S
        playout_time = now - self._delay_s
        if playout_time > end_time:
            self._end_stream(radio_id)
            return
        samples = stream.buffer.pop_samples(playout_time)
        if len(samples):
            self._queue_audio(radio_id, stream, samples, last=False)

    def _end_stream(self, radio_id: RadioId) -> None:
        stream = self._streams.pop(radio_id)
        station = self.stations.get(radio_id)
        if station is None:
            self._warn_unplayable(radio_id, "Signals with no Transmitter PDU to give their frequency")
            return
        unkeyed_timestamp = None if radio_id in self.transmitting else station.changed_timestamp
        samples = stream.buffer.drain_samples(unkeyed_timestamp)
        self._queue_audio(radio_id, stream, samples, last=True)
        self._stats.count_ignored("late_signal", stream.buffer.late_count)
        self._stats.count_ignored("lost_signal", stream.buffer.lost_count)

    def _queue_audio(self, radio_id: RadioId, stream: _VoiceStream, samples: Array, *, last: bool) -> None:
        frequency_hz = self.stations[radio_id].pdu.frequency_hz
        rate_hz = stream.buffer.rate_hz
        if stream.has_started or self._has_listener(radio_id, frequency_hz):
            stream.has_started = True
            self._pending_events.append(Heard(radio_id, frequency_hz, samples, rate_hz, stream.time, last))
        stream.time += len(samples) / rate_hz

    def _warn_unplayable(self, sender: RadioId, reason: str) -> None:
        self._stats.count_ignored("unplayable_signal", 1)
        if reason not in self._logged_warnings and len(self._logged_warnings) < _MAX_WARNINGS:
            self._logged_warnings.add(reason)
            log.warning("cannot play what %s sends: %s", sender, reason)

    def _expire_stations(self, now: float) -> None:
        self._expiry_due_at = now + _EXPIRY_INTERVAL_S
        self.transmitting = {
            radio_id: station
            for radio_id, station in self.transmitting.items()
            if now - station.received_at < TRANSMIT_TIMEOUT_S
        }
        self.stations = {
            radio_id: station
            for radio_id, station in self.stations.items()
            if now - station.received_at < STATION_TIMEOUT_S or radio_id in self._streams
        }
