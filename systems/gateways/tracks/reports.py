"""A batch of track position reports, stored as columns."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ....protocol.arrays import Array, Floats, Rows
from ...terrain import Terrain

ON_GROUND_ALT = -np.inf  # the sentinel altitude of an aircraft that reports being on the ground
_NULL_VICINITY_DEG = 0.5
_TEXT_COLUMNS = ("id", "type", "force", "marking", "implied_type", "squawk")


class TrackPoint(NamedTuple):
    """The time and position of one report. `height_m` is above sea level, or NaN."""

    time_s: float
    lat_deg: float
    lon_deg: float
    height_m: float


class TrackReports(NamedTuple):
    """Position reports as columns of length n. A missing number is NaN, and a missing string is empty."""

    time_s: Floats  # Unix time, or elapsed time; while a table is being parsed, this has leading axes
    lat_deg: Floats
    lon_deg: Floats
    alt_m: Floats  # above sea level, or `ON_GROUND_ALT`
    id: Array
    type: Array  # stated by the report, in a form that `parse_type_or_force` accepts
    force: Array
    marking: Array  # of any length and script
    implied_type: Array  # from the source or its category, in the same form as `type`; the user's default overrides it
    squawk: Array  # the Mode 3/A code as four octal digits
    speed_mps: Floats  # over the ground
    course_deg: Floats  # over the ground, clockwise from true north
    climb_mps: Floats

    @classmethod
    def from_columns(cls, *, lat_deg: ArrayLike, **columns: ArrayLike) -> TrackReports:
        """Create a batch from sequences or scalars, which are named as the fields. Omitted columns are missing."""
        columns["lat_deg"] = lat_deg
        row_count = np.size(lat_deg)
        arrays = []
        for name in cls._fields:
            is_text = name in _TEXT_COLUMNS
            array = np.empty(row_count, object if is_text else np.float64)
            array[:] = columns.pop(name, "" if is_text else np.nan)
            arrays.append(array)
        if columns:
            raise TypeError(f"TrackReports has no column named {', '.join(columns)}")
        return cls(*arrays)

    @classmethod
    def concatenate(cls, parts: Sequence[TrackReports]) -> TrackReports:
        """Join `parts` into one batch, in order."""
        return cls(*(np.concatenate(columns, axis=-1) for columns in zip(*parts, strict=True)))

    def select(self, selection: Array) -> TrackReports:
        """Return the reports chosen by `selection`, which is an array of indices or a mask."""
        return TrackReports(self.time_s[..., selection], *[column[selection] for column in self[1:]])

    def sort_by_track(self) -> tuple[Rows, Rows]:
        """Return the indices that sort the reports by id and then by time, and a number for the id of each, sorted."""
        ids = self.id.tolist()
        number_by_id = {track_id: number for number, track_id in enumerate(dict.fromkeys(ids))}
        # numpy sorts 16-bit integers in linear time.
        dtype = np.uint16 if len(number_by_id) < 1 << 16 else np.intp
        id_numbers = np.fromiter(map(number_by_id.__getitem__, ids), dtype, len(ids))
        order = self.time_s.argsort(kind="stable")
        order = order[id_numbers[order].argsort(kind="stable")]
        return order, id_numbers[order].astype(np.intp)

    def find_null_positions(self) -> Array:
        """Return the mask of the reports at exactly 0° N 0° E, which a receiver without a fix writes.

        The position is valid for an id that has other reports in its vicinity.
        """
        is_null: Array = (self.lat_deg == 0) & (self.lon_deg == 0)
        if is_null.any():
            is_near = ~is_null & (np.hypot(self.lat_deg, self.lon_deg) < _NULL_VICINITY_DEG)
            near_ids = set(self.id[is_near])
            is_null[is_null] = [track_id not in near_ids for track_id in self.id[is_null]]
        return is_null

    def compute_heights_m(self, terrain: Terrain) -> Floats:
        """Return a copy of `alt_m` in which `ON_GROUND_ALT` is replaced by the terrain's height above sea level."""
        heights_m = self.alt_m.copy()
        is_on_ground = self.alt_m == ON_GROUND_ALT
        if is_on_ground.any():
            lat_deg = self.lat_deg[is_on_ground]
            lon_deg = self.lon_deg[is_on_ground]
            heights_m[is_on_ground] = terrain(lat_deg, lon_deg) - terrain.sea_level(lat_deg, lon_deg)
        return heights_m
