"""Camera placement for the cockpit and chase views."""

import math

import numpy as np
from pygame import Rect

from ....protocol.arrays import Floats
from ....protocol.spatial import rotations, wgs84
from ..snapshot.scene import Scene
from .camera import Camera
from .meshes import Mesh


class CameraOrbit:
    """The user's camera rotation: an orbit around the entity in the chase view, and a head turn in the cockpit."""

    def __init__(self) -> None:
        self.azimuth_deg = 0.0
        self.elevation_deg = 0.0
        self.distance_scale = 1.0

    def rotate(self, right_deg: float, down_deg: float) -> None:
        """Add `right_deg` to the azimuth and `down_deg` to the elevation, which is clamped."""
        self.azimuth_deg = math.remainder(self.azimuth_deg + right_deg, 360)
        self.elevation_deg = max(-70.0, min(self.elevation_deg + down_deg, 75.0))

    def zoom(self, factor: float) -> None:
        """Divide the chase distance by `factor`, within its limits."""
        self.distance_scale = max(0.5, min(self.distance_scale / factor, 400.0))

    def _compute_axes(self, attitude: Floats, down_deg: float) -> Floats:
        rotation = rotations.from_euler(np.radians([self.azimuth_deg, -down_deg, 0.0]))
        return rotations.to_matrices(rotations.compose(attitude, rotation))

    def build_cockpit_camera(self, eye_ecef_m: Floats, attitude: Floats, rect: Rect) -> Camera:
        """Return a camera at `eye_ecef_m`, rotated by this orbit from the quaternion `attitude`."""
        return Camera(eye_ecef_m, self._compute_axes(attitude, self.elevation_deg), rect)

    def build_chase_camera(self, scene: Scene, row: int, mesh: Mesh, ground_alt_m: float, rect: Rect) -> Camera:
        """Return a camera behind scene row `row`, above the ground.

        It ignores pitch and roll, so that they are visible.
        """
        pose = scene.get_pose(np.array([row]))
        level = wgs84.compute_attitude(pose.ned_frame[:, 0], pose.heading_deg.item(), 0, 0)
        size_m = max(mesh.radius_m, 1.5)
        up = -rotations.to_matrices(level)[:, 2]
        axes = self._compute_axes(level, 11 + self.elevation_deg)
        offset = up * (0.45 * size_m) - axes[:, 0] * (2.9 * size_m * self.distance_scale)
        lift_m = max(0.0, ground_alt_m + 0.6 - pose.alt_m.item() - float(offset @ up))
        return Camera(scene.location_ecef_m[:, row] + offset + up * lift_m, axes, rect)


def compute_eye_height_m(mesh: Mesh) -> float:
    """Return the default height of the eyes above the origin of `mesh`."""
    return 0.85 * mesh.height_m + 0.1


def compute_eye_pose(scene: Scene, row: int, mesh: Mesh) -> tuple[Floats, Floats]:
    """Return the default ECEF location and attitude quaternion of the eyes of scene row `row`."""
    attitude = scene.attitude[:, row]
    eye = np.array([0.0, 0.0, -compute_eye_height_m(mesh)])
    return scene.location_ecef_m[:, row] + rotations.rotate(attitude, eye), attitude
