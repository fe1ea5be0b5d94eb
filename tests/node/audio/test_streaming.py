"""Sound files are read and written in blocks: the result equals that of the whole file, and memory stays bounded."""

import io
import subprocess
import sys
import tracemalloc
import wave

import numpy as np
import pytest
import soundfile

from disworld.components.radio import Heard, Radio, RadioId
from disworld.node.audio.files import WavWriter
from disworld.node.audio.reading import open_sound
from disworld.node.audio.sending import StreamSender
from disworld.protocol import EntityId, Pdu, SignalPdu, TransmitterPdu, decode
from disworld.protocol.audio import Encoding, Resampler, to_samples
from disworld.protocol.capture import read_batches
from disworld.systems.radio import Transmitters
from support.commands import run_disworld
from support.nodes import NodeHarness


def start_sender(sound, encoding=Encoding.PCM16_LE):
    harness = NodeHarness()
    radio = Radio(30e6, encoding=encoding)
    sender = harness.node.add(StreamSender(radio, sound.blocks, sound.rate_hz), critical=True)
    harness.node.add(Transmitters(), critical=True)
    harness.node.spawn(radio)
    return harness, sender


def write_sparse_wav(path, duration_s):
    """Write silence at 48 kHz in stereo, without writing its samples."""
    byte_count = duration_s * 48_000 * 4
    with wave.open(str(path), "wb") as file:
        file.setparams((2, 2, 48_000, 0, "NONE", ""))
    with path.open("r+b") as file:
        for offset, length in ((4, byte_count + 36), (40, byte_count)):
            file.seek(offset)
            file.write(length.to_bytes(4, "little"))
        file.truncate(byte_count + 44)


@pytest.mark.parametrize("seed", range(8))
def test_a_streamed_file_is_one_transmission_of_the_same_samples(tmp_path, seed):
    rng = np.random.default_rng(seed)
    rate_hz = int(rng.choice([1000, 8000, 11_025, 44_100]))
    shape = (rng.integers(1, 2 * rate_hz), rng.integers(1, 4))
    path = tmp_path / ("noise.flac" if seed % 2 else "noise.wav")
    soundfile.write(path, rng.uniform(-0.5, 0.5, shape), rate_hz)
    expected = Resampler(rate_hz, 8000)(to_samples(soundfile.read(path, dtype="float32")[0]), last=True)
    with open_sound(path) as sound:
        harness, sender = start_sender(sound)
        now = 0.0
        while not sender.is_finished() and now < 10:
            harness.step(now)
            now += float(rng.choice([0.01, 0.1, 0.9]))
    pdus = harness.get_sent_pdus(Pdu)
    signals = [pdu for pdu in pdus if isinstance(pdu, SignalPdu)]
    assert b"".join(pdu.data for pdu in signals) == expected.astype("<i2").tobytes()
    assert all(pdu.samples == 160 for pdu in signals[:-1])
    states = [pdu.transmit_state for pdu in pdus if isinstance(pdu, TransmitterPdu)]
    assert (states[0], set(states[1:-1]), states[-1]) == (1, {2}, 1)


def test_an_hour_long_file_is_not_loaded_whole(tmp_path):
    path = tmp_path / "hour.wav"
    write_sparse_wav(path, 3600)
    tracemalloc.start()
    try:
        with open_sound(path) as sound:
            harness, sender = start_sender(sound)
            for now in range(3):
                harness.step(now)
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert (sound.duration_s, sender.is_finished()) == (3600, False)
    assert len(harness.get_sent_pdus(SignalPdu)) == pytest.approx(101, abs=1)
    assert peak_bytes < path.stat().st_size / 10


def test_a_long_transmission_is_written_as_it_arrives():
    out = io.BytesIO()
    writer = WavWriter(out)
    sender = RadioId(1, EntityId(1, 2, 3), 1)
    for second in range(60):
        writer.write([Heard(sender, 30_000_000, np.ones(8000, np.int16), 8000, second, last=False)])
        assert out.tell() == 44 + (second + 1) * 16_000
    writer.close()


@pytest.mark.parametrize(
    ("samples", "rate_hz", "message"),
    [
        (np.zeros(0), 8000, "it has 0 samples"),
        (np.zeros(10), 999, "its rate is 999 Hz"),
        (np.zeros(10), 100_000_000, "its rate is 100000000 Hz"),
        (np.append(np.zeros(8000), np.nan), 8000, "sound must be finite"),
    ],
)
def test_an_unusable_file_is_named(tmp_path, samples, rate_hz, message):
    path = tmp_path / "bad.wav"
    soundfile.write(path, samples, rate_hz, subtype="FLOAT")
    with pytest.raises(ValueError, match=f"bad.wav: cannot be read as sound: {message}"), open_sound(path) as sound:
        list(sound.blocks)


def test_corruption_in_the_middle_fails_the_command_and_switches_the_radio_off(tmp_path):
    path = tmp_path / "bad.wav"
    capture = tmp_path / "sent.pcapng"
    soundfile.write(path, np.append(np.zeros(8000), np.nan), 8000, subtype="FLOAT")
    options = ("--frequency", "121.5MHz", "--modulation", "am", "--offline", "--record", capture)
    assert "bad.wav: cannot be read as sound" in run_disworld("radio", "send", path, *options, status=1).stderr
    pdus = [pdu for batch in read_batches(capture) for data in batch.to_payloads() for pdu in decode(data)]
    last = [pdu for pdu in pdus if isinstance(pdu, TransmitterPdu)][-1]
    assert (last.transmit_state, last.major_modulation) == (0, 1)


def test_only_reading_a_sound_file_imports_soundfile():
    modules = "disworld.node.cli.commands.radio.listen, disworld.node.export.wav, disworld.node.audio.listening"
    subprocess.run([sys.executable, "-c", f"import sys, {modules}; sys.exit('soundfile' in sys.modules)"], check=True)
