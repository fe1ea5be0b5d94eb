"""The Driving system: steers the members of every group along their routes.

The node extrapolates each entity along its course, so a member is updated only while it turns, when it nears its goal,
or after `CRUISE_STEP_S`. The members that are due are steered in one batch.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...components import Autopilot, Column, Entity, Frame
from ...components.exercise import Damage, Damaged, extract_damage_bits
from ...protocol.appearance import FROZEN
from ...protocol.arrays import Array, Floats, Rows
from ...protocol.constants import LAND
from ..system import System
from ..terrain import get_world_terrain
from .courses import (
    COURSE_DTYPE,
    CRUISE_STEP_S,
    LEG_DTYPE,
    MIN_STEERING_INTERVAL_S,
    TURN_STEP_S,
    UNIT_DTYPE,
    plan_courses,
)
from .ground_clamping import (
    compute_ground_tilt_rad,
    compute_straight_fraction,
    compute_surface_height_m,
    project_position,
)
from .kinematics import MOTION_DTYPE, compute_motions
from .routes import RouteLegs, WaypointRoute, WaypointRouteTable
from .spawning import SpawnedGroup

_BATCH_SIZE = 500
_MAX_UPDATES_PER_S = 45_000
_INITIAL_UPDATES_PER_S = 10_000
_MAX_SCHEDULE_ERROR_S = 30
_MAX_LEGS_PER_STEP = 8
_MAX_AVOIDANCE_GROUP_SIZE = 256
_NO_UNIT = -1

# The state of each member, in columns of the local entity table.
_UNIT_INDEX = Column(dtype=np.int32, fill=_NO_UNIT)
_MEMBER_INDEX = Column(dtype=np.int32)
_LEG_NUMBER = Column(dtype=np.int64)
_LEG = Column(dtype=LEG_DTYPE)
_REMAINING_S = Column()  # as in `COURSE_DTYPE`, at the last update
_LAST_UPDATE_TIME = Column()
_NEXT_UPDATE_TIME = Column(fill=np.inf)
_IS_MOVING = Column(dtype=bool)
_IS_HALTED = Column(dtype=bool)


class _HaltChanged(NamedTuple):
    entity: Entity


def set_halted(frame: Frame, entity: Entity, halted: bool) -> None:
    """Stop the member `entity` at its current location, or let it resume its route."""
    local = frame.world.local
    row = entity.get_row()
    if local[_IS_HALTED][row] != halted:
        local[_IS_HALTED][row] = halted
        local[_NEXT_UPDATE_TIME][row] = frame.now
        frame.emit(_HaltChanged(entity))


class Driving(System):
    """Moves the members of `units` along their routes, in formation and over the terrain.

    Followers use lanes beside the leader's path, and vary their speed by up to 40% to keep station. They stop as far
    behind it along the path as they began. The members of a `scatter` all turn at once. Aircraft follow the terrain at
    a slope of up to 15%.

    A group does not run into itself if its spacing is well above its members' size and the distance that they cover in
    two frames. On a route, a land or sea group of up to 256 also steers around its own members that have halted,
    arrived or been destroyed. A member that resumes after a halt or a freeze can be hit by its group, and wanderers can
    meet. A group with an `aircraft` starts in flight and always loops. Its autopilot lags, so its members can collide
    in tight turns.
    """

    def __init__(self, units: Sequence[SpawnedGroup]) -> None:
        self._units = units
        self._unit_settings = _build_unit_settings(units)
        self._route_indices = self._unit_settings["has_waypoints"].cumsum() - 1
        routes = [unit.route for unit in units if isinstance(unit.route, WaypointRoute)]
        self._route_table = WaypointRouteTable(routes) if routes else None
        self._next_steering_time = -math.inf
        self._next_due_time = -math.inf  # no member is due before this time

    def start(self, frame: Frame) -> None:
        """Give each member of a moving group its first leg, and schedule its first update."""
        local = frame.world.local
        for unit_index, unit in enumerate(self._units):
            rows = local.get_rows(unit.members)
            member_indices = (rows >= 0).nonzero()[0]
            if unit.group.speed_mps and len(member_indices):
                rows = rows[member_indices]
                local[_UNIT_INDEX][rows] = unit_index
                local[_MEMBER_INDEX][rows] = member_indices
                local[_IS_MOVING][rows] = True
                local[_LAST_UPDATE_TIME][rows] = frame.now
        rows = (local[_UNIT_INDEX] != _NO_UNIT).nonzero()[0]
        self._advance_legs(frame, rows)
        stagger_s = 0.0
        if len(local) > _BATCH_SIZE:
            stagger_s = min(CRUISE_STEP_S, len(local) / _INITIAL_UPDATES_PER_S)
        local[_NEXT_UPDATE_TIME][rows] = frame.now + np.linspace(0, stagger_s, len(rows))

    def process(self, frame: Frame) -> None:
        """Steer the members that are due, except those that are frozen or destroyed."""
        for event in frame.events(Damaged):
            if Damage.DESTROYED in (event.before, event.damage):
                self._reschedule_member(frame, event.entity)
        for change in frame.events(_HaltChanged):
            self._reschedule_member(frame, change.entity)
        if frame.now + 1e-9 < self._next_due_time:
            return
        local = frame.world.local
        rows = (local[_NEXT_UPDATE_TIME] <= frame.now + 1e-9).nonzero()[0]
        if not len(rows):
            self._next_due_time = float(local[_NEXT_UPDATE_TIME].min(initial=math.inf))
        elif len(rows) >= _BATCH_SIZE or frame.now >= self._next_steering_time - 1e-9:
            self._update_members(frame, rows)

    def _update_members(self, frame: Frame, rows: Rows) -> None:
        local = frame.world.local
        max_count = max(_BATCH_SIZE, int(_MAX_UPDATES_PER_S * frame.dt))
        if len(rows) > max_count:  # the most overdue members go first
            rows = np.sort(rows[local[_NEXT_UPDATE_TIME][rows].argpartition(max_count)[:max_count]])
        self._next_steering_time = frame.now + MIN_STEERING_INTERVAL_S
        local[_REMAINING_S][rows] -= (frame.now - local[_LAST_UPDATE_TIME][rows]) * local[_IS_MOVING][rows]
        appearance = local.get_appearances(rows)
        is_frozen = appearance & FROZEN != 0
        is_inactive = (extract_damage_bits(appearance) == Damage.DESTROYED.value) | (local[_UNIT_INDEX][rows] < 0)
        local[_LAST_UPDATE_TIME][rows] = frame.now
        local[_IS_MOVING][rows] = False
        local[_NEXT_UPDATE_TIME][rows] = np.where(is_inactive, np.inf, frame.now + TURN_STEP_S)
        rows = rows[~(is_frozen | is_inactive)]
        if len(rows):
            self._steer_members(frame, rows)

    def _reschedule_member(self, frame: Frame, entity: Entity) -> None:
        """Make due `entity`, which has stopped or resumed, and the members that avoid it."""
        if not entity.alive:
            return
        local = frame.world.local
        unit_index = local[_UNIT_INDEX][entity.get_row()]
        if unit_index == _NO_UNIT:
            return
        if self._unit_settings[unit_index].avoids_obstacles:
            rows = local.get_rows(self._units[unit_index].members)
            local[_NEXT_UPDATE_TIME][rows[rows >= 0]] = frame.now
        else:
            local[_NEXT_UPDATE_TIME][entity.get_row()] = frame.now
        self._next_due_time = frame.now

    def _advance_legs(self, frame: Frame, rows: Rows) -> None:
        """Start the next leg of each member in `rows`."""
        local = frame.world.local
        local[_LEG_NUMBER][rows] += 1
        unit_indices = local[_UNIT_INDEX][rows]
        has_waypoints = self._unit_settings["has_waypoints"][unit_indices]
        waypoint_rows = rows[has_waypoints]
        if self._route_table and len(waypoint_rows):
            route_indices = self._route_indices[unit_indices[has_waypoints]]
            legs = self._route_table.compute_legs(
                route_indices, local[_MEMBER_INDEX][waypoint_rows], local[_LEG_NUMBER][waypoint_rows]
            )
            _begin_legs(frame, waypoint_rows, legs)
        for unit_index in np.unique(unit_indices[~has_waypoints]).tolist():
            route = self._units[unit_index].route
            if not isinstance(route, WaypointRoute):
                unit_rows = rows[unit_indices == unit_index]
                legs = route.compute_legs(
                    local[_MEMBER_INDEX][unit_rows], local[_LEG_NUMBER][unit_rows], local.get_locations(unit_rows)
                )
                _begin_legs(frame, unit_rows, legs)

    def _steer_members(self, frame: Frame, rows: Rows) -> None:
        """Plan the course of each member in `rows`, and apply it through its autopilot or to its state."""
        local = frame.world.local
        columns = local.columns(rows)
        geodetic = columns.geodetic
        courses = np.empty(len(rows), COURSE_DTYPE)
        courses["unit_index"] = local[_UNIT_INDEX][rows]
        courses["lat_deg"] = geodetic[0]
        courses["lon_deg"] = geodetic[1]
        courses["alt_m"] = geodetic[2]
        courses["location_ecef_m"] = local.get_locations(rows).T
        courses["heading_rad"] = np.radians(columns.heading_deg)
        courses["is_halted"] = local[_IS_HALTED][rows]
        for _ in range(_MAX_LEGS_PER_STEP):
            arrived_count = self._plan_courses(frame, rows, courses)
            if not arrived_count:
                break
            self._advance_legs(frame, rows[courses["has_arrived"]])
        else:
            self._plan_courses(frame, rows, courses)
        local[_IS_MOVING][rows] = courses["speed_mps"] > 0
        has_autopilot = self._unit_settings["has_autopilot"][courses["unit_index"]]
        for apply_courses, mask in ((self._set_autopilots, has_autopilot), (self._set_motions, ~has_autopilot)):
            indices = mask.nonzero()[0]
            if len(indices):
                apply_courses(frame, rows[indices], geodetic.take(indices, axis=1), courses.take(indices))

    def _plan_courses(self, frame: Frame, rows: Rows, courses: Array) -> int:
        """Plan `courses` for the current legs of `rows`, and return the number of members that have arrived."""
        local = frame.world.local
        courses["remaining_s"] = local[_REMAINING_S][rows]
        obstacle_rows = rows[:0]
        if np.count_nonzero(self._unit_settings["avoids_obstacles"][courses["unit_index"]]):
            is_destroyed = extract_damage_bits(local.get_appearances()) == Damage.DESTROYED.value
            obstacle_rows = (is_destroyed | local[_IS_HALTED] | np.isnan(local[_REMAINING_S])).nonzero()[0]
            obstacle_rows = obstacle_rows[local[_UNIT_INDEX][obstacle_rows].argsort(kind="stable")]
        obstacle_counts = np.bincount(local[_UNIT_INDEX][obstacle_rows] - _NO_UNIT, minlength=len(self._units) + 1)
        obstacles = local.get_locations(obstacle_rows)
        legs = local[_LEG].take(rows)
        return plan_courses(courses, legs, self._unit_settings, obstacles, obstacle_counts.cumsum(), frame.dt)

    def _set_autopilots(self, frame: Frame, rows: Rows, geodetic: Floats, courses: Array) -> None:
        """Set the altitude, speed and heading that the autopilot of each of `rows` holds."""
        local = frame.world.local
        heading_rad = courses["heading_rad"]
        speeds_mps = courses["speed_mps"]
        lat_deg, lon_deg = project_position(geodetic, heading_rad, speeds_mps * CRUISE_STEP_S)
        is_on_land = self._unit_settings["is_on_land"][courses["unit_index"]]
        surface_heights_m = compute_surface_height_m(get_world_terrain(frame.world), lat_deg, lon_deg, is_on_land)
        altitudes_m = surface_heights_m + courses["height_m"]
        headings_deg = np.degrees(heading_rad + courses["turn_rad"]) % 360
        for entity, alt_m, speed_mps, heading_deg in zip(
            local.get_entities(rows), altitudes_m.tolist(), speeds_mps.tolist(), headings_deg.tolist(), strict=True
        ):
            autopilot = entity.get(Autopilot)
            if autopilot:
                autopilot.alt_m = alt_m
                autopilot.speed_mps = speed_mps
                autopilot.heading_deg = heading_deg
        local[_NEXT_UPDATE_TIME][rows] = frame.now + max(TURN_STEP_S, frame.dt)

    def _set_motions(self, frame: Frame, rows: Rows, geodetic: Floats, courses: Array) -> None:
        """Set a constant-rate turn or a straight line for `rows`, which the node and its peers then extrapolate."""
        local = frame.world.local
        terrain = get_world_terrain(frame.world)
        heading_rad = courses["start_heading_rad"]
        speed_mps = courses["speed_mps"]
        duration_s = courses["duration_s"]  # a view, so that `compute_motions` sees the changes below
        is_on_land = self._unit_settings["is_on_land"][courses["unit_index"]]
        duration_s *= compute_straight_fraction(terrain, geodetic, heading_rad, speed_mps * duration_s * is_on_land)
        np.maximum(duration_s, max(MIN_STEERING_INTERVAL_S, frame.dt), out=duration_s)
        local[_NEXT_UPDATE_TIME][rows] = np.where(speed_mps > 0, frame.now + duration_s, np.inf)

        lat_deg, lon_deg, _ = geodetic
        end_lat_deg, end_lon_deg = project_position(geodetic, heading_rad, speed_mps * duration_s)
        surface_heights_m = compute_surface_height_m(
            terrain, np.array([lat_deg, end_lat_deg]), np.array([lon_deg, end_lon_deg]), is_on_land
        )
        ground_tilts_rad = np.array(compute_ground_tilt_rad(terrain, lat_deg, lon_deg, heading_rad))
        motions = np.empty(len(rows), MOTION_DTYPE)
        compute_motions(courses, self._unit_settings, surface_heights_m, ground_tilts_rad, motions)
        local.set(rows, **{name: motions[name].T for name in MOTION_DTYPE.names or ()})


def _begin_legs(frame: Frame, rows: Rows, legs: RouteLegs) -> None:
    local = frame.world.local
    records = local[_LEG]
    records["start_ecef_m"][rows] = records["goal_ecef_m"][rows]
    records["goal_ecef_m"][rows] = legs.goal_ecef_m.T
    records["turn_lead_m"][rows] = legs.turn_lead_m
    records["turn_speed_factor"][rows] = legs.turn_speed_factor
    records["height_m"][rows] = legs.height_m
    # The schedule error carries over, so that a formation closes up. It is limited, so that it can be recovered.
    schedule_error_s = local[_REMAINING_S][rows].clip(-_MAX_SCHEDULE_ERROR_S, _MAX_SCHEDULE_ERROR_S)
    local[_REMAINING_S][rows] = legs.duration_s + schedule_error_s


def _build_unit_settings(units: Sequence[SpawnedGroup]) -> Array:
    """Return a record of `UNIT_DTYPE` for each of `units`."""
    records = np.zeros(len(units), UNIT_DTYPE)
    for record, unit in zip(records, units, strict=True):
        record.speed_mps = unit.group.speed_mps
        record.turn_radps = unit.turn_radps
        record.clearance_m = unit.spacing_m / 4
        record.has_waypoints = isinstance(unit.route, WaypointRoute)
        record.has_autopilot = bool(unit.group.aircraft)
        record.is_on_land = unit.domain == LAND
        record.is_airborne = unit.is_airborne
        record.avoids_obstacles = (
            record.has_waypoints and not unit.is_airborne and 1 < len(unit.members) <= _MAX_AVOIDANCE_GROUP_SIZE
        )
    return records
