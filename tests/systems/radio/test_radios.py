"""The radios that entities carry: what they send, and what they hear of each other."""

from itertools import groupby

import numpy as np
import pytest

from disworld.components import State
from disworld.components.radio import Heard, Radio, Radios, RadioState
from disworld.node import MemoryNetwork, Node
from disworld.protocol import Pdu, ReceiverPdu, SignalPdu, TransmitterPdu
from disworld.protocol.audio import Encoding
from disworld.systems.radio import radio_systems
from disworld.systems.radio.vox import VoiceSwitch
from support.nodes import EventRecorder, NodeHarness, list_frame_times
from support.tshark import run_dissector

TONE = 0.3 * np.sin(np.arange(4030) * 0.3)


def spawn_with_radio_systems(node, *components, **fields):
    for system in radio_systems():
        node.add(system)
    return node.spawn(*components, **fields)


def run_frames(harness, start, end, rate=50):
    for now in list_frame_times(start, end, rate):
        harness.step(now)


def test_a_call_is_keyed_spoken_at_the_pace_of_speech_and_unkeyed():
    harness = NodeHarness()
    radio = Radio(30e6)
    spawn_with_radio_systems(harness.node, radio)
    radio.say(TONE)
    run_frames(harness, 0, 0.2)
    early = harness.get_sent_pdus(Pdu)
    assert len(early) < 18
    run_frames(harness, 0.22, 1)
    harness.node.close()
    sent = [pdu for pdu in early + harness.get_sent_pdus(Pdu) if isinstance(pdu, TransmitterPdu | SignalPdu)]
    assert [state for state, _ in groupby(getattr(pdu, "transmit_state", "voice") for pdu in sent)] == [
        1,
        2,
        "voice",
        1,
        0,
    ]
    assert [pdu.samples for pdu in sent[2:-2]] == [160] * 25 + [30]


@pytest.mark.parametrize("version", [6, 7])
def test_tshark_decodes_transmitter_signal_and_receiver_pdus(version):
    harness = NodeHarness(dis_version=version)
    radio = Radio(243_000_000)
    spawn_with_radio_systems(harness.node, radio)
    radio.say(TONE)
    harness.step(0)
    datagrams = harness.take_datagrams()
    dissections = {
        datagram[2]: dissection for datagram, dissection in zip(datagrams, run_dissector(datagrams), strict=True)
    }
    assert not any(dissection.is_malformed for dissection in dissections.values())
    assert dissections[25].get_values("dis.radio.frequency") == ["243000000"]
    assert dissections[25].get_values("dis.radio.transmit_state") == ["2"]
    fields = ("encoding_type.audio", "sample_rate", "num_of_samples", "data_length")
    assert [dissections[26].get_values(f"dis.radio.{name}") for name in fields] == [["1"], ["8000"], ["160"], ["1280"]]
    assert dissections[27].get_values("dis.radio.radio_id") == ["1"]


def test_heartbeats_continue_when_off_and_changes_are_sent_at_once():
    harness = NodeHarness(rate=10)
    radio = Radio(30e6, on=False)
    entity = spawn_with_radio_systems(harness.node, radio)
    run_frames(harness, 0, 10.5, rate=10)
    sent = harness.get_sent_pdus(Pdu)
    assert [pdu.transmit_state for pdu in sent if isinstance(pdu, TransmitterPdu)] == [0] * 6
    assert [pdu.receiver_state for pdu in sent if isinstance(pdu, ReceiverPdu)] == [0] * 3
    for now, change, count in (
        (10.6, lambda: setattr(radio, "frequency_hz", 31e6), 1),
        (10.7, lambda: entity[State].set(alt_m=400), 0),
        (10.8, lambda: entity[State].set(alt_m=600), 1),
    ):
        change()
        harness.step(now)
        assert [pdu.frequency_hz for pdu in harness.get_sent_pdus(TransmitterPdu)] == [31_000_000] * count


def test_radios_of_one_node_hear_each_other_and_report_it():
    harness = NodeHarness()
    talker = Radio(30e6)
    tuned = Radio(30e6)
    other = Radio(31e6)
    off = Radio(30e6, on=False)
    source = spawn_with_radio_systems(harness.node, talker)
    harness.node.spawn(Radios([other, off, tuned]), alt_m=1000)
    talker.say(TONE)
    run_frames(harness, 0, 1)
    assert {event.receivers for event in harness.recorder.get_events(Heard) if not event.last} == {(tuned,)}
    (receiver_pdu,) = [pdu for pdu in harness.get_sent_pdus(ReceiverPdu) if pdu.receiver_state == 2]
    assert (receiver_pdu.radio_number, receiver_pdu.transmitter_id, receiver_pdu.transmitter_radio_number) == (
        3,
        source.id,
        1,
    )
    assert receiver_pdu.power_dbm == pytest.approx(37 - (32.45 + 20 * np.log10(30)), abs=0.02)  # free space, at 1 km
    assert tuned.receiver == RadioState.IDLE


@pytest.mark.parametrize(
    ("encoding", "rate_hz", "timestamps"),
    [(Encoding.MULAW, 8000, "relative"), (Encoding.PCM8, 11_025, "absolute"), (Encoding.PCM16_LE, 48_000, "relative")],
)
def test_loss_jitter_and_duplication_keep_the_length(encoding, rate_hz, timestamps):
    network = MemoryNetwork(delay_s=0.02, jitter_s=0.06, loss=0.05, duplication=0.05, seed=3)
    nodes = [Node(transport=network.transport(), timestamps=timestamps) for _ in range(2)]
    radio = Radio(30e6, encoding=encoding, sample_rate_hz=rate_hz)
    spawn_with_radio_systems(nodes[0], radio)
    spawn_with_radio_systems(nodes[1], Radio(30e6))
    recorder = nodes[1].add(EventRecorder())
    radio.say(np.tile(TONE[:4000], 4), 8000)
    for now in list_frame_times(0, 3.5):
        for node in nodes:
            node.step(now)
    assert sum(len(event.samples) for event in recorder.get_events(Heard)) == 2 * rate_hz
    assert nodes[1].stats()["ignored"]["lost_signal"] > 0


def test_the_voice_switch_sends_the_start_of_a_word_and_bridges_pauses():
    radio = Radio(30e6)
    switch = VoiceSwitch(radio)
    quiet = np.full(800, 3000, np.int16)
    word = (TONE[:800] * 32767).astype(np.int16)
    keyed = []
    for chunk in [quiet] * 5 + [word] + [quiet] * 4 + [word] + [quiet] * 8:
        switch.process_samples(chunk)
        keyed.append(radio.keyed)
    assert keyed == [False] * 5 + [True] * 11 + [False] * 3
    assert np.array_equal(radio.dequeue_samples(1600), np.concatenate([quiet, word]))


@pytest.mark.parametrize("invalid_fields", [{"frequency_hz": 0}, {"sample_rate_hz": 10}, {"encoding": "cvsd"}])
def test_an_invalid_setting_is_named(invalid_fields):
    with pytest.raises(ValueError, match=next(iter(invalid_fields))):
        Radio(**{"frequency_hz": 30e6} | invalid_fields)


@pytest.mark.parametrize("pdu_class", [TransmitterPdu, ReceiverPdu])
def test_changes_to_a_radios_list_are_published_in_the_next_frame(pdu_class):
    harness = NodeHarness()
    radios = Radios([Radio(30e6)])
    spawn_with_radio_systems(harness.node, radios)
    run_frames(harness, 0, 0.2)
    harness.get_sent_pdus(Pdu)
    state_field = "transmit_state" if pdu_class is TransmitterPdu else "receiver_state"

    def step_and_get_states(now):
        harness.step(now)
        return [(pdu.radio_number, getattr(pdu, state_field)) for pdu in harness.get_sent_pdus(pdu_class)]

    radios.append(Radio(31e6))
    assert step_and_get_states(0.3) == [(2, RadioState.IDLE)]
    assert step_and_get_states(0.4) == []
    radios.pop()
    assert step_and_get_states(0.5) == [(2, RadioState.OFF)]
