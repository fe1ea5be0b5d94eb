"""Spawning, finding, reading and changing entities."""

import gc
from functools import partial

import esper
import numpy as np
import pytest
from msgspec import Struct

from disworld.components import Column, EntityGoneError, EntityInfo, EntityLeft, State
from disworld.components.ownership import convert_to_local, convert_to_remote, set_transfer_offered
from disworld.node import Node
from disworld.protocol import Separation
from support.nodes import ORIGIN_ECEF_M, NodeHarness, build_entity_state


class Fuel(Struct):
    litres: float


@pytest.fixture
def node():
    with Node(offline=True, id="1:2") as node:
        yield node


def test_a_snapshot_holds_what_was_spawned(node):
    pose = {"lat_deg": 36, "lon_deg": -122, "alt_m": 0, "heading_deg": 30, "pitch_deg": 10, "roll_deg": -20}
    node.spawn(marking="N172", type="Cessna 172 Skyhawk", force="Neutral", appearance=8, **pose)
    (entity,) = node.snapshot()
    assert np.degrees(entity.pop("orientation_ecef_rad")) == pytest.approx((4.2329, -52.3778, -158.4987), abs=1e-4)
    assert {name: entity.pop(name) for name in pose} == pytest.approx(pose, abs=1e-6)
    assert entity.pop("alt_msl_m") == pytest.approx(-node.settings.sea_level(36, -122), abs=1e-6)
    assert np.linalg.norm(entity.pop("location_ecef_m")) == pytest.approx(6_370_790, abs=50)
    assert entity == {
        "id": "1:2:1",
        "exercise": 1,
        "local": True,
        "marking": "N172",
        "force": 3,
        "appearance": 8,
        "type": "1.2.225.85.11.1.0",
        "alt_type": "1.2.225.85.11.1.0",
        "velocity_ecef_mps": [0, 0, 0],
    }


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"lat": 1}, "did you mean lat_deg"),
        ({"altitude": 1}, "did you mean alt_m or alt_msl_m"),
        ({"yaw_deg": 1}, "yaw_deg cannot be set; the keywords are .*heading_deg"),
        ({"lat_deg": 91}, "lat_deg must be within ±90"),
        ({"alt_m": float("nan")}, "alt_m must be within"),
        ({"alt_m": "high"}, "alt_m must be made of numbers"),
        ({"lat_deg": 1, "location_ecef_m": ORIGIN_ECEF_M}, "not both"),
        ({"location_ecef_m": (1, 2)}, "shape"),
        ({"marking": "TWELVE CHARS"}, "marking.*11"),
        ({"force": "purple"}, "force must be"),
        ({"algorithm": 10}, "algorithm must be"),
        ({"id": "1:230318:1"}, "application"),
    ],
)
def test_an_invalid_keyword_is_named_and_spawns_nothing(node, fields, message):
    with pytest.raises((ValueError, TypeError), match=message):
        node.spawn(**fields)
    assert len(node.world) == 0


def test_setting_one_field_keeps_the_others(node):
    state = node.spawn(lat_deg=10, lon_deg=20, alt_m=30, heading_deg=40, speed_mps=50)[State]
    state.lat_deg = -60
    state.heading_deg += 10
    assert (state.lat_deg, state.lon_deg, state.alt_m, state.heading_deg, state.speed_mps) == pytest.approx(
        (-60, 20, 30, 50, 50)
    )


def test_a_stale_handle_never_reads_a_reused_row(node):
    first = node.spawn(marking="FIRST")
    second = node.spawn(marking="SECOND")
    removed_info = first[EntityInfo]
    remaining_info = second[EntityInfo]
    first.remove()
    node.spawn(marking="THIRD")
    assert remaining_info.marking == "SECOND"
    for access in (lambda: removed_info.marking, lambda: removed_info.set(force=2), first.remove, lambda: first[State]):
        with pytest.raises(EntityGoneError):
            access()


def test_a_remote_entity_cannot_be_changed():
    harness = NodeHarness()
    harness.step(0, build_entity_state())
    with pytest.raises(PermissionError, match="another node"):
        harness.world["1:2:3"][State].alt_m = 5


def test_custom_components_of_two_nodes_in_one_process_are_separate(node):
    with Node(offline=True) as other:
        node.spawn(Fuel(40), marking="A")
        node.spawn(marking="B")
        other.spawn(Fuel(7), marking="C")
        found = [
            [(info.marking, fuel.litres) for _, (fuel, info) in owner.get_components(Fuel, EntityInfo)]
            for owner in (node, other)
        ]
    assert found == [[("A", 40)], [("C", 7)]]
    assert esper.get_component(Fuel) == []


def test_a_node_that_is_dropped_leaves_no_esper_world():
    gc.collect()
    before = len(esper.list_worlds())
    Node(offline=True).spawn()
    gc.collect()
    assert len(esper.list_worlds()) == before


def test_arrays_for_many_and_a_column_that_follows_its_entities(node):
    fuel = Column(fill=5.0)
    local = node.world.local
    fleet = node.spawn_many(4, lat_deg=[1, 2, 3, 4], speed_mps=9, marking=list("ABCD"))
    local[fuel][3] = 1
    fleet[0].remove()
    local.set(fleet[1:3], alt_m=[20, 30])
    columns = local.columns()
    rows = zip(columns.marking, columns.lat_deg.round(), columns.alt_m.round(), local[fuel], strict=True)
    assert sorted(rows) == [("B", 2, 20, 5), ("C", 3, 30, 5), ("D", 4, 0, 1)]
    with pytest.raises(ValueError, match="read-only"):
        columns.lat_deg[0] = 0


def test_near_gives_local_and_remote_nearest_first():
    harness = NodeHarness()
    for north in (50, 10, 101):
        harness.node.spawn(marking=str(north), location_ecef_m=ORIGIN_ECEF_M + np.array([0, 0, north]))
    harness.step(0, build_entity_state(at=(0, 30, 0)))
    assert [entity[EntityInfo].marking for entity in harness.world.near(ORIGIN_ECEF_M, 100)] == ["10", "TEST", "50"]


def test_ids_overflow_into_the_next_application_and_are_reused_only_after_the_timeout(node):
    fleet = node.spawn_many(65_534)
    assert [str(entity.id) for entity in fleet[-2:]] == ["1:2:65533", "1:3:1"]
    allocator = node.world.id_allocator
    allocator.allocate_keys(65_532, 0, lambda key: False)
    fleet[0].remove()
    node.step(0)
    node.step(11)
    assert str(node.spawn().id) == "1:4:1"
    allocator.allocate_keys(65_532, 0, lambda key: False)
    node.step(13)
    assert str(node.spawn().id) == "1:2:1"


def test_a_transfer_keeps_the_id_and_sends_no_deactivation():
    old_owner = NodeHarness(id="1:1")
    new_owner = Node(transport=old_owner.network.transport(), id="2:2")
    entity = old_owner.node.spawn(marking="GIFT", location_ecef_m=ORIGIN_ECEF_M, velocity_ecef_mps=(0, 10, 0))
    for now in (0, 1):
        old_owner.step(now)
        new_owner.step(now)
    set_transfer_offered(entity)
    convert_to_local(new_owner.world, new_owner.world[entity.id], Fuel(3))
    new_owner.step(1)
    old_owner.step(1)
    convert_to_remote(old_owner.world, entity)
    for now in range(2, 30):
        new_owner.step(now)
        old_owner.step(now)
    assert old_owner.get_offset_m(entity.id)[1] == pytest.approx(290)
    assert [(entry["local"], entry["marking"]) for entry in old_owner.node.snapshot() + new_owner.snapshot()] == [
        (False, "GIFT"),
        (True, "GIFT"),
    ]
    assert [event.reason for event in old_owner.recorder.get_events(EntityLeft)] == ["transferred"]
    assert old_owner.rejected == {}
    assert old_owner.get_sent_pdus()[-1].status & 1


def test_a_list_of_booleans_chooses_rows_as_an_array_does():
    node = Node(offline=True)
    node.spawn_many(4)
    node.world.local.set([False, False, True, True], force="opposing")
    assert node.world.columns().force.tolist() == [1, 1, 2, 2]


def test_an_entity_of_a_garbage_collected_node_raises_with_advice():
    entity = Node(offline=True).spawn()
    gc.collect()
    with pytest.raises(EntityGoneError, match="keep the Node"):
        entity[State]


def test_a_part_that_the_dis_version_lacks_is_rejected_by_the_call_that_sets_it():
    node = Node(offline=True, dis_version=6)
    parts = [Separation()]
    state = node.spawn()[State]
    for call in (node.spawn, partial(node.spawn_many, 2), state.set, node.world.local.set):
        with pytest.raises(ValueError, match="version 6 has no Separation"):
            call(parts=parts)
    node.step(0)
    assert node.stats()["pdus_out"] == 1


def test_an_entity_that_was_never_sent_keeps_its_id_when_converted_to_remote():
    world = NodeHarness().world
    entity = world.spawn(id="1:2:3")
    assert convert_to_remote(world, entity).key == entity.key
