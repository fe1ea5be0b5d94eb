"""The base class of feeds: a system that takes snapshots, and a thread with an event loop that consumes them."""

import asyncio
import math
import threading
import time
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import AsyncIterator, Iterable
from contextlib import suppress
from itertools import islice
from typing import TypeVar

from ...components import Damage, EntityDamaged, EntityLeft, Frame, Stats
from ...components.exercise import Damaged
from ...protocol import DecodeError, DetonationPdu, EntityStatePdu, FirePdu
from ...protocol.appearance import DEACTIVATED, extract_damage_bits
from ...protocol.bulk.splitting import PDU_TYPE_OFFSET
from ...protocol.bulk.states import entity_states
from ...systems import Phase, System
from ..event_loop_thread import EventLoopThread
from .snapshot import Snapshot, WarfareRecord

T = TypeVar("T")

DEFAULT_INTERVAL_S = 1.0
_MIN_INTERVAL_S = 0.01
_MAX_INTERVAL_S = 3600.0
_MAX_PENDING_EVENTS = 20_000
_WARFARE_TYPE_NUMBERS = (FirePdu.pdu_type, DetonationPdu.pdu_type)
_BATCH_SIZE = 100
_GIL_HANDOVER_S = 5e-5  # after a shorter release, this thread would take the GIL back before another core wakes
_FRAME_POLL_INTERVAL_S = 0.001
_MAX_FRAME_POLLS = 5  # so that a node that is always in a frame does not starve its feeds
_CLOSE_TIMEOUT_S = 2.0


class Feed(System, ABC):
    """A system that takes a `Snapshot` every `interval_s` seconds of real time, for `serve` in the feed's own thread.

    A feed that falls behind skips snapshots, but not their events. Raises ValueError if `interval_s` is out of range.

    A snapshot omits entities that are not on earth, and those that joined and left since the previous one. It has at
    most the last 20,000 shots and detonations. At exit, a feed waits up to 2 s for its clients.
    """

    phase = Phase.PUBLISH  # entities are up to date, and the node's own shots are still in the outbox

    def __init__(self, interval_s: float = DEFAULT_INTERVAL_S) -> None:
        if not _MIN_INTERVAL_S <= interval_s <= _MAX_INTERVAL_S:
            raise ValueError(
                f"the update interval must be from {_MIN_INTERVAL_S:g} to {_MAX_INTERVAL_S:g} seconds, not {interval_s}"
            )
        self.interval_s = interval_s
        self._due_time = -math.inf
        self._stats = Stats()
        self._processed_frame_count = 0
        self._warfare: deque[WarfareRecord] = deque(maxlen=_MAX_PENDING_EVENTS)
        self._killed_keys: deque[int] = deque(maxlen=_MAX_PENDING_EVENTS)
        self._lock = threading.Lock()  # for `_pending_snapshot` and `_is_closing`
        self._pending_snapshot: Snapshot | None = None
        self._is_closing = False
        self._wakeup = asyncio.Event()

    def open(self) -> None:
        """Bind sockets and read files. It is called in the node's thread before `serve`, so errors reach the user."""

    @abstractmethod
    async def serve(self) -> None:
        """Consume `iter_snapshots`. When that ends, this has 2 s to return before it is cancelled."""

    async def iter_snapshots(self) -> AsyncIterator[Snapshot]:
        """Yield the newest snapshot whenever there is one, until the node closes. Only one task may iterate."""
        previous_keys = None
        is_closing = False
        while not is_closing:
            await self._wakeup.wait()
            self._wakeup.clear()
            with self._lock:
                snapshot = self._pending_snapshot
                self._pending_snapshot = None
                is_closing = self._is_closing
            if snapshot is not None:
                await self.yield_to_node()
                if previous_keys is not None:
                    snapshot.previous_keys = previous_keys
                previous_keys = snapshot.keys
                yield snapshot

    async def iter_batches(self, items: Iterable[T]) -> AsyncIterator[list[T]]:
        """Yield `items` in short lists, and call `yield_to_node` between them. Use it for every long loop."""
        iterator = iter(items)
        while batch := list(islice(iterator, _BATCH_SIZE)):
            yield batch
            await self.yield_to_node()

    async def yield_to_node(self) -> None:
        """Release the GIL, and wait while the node is in a frame.

        A frame releases the GIL in many calls. Against a busy thread, each would cost it the switch interval of 5 ms.
        """
        time.sleep(_GIL_HANDOVER_S)
        await asyncio.sleep(0)
        for _ in range(_MAX_FRAME_POLLS):
            if self._is_closing or self._stats.frames == self._processed_frame_count:
                return
            await asyncio.sleep(_FRAME_POLL_INTERVAL_S)

    def start(self, frame: Frame) -> None:
        """Open the feed, and start its thread."""
        self._stats = frame.stats
        self.open()
        self._thread = EventLoopThread(self.serve(), type(self).__name__)

    def process(self, frame: Frame) -> None:
        """Collect the frame's events, and take a snapshot if one is due. Raise the exception that ended `serve`."""
        if self._is_closing:  # the node runs this phase again to send its deactivations
            return
        self._thread.raise_error()
        self._collect_events(frame)
        now = time.perf_counter()
        if now >= self._due_time:
            self._due_time += self.interval_s
            if self._due_time <= now:
                self._due_time = now + self.interval_s
            self._publish_snapshot(frame, is_last=False)
        self._processed_frame_count = frame.stats.frames

    def close(self, frame: Frame) -> None:
        """Publish a last snapshot, and wait for `serve` to end."""
        self._publish_snapshot(frame, is_last=True)
        self._thread.stop(_CLOSE_TIMEOUT_S, _CLOSE_TIMEOUT_S)

    def _collect_events(self, frame: Frame) -> None:
        pdus: list[FirePdu | DetonationPdu] = [*frame.received(FirePdu), *frame.received(DetonationPdu)]
        for payload in frame.outbox:
            if len(payload) > PDU_TYPE_OFFSET and payload[PDU_TYPE_OFFSET] in _WARFARE_TYPE_NUMBERS:
                with suppress(DecodeError):
                    pdus += [pdu for pdu in frame.pdu_types.decode(payload) if isinstance(pdu, FirePdu | DetonationPdu)]
        self._warfare.extend(WarfareRecord(frame.utc, pdu) for pdu in pdus)
        damage_events: list[EntityDamaged | Damaged] = [*frame.events(EntityDamaged), *frame.events(Damaged)]
        self._killed_keys.extend(event.entity.key for event in damage_events if event.damage == Damage.DESTROYED)
        if frame.events(EntityLeft):  # a state that both destroys and deactivates an entity gives no damage event
            states = entity_states(frame.inbox.get_encoded_pdus(EntityStatePdu.pdu_type), [])
            is_destroyed = extract_damage_bits(states.appearance) == Damage.DESTROYED.value
            self._killed_keys.extend(states.key[is_destroyed & (states.appearance & DEACTIVATED != 0)].tolist())

    def _publish_snapshot(self, frame: Frame, *, is_last: bool) -> None:
        snapshot = Snapshot(frame)
        with self._lock:
            skipped = self._pending_snapshot
            if skipped is not None:
                snapshot.warfare = skipped.warfare[-_MAX_PENDING_EVENTS:]
                snapshot.killed_keys = set(islice(skipped.killed_keys, _MAX_PENDING_EVENTS))
            snapshot.warfare += self._warfare
            snapshot.killed_keys.update(self._killed_keys)
            self._pending_snapshot = snapshot
            self._is_closing = is_last
        self._warfare.clear()
        self._killed_keys.clear()
        self._thread.call_soon(self._wakeup.set)
