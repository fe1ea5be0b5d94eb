"""Loads the scenery in a thread, and draws a plain landscape with a notice until it is ready."""

from concurrent.futures import Future

import numpy as np
from pygame import Rect

from ..drawing import theme
from ..drawing.canvas import Canvas
from ..workers import Worker
from .camera import Camera
from .earth import compute_dip_sine
from .landscape import Landscape
from .textures import SKY_COLOUR

_NOTICE = "Loading scenery…"
_GROUND_COLOUR = (96, 122, 84)


class LandscapeLoader:
    """Loads `landscape` in `worker`. Nothing else may use it while `is_running`."""

    def __init__(self, landscape: Landscape, worker: Worker) -> None:
        self._landscape = landscape
        self._worker = worker
        landscape.surface_map.worker = worker
        self._future: Future[None] | None = None

    @property
    def is_running(self) -> bool:
        """Whether the last `poll` found the landscape not ready."""
        return self._future is not None

    def poll(self, camera: Camera, height_m: float) -> bool:
        """Return whether the landscape is ready for `camera`, and start loading if not."""
        if self._future and self._future.done():
            self._future = None
        if not self._future and not self._landscape.surface_map.covers_camera(camera):
            self._future = self._worker.submit(self._landscape.preload, camera, height_m)
        return not self.is_running


def draw_plain_landscape(canvas: Canvas, camera: Camera, height_m: float) -> None:
    """Fill the camera's rectangle with one colour for the sky and one for the ground."""
    canvas.draw_box(camera.rect, SKY_COLOUR)
    east, north, up = camera.level @ camera.axes.T
    dip_sine = compute_dip_sine(max(height_m, 0))
    angles = np.linspace(0, 2 * np.pi, 25)
    horizon = np.sqrt(1 - dip_sine**2) * (np.outer(east, np.cos(angles)) + np.outer(north, np.sin(angles)))
    horizon -= dip_sine * up[:, None]
    nadir = np.broadcast_to(-up[:, None], horizon[:, 1:].shape)
    sectors = np.stack([nadir, horizon[:, :-1], horizon[:, 1:], nadir], axis=1)
    camera.fill_faces(canvas, 1000 * sectors, np.tile(np.reshape(_GROUND_COLOUR, (3, 1)), len(angles) - 1))


def draw_loading_notice(canvas: Canvas, area: Rect) -> None:
    """Draw the notice in the middle of the upper half of `area`."""
    rect = Rect(0, 0, canvas.measure_text(_NOTICE, 14) + 32, 34)
    rect.center = (area.centerx, area.top + area.height // 4)
    canvas.draw_box(rect, theme.PANEL, theme.BORDER, 6)
    canvas.add_hit_region("Loading scenery", rect)
    canvas.draw_text(_NOTICE, rect.center, theme.TEXT, 14, "center")
