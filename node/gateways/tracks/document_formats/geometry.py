"""The rules that GeoJSON and GeoParquet share for the coordinates of a geometry."""

from collections.abc import Callable, Iterable
from typing import Any

from .roles import RoleFinder

Transform = Callable[[Any, Any], tuple[Any, Any]]
"""Converts x and y, which are numbers or arrays, to longitude and latitude."""


def select_geometry_axes(property_keys: Iterable[str], role_finder: RoleFinder) -> dict[str, int]:
    """Return the index in a position of each coordinate that the properties lack, by the key to give it.

    Properties take precedence, since their names state the axis, and often the unit and datum.
    """
    roles = role_finder.find_keys(property_keys)
    axes = {} if "lat" in roles and "lon" in roles else {"lon": 0, "lat": 1}
    if "alt" not in roles:
        axes["hae"] = 2  # RFC 7946 and OGC:CRS84h put it above the ellipsoid
    return axes


def create_wgs84_transform(crs: Any) -> Transform:
    """Return the transform from `crs`, which is a name, PROJJSON, or None for WGS 84.

    Raises:
        ValueError: if `crs` is unknown.
    """
    if crs is None:
        return lambda x, y: (x, y)
    import pyproj  # only when a file needs it, since it is slow to import

    try:
        return pyproj.Transformer.from_crs(crs, "OGC:CRS84", always_xy=True).transform
    except pyproj.exceptions.ProjError:
        raise ValueError(f"its coordinate reference system is unknown: {crs!r:.100}") from None
