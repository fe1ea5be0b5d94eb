"""A rate that was given once survives the sets of other fields, and sets take effect at once."""

import math

import numpy as np
import pytest

from disworld.components import State
from disworld.node import Node
from disworld.protocol.spatial import local_to_dis_angles
from support.nodes import ORIGIN_ECEF_M, list_frame_times

NORTH_DEG = 1 / 110_574.3  # a metre, at the equator


def run_with_sets(spawn_fields, get_fields, between_frames, seconds=10):
    """Spawn an entity, set `get_fields(now)` in every frame for `seconds`, and return its node and its `State`."""
    node = Node(offline=True, rate=20)
    state = node.spawn(**spawn_fields)[State]
    if between_frames:
        for now in list_frame_times(0, seconds, 20):
            state.set(**get_fields(now))
            node.step(now)
    else:
        for frame in node.frames(seconds):
            state.set(**get_fields(frame.now))
    return node, state


@pytest.mark.parametrize("between_frames", [False, True])
@pytest.mark.parametrize("name", ["roll_deg", "pitch_deg", "heading_deg", "climb_mps", "alt_m"])
def test_an_acceleration_survives(name, between_frames):
    spawn_fields = {"speed_mps": 10, "acceleration_ecef_mps2": (0, 0, 2)}
    change_per_s = 0 if name in ("heading_deg", "climb_mps") else 1
    node, state = run_with_sets(spawn_fields, lambda now: {name: change_per_s * now}, between_frames)
    assert (state.speed_mps, state.location_ecef_m[2]) == pytest.approx((30, 200), abs=0.01)
    node.run(5)
    assert state.speed_mps == pytest.approx(40, abs=0.01)


@pytest.mark.parametrize("between_frames", [False, True])
@pytest.mark.parametrize("fields", [{"roll_deg": 0}, {"lat_deg": 0}, {"alt_m": 5}, {"speed_mps": 3}])
def test_a_yaw_rate_survives(fields, between_frames):
    spawn_fields = {"angular_velocity_radps": (0, 0, math.radians(9))}
    node, state = run_with_sets(spawn_fields, lambda now: fields, between_frames)
    assert state.heading_deg == pytest.approx(90, abs=0.01)
    node.run(5)
    assert state.heading_deg == pytest.approx(135, abs=0.01)


def test_a_repeated_heading_replaces_a_given_yaw_rate():
    node, state = run_with_sets({"angular_velocity_radps": (0, 0, 1)}, lambda now: {"heading_deg": 2 * now}, False)
    node.run(5)
    assert state.heading_deg == pytest.approx(20)


@pytest.mark.parametrize("between_frames", [False, True])
@pytest.mark.parametrize(
    "get_fields",
    [
        lambda now: {"roll_deg": now},
        lambda now: {"lat_deg": 50 * now * NORTH_DEG},
        lambda now: {"lat_deg": 50 * now * NORTH_DEG, "lon_deg": 0},
    ],
)
def test_a_climb_survives(get_fields, between_frames):
    _, state = run_with_sets({"alt_m": 1000, "speed_mps": 50, "climb_mps": 5}, get_fields, between_frames)
    assert (state.alt_m, state.climb_mps) == pytest.approx((1050, 5), abs=0.02)


def test_a_height_after_a_location_keeps_that_location_valid_at_the_next_frame():
    node = Node(offline=True)
    state = node.spawn()[State]
    for now in list_frame_times(0, 2, 20):
        state.location_ecef_m = np.add(ORIGIN_ECEF_M, (100, 30 * now, 0))
        state.alt_m = 0
        node.step(now)
    assert (state.location_ecef_m[1], state.alt_m, state.speed_mps) == pytest.approx((60, 0, 30), abs=0.01)


def test_an_incremented_location_that_is_clamped_to_a_height_does_not_run_away():
    node = Node(offline=True, rate=20)
    state = node.spawn()[State]
    for _ in node.frames(3):
        state.location_ecef_m = np.add(state.location_ecef_m, (0, 1, 0))
        state.alt_msl_m = 5
    assert (state.alt_msl_m, state.speed_mps) == pytest.approx((5, 20), abs=0.01)


def test_a_set_value_reads_back_exactly():
    node = Node(offline=True)
    fields = {"lat_deg": 39.83, "lon_deg": -84.05, "alt_m": 900, "heading_deg": 90, "roll_deg": 7, "speed_mps": 50}
    state = node.spawn(**fields)[State]
    assert {name: getattr(state, name) for name in fields} == fields
    state.set(heading_deg=-10, alt_msl_m=1)
    assert (state.heading_deg, state.alt_msl_m, state.lat_deg) == (350, 1, 39.83)


@pytest.mark.parametrize("between_frames", [False, True])
def test_a_repeated_roll_with_a_given_yaw_rate_changes_neither_pitch_nor_course(between_frames):
    spawn_fields = {"lat_deg": 45, "heading_deg": 90, "speed_mps": 200, "angular_velocity_radps": (0, 0, 0.01)}
    _, state = run_with_sets(spawn_fields, lambda now: {"roll_deg": 0}, between_frames, 30)
    assert (state.pitch_deg, state.speed_mps, state.lat_deg) == pytest.approx((0, 200, 45), abs=1e-4)


@pytest.mark.parametrize("between_frames", [False, True])
def test_a_course_follows_the_heading_of_an_ecef_orientation(between_frames):
    def get_fields(now):
        return {"orientation_ecef_rad": local_to_dis_angles(0, 0, heading_deg=9 * now)}

    _, state = run_with_sets({"speed_mps": 30}, get_fields, between_frames)
    assert state.velocity_ecef_mps == pytest.approx((0, 30, 0), abs=0.01)


@pytest.mark.parametrize("between_frames", [False, True])
def test_a_repeated_longitude_keeps_the_latitude_and_the_heading(between_frames):
    _, state = run_with_sets({"lat_deg": 45}, lambda now: {"lon_deg": 0.003 * now}, between_frames, 30)
    assert (state.lat_deg, state.heading_deg) == pytest.approx((45, 0), abs=1e-9)


@pytest.mark.parametrize("between_frames", [False, True])
def test_a_repeated_latitude_keeps_the_eastward_speed(between_frames):
    spawn_fields = {"heading_deg": 90, "speed_mps": 30}
    _, state = run_with_sets(spawn_fields, lambda now: {"lat_deg": 30 * now * NORTH_DEG}, between_frames, 30)
    assert (state.location_ecef_m[1], state.velocity_ecef_mps[1]) == pytest.approx((900, 30), abs=0.01)


@pytest.mark.parametrize("between_frames", [False, True])
def test_a_latitude_stops_when_only_the_longitude_is_still_set(between_frames):
    def get_fields(now):
        return {"lon_deg": 1e-4 * now, "lat_deg": 20 * now * NORTH_DEG} if now < 5.01 else {"lon_deg": 1e-4 * now}

    _, state = run_with_sets({}, get_fields, between_frames)
    assert state.entity.get_location()[2] == pytest.approx(100, abs=0.01)


@pytest.mark.parametrize(("name", "step"), [("orientation_ecef_rad", 0.01), ("velocity_ecef_mps", 0.1)])
def test_an_incremented_ecef_vector_does_not_run_away_while_a_position_is_set(name, step):
    node = Node(offline=True, rate=20)
    state = node.spawn(orientation_ecef_rad=(0, 0, 0), velocity_ecef_mps=(0, 0, 0))[State]
    frame_count = 0
    for _ in node.frames(3):
        state.set(lat_deg=0, lon_deg=0, alt_m=0)
        state.set(**{name: np.add(getattr(state, name), (step, 0, 0))})
        frame_count += 1
    assert getattr(state, name) == pytest.approx((frame_count * step, 0, 0), abs=1e-6)


def test_an_ecef_orientation_reads_as_rotated_after_a_new_latitude():
    node = Node(offline=True)
    state = node.spawn()[State]
    state.orientation_ecef_rad = local_to_dis_angles(0, 0, heading_deg=30)
    state.lat_deg = 60
    expected = pytest.approx(local_to_dis_angles(60, 0, heading_deg=30))
    assert state.orientation_ecef_rad == expected
    node.step(0)
    assert state.orientation_ecef_rad == expected


def test_an_omitted_heading_of_north_does_not_read_as_360():
    node = Node(offline=True)
    entities = node.spawn_many(50, lat_deg=np.linspace(-80, 80, 50), lon_deg=20)
    node.step(0)
    node.world.local.set(roll_deg=1)
    assert max(entity[State].heading_deg for entity in entities) < 1e-6
