"""Sends the datagrams of a `ReplaySchedule` at their times, rewritten for the current time and the replay speed."""

import math
import time
from bisect import bisect_right
from collections.abc import Iterator
from contextlib import ExitStack, closing
from itertools import chain
from os import PathLike

import numpy as np

from ...components import Settings, Transport
from ...components.transport import DatagramTap
from ...protocol import PduTypes
from ...protocol.arrays import Array, Floats
from ...protocol.bulk.datagrams import Datagrams
from ...protocol.bulk.field_reader import BatchFieldReader
from ...protocol.bulk.rewriter import PduRewriter
from ...protocol.bulk.splitting import HEADER_DTYPE, SplitResult
from ...protocol.bulk.states import EntityStates
from ...protocol.timestamps import to_timestamp
from ..clock import sleep_until
from ..kernels import load_node_kernels
from ..recording import CaptureRecorder
from ..signals import signal_guard
from .live_monitor import POLL_INTERVAL_S, LiveExerciseError, LiveMonitor, open_default_listener
from .schedule import Playback, ReplaySchedule, ScheduledBatch, shorten_gaps
from .sent_entities import SentEntities
from .timed_capture import TimedCapture
from .timeouts import HEARTBEAT_TOLERANCE
from .timestamps import DelayEstimator, TimestampOrderer

# The rate limit: at most this many datagrams in each interval, whatever the recorded times.
_MAX_BURST_DATAGRAMS = 200
_BURST_INTERVAL_S = 0.001
_INITIAL_LISTEN_S = 1.0  # for live applications, before the first datagram is sent
_LEAD_TIME_S = 0.05  # for preparing the first batch
_GRACE_PERIOD_S = 0.1  # for sending late datagrams that were due within the duration


class Player:
    """Replays a capture on a transport.

    If the transport is not live, the player does not sleep, and sets the transport's time instead.

    Unless the playback is verbatim, each PDU gets the time of the replay, less the recorded network's jitter. The speed
    scales velocities and rates, and its square scales accelerations, except for Live Entity velocities and for rates in
    nested records other than articulated parts. Below speed 1, no entity is silent for over 5 s. The entities that
    exist at the start are dead-reckoned to it, or in a verbatim replay sent as last recorded.

    On detecting a live exercise, the player listens until a heartbeat interval has passed since it began. It then
    deactivates the entities that it has sent, except those with the site and application of a live entity.

    Args:
        path: The capture.
        transport: Sends the datagrams.
        playback: The speed, time range, filter and other options.
        pdu_types: The known PDU types.
        settings: The timeouts of the recorded exercise.
        listener: Detects other applications. By default it listens where `transport` listens or sends.
    """

    def __init__(
        self,
        path: str | PathLike[str],
        transport: Transport,
        playback: Playback | None = None,
        pdu_types: PduTypes | None = None,
        settings: Settings | None = None,
        *,
        listener: Transport | None = None,
    ) -> None:
        load_node_kernels()  # or the first that is used would be compiled in the middle of the replay
        self._transport = transport
        self._playback = playback or Playback()
        self._pdu_types = pdu_types or PduTypes()
        self._settings = settings or Settings()
        self._path = path
        self._listener = listener
        self._monitor: LiveMonitor | None = None
        self._sent_entities = SentEntities(self._settings)
        self._delay_estimator = DelayEstimator()
        self._timestamp_orderer = TimestampOrderer(self._playback.speed)
        self._perf_counter_at_zero = 0.0
        self._next_burst_s = 0.0
        self.utc_at_zero = 0.0
        self.elapsed_s = 0.0

    def run(self, duration_s: float = math.inf) -> None:
        """Replay the capture to its end, or for `duration_s` seconds.

        Raises:
            LiveExerciseError: Another application simulates in the same exercise, and `into_live` is not set.
        """
        playback = self._playback
        transport = self._transport
        transport.restrict_to_localhost()
        capture = TimedCapture(self._path, self._pdu_types, self._settings, playback.infer_timeouts)
        schedule = ReplaySchedule(capture, playback, self._pdu_types, self._settings, transport.stats)
        with closing(capture), closing(schedule.generate_batches()) as batches, ExitStack() as stack:
            if transport.is_live and not playback.into_live:
                listener = self._listener or stack.enter_context(open_default_listener(transport, self._settings))
                self._monitor = LiveMonitor(listener, transport) if listener.is_live else None
            try:
                self._send_batches(shorten_gaps(batches, playback.speed) if transport.is_live else batches, duration_s)
            except LiveExerciseError:
                self._deactivate_entities()
                raise

    def make_recording_tap(self, recorder: CaptureRecorder) -> DatagramTap:
        """Return a transport tap that records the sent datagrams, and ends the replay if `recorder` has failed."""

        def record_datagrams(datagrams: Datagrams, is_outbound: bool) -> None:
            recorder.raise_if_failed()
            with signal_guard.defer_signals():
                recorder.add_datagrams(datagrams._replace(times=datagrams.times + self.utc_at_zero), is_outbound)

        return record_datagrams

    def _send_batches(self, batches: Iterator[ScheduledBatch], duration_s: float) -> None:
        first_batch = next(batches, None)
        if first_batch is None:
            return
        if self._monitor is not None:
            self._monitor.add_exercises(self._get_exercises(SplitResult.from_datagrams(first_batch.datagrams)))
            self._wait_until(self._monitor.start_time + _INITIAL_LISTEN_S)
        # The clock starts only now, as reading up to the start may have taken a while.
        self.utc_at_zero = time.time() + _LEAD_TIME_S
        self._perf_counter_at_zero = time.perf_counter() + _LEAD_TIME_S
        self._next_burst_s = 0.0
        for batch in chain([first_batch], batches):
            if not self._send_batch(batch, duration_s):
                return

    def _send_batch(self, batch: ScheduledBatch, duration_s: float) -> bool:
        """Send each datagram when it is due, and return False if `duration_s` ends first."""
        split = SplitResult.from_datagrams(batch.datagrams)
        datagrams = self._rewrite_batch(batch, split)
        due_times = batch.due_s.tolist()
        payloads = datagrams.to_payloads()
        pdu_counts = np.bincount(split.datagram_indices, split.valid_mask).astype(int).tolist()
        datagram_indices = split.datagram_indices[split.valid_mask]
        pdus = split.pdus.select(split.valid_mask)._replace(data=datagrams.data, times=batch.due_s[datagram_indices])
        if self._monitor is not None:
            self._monitor.add_exercises(self._get_exercises(split))
            self._monitor.expect_echoes(pdus)
        sent_count = 0
        try:
            while sent_count < len(payloads):
                now = min(due_times[sent_count], duration_s)
                if self._transport.is_live:
                    self._wait_until(self._perf_counter_at_zero + max(now, self._next_burst_s))
                    now = max(now, self._read_clock())
                if due_times[sent_count] > duration_s or now > duration_s + _GRACE_PERIOD_S:
                    return False
                burst_end = min(sent_count + _MAX_BURST_DATAGRAMS, len(payloads))
                end = bisect_right(due_times, min(now, duration_s), sent_count, burst_end)
                self._send_burst(payloads[sent_count:end], sum(pdu_counts[sent_count:end]), now)
                sent_count = end
        finally:
            if self._monitor is not None:
                self._sent_entities.add_pdus(pdus.select(datagram_indices < sent_count))
        return True

    def _send_burst(self, payloads: list[bytes], pdu_count: int, now: float) -> None:
        transport = self._transport
        burst_duration_s = len(payloads) * _BURST_INTERVAL_S / _MAX_BURST_DATAGRAMS
        self._next_burst_s = max(self._next_burst_s, now - _BURST_INTERVAL_S) + burst_duration_s
        self.elapsed_s = now
        transport.now = now
        transport.send(payloads)
        transport.stats.count_sent(payloads, pdu_count)

    def _read_clock(self) -> float:
        """Return the real time in seconds since the start of the replay."""
        return time.perf_counter() - self._perf_counter_at_zero

    def _wait_until(self, deadline_s: float) -> None:
        """Wait until `time.perf_counter()` reaches `deadline_s`, while polling for live applications."""
        while True:
            if self._monitor is not None:
                self._monitor.raise_if_live()
            if time.perf_counter() >= deadline_s:
                return
            sleep_until(deadline_s, POLL_INTERVAL_S)

    def _get_exercises(self, split: SplitResult) -> Array:
        if self._playback.as_exercise is not None:
            return np.array([self._playback.as_exercise])
        return split.pdus.select(split.valid_mask).read_records(HEADER_DTYPE)["exercise"]

    def _deactivate_entities(self) -> None:
        """Deactivate the entities that were sent, except those whose ids may be those of live entities."""
        monitor = self._monitor
        assert monitor is not None

        def create_deactivations() -> EntityStates:
            states = self._sent_entities.create_deactivations(self._read_clock())
            return states.select_by_mask(~np.isin(states.key >> 16, list(monitor.live_applications)))

        if not len(create_deactivations()):
            return
        # Until a full heartbeat has passed, a live application that has the same ids may not have been detected.
        while time.perf_counter() < monitor.start_time + HEARTBEAT_TOLERANCE * self._settings.heartbeat:
            time.sleep(POLL_INTERVAL_S)
            monitor.poll()
        payloads = create_deactivations().to_datagrams().to_payloads()
        for start in range(0, len(payloads), _MAX_BURST_DATAGRAMS):
            burst = payloads[start : start + _MAX_BURST_DATAGRAMS]
            self._send_burst(burst, len(burst), self._read_clock())
            time.sleep(_BURST_INTERVAL_S)

    def _rewrite_batch(self, batch: ScheduledBatch, split: SplitResult) -> Datagrams:
        """Return the datagrams of `batch` with the exercise, timestamps and rates that the playback options require."""
        playback = self._playback
        if playback.verbatim and playback.as_exercise is None:
            return batch.datagrams
        pdus = split.pdus.select(split.valid_mask)
        rewriter = PduRewriter(pdus)
        if playback.as_exercise is not None:
            rewriter.set_header_field("exercise", playback.as_exercise)
        if not playback.verbatim:
            timestamps = self._compute_timestamps(pdus, batch.due_s[split.datagram_indices[split.valid_mask]])
            absolute_bits = rewriter.headers["timestamp"] & 1 if playback.absolute is None else playback.absolute
            rewriter.set_header_field("timestamp", timestamps | absolute_bits)
            if playback.speed != 1:
                rewriter.scale_time_derivatives(playback.speed, self._pdu_types)
        return batch.datagrams._replace(data=rewriter.data)

    def _compute_timestamps(self, pdus: Datagrams, due_s: Floats) -> Array:
        """Return a relative timestamp for each of `pdus`: its sending time, less its recorded network delay."""
        is_recorded = pdus.get_metadata()["packet"] > 0
        delays_s = self._delay_estimator.estimate_delays(BatchFieldReader(pdus.select(is_recorded), self._pdu_types))
        state_times_s = due_s.copy()
        state_times_s[is_recorded] -= delays_s / self._playback.speed
        self._timestamp_orderer.adjust_times(pdus, due_s, state_times_s, ~is_recorded)
        return np.fromiter(map(to_timestamp, (self.utc_at_zero + state_times_s).tolist()), np.uint32, pdus.size)
