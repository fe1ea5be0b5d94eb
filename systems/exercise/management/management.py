"""The Management system: executes and answers the requests of simulation managers, both plain and reliable."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from ....components import Entity, EntityJoined, Frame
from ....components.exercise import Damage
from ....components.exercise.damage import set_damage
from ....components.exercise.management import Commented, Obeyed
from ....protocol import (
    AcknowledgePdu,
    AcknowledgeRPdu,
    ActionRequestPdu,
    ActionRequestRPdu,
    ActionResponsePdu,
    ActionResponseRPdu,
    CreateEntityPdu,
    CreateEntityRPdu,
    DataPdu,
    DataQueryPdu,
    DataQueryRPdu,
    DataRPdu,
    EntityId,
    RecordQueryRPdu,
    RecordRPdu,
    RemoveEntityPdu,
    RemoveEntityRPdu,
    SetDataPdu,
    SetDataRPdu,
    SetRecordRPdu,
    StartResumePdu,
    StartResumeRPdu,
    StopFreezePdu,
    StopFreezeRPdu,
)
from ....protocol.appearance import FROZEN
from ....protocol.arrays import Rows
from ....protocol.pdus.common import Addressed
from ....protocol.pdus.management import AnyComment, AnyDataQuery, AnyStopFreeze
from ....protocol.timestamps import to_seconds_past_hour
from ...common.entity_queries import find_entity
from ...system import System
from . import datums
from .addressing import (
    ABLE,
    ALL_IDS,
    ASSIGN_ID,
    RELIABLE_FAMILY,
    UNABLE,
    Addressee,
    CommentFilter,
    ReplyCache,
    build_reply,
    check_manager,
    get_peer_pdus,
    is_broadcast_comment,
    is_local_application,
    resolve_addressee,
)
from .start_stop import AnyStartStop, StartStopSchedule, get_effective_utc

MAX_PERIODIC_QUERIES = 64
MIN_QUERY_INTERVAL_S = 0.1
PERIODIC_QUERY_TTL_S = 600.0
MAX_REQUESTS_PER_FRAME = 1500  # more would delay the heartbeats
_ENTITIES_PER_REQUEST_COST = 10_000  # scanning this many entities takes as long as answering one request
_OTHER_PDU_CLASSES = (AnyComment, CreateEntityPdu, CreateEntityRPdu)

# Action ids.
STATUS_REQUEST = 23
RECONSTITUTE = 25
TELEPORT = 35

# Request statuses of an Action Response PDU.
_COMPLETE = 4
_REJECTED = 5

# Acknowledge flags.
_CREATE = 1
_REMOVE = 2
_START = 3
_STOP = 4

ActionHandler: TypeAlias = Callable[[Frame, Entity, Any], bool]
"""Executes an Action Request PDU on one entity, and returns whether it succeeded."""

_QueryKey: TypeAlias = tuple[EntityId, EntityId, int]  # originating id, receiving id and request id


def _restore_entity(frame: Frame, entity: Entity, request: Any) -> bool:
    set_damage(frame.world, entity, Damage.NONE, request.originating_id)
    return True


def _move_entity(frame: Frame, entity: Entity, request: Any) -> bool:
    return bool(datums.write_datums(frame, entity, [*request.fixed_datums, *request.variable_datums]))


@dataclass
class _PeriodicQuery:
    query: AnyDataQuery
    interval_s: float
    due_at: float
    ends_at: float


class Management(System):
    """Handles the simulation management PDUs that are addressed to this node or its entities.

    `actions` maps action ids to handlers of Action Requests, in addition to the built-in reconstitute and teleport.
    """

    def __init__(self, actions: Mapping[int, ActionHandler] | None = None) -> None:
        self._actions: dict[int, ActionHandler] = {
            RECONSTITUTE: _restore_entity,
            TELEPORT: _move_entity,
            **(actions or {}),
        }
        self._reply_cache = ReplyCache()
        self._comment_filter = CommentFilter()
        self._periodic_queries: dict[_QueryKey, _PeriodicQuery] = {}
        self._schedule = StartStopSchedule()
        self._is_stopped = False
        self._handlers: dict[type, Callable[[Frame, Any, Addressee], Addressed]] = {
            StartResumePdu: self._handle_start_stop,
            StartResumeRPdu: self._handle_start_stop,
            StopFreezePdu: self._handle_start_stop,
            StopFreezeRPdu: self._handle_start_stop,
            RemoveEntityPdu: self._handle_remove_entity,
            RemoveEntityRPdu: self._handle_remove_entity,
            ActionRequestPdu: self._handle_action_request,
            ActionRequestRPdu: self._handle_action_request,
            DataQueryPdu: self._handle_data_query,
            DataQueryRPdu: self._handle_data_query,
            SetDataPdu: self._handle_set_data,
            SetDataRPdu: self._handle_set_data,
            RecordQueryRPdu: self._handle_record_request,
            SetRecordRPdu: self._handle_record_request,
        }
        self._pdu_classes = (*self._handlers, *_OTHER_PDU_CLASSES)

    def process(self, frame: Frame) -> None:
        """Handle the frame's requests, and then the deferred requests and periodic queries that are due."""
        if self._is_stopped:
            joined = [event.entity for event in frame.events(EntityJoined) if event.entity.local and event.entity.alive]
            _set_frozen(frame, frame.world.local.get_rows(joined), True)
        if not frame.inbox.is_empty:
            for pdu in _limit_requests(frame, get_peer_pdus(frame, self._pdu_classes)):
                self._handle_pdu(frame, pdu)
        if self._schedule.pending:
            for request in self._schedule.pop_due_requests(frame.utc):
                self._apply_start_stop(frame, request)
        if self._periodic_queries:
            self._answer_due_queries(frame)

    def _answer_due_queries(self, frame: Frame) -> None:
        for key, periodic in list(self._periodic_queries.items()):
            if min(periodic.due_at, periodic.ends_at) <= frame.now + 1e-9:
                self._send_periodic_data(frame, key, periodic)

    def _handle_pdu(self, frame: Frame, pdu: Addressed) -> None:
        if isinstance(pdu, AnyComment):
            self._handle_comment(frame, pdu)
        elif isinstance(pdu, CreateEntityPdu | CreateEntityRPdu):
            self._reply_cache.send_reply(frame, pdu, partial(self._handle_create_entity, frame, pdu))
        elif isinstance(pdu, AnyDataQuery) or getattr(pdu, "action", None) == STATUS_REQUEST:
            # A query changes no entity, so a retry bypasses the cache and gets current values.
            reply = self._dispatch_request(frame, pdu)
            if reply:
                frame.send(reply)
        else:
            self._reply_cache.send_reply(frame, pdu, partial(self._dispatch_request, frame, pdu))

    def _dispatch_request(self, frame: Frame, pdu: Addressed) -> Addressed | None:
        addressee = resolve_addressee(frame, pdu.receiving_id)
        if not addressee:
            return None
        return self._handlers[type(pdu)](frame, pdu, addressee)

    def _handle_comment(self, frame: Frame, pdu: AnyComment) -> None:
        """Emit `Commented` if `pdu` is for this node, except for a duplicate."""
        is_for_node = is_broadcast_comment(pdu) or resolve_addressee(frame, pdu.receiving_id)
        if is_for_node and self._comment_filter.accept_comment(pdu, frame.now):
            frame.emit(Commented(pdu.originating_id, pdu.text))

    def _handle_start_stop(self, frame: Frame, pdu: AnyStartStop, addressee: Addressee) -> Addressed:
        flag = _STOP if isinstance(pdu, AnyStopFreeze) else _START
        is_able = addressee.exists
        if is_able and get_effective_utc(pdu) <= frame.utc:
            self._apply_start_stop(frame, pdu)
        elif is_able:
            is_able = self._schedule.defer_request(pdu, frame.utc)
        return _build_acknowledge(frame, pdu, addressee.id, flag, is_able=is_able)

    def _apply_start_stop(self, frame: Frame, pdu: AnyStartStop) -> None:
        addressee = resolve_addressee(frame, pdu.receiving_id)
        is_stop = isinstance(pdu, AnyStopFreeze)
        if addressee:
            _set_frozen(frame, addressee.rows, is_stop)
            if addressee.is_whole_node:
                self._is_stopped = is_stop
        frame.emit(Obeyed(pdu))

    def _handle_create_entity(self, frame: Frame, pdu: Addressed) -> Addressed | None:
        """Spawn an entity that is frozen until it is started, so that the manager can first set its data."""
        if not is_local_application(frame, pdu.receiving_id):
            return None
        origin = frame.settings.origin
        number = pdu.receiving_id.number
        requested_id = pdu.receiving_id
        if ALL_IDS in requested_id:
            requested_id = EntityId(origin.site, origin.application, number)
        can_create = (
            number not in (0, ALL_IDS)
            and not find_entity(frame, requested_id)
            and len(frame.world) < frame.settings.max_entities
        )
        if not (check_manager(frame, pdu) and can_create):
            return _build_acknowledge(frame, pdu, origin, _CREATE, is_able=False)
        entity = frame.world.spawn(id=None if number == ASSIGN_ID else requested_id, force="other")
        _set_frozen(frame, np.array([entity.get_row()]), True)
        frame.emit(Obeyed(pdu))
        return _build_acknowledge(frame, pdu, entity.id, _CREATE, is_able=True)

    def _handle_remove_entity(self, frame: Frame, pdu: Addressed, addressee: Addressee) -> Addressed:
        entities = _get_addressed_entities(frame, pdu, addressee) if check_manager(frame, pdu) else []
        if entities:
            frame.world.remove(entities)
            frame.emit(Obeyed(pdu))
        return _build_acknowledge(frame, pdu, addressee.id, _REMOVE, is_able=bool(entities))

    def _handle_action_request(
        self, frame: Frame, pdu: ActionRequestPdu | ActionRequestRPdu, addressee: Addressee
    ) -> Addressed:
        if pdu.action == STATUS_REQUEST:
            datum_fields = _read_datum_fields(frame, addressee, (), datums.DATUMS)
            is_complete = any(datum_fields.values())
        else:
            datum_fields = {}
            is_complete = self._run_action(frame, pdu, addressee)
        pdu_class = ActionResponseRPdu if pdu.family == RELIABLE_FAMILY else ActionResponsePdu
        status = _COMPLETE if is_complete else _REJECTED
        return build_reply(frame, pdu, pdu_class, addressee.id, request_status=status, **datum_fields)

    def _run_action(self, frame: Frame, pdu: ActionRequestPdu | ActionRequestRPdu, addressee: Addressee) -> bool:
        """Run the action's handler on each addressed entity. Return whether it ran, and succeeded on all of them."""
        handler = self._actions.get(pdu.action)
        if not handler or not check_manager(frame, pdu):
            return False
        results = [handler(frame, entity, pdu) for entity in _get_addressed_entities(frame, pdu, addressee)]
        if not results or not all(results):
            return False
        frame.emit(Obeyed(pdu))
        return True

    def _handle_set_data(self, frame: Frame, pdu: SetDataPdu | SetDataRPdu, addressee: Addressee) -> Addressed:
        """Set datums, and reply with those that were set. An empty reply is a refusal."""
        entity = _get_single_entity(frame, addressee) if check_manager(frame, pdu) else None
        written_ids = datums.write_datums(frame, entity, [*pdu.fixed_datums, *pdu.variable_datums]) if entity else []
        if written_ids:
            frame.emit(Obeyed(pdu))
        fixed_ids = [datum.datum_id for datum in pdu.fixed_datums if datum.datum_id in written_ids]
        variable_ids = [datum.datum_id for datum in pdu.variable_datums if datum.datum_id in written_ids]
        return _build_data_reply(frame, pdu, addressee, fixed_ids, variable_ids)

    def _handle_data_query(self, frame: Frame, pdu: AnyDataQuery, addressee: Addressee) -> Addressed:
        """Answer a query, and repeat the answer if it has an interval. The same id with interval 0 ends that."""
        key = (pdu.originating_id, pdu.receiving_id, pdu.request_id)
        self._periodic_queries.pop(key, None)
        interval_s = _to_seconds(pdu.interval)
        if interval_s:
            self._add_periodic_query(frame, key, pdu, max(interval_s, MIN_QUERY_INTERVAL_S))
        return _build_data_reply(frame, pdu, addressee, pdu.fixed_datum_ids, pdu.variable_datum_ids)

    def _add_periodic_query(self, frame: Frame, key: _QueryKey, pdu: AnyDataQuery, interval_s: float) -> None:
        if len(self._periodic_queries) >= MAX_PERIODIC_QUERIES:
            message = f"a periodic query is answered only once: the limit of {MAX_PERIODIC_QUERIES} queries is reached"
            frame.stats.count_rejected("query_limit", message)
            return
        self._periodic_queries[key] = _PeriodicQuery(
            pdu, interval_s, due_at=frame.now + interval_s, ends_at=frame.now + PERIODIC_QUERY_TTL_S
        )

    def _send_periodic_data(self, frame: Frame, key: _QueryKey, periodic: _PeriodicQuery) -> None:
        query = periodic.query
        addressee = resolve_addressee(frame, query.receiving_id)
        if addressee and addressee.exists and frame.now + 1e-9 < periodic.ends_at:
            frame.send(_build_data_reply(frame, query, addressee, query.fixed_datum_ids, query.variable_datum_ids))
            periodic.due_at = max(periodic.due_at + periodic.interval_s, frame.now + MIN_QUERY_INTERVAL_S)
        else:
            del self._periodic_queries[key]

    def _handle_record_request(self, frame: Frame, pdu: Addressed, addressee: Addressee) -> Addressed:
        """Reply with an empty Record-R PDU, since the node supports no records."""
        return build_reply(frame, pdu, RecordRPdu, addressee.id, reliability=1)


def _to_seconds(timestamp: int) -> float:
    return float(to_seconds_past_hour(np.array(timestamp)))


def _limit_requests(frame: Frame, requests: list[Addressed]) -> list[Addressed]:
    """Return the leading `requests` that fit in one frame. On a large node, one for all entities counts as several."""
    broadcast_cost = 1 + len(frame.world.local) // _ENTITIES_PER_REQUEST_COST
    total_cost = 0
    for index, pdu in enumerate(requests):
        is_broadcast = ALL_IDS in pdu.receiving_id or not pdu.receiving_id.number
        total_cost += broadcast_cost if is_broadcast else 1
        if total_cost > MAX_REQUESTS_PER_FRAME:
            message = f"management requests were dropped: one frame handles at most {MAX_REQUESTS_PER_FRAME}"
            frame.stats.count_rejected("request_limit", message, len(requests) - index)
            return requests[:index]
    return requests


def _set_frozen(frame: Frame, rows: Rows, frozen: bool) -> None:
    """Set the frozen bit of `rows` and enforce it against writes of `appearance`, or release and clear it."""
    if not len(rows):
        return
    local = frame.world.local
    local.enforce_appearance(rows, FROZEN, FROZEN if frozen else 0)
    changed_rows = rows[local.get_frozen_mask(rows) != frozen]
    if len(changed_rows):
        local.set(changed_rows, appearance=local.columns(changed_rows).appearance ^ FROZEN)


def _get_addressed_entities(frame: Frame, pdu: Addressed, addressee: Addressee) -> list[Entity]:
    """Return the entities that `pdu` addresses. Number 0 is the application itself; only `ALL_IDS` means them all."""
    if not pdu.receiving_id.number:
        return []
    return frame.world.local.columns(addressee.rows).entities


def _get_single_entity(frame: Frame, addressee: Addressee) -> Entity | None:
    if addressee.is_whole_node or len(addressee.rows) != 1:
        return None
    return frame.world.local.entities[int(addressee.rows[0])]


def _read_datum_fields(
    frame: Frame, addressee: Addressee, fixed_ids: Iterable[int], variable_ids: Iterable[int]
) -> dict[str, Any]:
    if not addressee.exists:
        return {}
    return datums.read_datums(frame, _get_single_entity(frame, addressee), fixed_ids, variable_ids)


def _build_data_reply(
    frame: Frame, pdu: Addressed, addressee: Addressee, fixed_ids: list[int], variable_ids: list[int]
) -> Addressed:
    pdu_class = partial(DataRPdu, reliability=1) if pdu.family == RELIABLE_FAMILY else DataPdu
    datum_fields = _read_datum_fields(frame, addressee, fixed_ids, variable_ids)
    return build_reply(frame, pdu, pdu_class, addressee.id, **datum_fields)


def _build_acknowledge(frame: Frame, pdu: Addressed, sender: EntityId, flag: int, *, is_able: bool) -> Addressed:
    pdu_class = AcknowledgeRPdu if pdu.family == RELIABLE_FAMILY else AcknowledgePdu
    response_flag = ABLE if is_able else UNABLE
    return build_reply(frame, pdu, pdu_class, sender, acknowledge_flag=flag, response_flag=response_flag)
