"""The encodings against sox, and resampling against closed forms."""

import subprocess
import sys
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from disworld.protocol.audio import Encoding, Resampler, decode_audio, encode_audio, to_samples
from support.prerequisites import require_program

SOX = {
    Encoding.MULAW: "-e mu-law -b 8",
    Encoding.PCM8: "-e unsigned -b 8",
    Encoding.PCM16_BE: "-e signed -b 16 -B",
    Encoding.PCM16_LE: "-e signed -b 16 -L",
}
EVERY_SAMPLE = np.arange(-32768, 32768).astype("<i2")


def convert_with_sox(data, source, target):
    command = f"-D -t raw -r 8000 -c 1 {SOX[source]} - -t raw {SOX[target]} -".split()
    return subprocess.run([require_program("sox"), *command], input=data, capture_output=True, check=True).stdout


def make_tone(hz, rate_hz, count):
    return np.rint(10_000 * np.sin(2 * np.pi * hz * np.arange(count) / rate_hz)).astype(np.int16)


@pytest.mark.parametrize("encoding", Encoding)
def test_every_code_decodes_as_in_sox(encoding):
    data = EVERY_SAMPLE.tobytes()
    assert decode_audio(data, encoding).astype("<i2").tobytes() == convert_with_sox(data, encoding, Encoding.PCM16_LE)


@pytest.mark.parametrize("encoding", Encoding)
def test_every_sample_encodes_as_in_sox(encoding):
    actual = encode_audio(EVERY_SAMPLE, encoding)
    expected = convert_with_sox(EVERY_SAMPLE.tobytes(), Encoding.PCM16_LE, encoding)
    compared = slice(None, None, 4 if encoding == Encoding.MULAW else 1)  # sox rounds to 14 bits on the way to µ-law
    assert np.array_equal(decode_audio(actual, encoding)[compared], decode_audio(expected, encoding)[compared])


@pytest.mark.parametrize(("from_hz", "to_hz"), [(44_100, 8000), (22_050, 8000), (8000, 24_000), (11_025, 48_000)])
def test_a_tone_keeps_its_pitch_phase_and_length(from_hz, to_hz):
    resampled = Resampler(from_hz, to_hz)(make_tone(2900, from_hz, from_hz), last=True)
    assert len(resampled) == to_hz
    assert np.abs(resampled - make_tone(2900, to_hz, to_hz))[250:-250].max() < 40


def test_a_tone_above_the_nyquist_frequency_is_not_aliased():
    assert np.abs(Resampler(44_100, 8000)(make_tone(4600, 44_100, 22_050), last=True)[100:-100]).max() < 10


@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.lists(st.integers(0, 900)), st.sampled_from([1000, 8000, 22_050]), st.sampled_from([8000, 24_000]))
def test_resampling_in_chunks_equals_resampling_at_once(split_indices, from_hz, to_hz):
    sound = make_tone(300, from_hz, 900)
    resample = Resampler(from_hz, to_hz)
    chunks = [resample(sound[start:end]) for start, end in pairwise([0, *sorted(split_indices), 900])]
    whole = Resampler(from_hz, to_hz)(sound, last=True)
    assert np.array_equal(np.concatenate([*chunks, resample(sound[:0], last=True)]), whole)


def test_a_resampler_that_is_never_freed_prints_nothing_at_exit():
    script = """
import gc
from disworld.protocol.audio import Resampler
resampler = Resampler(8000, 24_000)
resampler.cycle = resampler
gc.freeze()
"""
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, check=True).stderr == b""


def test_to_samples_accepts_floats_integers_and_channels():
    assert to_samples([[0.5, 0.0], [2.0, 2.0]]).tolist() == [8192, 32767]
    assert to_samples([5, -7]).tolist() == [5, -7]
    with pytest.raises(ValueError, match="finite"):
        to_samples([np.nan])


def test_only_resampling_needs_soxr(monkeypatch):
    monkeypatch.setitem(sys.modules, "soxr", None)
    assert Resampler(8000, 8000)(np.ones(3, np.int16)).tolist() == [1, 1, 1]
    with pytest.raises(ImportError, match="from 8000 Hz to 16000 Hz needs soxr"):
        Resampler(8000, 16_000)
