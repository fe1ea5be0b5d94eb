"""`velocity_ned_mps` as a keyword of `spawn` and `set`, and as an attribute and a column."""

import numpy as np
import pytest

from disworld.components import State
from disworld.node import Node
from tests.support.nodes import NodeHarness, build_entity_state


def to_ecef(lat_deg, lon_deg, velocity_ned_mps):
    lat, lon = np.radians([lat_deg, lon_deg])
    north = [-np.sin(lat) * np.cos(lon), -np.sin(lat) * np.sin(lon), np.cos(lat)]
    east = [-np.sin(lon), np.cos(lon), 0]
    return np.array([north, east, np.cross(north, east)]).T @ velocity_ned_mps


@pytest.mark.parametrize(("lat_deg", "lon_deg"), [(36.2, -115), (-70, 180), (0, 0), (89.99, 20)])
def test_sent_velocity_matches_closed_form(lat_deg, lon_deg):
    harness = NodeHarness()
    harness.node.spawn(lat_deg=lat_deg, lon_deg=lon_deg, velocity_ned_mps=(200, -30, 5))
    harness.step(0)
    (pdu,) = harness.get_sent_pdus()
    assert pdu.velocity_mps == pytest.approx(to_ecef(lat_deg, lon_deg, (200, -30, 5)), abs=1e-4)


def test_entity_keeps_velocity_and_height_over_curved_earth_whatever_its_heading():
    with Node(offline=True, rate=2) as node:
        state = node.spawn(lat_deg=50, alt_m=3000, velocity_ned_mps=(120, 160, 0))[State]
        state.heading_deg = 270
        node.run(duration_s=300)
        assert state.velocity_ned_mps == pytest.approx((120, 160, 0), abs=0.01)
        assert (state.alt_m, state.heading_deg, state.speed_mps) == pytest.approx((3000, 270, 200), abs=0.01)
        state.speed_mps = 50
        assert state.velocity_ned_mps == pytest.approx((0, -50, 0), abs=0.01)


def test_repeated_sets_read_back_and_give_acceleration():
    harness = NodeHarness()
    entity = harness.node.spawn(lat_deg=10, lon_deg=20, velocity_ned_mps=(100, 0, 0))
    for index in range(1, 41):
        entity[State].velocity_ned_mps = np.add(entity[State].velocity_ned_mps, (0, 0.5, 0))
        harness.step(index / 10)
    harness.step(4.05)
    assert entity[State].velocity_ned_mps == pytest.approx((100, 20, 0), abs=1e-9)
    assert entity.columns().velocity_ned_mps[:, 0] == pytest.approx((100, 20, 0), abs=1e-9)
    assert entity[State].speed_mps == pytest.approx(entity.columns().speed_mps[0], abs=1e-9)
    assert harness.get_sent_pdus()[-1].acceleration_mps2 == pytest.approx(to_ecef(10, 20, (0, 5, 0)), abs=0.05)


def test_last_form_of_velocity_in_a_frame_applies():
    harness = NodeHarness()
    state = harness.node.spawn()[State]
    harness.step(0)
    state.velocity_ned_mps = (1, 2, 3)
    state.velocity_ecef_mps = (4, 5, 6)
    harness.step(0.1)
    assert state.velocity_ecef_mps == pytest.approx((4, 5, 6))
    state.velocity_ecef_mps = (7, 8, 9)
    state.velocity_ned_mps = (1, 2, 3)
    harness.step(10)
    assert state.velocity_ned_mps == pytest.approx((1, 2, 3))


def test_arrays_give_one_velocity_each():
    world = NodeHarness().node.world
    lats_deg = np.array([-40.0, 0.0, 30.0, 60.0])
    velocities = np.random.default_rng(1).uniform(-300, 300, (3, 4))
    world.spawn_many(4, lat_deg=lats_deg, velocity_ned_mps=-velocities)
    world.local.set(velocity_ned_mps=velocities)
    expected = [to_ecef(lat_deg, 0, velocity) for lat_deg, velocity in zip(lats_deg, velocities.T, strict=True)]
    assert pytest.approx(np.array(expected)) == world.columns().velocity_ecef_mps.T


def test_remote_entity_has_attribute():
    harness = NodeHarness()
    harness.step(0, build_entity_state(velocity=(1, 2, 3)))
    assert harness.node.world["1:2:3"][State].velocity_ned_mps == pytest.approx((3, 2, -1))


@pytest.mark.parametrize(
    ("fields", "error"),
    [
        ({"velocity_ned_mps": (1, 2)}, ValueError),
        ({"velocity_ned_mps": (1, np.nan, 0)}, ValueError),
        ({"velocity_ned_mps": (1, 2, 3), "climb_mps": 1}, TypeError),
        ({"velocity_ned_mps": (1, 2, 3), "velocity_ecef_mps": (1, 2, 3)}, TypeError),
    ],
)
def test_invalid_velocity_raises_and_changes_nothing(fields, error):
    harness = NodeHarness()
    state = harness.node.spawn(speed_mps=7)[State]
    with pytest.raises(error, match="velocity_ned_mps"):
        state.set(**fields)
    assert state.velocity_ned_mps == pytest.approx((7, 0, 0))
