"""The last state of removed local entities, kept until their deactivations have been sent."""

import numpy as np

from ...protocol import VariableParameter
from ...protocol.arrays import Array
from .motion.record import MOTION_DTYPE
from .setters.description import DESCRIPTION_DTYPE
from .wire_fields import STATE_SIZE


class Departures:
    """Copies of the rows of removed entities. Each bytearray holds the records of one column of the local table.

    Attributes:
        keys: The key of each entity.
        parts: By index in `keys`, the parts of each entity that has any, and their encoding as last sent.
    """

    def __init__(self) -> None:
        self.keys: list[int] = []
        self.motion_data = bytearray()
        self.description_data = bytearray()
        self.state_data = bytearray()
        self.parts: dict[int, tuple[list[VariableParameter], bytes]] = {}

    def get_arrays(self) -> tuple[Array, Array, Array]:
        """Return views of the motions, descriptions and Entity State bytes. While one exists, no row can be added."""
        states = np.frombuffer(self.state_data, np.uint8).reshape(-1, STATE_SIZE)
        return (
            np.frombuffer(self.motion_data, MOTION_DTYPE),
            np.frombuffer(self.description_data, DESCRIPTION_DTYPE),
            states,
        )
