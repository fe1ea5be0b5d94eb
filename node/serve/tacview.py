"""A server for Tacview's real-time telemetry protocol, which is ACMI text over TCP after a handshake."""

import asyncio
import logging
import os
from typing import NamedTuple

from .acmi_stream import AcmiStream
from .feed import DEFAULT_INTERVAL_S
from .server import MAX_CONNECTIONS, ServerFeed
from .tacview_handshake import HOST_HANDSHAKE, TERMINATOR, HandshakeError, check_client_handshake

log = logging.getLogger("disworld")

PASSWORD_VARIABLE = "DISWORLD_TACVIEW_PASSWORD"
_MAX_HANDSHAKE_BYTES = 4096


class _Update(NamedTuple):
    """Part of the stream, which a client must have read by `deadline` on the event loop's clock."""

    deadline: float
    chunks: list[bytes]


class TacviewFeed(ServerFeed):
    """Serves entities, shots and kills to Tacview on `address`, which is [HOST:]PORT, every `interval_s` seconds.

    If the environment variable DISWORLD_TACVIEW_PASSWORD is set, clients must give that password.

    The protocol sends only its CRC. A handshake is limited to 4 KiB. A 65th connection closes the oldest unfinished
    handshake, or else is refused.
    """

    protocol_name = "Tacview"

    def __init__(self, address: str | int = 42674, interval_s: float = DEFAULT_INTERVAL_S) -> None:
        super().__init__(address, interval_s)
        self._password = os.environ.get(PASSWORD_VARIABLE, "")
        self._stream = AcmiStream()
        self._stream_lock = asyncio.Lock()  # a client joins between two updates
        self._has_snapshot = asyncio.Event()
        self._initial_chunks: list[bytes] = []  # cached until the next update
        self._client_tasks: set[asyncio.Task[None]] = set()
        self._handshaking_writers: list[asyncio.StreamWriter] = []  # oldest first
        # The queues share their updates, so clients that lag cost no more memory than one. None ends a queue.
        self._queues: set[asyncio.Queue[_Update | None]] = set()
        self._logged_reasons: set[str] = set()

    async def serve(self) -> None:
        """Accept clients, and send each snapshot to all of them."""
        server = await asyncio.start_server(self._accept_client, sock=self._listener, limit=_MAX_HANDSHAKE_BYTES)
        try:
            async for snapshot in self.iter_snapshots():
                async with self._stream_lock:
                    self._initial_chunks = []
                    chunks = await self.join_parts(map(str.encode, self._stream.iter_update_lines(snapshot)))
                    for queue in self._queues:
                        queue.put_nowait(self._build_update(chunks))
                self._has_snapshot.set()
        finally:
            server.close()
        for writer in self._handshaking_writers:
            writer.transport.abort()
        async with self._stream_lock:
            for queue in self._queues:
                queue.put_nowait(None)
        await asyncio.gather(*self._client_tasks)

    def _build_update(self, chunks: list[bytes]) -> _Update:
        return _Update(asyncio.get_running_loop().time() + self.client_timeout_s, chunks)

    def _accept_client(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._handshaking_writers.append(writer)
        if len(self._handshaking_writers) > MAX_CONNECTIONS:  # so that silent connections cannot lock out a viewer
            self._handshaking_writers.pop(0).transport.abort()
        task = asyncio.create_task(self._serve_client(reader, writer))
        self._client_tasks.add(task)
        task.add_done_callback(self._client_tasks.discard)

    async def _serve_client(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            await self._exchange_handshakes(reader, writer)
            await self._send_stream(writer)
        except HandshakeError as error:
            self._log_dropped_client(writer, str(error))
        except TimeoutError:
            self._log_dropped_client(writer, f"it was silent or behind for {self.client_timeout_s:g} s")
        except (OSError, asyncio.IncompleteReadError):
            pass  # the client has disconnected
        finally:
            writer.transport.abort()

    async def _exchange_handshakes(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            writer.write(HOST_HANDSHAKE)
            async with asyncio.timeout(self.client_timeout_s):
                handshake = await reader.readuntil(TERMINATOR)
        except asyncio.LimitOverrunError:
            raise HandshakeError(f"its handshake is longer than {_MAX_HANDSHAKE_BYTES} bytes") from None
        finally:
            if writer in self._handshaking_writers:
                self._handshaking_writers.remove(writer)
        check_client_handshake(handshake, self._password)

    async def _send_stream(self, writer: asyncio.StreamWriter) -> None:
        queue: asyncio.Queue[_Update | None] = asyncio.Queue()
        await self._has_snapshot.wait()
        async with self._stream_lock:
            if len(self._queues) >= MAX_CONNECTIONS:
                raise HandshakeError(f"{MAX_CONNECTIONS} clients are connected already")
            if not self._initial_chunks:
                self._initial_chunks = await self.join_parts(map(str.encode, self._stream.iter_initial_lines()))
            queue.put_nowait(self._build_update(self._initial_chunks))
            self._queues.add(queue)
        writer.transport.set_write_buffer_limits(0)  # `drain` then waits until the kernel has every byte
        try:
            while update := await queue.get():
                async with asyncio.timeout_at(update.deadline):
                    for chunk in update.chunks:
                        writer.write(chunk)
                        await writer.drain()
                        await self.yield_to_node()
        finally:
            self._queues.remove(queue)

    def _log_dropped_client(self, writer: asyncio.StreamWriter, reason: str) -> None:
        """Log only the first client for each reason, so that clients cannot flood the log."""
        if reason not in self._logged_reasons:
            self._logged_reasons.add(reason)
            host, *_ = writer.get_extra_info("peername") or ("an unknown address",)
            log.warning("dropped a Tacview client at %s, as %s (more like it are not logged)", host, reason)
