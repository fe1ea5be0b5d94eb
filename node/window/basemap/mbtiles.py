"""Reading of raster MBTiles files: Web Mercator tiles in an SQLite database, with rows numbered from the south."""

import html
import io
import re
import sqlite3
import weakref
from pathlib import Path
from typing import Any

import numpy as np
import pygame

from ....protocol.arrays import Array, Floats
from ..drawing.pixels import wrap_pixels
from .tile_source import TILE_SIZE, TileSource, interpolate_pixels, pack_dimmed_pixels

_MAX_ZOOM = 24
_MAX_TILE_SIZE = 4096
_MAX_MERGED_TILE_COUNT = 256  # bounds the decoding for one tile of a zoom level that the file lacks
_PROBED_TILE_COUNT = 16
_VECTOR_TILES_MESSAGE = "it has vector tiles, and only raster tiles (PNG, JPEG or WebP) are drawn"
_TILE_RANGE = "FROM tiles WHERE zoom_level = ? AND tile_column BETWEEN ? AND ? AND tile_row BETWEEN ? AND ?"


class MBTilesFile(TileSource):
    """The MBTiles file at `path`. Raises ValueError if it is damaged or has no raster tiles.

    A missing tile is made from the tiles of the next zoom level in, over the nearest tile of a level further out.
    """

    def __init__(self, path: Path) -> None:
        try:
            self._database = sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True, check_same_thread=False)
        except sqlite3.Error as error:
            raise ValueError(str(error)) from None
        weakref.finalize(self, self._database.close).atexit = False  # a worker may still be reading then
        self._database.text_factory = lambda text: text.decode(errors="replace")
        table_names = {name.lower() for (name,) in self._query("SELECT name FROM sqlite_master")}
        if "tiles" not in table_names:
            raise ValueError('it is an SQLite database without the table "tiles" of MBTiles')
        metadata = dict(self._query("SELECT name, value FROM metadata")) if "metadata" in table_names else {}
        if metadata.get("format") in ("pbf", "mvt", "application/vnd.mapbox-vector-tile"):
            raise ValueError(_VECTOR_TILES_MESSAGE)
        attribution = re.sub("<[^<>]*>", "", str(metadata.get("attribution") or "")[:2000])
        self.attribution = " ".join(html.unescape(attribution).split())
        self._zooms = [
            zoom
            for zoom in range(_MAX_ZOOM + 1)
            if self._query("SELECT 1 FROM tiles WHERE zoom_level = ? LIMIT 1", zoom)
        ]
        if not self._zooms:
            raise ValueError("it has no tiles")
        # A larger tile is read as 2, 4, 8 or 16 tiles of `TILE_SIZE` on a side.
        self._split_depth = (max(self._probe_tile_size() // TILE_SIZE, 1) - 1).bit_length()
        self._finest_depth = self._zooms[-1] + self._split_depth
        super().__init__(str(path), (TILE_SIZE << self._finest_depth,) * 2)

    def compute_pixel_coordinates(self, lat_deg: Floats, lon_deg: Floats) -> tuple[Floats, Floats]:
        """Return the column and row coordinates at level 0, from the outer corner of the first pixel."""
        northing = np.arcsinh(np.tan(np.radians(lat_deg)))
        return (lon_deg / 360 + 0.5) * self.size[0], (0.5 - northing / (2 * np.pi)) * self.size[1]

    def read_tile(self, level: int, column: int, row: int) -> Array | None:
        """Return a tile, or None if it has no data. Raises ValueError if the database is damaged."""
        depth = self._finest_depth - level  # the earth is 2 ** depth tiles wide
        if depth < 0:
            return None
        tile = np.zeros((TILE_SIZE, TILE_SIZE), np.uint32)
        for zoom in reversed(self._zooms):
            if zoom + self._split_depth <= depth:
                shift = depth - zoom
                images = self._read_images(zoom, column >> shift, row >> shift, 1)
                if images:
                    tile = _magnify_part(images[0, 0], 1 << shift, column, row)
                    if shift == self._split_depth:
                        return tile
                    break
        finer_zoom = next((zoom for zoom in self._zooms if zoom + self._split_depth > depth), None)
        if finer_zoom is not None:
            self._draw_finer_tiles(tile, finer_zoom, depth, column, row)
        return tile if tile.any() else None

    def _draw_finer_tiles(self, tile: Array, zoom: int, depth: int, column: int, row: int) -> None:
        """Draw the file's tiles of `zoom`, reduced, on the `tile` at `column` and `row` of `depth`."""
        tile_count = 1 << max(zoom - depth, 0)
        part_count = 1 << max(depth - zoom, 0)
        size_px = TILE_SIZE * part_count // tile_count
        if size_px:
            images = self._read_images(
                zoom, column * tile_count // part_count, row * tile_count // part_count, tile_count, size_px
            )
            for (x, y), image in images.items():
                corner = (x * size_px - column % part_count * TILE_SIZE, y * size_px - row % part_count * TILE_SIZE)
                wrap_pixels(tile).blit(wrap_pixels(image), corner, special_flags=pygame.BLEND_PREMULTIPLIED)

    def _read_images(
        self, zoom: int, column: int, row: int, tile_count: int, size_px: int | None = None
    ) -> dict[tuple[int, int], Array]:
        """Return a square of `tile_count` tiles on a side, by their offsets from the north-west one, `column`, `row`.

        They are scaled to `size_px`, if that is given. Return none if there are too many to decode.
        """
        top_row = (1 << zoom) - 1 - row
        bounds = (zoom, column, column + tile_count - 1, top_row - tile_count + 1, top_row)
        if tile_count > 1 and self._query(f"SELECT 1 {_TILE_RANGE} LIMIT 1 OFFSET {_MAX_MERGED_TILE_COUNT}", *bounds):
            return {}
        images = {}
        for x, y, encoded in self._query(f"SELECT tile_column, tile_row, tile_data {_TILE_RANGE}", *bounds):
            try:
                images[int(x) - column, top_row - int(y)] = _decode_tile(encoded, size_px)
            except ValueError as error:
                self.warn_once(ValueError(f"tile {zoom}/{x}/{y}: {error}"))
        return images

    def _probe_tile_size(self) -> int:
        """Return the size in pixels of the first tile that can be decoded. Raises ValueError if none of a few can."""
        cause = "it has no tiles"
        for (encoded,) in self._query(f"SELECT tile_data FROM tiles LIMIT {_PROBED_TILE_COUNT}"):
            try:
                return len(_decode_tile(encoded))
            except ValueError as error:
                cause = str(error)
        raise ValueError(cause)

    def _query(self, statement: str, *parameters: int) -> list[Any]:
        try:
            return self._database.execute(statement, parameters).fetchall()
        except sqlite3.Error as error:
            raise ValueError(str(error)) from None


def _decode_tile(encoded: object, size_px: int | None = None) -> Array:
    """Return the pixels of a tile, scaled to `size_px` if that is given. Raises ValueError if it is not an image."""
    if not isinstance(encoded, bytes) or not encoded:
        raise ValueError("a tile is empty")
    if encoded.startswith((b"\x1f\x8b", b"\x78\x9c", b"\x1a")):  # gzip, zlib, or a vector tile's first field
        raise ValueError(_VECTOR_TILES_MESSAGE)
    try:
        decoded = pygame.image.load(io.BytesIO(encoded))
    except pygame.error as error:
        raise ValueError(f"a tile cannot be decoded as PNG, JPEG or WebP ({error})") from None
    width, height = decoded.get_size()
    if max(width, height) > _MAX_TILE_SIZE:
        raise ValueError(f"a tile has {width} by {height} pixels, and the limit is {_MAX_TILE_SIZE}")
    channels = np.frombuffer(pygame.image.tobytes(decoded, "RGBA"), np.uint8).reshape(height, width, 4)
    channels = np.ascontiguousarray(channels.transpose(2, 0, 1))
    image = pack_dimmed_pixels(channels[:3], channels[3])
    if size_px is None:
        return image
    scaled = np.empty((size_px, size_px), np.uint32)
    pygame.transform.smoothscale(wrap_pixels(image), scaled.shape, wrap_pixels(scaled))
    return scaled


def _magnify_part(image: Array, part_count: int, column: int, row: int) -> Array:
    """Return the part of `image` at `column` and `row`, modulo `part_count` parts on a side, as a tile."""
    height, width = image.shape
    if part_count == 1 and image.shape == (TILE_SIZE, TILE_SIZE):
        return image
    fractions = (np.arange(TILE_SIZE) + 0.5) / TILE_SIZE
    x = ((column % part_count + fractions) * width / part_count - 0.5).clip(0, width - 1)
    y = ((row % part_count + fractions) * height / part_count - 0.5).clip(0, height - 1)
    return interpolate_pixels(image, x, y[:, None])
