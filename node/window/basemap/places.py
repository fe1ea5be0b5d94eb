"""The names of populated places on the map."""

import math
from collections.abc import Callable
from functools import lru_cache

import pygame
from pygame import Surface

from ....protocol.arrays import Array, Floats
from ..drawing.canvas import Canvas
from ..drawing.labels import LabelLayout
from ..maps.chart import Chart
from .natural_earth import load_places

_COLOUR = (158, 166, 164)
_CAPITAL_COLOUR = (190, 195, 188)
_TEXT_SIZE = 10
_RANK_ZERO_SCALE_M = 30_000.0
_RANKS_PER_OCTAVE = 1.45
_MIN_SCALE_M = 4.0  # at a closer zoom a town is larger than the view
_AREA_PER_NAME = 22_000  # square points
_MIN_SPACING = (110, 36)  # between two places, in points


def draw_places(canvas: Canvas, chart: Chart, labels: LabelLayout, is_covered: Callable[[Floats], Array]) -> None:
    """Draw the most important places that fit in `labels`, except at ECEF locations for which `is_covered` is true."""
    if chart.metres_a_point < _MIN_SCALE_M:
        return
    places = load_places()
    max_rank = int(_RANKS_PER_OCTAVE * math.log2(_RANK_ZERO_SCALE_M / chart.metres_a_point))
    locations_ecef_m = places.locations_ecef_m[:, : places.ranks.searchsorted(max_rank, "right")]
    points, near_side = chart.project(locations_ecef_m)
    indices = (near_side & chart.contains_points(points)).nonzero()[0]
    indices = indices[~is_covered(locations_ecef_m[:, indices])]
    max_count = chart.rect.width * chart.rect.height // _AREA_PER_NAME + 2
    neighbourhoods: list[pygame.Rect] = []
    for index, (x, y) in zip(indices.tolist(), points[indices].tolist(), strict=True):
        neighbourhood = pygame.Rect((x, y), _MIN_SPACING)
        if neighbourhood.collidelist(neighbourhoods) >= 0:
            continue
        name = places.names[index]
        if labels.reserve_rect(x - 3, y - 7, canvas.measure_text(name, _TEXT_SIZE) + 10, 14):
            is_capital = bool(places.is_capital[index])
            canvas.draw_sprite(_render_marker(round(6 * canvas.scale), is_capital), (x, y))
            canvas.draw_text(name, (x + 5, y), _CAPITAL_COLOUR if is_capital else _COLOUR, _TEXT_SIZE, shadow=True)
            neighbourhoods.append(neighbourhood)
            if len(neighbourhoods) == max_count:
                break


@lru_cache(maxsize=8)
def _render_marker(size_px: int, is_capital: bool) -> Surface:
    """Render a ring for a capital, and otherwise a dot."""
    marker = Surface((48, 48), pygame.SRCALPHA)
    marker.fill((*_COLOUR, 0))
    if is_capital:
        pygame.draw.circle(marker, _CAPITAL_COLOUR, (24, 24), 24, 10)
    else:
        pygame.draw.circle(marker, _COLOUR, (24, 24), 15)
    return pygame.transform.smoothscale(marker, (size_px, size_px))
