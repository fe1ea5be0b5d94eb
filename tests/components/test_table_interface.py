"""The documented interface of the entity tables, through which systems outside the core use the store."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from disworld.components import DeadReckonData, EntityGoneError, EntityLeft, State
from disworld.node import Node
from disworld.protocol import ArticulatedPart, decode_marking
from support.nodes import NodeHarness, build_entity_state


@pytest.fixture
def node():
    with Node(offline=True, id="1:2") as node:
        yield node


def test_accessors_include_sets_and_removals_since_the_last_frame(node):
    local = node.world.local
    first = node.spawn()
    second = node.spawn(marking="B", type="1.2.225.1.0.0.0", alt_type="3.1.0.0.0.0.0", capabilities=2)
    revision = local.revision
    first.remove()
    assert local.revision != revision
    second[State].set(location_ecef_m=(7e6, 0, 0), velocity_ecef_mps=(1, 2, 3))
    assert local.get_locations().tolist() == [[7e6], [0], [0]]
    assert local.get_velocities().tolist() == [[1], [2], [3]]
    assert local.get_attitudes().tolist() == second.columns().attitude.tolist()
    assert local.get_keys().tolist() == [second.key]
    assert local.get_capabilities().tolist() == [2]
    assert local.get_type_codes().tolist() == [0x0102_00E1_0100_0000]
    assert local.get_type_codes(np.array([0]), alternative=True).tolist() == [0x0301 << 48]
    assert decode_marking(local.get_encoded_markings().item()) == "B"
    local.set([second], appearance=1 << 21)
    assert local.get_appearances().tolist() == [second.get_appearance()] == [1 << 21]
    assert local.get_frozen_mask().tolist() == [True]


def test_accessors_are_read_only_and_leave_the_table_writable(node):
    entity = node.spawn()
    with pytest.raises(ValueError, match="read-only"):
        node.world.local.get_locations()[0] = 0
    entity[State].location_ecef_m = (7e6, 0, 0)
    entity.get_location()[0] = 0
    assert entity.get_location().tolist() == [7e6, 0, 0]


def test_rows_follow_a_removal(node):
    first, second = node.spawn_many(2)
    first.remove()
    assert node.world.entity_count == 1
    assert node.world.local.get_rows([second, first, None]).tolist() == [0, -1, -1]
    assert node.world.remote.get_rows([second]).tolist() == [-1]
    assert second.get_row() == 0
    assert node.world.is_own_key(second.key)
    assert not node.world.is_own_key(second.key + (1 << 16))
    with pytest.raises(EntityGoneError):
        first.get_row()


def test_predictions_come_from_the_last_entity_state(node):
    local = node.world.local
    entity = node.spawn(location_ecef_m=(7e6, 0, 0), velocity_ecef_mps=(0, 10, 0), parts=[ArticulatedPart()])
    assert local.get_published_mask().tolist() == [False]
    node.step(0)
    assert local.get_published_mask().tolist() == [True]
    assert local.get_articulated_mask().tolist() == [True]
    assert entity.get_parts() == entity[State].parts
    assert local.predict_locations(np.array([0]), 2.0)[:, 0] == pytest.approx((7e6, 20, 0))
    assert abs(entity[DeadReckonData].predict_attitude() @ local.get_attitudes()[:, 0]) == pytest.approx(1)


def test_force_send_sends_only_the_given_rows(node):
    node.spawn_many(2)
    node.step(0)
    node.world.local.force_send(np.array([1]))
    node.step(0.1)
    assert node.world.local.get_last_states(np.arange(2)).times.tolist() == [0, 0.1]


def test_a_batch_of_events_is_built_only_when_it_is_read(node):
    frame = node.frame
    cursor = frame.deliver_events(0)
    frame.emit_many(int, lambda: [1, 2])
    frame.emit_many(str, lambda: pytest.fail("the batch was built"))
    cursor = frame.deliver_events(cursor)
    assert frame.events(int) == [1, 2]
    frame.discard_events(cursor)
    assert frame.events(int) == []


def test_a_claim_excludes_other_threads_until_it_is_revoked(node):
    world = node.world
    with ThreadPoolExecutor(1) as executor, world.claim_thread():
        assert executor.submit(world.is_running_in_other_thread).result()
        with pytest.raises(RuntimeError, match="another thread"):
            executor.submit(world.lock_for_change).result()
        executor.submit(world.take_over_thread_claim).result()
        assert world.is_running_in_other_thread()
        world.revoke_thread_claim()
        assert not world.is_running_in_other_thread()


def test_remote_entities_can_be_timed_out_early_or_evicted():
    harness = NodeHarness()
    remote = harness.world.remote
    harness.step(1, *(build_entity_state((1, 2, number)) for number in (1, 2, 3)))
    harness.step(3, build_entity_state((1, 2, 2), stamp_s=2))
    assert remote.get_join_times().tolist() == [1, 1, 1]
    assert remote.get_received_times().tolist() == [1, 3, 1]
    remote.apply_timeouts(np.array([0, 1]), 1.5)
    remote.evict_rows(remote.get_rows([harness.world["1:2:3"]]))
    reasons = {str(event.entity.id): event.reason for event in harness.step(4).events(EntityLeft)}
    assert reasons == {"1:2:1": "timeout", "1:2:3": "removed"}
    assert [event.reason for event in harness.step(5).events(EntityLeft)] == ["timeout"]
