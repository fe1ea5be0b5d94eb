"""The Logistics system: starts a job for each service order and request, and delivers PDUs and timers to the jobs."""

import math
from functools import partial
from typing import TypeAlias

from ....components import Entity, Frame
from ....components.exercise import Damage
from ....components.exercise.damage import Damaged, is_destroyed
from ....components.exercise.logistics import CancelService, Resupply, ServiceEnded, ServiceOrder, Supplier
from ....components.exercise.warfare import to_entity_id
from ....protocol import (
    EntityId,
    Pdu,
    RepairCompletePdu,
    RepairResponsePdu,
    ResupplyCancelPdu,
    ResupplyOfferPdu,
    ResupplyReceivedPdu,
    ServiceRequestPdu,
)
from ...common.entity_queries import find_entity, find_local_entity, get_received_pdus, is_frozen
from ...common.ttl_cache import TtlCache
from ...system import System
from .job import OFFER_TIMEOUT_S, READY, REPAIR, RESUPPLY, ServiceJob
from .receiving import ReceiverJob, RepairReceiverJob, ResupplyReceiverJob
from .supplying import RepairSupplierJob, ResupplySupplierJob

MAX_SUPPLIER_JOBS = 4096
# Results in a Repair Response PDU.
_REPAIR_ENDED = 1
_REPAIR_INVALID = 2
_SUPPLIER_JOB_CLASSES: dict[int, type[ServiceJob]] = {RESUPPLY: ResupplySupplierJob, REPAIR: RepairSupplierJob}
# In dispatch order. Requests are last, so that one in the same frame as the end of an offer is not treated as a retry.
_PDU_CLASSES = (
    ResupplyCancelPdu,
    ResupplyReceivedPdu,
    ResupplyOfferPdu,
    RepairResponsePdu,
    RepairCompletePdu,
    ServiceRequestPdu,
)

_JobKey: TypeAlias = tuple[EntityId, EntityId, int]  # receiver id, supplier id and service type


class Logistics(System):
    """Carries out the `Resupply` and `Repair` orders of local entities, and serves requests to local suppliers."""

    def __init__(self) -> None:
        self._receiver_jobs: dict[EntityId, ReceiverJob] = {}
        self._supplier_jobs: dict[_JobKey, ServiceJob] = {}
        self._ended_jobs = TtlCache[ReceiverJob](2 * OFFER_TIMEOUT_S, max_count=1_000_000)  # only local orders fill it
        self._loopback_pdus: list[Pdu] = []

    def process(self, frame: Frame) -> None:
        """Start and abort jobs, deliver the frame's PDUs and expired timers, and remove finished jobs."""
        pdus = self._loopback_pdus
        self._loopback_pdus = []
        if not frame.inbox.is_empty and len(frame.world.local):
            received = [pdu for pdu in get_received_pdus(frame, *_PDU_CLASSES) if not _is_internal(frame, pdu)]
            pdus += [pdu for pdu_class in _PDU_CLASSES for pdu in received if isinstance(pdu, pdu_class)]
        for order in frame.events(ServiceOrder):
            self._start_job(frame, order)
        if self._receiver_jobs or self._supplier_jobs:
            self._abort_jobs(frame)
        for pdu in pdus:
            self._dispatch_pdu(frame, pdu)
        if self._receiver_jobs or self._supplier_jobs:
            for job in self._list_jobs():
                if job.due_at <= frame.now + 1e-9:
                    job.handle_event("timer")
            self._remove_finished_jobs(frame)

    def close(self, frame: Frame) -> None:
        """Abort every job, which cancels its resupply with the peer."""
        for job in self._list_jobs():
            job.handle_event("abort")

    def _send_pdu(self, frame: Frame, pdu: Pdu) -> None:
        frame.send(pdu)
        if _is_internal(frame, pdu):
            self._loopback_pdus.append(pdu)

    def _start_job(self, frame: Frame, order: ServiceOrder) -> None:
        if order.receiver.id in self._receiver_jobs or not order.receiver.alive:
            frame.emit(ServiceEnded(order, "busy" if order.receiver.alive else "cancelled"))
            return
        job_class = ResupplyReceiverJob if isinstance(order, Resupply) else RepairReceiverJob
        key = (order.receiver.id, to_entity_id(order.supplier), job_class.service_type)
        previous_job = self._ended_jobs.get(key, frame.now)
        not_before = previous_job.backoff_until if previous_job else -math.inf
        job = job_class(frame, partial(self._send_pdu, frame), order, not_before)
        self._receiver_jobs[order.receiver.id] = job
        job.handle_event("start")

    def _abort_jobs(self, frame: Frame) -> None:
        """Abort the jobs that `CancelService` names, and those whose entity has left or is destroyed."""
        cancelled = {order.receiver for order in frame.events(CancelService)}
        destroyed = {event.entity for event in frame.events(Damaged) if event.damage == Damage.DESTROYED}
        for job in self._list_jobs():
            is_cancelled = job.entity in cancelled and isinstance(job, ReceiverJob)
            if is_cancelled or not job.entity.alive or job.entity in destroyed:
                job.handle_event("abort")

    def _dispatch_pdu(self, frame: Frame, pdu: Pdu) -> None:
        key = _get_job_key(pdu)
        receiver_id, supplier_id, service_type = key
        if isinstance(pdu, ServiceRequestPdu) and service_type in _SUPPLIER_JOB_CLASSES:
            supplier = _find_available_supplier(frame, supplier_id, receiver_id)
            if not supplier:
                return
            if key not in self._supplier_jobs:
                self._add_supplier_job(frame, key, supplier)
        supplier_job = self._supplier_jobs.get(key)
        if supplier_job:
            supplier_job.handle_event(type(pdu), pdu)
        receiver_job = self._receiver_jobs.get(receiver_id)
        if receiver_job and receiver_job.peer_id == supplier_id:
            receiver_job.handle_event(type(pdu), pdu)
        if isinstance(pdu, RepairCompletePdu) and find_local_entity(frame, receiver_id):
            self._send_repair_response(frame, receiver_id, supplier_id)

    def _add_supplier_job(self, frame: Frame, key: _JobKey, supplier: Entity) -> None:
        if len(self._supplier_jobs) >= MAX_SUPPLIER_JOBS:
            message = f"a Service Request was refused: the limit of {MAX_SUPPLIER_JOBS} supplier jobs is reached"
            frame.stats.count_rejected("service_limit", message)
            return
        receiver_id, _, service_type = key
        job_class = _SUPPLIER_JOB_CLASSES[service_type]
        self._supplier_jobs[key] = job_class(frame, partial(self._send_pdu, frame), supplier, receiver_id)

    def _send_repair_response(self, frame: Frame, receiver_id: EntityId, supplier_id: EntityId) -> None:
        """Answer a Repair Complete PDU, as invalid unless a current or recent job requested that repair."""
        job = self._receiver_jobs.get(receiver_id)
        is_current = isinstance(job, RepairReceiverJob) and job.peer_id == supplier_id
        was_requested = is_current or self._ended_jobs.get((receiver_id, supplier_id, REPAIR), frame.now)
        result = _REPAIR_ENDED if was_requested else _REPAIR_INVALID
        self._send_pdu(frame, RepairResponsePdu(receiving_id=receiver_id, repairing_id=supplier_id, result=result))

    def _remove_finished_jobs(self, frame: Frame) -> None:
        for job in [job for job in self._receiver_jobs.values() if job.state == READY]:
            del self._receiver_jobs[job.entity.id]
            self._ended_jobs.put((job.entity.id, job.peer_id, job.service_type), job, frame.now)
        for key in [key for key, job in self._supplier_jobs.items() if job.state == READY]:
            del self._supplier_jobs[key]

    def _list_jobs(self) -> list[ServiceJob]:
        return [*self._receiver_jobs.values(), *self._supplier_jobs.values()]


def _get_job_key(pdu: Pdu) -> _JobKey:
    """Return the receiver id, supplier id and service type of a logistics PDU."""
    match pdu:
        case ServiceRequestPdu():
            return pdu.requesting_id, pdu.servicing_id, pdu.service_type
        case RepairCompletePdu() | RepairResponsePdu():
            return pdu.receiving_id, pdu.repairing_id, REPAIR
    assert isinstance(pdu, ResupplyOfferPdu | ResupplyReceivedPdu | ResupplyCancelPdu)
    return pdu.receiving_id, pdu.supplying_id, RESUPPLY


def _is_internal(frame: Frame, pdu: Pdu) -> bool:
    """Return whether both parties of `pdu` are local, so that it is delivered by loopback and not by the network."""
    return all(find_local_entity(frame, party) for party in _get_job_key(pdu)[:2])


def _find_available_supplier(frame: Frame, supplier_id: EntityId, receiver_id: EntityId) -> Entity | None:
    """Return the supplier if it is local and can serve the receiver. An unknown receiver is assumed to be in range."""
    entity = find_local_entity(frame, supplier_id)
    if not entity:
        return None
    supplier = entity.get(Supplier)
    if not supplier or is_frozen(entity) or is_destroyed(entity):
        return None
    receiver = find_entity(frame, receiver_id)
    if receiver is entity:
        return None
    if receiver and math.dist(receiver.get_location(), entity.get_location()) > supplier.reach_m:
        return None
    return entity
