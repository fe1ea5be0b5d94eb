"""The part of a node that functions such as `take_part` and `deploy` need."""

from typing import Protocol

from ...components import World
from ..system import System


class SystemHost(Protocol):
    """An object that has a world and runs systems. It stands for `Node`, which this layer must not import."""

    world: World

    def add(self, system: System, /) -> object:
        """Add `system` to the systems that run in every frame."""
