"""The requests of an exercise controller, and the meaning of their replies, for `control` and `view --control`."""

from ....components.exercise.management import DEFAULT_RETRY_COUNT, DEFAULT_RETRY_INTERVAL_S, Request
from ....protocol import (
    DataPdu,
    DataRPdu,
    EntityId,
    FixedDatum,
    Pdu,
    StartResumePdu,
    StartResumeRPdu,
    StopFreezePdu,
    StopFreezeRPdu,
    VariableDatum,
)
from ....protocol.pdus.common import Addressed
from ....protocol.pdus.management import AnyAcknowledge
from . import datums
from .addressing import ABLE, RELIABLE_FAMILY

_REASON_RECESS = 1
_KEEPS_SENDING_AND_RECEIVING = 0b110  # the frozen behaviour field
_RESPONSE_LABELS = {0: "other", 1: "able", 2: "unable", 3: "waiting for an operator"}


def build_start_pdu(receiving_id: EntityId, *, is_reliable: bool = False) -> Addressed:
    """Return a Start/Resume PDU that takes effect when it is sent."""
    pdu_class = StartResumeRPdu if is_reliable else StartResumePdu
    return pdu_class(receiving_id=receiving_id)


def build_stop_pdu(receiving_id: EntityId, *, is_reliable: bool = False) -> Addressed:
    """Return a Stop/Freeze PDU for a recess that takes effect when it is sent."""
    pdu_class = StopFreezeRPdu if is_reliable else StopFreezePdu
    return pdu_class(receiving_id=receiving_id, reason=_REASON_RECESS, frozen_behaviour=_KEEPS_SENDING_AND_RECEIVING)


def build_request(pdu: Addressed, timeout_s: float = DEFAULT_RETRY_INTERVAL_S) -> Request:
    """Return the order to send `pdu`, with retries if it is reliable. Each try waits `timeout_s` for replies."""
    retry_count = DEFAULT_RETRY_COUNT if pdu.family == RELIABLE_FAMILY else 0
    return Request(pdu, retries=retry_count, retry_s=timeout_s)


def is_successful(reply: Pdu) -> bool:
    """Return whether `reply` says that its sender can comply, or has the data of a query."""
    if isinstance(reply, AnyAcknowledge):
        return reply.response_flag == ABLE
    return bool(_get_datums(reply))


def format_reply(reply: Pdu) -> str:
    """Return the response flag or the datums of `reply` as text, which is not escaped."""
    if isinstance(reply, AnyAcknowledge):
        return _RESPONSE_LABELS.get(reply.response_flag, f"response {reply.response_flag}")
    return " ".join(map(datums.format_datum, _get_datums(reply))) or "no data"


def _get_datums(reply: Pdu) -> list[FixedDatum | VariableDatum]:
    if isinstance(reply, DataPdu | DataRPdu):
        return [*reply.fixed_datums, *reply.variable_datums]
    return []
