"""The microphone, against a fake `sounddevice` and against PortAudio with an ALSA file device."""

import builtins
import os
import subprocess
import sys

import numpy as np
import pytest

from disworld.components.radio import Radio
from disworld.node.audio.devices import Microphone, NoDeviceError
from disworld.node.audio.talking import MicrophoneSender
from disworld.protocol import SignalPdu, TransmitterPdu
from disworld.protocol.audio import Resampler
from disworld.systems.radio import Transmitters
from support.nodes import NodeHarness, list_frame_times
from support.prerequisites import skip_or_fail
from support.waiting import TIMEOUT_S

ALSA_CONFIG = 'pcm.!default { type file; slave.pcm { type null }; file "/dev/null"; infile "input.raw"; format raw }'
RECORDING_SCRIPT = """
import sys, time
from disworld.node.audio.devices import Microphone

try:
    import sounddevice
except (ImportError, OSError):
    sys.exit(77)
if [device["name"] for device in sounddevice.query_devices()] != ["default"]:
    sys.exit(77)  # another host API has a device, which may be a real microphone
microphone = Microphone(8000)
recorded = b""
while len(recorded) < 16_000:
    time.sleep(0.001)
    recorded += microphone.read().tobytes()
microphone.close()
sys.stdout.buffer.write(recorded[:16_000])
"""


class FakeSoundDevice:
    """The `sounddevice` module, with one input device that accepts only `rates_hz`."""

    class PortAudioError(Exception):
        pass

    def __init__(self):
        self.rates_hz = [8000]
        self.is_busy = False
        self.open_streams = []

    def query_devices(self, kind):
        if not self.rates_hz:
            raise self.PortAudioError("Error querying device -1")
        return {"default_samplerate": float(self.rates_hz[0])}

    def RawInputStream(self, samplerate, *, channels, dtype, callback):
        assert (channels, dtype) == (1, "int16")
        if samplerate not in self.rates_hz:
            raise self.PortAudioError("Invalid sample rate")
        return FakeStream(self, callback)

    def record_samples(self, samples):
        for stream in self.open_streams:
            buffer = samples.astype(np.int16)
            stream.callback(buffer.data, len(buffer), None, None)
            buffer.fill(0)  # PortAudio reuses its buffer


class FakeStream:
    def __init__(self, module, callback):
        self.module = module
        self.callback = callback
        module.open_streams.append(self)

    def start(self):
        if self.module.is_busy:
            raise self.module.PortAudioError("Device unavailable")

    def close(self):
        self.module.open_streams.remove(self)


@pytest.fixture
def sounddevice(monkeypatch):
    module = FakeSoundDevice()
    monkeypatch.setitem(sys.modules, "sounddevice", module)
    return module


@pytest.mark.parametrize("device_rate_hz", [8000, 48_000])
def test_push_to_talk_opens_and_closes_the_microphone(sounddevice, device_rate_hz):
    sounddevice.rates_hz = [device_rate_hz]
    harness = NodeHarness()
    radio = Radio(30e6)
    harness.node.spawn(radio)
    sender = harness.node.add(MicrophoneSender(radio))
    harness.node.add(Transmitters())
    for now in list_frame_times(0, 1, rate=80):
        sender.is_ptt_pressed = 0.2 < now <= 0.45
        sounddevice.record_samples(np.full(device_rate_hz // 8000 * 105, 1000))
        harness.step(now)
        assert len(sounddevice.open_streams) == sender.is_ptt_pressed
    pdus = harness.get_sent_pdus(SignalPdu | TransmitterPdu)
    assert [pdu.samples for pdu in pdus[2:-1]] == [160] * 13 + [20]
    assert [pdu.transmit_state for pdu in (*pdus[:2], pdus[-1])] == [1, 2, 1]


@pytest.mark.parametrize("device_rate_hz", [8000, 44_100])
def test_every_recorded_sample_is_read_at_the_requested_rate(sounddevice, device_rate_hz):
    sounddevice.rates_hz = [device_rate_hz]
    samples = np.random.default_rng(1).integers(-9000, 9000, device_rate_hz, np.int16)
    microphone = Microphone(8000)
    chunks = [microphone.read()]
    for half in np.split(samples, 2):
        for block in np.array_split(half, 7):
            sounddevice.record_samples(block)
        chunks.append(microphone.read())
    chunks.append(microphone.read(last=True))
    assert np.array_equal(np.concatenate(chunks), Resampler(device_rate_hz, 8000)(samples, last=True))


def test_a_missing_microphone_is_reported(sounddevice):
    sounddevice.rates_hz = []
    with pytest.raises(NoDeviceError, match="no microphone"):
        Microphone(8000)


def test_a_stream_that_cannot_start_is_closed(sounddevice):
    sounddevice.is_busy = True
    with pytest.raises(NoDeviceError, match="Device unavailable"):
        Microphone(8000)
    assert not sounddevice.open_streams


@pytest.mark.parametrize(
    ("import_error", "expected_type", "message"),
    [
        (ModuleNotFoundError("No module named 'sounddevice'"), ImportError, 'needs the "audio" extra: .*pip install'),
        (OSError("PortAudio library not found"), ImportError, '"audio" extra.*libportaudio2'),
        (FakeSoundDevice.PortAudioError("Error initializing PortAudio"), NoDeviceError, "no microphone.*initializing"),
    ],
)
def test_a_failed_import_is_explained(monkeypatch, import_error, expected_type, message):
    original_import = builtins.__import__

    def import_or_fail(name, *arguments, **keywords):
        if name == "sounddevice":
            raise import_error
        return original_import(name, *arguments, **keywords)

    monkeypatch.setattr(builtins, "__import__", import_or_fail)
    with pytest.raises(expected_type, match=message):
        Microphone(8000)


@pytest.mark.skipif(sys.platform != "linux", reason="ALSA is only on Linux")
def test_portaudio_records_from_an_alsa_file_device(tmp_path):
    samples = np.random.default_rng(1).integers(-9000, 9000, 80_000, np.int16)
    samples.tofile(tmp_path / "input.raw")
    config = tmp_path / "asound.conf"
    config.write_text(ALSA_CONFIG)
    result = subprocess.run(
        [sys.executable, "-c", RECORDING_SCRIPT],
        cwd=tmp_path,
        env=os.environ | {"ALSA_CONFIG_PATH": str(config)},
        capture_output=True,
        timeout=TIMEOUT_S,
    )
    if result.returncode == 77:
        skip_or_fail("needs sounddevice and PortAudio, with no device but ALSA's")
    assert (result.returncode, result.stderr) == (0, b"")
    assert result.stdout == samples[:8000].tobytes()
