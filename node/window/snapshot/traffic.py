"""Traffic statistics for the network panel: PDU rates, bandwidth and the time that each system takes."""

from collections import deque
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from ....components import Frame
from ....protocol.arrays import Array
from ....systems import Phase, System
from ...node import Node

SAMPLE_INTERVAL_S = 0.5
HISTORY_LENGTH = 120
_AVERAGING_SAMPLES = 10  # spans one heartbeat interval, so that a quiet exercise does not show a rate of 0


class TrafficSnapshot(NamedTuple):
    """Averaged traffic rates. Each pair is (received, sent)."""

    pdus_per_s: Array = np.zeros((2, 256))
    """Shape (2, 256), indexed by direction and PDU type."""
    bits_per_s: tuple[float, float] = (0.0, 0.0)
    history: tuple[tuple[float, float], ...] = ()
    """The PDUs per second in each sample, oldest first."""
    system_ms: tuple[tuple[str, float], ...] = ()
    """The name and mean time per frame of each system, slowest first."""
    stats: dict[str, Any] | None = None


class _TrafficSample(NamedTuple):
    now: float
    counts: Array
    stats: dict[str, Any]


class TrafficMeter(System):
    """Counts received and sent PDUs, and publishes their rates as `latest`."""

    phase = Phase.PUBLISH  # while the outbox is still full

    def __init__(self, node: Node) -> None:
        self.latest = TrafficSnapshot()
        self._node = node
        self._counts = np.zeros((2, 256), np.int64)
        self._samples: deque[_TrafficSample] = deque(maxlen=_AVERAGING_SAMPLES + 1)
        self._history: deque[tuple[float, float]] = deque(maxlen=HISTORY_LENGTH)

    def reset_rates(self) -> None:
        """Discard the samples and the history, after a seek."""
        self._samples.clear()
        self._history.clear()
        self.latest = TrafficSnapshot(stats=self.latest.stats)

    def process(self, frame: Frame) -> None:
        """Count the PDUs of `frame`, and update the rates once per `SAMPLE_INTERVAL_S`."""
        if frame.inbox.pdus.size:
            self._counts[0] += np.bincount(frame.inbox.type_numbers, minlength=256)
        if frame.outbox:
            types = bytes(map(itemgetter(2), frame.outbox))
            self._counts[1] += np.bincount(np.frombuffer(types, np.uint8), minlength=256)
        if not self._samples or frame.now >= self._samples[-1].now + SAMPLE_INTERVAL_S:
            self._samples.append(_TrafficSample(frame.now, self._counts.copy(), self._node.stats()))
            if len(self._samples) > 1:
                self._update_rates(self._samples[0], self._samples[-2], self._samples[-1])

    def _update_rates(self, first: _TrafficSample, previous: _TrafficSample, last: _TrafficSample) -> None:
        def get_increase(name: str) -> int:
            return int(last.stats[name] - first.stats[name])

        elapsed_s = last.now - first.now
        initial_times = first.stats["systems"]
        rate_in, rate_out = (last.counts - previous.counts).sum(axis=1) / (last.now - previous.now)
        self._history.append((rate_in, rate_out))
        system_ms = (
            (name, 1e3 * (times["total_s"] - initial_times.get(name, times)["total_s"]) / get_increase("frames"))
            for name, times in last.stats["systems"].items()
        )
        self.latest = TrafficSnapshot(
            (last.counts - first.counts) / elapsed_s,
            (8 * get_increase("bytes_in") / elapsed_s, 8 * get_increase("bytes_out") / elapsed_s),
            tuple(self._history),
            tuple(sorted(system_ms, key=itemgetter(1), reverse=True)),
            last.stats,
        )
