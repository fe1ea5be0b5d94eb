"""The feed of Cursor on Target events, for ATAK, WinTAK and TAK servers."""

import asyncio
import logging
import time
from contextlib import suppress

from ...components import Frame, parse_force
from ...protocol.cot import GATEWAY_CAPABILITIES, Perspective
from ..tak import Connection, CotUrl, TakClient
from .cot_events import CotEncoder
from .feed import DEFAULT_INTERVAL_S, Feed
from .snapshot import Snapshot

log = logging.getLogger("disworld")

_MIN_STALE_AFTER_S = 10.0  # allows for a viewer's clock that is a few seconds ahead
_STALE_AFTER_INTERVALS = 3
_LAST_UPDATE_TIMEOUT_S = 0.1  # leaves the time before the node closes to the deletions
_DATAGRAM_SPACING_S = 40e-6  # the mean, so that a large update does not overflow the receivers' buffers


class CotFeed(Feed):
    """Sends an event for each entity to `url` every `interval_s` seconds. The side of `seen_as` is shown as friendly.

    After a reconnection the server gets the current positions and the departures. If it reads slowly, updates are
    skipped and the entities take turns. If it reads nothing for 10 s, or answers no TCP keepalive for 25 s, the
    connection is opened again.

    Raises:
        ValueError: if an argument or a certificate is invalid.
        OSError: if a certificate's file cannot be read.
        ImportError: if the `tak` extra is not installed.
    """

    def __init__(self, url: str, seen_as: int | str = "friendly", interval_s: float = DEFAULT_INTERVAL_S) -> None:
        super().__init__(interval_s)
        self._stale_after_s = max(_MIN_STALE_AFTER_S, _STALE_AFTER_INTERVALS * interval_s)
        self._encoder = CotEncoder(Perspective(parse_force(seen_as)), self._stale_after_s)
        self._client = TakClient(CotUrl.parse(url), is_sender=True)
        self._sent_keys: set[int] = set()
        self._first_row_index = 0
        self._next_send_time = 0.0

    def start(self, frame: Frame) -> None:
        """Start to send. A multicast group that has no route is reached through the node's `interface`."""
        self._client.fallback_interface = frame.settings.interface
        super().start(frame)

    def open(self) -> None:
        """Log the destination."""
        log.info("sending CoT to %s", self._client.url)

    async def serve(self) -> None:
        """Keep the connection open, and send the snapshots."""
        tasks = [asyncio.create_task(self._client.run(_discard_input)), asyncio.create_task(self._send_snapshots())]
        await next(asyncio.as_completed(tasks))
        if not tasks[1].done():  # the connection ended during the final flush
            await tasks[1]

    async def _send_snapshots(self) -> None:
        await self._client.has_tried.wait()
        async for snapshot in self.iter_snapshots():
            with suppress(OSError):  # the client reconnects
                await self._send_deletions(self._sent_keys.difference(snapshot.keys.tolist()))
                await self._send_entities(snapshot)
        with suppress(OSError):
            await self._send_deletions(self._sent_keys.copy())
        await self._client.flush()

    async def _send_entities(self, snapshot: Snapshot) -> None:
        """Send the entities until half their stale time has passed. The next snapshot starts where this one ends."""
        utc = time.time()  # a capture's own time would be stale
        start_time = time.monotonic()
        async for batch in self.iter_batches(snapshot.iter_rows(first_index=self._first_row_index)):
            rows = [row for row in batch if row.capabilities != GATEWAY_CAPABILITIES]
            connection = self._get_connection()
            self._sent_keys.update(row.key for row in rows)
            await self._send_events(connection, self._encoder.encode_entities(rows, utc))
            self._first_row_index = (self._first_row_index + len(batch)) % len(snapshot.keys)
            max_duration_s = _LAST_UPDATE_TIMEOUT_S if self._is_closing else self._stale_after_s / 2
            if time.monotonic() - start_time > max_duration_s:
                return
        self._first_row_index = 0

    async def _send_deletions(self, keys: set[int]) -> None:
        async for batch in self.iter_batches(keys):
            await self._send_events(self._get_connection(), self._encoder.encode_deletions(batch, time.time()))
            self._sent_keys.difference_update(batch)

    def _get_connection(self) -> Connection:
        if self._client.connection is None:
            raise ConnectionError(f"{self._client.url} is not connected")
        return self._client.connection

    async def _send_events(self, connection: Connection, events: list[bytes]) -> None:
        if self._client.url.is_udp:
            delay_s = self._next_send_time - time.monotonic()
            if delay_s > 0:
                await asyncio.sleep(delay_s)
            self._next_send_time = time.monotonic() + len(events) * _DATAGRAM_SPACING_S
        await connection.send(events)


async def _discard_input(connection: Connection) -> None:
    """Read until the connection is lost. A server sends every client the events of all the others."""
    while True:
        await connection.receive()
