"""The World: a node's local and remote entities, and the calls that spawn, find and remove them."""

import operator
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from functools import partial
from itertools import chain
from typing import Any, TypeVar, Unpack, overload

import esper
import numpy as np
from numpy.typing import ArrayLike

from ..protocol import EntityId
from ..protocol.arrays import Floats
from ..protocol.bulk.keys import extract_exercise, to_entity_key
from ..protocol.spatial.vectors import dot
from .entities.columns import Columns
from .entities.esper_world import EsperContext, ThreadClaim
from .entities.events import EventLog
from .entities.handles import Entity, State
from .entities.id_allocator import EntityIdAllocator
from .entities.local import LocalEntities
from .entities.remote import RemoteEntities
from .entities.selection import AreaCondition, EnumCondition, Selection, TypeCondition
from .entities.setters.fields import SpawnFields
from .entities.snapshot_entries import build_snapshot
from .settings import Settings

A = TypeVar("A")
B = TypeVar("B")
C = TypeVar("C")
E = TypeVar("E")


class World:
    """The entities of one node.

    `len`, iteration, `in` and `world[id]` cover both tables, local entities first. An id is an `EntityId` or text such
    as "1:2:3". A call that changes the world raises RuntimeError if another thread is running the node.

    Attributes:
        settings: The node's settings.
        local: The table of entities that this node owns and publishes.
        remote: The table of entities received from other nodes.
        ground: If set, a function from latitudes and longitudes in degrees to ground heights in metres above the
            ellipsoid, which replaces the terrain of the settings.
        is_simulating: Whether the node has ever had a local entity. Until then it only observes.
        is_closed: Whether the node has been closed.

    `context`, `events` and `id_allocator` are internal to the store and the core systems.
    """

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.context = EsperContext()
        weakref.finalize(self, self.context.discard)
        self.events = EventLog()
        self.local = LocalEntities(self.context, self.events, settings.sea_level, settings.dis_version)
        self.remote = RemoteEntities(self.context, self.events, settings.sea_level)
        self.id_allocator = EntityIdAllocator(settings.sending_exercise, settings.origin)
        self.ground: Callable[[Floats, Floats], Floats] | None = None
        self.is_simulating = False
        self.is_closed = False

    def __len__(self) -> int:
        return len(self.local) + len(self.remote)

    def __iter__(self) -> Iterator[Entity]:
        return iter([*self.local.entities, *self.remote.entities])

    def __getitem__(self, id: EntityId | str) -> Entity:
        entity = self.get(id)
        if entity is None:
            raise KeyError(f"no entity has the id {id}")
        return entity

    def __contains__(self, id: EntityId | str) -> bool:
        return self.get(id) is not None

    @property
    def exercise(self) -> int | None:
        """The exercise that the node receives, or None for all."""
        return self.settings.sending_exercise if self.is_simulating else self.settings.exercise

    @property
    def entity_count(self) -> int:
        """The same as `len(world)`, but safe to read while another thread runs the node."""
        return self.local.size + self.remote.size

    def is_own_key(self, key: int) -> bool:
        """Return whether the entity `key` is in an application from which this node has allocated ids."""
        return bool(self.id_allocator.is_own_key(key))

    def emit_many(self, event_type: type[E], build_events: Callable[[], Iterable[E]]) -> None:
        """Emit a batch of events as `Frame.emit_many` does, from code that has no frame."""
        self.events.emit_many(event_type, build_events)

    def activate_esper(self) -> AbstractContextManager[None]:
        """Return a context manager within which esper's module-level functions act on this world."""
        return self.context

    def lock_for_change(self) -> AbstractContextManager[object]:
        """Return the lock to hold while changing the world. Raises RuntimeError if another thread runs the node."""
        return self.context.lock_for_change()

    def claim_thread(self) -> AbstractContextManager[None]:
        """Reserve the world for the calling thread; may be nested. Raises RuntimeError if another thread has it."""
        return ThreadClaim(self.context)

    def is_running_in_other_thread(self) -> bool:
        """Return whether a live thread other than the caller's is inside `claim_thread`."""
        return self.context.is_running_in_other_thread()

    def take_over_thread_claim(self) -> None:
        """Move the claim to the calling thread, which has resumed a generator suspended inside `claim_thread`."""
        self.context.running_thread_id = threading.get_ident()

    def revoke_thread_claim(self) -> None:
        """End the claim of whichever thread has one, so that the caller can close a node whose run does not stop."""
        self.context.running_thread_id = None

    def require_open(self) -> None:
        """Raise RuntimeError if the node has been closed."""
        if self.is_closed:
            raise RuntimeError("the node is closed")

    def get(self, id: EntityId | str, exercise: int | None = None) -> Entity | None:
        """Return the entity with `id`, or None.

        Args:
            id: An `EntityId`, or text such as "1:2:3".
            exercise: The exercise to search. By default it is the node's own, and then any others that it receives.

        Raises:
            ValueError: if `id` is invalid.
        """
        entity_id = _to_entity_id(id)
        if exercise is not None:
            return self.find_entity(to_entity_key(exercise, entity_id))
        other_exercises = self.remote.exercises if self.exercise is None else ()
        for candidate in chain([self.settings.sending_exercise], other_exercises):
            entity = self.find_entity(to_entity_key(candidate, entity_id))
            if entity:
                return entity
        return None

    def find_entity(self, key: int) -> Entity | None:
        """Return the local or remote entity whose `Entity.key` is `key`, or None."""
        return self.remote.find_entity(key) or self.local.find_entity(key)

    def columns(self) -> Columns:
        """Return every entity's state as read-only arrays, local entities first."""
        return Columns((self.local, slice(None)), (self.remote, slice(None)))

    def select(
        self,
        *,
        force: EnumCondition = None,
        kind: EnumCondition = None,
        domain: EnumCondition = None,
        damage: EnumCondition = None,
        type: TypeCondition = None,
        area: AreaCondition = None,
        local: bool | None = None,
    ) -> Columns:
        """Return the columns of the entities that meet every given condition, local entities first.

        Each condition other than `local` may be a list, of which any item must match.

        Args:
            force: A `Force`, or its name or number.
            kind: A `Kind`, or its name or number.
            domain: A `Domain`, or its name or number.
            damage: A `Damage`, or its name or number.
            type: An `EntityType`; a SISO name, which includes its variants; or a pattern such as "1.2.*.1".
            area: (lat_deg, lon_deg, radius_m), (south_deg, west_deg, north_deg, east_deg), or text as for `--area`.
            local: True for only this node's entities, or False for only those of other nodes.

        Raises:
            ValueError: if a name is unknown, or a value is invalid.
        """
        if not (local is None or isinstance(local, bool | np.bool_)):
            raise ValueError(f"local must be True, False or None, not {local!r}")
        selection = Selection(type, area, force=force, kind=kind, domain=domain, damage=damage)
        tables = [table for table in (self.local, self.remote) if local is None or table.local == local]
        return Columns(*((table, selection.find_rows(table)) for table in tables))

    def near(self, location_ecef_m: ArrayLike, radius_m: float) -> list[Entity]:
        """Return the local and remote entities within a sphere, nearest first.

        Args:
            location_ecef_m: The sphere's centre in shape (3,), such as an entity's `State.location_ecef_m`.
            radius_m: The sphere's radius.
        """
        neighbours: list[tuple[float, Entity]] = []
        point = np.asarray(location_ecef_m, np.float64).reshape(3, 1)
        for table in (self.local, self.remote):
            locations = table.get_locations()
            rows = (np.abs(locations[0] - point[0]) <= radius_m).nonzero()[0]
            offsets = locations[:, rows] - point
            squared_distances = dot(offsets, offsets)
            inside_mask = squared_distances <= radius_m**2
            neighbours += zip(
                squared_distances[inside_mask].tolist(), table.get_entities(rows[inside_mask]), strict=True
            )
        return [entity for _, entity in sorted(neighbours, key=lambda pair: pair[0])]

    @overload
    def get_components(self, a: type[A], /) -> list[tuple[int, tuple[A]]]: ...
    @overload
    def get_components(self, a: type[A], b: type[B], /) -> list[tuple[int, tuple[A, B]]]: ...
    @overload
    def get_components(self, a: type[A], b: type[B], c: type[C], /) -> list[tuple[int, tuple[A, B, C]]]: ...
    @overload
    def get_components(self, *component_types: type) -> list[tuple[int, tuple[Any, ...]]]: ...
    def get_components(self, *component_types: Any) -> list[tuple[int, Any]]:
        """Return (esper id, components) for each entity that has all of `component_types`, as esper does."""
        with self.context:
            return list(esper.get_components(*component_types))

    def snapshot(self) -> list[dict[str, Any]]:
        """Return a dict of plain values for each entity, sorted by exercise and id."""
        return build_snapshot(self.columns())

    def spawn(self, *components: object, id: EntityId | str | None = None, **values: Unpack[SpawnFields]) -> Entity:
        """Create a local entity, which keeps its course until it is set again, and return it.

        The next frame sends its first Entity State. If a keyword is invalid, no entity is added.

        Args:
            components: Further components to add, which may be any objects.
            id: The entity's id, such as "1:2:3". By default the next free one is allocated.
            values: The keywords of `State.set` and `EntityInfo.set`, such as `lat_deg`, `lon_deg`, `alt_msl_m`,
                `heading_deg`, `speed_mps`, `type`, `marking` and `force`. An omitted coordinate, angle or speed is 0.
                `algorithm` fixes the dead-reckoning algorithm, which the node otherwise chooses for each PDU.

        Raises:
            TypeError: if a keyword is unknown, or conflicts with another.
            ValueError: if a value is out of range, or `id` is in use.
            OverflowError: if no id is free.
            RuntimeError: if the node is closed.
        """
        with self.context.lock_for_change():
            self.require_open()
            entity = self.local.spawn_entity(values, partial(self._claim_key, id))
        if components:
            entity.add(*components)
        return entity

    def spawn_many(self, count: int, **values: Any) -> list[Entity]:
        """Create `count` local entities, and return them. If this raises, no entity is added.

        Args:
            count: The number of entities.
            values: The keywords of `spawn`, other than `id`. Each value is one for all entities or one for each, in
                shape (count,), or (3, count) for a vector.

        Raises:
            TypeError: if `count` is not an integer, or a keyword is unknown or conflicts with another.
            ValueError: if `count` is negative, or a value is out of range or has the wrong shape.
            OverflowError: if too few ids are free.
            RuntimeError: if the node is closed.
        """
        try:
            count = operator.index(count)
        except TypeError:
            raise TypeError(f"count must be an integer, not {count!r}") from None
        if count < 0:
            raise ValueError(f"count must be 0 or more, not {count}")
        with self.context.lock_for_change():
            self.require_open()
            return self.local.spawn_entities(count, values, partial(self._allocate_keys, count))

    def remove(self, entities: Iterable[Entity]) -> None:
        """Remove local entities. The next frame sends their deactivations.

        Raises:
            PermissionError: if an entity is remote.
            EntityGoneError: if an entity has already left.
            ValueError: if an entity belongs to another world.
        """
        distinct_entities = list(dict.fromkeys(entities))
        with self.context.lock_for_change():
            if any(entity.require_local() is not self.local for entity in distinct_entities):
                raise ValueError("these entities belong to another world")
            self.local.deactivate_entities(distinct_entities)

    def sync_esper_deletions(self) -> None:
        """Remove from the tables the entities that a system has deleted with `esper.delete_entity`."""
        if self.context.count_after_deletions(State) < self.local.size + self.remote.size:
            with self.context:
                deleted = [entity for entity in self if not esper.entity_exists(entity.esper_id)]
            self.remote.evict_rows(np.array([entity.row for entity in deleted if not entity.local], np.intp))
            self.local.deactivate_entities([entity for entity in deleted if entity.local])

    def _allocate_keys(self, count: int) -> list[int]:
        keys = self.id_allocator.allocate_keys(count, self.local.now, self.find_entity)
        self._start_simulating()
        return keys

    def _claim_key(self, id: EntityId | str | None) -> int:
        if id is None:
            key = self.id_allocator.allocate_key(self.local.now, self.find_entity)
        else:
            entity_id = EntityId.parse(str(_to_entity_id(id)))  # parsing checks the range of each number
            key = to_entity_key(self.settings.sending_exercise, entity_id)
            if self.find_entity(key):
                raise ValueError(f"an entity already has the id {id}")
        self._start_simulating()
        return key

    def _start_simulating(self) -> None:
        if not self.is_simulating:
            self.is_simulating = True
            self.remote.evict_rows((extract_exercise(self.remote.key) != self.exercise).nonzero()[0])


def _to_entity_id(id: EntityId | str | tuple[int, int, int]) -> EntityId:
    if isinstance(id, EntityId):
        return id
    if isinstance(id, tuple):
        return EntityId.parse(":".join(map(str, id)))
    return EntityId.parse(id)
