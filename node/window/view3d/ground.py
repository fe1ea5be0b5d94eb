"""What entities imply about the ground: its height, which DIS does not carry, and whether it is land or sea."""

from typing import NamedTuple

import numpy as np

from ....components.transforms import extract_category, extract_domain, extract_kind, look_up_by_kind_and_domain
from ....protocol.arrays import Array, Floats, find_smallest_indices
from ....protocol.constants import CULTURAL_FEATURE, ENVIRONMENTAL, LAND, LIFE_FORM, PLATFORM, SUBSURFACE, SURFACE
from ....protocol.spatial import wgs84
from ....protocol.spatial.vectors import dot, norm
from ....systems.terrain import Terrain
from .structures import BRIDGE_CATEGORIES

_NEIGHBOUR_RANGE_M = 60_000.0
_MAX_NEIGHBOURS = 500
_ANCHOR_RANGE_M = 15_000.0
_ANCHOR_CELL_M = 100.0
_MAX_ANCHORS = 16
_CREW_RANGE_M = 170.0  # half the length of the longest ship model
_IS_ON_SEA = np.zeros((256, 256), bool)  # by kind and domain
_IS_ON_SEA[np.ix_([PLATFORM, ENVIRONMENTAL, CULTURAL_FEATURE], [SURFACE, SUBSURFACE])] = True
_IS_ON_SURFACE = _IS_ON_SEA.copy()
_IS_ON_SURFACE[[PLATFORM, CULTURAL_FEATURE], LAND] = True
_IS_ON_SURFACE[LIFE_FORM, [0, LAND]] = True


class SurfaceAnchors(NamedTuple):
    """Locations (3, n) whose surface is known, whatever the base map says, and a mask of those that are sea."""

    location_ecef_m: Floats
    is_sea: Array

    def add_land(self, location_ecef_m: Floats) -> "SurfaceAnchors":
        """Return these anchors, and one on land for each of `location_ecef_m` (3, n)."""
        return SurfaceAnchors(
            np.hstack([self.location_ecef_m, location_ecef_m]),
            np.append(self.is_sea, np.zeros(location_ecef_m.shape[1], bool)),
        )


NO_ANCHORS = SurfaceAnchors(np.zeros((3, 0)), np.zeros(0, bool))


def estimate_ground_alt_m(
    location_ecef_m: Floats, entities_ecef_m: Floats, type_code: Array, terrain: Terrain, row: int | None = None
) -> float:
    """Return the height above the ellipsoid of the ground or the sea under `location_ecef_m`.

    Without terrain, it is that of the nearest surface entity in `entities_ecef_m` (3, n), or else sea level. `row` is
    the entity at the location, if there is one. The ground is never above that entity.
    """
    lat_deg, lon_deg, alt_m = wgs84.ecef_to_geodetic(location_ecef_m).tolist()
    rows = np.arange(0, len(type_code), 1 + len(type_code) // _MAX_NEIGHBOURS)
    if row is not None:
        rows = np.append(row, rows)
    rows = rows[look_up_by_kind_and_domain(_IS_ON_SURFACE, type_code[rows])]
    offsets_m = entities_ecef_m[:, rows] - location_ecef_m[:, None]
    squared_distances = dot(offsets_m, offsets_m)
    sea_level_m: float = terrain.sea_level(lat_deg, lon_deg).item()
    ground_m: float = terrain(lat_deg, lon_deg, suppress_warning=True).item()
    if len(rows) and squared_distances.min() < _NEIGHBOUR_RANGE_M**2:
        nearest_row = rows[squared_distances.argmin()]
        is_afloat = look_up_by_kind_and_domain(_IS_ON_SEA, type_code[[nearest_row]]).item()
        if terrain.is_flat or (is_afloat and (nearest_row == row or ground_m <= sea_level_m)):
            ground_m = wgs84.ecef_to_geodetic(entities_ecef_m[:, nearest_row]).item(2)
            if is_afloat and nearest_row != row:
                # It may be submerged. Senders put the sea on the geoid or on the ellipsoid.
                ground_m = max(ground_m, min(sea_level_m, 0))
    return ground_m if row is None else min(alt_m, ground_m)


def find_surface_anchors(location_ecef_m: Floats, type_code: Array, camera_ecef_m: Floats) -> SurfaceAnchors:
    """Return anchors for those entities at `location_ecef_m` (3, n) that are on the surface and nearest the camera."""
    rows = (np.abs(location_ecef_m[0] - camera_ecef_m[0]) < _ANCHOR_RANGE_M).nonzero()[0]
    rows = rows[look_up_by_kind_and_domain(_IS_ON_SURFACE, type_code[rows])]
    if not len(rows):
        return NO_ANCHORS
    distance_m = norm(location_ecef_m[:, rows] - camera_ecef_m[:, None])
    nearest = find_smallest_indices(distance_m, _MAX_NEIGHBOURS)
    rows = rows[nearest[distance_m[nearest] < _ANCHOR_RANGE_M]]
    codes = type_code[rows]
    kinds = extract_kind(codes)
    is_bridge = (kinds == CULTURAL_FEATURE) & (extract_domain(codes) == LAND)
    is_bridge &= (extract_category(codes)[:, None] == BRIDGE_CATEGORIES).any(axis=1)
    locations = location_ecef_m[:, rows]
    is_sea = look_up_by_kind_and_domain(_IS_ON_SEA, codes)
    keep_mask = ~is_bridge
    is_life_form = kinds == LIFE_FORM
    if is_sea.any() and is_life_form.any():  # a person near a ship is on board
        offsets_m = locations[:, is_life_form, None] - locations[:, None, is_sea]
        keep_mask[is_life_form] = dot(offsets_m, offsets_m).min(axis=1) > _CREW_RANGE_M**2
    # Each cell has one anchor, so that a dense group does not use all of `_MAX_ANCHORS`.
    indices = keep_mask.nonzero()[0]
    cells = (1, 1e3, 1e6) @ np.floor((locations[:, indices] - locations[:, :1]) / _ANCHOR_CELL_M) + is_sea[indices] / 2
    indices = indices[np.sort(np.unique(cells, return_index=True)[1])[:_MAX_ANCHORS]]
    return SurfaceAnchors(locations[:, indices], is_sea[indices])
