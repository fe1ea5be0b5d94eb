"""The position of each member in a formation."""

import math

import numpy as np

from ...protocol.arrays import Floats

_GOLDEN_ANGLE_RAD = math.pi * (3 - math.sqrt(5))


def compute_formation_offsets(
    formation: str, count: int, spacing_m: float, radius_m: float, rng: np.random.Generator
) -> Floats:
    """Return each member's offset ahead of the leader and to its right, in metres, with shape (2, `count`).

    The "scatter" formation uses `radius_m` and `rng`, and the others use `spacing_m`.
    """
    indices = np.arange(count, dtype=np.float64)
    rank = (indices + 1) // 2
    side = np.where(indices % 2, 1, -1)
    match formation:
        case "column":
            offsets = [-indices, 0 * indices]
        case "line":
            offsets = [0 * indices, rank * side]
        case "wedge":
            offsets = [-rank, rank * side]
        case "echelon":
            offsets = [-indices, indices]
        case "grid":
            column_count = math.isqrt(count - 1) + 1
            offsets = [-(indices // column_count), indices % column_count - (column_count - 1) / 2]
        case _:
            return _compute_scatter_offsets(count, radius_m, rng)
    return np.array(offsets) * spacing_m


def _compute_scatter_offsets(count: int, radius_m: float, rng: np.random.Generator) -> Floats:
    """Return offsets on an even spiral over a disc, with random jitter, so that no two members start at one point."""
    indices = rng.permutation(count)
    separation_m = radius_m / math.sqrt(count)
    distance_m = (radius_m - separation_m) * np.sqrt((indices + 0.5) / count)
    angle_rad = indices * _GOLDEN_ANGLE_RAD + rng.uniform(0, math.tau)
    jitter_m = rng.uniform(-0.4, 0.4, (2, count)) * separation_m
    return np.array([distance_m * np.cos(angle_rad), distance_m * np.sin(angle_rad)]) + jitter_m
