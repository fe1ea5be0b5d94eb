"""Mean sea level: the EGM96 geoid, or a constant height above the ellipsoid."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from ... import assets
from ..arrays import Array, Floats
from .formulas.geoid import interpolate_height_m


@cache
def _load_grid() -> Array:
    """Map the grid that `assets/geoid/NOTICE` describes into memory."""
    path = Path(assets.__file__).parent / "geoid" / "egm96-15.npy"
    return np.asarray(np.load(path, mmap_mode="r"), np.int16)


def compute_geoid_height_m(lat_deg: ArrayLike, lon_deg: ArrayLike) -> Floats:
    """Return the height of the EGM96 geoid above the WGS 84 ellipsoid, in metres.

    `lat_deg` and `lon_deg` are scalars or arrays that broadcast together. The 15-minute grid is interpolated
    bilinearly, as PROJ does.
    """
    height_m: Floats = interpolate_height_m(_load_grid(), np.asarray(lat_deg, float), np.asarray(lon_deg, float))
    return height_m


@dataclass(frozen=True)
class SeaLevel:
    """The vertical datum of all heights above sea level: `alt_m = alt_msl_m + sea_level(lat_deg, lon_deg)`.

    `offset_m` is a constant height above the ellipsoid, or None for the EGM96 geoid.
    """

    offset_m: float | None = None

    def __call__(self, lat_deg: ArrayLike, lon_deg: ArrayLike) -> Floats:
        """Return the height of sea level above the ellipsoid in metres, in the broadcast shape of the arguments."""
        if self.offset_m is None:
            return compute_geoid_height_m(lat_deg, lon_deg)
        return np.full(np.broadcast(lat_deg, lon_deg).shape, float(self.offset_m))[()]

    def get_grid(self) -> tuple[Array, float]:
        """Return a grid for `interpolate_height_m`, and the height in metres to add to its result."""
        if self.offset_m is None:
            return _load_grid(), 0.0
        return np.zeros((2, 2), np.int16), float(self.offset_m)


EGM96 = SeaLevel()
