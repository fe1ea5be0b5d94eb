"""A soldier's components: the body's pose in its capture area, and the inputs of the built-in gait."""

import math
from typing import Literal, Self, get_args

import numpy as np
from msgspec import Struct, field
from numpy.typing import ArrayLike

from ..protocol import EntityType
from ..protocol.arrays import Floats
from ..protocol.body_motion import (
    ANGLE_JOINT_INDICES,
    ANGLES,
    JOINTS,
    BodyMotion,
    Posture,
    WeaponStatus,
    build_transmit_mask,
)
from .entities.pose import to_read_only

RIFLEMAN = EntityType(3, 1, 225, 11, 5, 41)  # of the US Army, with an M16A2
RIFLE_ROUND = EntityType(2, 8, 225, 2, 1, 5)  # 5.56 mm M855
STANDING_WAIST_M = 0.98
WALK_MPS = 1.5
RUN_MPS = 3.0
CRAWL_MPS = 0.5
Stance = Literal["standing", "kneeling", "prone"]


def _parse_finite_array(name: str, value: ArrayLike, count: int) -> Floats:
    numbers = np.array(value, np.float64).ravel()
    if len(numbers) != count or not math.hypot(*numbers.tolist()) < 1e8:
        noun = "numbers" if count > 1 else "number"
        raise ValueError(f"{name} must be {count} finite {noun}, not {value!r}")
    return numbers


class BodyPose(Struct, eq=False):
    """A body's joint angles and position in the motion-capture area. With all angles 0, the arms hang down.

    Positions are in metres from the centre of the floor: x right, y ahead and z up.

    The area lies where the entity was spawned, and faces its heading. A joint turns about z, then the new x, then the
    new y, each right-handed. So a positive x raises an arm forwards, and a negative x bends a knee.
    """

    angles_rad: Floats = field(default_factory=lambda: np.zeros(len(ANGLES)))
    """In the order of `protocol.body_motion.ANGLES`."""
    waist_m: Floats = field(default_factory=lambda: np.array([0, 0, STANDING_WAIST_M]))
    weapon_m: Floats | None = None
    """The position of the weapon's grip. None puts it in the right hand."""

    def __post_init__(self) -> None:
        """Validate the arrays and store read-only copies, since a pose stream may reuse its arrays."""
        for name, count in (("angles_rad", len(ANGLES)), ("waist_m", 3), ("weapon_m", 3)):
            value = getattr(self, name)
            if value is not None:
                setattr(self, name, to_read_only(_parse_finite_array(name, value, count)))

    @classmethod
    def of(
        cls, waist_m: ArrayLike = (0, 0, STANDING_WAIST_M), weapon_m: ArrayLike | None = None, **joints_deg: ArrayLike
    ) -> Self:
        """Build a pose from each named joint's x, y and z angles in degrees, or a knee's or an elbow's single angle.

        Raises ValueError for an unknown joint, or the wrong number of angles.

        The joints are `waist`, `back`, `head` and `weapon`; and `shoulder`, `upper_arm`, `lower_arm`, `upper_leg`,
        `lower_leg` and `foot`, each with the prefix `left_` or `right_`. `weapon_m` is the grip, by default in the
        right hand.
        """
        angles_rad = np.zeros(len(ANGLES))
        for joint, angles_deg in joints_deg.items():
            if joint not in JOINTS:
                raise ValueError(f"there is no joint {joint}; the joints are {', '.join(JOINTS)}")
            joint_mask = np.equal(ANGLE_JOINT_INDICES, JOINTS.index(joint))
            angles_rad[joint_mask] = np.radians(_parse_finite_array(joint, angles_deg, int(joint_mask.sum())))
        return cls(angles_rad, np.asarray(waist_m), None if weapon_m is None else np.asarray(weapon_m))


class Soldier(Struct, eq=False):
    """Makes a local entity an articulated soldier. Assign `pose` whenever there is a new one.

    The capture area has the position and heading with which the entity was spawned.
    """

    pose: BodyPose = field(default_factory=BodyPose)
    zones: bool = False  # standing far from the middle of the area forces a walk, or a run
    trigger: bool = False  # fires for as long as it is held
    munition: EntityType | str = RIFLE_ROUND
    interval_s: float = 0.2

    # The soldier systems set the remaining fields.
    posture: Posture = Posture.STANDING
    weapon: WeaponStatus = WeaponStatus.HELD
    fired_at: float = -math.inf
    motion: BodyMotion | None = None  # the pose, with its positions in ECEF


class MotionLink(Struct, frozen=True):
    """Overrides the rate, threshold and body parts with which a soldier's motion is sent.

    A PDU is sent when a discrete state changes, or an angle changes by the threshold. A movement of the waist or the
    weapon counts as its angle seen from 1 m. A node that joins while a soldier is still sees only its posture.
    """

    rate_hz: float = 30.0
    threshold_deg: float = 0.5
    parts: tuple[str, ...] = ("all",)
    mirror: bool = False  # only the left side is sent, and receivers reflect it

    def __post_init__(self) -> None:
        if not 1 <= self.rate_hz <= 30:
            raise ValueError(f"the motion rate must be from 1 to 30 a second, not {self.rate_hz:g}")
        if not 0 <= self.threshold_deg <= 180:
            raise ValueError(f"the joint threshold must be from 0 to 180 degrees, not {self.threshold_deg:g}")
        build_transmit_mask(self.parts)


class Gait(Struct, eq=False):
    """The inputs of the built-in gait, which sets the pose of a soldier that has this component."""

    ahead_mps: float = 0.0  # over 2.2 is a run; a crawl when prone; ignored when kneeling
    right_mps: float = 0.0  # a roll when prone
    turn_dps: float = 0.0  # to the right
    stance: Stance = "standing"
    aiming: bool = False
    elevation_deg: float = 0.0  # of the eyes, and of the rifle when aimed
    firing: bool = False  # raises the rifle first
    jump: bool = False  # cleared when the jump starts
    armed: bool = True  # False lays the rifle down, and True picks it up if it is within reach

    def __post_init__(self) -> None:
        if self.stance not in get_args(Stance):
            raise ValueError(f"the stance must be one of {', '.join(get_args(Stance))}, not {self.stance!r}")
