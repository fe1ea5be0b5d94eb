"""AM and FM radios: the Modulation Type record that they send, and what they hear."""

import struct

import numpy as np
import pytest

from disworld.components.radio import Heard, Modulation, Radio
from disworld.protocol import TransmitterPdu, siso
from disworld.systems.radio import radio_systems
from support.nodes import NodeHarness, list_frame_times
from support.tshark import run_dissector

MODULATION_TYPE_OFFSET = 88


def create_harness(*radios, **settings):
    harness = NodeHarness(**settings)
    for system in radio_systems():
        harness.node.add(system)
    for radio in radios:
        harness.node.spawn(radio)
    return harness


def build_transmitter_datagram(version, fields):
    harness = create_harness(Radio(121.5e6, **fields), dis_version=version)
    harness.step(0)
    (datagram,) = [data for data in harness.take_datagrams() if data[2] == TransmitterPdu.pdu_type]
    return datagram


@pytest.mark.parametrize(("fields", "major", "detail"), [({}, 3, 1), ({"modulation": "AM"}, 1, 2)])
def test_the_transmitter_pdu_announces_the_modulation(fields, major, detail):
    datagrams = [build_transmitter_datagram(version, fields) for version in (5, 6, 7)]
    for datagram, dissection in zip(datagrams, run_dissector(datagrams), strict=True):
        assert struct.unpack_from(">4H", datagram, MODULATION_TYPE_OFFSET) == (0, major, detail, 1)
        assert not dissection.is_malformed
        assert dissection.get_values("dis.radio.mod_type.major") == [str(major)]
        assert dissection.get_values("dis.modulation_detail") == [str(detail)]
        assert dissection.get_values("dis.radio.mod_type.system") == ["1"]


def test_a_change_of_modulation_is_sent_at_once():
    radio = Radio(243e6)
    harness = create_harness(radio)
    harness.step(0)
    harness.take_datagrams()
    radio.modulation = Modulation.AM
    harness.step(0.1)
    (pdu,) = harness.get_sent_pdus(TransmitterPdu)
    assert siso.label("TransmitterMajorModulation", pdu.major_modulation) == "Amplitude"
    assert siso.label("TransmitterDetailAmplitudeModulation", pdu.modulation_detail) == "AM (Amplitude Modulation)"


def test_am_and_fm_radios_hear_an_am_transmission():
    sender = Radio(121.5e6, modulation="am")
    receivers = (Radio(121.5e6, modulation="am"), Radio(121.5e6))
    harness = create_harness(sender, *receivers)
    sender.say(0.3 * np.sin(np.arange(1600) * 0.3))
    for now in list_frame_times(0, 1, rate=20):
        harness.step(now)
    for receiver in receivers:
        assert (
            sum(len(event.samples) for event in harness.recorder.get_events(Heard) if receiver in event.receivers)
            == 1600
        )


def test_an_unknown_modulation_is_refused():
    with pytest.raises(ValueError, match="modulation must be one of fm, am, not 'ssb'"):
        Radio(30e6, modulation="ssb")
