"""SIMNET's axes and rotation matrix, for renderers that were written for them.

Its world has x east, y north and z up. A vehicle has x to its right, y to its front and z up. The rows of its matrix
are those three vehicle axes in world axes, so a row vector in vehicle axes, times the matrix, is in world axes.
"""

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import Floats
from . import rotations
from .rotations import to_matrices

AXIS_SWAP = np.array([[0.0, 1, 0], [1, 0, 0], [0, 0, -1]])
"""Takes DIS body axes to vehicle axes, north-east-down to east-north-up, and is its own inverse."""


def from_enu(body_to_enu: Floats) -> Floats:
    """Convert matrices of shape (..., 3, 3) that take DIS body axes to east-north-up into SIMNET matrices."""
    return np.asarray(AXIS_SWAP @ body_to_enu.swapaxes(-1, -2))


def rotation_matrix(heading_deg: ArrayLike, pitch_deg: ArrayLike, roll_deg: ArrayLike) -> Floats:
    """Return the SIMNET matrix of a vehicle, in shape (3, 3), or (n, 3, 3) for arrays of angles."""
    angles_rad = np.radians(np.broadcast_arrays(heading_deg, pitch_deg, roll_deg), dtype=np.float64)
    return from_enu(AXIS_SWAP @ to_matrices(rotations.from_euler(angles_rad)))


def angles_deg(matrix: ArrayLike) -> Floats:
    """Return the heading (0 to 360), pitch and roll of SIMNET matrices. At a pitch of ±90°, the roll is 0."""
    right, front, up = np.moveaxis(np.asarray(matrix, np.float64), (-2, -1), (0, 1))
    horizontal_length = np.hypot(front[0], front[1])
    is_vertical = horizontal_length < 1e-9
    heading = np.where(is_vertical, np.arctan2(-right[1], right[0]), np.arctan2(front[0], front[1]))
    roll = np.where(is_vertical, 0, np.arctan2(-right[2], up[2]))
    return np.degrees([heading % (2 * np.pi), np.arctan2(front[2], horizontal_length), roll])
