"""The `TileSource`: a georeferenced image that is read in tiles, at any resolution."""

import logging
from abc import ABC, abstractmethod
from functools import lru_cache

import numpy as np

from ....protocol.arrays import Array, Floats
from ..drawing.pixels import pack_argb
from ..workers import raise_if_stopped
from .scan_conversion import blend_pixels

log = logging.getLogger("disworld")

TILE_SIZE = 256
_CACHED_TILE_COUNT = 256  # 64 MB
_MAX_MOSAIC_TILE_COUNT = 16
# The brightness of a user's map, at which light symbols and labels are readable even on white paper.
_BRIGHTNESS = 0.5


class TileSource(ABC):
    """An image pyramid. Level 0 has `size` pixels, and each further level has half the resolution.

    Pixels are uint32 in the format 0xAARRGGBB, with premultiplied alpha. `name` identifies the source in messages.
    """

    attribution = ""

    def __init__(self, name: str, size: tuple[int, int]) -> None:
        self.name = name
        self.size = size
        self._has_warned = False
        self._get_tile = lru_cache(_CACHED_TILE_COUNT)(self._read_tile_or_warn)

    @abstractmethod
    def compute_pixel_coordinates(self, lat_deg: Floats, lon_deg: Floats) -> tuple[Floats, Floats]:
        """Return the column and row coordinates at level 0, from the outer corner of the first pixel."""

    @abstractmethod
    def read_tile(self, level: int, column: int, row: int) -> Array | None:
        """Return a tile, or None if it has no data. At the image's edges it may be smaller than `TILE_SIZE`.

        Raises ValueError if it cannot be read.
        """

    def warn_once(self, error: Exception) -> None:
        """Log `error`, if it is the first in reading this source."""
        if not self._has_warned:
            self._has_warned = True
            log.warning("part of %s cannot be read, and is not drawn: %s", self.name, error)

    def sample_pixels(self, level: int, x: Floats, y: Floats) -> Array:
        """Interpolate `level` bilinearly at the level 0 coordinates `x` and `y`, which are 1-D and inside the image."""
        scale = 0.5**level
        width, height = (-(-side >> level) for side in self.size)
        return self._sample_level(level, (x * scale - 0.5).clip(0, width - 1), (y * scale - 0.5).clip(0, height - 1))

    def _sample_level(self, level: int, x: Floats, y: Floats) -> Array:
        columns = range(int(x.min()) // TILE_SIZE, int(x.max() + 1) // TILE_SIZE + 1)
        rows = range(int(y.min()) // TILE_SIZE, int(y.max() + 1) // TILE_SIZE + 1)
        if len(columns) * len(rows) > _MAX_MOSAIC_TILE_COUNT:  # as across the antimeridian, or around a pole
            coordinates = x if len(columns) > len(rows) else y
            is_lower = coordinates < (coordinates.min() + coordinates.max()) / 2
            pixels = np.empty(len(x), np.uint32)
            for mask in (is_lower, ~is_lower):
                pixels[mask] = self._sample_level(level, x[mask], y[mask])
            return pixels
        mosaic = np.zeros((len(rows), TILE_SIZE, len(columns), TILE_SIZE), np.uint32)
        for row in rows:
            for column in columns:
                tile = self._get_tile(level, column, row)
                if tile is not None:
                    mosaic[row - rows.start, : tile.shape[0], column - columns.start, : tile.shape[1]] = tile
        image = mosaic.reshape(len(rows) * TILE_SIZE, -1)
        return interpolate_pixels(image, x - columns.start * TILE_SIZE, y - rows.start * TILE_SIZE)

    def _read_tile_or_warn(self, level: int, column: int, row: int) -> Array | None:
        raise_if_stopped()
        if column * TILE_SIZE << level >= self.size[0] or row * TILE_SIZE << level >= self.size[1]:
            return None
        try:
            return self.read_tile(level, column, row)
        except ValueError as error:
            self.warn_once(error)
            return None


def interpolate_pixels(image: Array, x: Floats, y: Floats) -> Array:
    """Interpolate `image` bilinearly at coordinates that run from the centre of its first pixel to that of its last."""
    width = image.shape[1]
    fixed_x = (x * 256).astype(np.uint32)
    fixed_y = (y * 256).astype(np.uint32)
    indices = ((fixed_y >> 8) * width + (fixed_x >> 8)).astype(np.intp)
    x_weights = fixed_x & 255
    upper, lower = (
        blend_pixels(image.take(left, mode="clip"), image.take(left + 1, mode="clip"), x_weights)
        for left in (indices, indices + width)
    )
    return blend_pixels(upper, lower, fixed_y & 255)


def pack_premultiplied_pixels(colours: Array, alpha: Array) -> Array:
    """Return premultiplied pixels from RGB `colours` (3, height, width) and `alpha`, which run from 0 to 255."""
    return pack_argb(colours * (alpha.astype(np.float32) / 255), alpha)


def pack_dimmed_pixels(colours: Array, alpha: Array) -> Array:
    """Return `pack_premultiplied_pixels` of a user's map, darkened to suit the window's theme."""
    return pack_premultiplied_pixels(colours * np.float32(_BRIGHTNESS), alpha)
