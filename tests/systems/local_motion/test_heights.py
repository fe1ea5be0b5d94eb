"""`alt_msl_m` beside `alt_m`, and the height that an entity keeps as it moves."""

import json
import math
import random

import numpy as np
import pytest
from pyproj import Transformer

from disworld.components import EntityInfo, State
from disworld.components.snapshot import iter_snapshot_json
from disworld.node import Node
from disworld.protocol.spatial.geoid import compute_geoid_height_m
from support.nodes import FROZEN, NodeHarness, build_entity_state

HEIGHTS = ["alt_m", "alt_msl_m"]
# NGA's published EGM96 test point, where sea level is 43.575 m below the ellipsoid.
TEST_POINT = {"lat_deg": 46.874319, "lon_deg": 102.448729}
TEST_POINT_SEA_LEVEL_M = -43.575
# South of the Puerto Rico Trench, where the geoid rises southwards by over 0.1 m per km.
SLOPE = {"lat_deg": 19.0, "lon_deg": -66.5}
METRES_PER_DEGREE = 110_700


def spawn_with_height(node):
    return node.spawn(**TEST_POINT, alt_msl_m=100)


def spawn_many_with_height(node):
    return node.spawn_many(2, **TEST_POINT, alt_msl_m=[0, 100])[1]


def assign_height(node):
    entity = node.spawn(**TEST_POINT)
    entity[State].alt_msl_m = 100
    return entity


def set_height_then_position(node):
    entity = node.spawn()
    entity[State].set(alt_msl_m=100)
    entity[State].set(**TEST_POINT)
    return entity


def set_height_array(node):
    entity = node.spawn()
    node.world.local.set(**TEST_POINT, alt_msl_m=np.array([100]))
    return entity


@pytest.mark.parametrize(("terrain_offset", "sea_level_m"), [(None, TEST_POINT_SEA_LEVEL_M), (0, 0), (12.5, 12.5)])
@pytest.mark.parametrize(
    "create", [spawn_with_height, spawn_many_with_height, assign_height, set_height_then_position, set_height_array]
)
def test_height_above_sea_level_is_sent_above_the_ellipsoid(create, terrain_offset, sea_level_m):
    harness = NodeHarness(terrain_offset=terrain_offset)
    state = create(harness.node)[State]
    assert state.alt_msl_m == pytest.approx(100, abs=1e-6)
    assert state.alt_m == pytest.approx(100 + sea_level_m, abs=0.1)
    harness.step(0)
    _, _, sent_alt_m = Transformer.from_crs(4978, 4979).transform(*harness.get_sent_pdus()[-1].location_ecef_m)
    assert sent_alt_m == pytest.approx(100 + sea_level_m, abs=0.1)


def test_local_and_remote_heights_are_read_from_handles_columns_and_snapshots():
    harness = NodeHarness(id="1:1")
    harness.node.spawn(**TEST_POINT)
    harness.step(0, build_entity_state(at=(50, 0, 0)))
    expected = pytest.approx([-TEST_POINT_SEA_LEVEL_M, 50 - 17.16], abs=0.1)
    assert [entity[State].alt_msl_m for entity in harness.world] == expected
    assert harness.world.columns().alt_msl_m.tolist() == expected
    assert harness.world.columns().alt_m.tolist() == pytest.approx([0, 50], abs=1e-6)
    for snapshot in (harness.node.snapshot(), json.loads(b"".join(iter_snapshot_json(harness.world)))):
        assert [entry["alt_msl_m"] for entry in snapshot] == expected
        assert list(snapshot[0])[-2:] == ["roll_deg", "alt_msl_m"]


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"alt_m": 1, "alt_msl_m": 1}, "either alt_m or alt_msl_m, not both"),
        ({"location_ecef_m": (7e6, 0, 0), "alt_msl_m": 1}, "either location_ecef_m or alt_msl_m, not both"),
        ({"alt_msl_m": math.nan}, "alt_msl_m must be within"),
    ],
)
def test_conflicting_or_invalid_heights_are_named(fields, message):
    node = Node(offline=True)
    state = node.spawn()[State]
    for call in (node.spawn, state.set, node.world.local.set, lambda **fields: node.spawn_many(2, **fields)):
        with pytest.raises((TypeError, ValueError), match=message):
            call(**fields)
    assert len(node.world) == 1


@pytest.mark.parametrize("seed", range(4))
def test_jumps_keep_the_height_that_was_given_last(seed):
    rng = random.Random(seed)
    node = Node(offline=True)
    state = node.spawn()[State]
    expected = {"lat_deg": 0, "lon_deg": 0, "alt_m": 0}
    for _ in range(120):
        name = rng.choice(["lat_deg", "lon_deg", *HEIGHTS])
        if name in HEIGHTS:
            expected = {key: value for key, value in expected.items() if key not in HEIGHTS}
        expected[name] = rng.uniform(-80, 80)
        setattr(state, name, expected[name])
        sea_level_m = compute_geoid_height_m(expected["lat_deg"], expected["lon_deg"])
        alt_m = expected["alt_m"] if "alt_m" in expected else expected["alt_msl_m"] + sea_level_m
        for height, value in (("alt_m", alt_m), ("alt_msl_m", alt_m - sea_level_m)):
            if rng.random() < 0.3:
                assert getattr(state, height) == pytest.approx(value, abs=1e-4)
        if rng.random() < 0.1:
            node.step(node.frame.now + 3)
            node.step(node.frame.now + 0.1)
            node.step(node.frame.now + 3)


def test_ecef_location_counts_as_height_above_the_ellipsoid():
    node = Node(offline=True)
    state = node.spawn(alt_msl_m=0)[State]
    state.location_ecef_m = (6_378_137 + 5, 0, 0)
    state.set(**TEST_POINT)
    assert state.alt_m == pytest.approx(5, abs=1e-6)


def get_circle_position(now):
    return {"lat_deg": 19 + 0.01 * math.cos(now / 20), "lon_deg": -66.5 + 0.01 * math.sin(now / 20)}


def get_line_position(now):
    return {"lat_deg": 19 - 100 * now / METRES_PER_DEGREE, "lon_deg": -66.5}


DRIVERS = {
    "coasting": lambda now: {},
    "heading": lambda now: {"heading_deg": 180 + 10 * math.sin(now / 10)},
    "speed": lambda now: {"speed_mps": 100},
    "positions on a line": get_line_position,
    "positions on a circle": get_circle_position,
    "positions and speed": lambda now: get_line_position(now) | {"speed_mps": 100},
    "positions less often than headings": lambda now: {"heading_deg": 180} if now % 2 else get_line_position(now),
}


@pytest.mark.parametrize("between_frames", [False, True])
@pytest.mark.parametrize("get_fields", DRIVERS.values(), ids=DRIVERS)
def test_moving_entities_keep_their_own_kind_of_height(get_fields, between_frames):
    node = Node(offline=True, rate=1)
    states = {name: node.spawn(**SLOPE, heading_deg=180, speed_mps=100, **{name: 0})[State] for name in HEIGHTS}
    node.step(0)
    for frame in (node.step(now) for now in range(1, 61)) if between_frames else node.frames(60):
        for name, state in states.items():
            state.set(**get_fields(frame.now))
            assert getattr(state, name) == pytest.approx(0, abs=0.1)
    node.run(5)
    for name, state in states.items():
        assert getattr(state, name) == pytest.approx(0, abs=0.1)


def test_ship_stays_afloat_for_a_receiver():
    harness = NodeHarness(rate=0.2, heartbeat=5)
    receiver = Node(transport=harness.network.transport())
    ship = harness.node.spawn(**SLOPE, alt_msl_m=0, heading_deg=180, speed_mps=15)
    initial_alt_m = ship[State].alt_m
    for now in range(0, 1500, 5):
        harness.step(now)
        receiver.step(now)
        assert receiver.world[ship.id][State].alt_msl_m == pytest.approx(0, abs=0.1)
    assert ship[State].alt_m - initial_alt_m > 2
    assert ship[State].speed_mps == pytest.approx(15, abs=1e-3)


def test_height_survives_a_freeze_and_long_steps():
    node = Node(offline=True)
    ship = node.spawn(**SLOPE, alt_msl_m=0, heading_deg=180, speed_mps=15)
    for now in range(0, 400, 10):
        node.step(now)
        ship[EntityInfo].appearance ^= FROZEN
    ship[State].set(alt_msl_m=-30, speed_mps=10)
    node.step(2000)
    assert ship[State].alt_msl_m == pytest.approx(-30, abs=1e-3)


@pytest.mark.parametrize("name", HEIGHTS)
@pytest.mark.parametrize("get_fields", [DRIVERS["coasting"], get_line_position])
def test_given_climb_adds_to_the_kept_height(name, get_fields):
    node = Node(offline=True, rate=1)
    state = node.spawn(**SLOPE, heading_deg=180, speed_mps=100, climb_mps=2, **{name: 500})[State]
    for frame in node.frames(60):
        state.set(**get_fields(frame.now))
    assert getattr(state, name) == pytest.approx(620, abs=0.05)


@pytest.mark.parametrize("name", HEIGHTS)
@pytest.mark.parametrize(("interval_frames", "use_arrays"), [(1, False), (1, True), (10, False)])
def test_repeated_heights_read_as_set_imply_a_climb_and_come_to_rest(name, interval_frames, use_arrays):
    node = Node(offline=True, rate=10)
    state = node.spawn(**SLOPE, heading_deg=180, speed_mps=250, **{name: 900})[State]
    local = node.world.local
    expected_m = 900
    for index, _ in enumerate(node.frames(4)):
        if index % interval_frames == 0:
            increment_m = 0.5 * interval_frames
            expected_m += increment_m
            if use_arrays:
                local.set(**{name: getattr(local.columns(), name) + increment_m})
            else:
                setattr(state, name, getattr(state, name) + increment_m)
        if index > 20:
            assert getattr(state, name) == pytest.approx(expected_m, abs=0.06)
    assert (state.climb_mps, state.speed_mps) == pytest.approx((5, 250), abs=0.01)
    node.run(4)
    assert (getattr(state, name), state.climb_mps) == pytest.approx((expected_m, 0), abs=0.1)


def test_changing_the_kind_of_height_implies_no_climb():
    node = Node(offline=True, rate=5)
    state = node.spawn(**TEST_POINT)[State]
    sea_level_m = float(compute_geoid_height_m(**TEST_POINT))
    for index, _ in enumerate(node.frames(2)):
        if index % 2:
            state.alt_m = 100
        else:
            state.alt_msl_m = 100 - sea_level_m
        assert (state.alt_m, state.alt_msl_m, state.climb_mps) == pytest.approx((100, 100 - sea_level_m, 0), abs=1e-4)


def test_world_without_sea_level_heights_never_evaluates_the_geoid(monkeypatch):
    monkeypatch.setattr("disworld.protocol.spatial.geoid.compute_geoid_height_m", None)
    node = Node(offline=True, rate=1)
    state = node.spawn(**SLOPE, alt_m=5, speed_mps=300)[State]
    node.run(3)
    state.set(**TEST_POINT)
    assert state.alt_m == pytest.approx(5, abs=0.01)


def test_a_held_ecef_velocity_does_not_restore_a_climb_that_heights_replaced():
    node = Node(offline=True, rate=20)
    state = node.spawn()[State]
    for index in range(200):
        if index in (0, 20, 40):
            state.velocity_ecef_mps = (5, 10 + index / 20, 0)  # 5 m/s up
        if 40 < index < 50:
            state.alt_m = 10
        node.step(index / 20)
    assert (state.alt_m, state.climb_mps, state.speed_mps) == pytest.approx((10, 0, 12), abs=0.01)
