"""Converts GeoJSON features to flat records: lines that have a time for each position, or else points.

A line's times are in the property `coordTimes` or `coordinateProperties.times`, as togeojson writes them with heights
above sea level; or in `datetimes`, `times`, `timestamps` or a fourth coordinate, with ellipsoidal heights.
"""

from collections.abc import Iterator
from itertools import chain, count
from typing import Any

import msgspec

from ..decoding import make_track_id
from .geometry import Transform, create_wgs84_transform, select_geometry_axes
from .roles import RoleFinder

_TIME_LIST_KEYS = ("datetimes", "times", "timestamps", "time")  # OGC Moving Features, and common conventions
_TRACK_ROLES = ("id", "marking", "type", "force")
_TIME_AXIS = 3  # as in kepler.gl's trips
_Position = list[float | str | None]


class _Geometry(msgspec.Struct):
    type: str
    coordinates: list[Any] = []
    datetimes: list[Any] = []  # of a MovingPoint


class _Feature(msgspec.Struct, rename="camel"):
    geometry: _Geometry | None = None
    temporal_geometry: _Geometry | None = None  # OGC Moving Features
    properties: dict[str, Any] | None = None


class _Crs(msgspec.Struct):
    properties: dict[str, Any] = {}


class _FeatureCollection(msgspec.Struct):
    features: list[_Feature]
    crs: _Crs | None = None  # from before RFC 7946, but GDAL and QGIS write it


def is_geojson(document: dict[str, Any]) -> bool:
    """Return whether `document` is a Feature or a FeatureCollection."""
    return document.get("type") in ("Feature", "FeatureCollection")


class GeoJsonConverter:
    """Converts the GeoJSON objects of one file."""

    def __init__(self, role_finder: RoleFinder, default_id: str) -> None:
        self._role_finder = role_finder
        self._default_id = default_id
        self._track_indices = count()

    def iter_records(self, document: dict[str, Any]) -> Iterator[dict[str, Any]]:
        """Yield a record for each position. Raise `ValueError` if `document` is malformed or has no times."""
        is_collection = document["type"] == "FeatureCollection"
        collection = msgspec.convert(document if is_collection else {"features": [document]}, _FeatureCollection)
        transform = create_wgs84_transform(collection.crs.properties.get("name") if collection.crs else None)
        has_timed_line = False
        has_other_geometry = False
        point_records = []
        for feature in collection.features:
            geometry = feature.temporal_geometry or feature.geometry or _Geometry("Point")
            properties = feature.properties or {}
            if geometry.type == "Point":
                point_records.append(self._convert_point(geometry, properties, transform))
                continue
            has_other_geometry = True
            for record in self._convert_line(geometry, properties, transform):
                has_timed_line = True
                yield record
        if has_timed_line:  # the points are then waypoints
            return
        if has_other_geometry and not any("time" in self._role_finder.find_keys(record) for record in point_records):
            raise ValueError(
                "it is GeoJSON, but its positions have no times; it needs Points with a time property,"
                " or LineStrings with a list of times in the property coordTimes"
            )
        yield from point_records

    def _convert_point(self, geometry: _Geometry, properties: dict[str, Any], transform: Transform) -> dict[str, Any]:
        position = _transform_position(msgspec.convert(geometry.coordinates, _Position), transform)
        axes = select_geometry_axes(properties, self._role_finder)
        return {key: position[axis] for key, axis in axes.items() if axis < len(position)} | properties

    def _convert_line(
        self, geometry: _Geometry, properties: dict[str, Any], transform: Transform
    ) -> Iterator[dict[str, Any]]:
        """Yield a record for each position of a line, or nothing if it has no times or is another kind of geometry."""
        if geometry.type not in ("LineString", "MultiLineString", "MovingPoint"):
            return
        lines = geometry.coordinates if geometry.type == "MultiLineString" else [geometry.coordinates]
        positions = list(chain.from_iterable(msgspec.convert(lines, list[list[_Position]])))
        gpx_times = _get_togeojson_times(properties)
        times = gpx_times or geometry.datetimes or _get_times(properties, positions)
        if not times:
            return
        if isinstance(times[0], list):
            times = list(chain.from_iterable(msgspec.convert(times, list[list[Any]])))
        if len(times) != len(positions):
            raise ValueError(f"a {geometry.type} has {len(positions):,} positions and {len(times):,} times")
        # RFC 7946 puts heights above the ellipsoid, but togeojson copies GPX's and KML's, which are above sea level.
        keys = ("lon", "lat", "ele" if gpx_times else "hae")
        track_fields = self._get_track_fields(properties)
        for time, position in zip(times, positions, strict=True):
            yield dict(zip(keys, _transform_position(position, transform), strict=False), time=time, **track_fields)

    def _get_track_fields(self, properties: dict[str, Any]) -> dict[str, Any]:
        """Return the properties that hold for a whole line. It gets an id if it has only a name, which may repeat."""
        keys = self._role_finder.find_keys(properties)
        fields = {keys[role]: properties[keys[role]] for role in _TRACK_ROLES if role in keys}
        if keys.get("id") in (None, keys.get("marking")):
            fields["id"] = make_track_id(self._default_id, next(self._track_indices))
        return fields


def _get_togeojson_times(properties: dict[str, Any]) -> list[Any]:
    coordinate_properties = properties.get("coordinateProperties")
    times = coordinate_properties.get("times") if isinstance(coordinate_properties, dict) else None
    times = times or properties.get("coordTimes")
    return times if isinstance(times, list) else []


def _get_times(properties: dict[str, Any], positions: list[_Position]) -> list[Any]:
    for key in _TIME_LIST_KEYS:
        if isinstance(properties.get(key), list):
            return list(properties[key])
    return [position[_TIME_AXIS] for position in positions if len(position) > _TIME_AXIS]


def _transform_position(position: _Position, transform: Transform) -> _Position:
    """Return `position` on WGS 84. An invalid one is unchanged, for the table decoder to report."""
    match position:
        case [float(x), float(y), *rest]:
            return [*transform(x, y), *rest]
    return position
