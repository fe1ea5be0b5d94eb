"""A one-line text input."""

from collections.abc import Callable

import pygame
from pygame import Rect
from pygame.event import Event

from . import theme
from .canvas import Canvas

_PADDING = 10  # points


class TextField:
    """Holds up to `max_length` typed characters. Enter calls `on_submit`, and Escape clears the text."""

    def __init__(self, max_length: int, on_submit: Callable[[], object] | None = None) -> None:
        self.text = ""
        self.on_submit = on_submit
        self._max_length = max_length

    def handle_key(self, event: Event) -> bool:
        """Apply the key press `event`, and return whether the field keeps the keyboard focus."""
        if event.key == pygame.K_ESCAPE:
            self.text = ""
            return False
        if event.key in (pygame.K_RETURN, pygame.K_KP_ENTER):
            if self.on_submit:
                self.on_submit()
            return False
        if event.key == pygame.K_BACKSPACE:
            self.text = self.text[:-1]
        elif event.unicode.isprintable():
            self.text = (self.text + event.unicode)[: self._max_length]
        return True

    def draw(self, canvas: Canvas, rect: Rect, placeholder: str, *, has_focus: bool) -> None:
        """Draw the end of the text that fits in `rect`, or `placeholder` if the field is empty and has no focus."""
        canvas.draw_box(rect, theme.RECESSED, theme.ACCENT if has_focus else theme.BORDER, 5)
        position = (rect.left + _PADDING, rect.centery)
        max_width = rect.width - 2 * _PADDING
        if not (self.text or has_focus):
            canvas.draw_text(placeholder, position, theme.TEXT_FAINT, max_width=max_width)
            return
        text = self.text[-int(max_width) // 3 :]  # no character is narrower than 3 points
        while text and canvas.measure_text(text) > max_width:
            text = text[1:]
        width = canvas.draw_text(text, position)
        if has_focus:
            canvas.draw_box(Rect(position[0] + width + 1, rect.centery - 7, 1, 14), theme.ACCENT)
