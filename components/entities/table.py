"""A growing table of numpy columns, with no gaps between its rows."""

from __future__ import annotations

import math
from typing import Annotated, Any

import numpy as np
from numpy.typing import DTypeLike

from ...protocol.arrays import Array, Rows, put_rows, take_rows, to_row_indices
from ...protocol.bulk.datagrams import as_bytes
from ..compiler import ArraySpec, kernel


class Column:
    """Declares a value for every row of a table. It takes no memory in a table that never uses it.

    Create one at module level, and use `world.local[column]` or `world.remote[column]` for its writable array, whose
    values follow their entities. As a class attribute of a `Table`, it reads as that table's array.
    """

    def __init__(self, width: int | None = None, dtype: DTypeLike = np.float64, fill: Any = 0) -> None:
        """Declare a column of shape (n,), or (`width`, n) if `width` is given.

        Args:
            width: The length of each row's vector, or None for a scalar.
            dtype: The numpy type of the values.
            fill: The value in a new row.
        """
        self.shape = () if width is None else (width,)
        self.dtype = np.dtype(dtype)
        self.fill = fill

    def __get__(self, table: Table | None, owner: type | None = None) -> Array:
        return self if table is None else table.get_array(self)  # type: ignore[return-value]

    def create_array(self, size: int) -> Array:
        """Return a new array of `size` rows that hold the fill value."""
        array = np.zeros((*self.shape, size), self.dtype)
        if self.fill != 0:
            array.fill(self.fill)
        return array


class Table:
    """A growable struct of arrays. Subclass it, with `Column` attributes, for rows that are not entities.

    Attributes:
        size: The number of rows.
    """

    def __init__(self) -> None:
        self.size = 0
        self._capacity = 0
        self._storage: dict[Column, Array] = {}  # rows beyond `size` hold the fill value
        self._views: dict[Column, Array] = {}
        # For `remove_row`: the storage and the fill value of each column, as bytes unless it holds objects.
        self._byte_columns: list[tuple[Array, Array]] = []
        self._object_columns: list[tuple[Array, Any]] = []

    def get_array(self, column: Column) -> Array:
        """Return the writable array of `column`, with rows on the last axis, valid until a row is added or removed."""
        view = self._views.get(column)
        if view is None:
            view = self.get_storage(column)[..., : self.size]
            self._views[column] = view
        return view

    def get_storage(self, column: Column) -> Array:
        """Return the contiguous array behind `column`, which has unused rows beyond `size`. Kernels take this."""
        storage = self._storage.get(column)
        if storage is None:
            storage = column.create_array(self._capacity)
            self._add_storage(column, storage)
        return storage

    def append_rows(self, count: int) -> int:
        """Append `count` rows that hold each column's fill value, and return the index of the first."""
        first = self.size
        if first + count > self._capacity:
            self._reallocate(max(first + count, first + first // 4 + 64))
        self.size += count
        self._views.clear()
        return first

    def remove_and_compact(self, rows: Rows) -> Rows:
        """Remove the distinct `rows` by moving the last rows into the gaps, and return the gaps that were filled."""
        rows = to_row_indices(rows, self.size)
        size = self.size - len(rows)
        gaps = rows[rows < size]
        is_moved = np.ones(len(rows), bool)
        is_moved[rows[rows >= size] - size] = False
        moved_rows = is_moved.nonzero()[0] + size
        for column, array in self._storage.items():
            items = _view_items(array)
            put_rows(items, gaps, take_rows(items, moved_rows))
            items[..., size : self.size] = _view_items(column.create_array(1))
        self._truncate(size)
        return gaps

    def remove_row(self, row: int) -> None:
        """Remove `row` by moving the last row into it. For one row this is much faster than `remove_and_compact`."""
        last_row = self.size - 1
        if not 0 <= row <= last_row:
            raise IndexError(f"row must be from 0 to {last_row}, not {row}")
        for data, fill_bytes in self._byte_columns:
            _move_row(data, last_row, row, fill_bytes)
        for items, fill in self._object_columns:
            items[row] = items[last_row]
            items[last_row] = fill
        self._truncate(last_row)

    def _truncate(self, size: int) -> None:
        self.size = size
        self._views.clear()
        if size < self._capacity // 4 - 1024:
            self._reallocate(2 * size)

    def _add_storage(self, column: Column, storage: Array) -> None:
        self._storage[column] = storage
        if column.dtype.hasobject:
            self._object_columns.append((storage.T, column.create_array(1).T[0]))
        else:
            data = storage.view(np.uint8).reshape(math.prod(column.shape), self._capacity, column.dtype.itemsize)
            self._byte_columns.append((data, column.create_array(1).reshape(-1)[:1].view(np.uint8)))

    def _reallocate(self, capacity: int) -> None:
        self._capacity = capacity
        self._views.clear()
        self._byte_columns.clear()
        self._object_columns.clear()
        for column, old_storage in self._storage.items():
            storage = column.create_array(capacity)
            _view_items(storage)[..., : self.size] = _view_items(old_storage)[..., : self.size]
            self._add_storage(column, storage)


def _view_items(array: Array) -> Array:
    """Return `array` in the form that copies fastest: numpy copies a record field by field."""
    return as_bytes(array) if array.dtype.names and not array.dtype.hasobject else array


@kernel
def _move_row(
    data: Annotated[Array, ArraySpec(np.uint8, 3)],
    source_row: int,
    target_row: int,
    fill_bytes: Annotated[Array, ArraySpec(np.uint8, is_read_only=True)],
) -> None:
    """Copy a row in each plane of `data`, whose axes are plane, row and byte, and then fill the source."""
    for plane in range(len(data)):
        source = data[plane, source_row]
        target = data[plane, target_row]
        if source_row != target_row:  # a copy onto itself is not vectorised
            for offset in range(len(source)):
                target[offset] = source[offset]
        for offset in range(len(source)):
            source[offset] = fill_bytes[offset]
