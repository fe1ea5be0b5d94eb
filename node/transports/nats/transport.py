"""The NATS transport: publishes and subscribes to batches of datagrams."""

import secrets
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from functools import lru_cache
from ipaddress import IPv4Address
from itertools import compress

import numpy as np

from ....components import Stats, Transport
from ....protocol.bulk.datagrams import ADDRESS_DTYPE, Address, Datagrams, build_metadata, pack_address
from ..duplicate_filter import DuplicateFilter
from .addresses import NatsSubject
from .batches import TAG_BYTES, get_sender_tag, pack_datagrams, unpack_messages
from .credentials import NatsCredentials
from .link import MAX_BATCH_BYTES, NatsConnection
from .queues import MessageQueue, QueuedMessage


class NatsTransport(Transport):
    """Subscribes to the subjects in `listen`, and publishes to those in `to`, with one connection for each server.

    If `credentials_file` is None, the credentials come from the environment.

    A message that arrives on several subjects is delivered once. If the server refuses a reconnection, the cause is
    logged once and the attempts continue. Messages in transit when a connection is lost are not counted as errors.
    """

    is_live = True

    def __init__(self, listen: list[NatsSubject], to: list[NatsSubject], credentials_file: str | None) -> None:
        super().__init__()
        credentials = NatsCredentials.load(credentials_file)
        self._duplicate_filter = DuplicateFilter()
        self._listen = listen
        self._to = to
        self._inbox = MessageQueue()
        self._has_single_subject = len(listen) == 1 and not listen[0].has_wildcard  # which cannot deliver duplicates
        self._tag = secrets.token_bytes(TAG_BYTES)
        self._is_sending = False
        self.send_addresses = _make_synthetic_address(self._tag), self.send_addresses[1]
        self._connections: dict[str, NatsConnection] = {}
        with ExitStack() as stack:
            for server in dict.fromkeys(subject.server for subject in listen + to):
                subjects = [subject.name for subject in listen if subject.server == server]
                self._connections[server] = NatsConnection(
                    server, subjects, credentials.build_connect_options(server), self._inbox
                )
                stack.callback(self._connections[server].close)
            self._raise_if_denied()
            self._exit_stack = stack.pop_all()

    def describe(self) -> str:
        """Return a description of the subjects in use."""
        parts = []
        if self._listen:
            parts.append(f"listening on {', '.join(map(str, self._listen))}")
        if self._to and self._is_sending:
            parts.append(f"sending to {', '.join(map(str, self._to))}")
        return ", ".join(parts)

    def restrict_to_localhost(self) -> None:
        """Only record that the node is sending, since the settings name each server explicitly."""
        self._is_sending = True

    def wait_for_data(self, timeout_s: float) -> bool:
        """Wait for a message, or only sleep if this frame's backlog is full."""
        if self.has_capacity:
            return self._inbox.wait(timeout_s)
        time.sleep(timeout_s)
        return False

    def collect(self, now: float) -> Iterator[Datagrams]:
        """Yield the datagrams of the queued messages, without duplicates. Raises PermissionError if denied."""
        self._raise_if_denied()
        while self.has_capacity and (queued := self._inbox.take_messages(MAX_BATCH_BYTES)):
            originals = queued if self._has_single_subject else self._drop_duplicates(queued)
            messages = [message.data for message in originals]
            if not messages:
                continue
            datagrams, counts = unpack_messages(messages, now)
            if self.needs_metadata:
                metadata = build_metadata(*self.send_addresses, datagrams.size)
                sources = [pack_address(_make_synthetic_address(get_sender_tag(message))) for message in messages]
                metadata["source"] = np.array(sources, ADDRESS_DTYPE).repeat(counts)
                datagrams = datagrams._replace(metadata=metadata)
            yield datagrams

    def transmit(self, datagrams: Sequence[bytes]) -> None:
        """Queue `datagrams` in batches for each subject. Raises PermissionError if a subject was denied."""
        self._raise_if_denied()
        if not self._to:
            self.stats.send_errors += len(datagrams)
        for subject in self._to:
            connection = self._connections[subject.server]
            max_bytes = min(MAX_BATCH_BYTES, connection.max_message_bytes)
            for message, count in pack_datagrams(datagrams, self._tag, max_bytes):
                connection.send(subject.name, message, count)

    def collect_stats(self) -> Stats:
        """Return the stats, with the datagrams that the queues have dropped."""
        if self._to:
            self.stats.send_errors = sum(connection.outbox.dropped_count for connection in self._connections.values())
        self.stats.dropped = self._inbox.dropped_count
        return self.stats

    def poll_loss(self) -> bool:
        """Return True if subscribed, since a loss cannot be ruled out.

        The inbox discards stale messages, and a paused process has yet to read its connection or to reconnect.
        """
        return bool(self._listen)

    def close(self) -> None:
        """Close the connections. Raises PermissionError if a denial has not been raised yet."""
        self._exit_stack.close()
        self.collect_stats()
        self._raise_if_denied()

    def _raise_if_denied(self) -> None:
        for connection in self._connections.values():
            connection.raise_if_denied()

    def _drop_duplicates(self, messages: list[QueuedMessage]) -> Iterator[QueuedMessage]:
        """Drop the duplicates from overlapping subscriptions, and from a sender that publishes to several subjects."""
        payloads = (message.data for message in messages)
        routes = (message.route for message in messages)
        original_flags = self._duplicate_filter.find_originals(payloads, routes, messages[-1].queued_at)
        duplicates = (message for message, is_original in zip(messages, original_flags, strict=True) if not is_original)
        self.stats.count_ignored("copy", sum(message.datagram_count for message in duplicates))
        return compress(messages, original_flags)


@lru_cache(maxsize=4096)
def _make_synthetic_address(tag: bytes) -> Address:
    """Derive a source address from `tag`, for recordings and the relay, since NATS does not identify senders."""
    return str(IPv4Address(b"\x7f" + tag[:3])), int.from_bytes(tag[3:])
