"""Rotations of arrays: unit quaternions (w, x, y, z) of shape (4, ...), and vectors of shape (3, ...)."""

import numpy as np

from ..arrays import Floats
from .formulas import rotations
from .formulas.rotations import wrap_angle as wrap_angle
from .vectors import stack_result

from_euler = stack_result(rotations.from_euler)
to_euler = stack_result(rotations.to_euler)
from_vector = stack_result(rotations.from_vector)
to_vector = stack_result(rotations.to_vector)
compute_shortest_arc = stack_result(rotations.compute_shortest_arc)
compose = stack_result(rotations.compose)
invert = stack_result(rotations.invert)
compute_turn = stack_result(rotations.compute_turn)
apply_turn = stack_result(rotations.apply_turn)
rotate = stack_result(rotations.rotate)
rotate_inverse = stack_result(rotations.rotate_inverse)


def to_matrices(rotation: Floats) -> Floats:
    """Convert quaternions of shape (4, ...) to matrices of shape (..., 3, 3), whose columns are the rotated axes."""
    w, x, y, z = rotation
    rows = (
        (0.5 - y * y - z * z, x * y - w * z, x * z + w * y),
        (x * y + w * z, 0.5 - x * x - z * z, y * z - w * x),
        (x * z - w * y, y * z + w * x, 0.5 - x * x - y * y),
    )
    return np.asarray(2 * np.array(rows).transpose(*range(2, rotation.ndim + 1), 0, 1))
