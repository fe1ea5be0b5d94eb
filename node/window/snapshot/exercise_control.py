"""The node's side of `view --control`: sends Start, Stop and comments to everyone, and collects the replies."""

from collections.abc import Iterable
from typing import NamedTuple

from ....components import Frame
from ....components.exercise import Answered, Request
from ....protocol import CommentPdu, EntityId
from ....protocol.bulk.datagrams import unpack_address
from ....protocol.pdus.common import Addressed
from ....protocol.wire.identifiers import ALL_ENTITIES
from ....systems import Phase, System
from ....systems.exercise.management.addressing import get_application_id
from ....systems.exercise.management.control import (
    build_request,
    build_start_pdu,
    build_stop_pdu,
    format_reply,
    is_successful,
)
from ...node import Node
from ...transports.udp.addresses import LOCALHOST_BROADCAST, UdpRoutes, is_local_host
from ...transports.udp.transport import UdpTransport

_HOST_SAMPLE_SIZE = 64  # of each frame's PDUs


class RequestOutcome(NamedTuple):
    """The replies to the latest Start or Stop, by application id."""

    is_stop: bool
    utc: float  # when it was sent
    unanswered: frozenset[EntityId]  # the known applications that have not answered
    able: frozenset[EntityId] = frozenset()
    refusals: tuple[tuple[EntityId, str], ...] = ()  # each application that is not able, and its response
    has_ended: bool = False


class ControlSnapshot(NamedTuple):
    """The state of an `ExerciseController` in one frame."""

    exercise: int
    other_exercises: list[int]  # those in which entities were also seen
    outcome: RequestOutcome | None
    sends_only_to_localhost: bool
    has_unreached_hosts: bool  # other hosts have sent DIS, but receive nothing from this node
    send_error_count: int


class ExerciseController(System):
    """Gives the window of `node` its control buttons. The node also needs the `Requests` system."""

    phase = Phase.PRESENT

    def __init__(self, node: Node) -> None:
        self._sends_only_to_localhost = isinstance(node.transport, UdpTransport) and all(
            host == LOCALHOST_BROADCAST or is_local_host(host) for host, _ in UdpRoutes.from_settings(node.settings).to
        )
        self._has_unreached_hosts = False
        self._request: Request | None = None
        self._outcome: RequestOutcome | None = None

    def process(self, frame: Frame) -> None:
        """Record the frame's replies, and whether any PDU came from a host that this node does not send to."""
        if self._request and self._outcome and not self._outcome.has_ended:
            if frame.events(Answered):
                self._outcome = _summarize_replies(self._outcome, self._request.replies.values())
            self._outcome = self._outcome._replace(has_ended=self._request.ended)
        if self._sends_only_to_localhost and not self._has_unreached_hosts:
            self._has_unreached_hosts = _has_other_hosts(frame)

    def send_start_stop(self, frame: Frame, *, is_stop: bool, applications: Iterable[EntityId]) -> None:
        """Send a Stop or a Start to everyone. `applications`, and those that answered last time, should answer."""
        known = set(applications)
        if self._outcome:
            known.update(self._outcome.able, dict(self._outcome.refusals))
        pdu = build_stop_pdu(ALL_ENTITIES) if is_stop else build_start_pdu(ALL_ENTITIES)
        self._request = build_request(pdu)
        self._outcome = RequestOutcome(is_stop, frame.utc, frozenset(known))
        frame.emit(self._request)

    def send_comment(self, frame: Frame, text: str) -> None:
        """Send `text` to everyone, and emit the PDU as an event, since a node does not receive its own PDUs."""
        comment = CommentPdu.of(text)
        frame.send(comment)
        frame.emit(comment)

    def take_snapshot(self, frame: Frame) -> ControlSnapshot:
        """Return the current state."""
        exercise = frame.settings.sending_exercise
        return ControlSnapshot(
            exercise,
            sorted(frame.world.remote.get_exercises() - {exercise}),
            self._outcome,
            self._sends_only_to_localhost,
            self._has_unreached_hosts,
            frame.stats.send_errors,
        )


def _summarize_replies(outcome: RequestOutcome, replies: Iterable[Addressed]) -> RequestOutcome:
    """Return `outcome` with all `replies`. An application that answers for each entity is able only if they all are."""
    able = set()
    refusals = {}
    for reply in replies:
        application = get_application_id(reply.originating_id)
        if is_successful(reply):
            able.add(application)
        else:
            refusals[application] = format_reply(reply)
    return outcome._replace(
        unanswered=outcome.unanswered.difference(able, refusals),
        able=frozenset(able.difference(refusals)),
        refusals=tuple(refusals.items()),
    )


def _has_other_hosts(frame: Frame) -> bool:
    """Return whether the transport has ignored another host, or has passed on its PDUs because `--listen` allows it."""
    if "other_host" in frame.stats.rejected:
        return True
    frame.record_sources()
    metadata = frame.inbox.pdus.metadata
    if metadata is None:
        return False
    hosts = {unpack_address(source)[0] for source in set(metadata["source"][:_HOST_SAMPLE_SIZE].tolist())}
    return not all(map(is_local_host, hosts))
