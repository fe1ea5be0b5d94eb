"""Replays a capture with its recorded timing: to the network (`Player`), or into a node with seeking."""

from .live_monitor import LiveExerciseError, open_monitor_transport
from .player import Player
from .schedule import Playback

__all__ = ["LiveExerciseError", "Playback", "Player", "open_monitor_transport"]
