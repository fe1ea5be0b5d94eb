"""Reading of GeoTIFF images through rasterio, one window at a time."""

import math
import warnings
import weakref
from pathlib import Path

import numpy as np
import rasterio  # type: ignore[import-untyped]
from pyproj import CRS, Transformer
from pyproj.exceptions import ProjError
from rasterio.enums import ColorInterp, MaskFlags, Resampling  # type: ignore[import-untyped]
from rasterio.errors import RasterioError  # type: ignore[import-untyped]
from rasterio.windows import Window  # type: ignore[import-untyped]

from ....protocol.arrays import Array, Floats
from ....systems.terrain.elevation_raster import project_to_pixels
from .tile_source import TILE_SIZE, TileSource, log, pack_dimmed_pixels

_RGB = [ColorInterp.red, ColorInterp.green, ColorInterp.blue]
_MAX_AVERAGED_LEVEL = 3  # beyond it, averaging without overviews would read too many pixels
_MAX_PIXELS_WITHOUT_OVERVIEWS = 200_000_000
_STRETCH_PERCENTILES = (1, 99)


class GeoTiffFile(TileSource):
    """The GeoTIFF at `path`. Raises ValueError if it cannot be read or is not georeferenced."""

    def __init__(self, path: Path) -> None:
        try:
            with warnings.catch_warnings(action="ignore"), rasterio.Env():
                self._dataset = rasterio.DatasetReader(path.absolute(), ["GTiff"])
                weakref.finalize(self, self._dataset.close).atexit = False  # a worker may still be reading then
                self._read_georeference()
                self._read_colour_model()
        except ProjError:
            raise ValueError("its coordinate system cannot be converted to WGS 84") from None
        except RasterioError as error:
            raise ValueError(str(error.__cause__ or error)) from None
        super().__init__(str(path), (self._dataset.width, self._dataset.height))
        self._has_overviews = bool(self._dataset.overviews(1))
        if not self._has_overviews and math.prod(self.size) > _MAX_PIXELS_WITHOUT_OVERVIEWS:
            log.warning("%s has no overviews, so it is slow to draw when zoomed out; add them with gdaladdo", path)

    def compute_pixel_coordinates(self, lat_deg: Floats, lon_deg: Floats) -> tuple[Floats, Floats]:
        """Return the column and row coordinates at level 0, from the outer corner of the first pixel."""
        return project_to_pixels(lat_deg, lon_deg, self._to_map, self._to_pixel, self._center_lon_deg)

    def read_tile(self, level: int, column: int, row: int) -> Array:
        """Return a tile, which is smaller at the image's edges. Raises ValueError if it cannot be read."""
        span = TILE_SIZE << level
        width = min(span, self.size[0] - column * span)
        height = min(span, self.size[1] - row * span)
        is_averaged = self._palette is None and (self._has_overviews or level <= _MAX_AVERAGED_LEVEL)
        try:
            with rasterio.Env():  # otherwise GDAL prints its errors
                values, alpha = self._read_window(
                    Window(column * span, row * span, width, height),
                    (-(-height >> level), -(-width >> level)),
                    Resampling.average if is_averaged else Resampling.nearest,
                )
        except RasterioError as error:
            raise ValueError(str(error.__cause__ or error)) from None
        if self._palette is not None:
            channels = self._palette.take(values[0].astype(np.intp), axis=1, mode="clip")
            return pack_dimmed_pixels(channels[:3], np.minimum(alpha, channels[3]))
        colours = np.interp(values, self._value_range, (0, 255))
        return pack_dimmed_pixels(np.broadcast_to(colours, (3, *alpha.shape)), alpha)

    def _read_window(self, window: Window, shape: tuple[int, int], resampling: Resampling) -> tuple[Array, Array]:
        """Return the colour bands of `window` in `shape`, and its alpha, which is zero where it has no data."""
        dataset = self._dataset
        options = {"window": window, "out_shape": shape, "resampling": resampling}
        values = dataset.read(self._bands, out_dtype=np.float64, **options)
        alpha = np.full(shape, 255)
        if MaskFlags.alpha not in dataset.mask_flag_enums[0]:
            alpha = dataset.read_masks(self._bands, **options).max(axis=0)
        # GDAL's mask ignores alpha beside a nodata value, and 16-bit files use either 255 or 65535 for opaque.
        if self._alpha_band:
            alpha = np.fmin(alpha, dataset.read(self._alpha_band, **options).clip(min=0))
        is_finite = np.isfinite(values).all(axis=0)
        return np.where(is_finite, values, 0), np.where(is_finite, alpha, 0)

    def _read_georeference(self) -> None:
        dataset = self._dataset
        if not dataset.crs or dataset.transform.is_identity or dataset.transform.is_degenerate:
            raise ValueError("it has no coordinate system or no geotransform; add them with gdal_edit or gdalwarp")
        crs = CRS(dataset.crs.to_wkt()).to_2d()
        self._to_map = Transformer.from_crs("EPSG:4326", crs, always_xy=True)
        self._to_pixel = tuple(~dataset.transform)[:6]
        self._center_lon_deg = (dataset.bounds.left + dataset.bounds.right) / 2 if crs.is_geographic else None

    def _read_colour_model(self) -> None:
        dataset = self._dataset
        roles = list(dataset.colorinterp)
        if set(_RGB) <= set(roles):
            self._bands = [roles.index(role) + 1 for role in _RGB]
        elif len(roles) - roles.count(ColorInterp.alpha) >= 3:
            self._bands = [1, 2, 3]
        else:
            self._bands = [1]
        self._alpha_band = roles.index(ColorInterp.alpha) + 1 if ColorInterp.alpha in roles else None
        self._palette = None
        self._value_range = [0.0, 255.0]
        if roles[0] == ColorInterp.palette:
            self._palette = np.array(list(dataset.colormap(1).values()), np.uint8).T
        elif dataset.dtypes[0] != "uint8" or "NBITS" in dataset.tags(1, "IMAGE_STRUCTURE"):
            self._value_range = self._estimate_value_range()

    def _estimate_value_range(self) -> list[float]:
        """Return the values to draw as black and as white, from a grid of small windows."""
        height, width = self._dataset.shape
        shape = (min(height, 64), min(width, 64))
        samples = []
        for top in np.linspace(0, height - shape[0], 7, dtype=int):
            for left in np.linspace(0, width - shape[1], 7, dtype=int):
                values, alpha = self._read_window(Window(left, top, shape[1], shape[0]), shape, Resampling.nearest)
                samples.append(values[:, alpha > 0].ravel())
        valid_values = np.concatenate(samples)
        if not valid_values.size:
            return [0.0, 65_535.0]
        minimum, maximum = np.percentile(valid_values, _STRETCH_PERCENTILES).tolist()
        return [minimum, maximum] if minimum < maximum else [minimum - 1, maximum + 1]
