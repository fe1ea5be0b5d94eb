"""Setting some fields repeatedly changes only those, whatever rates are estimated from them."""

import math
import random

import numpy as np
import pytest

from disworld.components import State
from disworld.node import Node
from support.nodes import ORIGIN_ECEF_M, NodeHarness, list_frame_times

RATES_PER_S = {
    "heading_deg": 50,
    "roll_deg": 30,
    "pitch_deg": 2,
    "speed_mps": 3,
    "climb_mps": 1,
    "alt_m": 5,
    "lon_deg": 1e-3,
}


@pytest.mark.parametrize(("interval_frames", "use_arrays"), [(1, False), (1, True), (10, False)])
@pytest.mark.parametrize(
    "names", [*zip(RATES_PER_S), ("heading_deg", "speed_mps"), ("lon_deg", "alt_m", "heading_deg")]
)
def test_repeated_increments_of_a_field_add_up_exactly(names, interval_frames, use_arrays):
    """Adds at `RATES_PER_S`, in every frame or in some, through a handle or through columns."""
    harness = NodeHarness(rate=10)
    state = harness.node.spawn(lat_deg=50, alt_m=900, speed_mps=0 if "lon_deg" in names else 20)[State]
    local = harness.world.local
    expected = {name: getattr(state, name) for name in names}
    for frame_index, _ in enumerate(harness.node.frames(4)):
        if frame_index % interval_frames != 0:
            continue
        for name in names:
            step = RATES_PER_S[name] * interval_frames / 10
            expected[name] += step
            if use_arrays:
                local.set(**{name: getattr(local.columns(), name) + step})
            else:
                setattr(state, name, getattr(state, name) + step)
    [observed] = harness.node.snapshot()
    for name, value in expected.items():
        assert getattr(state, name) == pytest.approx(value, rel=1e-3)
        assert observed.get(name, value) == pytest.approx(value, rel=1e-3)


def test_increments_of_a_vector_in_every_frame_add_up_exactly():
    harness = NodeHarness()
    state = harness.node.spawn(location_ecef_m=ORIGIN_ECEF_M)[State]
    for frame in harness.node.frames(3):
        state.location_ecef_m = np.add(state.location_ecef_m, (0, 30 * frame.dt, 0))
    assert state.location_ecef_m - ORIGIN_ECEF_M == pytest.approx((0, 90, 0))
    assert state.velocity_ecef_mps == pytest.approx((0, 30, 0), abs=1e-5)


def test_a_field_set_once_is_extrapolated_while_another_is_set_repeatedly():
    harness = NodeHarness()
    state = harness.node.spawn(heading_deg=90, speed_mps=100)[State]
    state.set(lon_deg=1, alt_m=0)
    for frame in harness.node.frames(2):
        state.alt_m += 5 * frame.dt
    assert (state.lon_deg, state.alt_m) == pytest.approx((1 + 200 / 111_320, 10), abs=1e-5)


@pytest.mark.parametrize("seed", range(3))
def test_presses_of_two_keys_at_any_times_add_up(seed):
    rng = random.Random(seed)
    harness = NodeHarness(rate=20)
    expected = {"heading_deg": 10, "roll_deg": 0}
    state = harness.node.spawn(lat_deg=40, **expected)[State]
    for _ in harness.node.frames(10):
        if rng.random() < 0.3:
            name = rng.choice(list(expected))
            expected[name] += 1
            setattr(state, name, getattr(state, name) + 1)
    harness.node.run(5)
    assert (state.heading_deg, state.roll_deg) == pytest.approx(tuple(expected.values()))


def test_a_rocking_boat_keeps_its_heading():
    harness = NodeHarness(rate=10)
    state = harness.node.spawn(lat_deg=40, heading_deg=90, speed_mps=8)[State]
    for frame in harness.node.frames(10):
        state.set(pitch_deg=5 * math.sin(frame.now), roll_deg=15 * math.cos(frame.now))
    assert (state.heading_deg, state.lat_deg) == pytest.approx((90, 40), abs=1e-6)


def test_pitching_over_the_vertical_is_one_smooth_loop():
    harness = NodeHarness(rate=10)
    state = harness.node.spawn(pitch_deg=72)[State]
    for _ in harness.node.frames(1.1):
        state.pitch_deg += 3
    [observed] = harness.node.snapshot()
    assert (observed["pitch_deg"], observed["heading_deg"], abs(observed["roll_deg"])) == pytest.approx((72, 180, 180))


@pytest.mark.parametrize("interval_frames", [1, 5])
def test_a_vehicle_clamped_to_a_slope_still_steers_and_sends_its_climb(interval_frames):
    harness = NodeHarness(rate=10)
    state = harness.node.spawn(speed_mps=10)[State]
    for frame_index, frame in enumerate(harness.node.frames(12)):
        if frame_index % interval_frames == 0:
            state.alt_m = 2 * frame.now
        if frame.now >= 4:
            state.heading_deg = 90
    assert harness.get_offset_m(state.entity.id) == pytest.approx((24, 80, 40), abs=0.01)
    assert harness.get_sent_pdus()[-1].velocity_mps == pytest.approx((2, 10, 0), abs=0.01)
    harness.node.run(3)
    assert (state.alt_m, state.climb_mps, state.speed_mps) == pytest.approx((24, 0, 10), abs=0.01)


def test_positions_give_a_velocity_beside_a_compass_that_is_read_more_often():
    harness = NodeHarness()
    state = harness.node.spawn()[State]
    for frame_index, now in enumerate(list_frame_times(0, 6, 10)):
        if frame_index % 10 == 0:
            state.location_ecef_m = ORIGIN_ECEF_M + np.array([0, 0, 11 * now])
        state.heading_deg = 0
        harness.step(now)
    assert harness.get_sent_pdus()[-1].velocity_mps == pytest.approx((0, 0, 11), abs=1e-3)


def test_an_entity_braked_in_steps_does_not_reverse():
    harness = NodeHarness(rate=10)
    north_m = []
    state = harness.node.spawn(speed_mps=20)[State]
    for frame_index, _ in enumerate(harness.node.frames(9)):
        if frame_index % 10 == 0 and state.speed_mps > 0:
            state.speed_mps = max(0, state.speed_mps - 4)
        north_m.append(state.location_ecef_m[2])
    assert np.diff(north_m).min() > -1e-6 and north_m[41] == pytest.approx(north_m[-1])


@pytest.mark.parametrize("name", ["alt_m", "roll_deg"])
def test_a_negative_speed_survives_sets_of_other_fields(name):
    harness = NodeHarness(rate=10)
    state = harness.node.spawn(speed_mps=-5)[State]
    for frame in harness.node.frames(1):
        setattr(state, name, frame.now)
    assert harness.get_offset_m(state.entity.id)[2] == pytest.approx(-5)


def test_a_course_follows_its_nose_over_the_vertical():
    harness = NodeHarness()
    state = harness.node.spawn(speed_mps=5, pitch_deg=100)[State]
    assert (state.heading_deg, state.velocity_ecef_mps[2]) == pytest.approx((180, -5))


def test_a_snapshot_shows_what_a_receiver_does_between_sets():
    harness = NodeHarness()
    receiver = Node(transport=harness.network.transport())
    state = harness.node.spawn()[State]
    for frame_index, now in enumerate(list_frame_times(0, 4.9, 10)):
        if frame_index % 10 == 0:
            state.location_ecef_m = ORIGIN_ECEF_M + np.array([0, 50 * now, 0])
        harness.step(now)
        receiver.step(now)
    observed = [node.snapshot()[0]["location_ecef_m"][1] for node in (harness.node, receiver)]
    assert (*observed, state.location_ecef_m[1]) == pytest.approx((245, 245, 200), abs=0.01)


NORTH_DEG = 1 / 110_574  # a metre, at the equator
COURSE = {"alt_m": 1000, "speed_mps": 50}


def make_climb_driver(final_fields):
    def get_fields(now):
        if now <= 5:
            return {"alt_m": 1000 + 5 * now}
        return final_fields if now < 5.15 else {}

    return get_fields


def get_curve_fields(now):
    if now > 5:
        return {"speed_mps": 0} if now < 5.15 else {}
    return {"lat_deg": 250 * math.sin(now / 5) * NORTH_DEG, "lon_deg": 250 * (1 - math.cos(now / 5)) * NORTH_DEG}


MIXED_DRIVERS = {
    "a height beside a straight line": (
        {"alt_m": 1000, "velocity_ecef_mps": (0, 0, 50)},
        lambda now: {"alt_m": 1000 + 2 * now},
        {"speed_mps": 50, "climb_mps": 2},
    ),
    "a height more often than the position": (
        COURSE,
        lambda now: {"alt_m": 1000} | ({} if round(now * 10) % 10 else {"lat_deg": 40 * now * NORTH_DEG, "lon_deg": 0}),
        {"speed_mps": 40},
    ),
    "a height and a speed": (COURSE, lambda now: {"alt_m": 1000 + 5 * now, "speed_mps": 50}, {"climb_mps": 5}),
    "a roll beside a given yaw rate": (
        {"angular_velocity_radps": (0, 0, math.radians(9))},
        lambda now: {"roll_deg": 0},
        {"heading_deg": 90},
    ),
    "a position beside a given climb": (
        COURSE | {"climb_mps": 5},
        lambda now: {"lat_deg": 50 * now * NORTH_DEG, "lon_deg": 0},
        {"alt_m": 1050},
    ),
    "a jet's roll, once a second": (
        COURSE | {"speed_mps": 600, "heading_deg": 90, "lat_deg": 60},
        lambda now: {} if round(now * 10) % 10 else {"roll_deg": 0},
        {"alt_m": 1000},
    ),
    "a stop after a curve": (COURSE, get_curve_fields, {"speed_mps": 0}),
    "a jump after a turn": (
        COURSE,
        lambda now: {"heading_deg": 9 * now} if now <= 5 else {"lat_deg": 30, "lon_deg": 80} if now < 5.15 else {},
        {"heading_deg": 45, "pitch_deg": 0, "climb_mps": 0},
    ),
    "a jump after a climb": (
        COURSE,
        make_climb_driver({"lat_deg": 0, "lon_deg": 0.01}),
        {"alt_m": 1025, "speed_mps": 50},
    ),
    "a speed after a climb": (
        COURSE,
        make_climb_driver({"speed_mps": 80}),
        {"alt_m": 1025, "climb_mps": 0, "speed_mps": 80},
    ),
}


@pytest.mark.parametrize(("start", "get_fields", "expected"), MIXED_DRIVERS.values(), ids=MIXED_DRIVERS)
def test_mixed_ways_of_driving_reach_a_receiver(start, get_fields, expected):
    harness = NodeHarness(rate=10, position_threshold=0.2)
    receiver = Node(transport=harness.network.transport())
    entity = harness.node.spawn(**start)
    for frame in harness.node.frames(10):
        fields = get_fields(round(frame.now, 6))
        if fields:
            entity[State].set(**fields)
        receiver.step(frame.now)
    observed = receiver.world[entity.id][State]
    assert {name: getattr(observed, name) for name in expected} == pytest.approx(expected, abs=1)
