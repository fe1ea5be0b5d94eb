"""Rotations as unit quaternions (w, x, y, z). An attitude is the rotation that takes body axes to world axes."""

import numpy as np

from .elementary import EPSILON, Number, Quaternion, Vector, arctan2, select, sin_cos
from .vectors import add_scaled, cross, dot, norm, scale

_GIMBAL_LOCK_TOLERANCE = 1e-9


def from_euler(angles_rad: Vector) -> Quaternion:
    """Return the rotation by psi about z, then theta about the new y, then phi about the new x."""
    sz, cz = sin_cos(angles_rad[0] * 0.5)
    sy, cy = sin_cos(angles_rad[1] * 0.5)
    sx, cx = sin_cos(angles_rad[2] * 0.5)
    cc = cz * cy
    cs = cz * sy
    sc = sz * cy
    ss = sz * sy
    return cc * cx + ss * sx, cc * sx - ss * cx, cs * cx + sc * sx, sc * cx - cs * sx


def to_euler(rotation: Quaternion) -> Vector:
    """Return psi, theta and phi in radians. At theta = ±90° only psi ± phi is defined, and psi is 0."""
    w, x, y, z = rotation
    # The half sum and half difference stay accurate near theta = ±90°, where the matrix elements all vanish.
    difference_norm = np.sqrt((w + y) * (w + y) + (z - x) * (z - x))
    sum_norm = np.sqrt((w - y) * (w - y) + (z + x) * (z + x))
    half_difference = arctan2(z - x, w + y)
    half_sum = arctan2(z + x, w - y)
    half_difference = select(difference_norm < _GIMBAL_LOCK_TOLERANCE, -half_sum, half_difference)
    half_sum = select(sum_norm < _GIMBAL_LOCK_TOLERANCE, -half_difference, half_sum)
    theta = 2 * arctan2(difference_norm, sum_norm) - np.pi / 2
    return wrap_angle(half_sum + half_difference), theta, wrap_angle(half_sum - half_difference)


def wrap_angle(angle_rad: Number) -> Number:
    """Return the equivalent angle from -pi to pi."""
    return angle_rad - 2 * np.pi * np.rint(angle_rad * (0.5 / np.pi))


def from_vector(vector_rad: Vector) -> Quaternion:
    """Return the rotation about `vector_rad` by an angle equal to its length."""
    angle = norm(vector_rad) + EPSILON
    sine, cosine = sin_cos(angle * 0.5)
    x, y, z = scale(vector_rad, sine / angle)
    return cosine, x, y, z


def to_vector(rotation: Quaternion) -> Vector:
    """Return the axis of `rotation` times its angle, which is at most pi radians."""
    w, x, y, z = rotation
    sine = norm((x, y, z)) + EPSILON
    half_angle = arctan2(sine, abs(w))
    return scale((x, y, z), 2 * select(w < 0, -half_angle, half_angle) / sine)


def normalize(rotation: Quaternion) -> Quaternion:
    """Return `rotation` scaled to unit length."""
    w, x, y, z = rotation
    factor = 1 / np.sqrt(w * w + x * x + y * y + z * z)
    return w * factor, x * factor, y * factor, z * factor


def compute_shortest_arc(start: Vector, end: Vector) -> Quaternion:
    """Return the smallest rotation that takes the unit vector `start` to `end`, which must not be opposite to it."""
    x, y, z = cross(start, end)
    return normalize((1 + dot(start, end), x, y, z))


def compose(outer: Quaternion, inner: Quaternion) -> Quaternion:
    """Return the rotation `outer`, followed by `inner` about the rotated axes."""
    aw, ax, ay, az = outer
    bw, bx, by, bz = inner
    return (
        aw * bw - ax * bx - ay * by - az * bz,
        aw * bx + ax * bw + ay * bz - az * by,
        aw * by - ax * bz + ay * bw + az * bx,
        aw * bz + ax * by - ay * bx + az * bw,
    )


def invert(rotation: Quaternion) -> Quaternion:
    """Return the inverse of `rotation`, which is its conjugate."""
    w, x, y, z = rotation
    return w, -x, -y, -z


def compute_turn(start: Quaternion, end: Quaternion) -> Vector:
    """Return the turn from the attitude `start` to `end`, as a rotation vector in body axes."""
    return to_vector(compose(invert(start), end))


def apply_turn(attitude: Quaternion, turn_rad: Vector) -> Quaternion:
    """Return `attitude` after the turn `turn_rad`, a rotation vector in body axes."""
    return compose(attitude, from_vector(turn_rad))


def rotate(rotation: Quaternion, vector: Vector) -> Vector:
    """Rotate `vector`. If `rotation` is an attitude, this converts from body axes to world axes."""
    w, x, y, z = rotation
    first_cross = cross((x, y, z), vector)
    return add_scaled(vector, add_scaled(cross((x, y, z), first_cross), first_cross, w), 2.0)


def rotate_inverse(rotation: Quaternion, vector: Vector) -> Vector:
    """Rotate `vector` backwards. If `rotation` is an attitude, this converts from world axes to body axes."""
    return rotate(invert(rotation), vector)
