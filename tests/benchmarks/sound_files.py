"""Measures how the peak memory of the commands that read and write sound grows with its length. Linux only."""

import os
import subprocess
import sys
import tempfile
import wave
from pathlib import Path

import numpy as np
from report import BenchmarkReport

DISWORLD = str(Path(sys.executable).with_name("disworld"))
RATE_HZ = 16_000
SHORT_S = 600
LONG_S = 1800


def write_tone(path, duration_s):
    second = (10_000 * np.sin(2 * np.pi * 440 * np.arange(RATE_HZ) / RATE_HZ)).astype("<i2").tobytes()
    with wave.open(str(path), "wb") as file:
        file.setparams((1, 2, RATE_HZ, 0, "NONE", ""))
        for _ in range(duration_s):
            file.writeframes(second)


def measure_peak_kb(*arguments):
    """Return the peak resident size of one command."""
    with subprocess.Popen([DISWORLD, *arguments], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(f"disworld {arguments} ended with wait status {status}")
    return usage.ru_maxrss


def measure_commands(duration_s):
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        sound = directory / "tone.wav"
        capture = directory / "tone.pcapng"
        write_tone(sound, duration_s)
        tuning = ("--frequency", "30MHz")
        commands = {
            "radio send": ("radio", "send", sound, *tuning, "--offline", "--rate", "2", "--record", capture),
            "radio listen --wav": ("radio", "listen", *tuning, "--from", capture, "--wav", directory / "heard.wav"),
            "export to WAV": ("export", capture, directory / "exported.wav"),
        }
        return {title: measure_peak_kb(*arguments) for title, arguments in commands.items()}


if __name__ == "__main__":
    report = BenchmarkReport()
    short_kb = measure_commands(SHORT_S)
    long_kb = measure_commands(LONG_S)
    for title, peak_kb in long_kb.items():
        report.check_at_most(f"{title}: peak memory for 30 minutes, over that for 10", peak_kb / short_kb[title], 1.1)
    report.exit_with_status()
