"""The inset map of the 3D views."""

import time

import numpy as np
from pygame import Rect

from ....protocol.arrays import Floats
from ....protocol.spatial.vectors import norm
from ..drawing import theme
from ..drawing.layout import GAP
from ..drawing.surface_cache import SurfaceCache
from ..layer import View
from ..maps.view import MapView
from ..view3d.airfield import Airfield
from ..view_state import ViewState

_WIDTH = 210
_HEIGHT = 170
_REDRAW_HZ = 10
_VIEW_CONE = np.array([(0, 0), (26, -17), (26, 17)])  # in points ahead and to the right


def compute_inset_rect(area: Rect, panel_rects: list[Rect]) -> Rect:
    """Return the rectangle at the bottom left of `area`, or to the right of any of `panel_rects` that covers that."""
    rect = Rect(area.left + GAP, area.bottom - GAP - _HEIGHT, _WIDTH, _HEIGHT)
    for panel_rect in rect.collideobjectsall(panel_rects):
        rect.left = panel_rect.right + GAP
    return rect


class InsetMap:
    """Draws `map_view` in a corner of a 3D view. A click on it opens the map."""

    def __init__(self, map_view: MapView, view_state: ViewState) -> None:
        self._map_view = map_view
        self._view_state = view_state
        self._cache = SurfaceCache()

    def draw(
        self, view: View, rect: Rect, centre_ecef_m: Floats, airfield: Airfield | None, *, is_paused: bool
    ) -> None:
        """Draw the map around `centre_ecef_m` in `rect`."""
        canvas = view.canvas
        chart = self._map_view.chart
        chart.rect = rect
        border_rect = chart.rect.inflate(2, 2)

        def paint() -> None:
            chart.set_centre(centre_ecef_m)
            canvas.draw_box(border_rect, theme.MAP, theme.TEXT_FAINT)
            with canvas.clip_to(chart.rect):
                self._map_view.draw(view, airfield, show_trails=True, show_labels=False)
                if view.mode == "free":
                    self._draw_view_cone(view)

        # While playback is paused the scene's time stands still, but a layer may still change what it draws.
        now = time.monotonic() if is_paused or view.mode == "free" else view.scene.now
        cache_key = (int(now * _REDRAW_HZ), view.subject, chart.metres_a_point, view.units, view.shown.sum())
        self._cache.draw(canvas, border_rect, cache_key, paint)
        canvas.add_hit_region("inset", chart.rect, lambda _: self._view_state.set_mode("map"))

    def _draw_view_cone(self, view: View) -> None:
        chart = self._map_view.chart
        right = chart.axes[:2] @ view.camera.axes[0] * (1, -1)  # the camera's right is level at any pitch
        right /= norm(right)
        corners = _VIEW_CONE @ np.array([(right[1], -right[0]), right]) + chart.rect.center
        view.canvas.draw_translucent_polygon(corners, theme.with_alpha(theme.WHITE, 70))
        view.canvas.draw_disc(chart.rect.center, 3, theme.WHITE)
