"""Dead reckoning in closed form. Every algorithm is a case of one model, whose vectors are in world axes."""

import numpy as np

from .elementary import Number, Quaternion, Vector, select, sin_cos
from .rotations import from_vector, rotate, rotate_inverse
from .vectors import add_scaled, cross, dot, scale, subtract

_MIN_ANGLE_SQUARED = 1e-6


def compute_displacement(velocity: Vector, acceleration: Vector, seconds: Number) -> Vector:
    """Return the displacement after `seconds` of constant acceleration."""
    return scale(add_scaled(velocity, acceleration, seconds * 0.5), seconds)


def compute_turn_offset(angular_velocity: Vector, velocity: Vector, acceleration: Vector, seconds: Number) -> Vector:
    """Return the offset from `compute_displacement` of a path that turns with the body, as in algorithms 7 and 8.

    This is the integral of exp(Ωτ)(v + aτ) − (v + aτ) over `seconds`, expanded in Ω with the coefficients c1 to c3.
    """
    # Below a milliradian the coefficients are constant to eight digits, and their closed forms lose all precision.
    seconds_squared = seconds * seconds
    angle_squared = dot(angular_velocity, angular_velocity) * seconds_squared
    angle_squared = select(angle_squared < _MIN_ANGLE_SQUARED, _MIN_ANGLE_SQUARED, angle_squared)
    angle = np.sqrt(angle_squared)
    inverse_angle_squared = 1 / angle_squared
    half_sine, half_cosine = sin_cos(angle * 0.5)
    c1 = 2 * half_sine * half_sine * inverse_angle_squared
    c2 = (1 - 2 * half_sine * half_cosine / angle) * inverse_angle_squared
    c3 = c2 - (0.5 - c1) * inverse_angle_squared
    inner = add_scaled(scale(velocity, c2 * seconds), acceleration, c3 * seconds_squared)
    outer = add_scaled(cross(angular_velocity, inner), velocity, c1)
    outer = add_scaled(outer, acceleration, (c1 - c2) * seconds)
    return scale(cross(angular_velocity, outer), seconds_squared)


def turn_velocity(angular_velocity: Vector, velocity: Vector, seconds: Number) -> Vector:
    """Return `velocity` after turning with the body for `seconds`, as in algorithms 7 and 8."""
    return rotate(from_vector(scale(angular_velocity, seconds)), velocity)


def to_body_axes(attitude: Quaternion, velocity: Vector, acceleration: Vector, rates: Vector) -> tuple[Vector, Vector]:
    """Return the velocity and acceleration fields of algorithms 6 to 9. The latter has no centripetal term."""
    body_velocity = rotate_inverse(attitude, velocity)
    return body_velocity, subtract(rotate_inverse(attitude, acceleration), cross(rates, body_velocity))
