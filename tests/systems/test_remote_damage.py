"""The event for a change in a remote entity's damage."""

from disworld.components import Damage, EntityDamaged, EntityFrozen
from tests.support.nodes import FROZEN, EventRecorder, NodeHarness, build_entity_state, build_state_update


def test_each_change_of_damage_gives_one_event():
    harness = NodeHarness()
    recorder = EventRecorder()
    harness.node.add(recorder)
    harness.step(0, build_entity_state(appearance=1 << 3))
    harness.step(1, build_entity_state(appearance=1 << 3 | 1 << 5, stamp_s=1))
    assert recorder.get_events(EntityDamaged) == []
    harness.step(
        2,
        build_state_update(appearance=2 << 3, stamp_s=1.5),
        build_entity_state(appearance=3 << 3 | FROZEN, stamp_s=2),
        build_entity_state(appearance=1 << 3, stamp_s=1.75),  # out of order
    )
    harness.step(3, build_entity_state(appearance=FROZEN, stamp_s=3))
    harness.step(4, build_entity_state(stamp_s=4))
    entity = harness.node.world["1:2:3"]
    events = recorder.get_events(EntityDamaged)
    assert events == [EntityDamaged(entity, 2, 1), EntityDamaged(entity, 3, 2), EntityDamaged(entity, 0, 3)]
    assert events[1].damage is Damage.DESTROYED
    assert recorder.get_events(EntityFrozen) == [EntityFrozen(entity, True), EntityFrozen(entity, False)]
