"""Accumulates management PDUs, comments and collisions."""

from collections.abc import Hashable
from typing import NamedTuple

from msgspec import Struct

from ...protocol import CollisionElasticPdu, CollisionPdu, Pdu, TransferOwnershipPdu, siso
from ...protocol.bulk.keys import to_entity_key
from ...protocol.pdus.common import Addressed
from ...protocol.pdus.management import AnyComment
from ...systems.common.ttl_cache import TtlCache
from .naming import to_optional_key

_DATA_PDU_TYPES = frozenset({18, 19, 20, 58, 59, 60, 63, 64, 65})  # the queries, sets and replies of data and records
TIMELINE_PDU_TYPES = (
    *range(11, 23),  # simulation management
    *range(51, 66),  # simulation management with reliability
    TransferOwnershipPdu.pdu_type,
    CollisionPdu.pdu_type,
    CollisionElasticPdu.pdu_type,
)
MAX_TIMELINE_EVENTS = 100_000
_DATA_GAP_S = 60.0
_COLLISION_GAP_S = 5.0
_LABELLED_FIELDS = ("reason", "acknowledge_flag", "response_flag", "action", "request_status", "event_type")


class CollisionRecord(NamedTuple):
    """A collision of the entity `key`, with another entity or with something that has no id."""

    time_s: float
    key: int
    other_key: int | None


class EventRecord(Struct, gc=False):
    """One or more PDUs that are a single event of the timeline."""

    time_s: float
    end_s: float
    pdu_type: int
    sender_key: int
    receiver_key: int
    text: str
    count: int = 1


class TimelineLog:
    """The selected `events` so far, and all `collisions`. `omitted_count` counts events past the limit."""

    def __init__(self) -> None:
        self.events: list[EventRecord] = []
        self.collisions: list[CollisionRecord] = []
        self.omitted_count = 0
        self._recent_data = TtlCache[EventRecord](_DATA_GAP_S)
        self._recent_collisions = TtlCache[EventRecord](_COLLISION_GAP_S)

    def add_pdu(self, time_s: float, pdu: Pdu, *, is_selected: bool) -> None:
        """Add a PDU of one of the `TIMELINE_PDU_TYPES`."""
        if isinstance(pdu, CollisionPdu | CollisionElasticPdu):
            self._add_collision(time_s, pdu, is_selected=is_selected)
        elif isinstance(pdu, Addressed) and is_selected:
            sender_key = to_entity_key(pdu.exercise, pdu.originating_id)
            receiver_key = to_entity_key(pdu.exercise, pdu.receiving_id)
            event = EventRecord(time_s, time_s, pdu.pdu_type, sender_key, receiver_key, "")
            if pdu.pdu_type in _DATA_PDU_TYPES:  # VR-Forces sends several each second
                self._merge_event(event, self._recent_data, (pdu.pdu_type, sender_key, receiver_key))
            else:
                event.text = _describe_management_pdu(pdu)
                self._append_event(event)

    def _add_collision(self, time_s: float, pdu: CollisionPdu | CollisionElasticPdu, *, is_selected: bool) -> None:
        issuer_key = to_entity_key(pdu.exercise, pdu.issuing_id)
        other_key = to_entity_key(pdu.exercise, pdu.colliding_id)
        self.collisions.append(CollisionRecord(time_s, issuer_key, to_optional_key(pdu.exercise, pdu.colliding_id)))
        self.collisions.append(CollisionRecord(time_s, other_key, to_optional_key(pdu.exercise, pdu.issuing_id)))
        if is_selected:  # both entities report the same collision
            event = EventRecord(time_s, time_s, pdu.pdu_type, issuer_key, other_key, "")
            self._merge_event(event, self._recent_collisions, frozenset((issuer_key, other_key)))

    def _merge_event(self, event: EventRecord, recent_events: TtlCache[EventRecord], key: Hashable) -> None:
        """Count `event` as part of the recent one with the same `key`, or append it if there is none."""
        recent = recent_events.get(key, event.time_s)
        if recent is None:
            self._append_event(event)
        else:
            recent.count += 1
            recent.end_s = event.time_s
        recent_events.put(key, recent or event, event.time_s)

    def _append_event(self, event: EventRecord) -> None:
        if len(self.events) < MAX_TIMELINE_EVENTS:
            self.events.append(event)
        else:
            self.omitted_count += 1


def _describe_management_pdu(pdu: Addressed) -> str:
    if isinstance(pdu, AnyComment):
        return pdu.text
    if isinstance(pdu, TransferOwnershipPdu):
        return f"entity {pdu.entity_id}"
    fields = [field for field in _LABELLED_FIELDS if hasattr(pdu, field)]
    return ", ".join(siso.field_label(pdu, field) or f"{field} {getattr(pdu, field)}" for field in fields)
