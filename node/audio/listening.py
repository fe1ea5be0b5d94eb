"""The systems that consume received radio audio: they print each transmission, play it, or record it."""

import logging
from contextlib import closing
from typing import BinaryIO

import numpy as np

from ...components import Frame
from ...components.radio import Heard, RadioId
from ...protocol.audio import NO_SAMPLES
from ...systems import Phase, System
from ...systems.radio import Airwaves
from ...systems.radio.mixer import Mixer
from .devices import RATE_HZ, NoDeviceError, Speaker
from .files import WavWriter

log = logging.getLogger("disworld")

_PREBUFFER_SAMPLES = round(0.1 * RATE_HZ)
_LAG_TIMEOUT_S = 0.1
_MAX_BACKLOG_SAMPLES = 2 * RATE_HZ


class _AudioSink(System):
    """Passes to `on_audio` the audio that is on a monitored frequency, or that a local radio receives."""

    phase = Phase.PRESENT

    def __init__(self, airwaves: Airwaves) -> None:
        self._airwaves = airwaves

    def process(self, frame: Frame) -> None:
        self.on_audio(self._filter_audible(frame.events(Heard)))

    def close(self, frame: Frame) -> None:
        self.on_audio(self._filter_audible(self._airwaves.drain_audio()))

    def on_audio(self, events: list[Heard]) -> None:
        """Consume the audio of one frame."""
        raise NotImplementedError

    def _filter_audible(self, events: list[Heard]) -> list[Heard]:
        return [
            event
            for event in events
            if event.receivers or event.last or self._airwaves.is_monitored(event.frequency_hz)
        ]


class TransmissionPrinter(_AudioSink):
    """Prints a line at the end of each transmission."""

    def __init__(self, airwaves: Airwaves) -> None:
        super().__init__(airwaves)
        self._durations_s: dict[RadioId, float] = {}

    def on_audio(self, events: list[Heard]) -> None:
        """Add to each sender's duration, and print it if the transmission has ended."""
        for event in events:
            duration_s = len(event.samples) / event.rate_hz
            self._durations_s[event.sender] = self._durations_s.get(event.sender, 0) + duration_s
            if event.last:
                total_s = self._durations_s.pop(event.sender)
                print(f"{event.frequency_hz} Hz  {event.sender}  {total_s:.2f} s", flush=True)


class WavRecorder(_AudioSink):
    """Writes the audio to `output_file` as WAV. The file must stay open until the node has closed."""

    def __init__(self, airwaves: Airwaves, output_file: BinaryIO) -> None:
        super().__init__(airwaves)
        self.wav_writer = WavWriter(output_file)

    def on_audio(self, events: list[Heard]) -> None:
        """Write `events` to the file."""
        self.wav_writer.write(events)

    def close(self, frame: Frame) -> None:
        """Write the audio left in the jitter buffers, and finish the file."""
        with closing(self.wav_writer):
            super().close(frame)


class RadioAudioPlayer(_AudioSink):
    """Plays the audio on the speaker. Without a sound device, it logs a warning and does nothing."""

    def __init__(self, airwaves: Airwaves) -> None:
        super().__init__(airwaves)
        self._mixer = Mixer(RATE_HZ, max_pause_s=0, lag_timeout_s=_LAG_TIMEOUT_S)
        self._pending_samples = NO_SAMPLES
        self._speaker: Speaker | None = None

    def start(self, frame: Frame) -> None:
        """Open the speaker."""
        try:
            self._speaker = Speaker()
        except NoDeviceError as error:
            log.warning("%s, so the radio is silent", error)

    def on_audio(self, events: list[Heard]) -> None:
        """Mix `events` in, and queue the pending samples on the speaker if it has a free slot."""
        if not self._speaker:
            return
        for event in events:
            self._mixer.add_audio(event)
        samples = np.concatenate([self._pending_samples, self._mixer.pop_samples()])[-_MAX_BACKLOG_SAMPLES:]
        if len(samples) and self._speaker.can_queue:
            if self._speaker.is_idle:
                # Start with silence, during which more audio arrives, to avoid an underrun.
                samples = np.pad(samples, (_PREBUFFER_SAMPLES, 0))
            self._speaker.play(samples)
            samples = NO_SAMPLES
        self._pending_samples = samples

    def close(self, frame: Frame) -> None:
        """Close the speaker, and discard the audio that has not been played."""
        if self._speaker:
            self._speaker.close()
