"""Spatial audio: mixes engines and one-shot sounds with panning, attenuation, propagation delay and Doppler shift."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...protocol.arrays import Array, Floats
from ...protocol.audio import FULL_SCALE, clip_samples
from . import synthesis
from .devices import RATE_HZ

SPEED_OF_SOUND_MPS = 343.0
MAX_AUDIBLE_RANGE_M = 15_000.0
_MAX_PROPAGATING_SOUNDS = 1024
_MAX_PLAYING_SOUNDS = 32
_MAX_ONE_SHOT_GAIN = 0.9
_MAX_ENGINE_GAIN = 0.25
_MIN_GAIN = 1e-3
_STEREO_WIDTH = 0.85  # below 1, so that the far channel is never silent
_MAX_CUTOFF_HZ = 12_000.0
_UNFILTERED_RANGE_M = 100.0  # air absorption: the cutoff falls an octave for each fourfold distance beyond this


class ListenerPose(NamedTuple):
    """The location of the listener, and the unit vector towards its right."""

    location_ecef_m: Floats
    right_ecef: Floats


class EngineSource(NamedTuple):
    """The current state of an engine. `key` identifies it between blocks, and `name` is in `ENGINE_SOUNDS`."""

    key: int
    name: str
    location_ecef_m: Floats
    velocity_ecef_mps: Floats


@dataclass
class _OneShotSound:
    name: str
    location_ecef_m: Floats
    age_s: float = 0.0


@dataclass
class _PlayingSound:
    remaining_samples: Array
    gains: Floats


@dataclass
class _LoopingSound:
    name: str
    sample_position: float
    gains: Floats
    distance_m: float


class Soundscape:
    """Renders the sounds around a listener as consecutive blocks of stereo samples, at `RATE_HZ`."""

    def __init__(self) -> None:
        self._propagating: list[_OneShotSound] = []
        self._playing: list[_PlayingSound] = []
        self._loops: dict[int, _LoopingSound] = {}

    def add_one_shot(self, name: str, location_ecef_m: Floats, listener: ListenerPose) -> None:
        """Emit the sound `name` at the start of the next block, unless it is inaudible or too many are propagating."""
        range_m = min(MAX_AUDIBLE_RANGE_M, synthesis.ONE_SHOT_SOUNDS[name].full_scale_m / _MIN_GAIN)
        distance_m = math.dist(location_ecef_m, listener.location_ecef_m)
        if distance_m < range_m and len(self._propagating) < _MAX_PROPAGATING_SOUNDS:
            self._propagating.append(_OneShotSound(name, location_ecef_m))

    def render_block(self, sample_count: int, listener: ListenerPose, engines: Iterable[EngineSource] = ()) -> Array:
        """Return the next 16-bit samples, in shape (sample_count, 2). An engine that is no longer listed fades out."""
        block = np.zeros((sample_count, 2))
        self._start_arrived_sounds(sample_count, listener)
        self._mix_one_shots(block)
        self._mix_engines(block, listener, engines)
        return clip_samples(np.tanh(block) * FULL_SCALE)

    def _start_arrived_sounds(self, sample_count: int, listener: ListenerPose) -> None:
        """Start to play each propagating sound that reaches `listener` within the next `sample_count` samples."""
        still_propagating = []
        for sound in self._propagating:
            delay_s = math.dist(sound.location_ecef_m, listener.location_ecef_m) / SPEED_OF_SOUND_MPS - sound.age_s
            delay_samples = max(0, round(delay_s * RATE_HZ))
            if delay_samples < sample_count:
                self._playing.append(_start_one_shot(sound, listener, delay_samples))
            elif sound.age_s < MAX_AUDIBLE_RANGE_M / SPEED_OF_SOUND_MPS:
                sound.age_s += sample_count / RATE_HZ
                still_propagating.append(sound)
        self._propagating = still_propagating
        del self._playing[:-_MAX_PLAYING_SOUNDS]

    def _mix_one_shots(self, block: Floats) -> None:
        for sound in self._playing:
            block[: len(sound.remaining_samples)] += np.outer(sound.remaining_samples[: len(block)], sound.gains)
            sound.remaining_samples = sound.remaining_samples[len(block) :]
        self._playing = [sound for sound in self._playing if len(sound.remaining_samples)]

    def _mix_engines(self, block: Floats, listener: ListenerPose, engines: Iterable[EngineSource]) -> None:
        sample_count = len(block)
        previous_loops = self._loops
        self._loops = {}
        for engine in engines:
            current_offset_m = engine.location_ecef_m - listener.location_ecef_m
            offset_m = _compute_emission_offset(current_offset_m, engine.velocity_ecef_mps)
            full_scale_m = synthesis.ENGINE_SOUNDS[engine.name].full_scale_m
            distance_m, gains = _compute_gains(offset_m, listener, full_scale_m, _MAX_ENGINE_GAIN)
            loop = previous_loops.pop(engine.key, None)
            if loop is None:
                start_position = engine.key % 997 * 41.0  # keeps engines of the same kind out of phase
                loop = _LoopingSound(engine.name, start_position, np.zeros(2), distance_m)
            speed_factor = 1 + min(0.4, math.hypot(*engine.velocity_ecef_mps) / 60)
            doppler_factor = 1 - (distance_m - loop.distance_m) / (SPEED_OF_SOUND_MPS * sample_count / RATE_HZ)
            pitch = speed_factor * max(0.4, min(doppler_factor, 2.5))
            block += _render_loop(loop, sample_count, pitch, gains)
            loop.distance_m = distance_m
            self._loops[engine.key] = loop
        for stopped_loop in previous_loops.values():
            block += _render_loop(stopped_loop, sample_count, 1.0, np.zeros(2))


def _start_one_shot(sound: _OneShotSound, listener: ListenerPose, delay_samples: int) -> _PlayingSound:
    """Return `sound` filtered and attenuated for its distance, after `delay_samples` of silence."""
    offset_m = sound.location_ecef_m - listener.location_ecef_m
    full_scale_m = synthesis.ONE_SHOT_SOUNDS[sound.name].full_scale_m
    distance_m, gains = _compute_gains(offset_m, listener, full_scale_m, _MAX_ONE_SHOT_GAIN)
    octaves = round(math.log(max(distance_m / _UNFILTERED_RANGE_M, 1), 4))
    samples = synthesis.synthesize_one_shot(sound.name, _MAX_CUTOFF_HZ / 2**octaves)
    return _PlayingSound(np.pad(samples, (delay_samples, 0)), gains)


def _compute_emission_offset(offset_m: Floats, velocity_mps: Floats) -> Floats:
    """Return the offset from the listener at which a source of constant velocity emitted the sound that arrives now.

    The speed is limited to Mach 0.9, so that the quadratic equation of the delay has one positive root.
    """
    velocity_mps = velocity_mps * min(1, 0.9 * SPEED_OF_SOUND_MPS / (math.hypot(*velocity_mps) + 1e-9))
    quadratic_term = SPEED_OF_SOUND_MPS**2 - velocity_mps @ velocity_mps
    half_linear_term = offset_m @ velocity_mps
    discriminant = half_linear_term**2 + quadratic_term * (offset_m @ offset_m)
    delay_s = (math.sqrt(discriminant) - half_linear_term) / quadratic_term
    emission_offset_m: Floats = offset_m - velocity_mps * delay_s
    return emission_offset_m


def _compute_gains(
    offset_m: Floats, listener: ListenerPose, full_scale_m: float, max_gain: float
) -> tuple[float, Floats]:
    """Return the distance in metres, and the left and right gains with constant-power panning."""
    distance_m = math.hypot(*offset_m)
    pan_rad = np.pi / 4 * (1 + _STEREO_WIDTH * float(offset_m @ listener.right_ecef) / max(distance_m, 2.0))
    gain = min(max_gain, full_scale_m / (distance_m + 1e-9))
    return distance_m, gain * np.array([math.cos(pan_rad), math.sin(pan_rad)])


def _render_loop(loop: _LoopingSound, sample_count: int, pitch: float, gains: Floats) -> Floats:
    """Return the next stereo samples of `loop` at `pitch` times its normal speed, and ramp its gains to `gains`."""
    waveform = synthesis.synthesize_engine_loop(loop.name)
    whole_positions, fractions = np.divmod(loop.sample_position + pitch * np.arange(sample_count), 1)
    indices = whole_positions.astype(np.intp)
    lower_values = waveform.take(indices, mode="wrap")
    upper_values = waveform.take(indices + 1, mode="wrap")
    mono = lower_values + (upper_values - lower_values) * fractions
    stereo: Floats = np.linspace(loop.gains, gains, sample_count) * mono[:, None]
    loop.sample_position = (loop.sample_position + pitch * sample_count) % len(waveform)
    loop.gains = gains
    return stereo
