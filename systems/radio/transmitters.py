"""Radio transmission: sends each local radio's Transmitter PDUs, and its audio in Signal PDUs."""

import math
from dataclasses import dataclass

from msgspec import Struct
from msgspec.structs import replace

from ...components import Entity, Frame, Vector
from ...components.radio import Modulation, Radio, RadioId, RadioState
from ...protocol import SignalPdu, TransmitterPdu
from ...protocol.audio import SAMPLE_BYTES, encode_audio
from ..common.entity_queries import is_frozen
from ..system import Phase, System
from .antenna import compute_antenna_ecef_m, get_radio_pdu_status
from .local_radios import LocalRadioCache

HEARTBEAT_S = 2.0
PACKET_S = 0.02
_POSITION_THRESHOLD_M = 500.0
_MAX_PACKET_BYTES = 1280  # of audio, which keeps a Signal PDU within the usual MTU
_UNDERRUN_TIMEOUT_S = 0.25
_GENERIC_RADIO_SYSTEM = 1
_MODULATION_FIELDS = {
    Modulation.FM: {"major_modulation": 3, "modulation_detail": 1},  # SISO's Angle, FM
    Modulation.AM: {"major_modulation": 1, "modulation_detail": 2},  # SISO's Amplitude, AM
}


class RadioPduSent(Struct, frozen=True):
    """The event for a PDU that a local radio sent, through which the node's other radios receive it."""

    pdu: TransmitterPdu | SignalPdu


@dataclass
class _TransmitterState:
    """The published state of one radio."""

    entity: Entity
    radio: Radio
    pdu: TransmitterPdu
    settings: tuple[object, ...] = ()
    sent_ecef_m: Vector = (0.0, 0.0, 0.0)
    heartbeat_time: float = -math.inf
    next_sample_time: float = 0.0


class Transmitters(System):
    """Publishes each local radio on a change and every `HEARTBEAT_S`, and sends its queued audio in real time."""

    phase = Phase.PUBLISH

    def __init__(self) -> None:
        self._cache = LocalRadioCache()
        self._states: dict[RadioId, _TransmitterState] = {}

    def process(self, frame: Frame) -> None:
        """Update each local radio, and publish a removed one as off."""
        if self._cache.refresh():
            self._sync_states(frame)
        for published in self._states.values():
            _update_transmitter(frame, published)

    def close(self, frame: Frame) -> None:
        """Publish every radio as off."""
        while self._states:
            _, published = self._states.popitem()
            _send_transmitter_pdu(frame, published, RadioState.OFF, frame.now)

    def _sync_states(self, frame: Frame) -> None:
        """Create a state for each new radio, and publish each removed one as off."""
        previous_states = self._states
        self._states = {}
        for radio_id, entity, radio in self._cache.radios:
            published = previous_states.pop(radio_id, None)
            if published is None:
                pdu = TransmitterPdu(reference_id=radio_id.entity, radio_number=radio_id.number)
                published = _TransmitterState(entity, radio, pdu)
            published.entity = entity
            published.radio = radio
            self._states[radio_id] = published
        for removed in previous_states.values():
            _send_transmitter_pdu(frame, removed, RadioState.OFF, frame.now)


def _update_transmitter(frame: Frame, published: _TransmitterState) -> None:
    radio = published.radio
    if not radio.on:
        state = RadioState.OFF
    elif radio.transmitter == RadioState.OFF:
        state = RadioState.IDLE
    else:
        state = radio.transmitter
    if _update_settings(published) or state != radio.transmitter or frame.now >= published.heartbeat_time:
        _send_transmitter_pdu(frame, published, state, frame.now)
    if not radio.on:
        radio.unsent.clear()
    elif (radio.unsent or radio.keyed) and not is_frozen(published.entity):
        if state == RadioState.IDLE:
            published.next_sample_time = frame.now
            _send_transmitter_pdu(frame, published, RadioState.ACTIVE, frame.now)
        _send_signal_pdus(frame, published)
    elif state == RadioState.ACTIVE and frame.now >= published.next_sample_time:
        _send_transmitter_pdu(frame, published, RadioState.IDLE, published.next_sample_time)


def _update_settings(published: _TransmitterState) -> bool:
    """Store the radio's settings and antenna location, and return whether they require a Transmitter PDU."""
    radio = published.radio
    antenna_ecef_m = compute_antenna_ecef_m(published.entity, radio)
    settings = (
        radio.frequency_hz,
        radio.bandwidth_hz,
        radio.modulation,
        radio.power_dbm,
        radio.type,
        radio.antenna_on_entity_m,
    )
    has_changed = (
        settings != published.settings or math.dist(antenna_ecef_m, published.sent_ecef_m) > _POSITION_THRESHOLD_M
    )
    published.settings = settings
    published.pdu.antenna_ecef_m = antenna_ecef_m
    return has_changed


def _send_transmitter_pdu(frame: Frame, published: _TransmitterState, state: RadioState, event_time: float) -> None:
    radio = published.radio
    radio.transmitter = state
    published.sent_ecef_m = published.pdu.antenna_ecef_m
    published.heartbeat_time = frame.now + HEARTBEAT_S - 0.5 / frame.settings.rate
    pdu = replace(
        published.pdu,
        frequency_hz=round(radio.frequency_hz),
        radio_type=radio.type,
        bandwidth_hz=radio.bandwidth_hz,
        power_dbm=radio.power_dbm,
        antenna_on_entity_m=radio.antenna_on_entity_m,
        transmit_state=int(state),
        radio_system=_GENERIC_RADIO_SYSTEM,
        **_MODULATION_FIELDS[Modulation.parse(radio.modulation)],
    )
    _send_radio_pdu(frame, pdu, event_time)


def _send_signal_pdus(frame: Frame, published: _TransmitterState) -> None:
    """Send the audio that is due. Each timestamp is the time of the first sample, so receivers can measure loss."""
    radio = published.radio
    samples_per_packet = min(round(PACKET_S * radio.sample_rate_hz), _MAX_PACKET_BYTES // SAMPLE_BYTES[radio.encoding])
    while published.next_sample_time <= frame.now:
        samples = radio.dequeue_samples(samples_per_packet)
        if not len(samples):
            if frame.now - published.next_sample_time > _UNDERRUN_TIMEOUT_S:
                published.next_sample_time = frame.now
            return
        signal = SignalPdu(
            reference_id=published.pdu.reference_id,
            radio_number=published.pdu.radio_number,
            encoding=int(radio.encoding),
            sample_rate_hz=radio.sample_rate_hz,
            samples=len(samples),
            data=encode_audio(samples, radio.encoding),
        )
        _send_radio_pdu(frame, signal, published.next_sample_time)
        published.next_sample_time += len(samples) / radio.sample_rate_hz


def _send_radio_pdu(frame: Frame, pdu: TransmitterPdu | SignalPdu, event_time: float) -> None:
    pdu.timestamp = frame.compute_timestamp(event_time)
    pdu.exercise = frame.settings.sending_exercise
    pdu.status = get_radio_pdu_status(frame.settings)
    frame.send(pdu)
    frame.emit(RadioPduSent(pdu))
