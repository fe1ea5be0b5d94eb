"""Palmer's point-mass aeroplane over a flat earth: x and y are horizontal, y is to the left of x, and z is up.

Kernels inline these functions. An `airframe` is a record of `AIRFRAME_DTYPE`.
"""

import math
from typing import NamedTuple

import numpy as np

from ...components import Properties
from ...components.compiler import Record
from ...components.compiler.records import make_record_dtype
from ...protocol.arrays import Array
from ...protocol.constants import GRAVITY_MPS2
from ...protocol.spatial.formulas.elementary import RADIANS_PER_DEGREE, Vector, sin_cos
from ...protocol.spatial.formulas.vectors import ZERO_VECTOR, add_scaled

_GROUND_EFFECT_MAX_HEIGHT_M = 5.0
_GROUND_EFFECT_LIFT_COEFFICIENT = 0.25
_FLAP_LIFT_COEFFICIENT_PER_DEG = 0.0125
_MAX_ATMOSPHERE_ALT_M = 44_000.0  # the temperature formula reaches 0 K at 44,331 m
_RUNGE_KUTTA_STAGES = ((0.0, 1 / 6), (0.5, 1 / 3), (0.5, 1 / 3), (1.0, 1 / 6))  # fraction of the step, and weight

_AIRFRAME_FIELDS = [name for name in Properties.__struct_fields__ if name not in ("name", "type", "marking")]
AIRFRAME_DTYPE = make_record_dtype(**dict.fromkeys(_AIRFRAME_FIELDS, np.float64))
"""The numeric fields of `Properties`."""

Direction = tuple[float, float]
"""A horizontal unit vector."""


class ControlInputs(NamedTuple):
    """The fields of `Controls` that the model uses."""

    throttle: float
    alpha_deg: float
    bank_deg: float
    flaps_deg: float


def make_airframe_array(properties: Properties) -> Array:
    """Return `properties` as an array of one airframe record."""
    return np.array([tuple(getattr(properties, name) for name in _AIRFRAME_FIELDS)], AIRFRAME_DTYPE)


def compute_air_density(alt_m: float) -> float:
    """Return the density of the air at `alt_m`, in kg/m³."""
    temperature_k = 288.15 - 0.0065 * min(alt_m, _MAX_ATMOSPHERE_ALT_M)
    pressure_pa: float = 101325 * (temperature_k / 288.15) ** 5.25
    return 0.00348 * pressure_pa / temperature_k


def compute_max_thrust_n(airframe: Record, speed_mps: float, density: float) -> float:
    """Return the thrust at full throttle, which is negative at high speeds."""
    reference_speed_mps: float = airframe.engine_speed_rps * airframe.propeller_diameter_m
    advance_ratio = speed_mps / reference_speed_mps
    power_w: float = airframe.engine_power_w * (density / 1.225 - 0.12) / 0.88
    propeller_factor: float = airframe.propeller_a + airframe.propeller_b * advance_ratio * advance_ratio
    return power_w * propeller_factor / reference_speed_mps


def compute_added_lift_coefficient(flaps_deg: float, height_m: float) -> float:
    """Return what the flaps, and the ground effect at `height_m` above the ground, add to the lift coefficient."""
    coefficient = flaps_deg * _FLAP_LIFT_COEFFICIENT_PER_DEG
    if height_m < _GROUND_EFFECT_MAX_HEIGHT_M:
        coefficient += _GROUND_EFFECT_LIFT_COEFFICIENT
    return coefficient


def compute_lift_and_drag_n(
    airframe: Record, alpha_deg: float, added_lift_coefficient: float, speed_mps: float, density: float
) -> tuple[float, float]:
    """Return the lift and the drag at the angle of attack `alpha_deg`."""
    if alpha_deg < airframe.stall_alpha_deg:
        lift_coefficient = airframe.lift_slope_per_deg * alpha_deg + airframe.lift_intercept
    else:
        lift_coefficient = airframe.stalled_lift_slope_per_deg * alpha_deg + airframe.stalled_lift_intercept
    lift_coefficient += added_lift_coefficient
    aspect_ratio = airframe.wing_span_m * airframe.wing_span_m / airframe.wing_area_m2
    induced_drag = lift_coefficient * lift_coefficient / (math.pi * airframe.span_efficiency * aspect_ratio)
    reference_force_n = 0.5 * density * speed_mps * speed_mps * airframe.wing_area_m2
    return lift_coefficient * reference_force_n, (airframe.parasite_drag + induced_drag) * reference_force_n


def compute_course(velocity_mps: Vector, rest_course: Direction) -> tuple[float, Direction]:
    """Return the ground speed and the direction of `velocity_mps`, which is `rest_course` if that speed is 0."""
    vx, vy, _ = velocity_mps
    ground_speed_mps = math.sqrt(vx * vx + vy * vy)
    if ground_speed_mps > 0:
        return ground_speed_mps, (vx / ground_speed_mps, vy / ground_speed_mps)
    return ground_speed_mps, rest_course


def compute_acceleration(
    airframe: Record,
    controls: ControlInputs,
    ground_m: float,
    rest_course: Direction,
    alt_m: float,
    velocity_mps: Vector,
) -> Vector:
    """Return the acceleration in m/s² at `alt_m`, over level ground at the altitude `ground_m`."""
    vx, vy, vz = velocity_mps
    speed_mps = math.sqrt(vx * vx + vy * vy + vz * vz)
    density = compute_air_density(alt_m)
    added_lift_coefficient = compute_added_lift_coefficient(controls.flaps_deg, alt_m - ground_m)
    lift_n, drag_n = compute_lift_and_drag_n(airframe, controls.alpha_deg, added_lift_coefficient, speed_mps, density)
    thrust_n = controls.throttle * compute_max_thrust_n(airframe, speed_mps, density)

    sin_bank, cos_bank = sin_cos(controls.bank_deg * RADIANS_PER_DEGREE)
    tangential = (thrust_n - drag_n) / airframe.mass_kg
    normal = lift_n * cos_bank / airframe.mass_kg
    rightward = lift_n * sin_bank / airframe.mass_kg

    ground_speed_mps, (cos_course, sin_course) = compute_course(velocity_mps, rest_course)
    sin_climb = vz / speed_mps if speed_mps > 0 else 0.0
    cos_climb = ground_speed_mps / speed_mps if speed_mps > 0 else 1.0
    forward = tangential * cos_climb - normal * sin_climb
    upward = tangential * sin_climb + normal * cos_climb - GRAVITY_MPS2
    if alt_m <= ground_m and upward < 0:
        upward = 0.0
    return forward * cos_course + rightward * sin_course, forward * sin_course - rightward * cos_course, upward


def integrate_step(
    airframe: Record,
    controls: ControlInputs,
    ground_m: float,
    rest_course: Direction,
    position_m: Vector,
    velocity_mps: Vector,
    step_s: float,
) -> tuple[Vector, Vector]:
    """Return the position and velocity after `step_s`, by the classical fourth-order Runge-Kutta method."""
    stage_velocity = ZERO_VECTOR
    stage_acceleration = ZERO_VECTOR
    mean_velocity = ZERO_VECTOR
    mean_acceleration = ZERO_VECTOR
    for fraction, weight in _RUNGE_KUTTA_STAGES:
        alt_m = position_m[2] + fraction * step_s * stage_velocity[2]
        stage_velocity = add_scaled(velocity_mps, stage_acceleration, fraction * step_s)
        stage_acceleration = compute_acceleration(airframe, controls, ground_m, rest_course, alt_m, stage_velocity)
        mean_velocity = add_scaled(mean_velocity, stage_velocity, weight)
        mean_acceleration = add_scaled(mean_acceleration, stage_acceleration, weight)
    return add_scaled(position_m, mean_velocity, step_s), add_scaled(velocity_mps, mean_acceleration, step_s)
