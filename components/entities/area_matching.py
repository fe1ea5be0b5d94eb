"""Tests many ECEF locations against areas. Only those near a boundary need the slow conversion to geodetic."""

import math

import numpy as np

from ...protocol.arrays import Array, Floats, take_rows
from ...protocol.filters import BoxArea, CircleArea, Filter
from ...protocol.spatial.formulas.wgs84 import EQUATORIAL_RADIUS_M, FLATTENING
from . import reading

# With z scaled by this, a location on the ellipsoid has the direction of its normal.
_NORMAL_SCALE = (1 - FLATTENING) ** -2
_MIN_CURVATURE_RADIUS_M = EQUATORIAL_RADIUS_M * (1 - FLATTENING) ** 2
_MAX_CURVATURE_RADIUS_M = EQUATORIAL_RADIUS_M / (1 - FLATTENING)
# A scaled location with a length in this range is within 55 km of the ellipsoid, where its direction has this error.
_MIN_LENGTH_M = 6_350_000.0
_MAX_LENGTH_M = 6_430_000.0
_MAX_ERROR_RAD = 4e-5


def match_areas(area_filter: Filter, locations: Floats) -> Array:
    """Return what `area_filter.match_areas` does, for the ECEF `locations` in shape (3, n)."""
    is_inside = np.zeros(locations.shape[1], bool)
    with np.errstate(all="ignore"):  # a remote entity can be anywhere
        normals = locations.astype(np.float32)  # for speed; the rounding error is a metre
        normals[2] *= _NORMAL_SCALE
        lengths_m = np.sqrt(np.einsum("ij,ij->j", normals, normals))
        is_uncertain = ~((lengths_m > _MIN_LENGTH_M) & (lengths_m < _MAX_LENGTH_M))
        normals /= lengths_m
        for area in area_filter.areas:
            if isinstance(area, CircleArea):
                is_certain_match, is_possible_match = _match_circle(area, normals)
            else:
                is_certain_match, is_possible_match = _match_box(area, normals)
            is_inside |= is_certain_match
            is_uncertain |= is_possible_match & ~is_certain_match
    indices = is_uncertain.nonzero()[0]
    if len(indices):
        geodetic = np.empty((3, len(indices)))
        reading.compute_geodetic_positions(take_rows(locations, indices), geodetic)
        is_inside[indices] = area_filter.match_areas(geodetic)
    return is_inside


def _match_circle(area: CircleArea, normals: Array) -> tuple[Array, Array]:
    """Return the masks of the approximate unit `normals` that are certainly in `area`, and of those that may be."""
    lat_rad = math.radians(area.lat_deg)
    lon_rad = math.radians(area.lon_deg)
    centre = (math.cos(lat_rad) * math.cos(lon_rad), math.cos(lat_rad) * math.sin(lon_rad), math.sin(lat_rad))
    offsets = normals - np.array(centre, np.float32)[:, None]
    chords = np.sqrt(np.einsum("ij,ij->j", offsets, offsets))
    # The chord between two points of the ellipsoid is that between their unit normals, times a radius of curvature.
    inner_chord = area.chord_m / _MAX_CURVATURE_RADIUS_M - _MAX_ERROR_RAD
    outer_chord = area.chord_m / _MIN_CURVATURE_RADIUS_M + _MAX_ERROR_RAD
    return chords <= inner_chord, chords <= outer_chord


def _match_box(area: BoxArea, normals: Array) -> tuple[Array, Array]:
    """Return the masks of `_match_circle`. Each margin is positive inside, and changes by at most 1 in a radian."""
    x, y, z = normals
    west_rad = math.radians(area.west_deg)
    east_rad = math.radians(area.east_deg)
    west_margins = y * math.cos(west_rad) - x * math.sin(west_rad)
    east_margins = x * math.sin(east_rad) - y * math.cos(east_rad)
    combine_margins = np.minimum if area.width_deg <= 180 else np.maximum
    margins = combine_margins(west_margins, east_margins)
    np.minimum(margins, z - math.sin(math.radians(area.south_deg)), out=margins)
    np.minimum(margins, math.sin(math.radians(area.north_deg)) - z, out=margins)
    return margins >= _MAX_ERROR_RAD, margins >= -_MAX_ERROR_RAD
