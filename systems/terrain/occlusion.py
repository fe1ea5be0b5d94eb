"""Tests straight lines against the sea's surface and the terrain.

A short segment inside one raster is traced across its posts. Any other is subdivided, and its new ends are tested
against the ground, until its parts can be traced or are shorter than the terrain's resolution.
"""

import numpy as np

from ...protocol.arrays import Array, Floats, Rows, expand_counts, take_rows
from ...protocol.constants import EARTH_RADIUS_M
from ...protocol.spatial import wgs84
from ...protocol.spatial.formulas.wgs84 import FLATTENING
from ...protocol.spatial.geoid import SeaLevel
from ...protocol.spatial.vectors import dot, norm
from .elevation_raster import ElevationRaster
from .raster_tracing import HEIGHT_TOLERANCE_M, Trace, trace_segments
from .terrain import Terrain

_MAX_GROUND_HEIGHT_M = 12_000.0
_MAX_SAMPLE_SPACING_M = 15.0
_PARTS_PER_SEGMENT = 8
_MAX_BATCH_SEGMENTS = 2000  # bounds the memory of each level of subdivision
# On a map in degrees, a segment departs from a straight line by up to its squared length over about 7 times its
# distance from the earth's axis.
_MAX_MAP_DEVIATION_M = 1.0
_DEVIATION_DIVISOR = 7.0
_TO_SPHERE = np.array([[1.0], [1.0], [1 / (1 - FLATTENING)]])


class TerrainPoints:
    """Points with the heights of the sea and the ground under them. All heights are above the ellipsoid.

    Attributes:
        locations: ECEF metres, in shape (3, m).
        alt_m, sea_level_m, ground_m: The heights of the points, the sea and the ground.
    """

    def __init__(self, terrain: Terrain, locations: Floats) -> None:
        self.terrain = terrain
        self.locations = locations
        self._lat_deg, self._lon_deg, self.alt_m = wgs84.ecef_to_geodetic(locations)
        self.sea_level_m = terrain.sea_level(self._lat_deg, self._lon_deg)
        # Map projections dominate the cost, so the ground's height and the tracing share them.
        self._pixels: dict[int, tuple[Floats, Floats]] = {}
        self.ground_m = self._compute_ground_m()

    def move_up(self, heights_m: Floats) -> None:
        """Move each point up its vertical by `heights_m`."""
        # The ellipsoid's normal is the gradient of its equation.
        normals = self.locations * _TO_SPHERE**2
        self.locations = self.locations + normals * (heights_m / np.maximum(norm(normals), 1.0))
        self.alt_m = self.alt_m + heights_m

    def compute_raster_coordinates(self, raster: ElevationRaster) -> Floats:
        """Return pixel x, pixel y and the height above the datum of `raster`, in shape (3, m)."""
        return np.array([*self._project_to_pixels(raster), self.alt_m - self._compute_datum_m(raster)])

    def _project_to_pixels(self, raster: ElevationRaster) -> tuple[Floats, Floats]:
        if id(raster) not in self._pixels:
            self._pixels[id(raster)] = raster.compute_pixel_coordinates(self._lat_deg, self._lon_deg)
        return self._pixels[id(raster)]

    def _compute_datum_m(self, raster: ElevationRaster) -> Floats:
        if raster.vertical_datum == self.terrain.sea_level:
            return self.sea_level_m
        return raster.vertical_datum(self._lat_deg, self._lon_deg)

    def _compute_ground_m(self) -> Floats:
        ground_m = np.full(len(self.alt_m), np.nan)
        for source in self.terrain.sources:
            if isinstance(source, ElevationRaster):
                heights_m = source.interpolate_heights_m(*self._project_to_pixels(source))
                heights_m += self._compute_datum_m(source)
            else:
                heights_m = source(self._lat_deg, self._lon_deg)
            ground_m = np.where(np.isnan(ground_m), heights_m, ground_m)
            if not np.isnan(ground_m).any():
                return ground_m
        return np.where(np.isnan(ground_m), self.sea_level_m, ground_m)


def find_sea_occlusions(sea_level: SeaLevel, starts: Floats, ends: Floats) -> Array:
    """Return whether each line from `starts` to `ends`, in shape (3, n), has a lowest point under `sea_level`."""
    # Where the ellipsoid is a sphere, the lowest point is the one nearest to the centre.
    offsets = ends - starts
    scaled_offsets = offsets * _TO_SPHERE
    projections = -dot(starts * _TO_SPHERE, scaled_offsets)
    squared_lengths = dot(scaled_offsets, scaled_offsets)
    indices = ((projections > 0) & (projections < squared_lengths)).nonzero()[0]
    is_occluded = np.zeros(ends.shape[1], bool)
    if len(indices):
        fractions = projections[indices] / squared_lengths[indices]
        lowest_points = take_rows(starts, indices) + take_rows(offsets, indices) * fractions
        lat_deg, lon_deg, alt_m = wgs84.ecef_to_geodetic(lowest_points)
        is_occluded[indices] = alt_m < sea_level(lat_deg, lon_deg) - HEIGHT_TOLERANCE_M
    return is_occluded


def find_ground_occlusions(points: TerrainPoints, starts: Rows, ends: Rows) -> Array:
    """Return whether the ground blocks each segment. `starts` and `ends` index `points`, which are above the ground."""
    start_locations = take_rows(points.locations, starts)
    offsets = take_rows(points.locations, ends) - start_locations
    squared_lengths = dot(offsets, offsets)
    start_alt_m = points.alt_m[starts]
    end_alt_m = points.alt_m[ends]
    # As a function of the distance over the ground, a line's height is close to a parabola.
    sags_m = (squared_lengths + (end_alt_m - start_alt_m) ** 2) / (8 * EARTH_RADIUS_M)
    axis_distances_m = norm(start_locations[:2])
    is_short = squared_lengths <= _DEVIATION_DIVISOR * _MAX_MAP_DEVIATION_M * axis_distances_m
    is_low = np.minimum(start_alt_m, end_alt_m) - sags_m < _MAX_GROUND_HEIGHT_M
    traces = np.where(is_low, Trace.UNRESOLVED.value, Trace.CLEAR.value)
    indices = (is_low & is_short).nonzero()[0]
    traces[indices] = _trace_sources(points, starts[indices], ends[indices], sags_m[indices])

    is_occluded: Array = traces == Trace.BLOCKED.value
    is_divisible = squared_lengths > _get_sample_spacing_m(points.terrain) ** 2
    unresolved = ((traces == Trace.UNRESOLVED.value) & is_divisible).nonzero()[0]
    for batch_start in range(0, len(unresolved), _MAX_BATCH_SEGMENTS):
        batch = unresolved[batch_start : batch_start + _MAX_BATCH_SEGMENTS]
        is_occluded[batch] = _find_part_occlusions(points.terrain, start_locations[:, batch], offsets[:, batch])
    return is_occluded


def _trace_sources(points: TerrainPoints, starts: Rows, ends: Rows, sags_m: Floats) -> Array:
    """Return the `Trace` of each segment over the first source that covers any of it."""
    traces = np.full(len(starts), Trace.OUTSIDE.value)
    for source in points.terrain.sources:
        indices = (traces == Trace.OUTSIDE.value).nonzero()[0]
        if not len(indices):
            break
        if isinstance(source, ElevationRaster):
            coordinates = points.compute_raster_coordinates(source)
            traces[indices] = trace_segments(source, coordinates, starts[indices], ends[indices], sags_m[indices])
        else:
            traces[indices] = Trace.UNRESOLVED.value
    return traces


def _get_sample_spacing_m(terrain: Terrain) -> float:
    spacings_m = (source.spacing_m / 2 for source in terrain.sources if isinstance(source, ElevationRaster))
    return min([_MAX_SAMPLE_SPACING_M, *spacings_m])


def _find_part_occlusions(terrain: Terrain, start_locations: Floats, offsets: Floats) -> Array:
    """Subdivide each segment, and return whether the ground blocks any of its parts."""
    part_counts = np.ceil(norm(offsets) / _get_sample_spacing_m(terrain))
    part_counts = np.clip(part_counts, 2, _PARTS_PER_SEGMENT).astype(np.intp)
    segment_indices, point_numbers = expand_counts(part_counts + 1)
    fractions = point_numbers / part_counts[segment_indices]
    locations = take_rows(start_locations, segment_indices) + take_rows(offsets, segment_indices) * fractions
    points = TerrainPoints(terrain, locations)
    is_inner = (fractions > 0) & (fractions < 1)
    is_occluded = np.zeros(len(part_counts), bool)
    is_occluded[segment_indices[is_inner & (points.alt_m < points.ground_m - HEIGHT_TOLERANCE_M)]] = True
    starts = ((fractions < 1) & ~is_occluded[segment_indices]).nonzero()[0]
    is_occluded[segment_indices[starts[find_ground_occlusions(points, starts, starts + 1)]]] = True
    return is_occluded
