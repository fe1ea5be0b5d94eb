"""Detects an entity id that two senders use, and distinguishes that from a restart or a transfer of ownership."""

import math
from collections.abc import Hashable
from typing import NamedTuple

from ...components import Settings
from ...protocol.arrays import Array
from ...protocol.bulk.datagrams import format_address
from ...protocol.bulk.states import EntityStates
from ...protocol.spatial.vectors import norm
from ...systems.common.ttl_cache import TtlCache
from .finding_types import FindingType
from .senders import SenderRegistry
from .state_pairs import StatePairs

_MAX_CACHE_ENTRIES = 100_000
_TRANSFER_WINDOW_S = 125.0  # an operator has two minutes to accept
_MIN_SEPARATION_M = 100.0
_ECHO_WINDOW_S = 0.25


class _Identity(NamedTuple):
    """The values that distinguish two senders of one entity id."""

    source: tuple[int, int, int]
    marking: Hashable
    entity_type: Hashable


class OwnershipCheck:
    """Reports a duplicate id if the senders of an entity alternate (A, B, A), and a changed sender otherwise."""

    def __init__(self, senders: SenderRegistry, settings: Settings) -> None:
        self._senders = senders
        self._settings = settings
        # By entity key. The entries hold their own times, and are evicted only by the size bound.
        self._previous_senders = TtlCache[tuple[Hashable, float]](math.inf, _MAX_CACHE_ENTRIES)
        self._echoes = TtlCache[tuple[set[Hashable], float]](math.inf, _MAX_CACHE_ENTRIES)
        self._transfer_times = TtlCache[float](math.inf, _MAX_CACHE_ENTRIES)

    def expect_transfer(self, key: int, time: float) -> None:
        """Record a Transfer Ownership PDU for the entity `key`, which permits a change of sender near `time`."""
        self._transfer_times.put(key, time, time)

    def check_pairs(self, pairs: StatePairs) -> Array:
        """Report changes of sender, and return a mask of the pairs whose states are from the same sender."""
        # Behind a relay the source is the same, but the location differs, and so does the marking or the type.
        is_other_entity = norm(pairs.displacement_m) > _MIN_SEPARATION_M
        if is_other_entity.any():
            current = pairs.current.records
            previous = pairs.previous.records
            has_other_marking = current["marking"] != previous["marking"]
            is_other_entity &= has_other_marking | (current["entity_type"] != previous["entity_type"])
        is_same_sender: Array = ~(pairs.has_source_changed | is_other_entity)
        is_unannounced = pairs.current.is_transferred == pairs.previous.is_transferred
        for row in (~is_same_sender & is_unannounced).nonzero()[0].tolist():
            if self._is_multihomed_sender(pairs, row):
                is_same_sender[row] = True
            else:
                self._report_sender_change(pairs, row)
        return is_same_sender

    def _is_multihomed_sender(self, pairs: StatePairs, row: int) -> bool:
        """Return whether the pair's two sources recently sent an identical state, as a host on two networks does."""
        key = pairs.current.key.item(row)
        time = pairs.current.times.item(row)
        sources = {pairs.observations["source"].item(row), pairs.previous_observations["source"].item(row)}
        if pairs.is_identical[row] and pairs.arrival_interval_s[row] <= _ECHO_WINDOW_S:
            self._echoes.put(key, (sources, time), time)
        echo_sources, echo_time = self._echoes.get(key, time) or (None, 0.0)
        return echo_sources == sources and time - echo_time <= self._settings.timeout_at_rest

    def _report_sender_change(self, pairs: StatePairs, row: int) -> None:
        key = pairs.current.key.item(row)
        time = pairs.current.times.item(row)
        transfer_time = self._transfer_times.get(key, time)
        if transfer_time is not None and abs(time - transfer_time) <= _TRANSFER_WINDOW_S:
            return
        current = _get_identity(pairs.observations, pairs.current, row)
        previous = _get_identity(pairs.previous_observations, pairs.previous, row)
        is_same_source = current.source == previous.source
        earlier_sender, earlier_time = self._previous_senders.get(key, time) or (None, 0.0)
        previous_sender = previous if is_same_source else previous.source
        self._previous_senders.put(key, (previous_sender, pairs.previous.times.item(row)), time)

        timeout_s = self._settings.get_timeouts_s(pairs.current.is_stationary[row])
        if earlier_sender in (current, current.source) and time - earlier_time <= timeout_s:
            finding_type = FindingType.DUPLICATE_ID
        elif pairs.has_host_changed[row] and pairs.arrival_interval_s[row] <= self._settings.timeout:
            finding_type = FindingType.SENDER_CHANGED
        else:
            return

        def format_example() -> str:
            entity = pairs.describe_row(row)
            if is_same_source:
                return f"{entity} alternates between two markings or types, at different locations"
            return f"{entity} comes from {format_address(previous.source)} and from {format_address(current.source)}"

        origins = pairs.origins
        self._senders.add_finding(finding_type, origins.sender.item(row), origins.packet.item(row), format_example)


def _get_identity(observations: Array, states: EntityStates, row: int) -> _Identity:
    records = states.records
    return _Identity(observations["source"].item(row), records["marking"].item(row), records["entity_type"].item(row))
