"""Converts each local soldier's pose in its capture area to its entity's location, orientation and appearance.

The last axis of every array is the soldier.
"""

from collections.abc import Sequence

import esper
import numpy as np

from ...components import Column, Columns, Entity, Frame, LocalEntities, State
from ...components.exercise import Damage, extract_damage_bits
from ...components.exercise.ground import Ground
from ...components.soldier import RUN_MPS, WALK_MPS, Soldier
from ...protocol.arrays import Array, Floats
from ...protocol.body_motion import ANGLES, FROM_DIS_AXES, BodyMotion, Posture, WeaponStatus, set_appearance_states
from ...protocol.constants import FOOT_M
from ...protocol.spatial import rotations, wgs84
from ...protocol.spatial.vectors import norm, normalize
from ..common.entity_queries import is_frozen
from ..system import System
from . import skeleton
from .recognition import PoseDelta, classify_poses
from .skeleton import Skeleton

# With `Soldier.zones`, the distances from the centre of the capture area beyond which the entity walks or runs.
WALK_ZONE_RADIUS_M = 4 * FOOT_M
RUN_ZONE_RADIUS_M = 5 * FOOT_M
_EXTERNAL_MOVE_THRESHOLD_M = 1.0  # a larger unexplained change of location means that other code moved the entity
_HEADING_SMOOTHING_S = 0.25  # filters out the hips' rotation with every step, which would trigger Entity State PDUs
_YAW_INDICES = [ANGLES.index((root, "z")) for root in ("waist", "weapon")]
_IN_HAND = np.full(3, np.nan)  # the grip position that `build_skeleton` replaces with the right hand's
_HORIZONTAL_MASK = np.array([[1], [1], [0]])
_UP = skeleton.UP[:, None]
_POSTURE_BY_VALUE = {posture.value: posture for posture in Posture}  # ten times as fast as calling the enum
_WEAPON_STATUS_BY_VALUE = {status.value: status for status in WeaponStatus}

# The placement of each soldier's capture area on the earth.
_LAST_POSE = Column(dtype=object, fill=None)  # the last pose that was applied
_WAIST_M = Column(3)  # the waist position of that pose
_GEODETIC = Column(3)  # the ground point under that waist
_LOCATION = Column(3)  # the same point in ECEF
_YAW_RAD = Column()  # of the area's y axis, anticlockwise from north
_HEADING_RAD = Column(fill=np.nan)  # the entity's smoothed heading
_SPEED_MPS = Column()


class _SoldierBatch:
    """The current poses of some local soldiers. Indexing by a `Column` reads or writes their rows of it."""

    def __init__(self, local: LocalEntities, members: Sequence[tuple[Entity, Soldier]]) -> None:
        self.local = local
        self.soldiers = [soldier for _, soldier in members]
        self.rows = local.get_rows([entity for entity, _ in members])
        self.waist_m = np.array([soldier.pose.waist_m for soldier in self.soldiers]).T  # in the capture area
        self._initialize_capture_areas()
        # The root joints' angles are from east, north and up.
        self.angles_rad = np.array([soldier.pose.angles_rad for soldier in self.soldiers]).T
        self.angles_rad[_YAW_INDICES] += self[_YAW_RAD]
        self._area_to_enu = skeleton.make_yaw_rotation(self[_YAW_RAD])

    def __getitem__(self, column: Column) -> Array:
        return self.local.get_array(column)[..., self.rows]

    def __setitem__(self, column: Column, values: Array) -> None:
        self.local.get_array(column)[..., self.rows] = values

    def compute_grips_m(self) -> Floats:
        """Return each grip's east, north and up offset from the waist, or NaN if it is in the right hand."""
        poses = (soldier.pose for soldier in self.soldiers)
        grip_m = np.array([_IN_HAND if pose.weapon_m is None else pose.weapon_m for pose in poses]).T
        return rotations.rotate(self._area_to_enu, grip_m - self.waist_m)

    def compute_displacement_m(self, dt: float) -> Floats:
        """Return the waist's east, north and up displacement since the last pose that was applied.

        With zones, a soldier outside the inner zone instead moves outwards at a fixed speed for `dt` seconds.
        """
        displacement_m = self.waist_m - self[_WAIST_M]
        has_zones = [soldier.zones for soldier in self.soldiers]
        if any(has_zones):
            radius_m = norm(self.waist_m[:2]) * has_zones
            speed_mps = np.where(radius_m > RUN_ZONE_RADIUS_M, RUN_MPS, WALK_MPS)
            zone_displacement_m = normalize(self.waist_m[:2]) * speed_mps * dt
            displacement_m[:2] = np.where(radius_m > WALK_ZONE_RADIUS_M, zone_displacement_m, displacement_m[:2])
        return rotations.rotate(self._area_to_enu, displacement_m)

    def build_motions(self, body: Skeleton, to_ecef: Floats, shift_m: Floats | float = 0.0) -> list[BodyMotion]:
        """Return each soldier's pose with ECEF positions. `shift_m` is an east, north and up offset to add."""
        waist_enu_m = _UP * self.waist_m[2] + shift_m
        positions_enu_m = np.array([waist_enu_m, waist_enu_m + body.get_point("weapon")]).swapaxes(0, 1)
        waist_ecef_m, weapon_ecef_m = self[_LOCATION] + rotations.rotate(to_ecef, positions_enu_m).swapaxes(0, 1)
        postures, weapon_statuses = np.array([(soldier.posture, soldier.weapon) for soldier in self.soldiers]).T
        return list(map(BodyMotion, self.angles_rad.T, waist_ecef_m.T, weapon_ecef_m.T, postures, weapon_statuses))

    def save_poses(self) -> None:
        """Record the current poses as applied."""
        self[_LAST_POSE] = np.fromiter((soldier.pose for soldier in self.soldiers), object)
        self[_WAIST_M] = self.waist_m

    def _initialize_capture_areas(self) -> None:
        """Give each new soldier's capture area the location and heading of its entity."""
        new_indices = np.flatnonzero([pose is None for pose in self[_LAST_POSE]])
        if not len(new_indices):
            return
        local = self.local
        rows = self.rows[new_indices]
        columns = local.columns(rows)
        local[_YAW_RAD][rows] = -np.radians(columns.heading_deg)
        local[_WAIST_M][:, rows] = self.waist_m[:, new_indices]
        local[_GEODETIC][:, rows] = columns.geodetic
        local[_LOCATION][:, rows] = columns.location_ecef_m


class PosePublisher(System):
    """Applies each local soldier's pose to its entity, and sets the `Soldier`'s posture, weapon state and motion.

    `ground` gives the terrain height. If it is None, a soldier keeps the height at which its entity was placed.
    """

    def __init__(self, ground: Ground | None = None) -> None:
        self._ground = ground
        self._last_skeletons: Skeleton | None = None
        self._last_skeleton_inputs = b""

    def process(self, frame: Frame) -> None:
        """Apply the current poses. A frozen soldier's pose is only recorded, so that it does not jump on resuming."""
        active: list[tuple[Entity, Soldier]] = []
        frozen: list[tuple[Entity, Soldier]] = []
        for entity, soldier in get_local_soldiers():
            if soldier.motion and is_frozen(entity):
                frozen.append((entity, soldier))
            else:
                active.append((entity, soldier))
        if frozen:
            _SoldierBatch(frame.world.local, frozen).save_poses()
        if active:
            self._publish_poses(frame, _SoldierBatch(frame.world.local, active))

    def _publish_poses(self, frame: Frame, batch: _SoldierBatch) -> None:
        previous = batch.local.columns(batch.rows)
        is_alive = extract_damage_bits(previous.appearance) != Damage.DESTROYED
        displacement_m = batch.compute_displacement_m(frame.dt) * is_alive
        ned_frame = self._move_capture_area(frame, batch, previous, displacement_m)
        to_ecef = rotations.compose(ned_frame, FROM_DIS_AXES)

        body = self._get_skeletons(batch)
        yaw_rad = skeleton.compute_yaw_rad(body.get_attitude("waist"))
        since_shot_s = frame.now - np.array([soldier.fired_at for soldier in batch.soldiers])
        delta = PoseDelta(frame.dt, displacement_m, since_shot_s)
        postures, weapons, velocity_enu_mps = classify_poses(
            batch.local, batch.rows, body, batch.waist_m[2], yaw_rad, delta
        )
        for soldier, posture, weapon in zip(batch.soldiers, postures.tolist(), weapons.tolist(), strict=True):
            soldier.posture = _POSTURE_BY_VALUE[posture]
            soldier.weapon = _WEAPON_STATUS_BY_VALUE[weapon]
        for soldier, motion in zip(batch.soldiers, batch.build_motions(body, to_ecef), strict=True):
            soldier.motion = motion
        batch[_SPEED_MPS] = norm(velocity_enu_mps)
        batch.save_poses()

        heading = skeleton.make_yaw_rotation(_smooth_heading_rad(batch, -yaw_rad, frame.dt))
        batch.local.set(
            batch.rows,
            location_ecef_m=batch[_LOCATION],
            velocity_ecef_mps=rotations.rotate(to_ecef, velocity_enu_mps),
            orientation_ecef_rad=rotations.to_euler(rotations.compose(ned_frame, heading)),
            acceleration_ecef_mps2=(0, 0, 0),
            angular_velocity_radps=(0, 0, 0),
        )
        appearance = set_appearance_states(previous.appearance, postures, weapons)
        has_changed = appearance != previous.appearance
        if has_changed.any():
            batch.local.set(batch.rows[has_changed], appearance=appearance[has_changed])

    def _get_skeletons(self, batch: _SoldierBatch) -> Skeleton:
        """Return the skeletons of `batch` in east, north and up axes, reusing the last ones if no pose has changed."""
        grip_m = batch.compute_grips_m()
        inputs = batch.angles_rad.tobytes("F") + grip_m.tobytes()
        if not self._last_skeletons or inputs != self._last_skeleton_inputs:
            self._last_skeletons = skeleton.build_skeleton(skeleton.to_joint_rotations(batch.angles_rad), grip_m)
            self._last_skeleton_inputs = inputs
        return self._last_skeletons

    def _move_capture_area(
        self, frame: Frame, batch: _SoldierBatch, previous: Columns, displacement_m: Floats
    ) -> Floats:
        """Move each ground point by `displacement_m` (east, north, up), and return the NED frames there.

        If other code has moved an entity, the move starts from the entity's new location.
        """
        geodetic = batch[_GEODETIC]
        max_offset_m = _EXTERNAL_MOVE_THRESHOLD_M + batch[_SPEED_MPS] * frame.dt
        was_moved = norm(previous.location_ecef_m - batch[_LOCATION]) > max_offset_m
        if was_moved.any():
            geodetic[:, was_moved] = previous.geodetic[:, was_moved]
        displacement_ned_m = displacement_m[[1, 0, 2]] * _HORIZONTAL_MASK
        geodetic = wgs84.move_along_rhumb_line(geodetic, displacement_ned_m)
        if self._ground:
            geodetic[2] = self._ground(geodetic[0], geodetic[1])
        batch[_GEODETIC] = geodetic
        batch[_LOCATION] = wgs84.geodetic_to_ecef(*geodetic)
        return wgs84.compute_ned_frame(geodetic[0], geodetic[1])


def get_local_soldiers() -> list[tuple[Entity, Soldier]]:
    """Return each local entity that has a `Soldier` component, with that component."""
    return [
        (state.entity, soldier) for _, (soldier, state) in esper.get_components(Soldier, State) if state.entity.local
    ]


def get_latest_motions(local: LocalEntities, members: Sequence[tuple[Entity, Soldier]]) -> list[BodyMotion | None]:
    """Return the motion of each of `members`, or None for one that has had no pose applied yet.

    A pose that was set after `PosePublisher` ran is included, so that it is sent without waiting for the next frame.
    """
    applied_poses = local[_LAST_POSE][local.get_rows([entity for entity, _ in members])]
    motions = {entity: soldier.motion for entity, soldier in members}
    stale_members = [
        (entity, soldier)
        for (entity, soldier), applied_pose in zip(members, applied_poses, strict=True)
        if soldier.motion and applied_pose is not soldier.pose and not is_frozen(entity)
    ]
    if stale_members:
        batch = _SoldierBatch(local, stale_members)
        to_ecef = rotations.compose(wgs84.compute_ned_frame(*batch[_GEODETIC][:2]), FROM_DIS_AXES)
        shift_m = batch.compute_displacement_m(0.0) * _HORIZONTAL_MASK
        body = skeleton.build_skeleton(skeleton.to_joint_rotations(batch.angles_rad), batch.compute_grips_m())
        for (entity, _), motion in zip(stale_members, batch.build_motions(body, to_ecef, shift_m), strict=True):
            motions[entity] = motion
    return list(motions.values())


def _smooth_heading_rad(batch: _SoldierBatch, facing_rad: Floats, dt: float) -> Floats:
    """Advance each soldier's low-pass filtered heading towards `facing_rad`, and return it."""
    previous_rad = np.where(np.isnan(batch[_HEADING_RAD]), facing_rad, batch[_HEADING_RAD])
    gain = -np.expm1(-dt / _HEADING_SMOOTHING_S)
    batch[_HEADING_RAD] = previous_rad + rotations.wrap_angle(facing_rad - previous_rad) * gain
    return batch[_HEADING_RAD]
