"""Times out silent remote entities, without taking the node's own pauses for their silence."""

from ...components import Frame, Settings, Transport

_PAUSE_FRACTION = 1 / 12  # a frame that is late by this fraction of the timeout follows a pause


class TimeoutMonitor:
    """Removes an entity once the node knows that no update for it has arrived within the timeout.

    Only a fixed part of each pause is counted as silence where updates may be lost or unread. That part is not zero,
    so that entities still time out in a node that is always slow or overloaded.
    """

    def __init__(self, transport: Transport, settings: Settings) -> None:
        self._transport = transport
        self._pause_threshold_s = 1 / settings.rate + settings.timeout * _PAUSE_FRACTION
        self._backlog_duration_s = 0.0

    def expire_entities(self, frame: Frame) -> None:
        """Remove the entities that have timed out. Call it in each frame, after applying the frame's updates."""
        remote = frame.world.remote
        pause_threshold_s = self._pause_threshold_s
        if frame.dt > pause_threshold_s:
            uncertain_s = self._measure_uncertain_time(frame)
            if uncertain_s > pause_threshold_s:
                remote.postpone_expiry(uncertain_s - pause_threshold_s)

        if self._transport.has_unread:
            self._backlog_duration_s += min(frame.dt, pause_threshold_s)
        else:
            self._backlog_duration_s = 0.0
        if not self._transport.has_unread or self._backlog_duration_s > frame.settings.timeout:
            remote.remove_expired()

    def _measure_uncertain_time(self, frame: Frame) -> float:
        """Return for how many seconds since the previous frame an entity may have sent without appearing to."""
        if self._transport.poll_loss():
            return frame.dt
        # If the pause began just before a read, its datagrams have the time at which the pause began.
        read_start, read_end = self._transport.late_read_interval
        return min(read_end, frame.now) - max(read_start, frame.now - frame.dt)
