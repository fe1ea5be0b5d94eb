"""The audio encodings of Signal PDUs (G.711 µ-law and PCM), and resampling. Samples are 16-bit integers."""

import atexit
from enum import IntEnum
from functools import cache
from typing import Any
from weakref import WeakSet

import numpy as np
from numpy.typing import ArrayLike

from . import siso
from .arrays import Array

FULL_SCALE = 32768
MIN_SAMPLE_RATE_HZ = 1000
MAX_SAMPLE_RATE_HZ = 192_000
NO_SAMPLES: Array = np.zeros(0, np.int16)

_MULAW_BIAS = 132


class Encoding(IntEnum):
    """The encodings that can be sent and played, by their SISO numbers."""

    MULAW = 1
    PCM16_BE = 4
    PCM8 = 5
    PCM16_LE = 100

    @classmethod
    def from_name(cls, name: str) -> "Encoding":
        """Return the encoding called `name`, such as "pcm16-be", in either case. Raise ValueError if there is none."""
        encodings_by_name = {encoding.name.lower().replace("_", "-"): encoding for encoding in cls}
        encoding = encodings_by_name.get(name.lower().replace("_", "-"))
        if encoding is None:
            raise ValueError(f"the encoding must be one of {', '.join(encodings_by_name)}, not {name!r}")
        return encoding


_SAMPLE_DTYPES = {Encoding.MULAW: "u1", Encoding.PCM8: "u1", Encoding.PCM16_BE: ">i2", Encoding.PCM16_LE: "<i2"}
SAMPLE_BYTES = {int(encoding): np.dtype(dtype).itemsize for encoding, dtype in _SAMPLE_DTYPES.items()}


def describe_unsupported_audio(encoding: int, rate_hz: int) -> str | None:
    """Describe the content of a Signal PDU with these fields, or return None if it is audio that can be played."""
    encoding_class = encoding >> 14
    if encoding_class:
        return f"{siso.label('SignalEncodingClass', encoding_class)}, which is not audio"
    if encoding not in SAMPLE_BYTES:
        return f"audio encoding {encoding}, {siso.label('SignalEncodingType', encoding) or 'which SISO does not list'}"
    if not MIN_SAMPLE_RATE_HZ <= rate_hz <= MAX_SAMPLE_RATE_HZ:
        return f"audio at a sample rate outside {MIN_SAMPLE_RATE_HZ} to {MAX_SAMPLE_RATE_HZ} Hz"
    return None


def decode_audio(data: bytes, encoding: int) -> Array:
    """Decode `data` into samples, ignoring an incomplete last one. Raise ValueError for an unsupported `encoding`."""
    codes = np.frombuffer(data, _SAMPLE_DTYPES[Encoding(encoding)], len(data) // SAMPLE_BYTES[encoding])
    if codes.itemsize == 1:
        return _build_decode_table(encoding).take(codes)
    return codes.astype(np.int16)


def encode_audio(samples: Array, encoding: Encoding) -> bytes:
    """Encode `samples` as the data of a Signal PDU."""
    codes = samples.astype(np.int32)
    if encoding == Encoding.MULAW:
        sign = codes < 0
        magnitude = np.minimum(np.abs(codes) + _MULAW_BIAS, FULL_SCALE - 1)
        segment = np.frexp(magnitude)[1] - 8
        mantissa = (magnitude >> (segment + 3)) & 15
        codes = ~((sign << 7) | (segment << 4) | mantissa) & 255
    elif encoding == Encoding.PCM8:
        codes = np.minimum((codes + FULL_SCALE + 128) >> 8, 255)
    return codes.astype(_SAMPLE_DTYPES[encoding]).tobytes()


@cache
def _build_decode_table(encoding: int) -> Array:
    """Return the sample for each of the 256 codes of an 8-bit `encoding`."""
    codes = np.arange(256)
    if encoding == Encoding.PCM8:
        return np.array((codes - 128) << 8, np.int16)
    mantissa = ~codes & 15
    segment = (~codes >> 4) & 7
    magnitude = ((mantissa * 8 + _MULAW_BIAS) << segment) - _MULAW_BIAS
    return np.array(np.where(codes < 128, -magnitude, magnitude), np.int16)


def clip_samples(samples: Array) -> Array:
    """Round `samples` to 16-bit integers, saturating at full scale."""
    clipped: Array = np.rint(samples).clip(-FULL_SCALE, FULL_SCALE - 1).astype(np.int16)
    return clipped


def to_samples(sound: ArrayLike) -> Array:
    """Convert 16-bit integers, or floats from -1 to 1, to mono samples. Shape (n, channels) is averaged.

    Raises:
        ValueError: if `sound` has another number of dimensions, or a value that is not finite.
    """
    values = np.asarray(sound)
    if values.ndim not in (1, 2) or not np.isfinite(values).all():
        raise ValueError("sound must be finite samples, in shape (n,) or (n, channels)")
    mono = values if values.ndim == 1 else values.mean(axis=1)
    if values.dtype.kind == "f":
        mono = mono * np.float32(FULL_SCALE)
    return clip_samples(mono)


def _open_resample_stream(from_hz: int, to_hz: int) -> Any:
    """Return a soxr stream, or raise ImportError where soxr is not installed, as by default on Windows on Arm."""
    try:
        import soxr  # type: ignore[import-untyped, unused-ignore]
    except ModuleNotFoundError:
        raise ImportError(f"resampling from {from_hz} Hz to {to_hz} Hz needs soxr: run pip install soxr") from None
    # With int16, libsoxr would add random dither, so that two runs would differ.
    return soxr.ResampleStream(from_hz, to_hz, 1, dtype="float32")


class Resampler:
    """Converts one sound from `from_hz` to `to_hz`, a chunk at a time, with libsoxr.

    The complete output has the duration and phase of the input. libsoxr filters in blocks, however, so a call can hold
    back about 1,000 samples of the lower rate until a later call.
    """

    def __init__(self, from_hz: int, to_hz: int) -> None:
        self._from_hz = from_hz
        self._to_hz = to_hz
        self._stream = None
        if from_hz != to_hz:
            self._stream = _open_resample_stream(from_hz, to_hz)
            _live_resamplers.add(self)
        self._input_count = 0
        self._output_count = 0

    @property
    def pending_count(self) -> int:
        """The number of output samples that are held back for the input so far."""
        return max(0, self._input_count * self._to_hz // self._from_hz - self._output_count)

    def __call__(self, samples: Array, *, last: bool = False) -> Array:
        """Return the output that is ready after `samples`. With `last`, return all that remains, and end the sound."""
        if self._stream is None:
            return samples
        output = self._stream.resample_chunk(samples.astype(np.float32), last=last)
        self._input_count += len(samples)
        self._output_count += len(output)
        return clip_samples(output)


_live_resamplers: WeakSet[Resampler] = WeakSet()


@atexit.register
def _release_streams() -> None:
    """Free every soxr stream, or soxr prints a leak report for one that a daemon thread or `gc.freeze` keeps alive."""
    for resampler in _live_resamplers:
        resampler._stream = None
