"""Array type aliases, and indexing of columns whose last axis runs over entities."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array: TypeAlias = NDArray[Any]
Floats: TypeAlias = NDArray[np.float64]
Rows: TypeAlias = NDArray[np.intp]
RowSelector: TypeAlias = Rows | slice
_BLOCK_SIZE = 6000


def to_row_indices(rows: ArrayLike, row_count: int) -> Rows:
    """Return `rows`, which are indices or a mask of `row_count` rows, as indices. Raise IndexError for another mask."""
    array = np.asarray(rows)
    if array.dtype != bool:
        return array if array.size else array.astype(np.intp)
    if array.shape != (row_count,):
        raise IndexError(f"a mask of rows must have shape ({row_count},), not {array.shape}")
    return array.nonzero()[0]


def to_row_selector(mask: Array) -> RowSelector:
    """Return the rows of `mask` that are true; as a slice if all are, since indexing with that copies nothing."""
    return slice(None) if mask.all() else mask.nonzero()[0]


def take_rows(column: Array, rows: RowSelector) -> Array:
    """Return `column[..., rows]`. Taking one component at a time is twice as fast, and keeps each one contiguous."""
    if isinstance(rows, slice):
        return column[..., rows]
    rows = to_row_indices(rows, column.shape[-1])  # `take` would read a mask as the indices 0 and 1
    if column.strides[-1] != column.itemsize:  # a field of records, all of which `take` would copy first
        return np.ascontiguousarray(column[..., rows])
    if column.ndim == 1:
        return column.take(rows)
    return np.array([component.take(rows) for component in column])


def put_rows(column: Array, rows: RowSelector, values: Array) -> None:
    """Assign `column[..., rows] = values`, one component at a time, as `take_rows` reads."""
    if isinstance(rows, slice):
        column[..., rows] = values
    elif column.ndim == 1:
        column.put(rows, values)
    else:
        for axis in range(len(column)):
            column[axis][rows] = values[axis]


def expand_counts(counts: Array) -> tuple[Rows, Rows]:
    """Return the group index of each item, and its index within the group, for groups of `counts` items.

    For counts of 2, 0 and 3, the group indices are 0, 0, 2, 2, 2, and the item indices are 0, 1, 0, 1, 2.
    """
    group_indices = np.arange(len(counts)).repeat(counts)
    return group_indices, np.arange(len(group_indices)) - (counts.cumsum() - counts)[group_indices]


def split_blocks(count: int) -> list[slice]:
    """Split `count` rows into blocks that keep the temporary arrays of a long formula in the CPU cache."""
    return [slice(start, start + _BLOCK_SIZE) for start in range(0, count, _BLOCK_SIZE)]


def apply_blockwise(function: Callable[..., Floats], *columns: Array) -> Floats:
    """Return `function(*columns)`, computed one block at a time. `function` must treat each row independently."""
    count = columns[0].shape[-1]
    if count <= _BLOCK_SIZE:
        return function(*columns)
    results = [function(*(column[..., block] for column in columns)) for block in split_blocks(count)]
    return np.concatenate(results, axis=-1)


def list_distinct(numbers: Array) -> list[int]:
    """Return the distinct values of small non-negative `numbers`, in order. It is much faster than `np.unique`."""
    distinct: list[int] = np.bincount(numbers).nonzero()[0].tolist()
    return distinct


def find_smallest_indices(values: Array, count: int) -> Rows:
    """Return the indices of the `count` smallest `values`, in ascending order of value."""
    indices = values.argpartition(count)[:count] if len(values) > count else np.arange(len(values))
    return indices[values[indices].argsort()]
