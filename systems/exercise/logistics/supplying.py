"""The supplier's state machines for resupply and repair."""

from typing import ClassVar

from ....components.exercise.logistics import Supplier, Supplies
from ....protocol import (
    RepairCompletePdu,
    RepairResponsePdu,
    ResupplyCancelPdu,
    ResupplyOfferPdu,
    ResupplyReceivedPdu,
    ServiceRequestPdu,
)
from .job import OFFER_TIMEOUT_S, READY, REPAIR_TIMER_S, ServiceJob, clamp_supplies, to_quantities

_ALL_REPAIRS_DONE = 1
_MAX_RETRIES = 3


class ResupplySupplierJob(ServiceJob):
    """Offers supplies to one receiver.

    Offered supplies leave the stock at once, and return only when the receiver reports that it did not take them. If
    that report is lost, so are the supplies. Deducting them on the report instead would duplicate them.
    """

    def _reserve_supplies(self, request: ServiceRequestPdu) -> str | None:
        supplies = self.entity.get(Supplies) or Supplies({})
        self._supplies = supplies
        requested = to_quantities(request.supplies)
        self._offered = clamp_supplies(requested, lambda supply_type: supplies.stock.get(supply_type, 0.0))
        if not self._offered:
            return READY
        for supply in self._offered:
            supplies.adjust_stock(supply.supply_type, -supply.quantity)
        self._send_offer(request)
        return None

    def _send_offer(self, _: ServiceRequestPdu) -> None:
        self.send(ResupplyOfferPdu(receiving_id=self.peer_id, supplying_id=self.entity.id, supplies=self._offered))
        self.set_timer(OFFER_TIMEOUT_S)

    def _restore_stock(self, pdu: ResupplyReceivedPdu | ResupplyCancelPdu) -> None:
        taken = to_quantities(pdu.supplies) if isinstance(pdu, ResupplyReceivedPdu) else {}
        for supply in self._offered:
            unused_quantity = max(0.0, supply.quantity - taken.get(supply.supply_type, 0.0))
            self._supplies.adjust_stock(supply.supply_type, unused_quantity)

    def _send_cancel(self, _: None) -> None:
        self.send(ResupplyCancelPdu(receiving_id=self.peer_id, supplying_id=self.entity.id))

    transitions: ClassVar = {
        (READY, ServiceRequestPdu): (_reserve_supplies, "offering"),
        ("offering", ServiceRequestPdu): (_send_offer, "offering"),
        ("offering", ResupplyReceivedPdu): (_restore_stock, READY),
        ("offering", ResupplyCancelPdu): (_restore_stock, READY),
        ("offering", "timer"): (ServiceJob.ignore_event, READY),
        ("offering", "abort"): (_send_cancel, READY),
    }


class RepairSupplierJob(ServiceJob):
    """Repairs one receiver. The work continues only while the receiver repeats its Service Request."""

    _remaining_work_s = 0.0  # the work that remains when the timer expires

    def _start_repair(self, _: ServiceRequestPdu) -> str | None:
        repair_s = self.entity[Supplier].repair_s
        if repair_s is None:
            return READY
        self._send_count = 0
        self._schedule_work(repair_s)
        return None

    def _extend_repair(self, _: ServiceRequestPdu) -> None:
        self._schedule_work(max(0.0, self.due_at - self.frame.now) + self._remaining_work_s)

    def _schedule_work(self, work_s: float) -> None:
        self._remaining_work_s = max(0.0, work_s - REPAIR_TIMER_S)
        self.set_timer(work_s - self._remaining_work_s)

    def _on_work_timeout(self, _: None) -> str | None:
        return READY if self._remaining_work_s else self._send_repair_complete(None)

    def _send_repair_complete(self, _: object) -> str | None:
        if self._send_count > _MAX_RETRIES:
            return READY
        self._send_count += 1
        self.send(RepairCompletePdu(receiving_id=self.peer_id, repairing_id=self.entity.id, repair=_ALL_REPAIRS_DONE))
        self.set_timer(REPAIR_TIMER_S)
        return None

    transitions: ClassVar = {
        (READY, ServiceRequestPdu): (_start_repair, "offering"),
        ("offering", ServiceRequestPdu): (_extend_repair, "offering"),
        ("offering", "timer"): (_on_work_timeout, "complete"),
        ("offering", "abort"): (ServiceJob.ignore_event, READY),
        ("complete", "timer"): (_send_repair_complete, "complete"),
        ("complete", RepairResponsePdu): (ServiceJob.ignore_event, READY),
        ("complete", "abort"): (ServiceJob.ignore_event, READY),
    }
