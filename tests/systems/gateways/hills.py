"""An analytic hilly terrain, and functions that write it to raster files."""

import numpy as np
from pyproj import Proj

UTM = Proj("EPSG:32610")
CORNER_M = (650_000, 3_970_000)


def compute_height_m(east_m, north_m):
    """Return the height at a map position. Hills are 120 m high and 1 km apart, and slopes reach 27°."""
    return 400 + 60 * np.sin(east_m / 170) * np.cos(north_m / 210) + 8 * np.sin(east_m / 70 + north_m / 90)


def to_map(lat_deg, lon_deg):
    easting, northing = UTM(lon_deg, lat_deg)
    return easting - CORNER_M[0], northing - CORNER_M[1]


def to_geodetic(east_m, north_m):
    lon, lat = UTM(np.add(east_m, CORNER_M[0]), np.add(north_m, CORNER_M[1]), inverse=True)
    return lat, lon


def write_raster(path, heights, west, north, step, crs="EPSG:4326", *, units=None, driver="GTiff", **profile):
    """Write `heights` to a raster file and return its path. `west` and `north` are the outer edges."""
    import rasterio

    rows, columns = heights.shape
    transform = rasterio.Affine(step, 0, west, 0, -step, north)
    with rasterio.open(path, "w", driver, columns, rows, 1, crs, transform, heights.dtype, **profile) as file:
        file.write(heights, 1)
        if units:
            file.units = [units]
    return str(path)


def write_hills(path, shape=compute_height_m, step_m=30, size_m=12_000):
    posts = np.arange(-size_m // 12 + step_m / 2, size_m, step_m)
    heights = shape(posts[None, :], posts[::-1, None]).astype(np.float32)
    west = CORNER_M[0] + posts[0] - step_m / 2
    north = CORNER_M[1] + posts[-1] + step_m / 2
    return write_raster(path, heights, west, north, step_m, "EPSG:32610")
