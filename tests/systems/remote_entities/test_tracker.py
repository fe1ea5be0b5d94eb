"""The life cycle of a remote entity: joining, moving, freezing and leaving."""

import math
import random

import numpy as np
import pytest

from disworld.components import (
    EntityFrozen,
    EntityGoneError,
    EntityInfo,
    EntityJoined,
    EntityLeft,
    EntityUpdated,
    IdConflict,
    State,
)
from support.nodes import (
    DEACTIVATED,
    FROZEN,
    NodeHarness,
    build_entity_state,
    build_state_update,
    list_frame_times,
    pack_articulated_part,
)

EAST = (0, 100, 0)


def test_events_cover_the_whole_life_cycle():
    harness = NodeHarness()
    for now, appearance in enumerate((0, FROZEN, 0, DEACTIVATED)):
        harness.step(now, build_entity_state(appearance=appearance, stamp_s=now))
    event_types = [type(event) for event in harness.recorder.events if not isinstance(event, EntityUpdated)]
    assert event_types == [EntityJoined, EntityFrozen, EntityFrozen, EntityLeft]
    assert len(harness.recorder.get_events(EntityUpdated)) == 2
    (left,) = harness.recorder.get_events(EntityLeft)
    assert (str(left.entity.id), left.marking, left.reason) == ("1:2:3", "TEST", "deactivated")


@pytest.mark.parametrize(("algorithm", "appearance"), [(0, 0), (1, 0), (77, 0), (2, FROZEN), (8, FROZEN)])
def test_static_and_frozen_entities_are_not_extrapolated(algorithm, appearance):
    harness = NodeHarness()
    harness.step(0, build_entity_state(velocity=EAST, rates=(1, 0, 0), algorithm=algorithm, appearance=appearance))
    harness.step(3)
    assert harness.get_offset_m().tolist() == [0, 0, 0]
    assert harness.world["1:2:3"][State].orientation_ecef_rad == pytest.approx((0, 0, 0))


@pytest.mark.parametrize("yaw_rate", [0, 1e-9])
def test_algorithm_8_with_no_turn(yaw_rate):
    harness = NodeHarness()
    harness.step(
        0, build_entity_state(algorithm=8, velocity=(10, 0, 0), acceleration=(2, 0, 0), rates=(0, 0, yaw_rate))
    )
    harness.step(2)
    assert harness.get_offset_m() == pytest.approx((24, 0, 0), abs=1e-6)


def test_algorithm_7_flies_a_quarter_circle():
    harness = NodeHarness(timeout=20)
    harness.step(0, build_entity_state(algorithm=7, velocity=(100, 0, 0), rates=(0, 0, 0.1)))
    harness.step(5 * math.pi)
    state = harness.world["1:2:3"][State]
    assert harness.get_offset_m() == pytest.approx((1000, 1000, 0), abs=1e-3)
    assert state.orientation_ecef_rad[0] == pytest.approx(math.pi / 2)
    assert state.velocity_ecef_mps == pytest.approx((0, 100, 0), abs=1e-4)


@pytest.mark.parametrize(("version", "velocity", "timeout_s"), [(7, EAST, 12), (6, (0, 0, 0), 12), (7, (0, 0, 0), 144)])
def test_timeouts(version, velocity, timeout_s):
    harness = NodeHarness()
    harness.step(0, build_entity_state(version=version, velocity=velocity))
    harness.step(timeout_s - 0.1)
    state = harness.world["1:2:3"][State]
    harness.step(timeout_s + 0.1, build_entity_state((4, 4, 4)))
    assert [event.reason for event in harness.recorder.get_events(EntityLeft)] == ["timeout"]
    with pytest.raises(EntityGoneError, match="1:2:3"):
        _ = state.lat_deg


def test_a_deactivation_with_an_unchanged_timestamp_is_applied():
    harness = NodeHarness()
    harness.step(0, build_entity_state(stamp_s=9))
    harness.step(0.1, build_entity_state(stamp_s=9, appearance=DEACTIVATED))
    assert len(harness.world) == 0


def test_a_late_update_does_not_bring_back_an_entity_that_left():
    harness = NodeHarness()
    harness.step(0, build_entity_state(stamp_s=9))
    harness.step(1, build_entity_state(stamp_s=10, appearance=DEACTIVATED))
    harness.step(1.1, build_entity_state(stamp_s=9.9))
    assert len(harness.world) == 0


def test_a_first_state_that_arrives_after_its_deactivation_creates_no_entity():
    harness = NodeHarness()
    harness.step(1, build_entity_state(stamp_s=10, appearance=DEACTIVATED))
    harness.step(1.1, build_entity_state(stamp_s=9.9))
    assert len(harness.world) == 0


@pytest.mark.parametrize("apart_s", [0, 0.1])
def test_an_entity_exists_only_while_active_and_rejoins_without_convergence(apart_s):
    harness = NodeHarness()
    pdus = [
        build_entity_state(at=(-6_378_137, 0, 0), appearance=DEACTIVATED),
        build_entity_state(at=(0, 10, 0)),
        build_entity_state(at=(0, 10, 0), appearance=DEACTIVATED),
        build_entity_state(at=(0, 30, 0)),
    ]
    if apart_s:
        for number, pdu in enumerate(pdus):
            harness.step(number * apart_s, pdu)
            assert len(harness.world) == number % 2
    else:
        harness.step(0, *pdus)
    assert harness.get_offset_m().tolist() == [0, 30, 0]
    assert [type(event) for event in harness.recorder.events] == [EntityJoined, EntityLeft, EntityJoined]


def test_the_same_datagram_twice_makes_no_jump():
    harness = NodeHarness()
    pdu = build_entity_state(velocity=EAST, stamp_s=5)
    for now in list_frame_times(0, 2):
        harness.step(now, *[pdu] * (now in (0, 0.5)))
        assert harness.get_offset_m()[1] == pytest.approx(100 * now)
    assert len(harness.world) == 1


def test_parts_are_extrapolated_by_their_rates():
    harness = NodeHarness()
    harness.step(
        0,
        build_entity_state(
            parts=[
                pack_articulated_part(4107, 0.5),
                pack_articulated_part(4108, 0.25),
                pack_articulated_part(4429, 0.1),
                pack_articulated_part(1, 2, kind=30),
            ]
        ),
    )
    harness.step(2)
    assert [part.value for part in harness.world["1:2:3"][State].parts[:3]] == pytest.approx([1.0, 0.25, 0.1])


@pytest.mark.parametrize("in_same_frame", [False, True])
def test_an_update_is_merged_into_what_is_known(in_same_frame):
    harness = NodeHarness()
    first = build_entity_state(parts=[pack_articulated_part(4107, 0.5), pack_articulated_part(4429, 0.1)])
    updates = [
        build_state_update(parts=[pack_articulated_part(4107, 0.75)]),
        build_state_update(at=(0, 500, 0), velocity=(0, 10, 0)),
    ]
    if not in_same_frame:
        harness.step(0, first)
    harness.step(1, build_state_update((8, 8, 8)), *[first] * in_same_frame, *updates)
    harness.step(12.5)
    (entity,) = harness.world
    assert harness.get_offset_m() == pytest.approx((0, 615, 0))
    assert entity[EntityInfo].marking == "TEST"
    assert [part.value for part in entity[State].parts] == pytest.approx([0.75, 0.1])
    assert harness.node.stats()["ignored"] == {"update_of_unknown_entity": 1}


def test_an_echo_is_ignored_and_another_user_of_our_id_is_reported(caplog):
    harness = NodeHarness(id="1:2")
    local_entity = harness.node.spawn(marking="OURS")
    harness.step(0)
    harness.step(0.1, *harness.take_datagrams())
    assert (len(harness.world), harness.rejected) == (1, {})
    harness.step(0.2, build_entity_state(tuple(local_entity.id), marking=b"\1THEIRS"))
    assert [entity["marking"] for entity in harness.node.snapshot()] == ["OURS"]
    assert harness.rejected == {"id_conflict": 1}
    assert harness.recorder.get_events(IdConflict) == [IdConflict(local_entity.id)]
    assert "1:2:1" in caplog.text


def test_the_world_agrees_with_a_dict_while_entities_come_and_go():
    rng = random.Random(2)
    harness = NodeHarness()
    expected = {}
    for frame in range(60):
        batch = []
        for _ in range(rng.choice((5, 400))):
            number = rng.randrange(1, 700)
            is_deactivated = rng.random() < 0.4
            east_m = frame * 1e3 + len(batch) * 1e6
            batch.append(build_entity_state((1, 1, number), at=(0, east_m, 0), appearance=DEACTIVATED * is_deactivated))
            expected[number] = None if is_deactivated else east_m
        harness.step(frame, *batch)
        columns = harness.world.columns()
        actual = dict(zip(columns.id[2].tolist(), columns.location_ecef_m[1].tolist(), strict=True))
        assert actual == {number: east_m for number, east_m in expected.items() if east_m is not None}
        assert np.array_equal([entity.key for entity in harness.world], columns.key)


@pytest.mark.parametrize(("settings", "expected_count"), [({"timeout": 2}, 0), ({"timeout": 2, "rest_timeout": 60}, 1)])
def test_a_shortened_timeout_holds_for_entities_at_rest_too(settings, expected_count):
    harness = NodeHarness(**settings)
    harness.step(0, build_entity_state())
    harness.step(2.1)
    assert len(harness.world) == expected_count


def test_a_second_copy_of_an_update_moves_neither_the_entity_nor_its_turret():
    harness = NodeHarness()
    update = build_state_update(at=(0, 100, 0), velocity=(0, 100, 0), stamp_s=1)
    harness.step(
        0,
        build_entity_state(
            velocity=(0, 100, 0), parts=[pack_articulated_part(4107, 0), pack_articulated_part(4108, 0.1)]
        ),
    )
    harness.step(1, update)
    harness.step(1.1, update)
    harness.step(2)
    assert (harness.get_offset_m()[1], harness.world["1:2:3"][State].parts[0].value) == pytest.approx((200, 0.2))


def test_several_states_of_an_entity_in_one_frame_give_one_event():
    harness = NodeHarness()
    harness.step(0, build_entity_state(), build_entity_state(at=(0, 10, 0), stamp_s=0.01))
    assert harness.get_offset_m()[1] == 10
    harness.step(1, *[build_entity_state(stamp_s=1)] * 3)
    assert [type(event) for event in harness.recorder.events] == [EntityJoined, EntityUpdated]


def test_an_entity_that_leaves_many_times_in_one_frame_joins_at_most_three_times():
    harness = NodeHarness()
    lifetime = [build_entity_state(), build_entity_state(appearance=DEACTIVATED)]
    harness.step(0, *lifetime * 500, build_entity_state(at=(0, 30, 0)))
    assert harness.get_offset_m()[1] == 30
    assert len(harness.recorder.get_events(EntityJoined)) == 3


def test_a_state_with_an_unchanged_timestamp_and_new_parts_is_not_a_duplicate():
    harness = NodeHarness()
    for now, azimuth_rad in enumerate((0.5, 0.25)):
        harness.step(
            now, build_entity_state(parts=[pack_articulated_part(4107, azimuth_rad), pack_articulated_part(4108, 1)])
        )
    assert harness.world["1:2:3"][State].parts[0].value == 0.25
    harness.step(2, build_state_update(parts=[pack_articulated_part(4429, 1)]), build_entity_state())
    assert harness.world["1:2:3"][State].parts == []
