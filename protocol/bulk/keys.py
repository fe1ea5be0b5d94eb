"""Entity keys: an exercise and an entity id, packed into one integer."""

from __future__ import annotations

from typing import Any, TypeVar

import numpy as np

from .. import EntityId
from ..arrays import Array

_Key = TypeVar("_Key", int, Array)

ID_MASK = (1 << 48) - 1
"""Selects the entity id of a key, without the exercise."""


def to_entity_key(exercise: int, entity_id: EntityId) -> int:
    """Pack `exercise` and `entity_id` into one integer, in the format of `EntityStates.key`."""
    return exercise << 48 | entity_id.site << 32 | entity_id.application << 16 | entity_id.number


def extract_exercise(key: _Key) -> _Key:
    """Return the exercise of `key`, or of each key in an array."""
    return key >> 48


def unpack_entity_id(key: int) -> EntityId:
    """Return the entity id in `key`, without the exercise."""
    return EntityId(key >> 32 & 0xFFFF, key >> 16 & 0xFFFF, key & 0xFFFF)


def unpack_id_numbers(keys: Array) -> Array:
    """Return the site, application and number of each key, in shape (3, n)."""
    numbers: Array = keys >> np.array([[32], [16], [0]]) & 0xFFFF
    return numbers


def compute_entity_keys(records: Array, id_field: str = "entity_id") -> Array:
    """Return the key of each of `records`, which have the fields `exercise` and `id_field`."""
    fields: Any = records.dtype.fields
    id_offset = fields[id_field][1]
    # Read the id's 6 bytes as the low 48 bits of one big-endian integer.
    keys: Array = records.getfield(">i8", id_offset - 2) & ID_MASK
    keys |= records["exercise"].astype(np.int64) << 48
    return keys
