"""Corrections are spread over the convergence time, or over less in a manoeuvre."""

import math

import numpy as np
import pytest

from disworld.components import DeadReckonData, State
from disworld.node import CaptureTransport, Node
from disworld.protocol.spatial import rotations
from support.nodes import FROZEN, NodeHarness, build_entity_state, list_frame_times
from support.prerequisites import get_data_path


def test_exact_updates_change_nothing():
    harness = NodeHarness()
    east_positions_m = []
    for now in list_frame_times(0, 21):
        harness.step(
            now, *[build_entity_state(at=(0, 100 * now, 0), velocity=(0, 100, 0), stamp_s=now)] * (now % 5 == 0)
        )
        east_positions_m.append(harness.get_offset_m()[1])
    assert np.diff(east_positions_m) == pytest.approx(100 / 60, abs=1e-3)


def test_a_correction_fades_within_half_a_second():
    harness = NodeHarness()
    harness.step(0, build_entity_state(angles=(math.radians(175), 0, 0)))
    harness.step(1, build_entity_state(at=(0, 10, 0), angles=(math.radians(-175), 0, 0)))
    entity = harness.world["1:2:3"]
    assert entity[DeadReckonData].predicted_ecef_m[1] == 10
    for now in list_frame_times(1, 1.6):
        harness.step(now)
        fraction = min(1, (now - 1) / 0.5)
        assert harness.get_offset_m()[1] == pytest.approx(10 * fraction, abs=1e-4)
        assert math.degrees(entity[State].orientation_ecef_rad[0]) % 360 == pytest.approx(175 + 10 * fraction, abs=0.01)
    assert harness.get_offset_m()[1] == 10


def test_a_correction_during_a_fade_makes_no_jump():
    harness = NodeHarness()
    east_positions_m = []
    updates = {0: 0, 1: 10, 1.25: -10}
    for now in list_frame_times(0, 2):
        harness.step(now, *[build_entity_state(at=(0, updates[now], 0))] if now in updates else [])
        east_positions_m.append(harness.get_offset_m()[1])
    assert np.abs(np.diff(east_positions_m)).max() < 0.51
    assert east_positions_m[-1] == -10


def test_a_teleport_is_applied_without_convergence():
    harness = NodeHarness()
    harness.step(0, build_entity_state())
    harness.step(0.9, build_entity_state(at=(0, 10, 0)))
    harness.step(1, build_entity_state(at=(0, 5000, 0), angles=(1, 0, 0)))
    assert harness.get_offset_m()[1] == 5000
    assert harness.world["1:2:3"][State].orientation_ecef_rad == pytest.approx((1, 0, 0))


@pytest.mark.parametrize("seed", range(3))
def test_attitudes_are_smooth_and_do_not_depend_on_when_they_are_read(seed):
    """Updates come in bursts and after silences, with any algorithm, frozen or not, and each is a correction."""
    rng = np.random.default_rng(seed)
    always_read = NodeHarness()
    rarely_read = NodeHarness()
    before = None
    for now in list_frame_times(0, 4):
        updates = [
            build_entity_state(
                (1, 2, number),
                angles=rng.uniform(-0.3, 0.3, 3),
                rates=rng.uniform(-0.2, 0.2, 3),
                algorithm=rng.integers(1, 10),
                appearance=FROZEN * (rng.random() < 0.2),
                stamp_s=now,
            )
            for number in range(1, 9)
            if not now or rng.random() < number**2 / 400
        ]
        always_read.step(now, *updates)
        rarely_read.step(now, *updates)
        orientations = always_read.world.columns().orientation_ecef_rad
        assert before is None or np.abs(orientations - before).max() < 0.04
        before = orientations
        if rng.random() < 0.05:
            assert rarely_read.world.columns().orientation_ecef_rad == pytest.approx(orientations, abs=1e-6)


def test_an_exact_update_does_not_prolong_a_fade():
    harness = NodeHarness()
    corrected = {"at": (0, 10, 0), "angles": (0.5, 0, 0)}
    harness.step(0, build_entity_state())
    harness.step(1, build_entity_state(**corrected, stamp_s=1))
    harness.step(1.4, build_entity_state(**corrected, stamp_s=1.4))
    harness.step(1.5)
    assert harness.get_offset_m()[1] == pytest.approx(10, abs=1e-5)
    assert harness.world["1:2:3"][State].orientation_ecef_rad == pytest.approx((0.5, 0, 0), abs=1e-6)


def measure_attitude_lags_deg(world):
    """Return the angle between each remote entity's displayed attitude and its unsmoothed one."""
    remote = world.remote
    turns = rotations.compute_turn(remote.get_attitudes(), remote.predict_attitudes(slice(None), remote.now))
    return np.degrees(np.linalg.norm(turns, axis=0))


@pytest.mark.parametrize("rate", [20, 60, 200])
def test_the_aircraft_and_missiles_of_a_mixr_air_combat_stay_within_six_degrees(rate):
    capture = get_data_path("cases/captures/mixr-v6-air-combat.pcap")
    with Node(transport=CaptureTransport(capture), rate=rate) as node:
        max_lag_deg = max(measure_attitude_lags_deg(frame.world).max(initial=0) for frame in node.frames(36))
    assert 3 < max_lag_deg < 6


@pytest.mark.parametrize("frames_per_update", [1, 3, 12])
def test_repeated_corrections_do_not_accumulate_if_the_sender_gives_no_rates(frames_per_update):
    harness = NodeHarness()
    for index, now in enumerate(list_frame_times(0, 3)):
        update_count, remainder = divmod(index, frames_per_update)
        state = build_entity_state(at=(0, update_count, 0), angles=(0, 0, math.radians(3 * update_count)), stamp_s=now)
        harness.step(now, *[state] * (remainder == 0))
        max_correction_count = 2 if update_count < 3 else 1.001
        assert update_count - harness.get_offset_m()[1] <= max_correction_count
        assert measure_attitude_lags_deg(harness.world) <= 3 * max_correction_count


def test_a_fade_takes_as_long_as_its_error_took_to_grow():
    """The entity accelerates from rest at 1 s, and is corrected at 1.2 s and then moves steadily."""
    harness = NodeHarness()
    updates = {0: {}, 120: {"at": (0, 1, 0), "velocity": (0, 10, 0), "angles": (0, 0, 0.05), "rates": (0.5, 0, 0)}}
    lags = {}
    for index in range(140):
        now = index / 100
        harness.step(now, *[build_entity_state(**updates[index], algorithm=4, stamp_s=now)] if index in updates else [])
        location_lag_m = harness.world["1:2:3"][DeadReckonData].predicted_ecef_m[1] - harness.get_offset_m()[1]
        lags[index] = (location_lag_m, math.radians(measure_attitude_lags_deg(harness.world).item()))
    assert lags[120] == pytest.approx((0.9, 0.045), abs=1e-4)  # without the growth of the last frame
    assert lags[129] == pytest.approx((0.45, 0.0225), abs=1e-4)
    assert lags[139] == pytest.approx((0, 0), abs=1e-4)


def test_a_small_correction_in_the_same_direction_does_not_cut_short_a_large_fade():
    harness = NodeHarness()
    harness.step(0, build_entity_state())
    harness.step(1, build_entity_state(at=(0, 50, 0), angles=(0.7, 0, 0), stamp_s=1))
    harness.step(1.02, build_entity_state(at=(0, 50.01, 0), angles=(0.701, 0, 0), stamp_s=1.02))
    harness.step(1.1)
    assert harness.get_offset_m()[1] < 11
    assert harness.world["1:2:3"][State].orientation_ecef_rad[0] < 0.15


@pytest.mark.parametrize(("interval_s", "expected_lag_deg"), [(0.05, 0), (1, 180)])
def test_a_reversed_attitude_is_smoothed_unless_it_follows_at_once(interval_s, expected_lag_deg):
    harness = NodeHarness()
    harness.step(0, build_entity_state())
    harness.step(interval_s, build_entity_state(angles=(math.pi, 0, 0), stamp_s=interval_s))
    assert measure_attitude_lags_deg(harness.world) == pytest.approx([expected_lag_deg], abs=1e-3)


@pytest.mark.parametrize(("convergence_time", "expected_fractions"), [(0, [1, 1, 1]), (2, [0, 0.5, 1])])
def test_the_convergence_time_is_a_setting(convergence_time, expected_fractions):
    harness = NodeHarness(convergence_time=convergence_time)
    harness.step(0, build_entity_state())
    for now, fraction in enumerate(expected_fractions, 1):
        harness.step(now, *[build_entity_state(at=(0, 10, 0), angles=(0.1, 0, 0), stamp_s=1)] * (now == 1))
        entity = harness.world["1:2:3"]
        assert harness.get_offset_m()[1] == pytest.approx(10 * fraction)
        assert entity[State].orientation_ecef_rad[0] == pytest.approx(0.1 * fraction, abs=1e-4)
        assert entity[DeadReckonData].predicted_orientation_ecef_rad == pytest.approx((0.1, 0, 0))
