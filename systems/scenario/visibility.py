"""Which enemies each crew can detect over the terrain."""

from collections.abc import Mapping, Sequence

import numpy as np

from ...components import Entity, World
from ...protocol.arrays import take_rows
from ...protocol.constants import SUBSURFACE
from ..common.entity_queries import gather_entity_columns
from ..terrain import compute_line_of_sight


def find_visible_enemies(world: World, candidates: Mapping[Entity, Sequence[Entity]]) -> dict[Entity, set[Entity]]:
    """Return, for each observer in `candidates`, those of its enemies that it detects.

    All lines are tested in one call, whose fixed cost is that of hundreds of lines. A submarine detects and is detected
    by sonar, which needs no line of sight.
    """
    visible: dict[Entity, set[Entity]] = {observer: set() for observer in candidates}
    observers = [observer for observer, enemies in candidates.items() for _ in enemies]
    if not observers:
        return visible
    enemies = [enemy for enemies in candidates.values() for enemy in enemies]
    columns, indices = gather_entity_columns(world, observers + enemies)
    observer_locations, enemy_locations = np.split(take_rows(columns.location_ecef_m, indices), 2, axis=1)
    is_detected = compute_line_of_sight(world, observer_locations, enemy_locations)
    is_detected |= (columns.domain == SUBSURFACE)[indices].reshape(2, -1).any(axis=0)
    for index in is_detected.nonzero()[0].tolist():
        visible[observers[index]].add(enemies[index])
    return visible
