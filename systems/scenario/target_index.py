"""The snapshot of the world in which crews search for targets and suppliers."""

import numpy as np

from ...components import Entity, World
from ...components.exercise import Damage, extract_damage_bits
from ...components.exercise.damage import is_destroyed
from ...protocol.appearance import FROZEN
from ...protocol.arrays import Array, take_rows
from ...protocol.constants import LIFE_FORM, PLATFORM, get_side_index
from ..common.entity_queries import is_frozen
from ..common.spatial_index import SpatialIndex

_NO_SIDE = 0
_FRIENDLY = 1
_OPPOSING = 2


def get_combat_side(force: int) -> int:
    """Return 1 for a friendly force id, 2 for an opposing one, and 0 for the others, which do not fight."""
    side = get_side_index(force)
    return side if side in (_FRIENDLY, _OPPOSING) else _NO_SIDE


_COMBAT_SIDE_BY_FORCE = np.array([get_combat_side(force) for force in range(256)], np.uint8)


def is_active(entity: Entity) -> bool:
    """Return whether `entity` is alive, not destroyed and not frozen now, which may be later than the snapshot."""
    return entity.alive and not is_destroyed(entity) and not is_frozen(entity)


class TargetSnapshot:
    """The active platforms and life forms of `world` at one moment.

    A guise hides no entity. Line of sight is tested later, for each crew.
    """

    def __init__(self, world: World) -> None:
        columns = world.columns()
        self._world = world
        self._keys = columns.key
        self._locations = columns.location_ecef_m
        kinds, self._domains = columns.type[:2]
        appearance = columns.appearance
        active_mask = (extract_damage_bits(appearance) != Damage.DESTROYED.value) & (appearance & FROZEN == 0)
        combatant_mask = active_mask & ((kinds == PLATFORM) | (kinds == LIFE_FORM))
        self._sides = _COMBAT_SIDE_BY_FORCE.take(columns.force) * combatant_mask
        self._capabilities = columns.capabilities
        self._index_cache: dict[object, SpatialIndex] = {}

    def get_enemies(self, side: int, domains: tuple[int, ...]) -> SpatialIndex:
        """Return the index of the entities in `domains` that are hostile to `side`. Side 0 has no enemies."""
        key = (side, domains)
        if key not in self._index_cache:
            is_hostile = self._sides * side == _FRIENDLY * _OPPOSING  # one of each, in either order
            is_selected_domain = np.zeros(256, bool)
            is_selected_domain[list(domains)] = True
            self._index_cache[key] = self._build_index(is_hostile & is_selected_domain.take(self._domains))
        return self._index_cache[key]

    def get_suppliers(self, side: int, capability: int) -> SpatialIndex:
        """Return the index of the entities of `side` that have the bit `capability`. Side 0 has no suppliers."""
        key = (side, capability)
        if key not in self._index_cache:
            is_ally = (self._sides == side) & (side != _NO_SIDE)
            self._index_cache[key] = self._build_index(is_ally & (self._capabilities & capability != 0))
        return self._index_cache[key]

    def _build_index(self, mask: Array) -> SpatialIndex:
        rows = mask.nonzero()[0]
        return SpatialIndex(self._world, self._keys[rows], take_rows(self._locations, rows))
