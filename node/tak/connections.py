"""One interface to the streams and the datagram sockets that `pytak` opens."""

import asyncio
import socket
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Protocol

from ..transports.udp.addresses import is_loopback
from ..transports.udp.options import set_optional_option

SEND_TIMEOUT_S = 10.0
_READ_BYTES = 1 << 16
_SEND_BUFFER_BYTES = 1 << 18  # a larger backlog in the kernel would reach a slow server after its stale time
_RECEIVE_BUFFER_BYTES = 1 << 22
_KEEPALIVE_OPTIONS = {"TCP_KEEPIDLE": 10, "TCP_KEEPINTVL": 5, "TCP_KEEPCNT": 3}


class Connection(Protocol):
    """An open connection. Its methods raise OSError when it is lost."""

    async def send(self, events: Sequence[bytes]) -> None:
        """Send `events`, and wait until few bytes remain buffered."""

    async def receive(self) -> bytes:
        """Return the next datagram, or the next bytes of a stream."""

    async def flush(self) -> None:
        """Wait until the peer has what was sent. Nothing can be sent afterwards."""

    def close(self) -> None:
        """Close at once, and discard what is buffered."""


class StreamConnection(Connection):
    """A TCP or TLS connection to a server."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader = reader
        self._writer = writer
        tcp_socket = writer.get_extra_info("socket")
        set_optional_option(tcp_socket, socket.SOL_SOCKET, socket.SO_SNDBUF, _SEND_BUFFER_BYTES)
        # A client that only receives would otherwise never detect that the server has gone.
        set_optional_option(tcp_socket, socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        for name, value in _KEEPALIVE_OPTIONS.items():
            if hasattr(socket, name):
                set_optional_option(tcp_socket, socket.IPPROTO_TCP, getattr(socket, name), value)

    async def send(self, events: Sequence[bytes]) -> None:
        """Send `events`. If the server reads too little within `SEND_TIMEOUT_S`, the connection is lost."""
        self._writer.write(b"".join(events))
        try:
            async with asyncio.timeout(SEND_TIMEOUT_S):
                await self._writer.drain()
        except TimeoutError:
            error = TimeoutError(f"the server has not read for {SEND_TIMEOUT_S:g} s")
            self._reader.set_exception(error)
            raise error from None

    async def receive(self) -> bytes:
        """Return the next bytes of the stream."""
        data = await self._reader.read(_READ_BYTES)
        if not data:
            raise ConnectionError("the server closed the connection")
        return data

    async def flush(self) -> None:
        """End the stream, and wait for the server to end it too."""
        if self._writer.can_write_eof():
            self._writer.write_eof()  # closing with unread input would reset the connection, and lose the last events
        else:
            self._writer.close()
        await self._writer.wait_closed()

    def close(self) -> None:
        """Abort the connection."""
        self._writer.transport.abort()


class DatagramConnection(Connection):
    """A UDP socket, as a `DatagramStream` of `pytak`. If `host` is a loopback address, other hosts are ignored."""

    def __init__(self, stream: Any, host: str) -> None:
        from pytak.asyncio_dgram import TransportClosed  # needs the extra

        self._stream = stream
        self._closed_error_class: type[Exception] = TransportClosed
        self._error = OSError("the socket was closed")
        self._is_local_only = is_loopback(host)  # on Windows, pytak binds every interface
        set_optional_option(stream.socket, socket.SOL_SOCKET, socket.SO_RCVBUF, _RECEIVE_BUFFER_BYTES)

    async def send(self, events: Sequence[bytes]) -> None:
        """Send each event as a datagram, whether or not anything listens."""
        remaining_events = iter(events)
        while True:
            with self._handle_errors():
                for event in remaining_events:
                    await self._stream.send(event)
                return

    async def receive(self) -> bytes:
        """Return the next datagram."""
        while True:
            with self._handle_errors():
                datagram, (source_host, _) = await self._stream.recv()
                if not self._is_local_only or source_host.startswith("127."):
                    return bytes(datagram)

    async def flush(self) -> None:
        """Do nothing, since `send` has passed its datagrams to the kernel."""

    def close(self) -> None:
        """Close the socket."""
        self._stream.close()

    @contextmanager
    def _handle_errors(self) -> Iterator[None]:
        """Suppress the refusal of an earlier datagram. Any other error closes the socket, and ends `receive` too."""
        try:
            yield
        except ConnectionError:
            pass
        except OSError as error:
            self._error = error
            self.close()
            raise
        except self._closed_error_class:
            raise self._error from None
