"""The map's graticule of latitude and longitude, and the scale bar."""

import math
from typing import NamedTuple

import numpy as np
from pygame import Rect

from ....protocol.arrays import Array, Floats
from ....protocol.spatial import wgs84
from ..drawing import theme
from ..drawing.canvas import Canvas
from ..drawing.labels import LabelLayout
from ..drawing.units import Units, format_latitude, format_longitude, round_up_step
from .chart import RADIUS_M, Chart

_MIN_LINE_SPACING = 110  # points
_MAX_LINE_COUNT = 72
_LABEL_INSET = 6
_SAMPLE_GRID = np.mgrid[0:1:9j, 0:1:9j].reshape(2, -1).T


class GraticuleSteps(NamedTuple):
    """The intervals between parallels and between meridians."""

    lat_deg: float
    lon_deg: float


def choose_graticule_steps(chart: Chart) -> GraticuleSteps:
    """Return round intervals that suit the scale of `chart` at its centre."""
    min_step_deg = math.degrees(_MIN_LINE_SPACING * chart.metres_a_point / RADIUS_M)
    lon_scale = max(math.cos(math.radians(chart.lat_deg)), 1e-9)
    return GraticuleSteps(_choose_step_deg(min_step_deg), _choose_step_deg(min_step_deg / lon_scale))


class Graticule:
    """The parallels and meridians that cross `chart`, at the intervals `steps`.

    Attributes:
        edges: Their visible segments on `chart`, with the rows x0, y0, x1 and y1.
    """

    def __init__(self, chart: Chart, steps: GraticuleSteps) -> None:
        (south_deg, north_deg), (west_deg, east_deg) = _compute_visible_ranges(chart)
        point_count = 97 if east_deg - west_deg > 20 else 13
        parallels_deg = _list_multiples(steps.lat_deg, south_deg, north_deg)
        parallels_deg = parallels_deg[np.abs(parallels_deg) < 90]
        meridians_deg = _list_multiples(steps.lon_deg, west_deg, east_deg)
        self._parallel_count = len(parallels_deg)
        self._texts = [format_latitude(value, _count_decimals(steps.lat_deg)) for value in parallels_deg.tolist()]
        self._texts += [format_longitude(value, _count_decimals(steps.lon_deg)) for value in meridians_deg.tolist()]
        parallels = wgs84.geodetic_to_ecef(parallels_deg[:, None], np.linspace(west_deg, east_deg, point_count))
        meridians = wgs84.geodetic_to_ecef(np.linspace(south_deg, north_deg, point_count), meridians_deg[:, None])
        self._lines_ecef_m = np.concatenate([parallels, meridians], axis=1)
        lines, near_side = self._project_lines(chart)
        segments = np.concatenate([lines[:, :-1], lines[:, 1:]], axis=2)
        self.edges = np.ascontiguousarray(segments[near_side[:, :-1] & near_side[:, 1:]].T)

    def draw_labels(self, canvas: Canvas, chart: Chart, labels: LabelLayout) -> None:
        """Label parallels at the left edge of `chart` and meridians at the top, or else at a point inside it."""
        lines, near_side = self._project_lines(chart)
        offsets = lines[..., 1] - (chart.rect.top + _LABEL_INSET)
        offsets[: self._parallel_count] = lines[: self._parallel_count, :, 0] - (chart.rect.left + _LABEL_INSET)
        is_crossing = (offsets[:, 1:] * offsets[:, :-1] < 0) & near_side[:, 1:] & near_side[:, :-1]
        line_indices, starts = is_crossing.nonzero()
        before = (line_indices, starts)
        after = (line_indices, starts + 1)
        fractions = offsets[before] / (offsets[before] - offsets[after])
        crossings = lines[before] + (lines[after] - lines[before]) * fractions[:, None]
        anchors = list(zip(line_indices.tolist(), crossings.tolist(), strict=True))
        is_inside = near_side & chart.contains_points(lines.reshape(-1, 2), -24).reshape(near_side.shape)
        for index in np.flatnonzero(is_inside.any(axis=1) & ~is_crossing.any(axis=1)).tolist():
            inside = lines[index, is_inside[index]]
            point_index = inside[:, 0].argmin() if index < self._parallel_count else len(inside) // 2
            anchors.append((index, inside[point_index].tolist()))
        for index, (x, y) in anchors:
            text = self._texts[index]
            dx, dy = (0, -14) if index < self._parallel_count else (4, 0)
            rect = labels.reserve_rect(x + dx, y + dy, canvas.measure_text(text, 10), 13)
            if rect:
                canvas.draw_text(text, rect.midleft, theme.TEXT_DIM, 10, shadow=True)

    def _project_lines(self, chart: Chart) -> tuple[Floats, Array]:
        """Return the lines on `chart` in shape (lines, points, 2), and a mask of their points on the near side."""
        screen_points, near_side = chart.project(self._lines_ecef_m.reshape(3, -1))
        shape = self._lines_ecef_m.shape[1:]
        return screen_points.reshape(*shape, 2), near_side.reshape(shape)


def _compute_visible_ranges(chart: Chart) -> tuple[list[float], list[float]]:
    """Return the latitude and longitude ranges, in degrees, that cover the map and any visible pole."""
    ground_ecef_m, _ = chart.to_ground_ecef(_SAMPLE_GRID * chart.rect.size + chart.rect.topleft)
    lat_deg, lon_deg, _ = wgs84.ecef_to_geodetic(ground_ecef_m)
    east_deg = (lon_deg - chart.lon_deg + 180) % 360 - 180
    # The extremes may lie between the samples.
    lat_margin = np.ptp(lat_deg) / 20
    lon_margin = np.ptp(east_deg) / 20
    lat_range = [max(lat_deg.min() - lat_margin, -90), min(lat_deg.max() + lat_margin, 90)]
    west_deg = chart.lon_deg + east_deg.min() - lon_margin
    lon_range = [west_deg, west_deg + min(np.ptp(east_deg) + 2 * lon_margin, 360)]
    poles, near_side = chart.project(wgs84.geodetic_to_ecef([-90, 90], 0))
    for pole_index in (near_side & chart.contains_points(poles, _MIN_LINE_SPACING / 2)).nonzero()[0].tolist():
        lat_range[pole_index] = 180 * pole_index - 90
        lon_range = [-180, 180]
    return lat_range, lon_range


def _list_multiples(step: float, minimum: float, maximum: float) -> Array:
    """Return the multiples of `step` above `minimum` and up to `maximum`."""
    return np.arange(math.floor(minimum / step) + 1, math.floor(maximum / step) + 1)[:_MAX_LINE_COUNT] * float(step)


def _count_decimals(step: float) -> int:
    return max(0, -math.floor(math.log10(step) + 1e-9))


def _choose_step_deg(min_step_deg: float) -> float:
    if min_step_deg > 15:
        return 30
    if min_step_deg > 10:
        return 15
    return round_up_step(min_step_deg)


def draw_scale_bar(canvas: Canvas, chart: Chart, max_length: float, units: Units) -> Rect:
    """Draw a scale bar of at most `max_length` points, and return the rectangle that it covers with its label."""
    min_length_m = max_length * chart.metres_a_point / 2.5
    unit = units.get_distance_unit(2 * min_length_m)
    length_in_units = round_up_step(min_length_m / unit.size)
    left = chart.rect.left + 14
    y = chart.rect.bottom - 14
    length = length_in_units * unit.size / chart.metres_a_point
    canvas.draw_line([(left, y - 5), (left, y), (left + length, y), (left + length, y - 5)], theme.TEXT, bold=True)
    text = f"{length_in_units:,g} {unit.symbol}"
    width = canvas.draw_text(text, (left + length + 8, y - 2), theme.TEXT, 11, shadow=True)
    return Rect(left, y - 10, length + 8 + width, 18)
