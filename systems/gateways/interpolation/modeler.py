"""Moves local entities along smooth paths through their fixes. The dead-reckoning thresholds decide what is sent."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ....components import Column, Entity, Frame
from ....components.exercise import Damage, extract_damage_bits
from ....protocol.arrays import Floats, Rows
from ....protocol.spatial import rotations, wgs84
from ....protocol.spatial.vectors import norm
from ...system import System
from ...terrain import Terrain
from .poses import BODY_DTYPE, MIN_MOVING_MPS, AltitudeMode, PoseArray, advance_bodies, compute_clearance_m
from .segments import SEGMENT_DTYPE, STEP_S, Fixes, SegmentArray, evaluate_segments, fit_segments

_MAX_UPDATES_PER_SECOND = 100_000  # with more entities, each is updated less often
_BLOCK_ROWS = 512  # rows updated in the same frame, since each update has a fixed cost of many rows
_BLOCK_PHASE_STEP = 0.618  # the golden ratio, which spreads the blocks evenly over the update interval
_VELOCITY_JUMP_MPS = 1.0  # a new segment that changes the velocity by more within one step is applied immediately
_GROUND_ERROR_FRACTION = 0.7  # of the position threshold: a larger dead-reckoned height error forces an Entity State

_MIN_CONVERGENCE_S = 1.0
_MAX_CONVERGENCE_S = 3.0
_CONVERGENCE_MPS = 5.0
# A late fix is treated as a discontinuity if its error exceeds _JUMP_M plus the distance that it covers in _JUMP_S.
_JUMP_M = 100.0
_JUMP_S = 10.0
_BRAKING_S = 2.0

_KINEMATIC_FIELDS = (
    "location_ecef_m",
    "velocity_ecef_mps",
    "acceleration_ecef_mps2",
    "orientation_ecef_rad",
    "angular_velocity_radps",
)
_SEGMENTS = Column(dtype=SEGMENT_DTYPE)
_BODIES = Column(dtype=BODY_DTYPE)
_UPDATE_DUE_AT = Column(fill=np.inf)


class Modeler(System):
    """Interpolates the motion of local entities between fixes. Add it after the systems that supply the fixes.

    An entity brakes to a stop `coast_s` seconds after its last fix. Each `rows` parameter holds distinct rows of
    `frame.world.local`.

    A late fix that is too distant to be motion is applied at once. The published acceleration and rates are the means
    over the next two seconds of path and terrain. A ground entity is also sent when its dead-reckoned image would be
    0.7 of the position threshold above or below the ground.
    """

    def __init__(self, terrain: Terrain, coast_s: float = np.inf) -> None:
        self.terrain = terrain
        self._coast_s = coast_s
        self._next_due_at = np.inf  # no row is due before this time

    def spawn_entities(self, frame: Frame, fixes: Fixes, altitude_mode: ArrayLike, **fields: Any) -> list[Entity]:
        """Spawn an entity at each fix, moving at its velocity. `fields` are passed to `World.spawn_many`."""
        local = frame.world.local
        first_row = len(local)
        entities = frame.world.spawn_many(len(fixes.time), **fields)
        rows = np.arange(first_row, len(local))
        self.set_altitude_mode(frame, rows, altitude_mode)
        self.reset_to_fixes(frame, rows, fixes)
        return entities

    def set_segments(self, frame: Frame, rows: Rows, segments: SegmentArray) -> None:
        """Set the path of each row to its segment from `fit_segments`."""
        local = frame.world.local
        local[_SEGMENTS].put(rows, segments)
        due_at = np.minimum(_compute_block_due_times(frame, rows), segments["stop_time"])
        due_at[segments["velocity_jump_mps"] > _VELOCITY_JUMP_MPS] = frame.now
        self._schedule_updates(frame, rows, np.minimum(local[_UPDATE_DUE_AT][rows], due_at))

    def steer_to_fixes(self, frame: Frame, rows: Rows, fixes: Fixes) -> None:
        """Redirect each row's path to reach its fix on time. A late fix is extrapolated, and reached a little later."""
        current = self.get_current_fixes(frame, rows)
        is_late = fixes.time < frame.now + _MIN_CONVERGENCE_S / 2
        error_m = norm(fixes.extrapolate_to(current.time).position - current.position)
        convergence_s = np.minimum(np.maximum(error_m / _CONVERGENCE_MPS, _MIN_CONVERGENCE_S), _MAX_CONVERGENCE_S)
        arrival_time = np.where(is_late, frame.now + convergence_s, fixes.time)

        fix_speed_mps = norm(fixes.velocity)
        if not fix_speed_mps.all():
            # An entity that would overshoot a stationary fix decelerates uniformly, and arrives early.
            speed_mps = norm(current.velocity[:3])
            is_stopping = (fix_speed_mps == 0) & (speed_mps > MIN_MOVING_MPS)
            distance_m = norm(fixes.position - current.position)
            braking_s = np.maximum(2 * distance_m / (speed_mps + 1e-30), _MIN_CONVERGENCE_S / 2)
            arrival_time = np.where(is_stopping, np.minimum(arrival_time, frame.now + braking_s), arrival_time)
        self.set_segments(frame, rows, fit_segments(current, fixes.extrapolate_to(arrival_time)))

        has_jumped = is_late & (error_m > _JUMP_M + _JUMP_S * fix_speed_mps)
        if has_jumped.any():
            self.reset_to_fixes(frame, rows[has_jumped], fixes.select(has_jumped))

    def set_altitude_mode(self, frame: Frame, rows: Rows, altitude_mode: ArrayLike) -> None:
        """Set the `AltitudeMode` of each row."""
        frame.world.local[_BODIES]["altitude_mode"][rows] = altitude_mode

    def process(self, frame: Frame) -> None:
        """Update the entities that are due, except frozen and destroyed ones."""
        if frame.now < self._next_due_at:
            return
        due_at = frame.world.local[_UPDATE_DUE_AT]
        rows = (due_at <= frame.now).nonzero()[0]
        if len(rows):
            self._update_due_rows(frame, rows)
        self._next_due_at = float(due_at.min(initial=np.inf))

    def get_current_fixes(self, frame: Frame, rows: Rows) -> Fixes:
        """Return each row's position and velocity on its path at `frame.now`. The angles are NaN."""
        points = evaluate_segments(frame.world.local[_SEGMENTS], rows, frame.now)
        position = points["position"].T.copy()
        velocity = points["velocity"].T.copy()
        return Fixes(points["time"], position, velocity, np.full((3, len(rows)), np.nan))

    def reset_to_fixes(self, frame: Frame, rows: Rows, fixes: Fixes) -> None:
        """Move each row to its fix immediately. If the fix has no heading, the entity faces along its course."""
        local = frame.world.local
        fixes = fixes.extrapolate_to(np.full(len(rows), frame.now))
        self.set_segments(frame, rows, fit_segments(fixes, fixes))
        points = evaluate_segments(local[_SEGMENTS], rows, frame.now)
        ned_frame = wgs84.compute_ned_frame(points["lat_deg"], points["lon_deg"])
        north_mps, east_mps, _ = rotations.rotate_inverse(ned_frame, fixes.velocity[:3])
        angles_rad = np.nan_to_num(np.radians(fixes.angles_deg))
        uses_course = np.isnan(fixes.angles_deg[0]) & fixes.velocity[:3].any(axis=0)
        angles_rad[0] = np.where(uses_course, np.arctan2(east_mps, north_mps), angles_rad[0])
        local[_BODIES]["angles_rad"][rows] = angles_rad.T
        local[_BODIES]["angle_rates_radps"][rows] = 0
        self._update_rows(frame, rows)

    def _update_due_rows(self, frame: Frame, rows: Rows) -> None:
        """Stop the rows that have timed out, and update those that are neither frozen nor destroyed."""
        local = frame.world.local
        timed_out_rows = rows[local[_SEGMENTS]["end_time"][rows] < frame.now - self._coast_s]
        if len(timed_out_rows):
            self._stop_rows(frame, timed_out_rows)

        is_frozen = local.get_frozen_mask(rows)
        is_immobile = is_frozen | (extract_damage_bits(local.get_appearances(rows)) == Damage.DESTROYED.value)
        immobile_rows = rows[is_immobile]
        if len(immobile_rows):
            self._schedule_updates(frame, immobile_rows, np.where(is_frozen[is_immobile], frame.now + STEP_S, np.inf))
            local[_BODIES]["angle_rates_radps"][immobile_rows] = 0
            rows = rows[~is_immobile]
        if len(rows):
            self._update_rows(frame, rows)

    def _stop_rows(self, frame: Frame, rows: Rows) -> None:
        """Decelerate each row uniformly to rest, over `_BRAKING_S`."""
        current = self.get_current_fixes(frame, rows)
        end = current.extrapolate_to(current.time + _BRAKING_S / 2)
        end = end._replace(time=current.time + _BRAKING_S, velocity=np.zeros_like(current.velocity))
        self.set_segments(frame, rows, fit_segments(current, end))

    def _update_rows(self, frame: Frame, rows: Rows) -> None:
        """Write each row's kinematics at `frame.now` to the entity store, and schedule its next update."""
        local = frame.world.local
        segments = local[_SEGMENTS]
        poses = advance_bodies(local[_BODIES], segments, rows, self.terrain, frame.now, 1.5 * _compute_step_s(frame))
        local.set(rows, **{name: poses[name].T for name in _KINEMATIC_FIELDS})

        due_at = _compute_block_due_times(frame, rows)
        stop_time = segments["stop_time"][rows]
        np.minimum(due_at, stop_time, out=due_at, where=stop_time > frame.now)
        due_at[poses["is_at_rest"]] = np.inf
        self._schedule_updates(frame, rows, due_at)
        if not self.terrain.is_flat:
            _correct_ground_errors(frame, rows, poses)

    def _schedule_updates(self, frame: Frame, rows: Rows, due_at: Floats) -> None:
        frame.world.local[_UPDATE_DUE_AT][rows] = due_at
        self._next_due_at = float(due_at.min(initial=self._next_due_at))


def _correct_ground_errors(frame: Frame, rows: Rows, poses: PoseArray) -> None:
    """Force an Entity State for each ground entity whose dead-reckoned location will be too far off the terrain."""
    local = frame.world.local
    predicted = local.predict_locations(rows, frame.now + STEP_S)
    clearance_m = compute_clearance_m(poses, predicted - poses["acceleration_ecef_mps2"].T * (STEP_S**2 / 2))
    exceeds_threshold = np.abs(clearance_m) > _GROUND_ERROR_FRACTION * frame.settings.position_threshold
    is_on_ground = local[_BODIES]["altitude_mode"][rows] == AltitudeMode.ON_GROUND.value
    local.force_send(rows[exceeds_threshold & is_on_ground])


def _compute_step_s(frame: Frame) -> float:
    return max(STEP_S, 1 / frame.settings.rate, frame.dt, len(frame.world.local) / _MAX_UPDATES_PER_SECOND)


def _compute_block_due_times(frame: Frame, rows: Rows) -> Floats:
    """Return the time of the next regular update of each row's block."""
    step_s = _compute_step_s(frame)
    phase = rows // _BLOCK_ROWS * _BLOCK_PHASE_STEP % 1
    due_at: Floats = (np.floor(frame.now / step_s - phase + 1e-6) + 1 + phase) * step_s - 1e-9
    return due_at
