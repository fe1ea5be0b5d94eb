"""Reads lines from a receiver over TCP or UDP, in bounded memory."""

import logging
import re
import select
import socket
import threading
import time
from collections.abc import Iterator
from typing import NamedTuple, Self

from ....protocol.bulk.datagrams import Address
from ...transports.udp.addresses import LOOPBACK, UdpRoutes, parse_address, resolve_host
from ...transports.udp.sockets import get_kernel_drop_count, open_listen_socket, plan_bindings
from .line_feed import MAX_LINE_CHARS

log = logging.getLogger("disworld")

_SYNTAX_BY_SCHEME = {"tcp": "tcp://HOST:PORT", "udp": "udp://[HOST:]PORT"}
_RECEIVE_BYTES = 1 << 16
_POLL_INTERVAL_S = 0.1
_CONNECT_TIMEOUT_S = 5.0
_IDLE_TIMEOUT_S = 60.0  # a receiver that loses power or its network does not close the connection
_MIN_RETRY_DELAY_S = 0.25
_MAX_RETRY_DELAY_S = 4.0
_PARTIAL_LINE_TIMEOUT_S = 0.5
_MAX_UDP_SENDERS = 256
_MESSAGE_START_PATTERN = re.compile(rb'[$!][A-Z]{5},|MSG,\d|\\[a-z]:|\{"')


class FeedUrl(NamedTuple):
    """The address of a receiver. `scheme` is "tcp" or "udp"."""

    scheme: str
    host: str
    port: int

    @classmethod
    def parse(cls, text: str) -> Self:
        """Parse tcp://HOST:PORT or udp://[HOST:]PORT (default host 127.0.0.1). Raise `ValueError` if invalid."""
        scheme, _, address = text.partition("://")
        scheme = scheme.lower()
        if scheme not in _SYNTAX_BY_SCHEME:
            raise ValueError(f"a feed's URL must be {' or '.join(_SYNTAX_BY_SCHEME.values())}, not {scheme}://")
        syntax = _SYNTAX_BY_SCHEME[scheme]
        host, port = parse_address("a feed's URL", address.removesuffix("/"), syntax)
        if not port or (scheme == "tcp" and not host):
            raise ValueError(f"a feed's URL must be {syntax}, with a port from 1 to 65535, not {text!r}")
        return cls(scheme, host or LOOPBACK, port)

    def __str__(self) -> str:
        return f"{self.scheme}://{self.host}:{self.port}"


class LineSplitter:
    """Splits a byte stream at CR, LF or both, and keeps the unterminated remainder in `partial_line`."""

    def __init__(self) -> None:
        self.partial_line = b""
        self._is_skipping = False  # the remainder of a line that is too long

    def split_lines(self, data: bytes) -> list[str]:
        """Return the non-empty lines that `data` completes. One that is too long is returned early, and truncated."""
        *lines, remainder = (self.partial_line + data).replace(b"\r", b"\n").split(b"\n")
        if self._is_skipping:
            if not lines:
                return []
            del lines[0]
        self._is_skipping = len(remainder) > MAX_LINE_CHARS
        if self._is_skipping:
            lines.append(remainder)
            remainder = b""
        self.partial_line = remainder
        return [line[: MAX_LINE_CHARS + 1].decode(errors="replace") for line in lines if line]

    def flush_line(self) -> list[str]:
        """Return the unterminated line, if there is one."""
        return self.split_lines(b"\n")


class TcpLineReader:
    """Iterates over the lines from the server at `url`, and reconnects until `stop_event` is set.

    Attributes:
        connection_error: Why the last attempt failed, as long as none has succeeded.
    """

    def __init__(self, url: FeedUrl, stop_event: threading.Event) -> None:
        self.connection_error: str | None = None
        self._has_connected = False
        self._url = url
        self._stop_event = stop_event
        self._is_interrupted = False  # an outage has been logged, and no data has arrived since
        self._retry_delay_s = _MIN_RETRY_DELAY_S

    def __iter__(self) -> Iterator[str]:
        while not self._stop_event.is_set():
            splitter = LineSplitter()
            try:
                with socket.create_connection((self._url.host, self._url.port), _CONNECT_TIMEOUT_S) as connection:
                    self.connection_error = None
                    self._has_connected = True
                    for data in self._receive_chunks(connection):
                        yield from splitter.split_lines(data)
            except (OSError, UnicodeError) as error:  # the latter is for a host name with an invalid label
                self._record_outage(getattr(error, "strerror", None) or str(error))
            # A partial line is discarded, since it may have been truncated to a valid but wrong message.
            self._stop_event.wait(self._retry_delay_s)
            self._retry_delay_s = min(2 * self._retry_delay_s, _MAX_RETRY_DELAY_S)

    def _receive_chunks(self, connection: socket.socket) -> Iterator[bytes]:
        """Yield data until the reader is stopped. Raise `OSError` if the connection ends or is idle for too long."""
        connection.settimeout(_POLL_INTERVAL_S)
        idle_s = 0.0
        while not self._stop_event.is_set():
            try:
                data = connection.recv(_RECEIVE_BYTES)
            except TimeoutError:
                idle_s += _POLL_INTERVAL_S
                if idle_s >= _IDLE_TIMEOUT_S:
                    raise TimeoutError(f"no data for {_IDLE_TIMEOUT_S:g} s") from None
                continue
            if not data:
                raise ConnectionError("the receiver closed the connection")
            if self._is_interrupted:
                log.info("%s: connected", self._url)
            self._is_interrupted = False
            self._retry_delay_s = _MIN_RETRY_DELAY_S
            idle_s = 0.0
            yield data

    def _record_outage(self, reason: str) -> None:
        if not self._has_connected:
            self.connection_error = reason
        if not (self._is_interrupted or self._stop_event.is_set()):
            log.warning("%s: %s; reconnecting", self._url, reason)
        self._is_interrupted = True


class UdpLineReader:
    """Iterates over the lines that arrive at `url` until `stop_event` is set. The host may be a multicast group.

    Some senders omit the line terminator, and others split lines across datagrams. An unterminated line therefore ends
    when its sender starts another message, or after a timeout.

    Raises:
        OSError: if the address cannot be bound. `interface` is the address on which a group is joined.
    """

    def __init__(self, url: FeedUrl, stop_event: threading.Event, interface: str | None = None) -> None:
        interface = interface and resolve_host(interface, "interface")
        routes = UdpRoutes([(resolve_host(url.host), url.port)], [], interface, False, frozenset())
        ((address, groups),) = plan_bindings(routes).items()
        self._socket = open_listen_socket(address, groups, interface)
        self._stop_event = stop_event
        # For each sender with an unterminated line, its splitter and its deadline, in order of the deadlines.
        self._pending: dict[Address, tuple[LineSplitter, float]] = {}

    def __iter__(self) -> Iterator[str]:
        with self._socket:
            while not self._stop_event.is_set():
                try:
                    data, sender = self._socket.recvfrom(_RECEIVE_BYTES)
                except BlockingIOError:
                    select.select([self._socket], [], [], _POLL_INTERVAL_S)
                else:
                    yield from self._split_datagram(data, sender)
                yield from self._flush_expired_lines()

    def get_drop_count(self) -> int:
        """Return the number of datagrams that found the receive buffer full, or 0 if the system does not report it."""
        return get_kernel_drop_count(self._socket) or 0

    def _split_datagram(self, data: bytes, sender: Address) -> list[str]:
        splitter, _ = self._pending.pop(sender, (LineSplitter(), 0.0))
        lines = []
        if _MESSAGE_START_PATTERN.match(data) and not splitter.partial_line.endswith(b"\\"):  # the end of a tag block
            lines = splitter.flush_line()
        lines += splitter.split_lines(data)
        if splitter.partial_line:
            self._pending[sender] = (splitter, time.monotonic() + _PARTIAL_LINE_TIMEOUT_S)
        return lines

    def _flush_expired_lines(self) -> list[str]:
        lines = []
        while self._pending:
            sender, (splitter, deadline) = next(iter(self._pending.items()))
            if deadline > time.monotonic() and len(self._pending) <= _MAX_UDP_SENDERS:
                break
            del self._pending[sender]
            lines += splitter.flush_line()
        return lines
