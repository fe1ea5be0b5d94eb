"""`disworld radio`, with speech from espeak-ng and sox as the reference."""

import io
import os
import subprocess
import threading
import wave
from pathlib import Path

import numpy as np
import pytest

from disworld.node.audio.reading import open_sound
from disworld.node.export import Source
from disworld.node.export.wav import write
from support.commands import HEADLESS_ENV, limit_file_size, run_disworld, start_command, terminate_command
from support.ports import allocate_port
from support.prerequisites import get_data_path, posix_only, require_program
from support.waiting import wait_until

FAKES_DIRECTORY = Path(__file__).with_name("fakes")
FAKE_MICROPHONE_ENV = HEADLESS_ENV | {
    "PYTHONPATH": os.pathsep.join(filter(None, [str(FAKES_DIRECTORY), HEADLESS_ENV.get("PYTHONPATH")]))
}


def run_sox(*arguments):
    return subprocess.run([require_program("sox"), "-D", *map(str, arguments)], capture_output=True, check=True).stdout


def read_samples(path, rate_hz=8000):
    return np.frombuffer(run_sox(path, "-t", "s16", "-c", 1, "-r", rate_hz, "-"), np.int16).astype(float)


def compute_snr_db(expected, actual):
    assert abs(len(actual) - len(expected)) <= 1
    count = min(len(actual), len(expected))
    return 10 * np.log10((expected**2).sum() / ((expected[:count] - actual[:count]) ** 2).sum())


@pytest.fixture(scope="module")
def speech(tmp_path_factory):
    path = tmp_path_factory.mktemp("speech") / "speech.wav"
    subprocess.run([require_program("espeak-ng"), "-w", path, "Radio check, over."], check=True)
    return path


def test_speech_crosses_between_processes_and_another_frequency_hears_nothing(speech, tmp_path):
    port = allocate_port()
    received_wav = tmp_path / "heard.wav"
    other_wav = tmp_path / "other.wav"
    with (
        start_command(
            "radio", "listen", "--frequency", "30MHz", "--wav", received_wav, "--listen", port, "--delay", 1
        ) as listener,
        start_command(
            "radio", "listen", "--frequency", 30_025_000, "--wav", other_wav, "--listen", port
        ) as other_listener,
    ):
        run_disworld("radio", "send", speech, "--frequency", "30e6", "--to", f"127.255.255.255:{port}", "--id", "4:5")
        assert listener.stdout.readline().startswith("30000000 Hz  radio 1 of 4:5:1  1.")
        terminate_command(listener)
        assert terminate_command(other_listener)[0] == ""
    assert compute_snr_db(read_samples(speech), read_samples(received_wav)) >= 30
    assert not len(read_samples(other_wav))


def test_any_ordinary_file_is_sent_and_comes_out_of_a_capture(speech, tmp_path):
    source = tmp_path / "float stereo.wav"
    capture = tmp_path / "call.pcapng"
    received_wav = tmp_path / "heard.wav"
    run_sox(speech, "-r", 48_000, "-c", 2, "-e", "float", source)
    send_options = ("--encoding", "pcm16-be", "--sample-rate", 16_000, "--offline", "--record", capture)
    run_disworld("radio", "send", source, "--frequency", "121.5MHz", *send_options, fork=False)
    run_disworld("radio", "listen", "--frequency", 121_500_000, "--from", capture, "--wav", received_wav, fork=False)
    assert compute_snr_db(read_samples(speech, 16_000), read_samples(received_wav, 16_000)) >= 40
    exported = received_wav.with_name("exported.wav")
    assert "transmissions: 1" in run_disworld("export", capture, exported).stderr
    assert exported.read_bytes() == received_wav.read_bytes()
    assert "--overwrite" in run_disworld("radio", "listen", "--frequency", 1, "--wav", received_wav, status=1).stderr
    with wave.open(str(received_wav)) as wav_file:
        assert wav_file.getparams()[:3] == (1, 2, 16_000)


def test_exporting_a_capture_without_voice_fails():
    with pytest.raises(ValueError, match="no voice"):
        write(Source(get_data_path("captures/exercises/vrforces-v7-turn.pcap")), io.BytesIO())


def test_a_voice_keys_the_microphone_and_reaches_a_speaker(speech, tmp_path):
    """A fake microphone reads one file, and SDL's disk driver writes another. The speech repeats, in case of loss."""
    port = allocate_port()
    microphone_file = tmp_path / "in.raw"
    speaker_file = tmp_path / "out.raw"
    microphone_file.write_bytes(bytes(4000) + read_samples(speech).astype(np.int16).tobytes() * 80)
    listener_env = HEADLESS_ENV | {"SDL_AUDIODRIVER": "disk", "SDL_DISKAUDIOFILE": str(speaker_file)}
    talker_env = FAKE_MICROPHONE_ENV | {"SDL_AUDIODRIVER": "dummy", "FAKE_MICROPHONE_FILE": str(microphone_file)}
    with (
        start_command("radio", "listen", "--frequency", "30MHz", "--listen", port, env=listener_env) as listener,
        start_command(
            "radio", "talk", "--frequency", "30MHz", "--voice", "--to", f"127.255.255.255:{port}", env=talker_env
        ) as talker,
    ):
        energy = (read_samples(speech, 24_000) ** 2).sum()
        wait_until(
            lambda: (
                speaker_file.exists()
                and (np.fromfile(speaker_file, "<i2")[::2].astype(float) ** 2).sum() > 0.8 * energy
            )
        )
        terminate_command(talker)
        assert "radio 1 of" in listener.stdout.readline()


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (("send", __file__, "--frequency", "30MHz"), 1, "cannot be read as sound"),
        (("listen", "--frequency", "121.5"), 2, "121.5MHz"),
        (("talk", "--frequency", "30MHz", "--offline", "--duration", 1), 1, "no microphone"),
    ],
)
def test_an_error_is_reported(arguments, status, message):
    env = FAKE_MICROPHONE_ENV | {"SDL_AUDIODRIVER": "none"}
    assert message in run_disworld("radio", *arguments, status=status, env=env).stderr


@posix_only
def test_a_sound_may_come_through_a_pipe(speech, tmp_path):
    pipe = tmp_path / "pipe"
    os.mkfifo(pipe)
    threading.Thread(target=pipe.write_bytes, args=[speech.read_bytes()], daemon=True).start()
    with open_sound(pipe) as piped, open_sound(speech) as stored:
        assert np.concatenate(list(piped.blocks)).tolist() == np.concatenate(list(stored.blocks)).tolist()


def test_a_full_disk_is_one_message_that_names_the_file(speech, tmp_path):
    capture = tmp_path / "voice.pcapng"
    out = tmp_path / "out.wav"
    run_disworld("radio", "send", speech, "--frequency", "30MHz", "--offline", "--record", capture)
    for command in (("export", capture), ("radio", "listen", "--frequency", "30MHz", "--from", capture, "--wav")):
        messages = run_disworld(*command, out, status=1, **limit_file_size(10_000)).stderr
        assert messages.endswith(f"{out}: File too large\n") and messages.count("too large") == 1
    assert len(read_samples(out)) > 3000
