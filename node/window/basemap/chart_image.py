"""An image that was rendered for one chart, and its reuse after the chart has moved."""

import math
from itertools import repeat
from typing import NamedTuple

import numpy as np
import pygame
from pygame import Rect, Surface

from ....protocol.arrays import Array, Floats
from ..drawing.canvas import Canvas
from ..drawing.pixels import wrap_pixels
from ..maps.chart import RADIUS_M, Chart

MAX_MARGIN_PX = 96
_MAX_DISTORTION_PX = 0.75
_BLOCK_SIZE_PX = 40
_OPAQUE_BLOCK_SIZE_PX = 64
_MAX_SEAM_PX = 1.0
_RESAMPLED_PIXEL_COUNT = 60_000
_SAMPLE_FRACTIONS = np.array([(0.5, 0.5), (0, 0), (0, 1), (1, 0), (1, 1)])


def compute_reusable_margin_px(chart: Chart) -> int:
    """Return about how far `chart` can pan before the earth's curve distorts its image visibly."""
    radius_rad = math.hypot(*chart.rect.size) / 2 * chart.metres_a_point / RADIUS_M
    distortion_per_px = radius_rad * (abs(math.tan(math.radians(chart.lat_deg))) + radius_rad)
    return min(int(_MAX_DISTORTION_PX / distortion_per_px), MAX_MARGIN_PX)


def build_pixel_chart(canvas: Canvas, chart: Chart, margin_px: int) -> Chart:
    """Return a copy of `chart` whose points are the pixels of an image, with `margin_px` more on each side."""
    width, height = canvas.to_pixel_rect(chart.rect).size
    border_px = 2 * margin_px + 8  # the chart's centre is rounded in points and again in pixels
    return chart.copy_to(Rect(0, 0, width + border_px, height + border_px), chart.metres_a_point / canvas.scale)


class ChartImage(NamedTuple):
    """A `surface`, and the `chart` from `build_pixel_chart` that it shows."""

    surface: Surface
    chart: Chart

    def find_source_rect(self, canvas: Canvas, chart: Chart) -> Rect | None:
        """Return the part of `surface` that shows `chart.rect`, or None if it is too small or would be distorted."""
        area = canvas.to_pixel_rect(chart.rect)
        offsets_px = _SAMPLE_FRACTIONS * area.size
        ground_ecef_m, _ = chart.to_ground_ecef((offsets_px + area.topleft) / canvas.scale)
        points, near_side = self.chart.project(ground_ecef_m)
        corners = points - offsets_px
        if not near_side[0] or not np.abs(corners - corners[0]).max() <= _MAX_DISTORTION_PX:
            return None
        source_rect = Rect(corners[0].round().tolist(), area.size)
        return source_rect if self.chart.rect.contains(source_rect) else None

    def draw_in_blocks(self, canvas: Canvas, chart: Chart) -> bool:
        """Draw the opaque `surface` on a `chart` that has panned, translated block by block, and return True.

        Return False instead if `surface` is too small, or if the seams between the blocks would be visible.
        """
        area = canvas.to_pixel_rect(chart.rect)
        counts = -(-np.array(area.size) // _OPAQUE_BLOCK_SIZE_PX)
        size = -(-np.array(area.size) // counts)
        corners = np.indices(counts).reshape(2, -1).T * size + area.topleft
        centres, is_drawn, _ = self._find_source_points(chart, (corners + size / 2) / canvas.scale)
        sources = (centres - size / 2).round()
        if not is_drawn.all() or (sources < 0).any() or (sources + size > self.chart.rect.size).any():
            return False
        shifts = (centres - corners).reshape(*counts, 2)
        if max(np.abs(np.diff(shifts, axis=axis)).max(initial=0) for axis in (0, 1)) > _MAX_SEAM_PX:
            return False
        source_rects = np.hstack([sources, np.broadcast_to(size, sources.shape)]).tolist()
        canvas.surface.blits(list(zip(repeat(self.surface), corners.tolist(), source_rects)), False)
        return True

    def draw_warped(self, canvas: Canvas, chart: Chart) -> None:
        """Draw the premultiplied `surface` on any `chart`, approximately: scaled, and translated block by block."""
        area = canvas.to_pixel_rect(chart.rect)
        grid = np.mgrid[area.left : area.right : _BLOCK_SIZE_PX, area.top : area.bottom : _BLOCK_SIZE_PX]
        corners = grid.reshape(2, -1).T
        centres, is_drawn, on_globe = self._find_source_points(chart, (corners + _BLOCK_SIZE_PX / 2) / canvas.scale)
        if not on_globe.all():  # near the limb, blocks would not fit together
            self._draw_resampled(canvas, chart)
            return
        zoom = self.chart.metres_a_point * canvas.scale / chart.metres_a_point
        if not is_drawn.any() or zoom > _BLOCK_SIZE_PX:
            return
        centres = centres[is_drawn]
        surface = self.surface
        if not math.isclose(zoom, 1):
            bounds = Rect(centres.min(axis=0).tolist(), np.ptp(centres, axis=0).tolist())
            bounds = bounds.inflate([_BLOCK_SIZE_PX / zoom + 4] * 2).clip(self.chart.rect)
            surface = pygame.transform.scale_by(surface.subsurface(bounds), zoom)
            centres = (centres - bounds.topleft) * zoom
        sources = (centres - _BLOCK_SIZE_PX / 2).round().tolist()
        for corner, source in zip(corners[is_drawn].tolist(), sources, strict=True):
            canvas.surface.blit(surface, corner, (source, (_BLOCK_SIZE_PX,) * 2), pygame.BLEND_PREMULTIPLIED)

    def _draw_resampled(self, canvas: Canvas, chart: Chart) -> None:
        """Draw `surface` on the globe of `chart`, at a reduced resolution."""
        globe = Rect(chart.rect.center, (0, 0)).inflate([2 * RADIUS_M / chart.metres_a_point + 2] * 2)
        area = canvas.to_pixel_rect(globe.clip(chart.rect))
        step_px = math.ceil(math.sqrt(area.width * area.height / _RESAMPLED_PIXEL_COUNT))
        y, x = np.mgrid[area.top : area.bottom : step_px, area.left : area.right : step_px]
        points = (np.array([x.ravel(), y.ravel()]).T + step_px / 2) / canvas.scale
        sources, is_drawn, _ = self._find_source_points(chart, points)
        columns, rows = sources.T.astype(np.intp)
        pixels = pygame.surfarray.pixels2d(self.surface).T
        image = pixels.take(rows * self.chart.rect.width + columns, mode="clip") * is_drawn
        scaled = pygame.transform.scale_by(wrap_pixels(image.reshape(x.shape)), step_px)
        canvas.surface.blit(scaled, area, special_flags=pygame.BLEND_PREMULTIPLIED)

    def _find_source_points(self, chart: Chart, points: Floats) -> tuple[Floats, Array, Array]:
        """Return where `surface` shows the `points` of `chart`, and masks of those that it has and on the globe."""
        ground_ecef_m, on_globe = chart.to_ground_ecef(points)
        sources, near_side = self.chart.project(ground_ecef_m)
        return sources, on_globe & near_side & self.chart.contains_points(sources), on_globe
