"""Geometry and kinematics: vectors, rotations, WGS 84 and dead reckoning.

Components come first in every array. One vector has shape (3,) and n of them have shape (3, n), so `x, y, z = v`
works for both, and each coordinate of many entities is contiguous.
"""

from .dead_reckoning import Algorithm, Motion
from .wgs84 import (
    dis_to_local_angles,
    ecef_to_geodetic,
    ecef_to_ned,
    geodetic_to_ecef,
    local_to_dis_angles,
    ned_to_ecef,
)

__all__ = [
    "Algorithm",
    "Motion",
    "dis_to_local_angles",
    "ecef_to_geodetic",
    "ecef_to_ned",
    "geodetic_to_ecef",
    "local_to_dis_angles",
    "ned_to_ecef",
]
