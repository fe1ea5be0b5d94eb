"""Puts the partial times in NMEA and AIS sentences on one continuous time scale."""

import math


class StreamClock:
    """Completes each time, such as a time of day, from the times before it.

    Attributes:
        time_s: The latest time, or NaN before the first.
    """

    def __init__(self, start_s: float) -> None:
        """Create a clock whose first partial time resolves to the occurrence that is nearest to `start_s`."""
        self.time_s = math.nan
        self._period_s = 0.0  # the longest so far, which is infinite once a time has included a date
        self._start_s = start_s
        self._shift_s = 0.0  # whole periods, by which the assumed start was wrong

    def advance_to(self, time_s: float, period_s: float = math.inf) -> float:
        """Set the clock to `time_s`, which is known modulo `period_s`, and return the result."""
        time_s += self._shift_s
        if math.isnan(self.time_s):
            self.time_s = self._start_s
        elif period_s > self._period_s:
            # Earlier times have been returned already, so the scale stays continuous with them.
            aligned_s = find_nearest_time(time_s, self._period_s, self.time_s)
            self._shift_s += aligned_s - time_s
            time_s = aligned_s
        self._period_s = max(self._period_s, period_s)
        self.time_s = find_nearest_time(time_s, period_s, self.time_s)
        return self.time_s


def find_nearest_time(time_s: float, period_s: float, reference_s: float) -> float:
    """Return `time_s` plus the multiple of `period_s` that is nearest to `reference_s`. The period may be infinite."""
    if math.isinf(period_s):
        return time_s
    return time_s + period_s * round((reference_s - time_s) / period_s)
