"""The system that receives Cursor on Target events in a thread, and applies them in the node's frames."""

import asyncio
import logging
import re
import time
from collections import deque
from collections.abc import Iterator

from ....components import Frame, parse_force
from ....protocol.cot import UID_PREFIX, Perspective
from ....protocol.symbols import load_symbols
from ....systems import System
from ....systems.gateways.cot import CotDeletion, CotPosition, CotTracks
from ....systems.terrain import terrain_of
from ...event_loop_thread import EventLoopThread
from ...tak import Connection, CotUrl, TakClient
from .framing import StreamSplitter
from .parser import parse_message

log = logging.getLogger("disworld")

_MAX_QUEUED_BYTES = 4_000_000
_MAX_PARSED_BYTES_PER_S = 2_000_000  # applying that many events takes up to half of each frame
_MESSAGE_OVERHEAD_BYTES = 200  # added to each length, so that the two limits also hold for tiny messages
_QUEUE_POLL_INTERVAL_S = 0.01
_CLOSE_TIMEOUT_S = 2.0
_OWN_EVENT = re.compile(rb"""<event\s[^<>]{0,512}?\buid=["']""" + UID_PREFIX.encode())
_OWN_EVENT_SEARCH_BYTES = 1024


class CotGateway(System):
    """Publishes an entity for each TAK user, or other object, that `url` reports. Friends get the force `seen_as`.

    A position applies as of its arrival, and is reached within 3 s. A speed under 0.5 m/s is ignored, and so is a
    device that reports 0, 0 with no height. An event that is stale on arrival is a `bad_time`. A message is a `bad_cot`
    if it is malformed, has a DTD, or exceeds 65,536 bytes, 32 levels, 2,000 elements, or 256 characters in a uid or
    type. A burst of thousands of new tracks overruns a few frames.

    Raises:
        ValueError: if an argument or a certificate is invalid.
        OSError: if a certificate's file cannot be read.
        ImportError: if the `tak` extra is not installed.
    """

    def __init__(self, url: str, seen_as: int | str = "friendly") -> None:
        self._perspective = Perspective(parse_force(seen_as))
        self._client = TakClient(CotUrl.parse(url), is_sender=False)
        self._messages: deque[bytes] = deque()
        # Each counter has one writing thread, so none needs a lock.
        self._queued_bytes = 0
        self._parsed_bytes = 0
        self._dropped_count = 0
        self._reported_dropped_count = 0

    def start(self, frame: Frame) -> None:
        """Start to receive. A multicast group that has no route is joined on the node's `interface`."""
        load_symbols()  # it would delay the frame of the first event
        self._tracks = CotTracks(self._perspective, terrain_of(frame.settings))
        self._client.fallback_interface = frame.settings.interface
        self._thread = EventLoopThread(self._client.run(self._read_connection), type(self).__name__)
        log.info("receiving CoT from %s", self._client.url)

    def process(self, frame: Frame) -> None:
        """Apply the events that have arrived. Raise OSError if the URL or the server's certificate is unusable."""
        self._thread.raise_error()
        dropped_count = self._dropped_count - self._reported_dropped_count
        if dropped_count:
            frame.stats.count_rejected("cot_limit", "CoT datagrams arrive faster than they are parsed", dropped_count)
            self._reported_dropped_count += dropped_count
        self._tracks.update(frame, self._parse_queued_messages(frame), time.time())

    def close(self, frame: Frame) -> None:
        """Close the connection."""
        self._thread.stop(0, _CLOSE_TIMEOUT_S)

    def _parse_queued_messages(self, frame: Frame) -> Iterator[CotPosition | CotDeletion]:
        max_parsed_bytes = self._parsed_bytes + _MAX_PARSED_BYTES_PER_S / frame.settings.rate
        while self._messages and self._parsed_bytes < max_parsed_bytes:
            message = self._messages.popleft()
            self._parsed_bytes += len(message) + _MESSAGE_OVERHEAD_BYTES
            try:
                event = parse_message(message)
            except ValueError as error:
                frame.stats.count_rejected("bad_cot", f"a CoT message was rejected: {error}")
                continue
            if event is None or event.uid.startswith(UID_PREFIX):
                frame.stats.count_ignored("other_cot", 1)
            else:
                yield event

    async def _read_connection(self, connection: Connection) -> None:
        splitter = StreamSplitter()
        is_udp = self._client.url.is_udp
        while True:
            data = await connection.receive()
            if is_udp and self._is_queue_full():
                self._dropped_count += 1
                continue
            for message in [data] if is_udp else splitter.split_messages(data):
                # A large feed's own events come back from the server, and would use up the parsing limit.
                if not _OWN_EVENT.search(message, 0, _OWN_EVENT_SEARCH_BYTES):
                    self._queued_bytes += len(message) + _MESSAGE_OVERHEAD_BYTES
                    self._messages.append(message)
            while not is_udp and self._is_queue_full():
                await asyncio.sleep(_QUEUE_POLL_INTERVAL_S)

    def _is_queue_full(self) -> bool:
        return self._queued_bytes - self._parsed_bytes > _MAX_QUEUED_BYTES
