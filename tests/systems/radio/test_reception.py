"""Tuning and the jitter buffer, with senders that are not ours."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from disworld.components.radio import Heard, RadioId
from disworld.protocol import EntityId
from disworld.protocol.audio import Resampler
from disworld.systems.radio import jitter, scanner
from disworld.systems.radio.mixer import Mixer
from support.prerequisites import get_data_path

SOUND = np.random.default_rng(1).integers(1, 9000, (40, 160)).astype(">i2")
TIMES = np.arange(len(SOUND)) * 0.02


def build_transmission(harness, timestamps=TIMES, arrivals=TIMES, lost=(), sound=SOUND):
    signals = [
        (arrival_time, harness.pack_signal(data.tobytes(), stamp_s=timestamp_s))
        for data, timestamp_s, arrival_time in zip(sound, timestamps, arrivals, strict=True)
    ]
    return [
        (0, harness.pack_transmitter(stamp_s=timestamps[0])),
        *(signal for number, signal in enumerate(signals) if number not in lost),
        (0.8, harness.pack_transmitter(1, stamp_s=timestamps[-1] + 0.02)),
    ]


@settings(max_examples=15, derandomize=True, deadline=None)
@given(st.sets(st.integers(0, 39), max_size=4), st.integers(0, 999), st.sampled_from([0, 3599.7]))
def test_loss_reordering_and_duplicates_leave_every_sample_at_its_index(make_harness, lost, seed, start_s):
    harness = make_harness()
    rng = np.random.default_rng(seed)
    timed_datagrams = build_transmission(harness, TIMES + start_s, TIMES + rng.uniform(0, 0.12, len(TIMES)), lost)
    timed_datagrams += [(arrival_time + 0.03, datagram) for arrival_time, datagram in timed_datagrams[1:-1:7]]
    expected = SOUND.copy()
    expected[list(lost)] = 0
    assert np.array_equal(harness.receive_audio(timed_datagrams), expected.ravel())
    assert harness.node.stats()["ignored"].get("lost_signal", 0) == len(lost)


@pytest.mark.parametrize(
    "timestamps",
    [
        0 * TIMES,
        TIMES / 2,
        np.ceil(TIMES * 60) / 60,
        np.floor(TIMES * 10 + 1e-6) / 10,
        TIMES * 1.02,
        TIMES + 1000 - 565 * (TIMES > 0.3),
        TIMES + 900 * (TIMES > 0.3),
        TIMES + 0.015 * (np.arange(40) == 20),
    ],
    ids=["always 0", "half speed", "by frames", "in bursts", "fast", "steps back", "steps on", "one is late"],
)
def test_inaccurate_timestamps_neither_add_nor_drop_audio(harness, timestamps):
    assert np.array_equal(harness.receive_audio(build_transmission(harness, timestamps)), SOUND.ravel())


def test_silence_with_constant_timestamps_is_not_dropped_as_duplicates(harness):
    assert len(harness.receive_audio(build_transmission(harness, 0 * TIMES, sound=np.zeros_like(SOUND)))) == SOUND.size


def test_a_late_packet_is_not_played_out_of_order(harness):
    samples = harness.receive_audio(build_transmission(harness, arrivals=TIMES + 0.5 * (np.arange(40) == 5))).reshape(
        SOUND.shape
    )
    assert (samples != SOUND).any(axis=1).nonzero()[0].tolist() == [5]
    assert harness.node.stats()["ignored"]["late_signal"] == 1


@pytest.mark.parametrize(
    ("hz", "is_received"), [(30_000_000, True), (30_000_002, True), (30_005_000, False), (1, False)]
)
def test_only_its_own_frequency_is_heard(harness, hz, is_received):
    expected_count = SOUND.size if is_received else 0
    assert (
        len(harness.receive_audio([(0, harness.pack_transmitter(hz=hz)), *build_transmission(harness)[1:-1]]))
        == expected_count
    )


def test_signals_wait_for_the_heartbeat_that_gives_their_frequency(harness):
    assert np.array_equal(
        harness.receive_audio([*build_transmission(harness)[1:-1], (4.0, harness.pack_transmitter(1, stamp_s=4))]),
        SOUND.ravel(),
    )


def test_a_transmitter_that_was_last_seen_idle_is_heard(harness):
    delayed_datagrams = [(arrival_time + 1, datagram) for arrival_time, datagram in build_transmission(harness)[1:-1]]
    assert np.array_equal(harness.receive_audio([(0, harness.pack_transmitter(1)), *delayed_datagrams]), SOUND.ravel())
    assert sum(event.last for event in harness.recorder.get_events(Heard)) == 1


def test_each_unsupported_encoding_is_logged_once(harness, caplog):
    signals = [harness.pack_signal(bytes(20), encoding) for encoding in (2, 2, 2, 11, 0x4001, 77)] + [
        harness.pack_signal(bytes(8), rate=0)
    ]
    assert not len(harness.receive_audio([(0, harness.pack_transmitter()), *((0.1, signal) for signal in signals)]))
    assert len(caplog.messages) == 5
    for word, message in zip(("CVSD", "Opus", "Raw Binary", "77", "sample rate"), caplog.messages, strict=True):
        assert word in message and "1:2:3" in message


def test_signal_pdus_of_other_simulators_are_decoded_or_logged(harness, caplog):
    names = ("dis_TransmitterPdu", "dis_SignalPdu", "dis_SignalPDIVrForces", "dis7_SignalPdu")
    datagrams = [get_data_path(f"captures/pdus/{name}.raw").read_bytes() for name in names]
    harness.airwaves.monitored = [10e9]
    assert (
        harness.receive_audio([(0, data) for data in datagrams]).tolist()
        == np.frombuffer(datagrams[1], ">i2", 512, 32).tolist()
    )
    assert {event.rate_hz for event in harness.recorder.get_events(Heard)} == {22_050}
    assert "Application-Specific" in caplog.messages[0] and "Raw Binary" in caplog.messages[1]


def test_the_tables_are_bounded(harness, monkeypatch):
    monkeypatch.setattr(scanner, "MAX_STATIONS", 10)
    monkeypatch.setattr(scanner, "MAX_VOICE_STREAMS", 5)
    harness.step(0, *(harness.pack_transmitter(number=number) for number in range(30)))
    harness.step(0, *(harness.pack_signal(bytes(2), number=number) for number in range(8)))
    assert harness.rejected == {"radio_limit": 20 + 3}
    assert (
        len(harness.receive_audio([(0, harness.pack_signal(bytes(2), number=0))] * 1000))
        == jitter.MAX_BUFFERED_PACKETS + 4
    )
    harness.step(200)
    assert not harness.airwaves.scanner.stations


def test_the_mixer_adds_voices_that_overlap_and_shortens_pauses():
    mixer = Mixer(1000, max_pause_s=0.01, lag_timeout_s=1)
    for number, (time, level, last) in enumerate([(5, 100, False), (5.01, 32_700, True), (99, 7, True)]):
        mixer.add_audio(Heard(RadioId(1, EntityId(), number), 1, np.full(20, level, np.int16), 1000, time, last))
    assert mixer.pop_samples().tolist() == [100] * 10 + [32_767] * 10
    assert mixer.pop_samples(flush=True).tolist() == [32_700] * 10 + [0] * 10 + [7] * 20


@pytest.mark.parametrize("rate_hz", [1000, 8000, 11_025, 44_100])
def test_the_resampling_delay_neither_shifts_nor_interrupts_a_voice(rate_hz):
    """The second voice starts later and needs no resampling. The first has no final event."""
    mixer = Mixer(24_000, max_pause_s=0, lag_timeout_s=0.1)
    first_voice = (9000 * np.sin(np.arange(2 * rate_hz) * 900 / rate_hz)).astype(np.int16)
    chunks = []
    for index, samples in enumerate(np.split(first_voice, 50)):
        time = index * 0.04
        mixer.add_audio(Heard(RadioId(1, EntityId(), 1), 1, samples, rate_hz, time, False))
        if index >= 10:
            mixer.add_audio(Heard(RadioId(1, EntityId(), 2), 1, np.full(960, 5, np.int16), 24_000, time, index == 49))
        chunks.append(mixer.pop_samples())
    chunks.append(mixer.pop_samples(flush=True))
    expected = Resampler(rate_hz, 24_000)(first_voice, last=True)
    expected[9600:] += 5
    assert np.array_equal(np.concatenate(chunks), expected)
