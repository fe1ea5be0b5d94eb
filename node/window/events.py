"""Input handling: dispatches keyboard, mouse and joystick events to the window's actions."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from itertools import chain
from typing import TYPE_CHECKING

import pygame
from pygame.event import Event

from .drawing.canvas import HitRegion
from .joysticks import JoystickHandler
from .keys import build_bindings

if TYPE_CHECKING:
    from .window import Window

_DRAG_THRESHOLD = 4  # points
_WHEEL_ZOOM_FACTOR = 1.25
_KEY_ALIASES = {"[+]": "=", "+": "=", "[-]": "-", "[/]": "/", "f1": "h", "?": "h"}


class InputHandler:
    """Handles the pygame events of one window. `pointer` is the mouse position in points, or None if outside."""

    def __init__(self, window: Window) -> None:
        self.pointer: tuple[float, float] | None = None
        self._window = window
        self._release_callbacks: dict[int, Callable[[], object]] = {}
        self._press_position: tuple[float, float] | None = None
        self._right_press_position: tuple[float, float] | None = None
        self._pressed_region: HitRegion | None = None
        self._is_dragging = False
        self._joysticks: JoystickHandler | None = None
        if window.flight_controller:
            self._joysticks = JoystickHandler(window.flight_controller, window.post_request)

    def handle_event(self, event: Event) -> None:
        """Dispatch `event` to the keyboard, mouse or joystick handler."""
        window = self._window
        match event.type:
            case pygame.QUIT:
                window.request_exit()
            case pygame.KEYDOWN if window.view_state.focused_field:
                if not window.view_state.focused_field.handle_key(event):
                    window.view_state.focused_field = None
            case pygame.KEYDOWN:
                self._on_key_down(event)
            case pygame.KEYUP if event.key in self._release_callbacks:
                self._release_callbacks.pop(event.key)()
            case pygame.MOUSEBUTTONDOWN | pygame.MOUSEBUTTONUP | pygame.MOUSEMOTION:
                self._on_mouse_event(event)
            case pygame.MOUSEWHEEL if self.pointer:
                self._on_mouse_wheel(self.pointer, max(-20, min(event.y, 20)))
            case pygame.WINDOWLEAVE if not self._press_position:
                self.pointer = None
            case _ if self._joysticks:
                self._joysticks.handle_event(event)

    def _on_key_down(self, event: Event) -> None:
        """Call the binding that matches the key's name, or else its character, which needs Shift on some layouts."""
        names = [_KEY_ALIASES.get(name, name) for name in (pygame.key.name(event.key), event.unicode)]
        for binding in chain.from_iterable(build_bindings(self._window).values()):
            name = next((name for name in names if name in binding.keys), None)
            if name:
                key_index = binding.keys.index(name)
                binding.callback(key_index, True)
                self._release_callbacks[event.key] = partial(binding.callback, key_index, False)
                return

    def _on_mouse_event(self, event: Event) -> None:
        window = self._window
        previous_position = self.pointer
        position = (event.pos[0] / window.canvas.scale, event.pos[1] / window.canvas.scale)
        self.pointer = position
        if event.type == pygame.MOUSEMOTION:
            self._on_mouse_motion(previous_position, position)
        elif event.button == pygame.BUTTON_RIGHT:
            self._on_right_button(position, is_pressed=event.type == pygame.MOUSEBUTTONDOWN)
        elif event.button != pygame.BUTTON_LEFT:
            return
        elif event.type == pygame.MOUSEBUTTONDOWN:
            window.view_state.focused_field = None
            self._press_position = position
            self._pressed_region = window.canvas.find_hit_region(position)
            if self._pressed_region and self._pressed_region.on_click:
                self._pressed_region.on_click(position)
        else:
            if self._press_position and not (self._pressed_region or self._is_dragging):
                window.handle_click(position)
            self._press_position = None
            self._pressed_region = None
            self._is_dragging = False

    def _on_right_button(self, position: tuple[float, float], *, is_pressed: bool) -> None:
        """Measure from the press to the release. A right click with no drag removes the ruler."""
        window = self._window
        if is_pressed and not window.canvas.find_hit_region(position):
            self._right_press_position = position
            window.start_ruler(position)
        elif not is_pressed and self._right_press_position:
            window.move_ruler_end(position, is_final=True)
            if math.dist(position, self._right_press_position) <= _DRAG_THRESHOLD:
                window.view_state.ruler.clear()
            self._right_press_position = None

    def _on_mouse_motion(self, previous_position: tuple[float, float] | None, position: tuple[float, float]) -> None:
        self._window.move_ruler_end(position, is_final=False)
        region = self._pressed_region
        if region and region.is_draggable and region.on_click:
            region.on_click(position)
        elif self._is_dragging and previous_position:
            self._window.drag(previous_position, position)
        elif self._press_position and not region and math.dist(position, self._press_position) > _DRAG_THRESHOLD:
            self._window.drag(self._press_position, position)
            self._is_dragging = True

    def _on_mouse_wheel(self, position: tuple[float, float], notches: int) -> None:
        window = self._window
        if not window.canvas.find_hit_region(position):
            window.zoom(_WHEEL_ZOOM_FACTOR**notches, position)
            return
        for region in reversed(window.canvas.hit_regions):
            if region.on_scroll and region.rect.collidepoint(position):
                region.on_scroll(notches)
                return
