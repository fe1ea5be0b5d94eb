"""Writes received radio audio to a WAV file, as it arrives.

Files are read and written in blocks, so memory does not grow with their length. A WAV file holds 4 GB, which is 74
hours at 8 kHz.
"""

import wave
from collections.abc import Iterable
from typing import BinaryIO

from ...components.radio import Heard
from ...protocol.arrays import Array
from ...systems.radio.mixer import Mixer

MAX_PAUSE_S = 2.0
WAV_HEADER_BYTES = 44
_MIXER_TIMEOUT_S = 10.0
_DEFAULT_RATE_HZ = 8000  # of a file with no audio
_MAX_WAV_SAMPLES = 2**31 - 2**20  # the header's sizes are 32-bit byte counts


class WavWriter:
    """Writes 16-bit mono, at the sample rate of the first transmission. The file is valid after every write.

    ValueError is raised if `output_file` is not seekable.
    """

    def __init__(self, output_file: BinaryIO) -> None:
        if not output_file.seekable():
            raise ValueError("a WAV file starts with its length, so it cannot be written to a pipe")
        self.transmission_count = 0
        self._output_file = output_file
        self._mixer = Mixer(_DEFAULT_RATE_HZ, max_pause_s=MAX_PAUSE_S, lag_timeout_s=_MIXER_TIMEOUT_S)
        self._wav: wave.Wave_write | None = None

    @property
    def duration_s(self) -> float:
        """The duration of the audio written so far."""
        return self._wav.getnframes() / self._mixer.rate_hz if self._wav else 0.0

    def write(self, events: Iterable[Heard]) -> None:
        """Mix `events` in, and write the samples that are complete. Raise ValueError if the file reaches 4 GB."""
        for event in events:
            if self._wav is None:
                self._mixer.rate_hz = event.rate_hz
                self._ensure_open()
            self._mixer.add_audio(event)
            if event.last:
                self.transmission_count += 1
        samples = self._mixer.pop_samples()
        if len(samples):
            self._append_samples(samples)

    def close(self) -> None:
        """Write the remaining samples. `output_file` stays open."""
        # Close the Wave_write even if the write fails, or its finalizer would write to a closed file.
        with self._ensure_open():
            self._append_samples(self._mixer.pop_samples(flush=True))

    def _append_samples(self, samples: Array) -> None:
        if self._ensure_open().getnframes() + len(samples) > _MAX_WAV_SAMPLES:
            raise ValueError("the WAV file is full: the format holds no more than 4 GB")
        self._ensure_open().writeframes(samples.tobytes())
        self._output_file.flush()

    def _ensure_open(self) -> wave.Wave_write:
        if self._wav is None:
            self._wav = wave.Wave_write(self._output_file)
            self._wav.setparams((1, 2, self._mixer.rate_hz, 0, "NONE", ""))
        return self._wav
