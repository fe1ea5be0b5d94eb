"""The `BaseMapView`: draws the background of one map view, and keeps its pixels for the next frame."""

import math

import numpy as np
import pygame
from pygame import Surface

from ..drawing import theme
from ..drawing.canvas import Canvas
from ..drawing.labels import LabelLayout
from ..maps.chart import RADIUS_M, Chart
from ..maps.grid import Graticule, GraticuleSteps, choose_graticule_steps
from .base_map import BaseMap
from .chart_image import ChartImage, build_pixel_chart, compute_reusable_margin_px
from .earth_image import COAST_ERROR_M, draw_graticule, render_earth
from .overlay import RasterOverlay
from .places import draw_places

_MIN_NOTED_ERROR = 10  # the coast's error in points, from which the map says that it is approximate
_BLOCK_MARGIN_PX = 56
_MAX_BLOCK_RADIUS_M = 0.8 * RADIUS_M  # nearer to the limb, blocks do not fit together


class BaseMapView:
    """Draws `base_map` for one map view. An inset has no graticule and no notes."""

    def __init__(self, base_map: BaseMap, *, is_inset: bool = False) -> None:
        self._base_map = base_map
        self._is_inset = is_inset
        self._earth: ChartImage | None = None
        self._last_centre_ecef_m = np.zeros(3)
        self._has_coast = False
        self._steps: GraticuleSteps | None = None
        self._graticule: Graticule | None = None
        self.overlay = RasterOverlay(base_map)

    def draw(self, canvas: Canvas, chart: Chart, labels: LabelLayout) -> None:
        """Fill `chart.rect`, and reserve the rectangles of any text in `labels`."""
        if min(canvas.to_pixel_rect(chart.rect).size) <= 0:
            return
        with canvas.clip_to(chart.rect):
            self._draw_earth(canvas, chart)
            self.overlay.draw(canvas, chart, self._steps)
            if self._graticule:
                self._draw_notes(canvas, chart, labels)
                self._graticule.draw_labels(canvas, chart, labels)
            draw_places(canvas, chart, labels, self.overlay.covers_locations)
        self._base_map.start_indexing()

    def _draw_earth(self, canvas: Canvas, chart: Chart) -> None:
        earth = self._earth
        step_px = math.dist(chart.centre_ecef_m, self._last_centre_ecef_m) / chart.metres_a_point * canvas.scale
        self._last_centre_ecef_m = chart.centre_ecef_m
        source_rect = earth.find_source_rect(canvas, chart) if earth else None
        if not earth or not source_rect:
            margin_px = 0  # a margin is wasted while the scale changes
            if earth and math.isclose(earth.chart.metres_a_point * canvas.scale, chart.metres_a_point):
                margin_px = compute_reusable_margin_px(chart)
                # The seams of blocks would show in a slower pan, and a faster one would leave the margin at once.
                if 1 < step_px < _BLOCK_MARGIN_PX and _is_inside_globe(chart):
                    if earth.draw_in_blocks(canvas, chart):
                        return
                    margin_px = max(margin_px, _BLOCK_MARGIN_PX)
            self._steps = None if self._is_inset else choose_graticule_steps(chart)
            earth = self._render_earth(build_pixel_chart(canvas, chart, margin_px))
            self._earth = earth
            source_rect = earth.find_source_rect(canvas, chart)
        visible_part = earth.surface.subsurface(source_rect) if source_rect else earth.surface
        canvas.write_pixels(pygame.surfarray.pixels2d(visible_part).T, canvas.to_pixel_rect(chart.rect))

    def _render_earth(self, pixel_chart: Chart) -> ChartImage:
        image, self._has_coast = render_earth(pixel_chart)
        if self._steps:
            self._graticule = Graticule(pixel_chart, self._steps)
            draw_graticule(image, self._graticule)
        surface = Surface(pixel_chart.rect.size, 0, 32)  # in the canvas's format, from which a blit is a plain copy
        pygame.surfarray.pixels2d(surface).T[:] = image
        return ChartImage(surface, pixel_chart)

    def _draw_notes(self, canvas: Canvas, chart: Chart, labels: LabelLayout) -> None:
        """Draw the attribution of the user's map and the warning about the coast, above the scale bar."""
        user_map = self._base_map.user_map
        notes = [user_map.attribution] if user_map and user_map.attribution else []
        is_error_visible = self._has_coast and COAST_ERROR_M / chart.metres_a_point > _MIN_NOTED_ERROR
        if is_error_visible and not self.overlay.covers_locations(chart.centre_ecef_m[:, None])[0]:
            notes.append("Coastline is approximate at this scale")
        max_width = chart.uncovered_rect.width / 2
        for index, note in enumerate(notes):
            width = min(canvas.measure_text(note, 10), max_width)
            rect = labels.reserve_rect(chart.rect.left + 13, chart.rect.bottom - 46 - 14 * index, width, 14)
            if rect:
                canvas.draw_text(note, rect.midleft, theme.TEXT_DIM, 10, shadow=True, max_width=max_width)


def _is_inside_globe(chart: Chart) -> bool:
    return math.hypot(*chart.rect.size) / 2 * chart.metres_a_point < _MAX_BLOCK_RADIUS_M
