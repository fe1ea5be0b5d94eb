"""The input of an export: a filtered capture, read as PDUs or as entity states."""

import math
from collections.abc import Callable, Iterator
from contextlib import closing
from os import PathLike

import numpy as np

from ...components import Settings, Stats
from ...protocol import DecodeError, Pdu, PduTypes
from ...protocol.bulk.datagrams import NO_DATAGRAMS, Datagrams
from ...protocol.bulk.splitting import read_pdu_type_numbers, split_datagrams
from ...protocol.bulk.states import STATE_PDU_TYPE, EntityStates, entity_states
from ...protocol.capture import read_batches
from ...protocol.filters import Filter, Sieve
from ..replay.timed_capture import TimedCapture
from .sampling import StateSampler


class Source:
    """A capture to export, with its filter and sampling options.

    Args:
        path: The capture.
        pdu_filter: Selects the PDUs and entities.
        every_s: If given, states are dead-reckoned at this interval in seconds, counted from the first datagram.
        pdu_types: The known PDU types.
        settings: The timeouts and the sea level.
        progress: Called with the number of the file's bytes that have been read.
        infer_timeouts: Whether a slow heartbeat lengthens an entity's timeout. Default: if `timeout` is the default.

    Raises:
        ValueError: `every_s` is out of range, or `pdu_filter` combines it with PDU types other than Entity State.
    """

    def __init__(
        self,
        path: str | PathLike[str],
        pdu_filter: Filter | None = None,
        *,
        every_s: float | None = None,
        pdu_types: PduTypes | None = None,
        settings: Settings | None = None,
        progress: Callable[[int], object] | None = None,
        infer_timeouts: bool | None = None,
    ) -> None:
        if every_s is not None and not 0.001 <= every_s < math.inf:
            raise ValueError(f"the interval must be 0.001 seconds or more, not {every_s}")
        if every_s and pdu_filter and set(pdu_filter.pdu_types) - {STATE_PDU_TYPE}:
            raise ValueError("only Entity State can be resampled, so an interval does not go with other PDU types")
        self.path = path
        self.filter = pdu_filter or Filter()
        self.every_s = every_s
        self.pdu_types = pdu_types or PduTypes()
        self.progress = progress
        self.settings = settings or Settings()
        self.stats = Stats()
        """`stats.rejected` counts the malformed PDUs that were skipped."""
        self._infer_timeouts = infer_timeouts

    def read_pdus(self, *, monotonic: bool = False) -> Iterator[Datagrams]:
        """Yield batches of the single PDUs that match, with times in seconds since 1970.

        The times are as captured, or on the time axis of `TimedCapture` if `monotonic` is true.
        """
        if monotonic:
            with self.open_capture() as capture:
                yield from (_to_utc(pdus, capture) for pdus in self.read_elapsed_pdus(capture))
        else:
            yield from self._filter_batches(read_batches(self.path, progress=self.progress))

    def open_capture(self) -> closing[TimedCapture]:
        """Return a context manager for the capture, which gives its timeouts and the time of its first datagram."""
        return closing(TimedCapture(self.path, self.pdu_types, self.settings, self._infer_timeouts))

    def read_elapsed_pdus(self, capture: TimedCapture) -> Iterator[Datagrams]:
        """Yield batches of the single PDUs that match, with times in seconds from the first datagram of `capture`."""
        return self._filter_batches(capture.read_batches(self.progress))

    def decode_pdus(self, pdus: Datagrams, *pdu_classes: type[Pdu]) -> Iterator[tuple[float, Pdu]]:
        """Yield the time and decoded PDU of each of `pdus`, or only of `pdu_classes`. Malformed PDUs are counted."""
        if pdu_classes:
            pdus = pdus.select(np.isin(read_pdu_type_numbers(pdus), [pdu_class.pdu_type for pdu_class in pdu_classes]))
        for time, payload in zip(pdus.times.tolist(), pdus.to_payloads(), strict=True):
            try:
                yield time, self.pdu_types.decode_one(payload)
            except DecodeError as error:
                self.record_errors([error])

    def read_states(self) -> Iterator[EntityStates]:
        """Yield non-empty batches of the recorded Entity States, or of samples if `every_s` is set."""
        if self.every_s:
            yield from (states for states, _ in self.read_samples(self.every_s) if len(states))
            return
        for pdus in self.read_pdus():
            errors: list[DecodeError] = []
            states = entity_states(pdus, errors)
            if len(states):
                yield states
            self.record_errors(errors)

    def read_samples(self, every_s: float) -> Iterator[tuple[EntityStates, Datagrams]]:
        """Yield batches of samples at intervals of `every_s`, each with the matching PDUs since the previous batch."""
        sieve = Sieve(self.filter, self.pdu_types)
        with self.open_capture() as capture:
            timeouts = capture.load_timeouts(self.progress)
            with closing(StateSampler(every_s, self.filter, self.pdu_types, timeouts)) as sampler:
                for batch in capture.read_batches(self.progress):
                    pdus = self._split_datagrams(batch)
                    pending_pdus = _to_utc(pdus.select(sieve.match_pdus(pdus)), capture)
                    for states in sampler.sample_batch(pdus, batch.times.item(-1)):
                        states.times += capture.utc_at_zero
                        is_due = pending_pdus.times <= states.times[-1]
                        yield states, pending_pdus.select(is_due)
                        pending_pdus = pending_pdus.select(~is_due)
                    yield EntityStates.join([]), pending_pdus
                for states in sampler.sample_end():
                    states.times += capture.utc_at_zero
                    yield states, NO_DATAGRAMS
                timeouts.warn_of_timeouts(sampler.timeout_count)

    def record_errors(self, errors: list[DecodeError]) -> None:
        """Count each of `errors` in `stats` as a rejected PDU."""
        for error in errors:
            self.stats.count_rejected(error.reason, f"{self.path}: a bad PDU is left out: {error}")

    def _filter_batches(self, batches: Iterator[Datagrams]) -> Iterator[Datagrams]:
        sieve = Sieve(self.filter, self.pdu_types)
        return (self._split_datagrams(sieve(batch)) for batch in batches)

    def _split_datagrams(self, batch: Datagrams) -> Datagrams:
        errors: list[DecodeError] = []
        pdus = split_datagrams(batch, errors)
        self.record_errors(errors)
        return pdus


def _to_utc(pdus: Datagrams, capture: TimedCapture) -> Datagrams:
    return pdus._replace(times=pdus.times + capture.utc_at_zero)
