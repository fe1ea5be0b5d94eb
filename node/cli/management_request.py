"""Sends one simulation management request, and prints the replies."""

from ...components import Frame
from ...components.exercise import Answered, Request
from ...protocol import RemoveEntityPdu, RemoveEntityRPdu
from ...systems.exercise import Requests
from ...systems.exercise.management.control import format_reply, is_successful
from ..escaping import escape_unprintable
from ..node import Node


def run_request(node: Node, request: Request, duration_s: float | None = None) -> None:
    """Send `request`, and run `node` until the request ends or `duration_s` has passed.

    Raises:
        OSError: if there was no reply, or a recipient could not comply.
    """
    node.add(Requests(), critical=True)
    node.frame.emit(request)
    for frame in node.frames(duration_s):
        _print_replies(frame)
        if request.ended:
            break
    if not request.replies:
        exercise = node.settings.sending_exercise
        raise OSError(f"no reply was received; the request was for {request.pdu.receiving_id} in exercise {exercise}")
    failure_count = sum(not is_successful(reply) for reply in request.replies.values())
    if failure_count:
        hint = ""
        if isinstance(request.pdu, RemoveEntityPdu | RemoveEntityRPdu):
            hint = "; the entity must exist, and its node's --manager must be this command's --id"
        raise OSError(f"{failure_count} of the {len(request.replies)} that replied could not comply{hint}")


def _print_replies(frame: Frame) -> None:
    for event in frame.events(Answered):
        print(f"{event.reply.originating_id!s:<17} {escape_unprintable(format_reply(event.reply))}", flush=True)
