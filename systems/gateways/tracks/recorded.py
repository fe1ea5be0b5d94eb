"""Plays recorded track reports. The end of each segment is known in advance, so interpolation adds no latency."""

import numpy as np

from ....components import Frame
from ....protocol.arrays import Array, Floats, Rows
from ...system import System
from ..interpolation import Fixes
from ..interpolation.event_queue import find_last_indices
from ..interpolation.segments import fit_segments, limit_velocity
from .reported_velocity import apply_reported_velocities
from .reports import TrackReports
from .track_entities import TrackEntityMap

_MAX_SPEED_RATIO = 2.0  # of the speed at a report to the mean speed of the slower adjacent segment
_MIN_BATCH_SIZE = 512  # segments are fitted ahead in batches, since fitting a few costs as much as fitting hundreds


class RecordedTracks(System):
    """Plays `reports`, which may be in any order, starting from the earliest.

    A gap of more than `gap_s` seconds ends a track. Its entity stays at its last position for one heartbeat.

    The path is a curve through every report, so it swings wide of a corner between distant reports. Of the reports that
    share a time, the last is used. A platform's power plant is on.
    """

    def __init__(self, reports: TrackReports, entity_map: TrackEntityMap, gap_s: float) -> None:
        self._entity_map = entity_map

        # Sort by id and then by time, and keep only the last of the reports that share both.
        order, id_numbers = reports.sort_by_track()
        is_kept = np.append((np.diff(id_numbers) != 0) | (np.diff(reports.time_s[order]) > 0), True)
        order = order[is_kept]
        times_s = reports.time_s[order] - reports.time_s.min()
        self._reports = reports  # unsorted, since sorting every column would delay the start
        self._report_order = order
        self._times_s = times_s

        is_track_end = np.append((np.diff(id_numbers[is_kept]) != 0) | (np.diff(times_s) > gap_s), True)
        self._track_indices = np.cumsum(is_track_end) - is_track_end
        heights_m = reports.compute_heights_m(entity_map.modeler.terrain)[order]
        self._heights_m = _interpolate_missing_heights(heights_m, times_s, self._track_indices)

        self._time_order = times_s.argsort(kind="stable")
        self._sorted_times_s = times_s[self._time_order]
        self._end_indices = self._time_order[is_track_end[self._time_order]]  # each track's last report, by time
        self._end_times_s = times_s[self._end_indices]
        self._played_count = 0
        self._removed_count = 0
        self.track_count = len(self._end_indices)
        self.duration_s = float(self._sorted_times_s[-1])

    def start(self, frame: Frame) -> None:
        """Map the time of the earliest report to `frame.now`."""
        self._start_time = frame.now
        self._fit_batch(_MIN_BATCH_SIZE)

    def process(self, frame: Frame) -> None:
        """Start the segments that are due, and remove the entities of tracks that have ended."""
        elapsed_s = frame.now - self._start_time + 1e-9
        if self._played_count < len(self._time_order) and self._sorted_times_s[self._played_count] <= elapsed_s:
            self._play_reports(frame, int(self._sorted_times_s.searchsorted(elapsed_s, "right")) - self._played_count)

        max_end_time_s = elapsed_s - frame.settings.heartbeat
        if self._removed_count < self.track_count and self._end_times_s[self._removed_count] < max_end_time_s:
            ended_count = int(self._end_times_s.searchsorted(max_end_time_s))
            ended_tracks = self._track_indices[self._end_indices[self._removed_count : ended_count]]
            self._entity_map.remove_entities(frame, ended_tracks.tolist())
            self._removed_count = ended_count

    def _play_reports(self, frame: Frame, count: int) -> None:
        """Play the next `count` reports: start the segment that follows the last one of each track."""
        if self._played_count + count > self._batch_offset + len(self._batch_segments):
            self._fit_batch(max(count, _MIN_BATCH_SIZE))
        due_indices = self._time_order[self._played_count : self._played_count + count]
        selection = find_last_indices(self._track_indices[due_indices])
        indices = due_indices[selection]
        batch_indices = selection + (self._played_count - self._batch_offset)
        self._played_count += count

        rows = self._entity_map.sync_entities(
            frame,
            self._track_indices[indices].tolist(),
            self._reports.select(self._report_order[indices]),
            has_altitude=~np.isnan(self._heights_m[indices]),
            get_spawn_fixes=lambda: self._batch_starts.select(batch_indices),
        )
        is_alive = rows >= 0
        self._entity_map.modeler.set_segments(frame, rows[is_alive], self._batch_segments.take(batch_indices[is_alive]))

    def _fit_batch(self, count: int) -> None:
        """Fit the segments that follow the next `count` reports.

        After its last report a track is stationary, unless that is its only one and states a velocity.
        """
        indices = self._time_order[self._played_count : self._played_count + count]
        end_indices = self._get_adjacent_indices(indices, 1)
        previous_indices = self._get_adjacent_indices(indices, -1)
        before_start = self._get_fixes(previous_indices)
        start = self._get_fixes(indices)
        end = self._get_fixes(end_indices)
        after_end = self._get_fixes(self._get_adjacent_indices(end_indices, 1))
        start = start._replace(velocity=_estimate_velocity(before_start, start, end))
        end = end._replace(velocity=_estimate_velocity(start, end, after_end))
        is_track_end = end_indices == indices
        start.velocity[:, is_track_end] = 0
        end.velocity[:, is_track_end] = 0
        is_only_report = is_track_end & (previous_indices == indices)
        if is_only_report.any():
            reports = self._reports.select(self._report_order[indices[is_only_report]])
            velocity = apply_reported_velocities(start.select(is_only_report), reports).velocity
            start.velocity[:, is_only_report] = velocity
            end.velocity[:, is_only_report] = velocity
        self._batch_offset = self._played_count  # the index in `_time_order` of the batch's first report
        self._batch_starts = start
        self._batch_segments = fit_segments(start, end)

    def _get_adjacent_indices(self, indices: Rows, step: int) -> Rows:
        """Return the index of the next (`step` 1) or previous (-1) report of each track, or the same if it has none."""
        adjacent = np.clip(indices + step, 0, len(self._track_indices) - 1)
        return np.where(self._track_indices[adjacent] == self._track_indices[indices], adjacent, indices)

    def _get_fixes(self, indices: Rows) -> Fixes:
        report_indices = self._report_order[indices]
        times = self._start_time + self._times_s[indices]
        heights_m = np.nan_to_num(self._heights_m[indices])
        return Fixes.from_geodetic(
            times, self._reports.lat_deg[report_indices], self._reports.lon_deg[report_indices], heights_m
        )


def _estimate_velocity(previous: Fixes, current: Fixes, following: Fixes) -> Floats:
    """Return the velocity at `current` of the parabola through three fixes, limited next to a stop.

    Where a neighbouring fix does not exist, pass `current` again.
    """
    incoming_s = current.time - previous.time
    outgoing_s = following.time - current.time
    backward_difference = (current.position - previous.position) / (incoming_s + 1e-30)
    forward_difference = (following.position - current.position) / (outgoing_s + 1e-30)
    incoming_velocity = np.where(incoming_s > 0, backward_difference, forward_difference)
    outgoing_velocity = np.where(outgoing_s > 0, forward_difference, backward_difference)
    velocity = (incoming_velocity * outgoing_s + outgoing_velocity * incoming_s) / (incoming_s + outgoing_s + 1e-30)
    velocity = limit_velocity(velocity, incoming_velocity, _MAX_SPEED_RATIO)
    return limit_velocity(velocity, outgoing_velocity, _MAX_SPEED_RATIO)


def _interpolate_missing_heights(heights_m: Floats, times_s: Floats, track_indices: Array) -> Floats:
    """Fill each NaN of `heights_m` in place from the same track's heights, if it has any. Return `heights_m`."""
    known = (~np.isnan(heights_m)).nonzero()[0]
    missing = np.isnan(heights_m).nonzero()[0]
    if len(known) and len(missing):
        insertion_indices = known.searchsorted(missing)
        before = known[np.maximum(insertion_indices - 1, 0)]
        after = known[np.minimum(insertion_indices, len(known) - 1)]
        before = np.where(track_indices[before] == track_indices[missing], before, after)
        after = np.where(track_indices[after] == track_indices[missing], after, before)
        fraction = (times_s[missing] - times_s[before]) / np.maximum(times_s[after] - times_s[before], 1e-9)
        interpolated_m = heights_m[before] + (heights_m[after] - heights_m[before]) * fraction
        heights_m[missing] = np.where(track_indices[before] == track_indices[missing], interpolated_m, np.nan)
    return heights_m
