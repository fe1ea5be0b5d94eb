"""Non-blocking TCP sockets for the Janus link."""

import socket
from collections.abc import Iterator
from contextlib import suppress

from .messages import InvalidMessage, JanusMessage, JanusStreamReader

_MAX_UNSENT_BYTES = 32 << 20


class JanusConnection:
    """Either end of a Janus TCP connection. Once the connection is lost, reading and flushing raise `OSError`."""

    def __init__(self, stream: socket.socket) -> None:
        stream.setblocking(False)
        with suppress(OSError):  # the option only reduces latency
            stream.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._stream = stream
        self.reader = JanusStreamReader()
        self.send_buffer = bytearray()

    def read_bytes(self, max_bytes: int = 1 << 20) -> bytes:
        """Return up to `max_bytes` received bytes, possibly none. Raise `ConnectionError` if the peer has closed."""
        try:
            data = self._stream.recv(max_bytes)
        except BlockingIOError:
            return b""
        if not data:
            raise ConnectionError("the peer closed the connection")
        return data

    def receive_messages(self) -> Iterator[JanusMessage]:
        """Decode and yield the messages that have arrived, skipping invalid ones."""
        for item in self.reader.split_messages(self.read_bytes()):
            if not isinstance(item, InvalidMessage):
                message_class, data = item
                yield message_class.decode(data)

    def send_messages(self, *messages: JanusMessage | bytes) -> None:
        """Append `messages`, which may be encoded already, to the send buffer. `flush` transmits them."""
        for message in messages:
            self.send_buffer += message if isinstance(message, bytes) else message.encode()

    def flush(self) -> None:
        """Send as much of the buffer as the socket accepts. Raise `ConnectionError` if the backlog exceeds 32 MB."""
        try:
            while self.send_buffer:
                sent_count = self._stream.send(self.send_buffer)
                del self.send_buffer[:sent_count]
        except BlockingIOError:
            if len(self.send_buffer) > _MAX_UNSENT_BYTES:
                raise ConnectionError(f"the peer has left {_MAX_UNSENT_BYTES >> 20} MB unread") from None

    def close(self) -> None:
        """Close the socket without flushing."""
        self._stream.close()


class JanusListener:
    """A listening TCP socket. The constructor raises `OSError` if `host` and `port` cannot be bound."""

    def __init__(self, host: str, port: int) -> None:
        try:
            self._socket = socket.create_server((host, port), backlog=4)
        except OSError as error:
            if error.errno and error.errno > 0:
                cause = str(error.strerror).partition(" (while")[0]
            else:
                cause = "no such address"
            raise OSError(error.errno, f"cannot listen for Janus on {host}:{port}: {cause}") from None
        self._socket.setblocking(False)
        self.address: tuple[str, int] = self._socket.getsockname()

    def accept(self) -> tuple[JanusConnection, str] | None:
        """Return a pending client's connection and its "host:port", or None if there is none."""
        try:
            stream, (host, port) = self._socket.accept()
            return JanusConnection(stream), f"{host}:{port}"
        except OSError:
            return None

    def close(self) -> None:
        """Close the listening socket."""
        self._socket.close()
