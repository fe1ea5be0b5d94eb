"""Scalar versions of `protocol.spatial.formulas.elementary`, which kernels call instead.

Unlike the C library's functions they are inlined, so a loop that uses them can be vectorised. They are accurate to
about 1e-15 for angles of a few turns, and bounded for any finite angle.
"""

import math
from typing import Any

import numpy as np

_TAN_PI_8 = math.tan(math.pi / 8)
_TAN_PI_16 = math.tan(math.pi / 16)
_TAN_3_PI_16 = math.tan(3 * math.pi / 16)


def select(condition: bool, if_true: Any, if_false: Any) -> Any:
    """Return `if_true` if `condition` is true, else `if_false`."""
    return if_true if condition else if_false


def sin_cos(angle_rad: float) -> tuple[float, float]:
    """Return the sine and cosine of `angle_rad`, from their Taylor series within the nearest quadrant."""
    quadrants = angle_rad * (2 / math.pi)
    nearest = np.rint(quadrants)
    x = (quadrants - nearest) * (math.pi / 2)
    u = x * x
    series = 1 / 362880 + u * (-1 / 39916800 + u * (1 / 6227020800 - u * (1 / 1307674368000)))
    sine = x + x * u * (-1 / 6 + u * (1 / 120 + u * (-1 / 5040 + u * series)))
    series = 1 / 40320 + u * (-1 / 3628800 + u * (1 / 479001600 + u * (-1 / 87178291200 + u * (1 / 20922789888000))))
    cosine = 1 + u * (-1 / 2 + u * (1 / 24 + u * (-1 / 720 + u * series)))
    quadrant = nearest - 4 * np.rint(nearest * 0.25)  # from -2 to 2
    quadrant_cosine = 1 - abs(quadrant)
    quadrant_sine = quadrant * (2 - abs(quadrant))
    return sine * quadrant_cosine + cosine * quadrant_sine, cosine * quadrant_cosine - sine * quadrant_sine


def arctan2(y: float, x: float) -> float:
    """Return the angle of the point (`x`, `y`), from the Taylor series about the nearest multiple of pi / 8."""
    is_steep = abs(y) > abs(x)
    smaller = select(is_steep, abs(x), abs(y))
    larger = select(is_steep, abs(y), abs(x))
    is_above_first = smaller > _TAN_PI_16 * larger
    is_above_second = smaller > _TAN_3_PI_16 * larger
    base_rad = select(is_above_second, math.pi / 4, select(is_above_first, math.pi / 8, 0.0))
    base_tangent = select(is_above_second, 1.0, select(is_above_first, _TAN_PI_8, 0.0))
    t = (smaller - base_tangent * larger) / (larger + base_tangent * smaller + 1e-300)
    u = t * t
    series = -1 / 11 + u * (1 / 13 + u * (-1 / 15 + u * (1 / 17 + u * (-1 / 19 + u * (1 / 21)))))
    angle = base_rad + (t + t * u * (-1 / 3 + u * (1 / 5 + u * (-1 / 7 + u * (1 / 9 + u * series)))))
    angle = select(is_steep, math.pi / 2 - angle, angle)
    return math.copysign(select(x < 0, math.pi - angle, angle), y)
