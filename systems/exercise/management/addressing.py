"""Addressing of management PDUs, authorization of managers, and the reply cache that filters duplicate requests."""

from collections.abc import Callable, Hashable
from typing import Any, NamedTuple, Self

import numpy as np
from msgspec.structs import replace

from ....components import Frame
from ....protocol import EntityId
from ....protocol.arrays import Array, Rows
from ....protocol.bulk.keys import to_entity_key
from ....protocol.pdus.common import Addressed
from ....protocol.pdus.management import AnyComment
from ...common.entity_queries import find_entity, get_received_pdus
from ...common.ttl_cache import TtlCache

# Special values of a part of an entity id.
ALL_IDS = 0xFFFF
ASSIGN_ID = 0xFFFE
# Response flags of an Acknowledge PDU.
ABLE = 1
UNABLE = 2

RELIABLE_FAMILY = 10  # the protocol family "simulation management with reliability"
REPLY_CACHE_TTL_S = 60.0
_DUPLICATE_COMMENT_WINDOW_S = 10.0


def addresses_whole_application(receiving_id: EntityId) -> bool:
    """Return whether `receiving_id` names applications with all their entities, rather than an entity number."""
    return receiving_id.number in (0, ALL_IDS)


def addresses_everyone(receiving_id: EntityId) -> bool:
    """Return whether `receiving_id` names all applications of all sites, with all their entities."""
    return receiving_id.site == receiving_id.application == ALL_IDS and addresses_whole_application(receiving_id)


class EntityScope(NamedTuple):
    """The entities that a receiving id addresses: those whose key equals `key` in the bits of `mask`."""

    key: int
    mask: int

    @classmethod
    def from_receiving_id(cls, exercise: int, receiving_id: EntityId) -> Self:
        """Return the scope of `receiving_id` in `exercise`."""
        site_mask = 0 if receiving_id.site == ALL_IDS else 0xFFFF
        application_mask = 0 if receiving_id.application == ALL_IDS else 0xFFFF
        number_mask = 0 if addresses_whole_application(receiving_id) else 0xFFFF
        mask = to_entity_key(0xFF, EntityId(site_mask, application_mask, number_mask))
        return cls(to_entity_key(exercise, receiving_id) & mask, mask)

    def match_keys(self, keys: Array) -> Array:
        """Return whether each of the entity `keys` is in the scope."""
        matches: Array = keys & self.mask == self.key
        return matches

    def contains(self, other: Self) -> bool:
        """Return whether every entity of `other` is in this scope."""
        return self.mask & other.mask == self.mask and self.overlaps(other)

    def overlaps(self, other: Self) -> bool:
        """Return whether an entity can be in both scopes."""
        return not (self.key ^ other.key) & self.mask & other.mask


class Addressee(NamedTuple):
    """The recipient of a management PDU: the `id` that replies, and the `rows` of the local entities addressed."""

    id: EntityId
    rows: Rows
    is_whole_node: bool = False

    @property
    def exists(self) -> bool:
        """Whether the PDU addresses the node or at least one of its entities."""
        return self.is_whole_node or len(self.rows) > 0


def resolve_addressee(frame: Frame, receiving_id: EntityId) -> Addressee | None:
    """Return the recipient that `receiving_id` names, or None if it is another node.

    An id of this application that names no entity gives an addressee with no rows.
    """
    if addresses_whole_application(receiving_id):
        if not is_local_application(frame, receiving_id):
            return None
        return Addressee(frame.settings.origin, np.arange(len(frame.world.local)), is_whole_node=True)
    if ALL_IDS in receiving_id:
        return _resolve_wildcard(frame, receiving_id)
    entity = find_entity(frame, receiving_id)
    if entity:
        return Addressee(entity.id, np.array([entity.get_row()])) if entity.local else None
    return Addressee(receiving_id, np.arange(0)) if is_local_application(frame, receiving_id) else None


def _resolve_wildcard(frame: Frame, receiving_id: EntityId) -> Addressee | None:
    """Return the local entities that match `receiving_id`, whose site or application is `ALL_IDS`."""
    local = frame.world.local
    scope = EntityScope.from_receiving_id(frame.settings.sending_exercise, receiving_id)
    rows = scope.match_keys(local.get_keys()).nonzero()[0]
    if not len(rows):
        return None
    if len(rows) == 1:
        return Addressee(local.entities[rows[0]].id, rows)
    return Addressee(frame.settings.origin, rows)


def is_local_application(frame: Frame, entity_id: EntityId) -> bool:
    """Return whether the site and application of `entity_id` are this node's, or wildcards that include it."""
    origin = frame.settings.origin
    if entity_id.site not in (ALL_IDS, origin.site):
        return False
    if entity_id.application in (ALL_IDS, origin.application):
        return True
    key = to_entity_key(frame.settings.sending_exercise, EntityId(origin.site, entity_id.application, 1))
    return frame.world.is_own_key(key)


def get_application_id(entity_id: EntityId) -> EntityId:
    """Return the id of the application of `entity_id`, which has the number 0."""
    return EntityId(entity_id.site, entity_id.application, 0)


def get_peer_pdus(frame: Frame, pdu_classes: tuple[type[Addressed], ...]) -> list[Any]:
    """Return the received PDUs of `pdu_classes` in this node's exercise, in order, without echoes of its own."""
    return [
        pdu
        for pdu in get_received_pdus(frame, *pdu_classes)
        if get_application_id(pdu.originating_id) != frame.settings.origin
    ]


def check_manager(frame: Frame, pdu: Addressed) -> bool:
    """Return whether the sender of `pdu` is an authorized manager. If it is not, count a rejection."""
    sender = get_application_id(pdu.originating_id)
    if sender in frame.settings.managers:
        return True
    message = f"{sender} was refused a {type(pdu).__name__}; --manager {sender.site}:{sender.application} allows it"
    frame.stats.count_rejected("not_a_manager", message)
    return False


def build_reply(
    frame: Frame, request: Any, pdu_class: Callable[..., Addressed], sender: EntityId, **fields: Any
) -> Addressed:
    """Return a `pdu_class` with `fields` that answers `request`.

    If this node's DIS version is too old to have that PDU type, the reply has the request's version.
    """
    pdu = pdu_class(originating_id=sender, receiving_id=request.originating_id, request_id=request.request_id, **fields)
    if frame.settings.dis_version < pdu.since:
        return replace(pdu, version=max(pdu.since, request.version))
    return pdu


def identify_request(request: Addressed) -> tuple[Hashable, int]:
    """Return the key of `request` and the hash of its content. A retry has both of the previous request with that key.

    Some managers never change the request id, so the content distinguishes a new request from a retry.
    """
    key = (request.exercise, request.originating_id, request.receiving_id, getattr(request, "request_id", 0))
    return key, hash(repr(replace(request, timestamp=0)))


def is_broadcast_comment(comment: AnyComment) -> bool:
    """Return whether `comment` is for everyone. Many senders use the receiving id 0:0:0 for that."""
    return not any(comment.receiving_id) or addresses_everyone(comment.receiving_id)


class CommentFilter:
    """A duplicate filter for Comment PDUs, which have no request id."""

    def __init__(self) -> None:
        self._recent_comments = TtlCache[bool](_DUPLICATE_COMMENT_WINDOW_S)

    def accept_comment(self, comment: AnyComment, now: float) -> bool:
        """Record `comment`, which arrived at `now`, and return whether it is new."""
        key = (comment.originating_id, comment.timestamp, hash(comment.text))
        if self._recent_comments.get(key, now):
            return False
        self._recent_comments.put(key, True, now)
        return True


class ReplyCache:
    """A duplicate filter for requests: a retry gets the cached reply, and is not executed again."""

    def __init__(self) -> None:
        self._replies = TtlCache[tuple[int, Addressed]](REPLY_CACHE_TTL_S)

    def send_reply(self, frame: Frame, request: Addressed, execute: Callable[[], Addressed | None]) -> None:
        """Send the cached reply to `request`, or else call `execute` and send the reply that it returns, if any."""
        key, content_hash = identify_request(request)
        cached = self._replies.get(key, frame.now)
        if cached:
            cached_hash, cached_reply = cached
            if cached_hash == content_hash:
                frame.send(cached_reply)
                return
        reply = execute()
        if reply:
            self._replies.put(key, (content_hash, reply), frame.now)
            frame.send(reply)
