"""Receives soldiers' motion PDUs, and rebuilds any life form's skeleton from its motion or from its appearance."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...components import Columns, Entity, EntityTable, Frame, World
from ...components.exercise import Damage, extract_damage_bits
from ...components.soldier import Soldier
from ...components.transforms import extract_kind
from ...protocol import DataPdu
from ...protocol.arrays import Array, Floats, Rows
from ...protocol.body_motion import (
    FROM_DIS_AXES,
    JOINTS,
    BodyMotion,
    Posture,
    WeaponStatus,
    get_appearance_states,
    read_motions,
    to_appearance_posture,
)
from ...protocol.constants import LIFE_FORM
from ...protocol.spatial import rotations
from ...protocol.spatial.vectors import norm
from ..system import Phase, System
from . import skeleton
from .fallback_animation import compute_fallback_poses
from .motion_table import MotionTable
from .skeleton import Skeleton

# Motion times out after _TIMEOUT_INTERVALS of its send interval, but not before _MIN_TIMEOUT_S.
_MIN_TIMEOUT_S = 0.5
_TIMEOUT_INTERVALS = 2.5
# The maximum distance between the reported waist and the entity's location, before and after that timeout.
_MAX_OFFSET_M = 8.0
_MAX_REST_OFFSET_M = 2.5
_REST_POSTURES = (Posture.STANDING, Posture.KNEELING, Posture.PRONE)


class Bodies(NamedTuple):
    """The rebuilt skeletons of some life forms. The last axis of every array is the body."""

    key: Array
    """The entity keys."""
    skeleton: Skeleton
    """In east, north and up axes, with the origin at the waist."""
    waist_ecef_m: Floats
    to_ecef: Floats
    """The rotation from the skeleton's axes to ECEF."""
    from_motion: Array
    """True where the pose comes from motion data, and false where it is the fallback animation."""
    armed: Array
    """Whether there is a weapon to show. One that motion data places on the ground counts."""

    def point_ecef_m(self, name: str) -> Floats:
        """Return the ECEF positions (3, n) of a joint, `eyes`, `muzzle`, or a `left_` or `right_` `hand` or `toe`."""
        return self.waist_ecef_m + rotations.rotate(self.to_ecef, self.skeleton.get_point(name))


class Skeletons(System):
    """Stores the latest motion of each remote soldier, and rebuilds life forms' skeletons on request.

    The built-in gait replaces joints that are not sent, and motion that is half a second overdue.
    """

    phase = Phase.RECEIVE

    def __init__(self) -> None:
        self._table = MotionTable()
        self._remote_revision = 0

    def start(self, frame: Frame) -> None:
        """Keep a reference to the world, for `rebuild`."""
        self._world: World = frame.world

    def process(self, frame: Frame) -> None:
        """Discard the motion of entities that have left, and store the motion PDUs of this frame."""
        remote = frame.world.remote
        table = self._table
        if table.size and remote.revision != self._remote_revision:
            self._remote_revision = remote.revision
            table.remove_rows((remote.find_rows(table.key) < 0).nonzero()[0])

        data_pdus = frame.inbox.get_encoded_pdus(DataPdu.pdu_type)
        if not data_pdus.size:
            return
        keys, timestamps, motion = read_motions(data_pdus)
        if not len(keys):
            return
        is_known = remote.find_rows(keys) >= 0
        if not is_known.all():
            frame.stats.count_ignored("motion_of_unknown_entity", (~is_known).sum())
            keys = keys[is_known]
            timestamps = timestamps[is_known]
            motion = BodyMotion(*(field[..., is_known] for field in motion))
        if len(keys):
            # The blend starts at the previous frame, so that this frame already shows part of the new pose.
            blend_start_time = frame.now - min(frame.dt, 1 / 30)
            out_of_order_count = table.update_motions(keys, timestamps, motion, blend_start_time)
            frame.stats.count_ignored("overtaken", out_of_order_count)

    def reported(self, entity: Entity) -> BodyMotion | None:
        """Return the last motion that the remote `entity` sent, or None if it has sent none."""
        table = self._table
        (row,) = table.find_rows(np.array([entity.key]))
        if row < 0:
            return None
        waist_ecef_m, weapon_ecef_m = table.positions[:, row].reshape(2, 3).copy()
        angles_rad = table.angles_rad[:, row].copy()
        return BodyMotion(angles_rad, waist_ecef_m, weapon_ecef_m, table.posture[row], table.weapon[row])

    def rebuild(self, entities: Sequence[Entity] | None = None) -> Bodies:
        """Return the current skeletons of `entities`, or by default of every life form. Local entities come first."""
        local = self._world.local
        remote = self._world.remote
        if entities is None:
            return self.rebuild_rows(find_life_form_rows(local), find_life_form_rows(remote))
        local_rows = local.get_rows(entities)
        remote_rows = remote.get_rows(entities)
        return self.rebuild_rows(local_rows[local_rows >= 0], remote_rows[remote_rows >= 0])

    def rebuild_rows(self, local_rows: Rows, remote_rows: Rows) -> Bodies:
        """Return the current skeletons of `local_rows` of `world.local`, and then `remote_rows` of `world.remote`."""
        local = self._world.local
        remote = self._world.remote
        columns = Columns((local, local_rows), (remote, remote_rows))
        body_count = len(columns)
        to_ecef = rotations.compose(columns.ned_frame, FROM_DIS_AXES)
        joint_rotations = np.zeros((4, len(JOINTS), body_count), np.float32)
        positions = np.zeros((6, body_count))  # the ECEF positions of the waist and the weapon
        joint_mask = np.zeros((len(JOINTS), body_count), bool)  # the joints that have motion data

        soldiers = (local.entities[row].get(Soldier) for row in local_rows.tolist())
        local_motions = {index: soldier.motion for index, soldier in enumerate(soldiers) if soldier and soldier.motion}
        if local_motions:
            local_indices = list(local_motions)
            motion = BodyMotion.from_motions(local_motions.values())
            joint_rotations[..., local_indices] = skeleton.to_joint_rotations(motion.angles_rad)
            positions[:, local_indices] = np.concatenate([motion.waist_ecef_m, motion.weapon_ecef_m])
            joint_mask[:, local_indices] = True

        indices, motion_rows = self._find_valid_motion(columns)
        if len(indices):
            joint_rotations[..., indices], positions[:, indices] = self._table.interpolate_pose(motion_rows, remote.now)
            joint_mask[:, indices] = self._table.joint_mask[:, motion_rows]

        incomplete = np.flatnonzero(~joint_mask.all(axis=0))
        if len(incomplete):
            _fill_missing_joints(
                columns,
                incomplete,
                to_ecef[:, incomplete],
                joint_mask[:, incomplete],
                joint_rotations,
                positions,
                remote.now,
            )

        waist_ecef_m = positions[:3]
        grip_m = rotations.rotate_inverse(to_ecef, positions[3:] - waist_ecef_m).astype(np.float32)
        skeletons = skeleton.build_skeleton(joint_rotations, grip_m)
        from_motion = joint_mask[skeleton.WAIST]
        _, weapon_status = get_appearance_states(columns.appearance)
        armed = from_motion | (weapon_status != WeaponStatus.DROPPED)
        return Bodies(columns.key, skeletons, waist_ecef_m, to_ecef, from_motion, armed)

    def _find_valid_motion(self, columns: Columns) -> tuple[Rows, Rows]:
        """Return the indices in `columns` of the entities with valid motion, and their rows in the motion table.

        A soldier at rest sends no motion, so motion that has timed out stays valid if the Entity State agrees with it.
        """
        table = self._table
        rows = table.find_rows(columns.key)
        (indices,) = (rows >= 0).nonzero()
        rows = rows[indices]
        offset_m = norm(table.positions[:3, rows] - columns.location_ecef_m[:, indices])
        timeout_s = np.maximum(_MIN_TIMEOUT_S, _TIMEOUT_INTERVALS * table.blend_s[rows])
        is_current = (self._world.remote.now - table.arrived_at[rows] < timeout_s) & (offset_m < _MAX_OFFSET_M)
        if is_current.all():
            return indices, rows

        posture = table.posture[rows]
        appearance = columns.appearance[indices]
        appearance_posture, _ = get_appearance_states(appearance)
        is_at_rest = np.isin(posture, _REST_POSTURES) & (to_appearance_posture(posture) == appearance_posture)
        is_dead_upright = (extract_damage_bits(appearance) == Damage.DESTROYED) & (posture != Posture.PRONE)
        is_valid = is_current | (is_at_rest & (offset_m < _MAX_REST_OFFSET_M) & ~is_dead_upright)
        return indices[is_valid], rows[is_valid]


def find_life_form_rows(table: EntityTable) -> Rows:
    """Return the rows of `table` whose entity kind is Life Form."""
    return np.flatnonzero(extract_kind(table.get_type_codes()) == LIFE_FORM)


def _fill_missing_joints(
    columns: Columns,
    indices: Rows,
    to_ecef: Floats,
    joint_mask: Array,
    joint_rotations: Array,
    positions: Floats,
    now: float,
) -> None:
    """Write the fallback animation to `joint_rotations` and `positions`, for the bodies at `indices`.

    Only joints that are false in `joint_mask` are written, and only the positions of bodies with no motion data.
    `to_ecef` and `joint_mask` have a column for each of `indices`.
    """
    phase_offset_s = columns.key[indices] % 97 * 0.137  # so that the bodies are not in step
    speed_mps = norm(columns.velocity_ecef_mps[:, indices])
    fallback = compute_fallback_poses(columns.appearance[indices], speed_mps, now + phase_offset_s)
    forward_ecef = rotations.rotate(columns.attitude[:, indices], np.eye(3)[0])
    east, north, _ = rotations.rotate_inverse(to_ecef, forward_ecef)
    heading = skeleton.make_yaw_rotation(np.arctan2(-east, north))
    root_rotations = fallback.joint_rotations[:, skeleton.ROOTS]
    fallback.joint_rotations[:, skeleton.ROOTS] = rotations.compose(heading[:, None], root_rotations)
    joint_rotations[..., indices] = np.where(joint_mask, joint_rotations[..., indices], fallback.joint_rotations)

    body_to_ecef = rotations.compose(to_ecef, heading)
    origin_ecef_m = columns.location_ecef_m[:, indices]
    waist_ecef_m = origin_ecef_m + rotations.rotate(body_to_ecef, fallback.waist_m)
    weapon_ecef_m = origin_ecef_m + rotations.rotate(body_to_ecef, fallback.weapon_m)
    fallback_positions = np.concatenate([waist_ecef_m, weapon_ecef_m])
    positions[:, indices] = np.where(joint_mask[skeleton.WAIST], positions[:, indices], fallback_positions)
