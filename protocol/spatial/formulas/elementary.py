"""The types and the elementary functions of formulas. Kernels get scalar versions from `components.compiler`."""

from typing import Any, TypeAlias

import numpy as np

Number: TypeAlias = Any  # a float, or an array of floats
Vector: TypeAlias = Any  # three Numbers
Quaternion: TypeAlias = Any  # four Numbers: w, x, y and z

RADIANS_PER_DEGREE = np.pi / 180
DEGREES_PER_RADIAN = 180 / np.pi
EPSILON = 1e-30  # keeps a division by a length of zero finite, without changing any other
_MIN_SIMD_SIZE = 256


def select(condition: Any, if_true: Number, if_false: Number) -> Number:
    """Return `if_true` where `condition` is true, and `if_false` elsewhere."""
    selected: Number = np.where(condition, if_true, if_false)
    return selected[()]  # a scalar, if all the arguments are


def sin_cos(angle_rad: Number) -> tuple[Number, Number]:
    """Return the sine and cosine of `angle_rad`.

    For large arrays both come from one tangent, since numpy has SIMD code for that and none for float64 sines.
    """
    if np.size(angle_rad) < _MIN_SIMD_SIZE:
        return np.sin(angle_rad), np.cos(angle_rad)
    tangent = np.tan(angle_rad / 2)
    scale = 2 / (1 + tangent * tangent)
    return tangent * scale, scale - 1


def arctan2(y: Number, x: Number) -> Number:
    """Return the angle of the point (`x`, `y`), from -pi to pi."""
    return np.arctan2(y, x)
