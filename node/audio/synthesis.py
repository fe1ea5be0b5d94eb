"""Synthesizes engine and weapon sounds from noise and sine waves, at the speaker's sample rate with a peak of 1."""

from functools import cache
from typing import NamedTuple

import numpy as np

from ...protocol.arrays import Array
from .devices import RATE_HZ

_LOOP_S = 2  # a whole number of seconds, so that a whole number of hertz loops with no click


class EngineSoundSpec(NamedTuple):
    """An engine: harmonics of `firing_hz` mixed with low-passed noise, and amplitude-modulated."""

    firing_hz: int
    noise_cutoff_hz: float
    noise_fraction: float
    modulation_hz: int
    modulation_depth: float
    full_scale_m: float  # the distance at which its gain is 1


class OneShotSoundSpec(NamedTuple):
    """A shot or a detonation: a broadband transient and a low-passed rumble, each with an exponential decay."""

    transient_decay_s: float
    rumble_decay_s: float
    rumble_cutoff_hz: float
    full_scale_m: float


ENGINE_SOUNDS = {
    "wheels": EngineSoundSpec(46, 260, 0.3, 11, 0.15, 3),
    "tracks": EngineSoundSpec(34, 700, 0.5, 13, 0.55, 8),
    "propeller": EngineSoundSpec(80, 500, 0.2, 20, 0.1, 12),
    "rotor": EngineSoundSpec(57, 900, 0.7, 19, 0.9, 30),
    "jet": EngineSoundSpec(420, 1500, 0.95, 3, 0.08, 80),
    "ship": EngineSoundSpec(23, 140, 0.5, 4, 0.3, 20),
}
ONE_SHOT_SOUNDS = {
    "rifle": OneShotSoundSpec(0.012, 0.07, 420, 40),
    "gun": OneShotSoundSpec(0.03, 0.3, 140, 250),
    "impact": OneShotSoundSpec(0.006, 0.025, 700, 4),
    "blast": OneShotSoundSpec(0.04, 0.7, 70, 500),
}


@cache
def synthesize_engine_loop(name: str) -> Array:
    """Return one seamless loop of the sound `name` in `ENGINE_SOUNDS`."""
    spec = ENGINE_SOUNDS[name]
    time_s = np.arange(_LOOP_S * RATE_HZ) / RATE_HZ
    harmonics = np.arange(1, 11)[:, None]
    tone = (np.sin(2 * np.pi * spec.firing_hz * harmonics * time_s + harmonics**2) / harmonics).sum(axis=0)
    noise = _generate_noise(len(time_s), spec.noise_cutoff_hz)
    mixed = (1 - spec.noise_fraction) * tone / tone.std() + spec.noise_fraction * noise
    envelope = 1 - spec.modulation_depth * np.sin(np.pi * spec.modulation_hz * time_s) ** 2
    return _normalize_peak(mixed * envelope)


@cache
def synthesize_one_shot(name: str, cutoff_hz: float) -> Array:
    """Return the sound `name` in `ONE_SHOT_SOUNDS`, low-passed at `cutoff_hz`."""
    spec = ONE_SHOT_SOUNDS[name]
    time_s = np.arange(round(6 * spec.rumble_decay_s * RATE_HZ)) / RATE_HZ
    transient = _generate_noise(len(time_s), 5000) * np.exp(-time_s / spec.transient_decay_s)
    rumble = _generate_noise(len(time_s), spec.rumble_cutoff_hz) * np.exp(-time_s / spec.rumble_decay_s)
    padding = np.zeros(RATE_HZ // 50)  # holds the filter's tail, which would otherwise wrap to the start
    sound = np.concatenate([_normalize_peak(transient + rumble), padding])
    return _apply_low_pass(sound, cutoff_hz).astype(np.float32)


def _generate_noise(sample_count: int, cutoff_hz: float) -> Array:
    """Return low-passed noise with a standard deviation of 1. The seed is fixed."""
    noise = _apply_low_pass(np.random.default_rng(1278).standard_normal(sample_count), cutoff_hz)
    normalized: Array = noise / noise.std()
    return normalized


def _apply_low_pass(sound: Array, cutoff_hz: float) -> Array:
    """Apply a second-order low-pass filter, as a circular convolution."""
    response = (1 + 1j * np.fft.rfftfreq(len(sound), 1 / RATE_HZ) / cutoff_hz) ** -2
    return np.fft.irfft(np.fft.rfft(sound) * response, len(sound))


def _normalize_peak(sound: Array) -> Array:
    normalized: Array = (sound / np.abs(sound).max()).astype(np.float32)
    return normalized
