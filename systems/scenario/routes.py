"""Routes, which give each member of a group its next leg: through waypoints, as a random walk, or with no goal."""

import math
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from ...protocol.arrays import Array, Floats, Rows
from ...protocol.spatial import rotations, wgs84
from ...protocol.spatial.vectors import norm
from .path_planner import LOOP_LAP_COUNT, PathPlanner, PlannedPath

MAX_SPEED_DEVIATION = 0.4  # the fraction by which a member may deviate from its group's speed, to keep station
_MIN_RANDOM_LEG_S = 60.0
_MAX_RANDOM_LEG_S = 180.0


class RouteLegs(NamedTuple):
    """The next leg of each member in a batch."""

    goal_ecef_m: Floats  # on the ellipsoid
    height_m: Floats | float  # above the surface
    duration_s: Floats  # infinite with no goal, and NaN for a member that has finished its route
    turn_lead_m: Floats | float = 0.0  # the distance before the goal at which the next turn starts
    turn_speed_factor: Floats | float = 1.0  # more in the outer lanes of a turn, and less in the inner


def compute_offset_positions(
    lat_deg: Floats | float, lon_deg: Floats | float, heading_rad: Floats | float, offset_m: Floats
) -> Floats:
    """Return the latitudes and longitudes of points that are `offset_m` (ahead, right) from a position and heading."""
    ahead, right = offset_m
    cos = np.cos(heading_rad)
    sin = np.sin(heading_rad)
    ned = np.array([ahead * cos - right * sin, ahead * sin + right * cos, np.zeros_like(ahead)])
    return wgs84.ecef_to_geodetic(wgs84.ned_to_ecef(ned, lat_deg, lon_deg))[:2]


def compute_bearing_and_distance(ned_frame: Floats, offset_ecef_m: Floats) -> tuple[Floats, Floats]:
    """Return the bearing in radians and the horizontal length in metres of `offset_ecef_m` in `ned_frame`."""
    north, east, _ = rotations.rotate_inverse(ned_frame, offset_ecef_m)
    return np.arctan2(east, north), np.hypot(north, east)


class StationaryRoute:
    """A route with no goal: its members stay where they are, or keep their course for ever."""

    def __init__(self, origin: tuple[float, float, float], heading_rad: float, offsets_m: Floats) -> None:
        self.start_positions = compute_offset_positions(*origin[:2], heading_rad, offsets_m)
        self.heading_rad = heading_rad
        self._height_m = origin[2]

    def compute_legs(self, members: Rows, leg_numbers: Array, location_ecef_m: Floats) -> RouteLegs:
        """Return a leg of infinite duration for each of `members`."""
        return RouteLegs(location_ecef_m, self._height_m, np.full(len(members), np.inf))


class WaypointRoute:
    """A route through the waypoints `path`, each a latitude, a longitude and a height.

    Each member keeps to a lane beside one planned path, and reaches each corner later by its distance behind the
    leader. If `rotates_formation` is false, the group has no front: each member follows the whole path, translated by
    its offset. `offsets_m` is as `compute_formation_offsets` returns it.

    The arrays are read by `WaypointRouteTable`. Complex values are offsets in metres from a corner's nearest waypoint.

    - `corners`: that waypoint's latitude, longitude and plane bearing; the height, path distance, turn lead, curvature.
    - `lanes`, complex, for each corner: the centre line's point, and the lateral vector.
    - `members`: the distances ahead and to the right, the path distance at which it stops, and its last corner.
    - `stations`, complex, for each member: the translation of its path, and the point at which it stops.
    """

    def __init__(
        self,
        path: list[tuple[float, float, float]],
        offsets_m: Floats,
        *,
        is_loop: bool,
        rotates_formation: bool,
        speed_mps: float,
        turn_radius_m: float,
        spacing_m: float,
    ) -> None:
        lap_count = 0
        if is_loop:
            lap_count = LOOP_LAP_COUNT
            lap = path[:-1] if path[-1][:2] == path[0][:2] else path
            path = [*lap * lap_count, path[0]]
        lat, lon, height_m = np.array(path).T
        waypoints, north_rad = _project_to_plane(lat, lon)
        self.heading_rad = float(north_rad[0])
        self.speed_mps = speed_mps
        self.start_positions = compute_offset_positions(lat[0], lon[0], self.heading_rad, offsets_m)

        if rotates_formation:
            ahead_m, right_m = offsets_m
            translations = np.zeros(offsets_m.shape[1], complex)
        else:
            ahead_m, right_m = np.zeros(offsets_m.shape)
            translations = offsets_m[0] + 1j * offsets_m[1]
        center_offset_m = float(right_m.max() + right_m.min()) / 2
        width_m = float(np.ptp(right_m))
        right_m = right_m - center_offset_m
        min_radius_m = max(turn_radius_m, width_m / 2 / MAX_SPEED_DEVIATION)
        planner = PathPlanner(waypoints.tolist(), lap_count, float(-ahead_m.min()), center_offset_m, min_radius_m)
        planned_path = planner.plan_path(width_m + spacing_m / 2)

        corners = PlannedPath(*(array[planned_path.is_corner] for array in planned_path))
        nearest = corners.nearest_waypoint
        turn_lead_m = turn_radius_m * np.tan(np.abs(corners.turn_rad) / 2)
        curvature = np.sign(corners.turn_rad.round(3)) / planner.radius_m
        height_m = height_m[np.append(1, corners.next_waypoint[:-1])]
        self.corners = np.array(
            [lat[nearest], lon[nearest], north_rad[nearest], height_m, corners.distance_m, turn_lead_m, curvature]
        )
        self.lanes = np.array([corners.points - waypoints[nearest], corners.lateral_vectors])
        self.loop_corner_count = 0  # the corners of the last lap, which is repeated
        if is_loop:
            last_lap_start = (len(path) - 1) // lap_count * (lap_count - 1)
            self.loop_corner_count = int((corners.next_waypoint[:-1] > last_lap_start).sum())

        # Each member stops as far behind the leader as it started, which may be before the last corner.
        stop_m = corners.distance_m[-1] + ahead_m
        last_corners = corners.distance_m.searchsorted(stop_m)
        stop_points = planned_path.interpolate_lane(stop_m, right_m) - waypoints[nearest[last_corners]]
        self.members = np.array([ahead_m, right_m, stop_m, last_corners])
        self.stations = np.array([translations, stop_points])


def _project_to_plane(lat_deg: Floats, lon_deg: Floats) -> tuple[Array, Floats]:
    """Return waypoints as complex points on a plane, and the true bearing of the plane's north at each, in radians.

    The projection preserves the length of each leg and the angle between consecutive legs.
    """
    legs = np.diff(wgs84.geodetic_to_ecef(lat_deg, lon_deg))
    ned_frames = wgs84.compute_ned_frame(lat_deg, lon_deg)
    departure_rad, _ = compute_bearing_and_distance(ned_frames[:, :-1], legs)
    arrival_rad, _ = compute_bearing_and_distance(ned_frames[:, 1:], legs)
    north_rad = np.append(departure_rad[0], arrival_rad - departure_rad).cumsum()
    plane_legs = norm(legs) * np.exp(1j * (departure_rad - north_rad[:-1]))
    return np.append(0, plane_legs).cumsum(), north_rad


class WaypointRouteTable:
    """The concatenated arrays of many waypoint `routes`, so that the legs of all their members form one batch."""

    def __init__(self, routes: Sequence[WaypointRoute]) -> None:
        self._corners = np.hstack([route.corners for route in routes])
        self._lanes = np.hstack([route.lanes for route in routes])
        self._members = np.hstack([route.members for route in routes])
        self._stations = np.hstack([route.stations for route in routes])
        self._corner_counts = np.array([route.corners.shape[1] for route in routes])
        member_counts = np.array([route.members.shape[1] for route in routes])
        self._first_corner = self._corner_counts.cumsum() - self._corner_counts
        self._first_member = member_counts.cumsum() - member_counts
        self._loop_corner_counts = np.array([route.loop_corner_count for route in routes])
        self._speed_mps = np.array([route.speed_mps for route in routes])

    def compute_legs(self, route_indices: Rows, members: Rows, leg_numbers: Array) -> RouteLegs:
        """Return leg `leg_numbers`, counted from 1, for each of `members`, which are indices within their routes."""
        members = self._first_member[route_indices] + members
        ahead_m, right_m, stop_m, last_corners = self._members[:, members]
        translations, stop_points = self._stations[:, members]
        leg_indices = leg_numbers - 1
        loop_counts = self._loop_corner_counts[route_indices]

        loop_starts = self._corner_counts[route_indices] - 1 - loop_counts  # where a loop continues after its end
        loop_corners = np.minimum(leg_indices, loop_starts + (leg_indices - loop_starts) % np.maximum(loop_counts, 1))
        one_way_corners = np.minimum(leg_indices, last_corners.astype(int))
        corners = self._first_corner[route_indices] + np.where(loop_counts > 0, loop_corners, one_way_corners)
        lat, lon, north_rad, height_m, distance_m, turn_lead_m, curvature = self._corners[:, corners]
        *_, previous_distance_m, _, previous_curvature = self._corners[:, corners - 1]
        points, lateral_vectors = self._lanes[:, corners]

        is_final_leg = (leg_indices >= last_corners) & (loop_counts == 0)
        offsets = np.where(is_final_leg, stop_points, points + lateral_vectors * right_m) + translations
        goal_lat, goal_lon = compute_offset_positions(lat, lon, north_rad, np.array([offsets.real, offsets.imag]))
        start_m = np.where(leg_indices > 0, previous_distance_m, ahead_m)
        end_m = np.where(is_final_leg, stop_m, distance_m)
        duration_s = np.subtract(end_m, start_m) / self._speed_mps[route_indices]
        duration_s[is_final_leg & (leg_indices > last_corners)] = np.nan
        return RouteLegs(
            wgs84.geodetic_to_ecef(goal_lat, goal_lon),
            height_m,
            duration_s,
            turn_lead_m=turn_lead_m * (1 - curvature * right_m) * ~is_final_leg,
            turn_speed_factor=1 - previous_curvature * right_m * (leg_indices > 0),
        )


class RandomWalkRoute:
    """Independent legs of one to three minutes in random directions, which stay within `radius_m` of `center`."""

    def __init__(
        self,
        center: tuple[float, float, float],
        radius_m: float,
        speed_mps: float,
        offsets_m: Floats,
        rng: np.random.Generator,
    ) -> None:
        self._lat_deg, self._lon_deg, self._height_m = center
        self._radius_m = radius_m
        self._speed_mps = speed_mps
        self._rng = rng
        self.start_positions = compute_offset_positions(self._lat_deg, self._lon_deg, 0.0, offsets_m)
        self.heading_rad = rng.uniform(0, math.tau, offsets_m.shape[1])

    def compute_legs(self, members: Rows, leg_numbers: Array, location_ecef_m: Floats) -> RouteLegs:
        """Return a random leg from each of `location_ecef_m`. One that would leave the area points to its centre."""
        position_m = wgs84.ecef_to_ned(location_ecef_m, self._lat_deg, self._lon_deg)[:2]
        is_first_leg = leg_numbers == 1
        random_heading_rad = self._rng.uniform(0, math.tau, len(members))
        heading_rad = np.where(is_first_leg, np.asarray(self.heading_rad)[members], random_heading_rad)
        # A first leg may be short, so that the members of a new group do not all turn at the same time.
        duration_s = self._rng.uniform(np.where(is_first_leg, 1.0, _MIN_RANDOM_LEG_S), _MAX_RANDOM_LEG_S)
        length_m = np.minimum(duration_s * self._speed_mps, self._radius_m)
        step_m = np.array([np.cos(heading_rad), np.sin(heading_rad)]) * length_m
        inward_step_m = -position_m * norm(step_m) / (norm(position_m) + 1e-9)
        step_m = np.where(norm(position_m + step_m) > self._radius_m, inward_step_m, step_m)
        goal_lat, goal_lon = compute_offset_positions(self._lat_deg, self._lon_deg, 0.0, position_m + step_m)
        return RouteLegs(wgs84.geodetic_to_ecef(goal_lat, goal_lon), self._height_m, norm(step_m) / self._speed_mps)


Route: TypeAlias = StationaryRoute | WaypointRoute | RandomWalkRoute
"""Any route. Each has its members' `start_positions` (latitudes and longitudes) and initial `heading_rad`."""
