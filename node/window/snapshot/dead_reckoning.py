"""Records the dead-reckoning error of one entity in each frame, for the overlay and the details panel."""

import math
from collections import deque
from typing import NamedTuple

import numpy as np

from ....components import DeadReckonData, Entity, Frame
from ....protocol.arrays import Floats
from ....protocol.spatial import rotations
from ....protocol.spatial.vectors import norm

PLOT_DURATION_S = 30.0
_SAMPLE_INTERVAL_S = 0.1
_MAX_PDU_MARKERS = 200


class DeadReckoningSnapshot(NamedTuple):
    """One entity's dead-reckoning state. The displayed pose is the true one if it is local, else the converged one."""

    key: int
    is_local: bool
    algorithm: int
    age_s: float
    """The time since the last Entity State PDU."""
    reported_ecef_m: Floats
    predicted_ecef_m: Floats
    predicted_attitude: Floats
    displayed_ecef_m: Floats
    error_history: Floats
    """Shape (6, n): time; the displayed pose's error from the prediction in metres and degrees; that offset in ECEF."""
    pdu_markers: Floats
    """Shape (4, n): the time and the reported ECEF location of each PDU."""
    threshold_m: float
    threshold_deg: float


class DeadReckoningHistory:
    """The recent dead-reckoning errors and PDUs of one entity."""

    def __init__(self) -> None:
        self._entity: Entity | None = None
        self._error_history: deque[tuple[float, ...]] = deque(maxlen=2 * int(PLOT_DURATION_S / _SAMPLE_INTERVAL_S))
        self._pdu_markers: deque[tuple[float, ...]] = deque(maxlen=_MAX_PDU_MARKERS)
        self._cached_arrays: tuple[Floats, Floats] | None = None  # both deques as arrays, until either changes

    def record_frame(self, frame: Frame, key: int | None) -> None:
        """Sample entity `key` if a PDU or the sample interval is due. A change of entity clears the history."""
        entity = None if key is None else frame.world.find_entity(key)
        if entity is not self._entity:
            self._entity = entity
            self._error_history.clear()
            self._pdu_markers.clear()
        if not entity:
            return
        dr_data = entity[DeadReckonData]
        is_new_pdu = not self._pdu_markers or self._pdu_markers[-1][0] != dr_data.time
        if is_new_pdu:
            self._pdu_markers.append((dr_data.time, *dr_data.location_ecef_m))
        if is_new_pdu or frame.now >= self._error_history[-1][0] + _SAMPLE_INTERVAL_S:
            offset = entity.get_location() - dr_data.predicted_ecef_m
            rotation_error = rotations.compute_turn(dr_data.predict_attitude(), entity.columns().attitude[:, 0])
            self._error_history.append(
                (frame.now, norm(offset).item(), math.degrees(norm(rotation_error)), *offset.tolist())
            )
            self._cached_arrays = None

    def take_snapshot(self, frame: Frame) -> DeadReckoningSnapshot | None:
        """Return the recorded entity's state and history, or None if there is no such entity."""
        entity = self._entity
        if not entity:
            return None
        dr_data = entity[DeadReckonData]
        self._cached_arrays = self._cached_arrays or (np.array(self._error_history).T, np.array(self._pdu_markers).T)
        return DeadReckoningSnapshot(
            entity.key,
            entity.local,
            dr_data.algorithm,
            frame.now - dr_data.time,
            np.array(dr_data.location_ecef_m),
            np.array(dr_data.predicted_ecef_m),
            dr_data.predict_attitude(),
            entity.get_location(),
            *self._cached_arrays,
            frame.settings.position_threshold,
            frame.settings.orientation_threshold,
        )
