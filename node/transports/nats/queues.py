"""The bounded queues between a node and the thread of its NATS connection."""

import threading
from collections import deque
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import NamedTuple

MAX_MESSAGE_AGE_S = 2.0  # an older state would give its entity a stale position
_MAX_QUEUE_BYTES = 16 << 20
_MESSAGE_OVERHEAD_BYTES = 100


class QueuedMessage(NamedTuple):
    """A NATS message. `queued_at` is in seconds of `time.monotonic`."""

    data: bytes
    datagram_count: int
    route: str = ""  # outgoing: the subject; incoming: the server, the subscription and the subject
    queued_at: float = 0.0


class MessageQueue:
    """A thread-safe queue that drops its oldest messages when full or stale, and counts their datagrams."""

    def __init__(self) -> None:
        self.dropped_count = 0
        self._wakeup_queue: SimpleQueue[None] = SimpleQueue()  # Ctrl-C in the wait of an Event can leave its lock held
        self._messages: deque[QueuedMessage] = deque()
        self._byte_count = 0
        self._lock = threading.Lock()

    def __len__(self) -> int:
        return len(self._messages)

    def wait(self, timeout_s: float) -> bool:
        """Wait up to `timeout_s` for a message, and return whether the queue has one."""
        with suppress(Empty):
            while not self._messages:
                self._wakeup_queue.get(timeout=timeout_s)
        return bool(self._messages)

    def put(self, message: QueuedMessage) -> None:
        """Append `message`, and drop the messages that exceed the size or age limit."""
        with self._lock:
            self._messages.append(message)
            self._byte_count += len(message.data) + _MESSAGE_OVERHEAD_BYTES
            self._drop_oldest(message.queued_at - MAX_MESSAGE_AGE_S)
            if self._wakeup_queue.empty():
                self._wakeup_queue.put(None)

    def take_messages(self, target_bytes: int, *, since: float = 0.0) -> list[QueuedMessage]:
        """Remove and return the oldest messages, until their size reaches `target_bytes`.

        Messages that were queued before `since` are dropped.
        """
        with self._lock:
            self._drop_oldest(since)
            messages = []
            remaining_bytes = self._byte_count - target_bytes
            while self._messages and self._byte_count > remaining_bytes:
                messages.append(self._pop_oldest())
            return messages

    def _drop_oldest(self, before: float) -> None:
        while self._messages and (self._byte_count > _MAX_QUEUE_BYTES or self._messages[0].queued_at < before):
            self.dropped_count += self._pop_oldest().datagram_count

    def _pop_oldest(self) -> QueuedMessage:
        message = self._messages.popleft()
        self._byte_count -= len(message.data) + _MESSAGE_OVERHEAD_BYTES
        return message
