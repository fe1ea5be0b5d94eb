"""Reuse of the landscape's pixels for the frames in which the ground moves by less than half the rays' spacing."""

import numpy as np
from pygame import Rect

from ....protocol.arrays import Array
from ..drawing.canvas import Canvas
from .camera import Camera

_MAX_ERROR_PX = 1.25
_MAX_REUSE_COUNT = 2  # since the coast can change while the camera is still
_SAMPLE_FRACTIONS = np.mgrid[-0.5:0.5:3j, -0.5:0.5:3j].reshape(2, -1)


class LandscapeCache:
    """The last image of a landscape without terrain."""

    def __init__(self) -> None:
        self._image: Array | None = None
        self._camera: Camera | None = None
        self._area = Rect(0, 0, 0, 0)
        self._height_m = 0.0
        self._reuse_count = 0
        self._is_worth_storing = False

    def draw_image(self, canvas: Canvas, camera: Camera, height_m: float, area: Rect) -> bool:
        """Draw the image on the pixels `area` if it suits `camera`, and return whether it did. If not, store one."""
        error_px = self._compute_error(camera, height_m) * canvas.scale if area == self._area else np.inf
        if self._image is not None and error_px < _MAX_ERROR_PX and self._reuse_count < _MAX_REUSE_COUNT:
            self._reuse_count += 1
            canvas.write_pixels(self._image, area)
            return True
        self._is_worth_storing = error_px / (self._reuse_count + 1) < _MAX_ERROR_PX
        return False

    def store_image(self, canvas: Canvas, camera: Camera, height_m: float, area: Rect) -> None:
        """Keep the pixels `area`, unless `camera` moves too fast for the next frame to use them."""
        self._image = canvas.read_pixels(area) if self._is_worth_storing else None
        self._camera = camera
        self._area = area
        self._height_m = height_m
        self._reuse_count = 0

    def _compute_error(self, camera: Camera, height_m: float) -> float:
        """Return how many points the stored ground and sky have moved for `camera`, at most, at a grid of samples."""
        stored = self._camera
        if not stored:
            return np.inf
        offsets = _SAMPLE_FRACTIONS * np.reshape(stored.rect.size, (2, 1))
        rays = stored.axes[:2].T @ offsets / stored.focal_length + stored.axes[2, :, None]
        up = stored.level[2]
        inverse_depths = np.maximum(-up @ rays, 0) / self._height_m  # 0 for the sky
        displacement_m = camera.location_ecef_m - stored.location_ecef_m
        displacement_m += up * (height_m - self._height_m - up @ displacement_m)  # the ground's height can change
        points = camera.axes @ (rays - np.outer(displacement_m, inverse_depths))
        return float(np.abs(camera.to_screen(points) - stored.rect.center - offsets.T).max())
