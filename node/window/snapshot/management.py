"""The simulation management state of the exercise, for the window."""

from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from ....components import Frame
from ....components.exercise import Request
from ....protocol import DecodeError, EntityId, Pdu
from ....protocol.bulk.datagrams import Datagrams
from ....protocol.pdus.management import AnyComment
from ....systems import Phase, System
from ....systems.exercise.management.addressing import (
    CommentFilter,
    addresses_whole_application,
    is_broadcast_comment,
    is_local_application,
)
from ....systems.exercise.management.start_stop import AnyStartStop
from ...node import Node
from ...replay.capture_index import COMMENT_TYPES, START_STOP_TYPES
from ...replay.seekable_transport import SeekableTransport
from .exercise_control import ControlSnapshot, ExerciseController
from .freeze_orders import FreezeOrder, FreezeOrderTracker

COMMENT_DURATION_S = 10.0
MAX_COMMENTS = 3
MAX_COMMENT_LENGTH = 200
_MAX_SCHEDULED_ORDERS = 2
# Of each kind, only this many of the latest PDUs are decoded, so that a flood cannot delay the node.
_MAX_PDUS_PER_FRAME = 64
_MAX_PDUS_PER_SEEK = 2000


class Comment(NamedTuple):
    """A Comment PDU, with its arrival time in seconds since 1970."""

    exercise: int
    sender: EntityId
    receiving_id: EntityId | None  # None for everyone
    text: str
    utc: float


class ManagementSnapshot(NamedTuple):
    """The management state in one frame."""

    orders: tuple[FreezeOrder, ...]  # as in `FreezeOrderTracker`
    local_orders: frozenset[FreezeOrder]  # those for this node as a whole, whatever the ids of its entities
    scheduled_orders: list[FreezeOrder]
    comments: tuple[Comment, ...]
    omitted_comment_count: int  # those that newer ones have displaced
    control: ControlSnapshot | None


class ManagementMonitor(System):
    """Follows the management PDUs, in the node's thread. `controller` is the node's, or None if it has none."""

    phase = Phase.PRESENT

    def __init__(self, node: Node, playback: SeekableTransport | None) -> None:
        self.controller = next((system for system in node.systems if isinstance(system, ExerciseController)), None)
        self._playback = playback
        self._seek_count = 0
        self._reset_state()

    def process(self, frame: Frame) -> None:
        """Record the management PDUs that the node received or sent, or after a seek those before its target."""
        if self._playback and self._playback.seek_count != self._seek_count:
            self._seek_count = self._playback.seek_count
            self._restore_state(frame, self._playback)
        elif not frame.inbox.is_empty:
            self._read_inbox(frame)
        for sent_pdu in (*(request.pdu for request in frame.events(Request)), *frame.events(AnyComment)):
            if isinstance(sent_pdu, AnyStartStop | AnyComment):
                self._add_pdu(frame.pdu_types.decode_one(frame.encode_pdu(sent_pdu)), frame.utc)  # with its header
        self._tracker.advance_to(frame.utc)
        self._expire_comments(frame.utc)

    def take_snapshot(self, frame: Frame) -> ManagementSnapshot:
        """Return the current state."""
        orders = self._tracker.orders
        return ManagementSnapshot(
            orders,
            frozenset(order for order in orders if _addresses_local_node(frame, order)),
            self._tracker.get_scheduled_orders(_MAX_SCHEDULED_ORDERS),
            tuple(self._comments),
            self._omitted_comment_count,
            self.controller.take_snapshot(frame) if self.controller else None,
        )

    def discard_order(self, order: FreezeOrder) -> None:
        """Forget a Stop whose entities have resumed without a Start that this node saw."""
        self._tracker.discard_order(order)

    def _reset_state(self) -> None:
        self._tracker = FreezeOrderTracker()
        self._comment_filter = CommentFilter()
        self._comments: deque[Comment] = deque(maxlen=MAX_COMMENTS)
        self._omitted_comment_count = 0

    def _restore_state(self, frame: Frame, playback: SeekableTransport) -> None:
        self._reset_state()
        index = playback.capture_index
        for type_numbers in (START_STOP_TYPES, COMMENT_TYPES):
            pdus = index.get_management_pdus(type_numbers, playback.position_s, _MAX_PDUS_PER_SEEK)
            for time_s, pdu in _decode_pdus(frame, pdus):
                self._add_pdu(pdu, frame.utc - (playback.position_s - time_s))

    def _read_inbox(self, frame: Frame) -> None:
        inbox = frame.inbox
        for type_numbers in (START_STOP_TYPES, COMMENT_TYPES):
            if not any(inbox.get_encoded_pdus(number).size for number in type_numbers):
                continue
            rows = np.isin(inbox.type_numbers, type_numbers).nonzero()[0]
            if type_numbers is COMMENT_TYPES:
                self._expire_comments(frame.utc)
                self._omitted_comment_count += len(rows[:-_MAX_PDUS_PER_FRAME])
            for time_s, pdu in _decode_pdus(frame, inbox.pdus.select(rows[-_MAX_PDUS_PER_FRAME:])):
                self._add_pdu(pdu, frame.utc - (frame.now - time_s))

    def _add_pdu(self, pdu: Pdu, utc_s: float) -> None:
        if isinstance(pdu, AnyStartStop):
            self._tracker.add_pdu(pdu, utc_s)
        elif isinstance(pdu, AnyComment) and self._comment_filter.accept_comment(pdu, utc_s):
            self._add_comment(pdu, utc_s)

    def _add_comment(self, pdu: AnyComment, utc_s: float) -> None:
        text = pdu.text.strip()
        if not text:
            return
        if len(text) > MAX_COMMENT_LENGTH:
            text = text[: MAX_COMMENT_LENGTH - 1] + "…"
        self._expire_comments(utc_s)
        if len(self._comments) == MAX_COMMENTS:
            self._omitted_comment_count += 1
        receiving_id = None if is_broadcast_comment(pdu) else pdu.receiving_id
        self._comments.append(Comment(pdu.exercise, pdu.originating_id, receiving_id, text, utc_s))

    def _expire_comments(self, utc_s: float) -> None:
        """Remove the comments that have been shown for `COMMENT_DURATION_S`, of real time in a fast playback."""
        speed = max(self._playback.speed, 1) if self._playback else 1
        while self._comments and self._comments[0].utc + COMMENT_DURATION_S * speed <= utc_s:
            self._comments.popleft()
            self._omitted_comment_count = 0


def _decode_pdus(frame: Frame, pdus: Datagrams) -> Iterator[tuple[float, Pdu]]:
    """Yield the time and the decoded PDU of each of `pdus` that is valid and in an exercise that the node receives."""
    for time_s, payload in zip(pdus.times.tolist(), pdus.to_payloads(), strict=True):
        with suppress(DecodeError):
            pdu = frame.pdu_types.decode_one(payload)
            if frame.world.exercise in (None, pdu.exercise):
                yield time_s, pdu


def _addresses_local_node(frame: Frame, order: FreezeOrder) -> bool:
    return (
        order.exercise == frame.world.exercise
        and addresses_whole_application(order.receiving_id)
        and is_local_application(frame, order.receiving_id)
    )
