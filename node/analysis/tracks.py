"""Keeps a bounded sample of the entities' positions, for plots."""

import numpy as np

from ...protocol.arrays import Array, Floats, Rows
from ...protocol.bulk.datagrams import select_records

_POINT_DTYPE = np.dtype([("row", "i4"), ("time_s", "f8"), ("previous_s", "f8"), ("lat_deg", "f8"), ("lon_deg", "f8")])
_MAX_POINTS = 200_000
_INITIAL_INTERVAL_S = 0.125


class TrackSampler:
    """Keeps each track's first point, and its first in each interval. The interval doubles to stay within a limit."""

    def __init__(self) -> None:
        self._interval_s = _INITIAL_INTERVAL_S
        self._points = bytearray()
        self._later_point_count = 0  # of the points that are not a track's first

    def get_points(self) -> Array:
        """Return a copy of the points, with the fields `row`, `lat_deg` and `lon_deg`. Each row's are in time order."""
        return np.frombuffer(bytes(self._points), _POINT_DTYPE)

    def add_points(self, rows: Rows, times_s: Floats, previous_times_s: Floats, geodetic: Floats) -> None:
        """Add positions, given the time of each one's predecessor in its track, which is -inf for the first."""
        indices = self._is_sampled(times_s, previous_times_s).nonzero()[0]
        points = np.empty(len(indices), _POINT_DTYPE)
        for name, column in zip(
            _POINT_DTYPE.names or (), (rows, times_s, previous_times_s, *geodetic[:2]), strict=True
        ):
            points[name] = column[indices]
        self._append_points(points)
        while self._later_point_count > _MAX_POINTS:
            points = self.get_points()
            self._interval_s *= 2
            self._points.clear()
            self._later_point_count = 0
            self._append_points(select_records(points, self._is_sampled(points["time_s"], points["previous_s"])))

    def _is_sampled(self, times_s: Floats, previous_times_s: Floats) -> Array:
        mask: Array = np.floor(times_s / self._interval_s) != np.floor(previous_times_s / self._interval_s)
        return mask

    def _append_points(self, points: Array) -> None:
        self._points += points.tobytes()
        self._later_point_count += int(np.count_nonzero(np.isfinite(points["previous_s"])))
