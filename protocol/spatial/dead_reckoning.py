"""Dead reckoning, algorithms 1 to 9, in closed form over columns of entities."""

from __future__ import annotations

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from ..arrays import Array, Floats, RowSelector, take_rows
from . import rotations
from .formulas.dead_reckoning import compute_displacement, compute_turn_offset, to_body_axes, turn_velocity


class Algorithm(IntEnum):
    """The dead reckoning algorithms: Fixed or Rotating; constant velocity (P) or acceleration (V); World or Body."""

    OTHER = 0
    STATIC = 1
    FPW = 2
    RPW = 3
    RVW = 4
    FVW = 5
    FPB = 6
    RPB = 7
    RVB = 8
    FVB = 9


def _build_algorithm_mask(*algorithms: int) -> Array:
    """Return a lookup table by algorithm number that is true at `algorithms`. Unknown numbers are therefore static."""
    table = np.zeros(256, dtype=bool)
    table[list(algorithms)] = True
    return table


USES_VELOCITY = _build_algorithm_mask(2, 3, 4, 5, 6, 7, 8, 9)
USES_ACCELERATION = _build_algorithm_mask(4, 5, 8, 9)
USES_ROTATION = _build_algorithm_mask(3, 4, 7, 8)
USES_BODY_AXES = _build_algorithm_mask(6, 7, 8, 9)


class Kinematics(NamedTuple):
    """The motion fields of n Entity State PDUs, as on the wire: vectors of shape (3, n), in the algorithm's axes."""

    algorithm: Array
    location_ecef_m: Floats
    velocity_mps: Floats
    acceleration_mps2: Floats
    orientation_ecef_rad: Floats
    angular_velocity_radps: Floats


class Motion(NamedTuple):
    """The motion of n entities from an epoch, in a form that lets one formula predict every algorithm."""

    location: Floats
    velocity: Floats  # in world axes
    acceleration: Floats  # in world axes
    attitude: Floats
    rates: Floats  # in body axes
    in_body_frame: Array  # the velocity and acceleration turn with the body, as in algorithms 7 and 8

    @classmethod
    def from_kinematics(cls, kinematics: Kinematics) -> Motion:
        """Return the motion that a receiver derives from `kinematics`."""
        algorithm = kinematics.algorithm
        velocity = _mask_by_algorithm(USES_VELOCITY, algorithm, kinematics.velocity_mps)
        acceleration = _mask_by_algorithm(USES_ACCELERATION, algorithm, kinematics.acceleration_mps2)
        rates = _mask_by_algorithm(USES_ROTATION, algorithm, kinematics.angular_velocity_radps)
        attitude = rotations.from_euler(kinematics.orientation_ecef_rad)
        in_body_frame = USES_BODY_AXES.take(algorithm)
        rows = in_body_frame.nonzero()[0]
        if len(rows):
            for vector in (velocity, acceleration):
                vector[:, rows] = rotations.rotate(take_rows(attitude, rows), take_rows(vector, rows))
            in_body_frame &= rates.any(axis=0)
        return cls(kinematics.location_ecef_m, velocity, acceleration, attitude, rates, in_body_frame)

    def to_kinematics(self, algorithm: Array) -> Kinematics:
        """Return the PDU fields that describe this motion under each row's `algorithm`."""
        velocity = self.velocity.copy()
        acceleration = self.acceleration.copy()
        rates = self.rates.copy()
        rows = USES_BODY_AXES.take(algorithm).nonzero()[0]
        if len(rows):
            attitude = take_rows(self.attitude, rows)
            # Receivers disagree on whether the rates curve the path in algorithms 6 and 9, so those send zero rates.
            body_rates = take_rows(rates, rows) * USES_ROTATION.take(algorithm[rows])
            rates[:, rows] = body_rates
            velocity[:, rows], acceleration[:, rows] = to_body_axes(
                attitude, take_rows(velocity, rows), take_rows(acceleration, rows), body_rates
            )
        return Kinematics(algorithm, self.location, velocity, acceleration, rotations.to_euler(self.attitude), rates)

    def select(self, rows: RowSelector) -> Motion:
        """Return the motion at `rows`."""
        return Motion(*(take_rows(column, rows) for column in self))

    def predict_location(self, seconds: Floats) -> Floats:
        """Return the ECEF locations in metres after `seconds`, which has one duration for each row."""
        location: Floats = np.add(self.location, compute_displacement(self.velocity, self.acceleration, seconds))
        rows = self.in_body_frame.nonzero()[0]
        if len(rows):
            turning = self.select(rows)
            angular_velocity = rotations.rotate(turning.attitude, turning.rates)
            location[:, rows] += compute_turn_offset(
                angular_velocity, turning.velocity, turning.acceleration, seconds[rows]
            )
        return location

    def predict_velocity(self, seconds: Floats) -> Floats:
        """Return the velocities in world axes, in m/s, after `seconds`."""
        velocity = self.velocity + self.acceleration * seconds
        rows = self.in_body_frame.nonzero()[0]
        if len(rows):
            angular_velocity = rotations.rotate(take_rows(self.attitude, rows), take_rows(self.rates, rows))
            velocity[:, rows] = turn_velocity(angular_velocity, take_rows(velocity, rows), seconds[rows])
        return velocity

    def predict_attitude(self, seconds: Floats) -> Floats:
        """Return the attitude quaternions after `seconds`."""
        turn = self.rates * seconds
        return rotations.apply_turn(self.attitude, turn) if turn.any() else self.attitude.copy()


def _mask_by_algorithm(algorithm_mask: Array, algorithm: Array, vector: Floats) -> Floats:
    """Return a copy of `vector` that is 0 in the rows whose `algorithm` is not in `algorithm_mask`."""
    return np.where(algorithm_mask.take(algorithm), vector, 0.0)
