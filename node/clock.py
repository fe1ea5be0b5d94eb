"""Frame pacing: absolute deadlines in real time, or consecutive frames on a simulated clock."""

import math
import sys
import time
from collections.abc import Iterator
from enum import Enum, auto

from ..components import Transport, World
from ..components.transport import PAUSE_THRESHOLD_S
from .signals import signal_guard

DRAIN_INTERVAL_S = 0.001  # under steady traffic, waking for each datagram would cost more than reading it
_MAX_IDLE_STEP_S = 1.0
_FULL_BUFFER_DATAGRAMS = 12_000
_MAX_DATAGRAMS_PER_S = 200_000
END_TOLERANCE_S = 1e-9  # for rounding errors in the time of the last frame

# On Windows, `select` and lock timeouts end on a 15.6 ms timer tick, while `time.sleep` has a high resolution.
COARSE_TICK_S = 0.016
_OVERSHOOT_S = 0.002
_MAX_CONSECUTIVE_OVERSHOOTS = 3
_COARSE_RETEST_S = 30.0


def sleep_until(deadline_s: float, max_sleep_s: float = math.inf) -> None:
    """Sleep until `time.perf_counter()` reaches `deadline_s`, or for `max_sleep_s` if that ends sooner."""
    remaining_s = min(deadline_s - time.perf_counter(), max_sleep_s)
    if remaining_s > 0:
        time.sleep(remaining_s)


class ClockEvent(Enum):
    """What `FrameClock.iter_events` asks of its caller."""

    WAIT = auto()
    RUN_FRAME = auto()


class FrameClock:
    """The node's clock, in seconds.

    It starts at 0, or at the time given to `Node.step`. On a live transport it then advances in real time, except as
    `exclude_startup_delay` describes.
    """

    def __init__(self, transport: Transport, world: World) -> None:
        self._transport = transport
        self._world = world
        self.period_s = 1 / world.settings.rate
        if transport.is_live:  # so that a flood cannot make a frame long enough to delay the heartbeats
            datagrams_per_period = int(_MAX_DATAGRAMS_PER_S * min(self.period_s, 1))
            transport.max_datagrams_per_frame = _FULL_BUFFER_DATAGRAMS + datagrams_per_period
            transport.read_clock = self.read_time
        self._overshoot_count = 0
        self._coarse_until = math.inf if sys.platform == "win32" else -math.inf
        self._perf_counter_at_zero = 0.0
        self._utc_at_zero = 0.0
        self.last_frame_time: float | None = None
        """The time of the latest frame."""
        self.timestamp_at_zero_s = 0.0
        """The origin of PDU timestamps. A live run uses UTC, or its PDUs would look older than the previous run's."""

    def read_time(self) -> float:
        """Return the current time on this clock."""
        # On Windows before Python 3.13, `time.monotonic` has a resolution of only 15.6 ms.
        return time.perf_counter() - self._perf_counter_at_zero

    def set_time(self, now: float) -> None:
        """Set the current time to `now`. Before the first frame, this also fixes the UTC origin."""
        self._perf_counter_at_zero = time.perf_counter() - now
        if self.last_frame_time is None:
            self._utc_at_zero = time.time() - now

    def exclude_startup_delay(self) -> None:
        """In the first frame, set the clock back to that frame's time. Call it just before PDUs are sent.

        That frame also starts the systems, which can take 100 ms. A receiver that calibrates relative timestamps on the
        first PDU, or dead-reckons from its arrival, would keep that error. Absolute timestamps need no calibration.
        """
        transport = self._transport
        if transport.stats.frames == 1 and self._world.settings.timestamps == "relative":
            self.set_time(transport.now)  # later than the frame's time only if a reader thread has read datagrams

    def to_utc(self, now: float) -> float:
        """Convert `now`, a time on this clock, to seconds since 1970."""
        if self._transport.is_live:
            return time.time() - self.read_time() + now
        if self._transport.utc_at_zero is not None:
            return self._transport.utc_at_zero + now
        return self._utc_at_zero + now

    def iter_events(self, duration_s: float) -> Iterator[tuple[ClockEvent, float]]:
        """Yield for each frame the deadline to wait for, which is -inf unless the transport is live, and then its time.

        The last frame is exactly `duration_s` after the start.
        """
        transport = self._transport
        start_time = self._start_run()
        end_time = start_time + duration_s
        frame_index = 1 if start_time == self.last_frame_time else 0
        while True:
            frame_time = start_time + frame_index * self.period_s
            yield ClockEvent.WAIT, min(frame_time, end_time) if transport.is_live else -math.inf
            if transport.is_live:
                delay_s = self.read_time() - frame_time
                if delay_s > max(PAUSE_THRESHOLD_S, self.period_s):
                    # Skip to the latest deadline, or what arrived during the pause would get the time of its start.
                    transport.stats.overruns += 1
                    frame_index += int(delay_s / self.period_s)
                    frame_time = start_time + frame_index * self.period_s
            is_last_frame = frame_time > end_time - END_TOLERANCE_S
            if is_last_frame:
                frame_time = end_time
            yield ClockEvent.RUN_FRAME, frame_time
            if is_last_frame or transport.is_finished:
                return
            next_time = self._compute_next_frame_time(frame_time, end_time)
            frame_index = max(frame_index + 1, int((next_time - start_time) / self.period_s))

    def _start_run(self) -> float:
        """Return the start time of a run. The first run resets the clock to 0."""
        if self.last_frame_time is None:
            self.set_time(0.0)
            self.timestamp_at_zero_s = self._utc_at_zero if self._transport.is_live else 0.0
            return 0.0
        if self._transport.is_live:
            return max(self.read_time(), self.last_frame_time)
        return self.last_frame_time

    def _compute_next_frame_time(self, frame_time: float, end_time: float) -> float:
        """Return the time to skip to after the frame at `frame_time`.

        A live node skips the frames that it missed. A node that only reads a capture skips its idle intervals.
        """
        if self._transport.is_live:
            now = self.read_time()
            if now > frame_time + self.period_s:
                self._transport.stats.overruns += 1
            return now
        if self._world.is_simulating:
            return frame_time
        max_step_s = _MAX_IDLE_STEP_S if len(self._world) else math.inf
        return max(frame_time, min(self._transport.idle_until, frame_time + max_step_s, end_time))

    def sleep_until(self, deadline: float, max_sleep_s: float = math.inf) -> None:
        """Sleep until `deadline` on this clock, or for `max_sleep_s` if that ends sooner."""
        sleep_until(self._perf_counter_at_zero + deadline, max_sleep_s)

    def wait_until(self, deadline: float) -> None:
        """Wait until `deadline`, reading datagrams as they arrive so that their times are precise."""
        while (remaining_s := deadline - self.read_time()) > 0:
            if self._wait_for_datagrams(remaining_s) and self.read_time() < deadline:
                with signal_guard.defer_signals():  # what has left the socket must reach a recording
                    self._transport.drain(min(self.read_time(), deadline))
                self.sleep_until(deadline, DRAIN_INTERVAL_S)

    def _wait_for_datagrams(self, timeout_s: float) -> bool:
        """Wait for at most `timeout_s`, possibly less, and return whether datagrams have arrived.

        The transport's timeouts are treated as coarse on Windows, and for a while wherever they overshoot repeatedly.
        """
        start = self.read_time()
        if start < self._coarse_until:
            if timeout_s > COARSE_TICK_S:
                return self._transport.wait_for_data(timeout_s - COARSE_TICK_S)
            if self._transport.wait_for_data(0):
                return True
            time.sleep(min(timeout_s, DRAIN_INTERVAL_S))
            return False

        if self._transport.wait_for_data(timeout_s):
            return True
        if self.read_time() - start - timeout_s > _OVERSHOOT_S:
            self._overshoot_count += 1
        else:
            self._overshoot_count = 0
        if self._overshoot_count >= _MAX_CONSECUTIVE_OVERSHOOTS:
            self._coarse_until = start + _COARSE_RETEST_S
        return False
