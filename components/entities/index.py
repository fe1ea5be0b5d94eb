"""A hash table from 64-bit keys to rows, in an array: open addressing with linear probing."""

import os
from typing import Annotated, TypeAlias

import numpy as np

from ...protocol.arrays import Array, Rows
from ..compiler import ArraySpec, IndexArray, kernel

NO_ROW = -1
_KEY = 0
_ROW = 1  # NO_ROW in an empty slot
_MIN_SLOT_COUNT = 16

# Simple tabulation hashing, with a random number for each value of each byte of a key. Probe sequences are then short
# for any set of keys, so a sender cannot choose entity ids that collide.
HASH_SEEDS = np.frombuffer(os.urandom(8 * 256 * 4), np.uint32).reshape(8, 256)

Seeds: TypeAlias = Annotated[Array, ArraySpec(np.uint32, 2, is_read_only=True)]
Slots: TypeAlias = Annotated[Array, ArraySpec(np.int64, 2)]  # of shape (a power of two, 2)
_Keys: TypeAlias = Annotated[Array, ArraySpec(np.int64, is_contiguous=False, is_read_only=True)]


class Index:
    """A mapping from int64 keys to rows, which can also look up an array of keys. It is at most half full.

    Attributes:
        slots: The table, which a kernel passes to `look_up_row` with `HASH_SEEDS`. It is replaced when it grows.
    """

    __slots__ = ("_count", "_max_count", "slots")

    def __init__(self) -> None:
        self._count = 0
        self._allocate_slots(_MIN_SLOT_COUNT)

    def __len__(self) -> int:
        return self._count

    def __setitem__(self, key: int, row: int) -> None:
        if _insert_key(self.slots, HASH_SEEDS, key, row):
            self._count += 1
            if self._count > self._max_count:
                old_slots = self.slots
                self._allocate_slots(2 * len(old_slots))
                _copy_keys(self.slots, HASH_SEEDS, old_slots)

    def __delitem__(self, key: int) -> None:
        if not _delete_key(self.slots, HASH_SEEDS, key):
            raise KeyError(key)
        self._count -= 1

    def get(self, key: int) -> int | None:
        """Return the row of `key`, or None if it is absent."""
        if not self._count:
            return None
        try:
            row = _find_row(self.slots, HASH_SEEDS, key)
        except OverflowError:  # `key` is not an int64
            return None
        return None if row == NO_ROW else row

    def find_rows(self, keys: Array) -> Rows:
        """Return the row of each of the int64 `keys`, or `NO_ROW` where it is absent."""
        if not self._count:
            return np.full(len(keys), NO_ROW, np.intp)
        rows = np.empty(len(keys), np.intp)
        _find_rows(self.slots, HASH_SEEDS, keys, rows)
        return rows

    def _allocate_slots(self, slot_count: int) -> None:
        self.slots = np.full((slot_count, 2), NO_ROW, np.int64)
        self._max_count = slot_count // 2


def _compute_hash(seeds: Array, key: int) -> np.int64:
    result = np.int64(0)
    for byte_index in range(8):
        result ^= seeds[byte_index, (key >> 8 * byte_index) & 0xFF]
    return result


def _find_slot(slots: Array, seeds: Array, key: int) -> np.int64:
    """Return the slot that holds `key`, or else the empty slot at which its probe sequence ends."""
    mask = len(slots) - 1
    slot = _compute_hash(seeds, key) & mask
    while slots[slot, _ROW] != NO_ROW and slots[slot, _KEY] != key:
        slot = (slot + 1) & mask
    return slot


def look_up_row(slots: Array, seeds: Array, key: int) -> int:
    """Return the row of `key`, or `NO_ROW` if it is absent. This is for kernels."""
    return int(slots[_find_slot(slots, seeds, key), _ROW])


@kernel
def _find_row(slots: Slots, seeds: Seeds, key: int) -> int:
    return look_up_row(slots, seeds, key)


@kernel
def _find_rows(slots: Slots, seeds: Seeds, keys: _Keys, rows: IndexArray) -> None:
    for index in range(len(keys)):
        rows[index] = look_up_row(slots, seeds, keys[index])


@kernel
def _insert_key(slots: Slots, seeds: Seeds, key: int, row: int) -> bool:
    """Map `key` to `row`, and return whether `key` is new."""
    slot = _find_slot(slots, seeds, key)
    is_new = bool(slots[slot, _ROW] == NO_ROW)
    slots[slot, _KEY] = key
    slots[slot, _ROW] = row
    return is_new


@kernel
def _copy_keys(slots: Slots, seeds: Seeds, old_slots: Slots) -> None:
    for old_slot in range(len(old_slots)):
        if old_slots[old_slot, _ROW] != NO_ROW:
            slot = _find_slot(slots, seeds, old_slots[old_slot, _KEY])
            slots[slot, _KEY] = old_slots[old_slot, _KEY]
            slots[slot, _ROW] = old_slots[old_slot, _ROW]


@kernel
def _delete_key(slots: Slots, seeds: Seeds, key: int) -> bool:
    """Delete `key`, and return whether it was present. Later keys shift back into the gap, so it needs no tombstone."""
    gap = _find_slot(slots, seeds, key)
    if slots[gap, _ROW] == NO_ROW:
        return False
    mask = len(slots) - 1
    slot = (gap + 1) & mask
    while slots[slot, _ROW] != NO_ROW:
        probe_distance = (slot - _compute_hash(seeds, slots[slot, _KEY])) & mask
        if probe_distance >= (slot - gap) & mask:
            slots[gap, _KEY] = slots[slot, _KEY]
            slots[gap, _ROW] = slots[slot, _ROW]
            gap = slot
        slot = (slot + 1) & mask
    slots[gap, _ROW] = NO_ROW
    return True
