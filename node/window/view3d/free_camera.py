"""The free camera, which the user flies anywhere on earth."""

import math
from typing import Literal

import numpy as np
from pygame import Rect

from ....components.transforms import compute_enu_axes
from ....protocol.arrays import Floats
from ....protocol.spatial import rotations, wgs84
from .camera import Camera

Axis = Literal["forward", "right", "up"]
_MIN_HEIGHT_M = 1.5
_MAX_ALTITUDE_M = 20_000_000.0
_MIN_SPEED_MPS = 6.0
_SPEED_PER_HEIGHT = 1.2  # in 1/s, so that the ground passes at the same rate from any height
_FAST_FACTOR = 5.0
_MAX_STEP_S = 0.1
_START_DISTANCES_M = (1e3, 1e5, 6e6)
_START_PITCHES_DEG = (-16, -35, -89)


class FreeCamera:
    """A location, a heading and a pitch. Held keys move it in real time, so it also flies while a capture is paused."""

    def __init__(self) -> None:
        self.location_ecef_m = wgs84.geodetic_to_ecef(0, 0, 1000)
        self.heading_deg = 0.0
        self.pitch_deg = 0.0
        self.height_m = 1000.0
        """The height above the ground, as of the last `clamp_altitude`."""
        self.is_fast = False
        self._held_inputs: set[tuple[Axis, int]] = set()

    def set_input(self, axis: Axis, direction: int, is_held: bool) -> None:
        """Start or stop moving along `axis`, in `direction` 1 or -1."""
        if is_held:
            self._held_inputs.add((axis, direction))
        else:
            self._held_inputs.discard((axis, direction))

    def copy_pose(self, camera: Camera) -> None:
        """Take the location and the line of sight of `camera`."""
        self.location_ecef_m = camera.location_ecef_m.copy()
        self._set_line_of_sight(camera.axes[2])

    def look_from_south(self, target_ecef_m: Floats, distance_m: float) -> None:
        """Move to `distance_m` from `target_ecef_m` and look at it, northwards, and more steeply from further away."""
        self.location_ecef_m = target_ecef_m
        self.heading_deg = 0.0
        self.pitch_deg = float(np.interp(distance_m, _START_DISTANCES_M, _START_PITCHES_DEG))
        forward = self._compute_axes()[:, 0]
        self.location_ecef_m = target_ecef_m - forward * distance_m
        self._set_line_of_sight(forward)

    def rotate(self, right_deg: float, down_deg: float) -> None:
        """Turn the line of sight. The pitch stops just short of the vertical, where the heading is undefined."""
        self.heading_deg = (self.heading_deg + right_deg) % 360
        self.pitch_deg = max(-89.9, min(self.pitch_deg - down_deg, 89.9))

    def zoom(self, factor: float) -> None:
        """Move along the line of sight, by as much as enlarges by `factor` the ground that is seen from above."""
        self._translate(self._compute_axes()[:, 0] * max(self.height_m, _MIN_SPEED_MPS) * (1 - 1 / factor))

    def advance(self, elapsed_s: float) -> None:
        """Apply the held inputs for `elapsed_s`. Forward and right are level, so they keep the altitude."""
        if not self._held_inputs:
            return
        step_s = min(elapsed_s, _MAX_STEP_S)
        speed_mps = max(_MIN_SPEED_MPS, _SPEED_PER_HEIGHT * self.height_m)
        distance_m = speed_mps * step_s * (_FAST_FACTOR if self.is_fast else 1)
        alt_m = wgs84.ecef_to_geodetic(self.location_ecef_m).item(2)
        level_axes = self._compute_axes(pitch_deg=0)
        self._translate(level_axes[:, :2] @ (self._get_input("forward"), self._get_input("right")) * distance_m)
        self._set_altitude(alt_m + self._get_input("up") * distance_m)

    def clamp_altitude(self, ground_alt_m: float) -> None:
        """Limit the altitude to the range from just above `ground_alt_m` to orbit, and update `height_m`."""
        alt_m = wgs84.ecef_to_geodetic(self.location_ecef_m).item(2)
        limited_alt_m = max(ground_alt_m + _MIN_HEIGHT_M, min(alt_m, _MAX_ALTITUDE_M))
        if limited_alt_m != alt_m:
            self._set_altitude(limited_alt_m)
        self.height_m = limited_alt_m - ground_alt_m

    def compute_look_point(self) -> Floats:
        """Return about where the line of sight meets the ground, or a point a few heights ahead if that is nearer."""
        distance_m = self.height_m / max(-math.sin(math.radians(self.pitch_deg)), 0.25)
        return self.location_ecef_m + self._compute_axes()[:, 0] * distance_m

    def build_camera(self, rect: Rect) -> Camera:
        """Return the `Camera` that draws this view in `rect`."""
        return Camera(self.location_ecef_m, self._compute_axes(), rect)

    def _get_input(self, axis: Axis) -> int:
        return sum(direction for held_axis, direction in self._held_inputs if held_axis == axis)

    def _compute_axes(self, pitch_deg: float | None = None) -> Floats:
        """Return the ECEF unit vectors forward, right and down, as columns."""
        lat_deg, lon_deg, _ = wgs84.ecef_to_geodetic(self.location_ecef_m)
        attitude = wgs84.compute_attitude(
            wgs84.compute_ned_frame(lat_deg, lon_deg),
            self.heading_deg,
            self.pitch_deg if pitch_deg is None else pitch_deg,
            0,
        )
        return rotations.to_matrices(attitude)

    def _to_heading_and_pitch(self, direction_ecef: Floats) -> tuple[float, float]:
        lat_deg, lon_deg, _ = wgs84.ecef_to_geodetic(self.location_ecef_m).tolist()
        east, north, up = (compute_enu_axes(lat_deg, lon_deg) @ direction_ecef).tolist()
        return math.degrees(math.atan2(east, north)) % 360, math.degrees(math.atan2(up, math.hypot(east, north)))

    def _set_line_of_sight(self, direction_ecef: Floats) -> None:
        self.heading_deg, self.pitch_deg = self._to_heading_and_pitch(direction_ecef)

    def _translate(self, offset_ecef_m: Floats) -> None:
        """Move by `offset_ecef_m`. The heading follows a great circle, so that the camera can cross a pole."""
        level_forward = self._compute_axes(pitch_deg=0)[:, 0]
        self.location_ecef_m = self.location_ecef_m + offset_ecef_m
        self.heading_deg, _ = self._to_heading_and_pitch(level_forward)

    def _set_altitude(self, alt_m: float) -> None:
        lat_deg, lon_deg, _ = wgs84.ecef_to_geodetic(self.location_ecef_m)
        self.location_ecef_m = wgs84.geodetic_to_ecef(lat_deg, lon_deg, alt_m)
