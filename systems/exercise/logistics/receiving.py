"""The receiver's state machines for resupply and repair."""

import math
from typing import ClassVar, cast

from ....components import Frame
from ....components.exercise import Damage
from ....components.exercise.damage import set_damage
from ....components.exercise.logistics import Resupply, ServiceEnded, ServiceOrder, ServiceOutcome, Supplies
from ....components.exercise.warfare import to_entity_id
from ....protocol import (
    EntityType,
    RepairCompletePdu,
    ResupplyCancelPdu,
    ResupplyOfferPdu,
    ResupplyReceivedPdu,
    ServiceRequestPdu,
    Supply,
)
from .job import (
    OFFER_TIMEOUT_S,
    READY,
    REPAIR,
    REQUEST_INTERVAL_S,
    RESUPPLY,
    SendCallback,
    ServiceJob,
    clamp_supplies,
    to_quantities,
)

_MAX_ROUND_TRIP_S = 10.0  # an upper bound on the transit time of a datagram and its reply


class ReceiverJob(ServiceJob):
    """Requests the service of `order` until it ends or times out, and then emits `ServiceEnded`.

    `not_before` is the `backoff_until` of the previous job with the same supplier. The timeout starts after it.
    """

    service_type: ClassVar[int]

    def __init__(self, frame: Frame, send: SendCallback, order: ServiceOrder, not_before: float) -> None:
        super().__init__(frame, send, order.receiver, to_entity_id(order.supplier))
        self.order = order
        self.backoff_until = not_before
        """The time before which no request may be sent to the same supplier."""
        self._deadline = max(frame.now, not_before) + order.patience_s

    def _get_requested_supplies(self) -> list[Supply]:
        return []

    def _wait_for_backoff(self, _: None) -> None:
        self.set_timer(max(0.0, self.backoff_until - self.frame.now))

    def _send_request(self, _: None) -> str | None:
        if self.frame.now >= self._deadline:
            self._cancel_request("unanswered")
            return READY
        self.send(
            ServiceRequestPdu(
                requesting_id=self.entity.id,
                servicing_id=self.peer_id,
                service_type=self.service_type,
                supplies=self._get_requested_supplies(),
            )
        )
        self.set_timer(REQUEST_INTERVAL_S)
        return None

    def _on_abort(self, _: None) -> None:
        self._cancel_request("cancelled")

    def _cancel_request(self, outcome: ServiceOutcome) -> None:
        self._end_service(outcome)

    def _end_service(self, outcome: ServiceOutcome, taken: dict[EntityType, float] | None = None) -> None:
        self.frame.emit(ServiceEnded(self.order, outcome, taken or {}))


class ResupplyReceiverJob(ReceiverJob):
    """Requests and loads supplies.

    Resupply PDUs have no sequence number, so a supplier treats a new request as a retry while its last offer is valid.
    After accepting an offer, the receiver therefore sends no request until it expires, or it could load it twice.
    """

    service_type = RESUPPLY

    def _get_requested_supplies(self) -> list[Supply]:
        requested = cast(dict[EntityType, float], cast(Resupply, self.order).requested)
        return clamp_supplies(requested, lambda _: math.inf)

    def _start_loading(self, offer: ResupplyOfferPdu) -> None:
        self._offered = to_quantities(offer.supplies)
        self.backoff_until = self.frame.now + OFFER_TIMEOUT_S + _MAX_ROUND_TRIP_S
        self.set_timer(cast(Resupply, self.order).loading_s)

    def _finish_loading(self, _: None) -> None:
        supplies = self.entity.get(Supplies)
        if supplies is None:
            supplies = Supplies({})
            self.entity.add(supplies)
        taken = clamp_supplies(
            to_quantities(self._get_requested_supplies()),
            lambda supply_type: min(self._offered.get(supply_type, 0.0), supplies.get_free_capacity(supply_type)),
        )
        for supply in taken:
            supplies.adjust_stock(supply.supply_type, supply.quantity)
        self.send(ResupplyReceivedPdu(receiving_id=self.entity.id, supplying_id=self.peer_id, supplies=taken))
        self._end_service("done", to_quantities(taken))

    def _cancel_request(self, outcome: ServiceOutcome) -> None:
        if self.state != "waiting":  # while waiting, a Resupply Cancel would cancel the previous job's offer
            self.send(ResupplyCancelPdu(receiving_id=self.entity.id, supplying_id=self.peer_id))
        self._on_cancel(None, outcome)

    def _on_cancel(self, _: object, outcome: ServiceOutcome = "cancelled") -> None:
        self.backoff_until = max(self.backoff_until, self.frame.now + _MAX_ROUND_TRIP_S)
        self._end_service(outcome)

    transitions: ClassVar = {
        (READY, "start"): (ReceiverJob._wait_for_backoff, "waiting"),
        ("waiting", "timer"): (ReceiverJob._send_request, "requesting"),
        ("waiting", "abort"): (ReceiverJob._on_abort, READY),
        ("requesting", "timer"): (ReceiverJob._send_request, "requesting"),
        ("requesting", "abort"): (ReceiverJob._on_abort, READY),
        ("requesting", ResupplyOfferPdu): (_start_loading, "receiving"),
        ("requesting", ResupplyCancelPdu): (_on_cancel, READY),
        ("receiving", "timer"): (_finish_loading, READY),
        ("receiving", "abort"): (ReceiverJob._on_abort, READY),
        ("receiving", ResupplyCancelPdu): (_on_cancel, READY),
    }


class RepairReceiverJob(ReceiverJob):
    """Requests a repair, and clears the entity's damage when the supplier reports it complete."""

    service_type = REPAIR

    def _on_repair_complete(self, pdu: RepairCompletePdu) -> None:
        if pdu.repair:  # 0 is "no repairs done"
            set_damage(self.frame.world, self.entity, Damage.NONE, self.peer_id)
            self._end_service("done")
        else:
            self._end_service("cancelled")

    transitions: ClassVar = {
        (READY, "start"): (ReceiverJob._send_request, "requesting"),
        ("requesting", "timer"): (ReceiverJob._send_request, "requesting"),
        ("requesting", "abort"): (ReceiverJob._on_abort, READY),
        ("requesting", RepairCompletePdu): (_on_repair_complete, READY),
    }
