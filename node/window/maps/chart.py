"""The map projection: an orthographic view of the ellipsoid, valid also at the poles and the antimeridian."""

import copy
import math

import numpy as np
from pygame import Rect

from ....components.transforms import compute_enu_axes
from ....protocol.arrays import Array, Floats
from ....protocol.spatial import wgs84
from ....protocol.spatial.vectors import cross, dot, norm, transform_vectors
from ..drawing.canvas import Point

RADIUS_M = wgs84.EQUATORIAL_RADIUS_M
_MIN_SCALE_M = 0.01  # scales are in metres per screen point
_MAX_SCALE_M = 30_000.0
_MIN_FIT_SCALE_M = 0.5
_TO_UNIT_SPHERE = np.array([1, 1, 1 / (1 - wgs84.FLATTENING)]) / RADIUS_M  # scales the ellipsoid to a unit sphere
_LIMB_TOLERANCE_M = 50_000.0  # so that points near the earth's centre are shown, and not treated as on the far side
_POLAR_DEG = 80.0
_FIT_MARGIN = 24
_LIMB_ANGLES_RAD = np.linspace(0, math.tau, 240, endpoint=False)


class Chart:
    """The map's centre, scale and screen rectangle.

    North is up, except near a pole, where panning would spin the map.
    """

    def __init__(self, metres_a_point: float = 20.0) -> None:
        self.rect = Rect(0, 0, 1, 1)
        self.metres_a_point = metres_a_point
        self.covered_width = 0  # the points at the right that panels cover
        self.lat_deg = 0.0
        self.lon_deg = 0.0
        self.centre_ecef_m = wgs84.geodetic_to_ecef(0, 0)
        self.axes = compute_enu_axes(0, 0)
        """The ECEF unit vectors right, up the screen and towards the viewer, as rows."""

    @property
    def uncovered_rect(self) -> Rect:
        """The part of `rect` that no panel covers, at least 100 points wide."""
        return Rect(self.rect.topleft, (max(self.rect.width - self.covered_width, 100), self.rect.height))

    def project(self, points_ecef_m: Floats) -> tuple[Floats, Array]:
        """Return the screen positions (n, 2) of `points_ecef_m` (3, n), and a mask of those on the near hemisphere."""
        scales = np.array([[1 / self.metres_a_point], [-1 / self.metres_a_point], [1]])
        matrix = self.axes * scales
        projected = transform_vectors(matrix, points_ecef_m)
        projected[:2] += (self.rect.center - matrix[:2] @ self.centre_ecef_m)[:, None]
        return projected[:2].T, projected[2] > -_LIMB_TOLERANCE_M

    def project_outline(self, points_ecef_m: Floats) -> tuple[Floats, Array]:
        """Project the vertices of polygons on the ellipsoid as `project` does, but put hidden ones outside the limb.

        The far side of a polygon then covers no part of the globe.
        """
        heights_m = self.compute_limb_heights_m(points_ecef_m)
        screen_points, _ = self.project(points_ecef_m)
        is_visible = heights_m >= 0
        hidden = (~is_visible).nonzero()[0]
        if len(hidden):
            sines = heights_m[hidden, None] / RADIUS_M
            earth_centre, _ = self.project(np.zeros((3, 1)))
            magnifications = (1 - sines) / np.sqrt(np.maximum(1 - sines**2, 1e-6))
            screen_points[hidden] = earth_centre + (screen_points[hidden] - earth_centre) * magnifications
        return screen_points, is_visible

    def compute_limb_heights_m(self, points_ecef_m: Floats) -> Floats:
        """Return how far `points_ecef_m` (3, n) are in front of the plane of the limb, which is the globe's outline."""
        direction = self.axes[2] * _TO_UNIT_SPHERE
        heights_m: Floats = direction * _TO_UNIT_SPHERE * (RADIUS_M / norm(direction)) @ points_ecef_m
        return heights_m

    def compute_limb(self) -> Floats:
        """Return the screen positions (n, 2) of a polygon along the globe's outline."""
        direction = self.axes[2] * _TO_UNIT_SPHERE
        first_axis = cross(self.axes[1], direction)
        second_axis = cross(direction, first_axis)
        circle = np.outer(first_axis / norm(first_axis), np.cos(_LIMB_ANGLES_RAD))
        circle += np.outer(second_axis / norm(second_axis), np.sin(_LIMB_ANGLES_RAD))
        return self.project(circle / _TO_UNIT_SPHERE[:, None])[0]

    def copy_to(self, rect: Rect, metres_a_point: float) -> "Chart":
        """Return a chart with the same centre and axes, on `rect` and at the scale `metres_a_point`."""
        chart = copy.copy(self)
        chart.rect = rect
        chart.metres_a_point = metres_a_point
        return chart

    def contains_points(self, screen_points: Floats, margin: float = 0) -> Array:
        """Return a mask of the `screen_points` (n, 2) inside `rect`, enlarged by `margin` points on each side."""
        x, y = screen_points.T
        area = self.rect.inflate(2 * margin, 2 * margin)
        inside: Array = (x >= area.left) & (x < area.right) & (y >= area.top) & (y < area.bottom)
        return inside

    def to_ground_ecef(self, screen_points: Floats) -> tuple[Floats, Array]:
        """Return the ellipsoid's points (3, n) under `screen_points` (n, 2), and a mask of those that hit the globe."""
        right, down = (screen_points - self.rect.center).T * self.metres_a_point
        plane_points = self.centre_ecef_m[:, None] + np.outer(self.axes[0], right) - np.outer(self.axes[1], down)
        # Intersect each line of sight with the unit sphere, by the quadratic formula.
        start = plane_points * _TO_UNIT_SPHERE[:, None]
        direction = self.axes[2] * _TO_UNIT_SPHERE
        half_b = direction @ start
        squared_length = direction @ direction
        discriminant = half_b**2 - squared_length * (dot(start, start) - 1)
        distance_m = (np.sqrt(np.maximum(discriminant, 0)) - half_b) / squared_length
        return plane_points + np.outer(self.axes[2], distance_m), discriminant >= 0

    def set_centre(self, location_ecef_m: Floats) -> None:
        """Centre the map on the ground under `location_ecef_m`."""
        self.lat_deg, self.lon_deg, _ = wgs84.ecef_to_geodetic(location_ecef_m).tolist()
        self.centre_ecef_m = wgs84.geodetic_to_ecef(self.lat_deg, self.lon_deg)
        axes = compute_enu_axes(self.lat_deg, self.lon_deg)
        to_pole_m = math.radians(90 - abs(self.lat_deg)) * RADIUS_M
        right = self.axes[0] - axes[2] * (self.axes[0] @ axes[2])
        if (
            abs(self.lat_deg) > _POLAR_DEG
            and to_pole_m < 2 * self.rect.width * self.metres_a_point
            and norm(right) > 0.5
        ):
            axes[0] = right / norm(right)
            axes[1] = cross(axes[2], axes[0])
        self.axes = axes

    def drag(self, start: Point, end: Point, zoom: float = 1.0) -> None:
        """Zoom in by the factor `zoom`, and move the ground at screen position `start` to `end`."""
        anchor_ecef_m, on_globe = self.to_ground_ecef(np.array([start], np.float64))
        self.zoom(zoom)
        if on_globe[0]:
            for _ in range(4):  # the projection is not linear, so the pan is refined iteratively
                self.pan(*(end - self.project(anchor_ecef_m)[0][0]))
        else:
            self.pan(end[0] - start[0], end[1] - start[1])

    def pan(self, right: float, down: float) -> None:
        """Move the map's contents by an offset in points."""
        self.set_centre(self.centre_ecef_m + (self.axes[1] * down - self.axes[0] * right) * self.metres_a_point)

    def zoom(self, factor: float) -> None:
        """Zoom in by `factor` about the centre, within the scale limits."""
        self.metres_a_point = max(_MIN_SCALE_M, min(self.metres_a_point / factor, _MAX_SCALE_M))

    def follow_location(self, location_ecef_m: Floats) -> None:
        """Centre `location_ecef_m` in `uncovered_rect`."""
        self.set_centre(location_ecef_m)
        if self.covered_width:
            self.pan(self.uncovered_rect.centerx - self.rect.centerx, 0)

    def reveal_location(self, location_ecef_m: Floats) -> None:
        """Centre `location_ecef_m` in `uncovered_rect`, unless it is already visible there."""
        (point,), near_side = self.project(location_ecef_m[:, None])
        if not (
            near_side[0] and (point >= self.rect.topleft).all() and (point < self.uncovered_rect.bottomright).all()
        ):
            self.follow_location(location_ecef_m)

    def fit_locations(self, locations_ecef_m: Floats, *, only_if_needed: bool = False) -> None:
        """Centre and scale the map to show `locations_ecef_m` (3, n), ignoring outliers far from the earth's surface.

        With `only_if_needed`, do nothing if the map already shows them all at a reasonable size.
        """
        is_near_surface = np.abs(norm(locations_ecef_m) - RADIUS_M) < 0.1 * RADIUS_M
        locations = locations_ecef_m
        if is_near_surface.any() and not is_near_surface.all():
            locations = locations_ecef_m[:, is_near_surface]
        if not locations.size:
            return
        area = self.uncovered_rect
        if only_if_needed:
            screen_points, near_side = self.project(locations)
            minimum = screen_points.min(axis=0)
            maximum = screen_points.max(axis=0)
            inside = (minimum - _FIT_MARGIN > area.topleft).all() and (maximum + _FIT_MARGIN < area.bottomright).all()
            is_too_small = ((maximum - minimum) / area.size).max() < 0.35 and self.metres_a_point > 2 * _MIN_FIT_SCALE_M
            if inside and near_side.all() and not is_too_small:
                return
        self.set_centre(locations.mean(axis=1))
        for _ in range(2):
            screen_points, near_side = self.project(locations)
            minimum = screen_points.min(axis=0)
            maximum = screen_points.max(axis=0)
            self.pan(*(self.rect.center - (minimum + maximum) / 2))
        required_scale = ((maximum - minimum) / area.size).max() * self.metres_a_point / 0.72
        if near_side.all():
            self.metres_a_point = min(max(required_scale, _MIN_FIT_SCALE_M), _MAX_SCALE_M)
        else:
            self.metres_a_point = _MAX_SCALE_M
        self.follow_location(self.centre_ecef_m)
