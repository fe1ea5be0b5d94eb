"""Allocates the ids of local entities."""

import math
from array import array
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ...protocol import EntityId
from ...protocol.bulk.keys import to_entity_key

_NUMBER_COUNT = 0xFFFD  # 0 is no entity, and 0xFFFE and 0xFFFF are reserved
_MAX_APPLICATION = 0xFFFE


class EntityIdAllocator:
    """Allocates entity numbers in rotation, so that an id is reused as late as possible, and never within the timeout.

    When an application's numbers run out, it continues with those of the next application.
    """

    def __init__(self, exercise: int, origin: EntityId) -> None:
        self._origin = origin
        self._first_key = to_entity_key(exercise, origin)
        self._free_times = array("d")  # by slot: when it can be allocated. Each application has `_NUMBER_COUNT` slots.
        self._next_slot = 0

    def is_own_key(self, key: Any) -> Any:
        """Return whether `key`, or each of an array of keys, is in an application from which ids were allocated."""
        application_index = (key - self._first_key) >> 16
        return (application_index >= 0) & (application_index < len(self._free_times) // _NUMBER_COUNT)

    def allocate_key(self, now: float, is_in_use: Callable[[int], object]) -> int:
        """Allocate an entity key for which `is_in_use` is false. Raises OverflowError if there is none."""
        while True:
            slot = self._next_slot
            if slot >= len(self._free_times) or self._free_times[slot] > now:
                slot = self._find_free_slot(now)
            self._next_slot = slot + 1
            self._free_times[slot] = math.inf
            key = self._first_key + (slot // _NUMBER_COUNT << 16) + slot % _NUMBER_COUNT + 1
            if not is_in_use(key):
                return key

    def allocate_keys(self, count: int, now: float, is_in_use: Callable[[int], object]) -> list[int]:
        """Call `allocate_key` `count` times. On OverflowError, no key stays allocated."""
        keys: list[int] = []
        first_slot = self._next_slot
        try:
            for _ in range(count):
                keys.append(self.allocate_key(now, is_in_use))
        except OverflowError:
            self.release_keys(keys, now)
            self._next_slot = first_slot
            raise
        return keys

    def release_keys(self, keys: Sequence[int], free_time: float) -> None:
        """Let `keys` be allocated again from `free_time` on. Keys from other applications are ignored."""
        application_indices, numbers = np.divmod(np.array(keys, np.int64) - self._first_key, 1 << 16)
        slots = application_indices * _NUMBER_COUNT + numbers - 1
        is_own = (numbers >= 1) & (numbers <= _NUMBER_COUNT) & (slots >= 0) & (slots < len(self._free_times))
        np.frombuffer(self._free_times)[slots[is_own]] = free_time

    def _find_free_slot(self, now: float) -> int:
        is_free = np.frombuffer(self._free_times) <= now
        if is_free[self._next_slot :].any():
            return self._next_slot + int(is_free[self._next_slot :].argmax())
        if is_free.any():
            return int(is_free.argmax())
        if self._origin.application + len(is_free) // _NUMBER_COUNT > _MAX_APPLICATION:
            raise OverflowError("the node has run out of entity ids; give it a lower application number")
        self._free_times += array("d", [-math.inf]) * _NUMBER_COUNT
        return len(is_free)
