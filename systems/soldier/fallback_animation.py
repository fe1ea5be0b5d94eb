"""Fallback animation from precomputed tables of the built-in gait, for life forms that send no joint angles."""

from functools import cache
from itertools import product

import numpy as np

from ...components.exercise import Damage, extract_damage_bits
from ...protocol.arrays import Array, Floats
from ...protocol.body_motion import Posture, WeaponStatus, get_appearance_states
from . import skeleton
from .postures import PostureModifiers, SolvedPoses, get_posture_vector, solve_poses
from .walking import MIN_RUN_MPS

_STEPS_PER_CYCLE = 24
_CYCLES_HZ = {"walking": 1.15, "running": 1.43, "crawling": 0.67}
_POSTURE_NAMES = ("standing", "walking", "running", "kneeling", "prone", "crawling", "jumping", "fallen")
_FALLEN_INDEX = _POSTURE_NAMES.index("fallen")
_JUMPING_INDEX = _POSTURE_NAMES.index("jumping")
_CYCLE_HZ_BY_INDEX = np.array([_CYCLES_HZ.get(name, 0) for name in _POSTURE_NAMES])
_POSTURE_SUBSTITUTES = {  # for the SISO postures that have no animation of their own
    7: "crawling",
    8: "jumping",
    10: "kneeling",
    11: "kneeling",
    12: "kneeling",
    13: "walking",
}
_APPEARANCE_POSTURE_COUNT = 16  # the appearance's posture field has 4 bits
_JUMP_HEIGHT_M = 0.25
_MIN_WALK_MPS = 0.3


def _build_posture_lookup() -> Array:
    """Return the index in `_POSTURE_NAMES` for each value of the appearance's posture field."""
    names = {int(posture): posture.name.lower() for posture in Posture} | _POSTURE_SUBSTITUTES
    indices = [_POSTURE_NAMES.index(names.get(value, "standing")) for value in range(_APPEARANCE_POSTURE_COUNT)]
    return np.array(indices, np.intp)


_INDEX_BY_POSTURE = _build_posture_lookup()


def compute_fallback_poses(appearance: Array, speed_mps: Floats, time_s: Floats) -> SolvedPoses:
    """Return the built-in gait's pose for each life form. If the appearance has no posture, the speed selects one.

    `time_s` is each one's animation time. The times should differ, so that the life forms are not in step.
    """
    posture, weapon = get_appearance_states(appearance)
    index_by_speed = np.digitize(speed_mps, (_MIN_WALK_MPS, MIN_RUN_MPS))
    posture_index = np.where(posture == 0, index_by_speed, _INDEX_BY_POSTURE[posture])
    posture_index[extract_damage_bits(appearance) == Damage.DESTROYED] = _FALLEN_INDEX
    aim_index = (weapon == WeaponStatus.FIRED).astype(np.intp)

    whole_steps, fraction = np.divmod(time_s * _CYCLE_HZ_BY_INDEX[posture_index] * _STEPS_PER_CYCLE, 1)
    step = whole_steps.astype(np.intp)
    start = _look_up_poses(posture_index, aim_index, step)
    end = _look_up_poses(posture_index, aim_index, step + 1)
    joint_rotations = skeleton.blend_rotations(start.joint_rotations, end.joint_rotations, fraction.astype(np.float32))
    waist_m = start.waist_m + (end.waist_m - start.waist_m) * fraction
    weapon_m = start.weapon_m + (end.weapon_m - start.weapon_m) * fraction
    jump_offset_m = np.outer(skeleton.UP, (posture_index == _JUMPING_INDEX) * _JUMP_HEIGHT_M)
    return SolvedPoses(joint_rotations, waist_m + jump_offset_m, weapon_m + jump_offset_m)


def _look_up_poses(posture_index: Array, aim_index: Array, step: Array) -> SolvedPoses:
    step_index = step % _STEPS_PER_CYCLE
    return SolvedPoses(*(table[..., posture_index, aim_index, step_index] for table in _build_pose_tables()))


@cache
def _build_pose_tables() -> SolvedPoses:
    """Solve every pose. Each field's last three axes are the posture, whether the rifle is aimed, and the step."""
    postures = []
    modifiers = []
    for name, aim, step in product(_POSTURE_NAMES, (0, 1), range(_STEPS_PER_CYCLE)):
        cycle = step / _STEPS_PER_CYCLE if name in _CYCLES_HZ else 0.0
        can_aim = name not in ("crawling", "fallen")
        postures.append(get_posture_vector(name))
        modifiers.append(PostureModifiers(cycle=cycle, aim=aim if can_aim else 0))
    solved = solve_poses(postures, modifiers)
    table_shape = (len(_POSTURE_NAMES), 2, _STEPS_PER_CYCLE)
    return SolvedPoses(*(field.astype(np.float32).reshape(*field.shape[:-1], *table_shape) for field in solved))
