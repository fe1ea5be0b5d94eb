"""The Trigger system: fires the `Gun` of each local entity while its `Controls.trigger` is set."""

import esper

from ....components import Controls, Entity, Frame, State
from ....components.exercise.damage import is_destroyed
from ....components.exercise.warfare import Gun, Shoot
from ....protocol.spatial import rotations
from ...common.entity_queries import BODY_FORWARD_AXIS, get_attitude, is_frozen
from ...system import System


class Trigger(System):
    """Emits a `Shoot` order along an entity's forward axis every `Gun.interval_s`. It adds a missing `Gun`."""

    def process(self, frame: Frame) -> None:
        """Fire the guns that are triggered and ready. The reload timer of a frozen entity is paused."""
        for _, (gun, _, state) in esper.get_components(Gun, Controls, State):
            if is_frozen(state.entity):
                gun.ready_at += frame.dt
        for _, (controls, state) in esper.get_components(Controls, State):
            if controls.trigger:
                _fire_gun(frame, state.entity)


def _fire_gun(frame: Frame, entity: Entity) -> None:
    """Fire the gun of `entity` if it is ready, unless `entity` is remote, frozen or destroyed."""
    if not entity.local or is_frozen(entity) or is_destroyed(entity):
        return
    gun = entity.get(Gun)
    if gun is None:
        gun = Gun()
        entity.add(gun)
    if frame.now >= gun.ready_at - 1e-9:
        gun.ready_at = frame.now + gun.interval_s
        direction = rotations.rotate(get_attitude(entity), BODY_FORWARD_AXIS)
        frame.emit(Shoot(entity, gun.munition, direction_ecef=direction))
