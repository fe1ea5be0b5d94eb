"""Plays a live track feed. Each entity is extrapolated from its last report, and steered to the next."""

import logging
import math
from collections.abc import Callable
from itertools import repeat
from typing import NamedTuple, Protocol

import numpy as np

from ....components import Frame
from ....protocol.arrays import Array, Floats
from ...system import System
from ..interpolation import Fixes
from ..interpolation.event_queue import EventQueue, find_last_indices
from .clock import CLOCK_TOLERANCE_S, FeedClock
from .corrections import (
    MIN_MOVING_SPEED_MPS,
    REPLACEABLE_TYPES,
    AltitudeMonitor,
    compute_jitter_limits_mps,
    is_jittered,
)
from .gaps import IntervalMeter, compute_default_gap_s
from .reported_velocity import apply_reported_velocities
from .reports import TrackPoint, TrackReports
from .speed_limits import get_max_speed_mps, is_reachable
from .track_entities import TrackEntityMap

log = logging.getLogger("disworld")

_MAX_TRACKS = 200_000
_MAX_QUEUED_REPORTS = 200_000
_END_DELAY_S = 1.0  # between the last report of a feed that has ended and the call of `on_done`
_MIN_ARRIVAL_INTERVAL_S = 1.0  # arrival times have too much jitter to give a velocity over a shorter interval
_MAX_ARRIVAL_DELAY_S = 10.0  # of a report with no time, in the buffers of a receiver or a pipe
_MAX_HOLD_S = 0.99  # for which a logger repeats a 1 Hz GPS fix while it samples faster sensors
_MAX_CONSISTENT_OUTLIERS = 2  # more in a row show that the track was wrong, and not they
_REPORT_COLUMN_COUNT = len(TrackReports._fields)
_ID_COLUMN_INDEX = TrackReports._fields.index("id")


class TrackFeed(Protocol):
    """A non-blocking source of reports. `ended` is true once it has reached the end of its input."""

    ended: bool

    @property
    def interval_s(self) -> float:
        """The reporting interval of the source, or 0 while it is unknown."""

    def poll_reports(self, frame: Frame) -> TrackReports | None:
        """Return the reports that have arrived, or None if there are none. Do not block."""


class _Track(NamedTuple):
    """A track's last report, and the earlier ones from which its velocity is estimated, on the node's clock."""

    last: TrackPoint
    origin: TrackPoint  # the velocity is the mean from here to `last`
    next_origin: TrackPoint  # replaces `origin` once a report is sufficiently later

    def add_point(self, point: TrackPoint, min_interval_s: float) -> "_Track":
        """Return the track after `point`, with an origin that is more than `min_interval_s` earlier if it has one."""
        if point.time_s - self.next_origin.time_s > min_interval_s:
            return _Track(point, self.next_origin, point)
        origin = point if self.origin is self.last else self.origin
        next_origin = point if point.time_s == self.next_origin.time_s else self.next_origin
        return _Track(point, origin, next_origin)

    def clear_heights(self) -> "_Track":
        """Return the track without heights, so that they give no climb rate."""
        return _Track(*(point._replace(height_m=math.nan) for point in self))


class LiveTracks(System):
    """Creates, steers and removes entities according to the reports from `feed`.

    Timestamps near the current time are treated as UTC. Any other feed starts now, and plays at the rate of its
    timestamps. A report whose time is NaN applies when it arrives. A track times out `gap_s` seconds after its last
    report, or if that is None, after a few of the feed's reporting intervals. A report that implies an impossible speed
    is rejected. `on_done` is called once the feed has ended and all its reports have been played.

    If the feed's clock changes, the tracks restart with a warning. Three consecutive reports that are rejected as
    `impossible_speed` but agree with each other restart their track. A report that is older than the gap, or ahead of
    those that follow it, is a `bad_time`, and one that is out of order is `overtaken`.
    """

    def __init__(
        self,
        feed: TrackFeed,
        entity_map: TrackEntityMap,
        gap_s: float | None,
        on_done: Callable[[], object] = lambda: None,
    ) -> None:
        self.on_done = on_done
        self._feed = feed
        self._entity_map = entity_map
        self._has_default_gap = gap_s is None
        self._gap_s = gap_s or compute_default_gap_s(0.0)
        self._clock = FeedClock(self._gap_s)
        self._interval_meter = IntervalMeter()
        self._altitude_monitors: dict[str, AltitudeMonitor] = {}
        self._outliers: dict[str, list[TrackPoint]] = {}  # a track's latest reports, if they are impossible
        self._latest_report_at = -np.inf  # the latest accepted report with a timestamp, on the node's clock
        self._latest_arrival_at = -np.inf  # the latest one without
        self._batch_max_time_s = -np.inf  # of the last batch polled, on the feed's clock
        self._batch_median_time_s = -np.inf
        self._report_queue = EventQueue()  # ordered by the feed's clock
        self._segment_queue = EventQueue()  # ordered by the node's clock; the columns of `TrackReports`, then `Fixes`
        self._tracks: dict[str, _Track] = {}
        self._expiry_checked_at = 0.0

    def process(self, frame: Frame) -> None:
        """Poll the feed, apply the reports that are due, and remove the tracks that have timed out."""
        if len(self._report_queue) + len(self._segment_queue) >= _MAX_QUEUED_REPORTS:
            self._clock.discard_candidate_offset()
        else:
            self._poll_feed(frame)
        self._update_gap(frame)
        if len(self._report_queue) and self._latest_report_at < frame.now - self._gap_s:
            self._set_clock(frame, self._report_queue.next_due_at)

        for columns in self._report_queue.pop_due(frame.now + self._clock.offset_s + self._gap_s):
            reports = TrackReports(*columns)
            times = reports.time_s - self._clock.offset_s
            self._discard_future_reports(frame, reports.id, times)
            self._latest_report_at = max(self._latest_report_at, self._queue_segments(frame, reports, times))
        for columns in self._segment_queue.pop_due(frame.now):
            reports = TrackReports(*columns[:_REPORT_COLUMN_COUNT])
            fixes = Fixes(*columns[_REPORT_COLUMN_COUNT:])
            self._steer_entities(frame, reports, fixes)

        if frame.now >= self._expiry_checked_at + min(1.0, self._gap_s / 10):
            self._expire_tracks(frame)
        end_at = max(self._latest_report_at, self._latest_arrival_at) + _END_DELAY_S
        if self._feed.ended and not len(self._report_queue) and frame.now > end_at:
            self.on_done()

    def _poll_feed(self, frame: Frame) -> None:
        """Queue the reports that have arrived, and check the clock against their median timestamp."""
        reports = self._feed.poll_reports(frame)
        if not reports:
            return
        is_untimed = np.isnan(reports.time_s)
        if self._has_default_gap:
            self._interval_meter.add_reports(reports.id, np.where(is_untimed, frame.utc, reports.time_s))
            self._update_gap(frame)
        if is_untimed.any():
            self._queue_segments(frame, reports.select(is_untimed), np.full(is_untimed.sum(), frame.now))
            self._latest_arrival_at = frame.now
            if is_untimed.all():
                return
            reports = reports.select(~is_untimed)
        times_s = np.sort(reports.time_s)
        current_times_s = times_s[self._clock.is_current(frame, times_s)]
        sample_times_s = current_times_s if len(current_times_s) else times_s
        self._batch_max_time_s = times_s[-1]
        self._batch_median_time_s = sample_times_s[len(sample_times_s) // 2]
        if self._latest_report_at >= frame.now - self._gap_s:
            self._check_clock(frame)
        self._report_queue.add_entries(reports.time_s, *reports)

    def _update_gap(self, frame: Frame) -> None:
        """Set the default gap from the longer of the feed's stated and measured reporting intervals."""
        if self._has_default_gap:
            measured_interval_s = self._interval_meter.estimate_interval_s(frame.now)
            self._gap_s = compute_default_gap_s(max(self._feed.interval_s, measured_interval_s))
            self._clock.gap_s = self._gap_s

    def _set_clock(self, frame: Frame, first_time_s: float) -> None:
        """Synchronize the clock while no track is active, to skip a gap in a recording or follow a clock change."""
        is_current = self._clock.is_current(frame, self._batch_median_time_s)
        queued_span_s = self._batch_max_time_s - first_time_s
        if self._feed.ended:
            time_s = first_time_s
        elif is_current:
            time_s = self._batch_median_time_s
        elif queued_span_s < min(CLOCK_TOLERANCE_S, self._gap_s):
            time_s = self._batch_max_time_s
        else:
            time_s = first_time_s
        self._clock.sync_to(frame, time_s)

    def _check_clock(self, frame: Frame) -> None:
        """Reject far-future reports if the last batch confirms the clock. Restart all tracks if the clock changed."""
        if self._clock.check_offset(frame, self._batch_median_time_s):
            future_count = len(self._report_queue)
            if future_count:
                message = "a row's time was ahead of the feed's clock by more than --gap"
                frame.stats.count_rejected("bad_time", message, future_count)
                self._report_queue = EventQueue()
        elif not self._feed.ended and self._clock.detect_offset_change(frame, self._batch_median_time_s):
            previous_offset_s = self._clock.offset_s
            self._clock.sync_to(frame, self._batch_median_time_s)
            change_s = self._clock.offset_s - previous_offset_s
            log.warning("the feed's clock has changed by %+.0f s, so its tracks are restarted", change_s)
            self._entity_map.remove_entities(frame, self._tracks)
            self._tracks = {}
            self._outliers = {}
            self._altitude_monitors = {}
            self._segment_queue = EventQueue()
            self._latest_report_at = frame.now

    def _queue_segments(self, frame: Frame, reports: TrackReports, times: Floats) -> float:
        """Queue a segment to each valid report, and return the latest of their `times` on the node's clock."""
        heights_m = reports.compute_heights_m(self._entity_map.modeler.terrain)
        rows = zip(times.tolist(), reports.lat_deg.tolist(), reports.lon_deg.tolist(), heights_m.tolist(), strict=True)
        default_types = repeat(self._entity_map.default_type)
        max_speeds_mps = np.fromiter(map(get_max_speed_mps, reports.type, reports.implied_type, default_types), float)
        jitter_limits_mps = compute_jitter_limits_mps(max_speeds_mps, heights_m, reports.speed_mps)
        columns = (reports.id, np.isnan(reports.time_s), reports.speed_mps, max_speeds_mps, jitter_limits_mps)
        accepted_indices = []
        endpoints: list[float] = []
        for index, arguments in enumerate(
            zip(map(TrackPoint._make, rows), *map(np.ndarray.tolist, columns), strict=True)
        ):
            track = self._update_track(frame, *arguments)
            if track:
                accepted_indices.append(index)
                endpoints += track.origin + track.last
        if not accepted_indices:
            return -math.inf

        # Each is (4, n), with the fields of `TrackPoint`.
        starts, ends = np.array(endpoints).reshape(len(accepted_indices), 2, -1).transpose(1, 2, 0)
        accepted = reports.select(np.array(accepted_indices))
        self._set_flight_types(accepted)
        fixes = apply_reported_velocities(_compute_end_fixes(starts, ends), accepted)
        self._segment_queue.add_entries(starts[0], *accepted._replace(alt_m=ends[3]), *fixes)
        return float(ends[0].max())

    def _set_flight_types(self, reports: TrackReports) -> None:
        """Make aircraft, in place, of the untyped `reports` whose tracks have been found to be flights."""
        for index, (track_id, implied_type) in enumerate(zip(reports.id, reports.implied_type, strict=True)):
            monitor = self._altitude_monitors.get(track_id)
            if monitor and monitor.is_flight and implied_type in REPLACEABLE_TYPES:
                reports.implied_type[index] = "aircraft"

    def _update_track(
        self,
        frame: Frame,
        point: TrackPoint,
        track_id: str,
        is_untimed: bool,
        speed_mps: float,
        max_speed_mps: float,
        jitter_limit_mps: float,
    ) -> _Track | None:
        """Add a report at `point` to its track, and return that. Count the report and return None if it is invalid."""
        age_s = frame.now - point.time_s
        if age_s > self._gap_s:
            message = f"a row of {track_id!r} is {age_s:,.0f} s old, which is more than --gap"
            frame.stats.count_rejected("bad_time", message)
            return None
        track = self._tracks.get(track_id)
        if track is None and len(self._tracks) >= _MAX_TRACKS:
            frame.stats.count_rejected("entity_limit", f"the feed has more than {_MAX_TRACKS:,} tracks")
            return None

        has_height = not math.isnan(point.height_m)
        if track and not has_height:
            point = point._replace(height_m=track.last.height_m)
        if track is None or point.time_s - track.last.time_s > self._gap_s:
            track = self._start_track(track_id, point)
        elif not is_reachable(track.last, point, max_speed_mps, _MAX_ARRIVAL_DELAY_S if is_untimed else 0.0):
            if not self._record_outlier(track_id, point, max_speed_mps):
                message = (
                    f"a row of {track_id!r} implies more than {max_speed_mps:,.0f} m/s; see --type and --column id"
                )
                frame.stats.count_rejected("impossible_speed", message)
                return None
            self._entity_map.remove_entities(frame, [track_id])
            track = self._start_track(track_id, point)
        else:
            last = track.last
            interval_s = point.time_s - last.time_s
            has_moved = point.lat_deg != last.lat_deg or point.lon_deg != last.lon_deg
            is_jitter = not is_untimed and is_jittered(last, point, jitter_limit_mps)
            if is_jitter or interval_s < 0 or (interval_s == 0 and has_moved and not is_untimed):
                frame.stats.count_ignored("overtaken", 1)
                return None
            # A repeated report can add a field, such as a name or an altitude, so it replaces the original.
            if not has_moved and self._is_stale_repeat(last, point, speed_mps, is_untimed=is_untimed):
                point = point._replace(time_s=last.time_s)
            elif interval_s == 0:
                frame.stats.count_ignored("overtaken", 1)  # the original
            if has_height:
                track, point = self._check_height(frame, track_id, track, point, max_speed_mps)
            track = track.add_point(point, _MIN_ARRIVAL_INTERVAL_S if is_untimed else 0.0)
        self._tracks[track_id] = track
        self._outliers.pop(track_id, None)
        return track

    def _start_track(self, track_id: str, point: TrackPoint) -> _Track:
        self._altitude_monitors.pop(track_id, None)
        if not math.isnan(point.height_m):
            self._altitude_monitors[track_id] = AltitudeMonitor(point)
        return _Track(point, point, point)

    def _is_stale_repeat(self, last: TrackPoint, point: TrackPoint, speed_mps: float, *, is_untimed: bool) -> bool:
        """Return whether `point`, at the position of `last`, repeats that measurement and does not show a stop."""
        interval_s = point.time_s - last.time_s
        if is_untimed:
            return speed_mps > 0 and interval_s < self._gap_s / 2
        if speed_mps > MIN_MOVING_SPEED_MPS:
            return 0 < interval_s < self._gap_s / 2
        has_climbed = abs(point.height_m - last.height_m) > 0
        return 0 < interval_s < min(_MAX_HOLD_S, self._gap_s / 2) and not has_climbed

    def _check_height(
        self, frame: Frame, track_id: str, track: _Track, point: TrackPoint, max_speed_mps: float
    ) -> tuple[_Track, TrackPoint]:
        """Return `track` and its next `point`, corrected so that no impossible climb rate results."""
        monitor = self._altitude_monitors.get(track_id)
        if monitor is None:
            self._altitude_monitors[track_id] = AltitudeMonitor(point)
        elif monitor.is_reachable(point, max_speed_mps) or monitor.is_on_trend(point):
            if monitor.has_spike:  # the track's last height was not measured
                track = track.clear_heights()
            monitor.add_point(point, is_spike=False)
        else:
            monitor.add_point(point, is_spike=True)
            frame.stats.count_ignored("altitude_spike", 1)
            point = point._replace(height_m=track.last.height_m)
        return track, point

    def _record_outlier(self, track_id: str, point: TrackPoint, max_speed_mps: float) -> bool:
        """Record the impossible `point`. Return whether enough such points agree for the track to restart there."""
        outliers = self._outliers.setdefault(track_id, [])
        if outliers and not is_reachable(outliers[-1], point, max_speed_mps, 0.0):
            outliers.clear()
        outliers.append(point)
        return len(outliers) > _MAX_CONSISTENT_OUTLIERS

    def _discard_future_reports(self, frame: Frame, track_ids: Array, times: Floats) -> None:
        """Discard the future reports of the tracks whose new reports, at `times`, show those timestamps to be wrong."""
        max_time_s = frame.now + CLOCK_TOLERANCE_S
        if not self._clock.is_confirmed or self._latest_report_at <= max_time_s:
            return
        future_reports = {}
        is_current = (times >= frame.now - self._gap_s) & (times <= max_time_s)
        for track_id in track_ids[is_current].tolist():
            track = self._tracks.get(track_id)
            if track and track.last.time_s > max_time_s:
                future_reports[track_id] = track.last
        if not future_reports:
            return

        for track_id, report in future_reports.items():
            message = f"a row of {track_id!r} was {report.time_s - frame.now:,.0f} s ahead"
            frame.stats.count_rejected("bad_time", message)
            expired = report._replace(time_s=-math.inf)
            self._tracks[track_id] = _Track(expired, expired, expired)
        self._segment_queue.filter_entries(
            lambda columns: np.array([track_id not in future_reports for track_id in columns[_ID_COLUMN_INDEX]])
        )
        self._latest_report_at = max(track.last.time_s for track in self._tracks.values())

    def _steer_entities(self, frame: Frame, reports: TrackReports, fixes: Fixes) -> None:
        """Steer each track's entity to the last of its `fixes`, spawning the entity if necessary."""
        track_ids = reports.id.astype(str)
        last_indices = find_last_indices(track_ids)
        last_reports = reports.select(last_indices)
        last_fixes = fixes.select(last_indices)

        def get_spawn_fixes() -> Fixes:
            # A new entity starts at its first report, or at its last if that is past too, at the velocity of the last.
            _, first_indices = np.unique(track_ids, return_index=True)
            spawn_indices = np.where(last_fixes.time <= frame.now, last_indices, first_indices)
            return fixes.select(spawn_indices)._replace(velocity=last_fixes.velocity)

        has_altitude = ~np.isnan(last_reports.alt_m)
        keys = last_reports.id.tolist()
        rows = self._entity_map.sync_entities(frame, keys, last_reports, has_altitude, get_spawn_fixes)
        is_alive = rows >= 0
        self._entity_map.modeler.steer_to_fixes(frame, rows[is_alive], last_fixes.select(is_alive))

    def _expire_tracks(self, frame: Frame) -> None:
        """Remove the tracks that have timed out."""
        self._expiry_checked_at = frame.now
        min_time_s = frame.now - self._gap_s
        expired_ids = [track_id for track_id, track in self._tracks.items() if track.last.time_s < min_time_s]
        self._entity_map.remove_entities(frame, expired_ids)
        for track_id in expired_ids:
            del self._tracks[track_id]
            self._altitude_monitors.pop(track_id, None)
            self._outliers.pop(track_id, None)


def _compute_end_fixes(starts: Floats, ends: Floats) -> Fixes:
    """Return fixes at `ends` with the mean velocity since `starts`. Both have the fields of `TrackPoint` as rows."""
    times, lat_deg, lon_deg, heights_m = np.concatenate([starts, ends], axis=1)
    fixes = Fixes.from_geodetic(times, lat_deg, lon_deg, np.where(np.isnan(heights_m), 0.0, heights_m))
    start = fixes.select(slice(starts.shape[1]))
    end = fixes.select(slice(starts.shape[1], None))
    velocity = (end.position - start.position) / (end.time - start.time + 1e-30)
    velocity[3] *= ~np.isnan(starts[3])  # no climb rate without a height at the start
    return end._replace(velocity=velocity)
