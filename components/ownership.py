"""Transfer of ownership within the store: moves an entity between the local and remote tables under the same id."""

import numpy as np

from ..protocol import encode_variable_parameters
from ..protocol.articulation import convert_parts
from ..protocol.bulk.states import TRANSFERRED, EntityStates, write_kinematics
from ..protocol.spatial.dead_reckoning import Algorithm
from .entities.handles import Entity, EntityInfo, State
from .exercise.damage import damage_of, set_damage
from .world import World


def set_transfer_offered(entity: Entity, offered: bool = True) -> None:
    """Mark a local entity as offered to another owner, whose Entity State for it is then not an id conflict."""
    local = entity.require_local()
    row = entity.get_row()
    local.is_transfer_offered[row] = offered


def convert_to_local(world: World, entity: Entity, *components: object) -> Entity:
    """Replace a remote entity by a local one with its current state and `components`, and return the new handle.

    The old handle is no longer alive. Raises ValueError if `entity` is already local.
    """
    if entity.local:
        raise ValueError(f"entity {entity.id} is already local")
    state = entity[State]
    info = entity[EntityInfo]
    remote = world.remote
    rows = np.array([entity.row])
    info_fields = {name: getattr(info, name) for name in ("type", "alt_type", "force", "appearance", "capabilities")}
    state_fields = {
        name: getattr(state, name) for name in ("location_ecef_m", "velocity_ecef_mps", "orientation_ecef_rad")
    }
    if info.frozen:  # its `State` has zero velocity
        state_fields["velocity_ecef_mps"] = remote.get_last_states(rows).velocity_ecef_mps[:, 0]
    marking = remote.last_state["marking"][entity.row].copy()
    parts = convert_parts(state.parts, world.settings.dis_version)
    remote.remove_rows(rows, "transferred")
    local_entity = world.spawn(*components, id=entity.id, parts=parts, **info_fields, **state_fields)
    local_row = local_entity.get_row()
    last_state = world.local.last_state[local_row]
    last_state["marking"] = marking
    last_state["status"] = 0 if world.is_own_key(local_entity.key) else TRANSFERRED
    # The change indicators continue from the previous owner's, and writes of `appearance` cannot clear its damage.
    world.local.last_state_parts[local_row] = encode_variable_parameters(parts, world.settings.dis_version)
    set_damage(world, local_entity, damage_of(local_entity))
    return local_entity


def convert_to_remote(world: World, entity: Entity) -> Entity:
    """Replace a local entity by a remote one without sending a deactivation, and return the new handle.

    The entity times out unless its new owner sends an Entity State. Raises PermissionError if it is already remote.
    """
    local = entity.require_local()
    rows = np.array([entity.get_row()])
    last_state = local.get_last_states(rows).records
    motion = local.get_motion(rows)
    last_state["version"] = world.settings.dis_version  # still 0 if the entity was never sent
    write_kinematics(last_state, motion.to_kinematics(np.array([Algorithm.RVW.value])))
    state = EntityStates(last_state, local.last_state_parts[rows], np.array([local.now]))
    local.remove_rows(rows, "transferred")
    return world.remote.add_transferred_entity(state, world.settings.timeout)
