"""The logistics family: resupply and repair."""

from typing import Annotated, ClassVar

from ..wire import F32, NO_ID, NO_TYPE, U8, U16, Count, EntityId, EntityType, Labels, Pad, Pdu, Record, empty


class Supply(Record):
    """A quantity of one type of supply."""

    supply_type: EntityType = NO_TYPE
    quantity: F32 = 0.0


class ServiceRequestPdu(Pdu):
    """Requests a logistics service, such as resupply or repair."""

    pdu_type = 5
    family = 3
    requesting_id: EntityId = NO_ID
    servicing_id: EntityId = NO_ID
    service_type: Annotated[U8, Labels("ServiceRequestServiceTypeRequested")] = 0
    _count: ClassVar = Count("supplies", U8)
    _pad: ClassVar = Pad(2)
    supplies: list[Supply] = empty()


class _Resupply(Pdu):
    family = 3
    receiving_id: EntityId = NO_ID
    supplying_id: EntityId = NO_ID


class _WithSupplies(_Resupply):
    _count: ClassVar = Count("supplies", U8)
    _pad: ClassVar = Pad(3)
    supplies: list[Supply] = empty()


class ResupplyOfferPdu(_WithSupplies):
    """Offers supplies to the entity that requested them."""

    pdu_type = 6


class ResupplyReceivedPdu(_WithSupplies):
    """Reports the supplies that the receiver took from an offer."""

    pdu_type = 7


class ResupplyCancelPdu(_Resupply):
    """Cancels a resupply, from either the receiver or the supplier."""

    pdu_type = 8


class _Repair(Pdu):
    family = 3
    receiving_id: EntityId = NO_ID
    repairing_id: EntityId = NO_ID


class RepairCompletePdu(_Repair):
    """Reports that a requested repair is complete."""

    pdu_type = 9
    repair: Annotated[U16, Labels("RepairCompleteRepair")] = 0
    _pad: ClassVar = Pad(2)


class RepairResponsePdu(_Repair):
    """Acknowledges a Repair Complete PDU."""

    pdu_type = 10
    result: Annotated[U8, Labels("RepairResponseRepairResult")] = 0
    _pad: ClassVar = Pad(3)
