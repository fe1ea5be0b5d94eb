"""Fires a soldier's rifle from its muzzle, along its barrel, while the trigger is held."""

import esper

from ...components import Entity, Frame, State
from ...components.exercise import Damage
from ...components.exercise.damage import damage_of
from ...components.exercise.warfare import Shoot
from ...components.soldier import Soldier
from ...protocol.arrays import Floats
from ...protocol.body_motion import BodyMotion, WeaponStatus, compute_enu_frame
from ...protocol.spatial import rotations
from ..common.entity_queries import is_frozen
from ..system import System
from . import skeleton


class Rifle(System):
    """Emits a `Shoot` order every `Soldier.interval_s` while `Soldier.trigger` is set."""

    def process(self, frame: Frame) -> None:
        """Fire for each soldier whose trigger is held, and whose weapon is in hand and ready."""
        for _, (soldier, state) in esper.get_components(Soldier, State):
            if not soldier.trigger or not soldier.motion or soldier.weapon == WeaponStatus.DROPPED:
                continue
            is_ready = frame.now >= soldier.fired_at + soldier.interval_s - 1e-9
            if is_ready and _can_fire(state.entity):
                soldier.fired_at = frame.now
                muzzle, direction = compute_line_of_fire(soldier.motion)
                frame.emit(Shoot(state.entity, soldier.munition, direction_ecef=direction, muzzle_ecef_m=muzzle))


def compute_line_of_fire(motion: BodyMotion) -> tuple[Floats, Floats]:
    """Return the muzzle's ECEF position in metres, and the barrel's ECEF unit vector."""
    weapon = skeleton.to_joint_rotations(motion.angles_rad)[:, skeleton.WEAPON]
    attitude = rotations.compose(compute_enu_frame(motion.weapon_ecef_m), weapon)
    muzzle = motion.weapon_ecef_m + rotations.rotate(attitude, skeleton.get_bone_offset_m("muzzle"))
    return muzzle, rotations.rotate(attitude, skeleton.AHEAD)


def _can_fire(entity: Entity) -> bool:
    return entity.local and not is_frozen(entity) and damage_of(entity) != Damage.DESTROYED
