"""Reads a sound file in blocks, so that memory does not grow with its length. Importing this loads libsndfile."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import chain
from os import PathLike
from pathlib import Path
from typing import BinaryIO, NamedTuple

import soundfile  # type: ignore[import-untyped, unused-ignore]

from ...protocol.arrays import Array
from ...protocol.audio import MIN_SAMPLE_RATE_HZ, to_samples

_MAX_RATE_HZ = 768_000
_BLOCK_S = 1.0
_MAX_BLOCK_SAMPLES = 2**20  # of all channels together


class SoundStream(NamedTuple):
    """An open sound file. `blocks` yields its 16-bit samples, mixed to one channel, and can be iterated once."""

    blocks: Iterator[Array]
    rate_hz: int
    duration_s: float


@contextmanager
def open_sound(path: str | PathLike[str]) -> Iterator[SoundStream]:
    """Open `path`, in any format that libsndfile reads.

    A pipe is first copied to a temporary file, since libsndfile seeks in most formats.

    Raises:
        OSError: if `path` cannot be opened.
        ValueError: if it is not sound, is empty, or has an unusable rate. `blocks` raises this for later corruption.
    """
    with ExitStack() as stack:
        file: BinaryIO = stack.enter_context(Path(path).open("rb"))
        if not file.seekable():
            pipe = file
            file = stack.enter_context(tempfile.TemporaryFile())
            shutil.copyfileobj(pipe, file)
            file.seek(0)
        with _convert_decode_errors(path):
            sound = stack.enter_context(soundfile.SoundFile(file, "r"))
            if not MIN_SAMPLE_RATE_HZ <= sound.samplerate <= _MAX_RATE_HZ:
                raise ValueError(
                    f"its rate is {sound.samplerate} Hz, outside {MIN_SAMPLE_RATE_HZ} to {_MAX_RATE_HZ} Hz"
                )
        blocks = _iter_blocks(sound, path)
        first_block = next(blocks, None)
        with _convert_decode_errors(path):
            if first_block is None:
                raise ValueError("it has 0 samples")
        yield SoundStream(chain([first_block], blocks), sound.samplerate, sound.frames / sound.samplerate)


def _iter_blocks(sound: soundfile.SoundFile, path: str | PathLike[str]) -> Iterator[Array]:
    frame_count = min(round(_BLOCK_S * sound.samplerate), _MAX_BLOCK_SAMPLES // sound.channels)
    while True:
        with _convert_decode_errors(path):
            block = sound.read(frame_count, dtype="float32")
            if not len(block):
                return
            samples = to_samples(block)
        yield samples


@contextmanager
def _convert_decode_errors(path: str | PathLike[str]) -> Iterator[None]:
    """Raise a decoding error in the block as a ValueError that names `path`."""
    try:
        yield
    except soundfile.LibsndfileError as error:
        raise ValueError(f"{path}: cannot be read as sound: {error.error_string}") from None
    except (TypeError, ValueError) as error:  # soundfile raises TypeError for a .raw file, which has no header
        raise ValueError(f"{path}: cannot be read as sound: {error}") from None
