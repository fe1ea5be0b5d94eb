"""FlightIO: flies every local entity that has Properties and Controls by the Palmer model."""

import math

import esper
import numpy as np

from ..components import Controls, Entity, FlightData, Frame, Properties, State
from ..components.entities.motion import fields as bits
from ..components.entities.pose import Pose
from ..protocol.arrays import Array
from ..protocol.spatial import rotations
from .aircraft.flight import Flight
from .aircraft.ground_plane import fit_ground_planes
from .system import System
from .terrain import get_world_terrain

_WRITTEN_FIELDS = bits.LOCATION | bits.ORIENTATION | bits.VELOCITY | bits.ACCELERATION
_POSITION_SLOTS = slice(bits.POSITION_SLOT, bits.POSITION_SLOT + 3)
_ATTITUDE_SLOTS = slice(bits.ATTITUDE_SLOT, bits.ATTITUDE_SLOT + 3)
_VELOCITY_SLOTS = slice(bits.VELOCITY_SLOT, bits.VELOCITY_SLOT + 3)
_STATE_SLOTS = slice(bits.STATE_SLOT_COUNT)
_CHANGE_TOLERANCE = 1e-3  # in m or m/s


class FlightIO(System):
    """The system that steps the Palmer model of each local aircraft, and sets its `State` and `FlightData`.

    Over terrain, the ground under an aircraft is a plane. It is fitted again when the aircraft has moved a quarter of
    its height above the ground, or 1 m if that is more, so a rolling aircraft costs the most.
    """

    def __init__(self) -> None:
        self._fleet: _Fleet | None = None

    def start(self, frame: Frame) -> None:
        """Load the terrain, so that a bad file is reported at the start."""
        get_world_terrain(frame.world)

    def process(self, frame: Frame) -> None:
        """Advance each flight to the frame's time. An aircraft whose state was set starts a new flight."""
        if self._fleet is None or self._fleet.is_stale():
            self._fleet = _Fleet(frame)
        for flight in self._fleet.frozen_flights:
            flight.pause(frame.dt)
        if self._fleet.aircraft:
            if _restart_set_aircraft(frame, self._fleet):
                self._fleet = _Fleet(frame)
            _advance_flights(frame, self._fleet)


class _Fleet:
    """The local aircraft, cached until an entity or a component is added or removed, or one is frozen or unfrozen.

    Creating it gives a flight model to each new aircraft, and removes that of each entity that is no longer one.

    Attributes:
        frozen_flights: The flights of the aircraft that are frozen.
        aircraft, rows: The components and the table row of each of the others.
        motion_values: The argument of `set_motions` for `rows`. Each column is the `motion_values` of a flight.
    """

    def __init__(self, frame: Frame) -> None:
        self._local = frame.world.local
        components = {
            state.entity: (properties, controls)
            for _, (properties, controls, state) in esper.get_components(Properties, Controls, State)
            if state.entity.local
        }
        flights = {state.entity: flight for _, (flight, state) in esper.get_components(Flight, State)}
        for entity in flights.keys() - components.keys():
            _remove_flight(entity)
        self._all_rows = self._local.get_rows(components)
        frozen_mask = self._local.get_frozen_mask(self._all_rows)

        self.frozen_flights: list[Flight] = []
        self.aircraft: list[tuple[Flight, Properties, Controls]] = []
        for (entity, (properties, controls)), is_frozen in zip(components.items(), frozen_mask.tolist(), strict=True):
            flight = flights.get(entity) or _start_flight(frame, entity)
            if is_frozen:
                self.frozen_flights.append(flight)
            else:
                self.aircraft.append((flight, properties, controls))
        self.rows = self._all_rows[~frozen_mask]
        self.motion_values = np.array([flight.motion_values for flight, _, _ in self.aircraft]).T.copy()
        for (flight, _, _), column in zip(self.aircraft, self.motion_values.T, strict=True):
            flight.motion_values = column

        # Esper returns the same list until an entity or a component is added or removed.
        self._query_result = esper.get_components(Properties, Controls, State)
        self._revision = self._local.revision
        self._frozen_bytes = frozen_mask.tobytes()

    def is_stale(self) -> bool:
        """Return whether the fleet may have changed since it was created."""
        if esper.get_components(Properties, Controls, State) is not self._query_result:
            return True
        if not self._query_result:
            return False
        local = self._local
        return local.revision != self._revision or local.get_frozen_mask(self._all_rows).tobytes() != self._frozen_bytes


def _advance_flights(frame: Frame, fleet: _Fleet) -> None:
    """Advance the flights that are not frozen to the frame's time, and set the motion of their entities."""
    now = frame.now
    pending = fleet.aircraft
    while pending:
        pending = [
            (flight, properties, controls)
            for flight, properties, controls in pending
            if not flight.advance(properties, controls, now)
        ]
        if pending:
            fit_ground_planes(get_world_terrain(frame.world), [flight.records[0] for flight, _, _ in pending])
    frame.world.local.set_motions(fleet.rows, _WRITTEN_FIELDS, fleet.motion_values)


def _restart_set_aircraft(frame: Frame, fleet: _Fleet) -> bool:
    """Restart each aircraft whose position, attitude or velocity another caller has set. Return whether any was."""
    local = frame.world.local
    changed_mask = local.motions["last_set"][fleet.rows] != fleet.motion_values[_STATE_SLOTS].T
    if not np.count_nonzero(changed_mask):
        return False
    for index in np.flatnonzero(changed_mask.any(axis=1)):
        _restart_flight(frame, local.entities[fleet.rows[index]], changed_mask[index])
    return True


def _start_flight(
    frame: Frame, entity: Entity, *, course_deg: float | None = None, ground_m: float | None = None
) -> Flight:
    """Give `entity` a new flight from its current state. The keywords are those of `Flight`."""
    terrain = get_world_terrain(frame.world)
    flight = Flight(entity[Properties], entity[State], frame.now, terrain, course_deg=course_deg, ground_m=ground_m)
    # So that earlier sets cause no restart.
    flight.motion_values[_STATE_SLOTS] = frame.world.local.motions["last_set"][entity.row]
    entity.add(flight, flight.data)
    return flight


def _restart_flight(frame: Frame, entity: Entity, changed_mask: Array) -> None:
    """Replace the flight of `entity`, in whose `motion_values` the slots of `changed_mask` have since been set.

    Unless the velocity has changed, the course turns with the heading. If the position is also the same, so is the
    ground.
    """
    previous = entity[Flight]
    state = entity[State]
    values = previous.motion_values

    def has_changed(slots: slice, vector: tuple[float, float, float]) -> bool:
        return bool(changed_mask[slots].any()) and math.dist(values[slots], vector) > _CHANGE_TOLERANCE

    if not previous.has_advanced or has_changed(_VELOCITY_SLOTS, state.velocity_ecef_mps):
        _start_flight(frame, entity)
        return
    pose = Pose(values[_POSITION_SLOTS], values[_VELOCITY_SLOTS], rotations.from_euler(values[_ATTITUDE_SLOTS]))
    north_mps, east_mps, _ = pose.velocity_ned_mps
    course_deg = math.degrees(math.atan2(east_mps, north_mps)) + state.heading_deg - float(pose.heading_deg)
    ground_m = None if has_changed(_POSITION_SLOTS, state.location_ecef_m) else float(previous.records[0].ground_m)
    _start_flight(frame, entity, course_deg=course_deg, ground_m=ground_m)


def _remove_flight(entity: Entity) -> None:
    """Let an aircraft that has lost its Controls or its Properties continue at its current velocity."""
    entity.discard(Flight)
    entity.discard(FlightData)
    entity[State].set(acceleration_ecef_mps2=(0, 0, 0))
