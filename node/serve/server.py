"""The base class of the feeds that clients connect to over TCP."""

import logging
import os
import socket
from collections.abc import Iterable

from ...protocol.bulk.datagrams import Address
from ..transports.udp.addresses import LOOPBACK, parse_address, resolve_host
from .feed import Feed

log = logging.getLogger("disworld")

MAX_CONNECTIONS = 64
_SEND_BUFFER_BYTES = 131_072
_MIN_CHUNK_BYTES = 65_536
_ADDRESS_SYNTAX = "[HOST:]PORT"


class ServerFeed(Feed):
    """A feed that listens on `address`, which is [HOST:]PORT. The host defaults to 127.0.0.1, and port 0 is any.

    Raises ValueError if `address` or `interval_s` is invalid.

    Attributes:
        protocol_name: The protocol, for messages.
        client_timeout_s: The time that a client has to send a request, and to read each response or update.
        address: The host and port. From the node's first frame, those that the socket is bound to.
    """

    protocol_name: str
    client_timeout_s = 10.0

    def __init__(self, address: str | int, interval_s: float) -> None:
        super().__init__(interval_s)
        option_name = self.protocol_name.lower()
        host, port = parse_address(option_name, str(address), _ADDRESS_SYNTAX)
        if port is None:
            raise ValueError(f"{option_name} must be {_ADDRESS_SYNTAX}, but {address!r} has no port")
        self.address: Address = (host or LOOPBACK, port)

    def open(self) -> None:
        """Bind the listening socket. Raise an OSError that names the address if that fails."""
        host, port = self.address
        bind_address = (resolve_host(host), port)
        try:
            self._listener = socket.create_server(bind_address)
        except OSError as error:
            cause = os.strerror(error.errno or 0)  # `create_server` appends the address as a tuple
            raise OSError(error.errno, f"cannot serve {self.protocol_name} on {host}:{port}: {cause}") from None
        # Connections inherit this. The kernel would otherwise buffer megabytes, and hide a client that does not read.
        self._listener.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _SEND_BUFFER_BYTES)
        self._listener.setblocking(False)
        self.address = self._listener.getsockname()
        log.info("serving %s on %s:%d", self.protocol_name, *self.address)

    async def join_parts(self, parts: Iterable[bytes]) -> list[bytes]:
        """Consume `parts` between the node's frames, and return them as chunks of a size that suits one write."""
        chunks = []
        chunk = bytearray()
        async for batch in self.iter_batches(parts):
            if len(chunk) >= _MIN_CHUNK_BYTES:
                chunks.append(bytes(chunk))
                chunk.clear()
            chunk += b"".join(batch)
        return [*chunks, bytes(chunk)]
