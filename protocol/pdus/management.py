"""The simulation management family, and the base classes that it shares with the family with reliability."""

from typing import Annotated, ClassVar, Self

from msgspec import field

from ..wire import U8, U16, U32, Count, EntityId, Labels, Pad, Subclass, empty
from ..wire.identifiers import ALL_ENTITIES
from .common import Addressed, Clock
from .datums import DatumId, FixedDatum, VariableDatum

Action = Annotated[U32, Labels("ActionRequestActionID")]


class WithDatums(Addressed):
    """The base class of PDUs that end in fixed and variable datums."""

    _body: ClassVar = Subclass()
    _fixed: ClassVar = Count("fixed_datums", U32)
    _variable: ClassVar = Count("variable_datums", U32)
    fixed_datums: list[FixedDatum] = empty()
    variable_datums: list[VariableDatum] = empty()


class AnyRequest(Addressed):
    """The base class of PDUs that end in `request_id`, which matches a response to its request."""

    _body: ClassVar = Subclass()
    request_id: U32 = 0


class AnyStartResume(AnyRequest):
    """The base class of Start/Resume and Start/Resume-R."""

    real_world_time: Clock = field(default_factory=Clock)
    simulation_time: Clock = field(default_factory=Clock)


class AnyStopFreeze(AnyRequest):
    """The base class of Stop/Freeze and Stop/Freeze-R.

    `frozen_behaviour`: bit 0 run the clock, bit 1 transmit updates, bit 2 process updates.
    """

    real_world_time: Clock = field(default_factory=Clock)
    reason: Annotated[U8, Labels("StopFreezeReason")] = 0
    frozen_behaviour: U8 = 0


class AnyAcknowledge(AnyRequest):
    """The base class of Acknowledge and Acknowledge-R."""

    acknowledge_flag: Annotated[U16, Labels("AcknowledgeAcknowledgeFlag")] = 0
    response_flag: Annotated[U16, Labels("AcknowledgeResponseFlag")] = 0


class AnyActionResponse(WithDatums):
    """The base class of Action Response and Action Response-R."""

    request_id: U32 = 0
    request_status: Annotated[U32, Labels("ActionResponseRequestStatus")] = 0


class AnyDataQuery(Addressed):
    """The base class of Data Query and Data Query-R.

    `interval` has the format of a timestamp, and 0 requests one reply.
    """

    _body: ClassVar = Subclass()
    request_id: U32 = 0
    interval: U32 = 0
    _fixed: ClassVar = Count("fixed_datum_ids", U32)
    _variable: ClassVar = Count("variable_datum_ids", U32)
    fixed_datum_ids: list[DatumId] = empty()
    variable_datum_ids: list[DatumId] = empty()


class AnyEventReport(WithDatums):
    """The base class of Event Report and Event Report-R."""

    event_type: Annotated[U32, Labels("EventReportEventType")] = 0
    _pad: ClassVar = Pad(4)


class AnyComment(WithDatums):
    """The base class of Comment and Comment-R."""

    @classmethod
    def of(cls, text: str, receiving_id: EntityId = ALL_ENTITIES) -> Self:
        """Return a comment with `text` as one UTF-8 datum, including the NUL terminator that C receivers expect."""
        return cls(receiving_id=receiving_id, variable_datums=[VariableDatum(value=text.encode() + b"\0")])

    @property
    def text(self) -> str:
        """The text of each variable datum, joined by newlines."""
        return "\n".join(datum.text for datum in self.variable_datums)


class _RequestDatums(WithDatums):
    request_id: U32 = 0
    _pad: ClassVar = Pad(4)


class CreateEntityPdu(AnyRequest):
    """Requests the creation of an entity."""

    pdu_type = 11
    family = 5


class RemoveEntityPdu(AnyRequest):
    """Requests the removal of an entity."""

    pdu_type = 12
    family = 5


class StartResumePdu(AnyStartResume):
    """Requests that an entity or simulation start or resume."""

    pdu_type = 13
    family = 5


class StopFreezePdu(AnyStopFreeze):
    """Requests that an entity or simulation stop or freeze."""

    pdu_type = 14
    family = 5
    _pad: ClassVar = Pad(2)


class AcknowledgePdu(AnyAcknowledge):
    """Acknowledges a create, remove, start, stop or ownership transfer request."""

    pdu_type = 15
    family = 5


class ActionRequestPdu(WithDatums):
    """Requests that an entity or simulation perform an action."""

    pdu_type = 16
    family = 5
    request_id: U32 = 0
    action: Action = 0


class ActionResponsePdu(AnyActionResponse):
    """Responds to an Action Request PDU."""

    pdu_type = 17
    family = 5


class DataQueryPdu(AnyDataQuery):
    """Requests the values of datums."""

    pdu_type = 18
    family = 5


class SetDataPdu(_RequestDatums):
    """Sets the values of datums."""

    pdu_type = 19
    family = 5


class DataPdu(_RequestDatums):
    """Carries datums, usually in response to a Data Query or Set Data PDU."""

    pdu_type = 20
    family = 5


class EventReportPdu(AnyEventReport):
    """Reports a significant event to a simulation manager."""

    pdu_type = 21
    family = 5


class CommentPdu(AnyComment):
    """Carries a message, usually text, in its datums."""

    pdu_type = 22
    family = 5
