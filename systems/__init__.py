"""Behaviour: the systems that a node runs once a frame, and the base class of plug-ins."""

from .aircraft.autopilot import Pilot
from .convergence import Convergence
from .dead_reckon import DeadReckon
from .entity_state import EntityState
from .flight_io import FlightIO
from .local_motion.extrapolation import Coasting
from .local_motion.rate_estimation import Inference
from .receiver import Receiver
from .sender import Sender
from .system import Phase, System

__all__ = [
    "Coasting",
    "Convergence",
    "DeadReckon",
    "EntityState",
    "FlightIO",
    "Inference",
    "Phase",
    "Pilot",
    "Receiver",
    "Sender",
    "System",
]
