"""Line of sight from one to many, from many to one, or between pairs, over the terrain and the earth's curve."""

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from ...components import MAX_COORDINATE_M, Columns, Entity, EntityInfo, World, to_ecef_locations
from ...protocol.arrays import Array, Floats, take_rows
from ...protocol.constants import PLATFORM, SUBSURFACE
from .occlusion import TerrainPoints, find_ground_occlusions, find_sea_occlusions
from .raster_tracing import HEIGHT_TOLERANCE_M
from .terrain import get_world_terrain

_MAX_HEIGHT_M = 1e5

Locations: TypeAlias = Columns | Entity | Sequence[Entity] | ArrayLike
"""One or more entities, or ECEF locations in shape (3,) or (3, n)."""


def compute_line_of_sight(
    world: World,
    observer: Locations,
    targets: Locations,
    *,
    eye_height_m: ArrayLike = 2.0,
    target_height_m: ArrayLike = 2.0,
) -> Array:
    """Return whether the straight line from `observer` to each target is clear of the ground and the sea.

    Simulators' terrains differ, so a location under the ground counts as on it. A submarine whose eye or target point
    is under sea level neither sees nor is seen.

    A terrain file is tested wherever the line crosses a row or a column of its posts, to within 1 m sideways. A
    `ground` function, a void or the edge of a file is sampled every 15 m or less, which is much slower. If an end is
    below sea level on land, only the terrain hides it. Level ground hides a point at height 0 from another.

    Args:
        world: The world whose terrain is used. If it has none, only the earth's curve hides a target.
        observer: An entity, or an ECEF location in shape (3,); or n observers, in a form that `targets` takes.
        targets: `Columns`, a list of n entities, or ECEF locations in shape (3, n). Or one entity or location for all.
        eye_height_m: The height of the eye above the observer's location: one for all, or one for each observer.
        target_height_m: The height of the point to be seen above each target's location: one for all, or shape (n,).

    Returns:
        Booleans in shape (n,).

    Raises:
        TypeError: if `world`, `observer` or `targets` is none of the above.
        ValueError: if a shape is wrong, a coordinate is out of range, or a height is negative or NaN.
    """
    if not isinstance(world, World):
        raise TypeError(f"world must be a World, such as node.world or frame.world, not {world!r:.80}")
    observer_locations, is_observer_submarine = _read_locations("observer", observer)
    target_locations, is_target_submarine = _read_locations("targets", targets)
    observer_count = observer_locations.shape[1]
    target_count = target_locations.shape[1]
    line_count = observer_count if target_count == 1 else target_count
    if observer_count not in (1, line_count):
        raise ValueError(f"observer must be one location or one for each target ({target_count}), not {observer_count}")
    eye_heights_m = _to_heights_m("eye_height_m", eye_height_m, observer_count)
    heights_m = np.concatenate([eye_heights_m, _to_heights_m("target_height_m", target_height_m, target_count)])
    locations = np.concatenate([observer_locations, target_locations], axis=1)
    starts = np.arange(observer_count).repeat(line_count if observer_count == 1 else 1)
    ends = np.arange(target_count).repeat(line_count if target_count == 1 else 1) + observer_count
    is_valid = (np.abs(locations) <= MAX_COORDINATE_M).all(axis=0)  # a remote entity can be anywhere
    if not is_valid.all():
        locations[:, ~is_valid] = MAX_COORDINATE_M

    terrain = get_world_terrain(world)
    points = TerrainPoints(terrain, locations)
    is_submarine = np.concatenate([is_observer_submarine, is_target_submarine])
    is_valid &= ~is_submarine | (points.alt_m + heights_m >= points.sea_level_m)
    points.move_up(np.maximum(points.ground_m - points.alt_m, 0) + heights_m)
    is_visible: Array = is_valid[starts] & is_valid[ends]

    # An end under sea level is in a depression such as the Dead Sea's, which has no water at that level.
    is_above_sea = points.alt_m >= points.sea_level_m - HEIGHT_TOLERANCE_M
    is_behind_sea = find_sea_occlusions(
        terrain.sea_level, take_rows(points.locations, starts), take_rows(points.locations, ends)
    )
    is_visible &= ~(is_behind_sea & is_above_sea[starts] & is_above_sea[ends])
    if not terrain.is_flat:
        indices = is_visible.nonzero()[0]
        is_visible[indices] = ~find_ground_occlusions(points, starts[indices], ends[indices])
    return is_visible


def _read_locations(name: str, value: Locations) -> tuple[Floats, Array]:
    """Return the ECEF locations of the argument `name` in shape (3, n), and whether each is a submarine's."""
    if isinstance(value, Entity):
        return _read_entities([value])
    if isinstance(value, Columns):
        return value.location_ecef_m, _is_submarine(value.kind, value.domain)
    if isinstance(value, list | tuple) and all(isinstance(item, Entity) for item in value):
        return _read_entities(value)
    locations = to_ecef_locations(name, value, allow_many=True).reshape(3, -1)
    return locations, np.zeros(locations.shape[1], bool)


def _read_entities(entities: Sequence[Entity]) -> tuple[Floats, Array]:
    locations = np.array([entity.get_location() for entity in entities]).reshape(-1, 3).T
    entity_types = (entity[EntityInfo].type for entity in entities)
    kinds, domains = np.array([(item.kind, item.domain) for item in entity_types]).reshape(-1, 2).T
    return locations, _is_submarine(kinds, domains)


def _is_submarine(kinds: Array, domains: Array) -> Array:
    return np.asarray((kinds == PLATFORM) & (domains == SUBSURFACE))


def _to_heights_m(name: str, value: ArrayLike, count: int) -> Floats:
    """Return the argument `name`, which must be one height or `count` of them, in shape (`count`,)."""
    try:
        heights_m = np.asarray(value, np.float64)
    except (TypeError, ValueError):
        raise ValueError(f"{name} must be made of numbers, not {value!r:.80}") from None
    if heights_m.shape not in ((), (count,)):
        raise ValueError(f"{name} must have shape () or ({count},), not {heights_m.shape}")
    is_in_range = (heights_m >= 0) & (heights_m <= _MAX_HEIGHT_M)
    if not is_in_range.all():
        raise ValueError(f"{name} must be from 0 to {_MAX_HEIGHT_M:g}, not {heights_m[~is_in_range].flat[0]}")
    return np.broadcast_to(heights_m, count)
