"""Joystick and gamepad input for the piloted aircraft, with hot-plugging."""

import math
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import pygame
from pygame.event import Event

from ...components import Frame
from ...components.aircraft import CONTROL_RANGES
from .snapshot.flight_controls import FlightController

_DEAD_ZONE = 0.08
_JITTER_THRESHOLD = 0.005
_NEUTRAL_ALPHA_DEG = 4.0
_ALPHA_RANGE_DEG = 14.0
# On a device with one of these axis counts, the last axis is a throttle lever. A gamepad has more, all self-centring.
_THROTTLE_LEVER_AXIS_COUNTS = (3, 4)
_GAMEPAD_AXIS_COUNT = 6
_RIGHT_TRIGGER_AXIS = 5
_LEFT_TRIGGER_AXES = (2, 4)  # depending on the driver; the other one belongs to the right stick
_TRIGGER_REST_LIMIT = -0.9  # a trigger goes from -1 at rest to 1


class JoystickHandler:
    """Translates joystick events into calls of `flight_controller`, which `post_request` runs in the node's thread."""

    def __init__(
        self, flight_controller: FlightController, post_request: Callable[[Callable[[Frame], object]], None]
    ) -> None:
        self._flight_controller = flight_controller
        self._post_request = post_request
        self._devices: dict[int, Any] = {}  # by instance id; a device sends events only while it is open
        self._axis_values: dict[str, float] = {"bank_deg": 0.0, "alpha_deg": 0.0}
        self._is_trigger: dict[tuple[int, int], bool] = {}  # by instance id and axis
        self._pressed_triggers: dict[int, int] = {}  # the instance id, by throttle direction

    def handle_event(self, event: Event) -> None:
        """Handle a device, axis, hat or button event, and ignore any other."""
        controller = self._flight_controller
        match event.type:
            case pygame.JOYDEVICEADDED:
                with suppress(pygame.error):  # it was unplugged again
                    joystick = pygame.joystick.Joystick(event.device_index)
                    self._devices[joystick.get_instance_id()] = joystick
            case pygame.JOYDEVICEREMOVED:
                self._remove_device(event.instance_id)
            case pygame.JOYAXISMOTION if event.instance_id in self._devices:
                axis_count = self._devices[event.instance_id].get_numaxes()
                if axis_count == _GAMEPAD_AXIS_COUNT and event.axis >= 2:
                    self._move_gamepad_axis(event.instance_id, event.axis, event.value)
                else:
                    self._move_axis(event.axis, axis_count, event.value)
            case pygame.JOYHATMOTION:
                for direction in (-1, 1):
                    self._post_request(
                        partial(
                            controller.on_control_key,
                            control="throttle",
                            direction=direction,
                            is_pressed=event.value[1] == direction,
                        )
                    )
            case pygame.JOYBUTTONDOWN | pygame.JOYBUTTONUP if event.button == 0:
                self._post_request(lambda _: controller.set_trigger(event.type == pygame.JOYBUTTONDOWN))
            case pygame.JOYBUTTONDOWN if event.button == 1:
                self._post_request(lambda _: controller.toggle_autopilot())
            case pygame.JOYBUTTONDOWN if event.button in (2, 3):
                self._post_request(lambda _: controller.move_flaps(1 if event.button == 3 else -1))

    def _remove_device(self, instance_id: int) -> None:
        self._devices.pop(instance_id, None)
        for axis in _LEFT_TRIGGER_AXES:
            self._is_trigger.pop((instance_id, axis), None)
        for direction in (-1, 1):
            self._set_trigger(instance_id, direction, is_pressed=False)

    def _move_gamepad_axis(self, instance_id: int, axis: int, value: float) -> None:
        """Raise the throttle while the right trigger is held, and lower it while the left one is."""
        if value == 0:  # some drivers report this for a trigger until it is first moved
            return
        is_pressed = value > 0
        if axis == _RIGHT_TRIGGER_AXIS:
            self._set_trigger(instance_id, 1, is_pressed=is_pressed)
        elif axis in _LEFT_TRIGGER_AXES:
            # SDL's first event for an axis has its rest position: -1 for a trigger, and the centre for a stick.
            is_trigger = self._is_trigger.setdefault((instance_id, axis), value < _TRIGGER_REST_LIMIT)
            if is_trigger:
                self._set_trigger(instance_id, -1, is_pressed=is_pressed)

    def _set_trigger(self, instance_id: int, direction: int, *, is_pressed: bool) -> None:
        """Press or release the throttle control in `direction`, 1 or -1, if the trigger's state has changed."""
        if is_pressed == (self._pressed_triggers.get(direction) == instance_id):
            return
        if is_pressed:
            self._pressed_triggers[direction] = instance_id
        else:
            del self._pressed_triggers[direction]
        self._post_request(
            partial(
                self._flight_controller.on_control_key, control="throttle", direction=direction, is_pressed=is_pressed
            )
        )

    def _move_axis(self, axis: int, axis_count: int, value: float) -> None:
        """Apply an axis only if it has moved, so that an idle joystick overrides neither the keys nor the autopilot."""
        if axis < 2:
            value = math.copysign(max(0.0, abs(value) - _DEAD_ZONE) / (1 - _DEAD_ZONE), value)
        if axis == 0:
            control = "bank_deg"
            position = value * CONTROL_RANGES["bank_deg"][1]
        elif axis == 1:
            control = "alpha_deg"
            position = _NEUTRAL_ALPHA_DEG + value * _ALPHA_RANGE_DEG
        elif axis == axis_count - 1 and axis_count in _THROTTLE_LEVER_AXIS_COUNTS:
            control = "throttle"
            position = (1 - value) / 2
        else:
            return
        if abs(value - self._axis_values.setdefault(control, value)) > _JITTER_THRESHOLD:
            self._axis_values[control] = value
            self._post_request(lambda _: self._flight_controller.set_control(control, position))
