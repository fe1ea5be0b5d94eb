"""Pointers at the map's edge to the nearest towns, which locate a map that shows no town."""

import math

import numpy as np

from ....protocol.spatial.vectors import norm
from ..basemap.natural_earth import load_places
from ..drawing import theme
from ..drawing.labels import LabelLayout
from ..layer import View
from .chart import Chart

_POINTER_COUNT = 3
_MAX_DISTANCE_M = 300_000.0  # up to which a chord is within 30 m of the geodesic
_MAX_DEPTH_M = 10_000.0  # below the map's plane, which the earth's surface reaches beyond `_MAX_DISTANCE_M`
_MAX_SCALE_M = 150.0  # at a larger scale the base map omits minor towns, and has coasts and borders to show
_EDGE_INSETS = (26, 124)  # the total in x and y, which clears the graticule's labels and the map's status
_ARROW_HEAD = np.array([0, -9 + 4j, -9 - 4j])  # as complex numbers, pointing along the real axis
_FONT_SIZE = 10


def draw_place_pointers(view: View, chart: Chart, labels: LabelLayout) -> None:
    """Point to the nearest towns, with their distances from the centre of `chart.uncovered_rect`.

    Nothing is drawn if one of them is on `chart`.
    """
    if chart.metres_a_point > _MAX_SCALE_M or chart.rect.height <= _EDGE_INSETS[1]:
        return
    places = load_places()
    area = chart.uncovered_rect.inflate(-_EDGE_INSETS[0], -_EDGE_INSETS[1])
    centre_ecef_m, _ = chart.to_ground_ecef(np.array([area.center], np.float64))
    up = chart.axes[2]
    candidates = np.flatnonzero(up @ places.locations_ecef_m > up @ chart.centre_ecef_m - _MAX_DEPTH_M)
    distances_m = norm(places.locations_ecef_m[:, candidates] - centre_ecef_m)
    nearest = distances_m.argsort()[: min(_POINTER_COUNT, np.count_nonzero(distances_m < _MAX_DISTANCE_M))]
    points, _ = chart.project(places.locations_ecef_m[:, candidates[nearest]])
    if chart.contains_points(points).any():
        return
    canvas = view.canvas
    for index, (right, down) in zip(nearest.tolist(), (points - area.center).tolist(), strict=True):
        direction = complex(right, down) / math.hypot(right, down)
        tip = complex(*area.center) + complex(right, down) / max(2 * abs(right) / area.w, 2 * abs(down) / area.h)
        head = tip + _ARROW_HEAD * direction
        middle = head.mean()
        if not labels.reserve_rect(middle.real - 6, middle.imag - 6, 12, 12):
            continue
        text = f"{places.names[candidates[index]]} {view.units.format_distance(distances_m.item(index))}"
        rect = labels.reserve_beside(middle.real, middle.imag, 10, canvas.measure_text(text, _FONT_SIZE), 14)
        if rect:
            canvas.draw_polygon(np.array([head.real, head.imag]).T, theme.TEXT_DIM)
            canvas.draw_text(text, rect.midleft, theme.TEXT_DIM, _FONT_SIZE, shadow=True)
