"""Keeps garbage collection from stalling a command that holds very many entities."""

import gc

from ...components import Frame
from ...systems import Phase, System

_FREEZE_EVERY_ENTITIES = 10_000


class GcFreezer(System):
    """Calls `gc.freeze()` each time `_FREEZE_EVERY_ENTITIES` more entities have joined.

    A full collection visits every entity that is not frozen, which takes a second for a million. Entities are in no
    reference cycles, so they are still freed when they leave. Freezing affects the whole process, so `Node` does not
    add this system itself.
    """

    phase = Phase.PRESENT

    def __init__(self) -> None:
        self._frozen_entity_count = 0

    def process(self, frame: Frame) -> None:
        """Collect garbage and freeze the surviving objects, if enough entities have joined."""
        joined_count = frame.world.local.joined_count + frame.world.remote.joined_count
        if joined_count >= self._frozen_entity_count + _FREEZE_EVERY_ENTITIES:
            self._frozen_entity_count = joined_count
            gc.collect()
            gc.freeze()
