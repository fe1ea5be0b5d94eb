"""Voice radio: transmission from local radios, and reception through a jitter buffer."""

from ..system import System
from .monitor import Airwaves
from .receivers import Receivers
from .transmitters import Transmitters

__all__ = ["Airwaves", "Receivers", "Transmitters", "radio_systems"]


def radio_systems(airwaves: Airwaves | None = None) -> list[System]:
    """Return the systems that run a node's `Radio` components. By default, no other frequency is monitored."""
    airwaves = airwaves or Airwaves()
    return [Transmitters(), airwaves, Receivers(airwaves)]
