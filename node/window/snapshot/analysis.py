"""Runs the report's analysis in a worker thread, on the node's traffic or on the whole of a capture."""

import math
import threading
import time
from concurrent.futures import Future
from typing import NamedTuple

import numpy as np

from ....components import Frame, Settings
from ....protocol.arrays import Array, Floats
from ....protocol.bulk.datagrams import Datagrams
from ....protocol.bulk.keys import ID_MASK, to_entity_key
from ....protocol.bulk.splitting import split_datagrams
from ....protocol.filters import Filter
from ....systems import Phase, System
from ...analysis.accumulator import ReportAccumulator
from ...analysis.history import History
from ...analysis.history_builder import HistoryBuilder
from ...replay.seekable_transport import SeekableTransport
from ...replay.timeouts import EntityTimeouts
from ..workers import Worker, raise_if_stopped
from .supplies import SupplyLog

_MIN_INTERVAL_S = 0.25  # between live updates
_INTERVAL_PER_ENTITY_S = 2e-6  # since an update also visits the entities that have not sent
_MAX_BACKLOG_BYTES = 256 << 20
_BATCH_SIZE = 16_384
_CAPTURE_YIELD_S = 0.002  # between batches, so that the other threads get the GIL without contention
_OWN_TIMEOUT_S = 1e9


class AnalysisSnapshot(NamedTuple):
    """The analysis for one scene. Its times are seconds of the capture, or else of the node's clock."""

    history: History
    supplies: SupplyLog
    time_s: float
    utc_at_zero: float
    progress: float = 1.0
    """The fraction of the capture that has been analysed. The history is empty until it is 1."""
    skipped_count: int = 0
    """The live PDUs that were left out, because they arrived faster than they could be analysed."""


class _Analyzer(System):
    """Has one job at a time in `worker`."""

    phase = Phase.PUBLISH  # while the outbox is still full

    def __init__(self, worker: Worker) -> None:
        self._history = History()
        self._supplies = SupplyLog()
        self._worker = worker

    def close(self, frame: Frame) -> None:
        """End the analysis."""
        self._worker.stop()


class LiveAnalyzer(_Analyzer):
    """Analyses the PDUs that the node receives and sends. The node's thread only queues their buffers."""

    def __init__(self, worker: Worker) -> None:
        super().__init__(worker)
        self._job: Future[None] | None = None
        self._backlog: list[Datagrams] = []
        self._backlog_bytes = 0
        self._skipped_count = 0
        self._next_update_s = -math.inf

    def start(self, frame: Frame) -> None:
        """Create the accumulator, with the node's timeouts."""
        self._accumulator = ReportAccumulator(
            _LiveTimeouts(frame.settings), pdu_types=frame.pdu_types, keeps_tracks=False
        )
        self._history_builder = HistoryBuilder(self._accumulator, is_live=True)

    def process(self, frame: Frame) -> None:
        """Queue the frame's PDUs, and start an update if one is due."""
        if self._worker.is_stopped:
            return
        if not frame.inbox.is_empty:
            self._queue_pdus(frame.inbox.pdus)
        if frame.outbox:
            self._queue_pdus(Datagrams.from_payloads(frame.outbox, frame.now))
        if frame.now >= self._next_update_s and (not self._job or self._job.done()):
            entity_count = len(frame.world.local) + len(frame.world.remote)
            self._next_update_s = frame.now + _MIN_INTERVAL_S + _INTERVAL_PER_ENTITY_S * entity_count
            self._job = self._worker.submit(self._analyze_backlog, self._backlog, frame.now)
            self._backlog = []
            self._backlog_bytes = 0

    def take_snapshot(self, frame: Frame) -> AnalysisSnapshot:
        """Return the results of the last update."""
        utc_at_zero = frame.utc - frame.now
        return AnalysisSnapshot(self._history, self._supplies, frame.now, utc_at_zero, 1.0, self._skipped_count)

    def _queue_pdus(self, pdus: Datagrams) -> None:
        if self._backlog_bytes < _MAX_BACKLOG_BYTES:
            self._backlog.append(pdus._replace(metadata=None))
            self._backlog_bytes += len(pdus.data)
        else:
            self._skipped_count += pdus.size

    def _analyze_backlog(self, backlog: list[Datagrams], now_s: float) -> None:
        pdus = Datagrams.join(backlog)
        backlog.clear()
        for start in range(0, pdus.size, _BATCH_SIZE):
            raise_if_stopped()
            batch = pdus.select(slice(start, start + _BATCH_SIZE))
            self._accumulator.add_datagrams(batch)
            self._supplies.add_pdus(batch)
        self._accumulator.now_s = now_s
        self._history = self._history_builder.update_history()


class CaptureAnalyzer(_Analyzer):
    """Analyses the whole capture of `playback` once, so the results do not depend on seeks."""

    def __init__(self, worker: Worker, playback: SeekableTransport) -> None:
        super().__init__(worker)
        self._playback = playback
        self._progress = 0.0
        self._read_lock = threading.Lock()

    def start(self, frame: Frame) -> None:
        """Start the analysis, of the exercise that the node receives."""
        pdu_filter = Filter.of(exercise=frame.settings.exercise or None)
        accumulator = ReportAccumulator(
            self._playback.capture_index.timeouts, pdu_filter, frame.pdu_types, keeps_tracks=False
        )
        self._worker.submit(self._analyze_capture, accumulator)

    def close(self, frame: Frame) -> None:
        """End the analysis. This waits only while a batch is being copied, since the capture is unmapped next."""
        with self._read_lock:
            super().close(frame)

    def take_snapshot(self, frame: Frame) -> AnalysisSnapshot:
        """Return the results, with the position of the playback."""
        progress = self._progress  # read first, since the worker sets it last
        utc_at_zero = self._playback.capture_index.utc_at_zero
        return AnalysisSnapshot(self._history, self._supplies, self._playback.position_s, utc_at_zero, progress)

    def _analyze_capture(self, accumulator: ReportAccumulator) -> None:
        capture_index = self._playback.capture_index
        datagram_count = len(capture_index.times_s)
        for start in range(0, datagram_count, _BATCH_SIZE):
            self._progress = start / datagram_count
            with self._read_lock:
                raise_if_stopped()
                datagrams = capture_index.get_datagrams(start, start + _BATCH_SIZE)
            accumulator.add_datagrams(datagrams)
            self._supplies.add_pdus(split_datagrams(datagrams, []))
            time.sleep(_CAPTURE_YIELD_S)
        self._history = HistoryBuilder(accumulator, is_live=False).update_history()
        self._progress = 1.0


class _LiveTimeouts(EntityTimeouts):
    """The timeouts of `settings`. If the node's heartbeat is too slow for them, its own entities do not time out."""

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self._own_application = to_entity_key(0, settings.origin) >> 16

    def get_timeouts(self, keys: Array, may_rest: Array | bool = False) -> Floats:
        timeouts_s = super().get_timeouts(keys, may_rest)
        is_too_short = ((keys & ID_MASK) >> 16 == self._own_application) & (timeouts_s < 2 * self.settings.heartbeat)
        return np.where(is_too_short, _OWN_TIMEOUT_S, timeouts_s)
