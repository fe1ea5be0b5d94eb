"""Vector algebra on three components."""

import numpy as np

from .elementary import Number, Vector

ZERO_VECTOR = (0.0, 0.0, 0.0)


def add_scaled(a: Vector, b: Vector, factor: Number) -> Vector:
    """Return `a` plus `factor` times `b`."""
    return a[0] + factor * b[0], a[1] + factor * b[1], a[2] + factor * b[2]


def subtract(a: Vector, b: Vector) -> Vector:
    """Return `a` minus `b`."""
    return a[0] - b[0], a[1] - b[1], a[2] - b[2]


def scale(vector: Vector, factor: Number) -> Vector:
    """Return `vector` times `factor`."""
    return vector[0] * factor, vector[1] * factor, vector[2] * factor


def dot(a: Vector, b: Vector) -> Number:
    """Return the dot product of `a` and `b`."""
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


def norm(vector: Vector) -> Number:
    """Return the Euclidean length of `vector`."""
    return np.sqrt(dot(vector, vector))


def cross(a: Vector, b: Vector) -> Vector:
    """Return the cross product of `a` and `b`."""
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]
