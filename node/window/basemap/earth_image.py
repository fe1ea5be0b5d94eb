"""Renders Natural Earth's land, water and lines for a chart."""

import math
from typing import NamedTuple

import numpy as np
import pygame

from ....protocol.arrays import Array, Floats
from ..drawing import theme
from ..drawing.pixels import pack_argb, wrap_pixels
from ..maps.chart import Chart
from ..maps.grid import Graticule
from ..workers import raise_if_stopped
from .path_index import choose_level, load_level, project_layer
from .scan_conversion import blend_pixels, draw_edges, fill_polygons

SEA = (11, 29, 50)
LAND = (49, 55, 50)
COAST_ERROR_M = 1000.0
"""The order of magnitude of the distance between Natural Earth's coast and the true one."""
_COAST = (98, 134, 156)
_SHORE_CELL_PX = 16
_PALETTE = pack_argb(np.transpose([theme.SPACE, theme.SPACE, SEA, LAND]))


class _LineStyle(NamedTuple):
    layer_name: str
    colour: tuple[int, int, int]
    min_scale_m: float  # in metres a pixel; at a closer zoom the line's error would be a large part of the view
    max_scale_m: float


_LINE_STYLES = (
    _LineStyle("rivers", (48, 84, 116), 20, 3000),
    _LineStyle("provinces", (88, 92, 86), 20, 4500),
    _LineStyle("disputed_borders", (112, 98, 80), 10, math.inf),
    _LineStyle("borders", (140, 134, 120), 10, math.inf),
)


def render_earth(chart: Chart) -> tuple[Array, bool]:
    """Return the opaque image of `chart`, whose points are pixels, and whether the coast is in or near it."""
    error_px = COAST_ERROR_M / chart.metres_a_point
    is_shore_blurred = error_px > 3 * _SHORE_CELL_PX
    padding_px = error_px / 2 if is_shore_blurred else 2
    land = project_layer("land", chart, padding_px)
    coast = _select_edges_near(land.strokes, chart, padding_px) if error_px > 2 else land.strokes
    if is_shore_blurred and coast.size:
        image = _render_blurred_shore(chart, land.outlines, coast, padding_px)
    else:
        limb = chart.compute_limb().T
        limb_edges = np.concatenate([limb, np.roll(limb, 1, axis=1)])
        image = fill_polygons([land.outlines, limb_edges], chart.rect.size, _PALETTE)
        draw_edges(image, _select_edges_near(limb_edges, chart, 2), _COAST, 0.6)
    for style in _LINE_STYLES:
        # A line fades over a factor of two in scale, so that it does not appear suddenly.
        opacity = min(chart.metres_a_point / style.min_scale_m - 1, style.max_scale_m / chart.metres_a_point - 1, 1)
        if opacity > 0:
            draw_edges(image, project_layer(style.layer_name, chart).strokes, style.colour, opacity)
    draw_edges(image, coast, _COAST, min(max(25 / error_px, 0.2), 0.8))
    return image, bool(coast.size)


def load_all_levels() -> None:
    """Build the index of every layer, at each level of detail that is drawn."""
    for layer_name, _, _, max_scale_m in (_LineStyle("land", _COAST, 0, math.inf), *_LINE_STYLES):
        for level in range(choose_level(max_scale_m) + 1):
            raise_if_stopped()
            load_level(layer_name, level)


def draw_graticule(image: Array, graticule: Graticule) -> None:
    """Draw the lines of `graticule`, translucently so that they show on any background."""
    draw_edges(image, graticule.edges, (190, 210, 230), 0.15)


def _select_edges_near(edges: Floats, chart: Chart, distance_px: float) -> Floats:
    """Return the `edges` whose bounding boxes come within `distance_px` of `chart.rect`."""
    is_near = np.maximum(edges[:2], edges[2:]) > -distance_px
    is_near &= np.minimum(edges[:2], edges[2:]) < np.reshape(chart.rect.size, (2, 1)) + distance_px
    return edges.compress(is_near[0] & is_near[1], axis=1)


def _render_blurred_shore(chart: Chart, outlines: Floats, coast: Floats, half_width_px: float) -> Array:
    """Return an image that fades from sea to land across the `coast`, since a sharp edge would claim false accuracy."""
    width, height = chart.rect.size
    column_count = width // _SHORE_CELL_PX + 2
    row_count = height // _SHORE_CELL_PX + 2
    cell_width = width / (column_count - 1)
    cell_height = height / (row_count - 1)
    cell_sizes = np.reshape([cell_width, cell_height] * 2, (4, 1))
    signs = fill_polygons([outlines / cell_sizes], (column_count, row_count), np.array([-1, 1]))
    x0, y0, x1, y1 = coast.astype(np.float32)[:, :, None, None]
    x = np.linspace(0, width, column_count, dtype=np.float32) - x0
    y = np.linspace(0, height, row_count, dtype=np.float32)[:, None] - y0
    dx = x1 - x0
    dy = y1 - y0
    squared_lengths = dx**2 + dy**2 + 1e-6
    fractions = (x * (dx / squared_lengths) + y * (dy / squared_lengths)).clip(0, 1)
    distances_px = np.sqrt(((x - fractions * dx) ** 2 + (y - fractions * dy) ** 2).min(axis=0))
    weights = 128.5 + 128 * signs * np.sin(np.minimum(distances_px / half_width_px, 1) * math.pi / 2)
    cells = wrap_pixels(blend_pixels(_PALETTE[2], _PALETTE[3], weights.astype(np.uint32)))
    image = np.empty((height, width), np.uint32)
    pygame.transform.smoothscale(cells, (width, height), wrap_pixels(image))
    return image
