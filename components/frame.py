"""The Frame, through which a system reads time, PDUs and events and sends its own, and the frame's Inbox."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Generic, TypeVar, cast, get_args

import numpy as np

from ..protocol import Pdu, PduTypes, encode, fill_header_defaults
from ..protocol.arrays import Array
from ..protocol.bulk.datagrams import NO_DATAGRAMS, Address, Datagrams, unpack_address
from ..protocol.bulk.splitting import PDU_TYPE_OFFSET
from ..protocol.timestamps import to_timestamp
from .stats import Stats
from .world import World

P = TypeVar("P", bound=Pdu)
E = TypeVar("E")


def require_pdu_class(pdu_class: object) -> None:
    """Raise TypeError unless `pdu_class` is a PDU class, or a tuple or union of them."""
    if isinstance(pdu_class, type) and Pdu in pdu_class.__mro__:  # twice as fast as issubclass, with a metaclass
        return
    members = pdu_class if isinstance(pdu_class, tuple) else get_args(pdu_class) or (pdu_class,)
    if not all(isinstance(member, type) and issubclass(member, Pdu) for member in members):
        raise TypeError(f"expected a PDU class, such as FirePdu, not {pdu_class!r:.80}")


@dataclass(frozen=True, slots=True)
class Arrival(Generic[P]):
    """A received PDU, with its source address and arrival time.

    Attributes:
        pdu: the decoded PDU.
        source: the sender's IP address and UDP port.
        time_s: the arrival time on the node's clock.
        utc: the arrival time in seconds since 1970, from the kernel or the capture if that has a timestamp.
    """

    pdu: P
    source: Address
    time_s: float
    utc: float


class Inbox:
    """The valid PDUs received for one frame. They are decoded to objects only when a system asks for their class."""

    def __init__(self, pdus: Datagrams, pdu_types: PduTypes) -> None:
        self.pdus = pdus
        self.is_empty = not len(pdus.starts)
        self._pdu_types = pdu_types
        self._encoded_by_type: dict[int, Datagrams] = {}  # by type number
        self._decoded_by_type: dict[int, list[Pdu]] = {}
        self._decoded_by_classes: dict[tuple[type, ...], list[Pdu]] = {}

    @cached_property
    def type_numbers(self) -> Array:
        """The PDU type number of each PDU."""
        # Valid PDUs have whole headers, so this needs none of the padding that makes `read_pdu_type_numbers` slower.
        return np.frombuffer(self.pdus.data, np.uint8)[PDU_TYPE_OFFSET:].take(self.pdus.starts)

    @cached_property
    def _present_type_numbers(self) -> frozenset[int]:
        if self.is_empty:
            return frozenset()
        return frozenset(np.bincount(self.type_numbers).nonzero()[0].tolist())

    def get_encoded_pdus(self, type_number: int) -> Datagrams:
        """Return the undecoded PDUs of type `type_number`, in order of arrival."""
        if type_number not in self._present_type_numbers:
            return NO_DATAGRAMS
        if type_number not in self._encoded_by_type:
            self._encoded_by_type[type_number] = self.pdus.select((self.type_numbers == type_number).nonzero()[0])
        return self._encoded_by_type[type_number]

    def get_pdus(self, *pdu_classes: type[P]) -> list[P]:
        """Return the instances of any of `pdu_classes`, in order of arrival. The list is shared: do not modify it."""
        if self.is_empty:
            return []
        class_numbers = self._pdu_types.get_type_numbers(pdu_classes)
        if class_numbers.isdisjoint(self._present_type_numbers):
            return []
        if pdu_classes not in self._decoded_by_classes:
            numbers = class_numbers & self._present_type_numbers
            self._decoded_by_classes[pdu_classes] = [
                pdu for pdu in self._merge_in_arrival_order(numbers) if isinstance(pdu, pdu_classes)
            ]
        return cast(list[P], self._decoded_by_classes[pdu_classes])

    def get_arrivals(self, pdu_class: type[P], utc_at_zero: float) -> list[Arrival[P]]:
        """Return an `Arrival` for each PDU of `get_pdus`. `utc_at_zero` is the UTC time of 0 on the node's clock."""
        numbers = self._pdu_types.get_type_numbers((pdu_class,)) & self._present_type_numbers
        if not numbers:
            return []
        encoded = self.pdus.select(np.isin(self.type_numbers, list(numbers)))
        metadata = encoded.get_metadata()
        sources = map(unpack_address, metadata["source"].tolist())
        utc_times = np.where(metadata["utc"] > 0, metadata["utc"], encoded.times + utc_at_zero)
        pdus = self._merge_in_arrival_order(numbers)
        rows = zip(pdus, sources, encoded.times.tolist(), utc_times.tolist(), strict=True)
        return [Arrival(pdu, source, time_s, utc) for pdu, source, time_s, utc in rows if isinstance(pdu, pdu_class)]

    def _merge_in_arrival_order(self, numbers: frozenset[int]) -> Iterable[Pdu]:
        if len(numbers) == 1:
            return self._decode_type(*numbers)
        iterators = {number: iter(self._decode_type(number)) for number in numbers}
        return [next(iterators[number]) for number in self.type_numbers.tolist() if number in iterators]

    def _decode_type(self, number: int) -> list[Pdu]:
        if number not in self._decoded_by_type:
            self._decoded_by_type[number] = self._pdu_types.decode_many(self.get_encoded_pdus(number).to_payloads())
        return self._decoded_by_type[number]


class Frame:
    """The argument of every system's `process`: the time, the world, and the frame's input and output.

    A system reads PDUs with `received` and events with `events`, and writes them with `send` and `emit`. It reads no
    clock but `now`. The node reuses one Frame, so copy any value that is to outlast the frame.

    Attributes:
        world: The node's `World`.
        settings: The node's `Settings`.
        stats: The node's counters.
    """

    def __init__(self, world: World, stats: Stats, pdu_types: PduTypes) -> None:
        self.now = 0.0
        """Seconds on the node's clock."""
        self.dt = 0.0
        """Seconds since the last frame; 0 in the first."""
        self.utc = 0.0
        """The same moment as `now`, in seconds since 1970."""
        self.timestamp_origin_s = 0.0
        """The relative timestamp, in seconds, at which the node's clock is 0."""
        self.world = world
        self.settings = world.settings
        self.stats = stats
        self.get_node_stats: Callable[[], dict[str, Any]] = dict
        """Returns what `Node.stats` does. Any thread may call it."""
        self.pdu_types = pdu_types
        """The PDU classes that the node decodes, including those of plug-ins."""
        self.empty_inbox = Inbox(NO_DATAGRAMS, pdu_types)
        """The `inbox` of every frame in which nothing is received."""
        self.inbox = self.empty_inbox
        self.record_sources: Callable[[], None] = lambda: None
        """Makes the transport record source addresses from now on. Internal: the node sets it."""
        self.outbox: list[bytes] = []
        """Encoded PDUs, which the Sender transmits and clears."""
        self.unread_event_range = (0, 0)
        """The indices in the event log that `events` reads. Internal: `deliver_events` sets it."""

    @property
    def timestamp(self) -> int:
        """The DIS timestamp of `now`."""
        return self.compute_timestamp(self.now)

    def compute_timestamp(self, time_s: float) -> int:
        """Return the DIS timestamp, relative or absolute by the settings, of `time_s` on the node's clock."""
        is_absolute = self.settings.timestamps == "absolute"
        offset_s = self.utc - self.now if is_absolute else self.timestamp_origin_s
        return to_timestamp(time_s + offset_s, absolute=is_absolute)

    def received(self, kind: type[P]) -> list[P]:
        """Return a new list of the PDUs of class `kind` received for this frame, in order. `Pdu` selects all.

        Raises TypeError if `kind` is not a PDU class, and ValueError if any PDU arrives and `kind` is not registered.
        """
        require_pdu_class(kind)
        if self.inbox.is_empty:
            return []
        return self.inbox.get_pdus(kind).copy()

    def get_arrivals(self, kind: type[P]) -> list[Arrival[P]]:
        """Return the PDUs of `received`, each with its source address and arrival time.

        Recording addresses slows reading, so a node does it only for its first datagrams, and from the first call on.
        Raises TypeError if `kind` is not a PDU class.

        If the first call comes after 1,000 datagrams, it logs a warning, and that frame's sources are ("0.0.0.0", 0). A
        NATS sender has a synthetic address in 127.0.0.0/8. Times are accurate to about a millisecond, except that under
        `Node.step` on a network `time_s` is `now`.
        """
        require_pdu_class(kind)
        self.record_sources()
        return self.inbox.get_arrivals(kind, self.utc - self.now)

    def send(self, pdu: Pdu) -> None:
        """Queue `pdu` for the Sender, filling in the version, exercise, timestamp and originator where they are unset.

        Raises RuntimeError if the node is closed or is running in another thread.
        """
        with self.world.context.lock_for_change():
            self.world.require_open()
            self.outbox.append(self.encode_pdu(pdu))

    def encode_pdu(self, pdu: Pdu, version: int | None = None) -> bytes:
        """Return the bytes that `send` would queue, or the same PDU encoded in DIS `version`."""
        if not isinstance(pdu, Pdu):
            raise TypeError(f"pdu must be an instance of a PDU class, such as FirePdu(), not {pdu!r:.80}")
        settings = self.settings
        complete = fill_header_defaults(
            pdu,
            version=settings.dis_version,
            exercise=settings.sending_exercise,
            timestamp=self.timestamp,
            origin=settings.origin,
        )
        return encode(complete, version)

    def events(self, kind: type[E]) -> list[E]:
        """Return the events of class `kind` emitted since the calling system last ran. `object` selects all."""
        start_index, end_index = self.unread_event_range
        return self.world.events.read_events(kind, start_index, end_index)

    def emit(self, event: object) -> None:
        """Publish `event`, which may be any object. Every system can read it once, in its next turn."""
        with self.world.context.lock_for_change():
            self.world.events.emit(event)

    def emit_many(self, event_type: type[E], build_events: Callable[[], Iterable[E]]) -> None:
        """Emit a batch of events of `event_type` from a system. `build_events` is called for each read of that type."""
        self.world.events.emit_many(event_type, build_events)

    def deliver_events(self, cursor: int) -> int:
        """Make `events` return what was emitted since `cursor`, and return the reader's next cursor.

        The scheduler keeps a cursor for each reader, starting at 0, and calls this before the reader's turn.
        """
        end_index = self.world.events.end_index
        self.unread_event_range = (cursor, end_index)
        return end_index

    def discard_events(self, cursor: int) -> None:
        """Free the events before `cursor`, which the scheduler gives as the minimum of all readers' cursors."""
        self.world.events.drop_before(cursor)
