"""When and what local entities publish."""

import math
from collections import Counter

import numpy as np
import pytest
from pyproj import Geod

from disworld.components import DeadReckonData, EntityInfo, State
from disworld.node import Node
from disworld.protocol import ArticulatedPart
from support.nodes import DEACTIVATED, FROZEN, ORIGIN_ECEF_M, NodeHarness, list_frame_times


def record_send_times(harness, until_s, update_entity=lambda now: None):
    times = []
    for now in list_frame_times(0, until_s):
        update_entity(now)
        harness.step(now)
        times += [now] * len(harness.get_sent_pdus())
    return times


@pytest.mark.parametrize(("speed", "algorithm"), [(0, 1), (250, 2)])
@pytest.mark.parametrize("heartbeat", [5, 2])
def test_a_steady_entity_sends_only_heartbeats(speed, algorithm, heartbeat):
    harness = NodeHarness(heartbeat=heartbeat)
    entity = harness.node.spawn(lat_deg=50, lon_deg=179.99, alt_m=900, heading_deg=80, speed_mps=speed)
    assert record_send_times(harness, 11) == pytest.approx(list(range(0, 12, heartbeat)))
    assert entity[DeadReckonData].algorithm == algorithm


def test_a_course_is_kept_over_the_curved_earth():
    harness = NodeHarness()
    state = harness.node.spawn(lat_deg=60, lon_deg=10, heading_deg=90, speed_mps=200)[State]
    for now in range(601):
        harness.step(now)
    assert (state.lat_deg, state.alt_m, state.heading_deg, state.pitch_deg) == pytest.approx((60, 0, 90, 0), abs=1e-2)
    parallel = Geod(ellps="WGS84").line_length(np.linspace(10, state.lon_deg, 1000), np.full(1000, 60))
    assert parallel == pytest.approx(120_000, abs=0.1)


def test_one_long_step_ends_where_many_short_ones_do():
    final_offsets = []
    for steps in (1, 360):
        harness = NodeHarness()
        entity = harness.node.spawn(lat_deg=50, lon_deg=10, heading_deg=40, speed_mps=250, climb_mps=1)
        for now in np.linspace(0, 3600, steps + 1):
            harness.step(now)
        final_offsets.append(harness.get_offset_m(entity.id))
    assert final_offsets[0] == pytest.approx(final_offsets[1], abs=0.1)


def test_a_course_leads_over_the_pole():
    harness = NodeHarness()
    state = harness.node.spawn(lat_deg=89.99, lon_deg=20, alt_m=100, speed_mps=200)[State]
    for now in list_frame_times(0, 20, rate=5):
        harness.step(now)
    lon, lat, _ = Geod(ellps="WGS84").fwd(20, 89.99, 0, 4000)
    assert (state.lat_deg, state.lon_deg, state.heading_deg) == pytest.approx((lat, lon, 180), abs=1e-4)


@pytest.mark.parametrize(("settings", "first_s"), [({}, 2), ({"position_threshold": 4}, 4)])
def test_the_position_threshold(settings, first_s):
    harness = NodeHarness(**settings)
    harness.node.spawn(
        location_ecef_m=ORIGIN_ECEF_M, velocity_ecef_mps=(0, 9, 0), acceleration_ecef_mps2=(0, 0, 0.5), algorithm=2
    )
    assert record_send_times(harness, 4.5)[1] == pytest.approx(first_s, abs=0.02)


@pytest.mark.parametrize(("settings", "every_s"), [({}, 1), ({"orientation_threshold": 6}, 2)])
def test_the_orientation_threshold(settings, every_s):
    harness = NodeHarness(**settings)
    harness.node.spawn(angular_velocity_radps=(0, 0, math.radians(3)), algorithm=1)
    assert np.diff(record_send_times(harness, 4.5)) == pytest.approx(every_s, abs=0.02)


@pytest.mark.parametrize("change", [{"appearance": 24}, {"marking": "B"}, {"force": 2}, {"type": "1.1.225.1.1.3.0"}])
def test_a_change_of_description_is_sent_at_once_and_only_once(change):
    harness = NodeHarness()
    info = harness.node.spawn()[EntityInfo]
    assert record_send_times(harness, 2, lambda now: now >= 1 and info.set(**change)) == [0, 1]


def test_a_frozen_entity_does_not_move():
    harness = NodeHarness()
    entity = harness.node.spawn(location_ecef_m=ORIGIN_ECEF_M, velocity_ecef_mps=(0, 10, 0))
    harness.step(0)
    harness.step(1)
    entity[EntityInfo].appearance = FROZEN
    harness.step(2)
    harness.step(3)
    entity[EntityInfo].appearance = 0
    harness.step(4)
    assert harness.get_offset_m(entity.id)[1] == pytest.approx(20)
    assert [pdu.appearance for pdu in harness.get_sent_pdus()] == [0, FROZEN, 0]


def test_parts_are_sent_when_they_diverge_from_their_rates():
    harness = NodeHarness()

    def make_turret_parts(azimuth):
        return [ArticulatedPart(parameter_type=4107, value=azimuth), ArticulatedPart(parameter_type=4108, value=0.5)]

    state = harness.node.spawn(parts=make_turret_parts(0))[State]
    assert record_send_times(
        harness, 3, lambda now: setattr(state, "parts", make_turret_parts(0.5 * now + 0.1 * (now >= 2)))
    ) == [0, 2]


@pytest.mark.parametrize("version", [5, 6, 7])
def test_a_deactivation_is_sent_once_and_only_for_published_entities(version):
    harness = NodeHarness(dis_version=version, exercise=9, id="4:5")
    first = harness.node.spawn()
    second = harness.node.spawn(parts=[ArticulatedPart()] * 3)
    harness.step(0)
    assert [len(datagram) for datagram in harness.take_datagrams()] == [144, 192]
    first.remove()
    harness.node.spawn().remove()
    harness.step(1)
    harness.node.spawn()
    harness.node.close()
    deactivations = [(pdu.entity_id, pdu.appearance, pdu.version, pdu.exercise) for pdu in harness.get_sent_pdus()]
    assert deactivations == [(entity.id, DEACTIVATED, version, 9) for entity in (first, second)]


@pytest.mark.parametrize("algorithm", range(1, 10))
def test_a_receiver_follows_every_algorithm_within_the_thresholds(algorithm):
    harness = NodeHarness()
    receiver = Node(transport=harness.network.transport())
    motion = {
        "velocity_ecef_mps": (3, 20, 9),
        "acceleration_ecef_mps2": (1, 0, 2),
        "angular_velocity_radps": (0.1, 0, 0.2),
    }
    entity = harness.node.spawn(lat_deg=30, heading_deg=50, algorithm=algorithm, **motion)
    for now in list_frame_times(0, 6, rate=30):
        harness.step(now)
        receiver.step(now)
        predicted = receiver.world[entity.id][DeadReckonData].predicted_ecef_m
        assert math.dist(predicted, entity[State].location_ecef_m) < 1.001
    assert {pdu.algorithm for pdu in harness.get_sent_pdus()} == {algorithm}


def test_timestamps():
    relative = NodeHarness()
    absolute = NodeHarness(timestamps="absolute")
    for harness in (relative, absolute):
        harness.node.spawn()
    relative.step(1800)
    utc = absolute.step(1800).utc
    assert relative.get_sent_pdus()[0].timestamp == 0x80000000
    assert absolute.get_sent_pdus()[0].timestamp == int(utc % 3600 / 3600 * 2**31) * 2 + 1


def test_the_heartbeats_of_many_entities_are_staggered_and_never_late():
    harness = NodeHarness()
    harness.node.spawn_many(3000)
    harness.step(0)
    harness.take_datagrams()
    counts_by_id = Counter()
    max_batch_size = 0
    for now in list_frame_times(0.05, 5, rate=20):
        harness.step(now)
        batch = [datagram[12:18] for datagram in harness.take_datagrams()]
        counts_by_id.update(batch)
        max_batch_size = max(max_batch_size, len(batch))
    assert len(counts_by_id) == 3000
    assert max_batch_size < 60


def test_bundles_fill_an_mtu():
    harness = NodeHarness(bundle=True)
    harness.node.spawn_many(20)
    harness.step(0)
    assert [len(datagram) // 144 for datagram in harness.take_datagrams()] == [9, 9, 2]


@pytest.mark.parametrize("start", [-1e6, 1.8e9])
def test_a_course_is_the_same_whenever_the_clock_starts(start):
    def compute_final_location(start):
        node = Node(offline=True)
        plane = node.spawn(lat_deg=40, alt_m=900, heading_deg=90, speed_mps=250)
        for second in range(100):
            node.step(start + second)
        return plane[State].location_ecef_m

    assert compute_final_location(start) == pytest.approx(compute_final_location(0), abs=0.01)


@pytest.mark.parametrize("between_frames", [False, True])
@pytest.mark.parametrize("field", ["heading_deg", "speed_mps"])
def test_setting_one_field_in_every_frame_keeps_the_others(field, between_frames):
    node = Node(offline=True, rate=2)
    state = node.spawn(lat_deg=40, alt_m=900, heading_deg=90, roll_deg=10, speed_mps=200)[State]
    frame_times = list_frame_times(0, 100, rate=2) if between_frames else (frame.now for frame in node.frames(100))
    for now in frame_times:
        state.set(**{field: 90 + now})
        if between_frames:
            node.step(now)
    expected = {"heading_deg": 90, "speed_mps": 200, "pitch_deg": 0, "roll_deg": 10, "climb_mps": 0, field: 190}
    assert {name: getattr(state, name) for name in expected} == pytest.approx(expected, abs=0.01)
    assert state.alt_m == pytest.approx(900, abs=0.2)


def test_setting_only_the_height_between_steps_does_not_hold_an_entity_back():
    node = Node(offline=True)
    state = node.spawn(alt_m=900, speed_mps=100)[State]
    for now in list_frame_times(0, 5, rate=10):
        state.set(alt_m=900 + 10 * now)
        node.step(now)
    assert (state.alt_m, state.climb_mps, state.speed_mps) == pytest.approx((950, 10, 100), abs=0.05)
    assert state.location_ecef_m[2] == pytest.approx(500, abs=0.1)


def test_a_velocity_that_is_set_between_steps_holds_at_the_second():
    node = Node(offline=True)
    state = node.spawn(velocity_ecef_mps=(0, 0, 0))[State]
    for now in list_frame_times(0, 10, rate=10):
        state.set(velocity_ecef_mps=(0, 0, 4 * now))
        node.step(now)
    assert state.velocity_ecef_mps == pytest.approx((0, 0, 40))
    assert state.location_ecef_m[2] == pytest.approx(200, abs=0.1)


def test_rolling_in_every_frame_keeps_the_height():
    node = Node(offline=True, rate=5)
    state = node.spawn(lat_deg=50, alt_m=500, heading_deg=80, speed_mps=200)[State]
    for frame in node.frames(40):
        state.set(roll_deg=frame.now)
    assert (state.alt_m, state.climb_mps, state.roll_deg) == pytest.approx((500, 0, 40), abs=0.05)
