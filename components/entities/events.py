"""The entity life-cycle events, and the log that delivers events to systems."""

from collections.abc import Callable, Iterable
from typing import Any, Literal, TypeVar

from msgspec import Struct

from ...protocol import EntityId
from ...protocol.enums import Damage
from .handles import Entity

E = TypeVar("E")
Reason = Literal["deactivated", "timeout", "removed", "transferred"]


class EntityJoined(Struct, frozen=True):
    """Event: a local entity was spawned, or a remote one was first received."""

    entity: Entity


class EntityUpdated(Struct, frozen=True):
    """Event: an Entity State arrived for a remote entity that was already known."""

    entity: Entity


class EntityFrozen(Struct, frozen=True):
    """Event: a remote entity set or cleared its frozen bit."""

    entity: Entity
    frozen: bool


class EntityDamaged(Struct, frozen=True):
    """Event: the damage level of a remote entity that was already known changed from `before` to `damage`."""

    entity: Entity
    damage: Damage
    before: Damage


class EntityLeft(Struct, frozen=True):
    """Event: an entity left the world. Its components are gone, but its id and exercise can still be read."""

    entity: Entity
    marking: str
    reason: Reason


class IdConflict(Struct, frozen=True):
    """Event: another node sent an entity under this node's site and application.

    `transferred` is true if that node claims to have taken ownership, or if the entity was offered for transfer.
    """

    id: EntityId
    transferred: bool = False


class _LazyBatch(Struct):
    event_type: type
    build: Callable[[], Iterable[Any]]


class EventLog:
    """An append-only sequence of event batches, in which each reader keeps its own cursor.

    A batch is one event, or an event type and a function that builds the events only when a reader asks for them.

    Attributes:
        end_index: The index of the next batch. Indices stay valid when earlier batches are dropped.
    """

    def __init__(self) -> None:
        self.end_index = 0
        self._start_index = 0
        self._batches: list[object] = []  # each is an event or a `_LazyBatch`
        # A query is a type that has been passed to `read_events`. Most reads match nothing, and need no search.
        self._end_index_by_query: dict[type, int] = {}  # no batch from this index on matches the query
        self._queries_by_event_type: dict[type, list[type]] = {}

    def emit(self, event: object) -> None:
        """Append a batch that holds only `event`."""
        self._append_batch(type(event), event)

    def emit_many(self, event_type: type[E], build: Callable[[], Iterable[E]]) -> None:
        """Append a batch of `event_type`. Each read that matches the type calls `build`."""
        self._append_batch(event_type, _LazyBatch(event_type, build))

    def _append_batch(self, event_type: type, batch: object) -> None:
        queries = self._queries_by_event_type.get(event_type)
        if queries is None:
            queries = [query for query in self._end_index_by_query if issubclass(event_type, query)]
            self._queries_by_event_type[event_type] = queries
        self._batches.append(batch)
        self.end_index += 1
        for query in queries:
            self._end_index_by_query[query] = self.end_index

    def read_events(self, query: type[E], start_index: int, end_index: int) -> list[E]:
        """Return the events of class `query` in the batches from `start_index` up to but excluding `end_index`."""
        if query not in self._end_index_by_query:
            self._add_query(query)
        if self._end_index_by_query[query] <= start_index:
            return []
        events: list[E] = []
        for batch in self._batches[max(0, start_index - self._start_index) : max(0, end_index - self._start_index)]:
            if isinstance(batch, _LazyBatch):
                if issubclass(batch.event_type, query):
                    events += batch.build()
            elif isinstance(batch, query):
                events.append(batch)
        return events

    def drop_before(self, index: int) -> None:
        """Free the batches before `index`."""
        if index > self._start_index:
            del self._batches[: index - self._start_index]
            self._start_index = index

    def _add_query(self, query: type) -> None:
        issubclass(object, query)  # an invalid query must raise TypeError in its reader, not in the next emitter
        self._end_index_by_query[query] = self.end_index
        self._queries_by_event_type.clear()
