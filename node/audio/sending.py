"""Streams a long sound to a radio, by queueing it slightly ahead of its transmission."""

from collections.abc import Iterable

from ...components import Frame
from ...components.radio import Radio
from ...protocol.arrays import Array
from ...protocol.audio import NO_SAMPLES, Resampler
from ...systems import System

_READ_AHEAD_S = 0.25  # more than a Signal PDU holds, so that only the last one is short


class StreamSender(System):
    """Transmits `blocks`, of 16-bit samples at `rate_hz`, on `radio` as one transmission."""

    def __init__(self, radio: Radio, blocks: Iterable[Array], rate_hz: int) -> None:
        self._radio = radio
        self._blocks = iter(blocks)
        self._resampler = Resampler(rate_hz, radio.sample_rate_hz)
        self._is_exhausted = False

    def is_finished(self) -> bool:
        """Return whether the last sample has been sent and the radio has stopped transmitting."""
        return self._is_exhausted and not self._radio.talking

    def process(self, frame: Frame) -> None:
        """Read blocks until the radio has enough samples queued for this frame and `_READ_AHEAD_S`."""
        radio = self._radio
        required_count = (frame.dt + _READ_AHEAD_S) * radio.sample_rate_hz
        queued_count = sum(map(len, radio.unsent))
        while queued_count < required_count and not self._is_exhausted:
            block = next(self._blocks, None)
            if block is None:
                self._is_exhausted = True
                samples = self._resampler(NO_SAMPLES, last=True)
            else:
                samples = self._resampler(block)
            radio.say(samples)
            queued_count += len(samples)
