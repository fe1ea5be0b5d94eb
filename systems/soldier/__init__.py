"""The dismounted soldier: converts body poses to entity state, shots and motion PDUs, and rebuilds received poses."""

from ...components.exercise.ground import Ground
from ..system import System
from .clips import Clip, ClipPlayer, Performance
from .motion_receiver import Bodies, Skeletons
from .motion_sender import MotionSender
from .pose_publisher import PosePublisher
from .retargeting import load_clip
from .rifle import Rifle
from .walking import Walking

__all__ = [
    "Bodies",
    "Clip",
    "ClipPlayer",
    "MotionSender",
    "Performance",
    "PosePublisher",
    "Rifle",
    "Skeletons",
    "Walking",
    "load_clip",
    "soldier_systems",
]


def soldier_systems(ground: Ground | None = None) -> list[System]:
    """Return the systems that simulate local soldiers, in the order to add them. Shots also need the warfare system.

    `ground` gives the terrain height. If it is None, each soldier keeps the height at which it was spawned.
    """
    return [Walking(), ClipPlayer(), PosePublisher(ground), Rifle(), MotionSender()]
