"""The Requests system, the manager's side: sends each `Request`, retries reliable ones, and collects the replies."""

from dataclasses import dataclass

from msgspec.structs import replace

from ....components import Frame
from ....components.exercise.management import Answered, Request, RequestEnded
from ....protocol import Clock, DataPdu, DataRPdu, RecordRPdu
from ....protocol.pdus.common import Addressed
from ....protocol.pdus.management import AnyAcknowledge, AnyActionResponse, AnyStartResume
from ....protocol.timestamps import HOUR_S, to_timestamp
from ...system import System
from .addressing import ALL_IDS, get_peer_pdus, is_local_application
from .start_stop import AnyStartStop

MAX_REPLIES = 10_000
_REPLY_CLASSES = (AnyAcknowledge, AnyActionResponse, DataPdu, DataRPdu, RecordRPdu)
_ACKNOWLEDGED = 0  # the reliability service that asks for retries
_PENDING_OPERATOR_FLAG = 3  # a response flag of an Acknowledge PDU
_PENDING_STATUSES = (1, 2, 3)  # request statuses of an Action Response PDU that are not final
_OPERATOR_TIMEOUT_S = 120.0
_IDS_PER_SECOND = 1000


@dataclass
class _OutstandingRequest:
    request: Request
    payload: bytes
    retries_left: int
    retry_at: float
    deadline: float


class Requests(System):
    """Sends `Request` events as PDUs. It emits `Answered` for each reply, and `RequestEnded` at the end or timeout."""

    def __init__(self) -> None:
        self._outstanding: dict[int, _OutstandingRequest] = {}
        self._last_id = 0

    def process(self, frame: Frame) -> None:
        """Send new requests, record replies, and retry or end the outstanding requests."""
        for request in frame.events(Request):
            self._send_request(frame, request)
        if not self._outstanding:
            return
        for pdu in get_peer_pdus(frame, _REPLY_CLASSES):
            if pdu.request_id in self._outstanding and is_local_application(frame, pdu.receiving_id):
                _record_reply(frame, self._outstanding[pdu.request_id], pdu)
        for request_id, outstanding in list(self._outstanding.items()):
            if outstanding.deadline <= frame.now + 1e-9:
                _end_request(frame, self._outstanding.pop(request_id).request)
            elif outstanding.retries_left and outstanding.retry_at <= frame.now + 1e-9:
                frame.outbox.append(outstanding.payload)
                outstanding.retries_left -= 1
                outstanding.retry_at += outstanding.request.retry_s

    def _send_request(self, frame: Frame, request: Request) -> None:
        # Ids follow the clock, so that the requests of a restarted manager are not mistaken for retries.
        self._last_id = max(self._last_id + 1, int(frame.utc * _IDS_PER_SECOND))
        request_id = self._last_id % 2**32
        request.pdu = replace(request.pdu, request_id=request_id)
        request.pdu = _fill_clock_times(request.pdu, frame.utc)
        if frame.settings.dis_version < request.pdu.since:
            message = f"a {type(request.pdu).__name__} cannot be sent in version {frame.settings.dis_version}"
            frame.stats.count_rejected("too_old_a_version", message)
            _end_request(frame, request)
            return
        payload = frame.encode_pdu(request.pdu)
        frame.outbox.append(payload)
        retries = request.retries if getattr(request.pdu, "reliability", None) == _ACKNOWLEDGED else 0
        deadline = frame.now + (request.retries + 1) * request.retry_s
        self._outstanding[request_id] = _OutstandingRequest(
            request, payload, retries, frame.now + request.retry_s, deadline
        )


def _fill_clock_times(pdu: Addressed, utc_s: float) -> Addressed:
    """Return `pdu` with the clock times that a Start/Resume or Stop/Freeze left at zero filled in.

    A peer reads zero as 1970. The real-world time becomes `utc_s`, in seconds since 1970, and the simulation time
    becomes the real-world time.
    """
    unset = Clock()
    if isinstance(pdu, AnyStartStop) and pdu.real_world_time == unset:
        pdu = replace(pdu, real_world_time=Clock(int(utc_s // HOUR_S), to_timestamp(utc_s, absolute=True)))
    if isinstance(pdu, AnyStartResume) and pdu.simulation_time == unset:
        pdu = replace(pdu, simulation_time=pdu.real_world_time)
    return pdu


def _end_request(frame: Frame, request: Request) -> None:
    request.ended = True
    frame.emit(RequestEnded(request))


def _record_reply(frame: Frame, outstanding: _OutstandingRequest, reply: Addressed) -> None:
    """Store the first reply from each sender, or the final reply that follows a pending one, and emit `Answered`."""
    request = outstanding.request
    previous_reply = request.replies.get(reply.originating_id)
    if previous_reply and (_is_pending(reply) or not _is_pending(previous_reply)):
        return
    if len(request.replies) >= MAX_REPLIES:
        return
    request.replies[reply.originating_id] = reply
    frame.emit(Answered(request, reply))
    if ALL_IDS not in (request.pdu.receiving_id.site, request.pdu.receiving_id.application):
        # The only addressee has replied. The request ends now, unless its final reply is still to come.
        outstanding.retries_left = 0
        outstanding.deadline = frame.now + _OPERATOR_TIMEOUT_S if _is_pending(reply) else frame.now


def _is_pending(reply: Addressed) -> bool:
    if isinstance(reply, AnyAcknowledge):
        return reply.response_flag == _PENDING_OPERATOR_FLAG
    return isinstance(reply, AnyActionResponse) and reply.request_status in _PENDING_STATUSES
