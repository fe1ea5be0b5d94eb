"""The check of a whole file's reports, in any format. It finds the impossible rows, and signs of a misread file.

Besides impossible speeds and outlying times, these are omitted. The reason that a live feed counts is in parentheses.

- A repeat of the previous position while the entity moves at over 10 m/s. In a file this includes any position of the
  last 10 s. In a live feed the row still updates the other fields.
- A row under 3 s after another, if passing through both would exceed the speed limit, or 1.5 times a reported speed of
  over 10 m/s (`overtaken`).
- The altitude of one or two rows that imply a climb rate over a third of the speed limit (`altitude_spike`).

An untyped vehicle becomes an aircraft if it has altitudes, and a fifth of its steps exceed 100 m/s, or 15 m/s
vertically. The position 0, 0 is valid in a table if its track has other rows within 0.5°.
"""

from enum import Enum, auto
from itertools import pairwise, repeat
from typing import NamedTuple

import numpy as np

from ....protocol.arrays import Array, Floats, Rows
from ....protocol.timestamps import DAY_S
from .corrections import (
    MIN_MOVING_SPEED_MPS,
    REPLACEABLE_TYPES,
    compute_jitter_limits_mps,
    find_altitude_spikes,
    find_flights,
    find_jittered_reports,
)
from .gaps import compute_default_gap_s, estimate_interval_s
from .reports import TrackReports
from .speed_limits import apply_space_limit, compute_distance_m, compute_max_distance_m, get_max_speed_mps, is_reachable

_YEAR_S = 365 * DAY_S
_MAX_IMPOSSIBLE_FRACTION = 0.25
_MAX_SINGLE_ROW_FRACTION = 0.9
_MIN_SINGLE_ROW_TRACKS = 6
_MAX_HOLD_S = 2.0  # for which a logger repeats a GPS fix while it samples faster sensors
_MAX_COPY_LAG = 20  # in reports
_MAX_COPY_DELAY_S = 10.0
_MAX_STEP_CHANGE_M = 10.0  # between consecutive steps of one object that is sampled several times a second


class Symptom(Enum):
    """A sign that a file has been misread."""

    IMPOSSIBLE_SPEEDS = auto()
    INTERLEAVED_OBJECTS = auto()  # one track has the positions of several objects for each time
    ROUNDED_TIMES = auto()
    UNIQUE_IDS = auto()  # nearly every id has one row
    SHORT_GAP = auto()  # ids repeat, but the gap leaves nearly every track with one row


class Jump(NamedTuple):
    """An example of an impossible step."""

    track_id: str
    distance_m: float
    interval_s: float
    max_speed_mps: float


class CheckResult(NamedTuple):
    """The findings of `check_reports`. The masks have an item for each report."""

    gap_s: float
    is_stray: Array  # the time is far from those of nearly all other reports
    is_stale: Array  # it repeats a recent position of an entity that is moving
    is_impossible: Array
    is_jittered: Array
    is_alt_spike: Array
    is_flight: Array  # its track is too fast for a land vehicle; computed only if some report has no specific type
    first_jump: Jump | None
    symptom: Symptom | None
    id_count: int


class _Steps(NamedTuple):
    """Reports sorted by id and time. The last three columns have an item for each pair of consecutive reports."""

    order: Rows  # the index of each in the unsorted reports
    id_numbers: Rows
    points: Floats  # (4, n): time_s, lat_deg, lon_deg and alt_m
    is_same_id: Array
    interval_s: Floats
    distance_m: Floats


def check_reports(
    reports: TrackReports, default_type: str | None, gap_s: float | None, source_interval_s: float
) -> CheckResult:
    """Check `reports`, which are not empty.

    `default_type` and `gap_s` are the user's options, or None. `source_interval_s` is the reporting interval that the
    source's documentation gives, or 0.
    """
    is_stray = _find_stray_times(reports.time_s)
    steps = _build_steps(reports, *reports.sort_by_track(), is_stray)
    is_stale = _find_stale_positions(reports, steps)
    if is_stale.any():
        steps = _build_steps(reports, steps.order, steps.id_numbers, is_stale)
    is_later = steps.is_same_id & (steps.interval_s > 0)
    interval_s = estimate_interval_s(steps.interval_s[is_later], steps.id_numbers[1:][is_later])
    if gap_s is None:
        gap_s = compute_default_gap_s(max(interval_s, source_interval_s))
    is_same_track = steps.is_same_id & (steps.interval_s <= gap_s)

    max_speeds_mps = _compute_max_speeds_mps(reports, steps, default_type)
    resolution_s = _estimate_time_resolution_s(steps.points[0])
    max_distances_m = compute_max_distance_m(
        np.maximum(steps.interval_s, resolution_s), max_speeds_mps[1:], steps.points[3, 1:]
    )
    is_jump = is_same_track & (steps.distance_m > max_distances_m)
    is_impossible = np.zeros(len(is_stray), bool)
    exceeds_limit = steps.distance_m > apply_space_limit(max_speeds_mps[1:], steps.points[3, 1:]) * steps.interval_s
    exceeds_limit &= is_later & is_same_track
    if exceeds_limit.sum() > max(2, len(steps.order) / 2):
        # The tolerances allow for errors in single rows, and do not excuse a speed that is sustained.
        is_jump |= exceeds_limit
        is_impossible[steps.order[1:]] = is_jump
    else:
        is_impossible[steps.order] = _find_outliers(steps.points, is_same_track, is_jump, max_speeds_mps, resolution_s)
    first_jump = None
    if is_jump.any():
        index = int(is_jump.argmax())
        track_id = reports.id[steps.order[index]]
        first_jump = Jump(track_id, steps.distance_m[index], steps.interval_s[index], max_speeds_mps[index])

    symptom = _find_symptom(steps, is_same_track, int(is_impossible.sum()), resolution_s)
    id_count = int((~steps.is_same_id).sum()) + 1
    times_s, _, _, alts_m = steps.points
    jitter_limits_mps = compute_jitter_limits_mps(max_speeds_mps, alts_m, _fill_reported_speeds_mps(reports, steps))
    is_jittered, is_alt_spike, is_flight = np.zeros((3, len(is_stray)), bool)
    is_jittered[steps.order] = find_jittered_reports(
        steps.points, steps.id_numbers, jitter_limits_mps, is_impossible[steps.order]
    )
    is_alt_spike[steps.order] = find_altitude_spikes(times_s, alts_m, steps.id_numbers, max_speeds_mps)
    if not set(reports.implied_type.tolist()).isdisjoint(REPLACEABLE_TYPES):
        is_excluded = (is_impossible | is_alt_spike)[steps.order]
        is_flight[steps.order] = find_flights(steps.points, steps.id_numbers, is_excluded, resolution_s)
    return CheckResult(
        gap_s, is_stray, is_stale, is_impossible, is_jittered, is_alt_spike, is_flight, first_jump, symptom, id_count
    )


def _find_stray_times(times_s: Floats) -> Array:
    """Return the mask of the times beyond a long silence from the middle half, as when a clock was not yet set."""
    count = len(times_s)
    if count < 3 or np.ptp(times_s) <= DAY_S:
        return np.zeros(count, bool)
    sorted_times_s = np.sort(times_s)
    silences_s = np.diff(sorted_times_s)
    low_index = (count + 2) // 4
    high_index = count - 1 - low_index
    middle_span_s = sorted_times_s[high_index] - sorted_times_s[low_index]
    typical_silence_s = np.percentile(silences_s, 50, method="lower")
    indices = (silences_s > max(DAY_S, 10 * middle_span_s, 100 * typical_silence_s)).nonzero()[0]
    # Many rows that are days from the rest are another journey, but those that are years away are not.
    outer_counts = np.minimum(indices + 1, count - 1 - indices)
    indices = indices[(outer_counts <= max(1, count // 1000)) | (silences_s[indices] > _YEAR_S)]
    min_time_s = sorted_times_s[indices[indices < low_index].max(initial=-1) + 1]
    max_time_s = sorted_times_s[indices[indices >= high_index].min(initial=count - 1)]
    is_stray: Array = (times_s < min_time_s) | (times_s > max_time_s)
    return is_stray


def _find_stale_positions(reports: TrackReports, steps: _Steps) -> Array:
    """Return the mask of the reports that repeat a position from which the track later moves on.

    The entity is known to be moving from the reported speed, or from a fast step within `_MAX_HOLD_S`.
    """
    is_stale = np.zeros(len(reports.id), bool)
    is_repeat = steps.is_same_id & (steps.distance_m == 0)
    indices = (is_repeat & (steps.interval_s > 0)).nonzero()[0]
    change_indices = np.append((~is_repeat).nonzero()[0], len(is_repeat))
    next_changes = change_indices[change_indices.searchsorted(indices)]
    moves_on = np.append(steps.is_same_id, False)[next_changes]
    indices = indices[moves_on]
    next_changes = next_changes[moves_on]
    is_held = steps.points[0, next_changes + 1] - steps.points[0, indices] < _MAX_HOLD_S
    is_held &= steps.distance_m[next_changes] > MIN_MOVING_SPEED_MPS * steps.interval_s[next_changes]
    is_moving = reports.speed_mps[steps.order] > MIN_MOVING_SPEED_MPS
    is_stale[steps.order[indices[is_held | is_moving[indices + 1]] + 1]] = True
    if is_moving.any():
        is_stale[steps.order[is_moving & _find_late_copies(steps, is_repeat)]] = True
    return is_stale


def _find_late_copies(steps: _Steps, is_repeat: Array) -> Array:
    """Return the mask of the sorted reports that go back to a recent position, as when several receivers relay it."""
    times_s, lat_deg, lon_deg, _ = steps.points
    is_copy = np.zeros(len(times_s), bool)
    for lag in range(2, _MAX_COPY_LAG + 1):
        indices = (lat_deg[lag:] == lat_deg[:-lag]).nonzero()[0]
        is_same = (lon_deg[indices + lag] == lon_deg[indices]) & (
            steps.id_numbers[indices + lag] == steps.id_numbers[indices]
        )
        is_recent = times_s[indices + lag] - times_s[indices] <= _MAX_COPY_DELAY_S
        is_copy[indices[is_same & is_recent] + lag] = True
    is_copy[1:] &= ~is_repeat
    return is_copy


def _build_steps(reports: TrackReports, order: Rows, id_numbers: Rows, is_excluded: Array) -> _Steps:
    """Return the steps of `reports`. `order` and `id_numbers` are as `sort_by_track` gives them."""
    is_kept = ~is_excluded[order]
    order = order[is_kept]
    id_numbers = id_numbers[is_kept]
    points = np.array([column[order] for column in (reports.time_s, reports.lat_deg, reports.lon_deg, reports.alt_m)])
    distance_m = compute_distance_m(*points[1:3, :-1], *points[1:3, 1:])
    return _Steps(order, id_numbers, points, np.diff(id_numbers) == 0, np.diff(points[0]), distance_m)


def _compute_max_speeds_mps(reports: TrackReports, steps: _Steps, default_type: str | None) -> Floats:
    """Return for each sorted report the highest limit among the types that its id has."""
    types = reports.type.tolist()
    implied_types = reports.implied_type.tolist()
    if types.count(types[0]) == implied_types.count(implied_types[0]) == len(types):
        return np.full(len(steps.order), get_max_speed_mps(types[0], implied_types[0], default_type))
    limits_mps = np.fromiter(map(get_max_speed_mps, types, implied_types, repeat(default_type)), np.float64)
    limit_by_id_mps = np.zeros(steps.id_numbers.max() + 1)
    np.maximum.at(limit_by_id_mps, steps.id_numbers, limits_mps[steps.order])
    return limit_by_id_mps[steps.id_numbers]


def _fill_reported_speeds_mps(reports: TrackReports, steps: _Steps) -> Floats:
    """Return for each sorted report the last speed that its id has reported, or NaN."""
    speeds_mps = reports.speed_mps[steps.order]
    is_source = ~np.isnan(speeds_mps) | np.append(True, ~steps.is_same_id)
    return speeds_mps[np.maximum.accumulate(np.where(is_source, np.arange(len(speeds_mps)), 0))]


def _estimate_time_resolution_s(times_s: Floats) -> float:
    """Return 60 if all `times_s` are dates with whole minutes, or else 1."""
    return 60.0 if times_s[0] > _YEAR_S and not (times_s % 60).any() else 1.0


def _find_outliers(
    points: Floats, is_same_track: Array, is_jump: Array, max_speeds_mps: Floats, resolution_s: float
) -> Array:
    """Return the mask of the sorted `points` to leave out, so that no track has a jump.

    The longest run of a track without a jump is taken to be right, and is extended in both directions.
    """
    is_outlier = np.zeros(points.shape[1], bool)
    if is_jump.sum() > max(1000, 2 * _MAX_IMPOSSIBLE_FRACTION * len(is_outlier)):
        is_outlier[1:] = is_jump  # the file will be refused, so an exact answer is not worth its time
        return is_outlier
    track_starts = np.concatenate([[0], (~is_same_track).nonzero()[0] + 1, [len(is_outlier)]])
    run_starts = is_jump.nonzero()[0] + 1
    for track_index in np.unique(track_starts.searchsorted(run_starts, "right") - 1).tolist():
        start, end = track_starts[track_index : track_index + 2].tolist()
        inner_starts = run_starts[slice(*run_starts.searchsorted([start, end]))].tolist()
        runs = [range(*bounds) for bounds in pairwise([start, *inner_starts, end])]
        longest_index = max(range(len(runs)), key=lambda index: len(runs[index]))
        for outward_runs in (runs[longest_index:], [run[::-1] for run in runs[longest_index::-1]]):
            _mark_unreachable(points, outward_runs, float(max_speeds_mps[start]), resolution_s, is_outlier)
    return is_outlier


def _mark_unreachable(
    points: Floats, runs: list[range], max_speed_mps: float, resolution_s: float, is_outlier: Array
) -> None:
    """Set `is_outlier` for the points of `runs` that are unreachable from the last good one. The first run is good."""
    last_good = tuple(points[:, runs[0][-1]].tolist())
    for run in runs[1:]:
        for index in run:
            if is_reachable(last_good, tuple(points[:, index].tolist()), max_speed_mps, resolution_s):
                last_good = tuple(points[:, run[-1]].tolist())
                break
            is_outlier[index] = True


def _find_symptom(steps: _Steps, is_same_track: Array, impossible_count: int, resolution_s: float) -> Symptom | None:
    row_count = len(steps.order)
    times_s = steps.points[0]
    has_moved = steps.is_same_id & (steps.distance_m > 0)
    shared_time_count = (has_moved & (steps.interval_s == 0)).sum()
    has_shared_times = shared_time_count > 0 and shared_time_count >= has_moved.sum() / 2
    is_interleaved = (
        has_shared_times and steps.is_same_id.all() and _is_zigzag(steps.points[:, np.append(True, has_moved)])
    )
    has_coarse_times = resolution_s > 1 or (times_s[0] > _YEAR_S and not (times_s % 100).any())
    if has_shared_times and has_coarse_times and not is_interleaved:
        return Symptom.ROUNDED_TIMES
    if impossible_count > max(1, _MAX_IMPOSSIBLE_FRACTION * row_count) or 2 * impossible_count >= row_count:
        return Symptom.IMPOSSIBLE_SPEEDS
    if is_interleaved:
        return Symptom.INTERLEAVED_OBJECTS
    if np.ptp(times_s) > 0 and _has_mostly_single_rows(steps.is_same_id):
        return Symptom.UNIQUE_IDS
    if np.ptp(times_s) > 0 and _has_mostly_single_rows(is_same_track):
        return Symptom.SHORT_GAP
    return None


def _is_zigzag(points: Floats) -> bool:
    """Return whether `points` alternate between objects, and are not the evenly spaced positions of one."""
    lat_deg, lon_deg = points[1:3]
    if len(lat_deg) < 3:
        return bool(compute_distance_m(lat_deg[0], lon_deg[0], lat_deg[-1], lon_deg[-1]) > 5 * _MAX_STEP_CHANGE_M)
    predicted_lat_deg = 2 * lat_deg[1:-1] - lat_deg[:-2]
    predicted_lon_deg = 2 * lon_deg[1:-1] - lon_deg[:-2]
    errors_m = compute_distance_m(predicted_lat_deg.clip(-90, 90), predicted_lon_deg, lat_deg[2:], lon_deg[2:])
    step_m = np.median(compute_distance_m(lat_deg[:-1], lon_deg[:-1], lat_deg[1:], lon_deg[1:]))
    return bool(np.median(errors_m) > max(_MAX_STEP_CHANGE_M, step_m / 2))


def _has_mostly_single_rows(is_joined: Array) -> bool:
    """Return whether nearly all groups have one row. `is_joined` says whether each row and the next are in a group."""
    group_sizes = np.diff(np.concatenate([[-1], (~is_joined).nonzero()[0], [len(is_joined)]]))
    single_count = int((group_sizes == 1).sum())
    is_row_majority = 2 * single_count > len(is_joined)
    return is_row_majority and single_count >= max(_MIN_SINGLE_ROW_TRACKS, _MAX_SINGLE_ROW_FRACTION * len(group_sizes))
