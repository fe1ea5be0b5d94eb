"""The columns of the entity list, which are copied less often than a scene, and less often the more rows they have."""

import math
import time
from typing import NamedTuple

import numpy as np

from ....components import Frame
from ....protocol.arrays import Array, Floats
from ....protocol.spatial.geoid import SeaLevel
from ....protocol.spatial.vectors import norm
from .scene import MAX_DETAILED_ENTITIES, Scene

_MIN_INTERVAL_S = 0.5
_INTERVAL_PER_ENTITY_S = 1e-5


class EntityColumns(NamedTuple):
    """Some columns of a `Scene`, with the speed of every entity."""

    key: Array
    raw_marking: Array
    force: Array
    appearance: Array
    type_code: Array
    alt_type_code: Array
    location_ecef_m: Floats
    speed_mps: Floats
    sea_level: SeaLevel


class EntityColumnSampler:
    """Gives the same `EntityColumns` for successive scenes, until new ones are due."""

    def __init__(self) -> None:
        self._columns: EntityColumns | None = None
        self._next_sample_time = -math.inf

    def sample_scene(self, frame: Frame, scene: Scene) -> EntityColumns:
        """Return the columns for `scene`, which is that of `frame`. In a small one, a join or departure renews them."""
        columns = self._columns
        is_small = columns is not None and min(len(columns.key), len(scene)) <= MAX_DETAILED_ENTITIES
        is_due = time.monotonic() >= self._next_sample_time
        if columns is None or is_due or (is_small and not np.array_equal(columns.key, scene.key)):
            tables = (frame.world.local, frame.world.remote)
            columns = EntityColumns(
                scene.key,
                scene.raw_marking,
                scene.force,
                scene.appearance,
                scene.type_code,
                scene.alt_type_code,
                scene.location_ecef_m,
                np.concatenate([norm(table.get_velocities()) for table in tables]),
                scene.sea_level,
            )
            self._columns = columns
            self._next_sample_time = time.monotonic() + _MIN_INTERVAL_S + _INTERVAL_PER_ENTITY_S * len(scene)
        return columns
