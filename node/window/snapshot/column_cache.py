"""A cache for entity columns that seldom change and are slow to gather from a large world."""

import time
from collections.abc import Callable
from typing import Generic, TypeVar

from ....components import Frame, World
from .scene import MAX_DETAILED_ENTITIES

T = TypeVar("T")
_MAX_AGE_S = 0.2


class ColumnCache(Generic[T]):
    """Holds the result of `gather(world)` for up to `_MAX_AGE_S`, while no entity joins or leaves a large world."""

    def __init__(self, gather: Callable[[World], T]) -> None:
        self._gather = gather
        self._revisions: tuple[int, int] | None = None
        self._frame_time_s = 0.0
        self._wall_time_s = 0.0

    def get_columns(self, frame: Frame) -> T:
        """Return the columns, whose rows are those of the current frame. The caller must not change them."""
        world = frame.world
        revisions = (world.local.revision, world.remote.revision)
        wall_time_s = time.monotonic()
        # A paused playback stops the frame's time, and a fast one outruns the wall clock.
        age_s = max(abs(frame.now - self._frame_time_s), wall_time_s - self._wall_time_s)
        is_small = len(world.local) + len(world.remote) <= MAX_DETAILED_ENTITIES
        if is_small or revisions != self._revisions or age_s > _MAX_AGE_S:
            self._columns = self._gather(world)
            self._revisions = revisions
            self._frame_time_s = frame.now
            self._wall_time_s = wall_time_s
        return self._columns
