"""Sends Receiver PDUs: whether each local radio is off, idle or receiving, and from which transmitter."""

import math
from collections import defaultdict

from ...components import Entity, Frame
from ...components.radio import Radio, RadioId, RadioState
from ...protocol import ReceiverPdu, TransmitterPdu
from ..system import Phase, System
from .antenna import compute_antenna_ecef_m, compute_received_dbm, get_radio_pdu_status
from .frequency_index import FrequencyIndex
from .local_radios import LocalRadioCache
from .monitor import Airwaves

HEARTBEAT_S = 5.0


class Receivers(System):
    """Sets `receiver` and `hearing` of each local radio, and publishes them on a change and every `HEARTBEAT_S`."""

    phase = Phase.PUBLISH

    def __init__(self, airwaves: Airwaves) -> None:
        self._airwaves = airwaves
        self._cache = LocalRadioCache()
        self._heartbeat_times: dict[RadioId, float] = {}

    def process(self, frame: Frame) -> None:
        """Update each local radio, and publish a removed one as off."""
        if self._cache.refresh():
            previous_times = self._heartbeat_times
            self._heartbeat_times = {entry.id: previous_times.pop(entry.id, -math.inf) for entry in self._cache.radios}
            for removed_id in previous_times:
                _send_receiver_pdu(frame, removed_id, RadioState.OFF)
        if not self._cache.radios:
            return

        audible = self._find_audible_transmitters() if self._airwaves.scanner.transmitting else None
        for radio_id, entity, radio in self._cache.radios:
            sender = None
            power_dbm = 0.0
            if audible and radio_id in audible:
                power_dbm, sender = _find_strongest_sender(audible[radio_id], entity, radio)
                state = RadioState.ACTIVE
            elif radio.on:
                state = RadioState.IDLE
            else:
                state = RadioState.OFF
            if state != radio.receiver or sender != radio.hearing or frame.now >= self._heartbeat_times[radio_id]:
                radio.receiver = state
                radio.hearing = sender
                self._heartbeat_times[radio_id] = frame.now + HEARTBEAT_S - 0.5 / frame.settings.rate
                _send_receiver_pdu(frame, radio_id, state, sender, power_dbm)

    def close(self, frame: Frame) -> None:
        """Publish every radio as off."""
        while self._heartbeat_times:
            radio_id, _ = self._heartbeat_times.popitem()
            _send_receiver_pdu(frame, radio_id, RadioState.OFF)

    def _find_audible_transmitters(self) -> dict[RadioId, dict[RadioId, TransmitterPdu]]:
        """Return the active transmitters that each local radio receives. A radio that receives none is absent."""
        index = FrequencyIndex(self._cache.radios)
        audible: defaultdict[RadioId, dict[RadioId, TransmitterPdu]] = defaultdict(dict)
        for sender, station in self._airwaves.scanner.transmitting.items():
            for radio_id in index.find_receivers(sender, station.pdu.frequency_hz):
                audible[radio_id][sender] = station.pdu
        return audible


def _find_strongest_sender(
    audible: dict[RadioId, TransmitterPdu], entity: Entity, radio: Radio
) -> tuple[float, RadioId]:
    antenna_ecef_m = compute_antenna_ecef_m(entity, radio)
    return max((compute_received_dbm(pdu, antenna_ecef_m), sender) for sender, pdu in audible.items())


def _send_receiver_pdu(
    frame: Frame, radio_id: RadioId, state: int, sender: RadioId | None = None, power_dbm: float = 0.0
) -> None:
    pdu = ReceiverPdu(reference_id=radio_id.entity, radio_number=radio_id.number, receiver_state=int(state))
    pdu.status = get_radio_pdu_status(frame.settings)
    if sender:
        pdu.power_dbm = power_dbm
        pdu.transmitter_id = sender.entity
        pdu.transmitter_radio_number = sender.number
    frame.send(pdu)
