"""Moves vectors and quaternions between records or columns and the tuples that formulas take."""

from typing import Any

import numpy as np

from ...protocol.arrays import Array
from ...protocol.spatial.formulas.elementary import Quaternion, Vector


def make_record_dtype(**fields: Any) -> np.dtype[Any]:
    """Return an aligned structured dtype, whose items have their fields as attributes both in and outside kernels."""
    return np.dtype((np.record, np.dtype(list(fields.items()), align=True)))


def load_vector(field: Array) -> Vector:
    """Return the three items of `field` as a tuple."""
    return field[0], field[1], field[2]


def store_vector(field: Array, vector: Vector) -> None:
    """Copy `vector` into the three items of `field`."""
    field[0], field[1], field[2] = vector


def load_quaternion(field: Array) -> Quaternion:
    """Return the four items of `field` as a tuple."""
    return field[0], field[1], field[2], field[3]


def store_quaternion(field: Array, quaternion: Quaternion) -> None:
    """Copy `quaternion` into the four items of `field`."""
    field[0], field[1], field[2], field[3] = quaternion


def load_row_vector(column: Array, row: int) -> Vector:
    """Return the first three components of `row` of `column`, as float64."""
    return np.float64(column[0, row]), np.float64(column[1, row]), np.float64(column[2, row])


def store_row_vector(column: Array, row: int, vector: Vector) -> None:
    """Copy `vector` into the first three components of `row` of `column`."""
    column[0, row], column[1, row], column[2, row] = vector


def store_row_quaternion(column: Array, row: int, first: int, quaternion: Quaternion) -> None:
    """Copy `quaternion` into the four components from `first` on of `row` of `column`."""
    column[first, row], column[first + 1, row], column[first + 2, row], column[first + 3, row] = quaternion


def prefetch_row(columns: tuple[Array, ...], row: int) -> None:
    """Start to load `row` of each 1-D or 2-D column into the CPU's cache. This is only a hint, so any row is safe."""


def prefetch_record(records: Array, row: int, size: int) -> None:
    """Start loading the first `size` bytes of a record, as `prefetch_row` does. `row` may be out of range."""
