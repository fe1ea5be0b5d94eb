"""Clock synchronization for a live track feed, robust against single reports with wrong timestamps."""

from typing import Any

from ....components import Frame

CLOCK_TOLERANCE_S = 3.0  # this much of a live feed may have been buffered while the node was starting
_CONFIRMATION_S = 1.0


class FeedClock:
    """Estimates the offset between a feed's timestamps and the node's clock. `gap_s` is the track timeout."""

    def __init__(self, gap_s: float) -> None:
        self.offset_s = 0.0  # feed time minus node time
        self.is_confirmed = False  # reports keep arriving at their timestamps, which those of a recording do not
        self.gap_s = gap_s
        self._synced_at = 0.0
        # The node time since which reports have implied another offset, and that offset.
        self._candidate_offset: tuple[float, float] | None = None

    def is_current(self, frame: Frame, time_s: Any) -> Any:
        """Return whether `time_s`, a scalar or an array, is close to the current UTC time."""
        return (time_s <= frame.utc + CLOCK_TOLERANCE_S) & (time_s >= frame.utc - self.gap_s)

    def sync_to(self, frame: Frame, time_s: float) -> None:
        """Reset the offset. If `time_s` is current, feed time is UTC; otherwise `time_s` maps to `frame.now`."""
        self.offset_s = self._compute_offset_s(frame, time_s)
        self._synced_at = frame.now
        self.is_confirmed = False
        self._candidate_offset = None

    def check_offset(self, frame: Frame, time_s: float) -> bool:
        """Return whether a report that just arrived with `time_s` confirms a live feed with the current offset."""
        if not self._is_within_tolerance(self._compute_offset_s(frame, time_s)):
            return False
        self._candidate_offset = None
        if frame.now >= self._synced_at + _CONFIRMATION_S:
            self.is_confirmed = True
        return self.is_confirmed

    def detect_offset_change(self, frame: Frame, time_s: float) -> bool:
        """Return whether reports consistently imply another offset. A clock that is confirmed to be UTC is kept."""
        offset_s = self._compute_offset_s(frame, time_s)
        is_utc = self.is_confirmed and abs(frame.now + self.offset_s - frame.utc) <= CLOCK_TOLERANCE_S
        if is_utc or self._is_within_tolerance(offset_s):
            return False
        if self._candidate_offset is None:
            self._candidate_offset = (frame.now, offset_s)
        first_seen_at, candidate_offset_s = self._candidate_offset
        elapsed_s = frame.now - first_seen_at
        if elapsed_s < _CONFIRMATION_S:
            return False
        self._candidate_offset = (frame.now, offset_s)
        return abs(offset_s - candidate_offset_s) < min(elapsed_s / 4, CLOCK_TOLERANCE_S)

    def discard_candidate_offset(self) -> None:
        """Discard the evidence for another offset. Call this under backpressure, which distorts arrival times."""
        self._candidate_offset = None

    def _is_within_tolerance(self, offset_s: float) -> bool:
        max_delay_s = self.gap_s if self.is_confirmed else CLOCK_TOLERANCE_S
        return -max_delay_s <= offset_s - self.offset_s <= CLOCK_TOLERANCE_S

    def _compute_offset_s(self, frame: Frame, time_s: float) -> float:
        if self.is_current(frame, time_s):
            return frame.utc - frame.now
        return time_s - frame.now
