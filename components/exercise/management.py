"""The orders and events of simulation management, and of transfers of ownership."""

from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from ...protocol import EntityId, encode
from ...protocol.pdus.common import Addressed
from ..entities.handles import Entity
from .warfare import to_entity_id

DEFAULT_RETRY_COUNT = 3
DEFAULT_RETRY_INTERVAL_S = 2.0


class Request(Struct, eq=False):
    """An order to send a management PDU under a new request id, and to collect its replies in `replies`.

    A reliable request is retransmitted until it is answered, or, if it has a wildcard id, for all its `retries`.
    In a Start/Resume or Stop/Freeze, a real-world time of zero becomes now, and a simulation time of zero becomes the
    real-world time.
    """

    pdu: Addressed
    retries: int = DEFAULT_RETRY_COUNT
    retry_s: float = DEFAULT_RETRY_INTERVAL_S
    replies: dict[EntityId, Addressed] = {}  # the latest from each responder
    ended: bool = False

    def __post_init__(self) -> None:
        if not hasattr(self.pdu, "request_id"):
            raise TypeError(f"a {type(self.pdu).__name__} has no request id and gets no reply, so use frame.send")
        if not (self.retries >= 0 and self.retry_s > 0):
            raise ValueError(
                f"retries must be 0 or more and retry_s more than 0, not {self.retries} and {self.retry_s}"
            )
        encode(self.pdu)  # so that an encoding error is raised to the caller
        self.pdu = replace(self.pdu, receiving_id=to_entity_id(self.pdu.receiving_id))

    @property
    def failed(self) -> bool:
        """Whether the request ended with no reply. It may still have been executed, if only the replies were lost."""
        return self.ended and not self.replies


class Answered(Struct, frozen=True):
    """Event: a reply to a request. It is emitted once per responder, and again if a pending reply becomes final."""

    request: Request
    reply: Addressed


class RequestEnded(Struct, frozen=True):
    """Event: a request is no longer waiting for replies. See `Request.replies` and `Request.failed`."""

    request: Request


class Obeyed(Struct, frozen=True):
    """Event: this node executed another's Start, Stop, Create, Remove, Set Data or Action Request.

    A repeat of a request within 60 s is answered again, but not executed again. A wildcard that matches many entities
    gets one response, from the application. A Start or Stop may be scheduled up to a day ahead. A Stop, and the freeze
    after Create Entity, last until Start, whatever is written to `appearance`. The frozen behaviour bits are ignored,
    and logistics timers keep running. A location over 12 km below the ellipsoid is not set.
    """

    pdu: Addressed


class Commented(Struct, frozen=True):
    """Event: a Comment PDU arrived for this node, or for one of its entities."""

    sender: EntityId
    text: str


class Push(Struct):
    """An order to transfer a local entity to another application, such as "1:2".

    An application that sends no ownership report acquires the entity with its first Entity State after the transfer is
    agreed. If this node has just acquired that entity itself, it waits until 10 s after its own last report. The entity
    keeps its course, and the new owner may clear its frozen bit.
    """

    entity: Entity
    to: EntityId | str

    def __post_init__(self) -> None:
        self.entity.require_local()
        self.to = to_application_id(self.to)


class Pull(Struct):
    """An order to acquire a remote entity. `owner` is the application to ask, by default that of the entity's id."""

    entity: Entity
    owner: EntityId | str | None = None

    def __post_init__(self) -> None:
        if self.entity.local:
            raise ValueError(f"entity {self.entity.id} is already local")
        self.owner = to_application_id(self.owner or self.entity.id)


class Transferred(Struct, frozen=True):
    """Event: an entity's ownership changed. `entity` is its new handle, which is local if this node acquired it."""

    entity: Entity
    peer: EntityId


class TransferFailed(Struct, frozen=True):
    """Event: a transfer failed. An unanswered push can still end in `Transferred`, if only the replies were lost."""

    order: Push | Pull
    reason: Literal["refused", "unanswered", "busy", "gone", "version"]


def to_application_id(value: EntityId | str) -> EntityId:
    """Return the application of an entity id or of `SITE:APPLICATION`. Raises ValueError for 0 or a wildcard."""
    full_id = f"{value}:0" if str(value).count(":") == 1 else value
    site, application, _ = to_entity_id(full_id)
    if not (0 < site < 0xFFFF and 0 < application < 0xFFFF):
        raise ValueError(f"the peer must be one application, such as 1:2, not {value}")
    return EntityId(site, application, 0)
