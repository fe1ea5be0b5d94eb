"""Resamples tile sources to a chart's projection."""

import math
from collections.abc import Sequence

import numpy as np

from ....protocol.arrays import Array, Floats
from ....protocol.spatial import wgs84
from ..maps.chart import Chart
from .scan_conversion import blend_pixels
from .tile_source import TileSource

_CELL_SIZE_PX = 16  # the projection is computed at the corners of cells, and interpolated inside them
_MAX_INTERPOLATION_ERROR_PX = 0.3
_BATCH_CELL_COUNT = 128  # keeps temporary arrays in the CPU cache, and each hold of the GIL short
_CELL_OFFSETS_PX = np.arange(_CELL_SIZE_PX**2)
_CELL_PIXELS = np.array([_CELL_OFFSETS_PX % _CELL_SIZE_PX, _CELL_OFFSETS_PX // _CELL_SIZE_PX]).T


def render_overlay(chart: Chart, user_map: TileSource | None, hillshades: Sequence[TileSource]) -> Array:
    """Return the premultiplied image of `user_map` for `chart`, under the first of `hillshades` that has data."""
    shading = None
    for hillshade in hillshades:
        image = reproject_source(hillshade, chart)
        shading = image if shading is None else np.where(shading != 0, shading, image)
    image = reproject_source(user_map, chart) if user_map else np.zeros(chart.rect.size[::-1], np.uint32)
    if shading is None:
        return image
    alpha = shading >> 24
    return np.asarray(shading + blend_pixels(image, np.array(0, np.uint32), alpha + (alpha >> 7)))


def reproject_source(source: TileSource, chart: Chart) -> Array:
    """Return the image of `source` for `chart`, whose points are pixels, in shape (height, width)."""
    width, height = chart.rect.size
    row_count = -(-height // _CELL_SIZE_PX)
    column_count = -(-width // _CELL_SIZE_PX)
    cell_pixels = np.zeros((row_count * column_count, _CELL_SIZE_PX**2), np.uint32)
    nodes = np.stack(np.meshgrid(np.arange(column_count + 1), np.arange(row_count + 1)), axis=-1) * _CELL_SIZE_PX
    origins = nodes[:-1, :-1].reshape(-1, 2)
    mesh = _compute_source_coordinates(source, chart, nodes)
    corners = np.array([mesh[:, :-1, :-1], mesh[:, :-1, 1:], mesh[:, 1:, :-1], mesh[:, 1:, 1:]]).reshape(4, 2, -1)
    size = np.reshape(source.size, (2, 1))
    cells = ((np.fmax.reduce(corners) >= 0) & (np.fmin.reduce(corners) <= size)).all(axis=0).nonzero()[0]
    corners = corners[:, :, cells]
    across = corners[1] - corners[0]
    down = corners[2] - corners[0]
    scales = np.sqrt(np.abs(across[0] * down[1] - across[1] * down[0])) / _CELL_SIZE_PX
    scales = scales[scales > 0]
    if len(scales):
        scale = float(np.median(scales))  # source pixels in one pixel of the chart
        level = max(round(math.log2(scale)), 0)
        centres = _compute_source_coordinates(source, chart, origins[cells] + _CELL_SIZE_PX / 2)
        is_linear = np.hypot(*(centres - corners.mean(axis=0))) < _MAX_INTERPOLATION_ERROR_PX * scale
        for start in range(0, len(cells), _BATCH_CELL_COUNT):
            batch = slice(start, start + _BATCH_CELL_COUNT)
            coordinates = _interpolate_cells(corners[:, :, batch])
            is_exact = ~is_linear[batch]
            if is_exact.any():
                points = origins[cells[batch][is_exact], None] + _CELL_PIXELS
                coordinates[:, is_exact] = _compute_source_coordinates(source, chart, points)
            x, y = coordinates
            is_inside = (x >= 0) & (x <= source.size[0]) & (y >= 0) & (y <= source.size[1])
            if is_inside.any():
                pixels = np.zeros(x.shape, np.uint32)
                pixels[is_inside] = source.sample_pixels(level, x[is_inside], y[is_inside])
                cell_pixels[cells[batch]] = pixels
    image = cell_pixels.reshape(row_count, column_count, _CELL_SIZE_PX, _CELL_SIZE_PX).swapaxes(1, 2)
    return np.ascontiguousarray(image.reshape(row_count * _CELL_SIZE_PX, -1)[:height, :width])


def _compute_source_coordinates(source: TileSource, chart: Chart, points: Array) -> Floats:
    """Return the coordinates (2, ...) in `source` of the chart's `points` (..., 2), or NaN where there are none."""
    ground_ecef_m, on_globe = chart.to_ground_ecef(points.reshape(-1, 2))
    lat_deg, lon_deg, _ = wgs84.ecef_to_geodetic(ground_ecef_m)
    coordinates = np.array(source.compute_pixel_coordinates(lat_deg, lon_deg))
    coordinates[:, ~(on_globe & np.isfinite(coordinates).all(axis=0))] = np.nan
    return coordinates.reshape(2, *points.shape[:-1])


def _interpolate_cells(corners: Floats) -> Floats:
    """Interpolate the coordinates at the `corners` (4, 2, n) of cells to their pixels, in shape (2, n, pixels)."""
    fractions = np.arange(_CELL_SIZE_PX) / _CELL_SIZE_PX
    top_left, top_right, bottom_left, bottom_right = corners[..., None, None]
    top = top_left + (top_right - top_left) * fractions
    bottom = bottom_left + (bottom_right - bottom_left) * fractions
    coordinates: Floats = top + (bottom - top) * fractions[:, None]
    return coordinates.reshape(2, -1, _CELL_SIZE_PX**2)
