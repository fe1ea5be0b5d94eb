"""A user who sets only a pose gets the right velocity, acceleration and rates on the wire."""

import math

import numpy as np
import pytest

from disworld.components import State
from disworld.node import Node
from disworld.protocol.spatial import ecef_to_geodetic, ned_to_ecef
from support.nodes import ORIGIN_ECEF_M, NodeHarness, list_frame_times

RADIUS_M = 500
TURN_RADPS = 0.1


def get_circle_pose(now):
    """Return the pose in a level circle around ORIGIN_ECEF_M, where north is z and east is y."""
    angle = TURN_RADPS * now
    lat, lon, alt = ecef_to_geodetic(ned_to_ecef([RADIUS_M * math.sin(angle), -RADIUS_M * math.cos(angle), 0], 0, 0))
    return {"lat_deg": lat, "lon_deg": lon, "alt_m": alt, "heading_deg": math.degrees(angle)}


def assert_on_circle(pdu, tolerance):
    angle = TURN_RADPS * (pdu.timestamp >> 1) * 3600 / 2**31
    ahead = np.array([0, math.sin(angle), math.cos(angle)])
    inward = np.array([0, math.cos(angle), -math.sin(angle)])
    assert pdu.algorithm == 4
    assert pdu.velocity_mps == pytest.approx(50 * ahead, abs=50 * tolerance)
    assert pdu.acceleration_mps2 == pytest.approx(5 * inward, abs=5 * 30 * tolerance)
    assert pdu.angular_velocity_radps == pytest.approx((0, 0, TURN_RADPS), abs=1e-4)


@pytest.mark.parametrize(("rate", "interval_frames", "tolerance"), [(60, 1, 1e-4), (60, 6, 5e-4), (1, 1, 5e-3)])
def test_a_circle_set_between_frames(rate, interval_frames, tolerance):
    harness = NodeHarness()
    state = harness.node.spawn()[State]
    for frame_index, now in enumerate(list_frame_times(0, 20, rate)):
        if frame_index % interval_frames == 0:
            state.set(**get_circle_pose(now))
        harness.step(now)
    sent = harness.get_sent_pdus()
    assert len(sent) < 16
    for pdu in sent[4:]:
        assert_on_circle(pdu, tolerance if interval_frames == 1 else 0.002)


def test_a_circle_set_in_a_loop_over_frames():
    harness = NodeHarness()
    state = harness.node.spawn(speed_mps=50)[State]
    for frame in harness.node.frames(10):
        state.set(**get_circle_pose(frame.now))
    assert_on_circle(harness.get_sent_pdus()[-1], 1e-4)


def test_receivers_see_a_spin_in_place():
    harness = NodeHarness()
    receiver = Node(transport=harness.network.transport())
    entity = harness.node.spawn()
    for now in list_frame_times(0, 12):
        entity[State].heading_deg = 45 * now
        harness.step(now)
        receiver.step(now)
        assert abs(math.remainder(receiver.world[entity.id][State].heading_deg - 45 * now, 360)) < 3.8
    assert len(harness.get_sent_pdus()) <= 4


@pytest.mark.parametrize("speed", [0, 30])
def test_a_jump_does_not_affect_the_estimated_velocity(speed):
    harness = NodeHarness()
    state = harness.node.spawn(location_ecef_m=ORIGIN_ECEF_M)[State]
    for now in list_frame_times(0, 3):
        if speed or now == 1:
            state.set(
                location_ecef_m=ORIGIN_ECEF_M + np.array([0, speed * now + 900 * (now >= 1), 0]),
                heading_deg=90 * (now >= 1),
            )
        harness.step(now)
    last = harness.get_sent_pdus()[-1]
    assert (*last.velocity_mps, *last.angular_velocity_radps) == pytest.approx((0, speed, 0, 0, 0, 0), abs=1e-3)


def test_an_entity_that_is_no_longer_set_stops_at_its_last_position():
    harness = NodeHarness()
    entity = harness.node.spawn(location_ecef_m=ORIGIN_ECEF_M)
    for now in list_frame_times(0, 3):
        if now <= 2:
            entity[State].set(location_ecef_m=ORIGIN_ECEF_M + np.array([0, 30 * now, 0]))
        harness.step(now)
    last = harness.get_sent_pdus()[-1]
    assert (last.algorithm, last.location_ecef_m[1], harness.get_offset_m(entity.id)[1]) == (1, 60, 60)


def test_steering_a_course_gives_its_acceleration():
    harness = NodeHarness()
    state = harness.node.spawn(speed_mps=50)[State]
    for frame in harness.node.frames(10):
        state.heading_deg = math.degrees(TURN_RADPS * frame.now)
    assert_on_circle(harness.get_sent_pdus()[-1], 1e-3)


def test_rounded_positions_do_not_flood_the_network():
    harness = NodeHarness()
    state = harness.node.spawn()[State]
    for frame in harness.node.frames(20):
        state.set(**{name: round(value, 7) for name, value in get_circle_pose(frame.now).items()})
    assert len(harness.get_sent_pdus()) < 45


def run_northward(harness, state, until_s, get_north_m):
    """Set the entity `get_north_m(now)` north of the origin in every frame, and return the PDUs sent after 2 s."""
    for now in list_frame_times(0, until_s):
        state.set(lat_deg=get_north_m(now) / 110_574.3)
        harness.step(now)
        if now == 2:
            harness.take_datagrams()
    return harness.get_sent_pdus()


@pytest.mark.parametrize(
    "get_north_m",
    [
        *(lambda now, hz=hz: 50 * math.floor(now * hz + 1e-9) / hz for hz in (10, 20, 50, 100)),
        *(lambda now, step_m=step_m: round(50 * now / step_m) * step_m for step_m in (0.11, 1.1)),
    ],
)
def test_a_model_at_another_rate_or_with_rounded_values_gets_its_mean_velocity(get_north_m):
    harness = NodeHarness(heartbeat=1)
    sent = run_northward(harness, harness.node.spawn()[State], 5, get_north_m)
    assert 2 <= len(sent) <= 10
    assert [pdu.velocity_mps[2] for pdu in sent] == pytest.approx([50] * len(sent), abs=1.5)


def test_a_slow_model_may_jump_and_stop():
    def get_north_m(now):
        return 50 * math.floor(min(now, 3) * 20 + 1e-9) / 20 + 1000 * (now > 2.5)

    harness = NodeHarness()
    sent = run_northward(harness, harness.node.spawn()[State], 3.3, get_north_m)
    assert max(pdu.velocity_mps[2] for pdu in sent) == pytest.approx(50, abs=1)
    assert sent[-1].velocity_mps == pytest.approx((0, 0, 0), abs=1e-3)
    assert sent[-1].location_ecef_m[2] == pytest.approx(1150, abs=0.01)


def test_a_slow_models_heading_gets_its_mean_rate():
    harness = NodeHarness(heartbeat=1)
    state = harness.node.spawn()[State]
    for now in list_frame_times(0, 3):
        state.heading_deg = 3 * math.floor(now * 20 + 1e-9) / 20
        harness.step(now)
    assert harness.get_sent_pdus()[-1].angular_velocity_radps == pytest.approx((0, 0, math.radians(3)), abs=1e-3)


def test_frequent_alternating_jumps_are_not_averaged_into_motion():
    harness = NodeHarness()
    positions_m = np.random.default_rng(1).uniform(100, 1000, 30) * (np.arange(30) % 2)
    sent = run_northward(harness, harness.node.spawn()[State], 4, lambda now: positions_m[int(now * 5)])
    assert len(sent) >= 9
    assert np.abs([pdu.velocity_mps for pdu in sent]).max() < 1e-3


def test_a_hard_turn_with_fine_rounding_keeps_its_latest_velocity():
    harness = NodeHarness()
    state = harness.node.spawn()[State]
    for now in list_frame_times(0, 3):
        state.location_ecef_m = ORIGIN_ECEF_M + np.round([0, 2000 * math.cos(now / 8), 2000 * math.sin(now / 8)], 2)
        harness.step(now)
    assert state.velocity_ecef_mps == pytest.approx((0, -250 * math.sin(3 / 8), 250 * math.cos(3 / 8)), abs=1.5)


@pytest.mark.parametrize(("speed_mps", "radius_m"), [(3, 5), (10, 20), (200, 5000)])
def test_a_turn_with_rounded_positions_stays_near_the_threshold(speed_mps, radius_m):
    harness = NodeHarness()
    receiver = Node(transport=harness.network.transport())
    entity = harness.node.spawn()
    times = np.array(list_frame_times(0, 20))
    angles = speed_mps / radius_m * times
    locations = ned_to_ecef(radius_m * np.array([np.sin(angles), 1 - np.cos(angles), 0 * angles]), 40, 10)
    for now, location, position in zip(times, locations.T, ecef_to_geodetic(locations).T, strict=True):
        entity[State].set(lat_deg=round(position[0], 6), lon_deg=round(position[1], 6), alt_m=round(position[2], 1))
        harness.step(now)
        receiver.step(now)
        if now > 2:
            assert math.dist(receiver.world[entity.id][State].location_ecef_m, location) < 1.2
    assert len(harness.get_sent_pdus()) < 35
