"""The perspective `Camera`: projection from ECEF to the screen, frustum clipping and polygon filling."""

import math
from collections import deque
from collections.abc import Sequence
from itertools import pairwise, repeat

import numpy as np
import pygame

from ....components.transforms import compute_enu_axes
from ....protocol.arrays import Array, Floats
from ....protocol.spatial import wgs84
from ....protocol.spatial.vectors import transform_vectors
from ..drawing.canvas import Canvas, iter_polylines
from ..drawing.theme import Colour

NEAR_PLANE_M = 0.05
_PLANE_OFFSETS_M = np.array([NEAR_PLANE_M, 0, 0, 0, 0])  # of the near plane, and of the four sides
_TAN_HALF_FOV = math.tan(math.radians(24))
SUN_ENU = np.array([-0.42, -0.46, 0.782])
_MAX_UNCLIPPED_PX = 2500  # up to this coordinate, pygame's own clipping is faster
_MAX_ANTIALIASED_FACES = 160
_MAX_ANTIALIASED_FACES_DENSE = 50
_DENSE_FACE_COUNT = 600


class Camera:
    """A camera that looks along the x axis of a body, whose axes are the columns of `body_to_ecef`.

    The camera frame's axes are right, down and forward. Arrays of vectors have their components on the first axis.
    """

    def __init__(self, location_ecef_m: Floats, body_to_ecef: Floats, rect: pygame.Rect) -> None:
        self.location_ecef_m = location_ecef_m
        self.rect = rect
        self.axes = body_to_ecef.T[[1, 2, 0]]
        """The ECEF unit vectors right, down and forward, as rows."""
        lat_deg, lon_deg, self.alt_m = wgs84.ecef_to_geodetic(location_ecef_m).tolist()
        self.level = compute_enu_axes(lat_deg, lon_deg)
        """The ECEF unit vectors east, north and up, as rows."""
        self.focal_length = rect.height / 2 / _TAN_HALF_FOV
        """The size in screen points of one metre at a distance of one metre."""
        self.sun_direction = self.axes @ (SUN_ENU @ self.level)
        half_width = 1.05 * rect.width / 2 / self.focal_length
        half_height = 1.05 * _TAN_HALF_FOV
        self._half_width = half_width
        self._half_height = half_height
        self._frustum_planes = np.array(
            [(0, 0, 1), (1, 0, half_width), (-1, 0, half_width), (0, 1, half_height), (0, -1, half_height)]
        )

    def to_camera_frame(self, points_ecef_m: Floats) -> Floats:
        """Transform `points_ecef_m`, of shape (3, n), to the camera frame."""
        return transform_vectors(self.axes, points_ecef_m - self.location_ecef_m[:, None])

    def to_screen(self, points: Floats) -> Floats:
        """Project camera-frame `points` (3, ...), which must be ahead of the camera, to screen positions (..., 2)."""
        scale = self.focal_length / np.maximum(points[2], NEAR_PLANE_M)
        screen_points = np.empty((*points.shape[1:], 2))
        screen_points[..., 0] = points[0] * scale + self.rect.centerx
        screen_points[..., 1] = points[1] * scale + self.rect.centery
        return screen_points

    def is_in_frustum(self, points: Floats, radius_m: Floats | float = 0.0) -> Array:
        """Return a mask of the spheres, centred at the camera-frame `points`, that may intersect the view frustum."""
        right, down, forward = points
        margins = self._half_width * forward - np.abs(right)
        np.minimum(margins, self._half_height * forward - np.abs(down), out=margins)
        visible_mask: Array = np.minimum(margins, forward, out=margins) > -1.6 * radius_m
        return visible_mask

    def project(self, points_ecef_m: Floats) -> tuple[Floats, Array]:
        """Return the screen positions (n, 2) of `points_ecef_m` (3, n), and a mask of those in the view frustum."""
        points = self.to_camera_frame(points_ecef_m)
        return self.to_screen(points), self.is_in_frustum(points)

    def lines(self, canvas: Canvas, starts_ecef_m: Floats, ends_ecef_m: Floats, colour: Colour) -> None:
        """Draw line segments from `starts_ecef_m` to `ends_ecef_m`, both (3, n), clipped to the near plane."""
        starts = self.to_camera_frame(starts_ecef_m)
        ends = self.to_camera_frame(ends_ecef_m)
        is_in_front = np.maximum(starts[2], ends[2]) > NEAR_PLANE_M
        starts = starts[:, is_in_front]
        ends = ends[:, is_in_front]
        for near, far in ((starts, ends), (ends, starts)):
            near += (far - near) * (np.maximum(NEAR_PLANE_M - near[2], 0) / np.maximum(far[2] - near[2], 1e-9))
        canvas.draw_segments(self.to_screen(starts), self.to_screen(ends), colour)

    def fill_faces(self, canvas: Canvas, faces: Floats, colours: Array, group_starts: Sequence[int] = ()) -> None:
        """Fill quadrilaterals in order. `faces` has shape (3, 4, n) in the camera frame, and `colours` (3, n).

        Each index in `group_starts` begins a group of faces that has its own antialiasing budget.
        """
        # Indexed by frustum plane, corner and face.
        is_inside = (self._frustum_planes @ faces.reshape(3, -1) > _PLANE_OFFSETS_M[:, None]).reshape(5, 4, -1)
        is_inside_plane = is_inside.all(axis=1)
        visible_mask = is_inside.any(axis=1).all(axis=0)
        corners = self.to_screen(faces) * canvas.scale
        diagonals = np.abs(corners[:2] - corners[2:])
        spans = (diagonals[0] + diagonals[1]) @ (1.0, 1.0) * visible_mask
        group_bounds = pairwise([0, *group_starts, len(spans)])
        antialiased_mask = np.concatenate([_select_antialiased(spans[start:end]) for start, end in group_bounds])

        # A face that crosses only the side planes, and not by far, is left to pygame to clip.
        unclipped_mask = is_inside_plane.all(axis=0)
        crossing = (~unclipped_mask).nonzero()[0]
        is_near_screen = np.abs(corners[:, crossing]).max(axis=(0, 2)) < _MAX_UNCLIPPED_PX
        unclipped_mask[crossing] = is_inside_plane[0, crossing] & visible_mask[crossing] & is_near_screen
        slow_indices = (antialiased_mask | ~unclipped_mask).nonzero()[0]

        surface = canvas.surface
        draw_polygon = pygame.draw.polygon
        draw_edges = pygame.draw.aalines
        outlines = iter_polylines(np.trunc(corners).swapaxes(0, 1))
        pixel_values = iter(canvas.map_colours(colours).data)
        drawn_count = 0
        for index, is_visible, is_unclipped, is_antialiased in zip(
            slow_indices.tolist(),
            visible_mask[slow_indices].tolist(),
            unclipped_mask[slow_indices].tolist(),
            antialiased_mask[slow_indices].tolist(),
            strict=True,
        ):
            if index > drawn_count:  # draw the plain faces before this one, without a Python loop
                deque(map(draw_polygon, repeat(surface, index - drawn_count), pixel_values, outlines), 0)
            outline = next(outlines)
            pixel_value = next(pixel_values)
            drawn_count = index + 1
            if not is_unclipped:
                if not is_visible:
                    continue
                outline = self._clip_polygon(faces[..., index].T.tolist(), ~is_inside_plane[:, index], canvas.scale)
            if len(outline) > 2:
                if is_antialiased:
                    draw_edges(surface, pixel_value, True, outline)
                draw_polygon(surface, pixel_value, outline)
        deque(map(draw_polygon, repeat(surface), pixel_values, outlines), 0)

    def _clip_polygon(
        self, corners: list[list[float]], plane_mask: Array, scale: float
    ) -> Sequence[tuple[float, float]]:
        """Clip camera-frame `corners` to the planes in `plane_mask` (Sutherland-Hodgman), and return their pixels."""
        planes = self._frustum_planes[plane_mask].tolist()
        for (a, b, c), offset_m in zip(planes, _PLANE_OFFSETS_M[plane_mask].tolist(), strict=True):
            distances = [a * x + b * y + c * z - offset_m for x, y, z in corners]
            clipped = []
            for index, (corner, distance) in enumerate(zip(corners, distances, strict=True)):
                if (distance > 0) != (distances[index - 1] > 0):
                    fraction = distance / (distance - distances[index - 1])
                    clipped.append([p + (q - p) * fraction for p, q in zip(corner, corners[index - 1], strict=True)])
                if distance > 0:
                    clipped.append(corner)
            corners = clipped
        centre_x, centre_y = self.rect.center
        slopes = ((x / max(z, NEAR_PLANE_M), y / max(z, NEAR_PLANE_M)) for x, y, z in corners)
        return [
            (int((centre_x + self.focal_length * x) * scale), int((centre_y + self.focal_length * y) * scale))
            for x, y in slopes
        ]


def _select_antialiased(spans: Floats) -> Array:
    """Return a mask of the faces with the largest `spans`. Antialiasing a face costs more than filling it."""
    max_count = _MAX_ANTIALIASED_FACES if np.count_nonzero(spans) < _DENSE_FACE_COUNT else _MAX_ANTIALIASED_FACES_DENSE
    min_span = np.partition(spans, -max_count)[-max_count] if len(spans) > max_count else 0
    antialiased_mask: Array = spans > max(12, min_span)
    return antialiased_mask
