"""The family of simulation management with reliability."""

from typing import Annotated, ClassVar

from ..wire import U16, U32, Count, Labels, Pad, empty
from .common import Addressed, Reliability
from .datums import DatumId, WithRecordSets
from .management import (
    Action,
    AnyAcknowledge,
    AnyActionResponse,
    AnyComment,
    AnyDataQuery,
    AnyEventReport,
    AnyRequest,
    AnyStartResume,
    AnyStopFreeze,
    WithDatums,
)


class _EntityRequest(AnyRequest):
    reliability: Reliability = 0
    _pad: ClassVar = Pad(3)


class CreateEntityRPdu(_EntityRequest):
    """Requests the creation of an entity, with reliability."""

    pdu_type = 51
    family = 10
    since = 6


class RemoveEntityRPdu(_EntityRequest):
    """Requests the removal of an entity, with reliability."""

    pdu_type = 52
    family = 10
    since = 6


class StartResumeRPdu(AnyStartResume):
    """Requests that an entity or simulation start or resume, with reliability."""

    pdu_type = 53
    family = 10
    since = 6
    reliability: Reliability = 0
    _pad: ClassVar = Pad(3)


class StopFreezeRPdu(AnyStopFreeze):
    """Requests that an entity or simulation stop or freeze, with reliability."""

    pdu_type = 54
    family = 10
    since = 6
    reliability: Reliability = 0
    _pad: ClassVar = Pad(1)


class AcknowledgeRPdu(AnyAcknowledge):
    """Acknowledges a create, remove, start or stop request with reliability."""

    pdu_type = 55
    family = 10
    since = 6


class ActionRequestRPdu(WithDatums):
    """Requests that an entity or simulation perform an action, with reliability."""

    pdu_type = 56
    family = 10
    since = 6
    ambiguous_layout_versions = (6, 7)
    reliability: Reliability = 0
    _pad1: ClassVar = Pad(3)
    request_id: U32 = 0
    action: Action = 0
    _pad2: ClassVar = Pad(4, since=7)


class ActionResponseRPdu(AnyActionResponse):
    """Responds to an Action Request-R PDU."""

    pdu_type = 57
    family = 10
    since = 6


class DataQueryRPdu(AnyDataQuery):
    """Requests the values of datums, with reliability."""

    pdu_type = 58
    family = 10
    since = 6
    reliability: Reliability = 0
    _pad: ClassVar = Pad(3)


class SetDataRPdu(WithDatums):
    """Sets the values of datums, with reliability."""

    pdu_type = 59
    family = 10
    since = 6
    reliability: Reliability = 0
    _pad: ClassVar = Pad(3)
    request_id: U32 = 0


class DataRPdu(WithDatums):
    """Carries datums, usually in response to a Data Query-R or Set Data-R PDU."""

    pdu_type = 60
    family = 10
    since = 6
    request_id: U32 = 0
    reliability: Reliability = 0
    _pad: ClassVar = Pad(3)


class EventReportRPdu(AnyEventReport):
    """Reports a significant event to a simulation manager, in the family with reliability."""

    pdu_type = 61
    family = 10
    since = 6


class CommentRPdu(AnyComment):
    """Carries a message, usually text, in the family with reliability."""

    pdu_type = 62
    family = 10
    since = 6


class RecordRPdu(WithRecordSets):
    """Carries record sets in response to a Record Query-R or Set Record-R PDU."""

    pdu_type = 63
    family = 10
    since = 6
    _pad: ClassVar = Pad(1)
    event_type: Annotated[U16, Labels("RecordREventType")] = 0
    response_serial: U32 = 0


class SetRecordRPdu(WithRecordSets):
    """Sets the values of records."""

    pdu_type = 64
    family = 10
    since = 6
    ambiguous_layout_versions = (6,)
    _pad1: ClassVar = Pad(3)
    _pad2: ClassVar = Pad(4, since=7)


class RecordQueryRPdu(Addressed):
    """Requests the values of records.

    `time` has the format of a timestamp.
    """

    pdu_type = 65
    family = 10
    since = 6
    request_id: U32 = 0
    reliability: Reliability = 0
    _pad: ClassVar = Pad(1)
    event_type: Annotated[U16, Labels("RecordQueryREventType")] = 0
    time: U32 = 0
    _count: ClassVar = Count("record_ids", U32)
    record_ids: list[DatumId] = empty()
