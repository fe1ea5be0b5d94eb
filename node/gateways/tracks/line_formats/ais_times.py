"""Infers the times in an AIS log that has no timestamps, from the second of the minute that each report gives.

The minute follows from the order of the lines and each ship's speed, so a gap in the recording is not detected.
"""

import numpy as np

from .....protocol.arrays import Array, Floats
from .....protocol.spatial import wgs84
from .....protocol.spatial.vectors import norm
from .....systems.gateways.tracks import TrackReports

MINUTE_S = 60.0

_WINDOW_SIZES = (405, 135, 45, 15, 5)  # in reports
_MIN_COHERENCE = 0.55  # the length of a window's mean phasor, which is 0.4 for five random seconds
_MAX_BACKWARD_STEP_S = 20.0
_MIN_SPEED_MPS = 1.0
_MAX_TURN_DEG = 20.0
_MAX_TRAVEL_TIME_S = 600.0


def infer_times(reports: TrackReports, seconds: Floats) -> Floats:
    """Return the elapsed time of each of `reports`, which are in the order of reception.

    `seconds` has each report's second of the minute, or 60 or more if that is unknown. At least one must be known.
    """
    is_known = seconds < MINUTE_S
    clock_s = np.interp(np.arange(len(seconds)), is_known.nonzero()[0], _estimate_clock(seconds[is_known]))
    times_s = np.where(is_known, seconds + MINUTE_S * np.round((clock_s - seconds) / MINUTE_S), clock_s)
    return _correct_minutes(reports, times_s)


def _estimate_clock(seconds: Floats) -> Floats:
    """Return the time of reception of each report, by unwrapping `seconds`.

    In a dense log some stations' clocks are wrong, so the seconds are first averaged over the longest coherent window.
    """
    phasors = np.exp(2j * np.pi * seconds / MINUTE_S)
    for window_size in _WINDOW_SIZES:
        if window_size <= len(seconds):
            window = np.ones(window_size)
            means = np.convolve(phasors, window, "same") / np.convolve(np.ones(len(seconds)), window, "same")
            if np.abs(means).mean() >= _MIN_COHERENCE:
                return np.unwrap(np.angle(means)) * MINUTE_S / (2 * np.pi)
    steps_s = (np.diff(seconds, prepend=seconds[0]) + _MAX_BACKWARD_STEP_S) % MINUTE_S - _MAX_BACKWARD_STEP_S
    clock_s: Floats = seconds[0] + np.cumsum(steps_s)
    return clock_s


def _correct_minutes(reports: TrackReports, times_s: Floats) -> Floats:
    """Shift `times_s` by whole minutes where a ship's straight run, at its reported speed, takes another duration."""
    track_indices: Array = np.unique(reports.id.astype(str), return_inverse=True)[1]
    order = track_indices.argsort(kind="stable")
    ordered = reports.select(order)
    is_same_track = np.diff(track_indices[order]) == 0
    speed_mps = (ordered.speed_mps[1:] + ordered.speed_mps[:-1]) / 2
    distance_m = norm(np.diff(wgs84.geodetic_to_ecef(ordered.lat_deg, ordered.lon_deg)))
    travel_time_s = distance_m / np.maximum(speed_mps, _MIN_SPEED_MPS)
    turn_deg = np.abs((np.diff(ordered.course_deg) + 180) % 360 - 180)
    is_straight = is_same_track & (speed_mps >= _MIN_SPEED_MPS) & (turn_deg <= _MAX_TURN_DEG)
    is_reliable = is_straight & (travel_time_s <= _MAX_TRAVEL_TIME_S)
    missing_minutes = np.where(is_reliable, np.round((travel_time_s - np.diff(times_s[order])) / MINUTE_S), 0)

    total_minutes = np.append(0, np.cumsum(missing_minutes))
    first_indices = np.append(True, ~is_same_track).nonzero()[0]
    corrected_s = times_s.copy()
    corrected_s[order] += MINUTE_S * (total_minutes - total_minutes[first_indices][track_indices[order]])
    return corrected_s
