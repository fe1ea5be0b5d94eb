"""Path planning: the straight segments and feasible turns (Dubins paths) that take a group through its waypoints.

Points on the plane are complex numbers: north is real and east is imaginary, so a turn to the right is positive.

The turn radius is 1.1 times the group's minimum, or 1.25 times the formation's width if that is more. If the head of a
formation would meet its tail, all turns are widened. A waypoint inside the turning circle is reached by a loop the
other way. Unless it is the last, it is cut instead if it is within a quarter radius of the circle, or within a radius
of the previous waypoint.
"""

import cmath
import math
from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from ...protocol.arrays import Array, Floats

_MAX_CORNER_RAD = math.pi / 4  # a turn is approximated by a polygon that circumscribes its circle
_WAYPOINT_TOLERANCE_FRACTION = 0.25  # of the turn radius
_RADIUS_GROWTH_FACTOR = 1.3
_OVERLAP_SAMPLE_COUNT = 64  # samples along a formation, in the test for self-overlap
# The laps that are planned for a loop. The first leads in, and the last, which equals the second, is repeated.
LOOP_LAP_COUNT = 3


class PlannedPath(NamedTuple):
    """The centre line of a formation's path, as arrays with one element for each corner and each end of a turn."""

    points: Array
    lateral_vectors: Array  # to the corresponding point of a lane that is one metre to the right
    turn_rad: Floats
    is_corner: Array
    nearest_waypoint: Array  # the index of the waypoint that the vertex is near
    next_waypoint: Array  # the index of the waypoint that the path leads to from there
    distance_m: Floats  # along the path, from the first waypoint

    def interpolate_lane(self, along_m: Floats, right_m: Floats | float = 0.0) -> Array:
        """Return the points that are `along_m` along the path, in the lane `right_m` to the right of it."""
        points: Array = np.interp(along_m, self.distance_m, self.points)
        return points + np.interp(along_m, self.distance_m, self.lateral_vectors) * right_m


class _Vertex(NamedTuple):
    """One element of each array of a `PlannedPath`, on the leader's path."""

    point: complex
    lateral_vector: complex
    turn_rad: float
    is_corner: bool
    nearest_waypoint: int
    next_waypoint: int


class _DubinsPath(NamedTuple):
    """A turn, a straight segment and another turn. A negative radius is a turn to the left."""

    length_m: float
    first_radius_m: float
    first_turn_rad: float
    straight_m: float
    last_radius_m: float
    last_turn_rad: float

    @property
    def total_turn_rad(self) -> float:
        """The sum of the magnitudes of both turns."""
        return abs(self.first_turn_rad) + abs(self.last_turn_rad)


class PathPlanner:
    """Plans a path on which a formation's leader passes over each of `waypoints`.

    `lap_count` is the number of laps in `waypoints`, or 0 if the route is not a loop. The formation is `depth_m` deep,
    and its centre line is `center_offset_m` to the right of the leader. `radius_m` is that line's minimum turn radius.
    """

    def __init__(
        self, waypoints: Sequence[complex], lap_count: int, depth_m: float, center_offset_m: float, radius_m: float
    ):
        self._waypoints = waypoints
        self._lap_count = lap_count
        self._depth_m = depth_m
        self._center_offset_m = center_offset_m
        self.radius_m = radius_m

    def plan_path(self, width_m: float) -> PlannedPath:
        """Return the path, after increasing `radius_m` until the formation's head stays `width_m` from its tail."""
        path = self._build_path()
        while self._has_self_overlap(path, width_m):
            self.radius_m *= _RADIUS_GROWTH_FACTOR
            path = self._build_path()
        return path

    def _has_self_overlap(self, path: PlannedPath, width_m: float) -> bool:
        half_turn_m = math.pi * self.radius_m  # a shorter formation cannot meet itself
        if self._depth_m <= half_turn_m:
            return False
        step_m = self._depth_m / _OVERLAP_SAMPLE_COUNT
        heads_m = np.unique(path.distance_m[:, None] // step_m + np.arange(_OVERLAP_SAMPLE_COUNT + 1)) * step_m
        heads_m = heads_m[heads_m >= 0, None].clip(max=path.distance_m[-1])
        tails_m = heads_m - np.arange(self._depth_m + step_m, half_turn_m, -step_m)
        separations_m = np.abs(path.interpolate_lane(heads_m) - path.interpolate_lane(tails_m))
        return bool((separations_m < width_m + step_m).any())

    def _build_path(self) -> PlannedPath:
        waypoints = self._waypoints
        last_index = len(waypoints) - 1
        legs_per_lap = last_index // max(self._lap_count, 1)
        self._start_path()
        lap_end_rotation = None  # from the leg's direction to the heading at the end of a lap; equal in every lap
        for index in range(1, last_index + 1):
            leg_direction = _normalize_direction(waypoints[index] - waypoints[index - 1])
            is_lap_end = index % legs_per_lap == 0
            if not is_lap_end and self._should_skip_waypoint(index):
                continue
            final_direction = lap_end_rotation * leg_direction if is_lap_end and lap_end_rotation else None
            self._next_waypoint = index
            segment = self._find_shortest_path(waypoints[index], final_direction)
            if index == last_index and not self._lap_count:
                segment = self._align_final_approach(segment, leg_direction)
            self._append_path(segment)
            if is_lap_end and not lap_end_rotation:
                lap_end_rotation = self._direction / leg_direction
        self._position = waypoints[last_index]
        self._append_vertex(is_corner=True)
        return self._convert_vertices()

    def _start_path(self) -> None:
        """Reset the path to a straight segment, on which the formation starts, that ends at the first waypoint."""
        self._position = self._waypoints[0]
        self._direction: complex = _normalize_direction(self._waypoints[1] - self._waypoints[0])
        self._current_waypoint = 0
        self._next_waypoint = 1
        tail = self._position - self._direction * (self._depth_m + 1)
        self._vertices = [_Vertex(tail, 1j * self._direction, 0.0, False, nearest_waypoint=0, next_waypoint=1)]
        self._append_vertex()

    def _convert_vertices(self) -> PlannedPath:
        """Return the vertices as arrays, shifted from the leader's lane to the formation's centre line."""
        arrays = map(np.array, zip(*self._vertices, strict=True))
        points, lateral_vectors, turn_rad, is_corner, nearest_waypoint, next_waypoint = arrays
        points += lateral_vectors * self._center_offset_m
        distance_m = np.abs(np.diff(points, prepend=points[0])).cumsum()
        distance_m = distance_m - distance_m[1]
        return PlannedPath(points, lateral_vectors, turn_rad, is_corner, nearest_waypoint, next_waypoint, distance_m)

    def _align_final_approach(self, segment: _DubinsPath, leg_direction: complex) -> _DubinsPath:
        """Return a path that stops the whole formation in line with the last leg, or `segment` if that is too short."""
        leg_start, leg_end = self._waypoints[-2:]
        if not (self._depth_m or self._center_offset_m) or abs(leg_end - leg_start) <= self._depth_m:
            return segment
        aligned = self._find_shortest_path(leg_end - leg_direction * self._depth_m, leg_direction)
        return aligned if aligned.total_turn_rad < segment.total_turn_rad + math.pi else segment

    def _should_skip_waypoint(self, index: int) -> bool:
        """Return whether to skip a waypoint that is inside a turning circle, and so would need a loop.

        It is skipped if the turn nearly passes over it, or if it is close to the previous waypoint.
        """
        previous_point, point, next_point = self._waypoints[index - 1 : index + 2]
        inside_m = max(abs(radius_m) - abs(point - self._compute_turn_center(radius_m)) for radius_m in self._radii_m)
        is_near_circle = inside_m < _WAYPOINT_TOLERANCE_FRACTION * self.radius_m
        is_near_previous = abs(point - previous_point) < self.radius_m
        is_next_distinct = abs(next_point - self._position) > 1e-3 * self.radius_m
        return inside_m > 0 and (is_near_circle or is_near_previous) and is_next_distinct

    @property
    def _radii_m(self) -> tuple[float, float]:
        """The leader's signed turn radii, to the right and to the left."""
        return self._center_offset_m + self.radius_m, self._center_offset_m - self.radius_m

    def _compute_turn_center(self, radius_m: float) -> complex:
        return self._position + 1j * self._direction * radius_m

    def _find_shortest_path(self, point: complex, final_direction: complex | None) -> _DubinsPath:
        """Return the shortest path from the current position to `point`, arriving in `final_direction` if given."""
        last_radii_m = self._radii_m if final_direction else (0.0,)
        paths = []
        for first_radius_m, last_radius_m in product(self._radii_m, last_radii_m):
            last_center = point + 1j * (final_direction or 0) * last_radius_m
            between_centers = last_center - self._compute_turn_center(first_radius_m)
            radius_change_m = last_radius_m - first_radius_m
            straight_squared = abs(between_centers) ** 2 - radius_change_m**2
            if straight_squared > -1e-3:  # the two circles have a common tangent
                straight_m = math.sqrt(max(straight_squared, 0))
                course = self._direction
                if between_centers:
                    course = _normalize_direction(between_centers / complex(straight_m, radius_change_m))
                first_rad = _compute_sweep_rad(course / self._direction, first_radius_m)
                last_rad = _compute_sweep_rad((final_direction or course) / course, last_radius_m)
                length_m = first_radius_m * first_rad + straight_m + last_radius_m * last_rad
                paths.append(_DubinsPath(length_m, first_radius_m, first_rad, straight_m, last_radius_m, last_rad))
        return min(paths)

    def _append_path(self, segment: _DubinsPath) -> None:
        self._append_turn(segment.first_radius_m, segment.first_turn_rad)
        self._position += self._direction * segment.straight_m
        self._current_waypoint = self._next_waypoint
        self._append_vertex()
        if abs(segment.last_turn_rad) > 1e-6:
            self._append_turn(segment.last_radius_m, segment.last_turn_rad)

    def _append_turn(self, radius_m: float, turn_rad: float) -> None:
        corner_count = max(1, math.ceil(abs(turn_rad) / _MAX_CORNER_RAD))
        corner_rad = turn_rad / corner_count
        tangent_m = radius_m * math.tan(corner_rad / 2)
        half_rotation = cmath.rect(1, corner_rad / 2)
        is_corner = self._next_waypoint > 1 or abs(turn_rad) > 1e-6
        for _ in range(corner_count):
            corner = self._position + self._direction * tangent_m
            lateral_vector = 1j * self._direction * half_rotation / half_rotation.real
            self._vertices.append(
                _Vertex(corner, lateral_vector, corner_rad, is_corner, self._current_waypoint, self._next_waypoint)
            )
            self._direction *= half_rotation * half_rotation
            self._position = corner + self._direction * tangent_m
        self._append_vertex()

    def _append_vertex(self, *, is_corner: bool = False) -> None:
        self._vertices.append(
            _Vertex(self._position, 1j * self._direction, 0.0, is_corner, self._current_waypoint, self._next_waypoint)
        )


def _normalize_direction(vector: complex) -> complex:
    return cmath.rect(1, cmath.phase(vector))


def _compute_sweep_rad(rotation: complex, radius_m: float) -> float:
    """Return the angle of `rotation` as a turn with the sign of `radius_m`. Rounding never makes zero a full circle."""
    sign = math.copysign(1, radius_m)
    return sign * ((sign * cmath.phase(rotation) + 1e-7) % math.tau - 1e-7)
