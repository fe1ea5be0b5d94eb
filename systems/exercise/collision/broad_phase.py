"""The broad phase of collision detection: the pairs of entities that could touch before it next runs."""

from collections.abc import Generator
from typing import NamedTuple

import numpy as np

from ....components import Column, EntityTable, World
from ....components.exercise.damage_table import DamageTable
from ....protocol.appearance import FROZEN
from ....protocol.arrays import Array, Floats, Rows, RowSelector, take_rows
from ....protocol.bulk.states import unpack_type_numbers
from ....protocol.spatial.vectors import norm
from ....protocol.wire import NO_TYPE
from ...common.entity_queries import compute_closest_approach_fraction
from .sweep_and_prune import find_overlapping_pairs

# These two bound the deviation of an entity from a straight line.
_PATH_TOLERANCE_M = 2.0
_MAX_ACCELERATION_MPS2 = 10.0
# An entity beyond these limits is ignored: its state is implausible, and would stretch the index.
_MAX_SPEED_MPS = 20_000.0
_MAX_DISTANCE_M = 1e9


class CandidatePairs(NamedTuple):
    """Pairs of entities, of which the first is local. They are held as keys, since rows are reassigned."""

    first_keys: Array
    second_keys: Array
    contact_distance_m: Floats


class _Entities(NamedTuple):
    keys: Array
    radii_m: Floats
    is_moving: Array  # a frozen entity keeps its velocity
    locations_ecef_m: Floats
    velocities_ecef_mps: Floats


class BroadPhase:
    """Finds the pairs of entities that could touch, with the radii that `table` gives their types."""

    def __init__(self, table: DamageTable) -> None:
        self._table = table
        # Matching types against the table is slow, so each row caches its radius and the type that it was found for.
        self._type_codes = Column(dtype=np.uint64)
        self._radii_m = Column(fill=table.get_target_class(NO_TYPE).radius_m)

    def find_candidate_pairs(self, world: World, horizon_s: float) -> Generator[None, None, CandidatePairs]:
        """Return the pairs that could touch within `horizon_s`.

        The generator reads `world` in its first stage, and yields between stages so that frames can share the work.
        """
        local_count = len(world.local)
        parts = [self._read_entities(world.local, slice(None))]
        if len(world.remote):
            parts.append(self._read_entities(world.remote, _find_nearby_remote_rows(world, self._table, horizon_s)))
        entities = _Entities(*map(_concatenate_arrays, zip(*parts, strict=True)))
        yield
        return (yield from _pair_entities(entities, local_count, horizon_s))

    def _read_entities(self, entities: EntityTable, rows: RowSelector) -> _Entities:
        type_codes = entities.get_type_codes(rows)
        radii_m = entities[self._radii_m][rows]
        changed = (type_codes != entities[self._type_codes][rows]).nonzero()[0]
        if len(changed):
            radii_m[changed] = self._table.get_radii_m(unpack_type_numbers(type_codes[changed]))
            entities[self._radii_m][rows] = radii_m
            entities[self._type_codes][rows] = type_codes
        is_moving = entities.get_appearances(rows) & FROZEN == 0
        return _Entities(
            entities.get_keys(rows), radii_m, is_moving, entities.get_locations(rows), entities.get_velocities(rows)
        )


def _concatenate_arrays(arrays: tuple[Array, ...]) -> Array:
    """Join `arrays` on their last axis. The result is in C order, even if they are strided views of a table."""
    shape = (*arrays[0].shape[:-1], sum([array.shape[-1] for array in arrays]))
    return np.concatenate(arrays, axis=-1, out=np.empty(shape, arrays[0].dtype))


def _pair_entities(entities: _Entities, local_count: int, horizon_s: float) -> Generator[None, None, CandidatePairs]:
    """Return the pairs that could touch within `horizon_s`. The first `local_count` entities are the local ones."""
    keys, radii, is_moving, locations, velocities = entities
    displacements = velocities * (is_moving * horizon_s)
    distances = norm(displacements)
    tolerance_m = _PATH_TOLERANCE_M + _MAX_ACCELERATION_MPS2 * horizon_s**2 / 2
    is_plausible = (distances < _MAX_SPEED_MPS * horizon_s) & (norm(locations) < _MAX_DISTANCE_M)
    collidable = ((radii > 0) & is_plausible).nonzero()[0]
    if len(collidable) < 2:
        return CandidatePairs(keys[:0], keys[:0], radii[:0])
    swept_centres = locations + displacements / 2
    swept_radii = radii + distances / 2 + tolerance_m
    if len(collidable) < len(radii):
        swept_centres = take_rows(swept_centres, collidable)
        swept_radii = swept_radii[collidable]
    yield
    spheres_a, spheres_b = yield from find_overlapping_pairs(swept_centres, swept_radii)
    yield
    first = collidable[np.minimum(spheres_a, spheres_b)]
    second = collidable[np.maximum(spheres_a, spheres_b)]
    is_first_local = first < local_count
    first = first[is_first_local]
    second = second[is_first_local]
    offsets = locations.take(second, axis=1) - locations.take(first, axis=1)
    offset_changes = displacements.take(second, axis=1) - displacements.take(first, axis=1)
    contact_distance_m = radii[first] + radii[second]
    min_distance_m = norm(offsets + offset_changes * compute_closest_approach_fraction(offsets, offset_changes))
    is_near = min_distance_m <= contact_distance_m + 2 * tolerance_m
    return CandidatePairs(keys[first[is_near]], keys[second[is_near]], contact_distance_m[is_near])


def _find_nearby_remote_rows(world: World, table: DamageTable, horizon_s: float) -> Rows:
    """Return the rows of the remote entities that could reach the bounding box of the local ones."""
    margin_m = 2 * table.max_radius_m + _MAX_SPEED_MPS * horizon_s / 4
    is_inside = np.ones(len(world.remote), bool)
    for local_m, remote_m in zip(world.local.get_locations(), world.remote.get_locations(), strict=True):  # by axis
        is_inside &= (remote_m >= local_m.min() - margin_m) & (remote_m <= local_m.max() + margin_m)
    return is_inside.nonzero()[0]
