"""Shots, detonations and emitter beams on the map."""

import math
from collections.abc import Callable

import numpy as np

from ....protocol.arrays import Array, Floats
from ....protocol.spatial import rotations
from ..drawing import theme
from ..layer import View
from ..snapshot.effects import DETONATION_DURATION_S, SHOT_DURATION_S, select_drawn_rows
from ..view3d.effects import FLAME, FLASH
from .chart import Chart
from .colours import fade_colour

_BEAM_LENGTH = 64  # points: the PDU gives a beam's direction, but no range
_SWEEP_RADPS = 1.5
_DETONATION_RADIUS = 32


def draw_beams(view: View, chart: Chart, find_cluster: Callable[[int], int]) -> None:
    """Draw each emitter beam as a sector with a sweeping line, and a dashed line to each of its targets.

    Similar sectors of scene rows for which `find_cluster` returns the same number are drawn once.
    """
    canvas = view.canvas
    scene = view.scene
    drawn_sectors = set()
    for beam in scene.effects.beams:
        row = beam.emitter_row
        if not (view.shown[row] and scene.detailed_mask[row]):
            continue
        targets = [target for target in beam.target_rows if view.shown[target]]
        (position, *ends), near_side = chart.project(scene.location_ecef_m[:, [row, *targets]])
        if not near_side[0]:
            continue
        colour = theme.FORCE_COLOURS[theme.AFFILIATION_BY_FORCE[scene.force[row]]]
        for end in ends:
            dashes = np.linspace(position, end, 40)
            canvas.draw_segments(dashes[::2], dashes[1::2], fade_colour(colour, 0.7))
        right, up, _ = chart.axes @ rotations.rotate(scene.attitude[:, row], np.array([1.0, 0, 0]))
        centre_rad = math.atan2(right, up) + beam.azimuth_rad
        half_width_rad = max(beam.half_width_rad, 0.04)
        is_circle = half_width_rad > 3.1
        shape = None if is_circle else (round(math.degrees(centre_rad) / 10) % 36, round(half_width_rad, 1))
        sector = (find_cluster(row), shape)
        if sector in drawn_sectors:
            continue
        drawn_sectors.add(sector)
        sweep_rad = (scene.now * _SWEEP_RADPS) % (2 * half_width_rad) - half_width_rad
        angles = centre_rad + np.append(
            np.linspace(-half_width_rad, half_width_rad, 3 + int(12 * half_width_rad)), sweep_rad
        )
        *arc, tip = position + _BEAM_LENGTH * np.array([np.sin(angles), -np.cos(angles)]).T
        outline = arc if is_circle else [position, *arc]
        canvas.draw_translucent_polygon(outline, theme.with_alpha(colour, 26))
        canvas.draw_line(outline, fade_colour(colour, 0.35), closed=True)
        canvas.draw_line([position, tip], fade_colour(colour, 0.6))


def draw_weapon_effects(view: View, chart: Chart) -> None:
    """Draw the recent shots as tracers and the detonations as expanding rings, both fading with age."""
    canvas = view.canvas
    now = view.scene.now
    shots, detonations, _ = view.scene.effects
    if len(shots):
        starts, is_start_near = chart.project(shots["start_ecef_m"].T)
        ends, is_end_near = chart.project(shots["end_ecef_m"].T)
        rows = select_drawn_rows(shots, is_start_near & is_end_near & _intersect_bounds(chart, starts, ends))
        ages = (now - shots["time"][rows]) / SHOT_DURATION_S
        heads = starts[rows] + (ends[rows] - starts[rows]) * np.minimum(1, 3 * ages + 0.1)[:, None]
        for start, head, age in zip(starts[rows].tolist(), heads.tolist(), ages.tolist(), strict=True):
            canvas.draw_line([start, head], fade_colour(theme.CAUTION, 1 - age))
            canvas.draw_glow(head, 5, FLASH, 1 - age)
    if len(detonations):
        screen_points, near_side = chart.project(detonations["location_ecef_m"].T)
        rows = select_drawn_rows(detonations, near_side & chart.contains_points(screen_points, _DETONATION_RADIUS))
        for position, (time, radius_m) in zip(
            screen_points[rows].tolist(), detonations[["time", "radius_m"]][rows].tolist(), strict=True
        ):
            age = (now - time) / DETONATION_DURATION_S
            size = min(0.45 * math.sqrt(radius_m), 1.5)  # 0.2 for a rifle round, and 1 for a 125 mm shell
            canvas.draw_glow(position, size * 22, FLAME, 0.9 * (1 - age))
            canvas.draw_glow(position, size * 9, FLASH, 1 - 2 * age)
            canvas.ring(position, size * (6 + 26 * math.sqrt(age)), fade_colour(FLAME, 1 - age))


def _intersect_bounds(chart: Chart, starts: Floats, ends: Floats) -> Array:
    """Return a mask of the line segments whose bounding boxes intersect the chart."""
    inside = (np.maximum(starts, ends) > chart.rect.topleft) & (np.minimum(starts, ends) < chart.rect.bottomright)
    return np.asarray(inside.all(axis=1))
