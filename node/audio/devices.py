"""The sound devices: the speaker through pygame's SDL mixer, and the microphone through sounddevice (PortAudio)."""

import os
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, ClassVar

import numpy as np

from ...components.extras import build_missing_extra_error
from ...protocol.arrays import Array
from ...protocol.audio import NO_SAMPLES, Resampler

RATE_HZ = 24_000
_MIXER_FORMAT = (RATE_HZ, -16, 2)  # signed 16-bit stereo
_MIXER_BUFFER_SAMPLES = 512
_MIXER_CHANNEL_COUNT = 8
_STDERR_FD = 2


class NoDeviceError(OSError):
    """A sound device is absent, or cannot be opened."""


@contextmanager
def _discard_native_stderr() -> Iterator[None]:
    """Redirect descriptor 2 to the null device, since ALSA writes many lines to it about each absent sound card."""
    saved_fd = os.dup(_STDERR_FD)
    null_fd = os.open(os.devnull, os.O_WRONLY)
    os.dup2(null_fd, _STDERR_FD)
    try:
        yield
    finally:
        os.dup2(saved_fd, _STDERR_FD)
        os.close(saved_fd)
        os.close(null_fd)


def _init_mixer() -> Any:
    """Return `pygame.mixer`, initialized with `_MIXER_FORMAT`."""
    os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
    os.environ.setdefault("SDL_NO_SIGNAL_HANDLERS", "1")
    import pygame

    mixer: Any = pygame.mixer
    try:
        with _discard_native_stderr():
            if mixer.get_init() not in (None, _MIXER_FORMAT):
                mixer.quit()
            mixer.init(*_MIXER_FORMAT, _MIXER_BUFFER_SAMPLES, allowedchanges=0)
    except (RuntimeError, NotImplementedError) as error:
        raise NoDeviceError(f"no sound device can be opened ({error})") from None
    return mixer


class Speaker:
    """One stereo output stream, at `RATE_HZ`. Several can be open, and SDL mixes them.

    NoDeviceError is raised if there is no sound device.
    """

    _used_channels: ClassVar[set[int]] = set()

    def __init__(self) -> None:
        self._mixer = _init_mixer()
        self._channel_index = min(set(range(_MIXER_CHANNEL_COUNT)) - self._used_channels)
        self._used_channels.add(self._channel_index)
        self._channel = self._mixer.Channel(self._channel_index)

    @property
    def is_idle(self) -> bool:
        """Whether nothing is playing."""
        return not self._channel.get_busy()

    @property
    def can_queue(self) -> bool:
        """Whether the playback queue has a free slot. It holds one sound besides the one that is playing."""
        return self.is_idle or self._channel.get_queue() is None

    def play(self, samples: Array) -> None:
        """Queue 16-bit `samples`, of shape (n,) for mono or (n, 2) for left and right."""
        stereo = np.broadcast_to(samples.reshape(len(samples), -1), (len(samples), 2))
        self._channel.queue(self._mixer.Sound(buffer=stereo.tobytes()))

    def close(self) -> None:
        """Stop playing, and release the device if no other speaker is open."""
        self._channel.stop()
        self._used_channels.discard(self._channel_index)
        if not self._used_channels:
            self._mixer.quit()


def _import_sounddevice() -> Any:
    try:
        import sounddevice  # type: ignore[import-untyped, import-not-found, unused-ignore]
    except ImportError as error:
        raise build_missing_extra_error("the microphone", "audio") from error
    except OSError as error:
        raise ImportError(
            f'the microphone needs PortAudio as well as the "audio" extra ({error}): install libportaudio2 on Debian'
            " and Ubuntu, or portaudio elsewhere"
        ) from None
    except Exception as error:  # the import initializes PortAudio, and its PortAudioError cannot be named before it
        raise NoDeviceError(f"no microphone can be opened ({error})") from None
    return sounddevice


class Microphone:
    """The default input device, which records 16-bit mono samples at `rate_hz` from construction until `close`.

    Raises:
        ImportError: if the `audio` extra or the PortAudio library is not installed.
        NoDeviceError: if there is no microphone, or it cannot be opened.
    """

    def __init__(self, rate_hz: int) -> None:
        # PortAudio's own buffer is shorter than a slow frame, so its thread appends to this queue.
        self._chunks: deque[Array] = deque()
        sounddevice = _import_sounddevice()
        try:
            with _discard_native_stderr():
                try:
                    device_rate_hz = rate_hz
                    self._start_stream(sounddevice, device_rate_hz)
                except sounddevice.PortAudioError:  # PortAudio does not resample, and many devices have only one rate
                    device_rate_hz = round(sounddevice.query_devices(kind="input")["default_samplerate"])
                    self._start_stream(sounddevice, device_rate_hz)
        except (sounddevice.PortAudioError, ValueError) as error:
            raise NoDeviceError(f"no microphone can be opened ({error})") from None
        self._resampler = Resampler(device_rate_hz, rate_hz)

    def read(self, *, last: bool = False) -> Array:
        """Return the samples recorded since the previous call. `last` marks the final call, and flushes."""
        chunks = [self._chunks.popleft() for _ in range(len(self._chunks))]
        return self._resampler(np.concatenate([NO_SAMPLES, *chunks]), last=last)

    def close(self) -> None:
        """Stop recording, and release the device."""
        self._stream.close()

    def _start_stream(self, sounddevice: Any, rate_hz: int) -> None:
        self._stream = sounddevice.RawInputStream(rate_hz, channels=1, dtype="int16", callback=self._on_samples)
        try:
            self._stream.start()
        except BaseException:
            self._stream.close()
            raise

    def _on_samples(self, buffer: Any, frame_count: int, time_info: Any, status: Any) -> None:
        self._chunks.append(np.frombuffer(bytes(buffer), np.int16))  # a copy, since PortAudio reuses `buffer`
