"""A turret and its gun, as articulated parts. The turret rotates at a constant rate between two updates."""

import math
from dataclasses import dataclass

from ...protocol import ArticulatedPart, VariableParameter

_TURRET_PART_TYPE = 4096
_GUN_PART_TYPE = 4416
# Type metrics, which are added to a part type.
_AZIMUTH = 11
_AZIMUTH_RATE = 12
_ELEVATION = 13
_AIM_TOLERANCE_RAD = math.radians(3)
_DEADBAND_RAD = math.radians(0.2)


@dataclass
class TurretState:
    """The angles of a turret and its gun, relative to the hull's forward axis and positive to the right and up."""

    azimuth_rad: float = 0.0
    rate_radps: float = 0.0
    elevation_rad: float = 0.0
    change_count: int = 0

    def advance_time(self, elapsed_s: float) -> None:
        """Rotate the turret at its current rate for `elapsed_s`."""
        self.azimuth_rad = math.remainder(self.azimuth_rad + self.rate_radps * elapsed_s, math.tau)

    def is_aimed_at(self, azimuth_rad: float) -> bool:
        """Return whether the turret's azimuth is within the aim tolerance of `azimuth_rad`."""
        return abs(math.remainder(azimuth_rad - self.azimuth_rad, math.tau)) <= _AIM_TOLERANCE_RAD

    def slew_to(self, azimuth_rad: float, elevation_rad: float, duration_s: float, max_rate_radps: float) -> None:
        """Set the elevation, and the rate that reaches `azimuth_rad` in `duration_s`, limited to `max_rate_radps`."""
        error_rad = math.remainder(azimuth_rad - self.azimuth_rad, math.tau)
        if abs(error_rad) < _DEADBAND_RAD:
            rate_radps = 0.0
        else:
            rate_radps = math.copysign(min(abs(error_rad) / duration_s, max_rate_radps), error_rad)
        if rate_radps != self.rate_radps or abs(elevation_rad - self.elevation_rad) > _DEADBAND_RAD:
            self.rate_radps = rate_radps
            self.elevation_rad = elevation_rad
            self.change_count = (self.change_count + 1) % 256

    def to_parts(self) -> list[VariableParameter]:
        """Return the turret's azimuth and rate, and the gun's elevation, as articulated part records."""
        return [
            ArticulatedPart(self.change_count, 0, _TURRET_PART_TYPE + _AZIMUTH, self.azimuth_rad),
            ArticulatedPart(self.change_count, 0, _TURRET_PART_TYPE + _AZIMUTH_RATE, self.rate_radps),
            ArticulatedPart(self.change_count, 1, _GUN_PART_TYPE + _ELEVATION, self.elevation_rad),
        ]
