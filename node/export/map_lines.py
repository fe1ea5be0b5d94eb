"""Converts a path on the globe to lines that are correct when drawn straight in longitude and latitude.

A position is a longitude and a latitude in degrees, and a height in metres. A path has shape (n, 3).
"""

import math
from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from ...protocol.arrays import Array, Floats
from ...protocol.spatial import ecef_to_geodetic, geodetic_to_ecef

_POLAR_LAT_DEG = 80.0
_MAX_POLAR_STEP_DEG = 10.0  # of longitude
_MAX_BISECTION_DEPTH = 12  # a segment through a pole keeps its step in longitude, however short it becomes
_SCALES = np.array([1e8, 1e8, 1e3])  # about a millimetre on each axis


def round_positions(positions: Floats) -> Floats:
    """Return one position or a path, rounded to about a millimetre."""
    rounded: Floats = np.rint(positions * _SCALES) / _SCALES
    return rounded


def build_map_lines(paths: Floats, is_path_start: Array) -> list[list[Floats]]:
    """Return each path as rounded lines that do not cross the antimeridian. A path that does not move has none.

    `paths` holds the positions of consecutive paths, and `is_path_start` marks the first position of each.
    """
    positions, is_path_start = _densify_near_poles(paths, is_path_start)
    positions, is_path_start, is_line_start = _split_at_antimeridian(round_positions(positions), is_path_start)
    is_new = is_line_start.copy()
    is_new[1:] |= (positions[1:] != positions[:-1]).any(axis=1)
    positions = positions[is_new]
    bounds = [*is_line_start[is_new].nonzero()[0].tolist(), len(positions)]
    lines_by_path: list[list[Floats]] = []
    for (start, end), is_first_line in zip(pairwise(bounds), is_path_start[is_line_start].tolist(), strict=True):
        if is_first_line:
            lines_by_path.append([])
        if end - start > 1:
            lines_by_path[-1].append(positions[start:end])
    return lines_by_path


def _needs_bisection(start: Floats, end: Floats) -> Array:
    """Return whether a straight line on the map would circle a pole. Takes two positions, or two paths."""
    step_deg = abs((end[..., 0] - start[..., 0] + 180) % 360 - 180)
    is_polar = np.maximum(abs(start[..., 1]), abs(end[..., 1])) > _POLAR_LAT_DEG
    mask: Array = is_polar & (step_deg > _MAX_POLAR_STEP_DEG)
    return mask


def _densify_near_poles(paths: Floats, is_path_start: Array) -> tuple[Floats, Array]:
    """Return both arrays with positions inserted into the segments that need bisection."""
    indices = []
    positions = []
    for index in (_needs_bisection(paths[:-1], paths[1:]) & ~is_path_start[1:]).nonzero()[0].tolist():
        for position in _bisect_segment(paths[index], paths[index + 1], _MAX_BISECTION_DEPTH):
            indices.append(index + 1)
            positions.append(position)
    if not positions:
        return paths, is_path_start
    return np.insert(paths, indices, positions, axis=0), np.insert(is_path_start, indices, False)


def _bisect_segment(start: Floats, end: Floats, depth: int) -> Iterator[Floats]:
    """Yield positions on the shortest route between `start` and `end`, in order."""
    if depth == 0 or not _needs_bisection(start, end):
        return
    surface_ecef_m = geodetic_to_ecef([start[1], end[1]], [start[0], end[0]])
    lat_deg, lon_deg, _ = ecef_to_geodetic(surface_ecef_m.mean(axis=1))
    midpoint = np.array([lon_deg, lat_deg, (start[2] + end[2]) / 2])
    yield from _bisect_segment(start, midpoint, depth - 1)
    yield midpoint
    yield from _bisect_segment(midpoint, end, depth - 1)


def _split_at_antimeridian(paths: Floats, is_path_start: Array) -> tuple[Floats, Array, Array]:
    """Return both arrays with two positions inserted at each crossing, and a mask of the first position of each line.

    A crossing ends one line at 180 degrees and begins the next at -180, or the reverse.
    """
    end_indices = ((abs(np.diff(paths[:, 0])) > 180) & ~is_path_start[1:]).nonzero()[0] + 1
    edge_positions = [_interpolate_crossing(paths[index - 1], paths[index]) for index in end_indices]
    indices = end_indices.repeat(2)
    return (
        np.insert(paths, indices, np.reshape(edge_positions, (-1, 3)), axis=0),
        np.insert(is_path_start, indices, False),
        np.insert(is_path_start, indices, np.tile([False, True], len(end_indices))),
    )


def _interpolate_crossing(start: Floats, end: Floats) -> Floats:
    """Return where the segment from `start` to `end` leaves the map, and where it enters at the other edge."""
    edge_deg = math.copysign(180, start[0])
    step = end + np.array([2 * edge_deg, 0, 0]) - start
    fraction = (edge_deg - start[0]) / step[0] if step[0] else 0.0
    _, lat_deg, alt_m = round_positions(start + fraction * step)
    return np.array([(edge_deg, lat_deg, alt_m), (-edge_deg, lat_deg, alt_m)])
