"""Finds the faults of reports that can be corrected: altitude spikes, time jitter and untyped flights.

Each rule has a form for a whole file, and one for a live track, which cannot wait for later reports.
"""

import math
from typing import Any

import numpy as np

from ....protocol.arrays import Array, Floats, Rows
from .reports import TrackPoint
from .speed_limits import apply_space_limit, compute_distance_m, estimate_short_distance_m

MIN_MOVING_SPEED_MPS = 10.0  # above this reported speed, a repeated position is stale
REPLACEABLE_TYPES = ("", "vehicle")  # the implied types that a flight overrides

_ALT_TOLERANCE_M = 200.0
_MAX_CLIMB_FRACTION = 1 / 3  # of the speed limit
_MEDIAN_OFFSETS = np.arange(-2, 3)
_MAX_JITTER_S = 3.0
_MAX_JITTER_PASSES = 8
_MAX_REPORTED_SPEED_RATIO = 1.5
_MIN_FLIGHT_SPEED_MPS = 100.0  # above that of high-speed trains
_MIN_FLIGHT_CLIMB_MPS = 15.0  # above that of downhill racers
_MIN_FLIGHT_FRACTION = 0.2  # of a track's steps, since GPS errors give a few fast ones
_MIN_LIVE_FLIGHT_STEPS = 3  # one outlier gives two fast steps


def find_altitude_spikes(times_s: Floats, alts_m: Floats, id_numbers: Rows, max_speeds_mps: Floats) -> Array:
    """Return the mask of the altitudes that cannot be reached from the median of their neighbours.

    The arguments have an item for each report, sorted by id and time.
    """
    is_spike = np.zeros(len(alts_m), bool)
    known = np.isfinite(alts_m).nonzero()[0]
    # A spike of one or two reports is next to a large step.
    step_indices = (np.abs(np.diff(alts_m[known])) > _ALT_TOLERANCE_M).nonzero()[0]
    candidates = np.union1d(step_indices, step_indices + 1)
    centres = known[candidates]
    windows = known[np.clip(candidates[:, None] + _MEDIAN_OFFSETS, 0, len(known) - 1)]
    windows = np.where(id_numbers[windows] == id_numbers[centres, None], windows, centres[:, None])
    intervals_s = np.abs(times_s[windows] - times_s[centres, None]).max(axis=1, initial=1.0)
    max_deviations_m = _compute_max_climb_m(intervals_s, max_speeds_mps[centres])
    is_spike[centres] = np.abs(alts_m[centres] - np.median(alts_m[windows], axis=1)) > max_deviations_m
    return is_spike


def compute_jitter_limits_mps(max_speeds_mps: Floats, alts_m: Floats, reported_speeds_mps: Floats) -> Floats:
    """Return for each report the highest speed at which it may be reached from one within `_MAX_JITTER_S`."""
    limits_mps: Floats = apply_space_limit(max_speeds_mps, alts_m)
    is_moving = reported_speeds_mps > MIN_MOVING_SPEED_MPS
    return np.where(is_moving, np.minimum(limits_mps, _MAX_REPORTED_SPEED_RATIO * reported_speeds_mps), limits_mps)


def find_jittered_reports(points: Floats, id_numbers: Rows, limits_mps: Floats, is_excluded: Array) -> Array:
    """Return the mask of the reports that follow another too soon, as when times are those of arrival.

    Each is near enough to be no outlier, but an entity that passed through both would exceed `limits_mps`.
    `points` (time_s, lat_deg, lon_deg and alt_m) and the other arguments are sorted by id and time.
    """
    times_s, lat_deg, lon_deg, _ = points
    is_jittered = np.zeros(len(times_s), bool)
    for _ in range(_MAX_JITTER_PASSES):
        kept = (~is_excluded & ~is_jittered).nonzero()[0]
        intervals_s = np.diff(times_s[kept])
        steps = ((intervals_s > 0) & (intervals_s < _MAX_JITTER_S) & (np.diff(id_numbers[kept]) == 0)).nonzero()[0]
        starts = kept[steps]
        ends = kept[steps + 1]
        distances_m = compute_distance_m(lat_deg[starts], lon_deg[starts], lat_deg[ends], lon_deg[ends])
        fast_steps = steps[distances_m > limits_mps[ends] * intervals_s[steps]]
        if not len(fast_steps):
            break
        # Only alternate reports of a run are removed in a pass, so that a sustained excess thins the track.
        run_starts = np.maximum.accumulate(np.where(np.diff(fast_steps, prepend=-2) > 1, fast_steps, 0))
        is_jittered[kept[fast_steps[(fast_steps - run_starts) % 2 == 0] + 1]] = True
    return is_jittered


def is_jittered(previous: TrackPoint, point: TrackPoint, limit_mps: float) -> bool:
    """Return whether the live `point` follows `previous` too soon, by the rule of `find_jittered_reports`."""
    interval_s = point.time_s - previous.time_s
    return 0 < interval_s < _MAX_JITTER_S and estimate_short_distance_m(previous, point) > limit_mps * interval_s


def find_flights(points: Floats, id_numbers: Rows, is_excluded: Array, resolution_s: float) -> Array:
    """Return the mask of the reports whose id has altitudes, and often moves or climbs faster than a land vehicle.

    The arguments are as for `find_jittered_reports`. `resolution_s` is that of the times.
    """
    kept = (~is_excluded & np.isfinite(points[3])).nonzero()[0]
    # Noise dominates shorter steps, so only the first report of each second is used.
    is_sample = (np.diff(np.floor(points[0, kept]), prepend=-np.inf) != 0) | (np.diff(id_numbers[kept], prepend=-1) > 0)
    samples = kept[is_sample]
    times_s, lat_deg, lon_deg, alts_m = points[:, samples]
    distances_m = compute_distance_m(lat_deg[:-1], lon_deg[:-1], lat_deg[1:], lon_deg[1:])
    is_fast = _is_flight_step(distances_m, np.diff(alts_m), np.maximum(np.diff(times_s), resolution_s))
    is_same_id = np.diff(id_numbers[samples]) == 0
    step_id_numbers = id_numbers[samples[1:]]
    id_count = int(id_numbers.max()) + 1
    fast_counts = np.bincount(step_id_numbers[is_same_id & is_fast], minlength=id_count)
    step_counts = np.bincount(step_id_numbers[is_same_id], minlength=id_count)
    is_flight: Array = (fast_counts > _MIN_FLIGHT_FRACTION * step_counts)[id_numbers]
    return is_flight


class AltitudeMonitor:
    """Finds the altitude spikes of a live track, and whether it is a flight. `point` is its first with a height."""

    __slots__ = ("_accepted", "_fast_count", "_previous", "_sample", "_second_previous", "_step_count", "is_flight")

    def __init__(self, point: TrackPoint) -> None:
        self.is_flight = False
        self._accepted = point  # the last that was not a spike
        self._previous = point
        self._second_previous = point
        self._sample = point  # the first accepted in the latest second
        self._step_count = 0
        self._fast_count = 0

    @property
    def has_spike(self) -> bool:
        """Whether the last point was a spike."""
        return self._previous is not self._accepted

    def is_reachable(self, point: TrackPoint, max_speed_mps: float) -> bool:
        """Return whether the height of `point` can be reached from the last accepted one."""
        max_climb_m = _compute_max_climb_m(max(point.time_s - self._accepted.time_s, 1.0), max_speed_mps)
        return bool(abs(point.height_m - self._accepted.height_m) <= max_climb_m)

    def is_on_trend(self, point: TrackPoint) -> bool:
        """Return whether the height of `point` continues those of the last two points, as in a rocket's climb."""
        climb_m = self._previous.height_m - self._second_previous.height_m
        interval_s = self._previous.time_s - self._second_previous.time_s
        expected_climb_m = climb_m * (point.time_s - self._previous.time_s) / interval_s if interval_s > 0 else 0.0
        return abs(point.height_m - self._previous.height_m - expected_climb_m) <= _ALT_TOLERANCE_M

    def add_point(self, point: TrackPoint, *, is_spike: bool) -> None:
        """Record the track's next `point`, which has a height."""
        if point.time_s != self._previous.time_s:
            self._second_previous = self._previous
        self._previous = point
        if is_spike:
            return
        self._accepted = point
        if self.is_flight or math.floor(point.time_s) == math.floor(self._sample.time_s):
            return
        distance_m = estimate_short_distance_m(self._sample, point)
        interval_s = max(point.time_s - self._sample.time_s, 1.0)
        if _is_flight_step(distance_m, point.height_m - self._sample.height_m, interval_s):
            self._fast_count += 1
        self._step_count += 1
        self._sample = point
        has_fast_fraction = self._fast_count > _MIN_FLIGHT_FRACTION * self._step_count
        self.is_flight = has_fast_fraction and self._fast_count >= _MIN_LIVE_FLIGHT_STEPS


def _compute_max_climb_m(interval_s: Any, max_speed_mps: Any) -> Any:
    return _ALT_TOLERANCE_M + _MAX_CLIMB_FRACTION * max_speed_mps * interval_s


def _is_flight_step(distance_m: Any, climb_m: Any, interval_s: Any) -> Any:
    return (distance_m > _MIN_FLIGHT_SPEED_MPS * interval_s) | (abs(climb_m) > _MIN_FLIGHT_CLIMB_MPS * interval_s)
