"""A table of the latest motion of each remote soldier, with interpolation from the previous pose."""

import numpy as np

from ...components import Column, Table
from ...protocol.arrays import Array, Floats, Rows
from ...protocol.body_motion import ANGLE_JOINT_INDICES, ANGLES, JOINTS, BodyMotion
from ...protocol.timestamps import to_seconds_past_hour, wrap_to_half_hour
from . import skeleton

_MIN_BLEND_S = 1 / 30
_MAX_BLEND_S = 1.0
_REORDER_WINDOW_S = 0.5  # an older timestamp is out of order only within this time, so a sender's clock can reset
_FIRST_ANGLE_INDICES = np.unique(ANGLE_JOINT_INDICES, return_index=True)[1]  # of each joint, in `ANGLES`


class MotionTable(Table):
    """A row for each remote soldier. Its pose blends from the `start_` columns to the latest motion in `blend_s`."""

    key = Column(dtype=np.int64)
    angles_rad = Column(len(ANGLES), np.float32)  # as received; NaN for an angle that was not sent
    posture = Column(dtype=np.uint8)
    weapon = Column(dtype=np.uint8)
    joint_mask = Column(len(JOINTS), bool)  # the joints that were sent
    joint_rotations = Column(4 * len(JOINTS), np.float32)
    start_rotations = Column(4 * len(JOINTS), np.float32)
    positions = Column(6)  # the ECEF positions of the waist and the weapon
    start_positions = Column(6)
    arrived_at = Column(fill=-np.inf)
    timestamp_s = Column()  # of the latest PDU, in seconds past the hour
    interval_s = Column()  # between the last two arrivals
    blend_s = Column(fill=_MIN_BLEND_S)

    def __init__(self) -> None:
        super().__init__()
        self._key_order: Rows = np.zeros(0, np.intp)

    def find_rows(self, keys: Array) -> Rows:
        """Return the row of each entity key, or -1 if that entity has sent no motion."""
        if not self.size:
            return np.full(len(keys), -1)
        rows = self._key_order.take(self.key.searchsorted(keys, sorter=self._key_order), mode="clip")
        return np.where(self.key[rows] == keys, rows, -1)

    def remove_rows(self, rows: Rows) -> None:
        """Remove `rows`, which can renumber the others."""
        if len(rows):
            self.remove_and_compact(rows)
            self._key_order = self.key.argsort()

    def update_motions(self, keys: Array, timestamps: Array, motion: BodyMotion, now: float) -> int:
        """Store the newest motion for each of `keys`, and return the number of motions that were out of order."""
        rows = self.find_rows(keys)
        if rows.min() < 0:
            new_keys = np.unique(keys[rows < 0])
            first_row = self.append_rows(len(new_keys))
            self.key[first_row:] = new_keys
            self._key_order = self.key.argsort()
            rows = self.find_rows(keys)

        timestamps_s = to_seconds_past_hour(timestamps)
        advance_s = wrap_to_half_hour(timestamps_s - self.timestamp_s[rows])
        is_out_of_order = (advance_s < 0) & (np.maximum(-advance_s, now - self.arrived_at[rows]) < _REORDER_WINDOW_S)
        order = np.lexsort((advance_s, ~is_out_of_order, rows))
        sorted_rows = rows[order]
        is_last_of_row = np.ones(len(rows), bool)
        is_last_of_row[:-1] = sorted_rows[1:] != sorted_rows[:-1]
        newest = order[is_last_of_row & ~is_out_of_order[order]]
        self._store_motions(rows[newest], BodyMotion(*(field[..., newest] for field in motion)), now)
        self.timestamp_s[rows[newest]] = timestamps_s[newest]
        return int(is_out_of_order.sum())

    def interpolate_pose(self, rows: Rows, now: float) -> tuple[Array, Floats]:
        """Return the joint rotations (4, joints, n), and the waist and weapon positions (6, n), at time `now`."""
        fraction = np.minimum((now - self.arrived_at[rows]) / self.blend_s[rows], 1)
        start_rotations = self.start_rotations.take(rows, axis=1).reshape(4, len(JOINTS), -1)
        end_rotations = self.joint_rotations.take(rows, axis=1).reshape(4, len(JOINTS), -1)
        joint_rotations = skeleton.blend_rotations(start_rotations, end_rotations, fraction.astype(np.float32))
        start_positions = self.start_positions[:, rows]
        positions = start_positions + (self.positions[:, rows] - start_positions) * fraction
        return joint_rotations, positions

    def _store_motions(self, rows: Rows, motion: BodyMotion, now: float) -> None:
        """Start a blend from each row's current interpolated pose to `motion`. A row's first motion applies at once."""
        is_missing = np.isnan(motion.angles_rad)
        angles_rad = np.where(is_missing, np.float32(0), motion.angles_rad)
        joint_rotations = skeleton.to_joint_rotations(angles_rad).reshape(4 * len(JOINTS), -1)
        positions = np.concatenate([motion.waist_ecef_m, motion.weapon_ecef_m])
        gap_s = now - self.arrived_at[rows]
        is_first = np.isinf(gap_s)
        if is_first.any():
            self.joint_rotations[:, rows[is_first]] = joint_rotations[:, is_first]
            self.positions[:, rows[is_first]] = positions[:, is_first]

        current_rotations, current_positions = self.interpolate_pose(rows, now)
        self.start_rotations[:, rows] = current_rotations.reshape(joint_rotations.shape)
        self.start_positions[:, rows] = current_positions
        self.joint_rotations[:, rows] = joint_rotations
        self.positions[:, rows] = positions
        self.angles_rad[:, rows] = motion.angles_rad
        self.joint_mask[:, rows] = ~is_missing[_FIRST_ANGLE_INDICES]
        self.posture[rows] = motion.posture
        self.weapon[rows] = motion.weapon

        # Blend over the shorter of the last two intervals. One long gap means that the soldier was at rest. Two mean
        # a low send rate, unless they are longer than the interval of the lowest rate.
        interval_s = np.where(gap_s < 1.5 * _MAX_BLEND_S, gap_s, 0.0)
        interval_s[is_first] = _MAX_BLEND_S
        self.blend_s[rows] = np.minimum(interval_s, self.interval_s[rows]).clip(_MIN_BLEND_S, _MAX_BLEND_S)
        self.interval_s[rows] = interval_s
        self.arrived_at[rows] = now
