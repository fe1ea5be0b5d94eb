"""The map's ruler: the range and true bearing between two points or entities."""

from __future__ import annotations

import math
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from pygame import Rect

from ....protocol.arrays import Array, Floats
from ....protocol.spatial import wgs84
from ..drawing import theme
from ..drawing.units import Units
from ..layer import View
from ..snapshot.scene import Scene
from .chart import Chart

if TYPE_CHECKING:
    from pyproj import Geod

_LINE_POINT_COUNT = 65
_MIN_SLANT_RATIO = 1.01  # the slant range is shown once it exceeds the ground range by this factor


class RulerEnd(NamedTuple):
    """A fixed location, or with `key` an entity, which the ruler follows."""

    location_ecef_m: Floats
    key: int | None = None


class Measurement(NamedTuple):
    """The length and initial true bearing of the geodesic on WGS 84, and the straight distance between the ends."""

    range_m: float
    bearing_deg: float
    slant_range_m: float

    def format_label(self, units: Units) -> str:
        """Return the ruler's label."""
        text = f"{units.format_distance(self.range_m, decimals=2)}   {round(self.bearing_deg, 1) % 360:05.1f}°T"
        if self.slant_range_m > _MIN_SLANT_RATIO * self.range_m + 1:
            text += f"   slant {units.format_distance(self.slant_range_m, decimals=2)}"
        return text


class Ruler:
    """The two ends of the measurement. While `is_active`, clicks on the map set them instead of selecting."""

    def __init__(self) -> None:
        self.is_active = False
        self.is_measuring = False
        """Whether the start is set, and the end follows the pointer."""
        self.measurement: Measurement | None = None
        """The result in the last frame."""
        self._ends: list[RulerEnd] = []

    def toggle(self) -> None:
        """Start or stop taking clicks, and remove the measurement."""
        is_active = not self.is_active
        self.clear()
        self.is_active = is_active

    def clear(self) -> None:
        """Remove the measurement, and stop taking clicks."""
        self.is_active = False
        self.is_measuring = False
        self.measurement = None
        self._ends = []

    def set_start(self, start: RulerEnd) -> None:
        """Begin a measurement at `start`."""
        self._ends = [start, start]
        self.is_measuring = True

    def set_end(self, end: RulerEnd | None, *, is_final: bool) -> None:
        """Move the end of the current measurement, unless `end` is None, and with `is_final` complete it."""
        if end:
            self._ends[1] = end
        self.is_measuring = not is_final

    def draw(self, view: View, chart: Chart) -> None:
        """Update `measurement`, and draw the geodesic and its label."""
        if not self._ends:
            return
        self._ends = [_follow_entity(end, view.scene) for end in self._ends]
        ends_ecef_m = np.array([end.location_ecef_m for end in self._ends]).T
        lat_deg, lon_deg, alt_m = wgs84.ecef_to_geodetic(ends_ecef_m)
        geod = _load_geod()
        bearing_deg, _, range_m = geod.inv(lon_deg[0], lat_deg[0], lon_deg[1], lat_deg[1])
        # A point on the map has no altitude, so only two entities have a slant range.
        is_between_entities = all(end.key is not None for end in self._ends)
        slant_range_m = math.dist(*ends_ecef_m.T) if is_between_entities else 0.0
        self.measurement = Measurement(range_m, bearing_deg % 360 if range_m else 0.0, slant_range_m)

        fractions = np.linspace(0, 1, _LINE_POINT_COUNT)
        line = geod.inv_intermediate(
            lon_deg[0],
            lat_deg[0],
            lon_deg[1],
            lat_deg[1],
            _LINE_POINT_COUNT,
            initial_idx=0,
            terminus_idx=0,
            return_back_azimuth=True,
        )
        line_alt_m = alt_m[0] + (alt_m[1] - alt_m[0]) * fractions
        points, near_side = chart.project(wgs84.geodetic_to_ecef(line.lats, line.lons, line_alt_m))
        _draw_line(view, points, near_side)
        _draw_label(view, chart, points[near_side], self.measurement.format_label(view.units))


@cache
def _load_geod() -> Geod:
    from pyproj import Geod  # only for a measurement, since it is slow to import

    return Geod(ellps="WGS84")


def _follow_entity(end: RulerEnd, scene: Scene) -> RulerEnd:
    row = scene.find_row(end.key)
    return end if row is None else RulerEnd(scene.location_ecef_m[:, row].copy(), end.key)


def _draw_line(view: View, points: Floats, near_side: Array) -> None:
    canvas = view.canvas
    for indices in np.split(np.arange(len(points)), np.diff(near_side).nonzero()[0] + 1):
        if near_side[indices[0]]:
            canvas.draw_line(points[indices] + 1, theme.BLACK, bold=True)
            canvas.draw_line(points[indices], theme.WHITE, bold=True)
    for index in (0, -1):
        if near_side[index]:
            canvas.ring(points[index], 4, theme.WHITE, bold=True)


def _draw_label(view: View, chart: Chart, points: Floats, text: str) -> None:
    """Draw `text` beside the middle of the visible part of the line through `points`."""
    inside = points[chart.contains_points(points)]
    if len(inside):
        rect = Rect(0, 0, view.canvas.measure_text(text, 13) + 20, 24)
        right, down = inside[-1] - inside[0]
        normal = np.array([down, -right]) / math.hypot(right, down) if right or down else np.array([0, -1])
        if normal[1] > 0:
            normal = -normal
        clearance = np.abs(normal) @ rect.size / 2 + 6
        rect.center = (inside[len(inside) // 2] + normal * clearance).tolist()
        rect.clamp_ip(chart.uncovered_rect)
        view.canvas.draw_box(rect, theme.BAR, theme.TEXT_DIM, 5)
        view.canvas.draw_text(text, rect.center, theme.WHITE, 13, "center")
