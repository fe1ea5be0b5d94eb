"""Mixes received transmissions into one mono track, at one sample rate."""

from dataclasses import dataclass

import numpy as np

from ...components.radio import Heard, RadioId
from ...protocol.arrays import Array
from ...protocol.audio import NO_SAMPLES, Resampler, clip_samples


@dataclass(slots=True)
class _MixerChannel:
    resampler: Resampler
    write_index: int  # of its next sample in the mixer's buffer


class Mixer:
    """Sums `Heard` events into a track at `rate_hz`, with one channel for each sender.

    A pause between transmissions is cut to `max_pause_s`. Output waits up to `lag_timeout_s` for a lagging channel,
    not counting the samples that its resampler holds back.
    """

    def __init__(self, rate_hz: int, *, max_pause_s: float, lag_timeout_s: float) -> None:
        self.rate_hz = rate_hz
        self._max_pause_s = max_pause_s
        self._lag_timeout_s = lag_timeout_s
        self._channels: dict[RadioId, _MixerChannel] = {}
        self._buffer: Array = np.zeros(0, np.int32)
        self._end_index = 0  # of the track, including the samples that resamplers hold back
        self._end_time: float | None = None  # the node's time at `_end_index`

    def add_audio(self, event: Heard) -> None:
        """Resample `event`, and mix it in after the previous samples of its transmission."""
        channel = self._channels.get(event.sender)
        if channel is None:
            channel = self._open_channel(event)
        end_index = self._mix_samples(channel, event.samples, last=event.last)
        if end_index >= self._end_index:
            self._end_index = end_index
            self._end_time = event.time + len(event.samples) / event.rate_hz
        if event.last:
            del self._channels[event.sender]

    def pop_samples(self, *, flush: bool = False) -> Array:
        """Remove and return the samples that no channel will add to. `flush` first ends every channel."""
        if flush:
            for channel in self._channels.values():
                self._end_index = max(self._end_index, self._mix_samples(channel, NO_SAMPLES, last=True))
            self._channels.clear()
        count = self._end_index
        timeout_index = self._end_index - round(self._lag_timeout_s * self.rate_hz)
        for channel in self._channels.values():
            count = min(count, max(channel.write_index, timeout_index - channel.resampler.pending_count))
        samples = self._buffer[:count]
        self._buffer = self._buffer[count:]
        self._end_index -= count
        for channel in self._channels.values():
            channel.write_index = max(0, channel.write_index - count)
        return clip_samples(samples)

    def _mix_samples(self, channel: _MixerChannel, samples: Array, *, last: bool) -> int:
        """Resample `samples` and add them to the buffer. Return the index at which the channel's input now ends."""
        resampled = channel.resampler(samples, last=last)
        start_index = channel.write_index
        channel.write_index += len(resampled)
        end_index = channel.write_index + channel.resampler.pending_count
        if end_index > len(self._buffer):
            self._buffer = np.pad(self._buffer, (0, end_index))
        self._buffer[start_index : channel.write_index] += resampled
        return end_index

    def _open_channel(self, event: Heard) -> _MixerChannel:
        pause_s = 0.0 if self._end_time is None else min(event.time - self._end_time, self._max_pause_s)
        start_index = max(0, self._end_index + round(pause_s * self.rate_hz))
        channel = _MixerChannel(Resampler(event.rate_hz, self.rate_hz), start_index)
        self._channels[event.sender] = channel
        return channel
