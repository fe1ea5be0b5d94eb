"""ECEF poses outside a world, such as those in a capture, with their geodetic and local forms."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from ...protocol.arrays import Array, Floats
from ...protocol.spatial import rotations, wgs84
from ...protocol.spatial.vectors import norm


def to_read_only(array: Array) -> Array:
    """Return `array`, after making it read-only."""
    array = np.asarray(array)  # one entity's speed is a scalar, which has no flags to set
    array.setflags(write=False)
    return array


class _Component:
    """An attribute that is one component of another."""

    def __init__(self, vector_name: str, axis: int) -> None:
        self._vector_name = vector_name
        self._axis = axis

    def __get__(self, pose: Pose, owner: object = None) -> Floats:
        component: Floats = getattr(pose, self._vector_name)[self._axis]
        return component


class Pose:
    """Locations, velocities and attitude quaternions in ECEF, with their geodetic and local forms computed on demand.

    The derived attributes have the names of those of `Columns`. They are computed by numpy, without kernels.
    """

    lat_deg = _Component("geodetic", 0)
    lon_deg = _Component("geodetic", 1)
    alt_m = _Component("geodetic", 2)
    heading_deg = _Component("local_angles_deg", 0)
    pitch_deg = _Component("local_angles_deg", 1)
    roll_deg = _Component("local_angles_deg", 2)

    def __init__(self, location_ecef_m: Floats, velocity_ecef_mps: Floats, attitude: Floats) -> None:
        self.location_ecef_m = location_ecef_m
        self.velocity_ecef_mps = velocity_ecef_mps
        self.attitude = attitude

    @cached_property
    def orientation_ecef_rad(self) -> Floats:
        """The DIS Euler angles psi, theta and phi."""
        return to_read_only(rotations.to_euler(self.attitude))

    @cached_property
    def geodetic(self) -> Floats:
        """The latitude, longitude and ellipsoidal height."""
        return to_read_only(wgs84.ecef_to_geodetic(self.location_ecef_m))

    @cached_property
    def ned_frame(self) -> Floats:
        """The quaternion that takes north, east and down axes to earth-centred ones."""
        return to_read_only(wgs84.compute_ned_frame(*self.geodetic[:2]))

    @cached_property
    def local_angles_deg(self) -> Floats:
        """The heading, pitch and roll."""
        return to_read_only(wgs84.compute_local_angles(self.ned_frame, self.attitude))

    @cached_property
    def velocity_ned_mps(self) -> Floats:
        """The velocity in north, east and down axes."""
        return to_read_only(rotations.rotate_inverse(self.ned_frame, self.velocity_ecef_mps))

    @cached_property
    def speed_mps(self) -> Floats:
        """The horizontal speed over the ground."""
        return to_read_only(norm(self.velocity_ned_mps[:2]))

    @cached_property
    def climb_mps(self) -> Floats:
        """The vertical speed, positive up."""
        return to_read_only(0 - self.velocity_ned_mps[2])
