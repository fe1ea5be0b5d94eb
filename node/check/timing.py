"""Checks timing: missed heartbeats, timeouts, and timestamps that stall, jump or advance at the wrong rate."""

from functools import partial

import numpy as np

from ...components import Settings
from ...protocol.appearance import DEACTIVATED
from ...protocol.arrays import Array
from ...protocol.bulk.states import EntityStates
from ..replay.timeouts import HEARTBEAT_TOLERANCE
from .finding_types import FindingType
from .senders import MAX_SENDERS, PduOrigins, SenderRegistry
from .state_pairs import StatePairs, describe_entity

SIMULTANEOUS_WITHIN_S = 0.005  # states that arrive so close together may be from one tick of the sender's clock
_STALL_THRESHOLD_S = 0.5
_JUMP_THRESHOLD_S = 1.5  # more than a network's jitter, with the rounding of a recorder that keeps whole seconds
_RATE_TOLERANCE = 0.02
_DRIFT_S = 1.0
_DRIFT_PER_ENTITY_S = 0.1


class TimingCheck:
    """Compares arrival times with the heartbeat and the timeout, and with the timestamps of the sender."""

    def __init__(self, senders: SenderRegistry, settings: Settings) -> None:
        self._senders = senders
        self._settings = settings
        self._arrival_total_s = np.zeros(MAX_SENDERS)
        self._timestamp_total_s = np.zeros(MAX_SENDERS)
        self._pair_counts = np.zeros(MAX_SENDERS)
        self._first_packet = np.full(MAX_SENDERS, np.iinfo(np.int64).max)

    def check_pairs(self, pairs: StatePairs) -> None:
        """Check the heartbeat of each pair, and its timestamps unless it is a deactivation."""
        self._check_heartbeats(pairs)
        self._check_clocks(pairs.select(pairs.current.appearance & DEACTIVATED == 0))

    def report_findings(self, last_states: EntityStates, origins: PduOrigins, end_s: float) -> None:
        """Report the entities that have timed out at `end_s`, and the senders with a wrong clock rate."""
        silent_s = end_s - last_states.times
        self._senders.add_findings(
            FindingType.VANISHED,
            origins,
            (last_states.appearance & DEACTIVATED == 0) & self.is_timed_out(last_states, end_s),
            lambda row: f"{describe_entity(last_states, row)} sent no state in the last {silent_s[row]:,.1f} s",
        )
        self._report_clock_rates(origins)

    def is_timed_out(self, last_states: EntityStates, now: float) -> Array:
        """Return a mask of the entities whose last state is older than their timeout at `now`."""
        return now - last_states.times > self._settings.get_timeouts_s(last_states.is_stationary)

    def _report_clock_rates(self, origins: PduOrigins) -> None:
        # In the sum over an entity's states the jitter cancels, except for that of the first and of the last.
        entity_counts = np.bincount(origins.sender, minlength=MAX_SENDERS)
        tolerance_s = _RATE_TOLERANCE * self._arrival_total_s + _DRIFT_S + _DRIFT_PER_ENTITY_S * entity_counts
        has_wrong_rate = (np.abs(self._timestamp_total_s - self._arrival_total_s) > tolerance_s) & (
            self._arrival_total_s > 0
        )
        for sender in has_wrong_rate.nonzero()[0].tolist():
            rate = self._timestamp_total_s[sender] / self._arrival_total_s[sender]
            example = f"its timestamps advance {rate:.3g} s in a second"
            packet = self._first_packet.item(sender)
            count = int(self._pair_counts[sender])
            self._senders.add_finding(FindingType.CLOCK_RATE, sender, packet, partial(str, example), count)

    def _check_heartbeats(self, pairs: StatePairs) -> None:
        # The heartbeat of an entity at rest is longer by the same factor as its timeout.
        timeouts_s = self._settings.get_timeouts_s(pairs.previous.is_stationary)
        heartbeat_s = timeouts_s / self._settings.timeout * self._settings.heartbeat
        self._senders.add_findings(
            FindingType.MISSED_HEARTBEAT,
            pairs.origins,
            np.minimum(pairs.arrival_interval_s, pairs.best_interval_s) > heartbeat_s * HEARTBEAT_TOLERANCE,
            lambda row: (
                f"{pairs.describe_row(row)} was silent for {pairs.arrival_interval_s[row]:,.1f} s;"
                f" its heartbeat is {heartbeat_s[row]:g}"
            ),
        )

    def _check_clocks(self, pairs: StatePairs) -> None:
        arrival_interval_s = pairs.arrival_interval_s
        timestamp_interval_s = pairs.timestamp_interval_s

        def format_example(row: int) -> str:
            return (
                f"the timestamp of {pairs.describe_row(row)} moved {timestamp_interval_s[row]:+z,.3f} s"
                f" in {arrival_interval_s[row]:,.3f} s"
            )

        has_same_timestamp = pairs.current.timestamp == pairs.previous.timestamp
        should_advance = pairs.displacement_m.any(axis=0) | (pairs.current.timestamp == 0)
        should_advance &= arrival_interval_s > SIMULTANEOUS_WITHIN_S
        is_stalled = has_same_timestamp & (should_advance | (arrival_interval_s > _STALL_THRESHOLD_S))
        self._senders.add_findings(FindingType.CLOCK_STALLED, pairs.origins, is_stalled, format_example)

        tolerance_s = _JUMP_THRESHOLD_S + 0.6 * np.minimum(arrival_interval_s, self._settings.heartbeat)
        has_jumped = ~has_same_timestamp & (np.abs(timestamp_interval_s - arrival_interval_s) > tolerance_s)
        self._senders.add_findings(FindingType.CLOCK_JUMPED, pairs.origins, has_jumped, format_example)

        is_running = ~(has_same_timestamp | has_jumped)
        is_out_of_order = is_running & (timestamp_interval_s < 0)
        self._senders.add_findings(FindingType.OUT_OF_ORDER, pairs.origins, is_out_of_order, format_example)
        self._accumulate_intervals(pairs, is_running)

    def _accumulate_intervals(self, pairs: StatePairs, mask: Array) -> None:
        """Add the pairs in `mask` to the totals that give the clock rate of each sender."""
        senders, packets = pairs.origins.select(mask)
        self._arrival_total_s += np.bincount(senders, pairs.arrival_interval_s[mask], MAX_SENDERS)
        self._timestamp_total_s += np.bincount(senders, pairs.timestamp_interval_s[mask], MAX_SENDERS)
        self._pair_counts += np.bincount(senders, minlength=MAX_SENDERS)
        np.minimum.at(self._first_packet, senders, packets)
