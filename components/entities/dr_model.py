"""The dead-reckoning model of one entity inside kernels, and what it predicts for a given time."""

from typing import NamedTuple

from ...protocol.spatial.dead_reckoning import (
    USES_ACCELERATION,
    USES_BODY_AXES,
    USES_ROTATION,
    USES_VELOCITY,
    Kinematics,
)
from ...protocol.spatial.formulas.dead_reckoning import compute_displacement, compute_turn_offset, turn_velocity
from ...protocol.spatial.formulas.elementary import Quaternion, Vector
from ...protocol.spatial.formulas.rotations import apply_turn, from_euler, rotate
from ...protocol.spatial.formulas.vectors import ZERO_VECTOR, add_scaled, dot, scale


class Model(NamedTuple):
    """The dead-reckoning model of one entity: the fields of `protocol.spatial.Motion`, valid at the time `epoch`."""

    location: Vector
    velocity: Vector
    acceleration: Vector
    attitude: Quaternion
    rates: Vector
    in_body_frame: bool
    epoch: float


def build_model(kinematics: Kinematics, epoch: float) -> Model:
    """Return the model of one state, as `Motion.from_kinematics` does for columns.

    A kernel branches on the algorithm, whereas columns need masks and must work without the compiler.
    """
    algorithm = kinematics.algorithm
    velocity = kinematics.velocity_mps if USES_VELOCITY[algorithm] else ZERO_VECTOR
    acceleration = kinematics.acceleration_mps2 if USES_ACCELERATION[algorithm] else ZERO_VECTOR
    rates = kinematics.angular_velocity_radps if USES_ROTATION[algorithm] else ZERO_VECTOR
    attitude = from_euler(kinematics.orientation_ecef_rad)
    in_body_frame = False
    if USES_BODY_AXES[algorithm]:
        velocity = rotate(attitude, velocity)
        acceleration = rotate(attitude, acceleration)
        in_body_frame = dot(rates, rates) > 0
    return Model(kinematics.location_ecef_m, velocity, acceleration, attitude, rates, in_body_frame, epoch)


def predict_base_location(model: Model, time_s: float) -> Vector:
    """Return the ECEF location at `time_s`, without the turn offset of algorithms 7 and 8."""
    displacement = compute_displacement(model.velocity, model.acceleration, time_s - model.epoch)
    return add_scaled(model.location, displacement, 1.0)


def predict_turn_offset(model: Model, time_s: float) -> Vector:
    """Return what must be added to `predict_base_location` if `model.in_body_frame` is true."""
    angular_velocity = rotate(model.attitude, model.rates)
    return compute_turn_offset(angular_velocity, model.velocity, model.acceleration, time_s - model.epoch)


def predict_location(model: Model, time_s: float) -> Vector:
    """Return the ECEF location at `time_s`."""
    location = predict_base_location(model, time_s)
    if model.in_body_frame:
        return add_scaled(location, predict_turn_offset(model, time_s), 1.0)
    return location


def predict_velocity(model: Model, time_s: float) -> Vector:
    """Return the ECEF velocity at `time_s`."""
    elapsed_s = time_s - model.epoch
    velocity = add_scaled(model.velocity, model.acceleration, elapsed_s)
    if model.in_body_frame:
        return turn_velocity(rotate(model.attitude, model.rates), velocity, elapsed_s)
    return velocity


def predict_attitude(model: Model, time_s: float) -> Quaternion:
    """Return the attitude at `time_s`, whose length is 1 only to the precision of a float32."""
    return apply_turn(model.attitude, scale(model.rates, time_s - model.epoch))
