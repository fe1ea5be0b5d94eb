"""Classifies each soldier's posture and weapon state from its pose, by rules over thresholds with hysteresis."""

from typing import NamedTuple

import numpy as np

from ...components import Column, Table
from ...protocol.arrays import Array, Floats, Rows
from ...protocol.body_motion import Posture, WeaponStatus
from ...protocol.spatial import rotations
from ...protocol.spatial.vectors import norm
from .skeleton import ANKLE_M, POINT_INDEX, Skeleton

FIRED_DURATION_S = 0.5  # how long the weapon state stays `FIRED` after a shot
_SMOOTHING_S = np.array([0.15, 0.15, 0.15, 0.15, 0.15, 0.35])[:, None]  # the time constant of each of _RATES
_AT_REST_MPS = 0.02
_ANKLES = [POINT_INDEX["left_foot"], POINT_INDEX["right_foot"]]
_TOES = [POINT_INDEX["left_toe"], POINT_INDEX["right_toe"]]
_KNEES = [POINT_INDEX["left_lower_leg"], POINT_INDEX["right_lower_leg"]]
_HANDS = [POINT_INDEX["left_hand"], POINT_INDEX["right_hand"]]


class PoseMeasurements(NamedTuple):
    """The features that the conditions test. Each has shape (n,)."""

    waist_m: Floats  # the height of the waist
    feet_m: Floats  # the height of the lower foot
    knee_m: Floats  # the height of the lower knee
    upright: Floats  # the cosine of the back's angle from vertical
    speed_mps: Floats  # the ground speed, or `stepping_mps` for a soldier who walks on the spot
    stepping_mps: Floats  # the speed of the feet while they move in opposite directions
    heave_mps: Floats  # the absolute vertical speed of the waist
    spring_mps: Floats  # the waist's climb rate while the feet separate: positive in a run, negative in a walk
    roll_radps: Floats  # the absolute angular rate about the spine
    weapon_m: Floats  # the distance from the weapon to the nearer hand


class HysteresisCondition(NamedTuple):
    """Becomes active when `measurement` crosses `on_threshold`, and inactive when it returns past `off_threshold`."""

    measurement: str
    on_threshold: float
    off_threshold: float


CONDITIONS = {
    "low": HysteresisCondition("waist_m", 0.66, 0.74),
    "level": HysteresisCondition("upright", 0.5, 0.65),
    "flat": HysteresisCondition("waist_m", 0.3, 0.38),
    "knee down": HysteresisCondition("knee_m", 0.2, 0.28),
    "airborne": HysteresisCondition("feet_m", 0.04, 0.02),
    "high": HysteresisCondition("waist_m", 1.05, 0.95),
    "tall": HysteresisCondition("waist_m", 1.0, 0.98),
    "heaving": HysteresisCondition("heave_mps", 0.3, 0.2),
    "spinning": HysteresisCondition("roll_radps", 1.8, 0.9),
    "creeping": HysteresisCondition("speed_mps", 0.2, 0.1),
    "moving": HysteresisCondition("speed_mps", 0.45, 0.25),
    "striding": HysteresisCondition("stepping_mps", 0.7, 0.4),
    "springing": HysteresisCondition("spring_mps", 0.06, 0.01),
    "not stepping": HysteresisCondition("stepping_mps", 0.3, 0.5),
    "fast": HysteresisCondition("speed_mps", 2.25, 1.95),
    "empty-handed": HysteresisCondition("weapon_m", 0.45, 0.25),
}
POSTURE_RULES: tuple[tuple[set[str], Posture], ...] = (  # the first rule whose conditions are all active applies
    ({"airborne", "high"}, Posture.JUMPING),
    ({"airborne", "tall", "heaving", "not stepping"}, Posture.JUMPING),
    ({"flat", "level", "spinning"}, Posture.ROLLING),
    ({"low", "level", "knee down", "creeping"}, Posture.CRAWLING),
    ({"flat", "level"}, Posture.PRONE),
    ({"fast"}, Posture.RUNNING),
    ({"low", "knee down"}, Posture.KNEELING),
    ({"striding", "springing"}, Posture.RUNNING),
    ({"moving"}, Posture.WALKING),
    ({"low"}, Posture.KNEELING),
    (set(), Posture.STANDING),
)

_MEASUREMENT_INDICES = np.array(
    [PoseMeasurements._fields.index(condition.measurement) for condition in CONDITIONS.values()]
)
_ON_THRESHOLDS = np.array([condition.on_threshold for condition in CONDITIONS.values()])[:, None]
_OFF_THRESHOLDS = np.array([condition.off_threshold for condition in CONDITIONS.values()])[:, None]
_RULE_MASKS = np.array([[name in required for name in CONDITIONS] for required, _ in POSTURE_RULES])
_RULE_POSTURES = np.array([posture for _, posture in POSTURE_RULES])
_EMPTY_HANDED_INDEX = list(CONDITIONS).index("empty-handed")

# The classifier's state for each body.
_ACTIVE_CONDITIONS = Column(len(CONDITIONS), bool)
_RATES = Column(6)  # smoothed: east, north, roll, stepping, heave and spring
_AGE_S = Column(fill=-1)  # since the body was first classified; negative before that
_LAST_WAIST_ATTITUDE = Column(4)
_LAST_ANKLES_M = Column(6)


class PoseClassification(NamedTuple):
    """The `Posture`, `WeaponStatus` and velocity of each body."""

    posture: Array
    weapon: Array
    velocity_mps: Floats
    """The smoothed horizontal velocity of the waist, in east, north and up axes."""


class PoseDelta(NamedTuple):
    """The changes since the previous classification, which was `dt` seconds ago."""

    dt: float
    displacement_m: Floats
    """The waist's displacement, in east, north and up axes."""
    since_shot_s: Floats


def classify_poses(
    table: Table, rows: Rows, body: Skeleton, waist_m: Floats, yaw_rad: Floats, delta: PoseDelta
) -> PoseClassification:
    """Classify each body, keeping the classifier's state in `rows` of `table`.

    `waist_m` is the height of each waist above the ground, and `yaw_rad` is as `compute_yaw_rad` returns it.
    """
    rates = _update_rates(table, rows, body, yaw_rad, delta)
    speed_mps = norm(rates[:2])
    roll_radps, stepping_mps, heave_mps, spring_mps = rates[2:]
    heights_m = body.points_m[2] + waist_m
    _, back_x, back_y, _ = body.get_attitude("back")
    measurements = PoseMeasurements(
        waist_m=waist_m,
        feet_m=np.minimum(heights_m[_ANKLES] - ANKLE_M, heights_m[_TOES]).min(axis=0),
        knee_m=heights_m[_KNEES].min(axis=0),
        upright=1 - 2 * (back_x * back_x + back_y * back_y),
        speed_mps=np.where(speed_mps > stepping_mps / 2, speed_mps, stepping_mps),
        stepping_mps=stepping_mps,
        heave_mps=heave_mps,
        spring_mps=spring_mps,
        roll_radps=np.abs(roll_radps),
        weapon_m=norm(body.points_m[:, _HANDS] - body.get_point("weapon")[:, None]).min(axis=0),
    )
    is_active = _update_conditions(table, rows, measurements)

    is_rule_violated = _RULE_MASKS @ ~is_active
    posture = _RULE_POSTURES[is_rule_violated.argmin(axis=0)]
    status_in_hand = np.where(delta.since_shot_s < FIRED_DURATION_S, WeaponStatus.FIRED, WeaponStatus.HELD)
    weapon = np.where(is_active[_EMPTY_HANDED_INDEX], WeaponStatus.DROPPED, status_in_hand)
    velocity_mps = rates[:3] * [[1], [1], [0]] * (speed_mps > _AT_REST_MPS)
    return PoseClassification(posture, weapon, velocity_mps)


def _update_conditions(table: Table, rows: Rows, measurements: PoseMeasurements) -> Array:
    """Update and return the mask of the active conditions, in shape (len(CONDITIONS), n)."""
    was_active = table.get_array(_ACTIVE_CONDITIONS)[:, rows]
    thresholds = np.where(was_active, _OFF_THRESHOLDS, _ON_THRESHOLDS)
    values = np.array(measurements)[_MEASUREMENT_INDICES]
    # A condition is active above its threshold if `on_threshold` is the greater one, and otherwise below it.
    is_active: Array = (values - thresholds) * (_ON_THRESHOLDS - _OFF_THRESHOLDS) > 0
    table.get_array(_ACTIVE_CONDITIONS)[:, rows] = is_active
    return is_active


def _update_rates(table: Table, rows: Rows, body: Skeleton, yaw_rad: Floats, delta: PoseDelta) -> Floats:
    """Update and return the smoothed `_RATES`. They are 0 for a body that is classified for the first time."""
    dt = delta.dt
    waist_attitude = body.get_attitude("waist")
    ankles_m = body.points_m[:, _ANKLES].reshape(6, -1)
    rates = table.get_array(_RATES)[:, rows]
    age_s = table.get_array(_AGE_S)[rows]
    has_history = age_s >= 0
    if dt > 0:
        stepped_m, separation_sign = _measure_step(table.get_array(_LAST_ANKLES_M)[:, rows], ankles_m, yaw_rad)
        rolled_rad = rotations.compute_turn(table.get_array(_LAST_WAIST_ATTITUDE)[:, rows], waist_attitude)[2]
        east_m, north_m, up_m = delta.displacement_m
        changes = np.array([east_m, north_m, rolled_rad, stepped_m, np.abs(up_m), up_m * separation_sign])
        # An exponential moving average, corrected for the bias of its initial 0.
        gain = has_history * np.expm1(-dt / _SMOOTHING_S) / np.expm1(-(age_s * has_history + dt) / _SMOOTHING_S)
        rates += gain * (changes / dt - rates)
    table.get_array(_RATES)[:, rows] = rates
    table.get_array(_AGE_S)[rows] = (age_s + dt) * has_history
    table.get_array(_LAST_WAIST_ATTITUDE)[:, rows] = waist_attitude
    table.get_array(_LAST_ANKLES_M)[:, rows] = ankles_m
    return rates


def _measure_step(previous_ankles_m: Floats, ankles_m: Floats, yaw_rad: Floats) -> tuple[Floats, Floats]:
    """Return how far the ankles (6, n) moved in opposite directions, and the sign of the change in their separation."""
    previous_m = previous_ankles_m.reshape(3, 2, -1)[:2]
    current_m = ankles_m.reshape(3, 2, -1)[:2]
    east_m, north_m = current_m - previous_m
    left_forward_m, right_forward_m = north_m * np.cos(yaw_rad) - east_m * np.sin(yaw_rad)
    # In a step the feet move in opposite directions. In a kick one is stationary, and in a sway both move together.
    stepped_m = np.sqrt(np.maximum(0.0, -left_forward_m * right_forward_m))
    separation_change_m = norm(current_m[:, 0] - current_m[:, 1]) - norm(previous_m[:, 0] - previous_m[:, 1])
    return stepped_m, np.sign(separation_change_m)
