"""The text for entity keys, types and sides."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from functools import lru_cache
from itertools import starmap
from typing import NamedTuple

import numpy as np

from ...protocol import EntityId, EntityType, siso
from ...protocol.arrays import Array
from ...protocol.bulk.keys import to_entity_key, unpack_entity_id, unpack_id_numbers
from ...protocol.bulk.states import unpack_type_numbers
from ...protocol.constants import FORCES, get_side_index
from ...protocol.wire.markings import decode_marking
from .model import SIDES

SIDE_INDEX_BY_FORCE = np.array([SIDES.index(FORCES[get_side_index(force)]) for force in range(256)])
"""For each force id, its index in `SIDES`."""


class EntityName(NamedTuple):
    """An entity as a PDU refers to it. It has no marking or side if it sent no state, and no id if there is none."""

    id: str | None = None
    marking: str | None = None
    side: str | None = None


def to_optional_key(exercise: int, entity_id: EntityId) -> int | None:
    """Return the key of `entity_id`, or None if its number is 0, which means no entity or event."""
    return to_entity_key(exercise, entity_id) if entity_id.number else None


@lru_cache(maxsize=4096)
def describe_type(entity_type: EntityType) -> tuple[str, str]:
    """Return the dotted numbers of `entity_type`, and its SISO name or else those numbers."""
    return str(entity_type), siso.type_name(entity_type) or str(entity_type)


@lru_cache(maxsize=4096)
def describe_wire_type(wire_type: bytes) -> tuple[str, str]:
    """Return what `describe_type` does, for the 8 bytes of an entity type."""
    return describe_type(EntityType(*unpack_type_numbers(np.frombuffer(wire_type, np.uint8)).ravel().tolist()))


def name_lifetimes(records: Array) -> list[EntityName]:
    """Return the name in each of the lifetime `records`."""
    return list(starmap(EntityName, _iter_name_fields(records)))


def _iter_name_fields(records: Array) -> Iterator[tuple[str, str, str]]:
    entity_ids = map("{}:{}:{}".format, *unpack_id_numbers(records["key"]).tolist())
    markings = [decode_marking(raw).strip(" ") for raw in records["marking"].tolist()]
    sides = map(SIDES.__getitem__, SIDE_INDEX_BY_FORCE[records["force"]].tolist())
    return zip(entity_ids, markings, sides, strict=True)


class EntityDirectory:
    """Finds the name that an entity key had at a time, in the lifetime `records` of a `LifetimeLog`."""

    def __init__(self, records: Array) -> None:
        # A key's rows are in order of time, and the stable sort keeps that. Row 0 is the placeholder.
        self.sorted_rows = records["key"][1:].argsort(kind="stable") + 1
        self._sorted_keys: list[int] = records["key"][self.sorted_rows].tolist()
        self._sorted_starts_s: list[float] = records["start_s"][self.sorted_rows].tolist()
        self.names_by_row = list(_iter_name_fields(records))
        """The id, marking and side of each lifetime."""

    def find_name(self, key: int | None, time_s: float) -> EntityName:
        """Return the name of `key` in its last lifetime that began by `time_s`, or else in its first."""
        if key is None:
            return EntityName()
        start = bisect_left(self._sorted_keys, key)
        end = bisect_right(self._sorted_keys, key, start)
        if start == end:
            return EntityName(str(unpack_entity_id(key)))
        index = bisect_right(self._sorted_starts_s, time_s, start + 1, end) - 1
        return EntityName(*self.names_by_row[self.sorted_rows.item(index)])
