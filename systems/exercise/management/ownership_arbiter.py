"""Ownership arbitration: which node keeps an entity that two nodes both own.

That happens briefly in every transfer, and for longer when PDUs are lost. The new owner acquires the entity first, and
then sends an ownership report with the entity's transfer count. An owner releases the entity only when it receives a
higher count, and repeats its own report whenever it detects another owner. So the owner with the highest count always
keeps the entity, and the others release it.

Other implementations send no count, and may send no report. So an owner that has agreed to a transfer to such a peer
stops reporting, and releases the entity on the new owner's report or on another node's Entity State.
"""

import math
from collections import deque

from msgspec import Struct

from ....components import Entity, Frame, IdConflict, State
from ....components.exercise.emissions import Emitters, Iff
from ....components.exercise.management import Transferred
from ....components.ownership import convert_to_local, convert_to_remote, set_transfer_offered
from ....protocol import EntityId
from ....protocol.pdus.management import AnyEventReport
from ...common.entity_queries import find_local_entity
from ...common.ttl_cache import TtlCache
from .addressing import get_application_id
from .ownership_report import MAX_TRANSFER_COUNT, build_report, get_transfer_count, iter_acquired_ids

OWNERSHIP_TIMEOUT_S = 60.0  # twelve heartbeats, within which a PDU of any other owner would be received
_MAX_ROUND_TRIP_S = 10.0
_POSTPONE_S = 2 * _MAX_ROUND_TRIP_S  # repeated reports are postponed for this long from the start of a transfer
_MIN_REPORT_INTERVAL_S = 1.0
_REPEAT_INTERVAL_S = 5.0
_REPEAT_COUNT = 3
_COURSE_TOLERANCE_DEG = 1.0
_CLAIM_TIMEOUT_S = 300.0  # after this time, no peer can acquire an entity by reporting that it owns it
_COUNT_TTL_S = 3600.0


class TransferOffer(Struct):
    """The component of a local entity that `peer` may acquire."""

    peer: EntityId
    started_at: float
    is_accepted: bool
    request_id: int | None = None  # of the peer's pull
    is_withdrawn: bool = False  # the peer may still have acquired the entity, through a concurrent request


class _Acquisition(Struct):
    """The component of a local entity that was acquired from `peer`."""

    peer: EntityId
    started_at: float
    transfer_count: int
    reported_at: float = -math.inf
    is_recounted: bool = False


class OwnershipArbiter:
    """Acquires and releases entities, and sends the ownership reports that resolve duplicate ownership."""

    def __init__(self) -> None:
        self._transfer_counts = TtlCache[int](_COUNT_TTL_S)
        self._counting_peers = TtlCache[bool](_COUNT_TTL_S)  # the peers whose reports have a transfer count
        self._repeat_queue: deque[tuple[float, Entity, int]] = deque()  # due time, entity, remaining repeats

    def repeat_reports(self, frame: Frame) -> None:
        """Send the unsolicited repeats of ownership reports that are due.

        They are needed because two owners of an entity at rest can each mistake the other's PDUs for an echo.
        """
        while self._repeat_queue and self._repeat_queue[0][0] <= frame.now:
            _, entity, remaining_count = self._repeat_queue.popleft()
            if not entity.alive:
                continue
            offer = entity.get(TransferOffer)
            is_recent = offer is not None and frame.now < offer.started_at + _POSTPONE_S
            if not (offer and is_recent and self._is_foreign_transfer(frame, offer)):
                _release_or_report(frame, entity, None)
                remaining_count -= 1
            if remaining_count:
                self._repeat_queue.append((frame.now + _REPEAT_INTERVAL_S, entity, remaining_count))

    def acquire_entity(self, frame: Frame, entity: Entity, peer: EntityId) -> None:
        """Take ownership of `entity` from `peer`, report that, and emit `Transferred`.

        `entity` is already local if it is transferred back before this node received the report of its departure.
        """
        if entity.local:
            entity.discard(TransferOffer)
        else:
            components = filter(None, (entity.get(Emitters), entity.get(Iff)))
            entity = convert_to_local(frame.world, entity, *components)
            _follow_earth_curvature(entity)
        entity.add(_Acquisition(peer, frame.now, self._increment_count(frame, entity.id)))
        set_transfer_offered(entity)  # the previous owner may still send Entity State PDUs
        _send_ownership_report(frame, entity)
        self._repeat_queue.append((frame.now + _REPEAT_INTERVAL_S, entity, _REPEAT_COUNT))
        frame.emit(Transferred(entity, peer))

    def handle_ownership_report(self, frame: Frame, pdu: AnyEventReport) -> None:
        """Release or keep each local entity that the sender of `pdu` reports as its own."""
        sender = get_application_id(pdu.originating_id)
        count = get_transfer_count(pdu)
        if count:
            self._counting_peers.put(sender, True, frame.now)
        for entity_id in iter_acquired_ids(pdu):
            self._resolve_claim(frame, entity_id, sender, count)

    def _resolve_claim(self, frame: Frame, entity_id: EntityId, sender: EntityId, count: int) -> None:
        """Release or keep `entity_id`, which `sender` reports as its own with the transfer count `count`."""
        self._record_count(frame, entity_id, count)
        entity = find_local_entity(frame, entity_id)
        if not entity:
            return
        offer = entity.get(TransferOffer)
        acquisition = entity.get(_Acquisition)
        is_expected_peer = offer is not None and offer.peer == sender and not offer.is_withdrawn
        if not count:  # from another implementation
            should_release = is_expected_peer
        elif acquisition and (count, sender) < (acquisition.transfer_count, frame.settings.origin):
            should_release = False
        elif acquisition and not offer and sender == acquisition.peer and not acquisition.is_recounted:
            # The previous owner's count was higher than this node knew, so report a higher one.
            acquisition.transfer_count = self._increment_count(frame, entity_id)
            acquisition.is_recounted = True
            should_release = False
        else:
            should_release = is_expected_peer or _is_claimable(frame, offer, acquisition)
        _release_or_report(frame, entity, sender if should_release else None)

    def handle_id_conflict(self, frame: Frame, conflict: IdConflict) -> None:
        """Handle another node's Entity State for a local entity.

        Another implementation may send no ownership report. Its Entity State completes the transfer instead, if it
        cannot be from any other node.
        """
        entity = find_local_entity(frame, conflict.id)
        if not entity:
            return
        offer = entity.get(TransferOffer)
        acquisition = entity.get(_Acquisition)
        if conflict.transferred and not _is_claimable(frame, offer, acquisition):
            message = f"another node sends entity {conflict.id} too, and no transfer of it is under way"
            frame.stats.count_rejected("id_conflict", message)
        is_foreign_transfer = offer is not None and self._is_foreign_transfer(frame, offer)
        # Soon after our last report, the state could be from a previous owner that the report is about to stop.
        delay_s = _MAX_ROUND_TRIP_S if is_foreign_transfer else OWNERSHIP_TIMEOUT_S
        is_contested = acquisition and frame.now < acquisition.reported_at + delay_s
        if offer and offer.is_accepted and frame.now < offer.started_at + _CLAIM_TIMEOUT_S and not is_contested:
            _release_or_report(frame, entity, offer.peer)
        elif not is_foreign_transfer:
            _release_or_report(frame, entity, None)

    def _is_foreign_transfer(self, frame: Frame, offer: TransferOffer) -> bool:
        """Return whether a peer that is not known to send counts may be taking the entity.

        A report of ours could make that peer release the entity, and would restart our own delay before releasing it.
        """
        if offer.is_withdrawn or self._counting_peers.get(offer.peer, frame.now):
            return False
        timeout_s = _CLAIM_TIMEOUT_S if offer.is_accepted else _MAX_ROUND_TRIP_S
        return frame.now < offer.started_at + timeout_s

    def _increment_count(self, frame: Frame, entity_id: EntityId) -> int:
        highest_count = self._transfer_counts.get(entity_id, frame.now) or 0
        count = min(highest_count + 1, MAX_TRANSFER_COUNT)
        self._record_count(frame, entity_id, count)
        return count

    def _record_count(self, frame: Frame, entity_id: EntityId, count: int) -> None:
        highest_count = self._transfer_counts.get(entity_id, frame.now) or 0
        self._transfer_counts.put(entity_id, max(count, highest_count), frame.now)


def add_offer(entity: Entity, offer: TransferOffer) -> None:
    """Record `offer` on the local `entity`, so that the peer's Entity State PDUs are expected."""
    entity.add(offer)
    set_transfer_offered(entity)


def withdraw_offer(entity: Entity) -> None:
    """Mark the `TransferOffer` of `entity` as withdrawn."""
    offer = entity[TransferOffer]
    offer.is_accepted = False
    offer.is_withdrawn = True
    set_transfer_offered(entity, _Acquisition in entity)


def _is_claimable(frame: Frame, *transfers: TransferOffer | _Acquisition | None) -> bool:
    return any(transfer and frame.now < transfer.started_at + _CLAIM_TIMEOUT_S for transfer in transfers)


def _follow_earth_curvature(entity: Entity) -> None:
    """Make `entity` follow the earth's curvature instead of a straight ECEF line, if it moves along its heading."""
    columns = entity.columns()
    north, east, down = columns.velocity_ned_mps[:, 0].tolist()
    course_deg = math.degrees(math.atan2(east, north))
    if abs(math.remainder(course_deg - columns.heading_deg.item(), 360)) < _COURSE_TOLERANCE_DEG:
        entity[State].set(speed_mps=math.hypot(north, east), climb_mps=-down)


def _release_or_report(frame: Frame, entity: Entity, new_owner: EntityId | None) -> None:
    """Release `entity` to `new_owner`, or with None repeat its ownership report, at a limited rate."""
    acquisition = entity.get(_Acquisition)
    # A released entity keeps its last sent state, so it is not released in the frame in which it was acquired.
    if new_owner and not (acquisition and acquisition.started_at == frame.now):
        frame.emit(Transferred(convert_to_remote(frame.world, entity), new_owner))
    elif acquisition and frame.now >= acquisition.reported_at + _MIN_REPORT_INTERVAL_S:
        _send_ownership_report(frame, entity)


def _send_ownership_report(frame: Frame, entity: Entity) -> None:
    acquisition = entity[_Acquisition]
    acquisition.reported_at = frame.now
    frame.send(build_report(entity.id, acquisition.transfer_count))
