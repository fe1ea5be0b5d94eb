"""Stops a node on a condition, such as the end of a sound file or a motion clip."""

from collections.abc import Callable

from ...components import Frame
from ...systems import Phase, System
from ..node import Node


class StopCondition(System):
    """Stops `node` after the first frame in which `predicate` returns true."""

    phase = Phase.PRESENT

    def __init__(self, node: Node, predicate: Callable[[], bool]) -> None:
        self._node = node
        self._predicate = predicate

    def process(self, frame: Frame) -> None:
        """Evaluate the predicate."""
        if self._predicate():
            self._node.stop()
