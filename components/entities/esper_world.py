"""Gives each `World` its own esper world, although esper keeps the current one in module globals.

The context also records which thread runs the world's node, so that other threads cannot change the world.
"""

import itertools
import threading
from contextlib import AbstractContextManager
from threading import get_ident
from typing import Any

import esper

_lock = threading.RLock()  # shared by all contexts, as esper's globals are
_world_numbers = itertools.count(1)


class EsperContext:
    """A reentrant context manager in which esper's functions act on this world, and other threads' contexts block.

    Attributes:
        discarded: Whether the esper world has been freed.
        running_thread_id: The thread that is in the node's `step`, `run`, `frames` or `close`, if any.
    """

    def __init__(self) -> None:
        self._world_name = f"disworld-{next(_world_numbers)}"
        self._outer_world_names: list[str] = []
        self.discarded = False
        self.running_thread_id: int | None = None
        with self:
            self._id_counter = esper._entity_count
            self._components_by_id = esper._entities
            self._ids_by_type = esper._components
            self._query_caches = (esper._get_component_cache, esper._get_components_cache)

    def __enter__(self) -> None:
        _lock.acquire()
        outer_name = esper.current_world
        self._outer_world_names.append(outer_name)
        if outer_name != self._world_name:
            esper.switch_world(self._world_name)

    def __exit__(self, exception_type: object, exception: object, traceback: object) -> None:
        outer_name = self._outer_world_names.pop()
        if outer_name != esper.current_world:
            esper.switch_world(outer_name)
        _lock.release()

    # The next two do what esper's functions do, without the two switches of world, which cost more than the work.

    def create_entity(self, components: dict[type, Any]) -> int:
        """Create an esper entity and return its id. Esper keeps `components`, by type, up to date."""
        esper_id = next(self._id_counter)
        self._components_by_id[esper_id] = components
        ids_by_type = self._ids_by_type
        for component_type in components:
            if component_type in ids_by_type:
                ids_by_type[component_type].add(esper_id)
            else:
                ids_by_type[component_type] = {esper_id}
        for cache in self._query_caches:
            cache.clear()
        return esper_id

    def delete_entity(self, esper_id: int) -> None:
        """Delete an esper entity at once, if it exists."""
        ids_by_type = self._ids_by_type
        for component_type in self._components_by_id.pop(esper_id, ()):
            ids = ids_by_type[component_type]
            ids.discard(esper_id)
            if not ids:
                del ids_by_type[component_type]
        for cache in self._query_caches:
            cache.clear()

    def is_running_in_other_thread(self) -> bool:
        """Return whether a live thread other than the caller's is running the node."""
        thread_id = self.running_thread_id
        if thread_id is None or thread_id == get_ident():
            return False
        # A thread may have ended with its `frames` generator suspended.
        return any(thread.ident == thread_id for thread in threading.enumerate())

    def check_thread(self) -> None:
        """Raise RuntimeError if another thread is running the node."""
        thread_id = self.running_thread_id
        if thread_id is not None and thread_id != get_ident() and self.is_running_in_other_thread():
            raise RuntimeError(
                f"thread {threading.current_thread().name!r} cannot use a node that is running in another thread; "
                "only stop() is thread-safe, so pass data to the node's thread through a queue"
            )

    def lock_for_change(self) -> AbstractContextManager[object]:
        """Call `check_thread`, and return the lock that serializes changes to a node that is not running."""
        if self.running_thread_id is not None:
            self.check_thread()
        return _lock

    def count_after_deletions(self, component_type: type) -> int:
        """Apply esper's deferred deletions, and count the entities with `component_type`.

        Esper's public functions take time for every entity, and raise on every call once one has been deleted twice.
        """
        with self:
            if esper._dead_entities:
                esper._dead_entities = {entity for entity in esper._dead_entities if entity in esper._entities}
                esper.clear_dead_entities()
            return len(esper._components.get(component_type, ()))

    def discard(self) -> None:
        """Free the esper world. Garbage collection calls this, so it must not wait for the lock."""
        self.discarded = True
        if self._world_name in esper.list_worlds() and esper.current_world != self._world_name:
            esper.delete_world(self._world_name)


class ThreadClaim:
    """A context manager that reserves `context` for the calling thread. Claims may be nested.

    Entering it raises RuntimeError if another thread has a claim.
    """

    __slots__ = ("_context", "_is_outermost")

    def __init__(self, context: EsperContext) -> None:
        self._context = context

    def __enter__(self) -> None:
        context = self._context
        thread_id = get_ident()
        if context.running_thread_id is not None:
            context.check_thread()  # before the lock, which the other thread holds for its whole frame
        with _lock:
            if context.running_thread_id is not None:
                context.check_thread()  # again, in case two threads passed the first check together
            self._is_outermost = context.running_thread_id != thread_id
            context.running_thread_id = thread_id

    def __exit__(self, exception_type: object, exception: object, traceback: object) -> None:
        if self._is_outermost and not self._context.is_running_in_other_thread():
            self._context.running_thread_id = None
