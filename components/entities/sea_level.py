"""Sea level inside kernels."""

from typing import Annotated, TypeAlias

import numpy as np

from ...protocol.arrays import Array
from ...protocol.spatial.formulas.geoid import interpolate_height_m
from ..compiler import ArraySpec

SeaLevelGrid: TypeAlias = tuple[Annotated[Array, ArraySpec(np.int16, 2, is_read_only=True)], float]
"""The result of `SeaLevel.get_grid`."""


def compute_sea_level_m(sea_level: SeaLevelGrid, lat_deg: float, lon_deg: float) -> float:
    """Return the height of sea level above the ellipsoid."""
    grid, offset_m = sea_level
    height_m: float = interpolate_height_m(grid, lat_deg, lon_deg) + offset_m
    return height_m
