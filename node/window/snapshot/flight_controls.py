"""Applies keyboard and joystick input to the piloted aircraft's `Controls`, and detects crashes."""

from copy import copy
from typing import Any, NamedTuple

from msgspec.structs import asdict, replace

from ....components import (
    ANGLE_FIELDS,
    COURSE_FIELDS,
    GEODETIC_FIELDS,
    Autopilot,
    Controls,
    Entity,
    FlightData,
    Frame,
    Properties,
    State,
)
from ....components.aircraft import CONTROL_RANGES, FLAP_SETTINGS_DEG
from ....components.exercise import Damage, damage_of, set_damage
from ....systems import Phase, System

CRASH_SINK_MPS = 6.0
CRASH_BANK_DEG = 30.0
_KEY_HOLD_DELAY_S = 0.15
_CRUISE_MPS = 48.0
_CRUISE_HEIGHT_M = 150.0
_CONTROL_STEP_AND_RATE = {"throttle": (0.05, 0.6), "alpha_deg": (0.5, 5.0), "bank_deg": (2.0, 30.0)}
_ZERO_RATES: dict[str, Any] = {"acceleration_ecef_mps2": (0, 0, 0), "angular_velocity_radps": (0, 0, 0)}


class CockpitSnapshot(NamedTuple):
    """A copy of the piloted aircraft's controls and flight data, for the instruments."""

    controls: Controls
    flight_data: FlightData
    autopilot: Autopilot | None
    stall_alpha_deg: float
    crash_reason: str
    """The cause of the crash, or empty if the aircraft has not crashed."""


class FlightController(System):
    """The system through which the user flies `aircraft`. Call its methods only in the node's thread."""

    phase = Phase.RECEIVE

    def __init__(self, aircraft: Entity) -> None:
        self._aircraft = aircraft
        self._initial_state = {
            name: getattr(aircraft[State], name) for name in (*GEODETIC_FIELDS, *ANGLE_FIELDS, *COURSE_FIELDS)
        }
        self._initial_controls = asdict(aircraft[Controls])
        self._press_times: dict[tuple[str, int], float] = {}
        self._is_trigger_down = False
        self._is_trigger_latched = False
        self._is_airborne = False
        self._crash_reason = ""

    def process(self, frame: Frame) -> None:
        """Move the controls whose keys are held, set the trigger, and check for a crash."""
        if not self._has_aircraft:
            return
        for (control, direction), press_time in self._press_times.items():
            if frame.now - press_time > _KEY_HOLD_DELAY_S:
                self._adjust_control(control, direction * _CONTROL_STEP_AND_RATE[control][1] * frame.dt)
        is_firing = self._is_trigger_down or self._is_trigger_latched
        self._aircraft[Controls].trigger = is_firing and not self._crash_reason
        self._is_trigger_latched = False
        flight_data = self._aircraft.get(FlightData)
        if flight_data and not self._crash_reason:
            self._detect_crash(frame, flight_data)

    def on_control_key(self, frame: Frame, control: str, direction: int, is_pressed: bool) -> None:
        """Handle a key that moves `control` in `direction`, 1 or -1: one step at once, then steadily while held."""
        if is_pressed:
            self._press_times[control, direction] = frame.now
            self._adjust_control(control, direction * _CONTROL_STEP_AND_RATE[control][0])
        else:
            self._press_times.pop((control, direction), None)

    def set_control(self, control: str, value: float) -> None:
        """Set the `Controls` field `control` to `value`, clamped to its range, and disengage the autopilot."""
        if self._is_controllable:
            minimum, maximum = CONTROL_RANGES[control]
            setattr(self._aircraft[Controls], control, round(max(minimum, min(value, maximum)), 6))
            self._aircraft.discard(Autopilot)

    def set_trigger(self, is_pressed: bool) -> None:
        """Press or release the trigger. A press is latched for one frame, however short it is."""
        self._is_trigger_down = is_pressed
        self._is_trigger_latched |= is_pressed

    def move_flaps(self, direction: int) -> None:
        """Extend (`direction` 1) or retract (-1) the flaps by one setting."""
        if self._is_controllable:
            controls = self._aircraft[Controls]
            flap_index = FLAP_SETTINGS_DEG.index(controls.flaps_deg) + direction
            controls.flaps_deg = FLAP_SETTINGS_DEG[max(0, min(flap_index, len(FLAP_SETTINGS_DEG) - 1))]

    def toggle_autopilot(self) -> None:
        """Disengage the autopilot, or engage it to hold the current heading and altitude above sea level.

        Near the ground, it takes off or climbs to `_CRUISE_HEIGHT_M`.
        """
        if not self._is_controllable:
            return
        if Autopilot in self._aircraft:
            self._aircraft.discard(Autopilot)
            return
        state = self._aircraft[State]
        flight_data = self._aircraft.get(FlightData) or FlightData()
        alt_msl_m = state.alt_msl_m + max(0.0, _CRUISE_HEIGHT_M - flight_data.height_m)
        speed_mps = max(flight_data.airspeed_mps, _CRUISE_MPS)
        self._aircraft.add(Autopilot(alt_msl_m=alt_msl_m, speed_mps=speed_mps, heading_deg=state.heading_deg))

    def reset_flight(self, frame: Frame) -> None:
        """Restore the aircraft's initial state and controls, and clear its damage."""
        if self._has_aircraft:
            self._crash_reason = ""
            self._is_airborne = False
            self._aircraft.discard(Autopilot)
            self._aircraft.add(Controls(**self._initial_controls))
            set_damage(frame.world, self._aircraft, Damage.NONE)
            self._aircraft[State].set(**self._initial_state, **_ZERO_RATES)

    def take_snapshot(self) -> CockpitSnapshot | None:
        """Return a copy of the cockpit state, or None if the aircraft or its flight data is missing."""
        if not self._has_aircraft:
            return None
        flight_data = self._aircraft.get(FlightData)
        if not flight_data:
            return None
        crash_reason = self._crash_reason
        if not crash_reason and damage_of(self._aircraft) == Damage.DESTROYED:
            crash_reason = "The aircraft was destroyed"
        autopilot = self._aircraft.get(Autopilot)
        return CockpitSnapshot(
            replace(self._aircraft[Controls]),
            replace(flight_data),
            copy(autopilot) if autopilot else None,
            self._aircraft[Properties].stall_alpha_deg,
            crash_reason,
        )

    @property
    def _has_aircraft(self) -> bool:
        return self._aircraft.alive and Controls in self._aircraft and Properties in self._aircraft

    @property
    def _is_controllable(self) -> bool:
        return self._has_aircraft and not self._crash_reason

    def _adjust_control(self, control: str, delta: float) -> None:
        if self._is_controllable:
            self.set_control(control, getattr(self._aircraft[Controls], control) + delta)

    def _detect_crash(self, frame: Frame, flight_data: FlightData) -> None:
        controls = self._aircraft[Controls]
        if self._is_airborne and (flight_data.touchdown_mps or 0) > CRASH_SINK_MPS:
            self._crash_reason = f"It hit the ground at {flight_data.touchdown_mps:.0f} m/s"
        elif self._is_airborne and flight_data.on_ground and abs(controls.bank_deg) > CRASH_BANK_DEG:
            self._crash_reason = f"A wing struck the ground at {abs(controls.bank_deg):.0f}° of bank"
        self._is_airborne = not flight_data.on_ground
        if self._crash_reason:
            controls.throttle = 0.0
            self._aircraft.discard(Autopilot)
            set_damage(frame.world, self._aircraft, Damage.DESTROYED)
            self._aircraft[State].set(
                speed_mps=0, climb_mps=0, alt_m=self._aircraft[State].alt_m - flight_data.height_m, **_ZERO_RATES
            )
