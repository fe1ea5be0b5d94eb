import itertools
import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from disworld.components import EntityInfo
from disworld.components.exercise import Collided, Damage, damage_of
from disworld.protocol import CollisionPdu, EntityId
from disworld.protocol.spatial import ned_to_ecef
from disworld.systems.exercise import Collision
from disworld.systems.exercise.collision.sweep_and_prune import find_overlapping_pairs

JET = "1.2.225.1.3.3.0"


def find_pairs(centres, radii):
    stages = find_overlapping_pairs(centres, radii)
    while True:
        try:
            next(stages)
        except StopIteration as stop:
            return [tuple(sorted(pair)) for pair in zip(*(rows.tolist() for rows in stop.value), strict=True)]


@given(
    st.integers(0, 10_000),
    st.sampled_from([30, 1e3, 1e7]),
    st.sampled_from([(0, 0, 0), (0, 0, 6.4e6), (4e6, 3e6, 1e6)]),
)
@settings(max_examples=25, derandomize=True, deadline=None)
def test_the_index_finds_every_overlap_once(seed, extent, center):
    rng = np.random.default_rng(seed)
    centres = rng.uniform(-extent, extent, (3, 120)) + np.array(center)[:, None]
    radii = extent / 100 * rng.lognormal(0, 1.5, 120)
    found = find_pairs(centres, radii)
    overlapping = {
        (a, b)
        for a, b in itertools.combinations(range(120), 2)
        if math.dist(centres[:, a], centres[:, b]) <= radii[a] + radii[b]
    }
    assert len(found) == len(set(found))
    assert overlapping <= set(found)


def test_coincident_spheres_give_a_bounded_number_of_pairs():
    assert 0 < len(find_pairs(np.full((3, 20_000), 4e6), np.ones(20_000))) <= 8 * 20_000


def test_each_side_reports_once(harness):
    north = harness.add_node()
    south = harness.add_node()
    first = harness.spawn(north, speed_mps=5)
    second = harness.spawn(south, north=47, heading_deg=180, speed_mps=5)
    harness.run(20)
    reports = harness.get_timed_pdus(CollisionPdu)
    assert {(pdu.issuing_id, pdu.colliding_id) for _, pdu in reports} == {(first.id, second.id), (second.id, first.id)}
    assert [time for time, _ in reports] == pytest.approx([0.05 + (47 - 7) / 10] * 2, abs=0.11)
    assert [damage_of(entity) for entity in (first, second)] == [Damage.SLIGHT] * 2


def test_two_local_entities_share_an_event_id_and_tshark_reads_it(harness, read_tshark_fields):
    node = harness.add_node()
    harness.spawn(node, speed_mps=3)
    harness.spawn(node, north=22, heading_deg=90)
    harness.run(8)
    fields = "dis.event_number", "dis.collision.mass", "dis.collision.location.x", "dis.collision.location.y"
    values = np.array(read_tshark_fields(harness, "dis.pdu_type == 4", *fields), float)
    assert values == pytest.approx(np.array([[1, 40_000, 0, 3.5], [1, 40_000, 3.5, 0]]), abs=0.1)


def test_fast_entities_do_not_tunnel_between_frames(harness):
    node = harness.add_node()
    jets = [
        harness.spawn(node, north, up=900, type=JET, heading_deg=heading_deg, speed_mps=300)
        for north, heading_deg in ((0, 0), (1030, 180))
    ]
    harness.run(3, dt=0.25)
    assert [damage_of(jet) for jet in jets] == [Damage.DESTROYED] * 2


@pytest.mark.parametrize(
    "other",
    [
        {"east": 8, "north": 30, "heading_deg": 180, "speed_mps": 5},
        {"north": -1},
        {"east": 2, "speed_mps": 5},
        {"north": 20, "up": 20},
        {"north": 20, "type": "4.1.0.0.0.0.0"},
    ],
    ids=["passing", "parting", "together", "above", "smoke"],
)
def test_motion_without_closing_contact_is_not_a_collision(harness, other):
    node = harness.add_node()
    harness.spawn(node, speed_mps=5)
    harness.spawn(node, **other)
    harness.run(8, dt=0.1)
    assert not harness.get_sent_pdus(CollisionPdu)


def test_a_report_from_a_peer_is_answered_once_under_its_event_id(harness):
    tank = harness.spawn(harness.add_node())
    report = CollisionPdu(issuing_id=EntityId(9, 9, 1), colliding_id=tank.id, event_id=EntityId(9, 9, 77))
    for _ in range(3):
        harness.send_pdus(report)
        harness.run(6, dt=0.5)
    assert [(pdu.colliding_id, pdu.event_id) for pdu in harness.get_sent_pdus(CollisionPdu)] == [
        (report.issuing_id, report.event_id)
    ]


def test_a_staged_broad_phase_misses_no_pair_while_entities_leave(harness):
    node = harness.add_node(rate=100)
    count = 6000
    lanes = np.arange(count)
    north = np.where(lanes < 40, lanes % 2 * (20 + lanes), 500.0)
    locations = ned_to_ecef(np.array([north, np.where(lanes < 40, lanes // 2, lanes) * 30.0, 0 * north]), 0, 0)
    entities = node.spawn_many(count, type=JET, location_ecef_m=locations, speed_mps=np.where(lanes % 2, 0, 40))
    for entity in entities[100:130]:
        entity.remove()
        harness.run(0.05, dt=0.01)
    assert {event.entity for event in harness.get_events(node, Collided)} == set(entities[:40])


def test_two_nodes_never_answer_each_other_for_ever(make_lossy_harness):
    for seed in range(100):
        harness = make_lossy_harness(seed)
        harness.network.delay_s = 6.0 * (seed % 2)  # longer than a pair stays in the cache of reported pairs
        first = harness.spawn(harness.add_node(Collision), speed_mps=4)
        second = harness.spawn(harness.add_node(Collision), north=40)
        harness.send_pdus(CollisionPdu(issuing_id=first.id, colliding_id=second.id, event_id=EntityId(1, 1, 999)))
        harness.run(32, dt=4)
        reports = [(pdu.issuing_id, pdu.event_id) for pdu in harness.get_sent_pdus(CollisionPdu)]
        assert len(reports) == len(set(reports)) <= 6, seed


def test_a_change_of_type_changes_the_collision_radius(harness):
    node = harness.add_node()
    harness.spawn(node, speed_mps=5)
    smoke = harness.spawn(node, north=30, type="4.1.0.0.0.0.0")
    harness.run(1)
    smoke[EntityInfo].type = JET
    harness.run(7)
    assert len(harness.get_sent_pdus(CollisionPdu)) == 2
