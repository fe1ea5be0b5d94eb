"""Pilot: sets the Controls of each aircraft that has an Autopilot."""

import esper

from ...components import Autopilot, Controls, Frame, State
from ...components.compiler import kernel
from ...protocol.constants import GRAVITY_MPS2
from ...protocol.spatial.formulas.elementary import RADIANS_PER_DEGREE, sin_cos
from ..system import System
from .flight import Flight
from .flight_record import AirframeArray, FlightArray
from .palmer import compute_added_lift_coefficient, compute_air_density, compute_lift_and_drag_n, compute_max_thrust_n

_MAX_BANK_DEG = 25.0
_MAX_BANK_RATE_DEGPS = 12.0
_MAX_ALPHA_RATE_DEGPS = 6.0
_MAX_CLIMB_GRADIENT = 0.07
_MAX_VERTICAL_ACCELERATION_MPS2 = 3.0
_MIN_TURN_HEIGHT_M = 20.0
_STALL_MARGIN_DEG = 6.0
_TAXI_ALPHA_DEG = Controls().alpha_deg

# The rate of climb is limited to 0 at the first fraction of the set speed, and is not reduced above the second.
_NO_CLIMB_SPEED_FRACTION = 0.7
_FULL_CLIMB_SPEED_FRACTION = 0.9

_BANK_PER_HEADING_ERROR = 1.5
_ALTITUDE_GAIN_PER_S = 0.2
_CLIMB_GAIN_PER_S = 0.8
_SPEED_GAIN_PER_S = 0.4
_MAX_FULL_GAIN_DT_S = 0.5  # longer frames scale the gains down, which keeps the control loops stable


class Pilot(System):
    """The system that sets each aircraft's `Controls` from the set points of its `Autopilot`."""

    def process(self, frame: Frame) -> None:
        """Update the throttle, angle of attack and bank of each aircraft that has an autopilot."""
        for _, (flight, autopilot, controls, state) in esper.get_components(Flight, Autopilot, Controls, State):
            data = flight.data
            target_alt_m = autopilot.altitude_m
            if autopilot.is_above_sea_level:
                target_alt_m += state.alt_m - state.alt_msl_m
            controls.throttle, controls.alpha_deg, controls.bank_deg = _compute_controls(
                flight.records,
                flight.airframes,
                autopilot.heading_deg - state.heading_deg,
                target_alt_m,
                autopilot.speed_mps,
                data.airspeed_mps,
                data.climb_mps,
                controls.alpha_deg,
                controls.bank_deg,
                controls.flaps_deg,
                frame.dt,
            )


def _clamp(value: float, minimum: float, maximum: float) -> float:
    return max(minimum, min(value, maximum))


def _limit_magnitude(value: float, limit: float) -> float:
    return _clamp(value, -limit, limit)


@kernel
def _compute_controls(
    flights: FlightArray,
    airframes: AirframeArray,
    heading_error_deg: float,
    target_alt_m: float,
    target_speed_mps: float,
    airspeed_mps: float,
    climb_mps: float,
    alpha_deg: float,
    bank_deg: float,
    flaps_deg: float,
    dt: float,
) -> tuple[float, float, float]:
    """Return the next throttle, angle of attack and bank.

    Each error gives a commanded acceleration, and inverting the flight model gives the control that produces it.
    """
    flight = flights[0]
    airframe = airframes[0]
    alt_m = flight.position_m[2]
    height_m = alt_m - flight.ground_m
    speed_mps = max(airspeed_mps, 1.0)
    density = compute_air_density(alt_m)
    added_lift_coefficient = compute_added_lift_coefficient(flaps_deg, height_m)
    gain_scale = _MAX_FULL_GAIN_DT_S / max(dt, _MAX_FULL_GAIN_DT_S)

    # The bank corrects the heading.
    target_bank_deg = 0.0
    if height_m > _MIN_TURN_HEIGHT_M:
        turn_deg = 180 - (180 - heading_error_deg) % 360
        target_bank_deg = _limit_magnitude(_BANK_PER_HEADING_ERROR * gain_scale * turn_deg, _MAX_BANK_DEG)
    bank_deg += _limit_magnitude(target_bank_deg - bank_deg, _MAX_BANK_RATE_DEGPS * dt)

    # The angle of attack corrects the altitude, but speed has priority over climbing.
    max_descent_mps = _MAX_CLIMB_GRADIENT * speed_mps
    speed_margin = speed_mps / max(target_speed_mps, 1.0) - _NO_CLIMB_SPEED_FRACTION
    climb_fraction = _clamp(speed_margin / (_FULL_CLIMB_SPEED_FRACTION - _NO_CLIMB_SPEED_FRACTION), 0.0, 1.0)
    target_climb_mps = _ALTITUDE_GAIN_PER_S * gain_scale * (target_alt_m - alt_m)
    target_climb_mps = _clamp(target_climb_mps, -max_descent_mps, climb_fraction * max_descent_mps)
    if height_m <= 0 and target_climb_mps == 0:
        target_alpha_deg = _TAXI_ALPHA_DEG
    else:
        upward_mps2 = _CLIMB_GAIN_PER_S * gain_scale * (target_climb_mps - climb_mps)
        upward_mps2 = _limit_magnitude(upward_mps2, _MAX_VERTICAL_ACCELERATION_MPS2)
        _, cos_bank = sin_cos(bank_deg * RADIANS_PER_DEGREE)
        lift_n = airframe.mass_kg * (GRAVITY_MPS2 + upward_mps2) / cos_bank
        lift_coefficient = lift_n / (0.5 * density * speed_mps * speed_mps * airframe.wing_area_m2)
        alpha_lift_coefficient = lift_coefficient - added_lift_coefficient - airframe.lift_intercept
        max_alpha_deg = airframe.stall_alpha_deg - _STALL_MARGIN_DEG
        target_alpha_deg = min(alpha_lift_coefficient / airframe.lift_slope_per_deg, max_alpha_deg)
    alpha_deg += _limit_magnitude(target_alpha_deg - alpha_deg, _MAX_ALPHA_RATE_DEGPS * dt)

    # The throttle corrects the speed.
    _, drag_n = compute_lift_and_drag_n(airframe, alpha_deg, added_lift_coefficient, speed_mps, density)
    forward_mps2 = _SPEED_GAIN_PER_S * gain_scale * (target_speed_mps - speed_mps)
    thrust_n = drag_n + airframe.mass_kg * (forward_mps2 + GRAVITY_MPS2 * climb_mps / speed_mps)
    throttle = _clamp(thrust_n / max(compute_max_thrust_n(airframe, speed_mps, density), 1.0), 0.0, 1.0)
    return throttle, alpha_deg, bank_deg
