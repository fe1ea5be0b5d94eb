"""Plays a `CaptureIndex` into a node, with seek, pause and speed controls, and steps that node."""

import math
import time
from collections import deque
from collections.abc import Iterator
from contextlib import nullcontext

from ...components import Frame, Transport, pause_garbage_collection
from ...components.transport import MAX_DATAGRAMS_PER_FRAME
from ...protocol.bulk.datagrams import Datagrams
from ...systems import Phase, System
from ..clock import sleep_until
from ..node import Node
from .capture_index import CaptureIndex
from .capture_state import IFF_TIMEOUT_FACTOR

SPEEDS = (0.1, 0.25, 0.5, 1, 2, 4, 8, 16, 32, 64, 128)
_MAX_STEP_S = 0.25  # of real time: a node that cannot keep up plays more slowly


class SeekableTransport(Transport):
    """A transport that delivers a capture's datagrams. Any thread may seek, pause and set the speed.

    A node's clock never decreases. A seek in either direction therefore advances it past every timeout, and then
    redelivers the last states of the entities that exist at the target, with their true ages.

    `name` identifies the capture in messages. Raises ValueError if the capture ends before `start_s`.
    """

    def __init__(self, capture_index: CaptureIndex, name: str, *, start_s: float = 0.0, speed: float = 1.0) -> None:
        super().__init__()
        if start_s > capture_index.duration_s:
            raise ValueError(f"{name} ends after {capture_index.duration_s:.1f} s, before the start at {start_s:g}")
        self.capture_index = capture_index
        self.name = name
        self.speed = speed
        self.is_paused = False
        self.position_s = 0.0
        self.seek_count = 0
        self.utc_at_zero = capture_index.utc_at_zero
        self._node_time_at_start = 0.0  # the node's time at position 0 of the capture
        self._played_count = 0  # the index of the next datagram to deliver
        self._seek_target: deque[float] = deque(maxlen=1)
        self._restored_batches: list[Datagrams] = []
        self._node: Node | None = None
        self._is_stopping = False
        if start_s:
            self.seek(start_s)

    def describe(self) -> str:
        """Return the capture's name, datagram count and duration."""
        return (
            f"playing {self.name}: {len(self.capture_index.times_s):,} datagrams"
            f" in {self.capture_index.duration_s:,.1f} s"
        )

    def attach(self, node: Node) -> None:
        """Register `node`, which must use this transport, as the node to step, and give it the capture's timeouts."""
        self._node = node
        self.capture_index.timeouts.apply_to(node)
        node.add(_SnapAfterSeek(self), critical=True)

    def seek(self, time_s: float) -> None:
        """Seek to `time_s`, clamped to the capture's duration, on the next frame."""
        self._seek_target.append(max(0.0, min(time_s, self.capture_index.duration_s)))

    def skip(self, seconds: float) -> None:
        """Seek by `seconds` from the pending seek target, or else from the current position."""
        pending_targets = self._seek_target.copy()  # the node's thread may pop the original at any moment
        origin_s = pending_targets[0] if pending_targets else self.position_s
        self.seek(origin_s + seconds)

    def toggle_pause(self) -> None:
        """Pause or resume. At the end of the capture, resume from the start."""
        if self.is_paused and self.position_s >= self.capture_index.duration_s:
            self.seek(0)
        self.is_paused = not self.is_paused

    def change_speed(self, direction: int) -> None:
        """Select the next faster of `SPEEDS` if `direction` is 1, or the next slower if it is -1, if there is one."""
        if direction > 0:
            self.speed = min((speed for speed in SPEEDS if speed > self.speed), default=self.speed)
        else:
            self.speed = max((speed for speed in SPEEDS if speed < self.speed), default=self.speed)

    def advance(self, seconds: float) -> None:
        """Run one frame of the node, `seconds` of real time after the previous one. Pause at the end of the capture."""
        assert self._node, "attach a node first"
        times_s = self.capture_index.times_s
        is_seeking = bool(self._seek_target)
        if is_seeking:
            settings = self._node.frame.settings
            max_timeout_s = max(IFF_TIMEOUT_FACTOR * settings.timeout, settings.timeout_at_rest)
            self._apply_seek(self._seek_target.pop(), max_timeout_s)
        elif not self.is_paused:
            # Advance no further than the datagrams that fit in one frame.
            max_position_s = times_s.item(min(self._played_count + MAX_DATAGRAMS_PER_FRAME, len(times_s) - 1))
            self.position_s = min(self.position_s + seconds * self.speed, max(max_position_s, self.position_s))
        with pause_garbage_collection() if is_seeking else nullcontext():  # a seek may create every entity at once
            self._node.step(self._node_time_at_start + self.position_s, catch_errors=True)
        if self._played_count == len(times_s):
            self.is_paused = True

    def run(self, duration_s: float | None = None, *, wait_at_end: bool = True) -> None:
        """Play for `duration_s` seconds of real time, or until `stop`. If `wait_at_end` is false, return on a pause."""
        assert self._node, "attach a node first"
        period_s = 1 / self._node.settings.rate
        frame_time = time.perf_counter()
        end_time = math.inf if duration_s is None else frame_time + duration_s
        self.advance(0)
        while not self._is_stopping and frame_time < end_time and (wait_at_end or not self.is_paused):
            sleep_until(min(frame_time + period_s, end_time))
            previous_frame_time = frame_time
            frame_time = time.perf_counter()
            self.advance(min(frame_time - previous_frame_time, max(_MAX_STEP_S, period_s)))

    def stop(self) -> None:
        """Make `run` return after the current frame."""
        self._is_stopping = True

    def collect(self, now: float) -> Iterator[Datagrams]:
        """Return the state restored by a seek, and the datagrams up to `position_s`, with times on the node's clock."""
        start = self._played_count
        self._played_count = min(self.capture_index.count_until(self.position_s), start + MAX_DATAGRAMS_PER_FRAME)
        batches = [*self._restored_batches, self.capture_index.get_datagrams(start, self._played_count)]
        self._restored_batches = []
        return (batch._replace(times=batch.times + self._node_time_at_start) for batch in batches)

    def close(self) -> None:
        """Close the capture index."""
        self.capture_index.close()

    def _apply_seek(self, time_s: float, max_timeout_s: float) -> None:
        self._node_time_at_start += self.position_s + max_timeout_s + 1
        self.position_s = time_s
        self.utc_at_zero = self.capture_index.utc_at_zero - self._node_time_at_start
        self._played_count = self.capture_index.count_until(time_s)
        self._restored_batches = [self.capture_index.get_state_pdus(time_s)]
        self.seek_count += 1


class _SnapAfterSeek(System):
    """Clears the smoothing offsets after a seek, so that entities do not glide from their previous positions."""

    phase = Phase.RECEIVE

    def __init__(self, transport: SeekableTransport) -> None:
        self._transport = transport
        self._seek_count = 0

    def process(self, frame: Frame) -> None:
        if self._seek_count != self._transport.seek_count:
            self._seek_count = self._transport.seek_count
            frame.world.remote.clear_smoothing_offsets()
