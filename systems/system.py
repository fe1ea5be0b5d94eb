"""The base class of every system, built in or plugged in, and the phases of a frame."""

from collections.abc import Sequence
from enum import IntEnum
from typing import ClassVar

import esper

from ..components import Frame
from ..protocol import Pdu


class Phase(IntEnum):
    """Systems run in the order of their phases, and within a phase in the order in which they were added."""

    RECEIVE = 1
    SIMULATE = 2
    PREDICT = 3
    PUBLISH = 4
    SEND = 5
    PRESENT = 6


class System(esper.Processor):
    """The base class of built-in systems and plug-ins. Override `process`, and pass an instance to `Node.add`.

    The scheduler runs it once per frame, in its `phase`, with the node's world as esper's current world.
    """

    phase = Phase.SIMULATE
    """The phase of the frame in which the system runs."""
    pdu_types: ClassVar[Sequence[type[Pdu]]] = ()
    """Custom PDU classes, which the node decodes once the system has been added."""

    def start(self, frame: Frame) -> None:
        """Initialize the system. Called once, just before the first `process`."""

    def process(self, frame: Frame) -> None:
        """Do the system's work. Called once in every frame."""

    def close(self, frame: Frame) -> None:
        """Release resources. Called once when the node closes, if `start` succeeded. PDUs sent here still go out."""
