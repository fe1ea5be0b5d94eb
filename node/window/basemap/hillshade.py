"""Relief shading of `--terrain`, as a translucent image."""

import math

import numpy as np

from ....protocol.arrays import Array, Floats
from ....systems.terrain.elevation_raster import ElevationRaster
from .tile_source import TILE_SIZE, TileSource, pack_premultiplied_pixels

_LIGHT_COLOUR = np.array([214, 212, 190], np.float32)[:, None, None]
_LIGHT_ALPHA = 88
_SHADOW_ALPHA = 190
_CONTRAST = 2.2


class Hillshade(TileSource):
    """Lights the slopes of `raster` that face north-west, and darkens those that face south-east."""

    def __init__(self, raster: ElevationRaster) -> None:
        row_count, column_count = raster.heights_m.shape
        super().__init__("the terrain", (column_count, row_count))
        self._raster = raster

    def compute_pixel_coordinates(self, lat_deg: Floats, lon_deg: Floats) -> tuple[Floats, Floats]:
        """Return the column and row coordinates at level 0, from the outer corner of the first pixel."""
        return self._raster.compute_pixel_coordinates(lat_deg, lon_deg)

    def read_tile(self, level: int, column: int, row: int) -> Array:
        """Return the shading of a tile. It is transparent in a void, and nowhere else."""
        raster = self._raster
        step = 1 << level
        # One more post on each side gives central differences up to the tile's edges.
        columns, rows = (
            (np.arange(index * TILE_SIZE - 1, (index + 1) * TILE_SIZE + 1) * step + step // 2).clip(0, count - 1)
            for index, count in zip((column, row), self.size, strict=True)
        )
        heights_m = raster.heights_m[np.ix_(rows, columns)]
        rise_per_column = (heights_m[1:-1, 2:] - heights_m[1:-1, :-2]) / (columns[2:] - columns[:-2]).clip(min=1)
        rise_per_row = (heights_m[2:, 1:-1] - heights_m[:-2, 1:-1]) / (rows[2:] - rows[:-2]).clip(min=1)[:, None]
        a, b, _, d, e, f = raster.to_pixel
        metres_per_map_unit = raster.spacing_m * math.hypot(d, e)
        slope_east = (rise_per_column * a + rise_per_row * d) / metres_per_map_unit
        slope_north = (rise_per_column * b + rise_per_row * e) / metres_per_map_unit
        if raster.center_lon_deg is not None and e:
            slope_east /= np.cos(np.radians((rows[1:-1, None] + 0.5 - f) / e)).clip(min=0.01)
        # Slopes flatten as posts are skipped, so they are exaggerated.
        shade = np.tanh((slope_east - slope_north) * math.sqrt(0.5) * _CONTRAST * 1.2**level)
        alpha = np.where(shade > 0, shade * _LIGHT_ALPHA, -shade * _SHADOW_ALPHA) + 8
        return pack_premultiplied_pixels(_LIGHT_COLOUR * (shade > 0), np.nan_to_num(alpha))
