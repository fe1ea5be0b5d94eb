"""What a replay sends, and when: the recorded datagrams, initial states, keepalives and deactivations."""

import logging
import math
from collections.abc import Generator, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np

from ...components import Settings, Stats
from ...protocol import PduTypes
from ...protocol.appearance import DEACTIVATED
from ...protocol.arrays import Floats
from ...protocol.bulk.datagrams import Datagrams
from ...protocol.bulk.splitting import SplitResult, read_pdu_type_numbers, split_datagrams
from ...protocol.bulk.states import EntityStates, entity_states
from ...protocol.filters import Filter, Sieve
from ...protocol.pdus.request_types import REQUEST_TYPES
from ...systems.remote_entities.ordering import REORDER_WINDOW_S
from .capture_state import CaptureState, HeartbeatCache
from .lifetimes import LifetimeTracker
from .timed_capture import TimedCapture
from .timeouts import MAX_HEARTBEAT_S, EntityTimeouts

log = logging.getLogger("disworld")

_MAX_BATCH_DATAGRAMS = 512  # preparing a batch must not take long enough to delay the next datagram
# Both are in real time. Their sum is the standard heartbeat of 5 s.
_KEEPALIVE_INTERVAL_S = 4.0
_KEEPALIVE_MIN_SILENCE_S = 1.0
_LOOP_GAP_S = 0.1
_SHORTENED_GAP_S = 1.0


@dataclass(frozen=True)
class Playback:
    """The options of a replay. `start_s` and `end_s` count from the capture's first datagram.

    Raises:
        ValueError: `speed`, `start_s`, `end_s` or `as_exercise` is out of range.
    """

    speed: float = 1.0
    start_s: float = 0.0
    end_s: float = math.inf
    loop: bool = False
    verbatim: bool = False
    as_exercise: int | None = None
    absolute: bool | None = None  # the kind of timestamp, if not that of each recorded PDU
    filter: Filter = field(default_factory=Filter)
    into_live: bool = False  # send even though another application simulates in the same exercise
    infer_timeouts: bool | None = None  # from each entity's heartbeat; by default, unless the settings change `timeout`

    def __post_init__(self) -> None:
        if not 1e-3 <= self.speed <= 1e6:
            raise ValueError(f"speed must be from 0.001 to 1000000, not {self.speed}")
        if not 0 <= self.start_s < math.inf:
            raise ValueError(f"start must be 0 or more seconds, not {self.start_s}")
        if not self.end_s > self.start_s:
            raise ValueError(f"end must be after the start, but {self.end_s} is not after {self.start_s}")
        if self.as_exercise is not None and self.as_exercise not in range(256):
            raise ValueError(f"the exercise to send as must be from 0 to 255, not {self.as_exercise}")


class ScheduledBatch(NamedTuple):
    """A batch of datagrams, with the time at which each is to be sent."""

    datagrams: Datagrams  # with their times in the capture, and a packet number of 0 if the replay synthesized them
    due_s: Floats  # in real seconds from the start of the replay


class _PassTracker:
    """The filters and the tracked state of one pass through the capture."""

    def __init__(self, state: CaptureState, timeouts: EntityTimeouts, pdu_filter: Filter, pdu_types: PduTypes) -> None:
        self.state = state
        self.heartbeats = HeartbeatCache(pdu_types, timeouts)
        self.lifetimes = LifetimeTracker(timeouts)  # of the reports that match the filter
        self.sieve = Sieve(pdu_filter, pdu_types)
        # An entity can stop matching, so it is tracked regardless, and each synthesized state is filtered instead.
        self.tracking_sieve = Sieve(pdu_filter.strip_state_conditions(), pdu_types)

    def add_datagrams(self, batch: Datagrams, matching: Datagrams) -> None:
        """Update the state from `batch`, and the heartbeats from `matching`, which is the result of `sieve(batch)`."""
        self.state.add_pdus(split_datagrams(self.tracking_sieve(batch), []))
        self.heartbeats.add_pdus(split_datagrams(matching, []))

    def get_heartbeats(self, now: float, min_silence_s: float = 0.0) -> Datagrams:
        """Return the cached heartbeat PDUs that are at least `min_silence_s` old and whose entities still match."""
        return self.sieve.select_still_matching(self.heartbeats.get_pdus(now, min_silence_s=min_silence_s))


class ReplaySchedule:
    """Generates the datagrams of a replay with their sending times. It counts the PDUs that it omits in `stats`."""

    def __init__(
        self, capture: TimedCapture, playback: Playback, pdu_types: PduTypes, settings: Settings, stats: Stats
    ) -> None:
        self._settings = settings
        self._capture = capture
        self._playback = playback
        self._pdu_types = pdu_types
        self._stats = stats
        # In a slow replay, receivers would time the entities out between the recorded heartbeats.
        self._needs_keepalives = playback.speed < 1 and not playback.verbatim
        self._deactivates_at_end = playback.loop and not playback.verbatim
        self._read_position_s = 0.0
        self._has_begun = False

    def generate_batches(self) -> Generator[ScheduledBatch, None, None]:
        """Yield non-empty batches in order of time, without end if `playback.loop` is set."""
        playback = self._playback
        pass_start_s = 0.0
        has_output = False
        needs_state = playback.start_s or self._needs_keepalives or self._deactivates_at_end
        timeouts = self._capture.load_timeouts() if needs_state else EntityTimeouts(self._settings)
        while True:
            with closing(CaptureState(timeouts)) as state:
                for batch in self._generate_pass(state, timeouts):
                    if batch.size:
                        has_output = True
                        yield ScheduledBatch(batch, pass_start_s + (batch.times - playback.start_s) / playback.speed)
            if not (playback.loop and has_output):
                return
            pass_start_s += (self._read_position_s - playback.start_s) / playback.speed + _LOOP_GAP_S

    def _generate_pass(self, state: CaptureState, timeouts: EntityTimeouts) -> Iterator[Datagrams]:
        """Yield the datagrams of one pass from `start_s` to `end_s`, with their times in the capture."""
        playback = self._playback
        tracker = _PassTracker(state, timeouts, playback.filter, self._pdu_types)
        recorded_batches = self._read_recorded_batches()
        first_batches = self._skip_to_start(recorded_batches, tracker)
        yield self._build_initial_pdus(
            state, tracker.get_heartbeats(playback.start_s), tracker.tracking_sieve(Datagrams.join(first_batches))
        )
        if not self._has_begun:
            timeouts.warn_of_timeouts(state.timeout_count)
        self._has_begun = True
        yield from self._generate_with_keepalives(chain(first_batches, recorded_batches), tracker)
        if self._deactivates_at_end:
            yield self._build_deactivations(state)

    def _skip_to_start(self, batches: Iterator[Datagrams], tracker: _PassTracker) -> list[Datagrams]:
        """Track the `batches` before `start_s`. Return those that follow, up to the first with a later datagram.

        Raises:
            ValueError: The capture ends before `start_s`.
        """
        start_s = self._playback.start_s
        first_batches: list[Datagrams] = []
        if not start_s:
            return first_batches
        for batch in batches:
            if batch.times[0] < start_s:
                matching = tracker.sieve(batch)
                tracker.add_datagrams(batch, matching)
                recent = matching.select(matching.times >= start_s - REORDER_WINDOW_S)
                tracker.lifetimes.accept_reports(split_datagrams(recent, []), [])
                continue
            first_batches.append(batch)
            if batch.times[-1] > start_s:
                break
        if self._read_position_s < start_s:
            raise ValueError(
                f"{self._capture.path} ends after {self._read_position_s:.1f} s, before the start at {start_s:g}"
            )
        return first_batches

    def _generate_with_keepalives(self, batches: Iterator[Datagrams], tracker: _PassTracker) -> Iterator[Datagrams]:
        """Yield the sendable datagrams of `batches`, and between them the keepalives that a slow replay needs."""
        playback = self._playback
        interval_s = _KEEPALIVE_INTERVAL_S * playback.speed
        min_silence_s = _KEEPALIVE_MIN_SILENCE_S * playback.speed
        keepalive_time = playback.start_s + interval_s if self._needs_keepalives else math.inf
        for remaining in batches:
            while remaining.size:
                due_count = int(remaining.times.searchsorted(keepalive_time, "right"))
                due = remaining.select(slice(due_count))
                remaining = remaining.select(slice(due_count, None))
                matching = tracker.sieve(due)
                yield self._select_sendable(matching, tracker.lifetimes)
                if self._needs_keepalives or self._deactivates_at_end:
                    tracker.add_datagrams(due, matching)
                if remaining.size:
                    states = tracker.state.compute_states(keepalive_time, min_silence_s=min_silence_s)
                    yield self._filter_states(states).to_datagrams()
                    yield tracker.get_heartbeats(keepalive_time, min_silence_s)
                    if not (tracker.state.entity_count or tracker.heartbeats):
                        keepalive_time = remaining.times.item(0)  # nothing needs keepalives before the next datagram
                    keepalive_time += interval_s

    def _build_deactivations(self, state: CaptureState) -> Datagrams:
        """Return a deactivated Entity State for each entity that a receiver may have at the end of a pass."""
        pdu_filter = self._playback.filter
        states = state.compute_states(self._read_position_s)
        matches_now = pdu_filter.match_state_conditions(states)
        # A receiver may still have an entity that has left the filter's area since its last Entity State.
        matched_last = pdu_filter.match_state_conditions(state.get_last_reports(self._read_position_s))
        states = states.select_by_mask(matches_now | matched_last)
        states.records["appearance"] |= DEACTIVATED
        return states.to_datagrams()

    def _read_recorded_batches(self) -> Iterator[Datagrams]:
        """Yield the capture up to `end_s`, in batches that are each entirely on one side of `start_s`."""
        playback = self._playback
        with closing(self._capture.read_batches()) as batches:
            for batch in batches:
                self._read_position_s = min(batch.times.item(-1), playback.end_s)
                start_index = batch.times.searchsorted(playback.start_s)
                end_index = batch.times.searchsorted(playback.end_s, "right")
                edges = sorted({0, *range(start_index, end_index, _MAX_BATCH_DATAGRAMS), int(end_index)})
                for start, end in pairwise(edges):
                    yield batch.select(slice(start, end)).trim_buffer()
                if end_index < batch.size:
                    return

    def _build_initial_pdus(self, state: CaptureState, heartbeats: Datagrams, first_datagrams: Datagrams) -> Datagrams:
        """Return the state at `start_s`, except for entities that `first_datagrams` report at exactly that time."""
        start_s = self._playback.start_s
        states = state.get_last_reports(start_s) if self._playback.verbatim else state.compute_states(start_s)
        states = self._filter_states(states)
        recorded_states = entity_states(first_datagrams.select(first_datagrams.times == start_s), [])
        pdus = Datagrams.join(
            [states.select_by_mask(~np.isin(states.key, recorded_states.key)).to_datagrams(), heartbeats]
        )
        return pdus._replace(times=np.full(pdus.size, start_s))

    def _filter_states(self, states: EntityStates) -> EntityStates:
        return states.select_by_mask(self._playback.filter.match_state_conditions(states))

    def _select_sendable(self, batch: Datagrams, lifetimes: LifetimeTracker) -> Datagrams:
        """Return `batch` without requests, malformed PDUs and out-of-order states, unless the replay is verbatim."""
        if self._playback.verbatim or not batch.size:
            return batch
        split = SplitResult.from_datagrams(batch)
        is_request = split.valid_mask & np.isin(read_pdu_type_numbers(split.pdus), REQUEST_TYPES)
        keep_mask = split.valid_mask & ~is_request
        # Receivers would accept an out-of-order report once it has a new timestamp.
        indices = keep_mask.nonzero()[0]
        overtaken_indices = indices[lifetimes.accept_reports(split.pdus.select(indices), []).overtaken_indices]
        keep_mask[overtaken_indices] = False
        self._stats.count_ignored("requests", int(is_request.sum()))
        self._stats.count_ignored("malformed PDUs", len(split.errors))
        self._stats.count_ignored("overtaken states", len(overtaken_indices))
        return split.filter_datagrams(batch, keep_mask)


def shorten_gaps(batches: Iterator[ScheduledBatch], speed: float) -> Iterator[ScheduledBatch]:
    """Yield `batches` with each gap of over ten minutes of capture time reduced to at most one second."""
    previous_due_s = 0.0
    skipped_s = 0.0
    for batch in batches:
        waits_s = np.diff(batch.due_s, prepend=previous_due_s)
        is_gap = waits_s > max(MAX_HEARTBEAT_S / speed, _SHORTENED_GAP_S)
        if is_gap.any() and not skipped_s:
            log.warning("gaps of over %g s are replayed as %g s", MAX_HEARTBEAT_S, _SHORTENED_GAP_S)
        total_skipped_s = skipped_s + np.where(is_gap, waits_s - _SHORTENED_GAP_S, 0.0).cumsum()
        previous_due_s = batch.due_s.item(-1)
        skipped_s = total_skipped_s.item(-1)
        yield batch._replace(due_s=batch.due_s - total_skipped_s)
