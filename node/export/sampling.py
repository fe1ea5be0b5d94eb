"""Samples a recording's entities at a fixed interval."""

import math
from collections.abc import Iterator

from ...protocol import PduTypes
from ...protocol.arrays import Floats
from ...protocol.bulk.datagrams import NO_DATAGRAMS, Datagrams
from ...protocol.bulk.states import EntityStates
from ...protocol.filters import Filter, Sieve
from ..replay.capture_state import CaptureState
from ..replay.timeouts import EntityTimeouts

_MAX_BATCH_ROWS = 10_000
_MAX_BATCH_SAMPLES = 500
_TIME_DECIMALS = 6  # the precision of a `TimedCapture`


class StateSampler:
    """Dead-reckons every entity at intervals of `every_s`. Times are in seconds from the capture's first datagram."""

    def __init__(self, every_s: float, pdu_filter: Filter, pdu_types: PduTypes, timeouts: EntityTimeouts) -> None:
        self._every_s = every_s
        self._pdu_filter = pdu_filter
        # An entity can cross an area's edge between its PDUs, so it is tracked regardless, and each sample is filtered.
        self._tracking_sieve = Sieve(pdu_filter.strip_state_conditions()._replace(pdu_types=()), pdu_types)
        self._state = CaptureState(timeouts)
        self._sample_index = 0
        self._end_s = -math.inf

    @property
    def timeout_count(self) -> int:
        """The number of entities that have timed out so far."""
        return self._state.timeout_count

    def sample_batch(self, pdus: Datagrams, end_s: float) -> Iterator[EntityStates]:
        """Add the next batch of single `pdus`, and return an iterator over the samples before `end_s`."""
        self._end_s = end_s
        pdus = pdus.select(self._tracking_sieve.match_pdus(pdus))
        self._state.add_pdus(pdus)
        return self._iter_batches(pdus.times, end_s)

    def sample_end(self) -> Iterator[EntityStates]:
        """Return an iterator over the sample at exactly the last `end_s`, if there is one.

        `sample_batch` omits that sample, since the next batch could have more PDUs with the same time.
        """
        return self._iter_batches(NO_DATAGRAMS.times, self._end_s + 0.5 / 10**_TIME_DECIMALS)

    def close(self) -> None:
        """Close the internal node."""
        self._state.close()

    def _iter_batches(self, pdu_times: Floats, end_s: float) -> Iterator[EntityStates]:
        samples: list[EntityStates] = []
        for states in self._iter_samples(pdu_times, end_s):
            matching = states.select_by_mask(self._pdu_filter.match_state_conditions(states))
            if len(matching):
                samples.append(matching)
            if len(samples) >= _MAX_BATCH_SAMPLES or sum(map(len, samples)) >= _MAX_BATCH_ROWS:
                yield EntityStates.join(samples)
                samples = []
        if samples:
            yield EntityStates.join(samples)

    def _iter_samples(self, pdu_times: Floats, end_s: float) -> Iterator[EntityStates]:
        while (now := round(self._sample_index * self._every_s, _TIME_DECIMALS)) < end_s:
            states = self._state.compute_states(now)
            self._sample_index += 1
            if len(states):
                yield states
            else:  # no entity can appear before the next PDU, so skip to its time
                next_index = pdu_times.searchsorted(now, "right")
                next_time = pdu_times[next_index] if next_index < len(pdu_times) else end_s
                self._sample_index = max(self._sample_index, math.floor(next_time / self._every_s))
