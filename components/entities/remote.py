"""The table of entities that other nodes own."""

import math
from typing import Annotated, NamedTuple

import numpy as np

from ...protocol.arrays import Array, Floats, Rows, RowSelector
from ...protocol.bulk.datagrams import as_bytes
from ...protocol.bulk.states import EntityStates
from ...protocol.spatial.dead_reckoning import Motion
from ...protocol.spatial.formulas.vectors import ZERO_VECTOR
from ...protocol.spatial.geoid import SeaLevel
from ..compiler import ArraySpec, FloatArray, bind_arguments
from .entity_table import ALL_ROWS, EntityTable
from .esper_world import EsperContext
from .events import EventLog
from .handles import Entity
from .pose import to_read_only
from .reading import Triple, read_pose_field
from .remote_motion import (
    Float32Array,
    Float32Matrix,
    ModelColumns,
    predict_row_poses,
    predict_row_velocities,
    predict_row_velocity,
)
from .table import Column

_NEVER_TIME = -1e30

_POSE = Column(7)
_EPOCH = Column()
_RECEIVED_TIME = Column(fill=_NEVER_TIME)
_EXPIRY_TIME = Column()
_PARTS_CHECKSUM = Column(dtype=np.int64)
_HAS_OTHER_PARTS = Column(dtype=bool)
_MODEL_COLUMNS = (Column(3), *(Column(width, np.float32) for width in (3, 3, 4, 3)), Column(dtype=bool), _EPOCH)
_LOCATION_OFFSET_COLUMNS = (Column(3, np.float32), Column(), Column(dtype=np.float32), Column(dtype=np.float32))
_ATTITUDE_OFFSET_COLUMNS = (Column(3, np.float32), Column(), Column(dtype=np.float32), Column(dtype=np.float32))


class OffsetColumns(NamedTuple):
    """The convergence offsets of locations or of attitudes. The offset that is shown is `vector` times `weight`."""

    vector: Float32Matrix  # when its fade began
    end_time: FloatArray  # when the weight reaches 0
    fade_rate_hz: Float32Array  # the decrease of the weight in a second
    weight: Float32Array  # in the current frame


class ReceptionColumns(NamedTuple):
    """What the Receiver keeps of each entity's last Entity State, besides its model and its variable parameters."""

    last_state: Annotated[Array, ArraySpec(np.uint8, 2)]  # the bytes of each record, with the rows on the first axis
    parts_checksum: Annotated[Array, ArraySpec(np.int64)]  # of the last variable parameters received, or 0 for none
    has_other_parts: Annotated[Array, ArraySpec(np.bool_)]  # `last_state_parts` may differ from those, as after a merge
    received_time: FloatArray
    expiry_time: FloatArray


class RemoteEntities(EntityTable):
    """`world.remote`: the entities that other nodes own. See `EntityTable` for the interface that both tables share.

    Its own attributes are internal. The named tuples are arguments for kernels: they hold whole columns, which
    may be longer than `size`, and are replaced when the table's capacity changes.

    Attributes:
        pose: The displayed location in components 0 to 2, and attitude quaternion in 3 to 6. DeadReckon writes it.
        pose_storage: The whole array of `pose`.
        models: The dead-reckoning models. The Receiver writes them.
        reception: The last Entity States and their times. The Receiver writes them.
        location_offsets, attitude_offsets: What remains of the last corrections. Convergence writes them.
        exercises: The ids of all exercises in which an entity has been received.
        min_expiry_time: A lower bound on the expiry times, before which no row needs to be checked.
    """

    local = False

    pose = _POSE
    dr_epoch = _EPOCH
    join_time = Column()
    _received_time = _RECEIVED_TIME
    _expiry_time = _EXPIRY_TIME

    def __init__(self, context: EsperContext, events: EventLog, sea_level: SeaLevel) -> None:
        super().__init__(context, events, sea_level)
        self.exercises: set[int] = set()
        self.min_expiry_time = math.inf

    def get_exercises(self) -> frozenset[int]:
        """Return the exercise ids of all the entities that have joined, including those that have since left."""
        return frozenset(self.exercises)

    def get_join_times(self, rows: RowSelector = ALL_ROWS) -> Floats:
        """Return when each of `rows` was first received, in seconds on the node's clock."""
        return to_read_only(self.join_time[rows])

    def get_received_times(self, rows: RowSelector = ALL_ROWS) -> Floats:
        """Return when the last Entity State of each of `rows` arrived, in seconds on the node's clock."""
        return to_read_only(self._received_time[rows])

    def apply_timeouts(self, rows: RowSelector, timeouts_s: Floats | float) -> None:
        """Make `rows` time out `timeouts_s` after their last Entity State, and remove every entity that has expired.

        An entity's next Entity State restores the timeout of the settings.
        """
        rows = self.select_rows(rows)
        if len(rows):
            self._set_expiry_times(rows, self._received_time[rows] + timeouts_s)
        self.remove_expired()

    def evict_rows(self, rows: RowSelector) -> None:
        """Remove the distinct `rows` with the reason "removed". An entity joins again with its next Entity State."""
        self.remove_rows(self.select_rows(rows), "removed")

    def clear_smoothing_offsets(self, rows: RowSelector = ALL_ROWS) -> None:
        """End the convergence of `rows`, so that they jump to their dead-reckoned poses, as is needed after a seek."""
        for offsets in (self.location_offsets, self.attitude_offsets):
            offsets.fade_rate_hz[: self.size][rows] = 0
            offsets.weight[: self.size][rows] = 0

    def compute_velocity(self, rows: RowSelector) -> Floats:
        """Return the ECEF velocities of `rows` at `now` in m/s, in shape (3, n)."""
        row_indices = self.select_rows(rows)
        velocities = np.empty((3, len(row_indices)))
        predict_row_velocities(self.models, row_indices, self.now, velocities)
        return velocities

    def read_velocity_field(self, row: int, field: int) -> Triple:
        """Return the three slots of `row` in which `field` lies."""
        velocity = predict_row_velocity(self.models, row, self.now)
        return read_pose_field(self.pose_storage, self.sea_level_grid, velocity, row, field)

    def add_transferred_entity(self, state: EntityStates, timeout_s: float) -> Entity:
        """Add the entity of the single Entity State `state`, which was not received but is valid at its `times`.

        The entity times out after `timeout_s` unless its new owner sends an Entity State.
        """
        (entity,) = self.add_entities(state.key.tolist())
        rows = np.array([entity.row])
        as_bytes(self.last_state)[rows] = as_bytes(state.records)
        self.last_state_parts[rows] = state.parts
        self.reception.has_other_parts[rows] = True
        motion = Motion.from_kinematics(state.get_dr_kinematics())
        for column, values in zip(self.models, (*motion, state.times), strict=True):
            column[..., rows] = values
        self._set_expiry_times(rows, state.times + timeout_s)
        self.initialize_poses(rows)
        self.exercises.add(entity.exercise)
        return entity

    def initialize_poses(self, rows: RowSelector) -> None:
        """Give the new `rows` their dead-reckoned poses, so that those can be read before DeadReckon runs."""
        self.pose[:, rows] = self._predict_poses(rows, self.now)

    def postpone_expiry(self, duration_s: float) -> None:
        """Exclude `duration_s` from each entity's silence, or the whole silence if that is shorter."""
        self._expiry_time[:] += np.clip(self.now - self._received_time, 0, duration_s)

    def remove_expired(self) -> None:
        """Remove the entities whose expiry time has been reached, with the reason "timeout"."""
        if self.min_expiry_time <= self.now:
            self.remove_rows((self._expiry_time <= self.now).nonzero()[0], "timeout")
            self.min_expiry_time = float(self._expiry_time.min(initial=math.inf))

    def _set_expiry_times(self, rows: Rows, expiry_times: Floats) -> None:
        self._expiry_time[rows] = expiry_times
        self.min_expiry_time = min(self.min_expiry_time, float(expiry_times.min()))

    def _predict_poses(self, rows: RowSelector, time_s: float) -> Floats:
        row_indices = self.select_rows(rows)
        poses = np.empty((7, len(row_indices)))
        predict_row_poses(self.models, row_indices, time_s, poses)
        return poses

    def _bind_storage(self) -> None:
        super()._bind_storage()
        self.models = ModelColumns(*map(self.get_storage, _MODEL_COLUMNS))
        self.location_offsets = OffsetColumns(*map(self.get_storage, _LOCATION_OFFSET_COLUMNS))
        self.attitude_offsets = OffsetColumns(*map(self.get_storage, _ATTITUDE_OFFSET_COLUMNS))
        self.reception = ReceptionColumns(
            self.state_bytes,
            *map(self.get_storage, (_PARTS_CHECKSUM, _HAS_OTHER_PARTS, _RECEIVED_TIME, _EXPIRY_TIME)),
        )
        self.pose_storage = self.get_storage(_POSE)
        self.read_field = bind_arguments(read_pose_field, self.pose_storage, self.sea_level_grid, ZERO_VECTOR)
