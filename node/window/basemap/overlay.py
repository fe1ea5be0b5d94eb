"""The `RasterOverlay`: draws the user's map and the hillshade, which a worker thread renders."""

from concurrent.futures import Future

import numpy as np
import pygame

from ....protocol.arrays import Array, Floats
from ..drawing.canvas import Canvas
from ..drawing.pixels import wrap_pixels
from ..maps.chart import Chart
from ..maps.grid import Graticule, GraticuleSteps
from .base_map import BaseMap
from .chart_image import MAX_MARGIN_PX, ChartImage, build_pixel_chart
from .earth_image import draw_graticule
from .reprojection import render_overlay

_MIN_OPAQUE_ALPHA = 250


class RasterOverlay:
    """The raster layers of `base_map` in one view. It shows the last image until the worker has rendered the next."""

    def __init__(self, base_map: BaseMap) -> None:
        self._base_map = base_map
        self._image: ChartImage | None = None
        self._pending: Future[ChartImage | None] | None = None
        self._requested_steps: GraticuleSteps | None = None

    @property
    def is_rendering(self) -> bool:
        """Whether an image has been requested, and has not been drawn yet."""
        return self._pending is not None

    def draw(self, canvas: Canvas, chart: Chart, steps: GraticuleSteps | None) -> None:
        """Draw the latest image on `chart.rect`, and request another if it does not fit. This never blocks.

        The user's map hides the graticule under it, and gets its own if `steps` are given.
        """
        if not self._base_map.user_map and not self._base_map.hillshades:
            return
        if self._pending and self._pending.done():
            self._image = self._pending.result() or self._image
            self._pending = None
        needs_image = True
        if self._image:
            source_rect = self._image.find_source_rect(canvas, chart)
            if source_rect:
                area = canvas.to_pixel_rect(chart.rect)
                canvas.surface.blit(self._image.surface, area, source_rect, pygame.BLEND_PREMULTIPLIED)
                # The next image is requested while half of the margin remains.
                needs_image = not self._image.chart.rect.contains(source_rect.inflate(MAX_MARGIN_PX, MAX_MARGIN_PX))
            else:
                self._image.draw_warped(canvas, chart)
        if (needs_image or steps != self._requested_steps) and not self._pending:
            pixel_chart = build_pixel_chart(canvas, chart, MAX_MARGIN_PX)
            self._pending = self._base_map.worker.submit(self._render, pixel_chart, steps)
            self._requested_steps = steps

    def covers_locations(self, locations_ecef_m: Floats) -> Array:
        """Return a mask of the `locations_ecef_m` (3, n) at which the user's map hides Natural Earth."""
        is_covered = np.zeros(locations_ecef_m.shape[1], bool)
        if self._image and self._base_map.user_map:
            points, near_side = self._image.chart.project(locations_ecef_m)
            is_inside = near_side & self._image.chart.contains_points(points)
            x, y = points[is_inside].astype(np.intp).T
            is_covered[is_inside] = pygame.surfarray.pixels_alpha(self._image.surface)[x, y] >= _MIN_OPAQUE_ALPHA
        return is_covered

    def _render(self, chart: Chart, steps: GraticuleSteps | None) -> ChartImage:
        image = render_overlay(chart, self._base_map.user_map, self._base_map.hillshades)
        if steps and self._base_map.user_map:
            ruled_image = image.copy()
            draw_graticule(ruled_image, Graticule(chart, steps))
            np.copyto(image, ruled_image, where=image >= _MIN_OPAQUE_ALPHA << 24)
        return ChartImage(wrap_pixels(image), chart)
