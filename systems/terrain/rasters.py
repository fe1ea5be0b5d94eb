"""Reading of DTED and GeoTIFF elevation files through rasterio."""

import math
import warnings
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import rasterio  # type: ignore[import-untyped]
from pyproj import CRS, Transformer
from pyproj.exceptions import ProjError
from rasterio.errors import RasterioError  # type: ignore[import-untyped]
from rasterio.fill import fillnodata  # type: ignore[import-untyped]

from ...protocol.constants import FOOT_M
from ...protocol.spatial.geoid import SeaLevel
from .elevation_raster import ElevationRaster

_DRIVERS = ["GTiff", "DTED", "SRTMHGT"]  # others, such as VRT, may name further files and hosts
_MAX_POSTS = 500_000_000
# A height outside this range is a no-data value that the file did not declare.
_MIN_HEIGHT_M = -12_000.0
_MAX_HEIGHT_M = 12_000.0
_MAX_VOID_FILL_POSTS = 200
_METRES_PER_DEGREE = 111_000.0


def read_rasters(paths: Sequence[Path], sea_level: SeaLevel) -> list[ElevationRaster]:
    """Read the elevation files at `paths`, and return their rasters with the finest first.

    Copies with their voids filled come last, for positions where no other file has a height. `sea_level` is the
    vertical datum of files whose heights are not ellipsoidal. Raises ValueError if a file is not a usable raster.
    """
    rasters = sorted((_read_raster(path, sea_level) for path in paths), key=lambda raster: raster.spacing_m)
    return rasters + [_fill_voids(raster) for raster in rasters if np.isnan(raster.heights_m).any()]


def _fill_voids(raster: ElevationRaster) -> ElevationRaster:
    has_height = ~np.isnan(raster.heights_m)
    return replace(raster, heights_m=fillnodata(raster.heights_m.copy(), has_height, _MAX_VOID_FILL_POSTS))


def _read_raster(path: Path, sea_level: SeaLevel) -> ElevationRaster:
    try:
        with (
            warnings.catch_warnings(action="ignore"),
            rasterio.Env(GTIFF_REPORT_COMPD_CS=True),  # otherwise GDAL hides the vertical axis of GeoTIFF 1.0 files
            rasterio.DatasetReader(path, _DRIVERS) as dataset,
        ):
            return _build_raster(dataset, sea_level)
    except RasterioError as error:
        raise ValueError(f"{path} cannot be read as DTED or GeoTIFF: {error.__cause__ or error}") from None
    except (ValueError, ProjError) as error:
        raise ValueError(f"{path}: {error}") from None


def _build_raster(dataset: Any, sea_level: SeaLevel) -> ElevationRaster:
    if not dataset.crs or dataset.transform.is_identity:
        raise ValueError("it is not georeferenced; give it a coordinate system, as gdal_edit does")
    if dataset.count >= 3 and dataset.dtypes[0] == "uint8":
        raise ValueError("it is a colour image, and holds no heights")
    if min(dataset.shape) < 2 or math.prod(dataset.shape) > _MAX_POSTS:
        size = f"{dataset.width} by {dataset.height}"
        raise ValueError(f"it has {size} posts; it must have from 2 by 2 to {_MAX_POSTS:,}")
    crs = CRS(dataset.crs.to_wkt())
    heights = dataset.read(1, masked=True, out_dtype=np.float32).filled(np.nan)
    heights[~(np.abs(heights) < 1e30)] = np.nan
    is_void = heights == -9999
    heights = (heights * dataset.scales[0] + dataset.offsets[0]) * _get_height_scale_m(dataset, crs)
    heights[is_void | (heights < _MIN_HEIGHT_M) | (heights > _MAX_HEIGHT_M)] = np.nan
    if np.isnan(heights).all():
        raise ValueError("it holds no heights, only voids")
    # A compound system has a vertical datum of its own, which is a geoid. Any other third axis is ellipsoidal.
    is_ellipsoidal = len(crs.axis_info) == 3 and not crs.is_compound
    crs = crs.to_2d()
    is_wgs84 = crs.equals("EPSG:4326", ignore_axis_order=True)
    return ElevationRaster(
        heights,
        vertical_datum=SeaLevel(0.0) if is_ellipsoidal else sea_level,
        to_map=None if is_wgs84 else Transformer.from_crs("EPSG:4326", crs, always_xy=True),
        to_pixel=tuple(~dataset.transform)[:6],
        center_lon_deg=(dataset.bounds.left + dataset.bounds.right) / 2 if crs.is_geographic else None,
        spacing_m=dataset.res[1]
        * (_METRES_PER_DEGREE if crs.is_geographic else crs.axis_info[0].unit_conversion_factor),
    )


def _get_height_scale_m(dataset: Any, crs: CRS) -> float:
    """Return the height in metres of one unit of the file's values. It is negative if the values are depths."""
    if len(crs.axis_info) == 3:
        vertical_axis = crs.axis_info[2]
        unit_m = float(vertical_axis.unit_conversion_factor)
        return -unit_m if vertical_axis.direction == "down" else unit_m
    unit_name = (dataset.units[0] or "").lower()
    return FOOT_M if any(word in unit_name for word in ("ft", "foot", "feet")) else 1.0
