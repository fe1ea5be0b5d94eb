"""Forwards what arrives on each of two transports to the other, dropping duplicates that would form a loop."""

import math
import time
from typing import Any

import msgspec
import numpy as np

from ...components import Transport
from ...protocol import PduTypes
from ...protocol.bulk.datagrams import Datagrams
from ...protocol.filters import Filter, Sieve
from ..clock import sleep_until
from ..signals import signal_guard
from ..transports.combined import pass_all_with_metadata, wait_for_any
from ..transports.duplicate_filter import DuplicateFilter
from .batch import RelayBatch

_BATCH_INTERVAL_S = 0.001  # under steady traffic, forwarding each datagram separately would cost more than reading it


def _add_counters(first: Any, second: Any) -> Any:
    """Return the sum of two numbers, or of two nested dicts of numbers key by key."""
    if not isinstance(first, dict):
        return first + second
    return {name: _add_counters(first.get(name, 0), second.get(name, 0)) for name in first | second}


class Relay:
    """Forwards datagrams between two transports in both directions.

    For one second, the same bytes are forwarded again only from the address that they first came from. Without an
    exercise filter, `as_exercise` is mapped back to the exercise that was last received. A version conversion splits a
    bundle if it drops a PDU or changes one's size.

    Args:
        near: the transport of the `--listen` side.
        far: the transport of the `--to` side.
        pdu_filter: selects the PDUs to forward, in both directions.
        pdu_types: the known PDU types.
        as_exercise: the exercise id that the near side's exercise has on the far side, if it differs.
        version: the DIS version to convert every PDU to, if any.
    """

    def __init__(
        self,
        near: Transport,
        far: Transport,
        pdu_filter: Filter,
        pdu_types: PduTypes,
        *,
        as_exercise: int | None = None,
        version: int | None = None,
    ) -> None:
        self.near = near
        self.far = far
        self._pdu_types = pdu_types
        self._as_exercise = as_exercise
        self._version = version
        self._near_exercise = pdu_filter.exercises[0] if pdu_filter.exercises else 1
        self._duplicate_filter = DuplicateFilter()
        far_filter = pdu_filter if as_exercise is None else pdu_filter._replace(exercises=(as_exercise,))
        self._sieves = {near: Sieve(pdu_filter, pdu_types), far: Sieve(far_filter, pdu_types)}
        near.receive_filter = pass_all_with_metadata
        far.receive_filter = pass_all_with_metadata

    def describe(self) -> str:
        """Return a description of both sides."""
        return f"one side: {self.near.describe()}; the other: {self.far.describe()}"

    def step(self, now: float) -> None:
        """Forward what each side has received up to `now`, in seconds."""
        for source, target in ((self.near, self.far), (self.far, self.near)):
            datagrams = source.receive(now)
            if datagrams.size:
                self._forward_datagrams(datagrams, source, target)

    def run(self, duration_s: float | None = None) -> None:
        """Forward in real time for `duration_s` seconds, or until interrupted."""
        start_time = time.perf_counter()
        end_s = math.inf if duration_s is None else duration_s
        while (now := time.perf_counter() - start_time) < end_s:
            if wait_for_any([self.near, self.far], min(end_s - now, 1)):
                with signal_guard.defer_signals():
                    now = time.perf_counter() - start_time
                    self.step(now)
                sleep_until(start_time + now + _BATCH_INTERVAL_S)

    def get_stats(self) -> dict[str, Any]:
        """Return the sums of both sides' counters, with each side's own under "listen_side" and "to_side"."""
        near_stats = msgspec.to_builtins(self.near.collect_stats())
        far_stats = msgspec.to_builtins(self.far.collect_stats())
        return {**_add_counters(near_stats, far_stats), "listen_side": near_stats, "to_side": far_stats}

    def _forward_datagrams(self, datagrams: Datagrams, source: Transport, target: Transport) -> None:
        payloads = datagrams.to_payloads()
        batch = RelayBatch(datagrams)
        source.stats.datagrams_in += datagrams.size
        source.stats.bytes_in += int(datagrams.lengths.sum())
        source.stats.pdus_in += batch.count_pdus()

        # A source id combines the sender's host and port with the side on which it was received.
        senders = datagrams.get_metadata()["source"]
        side_bit = 1 if source is self.far else 0
        source_ids = ((senders["high"] * 31 + senders["low"]) << 16 | senders["port"]) << 1 | side_bit
        original_flags = self._duplicate_filter.find_originals(payloads, source_ids.tolist(), source.now)
        duplicate_count = original_flags.count(False)
        if duplicate_count:
            source.stats.count_ignored("loop", duplicate_count)
            batch.select_datagrams(np.array(original_flags))
        self._transform_batch(batch, source, target)
        if batch.is_modified:
            payloads = batch.to_datagrams().to_payloads()
            self._duplicate_filter.mark_generated(payloads)

        target.stats.count_sent(payloads, batch.count_pdus())
        target.send(payloads)

    def _transform_batch(self, batch: RelayBatch, source: Transport, target: Transport) -> None:
        """Apply the filter, the exercise renumbering and the version conversion to `batch`."""
        sieve = self._sieves[source]
        if sieve.filter:
            batch.apply_sieve(sieve)
        if self._as_exercise is not None:
            if source is self.far:
                batch.set_exercise(self._near_exercise)
            else:
                previous_exercises = batch.set_exercise(self._as_exercise)
                if len(previous_exercises):
                    self._near_exercise = previous_exercises.item(-1)
        if self._version is not None:
            for error in batch.convert_version(self._version, self._pdu_types):
                message = f"a PDU cannot be converted to version {self._version}: {error}"
                target.stats.count_rejected("unconvertible", message)
