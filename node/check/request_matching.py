"""Matches each Fire PDU to its Detonation, and each request to its response."""

import math
from collections.abc import Hashable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ...protocol import DetonationPdu, FirePdu, MunitionDescriptor, Pdu
from ...protocol.arrays import Array
from ...protocol.bulk.keys import to_entity_key
from ...protocol.pdus.request_types import CANONICAL_RESPONSE_TYPES, RESPONSE_TYPE_BY_REQUEST
from ...systems.common.ttl_cache import TtlCache
from .finding_types import FindingType
from .senders import SenderRegistry

_MAX_PENDING = 100_000
_UNACKNOWLEDGED = 1
_WILDCARD_APPLICATIONS = (0, 0xFFFF)


class _PendingExchange(NamedTuple):
    """A Fire or a request whose counterpart has not been received."""

    sender: int
    packet: int
    example: str
    due_time: float = 0.0  # it is not reported if the capture ends before this time
    munition_key: int = -1  # nor if this entity is then still in flight


class RequestMatcher:
    """Reports Fire PDUs that have no Detonation, and requests that have no response."""

    def __init__(self, senders: SenderRegistry) -> None:
        self._senders = senders
        self._pending_fires = self._create_pending_cache(FindingType.FIRE_WITHOUT_DETONATION)
        self._pending_requests = self._create_pending_cache(FindingType.UNANSWERED_REQUEST)
        self._last_requester: dict[tuple[int, int, int], tuple[int, int]] = {}

    def process_pdu(self, pdu: Pdu, sender: int, packet: int, time: float) -> None:
        """Open or close the exchange that `pdu` belongs to, if any. `sender` is an index in the registry."""
        if isinstance(pdu, FirePdu) and isinstance(pdu.descriptor, MunitionDescriptor):
            speed_mps = math.hypot(*pdu.velocity_ecef_mps)
            due_time = time + pdu.range_m / speed_mps if speed_mps > 0 and pdu.range_m > 0 else 0.0
            example = f"event {pdu.event_id}, fired by {pdu.firing_id}"
            fire = _PendingExchange(sender, packet, example, due_time, to_entity_key(pdu.exercise, pdu.munition_id))
            _put_if_absent(self._pending_fires, (pdu.exercise, pdu.event_id), fire, time)
        elif isinstance(pdu, DetonationPdu):
            self._pending_fires.pop((pdu.exercise, pdu.event_id))
        elif hasattr(pdu, "request_id"):  # a PDU that is kept as raw bytes has none
            self._process_management_pdu(pdu, sender, packet, time)

    def report_findings(self, end_s: float, active_keys: Array) -> None:
        """Report the exchanges that are open at `end_s`. `active_keys` are the entities that are active then."""
        fires = self._pending_fires.get_values()
        in_flight_mask = np.isin([fire.munition_key for fire in fires], active_keys)
        for fire, is_in_flight in zip(fires, in_flight_mask.tolist(), strict=True):
            if fire.due_time <= end_s and not is_in_flight:
                self._add_finding(FindingType.FIRE_WITHOUT_DETONATION, fire)
        for request in self._pending_requests.get_values():
            self._add_finding(FindingType.UNANSWERED_REQUEST, request)

    def _process_management_pdu(self, pdu: Any, sender: int, packet: int, time: float) -> None:
        if pdu.pdu_type in RESPONSE_TYPE_BY_REQUEST and getattr(pdu, "reliability", 0) != _UNACKNOWLEDGED:
            request_key = (pdu.exercise, RESPONSE_TYPE_BY_REQUEST[pdu.pdu_type], pdu.request_id)
            requester = (pdu.originating_id.site, pdu.originating_id.application)
            self._last_requester[request_key] = requester
            example = f"{type(pdu).__name__} {pdu.request_id}, from {pdu.originating_id} to {pdu.receiving_id}"
            request = _PendingExchange(sender, packet, example)
            _put_if_absent(self._pending_requests, (request_key, requester), request, time)
            if len(self._last_requester) > 2 * _MAX_PENDING:
                self._last_requester.clear()
        elif pdu.pdu_type in CANONICAL_RESPONSE_TYPES:
            request_key = (pdu.exercise, CANONICAL_RESPONSE_TYPES[pdu.pdu_type], pdu.request_id)
            last_requester = self._last_requester.pop(request_key, None)
            if pdu.receiving_id.application in _WILDCARD_APPLICATIONS:
                self._pending_requests.pop((request_key, last_requester))
            else:
                self._pending_requests.pop((request_key, (pdu.receiving_id.site, pdu.receiving_id.application)))

    def _create_pending_cache(self, finding_type: FindingType) -> TtlCache[_PendingExchange]:
        """Return a cache that reports its oldest exchange as `finding_type` when it overflows."""
        return TtlCache(math.inf, _MAX_PENDING, on_evict=partial(self._add_finding, finding_type))

    def _add_finding(self, finding_type: FindingType, exchange: _PendingExchange) -> None:
        self._senders.add_finding(finding_type, exchange.sender, exchange.packet, lambda: exchange.example)


def _put_if_absent(cache: TtlCache[_PendingExchange], key: Hashable, exchange: _PendingExchange, time: float) -> None:
    if cache.get(key, time) is None:
        cache.put(key, exchange, time)
