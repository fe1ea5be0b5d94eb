"""Flight: the component that holds one aircraft's flight model."""

import math

import numpy as np

from ...components import Controls, FlightData, Properties, State
from ...components.entities.motion.fields import SLOT_COUNT
from ...protocol.spatial import rotations, wgs84
from ..terrain import Terrain
from .flight_record import FLIGHT_DTYPE
from .ground_plane import fit_ground_planes
from .integration import advance_flight
from .palmer import make_airframe_array

_MIN_SPEED_MPS = 1e-6
_MAX_INITIAL_SPEED_MPS = 1000.0  # above this the step is too long for the forces
_MIN_INITIAL_HEIGHT_M = 1e-3  # a smaller height is rounding error, and must not end in a touchdown
_SEA_LEVEL_TOLERANCE_M = 0.1  # more than the geoid rises across a patch


class Flight:
    """The flight model of one aircraft, from an initial state. FlightIO replaces it when the aircraft is set.

    Attributes:
        records, airframes: The arrays of one record that kernels take.
        data: The readings of the last `advance`.
        motion_values: The array into which `advance` writes the aircraft's column of the argument of `set_motions`.
        has_advanced: Whether `advance` has written `data` and `motion_values`.
    """

    def __init__(
        self,
        properties: Properties,
        state: State,
        now: float,
        terrain: Terrain,
        *,
        course_deg: float | None = None,
        ground_m: float | None = None,
    ) -> None:
        """Start from `state` at the time `now`.

        `course_deg` is by default the direction of the velocity. `ground_m`, the height of level ground, applies only
        if `terrain` is flat. It is by default the aircraft's own if that is at rest or below sea level, else sea level.
        """
        self.records = np.zeros(1, FLIGHT_DTYPE)
        self.airframes = make_airframe_array(properties)
        self.data = FlightData()
        self.motion_values = np.zeros(SLOT_COUNT)
        self.has_advanced = False
        self._properties = properties
        self._sea_level_grid = terrain.sea_level.get_grid()

        record = self.records[0]
        ned_frame = wgs84.compute_ned_frame(state.lat_deg, state.lon_deg)
        if state.speed_mps <= _MIN_SPEED_MPS:
            course_deg = state.heading_deg
        elif course_deg is None:
            north_mps, east_mps, _ = rotations.rotate_inverse(ned_frame, np.array(state.velocity_ecef_mps))
            course_deg = math.degrees(math.atan2(east_mps, north_mps))
        record.patch_attitude = wgs84.compute_attitude(ned_frame, course_deg, 0, 0)
        record.origin_ecef_m = state.location_ecef_m
        record.origin_alt_m = state.alt_m
        record.rest_course = (1, 0)
        record.start_time_s = now

        airspeed_mps = math.hypot(state.speed_mps, state.climb_mps)
        is_at_rest = airspeed_mps < _MIN_SPEED_MPS
        if terrain.is_flat:
            sea_level_m = float(terrain.sea_level(state.lat_deg, state.lon_deg))
            if ground_m is None:
                ground_m = state.alt_m if is_at_rest else min(state.alt_m, sea_level_m)
            record.is_ground_sea_level = abs(ground_m - sea_level_m) < _SEA_LEVEL_TOLERANCE_M
        else:
            record.has_terrain = True
            record.plane_position_m = (0, 0, state.alt_m)
            fit_ground_planes(terrain, [record])
            ground_m = float(record.plane_height_m)
        is_on_ground = state.alt_m < ground_m + _MIN_INITIAL_HEIGHT_M or (is_at_rest and not terrain.is_flat)
        speed_scale = 0.0 if is_at_rest else min(1.0, _MAX_INITIAL_SPEED_MPS / airspeed_mps)
        record.ground_m = ground_m
        record.position_m = (0, 0, ground_m if is_on_ground else state.alt_m)
        record.velocity_mps = (state.speed_mps * speed_scale, 0, state.climb_mps * speed_scale)
        record.step_ground_m = record.ground_m
        record.step_position_m = record.position_m
        record.step_velocity_mps = record.velocity_mps

    def pause(self, duration_s: float) -> None:
        """Exclude `duration_s` from the time that is simulated."""
        self.records[0].start_time_s += duration_s

    def advance(self, properties: Properties, controls: Controls, now: float) -> bool:
        """Integrate up to `now`, and update `motion_values` and `data`.

        Returns false if `fit_ground_planes` must be called first. Raises ValueError if the integration diverges.
        """
        if properties is not self._properties:
            self._properties = properties
            self.airframes = make_airframe_array(properties)
        try:
            is_complete, airspeed_mps, climb_mps, height_m, has_touched_down, touchdown_mps = advance_flight(
                self.records,
                self.airframes,
                controls.throttle,
                controls.alpha_deg,
                controls.bank_deg,
                controls.flaps_deg,
                now,
                self._sea_level_grid,
                self.motion_values,
            )
        except OverflowError:
            raise ValueError(f"{properties.name} cannot be flown: its forces are too large for its mass") from None
        if is_complete:
            self.has_advanced = True
            data = self.data
            data.airspeed_mps = airspeed_mps
            data.climb_mps = climb_mps
            data.height_m = height_m
            data.on_ground = height_m <= 0
            data.stalled = height_m > 0 and controls.alpha_deg >= properties.stall_alpha_deg
            if has_touched_down:
                data.touchdown_mps = touchdown_mps
        return is_complete
