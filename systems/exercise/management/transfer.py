"""The Transfer system: negotiates the transfer of entity ownership with other nodes, by push and by pull."""

from collections import deque
from functools import partial

from msgspec.structs import replace

from ....components import Entity, Frame, IdConflict
from ....components.exercise.management import Pull, Push, Request, RequestEnded, TransferFailed
from ....components.exercise.warfare import to_entity_id
from ....protocol import AcknowledgePdu, EntityId, TransferOwnershipPdu
from ....protocol.pdus.common import Addressed
from ....protocol.pdus.management import AnyAcknowledge, AnyEventReport
from ...common.entity_queries import find_entity, find_local_entity
from ...system import Phase, System
from .addressing import (
    ABLE,
    ALL_IDS,
    UNABLE,
    ReplyCache,
    build_reply,
    check_manager,
    get_application_id,
    get_peer_pdus,
    is_local_application,
)
from .ownership_arbiter import OWNERSHIP_TIMEOUT_S, OwnershipArbiter, TransferOffer, add_offer, withdraw_offer
from .ownership_report import OWNERSHIP_REPORT

# Transfer types.
PUSH = 1
PULL = 2
CANCEL = 7
MANUAL_PULL = 8

_TRANSFER_FLAG = 5  # the acknowledge flag
_MAX_ORDERS_PER_FRAME = 10  # transferring a whole force in one frame would stall both nodes


class Transfer(System):
    """Carries out `Push` and `Pull` orders, and answers the Transfer Ownership PDUs of other nodes.

    It sends its requests through `Requests`, which the node must have too.
    """

    phase = Phase.PREDICT  # by then a remote entity is extrapolated, so it is acquired at its current location

    def __init__(self) -> None:
        self._reply_cache = ReplyCache()
        self._arbiter = OwnershipArbiter()
        self._orders: deque[Push | Pull] = deque()
        self._orders_by_request: dict[Request, Push | Pull] = {}

    def process(self, frame: Frame) -> None:
        """Send queued orders, finish ended requests, and handle peers' requests, ownership reports and id conflicts."""
        self._orders += frame.events(Push) + frame.events(Pull)
        if self._orders:
            in_transfer = {order.entity for order in self._orders_by_request.values()}
            for _ in range(min(len(self._orders), _MAX_ORDERS_PER_FRAME)):
                self._request_transfer(frame, self._orders.popleft(), in_transfer)
        if self._orders_by_request:
            for ended in frame.events(RequestEnded):
                if ended.request in self._orders_by_request:
                    _finish_request(frame, self._arbiter, self._orders_by_request.pop(ended.request), ended.request)
        if not frame.inbox.is_empty:
            for pdu in get_peer_pdus(frame, (AnyEventReport, TransferOwnershipPdu)):
                self._handle_pdu(frame, pdu)
        for conflict in frame.events(IdConflict):
            self._arbiter.handle_id_conflict(frame, conflict)
        self._arbiter.repeat_reports(frame)

    def _handle_pdu(self, frame: Frame, pdu: AnyEventReport | TransferOwnershipPdu) -> None:
        if isinstance(pdu, AnyEventReport):
            if pdu.event_type == OWNERSHIP_REPORT:
                self._arbiter.handle_ownership_report(frame, pdu)
        elif pdu.transfer_type == CANCEL:
            _handle_cancel(frame, pdu)
        else:
            self._reply_cache.send_reply(frame, pdu, partial(_handle_transfer_request, frame, self._arbiter, pdu))

    def _request_transfer(self, frame: Frame, order: Push | Pull, in_transfer: set[Entity]) -> None:
        entity = order.entity
        peer = _get_peer_id(order)
        if frame.settings.dis_version < TransferOwnershipPdu.since:
            frame.emit(TransferFailed(order, "version"))
        elif not entity.alive:
            frame.emit(TransferFailed(order, "gone"))
        elif entity in in_transfer or _is_offered_to_other_peer(frame, entity, peer):
            frame.emit(TransferFailed(order, "busy"))
        else:
            if isinstance(order, Push):
                add_offer(entity, TransferOffer(peer, frame.now, is_accepted=False))
            transfer_type = PUSH if isinstance(order, Push) else PULL
            request = Request(TransferOwnershipPdu(receiving_id=peer, transfer_type=transfer_type, entity_id=entity.id))
            self._orders_by_request[request] = order
            in_transfer.add(entity)
            frame.emit(request)


def _get_peer_id(order: Push | Pull) -> EntityId:
    if isinstance(order, Push):
        return to_entity_id(order.to)
    return to_entity_id(order.owner or order.entity)


def _finish_request(frame: Frame, arbiter: OwnershipArbiter, order: Push | Pull, request: Request) -> None:
    """Complete or fail `order` according to the replies to its `request`, which may have timed out with none."""
    accepting_ids = [
        sender_id
        for sender_id, reply in request.replies.items()
        if isinstance(reply, AnyAcknowledge) and reply.response_flag == ABLE
    ]
    entity = find_entity(frame, order.entity.id)
    if isinstance(order, Pull):
        if accepting_ids and entity:
            arbiter.acquire_entity(frame, entity, get_application_id(accepting_ids[0]))
            return
        if accepting_ids or not request.replies:
            frame.send(replace(request.pdu, transfer_type=CANCEL))
    elif order.entity.alive and _is_offered_to(order.entity, _get_peer_id(order)):
        order.entity[TransferOffer].is_accepted = bool(accepting_ids)
        if accepting_ids:
            return
        if request.replies:
            withdraw_offer(order.entity)
    elif entity:  # the new owner's report arrived before its acknowledgement
        return
    if accepting_ids:
        frame.emit(TransferFailed(order, "gone"))
    elif request.replies:
        frame.emit(TransferFailed(order, "refused"))
    else:
        frame.emit(TransferFailed(order, "unanswered"))


def _handle_transfer_request(frame: Frame, arbiter: OwnershipArbiter, pdu: TransferOwnershipPdu) -> Addressed | None:
    """Accept or refuse a peer's push or pull. Return the Acknowledge PDU, or None if `pdu` is for another node."""
    entity = find_entity(frame, pdu.entity_id)
    if not _is_addressed_to_node(frame, pdu, entity):
        return None
    response_flag = UNABLE
    if check_manager(frame, pdu) and entity and _accept_transfer(frame, arbiter, pdu, entity):
        response_flag = ABLE
    origin = frame.settings.origin
    return build_reply(frame, pdu, AcknowledgePdu, origin, acknowledge_flag=_TRANSFER_FLAG, response_flag=response_flag)


def _is_addressed_to_node(frame: Frame, pdu: TransferOwnershipPdu, entity: Entity | None) -> bool:
    """Return whether this node must answer `pdu`. Only the owner answers a pull, and only a pull may be broadcast."""
    receiving_id = pdu.receiving_id
    is_local_address = is_local_application(frame, receiving_id)
    if entity and pdu.transfer_type in (PULL, MANUAL_PULL):
        # A requester that does not know the current owner addresses the application in the entity's id.
        return entity.local and (is_local_address or get_application_id(receiving_id) == get_application_id(entity.id))
    return is_local_address and ALL_IDS not in (receiving_id.site, receiving_id.application)


def _accept_transfer(frame: Frame, arbiter: OwnershipArbiter, pdu: TransferOwnershipPdu, entity: Entity) -> bool:
    """Offer `entity` for a pull or acquire it for a push, if that is possible, and return whether it was."""
    peer = get_application_id(pdu.originating_id)
    if pdu.transfer_type in (PULL, MANUAL_PULL) and not _is_offered_to_other_peer(frame, entity, peer):
        add_offer(entity, TransferOffer(peer, frame.now, is_accepted=True, request_id=pdu.request_id))
        return True
    if pdu.transfer_type == PUSH and (not entity.local or _is_offered_to(entity, peer)):
        arbiter.acquire_entity(frame, entity, peer)
        return True
    return False


def _handle_cancel(frame: Frame, pdu: TransferOwnershipPdu) -> None:
    entity = find_local_entity(frame, pdu.entity_id)
    peer = get_application_id(pdu.originating_id)
    if entity and _is_offered_to(entity, peer) and entity[TransferOffer].request_id == pdu.request_id:
        withdraw_offer(entity)


def _is_offered_to(entity: Entity, peer: EntityId) -> bool:
    offer = entity.get(TransferOffer)
    return offer is not None and offer.peer == peer


def _is_offered_to_other_peer(frame: Frame, entity: Entity, peer: EntityId) -> bool:
    offer = entity.get(TransferOffer)
    return bool(
        offer and not offer.is_withdrawn and offer.peer != peer and frame.now < offer.started_at + OWNERSHIP_TIMEOUT_S
    )
